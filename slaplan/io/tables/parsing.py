"""Parses all columns of a table, which share one decimal mark and one timestamp format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string import ascii_letters
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import Format
from slaplan.io.tables import numbers, quantities
from slaplan.io.tables.column_cells import ColumnCells, normalize_names, to_numpy_mask
from slaplan.io.tables.raw_table import RawTable
from slaplan.io.tables.table import Column
from slaplan.io.tables.timestamps import are_timestamps, parse_timestamps

ParsedArray: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray

STRING_DTYPE = pd.StringDtype(na_value=np.nan)
DECIMAL_MARK_BY_THOUSANDS = {",": ".", ".": ","}


@dataclass
class ParsedColumns:
    """An array for each column, with NaN for an invalid cell. A column whose notation is ambiguous has none."""

    arrays: dict[Column, ParsedArray] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    columns_with_units: list[str] = field(default_factory=list)


def parse_columns(cells_by_column: Mapping[Column, ColumnCells], raw_table: RawTable, format: Format) -> ParsedColumns:
    """Parse each column according to its `kind`."""
    parsed = ParsedColumns()
    time_texts: dict[Column, pa.Array] = {}
    number_texts: dict[Column, pa.Array] = {}
    for column, cells in cells_by_column.items():
        if cells.text is None:
            parsed.arrays[column] = _convert_typed_array(cells.typed)
        elif column.kind == "flag":
            parsed.arrays[column] = numbers.parse_booleans(cells.text)
        elif column.kind == "text":
            text = numbers.parse_choices(cells.text, column.choices) if column.choices else normalize_names(cells.text)
            parsed.arrays[column] = pd.array(text, dtype=STRING_DTYPE)
        elif column.kind == "time":
            time_texts[column] = cells.text
        else:
            number_texts[column] = cells.text
    nonempty_time_texts = [text for text in time_texts.values() if text.null_count < len(text)]
    if nonempty_time_texts and (format.dates or are_timestamps(nonempty_time_texts)):
        _add_timestamp_columns(time_texts, raw_table, format, parsed)
    else:
        number_texts |= time_texts
    _add_number_columns(number_texts, cells_by_column, raw_table, format, parsed)
    return parsed


def _convert_typed_array(typed: pa.Array) -> ParsedArray:
    return typed.to_pandas().array.copy() if pa.types.is_timestamp(typed.type) else numbers.to_numpy_floats(typed)


def _add_timestamp_columns(
    texts: Mapping[Column, pa.Array], raw_table: RawTable, format: Format, parsed: ParsedColumns
) -> None:
    """Parse all time columns together, so that one day above 12 settles the order of day and month for all."""
    columns = list(texts)
    row_count = len(raw_table.row_numbers)

    def build_fault(cell_index: int, message: str, remedy: str) -> Fault:
        column_index, row_index = divmod(cell_index, row_count)
        row_number = raw_table.row_numbers[row_index]
        return Fault(message, raw_table.source_name, row_number, columns[column_index].name, "format.dates", remedy)

    try:
        timestamps = parse_timestamps(
            pa.concat_arrays(list(texts.values())), format.dates, build_fault, parsed.notes.append
        )
    except InputError as error:
        parsed.faults += error.details
        return
    for index, column in enumerate(columns):
        parsed.arrays[column] = timestamps[index * row_count : (index + 1) * row_count]


def _add_number_columns(
    texts: Mapping[Column, pa.Array],
    cells_by_column: Mapping[Column, ColumnCells],
    raw_table: RawTable,
    format: Format,
    parsed: ParsedColumns,
) -> None:
    stated_mark = format.decimal or DECIMAL_MARK_BY_THOUSANDS.get(format.thousands or "")
    if format.thousands:
        texts = {column: numbers.remove_thousands_separators(text, format.thousands) for column, text in texts.items()}
    standard_values = {
        column: None if stated_mark == "," else numbers.parse_standard_numbers(text) for column, text in texts.items()
    }
    decimal_mark = stated_mark or "."
    is_nonstandard = any(values is None for values in standard_values.values())
    if texts and not stated_mark and (raw_table.may_use_point_as_thousands or is_nonstandard):
        try:
            bare_texts = [_remove_units(text) if column.allows_units else text for column, text in texts.items()]
            decimal_mark = numbers.detect_decimal_mark(bare_texts, raw_table)
        except InputError as error:
            parsed.faults += error.details
            return
    for column, text in texts.items():
        values = standard_values[column]
        if values is None or decimal_mark != ".":
            parse_text = numbers.parse_shares if column.kind == "share" else numbers.parse_numbers
            values = parse_text(text, decimal_mark)
            if column.allows_units and (is_unparsed := np.isnan(values) & to_numpy_mask(text.is_valid())).any():
                values[is_unparsed] = quantities.parse_sizes(text.filter(is_unparsed), column.name, decimal_mark)
                parsed.columns_with_units.append(column.name)
        if (typed := cells_by_column[column].typed) is not None:
            values = np.where(to_numpy_mask(typed.is_valid()), numbers.to_numpy_floats(typed), values)
        parsed.arrays[column] = values


def _remove_units(text: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(text, f"{ascii_letters} ")
