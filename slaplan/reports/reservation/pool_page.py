"""The sentences and tables of the answer for a job log or for wait targets."""

import numpy as np
import pandas as pd

from slaplan.core.formatting import format_count
from slaplan.problems.reservation.conflicts import format_share
from slaplan.problems.reservation.problem import Reservation
from slaplan.reports.pages import Section
from slaplan.reports.reservation.curves import select_server_range
from slaplan.reports.reservation.outcome import Outcome

TABLE_ROWS_PER_SIDE = 3
SECONDS_PER_DAY = 86_400


def describe_targets(outcome: Outcome) -> list[str]:
    """Return a sentence on the class that is nearest to its target."""
    problem = outcome.problem
    if (index := outcome.binding_class) is None:
        return []
    model = "With Poisson arrivals" if problem.log is None else f"Replayed on {format_count(len(problem.log), 'job')}"
    return [
        f"{model}, every class meets its target. The nearest to it is class {problem.names[index]}: "
        f"{format_share(outcome.miss_share[index])} of its jobs {_describe_miss(problem, index)}, "
        f"against a target of {format_share(problem.max_miss_share[index])}."
    ]


def compare_models(outcome: Outcome) -> list[str]:
    """Return a sentence on the Poisson model's plan and on how it fares in the replay."""
    problem = outcome.problem
    if problem.log is None or outcome.binding_class is None:
        return []
    limits = problem.poisson_limits
    miss_share = problem.compute_miss_share(limits[None])[0]
    results = [
        f"{format_share(miss_share[index])} of class {problem.names[index]} {_describe_miss(problem, index)} "
        f"(target {format_share(problem.max_miss_share[index])})"
        for index in sorted(outcome.plotted_classes)
        if problem.max_miss_share[index] < 1
    ]
    return [
        f"The Poisson model with the same loads says {format_count(int(limits.max()), 'server')}, against "
        f"{outcome.servers:,} here. When its plan is replayed, {', and '.join(results)}."
    ]


def build_server_table(outcome: Outcome) -> Section:
    """Return each class's share of rejected or late jobs for several numbers of servers."""
    problem = outcome.problem
    low, high = select_server_range(problem, outcome.servers)
    sides = [np.linspace(outcome.servers, end, TABLE_ROWS_PER_SIDE + 1) for end in (low, high)]
    servers = np.unique(np.rint(sides).astype(np.int64))
    miss_share = problem.compute_miss_share(np.maximum(outcome.limits + (servers - outcome.servers)[:, None], 0))
    columns = {"servers": [f"{count:,} (this plan)" if count == outcome.servers else f"{count:,}" for count in servers]}
    for index in sorted(outcome.plotted_classes):
        if problem.has_wait_target[index] or not problem.is_queueing[index]:
            header = f"{problem.names[index]}: {'late' if problem.has_wait_target[index] else 'rejected'}"
            columns[header] = list(map(format_share, miss_share[:, index]))
    paragraphs = ["Every limit changes by as much as the servers."] if outcome.has_reservations_to_choose else []
    return Section("Servers against each target", paragraphs, table=pd.DataFrame(columns))


def list_assumptions(problem: Reservation) -> dict[str, str]:
    """Return the assumptions that differ from those of the loss system, under the same headings."""
    targets = [
        f"at most {format_share(problem.max_miss_share[index])} of {name} {_describe_miss(problem, index)}"
        for index, name in enumerate(problem.names)
        if problem.max_miss_share[index] < 1
    ]
    facts = {"targets": "; ".join(targets) or "none"}
    if problem.log is None:
        return facts | {
            "arrivals": "at random and at a steady rate (Poisson); no request abandons the queue",
            "a request is admitted": "always; it waits for a server, and the classes are served in table order",
        }
    days = problem.log.period_seconds / SECONDS_PER_DAY
    return facts | {
        "arrivals": f"the {format_count(len(problem.log), 'job')} of the log, over {days:,.3g} days, from an empty "
        "pool; a rejected job does not come back. The plan fits this log exactly, and has no margin for another period",
        "service time": "each job's duration in the log",
        "a request is admitted": "if the busy servers plus its size are at most its class's limit; "
        "otherwise it queues if its class has a wait target, and is rejected if not",
    }


def _describe_miss(problem: Reservation, index: int) -> str:
    if problem.has_wait_target[index]:
        return f"wait more than {problem.max_wait_seconds[index]:,.10g} s"
    return "are rejected"
