"""The `search` method for exclusive reservations and mixed service times: pattern search, then enumeration.

In these variants, raising one class's limit need not raise the other classes' rejections, so the exact search of
the birth-death chain does not apply.
"""

import itertools
import math
import time

import numpy as np

from slaplan.heuristics.reservation.pattern_search import Limits, PatternSearch, resize_limits
from slaplan.methods.run import Run
from slaplan.problems.reservation import bounds
from slaplan.problems.reservation.conflicts import format_targets, round_target_up
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import Reservation
from slaplan.problems.reservation.trunk_reservation import find_first_true

MAX_ENUMERATED_PLANS = 200_000


def search_variant(problem: Reservation, run: Run[Plan]) -> None:
    """Search locally from each start, then try to prove the optimum by enumeration."""
    search = PatternSearch(problem, run.budget, lambda limits: run.offer(problem.plan_of(limits)))
    start_time = time.monotonic()
    is_proven = False
    try:
        with run.stage("pattern-search"):
            for start, step in _build_starts(problem, run):
                if not run.is_solved:
                    _search_from(problem, run, search, start, step)
        seconds_per_plan = (time.monotonic() - start_time) / max(1, len(search.merits))
        with run.stage("enumeration"):
            is_proven = run.is_solved or _enumerate_plans(problem, run, search, seconds_per_plan)
        if not is_proven:
            run.add_note("search is a local one in this variant, and there are too many plans to try them all in time.")
    finally:
        if run.plan is None and search.best_limits:
            _report_nearest_targets(problem, run, search.best_limits, is_proven)


def _search_from(problem: Reservation, run: Run[Plan], search: PatternSearch, start: Limits, step: int) -> None:
    servers = bounds.compute_server_range(problem, run.cost or 0.0)
    allowed = range(servers.start, min(servers.stop, problem.max_servers + 1))
    start = resize_limits(start, min(max(*start, allowed[0]), allowed[-1]))

    def is_sufficient(count: int) -> bool:
        return count not in allowed or not search.compute_merit(resize_limits(start, count)).violation

    # An evaluation can take a second, so servers are first added until the search has offered a valid plan.
    find_first_true(is_sufficient, max(start))
    search.optimize_servers(start, allowed, step)


def _build_starts(problem: Reservation, run: Run[Plan]) -> list[tuple[Limits, int]]:
    """Return the starting limits, each with its initial step size. A user's initial plan comes first."""
    starts = [] if run.initial_plan is None else [(problem.get_limits(run.initial_plan), 1)]
    limit_search = problem.build_limit_search(run.budget)
    nested = tuple(limit_search.maximize_untargeted_limits(limit_search.find_min_server_limits()))
    if not problem.exclusive:
        return [*starts, (nested, 1)]
    # A reserve has no effect until it nears its class's load, so one start reserves that load for each class.
    order = np.argsort(-problem.tolerated_rejection)
    carried_load = (problem.load * np.maximum(1 - problem.tolerated_rejection, 0))[order]
    limits = np.empty(len(order), int)
    limits[order] = carried_load.cumsum() + math.sqrt(carried_load.sum()) * np.linspace(0, 1, len(order))
    step = max(1, math.isqrt(max(nested)) // 2)
    return [*starts, (tuple(limits.tolist()), step), ((max(nested),) * len(order), step)]


def _enumerate_plans(problem: Reservation, run: Run[Plan], search: PatternSearch, seconds_per_plan: float) -> bool:
    """Evaluate every plan within the simple bounds, by increasing servers. Return whether it finished."""
    if problem.servers is not None and problem.servers < problem.min_servers:
        return True
    remaining_count = MAX_ENUMERATED_PLANS if run.budget.iterations is None else run.budget.iterations
    for servers in bounds.compute_server_range(problem, run.cost or 0.0):
        min_limits = bounds.compute_min_limits(problem, problem.tolerated_rejection, servers).tolist()
        below = [range(low, servers) for low in min_limits]
        # The plans are partitioned by the first class whose limit equals `servers`.
        choices = [
            [*below[:top], [servers], *(range(low, servers + 1) for low in min_limits[top + 1 :])]
            for top in range(len(min_limits))
            if max(min_limits) <= servers
        ]
        plan_count = sum(math.prod(map(len, choice)) for choice in choices)
        remaining_count -= plan_count
        if remaining_count < 0 or plan_count * seconds_per_plan > run.budget.remaining or servers > problem.max_servers:
            return False
        for choice in choices:
            for limits in itertools.product(*choice):
                search.compute_merit(limits)
        if run.cost is not None:
            run.prove(min(run.cost, bounds.compute_lower_bound(problem, servers + 1)))
        if run.is_solved:
            break
    return True


def _report_nearest_targets(problem: Reservation, run: Run[Plan], nearest_limits: Limits, is_proven: bool) -> None:
    rejection = problem.compute_rejection(np.array([nearest_limits]))[0]
    relaxed_targets = {
        i: round_target_up(rejection[i]) for i in np.flatnonzero(rejection > problem.tolerated_rejection).tolist()
    }
    targeted = ", ".join(
        repr(name) for name, target in zip(problem.names, problem.max_rejection, strict=True) if target < 1
    )
    run.rejected = None  # the nearest targets explain more than the baseline's violations
    nearest = f"the nearest targets that search could meet are {format_targets(relaxed_targets, problem.names, ', ')}"
    if is_proven:
        run.report_infeasible(
            f"no limits on {max(nearest_limits):,} servers meet the targets of {targeted} together", nearest
        )
    else:
        run.add_note(f"No plan was found, though one may exist; {nearest}.")
