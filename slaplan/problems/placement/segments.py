"""Segments: the time intervals into which requests are split, so that each lies on one VM."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, bisect_ranges, concatenate_ranges
from slaplan.problems.placement.primitives import NO_VM, SECONDS_PER_HOUR, MoveTiming, RequestArrays
from slaplan.problems.placement.settings import Kind

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance


@dataclass(frozen=True, eq=False)
class Segments:
    """Segments in order of tenant and start. Each array is (segments,), and times are ticks."""

    request_arrays: RequestArrays
    request_index: Ints
    start: Floats
    end: Floats

    def __len__(self) -> int:
        """Return the number of segments."""
        return len(self.request_index)

    @classmethod
    def from_requests(cls, requests: RequestArrays) -> Segments:
        """Return one segment for each request."""
        return cls(requests, np.arange(len(requests)), requests.start, requests.end)

    @classmethod
    def split_at_move_times(cls, instance: Instance) -> Segments:
        """Return the requests split at every instant at which they may move."""
        requests = instance.request_arrays
        if instance.move_timing is not MoveTiming.ANY_INSTANT:
            return cls.from_requests(requests)
        instants = instance.instants
        request, instant = concatenate_ranges(instance.timeline.first, _count_segments_per_request(instance))
        end = np.where(instance.is_movable[request], instants[instant + 1], requests.end[request])
        return cls(requests, request, instants[instant], end)

    @classmethod
    def from_stays(cls, requests: RequestArrays, tenant: Ints, start: Floats, end: Floats) -> tuple[Segments, Ints]:
        """Return the intersections of the sorted stays with their tenants' requests, and each one's stay index."""
        low = requests.tenant_offsets[tenant]
        high = requests.tenant_offsets[tenant + 1]
        first = bisect_ranges(requests.end, low, high, start, right=True)
        after = bisect_ranges(requests.start, first, high, end, right=False)
        stay, request = concatenate_ranges(first, after - first)
        segment_start = np.maximum(start.take(stay), requests.start.take(request))
        segment_end = np.minimum(end.take(stay), requests.end.take(request))
        return cls(requests, request, segment_start, segment_end), stay

    @property
    def continues_previous(self) -> Bools:
        """Whether the previous segment is the same tenant's and ends at this one's start."""
        tenant = self.request_arrays.tenant.take(self.request_index)
        return np.append(False, (tenant[1:] == tenant[:-1]) & (self.start[1:] == self.end[:-1]))[: len(self)]

    @property
    def starts_request(self) -> Bools:
        """Whether the segment is the first of its request."""
        return self.start == self.request_arrays.start.take(self.request_index)

    @property
    def initial_vm_index(self) -> Ints:
        """The tenant's VM in the initial fleet just before the segment, or NO_VM."""
        return np.where(self.starts_request, self.request_arrays.initial_vm_index.take(self.request_index), NO_VM)

    @property
    def kind(self) -> Ints:
        """The `Kind` of the request for its first segment, and MOVE for the others."""
        return np.where(self.starts_request, self.request_arrays.kind.take(self.request_index), Kind.MOVE)

    @property
    def transfer_seconds(self) -> Floats:
        """The duration of a move at the segment's start."""
        return np.where(
            self.starts_request,
            self.request_arrays.start_transfer_seconds.take(self.request_index),
            self.request_arrays.transfer_seconds.take(self.request_index),
        )

    def compute_start_costs(
        self, instance: Instance, vm_type: Ints, launch: Floats, new: Bools, moved: bool
    ) -> tuple[Floats, Bools]:
        """Return the cost of starting each segment on a VM, and whether that start is a violation.

        The VM has `vm_type` and `launch`, and `new` is False for a VM of the initial fleet.
        `moved` says whether the tenants come from another VM.
        """
        penalty, transfer_rent, is_violation = self.compute_start_cost_parts(instance, vm_type, launch, new, moved)
        return (penalty + transfer_rent + instance.start_costs.move_fee if moved else penalty), is_violation

    def compute_start_cost_parts(
        self, instance: Instance, vm_type: Ints, launch: Floats, new: Bools, moved: bool
    ) -> tuple[Floats, Floats | float, Bools]:
        """Return the penalty, the rent during the transfer and the violation mask of `compute_start_costs`."""
        kind = self.kind
        compute_penalty = instance.start_costs.compute_penalty
        age_seconds = (self.start - launch) * instance.clock.seconds_per_tick
        boot_wait = np.where(new, (instance.types.boot_seconds[vm_type] - age_seconds).clip(0), 0.0)
        if not moved:
            penalty, is_violation = compute_penalty(kind, np.where(kind != Kind.MOVE, boot_wait, 0.0))
            return penalty, 0.0, is_violation
        transfer_seconds = self.transfer_seconds
        penalty, is_violation = compute_penalty(kind, boot_wait + transfer_seconds)
        if instance.lifetime.allows_prelaunch:
            return penalty, 0.0, is_violation
        transfer_rent = instance.types.price[vm_type] * transfer_seconds / SECONDS_PER_HOUR
        return penalty, np.where(new & (age_seconds == 0), transfer_rent, 0.0), is_violation

    def take(self, indices: Ints) -> Segments:
        """Return the segments at `indices`."""
        return Segments(self.request_arrays, self.request_index[indices], self.start[indices], self.end[indices])


def count_split_segments(instance: Instance) -> int:
    """Return the length of `Segments.split_at_move_times(instance)` without building it."""
    if instance.move_timing is not MoveTiming.ANY_INSTANT:
        return len(instance.request_arrays)
    return int(_count_segments_per_request(instance).sum())


def _count_segments_per_request(instance: Instance) -> Ints:
    return np.where(instance.is_movable, instance.timeline.after - instance.timeline.first, 1)
