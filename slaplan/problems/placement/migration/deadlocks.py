"""Ends a deadlock, in which every remaining move of a migration waits for another."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice, pairwise

import numpy as np

from slaplan.core.arrays import Bools
from slaplan.problems.placement.migration.cluster import Occupancy
from slaplan.problems.placement.migration.scheduler import WaveScheduler
from slaplan.problems.placement.migration.search import DeadlockSearch, Wave
from slaplan.problems.placement.primitives import NO_GROUP

MAX_DETOURS_PER_TENANT = 3
MAX_BLOCKING_VMS = 50  # whose tenants are tried for a detour
MAX_SEARCHES = 4  # for one deadlock, each around another blocking VM
MAX_SEARCH_WORK = 60_000  # in generated states, which is a fraction of a second


class DeadlockResolver:
    """Starts moves in an empty wave. If it finds none, it raises the scheduler's limits, which voids the steps."""

    def __init__(self, scheduler: WaveScheduler) -> None:
        self.scheduler = scheduler
        self.initial_limits = scheduler.limits
        self.detour_counts: Counter[int] = Counter()

    def resolve_deadlock(self) -> None:
        """Take the least disruptive action that lets the migration continue."""
        scheduler = self.scheduler
        for group in list(scheduler.waiting_for_zones):
            if self._rotate_zones(group):
                return
            # The next deadlock tries this group last, so that blocked groups are not scanned before every rotation.
            scheduler.waiting_for_zones[group] = scheduler.waiting_for_zones.pop(group)
        blocking_vms = list(islice(self._list_blocking_vms(), MAX_BLOCKING_VMS))
        candidates = [self._list_leaving_tenants(vm) for vm in blocking_vms]
        detours = (self._use_spare_capacity, self._use_temporary_vm, self._use_committed_capacity)
        if any(
            self.detour_counts[tenant] < MAX_DETOURS_PER_TENANT and start_detour(tenant)
            for tenants in candidates
            for start_detour in detours
            for tenant in tenants
        ):
            return
        # Once the steps are void, only the higher limits are of use, and they need no search.
        if scheduler.limits is not self.initial_limits or not self._search_waves(blocking_vms):
            self._raise_limits(list(chain(*candidates)))

    def _rotate_zones(self, group: int) -> bool:
        """Start the moves of one cycle between zones together."""
        scheduler = self.scheduler
        tenant_by_zones = {
            scheduler.get_zone_pair(tenant, scheduler.target_vm[tenant]): tenant
            for tenant in sorted(scheduler.waiting_for_zones[group] & scheduler.priority.keys(), reverse=True)
            if scheduler.occupancy.has_room(tenant, scheduler.target_vm[tenant])
        }
        zone_pairs = _find_cycle(list(tenant_by_zones))
        if not 0 < len(zone_pairs) <= scheduler.max_parallel_moves:
            return False
        if not scheduler.zone_counts.allows_moves(group, zone_pairs):
            return False
        for tenant in map(tenant_by_zones.__getitem__, zone_pairs):  # the targets are in different zones
            scheduler.start_move(tenant, scheduler.target_vm[tenant])
        scheduler.deferred |= scheduler.waiting_for_zones[group]
        return True

    def _search_waves(self, blocking_vms: list[int]) -> bool:
        """Run the waves that a search finds around one of `blocking_vms`, or around a move that waits for a zone."""
        scheduler = self.scheduler
        skewed_vms = [scheduler.target_vm[min(tenants)] for tenants in scheduler.waiting_for_zones.values() if tenants]
        other_vm = scheduler.target_vm[next(iter(scheduler.priority))]
        for vm in islice(dict.fromkeys([*skewed_vms[:1], *blocking_vms, *skewed_vms, other_vm]), MAX_SEARCHES):
            search = DeadlockSearch(scheduler, vm)
            if waves := search.find_waves(MAX_SEARCH_WORK):
                for wave in waves:
                    self._run_wave(wave, search.vms)
                scheduler.wake_waiting_moves()
                return True
        return False

    def _run_wave(self, wave: Wave, vms: list[int]) -> None:
        """Launch the VMs that `wave` needs, stopping empty ones of `vms` for their quota, and make its moves."""
        scheduler = self.scheduler
        targets = [move.vm for move in wave]
        for vm in targets:
            if vm in scheduler.launch_wave:
                continue
            if not scheduler.has_quota(scheduler.vm_type[vm]):
                scheduler.stopping = [
                    other_vm
                    for other_vm in sorted((scheduler.launch_wave.keys() & vms) - {*scheduler.source_vm, *targets})
                    if scheduler.get_base_type(other_vm) == scheduler.get_base_type(vm)
                    and other_vm >= len(scheduler.instance.initial_fleet)
                ]
                scheduler.finish_wave()
            scheduler.launch_vm(vm)
        scheduler.finish_wave()
        for tenant, vm in wave:
            scheduler.start_move(tenant, vm)
        scheduler.finish_wave()
        scheduler.finish_wave()  # stops the VMs that the moves emptied

    def _raise_limits(self, blocking_tenants: list[int]) -> None:
        """Raise one quota, or each `max_skew`, so that a waiting move or a detour of `blocking_tenants` can start."""
        scheduler = self.scheduler
        limits = scheduler.limits
        if scheduler.waiting_for_quota:
            base_type = min(scheduler.waiting_for_quota)
        elif any(tenants & scheduler.priority.keys() for tenants in scheduler.waiting_for_zones.values()):
            scheduler.set_limits(limits.with_higher_skew())
            return
        elif any(map(self._use_temporary_vm, blocking_tenants)):  # Only MAX_DETOURS_PER_TENANT prevented this.
            return
        elif offerings := self._list_temporary_offerings(blocking_tenants[0]):
            base_type = int(scheduler.instance.types.base_type[offerings[0]])
        else:
            scheduler.set_limits(limits.with_higher_skew())
            return
        scheduler.set_limits(limits.with_quota(base_type, scheduler.running_counts[base_type] + 1))

    def _list_blocking_vms(self) -> Iterator[int]:
        """Yield the VMs on which a move waits for room, then those whose stop would free a quota, emptiest first."""
        scheduler = self.scheduler
        yield from scheduler.waiting_for_vm
        quota_vms = [
            vm
            for vm in scheduler.launch_wave
            if scheduler.get_base_type(vm) in scheduler.waiting_for_quota and not scheduler.is_in_plan[vm]
        ]
        yield from sorted(quota_vms, key=self._compute_leaving_size)

    def _compute_leaving_size(self, vm: int) -> float:
        return float(self.scheduler.instance.normalized_size[list(self.scheduler.leaving[vm])].sum())

    def _list_leaving_tenants(self, vm: int) -> list[int]:
        size = self.scheduler.instance.normalized_size
        return sorted(self.scheduler.leaving[vm], key=lambda tenant: (-size[tenant], tenant))

    def _use_spare_capacity(self, tenant: int) -> bool:
        """Move to a VM that has room even with all its future tenants, so that the detour blocks nothing."""
        return self._start_detour(tenant, self.scheduler.commitments)

    def _use_committed_capacity(self, tenant: int) -> bool:
        return self._start_detour(tenant, self.scheduler.occupancy)

    def _start_detour(self, tenant: int, occupancy: Occupancy) -> bool:
        scheduler = self.scheduler
        is_allowed = np.zeros(len(scheduler.vm_type), dtype=bool)
        is_allowed[list(scheduler.launch_wave)] = True
        is_allowed &= self._find_allowed_offerings(tenant)[scheduler.vm_type]
        is_allowed[[scheduler.source_vm[tenant], scheduler.target_vm[tenant]]] = False
        if (vm := occupancy.find_vm(tenant, is_allowed)) is None:
            return False
        self.detour_counts[tenant] += 1
        scheduler.start_move(tenant, vm)
        return True

    def _list_temporary_offerings(self, tenant: int) -> list[int]:
        """Return the offerings to which `tenant` could take a detour, cheapest first, whatever their quota."""
        instance = self.scheduler.instance
        is_allowed = self._find_allowed_offerings(tenant)
        is_allowed &= (self.scheduler.occupancy.type_capacity >= instance.request_arrays.size[tenant]).all(axis=1)
        offerings = np.flatnonzero(is_allowed)
        return list(map(int, offerings[np.argsort(instance.types.price[offerings], kind="stable")]))

    def _use_temporary_vm(self, tenant: int) -> bool:
        """Move to a new VM of the cheapest offering that fits and is within its quota."""
        scheduler = self.scheduler
        offering = next(filter(scheduler.has_quota, self._list_temporary_offerings(tenant)), None)
        if offering is None:
            return False
        vm = scheduler.add_temporary_vm(offering)
        scheduler.launch_vm(vm)
        if scheduler.launch_wave[vm] == scheduler.wave:
            scheduler.finish_wave()
        self.detour_counts[tenant] += 1
        scheduler.start_move(tenant, vm)
        return True

    def _find_allowed_offerings(self, tenant: int) -> Bools:
        """Return the (offerings,) mask of those that are eligible and keep the tenant's group within its skew."""
        scheduler = self.scheduler
        types = scheduler.instance.types
        is_allowed = types.is_eligible[:, scheduler.instance.request_arrays.eligibility_class[tenant]].copy()
        if (group := int(scheduler.zone_counts.tenant_group[tenant])) != NO_GROUP:
            own_zone = scheduler.vm_zone[scheduler.source_vm[tenant]]
            for zone in set(types.zone.tolist()) - {own_zone}:
                if not scheduler.zone_counts.allows_moves(group, [(own_zone, zone)]):
                    is_allowed &= types.zone != zone
        return is_allowed


def _find_cycle(arcs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the arcs of a directed cycle, or none."""
    graph: TopologicalSorter[int] = TopologicalSorter()
    for tail, head in arcs:
        graph.add(head, tail)
    try:
        graph.prepare()
    except CycleError as error:
        return list(pairwise(error.args[1]))
    return []
