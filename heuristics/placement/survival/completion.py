"""Completes a plan with backups by first fit decreasing, and adds standby VMs where its own capacity is too small.

Failures are independent, so each is packed separately into the same free capacity. Over time, a stay counts with its
peak size and a VM with its peak load, which is conservative.
"""

import heapq
from collections import Counter
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, SweepLine, mark_run_starts, safe_divide
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.heuristics.placement.survival.standby_pool import StandbyPool
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.problem import find_distinct_rows
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM, FailureScope
from slaplan.problems.placement.segments import Segments

MAX_LOOKAHEAD_STAYS = 2000  # for the choice of a standby VM's type


@dataclass(frozen=True)
class _Stays:
    """The maximal intervals of one tenant on one VM. Each array is (stays,)."""

    vm: Ints
    start: Floats
    end: Floats
    size: Floats  # (stays, dimensions) the peak
    groups: Ints  # (stays, memberships)
    request: Ints  # the first
    eligibility_class: Ints
    is_eligible: Bools  # (eligibility classes, types) for all requests of the stay

    @classmethod
    def from_segments(cls, instance: Instance, segments: Segments, vm: Ints, first: Ints) -> "_Stays":
        """Merge the segments from each index in `first` up to the next."""
        requests = instance.request_arrays
        request = segments.request_index[first]
        size = np.maximum.reduceat(requests.size[segments.request_index], first)
        end = np.maximum.reduceat(segments.end, first)
        is_eligible = instance.types.is_eligible.T
        stay_class = requests.eligibility_class[request]
        if len(first) < len(segments):
            is_eligible = np.logical_and.reduceat(
                is_eligible[requests.eligibility_class[segments.request_index]], first
            )
            distinct, stay_class = find_distinct_rows(np.packbits(is_eligible, axis=1))
            is_eligible = is_eligible[distinct]
        groups = requests.groups[request]
        return cls(vm[first], segments.start[first], end, size, groups, request, stay_class, is_eligible)


def add_backups(instance: Instance, plan: Plan, budget: Budget, uses_free_capacity: bool) -> Plan:
    """Return `plan`, which is valid without `rules.survive`, with the same stays and a backup for each.

    Without `uses_free_capacity`, all backups are on standby VMs, which is faster. Raises `HeuristicFailedError` if
    eligibility, the quotas or the type limit leave no standby VM for a tenant.
    """
    plan = plan.with_instance(instance)
    segments, vm = plan.split_into_segments()
    starts_stay = ~segments.continues_previous | mark_run_starts(vm)
    stays = _Stays.from_segments(instance, segments, vm, np.flatnonzero(starts_stay))
    packer = _BackupPacker(StandbyPool(plan), stays, _compute_peak_loads(plan, segments, vm), budget)
    domain = instance.types.zone[plan.vm_type[stays.vm]] if instance.failure_scope is FailureScope.ZONE else stays.vm
    size = instance.normalized_size[stays.request]
    protected = np.flatnonzero(instance.request_arrays.needs_backup[stays.request])
    order = protected[np.lexsort((-size[protected], stays.start[protected], domain[protected]))]
    failures = np.split(order, np.flatnonzero(mark_run_starts(domain[order])))[1:]
    for members in sorted(failures, key=lambda members: -size[members].sum()):
        packer.pack_failure(members, int(domain[members[0]]), uses_free_capacity)
    return packer.pool.build_plan(segments, vm, packer.backup_vm[np.cumsum(starts_stay) - 1])


def _compute_peak_loads(plan: Plan, segments: Segments, vm: Ints) -> Floats:
    """Return the (dimensions, vms) peak loads."""
    sweep = SweepLine.from_intervals(vm, segments.start, segments.end)
    sizes = plan.instance.request_arrays.size[segments.request_index].T
    peaks = np.zeros((len(sizes), len(plan.vm_type)))
    is_last = sweep.is_last_at_time
    for peak, size in zip(peaks, sizes, strict=True):
        np.maximum.at(peak, sweep.group[is_last], sweep.accumulate_weights(size)[is_last])
    return peaks


class _BackupPacker:
    """Assigns the stays of one failure at a time to the VMs of a pool."""

    def __init__(self, pool: StandbyPool, stays: _Stays, peak_load: Floats, budget: Budget) -> None:
        self.pool = pool
        self.backup_vm = np.full(len(stays.vm), NO_VM)
        self._stays = stays
        self._budget = budget
        self._instance = pool.instance
        self._capacity = pool.instance.after_failure.capacity_with_tolerance
        self._free = self._capacity[pool.vm_type].T - peak_load  # (dimensions, vms) without a failure
        self._group_limits: list[int] = pool.instance.group_limits.tolist()
        stay, column = np.nonzero(stays.groups != NO_GROUP)
        self._member_counts = Counter(zip(stays.groups[stay, column].tolist(), stays.vm[stay].tolist(), strict=True))

    def pack_failure(self, members: Ints, domain: int, uses_free_capacity: bool) -> None:
        """Set `backup_vm` for the stays `members` of `domain`, which are in order of start and descending size."""
        self._budget.check()
        pool = self.pool
        standby_vms = np.arange(pool.plan_vm_count, len(pool.vm_type))
        standby_vms = standby_vms[pool.is_outside(standby_vms, domain)]
        if self._assign_to_one_vm(members, standby_vms):
            return
        candidates = standby_vms
        if uses_free_capacity:
            plan_vms = np.arange(pool.plan_vm_count)
            candidates = np.append(plan_vms[pool.is_outside(plan_vms, domain)], standby_vms)
        if len(candidates):
            self._assign_first_fit(members, candidates, None)
        self._assign_first_fit(members[self.backup_vm[members] == NO_VM], candidates[:0], domain)

    def _assign_to_one_vm(self, members: Ints, standby_vms: Ints) -> bool:
        """Put all stays of a failed VM on one standby VM, where the group limits hold as they did before."""
        stays = self._stays
        if self._instance.failure_scope is FailureScope.ZONE:
            return False
        is_host = (self._free[:, standby_vms] >= stays.size[members].sum(axis=0)[:, None]).all(axis=0)
        is_host &= stays.is_eligible[stays.eligibility_class[members, None], self.pool.vm_type[standby_vms]].all(axis=0)
        if not is_host.any() or not self._instance.is_snapshot:
            return False
        self.backup_vm[members] = standby_vms[is_host.argmax()]
        return True

    def _assign_first_fit(self, members: Ints, candidates: Ints, domain: int | None) -> None:
        """Assign each stay that fits one of `candidates`. With a `domain`, add standby VMs outside it as needed."""
        stays = self._stays
        pool = self.pool
        free = self._free.take(candidates, axis=1)
        vm_type = pool.vm_type[candidates]
        added_counts: Counter[tuple[int, int]] = Counter()
        active: list[tuple[float, int, int]] = []  # a heap of ends, stays and positions in `candidates`
        is_snapshot = self._instance.is_snapshot
        for index, stay in enumerate(members.tolist()):
            self._budget.check()
            while active and active[0][0] <= stays.start[stay]:
                _, ended, position = heapq.heappop(active)
                free[:, position] += stays.size[ended]
                added_counts.subtract((group, position) for group in stays.groups[ended].tolist())
            is_host = (free >= stays.size[stay, :, None]).all(axis=0)
            is_host &= stays.is_eligible[stays.eligibility_class[stay]].take(vm_type)
            if not is_snapshot:
                is_host &= (pool.launch[candidates] <= stays.start[stay]) & (pool.stop[candidates] >= stays.end[stay])
            groups = [group for group in stays.groups[stay].tolist() if group != NO_GROUP]
            for position in map(int, is_host.nonzero()[0]):
                vm = candidates.item(position)
                if all(
                    self._member_counts[group, vm] + added_counts[group, position] < self._group_limits[group]
                    for group in groups
                ):
                    break
            else:
                if domain is None:
                    continue
                position = len(candidates)
                candidates = np.append(candidates, self._add_standby_vm(members[index:], domain))
                vm_type = pool.vm_type[candidates]
                free = np.column_stack([free, self._free[:, -1]])
            free[:, position] -= stays.size[stay]
            for group in groups:
                added_counts[group, position] += 1
            self.backup_vm[stay] = candidates[position]
            if not is_snapshot:
                heapq.heappush(active, (stays.end[stay], stay, position))

    def _add_standby_vm(self, pending: Ints, domain: int) -> int:
        """Add a VM that hosts the first of the stays `pending`, of the type that would hold them all most cheaply."""
        stays = self._stays
        instance = self._instance
        first = pending[0]
        is_host = stays.is_eligible[stays.eligibility_class[first]] & (self._capacity >= stays.size[first]).all(axis=1)
        types = np.flatnonzero(is_host & self.pool.find_available_types(domain))
        if not len(types):
            tenant = instance.tenants[instance.request_arrays.tenant[stays.request[first]]]
            raise HeuristicFailedError(f"under rules.survive, no VM can be added as a backup for tenant {tenant!r}")
        pending = pending[:MAX_LOOKAHEAD_STAYS]
        pending = pending[stays.start[pending] <= stays.start[first]]
        is_eligible = stays.is_eligible[:, types][stays.eligibility_class[pending]]  # (pending, types)
        vm_count = safe_divide(is_eligible.T @ stays.size[pending], self._capacity[types]).max(axis=1)
        groups = stays.groups[pending]
        group, member_count = np.unique(groups[groups != NO_GROUP], return_counts=True)
        vm_count = np.maximum(vm_count, (member_count / instance.group_limits[group]).max(initial=1))
        hosted_size = (instance.normalized_size[stays.request[pending]] + np.finfo(float).eps) @ is_eligible
        vm = self.pool.add_vm(types, np.ceil(vm_count) / hosted_size)
        self._free = np.column_stack([self._free, self._capacity[self.pool.vm_type[vm]]])
        return vm
