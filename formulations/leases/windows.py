"""Solves the interval model in full where that can finish, and otherwise on windows of consecutive leases."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import replace

from slaplan.core.budget import Budget
from slaplan.formulations.leases.grid import Grid
from slaplan.formulations.leases.intervals import IntervalModel, Progress, Schedule

WINDOW_STRIDE = 4  # the number of leases between the possible starts of a window
INITIAL_WINDOW_SIZE = 16
MIN_WINDOW_SIZE = 6
NEIGHBOURHOOD_RATIO = 1.2  # a window is sampled from this many times its size of consecutive leases
WINDOW_GROWTH = 1.05
WINDOW_SHRINKAGE = 0.9
IMPROVEMENT_TIMEOUT = 0.3  # seconds for one window
BOUND_TIMEOUT = 1.5  # seconds for one window


class WindowSolver:
    """Holds the incumbent schedule, and calls `report` with each improved schedule and each bound."""

    def __init__(self, grid: Grid, schedule: Schedule, report: Callable[[Progress], None]) -> None:
        self._grid = grid
        self.schedule = schedule
        self._report = report
        self._window_bounds: dict[int, dict[int, float]] = {}  # by the window's end index, then its start index

    def solve_full_model(self, budget: Budget) -> bool:
        """Solve the model of all leases, and return whether the optimum was proven."""
        schedule, bound, is_proven = IntervalModel(self._grid, self._grid.leases).solve(
            self.schedule, budget, self.record_progress
        )
        self.record_progress((schedule, bound))
        return is_proven

    def improve_schedule(self, budget: Budget) -> None:
        """Run fix and optimize on random windows, which grow while they are solved to optimality."""
        leases = self._grid.leases
        rng = random.Random(budget.seed)
        size = float(INITIAL_WINDOW_SIZE)
        while not budget.expired:
            first = max(0, rng.randrange(len(leases)) - int(size * NEIGHBOURHOOD_RATIO / 2))
            neighbourhood = leases[first : first + int(size * NEIGHBOURHOOD_RATIO)]
            free_leases = rng.sample(neighbourhood, min(len(neighbourhood), int(size)))
            free_rows = {lease.row for lease in free_leases}
            fixed_schedule = {row: assignment for row, assignment in self.schedule.items() if row not in free_rows}
            fixed = [
                (lease, fixed_schedule[lease.row])
                for lease in leases
                if lease.row in fixed_schedule and any(map(lease.can_overlap, free_leases))
            ]
            window_budget = replace(budget.allocate_fraction(1, IMPROVEMENT_TIMEOUT), seed=rng.getrandbits(31))
            schedule, _, is_proven = IntervalModel(self._grid, free_leases, fixed).solve(self.schedule, window_budget)
            if schedule is not None:
                self.record_progress((fixed_schedule | schedule, None))
            size = min(max(size * (WINDOW_GROWTH if is_proven else WINDOW_SHRINKAGE), MIN_WINDOW_SIZE), len(leases))

    def improve_bound(self, budget: Budget) -> None:
        """Bound windows of increasing size. Removing leases frees capacity, so disjoint windows' bounds add up."""
        for first, end in itertools.takewhile(lambda _: not budget.expired, self._iterate_windows()):
            model = IntervalModel(self._grid, self._grid.leases[first:end])
            _, bound, _ = model.solve(self.schedule, budget.allocate_fraction(1, BOUND_TIMEOUT))
            self._window_bounds.setdefault(end, {})[first] = bound
            self.record_progress((None, self._combine_window_bounds()))

    def _combine_window_bounds(self) -> float:
        """Return the largest sum of bounds over disjoint windows and single leases, by dynamic programming."""
        prefix_bounds = [0.0]
        for end, lease in enumerate(self._grid.leases, 1):
            candidates = [prefix_bounds[first] + bound for first, bound in self._window_bounds.get(end, {}).items()]
            prefix_bounds.append(max([prefix_bounds[-1] + lease.offers[0].cost, *candidates]))
        return prefix_bounds[-1]

    def _iterate_windows(self) -> Iterator[tuple[int, int]]:
        """Yield the (start, end) indices of unsolved windows: for each size, a tiling and then its shifts."""
        count = len(self._grid.leases)
        for size in range(INITIAL_WINDOW_SIZE, count, WINDOW_STRIDE):
            for shift in range(0, size, WINDOW_STRIDE):
                for first in range(shift - size if shift else 0, count, size):
                    if max(first, 0) not in self._window_bounds.get(end := min(first + size, count), {}):
                        yield max(first, 0), end

    def record_progress(self, progress: Progress) -> None:
        """Report the bound on the grid's leases, and the schedule if it is cheaper than the incumbent."""
        schedule, bound = progress
        if bound is not None:
            self._report((None, bound + self._grid.fixed_cost))
        if (
            schedule is not None
            and (saving := self._grid.compute_cost(self.schedule) - self._grid.compute_cost(schedule)) >= 0
        ):
            self.schedule = schedule
            if saving:
                self._report((schedule, None))
