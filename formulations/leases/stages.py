"""The order and the time shares of the solver stages. Each public stage runs in a `Job`, which can be terminated."""

from collections.abc import Callable

from slaplan.core.budget import Budget
from slaplan.formulations.leases.columns import build_columns, enumerate_allocations
from slaplan.formulations.leases.grid import Grid
from slaplan.formulations.leases.intervals import Progress, Schedule
from slaplan.formulations.leases.windows import WindowSolver

MAX_PROVABLE_LEASES = 45  # with more leases, the full model is solved last
WORK_PER_THREAD_SECOND = 11_000  # the LP's time grows about with the product of its leases and allocations
COARSE_RESOLUTION = 16  # sample points in a mean duration, for the LP that guides the search
FINE_RESOLUTION = 75  # for the LP that only proves a bound
FINE_TIME_RATIO = 3  # the fine LP needs this many times as long
SQUARED_LEASES_PER_SEARCH_SECOND = 150  # limits the search, so that a long run ends with the full model
TAIL_LENGTH = 9  # the guiding LP stops when this many LPs add less than `TAIL_GAIN` of its bound
TAIL_GAIN = 0.01


def can_solve_relaxation(grid: Grid, budget: Budget) -> bool:
    """Return whether the time-indexed LP is small enough for `budget`. On one thread it displaces annealing."""
    max_work = WORK_PER_THREAD_SECOND * min(budget.threads, 2) * budget.remaining
    lease_count = len(grid.leases)
    return lease_count**2 <= max_work and 0 < lease_count * len(enumerate_allocations(grid)) <= max_work


def solve_schedule(grid: Grid, start: Schedule, budget: Budget, *, report: Callable[[Progress], None]) -> None:
    """Improve `start`, and report schedules and bounds until the optimum is proven or `budget` ends."""
    solver = WindowSolver(grid, start, report)
    lease_count = len(grid.leases)
    is_provable = lease_count <= MAX_PROVABLE_LEASES
    if is_provable and solver.solve_full_model(budget.allocate_fraction(0.3, max_seconds=3)):
        return
    if is_provable:
        search_budget = budget.allocate_fraction(0.3, max_seconds=6)
    else:
        search_budget = budget.allocate_fraction(1, max_seconds=lease_count**2 / SQUARED_LEASES_PER_SEARCH_SECOND)
    if can_solve_relaxation(grid, budget):
        _search_lp_support(grid, solver, search_budget)
    elif is_provable:
        solver.improve_schedule(search_budget)
    else:
        solver.improve_schedule(budget.allocate_fraction(0.55, max_seconds=lease_count / 2))
        solver.improve_bound(budget.allocate_fraction(0.8, max_seconds=lease_count))
    if not budget.expired:
        solver.solve_full_model(budget)


def _search_lp_support(grid: Grid, solver: WindowSolver, budget: Budget) -> None:
    """Solve a coarse LP until its bound tails off, then search among the allocations that it uses."""
    from slaplan.formulations.leases.neighbourhoods import iterate_schedules
    from slaplan.formulations.leases.time_indexed import TimeIndexedRelaxation

    relaxation = TimeIndexedRelaxation(grid, build_columns(grid, enumerate_allocations(grid), COARSE_RESOLUTION))
    bounds = [0.0]
    for bound in relaxation.iterate_bounds(budget.allocate_fraction(0.4)):
        solver.record_progress((None, bound))
        bounds.append(max(bound, bounds[-1]))
        if len(bounds) > 3 * TAIL_LENGTH and bounds[-1] - bounds[-TAIL_LENGTH] < TAIL_GAIN * bounds[-1]:
            break
    for schedule in iterate_schedules(grid, solver.schedule, relaxation.get_support(), budget):
        solver.record_progress((schedule, None))


def prove_bound(grid: Grid, budget: Budget, *, report: Callable[[float], None]) -> None:
    """Report the bounds of the fine time-indexed LP on the cost of all leases."""
    from slaplan.formulations.leases.time_indexed import TimeIndexedRelaxation

    relaxation = TimeIndexedRelaxation(grid, build_columns(grid, enumerate_allocations(grid), FINE_RESOLUTION))
    for bound in relaxation.iterate_bounds(budget):
        report(bound + grid.fixed_cost)
