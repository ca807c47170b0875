"""The parts of the report page that are specific to leases."""

import numpy as np
import pandas as pd

from slaplan.core.formatting import format_count, format_duration, format_value
from slaplan.core.result import Result
from slaplan.problems.leases import Leases
from slaplan.problems.leases.evaluator import compute_costs, find_breaches
from slaplan.problems.leases.instance import SECOND
from slaplan.problems.leases.plan import Plan
from slaplan.reports.charts import Chart
from slaplan.reports.leases.outcomes import OUTCOME_COLOURS, classify_outcomes
from slaplan.reports.pages import Section

MAX_TABLE_ROWS = 12
BREACH_LABELS = {
    "wait": "started late",
    "memory": "given less memory than agreed",
    "cpu": "given a slower node than agreed",
    "machines": "given fewer machines than agreed",
    "deadline": "ended after the deadline",
}


def describe_result(result: Result[Plan]) -> list[str]:
    """Return the sentences that summarise the plan's cost and service quality."""
    plan = result.require_plan()
    served_count = int(plan.is_served.sum())
    sentences = [
        f"Serve {served_count:,} of {format_count(len(plan.site), 'lease')}, at a cost of {format_value(result.cost)} "
        "in penalties and lost payments.",
        _describe_losses(result),
    ]
    if served_count:
        sentences += _describe_service(result)
    return sentences


def _describe_losses(result: Result[Plan]) -> str:
    requests = result.require_plan().problem.requests
    losses = {
        "refusals lose": result.breakdown["refused"],
        "counter-offers give up": result.breakdown["conceded"],
        "missed deadlines forfeit": result.breakdown["forfeited"],
    }
    phrases = [f"{cause} {format_value(amount)}" for cause, amount in losses.items() if amount]
    *others, last = phrases or ["none is lost"]
    loss_text = f"{', '.join(others)} and {last}" if others else last
    penalty = result.metrics["penalty"]
    penalty_text = f"Penalties come to {format_value(penalty)}." if penalty else "No penalty is due."
    customers = "customers" if requests.pays.all() else "paying customers"
    return f"Of the {format_value(float(requests.payment.sum()))} that {customers} offer, {loss_text}. {penalty_text}"


def _describe_service(result: Result[Plan]) -> list[str]:
    metrics = result.metrics
    counts = {"on a counter-offer": metrics["counter_offers"], "at another site": metrics["forwarded"]}
    counts |= {BREACH_LABELS[term]: int(mask.sum()) for term, mask in find_breaches(result.require_plan()).items()}
    success_text = f"Every agreed term is kept for {metrics['success_share']:.1%} of all leases."
    if count_text := "; ".join(f"{count:,} {label}" for label, count in counts.items() if count):
        success_text += f" Of those served: {count_text}."
    return [
        success_text,
        f"The mean wait is {format_duration(metrics['mean_wait_seconds'])}. The last lease ends "
        f"{format_duration(metrics['makespan_seconds'])} after the first arrives, and until then "
        f"{metrics['utilisation']:.1%} of the slots are in use on average.",
    ]


def list_assumptions(problem: Leases) -> dict[str, str]:
    """Return the scenario's main facts and rules, by heading."""
    requests = problem.requests
    fleet = problem.fleet
    rules = problem.rules
    monitoring = problem.monitoring
    period = float(np.ptp(requests.arrival)) / SECOND
    arrival_text = f"arriving over {format_duration(period)}" if period else "all arriving at once"
    hops_text = (
        "over any number of hops" if rules.max_hops is None else f"over {format_count(rules.max_hops, 'hop')} at most"
    )
    monitoring_text = (
        f"{monitoring.policy.upper()}: nodes announce changes above {monitoring.min_threshold * 100:g}% of their "
        f"{monitoring.threshold_base} capacity, large ones at once and others within "
        f"{format_duration(monitoring.timer_seconds)}"
    )
    if monitoring.policy == "pbm":
        monitoring_text += f"; nodes of precedence up to {monitoring.urgent_precedence} never wait"
    flexible_count = (requests.flexibility > 0).sum()
    negotiation_text = (
        f"possible for {format_count(flexible_count, 'lease')}; payment is in proportion to CPU × memory × machines"
    )
    facts = {
        "leases": f"{len(requests):,}, {arrival_text}; on average {requests.machines.mean():,.1f} machines for "
        f"{format_duration(requests.duration.mean() / SECOND)}",
        "capacity": f"{format_count(fleet.slots.sum(), 'slot')} on {format_count(len(fleet), 'node')} "
        f"at {format_count(len(problem.site_names), 'site')}",
        "forwarding": f"to neighbouring sites, {hops_text}" if (problem.hops > 0).any() else "none",
        "counter-offers": negotiation_text if flexible_count else "no customer takes one",
        "least grant": f"a lease runs on {rules.least_grant * 100:g}% of each term that it asked for; "
        "less than agreed costs a penalty",
        "monitoring": "nodes announce every change at once" if monitoring.policy == "live" else monitoring_text,
        "money": "in the unit of the payments; the penalties of both parties site_count as cost",
    }
    if non_payer_count := int((~requests.pays).sum()):
        facts["non-payment"] = (
            f"{format_count(non_payer_count, 'lease')} will not be paid for, which online methods do not know"
        )
    return facts


def build_charts(result: Result[Plan]) -> list[Chart]:
    """Return the bar chart of the plan or, if the plan is too large for that, the density chart."""
    from slaplan.reports.leases.charts.bars import build_bar_chart
    from slaplan.reports.leases.charts.density import build_density_chart

    plan = result.require_plan()
    title = "Leases by site and node over time"
    return [build_bar_chart(plan, title) or build_density_chart(plan, title)]


def build_details(result: Result[Plan]) -> list[Section]:
    """Return the tables of sites, refusal reasons and the most expensive leases."""
    plan = result.require_plan()
    leases = _build_lease_table(plan)
    sections = [
        Section(
            "Sites",
            ["Refusals and cost site_count at the site that a lease was submitted to. The costliest site comes first."],
            table=_build_site_table(plan, leases, result.metrics["makespan_seconds"]),
            max_rows=MAX_TABLE_ROWS,
        )
    ]
    if not plan.is_served.all():
        sections.append(
            Section("Why leases are refused", table=_build_refusal_table(plan, leases), max_rows=MAX_TABLE_ROWS)
        )
    if len(leases_with_cost := leases[leases["cost"] > 0]):
        table = leases_with_cost.sort_values("cost", ascending=False, kind="stable")
        sections.append(Section("The leases that cost most", table=table, max_rows=MAX_TABLE_ROWS))
    return sections


def _build_lease_table(plan: Plan) -> pd.DataFrame:
    requests = plan.problem.requests
    sites = plan.problem.site_names
    return pd.DataFrame(
        {
            "lease": requests.name,
            "submitted to": pd.Categorical.from_codes(requests.origin_site, sites),
            "served at": pd.Categorical.from_codes(plan.site, sites),
            "outcome": pd.Categorical.from_codes(classify_outcomes(plan), pd.Index(OUTCOME_COLOURS)),
            "wait (s)": (plan.start - requests.arrival) / SECOND,
            "payment": requests.offered_payment,
            "cost": np.sum(list(compute_costs(plan).values()), axis=0),
        }
    )


def _build_site_table(plan: Plan, leases: pd.DataFrame, seconds: float) -> pd.DataFrame:
    problem = plan.problem
    site_count = len(plan.problem.site_names)
    requests = problem.requests
    lease = plan.grant_lease
    slots = np.bincount(problem.fleet.site, problem.fleet.slots, site_count).astype(int)
    machine_seconds = np.bincount(plan.site[lease], plan.grant_machines * requests.duration[lease] / SECOND, site_count)
    table = pd.DataFrame(
        {
            "site": problem.site_names,
            "slots": slots,
            "submitted": np.bincount(requests.origin_site, minlength=site_count),
            "refused": np.bincount(requests.origin_site[~plan.is_served], minlength=site_count),
            "served here": np.bincount(plan.site[plan.is_served], minlength=site_count),
            "of them late": np.bincount(plan.site[plan.start > requests.latest_on_time_start], minlength=site_count),
            "utilisation": pd.Series(machine_seconds) / (slots * seconds),
            "cost": np.bincount(requests.origin_site, leases["cost"], site_count),
        }
    )
    return table.sort_values("cost", ascending=False, kind="stable")


def _build_refusal_table(plan: Plan, leases: pd.DataFrame) -> pd.DataFrame:
    refused = leases[~plan.is_served]
    reason = plan.refusals.replace("", "none is given")
    table = refused.groupby(reason.rename("reason")).agg(leases=("cost", "size"), payment_lost=("cost", "sum"))
    return table.sort_values("payment_lost", ascending=False, kind="stable").reset_index()
