"""The parts of the report page that are specific to reservation."""

from functools import partial

import numpy as np
import pandas as pd

from slaplan.core.formatting import format_count, format_value
from slaplan.core.result import Result
from slaplan.problems.reservation.conflicts import format_share
from slaplan.problems.reservation.instance import MAX_CLASSES
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import Reservation
from slaplan.reports.charts import Chart
from slaplan.reports.pages import Section
from slaplan.reports.reservation import pool_page
from slaplan.reports.reservation.outcome import Outcome

MAX_HEADLINE_CLASSES = 3  # classes in the headline
MAX_NAME_LENGTH = 24


def describe_result(result: Result[Plan]) -> list[str]:
    """Return the headline, and the sentences on the targets, the cost and the alternatives."""
    outcome = Outcome.from_result(result)
    problem = outcome.problem
    servers = outcome.servers
    sentences = [_format_headline(outcome)]
    if not problem.is_poisson_loss:
        return [
            *sentences,
            *pool_page.describe_targets(outcome),
            _describe_cost(result),
            *pool_page.compare_models(outcome),
        ]
    if (i := outcome.binding_class) is not None:
        sentences.append(
            "With Poisson arrivals, every class meets its target. "
            f"The nearest to it is {problem.names[i]}: {format_share(outcome.miss_share[i])} "
            f"of its requests are rejected, and {format_share(problem.max_rejection[i])} may be."
        )
    sentences.append(_describe_cost(result))
    if wait := result.metrics.get("mean_wait"):
        sentences.append(f"An admitted request waits {wait:.3g} time units on average.")
    if len(problem.names) > 1 and outcome.binding_class is not None:
        unreserved_servers = problem.build_limit_search().compute_unreserved_servers()
        sentences.append(
            f"The targets need {format_count(unreserved_servers, 'server')} with no reservation, and "
            f"{problem.servers_if_partitioned:,} with a pool for each class; this plan has {servers:,}."
        )
    return sentences


def _describe_cost(result: Result[Plan]) -> str:
    cost = f"The plan costs {format_value(result.cost)} for each time unit"
    if lost := result.breakdown["rejections"]:
        cost += f", of which {format_value(lost)} is for rejected requests"
    return f"{cost}. Its servers are busy {format_share(result.metrics['utilisation'])} of the time."


def _format_headline(outcome: Outcome) -> str:
    opening = f"Run {format_count(outcome.servers, 'server')}"
    names = [f"class {name}" if name.isdigit() else name for name in outcome.problem.names]
    if not outcome.servers:
        return "Run no servers, and reject every request."
    if not (reserved := outcome.servers - int(outcome.limits.min())):
        return f"{opening}, all open to every class." if len(names) > 1 else f"{opening}."
    amounts, preposition = (
        (outcome.dedicated_servers, "for") if outcome.problem.exclusive else (outcome.servers - outcome.limits, "from")
    )
    listed = [i for i in outcome.class_order if amounts[i]]
    has_joint_reserve = outcome.problem.exclusive and len(set(outcome.limits[listed])) < len(listed)
    if has_joint_reserve or len(listed) > MAX_HEADLINE_CLASSES or any(len(names[i]) > MAX_NAME_LENGTH for i in listed):
        return f"{opening}, and reserve {reserved:,} of them for the higher classes."
    *others, last = (f"{amounts[i]:,} {preposition} {names[i]}" for i in listed)
    reserves = f"{', '.join(others)} and {last}" if others else last
    return f"{opening}, and keep {reserves}."


def list_assumptions(problem: Reservation) -> dict[str, str]:
    """Return the scenario's main facts and rules, by heading."""
    shortest = problem.service_time.min()
    longest = problem.service_time.max()
    times = f"{shortest:g}" if shortest == longest else f"{shortest:g} to {longest:g}, by class"
    targets = problem.max_rejection[problem.max_rejection < 1]
    rule = "while fewer servers are busy than its class's limit"
    if problem.buffer:
        rule = f"while fewer requests are present than its class's limit + {problem.buffer:,}, and may wait its turn"
    if problem.exclusive:
        rule = "if one of its class's own servers is free, or else a shared one"
    facts = {
        "demand": f"{format_count(len(problem.names), 'class', 'classes')}, with {problem.arrival_rate.sum():,.10g} "
        f"requests a time unit; they would keep {problem.load.sum():,.10g} servers busy",
        "arrivals": "at random and at a steady rate (Poisson); a rejected request does not come back",
        "service time": f"exponential; the mean in time units is {times}",
        "a request is admitted": rule,
        "targets": f"at most {_format_range(targets)} of a class's requests rejected" if len(targets) else "none",
        "server price": f"{problem.server_price:,.10g} for each server and time unit",
        "number of servers": "free" if problem.servers is None else f"fixed at {problem.servers:,}",
    }
    if not problem.is_poisson_loss:
        facts |= pool_page.list_assumptions(problem)
    if problem.rejection_cost.any():
        facts["rejection cost"] = f"up to {problem.rejection_cost.max():,.10g} for each rejected request"
    return facts


def _format_range(shares: np.ndarray) -> str:
    return " to ".join(dict.fromkeys(map(format_share, (shares.min(), shares.max()))))


def build_charts(result: Result[Plan]) -> list[Chart]:
    """Return the chart of rejection curves and, for several classes, the chart of how servers are shared."""
    from slaplan.reports.reservation import charts

    outcome = Outcome.from_result(result)
    class_count = len(outcome.limits)
    plotted_count = len(outcome.plotted_classes)
    caption = "A plan is valid where every curve is at or below the dashed target of its colour."
    if outcome.binding_class is None:
        caption = "No class has a target, so the costs alone decide."
    if class_count > 2 and outcome.limits.min() < outcome.servers:
        caption += " On the right, the other reservations change in proportion, to the nearest server."
    if plotted_count < class_count:
        caption += f" {plotted_count} of the {class_count} classes are drawn, among them the one nearest to its target."
    title = "Rejections around the plan" if outcome.problem.waits is None else "Servers against each target"
    draw = partial(charts.draw_rejection_curves, outcome)
    figures = [Chart("rejection", title, draw, caption)]
    if outcome.has_reservations_to_choose:
        caption = (
            "Each class fills its own servers first, and then those that are open to all."
            if outcome.problem.exclusive
            else "No particular machine is set aside: a class is not admitted once its limit of servers are busy."
        )
        height = 1.2 + 0.22 * min(class_count + 2, charts.MAX_LABELS)
        draw = partial(charts.draw_sharing, outcome)
        figures.append(Chart("sharing", "How the servers are shared", draw, caption, height=height))
    return figures


def build_listings(result: Result[Plan]) -> list[Section]:
    """Return the table of servers against each target, for a log or wait targets."""
    outcome = Outcome.from_result(result)
    return [] if outcome.problem.is_poisson_loss else [pool_page.build_server_table(outcome)]


def build_details(result: Result[Plan]) -> list[Section]:
    """Return the table of classes."""
    outcome = Outcome.from_result(result)
    problem = outcome.problem
    columns = {
        "class": problem.names,
        "requests a time unit": problem.arrival_rate,
        "limit": outcome.limits,
        **(
            {"own servers": outcome.dedicated_servers}
            if problem.exclusive
            else {"kept from it": outcome.servers - outcome.limits}
        ),
        **({"max wait, s": problem.max_wait_seconds} if problem.waits else {}),
        "rejected_share" if problem.waits is None else "missed_share": outcome.miss_share,
        "target_share": np.where(problem.max_miss_share < 1, problem.max_miss_share, np.nan),
        "servers in use": outcome.busy_servers,
        **(
            {"cost of rejections": problem.total_loss_cost * outcome.miss_share}
            if problem.total_loss_cost.any()
            else {}
        ),
    }
    return [Section("Classes", table=pd.DataFrame(columns).iloc[outcome.class_order], max_rows=MAX_CLASSES)]
