"""A lower bound without a solver on the price of the VMs that run in each time slice under `rules.survive`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats, mark_run_starts, safe_divide
from slaplan.problems.placement.primitives import FailureScope, Feature

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

ROUNDING_MARGIN = 1e-9  # relative


def compute_survival_rates(instance: Instance) -> Floats | float:
    """Return the (slices,) prices per tick at which the fleet less its most expensive VM or zone holds the demand."""
    if Feature.BACKUPS not in instance.features:
        return 0.0
    needs_backup = instance.request_arrays.needs_backup
    constraints = instance.after_failure.surrogate_constraints
    order = np.argsort(instance.price_per_tick, kind="stable")
    price = instance.price_per_tick[order]
    rates = np.zeros(len(instance.timeline.length))
    for constraint in constraints:
        load = instance.timeline.compute_load(constraint.weight * needs_backup)
        is_loaded = instance.timeline.compute_load((constraint.weight * needs_backup > 0).astype(float)) > 0.5
        # The lowest price per unit among the types up to each price.
        unit_price = np.minimum.accumulate(safe_divide(price, constraint.capacity[order], np.inf))
        steps = np.flatnonzero(mark_run_starts(unit_price) & np.isfinite(unit_price))
        if not len(steps):
            continue
        survivor_rate = np.maximum(load * unit_price[steps, None], price[steps[0]])  # (steps, slices)
        rate = (survivor_rate + price[steps, None]).min(axis=0)
        if instance.failure_scope is FailureScope.ZONE:
            zone_count = instance.spread.zone_count
            rate = np.maximum(rate, survivor_rate[-1] * zone_count / (zone_count - 1))
        rates = np.maximum(rates, np.where(is_loaded, rate, 0.0))
    return rates * (1 - ROUNDING_MARGIN)
