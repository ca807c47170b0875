"""Greedy consolidation of a snapshot whose moves are costly or limited: only some initial VMs are evacuated."""

from collections import defaultdict

import numpy as np

from slaplan.core.arrays import Floats, Ints, safe_divide
from slaplan.core.budget import Budget
from slaplan.core.problem import TOLERANCE
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES, PLAN_WIDE_LIMITS
from slaplan.problems.placement.group_limits import GroupCounter, find_vms_over_limit, list_groups_by_request
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import Feature
from slaplan.problems.placement.settings import Kind

SUPPORTED_FEATURES = LOCAL_FEATURES | Feature.MOVE_BUDGET
RELAXED_FEATURES = PLAN_WIDE_LIMITS & ~Feature.MOVE_BUDGET

NEW_VM = -1  # in place of a VM of the initial fleet
FRAGMENTATION_FACTOR = 1.03  # the cost of a new VM, relative to the cost shares of its tenants


def is_applicable(instance: Instance) -> bool:
    """Return whether `instance` is a snapshot with an initial fleet whose moves have a cost or a restriction."""
    if not len(instance.initial_fleet) or not instance.is_snapshot or not instance.is_movable.any():
        return False
    is_restricted = instance.budgets.max_moves is not None or not instance.is_movable.all()
    has_move_costs = bool(_compute_move_costs(instance, 0.0).any())
    return (is_restricted or has_move_costs) and instance.uses_only(SUPPORTED_FEATURES | RELAXED_FEATURES)


def assign_to_retained_vms(instance: Instance, cost_share: Floats, overflow_fraction: float, budget: Budget) -> Ints:
    """Return each request's VM of the initial fleet, or NEW_VM. At the deadline, the remaining VMs are retained.

    `cost_share` is each request's hourly cost on a new VM. VMs are evacuated in order of their saving per move, which
    assumes that `overflow_fraction` of their tenants need a new VM.
    """
    requests = instance.request_arrays
    vm_count = len(instance.initial_fleet)
    has_initial_vm = requests.initial_vm_index >= 0
    move_cost = _compute_move_costs(instance, 0.0)
    new_vm_cost = FRAGMENTATION_FACTOR * cost_share * instance.timeline.length[0] * instance.clock.hours_per_tick
    new_vm_cost += _compute_move_costs(instance, instance.types.boot_seconds.min()) - move_cost

    def sum_by_vm(values: np.ndarray) -> np.ndarray:
        return np.bincount(requests.initial_vm_index[has_initial_vm], values[has_initial_vm], vm_count)

    state = _FleetState(instance)
    move_count = sum_by_vm(np.ones(len(requests)))
    saving = instance.initial_vm_full_period_cost[instance.initial_fleet.type] - sum_by_vm(move_cost)
    # A VM that violates a constraint must be evacuated, and one with an immovable tenant cannot be.
    is_ineligible = ~state.is_eligible[requests.eligibility_class, requests.initial_vm_index]
    is_overloaded = (state.free < -TOLERANCE * state.max_capacity[:, None]).any(axis=0)
    saving[(sum_by_vm(is_ineligible) > 0) | is_overloaded] = np.inf
    initial = np.flatnonzero(has_initial_vm)
    saving[find_vms_over_limit(instance, initial, requests.initial_vm_index[initial])] = np.inf
    saving[sum_by_vm(~instance.is_movable) > 0] = -np.inf
    order = np.argsort(-(saving - overflow_fraction * sum_by_vm(new_vm_cost)) / move_count.clip(1e-9), kind="stable")
    # The VMs that are likely to be retained are filled first.
    state.assignment_penalty[order[: vm_count // 2]] = len(instance.resources)
    for request in np.flatnonzero(~has_initial_vm).tolist():
        if budget.expired:
            break
        state.assign_request(request, state.find_best_fit(request))
    remaining_moves = np.inf if instance.budgets.max_moves is None else instance.budgets.max_moves
    for vm in order[saving[order] > 0].tolist():
        if budget.expired:
            break
        if move_count[vm] <= remaining_moves and state.try_evacuate(vm, new_vm_cost, saving[vm]):
            remaining_moves -= move_count[vm]
    return state.vm


def _compute_move_costs(instance: Instance, boot_seconds: float) -> Floats:
    """Return each request's cost of leaving its initial VM for one that is ready after `boot_seconds`."""
    requests = instance.request_arrays
    kind = np.full(len(requests), Kind.MOVE)
    penalty, _ = instance.start_costs.compute_penalty(kind, requests.start_transfer_seconds + boot_seconds)
    return np.where(requests.initial_vm_index >= 0, instance.start_costs.move_fee + penalty, 0.0)


class _FleetState:
    """The requests on the VMs of the initial fleet, and their free capacity."""

    def __init__(self, instance: Instance) -> None:
        types = instance.initial_fleet.type
        self.requests = instance.request_arrays
        self.normalized_size = instance.normalized_size
        self.free = instance.usable_capacity[types].T.copy()  # (resources, vms)
        self.max_capacity = instance.usable_capacity.max(axis=0)
        self.resource_weight = safe_divide(1.0, self.max_capacity)
        self.is_eligible = instance.types.is_eligible[types].T.copy()  # (eligibility classes, vms)
        self.assignment_penalty = np.zeros(len(types))  # added to a VM's best-fit score; infinite once evacuated
        self.vm = np.full(len(self.requests), NEW_VM)
        self.members: defaultdict[int, set[int]] = defaultdict(set)
        self.groups = list_groups_by_request(instance, np.arange(len(self.requests)))
        self.group_counter = GroupCounter(instance)
        for request in np.flatnonzero(self.requests.initial_vm_index >= 0).tolist():
            self.assign_request(request, int(self.requests.initial_vm_index[request]))

    def assign_request(self, request: int, vm: int) -> None:
        if (source := int(self.vm[request])) != NEW_VM:
            self.free[:, source] += self.requests.size[request]
            self.members[source].remove(request)
            self.group_counter.remove_member(self.groups[request], source)
        if vm != NEW_VM:
            self.free[:, vm] -= self.requests.size[request]
            self.members[vm].add(request)
            self.group_counter.add_member(self.groups[request], vm)
        self.vm[request] = vm

    def find_best_fit(self, request: int) -> int:
        has_capacity = (self.free >= self.requests.size[request, :, None]).all(axis=0)
        is_feasible = self.is_eligible[self.requests.eligibility_class[request]] & has_capacity
        is_feasible[list(self.group_counter.get_full_vms(self.groups[request]))] = False
        score = np.where(is_feasible, self.resource_weight @ self.free + self.assignment_penalty, np.inf)
        best_vm = int(score.argmin())
        return best_vm if np.isfinite(score[best_vm]) else NEW_VM

    def try_evacuate(self, vm: int, new_vm_cost: Floats, saving: float) -> bool:
        """Move all requests off `vm`, and roll back if those that need a new VM cost at least `saving`."""
        requests = sorted(self.members[vm], key=lambda request: (-self.normalized_size[request], request))
        previous_penalty = self.assignment_penalty[vm]
        self.assignment_penalty[vm] = np.inf
        for request in requests:
            target = self.find_best_fit(request)
            self.assign_request(request, target)
            if target == NEW_VM:
                saving -= new_vm_cost[request]
            if saving <= 0:
                for restored in requests:
                    self.assign_request(restored, vm)
                self.assignment_penalty[vm] = previous_penalty
                return False
        return True
