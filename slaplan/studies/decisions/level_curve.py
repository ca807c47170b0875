"""The objective as a function of one commitment's level, with the others at the decision."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.problem import TOLERANCE
from slaplan.methods.two_stage.level_stage import LevelStage
from slaplan.problems.commitments.terms import PlanSpend
from slaplan.problems.two_stage.objective import Amounts
from slaplan.studies.decisions.pool import OutcomePool

POINT_COUNT = 41
REFINEMENTS = 5
GRID_SIZE = 101
MAX_DOUBLINGS = 40
RANGE_FACTOR = 1.15  # times the break-even level


def compute_level_curves(
    stage: LevelStage, pool: OutcomePool[PlanSpend], amounts: Amounts, base_amounts: Amounts
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return the curves of the commitments that may be bought, and the break-even level of each that saves money.

    Each future takes the best of its known plans at each level, so the cost is an upper bound on the optimum there.
    Above the break-even level, it is higher than if nothing more were bought.
    """
    rows = []
    break_even_levels = {}
    low_levels = stage.get_neutral_amounts()
    for index, (name, low) in enumerate(low_levels.items()):
        if stage.limits.high[index] == stage.limits.low[index]:
            continue
        compute_costs = _build_cost_function(stage, pool, amounts, index)
        usages = (
            outcome.usage for future_outcomes in pool.weighted_outcomes for outcome in future_outcomes if outcome.usage
        )
        peak = max((float(usage.curves[index].spend.max(initial=0.0)) for usage in usages), default=0.0)
        break_even = _find_break_even(compute_costs, low, amounts[name])
        if break_even is not None:
            break_even_levels[name] = break_even
        high = RANGE_FACTOR * (max(break_even or peak, amounts[name], base_amounts[name], low) or 1.0)
        levels = np.unique(
            [*np.linspace(low, high, POINT_COUNT), amounts[name], max(base_amounts[name], low), break_even or low]
        )
        rows += [(name, level, cost) for level, cost in zip(levels, compute_costs(levels), strict=True)]
    return pd.DataFrame(rows, columns=["name", "level", "cost"]), break_even_levels


def _build_cost_function(
    stage: LevelStage, pool: OutcomePool[PlanSpend], amounts: Amounts, index: int
) -> Callable[[Floats], Floats]:
    """Return the function from levels of the commitment at `index` to the objective."""

    def compute_costs(levels: Floats) -> Floats:
        costs = np.full((len(stage.objective), len(levels)), math.inf)
        for future_costs, terms, outcomes in zip(costs, stage.terms, pool.weighted_outcomes, strict=False):
            for usage in (outcome.usage for outcome in outcomes if outcome.usage):
                commitments = terms.commitments
                other_cost = np.delete(
                    commitments.compute_net_costs(usage.curves, terms.align_levels(amounts)), index
                ).sum()
                net_cost = (
                    other_cost
                    + levels * commitments.paid_hours[index]
                    - usage.curves[index].compute_covered_cost(levels)
                )
                is_valid = net_cost <= usage.max_net_cost + TOLERANCE * abs(usage.list_cost)
                np.minimum(future_costs, usage.list_cost + net_cost, out=future_costs, where=is_valid)
        return np.array([stage.objective.compute_value(column) for column in costs.T])

    return compute_costs


def _find_break_even(compute_costs: Callable[[Floats], Floats], low: float, level: float) -> float | None:
    """Return the level above `level` at which the cost is that at `low` again, or None if `level` saves nothing."""
    reference, cost = compute_costs(np.array([low, level]))
    if not (math.isfinite(reference) and cost < reference * (1 - TOLERANCE)):
        return None
    levels = level * 2.0 ** np.arange(MAX_DOUBLINGS)
    for _ in range(REFINEMENTS):
        first_above = int((compute_costs(levels) > reference).argmax())
        levels = np.linspace(levels[first_above - 1], levels[first_above], GRID_SIZE)
    return float(f"{levels[0]:.6g}")
