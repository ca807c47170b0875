"""The Lagrangian relaxation of commitments, which replaces each by a factor on the prices of its types.

For a factor f from 0 to 1, `max(0, s - c) >= f * (s - c)`. A plan therefore costs at least as much as at the prices
times f, plus `c * (1 - discount - f)` for each hour of the horizon.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.problems.commitments.terms import Commitments, LevelCut
from slaplan.problems.placement.commitments.spend import compute_plan_curves, get_commitments
from slaplan.problems.placement.primitives import SECONDS_PER_HOUR

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance
    from slaplan.problems.placement.plan import Plan

MIN_SEARCH_FACTOR = 0.02


def linearize_prices(instance: Instance, factors: Floats) -> Instance:
    """Return the instance without commitments, in which the (commitments,) `factors` multiply the covered prices.

    Boots keep their list price, because the difference is added to the launch fee.
    """
    types = instance.types
    price = types.price * expand_factors(get_commitments(instance), factors)
    launch_fee = types.launch_fee + (types.price - price) * types.boot_seconds / SECONDS_PER_HOUR
    return replace(
        instance,
        commitments=None,
        types=replace(types, price=price, launch_fee=launch_fee),
        source=replace(instance.source, types=replace(instance.source.types, price=price, launch_fee=launch_fee)),
    )


def expand_factors(commitments: Commitments, factors: Floats) -> Floats:
    """Turn (..., commitments) `factors` into (..., types) ones, with 1 for the types that no commitment covers."""
    return np.insert(factors, len(commitments), 1.0, axis=-1)[..., commitments.type_commitment]


def compute_max_factors(commitments: Commitments) -> Floats:
    """Return the marginal price factor of a constant spend above `min_level`, which is the highest useful factor."""
    return np.where(commitments.max_level > commitments.min_level, 1 - commitments.discount, 1.0)


def estimate_factors(instance: Instance) -> Floats:
    """Return constant factors for a search, from the quick bound. None is 0, at which VMs would be wasted."""
    if instance.search_factors is not None:
        return instance.search_factors
    commitments = get_commitments(instance)
    max_factors = compute_max_factors(commitments)
    factors = np.minimum(instance.commitment_dual.mean_factors.clip(MIN_SEARCH_FACTOR), max_factors)
    return np.where((commitments.min_level == 0) | np.isclose(factors, max_factors), max_factors, factors)


def compute_marginal_factors(plan: Plan) -> Floats:
    """Return each commitment's marginal factor in `plan`, from the time in which the spend exceeds `min_level`."""
    commitments = get_commitments(plan.instance)
    pairs = zip(compute_plan_curves(plan), commitments.min_level, strict=True)
    excess_hours = np.array([curve.hours[curve.spend > level].sum() for curve, level in pairs])
    factors = np.where(commitments.min_level > 0, excess_hours / commitments.horizon_hours, 1.0)
    return np.minimum(factors.clip(MIN_SEARCH_FACTOR), compute_max_factors(commitments))


def create_level_cut(commitments: Commitments, factors: Floats, linearized_bound: float) -> LevelCut:
    """Return the cut from a lower bound at linearized prices. `factors` are the means over the horizon."""
    return LevelCut(linearized_bound, (1 - commitments.discount - factors) * commitments.horizon_hours)


def minimize_level_cut(commitments: Commitments, cut: LevelCut) -> float:
    """Return the lowest value of `cut` at any allowed levels, which is a lower bound on the cost."""
    return cut.intercept + float(cut.slope @ np.where(cut.slope < 0, commitments.max_level, commitments.min_level))
