"""Reads the cells of a CSV file as text."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from slaplan.core.errors import Fault, InputError
from slaplan.io.tables.cells import MAX_HEADER_ROW, check_table_size, count_newlines, read_utf8
from slaplan.io.tables.raw_table import ExpectedColumns, RawTable
from slaplan.io.tables.table import FaultCollector, Table

SEPARATORS = ",;\t|"
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
MAX_HEADER_BYTES = 1_000_000  # of the rows that are searched for the header
EXTRA_COLUMN_COUNTS = (1, 40)  # beyond the header's width; the second is tried if a row is wider than the first


class _Header(NamedTuple):
    row_index: int
    separator: str
    cells: list[str]


def read_delimited(path: Path, expected: ExpectedColumns, encoding: str) -> RawTable:
    """Find the header row and the separator of a CSV file, and read the `expected` columns."""
    content = read_utf8(path, encoding, expected.max_rows)
    line_count = count_newlines(content)
    if not content.endswith(b"\n"):
        line_count += 1
    first_lines = [match[0] for match in islice(LINE.finditer(content, 0, MAX_HEADER_BYTES), MAX_HEADER_ROW)]
    separator_count = max(line.count(separator.encode()) for line in first_lines for separator in SEPARATORS)
    check_table_size(path, column_count=separator_count + 1)
    try:
        header = _find_header([line.decode(errors="ignore") for line in first_lines], expected)
    except csv.Error as error:
        remedy = "Check that it is a CSV file, and close every quote."
        raise InputError(Fault(f"its first rows cannot be read ({error}).", str(path), remedy=remedy)) from None
    del content[: sum(map(len, first_lines[: header.row_index]))]
    column_indices = expected.find_column_indices(header.cells)
    collector = FaultCollector()
    cells = _parse_with_arrow(content, header, column_indices) if column_indices else pa.table({})
    if cells is None or (column_indices and len(cells) != line_count - header.row_index):
        cells = _parse_with_pandas(content, header, column_indices, str(path), collector)
    return RawTable(
        source_name=str(path),
        header_row=header.cells,
        row_numbers=pd.RangeIndex(header.row_index + 2, header.row_index + 1 + len(cells)),
        columns=dict(zip(column_indices, cells.slice(1).columns, strict=True)),
        may_use_point_as_thousands=header.separator == ";",
        faults=tuple(collector.faults),
    )


def _find_header(lines: list[str], expected: ExpectedColumns) -> _Header:
    """Return the first row, with its separator, that contains the largest number of expected headers."""
    candidates = []
    for row_index, line in enumerate(lines):
        for separator in [separator for separator in SEPARATORS if separator in line] or [","]:
            cells = next(csv.reader(lines[row_index:], delimiter=separator, skipinitialspace=True), [])
            candidates.append(_Header(row_index, separator, cells))
    return max(candidates, key=lambda row: (len(expected.match_headers(row.cells)), -row.row_index, len(row.cells)))


def _parse_with_arrow(content: bytearray, header: _Header, column_indices: list[int]) -> pa.Table | None:
    """Parse a file whose rows have one width and no space before a quote, or return None for any other file.

    Arrow is several times faster than pandas.
    """
    if b'"' in content and b' "' in content:
        return None
    names = list(map(str, column_indices))
    with suppress(pa.ArrowInvalid):
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(header.cells)))), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, include_columns=names, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    return None


def _parse_with_pandas(
    content: bytearray, header: _Header, column_indices: list[int], source_name: str, collector: FaultCollector
) -> pa.Table:
    """Parse a file with rows of any width, and add a fault for each row that has extra cells or a stray quote."""
    overflow_message = "more cells than the header has."
    overflow_remedy = f"Quote cells that hold {header.separator!r}."
    width = len(header.cells)
    text = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for extra_count in EXTRA_COLUMN_COUNTS:
        try:
            cells = pd.read_csv(
                io.BytesIO(text),
                sep=header.separator,
                names=range(width + extra_count),
                dtype="str",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
            break
        except pd.errors.ParserError as error:
            parser_message = str(error)
    else:
        if match := re.search(r"starting at row (\d+)", parser_message):
            quote_row = header.row_index + int(match[1]) + 1
            raise InputError(Fault("a quote is never closed.", source_name, quote_row, remedy="Close it."))
        match = re.search(r"in line (\d+)", parser_message)
        row_number = header.row_index + int(match[1]) if match else None
        raise InputError(Fault(overflow_message, source_name, row_number, remedy=overflow_remedy))
    first_row = header.row_index + 1
    table = Table(source_name, cells.set_axis(pd.RangeIndex(first_row, first_row + len(cells))))
    has_extra_cells = np.any([cells[index].str.strip() != "" for index in range(width, width + extra_count)], axis=0)
    collector.add_rows(table, has_extra_cells, lambda _: overflow_message, remedy=overflow_remedy)
    if b'"' in text:
        # Two stray quotes merge all the rows between them into one cell.
        for index in column_indices:
            column = cells[index]
            spans_rows = column.str.contains("\n") & (
                column.str.count(re.escape(header.separator)) >= max(width - 1, 2)
            )
            collector.add_rows(
                table, spans_rows, lambda _: "a quoted cell runs over the rows below.", remedy="Close its quote."
            )
    return pa.table({str(index): pa.array(cells[index]) for index in column_indices})
