"""The order in which the engine's steps run, and their shares of the time."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import cycle

import numpy as np

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.processes import ReportCallback
from slaplan.heuristics.placement.packing import subset_sum
from slaplan.methods.placement.packing.steps import (
    FEW_CLASSES,
    MAX_SEARCH_ITEMS,
    SEARCH_STEPS,
    ColumnSteps,
    SearchSteps,
)
from slaplan.methods.placement.packing.subproblems import repack_bins
from slaplan.methods.placement.packing.workers import WorkerPool, connect_to_parent
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.problem import PackingProblem

Step = Callable[[Budget], None]

MAX_EFFORT = 64  # The effort doubles in each round.
SEARCH_TIME_RATIO = 0.4  # the time of the searches relative to that of column generation, on one core
SEARCH_FRACTION = 0.3  # of the remaining time, for one step of the searches
CUTOFF_FACTOR = 4  # times the bound
MAX_QUICK_PAIRS = 1000  # offerings times classes; with more, a round with several dimensions takes many seconds
SLOW_ROUND_ITERATIONS = 10_000
MIN_STEP_SECONDS = 0.1
MIN_REPACKING_SECONDS = 0.3

logger = logging.getLogger(__name__)


def solve_packing(incumbent: Incumbent, budget: Budget) -> None:
    """Improve the solution and the bound of `incumbent` until they meet or `budget` ends.

    It returns early if the problem is too large for the overload search and no construction finds a solution.
    An iteration limit sets the number of rounds, which then have work limits and no shares of the time.
    Where a round is slow, a low limit runs only the local searches.
    """
    scheduler = _Scheduler(incumbent, budget)
    if budget.iterations is not None:
        problem = incumbent.problem
        has_slow_rounds = problem.size.shape[1] > 1 and problem.offering_count * problem.class_count > MAX_QUICK_PAIRS
        round_iterations = SLOW_ROUND_ITERATIONS if has_slow_rounds else SEARCH_STEPS
        if has_slow_rounds and budget.iterations < round_iterations:
            scheduler.run_searches(math.ceil(budget.iterations / SEARCH_STEPS))
        else:
            scheduler.run_rounds(math.ceil(math.log2(budget.iterations / round_iterations + 1)))
        return
    with WorkerPool(incumbent, _run_worker, budget):
        scheduler.run_until_deadline(uses_master=True)


def solve_quickly(incumbent: Incumbent, budget: Budget) -> None:
    """Run only the covering bounds, the constructions and a brief search."""
    _Scheduler(incumbent, budget, is_subproblem=True).run_rounds(0)


def solve_one_round(incumbent: Incumbent, budget: Budget) -> None:
    """Run each step once in this process, except for the one that solves subproblems."""
    _Scheduler(incumbent, budget, is_subproblem=True).run_rounds(1)


def solve_for_bound(incumbent: Incumbent, budget: Budget) -> None:
    """Run one round, or on a huge problem only the bounds that need no solution."""
    if incumbent.problem.item_count > MAX_SEARCH_ITEMS:
        steps = SearchSteps(incumbent, np.random.default_rng(budget.seed))
        steps.refine_prices()
        # The count program needs a finite cost as its cutoff. Its bound is valid even if no solution has that cost.
        incumbent.cost = min(incumbent.cost, incumbent.problem.round_up_bound(CUTOFF_FACTOR * incumbent.bound))
        if not incumbent.is_solved:
            steps.bound_counts(budget)
    else:
        solve_one_round(incumbent, budget)


def _run_worker(problem: PackingProblem, budget: Budget, report: ReportCallback) -> None:
    _Scheduler(connect_to_parent(problem, report), budget).run_until_deadline(uses_master=False)


class _Scheduler:
    """Runs the steps. Each list of steps gives each one's largest share of the remaining time."""

    def __init__(self, incumbent: Incumbent, budget: Budget, is_subproblem: bool = False) -> None:
        self._incumbent = incumbent
        self._budget = budget
        self._is_subproblem = is_subproblem
        self._steps = SearchSteps(incumbent, np.random.default_rng(budget.seed))
        problem = incumbent.problem
        self._is_classical = subset_sum.is_applicable(problem)
        self._has_shapes = problem.offering_count > 1 and problem.size.shape[1] > 1

    def run_rounds(self, round_count: int) -> None:
        """Run the first steps, and then all others `round_count` times."""
        self._run_first_steps()
        steps = self._list_column_steps() + [(step, SEARCH_FRACTION) for step in self._list_search_steps()]
        for _ in range(round_count):
            for step, fraction in steps:
                self._run_step(step, fraction)
            self._raise_effort()

    def run_searches(self, repeat_count: int) -> None:
        """Run the first steps, and then the local searches `repeat_count` times, without column generation."""
        self._run_first_steps()
        searches = [step for step in self._list_search_steps() if step != self._repack_bins]
        for step in searches * repeat_count:
            self._run_step(step, SEARCH_FRACTION)

    def run_until_deadline(self, uses_master: bool) -> None:
        """Run the first steps, and then alternate between the steps of column generation and those of the searches."""
        self._run_first_steps()
        if self._steps.is_huge and self._incumbent.bins is None:
            return  # Only repacking is fast enough at this size, and it needs a solution.
        column_steps = self._list_column_steps() if uses_master else []
        searches = cycle(self._list_search_steps())
        due_seconds = 0.0  # for the searches, which have less of this process if others run them too
        while column_steps and not self._is_finished():
            for step, fraction in column_steps:
                due_seconds += self._run_step(step, fraction) * SEARCH_TIME_RATIO / self._budget.threads**2
                while due_seconds > MIN_STEP_SECONDS and not self._is_finished():
                    due_seconds -= self._run_step(next(searches), SEARCH_FRACTION, 3 * due_seconds)
            self._raise_effort()
        while not self._is_finished():
            self._run_step(next(searches), SEARCH_FRACTION)

    def _run_first_steps(self) -> None:
        """Run the steps that end an easy instance at once, and that give a large one a good solution early."""
        steps = self._steps
        problem = steps.problem
        if self._is_classical:
            self._run_step(steps.search_subset_sums, 1.0)
            if self._incumbent.bins:
                return
        self._run_step(steps.construct_quickly, 1.0)
        if problem.offering_count > 1 and (problem.type_limit or not steps.has_small_bins):
            self._run_step(steps.construct_with_refined_prices, 0.8)
            self._run_step(steps.bound_counts, 0.2)
        if self._has_shapes and problem.class_count > FEW_CLASSES:
            self._run_step(steps.fill_proposed_fleet, 0.4)
        if problem.size.shape[1] > 1 or self._incumbent.bins is None:
            self._run_step(steps.search_fleets_briefly, 0.1)

    def _list_column_steps(self) -> list[tuple[Step, float]]:
        if self._is_finished() or not self._steps.has_small_bins:
            return []
        steps = ColumnSteps(self._steps)
        return [
            (steps.solve_root, 0.5),
            (steps.dive_freely, 0.6),
            (steps.select_fleet, 0.2),
            (steps.dive_on_fleet, 0.3),
            (steps.enumerate_bins, 0.6),
        ]

    def _list_search_steps(self) -> list[Step]:
        if self._is_classical:
            return [self._steps.search_subset_sums]
        if self._steps.is_huge:
            return [] if self._is_subproblem else [self._repack_bins]
        steps: list[Step] = [self._steps.fill_proposed_fleet] if self._has_shapes else []
        steps.append(self._steps.search_fleets)
        if self._steps.problem.type_limit:
            steps.append(self._steps.try_other_types)
        return steps if self._is_subproblem else [*steps, self._repack_bins]

    def _repack_bins(self, budget: Budget) -> None:
        steps = self._steps
        if budget.iterations is None:
            budget = budget.allocate_fraction(1, max(SEARCH_FRACTION * budget.remaining, MIN_REPACKING_SECONDS))
        repack_bins(self._incumbent, steps.prices, solve_one_round, steps.random, budget)

    def _run_step(self, step: Step, fraction: float, max_seconds: float = math.inf) -> float:
        """Run `step` on a share of the time unless the engine has finished, and return the seconds that it took."""
        if self._is_finished():
            return 0.0
        start_time = time.monotonic()
        budget = replace(self._budget, seed=int(self._steps.random.integers(2**31)))
        if budget.iterations is None:
            budget = budget.allocate_fraction(1, min(max(fraction * budget.remaining, MIN_STEP_SECONDS), max_seconds))
        with suppress(TimeLimitExceeded):
            step(budget)
        seconds = time.monotonic() - start_time
        if not self._is_subproblem:
            incumbent = self._incumbent
            logger.debug("%s took %.3f s: cost %s, bound %s", step.__name__, seconds, incumbent.cost, incumbent.bound)
        return seconds

    def _is_finished(self) -> bool:
        return self._incumbent.poll_is_solved() or self._budget.expired

    def _raise_effort(self) -> None:
        self._steps.effort = min(2 * self._steps.effort, MAX_EFFORT)
