"""The slots of the MILP: the VMs that an optimal plan may use, identified by first segment, type and launch time.

This representative formulation makes every wait for a boot a constant, and has no symmetric copies of a VM.
Interchangeable replicas are one segment with a count. It represents that many ordered copies of each slot.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import FailureScope, Feature
from slaplan.problems.placement.segments import Segments, count_split_segments

MAX_SEGMENTS = 1500
MAX_REPLICA_SEGMENTS = 100_000  # before interchangeable replicas are merged
MAX_COEFFICIENTS = 2_000_000
MAX_CAPACITY_COEFFICIENT = 1e5


@dataclass(frozen=True)
class Slots:
    """The segments and the slots that can host them. The VMs of the initial fleet are the first slots."""

    segments: Segments  # one for each set of interchangeable replicas
    count: Ints  # (segments,) the number of those replicas
    replica_segments: Segments  # the segments of all replicas
    merged_index: Ints  # (replica segments,) the index in `segments`
    first_slice: Ints  # (segments,)
    last_slice: Ints  # (segments,)
    rank: Ints  # (segments,) the position in order of start, and then of descending size
    representative: Ints  # (slots,) the slot's segment of lowest rank, or -1 for an initial VM
    type: Ints  # (slots,)
    launch: Floats  # (slots,) ticks
    launch_slice: Ints  # (slots,) the first slice in which the slot has a variable
    can_host: Bools  # (segments, slots)
    can_back_up: Bools  # (segments, slots)

    def __len__(self) -> int:
        """Return the number of slots."""
        return len(self.type)


def build_slots(instance: Instance) -> Slots:
    """Enumerate the slots of `instance`."""
    replica_segments = Segments.split_at_move_times(instance)
    segments, count, merged_index = _merge_replicas(instance, replica_segments)
    fleet_size = len(instance.initial_fleet)
    first_slice, last_slice, rank = _locate_segments(instance, segments)
    fits = instance.fits[segments.request_index]
    needs_backup = instance.request_arrays.needs_backup[segments.request_index]
    fits_backup = instance.after_failure.fits[segments.request_index] & needs_backup[:, None]
    representative, vm_type = np.nonzero(fits | fits_backup)
    launch = segments.start[representative]
    if instance.lifetime.allows_prelaunch:
        pairs = zip(representative.tolist(), vm_type.tolist(), strict=True)
        launch_times = [_list_launch_times(instance, segments, rank, *pair) for pair in pairs]
        counts = [len(times) for times in launch_times]
        representative = np.repeat(representative, counts)
        vm_type = np.repeat(vm_type, counts)
        launch = np.concatenate(launch_times)
    copy_count = (count * (1 + needs_backup))[representative]  # A segment may also represent its backup VM.
    representative = np.repeat(representative, copy_count)
    vm_type = np.repeat(vm_type, copy_count)
    launch = np.repeat(launch, copy_count)
    representative = np.append(np.full(fleet_size, -1), representative)
    vm_type = np.append(instance.initial_fleet.type, vm_type)
    is_initial = representative < 0
    is_in_order = (rank[:, None] >= rank[representative]) | is_initial
    return Slots(
        segments=segments,
        count=count,
        replica_segments=replica_segments,
        merged_index=merged_index,
        first_slice=first_slice,
        last_slice=last_slice,
        rank=rank,
        representative=representative,
        type=vm_type,
        launch=np.append(np.full(fleet_size, instance.first_instant), launch),
        launch_slice=np.where(is_initial, 0, first_slice[representative]),
        can_host=fits[:, vm_type] & is_in_order,
        can_back_up=fits_backup[:, vm_type] & is_in_order,
    )


def scale_sizes(instance: Instance, slots: Slots) -> tuple[list[list[float]], list[list[float]]]:
    """Return the sizes by resource and segment, and the capacities by slot and resource.

    They are integers where they are small, because both solvers are then exact.
    """
    integer_sizes = instance.integer_sizes
    scale = np.minimum(1.0, MAX_CAPACITY_COEFFICIENT / integer_sizes.capacity.max(axis=0).clip(1))
    sizes = (integer_sizes.size[slots.segments.request_index] * scale).T.tolist()
    return sizes, (integer_sizes.capacity * scale)[slots.type].tolist()


def count_pieces(instance: Instance) -> int:
    """Return the number of the MILP's segments, in which interchangeable replicas count once."""
    segment_count = count_split_segments(instance)
    if instance.request_arrays.replica_set.max() < 0 or segment_count > MAX_REPLICA_SEGMENTS:
        return segment_count
    return len(_merge_replicas(instance, Segments.split_at_move_times(instance))[0])


def _merge_replicas(instance: Instance, segments: Segments) -> tuple[Segments, Ints, Ints]:
    """Return one segment for each set of interchangeable ones, their counts, and each segment's index among them.

    Replicas are interchangeable if they have the same initial VM, and their contracts are one segment. In longer
    contracts, the identity of a replica determines which moves there are.
    """
    replica_set = instance.request_arrays.replica_set[segments.request_index]
    is_whole_contract = ~segments.continues_previous & ~np.roll(segments.continues_previous, -1)
    own_key = -1 - np.arange(len(segments))
    shared_key = replica_set * (len(instance.initial_fleet) + 1) + segments.initial_vm_index + 1
    merged_index = pd.factorize(np.where(is_whole_contract & (replica_set >= 0), shared_key, own_key))[0]
    _, first_index, count = np.unique(merged_index, return_index=True, return_counts=True)
    return segments.take(first_index), count, merged_index


def estimate_coefficient_count(instance: Instance) -> float:
    """Estimate the number of nonzeros of the MILP. It is infinite above `MAX_SEGMENTS`, where counting is slow."""
    if count_pieces(instance) > MAX_SEGMENTS:
        return np.inf
    segments, count, _ = _merge_replicas(instance, Segments.split_at_move_times(instance))
    first_slice, last_slice, rank = _locate_segments(instance, segments)
    order = np.argsort(-rank)
    fits = instance.fits[segments.request_index[order]]
    rows_per_slice = len(instance.resources) + (0 if instance.lifetime.allows_idle else 1)
    per_assignment = (last_slice - first_slice + 1) * rows_per_slice + 5
    remaining_slices = (len(instance.instants) - first_slice[order])[:, None]
    per_slot = np.cumsum(np.where(fits, per_assignment[order, None], 0), axis=0) + 3 * remaining_slices
    launch_time_count = np.ones(fits.shape)  # (segments, types)
    if instance.lifetime.allows_prelaunch:  # There are two for each segment that starts during the boot.
        sorted_starts = np.sort(segments.start)
        start = segments.start[order, None]
        boot_end = start + instance.types.boot_seconds / instance.clock.seconds_per_tick
        launch_time_count += 2 * (np.searchsorted(sorted_starts, boot_end) - np.searchsorted(sorted_starts, start))
    slot_count = launch_time_count * count[order, None]
    initial_count = per_slot[-1, instance.initial_fleet.type].sum()
    if Feature.BACKUPS not in instance.features:
        return float((per_slot * slot_count)[fits].sum() + initial_count)
    # There are twice the slots, and each failure repeats their constraints.
    failure_count = 2 * slot_count[fits].sum() + len(instance.initial_fleet)
    if instance.failure_scope is FailureScope.ZONE:
        failure_count = instance.spread.zone_count
    return float((2 * (per_slot * slot_count)[fits].sum() + initial_count) * (1 + failure_count))


def _locate_segments(instance: Instance, segments: Segments) -> tuple[Ints, Ints, Ints]:
    """Return each segment's first slice, last slice and rank. Large representatives give a tighter relaxation."""
    first_slice = np.searchsorted(instance.instants, segments.start)
    last_slice = np.searchsorted(instance.instants, segments.end) - 1
    order = np.lexsort((-instance.normalized_size[segments.request_index], first_slice))
    return first_slice, last_slice, np.argsort(order)


def _list_launch_times(instance: Instance, segments: Segments, rank: Ints, representative: int, vm_type: int) -> Floats:
    """Return the breakpoints of the piecewise linear cost of an early launch, one of which is optimal."""
    boot_seconds = instance.types.boot_seconds[vm_type]
    start = segments.start[representative]
    starts_during_boot = (segments.start - start) * instance.clock.seconds_per_tick < boot_seconds
    may_wait = (rank >= rank[representative]) & starts_during_boot & instance.fits[segments.request_index, vm_type]
    waiting = segments.take(np.flatnonzero(may_wait))
    limit_seconds = instance.start_costs.limits[waiting.kind]
    # The longest wait without a penalty: (without a move and with one, segments).
    max_wait_seconds = np.array([limit_seconds, limit_seconds - waiting.transfer_seconds]).clip(0, boot_seconds)
    times = instance.clock.subtract_seconds(np.tile(waiting.start, 2), boot_seconds - max_wait_seconds.ravel())
    times = np.append(times[times < start], start)
    # The best launch can also be the instant at which another VM stops, which frees a quota or a committed spend.
    if instance.is_count_limited[vm_type] or instance.commitments is not None:
        instants = instance.instants
        times = np.append(times, instants[(times.min() < instants) & (instants < start)])
    return np.unique(times)
