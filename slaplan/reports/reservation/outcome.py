"""The quantities by class that the page and the charts of a reservation plan show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.result import Result
from slaplan.problems.reservation.plan import Plan
from slaplan.problems.reservation.problem import Reservation

MAX_CURVES = 6


@dataclass(frozen=True, eq=False)
class Outcome:
    """A valid plan's results. Each array has the shape (classes,), in table order."""

    problem: Reservation
    limits: Ints
    miss_share: Floats  # rejected or, with a wait target, late

    @classmethod
    def from_result(cls, result: Result[Plan]) -> "Outcome":
        """Return the outcome of a result with a valid plan."""
        problem = result.problem
        assert isinstance(problem, Reservation)
        miss_share = result.metrics["rejection"] | result.metrics.get("late", {})
        return cls(problem, np.array(list(result.metrics["limits"].values())), np.array(list(miss_share.values())))

    @property
    def servers(self) -> int:
        """The largest limit."""
        return int(self.limits.max())

    @property
    def has_reservations_to_choose(self) -> bool:
        """Whether the classes' limits could differ. In the priority queue they cannot."""
        is_priority_queue = self.problem.waits is not None and self.problem.log is None
        return len(self.limits) > 1 and self.servers > 0 and not is_priority_queue

    @property
    def busy_servers(self) -> Floats:
        """The mean number of servers that each class uses."""
        return self.problem.load * (1 - np.where(self.problem.is_queueing, 0, self.miss_share))

    @property
    def dedicated_servers(self) -> Ints:
        """The servers between each limit and the next lower one."""
        levels, band = np.unique(self.limits, return_inverse=True)
        return np.diff(levels, prepend=levels[0])[band]

    @cached_property
    def class_order(self) -> Ints:
        """The class indices by decreasing limit."""
        return np.lexsort([self.problem.max_miss_share, -self.limits])

    @cached_property
    def binding_class(self) -> int | None:
        """The class that is nearest to its target, if any has one."""
        targeted = np.flatnonzero(self.problem.max_miss_share < 1)
        target_usage = (self.miss_share / self.problem.max_miss_share)[targeted]
        return int(targeted[target_usage.argmax()]) if len(targeted) else None

    @cached_property
    def plotted_classes(self) -> list[int]:
        """The classes that get a curve: the binding class, and others evenly spaced in `class_order`."""
        spaced_count = MAX_CURVES - 1 if len(self.class_order) > MAX_CURVES else MAX_CURVES
        ranks = np.linspace(0, len(self.class_order) - 1, spaced_count).round()
        selected = {*self.class_order[ranks.astype(int)].tolist(), self.binding_class}
        return [i for i in self.class_order.tolist() if i in selected]
