"""Surrogate constraints: weights for the requests, with the most weight that one VM of each type can host.

In every valid plan, the capacity of the VMs that run at an instant covers the weight of the active requests.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Bools, Floats
from slaplan.problems.placement.packing.problem import find_distinct_rows
from slaplan.problems.placement.price_allocation import fit_price_allocation

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

PRICE_ALLOCATION = "price allocation"  # the name of the constraints whose weights are shares of VM prices
MAX_RESTRICTED_CLASSES = 6
CLASS_SAMPLE_SIZE = 5000  # requests
MAX_REFITTED_REQUESTS = 50_000  # Larger instances get one price allocation only.
REFITTED_PERIOD_COUNT = 4
MAX_LISTED_TYPES = 5


@dataclass(frozen=True)
class SurrogateConstraint:
    """One valid inequality. `name` is the unit of its weights, for messages."""

    name: str
    weight: Floats  # (requests,)
    capacity: Floats  # (types,)


def build_surrogate_constraints(instance: Instance) -> list[SurrogateConstraint]:
    """Return all the constraints. `Instance.surrogate_constraints` caches them."""
    return [
        *_build_dimension_constraints(instance),
        *_build_cardinality_constraints(instance),
        *_build_price_allocation_constraints(instance),
    ]


def compute_amortized_prices(instance: Instance) -> Floats:
    """Return each type's hourly price with its setup cost and peak fee spread over the whole period."""
    hours = (instance.request_arrays.end.max() - instance.first_instant) * instance.clock.hours_per_tick
    return instance.types.price + (instance.types.setup_cost + instance.types.peak_fee) / hours


def _build_dimension_constraints(instance: Instance) -> Iterator[SurrogateConstraint]:
    """Yield each dimension's capacity constraint, for all requests and for those that fit only some types."""
    for is_member, is_host in _iterate_request_classes(instance):
        suffix = ""
        if not is_member.all():
            suffix = f" of tenants that fit only {', '.join(instance.types.name[is_host][:MAX_LISTED_TYPES])}"
        for dimension, name in enumerate(instance.resources):
            size = np.where(is_member, instance.request_arrays.size[:, dimension], 0.0)
            if size.any():
                capacity = np.where(is_host, instance.usable_capacity[:, dimension], 0.0)
                yield SurrogateConstraint(name + suffix, size, capacity)


def _iterate_request_classes(instance: Instance) -> Iterator[tuple[Bools, Bools]]:
    """Yield masks of requests, each with the mask of the only types that any of them fits."""
    fits = instance.fits
    is_usable = np.asarray(fits.any(axis=0))
    yield np.ones(len(fits), dtype=bool), is_usable
    sample = fits[:: len(fits) // CLASS_SAMPLE_SIZE + 1]
    first, pattern_index = find_distinct_rows(np.packbits(sample, axis=1))
    for is_host in sample[first[np.argsort(-np.bincount(pattern_index), kind="stable")[:MAX_RESTRICTED_CLASSES]]]:
        if (is_host != is_usable).any():
            yield fits[:, ~is_host].sum(axis=1) == 0, is_host


def _build_cardinality_constraints(instance: Instance) -> Iterator[SurrogateConstraint]:
    """Yield constraints for the requests above half of the largest capacity, and for the tightest group."""
    requests = instance.request_arrays

    def build_constraint(name: str, is_counted: Bools, max_per_vm: float) -> SurrogateConstraint:
        capacity = np.where(instance.fits[is_counted].any(axis=0), max_per_vm, 0.0)
        return SurrogateConstraint(name, is_counted.astype(float), capacity)

    for dimension, name in enumerate(instance.resources):
        is_large = 2 * requests.size[:, dimension] > instance.capacity_with_tolerance[:, dimension].max()
        if is_large.any():
            yield build_constraint(f"tenants that take over half a VM's {name}", is_large, 1)
    groups = requests.list_memberships()[1]
    if len(groups):
        group = (np.bincount(groups, minlength=len(instance.group_limits)) / instance.group_limits).argmax()
        limit = instance.group_limits[group]
        name = "tenants that are kept apart" if limit == 1 else f"tenants of which a VM may host {limit:,}"
        yield build_constraint(name, (requests.groups == group).any(axis=1), limit)


def _build_price_allocation_constraints(instance: Instance) -> Iterator[SurrogateConstraint]:
    """Yield an allocation fitted to the whole period, one to its peak, and with several dimensions one per quarter."""
    requests = instance.request_arrays
    price = compute_amortized_prices(instance)
    if not price.any():
        return

    def build_constraint(importance: Floats) -> SurrogateConstraint:
        weight = fit_price_allocation(instance, price, importance).compute_min_cost_shares(instance)
        return SurrogateConstraint(PRICE_ALLOCATION, weight, price)

    overall = build_constraint(requests.end - requests.start)
    yield overall
    if len(requests) > MAX_REFITTED_REQUESTS or instance.is_snapshot:
        return
    instants = instance.instants
    peak = instance.timeline.compute_load(overall.weight).argmax()
    periods = [(instants[peak], instants[peak + 1])]
    if len(instance.resources) > 1:
        periods += pairwise(np.linspace(instants[0], instants[-1], REFITTED_PERIOD_COUNT + 1))
    for start, end in periods:
        overlap = (np.minimum(requests.end, end) - np.maximum(requests.start, start)).clip(0)
        if overlap.any():
            yield build_constraint(overlap)
