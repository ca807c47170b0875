"""A region is a subset of a plan's VM sequences that can be improved independently of the others."""

import math
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints, sort_by_group_and_time
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import compute_vm_lifetimes
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

SEQUENCES_PER_REGION = 16
SEQUENCES_PER_FLEET_REGION = 500  # where all VMs of the initial fleet compete for a budget of moves
CONCURRENT_PROBABILITY = 0.6  # of sizing regions by the peak number of VMs instead of the total
SHUFFLED_FRACTION = 0.1  # of the sequences, which join a random region


@dataclass(frozen=True)
class Region:
    """Segments on sequences that are indexed from 0. It holds only arrays, so it is cheap to send to a process."""

    request_index: Ints  # (segments,) in order of tenant and start
    start: Floats  # (segments,)
    end: Floats  # (segments,)
    sequence_index: Ints  # (segments,)
    type: Ints  # (sequences,)
    initial_vm_index: Ints  # (sequences,) the VM of the initial fleet that begins the sequence, or -1

    @property
    def segment_count(self) -> int:
        """The number of segments."""
        return len(self.request_index)

    def get_segments(self, instance: Instance) -> Segments:
        """Return the region's segments."""
        return Segments(instance.request_arrays, self.request_index, self.start, self.end)


def draw_region_indices(
    instance: Instance, assignment: VmSequenceAssignment, peak_vms: int, stream_count: int, rng: np.random.Generator
) -> Ints:
    """Return a random region for each sequence, or -1 if it is unused. Similar lifetimes tend to share a region."""
    start, end = compute_vm_lifetimes(instance, assignment.segments, assignment.sequence_index, len(assignment.type))
    used = np.flatnonzero(np.isfinite(start))
    is_concurrent = rng.random() < CONCURRENT_PROBABILITY and len(used) > 2 * peak_vms
    has_move_budget = len(instance.initial_fleet) > 0 and instance.budgets.max_moves is not None
    region_size = SEQUENCES_PER_FLEET_REGION if has_move_budget else SEQUENCES_PER_REGION
    target_count = (peak_vms if is_concurrent else len(used)) / region_size
    region_count = 1 if peak_vms < 1.5 * region_size else stream_count * max(round(target_count / stream_count), 1)

    lifetimes = np.column_stack([start, np.maximum(end, start)])[used]
    shuffled_fraction = 1 if is_concurrent and region_count == stream_count else SHUFFLED_FRACTION
    shuffled = np.flatnonzero(rng.random(len(used)) < shuffled_fraction)
    lifetimes[shuffled] = lifetimes[rng.permutation(shuffled)]
    # The sequences are cut into bands by their noisy start rank, and each band into regions by the end rank.
    ranks = np.argsort(np.lexsort((rng.random((2, len(used))), lifetimes.T))) / len(used)
    start_rank, end_rank = ranks + rng.normal(0, 0.3 / math.sqrt(region_count), ranks.shape)
    band_count = max(1, round(region_count ** rng.uniform(0, 0.7)))
    band = np.argsort(np.argsort(start_rank)) * band_count // len(used)
    region_index = np.full(len(start), -1)
    region_index[used[np.lexsort((end_rank, band))]] = np.arange(len(used)) * region_count // len(used)
    return region_index


def split_into_regions(instance: Instance, assignment: VmSequenceAssignment, region_index: Ints) -> list[Region]:
    """Split `assignment` by each sequence's `region_index`. A sequence with the index -1 is omitted."""
    segments = assignment.segments
    region_count = region_index.max() + 1
    sequence_lists = _list_members(region_index, region_count)
    segment_lists = _list_members(region_index[assignment.sequence_index], region_count)
    return [
        Region(
            request_index=segments.request_index[members],
            start=segments.start[members],
            end=segments.end[members],
            sequence_index=np.searchsorted(sequences, assignment.sequence_index[members]),
            type=assignment.type[sequences],
            initial_vm_index=np.where(sequences < len(instance.initial_fleet), sequences, -1),
        )
        for sequences, members in zip(sequence_lists, segment_lists, strict=True)
    ]


def merge_regions(instance: Instance, regions: list[Region]) -> VmSequenceAssignment:
    """Join regions that together cover every request."""
    request_index = np.concatenate([region.request_index for region in regions])
    start = np.concatenate([region.start for region in regions])
    end = np.concatenate([region.end for region in regions])
    vm_type = np.concatenate([region.type for region in regions])
    initial_vm = np.concatenate([region.initial_vm_index for region in regions])
    offsets = np.cumsum([0, *(len(region.type) for region in regions)])[:-1]
    sequence = np.concatenate([region.sequence_index + offset for region, offset in zip(regions, offsets, strict=True)])
    is_new = initial_vm < 0
    new_index = np.where(is_new, len(instance.initial_fleet) + np.cumsum(is_new) - 1, initial_vm)
    order = sort_by_group_and_time(instance.request_arrays.tenant[request_index], start)[0]
    segments = Segments(instance.request_arrays, request_index[order], start[order], end[order])
    types = np.append(instance.initial_fleet.type, vm_type[is_new])
    return VmSequenceAssignment(segments, new_index[sequence[order]], types)


def _list_members(region_index: Ints, region_count: int) -> list[Ints]:
    """Return the ascending positions of each value from 0 to `region_count` - 1 in `region_index`."""
    order = np.argsort(region_index, kind="stable")
    return np.split(order, np.searchsorted(region_index[order], np.arange(region_count)))[1:]
