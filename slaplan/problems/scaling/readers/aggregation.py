"""Selects among a workload's series, and sums them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.io.series import (
    JITTER,
    LOOKBACK_SECONDS,
    Gaps,
    Labels,
    Sampling,
    estimate_sampling,
    fill_gaps,
    format_labels,
    match_labels,
)
from slaplan.io.tables import Table
from slaplan.problems.scaling.readers.additivity import check_additive_labels, check_total_series, get_metric_labels
from slaplan.problems.scaling.readers.counters import check_value_kinds, resolve_values
from slaplan.problems.scaling.readers.load_series import (
    LoadSeries,
    check_sample_count,
    compute_ticks,
    format_sources,
    get_load_column,
)
from slaplan.problems.scaling.readers.merging import MergedSeries, merge_tables
from slaplan.problems.scaling.settings import Settings

MAX_SUM_CELLS = 200_000_000


def aggregate_series(
    all_series: Sequence[LoadSeries], settings: Settings, min_grid_seconds: float
) -> tuple[list[Table], list[str]]:
    """Return the tables of the one series that the settings describe, and notes."""
    options = settings.series.workload
    clock = Clock.from_times(all_series[0].table.frame["time"], settings.time_unit)
    if options.combine:
        all_series = _label_parallel_files(all_series, clock)
    # A table without label columns continues whichever series is selected or summed.
    unlabelled = [series for series in all_series if series.format == "table" and not series.labels]
    labelled = [series for series in all_series if series.format != "table" or series.labels]
    if unlabelled and options.values is None:
        check_value_kinds([unlabelled], clock)
    continuation = resolve_values(unlabelled, options.values, clock) if unlabelled else []
    if not labelled:
        _check_no_series_options(unlabelled[0].table.source_name, settings)
        return continuation, []

    source = format_sources([series.table for series in labelled])
    selected = _select_series(labelled, settings, source)
    notes = _check_complete(selected, options.accept_partial)
    groups = _group_by_labels(selected)
    is_prometheus = all(series.format == "prometheus" for series in selected)
    if len(groups) > 1:
        is_sum_requested = bool(options.combine or settings.prometheus.combine)
        check_additive_labels([parts[0].labels for parts in groups], source, is_sum_requested, is_prometheus)
    if options.values is None:
        check_value_kinds(groups, clock)
    elif options.values == "counter":  # a series with one reading has no increase, so it adds nothing
        groups = [parts for parts in groups if _count_samples(parts) > 1] or groups
    tables = [resolve_values(parts, options.values, clock) for parts in groups]
    if len(groups) == 1:
        return [*tables[0], *continuation], notes
    label_sets = [parts[0].labels for parts in groups]
    total, note = _sum_series(tables, label_sets, clock, settings.gaps, is_prometheus, source, min_grid_seconds)
    return [total, *continuation], [*notes, note]


def _group_by_labels(all_series: Sequence[LoadSeries]) -> list[list[LoadSeries]]:
    groups = defaultdict(list)
    for series in all_series:
        groups[frozenset(series.labels.items())].append(series)
    return list(groups.values())


def _count_samples(parts: Sequence[LoadSeries]) -> int:
    return sum(int(part.table.frame[get_load_column(part.table)].count()) for part in parts)


def _check_no_series_options(source: str, settings: Settings) -> None:
    """Refuse `select` and `combine` for a workload that is a single series without labels."""
    if settings.series.workload.select:
        key = "series.workload.select"
        raise InputError(Fault("there is no such label column.", source, key=key, remedy=f"Correct or remove {key}."))
    if settings.series.workload.combine:
        key = "series.workload.combine"
        remedy = (
            f"Remove {key}. If the series are columns, export them as rows with a column 'series', "
            "or name a column that holds their sum in [columns.workload]."
        )
        raise InputError(Fault("there is only one series, so there is nothing to sum.", source, key=key, remedy=remedy))


def _label_parallel_files(all_series: Sequence[LoadSeries], clock: Clock) -> list[LoadSeries]:
    """Give the label `file` to series with equal labels that cover the same period, such as one export per pod."""
    groups = _group_by_labels(all_series)
    if not any(_has_parallel_parts(parts, clock) for parts in groups):
        return list(all_series)
    labelled = []
    for parts in groups:
        names = [part.table.source_name for part in parts]
        if len(set(names)) < len(names):  # DataFrames have one name
            names = [f"{name} {number}" for number, name in enumerate(names, 1)]
        labelled += [
            replace(part, labels={**part.labels, "file": name}) for part, name in zip(parts, names, strict=True)
        ]
    for parts in groups:
        _check_no_partial_overlap(parts, clock)
    return labelled


def _compute_overlap_shares(parts: Sequence[LoadSeries], clock: Clock) -> Floats:
    """Return, for each part, the largest share of common samples that it has with a part that starts earlier.

    The share is relative to the shorter of the two. Parts of a single sample count as having none.
    """
    part_ticks = sorted((np.unique(compute_ticks([part.table], clock)) for part in parts), key=lambda ticks: ticks[0])
    shares = np.zeros(len(parts))
    earlier = part_ticks[0]  # the one that ends last
    for index, ticks in enumerate(part_ticks[1:], 1):
        overlap_count = min(
            ticks.searchsorted(earlier[-1], side="right"), len(earlier) - earlier.searchsorted(ticks[0])
        )
        shares[index] = overlap_count / max(min(len(ticks), len(earlier)), 2)
        if ticks[-1] > earlier[-1]:
            earlier = ticks
    return shares


def _has_parallel_parts(parts: Sequence[LoadSeries], clock: Clock) -> bool:
    return len(parts) > 1 and bool((_compute_overlap_shares(parts, clock) > 0.5).any())


def _check_no_partial_overlap(parts: Sequence[LoadSeries], clock: Clock) -> None:
    """Among files that are summed, consecutive chunks of one series would count their common samples twice."""
    spans = np.array([compute_ticks([part.table], clock)[[0, -1]] for part in parts])
    starts = spans.min(axis=1)
    ends = spans.max(axis=1)
    shares = _compute_overlap_shares(parts, clock)
    if np.isin(starts[starts < ends], ends[starts < ends]).any() or ((shares > 0) & (shares <= 0.1)).any():
        message = "some files cover the same period and others overlap at their ends, so a sum is ambiguous."
        remedy = "Join the files of each series into one, or add a column 'series' that names each row's series."
        source = format_sources([part.table for part in parts])
        raise InputError(Fault(message, source, key="series.workload.combine", remedy=remedy))


def _select_series(all_series: Sequence[LoadSeries], settings: Settings, source: str) -> list[LoadSeries]:
    selected = list(all_series)
    selectors = {
        "series.workload.select": settings.series.workload.select,
        "prometheus.labels": settings.prometheus.labels,
    }
    for key, selector in selectors.items():
        if selector:
            selected = list(
                compress(selected, match_labels([series.labels for series in selected], selector, source, key))
            )
    if any("le" in get_metric_labels(selector) for selector in selectors.values()):
        return selected

    # Buckets are cumulative, so only le="+Inf" counts every request, once. A quantile is not a count at all.
    metric_labels = [get_metric_labels(series.labels) for series in selected]
    is_load = [
        "quantile" not in labels and labels.get("le", "inf").lower().removeprefix("+") in ("inf", "infinity")
        for labels in metric_labels
    ]
    if not any(is_load):
        message = f"{format_labels(selected[0].labels)} is a histogram bucket or a quantile, which is not a load."
        remedy = 'Query the rate of the metric\'s _count series, or include the bucket le="+Inf".'
        raise InputError(Fault(message, source, remedy=remedy))
    return list(compress(selected, is_load))


def _check_complete(selected: Sequence[LoadSeries], accept_partial: bool) -> list[str]:
    partial = next((series for series in selected if series.partial_reason), None)
    if partial is None:
        return []
    message = f"the response may be partial, and so understate the load: {partial.partial_reason}."
    if accept_partial:
        return [f"{partial.table.source_name}: {message}"]
    remedy = "Run the query again, or set [series.workload] accept_partial = true."
    raise InputError(Fault(message, partial.table.source_name, key="series.workload.accept_partial", remedy=remedy))


def _sum_series(
    series_tables: Sequence[Sequence[Table]],
    label_sets: Sequence[Labels],
    clock: Clock,
    gaps: Gaps | None,
    is_prometheus: bool,
    source: str,
    min_grid_seconds: float,
) -> tuple[Table, str]:
    """Sum on one grid. A series adds nothing before its first sample and after its last.

    An absent Prometheus series adds nothing in between either, as in PromQL's sum(). Any other missing sample is
    filled from its own series under `gaps`; without `gaps`, the sum is missing there too.
    """
    series_ticks = [compute_ticks(tables, clock) for tables in series_tables]
    grid, sampling, is_aligned = _build_grid(series_ticks, clock, source, min_grid_seconds)
    total = np.zeros(len(grid))
    is_observed = np.zeros(len(grid), dtype=bool)
    filled_count = 0
    slot_count = 0
    largest_sum = -1.0
    for tables, ticks, labels in zip(series_tables, series_ticks, label_sets, strict=True):
        merged = merge_tables(tables, clock, sampling if is_aligned else None, ticks, min_grid_seconds)
        starts, ends = _snap_to_grid(merged, clock, grid, sampling.interval, is_aligned, is_prometheus)
        indices = np.arange(starts[0], ends[-1])
        slot_count = max(slot_count, int(ends[-1]))
        sample_indices = starts[1:].searchsorted(indices, side="right")
        is_present = indices < ends[sample_indices]
        rate = np.where(is_present, merged.rate[sample_indices], np.nan)
        is_observed[indices] |= ~np.isnan(rate)
        if is_prometheus:
            rate[~is_present] = 0.0
        is_missing = np.isnan(rate)
        if gaps and is_missing.any():
            filled_count += int(is_missing.sum())
            if is_missing.all():
                continue
            times = grid[indices]
            rate[is_missing] = fill_gaps(times, rate, times, times[is_missing], gaps)
        total[indices] += rate
        if (rate_sum := float(np.nansum(rate))) > largest_sum:
            largest_sum = rate_sum
            largest = labels, indices, rate
    if largest_sum > 0:
        labels, indices, rate = largest
        check_total_series(labels, label_sets, rate, total[indices] - rate, source)
    frame = pd.DataFrame({"time": clock.to_times(grid), "rate": np.where(is_observed, total, np.nan)})[:slot_count]
    note = f"{source}: summed {len(series_tables):,} series."
    if filled_count:
        note += f' {filled_count:,} missing samples were filled from their own series with gaps = "{gaps}".'
    return Table(f"the sum of {source}", frame.set_axis(pd.RangeIndex(1, slot_count + 1))), note


def _build_grid(
    raw_ticks: Sequence[Floats], clock: Clock, source: str, min_grid_seconds: float
) -> tuple[Floats, Sampling, bool]:
    """Return the sum's ticks, its sampling, and whether the series share their times, as those of one query do."""
    series_ticks = [np.unique(ticks) for ticks in raw_ticks]
    grid = np.unique(np.concatenate(series_ticks))
    series_spacings = [np.diff(ticks) * clock.seconds_per_tick for ticks in series_ticks if len(ticks) > 1]
    spacings = np.diff(grid) * clock.seconds_per_tick
    is_aligned = not series_spacings or spacings.min() >= (1 - JITTER) * min(
        part_spacings.min() for part_spacings in series_spacings
    )
    if is_aligned:
        sampling = (
            estimate_sampling(spacings, min_grid_seconds) if len(spacings) else Sampling(1.0, 1.5, is_regular=True)
        )
    else:
        intervals = [estimate_sampling(part_spacings, min_grid_seconds).interval for part_spacings in series_spacings]
        interval = max(round(min(intervals), 2), 1e-3)
        sampling = Sampling(interval, 1.5 * interval, is_regular=True)
        slot_count = int(((grid[-1] - grid[0]) * clock.seconds_per_tick + max(intervals)) / interval + 0.499)
        check_sample_count(source, slot_count)
        grid = grid[0] + np.arange(slot_count) * interval / clock.seconds_per_tick
    if sum(np.ptp(grid.searchsorted(ticks[[0, -1]])) for ticks in series_ticks) > MAX_SUM_CELLS:
        message = f"series × samples is over the limit of {MAX_SUM_CELLS:,}."
        raise InputError(Fault(message, source, remedy="Sum the series in the query."))
    return grid, sampling, is_aligned


def _snap_to_grid(
    merged: MergedSeries, clock: Clock, grid: Floats, interval: float, is_aligned: bool, is_prometheus: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first grid index that each sample covers, and the index after its last."""
    if is_aligned:
        starts = grid.searchsorted(merged.ticks)
        return starts, starts + 1
    seconds = (merged.ticks - grid[0]) * clock.seconds_per_tick
    starts = np.ceil(seconds / interval - 0.501).astype(np.int64).clip(0, len(grid) - 1)
    lengths = np.rint(np.where(np.isfinite(merged.durations), merged.durations, interval) / interval).clip(1)
    is_continuous = ~merged.precedes_gap[:-1]
    if is_prometheus:  # raw samples, to which PromQL applies its lookback
        is_continuous |= np.diff(seconds) <= LOOKBACK_SECONDS
    ends = np.minimum(starts + lengths.astype(np.int64), len(grid))
    ends[:-1] = np.where(is_continuous, starts[1:], ends[:-1])
    return starts, ends
