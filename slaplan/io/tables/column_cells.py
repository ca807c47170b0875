"""Normalizes one column from any source to text that needs parsing, or typed values that do not."""

import unicodedata
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slaplan.core.arrays import Bools
from slaplan.io.output import FORMULA_PREFIX_PATTERN
from slaplan.io.tables.raw_table import InvalidCell, RawColumn

NUMBER_TYPES = (float, int, np.floating, np.integer, Decimal)
TEXT_TYPE = pa.large_string()
NULL_TEXT = pa.scalar(None, TEXT_TYPE)
EMPTY_TEXT = pa.scalar("", TEXT_TYPE)
MISSING_NUMBERS = pa.array(["", "null", "NULL", "undefined"], TEXT_TYPE)  # as Grafana and databases export them
MAX_QUOTED_LENGTH = 60  # characters of a cell in an error message


@dataclass(frozen=True)
class ColumnCells:
    """The cells of one column. A cell is in at most one of the fields, and is null in both arrays if it is empty."""

    text: pa.Array | None = None  # without surrounding whitespace
    typed: pa.Array | None = None  # numbers or timestamps
    invalid: dict[int, str] = field(default_factory=dict)  # `InvalidCell.description` by row index

    def get_filled_mask(self) -> Bools:
        """Return the mask of the cells that are not empty."""
        is_filled = np.any([to_numpy_mask(array.is_valid()) for array in self._arrays], axis=0)
        is_filled[list(self.invalid)] = True
        return is_filled

    def drop_nan_text(self) -> "ColumnCells":
        """Return the cells with the text `NaN` replaced by an empty cell."""
        if self.text is None or not (is_nan := pc.equal(self.text, "NaN")).true_count:
            return self
        return replace(self, text=pc.if_else(is_nan, NULL_TEXT, self.text))

    def quote_cell(self, row_index: int) -> str:
        """Return one cell, truncated and quoted for an error message."""
        cells = (array.slice(row_index, 1) for array in self._arrays)
        text = next((cell.cast(TEXT_TYPE)[0].as_py() for cell in cells if not cell.null_count), "")
        return repr(text if len(text) <= MAX_QUOTED_LENGTH else f"{text[:MAX_QUOTED_LENGTH]}...")

    @property
    def _arrays(self) -> list[pa.Array]:
        return [array for array in (self.text, self.typed) if array is not None]


def to_numpy_mask(flags: pa.Array) -> Bools:
    """Convert an Arrow Boolean array to NumPy, with False for null."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def convert_cells(cells: RawColumn, *, keep_numbers: bool = False, keep_timestamps: bool = False) -> ColumnCells:
    """Convert `cells` to text, except for the numbers or timestamps that are to be kept as they are."""
    if isinstance(cells, list):
        return _convert_objects(cells, keep_numbers, keep_timestamps)
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(TEXT_TYPE if _is_text_type(cells.type.value_type) else cells.type.value_type)
    if _is_text_type(cells.type):
        return ColumnCells(_trim_text(cells.cast(TEXT_TYPE), keep_numbers).combine_chunks())
    if isinstance(cells.type, pa.ExtensionType):  # such as pandas' periods, which are stored as integers
        return ColumnCells(_trim_text(pa.array(cells.to_pandas().astype("str"), TEXT_TYPE)))
    array = cells.combine_chunks()
    if pa.types.is_decimal(array.type) or array.type == pa.float32():
        array = array.cast(TEXT_TYPE).cast(pa.float64())  # through the decimal digits, so that 0.1 stays 0.1
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        if keep_numbers:
            return ColumnCells(typed=array.cast(pa.float64(), safe=False))
        if pa.types.is_integer(array.type):
            return ColumnCells(array.cast(TEXT_TYPE))
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        if not keep_timestamps:
            return ColumnCells(array.cast(TEXT_TYPE))
        return ColumnCells(typed=array.cast(pa.timestamp("us"), safe=False) if pa.types.is_date(array.type) else array)
    return _convert_objects(array.to_pylist(), keep_numbers, keep_timestamps)


def normalize_names(text: pa.Array) -> pa.Array:
    """Remove the apostrophe that escapes a spreadsheet formula, and normalize accents to Unicode NFC."""
    if pc.starts_with(text, "'").true_count:
        text = pc.replace_substring_regex(text, f"^'({FORMULA_PREFIX_PATTERN})", r"\1")
    if not pc.string_is_ascii(text).false_count:
        return text
    encoded = text.dictionary_encode()
    normalized = [unicodedata.normalize("NFC", name) for name in encoded.dictionary.to_pylist()]
    return pa.array(normalized, TEXT_TYPE).take(encoded.indices)


def _is_text_type(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), TEXT_TYPE, pa.string_view(), pa.binary(), pa.large_binary())


def _convert_objects(cells: list[object], keep_numbers: bool, keep_timestamps: bool) -> ColumnCells:
    cell_types = set(map(type, cells))
    if cell_types <= {str, type(None)}:
        return ColumnCells(_trim_text(pa.array(cells, TEXT_TYPE), keep_numbers))
    if keep_numbers and cell_types <= {float, type(None)}:
        return ColumnCells(typed=pa.array(cells, pa.float64()))
    invalid = {index: cell.description for index, cell in enumerate(cells) if type(cell) is InvalidCell}
    cells = [None if type(cell) is InvalidCell or (type(cell) is str and not cell.strip()) else cell for cell in cells]
    if keep_timestamps and any(issubclass(cell_type, date) for cell_type in cell_types):
        if all(cell is None or _is_naive_timestamp(cell) for cell in cells):
            return ColumnCells(typed=pa.array(pd.DatetimeIndex(cells).as_unit("us")), invalid=invalid)
        # Dates beside other cells become text: a spreadsheet that converted only some may have swapped day and month.
        keep_numbers = False
    is_number = [keep_numbers and isinstance(cell, NUMBER_TYPES) and not isinstance(cell, bool) for cell in cells]
    cell_pairs = list(zip(cells, is_number, strict=True))
    text = pa.array(
        [None if is_kept or cell is None else _format_cell(cell) for cell, is_kept in cell_pairs], TEXT_TYPE
    )
    numbers = pa.array([float(str(cell)) if is_kept else None for cell, is_kept in cell_pairs], pa.float64())
    return ColumnCells(_trim_text(text, keep_numbers), numbers if any(is_number) else None, invalid)


def _is_naive_timestamp(cell: object) -> bool:
    return type(cell) is date or (type(cell) is datetime and cell.tzinfo is None)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():  # the name 7, in a format that stores every number as a float
        return str(int(cell))
    if isinstance(cell, list | tuple | np.ndarray):
        return " ".join(map(_format_cell, cell))
    return str(cell)


def _contains_letters(text: pa.Array) -> bool:
    """Return whether the character buffer of `text` has a byte from "A" upwards, which a plain number does not."""
    chunks = text.chunks if isinstance(text, pa.ChunkedArray) else [text]
    buffers = (chunk.buffers()[2] for chunk in chunks)
    return any(np.frombuffer(buffer, np.uint8).max(initial=0) >= ord("A") for buffer in buffers if buffer)


def _trim_text(text: pa.Array, is_numeric: bool = False) -> pa.Array:
    """Strip whitespace, and replace empty cells by null. In a numeric column, `MISSING_NUMBERS` are empty too."""
    text = pc.utf8_trim_whitespace(text)
    is_empty = pc.equal(text, EMPTY_TEXT)
    if is_numeric and _contains_letters(text):  # the set lookup is much slower than this test
        is_empty = pc.is_in(text, MISSING_NUMBERS)
    return pc.if_else(is_empty, NULL_TEXT, text) if pc.any(is_empty).as_py() else text
