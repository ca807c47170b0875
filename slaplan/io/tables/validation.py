"""Validates the parsed cells of a table against its column specifications."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools
from slaplan.core.settings import MAX_MAGNITUDE, Format
from slaplan.io.tables.column_cells import ColumnCells
from slaplan.io.tables.parsing import ParsedArray, parse_columns
from slaplan.io.tables.raw_table import RawTable
from slaplan.io.tables.table import Column, FaultCollector, Table
from slaplan.io.tables.time_zones import localize_table
from slaplan.io.tables.total_rows import find_total_rows

MIN_TIMESTAMP = np.datetime64("0001", "s")  # the range of Python's datetime
MAX_TIMESTAMP = np.datetime64("9999-12-31T23:59:59", "s")
REMEDY_BY_KIND = {
    "number": "Write a plain number, with no unit or thousands separator, and one decimal mark throughout.",
    "whole": "Write a whole number.",
    "share": "Write a share such as 0.005 or 0.5%.",
    "flag": "Write yes or no.",
    "time": "Write all times in one way: as numbers such as 1200, as 2027-01-31 14:00, or as [format] dates says.",
}
SIZE_REMEDY = (
    "Write a plain number, with no thousands separator and one decimal mark throughout. "
    "A size may have a unit: 500m for cores, or 512Mi, 2Gi or 16 GB for memory."
)
GRAFANA_REMEDY = 'If this is a Grafana export, turn off "Formatted data" under Inspect > Data and export it again.'


def build_validated_table(
    raw_table: RawTable,
    cells_by_column: Mapping[Column, ColumnCells],
    headers: Mapping[Column, str],
    format: Format,
    collector: FaultCollector,
) -> tuple[Table, Bools]:
    """Parse the cells and add their faults to `collector`.

    Returns
    -------
    table
        The parsed table without its empty rows.
    is_nonempty_row
        The mask of the raw table's rows that `table` has.
    """
    parsed = parse_columns(cells_by_column, raw_table, format)
    collector.faults += parsed.faults
    arrays = {column: parsed.arrays[column] for column in cells_by_column if column in parsed.arrays}
    frame = pd.DataFrame({column.name: array for column, array in arrays.items()}, raw_table.row_numbers, copy=False)
    table = Table(
        raw_table.source_name, frame, tuple(parsed.notes), columns_with_units=tuple(parsed.columns_with_units)
    )
    is_filled = {column: cells.get_filled_mask() for column, cells in cells_by_column.items()}
    is_nonempty_row = np.any([np.zeros(len(frame), dtype=bool), *is_filled.values()], axis=0)
    for column, cells in cells_by_column.items():
        if not column.nullable:
            _report_empty_cells(table, column, headers[column], is_nonempty_row & ~is_filled[column], collector)
        if column in arrays:
            _check_values(table, column, headers[column], cells, is_filled[column], arrays[column], collector)
    if not is_nonempty_row.all():
        table = replace(table, frame=frame[is_nonempty_row])
    if format.check_totals:
        collector.add_rows(
            table,
            find_total_rows(table, list(arrays)),
            lambda _: "this row is a total: it is labelled as one, or it aggregates other rows.",
            key="format.check_totals",
            remedy="Remove it. If it is a record like the others, set [format] check_totals = false.",
        )
    if format.time_zone and not collector.faults:
        table = localize_table(table, headers, format.time_zone, collector)
    return table, is_nonempty_row


def _report_empty_cells(table: Table, column: Column, header: str, is_empty: Bools, collector: FaultCollector) -> None:
    remedy = "Fill it in, or remove the whole column." if column.optional else "Fill it in."
    collector.add_rows(table, is_empty, lambda _: f"{header} is empty.", column=column.name, remedy=remedy)


def _check_values(
    table: Table,
    column: Column,
    header: str,
    cells: ColumnCells,
    is_filled: Bools,
    array: ParsedArray,
    collector: FaultCollector,
) -> None:
    def report_rows(rows: Bools, remedy: str) -> None:
        collector.add_rows(
            table, rows, lambda index: f"{header} is {cells.quote_cell(index)}.", column=column.name, remedy=remedy
        )

    invalid_rows = list(cells.invalid)
    collector.add_rows(table, invalid_rows, lambda index: f"{header} is {cells.invalid[index]}", column=column.name)
    is_null = np.asarray(pd.isna(array))
    is_unparsed = is_null & is_filled
    is_unparsed[invalid_rows] = False
    if is_unparsed.any():
        first_cell = cells.quote_cell(int(is_unparsed.argmax()))
        report_rows(is_unparsed, _get_parse_remedy(column, first_cell, "time" in table))
    if column.unique and not (values := pd.Index(array)).is_unique:
        report_rows(values.duplicated() & ~is_null, "An earlier row has the same value. Make each value unique.")
    if isinstance(array, np.ndarray):
        report_rows(np.abs(array) > MAX_MAGNITUDE, f"It must be finite, and at most {MAX_MAGNITUDE:.0e}.")
        if not column.signed and column.kind != "time":
            report_rows(array < 0, "It cannot be negative.")
        if column.kind == "whole":
            report_rows(np.floor(array) < array, REMEDY_BY_KIND["whole"])
    elif column.kind == "time":
        seconds = pd.DatetimeIndex(array).tz_localize(None).as_unit("s").to_numpy()
        is_out_of_range = (seconds < MIN_TIMESTAMP) | (seconds > MAX_TIMESTAMP)
        report_rows(is_out_of_range, "The year must be from 1 to 9999. Check the column's unit.")


def _get_parse_remedy(column: Column, quoted_cell: str, is_time_series: bool) -> str:
    remedy = REMEDY_BY_KIND.get(column.kind) or f"Choose from: {', '.join(column.choices)}."
    if column.kind in ("text", "flag"):
        return remedy
    if column.allows_units:
        remedy = SIZE_REMEDY
    cell = re.sub(r"\\xa0|\\u202f", " ", quoted_cell[1:-1]).replace("\u2019", "'")
    if match := re.fullmatch(r"[+-]?[1-9]\d{0,2}([,. '])\d{3}(\1\d{3})*([.,]\d+)?", cell):
        return f'{remedy} If "{match[1]}" separates thousands, set [format] thousands = "{match[1]}".'
    if is_time_series and column.kind != "time" and re.search(r"\d", cell):
        return f"{remedy} {GRAFANA_REMEDY}"
    return remedy
