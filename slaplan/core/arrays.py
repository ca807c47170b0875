"""Array types, and the sorting and sweeping that evaluators are built from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# These tell the reader the element type. NumPy's stubs lose it in most operations, so mypy is not asked to track it.
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]

BLOCK_SIZE = 1 << 15  # elements whose temporaries stay in the CPU cache
_MIN_TIME_SPAN = 1e-200  # keeps the scale of times finite


def sort_by_group_and_time(group: Ints, time: Floats) -> tuple[Ints, Ints, Floats]:
    """Return the stable order that sorts by group and then by finite time, and the sorted groups and times.

    Group, rounded time and position are packed into one integer, since sorting values is several times faster
    than `argsort` or `lexsort`. The few times that collide after rounding are then sorted exactly.
    """
    if not len(time):
        return np.empty(0, dtype=np.int64), group, time
    position_bits = len(time).bit_length()
    time_bits = min(63 - position_bits - int(group.max()).bit_length(), 50)
    earliest = time.min()
    scale = (2**time_bits - 1) / max(time.max() - earliest, _MIN_TIME_SPAN)
    keys = np.empty(len(time), dtype=np.int64)
    for offset in range(0, len(time), BLOCK_SIZE):
        block = slice(offset, offset + BLOCK_SIZE)
        part = ((time[block] - earliest) * scale).astype(np.int64) | group[block].astype(np.int64) << time_bits
        keys[block] = part << position_bits | np.arange(offset, offset + len(part))
    keys.sort()
    order = keys & (2**position_bits - 1)
    keys >>= position_bits
    time = time.take(order)
    colliding_keys = np.unique(keys[1:][(keys[1:] == keys[:-1]) & (time[1:] < time[:-1])])
    first = np.searchsorted(keys, colliding_keys)
    collision, indices = concatenate_ranges(first, np.searchsorted(keys, colliding_keys, "right") - first)
    resorted = indices[np.lexsort((time[indices], collision))]
    order[indices] = order[resorted]
    time[indices] = time[resorted]
    keys >>= time_bits
    return order, keys, time


def mark_run_starts(labels: NDArray) -> Bools:
    """Return a mask that is true at the first label, and where a label differs from the previous one."""
    is_start = np.ones(len(labels), dtype=bool)
    np.not_equal(labels[1:], labels[:-1], out=is_start[1:])
    return is_start


def rank_within_groups(group: Ints) -> Ints:
    """Return, for each element, the number of earlier elements with the same `group`."""
    order = np.argsort(group, kind="stable")
    rank = np.empty(len(group), dtype=np.int64)
    rank[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return rank


def concatenate_ranges(first: Ints, count: Ints) -> tuple[Ints, Ints]:
    """Concatenate `arange(first[i], first[i] + count[i])` for every i. Return the i of each entry, and the entries."""
    range_index = np.repeat(np.arange(len(count)), count)
    entries = (first - (np.cumsum(count) - count)).take(range_index)
    entries += np.arange(len(range_index))
    return range_index, entries


def bisect_ranges(values: Floats, low: Ints, high: Ints, targets: Floats, *, right: bool) -> Ints:
    """Return `searchsorted` of each `targets[i]` within the sorted slice `values[low[i]:high[i]]`."""
    indices = low.copy()
    last_index = len(values) - 1
    for step in 1 << np.arange(int((high - low).max(initial=0)).bit_length())[::-1]:
        # Most slices are short, so the long steps look only at the others.
        pending: Ints | slice = np.flatnonzero(high - low >= step) if step > 2 else slice(None)
        probe = indices[pending] + (step - 1)
        value = values.take(np.minimum(probe, last_index))
        is_before_target = value <= targets[pending] if right else value < targets[pending]
        # This is the evaluators' inner loop, where a branch-free product is faster than np.where.
        indices[pending] += step * ((probe < high[pending]) & is_before_target)
    return indices


@dataclass(frozen=True)
class SweepLine:
    """The starts and ends of half-open intervals, in order of group and time."""

    event: Ints  # (2n,) i for the start of interval i, n + i for its end
    group: Ints  # (2n,)
    time: Floats  # (2n,)
    is_last_at_time: Bools  # (2n,) the group's last event at that time; a level is valid only there

    @classmethod
    def from_intervals(cls, group: Ints, start: Floats, end: Floats) -> "SweepLine":
        """Sort the events of the intervals `[start, end)`. All three arrays have the shape (n,)."""
        event, groups, time = sort_by_group_and_time(
            np.concatenate([group, group], dtype=np.int32), np.concatenate([start, end])
        )
        is_last_at_time = np.ones(len(event), dtype=bool)
        is_last_at_time[:-1] = (time[1:] != time[:-1]) | (groups[1:] != groups[:-1])
        return cls(event, groups, time, is_last_at_time)

    def accumulate_weights(self, weight: NDArray) -> NDArray:
        """Return the total `weight` (n,) of the group's open intervals after each event (2n,)."""
        level = np.concatenate([weight, -weight]).take(self.event)
        np.cumsum(level, out=level)
        group_ends = np.flatnonzero(self.group[1:] != self.group[:-1])
        if level[group_ends].any():  # one group's rounding error must not carry over to the next
            level -= np.repeat(np.append(0, level[group_ends]), np.diff(group_ends, prepend=-1, append=len(level) - 1))
        return level

    def count_open_intervals(self) -> Ints:
        """Return the number of the group's open intervals after each event (2n,)."""
        return np.cumsum(np.where(self.event < len(self.event) // 2, 1, -1))

    def find_onsets(self, holds: Bools) -> Ints:
        """Return the events at which the condition `holds` (2n,) becomes true, among the last ones at their time."""
        if not (holds & self.is_last_at_time).any():
            return np.empty(0, dtype=np.int64)
        events = np.flatnonzero(self.is_last_at_time)
        holds = holds[events]
        return events[holds & (mark_run_starts(holds) | mark_run_starts(self.group[events]))]


def safe_divide(numerator: ArrayLike, denominator: ArrayLike, default: float = 0.0) -> Floats:
    """Divide element by element, and return `default` where `denominator` is zero."""
    dividend, divisor = np.broadcast_arrays(numerator, denominator)
    return np.divide(dividend, divisor, out=np.full(dividend.shape, default), where=divisor != 0)


def find_common_divisor(values: Floats, max_decimals: int = 6, max_multiple: int = 2**40) -> float:
    """Return a number of which each of the non-negative `values` is a multiple, or 0 if none is found."""
    values = np.unique(values[values > 0])
    if len(values) <= 1:
        return float(values.sum())
    for unit in (1.0, values[0]):
        for decimals in range(max_decimals + 1):
            scaled = values * (10**decimals / unit)
            if scaled[-1] < max_multiple and (abs(scaled - np.rint(scaled)) <= 1e-13 * scaled).all():
                return float(np.gcd.reduce(np.rint(scaled).astype(np.int64)) * unit / 10**decimals)
    return 0.0
