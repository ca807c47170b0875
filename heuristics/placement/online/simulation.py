"""The discrete-event simulation that runs an online policy."""

import math
from array import array
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Integral
from typing import Protocol, runtime_checkable

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, mark_run_starts, safe_divide
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.core.garbage_collection import pause_garbage_collection
from slaplan.heuristics.placement.online.fleet import Fleet
from slaplan.heuristics.placement.online.offering_filter import OfferingFilter
from slaplan.heuristics.placement.online.request import Request
from slaplan.problems.placement.group_limits import list_groups_by_request
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan, compute_vm_lifetimes
from slaplan.problems.placement.segments import Segments

Policy = Callable[[Request, Fleet], int | None]

BATCH_SIZE = 512  # events between two deadline checks


@runtime_checkable
class EmptyVmListener(Protocol):
    """A policy that is notified when a VM loses its last tenant."""

    def emptied(self, vm: int, fleet: Fleet) -> None:
        """Handle `vm`, which has just become idle."""


def simulate(instance: Instance, policy: Policy, budget: Budget | None = None, fleet: Fleet | None = None) -> Plan:
    """Return the plan that results when `policy(request, fleet)` selects a VM for each request in order of arrival.

    The tenant's previous allocation is released before the call, and `request.vm` holds its previous VM.
    Raises `HeuristicFailedError` if the policy returns None.
    """
    requests = instance.request_arrays
    fleet = fleet or Fleet(instance)
    factory = _RequestFactory(instance)
    request_index, is_arrival, time = _list_events(instance)
    active: list[Request | None] = [None] * len(instance.tenants)  # by tenant
    for request in factory.create_requests(np.flatnonzero(requests.initial_vm_index >= 0)):
        request.allocated_size = request.size
        fleet.assign_request(request, int(requests.initial_vm_index[request.request_index]))
        active[request.tenant] = request

    selected_vms = array("q")
    on_empty = policy.emptied if isinstance(policy, EmptyVmListener) else None
    select_vm = partial(_select_filtered_vm, policy, fleet.offering_filter) if fleet.offering_filter else policy
    with pause_garbage_collection():
        for offset in range(0, len(time), BATCH_SIZE):
            if budget:
                budget.check()
            batch = slice(offset, offset + BATCH_SIZE)
            arrivals = factory.create_requests(request_index[batch][is_arrival[batch]])
            tenants = requests.tenant[request_index[batch]].tolist()
            for tenant, arrives, now in zip(tenants, is_arrival[batch].tolist(), time[batch].tolist(), strict=True):
                if now != fleet.now:
                    fleet.advance_time(now)
                previous_vm = None
                if previous := active[tenant]:
                    previous_vm = fleet.release_request(previous)
                    active[tenant] = None
                if arrives:
                    request = next(arrivals)
                    request.vm = previous_vm
                    request.allocated_size = request.size
                    active[tenant] = request
                    if (vm := select_vm(request, fleet)) is None:
                        event = f"tenant {instance.tenants[tenant]!r} at {instance.clock.format_tick(now)}"
                        raise HeuristicFailedError(f"it has no VM for {event} that the rules and quotas allow")
                    fleet.assign_request(request, vm)
                    selected_vms.append(vm)
                if on_empty and previous_vm is not None and not fleet.tenants_on(previous_vm):
                    on_empty(previous_vm, fleet)
    fleet.advance_time(math.inf)
    return _build_plan(instance, fleet, request_index[is_arrival], np.array(selected_vms))


def _select_filtered_vm(policy: Policy, offering_filter: OfferingFilter, request: Request, fleet: Fleet) -> int | None:
    """Call `policy` with only the types that keep the zone spread and the type limit."""
    is_fixed = request.vm is not None and not fleet.may_move(request)
    offering_filter.filter_arrival(request, is_fixed)
    vm = policy(request, fleet) if request.types else None
    if isinstance(vm, Integral) and 0 <= vm < len(fleet.type_of):  # `assign_request` reports any other value.
        offering_filter.mark_used(fleet.type_of[vm])
    return vm


def _sort_types_by_size(instance: Instance) -> Ints:
    """Return the types in order of their summed normalized capacities, and then of price."""
    capacity = instance.usable_capacity
    return np.lexsort((instance.types.price, safe_divide(capacity, capacity.max(axis=0)).sum(axis=1)))


def _list_events(instance: Instance) -> tuple[Ints, Bools, Floats]:
    """Return each event's request, whether it is an arrival, and its time.

    At one instant, departures come first, then the tenants of the initial fleet, then the others in table order.
    """
    requests = instance.request_arrays
    departures = np.flatnonzero(~np.roll(requests.continues, -1))
    # The first tenants to be processed leave an overloaded VM, so the movable and the largest ones come first.
    initial = np.flatnonzero(requests.initial_vm_index >= 0)
    initial = initial[np.lexsort((-instance.normalized_size[initial], ~requests.may_move[initial]))]
    others = np.flatnonzero(requests.initial_vm_index < 0)
    arrivals = np.append(initial, others[np.argsort(requests.table_index[others])])
    time = np.append(requests.end[departures], requests.start[arrivals])
    order = np.argsort(time, kind="stable")
    return np.append(departures, arrivals)[order], order >= len(departures), time[order]


class _RequestFactory:
    """Creates `Request` objects in batches. Requests with the same feasible types share one tuple of them."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._editions = instance.get_edition_codes()
        type_order = _sort_types_by_size(instance)
        packed = np.ascontiguousarray(np.packbits(instance.fits, axis=1))
        patterns = packed.view(f"V{packed.shape[1]}").ravel()
        _, examples, self._pattern_index = np.unique(patterns, return_index=True, return_inverse=True)
        self._types_by_pattern = np.empty(len(examples), dtype=object)
        for index, fits in enumerate(instance.fits[examples]):
            self._types_by_pattern[index] = tuple(type_order[fits[type_order]].tolist())

    def create_requests(self, indices: Ints) -> Iterator[Request]:
        instance = self._instance
        requests = instance.request_arrays
        return map(
            Request,
            indices.tolist(),
            requests.tenant[indices].tolist(),
            requests.kind[indices].tolist(),
            requests.stated_end[indices].tolist(),
            requests.size[indices, 0].tolist() if len(instance.resources) == 1 else requests.size[indices],
            self._editions[indices].tolist(),
            self._types_by_pattern[self._pattern_index[indices]].tolist(),
            requests.start_transfer_seconds[indices].tolist(),
            requests.transfer_seconds[indices].tolist(),
            instance.is_movable[indices].tolist(),
            list_groups_by_request(instance, indices),
            requests.company_size[indices].tolist(),
            requests.announced_growth[indices].tolist(),
            requests.credit_factor[indices].tolist(),
        )


def _build_plan(instance: Instance, fleet: Fleet, request_index: Ints, vm: Ints) -> Plan:
    """Build the plan from the VM that each request was first assigned to, and from the fleet's displacements."""
    requests = instance.request_arrays
    displaced_request, displacement_time, target_vm = np.array(fleet.displacements).reshape(-1, 3).T
    start = np.append(requests.start[request_index], displacement_time)
    request_index = np.append(request_index, displaced_request.astype(np.int64))
    order = np.argsort(request_index, kind="stable")
    request_index = request_index[order]
    start = start[order]
    vm = np.append(vm, target_vm.astype(np.int64))[order]
    end = np.where(np.roll(mark_run_starts(request_index), -1), requests.end[request_index], np.roll(start, -1))
    has_duration = start < end  # A tenant can be displaced at the instant at which it was assigned.
    segments = Segments(requests, request_index[has_duration], start[has_duration], end[has_duration])
    vm = vm[has_duration]
    last_end = compute_vm_lifetimes(instance, segments, vm, len(fleet.type_of))[1]
    stop = np.where(np.isinf(fleet.stop_time), last_end, fleet.stop_time)
    launch = np.array(fleet.launch_time) if instance.lifetime.allows_prelaunch else None
    return Plan.from_segments(instance, segments, vm, np.array(fleet.type_of), launch, stop)
