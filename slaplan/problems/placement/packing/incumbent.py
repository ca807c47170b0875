"""The best packing and the best bound of one problem, which all parts of the engine share."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.problem import RELATIVE_MARGIN, PackingProblem

MIN_IMPROVEMENT = OPTIMALITY_GAP / 2  # relative to the cost


@dataclass(eq=False)
class Incumbent:
    """The state of a search. An infinite `bound` means that the problem has no solution."""

    problem: PackingProblem
    on_solution: Callable[[Bins], object] | None = None
    on_bound: Callable[[float], object] | None = None
    on_poll: Callable[[], object] | None = None  # It may offer the solutions of another process.
    bins: Bins | None = None
    cost: float = math.inf  # of `bins`, or of a solution that is known elsewhere
    bound: float = 0.0

    @property
    def target_cost(self) -> float:
        """The highest cost that counts as an improvement."""
        if math.isinf(self.cost):
            return math.inf
        return self.cost - max(self.problem.cost_step - RELATIVE_MARGIN * self.cost, MIN_IMPROVEMENT * self.cost)

    @property
    def exhausted_bound(self) -> float:
        """The bound that follows if no solution costs at most `target_cost`."""
        return self.cost if self.problem.cost_step >= MIN_IMPROVEMENT * self.cost * 1.01 else self.target_cost

    @property
    def is_solved(self) -> bool:
        """Whether the bound excludes every improvement."""
        return self.bound >= self.cost * (1 - OPTIMALITY_GAP * 0.9)

    def poll_is_solved(self) -> bool:
        """Call `on_poll`, and return `is_solved`."""
        if self.on_poll:
            self.on_poll()
        return self.is_solved

    def offer(self, bins: Bins) -> bool:
        """Keep `bins` if they are a solution and cheaper than the best one, and return whether they are kept."""
        cost = self.problem.compute_cost(bins)
        if cost >= self.cost * (1 - 1e-12) or not self.problem.is_solution(bins):
            return False
        self.bins = bins
        self.cost = cost
        if self.on_solution:
            self.on_solution(bins)
        return True

    def prove(self, bound: float) -> None:
        """Record that no solution costs less than `bound`."""
        bound = self.problem.round_up_bound(bound)
        if bound > self.bound:
            self.bound = bound
            if self.on_bound:
                self.on_bound(bound)
