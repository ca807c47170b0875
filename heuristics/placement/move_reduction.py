"""Transformations that remove moves from a plan and keep its VM types. The caller evaluates each result."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from slaplan.core.arrays import Ints, rank_within_groups
from slaplan.core.budget import Budget
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES, PLAN_WIDE_LIMITS
from slaplan.problems.placement.group_limits import GroupCounter, find_vms_over_limit, list_groups_by_request
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.problem import find_distinct_rows
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

SUPPORTED_FEATURES = LOCAL_FEATURES
RELAXED_FEATURES = PLAN_WIDE_LIMITS

MAX_EXCHANGES = 200  # that are tried for each tenant
MAX_MATCHING_PAIRS = 500_000  # of interchangeable tenants; with more, the largest classes are matched by name
COST_TOLERANCE = 1e-13  # relative
# The edge weights of the matching. An avoided move outweighs an avoided launch.
NEW_VM_WEIGHT = 1.0
RETAINED_VM_WEIGHT = 2.0
AVOIDED_MOVE_WEIGHT = 4.0


def match_to_fleet(instance: Instance, assignment: VmSequenceAssignment) -> VmSequenceAssignment:
    """Map the sequences to initial VMs of their types, by a maximum-weight matching on the moves that are avoided."""
    fleet = instance.initial_fleet
    sequence_index = assignment.sequence_index
    sequence_count = len(assignment.type)
    avoided_moves = _count_avoided_moves(instance, assignment)
    # A sequence may also keep its initial VM, or become a new VM, which the last columns represent.
    retained = np.intersect1d(sequence_index, np.arange(len(fleet)))
    loops = retained[~np.isin(retained, avoided_moves.row[avoided_moves.row == avoided_moves.col])]
    sequences = np.arange(sequence_count)
    edge_weights = [
        RETAINED_VM_WEIGHT + AVOIDED_MOVE_WEIGHT * avoided_moves.data,
        np.full(len(loops), RETAINED_VM_WEIGHT),
        np.full(sequence_count, NEW_VM_WEIGHT),
    ]
    rows = np.concatenate([avoided_moves.row, loops, sequences]).astype(np.int32)
    columns = np.concatenate([avoided_moves.col, loops, len(fleet) + sequences]).astype(np.int32)
    shape = (sequence_count, len(fleet) + sequence_count)
    graph = csr_array((np.concatenate(edge_weights), (rows, columns)), shape=shape)
    new_index = min_weight_full_bipartite_matching(graph, maximize=True)[1].astype(np.int64)
    # A sequence that lost its initial VM takes an unused one of the same type.
    unused_by_type = defaultdict(list)
    for vm in np.setdiff1d(np.arange(len(fleet)), new_index[sequence_index]).tolist():
        unused_by_type[fleet.type[vm]].append(vm)
    for sequence in retained.tolist():
        unused = unused_by_type[assignment.type[sequence]]
        if new_index[sequence] >= len(fleet) and unused:
            new_index[sequence] = unused.pop()
    matched = VmSequenceAssignment(
        assignment.segments, new_index[sequence_index], np.append(fleet.type, assignment.type)
    )
    return relabel_identical_tenants(instance, matched) if instance.is_snapshot else matched


def relabel_identical_tenants(instance: Instance, assignment: VmSequenceAssignment) -> VmSequenceAssignment:
    """In a snapshot, permute interchangeable tenants so that the most keep their VM, and then the most their zone."""
    initial_vm = instance.request_arrays.initial_vm_index
    current_vm = assignment.sequence_index
    tenant_class = _classify_tenants(instance)
    new_vm = current_vm.copy()
    is_unassigned = np.ones(len(new_vm), dtype=bool)
    is_slot_free = is_unassigned.copy()  # Slot i is the position of request i in `assignment`.
    for vm_location in (np.arange(len(assignment.type)), instance.types.zone[assignment.type], None):
        requests = np.flatnonzero(is_unassigned if vm_location is None else is_unassigned & (initial_vm >= 0))
        slots = np.flatnonzero(is_slot_free)
        if not len(requests):
            continue
        vm = np.append(initial_vm[requests], current_vm[slots])
        location = np.zeros_like(vm) if vm_location is None else vm_location[vm]
        key = find_distinct_rows(np.column_stack([tenant_class[np.append(requests, slots)], location]))[1]
        ranked_keys = [part * len(key) + rank_within_groups(part) for part in np.split(key, [len(requests)])]
        _, request_position, slot_position = np.intersect1d(
            ranked_keys[0], ranked_keys[1], assume_unique=True, return_indices=True
        )
        new_vm[requests[request_position]] = current_vm[slots[slot_position]]
        is_unassigned[requests[request_position]] = False
        is_slot_free[slots[slot_position]] = False
    return VmSequenceAssignment(assignment.segments, new_vm, assignment.type)


def _classify_tenants(instance: Instance) -> Ints:
    """Return, for each request of a snapshot, a class whose members can exchange VMs under every rule."""
    requests = instance.request_arrays
    own_index = np.where(instance.is_movable, -1, np.arange(len(requests)))
    columns = [requests.eligibility_class, requests.spread_group, requests.start_transfer_seconds, own_index]
    return find_distinct_rows(np.column_stack([requests.size, np.sort(requests.groups, axis=1), *columns]))[1]


def _count_avoided_moves(instance: Instance, assignment: VmSequenceAssignment) -> coo_array:
    """Return (sequences, initial VMs) the tenants that can stay if the sequence runs on that VM of the same type.

    For each class, that is the smaller of the two member counts, which is the number of ranks that both VMs have.
    """
    segments = assignment.segments
    segment_count = len(assignment.sequence_index)
    tenant_class = np.arange(segment_count)
    if instance.is_snapshot:
        shared_class = _classify_tenants(instance)
        member_count = np.bincount(shared_class)
        order = np.argsort(member_count, kind="stable")
        is_too_large = np.empty(len(order), dtype=bool)
        is_too_large[order] = np.cumsum((member_count * (member_count - 1))[order]) > MAX_MATCHING_PAIRS
        tenant_class = np.where(is_too_large[shared_class], segment_count + tenant_class, shared_class)
    hosted = np.flatnonzero(segments.initial_vm_index >= 0)
    vm = np.append(assignment.sequence_index, segments.initial_vm_index[hosted])
    member_class = np.append(tenant_class, tenant_class[hosted])
    cohorts = np.split(vm * 2 * segment_count + member_class, [segment_count])
    rank = np.concatenate([rank_within_groups(cohort) for cohort in cohorts])
    first, key = find_distinct_rows(np.column_stack([assignment.type[vm], member_class, rank]))
    # An immovable tenant outweighs all movable ones together.
    weight = np.where(instance.is_movable[segments.request_index], 1.0, segment_count + 1.0)
    planned = csr_array((weight, (vm[:segment_count], key[:segment_count])), (len(assignment.type), len(first)))
    initial_entries = (key[segment_count:], vm[segment_count:])
    initial = csr_array((np.ones(len(hosted)), initial_entries), (len(first), len(instance.initial_fleet)))
    return (planned @ initial).tocoo()


def revert_components(instance: Instance, assignment: VmSequenceAssignment) -> VmSequenceAssignment:
    """In a snapshot, revert each connected component of moves that saves nothing (partition crossover)."""
    requests = instance.request_arrays
    vm_type = assignment.type
    vm_count = len(vm_type)
    current_vm = assignment.sequence_index
    original_vm = np.where(requests.initial_vm_index >= 0, requests.initial_vm_index, current_vm)
    graph = coo_array((np.ones(len(requests)), (original_vm, current_vm)), shape=(vm_count, vm_count))
    component_count, component = connected_components(graph, directed=False)
    vm_cost = instance.initial_vm_full_period_cost[vm_type]

    def sum_component_costs(vm: Ints) -> np.ndarray:
        used = np.unique(vm)
        return np.bincount(component[used], vm_cost[used], component_count)

    is_reverted = sum_component_costs(original_vm) <= sum_component_costs(current_vm) * (1 + COST_TOLERANCE)
    load = np.zeros((vm_count, len(instance.resources)))
    np.add.at(load, original_vm, requests.size)
    is_eligible = instance.types.is_eligible[vm_type[original_vm], requests.eligibility_class]
    is_reverted[component[(load > instance.capacity_with_tolerance[vm_type]).any(axis=1)]] = False
    is_reverted[component[original_vm[~is_eligible]]] = False
    is_reverted[component[find_vms_over_limit(instance, np.arange(len(requests)), original_vm)]] = False
    new_vm = np.where(is_reverted[component[original_vm]], original_vm, current_vm)
    return VmSequenceAssignment(assignment.segments, new_vm, vm_type)


def return_tenants(
    instance: Instance, assignment: VmSequenceAssignment, budget: Budget, may_empty_vms: bool = True
) -> VmSequenceAssignment:
    """In a snapshot, return tenants to their retained initial VMs, in exchange for up to two that moved there."""
    state = _SnapshotAssignment(instance, assignment)
    initial_vm = instance.request_arrays.initial_vm_index
    has_improved = True
    while has_improved:
        has_improved = False
        for request in np.flatnonzero((initial_vm >= 0) & (initial_vm != state.vm)).tolist():
            if budget.expired:
                break
            has_improved |= state.try_return_tenant(request, may_empty_vms)
    return VmSequenceAssignment(assignment.segments, np.array(state.vm), assignment.type)


class _SnapshotAssignment:
    """The requests on each VM and its free capacity, as Python lists for fast single updates."""

    def __init__(self, instance: Instance, assignment: VmSequenceAssignment) -> None:
        requests = instance.request_arrays
        self.vm: list[int] = assignment.sequence_index.tolist()
        self.initial_vm: list[int] = requests.initial_vm_index.tolist()
        self.size: list[list[int]] = instance.integer_sizes.size.tolist()
        self.eligibility_class: list[int] = requests.eligibility_class.tolist()
        self.vm_type: list[int] = assignment.type.tolist()
        self.is_eligible: list[list[bool]] = instance.types.is_eligible.tolist()
        free = instance.integer_sizes.capacity[assignment.type]
        np.subtract.at(free, assignment.sequence_index, instance.integer_sizes.size)
        self.free: list[list[int]] = free.tolist()
        self.groups = list_groups_by_request(instance, np.arange(len(requests)))
        self.group_counter = GroupCounter(instance)
        self.members: list[set[int]] = [set() for _ in assignment.type]
        for request, vm in enumerate(self.vm):
            self.members[vm].add(request)
            self.group_counter.add_member(self.groups[request], vm)

    def try_return_tenant(self, request: int, may_empty_vms: bool) -> bool:
        source = self.vm[request]
        target = self.initial_vm[request]
        if source == target or not self.members[target]:
            return False
        min_evicted_count = 0 if may_empty_vms or len(self.members[source]) > 1 else 1
        for evicted in islice(self._list_evictions(target, source), min_evicted_count, MAX_EXCHANGES):
            if self._can_exchange(target, (request,), evicted) and self._can_exchange(source, evicted, (request,)):
                self._move_request(request, target)
                for other in evicted:
                    self._move_request(other, source)
                return True
        return False

    def _list_evictions(self, target: int, source: int) -> Iterator[tuple[int, ...]]:
        yield ()
        moved = [request for request in self.members[target] if self.initial_vm[request] != target]
        moved.sort(key=lambda request: (self.initial_vm[request] != source, request))
        yield from combinations(moved, 1)
        yield from combinations(moved, 2)

    def _can_exchange(self, vm: int, added: tuple[int, ...], removed: tuple[int, ...]) -> bool:
        for resource, free in enumerate(self.free[vm]):
            released = sum(self.size[request][resource] for request in removed)
            if sum(self.size[request][resource] for request in added) > free + released:
                return False
        is_eligible = self.is_eligible[self.vm_type[vm]]
        if not all(is_eligible[self.eligibility_class[request]] for request in added):
            return False
        added_groups = [group for request in added for group in self.groups[request]]
        removed_groups = [group for request in removed for group in self.groups[request]]
        return not added_groups or self.group_counter.can_exchange(vm, added_groups, removed_groups)

    def _move_request(self, request: int, target: int) -> None:
        source = self.vm[request]
        self.members[source].remove(request)
        self.members[target].add(request)
        self.group_counter.remove_member(self.groups[request], source)
        self.group_counter.add_member(self.groups[request], target)
        self.vm[request] = target
        for resource, size in enumerate(self.size[request]):
            self.free[source][resource] += size
            self.free[target][resource] -= size
