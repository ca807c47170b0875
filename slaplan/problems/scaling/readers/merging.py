"""Merges the tables of one series, and determines the period that each sample covers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.io.series import (
    MIN_GRID_SECONDS,
    TIME_ZONE_REMEDY,
    Gaps,
    Sampling,
    estimate_sampling,
    find_clock_changes,
)
from slaplan.io.tables import Table
from slaplan.problems.scaling.readers.load_series import compute_ticks, format_sources, get_load_column
from slaplan.problems.scaling.settings import GRACE_SECONDS

MAX_SPAN_SECONDS = 1e12
OVERLAP_TOLERANCE = 1e-6  # relative; two evaluations of one query differ by rounding
MIN_ROWS_FOR_INTERVAL = 4
MIN_RESOLUTION_RUN = 8  # consecutive equal spacings that mark a second resolution


@dataclass(frozen=True, eq=False)
class MergedSeries:
    """A series in time order, with one sample for each time."""

    ticks: Floats
    rate: Floats  # operations per second; NaN for an empty cell
    durations: Floats  # the seconds that each sample covers
    precedes_gap: Bools
    sampling: Sampling
    tables: Sequence[Table]
    input_indices: Ints  # of each sample among the concatenated rows of `tables`

    def locate_sample(self, index: int) -> tuple[str, int]:
        """Return the source and the row number of a sample."""
        return _locate_row(self.tables, int(self.input_indices[index]))


def get_min_grid_seconds(has_counts: bool, gaps: Gaps | None) -> float:
    """Return the `min_grid_seconds` of `estimate_sampling`. Exports of counts omit their idle periods."""
    if has_counts and gaps == "zero":
        return 0.0
    return MIN_GRID_SECONDS if has_counts or gaps == "zero" else np.inf


def merge_tables(
    tables: Sequence[Table],
    clock: Clock,
    sampling: Sampling | None = None,
    ticks: Floats | None = None,
    min_grid_seconds: float = np.inf,
) -> MergedSeries:
    """Merge the tables of one series, which may overlap where they agree.

    `sampling` overrides the estimate from the series' own times. A lone sample without it has an infinite duration.
    `ticks` is the result of `compute_ticks`, if the caller has it.
    """
    ticks = compute_ticks(tables, clock) if ticks is None else ticks
    if len(tables) == 1 and (merged := _convert_sorted_table(tables[0], ticks, clock, sampling, min_grid_seconds)):
        return merged
    table_ticks = np.split(ticks, np.cumsum([len(table) for table in tables[:-1]], dtype=int))
    columns = [get_load_column(table) for table in tables]
    values = np.concatenate(
        [table.frame[column].to_numpy(float) for table, column in zip(tables, columns, strict=True)]
    )
    order = np.lexsort((np.isnan(values), ticks))
    ticks = ticks[order]
    values = values[order]
    table_indices = np.repeat(np.arange(len(tables)), [len(table) for table in tables])[order]
    if (ticks[-1] - ticks[0]) * clock.seconds_per_tick > MAX_SPAN_SECONDS:
        period = f"{clock.format_tick(ticks[0])} to {clock.format_tick(ticks[-1])}"
        message = f"its times run from {period}, which is thousands of years."
        raise InputError(Fault(message, format_sources(tables), remedy="Correct the outlying time, or time_unit."))
    is_first = np.append(True, np.diff(ticks) * clock.seconds_per_tick >= GRACE_SECONDS)
    is_count = (np.array(columns) == "count")[table_indices]
    if not is_first.all():
        is_repeat = ~is_first & (table_indices == np.roll(table_indices, 1))
        _check_repeated_hour(tables, clock, ticks, order, is_repeat)
        _check_repeated_counts(tables, clock, ticks, order, is_repeat & is_count & (values > 0))

    spacings = np.diff(np.round((ticks[is_first] - ticks[0]) * clock.seconds_per_tick, 9))
    sampling = sampling or _estimate_merged_sampling(spacings, len(tables), min_grid_seconds)
    per_table = [sampling]
    if len(tables) > 1:
        per_table = [_estimate_table_sampling(part, clock, sampling, min_grid_seconds) for part in table_ticks]
    intervals = np.array([part.interval for part in per_table])[table_indices[is_first]]
    max_spacings = np.array([part.max_spacing for part in per_table])[table_indices[is_first]]
    durations, precedes_gap = _compute_durations(spacings, intervals, max_spacings[:-1], sampling.is_regular)

    first_indices = np.cumsum(is_first) - 1
    rate = np.where(is_count & np.isfinite(sampling.interval), values / durations[first_indices], values)
    expected = rate[is_first][first_indices]
    if (is_conflict := np.abs(rate - expected) > OVERLAP_TOLERANCE * expected).any():
        index = int(is_conflict.argmax())
        other_source, other_row = _locate_row(tables, order[is_first][first_indices[index]])
        message = f"the time {clock.format_tick(ticks[index])} has another load in {other_source}, row {other_row}."
        remedy = (
            "Keep one row for each time, or add a column 'series' that names each row's series. "
            'If each file is another series of the same period, set [series.workload] combine = "sum".'
        )
        raise InputError(Fault(message, *_locate_row(tables, order[index]), remedy=remedy))
    return MergedSeries(ticks[is_first], rate[is_first], durations, precedes_gap, sampling, tables, order[is_first])


def check_single_resolution(merged: MergedSeries, clock: Clock, gaps: Gaps | None) -> None:
    """Refuse counts of which a run covers longer periods than the others, since `gaps` would misread that run."""
    if merged.precedes_gap.sum() < MIN_RESOLUTION_RUN:
        return
    periods = np.where(merged.precedes_gap[:-1], np.diff(merged.ticks) * clock.seconds_per_tick, 0.0)
    ratios = np.rint(periods / merged.durations[:-1])
    run_starts = np.flatnonzero(np.diff(ratios, prepend=-1))
    run_lengths = np.where(ratios[run_starts] > 0, np.diff(run_starts, append=len(ratios)), 0)
    start = int(run_starts[run_lengths.argmax()])
    length = int(run_lengths.max())
    source, row = merged.locate_sample(start)
    has_counts = any("count" in table for table in merged.tables if table.source_name == source)
    if length < MIN_RESOLUTION_RUN or not has_counts:
        return
    # With gaps = "zero", the run may be a periodic job, unless its counts have grown with their spacing.
    run_rate = np.median(np.nan_to_num(merged.rate[start : start + length]))
    other_rate = np.median(np.nan_to_num(merged.rate[~merged.precedes_gap]))
    has_scaled_counts = ratios[start] ** 0.5 * other_rate < run_rate
    if gaps == "zero" and not has_scaled_counts:
        return
    message = (
        f"{length:,} rows from here on are {periods[start]:g} s apart, and others {merged.durations[start]:g} s, "
        "so the period that their count covers is unknown."
    )
    remedy = (
        "Split the file into one file for each resolution, and list them in workload. If idle periods were omitted, "
    )
    remedy += "add their rows with the count 0." if has_scaled_counts else 'set gaps = "zero".'
    raise InputError(Fault(message, source, row, column="time", remedy=remedy))


def _convert_sorted_table(
    table: Table, ticks: Floats, clock: Clock, sampling: Sampling | None, min_grid_seconds: float
) -> MergedSeries | None:
    """Convert a table whose times strictly increase, which needs no sorting or merging. Return None for any other."""
    seconds = np.round((ticks - ticks[0]) * clock.seconds_per_tick, 9)
    spacings = np.diff(seconds)
    if not len(spacings) or spacings.min() < 2 * GRACE_SECONDS or seconds[-1] > MAX_SPAN_SECONDS:
        return None
    sampling = sampling or estimate_sampling(spacings, min_grid_seconds)
    intervals = np.broadcast_to(sampling.interval, len(ticks))
    durations, precedes_gap = _compute_durations(spacings, intervals, sampling.max_spacing, sampling.is_regular)
    column = get_load_column(table)
    values = table.frame[column].to_numpy(float)
    rate = values / durations if column == "count" else values
    return MergedSeries(ticks, rate, durations, precedes_gap, sampling, [table], np.arange(len(ticks)))


def _compute_durations(
    spacings: Floats, intervals: Floats, max_spacings: Floats | float, is_regular: bool
) -> tuple[Floats, Bools]:
    """Return the seconds that each sample covers, and whether a gap follows it."""
    precedes_gap = np.append(spacings > max_spacings, False)
    durations = np.where(precedes_gap, intervals, np.append(spacings, intervals[-1]))
    if not is_regular and len(spacings):
        durations[-1] = durations[-2]
    return durations, precedes_gap


def _estimate_merged_sampling(spacings: Floats, table_count: int, min_grid_seconds: float) -> Sampling:
    if not len(spacings):
        return Sampling(np.inf, np.inf, is_regular=True)
    if table_count > 1 and (sampling := estimate_sampling(spacings)).is_regular:
        return sampling  # a finer file does not set the interval of the others
    return estimate_sampling(spacings, min_grid_seconds)


def _check_repeated_counts(tables: Sequence[Table], clock: Clock, ticks: Floats, order: Ints, is_repeat: Bools) -> None:
    """Refuse two counts for one time in one table, which may be a duplicate row or two events that add up."""
    if is_repeat.any():
        index = int(is_repeat.argmax())
        message = f"the time {clock.format_tick(ticks[index])} has several counts, which may add up or be duplicates."
        remedy = (
            "Sum the counts of each time, remove the duplicates, or add a column 'series' that names each row's series."
        )
        raise InputError(Fault(message, *_locate_row(tables, order[index]), column="time", remedy=remedy))


def _estimate_table_sampling(ticks: Floats, clock: Clock, default: Sampling, min_grid_seconds: float) -> Sampling:
    """Return the sampling of one file if it is regular, because the files of a series may differ in resolution."""
    spacings = np.diff(np.unique(ticks)) * clock.seconds_per_tick
    if len(spacings) + 1 < MIN_ROWS_FOR_INTERVAL:
        return default
    sampling = estimate_sampling(spacings, min_grid_seconds)
    return sampling if sampling.is_regular else default


def _check_repeated_hour(tables: Sequence[Table], clock: Clock, ticks: Floats, order: Ints, is_repeat: Bools) -> None:
    """Refuse a local hour that daylight saving time repeats, even if its loads are equal."""
    if clock.origin is None or clock.origin.tz is not None or not is_repeat.any():
        return
    indices = np.flatnonzero(is_repeat)
    if (is_clock_change := find_clock_changes(pd.DatetimeIndex(clock.to_times(ticks[indices])), "repeated")).any():
        index = indices[is_clock_change.argmax()]
        message = f"the time {clock.format_tick(ticks[index])} occurs twice, as it does when daylight saving time ends."
        raise InputError(Fault(message, *_locate_row(tables, order[index]), key="time_zone", remedy=TIME_ZONE_REMEDY))


def _locate_row(tables: Sequence[Table], input_index: int) -> tuple[str, int]:
    starts = np.cumsum([0, *map(len, tables)])
    table_index = int(starts.searchsorted(input_index, side="right")) - 1
    table = tables[table_index]
    return table.source_name, table.frame.index[input_index - starts[table_index]]
