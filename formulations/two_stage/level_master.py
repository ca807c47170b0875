"""Models over the commitment levels: the best levels for given plans, and a relaxation that gives a bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.solver import ModelBuilder
from slaplan.formulations.two_stage.master import BOUND_MARGIN, add_future_costs, solve_master
from slaplan.problems.commitments.terms import Commitments, LevelCut, PlanSpend
from slaplan.problems.two_stage.objective import Objective

MAX_PIECES = 100  # of one spend curve; a longer one is approximated by that many of its tangents
MAX_LEVEL_STEPS = 100_000


@dataclass(frozen=True, eq=False)
class LevelRange:
    """The levels that every future allows. The arrays are (commitments,)."""

    low: Floats
    high: Floats
    step: Floats  # Some optimal level is a multiple of it; 0 if none is known.


@dataclass(frozen=True, eq=False)
class PointBound:
    """The (futures,) lower bounds on the cost at the (commitments,) `levels`, with 0 where none is known."""

    levels: Floats
    bounds: Floats


def fit_levels(
    objective: Objective, terms: Sequence[Commitments], spends: Sequence[PlanSpend], limits: LevelRange, budget: Budget
) -> Floats | None:
    """Return the best levels if each future keeps the plan that has its entry of `spends`."""
    builder = ModelBuilder()
    zeros = np.zeros(len(limits.low))
    level = builder.add_columns(zeros, limits.low, limits.high, integer=False)
    for cost, commitments, spend in zip(add_future_costs(builder, objective), terms, spends, strict=True):
        covered = builder.add_columns(zeros, upper=[curve.list_cost for curve in spend.curves], integer=False)
        net_cost = (np.append(level, covered), np.append(commitments.paid_hours, zeros - 1))
        cost_row = builder.add_rows(upper=-spend.list_cost)
        builder.add_coefficients(cost_row, *net_cost)
        builder.add_coefficients(cost_row, cost, -1.0)
        if math.isfinite(spend.max_net_cost):
            builder.add_coefficients(builder.add_rows(upper=spend.max_net_cost), *net_cost)
        for index, curve in enumerate(spend.curves):
            slope = np.cumsum(curve.hours[::-1])[::-1]  # of the covered cost, just below each value of the spend
            tangent_slopes = np.linspace(0, commitments.horizon_hours, MAX_PIECES)
            piece = np.arange(len(slope))
            if len(slope) > MAX_PIECES:
                piece = np.unique(np.searchsorted(-slope, -tangent_slopes).clip(max=len(slope) - 1))
            intercept = curve.compute_covered_cost(curve.spend[piece]) - slope[piece] * curve.spend[piece]
            rows = builder.add_rows(upper=intercept.clip(0))
            builder.add_coefficients(rows, covered[index])
            builder.add_coefficients(rows, level[index], -slope[piece])
    values = solve_master(builder, budget).values
    return None if values is None else values[level].clip(limits.low, limits.high)


def solve_level_relaxation(
    objective: Objective,
    terms: Sequence[Commitments],
    cuts: Sequence[Sequence[LevelCut]],
    points: Sequence[PointBound],
    limits: LevelRange,
    best_cost: float,
    budget: Budget,
) -> tuple[Floats | None, float | None]:
    """Minimise the objective over each future's `cuts`, and return the levels and the bound.

    A bound at one point holds at other levels too, less what a plan can gain there: the fee of what is not bought, or
    the discount on what is bought in addition. `best_cost` is the finite cost of a known decision.
    """
    builder = ModelBuilder()
    paid_hours = np.array([commitments.paid_hours for commitments in terms])  # (futures, commitments)
    discount_hours = np.array([commitments.horizon_hours for commitments in terms])[:, None] - paid_hours
    min_fee = np.array([objective.compute_value(hours) for hours in paid_hours.T])
    high = np.minimum(limits.high, np.maximum(best_cost / min_fee, limits.low))  # A higher fee exceeds `best_cost`.
    level = builder.add_columns(np.zeros(len(high)), limits.low, high, integer=False)
    costs = add_future_costs(builder, objective)
    for cost, future_cuts, fee in zip(costs, cuts, paid_hours, strict=True):
        for cut in [LevelCut(0.0, fee), *future_cuts]:
            row = builder.add_rows(lower=cut.intercept - BOUND_MARGIN * abs(cut.intercept))
            builder.add_coefficients(row, np.append(cost, level), np.append(1.0, -cut.slope))
    for point in points:
        below, above = _add_distances(builder, level, point.levels, limits.low, high)
        rows = builder.add_rows(lower=point.bounds * (1 - BOUND_MARGIN))
        builder.add_coefficients(rows, costs)
        builder.add_coefficients(rows[:, None], below, paid_hours)
        builder.add_coefficients(rows[:, None], above, discount_hours)
    for index in np.flatnonzero(limits.step * MAX_LEVEL_STEPS > high):
        multiple = builder.add_columns(0.0, upper=MAX_LEVEL_STEPS)
        builder.add_coefficients(builder.add_rows(0.0, 0.0), [level[index], multiple], [1.0, -limits.step[index]])
    result = solve_master(builder, budget, best_cost)
    return None if result.values is None else result.values[level].clip(limits.low, limits.high), result.bound


def _add_distances(builder: ModelBuilder, level: Ints, point: Floats, low: Floats, high: Floats) -> tuple[Ints, Ints]:
    """Return the columns of the distances by which the levels are below and above `point`, of which one is 0."""
    zeros = np.zeros(len(point))
    below, above = builder.add_columns(np.stack([zeros, zeros]), integer=False)
    is_above = builder.add_columns(zeros, upper=1)
    builder.add_coefficients(builder.add_rows(point, point), np.stack([level, below, above]), [[1.0], [1.0], [-1.0]])
    max_below = (point - low).clip(0)
    below_rows, above_rows = builder.add_rows(upper=np.stack([max_below, zeros]))
    builder.add_coefficients(np.stack([below_rows, above_rows]), np.stack([below, above]))
    builder.add_coefficients(below_rows, is_above, max_below)
    builder.add_coefficients(above_rows, is_above, -(high - point).clip(0))
    return below, above
