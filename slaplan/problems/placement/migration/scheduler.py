"""List scheduling of a migration's steps into waves.

Moves start in order of priority. One that cannot start waits for what blocks it: room on its target, a quota, or its
group's zone counts. The moves that would unblock it inherit its priority. `deadlocks.py` acts when all moves wait.
"""

from collections import Counter, defaultdict
from heapq import heappop, heappush
from typing import Literal, NamedTuple

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.problems.placement.migration.cluster import Occupancy, ZoneCounts
from slaplan.problems.placement.migration.limits import MigrationLimits
from slaplan.problems.placement.migration.priorities import rank_moves
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM

Action = Literal["launch", "move", "stop"]
NO_TENANT = -1


class Step(NamedTuple):
    """One action. `vm` is the target of a move."""

    wave: int
    action: Action
    vm: int
    tenant: int = NO_TENANT
    source_vm: int = NO_VM


class WaveScheduler:
    """The steps so far and the moves that remain. VMs are indexed as today's, then the plan's new ones, then temporary.

    Parameters
    ----------
    vm_type, is_in_plan
        (vms,) Each VM's offering, and whether it runs at the end.
    target_vm
        (tenants,) Each tenant's VM at the end.
    """

    def __init__(self, limits: MigrationLimits, vm_type: Ints, is_in_plan: Bools, target_vm: Ints) -> None:
        instance = limits.instance
        requests = instance.request_arrays
        source_vm = requests.initial_vm_index
        initial_count = len(instance.initial_fleet)
        self.instance = instance
        self.limits = limits
        self.max_parallel_moves = instance.source.rules.max_parallel_moves
        self.vm_type: list[int] = vm_type.tolist()
        self.vm_zone: list[int] = instance.types.zone[vm_type].tolist()
        self.is_in_plan: list[bool] = is_in_plan.tolist()
        self.source_vm: list[int] = source_vm.tolist()
        self.target_vm: list[int] = target_vm.tolist()
        self.wave = 1  # wave 0 holds launches for the first moves
        self.steps: list[Step] = []
        self.moving: list[tuple[int, int]] = []  # the tenant and the source VM of each move in this wave
        self.launch_wave = dict.fromkeys(range(initial_count), -1)  # of the VMs that run
        self.running_counts = Counter(instance.types.base_type[vm_type[:initial_count]].tolist())

        tenant_groups = [[group for group in groups if group != NO_GROUP] for groups in requests.groups.tolist()]
        hosted = np.flatnonzero(source_vm != NO_VM)
        movers = rank_moves(instance, vm_type, source_vm, target_vm)
        self.occupancy = Occupancy(instance, vm_type, tenant_groups)
        self.occupancy.add_tenants(hosted, source_vm[hosted])
        self.commitments = Occupancy(instance, vm_type, tenant_groups)  # with the tenants that are yet to arrive
        self.commitments.add_tenants(np.append(hosted, movers), np.append(source_vm[hosted], target_vm[movers]))
        tenant_zone = np.append(self.vm_zone, NO_VM).astype(np.int64)[source_vm]
        self.zone_counts = ZoneCounts(instance, tenant_zone, limits.skew_increment)

        self.priority = {tenant: rank for rank, tenant in enumerate(movers.tolist())}  # of the remaining moves
        self.leaving: defaultdict[int, set[int]] = defaultdict(set)  # the remaining moves by source VM
        for tenant in self.priority:
            self.leaving[self.source_vm[tenant]].add(tenant)
        self.ready = [(rank, tenant) for tenant, rank in self.priority.items()]  # a heap, with stale entries
        self.waiting_for_vm: dict[int, set[int]] = {}  # for room on a running VM
        self.waiting_for_quota: dict[int, set[int]] = {}  # by base type
        self.waiting_for_zones: dict[int, set[int]] = {}  # by spread group
        self.deferred: set[int] = set()  # until the next wave
        self.stopping = [vm for vm in range(initial_count) if not is_in_plan[vm] and not self.leaving[vm]]

    def start_ready_moves(self) -> None:
        """Fill the current wave with the moves of the highest priority that can start."""
        while self.ready and len(self.moving) + len(self.deferred) < self.max_parallel_moves:
            rank, tenant = heappop(self.ready)
            if self.priority.get(tenant) == rank:
                self._try_move(tenant)

    def finish_wave(self) -> None:
        """Stop the VMs that were empty, release the sources of this wave's moves, and wake the moves that waited."""
        woken = self.deferred
        for vm in self.stopping:
            self.steps.append(Step(self.wave, "stop", vm))
            del self.launch_wave[vm]
            self.running_counts[self.get_base_type(vm)] -= 1
            woken |= self.waiting_for_quota.pop(self.get_base_type(vm), set())
        sources = {source_vm for _, source_vm in self.moving if source_vm != NO_VM}
        for tenant, source_vm in self.moving:
            if source_vm != NO_VM:
                self.occupancy.change_count(tenant, source_vm, -1)
                self.commitments.change_count(tenant, source_vm, -1)
        for vm in sources:
            woken |= self.waiting_for_vm.pop(vm, set())
        for group in self.zone_counts.during:
            woken |= self.waiting_for_zones.pop(group, set())
        for tenant in woken & self.priority.keys():
            heappush(self.ready, (self.priority[tenant], tenant))
        self.stopping = sorted(vm for vm in sources if not self.is_in_plan[vm] and not self.leaving[vm])
        self.zone_counts.during.clear()
        self.moving = []
        self.deferred = set()
        self.wave += 1

    def wake_waiting_moves(self) -> None:
        """Try every waiting move again in the next wave."""
        for waiting in (self.waiting_for_vm, self.waiting_for_quota, self.waiting_for_zones):
            self.deferred.update(*waiting.values())
            waiting.clear()

    def set_limits(self, limits: MigrationLimits) -> None:
        """Continue under higher `limits`."""
        self.limits = limits
        self.zone_counts.skew_increment = limits.skew_increment
        self.wake_waiting_moves()

    def list_blocked_tenants(self, vm: int) -> list[int]:
        """Return the tenants that wait for room on `vm`, or for the quota that its stop would free."""
        tenants = self.waiting_for_vm.get(vm, set()) | self.waiting_for_quota.get(self.get_base_type(vm), set())
        return sorted(tenants & self.priority.keys(), key=lambda tenant: (self.target_vm[tenant] != vm, tenant))

    def get_base_type(self, vm: int) -> int:
        """Return the type whose quota `vm` counts against."""
        return int(self.instance.types.base_type[self.vm_type[vm]])

    def has_quota(self, vm_type: int) -> bool:
        """Return whether one more VM of the offering may run."""
        base_type = int(self.instance.types.base_type[vm_type])
        return self.running_counts[base_type] < self.limits.quota[vm_type]

    def launch_vm(self, vm: int) -> None:
        """Launch `vm` in the previous wave, so that it is ready now, unless a quota may have been full then."""
        has_limit = np.isfinite(self.limits.quota[self.vm_type[vm]])
        self.launch_wave[vm] = self.wave if has_limit else self.wave - 1
        self.running_counts[self.get_base_type(vm)] += 1
        self.steps.append(Step(self.launch_wave[vm], "launch", vm))

    def add_temporary_vm(self, vm_type: int) -> int:
        """Add a VM that is not in the plan, without launching it, and return its index."""
        self.vm_type.append(vm_type)
        self.vm_zone.append(int(self.instance.types.zone[vm_type]))
        self.is_in_plan.append(False)
        self.occupancy.add_vm(vm_type)
        self.commitments.add_vm(vm_type)
        return len(self.vm_type) - 1

    def get_zone_pair(self, tenant: int, vm: int) -> tuple[int, int]:
        """Return the zone of `tenant`, or NO_VM if it has no VM, and the zone of `vm`."""
        source_vm = self.source_vm[tenant]
        return NO_VM if source_vm == NO_VM else self.vm_zone[source_vm], self.vm_zone[vm]

    def start_move(self, tenant: int, vm: int) -> None:
        """Add a move to the current wave, to the tenant's target or to an intermediate `vm`."""
        source_vm = self.source_vm[tenant]
        group = int(self.zone_counts.tenant_group[tenant])
        source_zone, target_zone = self.get_zone_pair(tenant, vm)
        if group != NO_GROUP and source_zone != target_zone:
            self.zone_counts.record_move(group, source_zone, target_zone)
        self.steps.append(Step(self.wave, "move", vm, tenant, source_vm))
        self.moving.append((tenant, source_vm))
        self.occupancy.change_count(tenant, vm, 1)
        if source_vm == self.target_vm[tenant]:  # It makes room for another tenant, and returns later.
            self.priority[tenant] = 0
            self.commitments.change_count(tenant, source_vm, 1)
        self.leaving[source_vm].discard(tenant)
        self.source_vm[tenant] = vm
        if vm == self.target_vm[tenant]:
            del self.priority[tenant]
        else:
            self.commitments.change_count(tenant, vm, 1)
            self.leaving[vm].add(tenant)
            self.deferred.add(tenant)

    def _try_move(self, tenant: int) -> None:
        vm = self.target_vm[tenant]
        if vm not in self.launch_wave:
            if not self.has_quota(self.vm_type[vm]):
                self.waiting_for_quota.setdefault(self.get_base_type(vm), set()).add(tenant)
                return
            self.launch_vm(vm)
        group = int(self.zone_counts.tenant_group[tenant])
        zones = self.get_zone_pair(tenant, vm)
        if self.launch_wave[vm] == self.wave:
            self.deferred.add(tenant)
        elif not self.occupancy.has_room(tenant, vm):
            self.waiting_for_vm.setdefault(vm, set()).add(tenant)
            self._inherit_priority(self.leaving[vm], self.priority[tenant])
        elif group != NO_GROUP and zones[0] != zones[1] and not self.zone_counts.allows_moves(group, [zones]):
            self.waiting_for_zones.setdefault(group, set()).add(tenant)
        else:
            self.start_move(tenant, vm)

    def _inherit_priority(self, tenants: set[int], rank: int) -> None:
        for tenant in tenants:
            if self.priority[tenant] > rank:
                self.priority[tenant] = rank
                heappush(self.ready, (rank, tenant))
