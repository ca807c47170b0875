"""Places a snapshot's tenants one at a time, in many random orders at once, as kube-scheduler does by default.

The filters are the scenario's rules without headroom. The score is the sum of the plugins `NodeResourcesFit`, with
`LeastAllocated`, and `NodeResourcesBalancedAllocation`. Ties are broken at random.
"""

import re
from typing import NamedTuple

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.problem import TOLERANCE
from slaplan.core.settings import normalize_header
from slaplan.io.tables.quantities import CPU_HEADER, MEMORY_HEADER, get_plain_unit
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM

MAX_SCORE = 100
# `LeastAllocated` scores a pod without a request as if it had this one, in cores and in bytes.
DEFAULT_REQUESTS = {CPU_HEADER: 0.1, MEMORY_HEADER: 200 * 2**20}


class PendingTenants(NamedTuple):
    """The tenants that found no VM, with one entry for each order in which that happened."""

    order: Ints
    request: Ints
    is_zone_allowed: Bools  # (entries, zones) under `max_skew` at that moment


def mark_immovable_requests(instance: Instance) -> Bools:
    """Return whether each request must stay on its VM of the initial fleet."""
    requests = instance.request_arrays
    return ~requests.may_move & (requests.initial_vm_index != NO_VM)


def simulate_scheduler(
    plan: Plan, vm_type: Ints, order_count: int, random: np.random.Generator, budget: Budget
) -> PendingTenants:
    """Schedule the tenants on the VMs `vm_type`, which start with those of `plan`. Pinned tenants are bound first."""
    instance = plan.instance
    requests = instance.request_arrays
    segments, plan_vm = plan.split_into_segments()
    is_bound = mark_immovable_requests(instance)
    state = _ClusterState(instance, vm_type, order_count)
    orders = np.arange(order_count)
    for request, vm in zip(segments.request_index, plan_vm, strict=True):
        if is_bound[request]:
            state.bind_requests(orders, np.full(order_count, request), np.full(order_count, vm))
    queues = random.permuted(np.tile(np.flatnonzero(~is_bound), (order_count, 1)), axis=1)
    is_eligible = instance.types.is_eligible[vm_type].T  # (classes, vms)
    pending = [PendingTenants(orders[:0], orders[:0], np.empty((0, instance.spread.zone_count), dtype=bool))]
    for request in queues.T:
        budget.check()
        is_zone_allowed = state.mark_allowed_zones(request)
        is_feasible = is_eligible[requests.eligibility_class[request]] & is_zone_allowed[:, state.zone]
        is_feasible &= state.mark_available_vms(request)
        score = state.compute_scores(request) + random.random(is_feasible.shape)
        vm = np.where(is_feasible, score, -np.inf).argmax(axis=1)
        is_placed = is_feasible[orders, vm]
        state.bind_requests(orders[is_placed], request[is_placed], vm[is_placed])
        if not is_placed.all():
            pending.append(PendingTenants(orders[~is_placed], request[~is_placed], is_zone_allowed[~is_placed]))
    return PendingTenants(*map(np.concatenate, zip(*pending, strict=True)))


class _ClusterState:
    """The loads and the group counts in each order. The last group stands for NO_GROUP, and has no limit."""

    def __init__(self, instance: Instance, vm_type: Ints, order_count: int) -> None:
        self._requests = instance.request_arrays
        self._orders = np.arange(order_count)
        self.zone = instance.types.zone[vm_type]
        capacity = instance.types.allocatable_capacity[vm_type].T  # (resources, vms)
        self._free = np.repeat(capacity[:, None] * (1 + TOLERANCE), order_count, axis=1)  # (resources, orders, vms)
        scored, default_size = _select_scored_resources(instance.resources)
        size = self._requests.size[:, scored]
        self._scored_size = np.where(size > 0, size, default_size).T  # (scored resources, requests)
        self._scored_load = np.zeros((len(scored), order_count, len(vm_type)))
        self._inverse_capacity = 1 / np.where(capacity[scored] > 0, capacity[scored], np.inf)[:, None]
        self._group_limit = np.append(instance.group_limits, len(self._requests) + 1)
        self._group_count = np.zeros((order_count, len(self._group_limit), len(vm_type)), dtype=np.int32)
        spread = instance.spread
        self._max_skew = np.append(spread.max_skew, len(self._requests) + 1)
        self._is_counted = np.vstack([spread.is_counted, np.ones(spread.zone_count, dtype=bool)])
        self._zone_count = np.zeros((order_count, *self._is_counted.shape), dtype=np.int64)

    def mark_allowed_zones(self, request: Ints) -> Bools:
        """Return the (orders, zones) in which each order's `request` keeps its group within `max_skew`."""
        group = self._requests.spread_group[request]
        counts = self._zone_count[self._orders, group]
        min_count = counts.min(axis=1, where=self._is_counted[group], initial=len(self._requests))
        return counts < (min_count + self._max_skew[group])[:, None]

    def mark_available_vms(self, request: Ints) -> Bools:
        """Return the (orders, vms) that have room for each order's `request`, also in its groups."""
        is_available = np.asarray((self._free >= self._requests.size[request].T[:, :, None]).all(axis=0))
        for group in self._requests.groups[request].T:
            is_available &= self._group_count[self._orders, group] < self._group_limit[group, None]
        return is_available

    def compute_scores(self, request: Ints) -> Floats:
        """Return the (orders, vms) sums of the two plugins' integer scores."""
        share = (self._scored_load + self._scored_size[:, request, None]) * self._inverse_capacity
        least_allocated = np.floor(MAX_SCORE * (1 - share.mean(axis=0)))
        return least_allocated + np.floor(MAX_SCORE * (1 - np.abs(share[0] - share[-1]) / 2))

    def bind_requests(self, order: Ints, request: Ints, vm: Ints) -> None:
        """Put `request` on `vm` in each of the distinct `order`."""
        self._free[:, order, vm] -= self._requests.size[request].T
        self._scored_load[:, order, vm] += self._scored_size[:, request]
        for group in self._requests.groups[request].T:
            self._group_count[order, group, vm] += group != NO_GROUP
        self._zone_count[order, self._requests.spread_group[request], self.zone[vm]] += 1


def _select_scored_resources(resources: tuple[str, ...]) -> tuple[list[int], list[float]]:
    """Return the indices and the default requests of the CPU and the memory, or else of the first resource."""
    defaults = {}
    for pattern, size in DEFAULT_REQUESTS.items():
        matches = [index for index, name in enumerate(resources) if re.fullmatch(pattern, normalize_header(name))]
        if matches:
            defaults[matches[0]] = size / get_plain_unit(resources[matches[0]]).size
    return list(defaults) or [0], list(defaults.values()) or [0.0]
