"""The stages of `shared` and `search` for a scenario with a job log."""

import math

from slaplan.heuristics.reservation.replay_enumeration import enumerate_limits
from slaplan.heuristics.reservation.replay_search import ReplaySearch
from slaplan.methods.run import Run
from slaplan.problems.reservation.log_bounds import compute_min_limit
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import Reservation


def search_shared_limits(problem: Reservation, run: Run[Plan]) -> None:
    """Offer the cheapest equal limits that bisection and local search find."""
    search = _create_search(problem, run)
    search.minimize_shared_servers()
    search.search_neighbourhood(keeps_limits_equal=True)


def search_limits(problem: Reservation, run: Run[Plan]) -> None:
    """Find good limits by bisection and local search, and then replay all that could be better."""
    search = _create_search(problem, run)
    if run.plan is not None:
        search.check_targets(problem.get_limits(run.plan))
    if problem.servers is None:
        with run.stage("shared"):
            search.minimize_shared_servers()
    with run.stage("class-bounds"):
        for index in range(len(problem.names)):
            search.min_limits[index] = compute_min_limit(problem, search.log, index, run.budget)
            run.prove(problem.server_price * search.min_limits[index])
    with run.stage("bisection"):
        if problem.servers is None:
            search.minimize_servers()
        else:
            search.find_limits(problem.servers)
    with run.stage("local-search"):
        search.search_neighbourhood()
    _offer_raised_limits(problem, run, search)  # The enumeration may reach the time limit.

    def report_bound(bound: float) -> None:
        if (bound := min(bound, search.best_cost)) < math.inf:
            run.prove(bound)
        else:
            run.report_infeasible(f"no limits on {problem.servers:,} servers meet all the targets on this log")

    with run.stage("enumeration"):
        enumerate_limits(search, report_bound)
    _offer_raised_limits(problem, run, search)


def _offer_raised_limits(problem: Reservation, run: Run[Plan], search: ReplaySearch) -> None:
    """Raise the limits of the classes without a target, unless rejections have costs."""
    if search.best_limits is not None and not problem.total_loss_cost.any():
        run.offer(problem.plan_of(search.raise_untargeted_limits()), wins_ties=True)


def _create_search(problem: Reservation, run: Run[Plan]) -> ReplaySearch:
    assert problem.log is not None
    return ReplaySearch(problem, problem.log, run.budget, lambda limits: run.offer(problem.plan_of(limits)))
