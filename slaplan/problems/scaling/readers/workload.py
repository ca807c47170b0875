"""Converts the samples of one series to a step function without gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, concatenate_ranges
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.io.series import (
    GAPS_REMEDY,
    JITTER,
    LOOKBACK_SECONDS,
    TIME_ZONE_REMEDY,
    are_gaps_negligible,
    fill_gaps,
    find_skipped_hours,
    find_stray_times,
    is_short_gap,
)
from slaplan.io.tables import Table
from slaplan.problems.scaling.readers.load_series import (
    EmptySeriesFault,
    check_sample_count,
    format_sources,
    get_load_column,
)
from slaplan.problems.scaling.readers.merging import MergedSeries, check_single_resolution, merge_tables
from slaplan.problems.scaling.settings import GRACE_SECONDS, Settings

FILL_NOTES = {
    "hold": "The last known rate holds there.",
    "interpolate": "The rate is interpolated there.",
    "zero": "The rate is zero there.",
}


@dataclass(frozen=True)
class Workload:
    """The load as a step function of time, in operations per second."""

    clock: Clock
    origin: float  # the tick that is time 0
    edges: Floats  # (samples + 1,) seconds; negative before `from`
    rate: Floats
    interval: float
    notes: list[str]
    last_sample_seconds: float  # the time of the latest row that has a load

    @property
    def start(self) -> pd.Timestamp | None:
        """The timestamp of time 0, or None if the times are plain numbers."""
        return None if self.clock.origin is None else self.clock.to_times(np.array([self.origin]))[0]


def build_workload(
    tables: Sequence[Table], settings: Settings, min_grid_seconds: float, is_prometheus: bool
) -> Workload:
    """Merge `tables`, cut them to `from` and `until`, and fill their gaps or refuse them."""
    source = format_sources(tables)
    clock = Clock.from_times(tables[0].frame["time"], settings.time_unit, settings.time_zone)
    merged = merge_tables(tables, clock, min_grid_seconds=min_grid_seconds)
    ticks = merged.ticks
    since = ticks[0] if settings.since is None else clock.to_tick(settings.since, "from")
    until = np.inf if settings.until is None else clock.to_tick(settings.until, "until")
    is_in_period = (ticks >= since) & (ticks < until - GRACE_SECONDS / clock.seconds_per_tick)
    if np.isnan(merged.rate[is_in_period]).all():
        period = f"{clock.format_tick(ticks[0])} to {clock.format_tick(ticks[-1])}"
        message = f"there is no sample to use; its rows run from {period}."
        raise InputError(EmptySeriesFault(message, source, remedy="Fill in the load, or correct `from` and `until`."))
    if len(ticks) == 1:
        merged = _extend_single_sample(merged, (until - ticks[0]) * clock.seconds_per_tick)
    is_stray = find_stray_times((ticks - ticks[0]) * clock.seconds_per_tick)
    _check_stray_times(merged, clock, is_stray & is_in_period, settings)
    check_single_resolution(merged, clock, settings.gaps)

    interval = merged.sampling.interval
    origin = _find_origin(merged, clock, since)
    times = np.round((ticks - origin) * clock.seconds_per_tick, 9)
    ends = np.where(np.append(~merged.precedes_gap[:-1], False), np.roll(times, -1), times + merged.durations)
    end = ends[-1] if settings.until is None else np.round((until - origin) * clock.seconds_per_tick, 9)
    rate = np.where(is_stray & ~is_in_period, np.nan, merged.rate)
    is_known = ~np.isnan(rate)
    start = min(times[is_known][0], 0.0)
    gap_starts = np.append(start, ends[is_known])
    gap_ends = np.minimum(np.append(times[is_known], end), end)
    is_gap = gap_ends - gap_starts > JITTER * interval
    gap_starts = gap_starts[is_gap]
    gap_ends = gap_ends[is_gap]

    notes = []
    if not merged.sampling.is_regular:
        notes.append(f"{source}: the rows are unevenly spaced. Each covers the time until the next.")
    if origin > since:
        notes.append(f"{source}: time 0 is {clock.format_tick(origin)}, the first sample time at or after `from`.")
    workload = Workload(clock, origin, np.array([start, end]), rate, interval, notes, float(times[is_known][-1]))
    if (is_planned := gap_ends > 0).any():
        notes.append(
            _check_gaps(workload, merged, gap_starts[is_planned].clip(0), gap_ends[is_planned], settings, is_prometheus)
        )
    is_history_gap = ~is_planned & ~is_short_gap(gap_ends - gap_starts, interval)
    if settings.gaps is None and is_history_gap.any():
        start = gap_ends[is_history_gap][-1]
        start_time = clock.format_tick(origin + start / clock.seconds_per_tick)
        notes.append(
            f"{source}: the history starts at {start_time}, after its last long gap. "
            "Set gaps to use the earlier rows too."
        )

    if is_known.all() and not len(gap_starts):
        is_used = times < end
        return replace(workload, edges=np.append(times[is_used], end), rate=rate[is_used])
    edges = np.concatenate([times, [0.0], gap_starts if settings.gaps == "zero" else []])
    if settings.gaps == "interpolate":
        edges = np.append(edges, _subdivide_gaps(gap_starts, gap_ends, interval, source))
    edges = _deduplicate_edges(edges[(edges >= start) & (edges < end)])
    filled = fill_gaps(times, rate, ends, edges, settings.gaps or "hold")
    return replace(workload, edges=np.append(edges, end), rate=filled)


def _deduplicate_edges(edges: Floats) -> Floats:
    """Return the sorted edges without those that differ only by rounding. Time 0 is always kept."""
    edges = np.unique(edges)
    return edges[np.append(np.diff(edges) >= GRACE_SECONDS / 2, True) | (edges == 0)]


def _extend_single_sample(merged: MergedSeries, seconds: float) -> MergedSeries:
    """Make a single sample a constant load that lasts `seconds`, up to `until`."""
    table = merged.tables[0]
    if not np.isfinite(seconds):
        raise InputError(
            EmptySeriesFault(
                "one row does not show how long it holds.", table.source_name, remedy="Add a row, or set `until`."
            )
        )
    seconds = round(seconds, 9)
    rate = merged.rate / seconds if get_load_column(table) == "count" else merged.rate
    sampling = replace(merged.sampling, interval=seconds)
    return replace(merged, rate=rate, durations=np.array([seconds]), sampling=sampling)


def _check_stray_times(merged: MergedSeries, clock: Clock, is_stray: Bools, settings: Settings) -> None:
    """Refuse a probably mistyped date whatever `gaps` is, unless `from` or `until` includes it explicitly."""
    middle = len(is_stray) // 2
    for index in np.flatnonzero(is_stray).tolist():
        key, stated = ("from", settings.since) if index < middle else ("until", settings.until)
        if stated is None:
            message = (
                f"the time {clock.format_tick(merged.ticks[index])} is far from the other rows, "
                f"which lie around {clock.format_tick(merged.ticks[middle])}."
            )
            remedy = f"Correct or remove the row, or state the period to plan for with `{key}`."
            raise InputError(Fault(message, *merged.locate_sample(index), column="time", key=key, remedy=remedy))


def _find_origin(merged: MergedSeries, clock: Clock, since: float) -> float:
    """Return the first tick at or after `since` at which a sample exists, or is missing."""
    index = int(merged.ticks.searchsorted(since))
    first = float(merged.ticks[index])
    uncovered = (first - since) * clock.seconds_per_tick
    if index:
        uncovered = min(
            uncovered, (first - merged.ticks[index - 1]) * clock.seconds_per_tick - merged.durations[index - 1]
        )
    missing_count = np.floor(uncovered / merged.sampling.interval + 1e-9).clip(0)
    return first - float(missing_count) * merged.sampling.interval / clock.seconds_per_tick


def _check_gaps(
    workload: Workload, merged: MergedSeries, starts: Floats, ends: Floats, settings: Settings, is_prometheus: bool
) -> str:
    """Return a note on the planned period's gaps. Without `gaps`, raise InputError unless they are negligible."""
    clock = workload.clock
    interval = workload.interval
    period_seconds = workload.edges[-1]
    source = format_sources(merged.tables)
    seconds = ends - starts
    start_ticks = workload.origin + starts / clock.seconds_per_tick
    end_ticks = workload.origin + ends / clock.seconds_per_tick
    missing_count = int(np.rint(seconds / interval).clip(1).sum())
    missing = f"{missing_count:,} missing sample{'s' if missing_count > 1 else ''}"
    skips_hour = find_skipped_hours(clock, start_ticks * clock.seconds_per_tick, seconds, interval)
    # Prometheus itself holds the previous sample over one missed scrape, however short the queried range is.
    is_missed_scrape = is_prometheus and missing_count == 1 and seconds.sum() < LOOKBACK_SECONDS
    is_negligible = is_missed_scrape or are_gaps_negligible(seconds, period_seconds, interval)
    if settings.gaps or (is_negligible and not skips_hour.any()):
        fill_note = FILL_NOTES[settings.gaps or "hold"]
        return f"{source}: {missing}, the first at {clock.format_tick(start_ticks[0])}. {fill_note}"

    longest = int(skips_hour.argmax() if skips_hour.any() else seconds.argmax())
    message = (
        f"there is no load from {clock.format_tick(start_ticks[longest])} to {clock.format_tick(end_ticks[longest])}. "
        f"In all, {seconds.sum() / period_seconds:.1%} of the period is unknown: {missing} at {interval:g} s each."
    )
    remedy = f"{GAPS_REMEDY} Or choose a complete period with `from` and `until`."
    if skips_hour.any():
        remedy = f"Daylight saving time may have skipped that hour. {TIME_ZONE_REMEDY} {remedy}"
    # The row after the longest gap, or the last row if `until` is beyond it.
    index = min(
        int(merged.ticks.searchsorted(start_ticks[longest] - JITTER * interval / clock.seconds_per_tick)),
        len(merged.ticks) - 1,
    )
    raise InputError(Fault(message, *merged.locate_sample(index), key="gaps", remedy=remedy))


def _subdivide_gaps(starts: Floats, ends: Floats, interval: float, source: str) -> Floats:
    """Return the times of the missing samples."""
    counts = np.ceil((ends - starts) / interval - JITTER)
    check_sample_count(source, int(counts.sum()))
    gap_indices, offsets = concatenate_ranges(np.zeros(len(starts), dtype=np.int64), counts.astype(np.int64))
    return starts[gap_indices] + offsets * interval
