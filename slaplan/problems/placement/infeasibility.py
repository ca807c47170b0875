"""Proofs of infeasibility that need no solver. They test the primitives, and explain them in the user's terms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.placement import cluster_infeasibility
from slaplan.problems.placement.bounds import compute_unavoidable_boot_penalties
from slaplan.problems.placement.primitives import NO_VM, Feature
from slaplan.problems.placement.surrogate_constraints import PRICE_ALLOCATION
from slaplan.problems.placement.survival.infeasibility import check_backup_hosts

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

MAX_LISTED_CAUSES = 10
MAX_SIZE_THRESHOLDS = 50


def find_infeasibility_causes(instance: Instance) -> tuple[str, ...]:
    """Return the causes that the first failing check finds, or an empty tuple."""
    for check in (
        _check_single_requests,
        _check_immovable_tenants,
        cluster_infeasibility.check_zone_spread,
        cluster_infeasibility.check_type_limit,
        _check_total_capacity,
        _check_tenant_counts,
        _check_violation_budget,
        check_backup_hosts,
    ):
        if causes := tuple(check(instance)):
            return causes
    return ()


def list_restrictions(instance: Instance) -> tuple[str, ...]:
    """Return the settings that can make an instance infeasible although every request fits a type."""
    source = instance.source
    rules = source.rules
    restrictions = []
    if len(limited_types := np.flatnonzero(np.isfinite(source.types.quota))):
        quotas = _format_type_counts(instance, limited_types, "of")
        restrictions.append(f"vm_types.quota limits the VMs that run at once: {quotas}")
    if rules.max_violations is not None:
        restrictions.append(f"rules.max_violations is {rules.max_violations:,}")
    requests = instance.request_arrays
    if len(instance.initial_fleet) or requests.continues.any():
        if rules.max_moves is not None:
            restrictions.append(f"rules.max_moves is {rules.max_moves:,}")
        if pinned_count := len(np.unique(requests.tenant[~requests.may_move])):
            restrictions.append(f"requests.pinned forbids moves for {pinned_count:,} of the tenants")
    if rules.moves == "none" or (rules.moves == "own" and not instance.is_snapshot):
        restrictions.append(f'rules.moves is "{rules.moves}", and "any" allows more moves')
    apart_count = len(source.request_labels["apart"])
    if apart_count:
        restrictions.append("requests.apart keeps tenants with the same label on different VMs")
    other_group_count = len(instance.group_limits) - apart_count
    if other_group_count and np.isfinite(source.request_values["max_per_vm"]).any():
        restrictions.append("requests.max_per_vm limits how many tenants of a group may share a VM")
    elif other_group_count:
        restrictions.append(f"other rules limit how many tenants of {other_group_count:,} groups may share a VM")
    if Feature.ZONE_SPREAD in instance.features:
        restrictions.append("requests.max_skew spreads the tenants of a group over the zones")
    if Feature.BACKUPS in instance.features:
        restrictions.append(f'rules.survive is "{rules.survive}", which requires a backup VM for each tenant')
    if rules.max_types is not None:
        restrictions.append(f"rules.max_types is {rules.max_types:,}")
    if len(source.request_labels["needs"]) or any(source.types.taints):
        restrictions.append("requests.needs and vm_types.taints restrict the types that tenants may use")
    if source.types.overhead.any():
        restrictions.append("[overhead] takes a part of each VM")
    if source.headroom.any():
        restrictions.append(f"rules.headroom keeps {describe_headroom(instance)} free")
    return tuple(restrictions)


def describe_headroom(instance: Instance) -> str:
    """Return a phrase such as "10% of each VM" or "20% of cpu and 10% of memory"."""
    headroom = instance.source.headroom
    if (headroom == headroom[0]).all():
        return f"{100 * headroom[0]:g}% of each VM"
    shares = zip(headroom.tolist(), instance.resources, strict=True)
    return " and ".join(f"{100 * share:g}% of {name}" for share, name in shares if share)


def _format_amounts(instance: Instance, amounts: Floats) -> str:
    return " and ".join(f"{amount:.12g} {name}" for amount, name in zip(amounts, instance.resources, strict=True))


def _format_type_counts(instance: Instance, type_indices: Ints, separator: str) -> str:
    types = instance.types
    type_names = instance.source.types.type_name
    type_indices = type_indices[~type_names[type_indices].duplicated()]
    listed = type_indices[:MAX_LISTED_CAUSES]
    entries = [f"{types.max_count[index]:,.0f} {separator} {type_names[index]!r}" for index in listed]
    if len(type_indices) > len(listed):
        entries.append(f"and {len(type_indices) - len(listed):,} more types")
    return ", ".join(entries)


def _check_single_requests(instance: Instance) -> Iterator[str]:
    """Yield the requests that fit no type that may run."""
    unplaceable = np.flatnonzero(~(instance.fits & (instance.types.max_count > 0)).any(axis=1))
    for request in unplaceable[:MAX_LISTED_CAUSES]:
        yield _describe_unplaceable_request(instance, request)
    if len(unplaceable) > MAX_LISTED_CAUSES:
        yield f"and {len(unplaceable) - MAX_LISTED_CAUSES:,} more requests fit no type"


def _describe_unplaceable_request(instance: Instance, request: int) -> str:
    requests = instance.request_arrays
    types = instance.types
    source = instance.source
    size = requests.size[request]
    demand = (
        f"tenant {instance.tenants[requests.tenant[request]]!r} needs {_format_amounts(instance, size)} "
        f"at {instance.clock.format_tick(requests.start[request])}"
    )
    edition_code = source.request_values["edition"][requests.source_index[request]]
    edition = source.request_labels["edition"][edition_code] if edition_code >= 0 else ""
    is_available = types.max_count > 0
    hosts = np.flatnonzero(types.is_eligible[:, requests.eligibility_class[request]] & is_available)
    if not len(hosts):
        if edition and not source.types.supports_edition[is_available, edition_code + 1].any():
            return f"{demand}, and no type on offer hosts its edition {edition!r}"
        return f"{demand}, and {cluster_infeasibility.describe_ineligibility(instance, request)}"
    capacity = instance.usable_capacity[hosts]
    is_missing = (size > 0) & ~capacity.any(axis=0)
    if is_missing.any():
        return f"{demand}, and no type on offer has any {instance.resources[is_missing.argmax()]}"
    closest = (size / capacity.clip(1e-300)).max(axis=1).argmin()
    edition_clause = f" for the edition {edition!r}" if edition else ""
    headroom_clause = " and ".join(
        name for name, amounts in (("overhead", source.types.overhead), ("headroom", source.headroom)) if amounts.any()
    )
    if headroom_clause:
        headroom_clause = f" after {headroom_clause}"
    if len(source.request_labels["needs"]) or any(source.types.taints):
        edition_clause += " that its needs and the taints allow"
    return (
        f"{demand}; the largest offer{edition_clause} is {types.name[hosts[closest]]!r} "
        f"with {_format_amounts(instance, capacity[closest])}{headroom_clause}"
    )


def _check_immovable_tenants(instance: Instance) -> Iterator[str]:
    """Yield the immovable contracts that fit no single VM, and the initial VMs that such tenants overload."""
    if instance.is_movable.all():
        return
    requests = instance.request_arrays
    fleet = instance.initial_fleet
    first_request = np.flatnonzero(~requests.continues)
    contract_fits = np.logical_and.reduceat(instance.fits, first_request)
    contract_vm = requests.initial_vm_index[first_request]
    is_hosted = contract_vm != NO_VM
    contract_fits[is_hosted] &= np.arange(len(instance.types)) == fleet.type[contract_vm[is_hosted], None]
    for request in first_request[~contract_fits.any(axis=1) & ~instance.is_movable[first_request]][:MAX_LISTED_CAUSES]:
        vm = requests.initial_vm_index[request]
        subject = "no one type can" if vm == NO_VM else f"its VM {fleet.name[vm]!r} does not"
        yield f"tenant {instance.tenants[requests.tenant[request]]!r} may not move, and {subject} host all its requests"
    is_fixed = (requests.initial_vm_index != NO_VM) & ~instance.is_movable
    load = np.zeros((len(fleet), len(instance.resources)))
    np.add.at(load, requests.initial_vm_index[is_fixed], requests.size[is_fixed])
    overloaded_vms = np.flatnonzero((load > instance.capacity_with_tolerance[fleet.type]).any(axis=1))
    limit = "its capacity less rules.headroom" if instance.source.headroom.any() else "capacity"
    if instance.source.types.overhead.any():
        limit += ", after [overhead],"
    for vm in overloaded_vms[:MAX_LISTED_CAUSES]:
        yield f"VM {fleet.name[vm]!r} is over {limit} with tenants that may not move"


def _sum_over_quotas(instance: Instance, amount_per_vm: np.ndarray) -> float:
    """Return the highest total of the (types,) `amount_per_vm` over the VMs that the count limits allow at once."""
    types = instance.types
    has_amount = amount_per_vm > 0
    totals = np.zeros(types.base_type.max() + 1)
    np.maximum.at(totals, types.base_type[has_amount], types.max_count[has_amount] * amount_per_vm[has_amount])
    return float(totals.sum())


def _check_total_capacity(instance: Instance) -> Iterator[str]:
    """Yield the first surrogate constraint whose peak load exceeds the capacity under the count limits."""
    max_count = instance.types.max_count
    if np.isinf(max_count).all():
        return
    for constraint in instance.surrogate_constraints:
        load = instance.timeline.compute_load(constraint.weight)
        total_capacity = _sum_over_quotas(instance, constraint.capacity)
        if load.max() <= total_capacity:
            continue
        time = instance.clock.format_tick(instance.instants[load.argmax()])
        if constraint.name == PRICE_ALLOCATION:
            yield f"at {time} the tenants, which cannot be split, need more VMs than the quotas allow"
        else:
            demand = f"{load.max():.7g} {constraint.name}"
            yield f"at {time} the demand is {demand}, and the quotas allow {total_capacity:.7g}"
        return


def _check_tenant_counts(instance: Instance) -> Iterator[str]:
    """Apply cardinality bounds: a VM hosts no more tenants above a size than the smallest of them that fit together."""
    max_count = instance.types.max_count
    if np.isinf(max_count).all():
        return
    requests = instance.request_arrays
    for dimension, name in enumerate(instance.resources):
        capacity = instance.capacity_with_tolerance[:, dimension] * (1 + 1e-9)
        time = instance.instants[instance.timeline.compute_load(requests.size[:, dimension]).argmax()]
        is_active = (requests.start <= time) & (time < requests.end)
        sizes = np.sort(requests.size[is_active, dimension])
        thresholds = np.unique(sizes[sizes > 0])
        for threshold in thresholds[:: len(thresholds) // MAX_SIZE_THRESHOLDS + 1]:
            counted_sizes = sizes[sizes.searchsorted(threshold) :]
            max_per_vm = np.cumsum(counted_sizes).searchsorted(capacity, "right")
            usable_types = np.flatnonzero((max_per_vm > 0) & (max_count > 0))
            max_hosted = _sum_over_quotas(instance, max_per_vm)
            if len(usable_types) and max_hosted < len(counted_sizes):
                yield (
                    f"at {instance.clock.format_tick(time)} the VMs that the quotas allow "
                    f"({_format_type_counts(instance, usable_types, '×')}) hold at most {max_hosted:,.0f} of the "
                    f"{len(counted_sizes):,} tenants that need {threshold:.12g} {name} or more; raise vm_types.quota"
                )
                return


def _check_violation_budget(instance: Instance) -> Iterator[str]:
    max_violations = instance.budgets.max_violations
    if max_violations is None:
        return
    violation_count = compute_unavoidable_boot_penalties(instance)[1]
    if violation_count > max_violations:
        yield (
            f"no VM can have booted in time for {violation_count:,} of the first requests, as prelaunch is off, "
            f"and max_violations is {max_violations:,}"
        )
