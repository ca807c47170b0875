"""Applies what-if edits to a table: `TABLE.COLUMN` changes a column, and `TABLE.ROW.COLUMN` some of its cells."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import translate

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from slaplan.core.arrays import Bools, Floats
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.literals import NUMBER_PATTERN, parse_factor, parse_increment
from slaplan.core.settings import MAX_MAGNITUDE, Format, TableSettings, normalize_header
from slaplan.io.tables.reader import read_table, read_table_with_format_fallback
from slaplan.io.tables.table import Column, FaultCollector, Table

SCALABLE_KINDS = ("number", "whole", "share")
MAX_SUGGESTION_CANDIDATES = 5000


def apply_edits(table: Table, name: str, columns: Sequence[Column], settings: TableSettings) -> Table:
    """Return `table` after the scenario's edits to it, in their order, validated as if its file held the result."""
    edits = {key: value for key, value in settings.edits.items() if key.partition(".")[0] == name}
    if not edits:
        return table
    frame = table.frame.copy()
    notes = list(table.notes)
    collector = FaultCollector()
    parsed_cells: dict[tuple[str, str], pd.Series] = {}  # by column name and the value's repr
    for key, value in edits.items():
        with collector.catch_errors():
            row_pattern, column = parse_edit_key(key, columns, settings.columns.get(name, {}))
            is_selected = _select_rows(key, row_pattern, Table(table.source_name, frame), columns)
            increment = _parse_column_increment(key, value, column)
            factor = parse_factor(value) if column.kind != "text" else None
            is_relative = factor is not None or increment is not None
            if column.name not in frame and (is_relative or not (is_selected.all() or column.nullable)):
                remedy = f"Set {name}.{column.name} to a value for all rows."
                raise _build_error(key, f"{table.source_name} has no such column.", remedy)
            if increment is not None:
                frame[column.name] = _add_increment(key, frame[column.name], is_selected, increment, notes.append)
            elif factor is not None:
                frame[column.name] = _scale_cells(key, frame[column.name], is_selected, factor, column, notes.append)
            else:
                cell_key = (column.name, repr(value))
                if cell_key not in parsed_cells:
                    parsed_cells[cell_key] = _parse_cell(key, value, column, settings.format)
                frame[column.name] = _set_cells(frame.get(column.name), is_selected, parsed_cells[cell_key])
    with collector.catch_errors():
        present_columns = [column for column in columns if column.name in frame]
        source_name = f"{table.source_name} with {', '.join(edits)}"
        frame = read_table(frame, present_columns, source_name, format=Format(check_totals=False)).frame
    collector.raise_if_any()
    return replace(table, frame=frame, notes=tuple(notes))


def parse_edit_key(key: str, columns: Sequence[Column], renamed: Mapping[str, str]) -> tuple[str | None, Column]:
    """Return the row name or pattern in `key`, or None if it has none, and the column. Both may contain dots."""
    columns_by_header = {normalize_header(renamed.get(column.name, column.name)): column for column in columns}
    columns_by_header |= {normalize_header(column.name): column for column in columns}
    table_name, *parts = key.split(".")
    for split in range(len(parts)):
        if column := columns_by_header.get(normalize_header(".".join(parts[split:]))):
            return ".".join(parts[:split]) if split else None, column
    remedy = f"Write {table_name}.COLUMN or {table_name}.ROW.COLUMN."
    if not parts:
        raise _build_error(key, "it names no column.", remedy)
    raise _build_error(
        key, f"there is no column {parts[-1]!r}.", f"{remedy} {suggest_name(parts[-1], columns_by_header)}"
    )


def _build_error(key: str, message: str, remedy: str) -> InputError:
    return InputError(Fault(message, source=key, key=key, remedy=remedy))


def _select_rows(key: str, row_pattern: str | None, table: Table, columns: Sequence[Column]) -> Bools:
    """Return the rows whose first text column equals `row_pattern`, or else matches it as a glob pattern."""
    if row_pattern is None:
        return np.ones(len(table), dtype=bool)
    name_column = next((column.name for column in columns if column.kind == "text" and column.name in table), None)
    if name_column is None:
        raise _build_error(key, f"the rows of {table.source_name} have no names.", "Change the whole column.")
    names = table.get_strings(name_column)
    row_pattern = unicodedata.normalize("NFC", row_pattern)
    is_selected = names == row_pattern
    if not is_selected.any():
        is_selected = names.isin(list(filter(re.compile(translate(row_pattern)).match, names.unique())))
    if not is_selected.any():
        remedy = suggest_name(row_pattern, names.unique()[:MAX_SUGGESTION_CANDIDATES])
        raise _build_error(key, f"{table.source_name} has no {name_column} {row_pattern!r}.", remedy)
    return is_selected.to_numpy()


def _parse_column_increment(key: str, value: object, column: Column) -> float | None:
    increment = None if column.kind in ("text", "flag") else parse_increment(value)
    if increment is not None and str(value).lstrip().startswith("-") and (column.signed or column.kind == "time"):
        remedy = f"Write +{value} to subtract, or ={value} to set the cells."
        raise InputError(Fault(f"{key} is {value!r}, which may be a value or a decrement.", key=key, remedy=remedy))
    return increment


def _parse_cell(key: str, value: object, column: Column, format: Format) -> pd.Series:
    """Parse `value` like a cell of `column`, and return it as a Series of length 1."""
    remedy = None
    if isinstance(value, dict) or (isinstance(value, list) and column.kind != "text"):
        remedy = "Give one value, or a factor such as x1.3 or +30%."
    elif column.kind in ("number", "whole") and re.fullmatch(rf"{NUMBER_PATTERN}\s*%", str(value)):
        remedy = f"Write +{value} or -{value} for a change, or a factor such as x1.3."
    if remedy:
        raise InputError(Fault(f"{key} is {value!r}.", key=key, remedy=remedy))
    if column.kind != "text" and isinstance(value, str):
        value = value.removeprefix("=")
    if isinstance(value, float) and np.isnan(value):
        value = "nan"  # refused as text; as a float, it would be read as an empty cell
    # The second column keeps the row from being dropped if the value is empty.
    cells = pd.DataFrame({column.name: pd.Series([value], dtype=object), "_": 0})
    try:
        return read_table_with_format_fallback(cells, [column, Column("_")], key, format).frame[column.name]
    except InputError as error:
        raise InputError(*(replace(fault, row=None, key=key) for fault in error.details)) from None


def _set_cells(old_cells: pd.Series | None, is_selected: Bools, new_cell: pd.Series) -> ExtensionArray:
    """Return the column with `new_cell` in the selected rows. The final validation reports a mismatch of types."""
    if old_cells is None or not old_cells.notna().any():
        return new_cell.array.take(np.where(is_selected, 0, -1), allow_fill=True)
    row_indices = np.arange(len(old_cells))
    if new_cell.isna().all():
        return old_cells.array.take(np.where(is_selected, -1, row_indices), allow_fill=True)
    return pd.concat([old_cells, new_cell]).array.take(np.where(is_selected, len(old_cells), row_indices))


def _add_increment(
    key: str, old_cells: pd.Series, is_selected: Bools, increment: float, add_note: Callable[[str], None]
) -> Floats:
    if old_cells.dtype != float:
        raise _build_error(key, "a number cannot be added to timestamps.", "Give a timestamp.")
    values = old_cells.to_numpy()
    _check_empty_cells(key, values[is_selected], "add to", add_note)
    return np.where(is_selected, values + increment, values)


def _scale_cells(
    key: str, old_cells: pd.Series, is_selected: Bools, factor: float, column: Column, add_note: Callable[[str], None]
) -> Floats:
    if column.kind not in SCALABLE_KINDS:
        raise _build_error(key, f"a {column.kind} cannot be multiplied.", "Give a value.")
    if not 0 <= factor <= MAX_MAGNITUDE:
        raise _build_error(key, f"the factor is {factor:g}.", "It must be finite, and cannot be negative.")
    values = old_cells.to_numpy()
    _check_empty_cells(key, values[is_selected], "multiply", add_note)
    scaled = np.where(is_selected, values * factor, values)
    if column.kind != "whole":
        return scaled
    if not np.allclose(scaled, scaled.round(), rtol=1e-12, atol=0, equal_nan=True):
        add_note(f"{key}: {column.name} holds whole numbers, so each scaled value is rounded to the nearest.")
    return np.floor(scaled.round(9) + 0.5)


def _check_empty_cells(key: str, values: Floats, operation: str, add_note: Callable[[str], None]) -> None:
    if empty_count := int(np.isnan(values).sum()):
        if empty_count == len(values):
            raise _build_error(key, f"there is nothing to {operation}, as the cells are empty.", "Give a value.")
        add_note(f"{key}: empty cells stay empty ({empty_count:,} of {len(values):,}).")
