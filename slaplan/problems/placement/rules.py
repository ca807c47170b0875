"""The evaluator's checks, one function for each rule.

They read the rules from `Instance.source` and not from the primitives, so that they also detect a compiler error.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from slaplan.core.arrays import SweepLine, mark_run_starts
from slaplan.core.problem import TOLERANCE
from slaplan.problems.placement import cluster_rules
from slaplan.problems.placement.layout import Layout
from slaplan.problems.placement.primitives import NO_VM
from slaplan.problems.placement.survival import checks as survival_checks
from slaplan.problems.placement.violations import (
    RuleViolations,
    VmFormatter,
    format_tenants,
    report_crowded_labels,
    report_segments,
    report_vms,
)

Check = Callable[[Layout], Iterator[RuleViolations]]


def check_lifetimes(layout: Layout) -> Iterator[RuleViolations]:
    """Check that every segment lies within its VM's lifetime, and that no VM is unused or launched early."""
    early = np.flatnonzero(layout.vm_age < 0)
    yield report_segments(layout, early, "tenant {tenant} is on VM {vm} at {start}, before its launch")
    late = np.flatnonzero(layout.segments.end > layout.stop.take(layout.vm))
    yield report_segments(layout, late, "tenant {tenant} is on VM {vm} until {end}, after its stop")
    sweep = layout.usage
    first_event = np.flatnonzero(mark_run_starts(sweep.group))
    first_start = np.full(len(layout.launch), np.nan)
    first_start[sweep.group[first_event]] = sweep.time[first_event]
    empty = np.flatnonzero(layout.is_used & np.isnan(first_start))
    yield report_vms(layout, empty, layout.launch[empty], "VM {vm}, launched at {time}, has no stay")
    if not layout.instance.source.rules.prelaunch:
        prelaunched = np.flatnonzero((layout.launch < first_start) & (layout.initial_vm_index == NO_VM))
        template = "VM {vm} is launched at {time}, before its first stay, and prelaunch is off"
        yield report_vms(layout, prelaunched, layout.launch[prelaunched], template)


def check_initial_vms(layout: Layout) -> Iterator[RuleViolations]:
    """Check that each VM of the initial fleet keeps its type and has the first instant as its launch."""
    instance = layout.instance
    vm = np.flatnonzero(layout.is_used & (layout.initial_vm_index != NO_VM))
    has_other_type = layout.vm_type[vm] != instance.initial_fleet.type[layout.initial_vm_index[vm]]
    vm = vm[has_other_type | (layout.launch[vm] != instance.first_instant)]
    template = "VM {vm} is one of today's, so it must keep its type and have {time} as its launch"
    yield report_vms(layout, vm, np.full(len(vm), instance.first_instant), template)


def check_editions(layout: Layout) -> Iterator[RuleViolations]:
    """Check that each VM's type hosts the editions of its tenants."""
    supports_edition = layout.instance.source.types.supports_edition
    if supports_edition.all():
        return
    flat_index = (layout.vm_type * supports_edition.shape[1] + 1).take(layout.vm)  # Column 0 is for the code -1.
    flat_index += layout.get_segment_values("edition")
    template = "tenant {tenant} is on VM {vm} at {start}, whose type {type} does not host the edition {edition}"
    yield report_segments(layout, np.flatnonzero(~supports_edition.ravel().take(flat_index)), template)


def check_capacity(layout: Layout) -> Iterator[RuleViolations]:
    """Check that no VM's load exceeds its capacity less overhead and headroom."""
    for resource in range(layout.instance.source.types.capacity.shape[1]):
        yield _find_overloads(layout, resource)


def _find_overloads(layout: Layout, resource: int) -> RuleViolations:
    instance = layout.instance
    headroom = instance.source.headroom[resource]
    overhead = instance.source.types.overhead[:, resource]
    capacity = instance.source.types.capacity[:, resource] - overhead
    max_load = capacity * (1 - headroom)
    sweep = layout.occupancy
    load = sweep.accumulate_weights(instance.request_arrays.size[:, resource].take(layout.segments.request_index))
    event = sweep.find_onsets(load > (max_load * (1 + TOLERANCE))[layout.vm_type].take(sweep.group))
    vm = sweep.group[event]
    time = sweep.time[event]
    load = load[event]

    def describe(index: int, format_vm: VmFormatter) -> str:
        vm_type = layout.vm_type[vm[index]]
        usage = (
            f"at {instance.clock.format_tick(time[index])}: "
            f"{load[index]:.12g} {instance.resources[resource]} of {capacity[vm_type]:.12g}"
        )
        if overhead[vm_type]:
            usage += f" after an overhead of {overhead[vm_type]:.12g}"
        tenants = format_tenants(layout, vm[index], time[index])
        if load[index] > capacity[vm_type] * (1 + TOLERANCE):
            return f"VM {format_vm(vm[index])} is over capacity {usage}, with {tenants}"
        limit = f"rules.headroom = {headroom:g} allows {max_load[vm_type]:.12g}"
        return f"VM {format_vm(vm[index])} uses its headroom {usage}, where {limit}, with {tenants}"

    return RuleViolations(vm, describe)


def check_apart(layout: Layout) -> Iterator[RuleViolations]:
    """Check that no two tenants with one `apart` label share a VM."""
    template = "tenants {tenants} share VM {vm} at {time}, but the label {label} keeps them apart"
    yield report_crowded_labels(layout, "apart", 1, template)


def check_idle_vms(layout: Layout) -> Iterator[RuleViolations]:
    """Check that no VM is ever empty, if `rules.idle` is false."""
    if layout.instance.source.rules.idle:
        return
    sweep = layout.usage
    template = "VM {vm} is empty at {time}, and idle is off"
    event = sweep.find_onsets((sweep.count_open_intervals() == 0) & (sweep.time < layout.stop[sweep.group]))
    yield report_vms(layout, sweep.group[event], sweep.time[event], template)
    empty_at_launch = sweep.group[mark_run_starts(sweep.group) & (sweep.time > layout.launch[sweep.group])]
    yield report_vms(layout, empty_at_launch, layout.launch[empty_at_launch], template)


def check_failures(layout: Layout) -> Iterator[RuleViolations]:
    """Check the backups of `rules.survive`, and the state of the fleet after each failure."""
    eligibility_checks = (check_editions, cluster_rules.check_needs, cluster_rules.check_taints)
    return survival_checks.check_backups(eligibility_checks, layout)


def check_moves(layout: Layout) -> Iterator[RuleViolations]:
    """Check each move against `pinned` and `rules.moves`."""
    instance = layout.instance
    segment = layout.responses.segment_index[layout.responses.moved]
    moves = layout.segments.take(segment)
    prefix = "tenant {tenant} moves to VM {vm} at {start}, "
    is_pinned = instance.source.request_values["pinned"][instance.request_arrays.source_index[moves.request_index]]
    yield report_segments(layout, segment[is_pinned], prefix + "but is pinned")
    unrequested = segment[~moves.starts_request]
    if instance.source.rules.moves == "none":
        yield report_segments(layout, segment, prefix + 'but moves = "none"')
    elif instance.source.rules.moves == "own":
        yield report_segments(layout, unrequested, prefix + 'but moves = "own" allows that only at its own requests')
    else:
        between_instants = unrequested[~np.isin(layout.segments.start[unrequested], instance.instants)]
        yield report_segments(layout, between_instants, prefix + "when no row starts or ends")


def check_budgets(layout: Layout) -> Iterator[RuleViolations]:
    """Check `rules.max_moves` and `rules.max_violations`, and report each candidate's first excess."""
    responses = layout.responses
    rules = layout.instance.source.rules
    for name, limit, is_counted in (
        ("moves", rules.max_moves, responses.moved),
        ("violations", rules.max_violations, responses.is_violation),
    ):
        if limit is None:
            continue
        segment = responses.segment_index[is_counted]
        candidate = layout.get_candidate_index(layout.vm[segment])
        segment = segment[np.lexsort((layout.segments.start[segment], candidate))]
        rank = np.arange(len(segment)) - np.searchsorted(candidate, candidate)
        prefix = f"there are {len(segment):,} {name}, and max_{name} is {limit:,}; the first too many is of "
        yield report_segments(layout, segment[rank == limit], prefix + "tenant {tenant} on VM {vm} at {start}")


def check_quotas(layout: Layout) -> Iterator[RuleViolations]:
    """Check that no more VMs of a type run at once than its `quota`, in all zones and markets together."""
    types = layout.instance.source.types
    if np.isinf(types.quota).all():
        return
    # The first offering of a type stands for all of them.
    _, first_offering, base_type = np.unique(types.quota_group, return_index=True, return_inverse=True)
    vm_offering = first_offering[base_type][layout.vm_type]
    vm = np.flatnonzero(layout.is_used & (layout.stop > layout.launch))
    group = layout.get_candidate_index(vm) * len(types) + vm_offering[vm]
    sweep = SweepLine.from_intervals(group, layout.launch[vm], layout.stop[vm])
    running_count = sweep.count_open_intervals()
    event = sweep.find_onsets(running_count > types.quota[sweep.group % len(types)])
    candidate, vm_type = np.divmod(sweep.group[event], len(types))
    time = sweep.time[event]

    def describe(index: int, format_vm: VmFormatter) -> str:
        newest_vm = np.flatnonzero((vm_offering == vm_type[index]) & (layout.launch == time[index]))[-1]
        return (
            f"with VM {format_vm(newest_vm)}, {running_count[event[index]]:,} VMs of type "
            f"{types.type_name[vm_type[index]]!r} run at {layout.instance.clock.format_tick(time[index])}, "
            f"and its quota is {types.quota[vm_type[index]]:,.0f}"
        )

    yield RuleViolations(candidate * (len(layout.vm_type) // layout.candidate_count), describe)


# The rules on which tenants a VM may host. They are also checked for the initial fleet.
HOSTING_CHECKS: tuple[Check, ...] = (
    check_editions,
    cluster_rules.check_needs,
    cluster_rules.check_taints,
    check_capacity,
    check_apart,
    cluster_rules.check_max_per_vm,
    cluster_rules.check_max_skew,
)
# The rules on the VMs alone, which are checked for the initial fleet too.
FLEET_CHECKS: tuple[Check, ...] = (check_quotas, cluster_rules.check_max_types)
ALL_CHECKS: tuple[Check, ...] = (
    check_lifetimes,
    check_initial_vms,
    *HOSTING_CHECKS,
    check_idle_vms,
    check_moves,
    check_budgets,
    check_failures,
    *FLEET_CHECKS,
)


def find_violations(layout: Layout, checks: Iterable[Check] = ALL_CHECKS) -> Iterator[RuleViolations]:
    """Yield the non-empty results of `checks`."""
    for check in checks:
        yield from (violations for violations in check(layout) if len(violations.vm))
