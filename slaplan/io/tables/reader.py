"""Reads a file or a DataFrame against column specifications, and reports all its faults together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from slaplan.core.arrays import Bools
from slaplan.core.errors import Fault, InputError, shorten_example_paths, suggest_name
from slaplan.core.settings import Format, normalize_header
from slaplan.io.tables.cells import MAX_ROWS, SIZE_REMEDY
from slaplan.io.tables.column_cells import ColumnCells, convert_cells
from slaplan.io.tables.delimited import read_delimited
from slaplan.io.tables.files import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, split_sheet_name
from slaplan.io.tables.raw_table import ExpectedColumns, RawColumn, RawTable
from slaplan.io.tables.table import Column, FaultCollector, Table, TableSource
from slaplan.io.tables.typed_sources import read_frame, read_parquet
from slaplan.io.tables.validation import build_validated_table


def read_table(
    source: TableSource,
    columns: Sequence[Column],
    name: str,
    renamed: Mapping[str, str] | None = None,
    format: Format | None = None,
    *,
    renamable: bool = True,
    max_rows: int = MAX_ROWS,
) -> Table:
    """Read, parse and validate the `columns` of a table.

    Parameters
    ----------
    source
        A DataFrame, or the path of a CSV file, a workbook or a Parquet file.
    columns
        The columns to read.
    name
        The table's key in the scenario.
    renamed
        The source's headers by standard column name, from `[columns.NAME]`.
    format
        The scenario's `[format]`.
    renamable
        Whether `[columns]` applies to this table, so that a remedy may propose it.
    max_rows
        The row count above which a file is refused before it is parsed.

    Raises
    ------
    InputError
        With every fault of the table.
    """
    renamed = renamed or {}
    format = format or Format()
    headers = {column: renamed.get(column.name, column.name) for column in columns}
    required_columns = [column for column, header in headers.items() if not column.optional or header != column.name]
    expected = ExpectedColumns(
        table_name=name,
        headers=frozenset(map(normalize_header, headers.values())),
        required_headers=frozenset(normalize_header(headers[column]) for column in required_columns),
        max_rows=max_rows,
    )
    is_frame = isinstance(source, pd.DataFrame)
    source_name = name if is_frame else str(source)
    collector = FaultCollector()
    _check_renamed_keys(renamed, columns, name, collector)
    try:
        raw_table = _read_raw_table(source, expected, format)
        indices = _locate_columns(raw_table, headers, required_columns, name if renamable else None, collector)
        # With [format] dates = "%Y%m%d", the number 20270131 is a date in every source.
        are_times_text = bool(format.dates) and (_has_numeric_dates(format) or not is_frame)
        is_time_series = any(column.name == "time" for column in columns)
        cells_by_column = {
            column: _convert_column(raw_table.columns[index], column, are_times_text, is_time_series)
            for column, index in indices.items()
        }
        raw_table.columns.clear()  # frees the memory of a large file's raw cells
        table, is_nonempty_row = build_validated_table(raw_table, cells_by_column, headers, format, collector)
    except InputError as error:
        raise InputError(*collector.faults, *error.details) from None
    except MemoryError:
        raise InputError(Fault("there is not enough memory to read it.", source_name, remedy=SIZE_REMEDY)) from None
    except (ValueError, OverflowError) as error:  # bytes that are not text, or a date outside Python's range
        message = f"a cell cannot be read ({error})."
        raise InputError(Fault(message, source_name, remedy="Write it as text or a number.")) from None
    collector.raise_if_any()
    used_headers = {"", *expected.headers}
    unused = [str(header).strip() for header in raw_table.header_row if normalize_header(header) not in used_headers]
    row_mask = None if is_nonempty_row.all() else is_nonempty_row
    return replace(
        table,
        unused_columns=tuple(dict.fromkeys(unused)),
        column_loader=partial(_load_text_columns, source, expected, format, row_mask),
    )


def read_table_with_format_fallback(source: TableSource, columns: Sequence[Column], name: str, format: Format) -> Table:
    """Read a table that is either in slaplan's output format or in the scenario's `format`, without `[columns]`."""
    scenario_format = format.model_copy(update={"check_totals": False})
    output_format = Format(check_totals=False).with_time_zone(format.time_zone)
    formats = [output_format, scenario_format]
    if _has_numeric_dates(format):  # the output format would accept a date such as 20270131 as a number
        formats.reverse()
    errors = []
    for candidate in dict.fromkeys(formats):
        try:
            return read_table(source, columns, name, format=candidate, renamable=False)
        except InputError as error:
            errors.append(error)
    raise min(reversed(errors), key=lambda error: len(error.details))


def _has_numeric_dates(format: Format) -> bool:
    return bool(re.fullmatch(r"(%\w)+", format.dates or ""))


def _check_renamed_keys(
    renamed: Mapping[str, str], columns: Sequence[Column], table_name: str, collector: FaultCollector
) -> None:
    column_names = [column.name for column in columns]
    for key in renamed:
        if key not in column_names:
            section = f"columns.{table_name}"
            remedy = suggest_name(key, column_names)
            collector.faults.append(
                Fault(f"unknown key {key!r}.", f"[{section}]", key=f"{section}.{key}", remedy=remedy)
            )


def _read_raw_table(source: TableSource, expected: ExpectedColumns, format: Format) -> RawTable:
    if isinstance(source, pd.DataFrame):
        return read_frame(source, expected)
    if not isinstance(source, str | Path):
        message = f"{expected.table_name} should be a DataFrame or a file's path, not {type(source).__name__}."
        raise InputError(Fault(message, key=expected.table_name))
    path, sheet_name = split_sheet_name(Path(source))
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        from slaplan.io.tables.workbook import read_workbook

        raw_table = read_workbook(path, sheet_name, expected)
    elif path.suffix.lower() in PARQUET_SUFFIXES:
        raw_table = read_parquet(path, expected)
    else:
        raw_table = read_delimited(path, expected, format.encoding)
    return replace(raw_table, source_name=shorten_example_paths(raw_table.source_name))


def _locate_columns(
    raw_table: RawTable,
    headers: Mapping[Column, str],
    required_columns: list[Column],
    section: str | None,
    collector: FaultCollector,
) -> dict[Column, int]:
    """Return the index of each column that the table has, and add a fault for each missing or duplicate one.

    `section` is the table's name under `[columns]`, or None if its columns cannot be renamed.
    """
    actual_headers = list(map(normalize_header, raw_table.header_row))
    expected_headers = set(map(normalize_header, headers.values()))
    unused_headers = [header for header in actual_headers if header and header not in expected_headers]
    indices = {}
    for column, header in headers.items():
        normalized = normalize_header(header)
        if actual_headers.count(normalized) == 1:
            indices[column] = actual_headers.index(normalized)
        elif normalized in actual_headers:
            message = f"the column {normalized!r} occurs twice."
            collector.faults.append(
                Fault(message, raw_table.source_name, column=column.name, remedy="Remove or rename one.")
            )
        elif column in required_columns:
            key = None
            remedy = "Add it."
            if section:
                key = f"columns.{section}.{column.name}"
                remedy = f'Add it, or name the one that holds it: [columns.{section}] {column.name} = "...".'
            if unused_headers:
                remedy += f" {suggest_name(normalized, unused_headers)}"
            message = f"there is no column {header!r}."
            collector.faults.append(Fault(message, raw_table.source_name, None, column.name, key, remedy))
    collector.faults += raw_table.faults
    return indices


def _convert_column(raw_cells: RawColumn, column: Column, are_times_text: bool, is_time_series: bool) -> ColumnCells:
    is_time = column.kind == "time"
    keep_numbers = column.kind not in ("text", "flag") and not (is_time and are_times_text)
    cells = convert_cells(raw_cells, keep_numbers=keep_numbers, keep_timestamps=is_time)
    if is_time_series and column.nullable and column.kind in ("number", "whole"):
        return cells.drop_nan_text()  # Prometheus and Grafana write a missing sample as NaN
    return cells


def _load_text_columns(
    source: TableSource, expected: ExpectedColumns, format: Format, row_mask: Bools | None, headers: Sequence[str]
) -> pd.DataFrame:
    """Read `source` again for the columns `headers`, as text."""
    expected = replace(expected, headers=expected.headers | frozenset(map(normalize_header, headers)))
    raw_table = _read_raw_table(source, expected, format)
    indices = {str(header).strip(): index for index, header in reversed(list(enumerate(raw_table.header_row)))}
    normalized_headers = list(map(normalize_header, raw_table.header_row))
    for header in set(headers) - indices.keys():  # spelled as in [columns], not as in the source
        indices[header] = normalized_headers.index(normalize_header(header))
    texts = {}
    for header in headers:
        text: pa.Array = convert_cells(raw_table.columns[indices[header]]).text
        texts[header] = pd.array(text, dtype="str")
    frame = pd.DataFrame(texts, index=raw_table.row_numbers)
    return (frame if row_mask is None else frame.iloc[np.flatnonzero(row_mask)]).fillna("")
