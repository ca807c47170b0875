"""Parses text to numbers, Booleans and choices. An invalid cell becomes null, and the validation reports it."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slaplan.core.arrays import Bools, Floats
from slaplan.core.errors import Fault, InputError
from slaplan.io.tables.column_cells import NULL_TEXT, TEXT_TYPE, to_numpy_mask
from slaplan.io.tables.raw_table import RawTable

NUMBER = r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?"
AMBIGUOUS_NUMBER = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 can mean 1234 or 1.234
TRUE_WORDS = pa.array(["yes", "y", "true", "1", "1.0"], TEXT_TYPE)
FALSE_WORDS = pa.array(["no", "n", "false", "0", "0.0"], TEXT_TYPE)
PERCENT_CHARACTERS = "% \u00a0\u202f"  # the sign and the spaces that may precede it
SEPARATOR_PATTERNS = {" ": "[ \u00a0\u202f]", "'": "['\u2019]"}  # with their typographic variants
SAMPLE_SIZE = 200  # cells that are inspected to detect a column's notation


def match_cells(text: pa.Array, pattern: str) -> Bools:
    """Return the mask of the cells that fully match the regular expression `pattern`."""
    return to_numpy_mask(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def to_numpy_floats(numbers: pa.Array) -> Floats:
    """Convert an Arrow array of floats to a writable NumPy array, with NaN for null."""
    return numbers.to_numpy(zero_copy_only=False, writable=True)


def parse_standard_numbers(text: pa.Array) -> Floats | None:
    """Parse a column of finite numbers with decimal points, or return None for any other column.

    This is the common case, and needs no regular expression. The cast is exact, so times survive a round trip.
    """
    with suppress(pa.ArrowInvalid):
        text.slice(0, SAMPLE_SIZE).cast(pa.float64())  # Arrow is slow to fail on a long column
        values = to_numpy_floats(text.cast(pa.float64()))
        if np.isfinite(values).sum() == len(text) - text.null_count:
            return values
    return None


def detect_decimal_mark(columns: Sequence[pa.Array], raw_table: RawTable) -> str:
    """Return the decimal mark that the numbers of a table use, or raise `InputError` if it is ambiguous."""
    cells = pa.chunked_array(columns, TEXT_TYPE)
    first_ambiguous_index = {}
    for mark in ".,":
        has_mark = to_numpy_mask(pc.match_substring(cells, mark).combine_chunks())
        marked_cells = pc.utf8_rtrim(cells.filter(has_mark), PERCENT_CHARACTERS).combine_chunks()
        for sample in (marked_cells.slice(0, SAMPLE_SIZE), marked_cells):
            is_number = match_cells(sample, NUMBER)
            if (is_number & ~match_cells(sample, AMBIGUOUS_NUMBER)).any():
                return mark
        if is_number.any():
            first_ambiguous_index[mark] = int(np.flatnonzero(has_mark)[is_number.argmax()])
    if "," in first_ambiguous_index:
        mark = ","
    elif first_ambiguous_index and raw_table.may_use_point_as_thousands:
        mark = "."
    else:
        return "."
    index = first_ambiguous_index[mark]
    raise InputError(
        Fault(
            f"{cells[index].as_py()!r} may hold a decimal mark or a thousands separator.",
            raw_table.source_name,
            raw_table.row_numbers[index % len(raw_table.row_numbers)],
            key="format.decimal",
            remedy=f'Set [format] thousands = "{mark}" in the scenario if it separates thousands, '
            f'or [format] decimal = "{mark}" if it is the decimal mark.',
        )
    )


def remove_thousands_separators(text: pa.Array, separator: str) -> pa.Array:
    """Remove `separator` from the cells in which it groups digits in threes. Other cells are unchanged."""
    pattern = SEPARATOR_PATTERNS.get(separator, f"[{separator}]")
    grouped_number = rf"[+-]?[1-9][0-9]{{0,2}}({pattern}[0-9]{{3}})+([^0-9{separator}][0-9]*)?"
    is_grouped = match_cells(text, rf"{grouped_number}( ?[A-Za-z]+)?")  # a size may have a unit
    return pc.if_else(is_grouped, pc.replace_substring_regex(text, pattern, ""), text)


def parse_numbers(text: pa.Array, decimal_mark: str) -> Floats:
    """Parse numbers that are written with `decimal_mark`."""
    is_valid = match_cells(text, NUMBER.replace("[.,]", f"[{decimal_mark}]"))
    if decimal_mark == ",":
        text = pc.replace_substring(text, ",", ".")
    return to_numpy_floats(pc.if_else(is_valid, text, NULL_TEXT).cast(pa.float64()))


def parse_shares(text: pa.Array, decimal_mark: str) -> Floats:
    """Parse fractions, each of which may be written as a percentage."""
    values = parse_numbers(pc.utf8_rtrim_whitespace(pc.replace_substring_regex(text, "%$", "")), decimal_mark)
    return np.where(to_numpy_mask(pc.ends_with(text, "%")), values / 100, values)


def parse_booleans(text: pa.Array) -> pd.arrays.BooleanArray:
    """Parse `TRUE_WORDS` and `FALSE_WORDS` case-insensitively."""
    words = pc.utf8_lower(text)
    is_true = to_numpy_mask(pc.is_in(words, TRUE_WORDS))
    is_false = to_numpy_mask(pc.is_in(words, FALSE_WORDS))
    return pd.arrays.BooleanArray(is_true, ~(is_true | is_false))


def parse_choices(text: pa.Array, choices: Sequence[str]) -> pa.Array:
    """Return the cells in lower case, with null for those that are not among `choices`."""
    words = pc.utf8_lower(text)
    return pc.if_else(pc.is_in(words, pa.array(choices, TEXT_TYPE)), words, NULL_TEXT)
