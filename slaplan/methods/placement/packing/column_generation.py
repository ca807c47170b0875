"""Column generation for the pattern formulation, with greedy and exact pricing and smoothed duals."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.placement.packing.count_relaxation import solve_count_relaxation
from slaplan.formulations.placement.packing.enumeration import price_by_enumeration
from slaplan.formulations.placement.packing.knapsack import KnapsackPricer
from slaplan.formulations.placement.packing.master import Master, MasterSolution
from slaplan.heuristics.placement.packing.greedy import price_greedily
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.bounds import CoveringRows
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.prices import Prices
from slaplan.problems.placement.packing.problem import MIN_DIVISOR

SMOOTHING = 0.7  # the weight of the duals with the best bound
MIN_GAIN = 1e-7  # of a new column, relative to its cost
MIN_NEW_COLUMNS = 100  # the smallest limit on the columns of one iteration
MIN_GREEDY_YIELD = 0.1  # new columns for each class, below which exact pricing runs too
INITIAL_WORK_LIMIT = 3e6
MAX_ENUMERATION_TABLES = 30_000  # offerings times classes
MAX_ITERATIONS = 300

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DualSolution:
    """Values of the classes, with the most that a bin of each offering can hold, and the bound that follows."""

    value: Floats  # (classes,)
    max_value: Floats  # (offerings,)
    bound: float


class ColumnGeneration:
    """The master program with its pricing algorithms. `best_duals` give the best bound so far."""

    def __init__(self, incumbent: Incumbent, bins: Bins, prices: Prices, random: np.random.Generator) -> None:
        problem = incumbent.problem
        self.incumbent = incumbent
        self.problem = problem
        self.master = Master(problem, bins)
        self.effort = 1  # the factor of the work limit
        self.best_duals = self._evaluate_duals(prices.value, prices.offering_cost)
        self._random = random
        knapsack = KnapsackPricer(problem)
        self._knapsack = knapsack if knapsack.is_applicable else None
        self._needs_greedy = self._knapsack is None or problem.has_shared_groups
        self.can_enumerate = problem.offering_count * problem.class_count <= MAX_ENUMERATION_TABLES
        self._offering_weight = np.ones(problem.offering_count)

    @property
    def work_limit(self) -> float:
        """The most children in one run of the enumeration."""
        return self.effort * INITIAL_WORK_LIMIT

    def solve_root(self, tolerance: float, budget: Budget) -> None:
        """Raise the bound until the program is solved, up to the relative `tolerance` or the rounding of the bound."""
        problem = self.problem
        self.master.set_limits(problem.count, problem.quota_limit)
        for iteration in range(MAX_ITERATIONS):
            solution = self.master.solve_relaxation(budget)
            bound = self.best_duals.bound
            logger.debug("iteration %d: master %.4f, bound %.4f", iteration, solution.objective, bound)
            is_converged = solution.objective - bound <= 10 * MIN_GAIN * bound
            is_rounded = tolerance > 0 and problem.round_up_bound(solution.objective) <= self.incumbent.bound
            is_close = is_rounded or solution.objective - bound <= tolerance * bound
            if is_converged or is_close or self.incumbent.poll_is_solved():
                return
            if not self._add_root_columns(solution, budget):
                return

    def solve_restricted(
        self, count: Ints, iteration_limit: int, sufficient_cost: float, budget: Budget
    ) -> MasterSolution:
        """Solve the master under its current limits with fast pricing, until it costs at most `sufficient_cost`."""
        solution = self.master.solve_relaxation(budget)
        for _ in range(iteration_limit):
            if solution.objective <= sufficient_cost:
                break
            parts = [self._price_greedily(solution.class_value, count, solution)] if self._needs_greedy else []
            if self._knapsack:
                parts.append(self._knapsack.find_best_bins(solution.class_value, count, solution.offering_cost)[1])
            if not self._add_improving(Bins.concatenate(parts), solution):
                break
            solution = self.master.solve_relaxation(budget)
        return solution

    def separate_fleet(self, fleet: Ints, budget: Budget) -> DualSolution | None:
        """Return duals whose covering row `fleet`, the bins of each offering, violates; None if none are found."""
        problem = self.problem
        self.master.set_limits(problem.count, problem.quota_limit, fleet)
        for _ in range(MAX_ITERATIONS):
            solution = self.master.solve_relaxation(budget)
            if solution.is_feasible:
                break
            max_value, bins = self._price_exactly(solution.class_value, solution.offering_cost, budget)
            is_violated = max_value @ fleet < solution.class_value @ problem.count * (1 - 10 * MIN_GAIN)
            if not self._add_improving(bins, solution) or is_violated:
                return self._evaluate_duals(solution.class_value, max_value) if is_violated else None
        return None

    def _add_root_columns(self, solution: MasterSolution, budget: Budget) -> bool:
        """Price at smoothed duals, and then at the master's own if that gives no column. Return whether it adds one."""
        problem = self.problem
        center = self.best_duals
        for weight in (SMOOTHING, 0.0):
            value = weight * center.value + (1 - weight) * solution.class_value
            added_count = 0
            if self._needs_greedy:
                added_count = self._add_improving(self._price_greedily(value, problem.count, solution), solution)
            if self._knapsack or (self.can_enumerate and added_count < MIN_GREEDY_YIELD * problem.class_count):
                threshold = weight * np.minimum(center.max_value, solution.offering_cost)
                max_value, bins = self._price_exactly(value, threshold + (1 - weight) * solution.offering_cost, budget)
                added_count += self._add_improving(bins, solution)
                self._record_duals(value, max_value)
            if added_count:
                return True
        return False

    def _price_greedily(self, value: Floats, count: Ints, solution: MasterSolution) -> Bins:
        """Run the greedy algorithm, mostly on the offerings whose last bins were nearly worth their cost."""
        bins = price_greedily(self.problem, value, count, self._offering_weight, self._random)
        ratio = np.zeros(self.problem.offering_count)
        np.maximum.at(
            ratio, bins.offering, bins.sum_by_bin(value) / solution.offering_cost[bins.offering].clip(MIN_DIVISOR)
        )
        self._offering_weight[bins.offering] = 0.01 + ratio[bins.offering].clip(0, 1.1) ** 20
        return bins

    def _price_exactly(self, value: Floats, threshold: Floats, budget: Budget) -> tuple[Floats, Bins]:
        problem = self.problem
        if self._knapsack and not (problem.has_shared_groups and self.can_enumerate):
            return self._knapsack.find_best_bins(value, problem.count, threshold)
        return price_by_enumeration(problem, value, problem.count, threshold, self.work_limit, budget)

    def _add_improving(self, bins: Bins, solution: MasterSolution) -> int:
        """Add the feasible bins with the most negative reduced costs, and return how many are new."""
        ratio = bins.sum_by_bin(solution.class_value) / solution.offering_cost[bins.offering].clip(MIN_DIVISOR)
        if self.problem.has_shared_groups and len(bins):
            ratio[~self.problem.is_feasible(bins)] = 0
        best = np.argsort(-ratio, kind="stable")[: max(self.problem.class_count, MIN_NEW_COLUMNS)]
        return self.master.add_columns(bins.take(best[ratio[best] > 1 + MIN_GAIN]))

    def _evaluate_duals(self, value: Floats, max_value: Floats) -> DualSolution:
        rows = CoveringRows(max_value[None], np.array([value @ self.problem.count]))
        return DualSolution(value, max_value, solve_count_relaxation(self.problem, rows).bound)

    def _record_duals(self, value: Floats, max_value: Floats) -> None:
        duals = self._evaluate_duals(value, max_value)
        if duals.bound > self.best_duals.bound or math.isinf(duals.bound):
            self.best_duals = duals
            self.incumbent.prove(duals.bound)
