"""Load and prices as step functions of time."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats, Ints, concatenate_ranges

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Timeline:
    """Segments of time, in each of which the load and every price are constant."""

    edges: Floats  # (segments + 1,) seconds
    load: Floats  # (segments,) operations per second
    prices: Floats  # (segments, types) per hour
    error: Floats | None = None  # (segments,) a forecast's expected mean absolute error

    @classmethod
    def from_fixed_prices(cls, edges: Floats, load: Floats, prices: Floats, error: Floats | None = None) -> "Timeline":
        """Build a timeline whose (types,) prices are constant, and stored only once."""
        return cls(edges, load, np.broadcast_to(prices, (len(load), len(prices))), error)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle constant prices once, instead of once for each segment."""
        if self.has_fixed_prices:
            return Timeline.from_fixed_prices, (self.edges, self.load, self.prices[0], self.error)
        return Timeline, (self.edges, self.load, self.prices, self.error)

    @cached_property
    def has_fixed_prices(self) -> bool:
        """Whether all segments have the same prices."""
        return self.prices.strides[0] == 0 or bool((self.prices == self.prices[0]).all())

    @cached_property
    def price_timeline(self) -> "Timeline":
        """The timeline without load, with one segment for each period of constant prices."""
        starts = np.zeros(1, dtype=np.int64)
        if not self.has_fixed_prices:
            starts = np.append(0, np.flatnonzero((self.prices[1:] != self.prices[:-1]).any(axis=1)) + 1)
        return Timeline(np.append(self.edges[starts], self.end), np.zeros(len(starts)), self.prices[starts])

    @property
    def end(self) -> float:
        """The end of the last segment, in seconds."""
        return float(self.edges[-1])

    @property
    def seconds(self) -> Floats:
        """The duration of each segment."""
        return np.diff(self.edges)

    def find_segments(self, times: Floats) -> Ints:
        """Return the index of the segment that contains each time, clipped to the first and last segment."""
        return self.edges[1:-1].searchsorted(times, side="right")

    def get_prices(self, time: float) -> Floats:
        """Return the (types,) prices per hour at `time`."""
        return self.prices[self.find_segments(np.array(time))]

    def slice_time(self, start: float, end: float) -> "Timeline":
        """Return the part from `start` to `end` seconds, shifted so that `start` is time 0."""
        first = int(self.edges[1:-1].searchsorted(start, side="right"))
        part = self.slice_segments(first, max(first, int(self.edges[1:-1].searchsorted(end))) + 1)
        return Timeline(np.minimum(np.maximum(part.edges, start), end) - start, part.load, part.prices, part.error)

    def slice_segments(self, first: int, stop: int) -> "Timeline":
        """Return the segments in `range(first, stop)`, with their times unchanged."""
        error = None if self.error is None else self.error[first:stop]
        return Timeline(self.edges[first : stop + 1], self.load[first:stop], self.prices[first:stop], error)

    def fit_duration(self, seconds: float) -> "Timeline":
        """Return the timeline truncated to `seconds`, or extended to it by holding the last load."""
        return self.slice_time(0.0, seconds) if self.end >= seconds else self.append_segment(self.load[-1], seconds)

    def append_segment(self, load: float, until: float) -> "Timeline":
        """Return the timeline with one more segment, which keeps the last prices and error."""
        return Timeline(
            np.concatenate([self.edges, [until]]),
            np.concatenate([self.load, [load]]),
            np.concatenate([self.prices, self.prices[-1:]]),
            None if self.error is None else np.concatenate([self.error, self.error[-1:]]),
        )

    def intersect_intervals(self, start: Floats, end: Floats) -> tuple[Ints, Ints, Floats]:
        """Return the interval index, segment index and seconds of each overlap of an interval and a segment."""
        first = self.find_segments(start)
        interval, segment = concatenate_ranges(first, np.maximum(self.find_segments(end) - first, 0) + 1)
        overlap_seconds = np.minimum(end[interval], self.edges[segment + 1]) - np.maximum(
            start[interval], self.edges[segment]
        )
        return interval, segment, np.maximum(overlap_seconds, 0.0)

    def build_duration_matrix(self, start: Floats, end: Floats) -> "csr_array":
        """Return the sparse (intervals, segments) seconds that each interval spends in each segment.

        Its product with (segments, ...) rates integrates them, without the cancellation of running totals.
        """
        from scipy.sparse import csr_array

        interval, segment, seconds = self.intersect_intervals(start, end)
        row_starts = interval.searchsorted(np.arange(len(start) + 1))
        return csr_array((seconds, segment, row_starts), shape=(len(start), len(self.load)))

    def compute_mean_loads(self, edges: Floats) -> Floats:
        """Return the mean load between consecutive `edges`. No later load affects a mean, even by rounding."""
        interval, segment, seconds = self.intersect_intervals(edges[:-1], edges[1:])
        return np.bincount(interval, seconds * self.load[segment], len(edges) - 1) / np.diff(edges)
