"""The methods `exact` and `milp`, which solve the MILP for ranges of servers and verify each solution."""

import math
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.errors import InputError, UnsupportedProblemError
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.formulations.reservation.window import Window
from slaplan.methods.reservation.heuristic import get_best_cost, report_conflict, run_search, run_shared
from slaplan.methods.run import Run
from slaplan.problems.reservation.bounds import compute_lower_bound, compute_server_range
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import Reservation

if TYPE_CHECKING:
    from slaplan.formulations.pyomo_bridge import Formulation
    from slaplan.formulations.reservation.milp import ReservationMilp
    from slaplan.formulations.solver import SolverResult

MAX_SIZE = 50_000  # states × classes
MAX_MODEL_SIZE = 150_000  # for `build_model` and `export`, which have no time limit
INITIAL_RANGE_LENGTH = 8  # servers; each range is twice as long as the previous one
EXTRA_COST_SHARE = 0.1  # with EXTRA_SERVERS, how far `build_model` extends past the cost of `shared`
EXTRA_SERVERS = 16
TINY_TARGET = 1e-6  # with a lower target, ranges do not grow, as probabilities would span too many magnitudes
REFERENCE_TIME_FRACTION = 0.05
MAX_REFERENCE_SECONDS = 0.5


def get_unsupported_reason(problem: Reservation, range_length: int | None = INITIAL_RANGE_LENGTH) -> str | None:
    """Return why the MILP cannot represent `problem` or is too large for the first `range_length` server counts."""
    if range_length is not None and not problem.is_poisson_loss:
        return None
    if reason := _describe_unsupported_chain(problem):
        return reason
    shared_cost = _compute_shared_cost(problem)
    servers = compute_server_range(problem, shared_cost)[:range_length]
    return _describe_excess_size(Window.from_server_range(problem, servers, shared_cost), MAX_SIZE)


def get_milp_unsupported_reason(problem: Reservation) -> str | None:
    """Return why one MILP for all numbers of servers cannot represent `problem` or is too large."""
    return get_unsupported_reason(problem, range_length=None)


def _describe_unsupported_chain(problem: Reservation) -> str | None:
    if not problem.is_poisson_loss:
        return "the MILP has Poisson arrivals and rejection targets, and no log or wait targets. Use the method search."
    if problem.buffer or not problem.is_birth_death:
        return "the MILP has no buffer, exclusive reservations or service times that differ. Use the method search."
    return None


def build_formulation(problem: Reservation) -> "Formulation":
    """Build one model of all plans up to a cost above that of `shared`, to allow for added constraints."""
    if reason := _describe_unsupported_chain(problem):
        raise InputError(f"There is no model: {reason}")
    shared_cost = _compute_shared_cost(problem)
    extended_cost = math.inf
    if problem.servers is None:
        extended_cost = shared_cost * (1 + EXTRA_COST_SHARE) + EXTRA_SERVERS * problem.server_price
    for max_cost in (extended_cost, shared_cost):
        window = Window.from_server_range(
            problem, compute_server_range(problem, max_cost), max_cost, prune_classes=False
        )
        if not (reason := _describe_excess_size(window, MAX_MODEL_SIZE)):
            from slaplan.formulations.reservation.milp import ReservationMilp

            return ReservationMilp(problem, window, Budget()).build_formulation(max_cost)
    raise InputError(f"There is no model: {reason}")


def _compute_shared_cost(problem: Reservation) -> float:
    run_shared(problem, baseline := Run(problem, Budget(), "shared"))
    return get_best_cost(baseline)


def _describe_excess_size(window: Window, max_size: int) -> str | None:
    if window.size <= max_size:
        return None
    return (
        f"the MILP would have {window.size:,} states × classes, over the limit of {max_size:,}. Use the method search."
    )


def run_exact(problem: Reservation, run: Run[Plan]) -> None:
    """Solve the MILP for successive ranges of servers, until the simple bound excludes all larger ones."""
    if problem.is_poisson_loss:
        _solve_ranges(problem, run, INITIAL_RANGE_LENGTH)
    else:
        run_search(problem, run)


def run_milp(problem: Reservation, run: Run[Plan]) -> None:
    """Solve one MILP for all the numbers of servers that can cost less than `shared`."""
    _solve_ranges(problem, run, sys.maxsize)


def _solve_ranges(problem: Reservation, run: Run[Plan], first_range_length: int) -> None:
    if run.budget.solver == "cpsat":
        raise UnsupportedProblemError(
            "This model has continuous variables, which CP-SAT cannot solve. Use the solver highs."
        )
    run_shared(problem, run)
    if (
        run.plan is None
        and problem.servers is not None
        and not problem.build_limit_search(run.budget).is_feasible(problem.servers)
    ):
        run.rejected = None  # the conflict explains more than the baseline's violations
        report_conflict(problem, run)
        return
    from slaplan.formulations.reservation.milp import ReservationMilp

    # Probabilities can span more orders of magnitude than the solver's arithmetic, and it may then exclude a valid
    # plan. Its bounds are therefore checked against a plan from `search`, which is not used otherwise.
    reference_run = Run(problem, run.budget.allocate_fraction(REFERENCE_TIME_FRACTION, MAX_REFERENCE_SECONDS), "search")
    with suppress(TimeLimitExceeded):
        run_search(problem, reference_run)
    solver = _RangeSolver(problem, run, get_best_cost(reference_run))
    start = 0
    length = first_range_length
    while not run.is_solved and not solver.is_refuted:
        servers = compute_server_range(problem, get_best_cost(run))
        if not (servers := range(max(start, servers.start), servers.stop)[:length]):
            break
        window = Window.from_server_range(problem, servers, get_best_cost(run))
        if reason := _describe_excess_size(window, MAX_SIZE):
            run.add_note(f"{run.method} stopped at {servers[0]:,} servers: {reason}")
            break
        solver.solve_range(ReservationMilp(problem, window, run.budget), compute_lower_bound(problem, servers.stop))
        start = servers.stop
        length = length * (2 if problem.tolerated_rejection.min() > TINY_TARGET else 1)


class _RangeSolver:
    """Solves ranges of servers, and reports the bounds that do not contradict `reference_cost`."""

    def __init__(self, problem: Reservation, run: Run[Plan], reference_cost: float) -> None:
        self.problem = problem
        self.run = run
        self.reference_cost = reference_cost
        self.solved_bound = math.inf  # the minimum bound of the solved ranges
        self.is_refuted = False

    def solve_range(self, model: "ReservationMilp", remaining_bound: float) -> None:
        """Solve one range, with a cut for each solution that the evaluator rejects or prices above the bound.

        `remaining_bound` is a lower bound on the cost of the plans with more servers.
        """
        from slaplan.formulations.pyomo_bridge import compile_model
        from slaplan.formulations.reservation.milp import HIGHS_OPTIONS
        from slaplan.formulations.solver import solve_linear

        run = self.run
        bound = math.inf
        while arrays := compile_model(model.model):

            def record_progress(outcome: "SolverResult") -> None:
                if outcome.values is not None:
                    arrays.load_values(outcome.values)
                    self.offer_plan(model.decode_plan())
                if outcome.bound is not None:
                    self.report_bound(min(outcome.bound, remaining_bound))

            outcome = solve_linear(arrays.linear, run.budget, None, record_progress, HIGHS_OPTIONS)
            if outcome.status == "infeasible":
                break
            if outcome.status != "optimal" or outcome.bound is None:
                run.budget.check()
                self.report_refutation()
                return
            if outcome.bound >= get_best_cost(run) * (1 - OPTIMALITY_GAP / 2):
                bound = outcome.bound
                break
            if not model.exclude_plan(model.decode_plan()):
                break
        self.solved_bound = min(self.solved_bound, bound)
        self.report_bound(remaining_bound)

    def offer_plan(self, plan: Plan) -> None:
        limits = list(plan.limits.values())
        search = self.problem.build_limit_search()
        if not self.problem.total_loss_cost.any() and not search.find_violations(limits):
            plan = self.problem.plan_of(search.maximize_untargeted_limits(limits))
        self.run.offer(plan)

    def report_bound(self, bound: float) -> None:
        # Plans that were cut off are invalid, or cost at least as much as the run's.
        bound = min(bound, self.solved_bound, get_best_cost(self.run))
        # The problem is known to be feasible here, so an infinite bound is wrong too.
        if bound > self.reference_cost * (1 + OPTIMALITY_GAP / 2) or bound == math.inf:
            self.report_refutation()
        elif not self.is_refuted:
            self.run.prove(bound)

    def report_refutation(self) -> None:
        self.is_refuted = True
        self.run.add_note(
            "The solver's arithmetic is too coarse for this scenario's probabilities. Use the method search."
        )
