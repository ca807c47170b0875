"""What is decided in the first stage, and how the futures' costs are combined."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from slaplan.core.arrays import Floats

Amounts: TypeAlias = Mapping[str, float]
"""A first-stage decision: the count of each offering, or the level of each commitment, by name."""


@dataclass(frozen=True, eq=False)
class Objective:
    """The expected or the worst cost over the futures."""

    weights: Floats  # (futures,) They add up to 1.
    is_worst: bool

    def __len__(self) -> int:
        """Return the number of futures."""
        return len(self.weights)

    def compute_expected(self, costs: Floats) -> float:
        """Return the weighted mean of the (futures,) costs, which is infinite if any future has no plan."""
        return math.inf if np.isposinf(costs).any() else float(self.weights @ costs)

    def compute_value(self, costs: Floats) -> float:
        """Return the objective for the (futures,) costs."""
        return float(costs.max()) if self.is_worst else self.compute_expected(costs)
