"""The `auto` method, which selects its stages by the size of the problem and the time limit."""

from functools import partial

from slaplan.formulations.leases.grid import build_grid
from slaplan.formulations.leases.stages import MAX_PROVABLE_LEASES, can_solve_relaxation
from slaplan.heuristics.leases.queues import Ranking, RpcaQueue
from slaplan.heuristics.leases.simulation import SchedulerOptions, Simulation
from slaplan.methods.leases import exact, heuristic, search
from slaplan.methods.run import Run
from slaplan.problems.leases import Leases
from slaplan.problems.leases.plan import Plan

MAX_LEASES_PER_SECOND = 20  # with more, CP-SAT's windows cannot cover the schedule within the time limit
ANNEALING_TIME_FRACTION = 0.5


def run_auto(problem: Leases, run: Run[Plan]) -> None:
    """Run `exact` if a proof or the time-indexed LP is within reach, and otherwise mostly or only annealing."""
    lease_count = len(problem.requests)
    budget = run.budget
    has_time_for_solver = lease_count <= MAX_LEASES_PER_SECOND * budget.remaining and budget.iterations is None
    if heuristic.get_unsupported_reason(problem):
        run.add_note("The leases can be served in too many ways to search, so auto runs rpca.")
        create_queue = partial(RpcaQueue, Ranking(problem), heuristic.DEFAULT_SAMPLE_SECONDS)
        with run.stage("rpca"):
            search.offer_complete_schedule(run, Simulation(problem, create_queue, SchedulerOptions()))
    elif not has_time_for_solver or exact.get_unsupported_reason(problem):
        search.run_search(problem, run)
    elif lease_count <= MAX_PROVABLE_LEASES or can_solve_relaxation(build_grid(problem), budget):
        exact.run_exact(problem, run)
    else:  # annealing finds the better plans, and CP-SAT the better bounds
        search.construct_plan_and_bound(problem, run)
        search.anneal_plan(problem, run, budget.allocate_fraction(ANNEALING_TIME_FRACTION, max_seconds=lease_count))
        exact.solve_interval_model(problem, run)
