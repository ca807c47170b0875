"""Prepares the segments for the flow network: classes of identical segments, their order and their occupancy bits."""

import numpy as np

from slaplan.core.arrays import Floats, Ints, concatenate_ranges
from slaplan.formulations.placement.flow.states import WORD_BITS
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.segments import Segments


class SegmentClasses:
    """The segments of an instance with their attributes. Each array is (segments,) unless it is marked otherwise."""

    def __init__(self, instance: Instance) -> None:
        segments = Segments.split_at_move_times(instance)
        self.segments = segments
        self.start_instant = np.searchsorted(instance.instants, segments.start)
        self.end_instant = np.searchsorted(instance.instants, segments.end)
        self.size = instance.integer_sizes.size[segments.request_index]  # (segments, resources)
        self.normalized_size = instance.normalized_size[segments.request_index]
        self.fits = instance.fits[segments.request_index]  # (segments, types)
        self.groups = np.sort(instance.request_arrays.groups[segments.request_index], axis=1)
        self.kind = segments.kind
        self.transfer_seconds = segments.transfer_seconds
        self.initial_vm = segments.initial_vm_index
        self.continues = segments.continues_previous
        self.has_origin = self.continues | (self.initial_vm >= 0)  # its tenant is on a VM just before it
        self.has_successor = np.roll(self.continues, -1)

        # Segments are identical if they agree in every primitive. One that can be part of a move is unique.
        identity = np.where(self.has_origin | self.has_successor, np.arange(len(segments)), -1)
        keys = np.column_stack(
            [self.start_instant, -self.normalized_size, self.end_instant, self.size, self.groups, identity, self.fits]
        )
        _, example, self.segment_class, class_size = np.unique(
            keys, axis=0, return_index=True, return_inverse=True, return_counts=True
        )
        size = self.size[example]
        max_capacity = instance.integer_sizes.capacity.max(axis=0)
        max_per_vm = np.where(size > 0, max_capacity // size.clip(1), len(segments)).min(axis=1)
        positions = concatenate_ranges(np.cumsum(class_size) - class_size, np.minimum(class_size, max_per_vm))[1]
        # The segments that get arcs, in order of start: as many of each class as fit on one VM.
        self.order = np.argsort(self.segment_class, kind="stable")[positions]
        ordered_class = self.segment_class[self.order]
        self.copy_index = np.zeros(len(segments), dtype=np.int64)
        self.copy_index[self.order] = np.arange(len(self.order)) - np.searchsorted(ordered_class, ordered_class)

    def allocate_bits(self) -> Ints:
        """Return each ordered segment's occupancy bit. A contract keeps its bit, which is reused after its end."""
        bit = np.full(len(self.segments), -1)
        release_instants: list[int] = []  # by bit
        for segment in self.order.tolist():
            if self.continues[segment]:
                bit[segment] = bit[segment - 1]
            else:
                start = self.start_instant[segment]
                free_bits = (index for index, instant in enumerate(release_instants) if instant < start)
                bit[segment] = next(free_bits, len(release_instants))
                if bit[segment] == len(release_instants):
                    release_instants.append(0)
            release_instants[bit[segment]] = self.end_instant[segment]
        return bit

    def list_earlier_members(self, segment: int, group: int) -> Ints:
        """Return the members of `group` that precede `segment` in the order and are still active at its start."""
        earlier = self.order[: np.flatnonzero(self.order == segment)[0]]
        is_member = (self.groups[earlier] == group).any(axis=1)
        return earlier[is_member & (self.end_instant[earlier] > self.start_instant[segment])]

    def compute_pair_weights(self, bit: Ints, word_count: int) -> Floats:
        """Return (classes, bits) the branching priority of each pair: the product of the two segments' volumes."""
        order = self.order
        volume = self.normalized_size * (self.segments.end - self.segments.start)
        volume = volume / (volume.max() or 1.0) + 1e-3
        weights = np.full((self.segment_class.max() + 1, WORD_BITS * word_count), 1e-9)
        for segment in order.tolist():
            start = self.start_instant[segment]
            active = order[(self.start_instant[order] <= start) & (start < self.end_instant[order])]
            weights[self.segment_class[segment], bit[active]] = volume[segment] * volume[active]
        return weights
