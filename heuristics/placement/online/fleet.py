"""The state that an online policy sees and the actions that it may take. It holds nothing about future requests."""

import heapq
import math
from array import array
from collections.abc import Collection, Iterator
from itertools import filterfalse

import numpy as np

from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import TOLERANCE
from slaplan.heuristics.placement.online.capacity_index import CapacityIndex, create_capacity_index
from slaplan.heuristics.placement.online.offering_filter import OfferingFilter
from slaplan.heuristics.placement.online.request import Request, Size
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES
from slaplan.problems.placement.group_limits import GroupCounter
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import Feature

SUPPORTED_FEATURES = (
    LOCAL_FEATURES | Feature.COUNT_LIMITS | Feature.SHARED_COUNT_LIMITS | Feature.TYPE_LIMIT | Feature.MOVE_BUDGET
)
# An online policy cannot refuse a request that would be late, or foresee a departure that unbalances the zones.
RELAXED_FEATURES = Feature.VIOLATION_BUDGET | Feature.ZONE_SPREAD


class Fleet:
    """The running VMs during a simulation. VMs and VM types are integer indices.

    Parameters
    ----------
    instance : Instance
        The compiled problem.

    Attributes
    ----------
    now : float
        The current time.
    types : VmTypes
        The table of VM types as arrays.
    rules : Rules
        The scenario's `[rules]`.
    sla : Sla
        The scenario's `[sla]`.
    type_of : list of int
        The type of each VM. Policies must not modify it.
    free : list of float or list of numpy.ndarray
        The free capacity of each VM, without reserved capacity. Policies must not modify it.
    """

    def __init__(self, instance: Instance) -> None:
        self.types = instance.source.types
        self.sla = instance.source.sla
        self.rules = instance.source.rules
        # The primitives that built-in policies read. They do not include the requests.
        self.type_arrays = instance.types
        self.lifetime = instance.lifetime
        self.start_costs = instance.start_costs
        self.move_timing = instance.move_timing
        self.seconds_per_tick = instance.clock.seconds_per_tick
        self.now = instance.first_instant
        self.type_of: list[int] = []
        self.free: list[Size] = []
        self.launch_time: list[float] = []
        self.stop_time = array("d")  # infinite while the VM runs
        self.move_count = 0
        self.displacements: list[tuple[int, float, int]] = []  # request index, time and target VM
        self.group_counter = GroupCounter(instance)
        has_filter = bool(instance.features & (Feature.TYPE_LIMIT | Feature.ZONE_SPREAD))
        self.offering_filter = OfferingFilter(instance) if has_filter else None
        capacities = instance.usable_capacity
        is_scalar = len(instance.resources) == 1
        self.capacity: list[Size] = capacities[:, 0].tolist() if is_scalar else list(capacities)  # by type
        self._tolerance = [capacity * TOLERANCE / 2 for capacity in self.capacity]
        self._type_indexes = [create_capacity_index(capacity) for capacity in self.capacity]
        self._index_by_vm: list[CapacityIndex] = []  # the index that holds each VM
        self._max_moves = instance.budgets.max_moves
        self._max_count = instance.types.max_count.tolist()
        self._running: list[dict[int, None]] = [{} for _ in self.capacity]  # an ordered set for each type
        self._counted_vms = [[running] for running in self._running]  # by type: the sets that share its count limit
        for offerings, _ in instance.types.shared_count_limits:
            for offering in offerings.tolist():
                self._counted_vms[offering] = [self._running[other] for other in offerings.tolist()]
        self._tenants: list[dict[int, Request]] = []  # by VM
        self._scheduled_stop: dict[int, float] = {}  # by empty VM
        self._stop_queue: list[tuple[float, int]] = []  # a heap, which may hold cancelled entries
        self._initial_vm_count = len(instance.initial_fleet)
        self._draining: set[int] = set()  # the VMs of the initial fleet above their type's count limit
        for vm_type in instance.initial_fleet.type.tolist():
            if self._is_at_count_limit(vm_type):
                self._draining.add(len(self.type_of))
            self._start_vm(vm_type)

    def running(self, vm_type: int) -> Collection[int]:
        """Return the running VMs of `vm_type`, in order of launch."""
        return self._running[vm_type].keys()

    def idle(self) -> Collection[int]:
        """Return the running VMs that have no tenant."""
        return self._scheduled_stop.keys()

    def tenants_on(self, vm: int) -> Collection[Request]:
        """Return the current request of each tenant on `vm`."""
        return self._tenants[vm].values()

    def wait_seconds(self, vm: int) -> float:
        """Return the seconds until `vm` has booted, which is 0 if it has."""
        if vm < self._initial_vm_count:
            return 0.0
        age_seconds = (self.now - self.launch_time[vm]) * self.seconds_per_tick
        return max(0.0, float(self.type_arrays.boot_seconds[self.type_of[vm]]) - age_seconds)

    def has_capacity(self, vm: int, size: Size) -> bool:
        """Return whether the free capacity of `vm` is at least `size` in every resource."""
        is_enough = self.free[vm] >= size - self._tolerance[self.type_of[vm]]
        return bool(is_enough.all() if isinstance(is_enough, np.ndarray) else is_enough)

    def fits(self, vm: int, request: Request, ignore_reservations: bool = False) -> bool:
        """Return whether the type, the free capacity and the group limits of a VM allow a request.

        Parameters
        ----------
        vm : int
            A running VM.
        request : Request
            The request to check.
        ignore_reservations : bool
            Whether capacity that is reserved for other tenants counts as free.
        """
        if self.type_of[vm] not in request.types or vm in self._draining:
            return False
        size = request.size
        if ignore_reservations:
            size = size - sum(tenant.allocated_size - tenant.size for tenant in self._tenants[vm].values())
        return self.has_capacity(vm, size) and (not request.groups or self.group_counter.can_add(request.groups, vm))

    def fitting(self, request: Request, vm_type: int, extra: Size = 0.0) -> Iterator[int]:
        """Iterate over the running VMs of a type that fit a request, with the least free capacity first.

        Parameters
        ----------
        request : Request
            The request to place.
        vm_type : int
            One of `request.types`.
        extra : float or numpy.ndarray
            The capacity that must be free in addition to `request.size`.
        """
        vms = self._find_vms(request, vm_type, request.size + extra - self._tolerance[vm_type])
        if self._draining:
            vms = filterfalse(self._draining.__contains__, vms)
        if request.groups:
            vms = filterfalse(self.group_counter.get_full_vms(request.groups).__contains__, vms)
        return vms

    def may_move(self, request: Request, pending_moves: int = 0) -> bool:
        """Return whether the tenant of `request` may move now, after `pending_moves` other moves."""
        return request.movable and (self._max_moves is None or self.move_count + pending_moves < self._max_moves)

    def launch(self, vm_type: int) -> int | None:
        """Launch a VM of `vm_type`. It stops at once unless it gets a tenant or `keep_alive` is called.

        Returns
        -------
        int or None
            The new VM. If the type's quota is reached, an idle VM of the type, or None if there is none.
            None if the type would exceed `rules.max_types`.
        """
        if self.offering_filter:
            if not self.offering_filter.is_within_type_limit(vm_type):
                return None
            if not self._is_at_count_limit(vm_type):
                self.offering_filter.mark_used(vm_type)
        if not self._is_at_count_limit(vm_type):
            return self._start_vm(vm_type)
        return next((vm for vm in self.idle() if self.type_of[vm] == vm_type and vm not in self._draining), None)

    def keep_alive(self, vm: int, until: float) -> None:
        """Stop the idle `vm` at the time `until` instead of now, unless it gets a tenant first."""
        if vm in self._scheduled_stop and vm not in self._draining:
            self._schedule_stop(vm, until)

    def reserve(self, request: Request, vm: int, extra: Size) -> None:
        """Reserve up to `extra` free capacity on `vm` for the growth of `request`, which is being placed."""
        spare = self.free[vm] - request.size
        if isinstance(spare, float):
            request.allocated_size = request.size + max(min(float(extra), spare), 0.0)
        else:
            request.allocated_size = request.size + np.minimum(extra, spare).clip(0)

    def displace(self, tenant: Request, vm: int) -> None:
        """Move `tenant`, one of `tenants_on`, to `vm` between its requests. Its reservation is released."""
        self.release_request(tenant)
        tenant.allocated_size = tenant.size
        self.assign_request(tenant, vm)
        if self.offering_filter:
            self.offering_filter.mark_used(self.type_of[vm])
        self.displacements.append((tenant.request_index, self.now, vm))

    def assign_request(self, request: Request, vm: int) -> None:
        """Allocate capacity for `request` on `vm`. The simulation calls this, and policies must not."""
        if not 0 <= vm < len(self.stop_time) or self.stop_time[vm] != math.inf:
            message = f"The policy returned vm={vm!r}, which is not running."
            raise InputError(Fault(message, remedy="Return a VM from fleet.running, fleet.fitting or fleet.launch."))
        if request.vm is not None and request.vm != vm:
            self.move_count += 1
        request.vm = vm
        old_free = self.free[vm]
        new_free = old_free - request.allocated_size
        self.free[vm] = new_free
        self._index_by_vm[vm].update_vm(vm, old_free, new_free)
        self._tenants[vm][request.tenant] = request
        self._scheduled_stop.pop(vm, None)
        if request.groups:
            self.group_counter.add_member(request.groups, vm)
        if self.offering_filter:
            self.offering_filter.count_member(request, self.type_of[vm], 1)
            self.offering_filter.confine_to_zone(request, self.type_of[vm])

    def release_request(self, request: Request) -> int:
        """Free the capacity of `request` and return its VM. The simulation calls this, and policies must not."""
        vm = request.vm
        assert vm is not None
        vm_type = self.type_of[vm]
        tenants = self._tenants[vm]
        del tenants[request.tenant]
        old_free = self.free[vm]
        # An empty VM gets its exact capacity back, so that rounding errors do not accumulate.
        new_free = old_free + request.allocated_size if tenants else self.capacity[vm_type]
        self.free[vm] = new_free
        self._index_by_vm[vm].update_vm(vm, old_free, new_free)
        if not tenants:
            self._schedule_stop(vm, self.now)
        if request.groups:
            self.group_counter.remove_member(request.groups, vm)
        if self.offering_filter:
            self.offering_filter.count_member(request, vm_type, -1)
        return vm

    def advance_time(self, time: float) -> None:
        """Set `now`, and stop the idle VMs that are due before it. The simulation calls this, and policies must not."""
        while self._stop_queue and self._stop_queue[0][0] < time:
            stop_time, vm = heapq.heappop(self._stop_queue)
            if self._scheduled_stop.get(vm) == stop_time:
                self._stop_vm(vm)
        self.now = time

    def _is_at_count_limit(self, vm_type: int) -> bool:
        max_count = self._max_count[vm_type]
        return max_count != math.inf and sum(map(len, self._counted_vms[vm_type])) >= max_count

    def _find_vms(self, request: Request, vm_type: int, size: Size) -> Iterator[int]:
        return self._type_indexes[vm_type].find_vms(size)

    def _start_vm(self, vm_type: int) -> int:
        vm = len(self.type_of)
        self.type_of.append(vm_type)
        self.free.append(self.capacity[vm_type])
        self.launch_time.append(self.now)
        self.stop_time.append(math.inf)
        self._tenants.append({})
        self._running[vm_type][vm] = None
        self._index_by_vm.append(self._type_indexes[vm_type])
        self._index_by_vm[vm].add_vm(vm, self.capacity[vm_type])
        self._schedule_stop(vm, self.now)
        return vm

    def _schedule_stop(self, vm: int, time: float) -> None:
        self._scheduled_stop[vm] = time
        heapq.heappush(self._stop_queue, (time, vm))

    def _stop_vm(self, vm: int) -> None:
        self.stop_time[vm] = self._scheduled_stop.pop(vm)
        del self._running[self.type_of[vm]][vm]
        self._index_by_vm[vm].remove_vm(vm, self.free[vm])
