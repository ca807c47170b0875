"""Decides whether a series holds rates, counts or a cumulative counter, and converts a counter to rates."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.io.series import MIN_COUNTER_INCREASES, format_labels, has_noisy_increases, is_counter
from slaplan.io.tables import Table
from slaplan.problems.scaling.readers.load_series import LoadSeries, compute_ticks, format_sources, get_load_column
from slaplan.problems.scaling.readers.merging import merge_tables
from slaplan.problems.scaling.settings import ValueKind

KEY = "series.workload.values"
COUNTER_NAME = re.compile(r"[\w:]*_(total|count|sum|bucket)")
COUNTER_HEADER = re.compile(r"(sum\()?[\w:]*_total(\{.*\})?\)?")
RATE_NAME = re.compile(r"(^|[\W_])i?(rate\w*|rps|qps|per_?sec(ond)?)($|[\W_])", re.IGNORECASE)
MIN_PROMETHEUS_INCREASES = 8
MAX_RAMP_RATE = 1e5  # operations per second; a smooth ramp under the header `rate` is a load up to this


def check_value_kinds(groups: Sequence[Sequence[LoadSeries]], clock: Clock) -> None:
    """Refuse series whose values may be neither rates nor counts. Each group holds the parts of one series.

    The series of one sum are of one kind, so a few that only grow, as a new pod's load does, are no counters.
    """
    for part in (part for parts in groups for part in parts if not part.is_kind_known):
        message = f"the export does not show whether {part.metric!r} is a rate or a count."
        remedy = (
            'Export the Sum of a request count, or set [series.workload] values = "count" for operations per '
            'period or values = "rate" for operations per second.'
        )
        raise InputError(Fault(message, part.table.source_name, key=KEY, remedy=remedy))
    counters = []
    load_count = 0
    for parts in groups:
        values = _get_sorted_values(parts, clock)
        if _has_counter_values(parts[0], values):
            counters.append(parts)
        elif (np.diff(values) < 0).any():
            load_count += 1
    if not counters or len(counters) < load_count:
        return
    first = counters[0][0]
    name = repr(first.metric) if first.metric else "the series"
    if len(groups) > 1:
        name += f" {format_labels(first.labels)}"
    message = f"{name} is a counter, to judge by its values: they only grow, or reset."
    remedy = (
        'Query its rate, as in sum(rate(http_requests_total[5m])), or set [series.workload] values = "counter". '
        f'If the values are the load itself, set values = "{get_load_column(first.table)}".'
    )
    raise InputError(Fault(message, format_sources([part.table for part in counters[0]]), key=KEY, remedy=remedy))


def resolve_values(parts: Sequence[LoadSeries], kind: ValueKind | None, clock: Clock) -> list[Table]:
    """Return the tables of one series with a `rate` or `count` column that means what its name says."""
    if kind is None:
        return [part.table for part in parts]
    column = "count" if kind == "count" else "rate"
    tables = [
        replace(part.table, frame=part.table.frame.rename(columns={get_load_column(part.table): column}))
        for part in parts
    ]
    return [_differentiate_counter(tables, clock)] if kind == "counter" else tables


def _get_sorted_values(parts: Sequence[LoadSeries], clock: Clock) -> Floats:
    tables = [part.table for part in parts]
    values = np.concatenate([table.frame[get_load_column(table)].to_numpy(float) for table in tables])
    if len(tables) > 1 or not tables[0].frame["time"].is_monotonic_increasing:
        values = values[np.unique(compute_ticks(tables, clock), return_index=True)[1]]
    return values[~np.isnan(values)]


def _has_counter_values(series: LoadSeries, values: Floats) -> bool:
    if series.format == "table" and series.metric == "rate":  # the required header is no evidence of a rate
        return is_counter(values) and (values.max() > MAX_RAMP_RATE or _is_measured_growth(values))
    if RATE_NAME.search(series.metric):
        return False
    if series.format == "prometheus":
        return is_counter(values, bool(COUNTER_NAME.fullmatch(series.metric)), MIN_PROMETHEUS_INCREASES)
    return is_counter(values, bool(COUNTER_HEADER.fullmatch(series.metric)))


def _is_measured_growth(values: Floats) -> bool:
    """Return whether the increases are noisy, and so large that rounding a slow ramp cannot be the cause."""
    return len(values) > MIN_COUNTER_INCREASES and np.median(np.diff(values)) > 50 and has_noisy_increases(values)


def _differentiate_counter(tables: Sequence[Table], clock: Clock) -> Table:
    """Return the rate from each reading to the next. The increase across a reset is unknown, so it is a gap."""
    merged = merge_tables(tables, clock)
    is_known = ~np.isnan(merged.rate)
    ticks = merged.ticks[is_known]
    readings = merged.rate[is_known]
    source = format_sources(tables)
    if len(ticks) < 2:
        raise InputError(Fault("a counter needs two readings for a rate.", source, remedy="Export a longer period."))
    rate = np.diff(readings) / (np.diff(ticks) * clock.seconds_per_tick)
    frame = pd.DataFrame({"time": clock.to_times(ticks[:-1]), "rate": np.where(rate < 0, np.nan, rate)})
    return Table(f"the rate of {source}", frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))
