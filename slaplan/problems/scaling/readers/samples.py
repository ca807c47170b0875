"""A workload's files or DataFrames as they were read, and the what-if edits to them."""

import glob
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.core.literals import parse_factor, parse_increment
from slaplan.core.settings import TableSettings, normalize_header
from slaplan.io.series import find_label_columns, mark_columns_used
from slaplan.io.tables import Column, FaultCollector, Table, TableSource, apply_edits, read_scenario_table
from slaplan.io.tables.cells import read_text
from slaplan.problems.scaling.readers import cloudwatch, prometheus
from slaplan.problems.scaling.readers.aggregation import aggregate_series
from slaplan.problems.scaling.readers.load_series import (
    EmptySeriesFault,
    LoadSeries,
    check_row_count,
    check_sample_count,
    compute_ticks,
    format_sources,
    get_load_column,
)
from slaplan.problems.scaling.readers.merging import get_min_grid_seconds
from slaplan.problems.scaling.settings import Settings

COLUMNS = (
    Column("time", "time"),
    Column("rate", optional=True, nullable=True),
    Column("count", optional=True, nullable=True),
)
WorkloadSource = TableSource | list[TableSource] | tuple[TableSource, ...]

LOAD_COLUMNS = ("rate", "count")
MAX_SERIES = 20_000
SLOW_RATE_UNIT = re.compile(
    r"(?:/|per[ _]?)\s*(?:(m|min|minute)|(h|hr|hour)|(d|day))$|^(?:rpm|qpm|opm)$", re.IGNORECASE
)
ENVELOPE_ARRAYS = 10  # at most, in a Prometheus response: result, warnings and the like


@dataclass(frozen=True, eq=False)
class Samples:
    """A parsed workload, from which `replace` builds a problem without reading the files again."""

    series: tuple[LoadSeries, ...]
    notes: tuple[str, ...] = ()
    time_zone: str | None = None  # under which the timestamps were read
    edits: tuple[tuple[str, object], ...] = ()  # in order, under our column names

    @classmethod
    def from_source(cls, source: "Samples | WorkloadSource", settings: Settings) -> "Samples":
        """Read a DataFrame, a path, a glob pattern, a list of them, or the samples of another problem."""
        renamed = settings.columns.get("workload", {})
        if isinstance(source, Samples) and renamed:
            message = "[columns.workload] applies when the workload is read."
            raise InputError(Fault(message, key="columns.workload", remedy="Give the workload again with it."))
        if not isinstance(source, Samples):
            source = cls(*_read_series(_expand_patterns(source), settings), settings.time_zone)
        if source.time_zone != settings.time_zone:
            message = "time_zone applies when the workload is read."
            raise InputError(Fault(message, key="time_zone", remedy="Give the workload again with it."))
        aliases = {f"workload.{normalize_header(header)}": f"workload.{name}" for name, header in renamed.items()}
        keys = [key for key in settings.edits if key.partition(".")[0] == "workload"]
        edits = ((aliases.get(normalize_header(key), key), settings.edits[key]) for key in keys)
        return replace(source, edits=(*source.edits, *edits))

    def get_min_grid_seconds(self, settings: Settings) -> float:
        """Return the `min_grid_seconds` with which the sampling of these series is estimated."""
        kind = settings.series.workload.values
        has_counts = any("count" in series.table for series in self.series) if kind is None else kind == "count"
        return get_min_grid_seconds(has_counts, settings.gaps)

    def build_tables(self, settings: Settings) -> tuple[list[Table], list[str]]:
        """Return the tables of the selected or summed series with the edits applied, and notes."""
        tables, notes = aggregate_series(self.series, settings, self.get_min_grid_seconds(settings))
        for key, value in self.edits:
            tables = [_apply_edit(table, key, value) for table in tables]
        return tables, [*self.notes, *notes, *(note for table in tables for note in table.notes)]


def _read_series(sources: Sequence[TableSource], settings: Settings) -> tuple[tuple[LoadSeries, ...], tuple[str, ...]]:
    renamed = settings.columns.get("workload", {})
    named = renamed.keys() & LOAD_COLUMNS  # a named load column excludes the other
    columns = [column for column in COLUMNS if not (named and column.optional) or column.name in named]
    series = []
    tables = []
    faults = FaultCollector()
    sample_count = 0
    for source in sources:
        with faults.catch_errors():
            exported = _read_export(Path(source), settings) if isinstance(source, str | Path) else None
            if exported is None:
                check_row_count(source)
                table = read_scenario_table(source, columns, "workload", settings)
                _check_unit_column(table)
                tables.append(table)
            elif not exported:
                raise InputError(
                    EmptySeriesFault("there is no series to read.", str(source), remedy="Check the query's range.")
                )
            series += exported or []
            for table in [part.table for part in exported] if exported else tables[-1:]:
                if not len(table):
                    raise InputError(
                        EmptySeriesFault(
                            "there are no rows below the header.", table.source_name, remedy="Add at least one row."
                        )
                    )
                sample_count += len(table)
        check_sample_count("workload", sample_count)
    faults.raise_if_any()
    table_series, notes = _split_tables(tables, settings) if tables else ([], [])
    return (*series, *table_series), tuple(notes)


def _check_unit_column(table: Table) -> None:
    """Refuse a column `unit` that states the load per minute, hour or day."""
    column = get_load_column(table)
    headers = [header for header in table.unused_columns if normalize_header(header) in ("unit", "units")]
    for header, cells in table.read_unused_columns(headers).items():
        for unit in cells.unique():
            if match := SLOW_RATE_UNIT.search(unit):
                seconds = {2: 3600, 3: 86400}.get(match.lastindex or 0, 60)
                message = f"the column {header!r} states the unit {unit!r}, but a rate is per second."
                remedy = (
                    f"Divide the load by {seconds:,}, give it as the column 'rate', and remove the column {header!r}. "
                    f'If the column {column!r} is right as it is, set ignore_columns = ["workload.{header}"].'
                )
                raise InputError(Fault(message, table.source_name, column=str(header), remedy=remedy))


def _read_export(path: Path, settings: Settings) -> list[LoadSeries] | None:
    """Read a monitoring system's own format. Return None for an ordinary table."""
    if not path.name.lower().endswith((".json", ".json.gz")):
        header = cloudwatch.read_console_header(path) if path.suffix.lower() == ".csv" else None
        return cloudwatch.read_console_csv(path, header, settings) if header else None
    text = read_text(path, settings.format.encoding)
    _check_response_size(text, str(path))
    try:
        response = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(Fault(f"this is not JSON ({error}).", str(path), remedy=prometheus.REMEDY)) from None
    if cloudwatch.is_response(response):
        return cloudwatch.parse_response(response, str(path))
    return prometheus.parse_response(response, str(path))


def _check_response_size(text: str, source: str) -> None:
    """Refuse a response with too many samples before it is decoded."""
    if '"MetricDataResults"' in text:
        sample_count = text.count('Z"') + text.count(':00"')  # the ends of ISO 8601 timestamps
    elif '"Datapoints"' in text:
        sample_count = text.count('"Timestamp"')
    else:
        series_count = text.count('"metric"')
        _check_series_count(source, series_count)
        sample_count = text.count("[") - series_count - ENVELOPE_ARRAYS
    check_sample_count(source, sample_count)


def _check_series_count(source: str, series_count: int) -> None:
    if series_count > MAX_SERIES:
        message = f"{series_count:,} series are over the limit of {MAX_SERIES:,}."
        raise InputError(Fault(message, source, remedy="Sum the series in the query."))


def _split_tables(tables: Sequence[Table], settings: Settings) -> tuple[list[LoadSeries], list[str]]:
    """Split the tables into one series for each combination of values in their label columns."""
    labels = _read_labels(tables, settings)
    headers = list(labels.columns)
    series = []
    start = 0
    for table in tables:
        column = get_load_column(table)
        metric = settings.columns.get("workload", {}).get(column, column)
        table_labels = labels.iloc[start : start + len(table)]
        start += len(table)
        if not headers:
            series.append(LoadSeries(Table(table.source_name, table.frame), metric=metric))
            continue
        groups = table_labels.groupby(headers, sort=False).indices
        _check_series_count(format_sources(tables), len(series) + len(groups))
        for values, rows in groups.items():
            label_set = dict(zip(headers, map(str, values if isinstance(values, tuple) else [values]), strict=True))
            series.append(LoadSeries(Table(table.source_name, table.frame.iloc[rows]), label_set, metric=metric))
    return series, [note for table in tables for note in mark_columns_used(table, headers).notes]


def _read_labels(tables: Sequence[Table], settings: Settings) -> pd.DataFrame:
    """Return the label columns of the concatenated tables. Files whose samples alternate get the label `file`."""
    if len(tables) == 1 and not tables[0].unused_columns:
        return pd.DataFrame()
    cells = pd.concat([table.read_unused_columns() for table in tables], ignore_index=True).fillna("")
    clock = Clock.from_times(tables[0].frame["time"], settings.time_unit)
    ticks = compute_ticks(tables, clock)
    selected_names = set(map(normalize_header, settings.series.workload.select))
    selected = [header for header in cells if normalize_header(header) in selected_names]
    if headers := list(dict.fromkeys([*find_label_columns(cells, ticks), *selected])):
        return cells[headers]
    table_indices = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    first_rows = np.unique(ticks, return_index=True)[1]  # chunks of one series may overlap
    if 2 * np.count_nonzero(np.diff(table_indices[first_rows])) > len(first_rows) + len(tables):
        names = np.array([Path(table.source_name).name for table in tables])
        return pd.DataFrame({"file": names[table_indices]})
    return pd.DataFrame()


def _apply_edit(table: Table, key: str, value: object) -> Table:
    """Apply one edit. A factor under either column name scales rates and counts, and a plain value replaces either."""
    if (column := normalize_header(key.partition(".")[2])) in LOAD_COLUMNS:
        load_column = get_load_column(table)
        if parse_increment(value) is not None and column != load_column:
            message = f"{table.source_name} holds a {load_column}, to which a {column} cannot be added."
            remedy = f"Set workload.{load_column}, or give a factor such as +30%."
            raise InputError(Fault(message, key, key=key, remedy=remedy))
        if parse_factor(value) is None:
            table = replace(table, frame=table.frame.rename(columns={load_column: column}))
        else:
            key = f"workload.{load_column}"
    return apply_edits(table, "workload", COLUMNS, TableSettings(edits={key: value}))


def _expand_patterns(source: WorkloadSource) -> list[TableSource]:
    sources: list[TableSource] = []
    for item in source if isinstance(source, list | tuple) else [source]:
        matches = []
        if isinstance(item, str | Path) and "*" in (path := Path(item)).name:
            pattern = glob.escape(path.name).replace("[*]", "*")
            matches = [path.with_name(name) for name in sorted(glob.glob(pattern, root_dir=path.parent))]
        sources += matches or [item]
    if not sources:
        raise InputError(Fault("workload is an empty list.", key="workload", remedy="Name a file in it."))
    return sources
