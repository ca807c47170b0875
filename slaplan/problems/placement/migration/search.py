"""Best-first search for a few waves that end a deadlock, among the VMs and tenants around one blocking VM.

A state gives the VM of each tenant in the neighbourhood. A VM runs if it has a tenant, or if the plan keeps it from
today's fleet. Any movable tenant may take a detour, including one that is already on its target. The search ends at
the first state in which more tenants are on their targets than in the deadlock.
"""

from collections import Counter
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import chain, count, islice
from typing import NamedTuple, TypeAlias

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.problems.placement.migration.cluster import compute_skew
from slaplan.problems.placement.migration.scheduler import WaveScheduler
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM

MAX_RELATED_VMS = 12  # which block a move, or are the source or target of one
MAX_SPARE_VMS = 12  # which are added for their free capacity
MAX_TEMPORARY_OFFERINGS = 12
MAX_TENANTS = 80
WAVE_PENALTY = 0.25  # in a state's priority, where a tenant that is not on its target counts 1
BLOCKING_PENALTY = 1.0  # for each such tenant on the blocking VM
EXPANSION_WORK = 30  # The time to expand a state, in units of the time to generate one.


class Move(NamedTuple):
    """A tenant and its next VM."""

    tenant: int
    vm: int


State: TypeAlias = tuple[int, ...]
Wave: TypeAlias = tuple[Move, ...]


class DeadlockSearch:
    """One search. Its tenants and VMs are indices into `tenants` and `vms`, which hold the scheduler's indices."""

    def __init__(self, scheduler: WaveScheduler, blocking_vm: int) -> None:
        instance = scheduler.instance
        requests = instance.request_arrays
        source_vm = np.array(scheduler.source_vm)
        self.scheduler = scheduler
        self.tenants, self.vms = _select_neighbourhood(scheduler, source_vm, blocking_vm)
        vm_index = {vm: index for index, vm in enumerate(self.vms)}
        self.blocking_vm = vm_index[blocking_vm]
        self.start: State = tuple(vm_index.get(vm, NO_VM) for vm in source_vm[self.tenants].tolist())
        unreachable_vm = len(self.vms)
        self.target = [vm_index.get(scheduler.target_vm[tenant], unreachable_vm) for tenant in self.tenants]
        self.size = requests.size[self.tenants]  # (tenants, dimensions)
        self.groups = [scheduler.occupancy.tenant_groups[tenant] for tenant in self.tenants]
        self.spread_group: list[int] = requests.spread_group[self.tenants].tolist()
        self.offering = [scheduler.vm_type[vm] for vm in self.vms]
        self.zone = [scheduler.vm_zone[vm] for vm in self.vms]
        self.base_type = [scheduler.get_base_type(vm) for vm in self.vms]
        self.is_eligible = instance.types.is_eligible[self.offering][:, requests.eligibility_class[self.tenants]].T

        # The remaining attributes describe the cluster without the neighbourhood's tenants.
        self.free = scheduler.occupancy.free[self.vms] + self._compute_load(self.start)
        self.start_member_counts = self._count_members(self.start)
        other_vms = set(np.delete(source_vm, self.tenants).tolist())
        initial_count = len(instance.initial_fleet)
        self.permanent_vms = {
            index
            for index, vm in enumerate(self.vms)
            if vm in other_vms or (vm < initial_count and scheduler.is_in_plan[vm])
        }
        self.other_running_counts = scheduler.running_counts.copy()
        self.other_running_counts.subtract(
            scheduler.get_base_type(vm) for vm in self.vms if vm in scheduler.launch_wave
        )

    def find_waves(self, max_work: int) -> list[Wave] | None:
        """Return waves in the scheduler's indices, or None if about `max_work` states give no progress."""
        parents: dict[State, tuple[State, Wave]] = {self.start: (self.start, ())}
        sequence_numbers = count()
        heap = [(0.0, next(sequence_numbers), 0, self.start)]  # with the change in the count of misplaced tenants
        while heap and max_work > 0:
            priority, _, misplaced_change, state = heappop(heap)
            max_work -= EXPANSION_WORK
            for wave in self._list_waves(state):
                max_work -= 1
                vms = list(state)
                for tenant, vm in wave:
                    vms[tenant] = vm
                if (successor := tuple(vms)) in parents:
                    continue
                parents[successor] = (state, wave)
                next_change = misplaced_change
                next_priority = priority + WAVE_PENALTY
                for tenant, vm in wave:
                    next_change += (state[tenant] == self.target[tenant]) - (vm == self.target[tenant])
                    next_priority += self._compute_penalty(tenant, vm) - self._compute_penalty(tenant, state[tenant])
                if next_change < 0:
                    return self._trace_waves(parents, successor)
                heappush(heap, (next_priority, next(sequence_numbers), next_change, successor))
        return None

    def _compute_penalty(self, tenant: int, vm: int) -> float:
        if vm == self.target[tenant]:
            return 0.0
        return 1 + BLOCKING_PENALTY if vm == self.blocking_vm else 1.0

    def _trace_waves(self, parents: dict[State, tuple[State, Wave]], state: State) -> list[Wave]:
        waves = []
        while state != self.start:
            state, wave = parents[state]
            waves.append(tuple(Move(self.tenants[tenant], self.vms[vm]) for tenant, vm in wave))
        return waves[::-1]

    def _compute_load(self, state: State) -> np.ndarray:
        """Return the (vms, dimensions) load of the neighbourhood's tenants."""
        return np.equal.outer(np.arange(len(self.vms)), state) @ self.size

    def _count_members(self, state: State) -> Counter[tuple[int, int]]:
        return Counter((vm, group) for vm, groups in zip(state, self.groups, strict=True) for group in groups)

    def _list_waves(self, state: State) -> Iterator[Wave]:
        """Yield the valid single moves, and the rotations of a spread group's members between zones."""
        running_vms = self.permanent_vms.union(state) - {NO_VM}
        running_counts = self.other_running_counts.copy()
        running_counts.update(self.base_type[vm] for vm in running_vms)
        quota = self.scheduler.limits.quota
        spare_quota = [
            quota[offering] - running_counts[base] for offering, base in zip(self.offering, self.base_type, strict=True)
        ]
        is_available = np.array([vm in running_vms or spare > 0 for vm, spare in enumerate(spare_quota)])
        moves_by_group: dict[int, list[Move]] = {}
        for move in self._list_fitting_moves(state, is_available):
            group = self.spread_group[move.tenant]
            if group == NO_GROUP or self._get_zone(state[move.tenant]) == self.zone[move.vm]:
                yield (move,)
            else:
                moves_by_group.setdefault(group, []).append(move)
        for group, moves in moves_by_group.items():
            for wave in self._list_zone_changes(state, group, moves):
                launched_vms = [vm for _, vm in wave if vm not in running_vms]
                base_types = [self.base_type[vm] for vm in launched_vms]
                if all(base_types.count(self.base_type[vm]) <= spare_quota[vm] for vm in launched_vms):
                    yield wave

    def _list_fitting_moves(self, state: State, is_available: Bools) -> Iterator[Move]:
        occupancy = self.scheduler.occupancy
        size = self.size[:, None]
        has_room = ((size <= self.free - self._compute_load(state)) | (size == 0)).all(axis=2)  # (tenants, vms)
        member_changes = self._count_members(state)
        member_changes.subtract(self.start_member_counts)
        for tenant, vm in np.argwhere(has_room & self.is_eligible & is_available).tolist():
            if vm != state[tenant] and all(
                occupancy.member_counts[self.vms[vm], group] + member_changes[vm, group] < occupancy.group_limits[group]
                for group in self.groups[tenant]
            ):
                yield Move(tenant, vm)

    def _get_zone(self, vm: int) -> int:
        return NO_VM if vm == NO_VM else self.zone[vm]

    def _list_zone_changes(self, state: State, group: int, moves: list[Move]) -> Iterator[Wave]:
        """Yield the waves of `moves` that keep the skew. A move that does not is extended by one out of its zone."""
        zone_counts = self.scheduler.zone_counts
        counts = np.append(zone_counts.after[group], 0)  # The last entry counts the tenants without a VM.
        for tenant, member_group in enumerate(self.spread_group):
            if member_group == group:
                counts[self._get_zone(self.start[tenant])] -= 1
                counts[self._get_zone(state[tenant])] += 1
        is_counted = np.append(zone_counts.spread.is_counted[group], False)
        max_skew = max(zone_counts.get_max_skew(group), compute_skew(counts, is_counted))
        moves_by_zones: dict[tuple[int, int], list[Move]] = {}
        for move in sorted(moves, key=lambda move: move.vm != self.target[move.tenant]):
            moves_by_zones.setdefault((self._get_zone(state[move.tenant]), self.zone[move.vm]), []).append(move)
        paths = [[zone_pair] for zone_pair in moves_by_zones]
        for path in paths:  # The list grows, which makes this a breadth-first search.
            sources, targets = map(list, zip(*path, strict=True))
            during = counts + np.bincount(targets, minlength=len(counts))
            after = during.copy()
            after[sources] -= 1
            if max(compute_skew(during, is_counted), compute_skew(after, is_counted)) <= max_skew:
                others = [moves_by_zones[zone_pair][0] for zone_pair in path[1:]]
                yield from ((move, *others) for move in moves_by_zones[path[0]])
            elif len(path) < self.scheduler.max_parallel_moves and targets[-1] not in sources:
                paths += [[*path, pair] for pair in moves_by_zones if pair[0] == targets[-1] and pair[1] not in targets]


def _select_neighbourhood(scheduler: WaveScheduler, source_vm: Ints, blocking_vm: int) -> tuple[list[int], list[int]]:
    """Return the movable tenants and the VMs of a search. The VMs include some that do not run."""
    requests = scheduler.instance.request_arrays
    blocked_tenants = scheduler.list_blocked_tenants(blocking_vm)[:MAX_RELATED_VMS]
    movers = [*blocked_tenants, *sorted(scheduler.leaving[blocking_vm])]
    groups = np.setdiff1d(requests.spread_group[movers], [NO_GROUP])
    is_member = np.isin(requests.spread_group, groups)
    movers += sorted(scheduler.priority, key=lambda tenant: not is_member[tenant])[:MAX_TENANTS]
    endpoints = (vm for tenant in movers for vm in (scheduler.target_vm[tenant], scheduler.source_vm[tenant]))
    vms = list(islice(dict.fromkeys(vm for vm in chain([blocking_vm], endpoints) if vm != NO_VM), MAX_RELATED_VMS))
    running_vms = np.setdiff1d(list(scheduler.launch_wave), vms)
    scale = scheduler.occupancy.type_capacity.max(axis=0)
    is_limited = np.isfinite(scale) & (scale > 0)
    spare_share = (scheduler.occupancy.free[running_vms][:, is_limited] / scale[is_limited]).min(axis=1, initial=1)
    vms += running_vms[np.argsort(-spare_share, kind="stable")[:MAX_SPARE_VMS]].astype(int).tolist()
    is_selected = np.isin(source_vm, [*vms, NO_VM]) & (requests.may_move | (source_vm != scheduler.target_vm))
    candidates = chain(movers, np.flatnonzero(is_selected & is_member).tolist(), np.flatnonzero(is_selected).tolist())
    tenants = list(islice(dict.fromkeys(filter(is_selected.__getitem__, candidates)), MAX_TENANTS))
    return tenants, vms + _add_temporary_vms(scheduler, tenants, vms)


def _add_temporary_vms(scheduler: WaveScheduler, tenants: list[int], vms: list[int]) -> list[int]:
    """Return one VM, not yet launched, of each of the cheapest offerings that the tenants could use."""
    instance = scheduler.instance
    types = instance.types
    requests = instance.request_arrays
    can_host = (scheduler.occupancy.type_capacity[:, None] >= requests.size[tenants]).all(axis=2)
    can_host &= types.is_eligible[:, requests.eligibility_class[tenants]]  # (offerings, tenants)
    has_quota = np.array([scheduler.has_quota(offering) for offering in range(len(types))])
    is_candidate = has_quota | np.isin(types.base_type, [scheduler.get_base_type(vm) for vm in vms])
    order = np.lexsort([types.price, -can_host.sum(axis=1), ~has_quota])
    offerings = order[(is_candidate & can_host.any(axis=1))[order]][:MAX_TEMPORARY_OFFERINGS]
    return [scheduler.add_temporary_vm(offering) for offering in offerings.tolist()]
