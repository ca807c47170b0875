"""Restricted instances, in which eligibility and count limits replace the cross-offering features.

Every plan that satisfies the primitives of a restricted instance is valid for the original. Its bounds are not.
"""

from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, SweepLine
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.restriction.base_types import BaseTypeSelector
from slaplan.heuristics.placement.restriction.zone_assignment import ANY_ZONE, assign_zones
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM, Feature


@dataclass(frozen=True, eq=False)
class Restriction:
    """The offerings that a plan may use, and the zone of each member of a spread group."""

    instance: Instance
    is_offered: Bools  # (types,)
    request_zone: Ints  # (requests,) a zone, or ANY_ZONE

    @classmethod
    def from_plan(cls, plan: Plan, rng: np.random.Generator, budget: Budget) -> "Restriction | None":
        """Return a restriction that contains the valid `plan`, or None if a spread request has several zones in it."""
        instance = plan.instance
        segments, vm = plan.split_into_segments()
        segment_zone = instance.types.zone[plan.vm_type[vm]]
        is_member = instance.request_arrays.spread_group != NO_GROUP
        request_zone = np.full(len(is_member), ANY_ZONE)
        request_zone[segments.request_index] = segment_zone
        if (is_member[segments.request_index] & (request_zone[segments.request_index] != segment_zone)).any():
            return None
        request_zone[~is_member] = ANY_ZONE
        return cls.select_types(instance, request_zone, list_base_types(instance, plan.vm_type), rng, budget)

    @classmethod
    def select_types(
        cls,
        instance: Instance,
        request_zone: Ints,
        preferred: list[int],
        rng: np.random.Generator,
        budget: Budget,
        noise: float = 0.0,
    ) -> "Restriction":
        """Return the restriction to `request_zone` and to the types of `BaseTypeSelector.select_types`."""
        types = instance.types
        if Feature.TYPE_LIMIT not in instance.features:
            return cls(instance, np.ones(len(types), dtype=bool), request_zone)
        is_in_zone = (request_zone[:, None] == ANY_ZONE) | (request_zone[:, None] == types.zone)
        selector = BaseTypeSelector(instance, find_hosts(instance) & is_in_zone, rng)
        is_offered = np.zeros(len(types), dtype=bool)
        for position in selector.select_types(preferred, noise, budget):
            is_offered[types.offerings_by_base_type[position]] = True
        return cls(instance, is_offered, request_zone)

    @classmethod
    def draw(
        cls, instance: Instance, preferred: list[int], noise: float, rng: np.random.Generator, budget: Budget
    ) -> "Restriction":
        """Assign the zones, and then select the types. Raises `HeuristicFailedError` if either step fails."""
        request_zone = assign_zones(instance, find_hosts(instance), rng, budget)
        return cls.select_types(instance, request_zone, preferred, rng, budget, noise)

    def build_instance(self) -> Instance:
        """Return the instance without the zone spread and the type limit. Shared count limits remain."""
        instance = self.instance
        requests = instance.request_arrays
        types = instance.types
        column_count = instance.spread.zone_count + 1
        keys = requests.eligibility_class * column_count + self.request_zone - ANY_ZONE
        pairs, eligibility_class = np.unique(keys, return_inverse=True)
        old_class, zone = np.divmod(pairs, column_count)
        is_in_zone = (zone == 0) | (zone + ANY_ZONE == types.zone[:, None])
        restricted = replace(
            instance,
            request_arrays=replace(
                requests, eligibility_class=eligibility_class, spread_group=np.full(len(requests), NO_GROUP)
            ),
            types=replace(types, is_eligible=types.is_eligible[:, old_class] & is_in_zone & self.is_offered[:, None]),
            max_types=None,
        )
        return restricted.with_types(np.union1d(np.flatnonzero(self.is_offered), instance.initial_fleet.type))


def find_hosts(instance: Instance) -> Bools:
    """Return (requests, types) `instance.fits`, less what the count limits and the immovable contracts exclude."""
    requests = instance.request_arrays
    can_host = instance.fits & (instance.types.max_count > 0)
    if instance.is_movable.all():
        return can_host
    first_request = np.flatnonzero(~requests.continues)
    contract_hosts = np.logical_and.reduceat(can_host, first_request)
    initial_vm = requests.initial_vm_index[first_request]
    is_hosted = initial_vm != NO_VM
    initial_type = instance.initial_fleet.type[initial_vm[is_hosted]]
    contract_hosts[is_hosted] &= np.arange(len(instance.types)) == initial_type[:, None]
    return np.where(instance.is_movable[:, None], can_host, contract_hosts[np.cumsum(~requests.continues) - 1])


def list_base_types(instance: Instance, vm_type: Ints) -> list[int]:
    """Return the positions in `offerings_by_base_type` that occur in `vm_type`, the most frequent first."""
    position = np.unique(instance.types.base_type, return_inverse=True)[1]
    counts = np.bincount(position[vm_type])
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()


def list_initial_base_types(instance: Instance) -> list[int]:
    """Return the base types of the initial fleet as `list_base_types` does, those with the most tenants first."""
    initial_vm = instance.request_arrays.initial_vm_index
    return list_base_types(instance, instance.initial_fleet.type[initial_vm[initial_vm != NO_VM]])


def split_count_limits(instance: Instance, plan: Plan | None, rng: np.random.Generator) -> Instance:
    """Return `instance` with each shared count limit divided among its offerings.

    Each offering gets its peak count in `plan`, or else its VMs of the initial fleet. The remainder is divided in
    proportion to the demand, where a request counts equally for each offering that it fits.
    """
    types = instance.types
    if not types.shared_count_limits:
        return instance
    used_counts = np.bincount(instance.initial_fleet.type, minlength=len(types))
    if plan is not None:
        used_counts = _count_peaks(plan.with_instance(instance))
    fits = instance.fits
    demand = (instance.normalized_size + 1e-9) / fits.sum(axis=1).clip(1) @ fits
    max_count = types.max_count.copy()
    for offerings, limit in types.shared_count_limits:
        reserved = used_counts[offerings]
        if plan is None and reserved.sum() > limit:
            reserved = np.zeros_like(reserved)
        remainder = max(int(limit - reserved.sum()), 0)
        max_count[offerings] = reserved + _apportion_count(remainder, demand[offerings], rng)
    return replace(instance, types=replace(types, max_count=max_count, base_type=np.arange(len(types))))


def _count_peaks(plan: Plan) -> Ints:
    sweep = SweepLine.from_intervals(plan.vm_type, plan.launch, plan.stop)
    peaks = np.zeros(len(plan.instance.types), dtype=np.int64)
    np.maximum.at(peaks, sweep.group[sweep.is_last_at_time], sweep.count_open_intervals()[sweep.is_last_at_time])
    return peaks


def _apportion_count(count: int, weights: Floats, rng: np.random.Generator) -> Ints:
    """Divide `count` in proportion to `weights` by systematic sampling."""
    boundaries = np.cumsum(weights) / (weights.sum() or 1) * count
    return np.diff(np.floor(boundaries + rng.uniform(0.01, 0.99)), prepend=0).astype(np.int64)
