"""A construction for very large instances that has no Python loop over the requests.

Contracts with similar starts and ends form a time bucket, and are packed there at their peak size as if they all ran
at once. A bucket gets slightly too few VMs, so that they fill up, and the overflow goes to the next pass.
"""

import math
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Floats, Ints, concatenate_ranges, mark_run_starts, sort_by_group_and_time
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.construction.type_selection import draw_balanced_types, select_cheapest_types
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES, PLAN_WIDE_LIMITS, can_replace_initial_fleet
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_GROUP
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

# Group limits are enforced conservatively: a VM gets at most one member of a group, whatever the limit.
SUPPORTED_FEATURES = LOCAL_FEATURES
RELAXED_FEATURES = PLAN_WIDE_LIMITS

PASS_COUNT = 8
CAPACITY_RATIO = 0.95  # of a pass's total capacity to its load
VMS_PER_BUCKET = 12
CANDIDATE_COUNTS = (8, 8, 24)  # the VMs of its bucket that a contract samples, in each attempt
CANDIDATE_STRIDE = 7919  # a prime, so that the sampled VMs are distinct
MAX_BATCH_COUNT = 200
GROUP_HASH_BITS = 63
UNASSIGNED = -1


def is_applicable(instance: Instance) -> bool:
    """Return whether the construction, which uses no VM of the initial fleet, can run on `instance`."""
    return can_replace_initial_fleet(instance) and instance.uses_only(SUPPORTED_FEATURES | RELAXED_FEATURES)


def construct_vectorized_packing(instance: Instance, budget: Budget) -> VmSequenceAssignment:
    """Pack all requests on new VMs. A contract that is unassigned at the deadline gets a dedicated VM."""
    contracts, contract_index = _merge_contracts(instance)
    rng = np.random.default_rng(budget.seed)
    unassigned = np.arange(len(contracts.request_arrays))
    sequence_index = np.empty(len(unassigned), dtype=np.int64)
    sequence_type = instance.initial_fleet.type
    for _ in range(PASS_COUNT):
        if not len(unassigned) or budget.expired:
            break
        selected_type = draw_balanced_types(contracts, unassigned, rng)
        for vm_type in np.unique(selected_type).tolist():
            members = unassigned[selected_type == vm_type]
            vm = _pack_on_type(contracts, members, vm_type, rng, budget)
            sequence_index[members] = np.where(vm == UNASSIGNED, UNASSIGNED, len(sequence_type) + vm)
            sequence_type = np.append(sequence_type, np.full(vm.max() + 1, vm_type))
        unassigned = unassigned[sequence_index[unassigned] == UNASSIGNED]
    sequence_index[unassigned] = len(sequence_type) + np.arange(len(unassigned))
    sequence_type = np.append(sequence_type, select_cheapest_types(instance, contracts.fits[unassigned]))
    segments = Segments.from_requests(instance.request_arrays)
    return VmSequenceAssignment(segments, sequence_index[contract_index], sequence_type)


def _merge_contracts(instance: Instance) -> tuple[Instance, Ints]:
    """Return an instance with one request of the peak size for each contract, and each request's index in it.

    A contract stays split into its requests if no single type can host all of them.
    """
    requests = instance.request_arrays
    is_first = ~requests.continues
    if is_first.all():
        return instance, np.arange(len(requests))
    has_common_type = np.asarray(np.logical_and.reduceat(instance.fits, np.flatnonzero(is_first)).any(axis=1))
    is_first |= ~has_common_type[np.cumsum(is_first) - 1]
    first = np.flatnonzero(is_first)
    peak_size = np.maximum.reduceat(requests.size, first)
    merged = replace(requests.take(first), end=requests.end[np.roll(is_first, -1)], size=peak_size)
    contracts = replace(instance, request_arrays=merged).with_eligibility(np.logical_and.reduceat(instance.fits, first))
    return contracts, np.cumsum(is_first) - 1


def _pack_on_type(instance: Instance, requests: Ints, vm_type: int, rng: np.random.Generator, budget: Budget) -> Ints:
    """Return the index of each request's VM of `vm_type`, or UNASSIGNED."""
    arrays = instance.request_arrays
    fraction = arrays.size[requests] / instance.capacity_with_tolerance[vm_type].clip(1e-200)
    size = fraction.sum(axis=1) + 1e-9
    total_vms = CAPACITY_RATIO * fraction.sum(axis=0).max()
    bucket = _assign_time_buckets(arrays.start[requests], arrays.end[requests], total_vms / VMS_PER_BUCKET)
    cumulative_vms = np.rint(np.cumsum(np.bincount(bucket, size)) / size.sum() * max(total_vms, 1))
    vm_count = np.diff(cumulative_vms, prepend=0).astype(int)  # (buckets,)
    first_vm = np.cumsum(vm_count) - vm_count
    pool = _VmPool(instance, vm_type, vm_count.sum())

    # The buckets are interleaved, each in descending order of size.
    order = sort_by_group_and_time(bucket, -size)[0]
    bucket_size = np.bincount(bucket)
    rank = concatenate_ranges(np.zeros(len(vm_count), dtype=np.int64), bucket_size)[1]
    order = order[np.argsort(rank / bucket_size[bucket[order]], kind="stable")]
    order = order[vm_count[bucket[order]] > 0]
    vm = np.full(len(requests), UNASSIGNED)
    for batch in np.array_split(order, min(3 * len(order) // max(vm_count.sum(), 1) + 1, MAX_BATCH_COUNT)):
        for candidate_count in CANDIDATE_COUNTS:
            batch = batch[vm[batch] == UNASSIGNED]
            if len(batch) and not budget.expired:
                offset = rng.integers(2**30, size=len(batch)) + np.arange(candidate_count)[:, None] * CANDIDATE_STRIDE
                candidates = first_vm[bucket[batch]] + offset % vm_count[bucket[batch]]
                vm[batch] = pool.assign_batch(requests[batch], candidates)
    return vm


def _assign_time_buckets(start: Floats, end: Floats, target_count: float) -> Ints:
    """Return indices of about `target_count` buckets of equal size: bands by start, each divided by end."""
    count = len(start)
    start_deviation = start.std()
    end_deviation = end.std()
    bucket = np.zeros(count, dtype=np.int64)
    if target_count < 2 or not (start_deviation or end_deviation):
        return bucket
    target_count = min(target_count, count)
    ideal_band_count = math.sqrt(target_count * start_deviation / end_deviation) if end_deviation else target_count
    band_count = round(np.clip(ideal_band_count, 1, target_count))
    position = np.arange(count)
    band = np.empty(count, dtype=np.int64)
    band[sort_by_group_and_time(np.zeros_like(position), start)[0]] = position * band_count // count
    bucket[sort_by_group_and_time(band, end)[0]] = position * (band_count * int(target_count / band_count)) // count
    return bucket


class _VmPool:
    """VMs of one type. A request selects the candidate with the largest dot product of size and free capacity."""

    def __init__(self, instance: Instance, vm_type: int, vm_count: int) -> None:
        self.instance = instance
        self.capacity = instance.integer_sizes.capacity[vm_type]
        self.free = np.repeat(self.capacity[:, None], vm_count, axis=1)  # (resources, vms)
        self.group_bits = np.zeros(vm_count, dtype=np.int64)  # a Bloom filter of the groups on each VM

    def assign_batch(self, requests: Ints, candidates: Ints) -> Ints:
        """Assign each request to one of its `candidates`, (candidates, requests), and return its VM or UNASSIGNED."""
        sizes = self.instance.integer_sizes.size[requests].T
        groups = self.instance.request_arrays.groups[requests]
        group_bits = np.bitwise_or.reduce(np.where(groups == NO_GROUP, 0, 1 << groups % GROUP_HASH_BITS), axis=1)
        is_feasible = self.group_bits.take(candidates) & group_bits == 0
        score = np.zeros(candidates.shape)
        for size, free, capacity in zip(sizes, self.free, self.capacity.clip(1), strict=True):
            candidate_free = free.take(candidates)
            is_feasible &= candidate_free >= size
            score += candidate_free / capacity * (size / capacity)
        best = (np.where(is_feasible, score, -1).argmax(axis=0), np.arange(len(requests)))
        vm = np.where(is_feasible[best], candidates[best], UNASSIGNED)

        # The requests that selected the same VM are admitted in order while they fit, with one group member at most.
        queue = np.flatnonzero(vm != UNASSIGNED)
        queue = queue[np.argsort(vm[queue], kind="stable")]
        queue_head = np.maximum.accumulate(np.where(mark_run_starts(vm[queue]), np.arange(len(queue)), 0))
        has_group = group_bits[queue] != 0
        demand = np.vstack([sizes[:, queue], has_group])
        cumulative = demand.cumsum(axis=1)
        cumulative -= (cumulative - demand)[:, queue_head]
        is_admitted = (cumulative[:-1] <= self.free[:, vm[queue]]).all(axis=0) & ((cumulative[-1] <= 1) | ~has_group)
        vm[queue[~is_admitted]] = UNASSIGNED
        admitted = queue[is_admitted]
        for size, free in zip(sizes, self.free, strict=True):
            np.subtract.at(free, vm[admitted], size[admitted])
        np.bitwise_or.at(self.group_bits, vm[admitted], group_bits[admitted])
        return vm
