"""The methods `shared`, which is the baseline, and `search`."""

import math
from contextlib import suppress

from numpy.typing import ArrayLike

from slaplan.core.budget import TimeLimitExceeded
from slaplan.heuristics.reservation.branch_and_bound import BranchAndBound
from slaplan.heuristics.reservation.pattern_search import PatternSearch
from slaplan.methods.reservation import pools, variants
from slaplan.methods.run import Run
from slaplan.problems.reservation.bounds import compute_server_range, compute_shared_servers
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import Reservation

PATTERN_SEARCH_TIME_FRACTION = 0.5


def get_best_cost(run: Run[Plan]) -> float:
    """Return the cost of the run's best plan, or infinity if it has none."""
    return math.inf if run.cost is None else run.cost


def run_shared(problem: Reservation, run: Run[Plan]) -> None:
    """Offer the plan with no reservation, in which every class may use every server."""
    if problem.log is not None and problem.servers is None:
        pools.search_shared_limits(problem, run)
        return
    servers = compute_shared_servers(problem) if problem.servers is None else problem.servers
    run.offer(problem.plan_of([servers] * len(problem.names)))


def report_conflict(problem: Reservation, run: Run[Plan]) -> None:
    """Report that the fixed servers are too few, and then the conflicting targets if there is time."""
    run.report_infeasible(f"no limits on {problem.servers:,} servers meet all the targets together")
    try:
        run.report_infeasible(*problem.explain_infeasibility(run.budget))
    except TimeLimitExceeded:
        run.add_note("Raise the time limit to learn which classes are in conflict, and the nearest targets.")


def run_search(problem: Reservation, run: Run[Plan]) -> None:
    """Find the minimal valid limits and, if rejections have costs, the cheapest limits."""
    if problem.log is not None:
        pools.search_limits(problem, run)
        return
    if problem.waits is not None:  # all limits are equal, and the problem's bound is exact
        run_shared(problem, run)
        return
    if problem.servers is None or not problem.is_birth_death:
        with run.stage("shared"):
            run_shared(problem, run)  # a fallback in case of a timeout
    if not problem.is_birth_death:
        variants.search_variant(problem, run)
        return
    with run.stage("minimal-limits"):
        search = problem.build_limit_search(run.budget)
        if problem.servers is None:
            min_limits: list[int] | None = search.find_min_server_limits()
        else:
            min_limits = search.find_limits_for_servers(problem.servers)
        if min_limits is None:
            report_conflict(problem, run)
            return
        limits = search.maximize_untargeted_limits(min_limits)
        run.offer(problem.plan_of(limits))
        run.prove(problem.server_price * max(min_limits))
    if problem.total_loss_cost.any():
        _minimize_total_cost(problem, run, tuple(limits))


def _minimize_total_cost(problem: Reservation, run: Run[Plan], min_server_limits: tuple[int, ...]) -> None:
    """Run pattern search from the best plan and from `min_server_limits`, and then branch and bound."""

    def offer_limits(limits: ArrayLike) -> None:
        run.offer(problem.plan_of(limits))

    def compute_candidate_servers() -> range:
        servers = compute_server_range(problem, get_best_cost(run))
        return range(max(servers.start, max(min_server_limits)), servers.stop)

    pattern_search = PatternSearch(problem, run.budget.allocate_fraction(PATTERN_SEARCH_TIME_FRACTION), offer_limits)
    with run.stage("pattern-search"), suppress(TimeLimitExceeded):
        for start in dict.fromkeys([problem.get_limits(run.require_plan()), min_server_limits]):
            pattern_search.optimize_servers(start, compute_candidate_servers())
    with run.stage("branch-and-bound"):
        branch_and_bound = BranchAndBound(problem, run.budget, get_best_cost(run), offer_limits)
        if not branch_and_bound.search_range(compute_candidate_servers(), run.prove):
            run.add_note("search stopped before it had ruled out every cheaper plan.")
