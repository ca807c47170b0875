"""The number of running VMs of each type in each time slice: variables, costs and cuts that two models share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.formulations.solver import ModelBuilder
from slaplan.problems.commitments.terms import NO_COMMITMENT
from slaplan.problems.placement.commitments.spend import get_commitments
from slaplan.problems.placement.instance import Instance

MAX_CUT_LIMIT = 1e6  # a cut with a larger right-hand side is badly scaled, and gains nothing by rounding
MIN_REMAINDER = 1e-4  # relative to the divisor; a smaller remainder would give a numerically unsafe cut
DIVISOR_COUNT = 2  # the number of most efficient types whose capacities are used as divisors


@dataclass(frozen=True)
class CountColumns:
    """The columns of the VM counts."""

    running: Ints  # (slices, types)
    peak: Ints  # (types,)


def add_count_columns(
    builder: ModelBuilder, instance: Instance, slices: Ints, max_vms: Ints, price_factors: Floats | None = None
) -> CountColumns:
    """Add the counts in `slices` with their running costs, peak fees and limits.

    `max_vms` is an upper bound for each type. The (all slices, types) `price_factors` multiply the prices.
    """
    rent = instance.timeline.length[slices, None] * instance.price_per_tick
    if price_factors is not None:
        rent *= price_factors[slices]
    if instance.commitments is not None:
        rent[:, instance.commitments.type_commitment != NO_COMMITMENT] = 0.0
    upper = np.minimum(max_vms, instance.types.max_count)
    has_peak_fee = instance.types.peak_fee > 0
    running = builder.add_columns(rent, upper=upper)
    peak = builder.add_columns(instance.types.peak_fee, upper=np.where(has_peak_fee, upper, 0))
    peak_rows = builder.add_rows(upper=np.zeros((len(slices), int(has_peak_fee.sum()))))
    builder.add_coefficients(peak_rows, running[:, has_peak_fee])
    builder.add_coefficients(peak_rows, peak[has_peak_fee], -1)
    if instance.commitments is not None:
        add_commitment_columns(builder, instance, slices, running, upper)
    return CountColumns(running, peak)


def add_commitment_columns(
    builder: ModelBuilder, instance: Instance, slices: Ints, running: Ints, max_vms: Floats
) -> None:
    """Add the fee for each `min_level`, the level's increase, and the spend above the level in each of `slices`.

    The rent in the other slices is the caller's constant. It is the bound at the prices of `commitment_dual`, so a
    level reduces it by its factor.
    """
    commitments = get_commitments(instance)
    hours = instance.timeline.length * instance.clock.hours_per_tick
    level_cost = commitments.paid_hours
    if len(slices) < len(hours):
        level_cost = level_cost - np.delete(hours, slices) @ np.delete(instance.commitment_dual.factors, slices, axis=0)
    builder.add_columns(level_cost @ commitments.min_level, lower=1.0, upper=1.0)
    for commitment, min_level in enumerate(commitments.min_level):
        types = np.flatnonzero((commitments.type_commitment == commitment) & (instance.types.price > 0))
        if not len(types):
            continue
        price = instance.types.price[types]
        unit = price.min()  # of the spend in the model
        max_spend = price @ max_vms[types] / unit
        max_increase = min((commitments.max_level[commitment] - min_level) / unit, max_spend)
        increase = builder.add_columns(level_cost[commitment] * unit, upper=max_increase, integer=False)
        excess = builder.add_columns(hours[slices] * unit, upper=max_spend, integer=False)
        rows = builder.add_rows(upper=np.full(len(slices), min_level / unit))
        builder.add_coefficients(rows[:, None], running[:, types], price / unit)
        builder.add_coefficients(rows, increase, -1)
        builder.add_coefficients(rows, excess, -1)


def add_rounding_cuts(builder: ModelBuilder, running: Ints, price: Floats, capacity: Floats, load: Floats) -> None:
    """Add mixed-integer rounding cuts of `running @ capacity >= load`, where `load` is (slices,)."""
    for slices, coefficients, lower in _list_rounding_cuts(price, capacity, load):
        builder.add_coefficients(builder.add_rows(lower)[:, None], running[slices], coefficients)


def _list_rounding_cuts(price: Floats, capacity: Floats, load: Floats) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield the slices, the coefficients (slices, types) and the right-hand sides for each divisor."""
    types = np.flatnonzero(capacity > 0)
    by_efficiency = types[np.lexsort((-capacity[types], price[types] / capacity[types]))]
    for divisor in dict.fromkeys([capacity.max(), *capacity[by_efficiency[:DIVISOR_COUNT]]]):
        slices = np.flatnonzero((load > 0) & (load <= MAX_CUT_LIMIT * divisor))
        vm_count = np.ceil(load[slices, None] / divisor)
        load_remainder = np.maximum(load[slices, None] - divisor * (vm_count - 1), MIN_REMAINDER * divisor)
        is_safe = load_remainder > MIN_REMAINDER * divisor
        quotient, remainder = np.divmod(capacity, divisor)
        coefficients = quotient + np.where(is_safe, np.minimum(remainder / load_remainder, 1), remainder > 0)
        yield slices, np.minimum(coefficients, vm_count), vm_count[:, 0]
