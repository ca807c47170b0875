"""Covering inequalities on the numbers of VMs of a snapshot, without a failure and after one."""

from collections.abc import Iterator

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.problem import find_distinct_rows
from slaplan.problems.placement.packing.zones import ANY_ZONE, assign_required_zones
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM, FailureScope
from slaplan.problems.placement.surrogate_constraints import SurrogateConstraint

MAX_HOST_SETS = 24  # of each of two kinds: those with the most requests, and those with the fewest types
GROUP_MEMBERS = "members of a group"  # the name of the constraints that count tenants


def list_normal_covers(instance: Instance) -> list[SurrogateConstraint]:
    """Return the constraints that all VMs together satisfy."""
    zone = assign_required_zones(instance)[:, None]
    can_host = instance.fits & ((zone == ANY_ZONE) | (zone == instance.types.zone))
    return [*instance.surrogate_constraints, *_build_host_set_covers(instance, can_host)]


def list_failure_covers(instance: Instance) -> list[SurrogateConstraint]:
    """Return the constraints that the surviving VMs satisfy for the requests that still run."""
    relaxed = instance.after_failure
    return [*relaxed.surrogate_constraints, *_build_host_set_covers(relaxed, relaxed.fits)]


def compute_surviving_weight(instance: Instance, weight: Floats) -> Floats:
    """Return the least total of the (requests,) `weight` that runs after the failure of each zone, or of any VM."""
    requests = instance.request_arrays
    protected_weight = weight[requests.needs_backup].sum()
    exempt = np.flatnonzero(~requests.needs_backup)
    fixed_vm = np.where(instance.is_movable[exempt], NO_VM, requests.initial_vm_index[exempt])
    is_fixed = fixed_vm != NO_VM
    if instance.failure_scope is FailureScope.VM:
        vm_weight = np.bincount(fixed_vm[is_fixed], weight[exempt[is_fixed]], 1)
        return np.array([protected_weight + np.sort(vm_weight)[:-1].sum()])
    zones = np.arange(instance.spread.zone_count)
    may_fail = instance.fits[exempt] @ (instance.types.zone[:, None] == zones)  # (exempt, zones)
    may_fail[is_fixed] = instance.types.zone[instance.initial_fleet.type[fixed_vm[is_fixed]], None] == zones
    return protected_weight + weight[exempt] @ ~may_fail


def _build_host_set_covers(instance: Instance, can_host: Bools) -> Iterator[SurrogateConstraint]:
    """For sets of types, yield the capacities and the tightest group of the requests that fit no other type."""
    requests = instance.request_arrays
    first, pattern_index = find_distinct_rows(np.packbits(can_host, axis=1))
    patterns = can_host[first]
    largest = np.argsort(-np.bincount(pattern_index), kind="stable")[:MAX_HOST_SETS]
    narrowest = np.argsort(patterns.sum(axis=1), kind="stable")[:MAX_HOST_SETS]
    for is_host in patterns[np.union1d(largest, narrowest)]:
        is_member = (patterns[:, ~is_host].sum(axis=1) == 0)[pattern_index]
        for name, size, capacity in zip(instance.resources, requests.size.T, instance.usable_capacity.T, strict=True):
            yield SurrogateConstraint(name, size * is_member, capacity * is_host)
        members, limit = _find_tightest_group(instance, np.flatnonzero(is_member))
        weight = np.zeros(len(requests))
        weight[members] = 1 / limit
        yield SurrogateConstraint(GROUP_MEMBERS, weight, is_host.astype(float))


def _find_tightest_group(instance: Instance, candidates: Ints) -> tuple[Ints, int]:
    """Return the `candidates` in the group that needs the most VMs, and its limit. One request alone is a group."""
    groups = instance.request_arrays.groups[candidates]
    vm_count = np.bincount(groups[groups != NO_GROUP], minlength=len(instance.group_limits)) / instance.group_limits
    if vm_count.max(initial=0) <= 1:
        return candidates[[instance.request_arrays.needs_backup[candidates].argmax()]], 1
    group = vm_count.argmax()
    return candidates[(groups == group).any(axis=1)], int(instance.group_limits[group])
