"""Prices a plan under commitment levels that were chosen before the future was known."""

import math
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.problem import TOLERANCE
from slaplan.core.types import JsonObject
from slaplan.problems.commitments.terms import Commitments, PlanSpend, SpendCurve
from slaplan.problems.two_stage.objective import Amounts


@dataclass(frozen=True, eq=False)
class LevelTerms:
    """The commitments of one future."""

    commitments: Commitments

    def align_levels(self, amounts: Amounts) -> Floats:
        """Return the (commitments,) levels."""
        return np.array([amounts[name] for name in self.commitments.names], dtype=float)

    def name_levels(self, levels: Floats) -> dict[str, float]:
        """Return `levels` by name, without the rounding errors of sums of prices."""
        return {name: float(f"{level:.12g}") for name, level in zip(self.commitments.names, levels, strict=True)}

    def find_fault(self, amounts: Amounts) -> str | None:
        """Return why this future does not allow the levels, or None."""
        commitments = self.commitments
        for name, low, high in zip(commitments.names, commitments.min_level, commitments.max_level, strict=True):
            if amounts[name] < low * (1 - TOLERANCE):
                return f"the level {amounts[name]:g} of {name!r} is below the {low:g} that is owned"
            if amounts[name] > high * (1 + TOLERANCE):
                return f"the level {amounts[name]:g} of {name!r} is above the {high:g} that is owned, and may_buy is no"
        return None

    def choose_amounts(self, usage: PlanSpend) -> Amounts:
        """Return the levels under which the plan is cheapest."""
        return self.name_levels(self.commitments.choose_levels(usage.curves))

    def compute_cost(self, usage: PlanSpend, amounts: Amounts) -> float:
        """Return the plan's cost under the levels `amounts`, or infinity if they are not allowed or exceed a budget."""
        net_cost = float(self.commitments.compute_net_costs(usage.curves, self.align_levels(amounts)).sum())
        if self.find_fault(amounts) or net_cost > usage.max_net_cost + TOLERANCE * abs(usage.list_cost):
            return math.inf
        return usage.list_cost + net_cost

    def compute_metrics(self, usage: PlanSpend, amounts: Amounts) -> JsonObject:
        """Return the share of the levels that the plan uses, and what they save against list prices."""
        levels = self.align_levels(amounts)
        net_cost = float(self.commitments.compute_net_costs(usage.curves, levels).sum())
        covered_cost = float(levels @ self.commitments.paid_hours) - net_cost
        committed_cost = float(levels.sum()) * self.commitments.horizon_hours
        return {"used_share": covered_cost / committed_cost if committed_cost else None, "saved": 0.0 - net_cost}

    def encode_usage(self, usage: PlanSpend) -> JsonObject:
        """Return `usage` as JSON."""
        return {
            "list_cost": usage.list_cost,
            "curves": [[curve.spend.tolist(), curve.hours.tolist()] for curve in usage.curves],
            "max_net_cost": usage.max_net_cost if math.isfinite(usage.max_net_cost) else None,
        }

    def decode_usage(self, record: JsonObject) -> PlanSpend:
        """Return the usage that `encode_usage` wrote."""
        curves = tuple(SpendCurve(np.array(spend), np.array(hours)) for spend, hours in record["curves"])
        max_net_cost = record["max_net_cost"]
        return PlanSpend(record["list_cost"], curves, math.inf if max_net_cost is None else max_net_cost)
