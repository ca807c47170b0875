"""The terms of a scenario's commitments, and the cost of a plan's spend under them.

With s(t) the list price per hour of a commitment's running VMs, and a level c, the horizon of H hours costs
`c * (1 - discount) * H + integral of max(0, s(t) - c)`. The *net cost* is that amount less the list price, the
integral of s(t). It is negative if the commitment saves money.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Floats, Ints

NO_COMMITMENT = -1
HOURS_PER_YEAR = 8760
SPOT_NAME = re.compile(r"(?<![a-z])(spot|preemptible)", re.IGNORECASE)
_TIE_TOLERANCE = 1e-9  # relative to the horizon; at a tie, the lower level is chosen


@dataclass(frozen=True, eq=False)
class SpendCurve:
    """The load duration curve of one commitment: each value of s(t) within the horizon, with its duration."""

    spend: Floats  # (values,) per hour, ascending
    hours: Floats  # (values,)

    @classmethod
    def from_periods(cls, spend: Floats, hours: Floats) -> "SpendCurve":
        """Merge the periods that have the same spend. Periods without any spend may be omitted."""
        values, value_index = np.unique(spend, return_inverse=True)
        return cls(values, np.bincount(value_index, hours, len(values)))

    @property
    def list_cost(self) -> float:
        """The integral of the spend."""
        return float(self.spend @ self.hours)

    def compute_covered_cost(self, level: Floats | float) -> Floats:
        """Return the integral of `min(s(t), level)` for each of the levels."""
        index = np.searchsorted(self.spend, level)
        cost_below = np.append(0.0, np.cumsum(self.spend * self.hours))
        hours_above = np.append(np.cumsum(self.hours[::-1])[::-1], 0.0)
        return np.asarray(cost_below[index] + level * hours_above[index])

    def find_quantile(self, paid_hours: float) -> float:
        """Return the lowest level that the spend exceeds for at most `paid_hours`."""
        hours_from_value = np.cumsum(self.hours[::-1])[::-1]
        value_count = int((hours_from_value > paid_hours * (1 + _TIE_TOLERANCE)).sum())
        return float(self.spend[value_count - 1]) if value_count else 0.0


@dataclass(frozen=True, eq=False)
class Commitments:
    """The commitments of one problem. The arrays are (commitments,), and a level is a list price per hour."""

    names: tuple[str, ...]
    discount: Floats  # from 0 to 1
    owned: Floats  # the level that is already bought
    min_level: Floats  # `owned`, unless a decision has fixed the level
    max_level: Floats  # infinite if more may be bought
    type_commitment: Ints  # (types,) the commitment that covers each type, or NO_COMMITMENT
    horizon_hours: float

    def __len__(self) -> int:
        """Return the number of commitments."""
        return len(self.names)

    @property
    def paid_hours(self) -> Floats:
        """The cost of one unit of each level over the horizon."""
        return (1 - self.discount) * self.horizon_hours

    def with_levels(self, levels: Floats) -> "Commitments":
        """Return the commitments with each level fixed."""
        return replace(self, min_level=levels, max_level=levels)

    def take_types(self, type_indices: Ints) -> "Commitments":
        """Return the commitments of a problem that has only the types at `type_indices`."""
        return replace(self, type_commitment=self.type_commitment[type_indices])

    def choose_levels(self, curves: Sequence[SpendCurve]) -> Floats:
        """Return the cheapest allowed levels for a plan that has these curves."""
        quantiles = [curve.find_quantile(hours) for curve, hours in zip(curves, self.paid_hours, strict=True)]
        return np.clip(quantiles, self.min_level, self.max_level)

    def compute_net_costs(self, curves: Sequence[SpendCurve], levels: Floats) -> Floats:
        """Return each commitment's fee less the list price of what it covers."""
        covered = [curve.compute_covered_cost(level) for curve, level in zip(curves, levels, strict=True)]
        return np.asarray(levels * self.paid_hours - covered)


@dataclass(frozen=True)
class PlanSpend:
    """What a valid plan's cost at any levels depends on."""

    list_cost: float  # the plan's whole cost without any commitment
    curves: tuple[SpendCurve, ...]  # (commitments,)
    max_net_cost: float = math.inf  # above this sum of net costs, the plan exceeds a budget


@dataclass(frozen=True)
class LevelCut:
    """At any non-negative levels, no valid plan costs less than `intercept + slope @ levels`."""

    intercept: float
    slope: Floats  # (commitments,)
