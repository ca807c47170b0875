"""Lower bounds under commitments that need no solver: the time-slice bound, with price factors for each slice."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.problems.commitments.terms import Commitments, LevelCut
from slaplan.problems.placement.bounds import compute_min_fixed_cost, compute_min_rates
from slaplan.problems.placement.commitments.linearization import (
    compute_max_factors,
    create_level_cut,
    linearize_prices,
    minimize_level_cut,
)
from slaplan.problems.placement.commitments.spend import get_commitments
from slaplan.problems.placement.survival.rates import compute_survival_rates

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

FACTOR_STEPS = 10  # between the factors 0 and 1
COARSE_FACTOR_STEPS = 2
MAX_FINE_GRID_REQUESTS = 3000  # Each vector of factors takes as long as a whole quick bound.
BISECTION_STEPS = 50
MAX_INDEPENDENT_COMMITMENTS = 4  # The factors of more commitments are only scaled together.
MAX_COLUMNS = 40  # duals in the master program
COLUMN_TOLERANCE = 1e-6  # relative; a dual that gains less does not enter the master program
SLOPE_TOLERANCE = 1e-12  # relative to the horizon; it covers the rounding error of a mean factor


@dataclass(frozen=True, eq=False)
class SliceDual:
    """A price factor for each slice and commitment, with a lower bound on the rent at those prices."""

    commitments: Commitments
    factors: Floats  # (slices, commitments)
    rates: Floats  # (slices,) per hour
    hours: Floats  # (slices,)
    fixed_cost: float  # a lower bound on all costs other than the rent within the horizon

    @property
    def mean_factors(self) -> Floats:
        """(commitments,) The means of the factors over the horizon."""
        return np.average(self.factors, axis=0, weights=self.hours)

    def create_cut(self) -> LevelCut:
        """Return the lower bound as a function of the levels."""
        return create_level_cut(self.commitments, self.mean_factors, self.fixed_cost + float(self.rates @ self.hours))

    def compute_bound(self) -> float:
        """Return the lower bound of a dual from `find_best_dual`, whose cut does not fall as a level rises."""
        cut = self.create_cut()
        return cut.intercept + float(cut.slope @ self.commitments.min_level)


@dataclass(frozen=True, eq=False)
class SliceRates:
    """Lower bounds on the price per hour of the VMs that run in each slice, for several vectors of price factors."""

    commitments: Commitments
    factors: Floats  # (vectors, commitments); the first vector is 0
    rates: Floats  # (vectors, slices)
    hours: Floats  # (slices,)
    fixed_cost: float

    @classmethod
    def from_factors(cls, instance: Instance, factors: Floats) -> SliceRates:
        """Compute the rates for the (vectors, commitments) `factors`."""
        rates = []
        for vector in factors:
            linearized = linearize_prices(instance, vector)
            rates.append(np.maximum(compute_min_rates(linearized), compute_survival_rates(linearized)))
        hours_per_tick = instance.clock.hours_per_tick
        fixed_cost = compute_min_fixed_cost(linearize_prices(instance, factors[0]))
        hours = instance.timeline.length * hours_per_tick
        return cls(get_commitments(instance), factors, np.array(rates) / hours_per_tick, hours, fixed_cost)

    def select_dual(self, levels: Floats) -> SliceDual:
        """Give each slice the vector of factors whose bound is highest at `levels`."""
        vector = (self.rates - (self.factors @ levels)[:, None]).argmax(axis=0)
        rates = self.rates[vector, np.arange(len(vector))]
        return SliceDual(self.commitments, self.factors[vector], rates, self.hours, self.fixed_cost)


def list_factor_vectors(instance: Instance) -> Floats:
    """Return ascending multiples of one vector of factors, under which all levels that may rise cost the same."""
    commitments = get_commitments(instance)
    step_count = FACTOR_STEPS if len(instance.request_arrays) <= MAX_FINE_GRID_REQUESTS else COARSE_FACTOR_STEPS
    max_factors = compute_max_factors(commitments)
    may_rise = commitments.max_level > commitments.min_level
    paid_share = max_factors[may_rise].max() if may_rise.any() else 1.0
    is_all_covered = len(commitments) == 1 and not commitments.type_commitment.any()
    # If one factor applies to all types, the rates are proportional to it.
    scales = np.linspace(0, 1, 2 if is_all_covered else step_count + 1)
    scales = scales if is_all_covered else np.union1d(scales, paid_share)
    return scales[:, None] * np.where(may_rise, max_factors / paid_share, 1.0)


def find_best_dual(instance: Instance) -> SliceDual:
    """Return the dual with the highest bound among the convex combinations of a grid of factors."""
    commitments = get_commitments(instance)
    if instance.is_snapshot and not commitments.min_level.any():  # The highest factors are the best.
        return _bisect_levels(SliceRates.from_factors(instance, np.outer([0, 1], compute_max_factors(commitments))))
    vectors = list_factor_vectors(instance)
    is_small = len(instance.request_arrays) <= MAX_FINE_GRID_REQUESTS
    if is_small and 1 < len(commitments) <= MAX_INDEPENDENT_COMMITMENTS:
        vectors = np.unique(np.vstack([vectors, _list_independent_vectors(commitments)]), axis=0)
        return _combine_duals(SliceRates.from_factors(instance, vectors))
    return _bisect_levels(SliceRates.from_factors(instance, vectors))


def _list_independent_vectors(commitments: Commitments) -> Floats:
    """Return the corners of the unit cube, and the highest useful factors with that of one owned level lowered."""
    max_factors = compute_max_factors(commitments)
    vectors = [max_factors, *np.array(list(product((0.0, 1.0), repeat=len(commitments))))]
    for index in np.flatnonzero(commitments.min_level):
        is_lowered = np.arange(len(commitments)) == index
        scales = np.linspace(0, 1, FACTOR_STEPS, endpoint=False)
        vectors += [np.where(is_lowered, scale * max_factors, max_factors) for scale in scales]
    return np.array(vectors)


def _combine_duals(slice_rates: SliceRates) -> SliceDual:
    """Return the best convex combination of duals whose cut does not fall as a level rises, by column generation."""
    from scipy.optimize import linprog  # SciPy is slow to import

    commitments = slice_rates.commitments
    may_rise = commitments.max_level > commitments.min_level
    max_factors = compute_max_factors(commitments)
    zero_dual = replace(
        slice_rates.select_dual(commitments.min_level),
        factors=np.zeros((len(slice_rates.hours), len(commitments))),
        rates=slice_rates.rates[0],
    )
    duals = [zero_dual, slice_rates.select_dual(commitments.min_level)]
    scale = duals[1].compute_bound() or 1.0
    while True:
        result = linprog(
            [-dual.compute_bound() / scale for dual in duals],
            A_ub=np.transpose([dual.mean_factors * may_rise for dual in duals]),
            b_ub=max_factors,
            A_eq=np.ones((1, len(duals))),
            b_eq=[1.0],
        )
        assert result.x is not None and result.fun is not None  # `zero_dual` is feasible
        # The shadow prices of the limits on the mean factors are the levels above `min_level`.
        levels = commitments.min_level - may_rise * result.ineqlin.marginals * scale / commitments.horizon_hours
        dual = slice_rates.select_dual(levels)
        cut = dual.create_cut()
        weights = result.x.clip(0)
        if len(duals) == MAX_COLUMNS or (cut.intercept + cut.slope @ levels) / scale + result.fun <= COLUMN_TOLERANCE:
            break
        duals.append(dual)
    combined = _average_duals(duals, weights)
    # The program meets its limits only within a tolerance, so a share of `zero_dual` removes any excess.
    share = 1 / (combined.mean_factors / max_factors).max(initial=1.0)
    return _average_duals([combined, zero_dual], np.array([share, 1 - share]))


def _average_duals(duals: list[SliceDual], weights: Floats) -> SliceDual:
    """Return a convex combination of `duals`, which is a dual because the lowest rate is concave in the factors."""
    factors = np.average([dual.factors for dual in duals], axis=0, weights=weights)
    return replace(duals[0], factors=factors, rates=np.average([dual.rates for dual in duals], axis=0, weights=weights))


def _bisect_levels(slice_rates: SliceRates) -> SliceDual:
    """Return the best dual for multiples of one vector, by bisection for the levels at which the slope changes sign."""
    commitments = slice_rates.commitments
    direction = (commitments.max_level > commitments.min_level).astype(float)

    def select_dual(increase: float) -> tuple[SliceDual, float]:
        dual = slice_rates.select_dual(commitments.min_level + increase * direction)
        return dual, float(dual.create_cut().slope @ direction)

    min_slope = -SLOPE_TOLERANCE * commitments.horizon_hours
    dual, slope = select_dual(0.0)
    if slope >= min_slope:
        return dual
    low = 0.0
    high = 2 * float(slice_rates.rates.max() / (slice_rates.factors[1] @ direction))  # Here all factors are 0.
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        if select_dual(middle)[1] >= min_slope:
            high = middle
        else:
            low = middle
    falling, negative_slope = select_dual(low)
    rising, positive_slope = select_dual(high)
    weight = max(positive_slope, 0.0) / (positive_slope - negative_slope)
    return _average_duals([falling, rising], np.array([weight, 1 - weight]))  # This combination has no slope.


def compute_commitment_bound(instance: Instance) -> float:
    """Return a lower bound on the cost of every valid plan of an instance that has commitments."""
    commitments = get_commitments(instance)
    dual = instance.commitment_dual
    # Constant factors also allow the bounds that span several slices, such as those from today's fleet.
    max_factors = compute_max_factors(commitments)
    factors = np.where(commitments.min_level > 0, np.minimum(dual.mean_factors, max_factors), max_factors)
    cut = create_level_cut(commitments, factors, linearize_prices(instance, factors).compute_lower_bound())
    return max(dual.compute_bound(), minimize_level_cut(commitments, cut))
