"""Reads the cells of a sheet of an Excel or OpenDocument workbook.

calamine is called directly, because pandas turns an error cell into an empty one.
"""

import zipfile
import zlib
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.settings import normalize_header
from slaplan.io.tables import sheet_xml
from slaplan.io.tables.cells import MAX_HEADER_ROW, check_table_size, convert_read_errors
from slaplan.io.tables.raw_table import ExpectedColumns, InvalidCell, RawTable
from slaplan.io.tables.sheet_xml import CellAddress

MAX_CELLS = 30_000_000  # in the rectangle from a sheet's first cell to its last
MAX_UNCOMPRESSED_BYTES = 512 << 20
READ_REMEDY = "Save it again as .xlsx or CSV, without a password."
READ_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    LookupError,
    EOFError,
    RuntimeError,
    OverflowError,
)
UNCOMPUTED_CELL = InvalidCell(
    "a formula that failed or has no stored value. Calculate and save the workbook, or type the value."
)
MERGED_CELL = InvalidCell("part of a merged cell. Unmerge it, and fill in each cell.")


@dataclass(frozen=True)
class SheetHeaderMatch:
    """A sheet, and its first row that contains the largest number of expected headers."""

    sheet: CalamineSheet
    row_index: int  # counted from the sheet's first row that is not empty
    header_row: Sequence[object]
    matched_headers: frozenset[str]


def read_workbook(path: Path, sheet_name: str | None, expected: ExpectedColumns) -> RawTable:
    """Read the `expected` columns from the sheet `sheet_name`, or from the only sheet that has them."""
    with convert_read_errors(path, READ_REMEDY, *READ_ERRORS), path.open("rb") as stream:
        check_table_size(path, path.stat().st_size)
        archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None
        if archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                message = f"a workbook may be {MAX_UNCOMPRESSED_BYTES >> 20} MiB at most when uncompressed."
                raise InputError(Fault(message, str(path), remedy="Save the table as CSV or Parquet."))
            _check_cell_count(str(path), sheet_xml.count_ods_cells(archive))  # calamine loads all .ods sheets at once
        try:
            with CalamineWorkbook.from_path(path) as workbook:
                names = _list_candidate_sheets(workbook, path, sheet_name, expected.table_name)
                matches = [_find_header(workbook, archive, path, name, expected) for name in names]
                return _read_sheet(_select_sheet(matches, path, expected), archive, path, expected)
        except BaseException as error:
            if type(error).__name__ == "PanicException":  # a Rust panic, whose class cannot be imported
                raise CalamineError(str(error)) from None
            raise


def _list_candidate_sheets(
    workbook: CalamineWorkbook, path: Path, sheet_name: str | None, table_name: str
) -> list[str]:
    """Return the sheet `sheet_name`, or else the visible sheet named after the table, or else all visible sheets."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if sheet_name is None:
        visible_names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
        return _filter_by_name(visible_names, table_name) or visible_names
    if sheet_name in names:
        return [sheet_name]
    if similar_names := _filter_by_name(names, sheet_name):
        return similar_names
    raise InputError(Fault(f"there is no sheet {sheet_name!r}.", str(path), remedy=suggest_name(sheet_name, names)))


def _filter_by_name(names: list[str], expected_name: str) -> list[str]:
    return [name for name in names if normalize_header(name) == normalize_header(expected_name)]


def _find_header(
    workbook: CalamineWorkbook, archive: zipfile.ZipFile | None, path: Path, sheet_name: str, expected: ExpectedColumns
) -> SheetHeaderMatch:
    source_name = f"{path}#{sheet_name}"
    if archive:  # calamine allocates the sheet's full rectangle, and aborts the process if that fails
        _check_cell_count(source_name, sheet_xml.count_xlsx_cells(archive, sheet_name, MAX_CELLS))
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=path.suffix.lower() != ".ods")
    _check_cell_count(source_name, sheet.height * sheet.width)
    first_rows = sheet.to_python(nrows=MAX_HEADER_ROW) or [[]]
    row_index = max(range(len(first_rows)), key=lambda index: len(expected.match_headers(first_rows[index])))
    return SheetHeaderMatch(sheet, row_index, first_rows[row_index], expected.match_headers(first_rows[row_index]))


def _check_cell_count(source_name: str, cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        message = f"a sheet may span {MAX_CELLS:,} cells at most, and this one spans {cell_count:,}."
        raise InputError(
            Fault(message, source_name, remedy="Delete stray cells far from the table, or save it as CSV.")
        )


def _select_sheet(matches: list[SheetHeaderMatch], path: Path, expected: ExpectedColumns) -> SheetHeaderMatch:
    nonempty_matches = [match for match in matches if match.header_row]
    if not nonempty_matches:
        raise InputError(Fault("the sheet is empty.", str(path), remedy="It needs a header row."))
    complete_names = [
        match.sheet.name
        for match in nonempty_matches
        if match.matched_headers and expected.required_headers <= match.matched_headers
    ]
    if len(complete_names) > 1:
        message = f"the sheets {', '.join(map(repr, complete_names))} could each be {expected.table_name!r}."
        raise InputError(Fault(message, str(path), remedy=f'Name one, as in "{path.name}#{complete_names[0]}".'))
    return max(nonempty_matches, key=lambda match: (match.sheet.name in complete_names, len(match.matched_headers)))


def _read_sheet(
    match: SheetHeaderMatch, archive: zipfile.ZipFile | None, path: Path, expected: ExpectedColumns
) -> RawTable:
    sheet = match.sheet
    top_row, first_column = sheet.start or (0, 0)
    first_row = top_row + match.row_index + 1  # of the data, counted from 0
    rows = sheet.to_python(preserve_errors=True, empty_as_none=True)[match.row_index + 1 :]
    columns = {
        index: [_convert_error_cell(row[index]) for row in rows]
        for index in expected.find_column_indices(match.header_row)
    }

    def make_relative(address: CellAddress) -> CellAddress:
        return address[0] - first_row, address[1] - first_column

    invalid_cells: dict[CellAddress, InvalidCell] = {}
    if archive:
        for address in sheet_xml.find_uncomputed_formulas(archive, sheet.name):
            invalid_cells[make_relative(address)] = UNCOMPUTED_CELL
    is_ods = path.suffix.lower() == ".ods"
    ranges = sheet_xml.find_ods_merged_ranges(archive, sheet.name) if archive and is_ods else sheet.merged_cell_ranges
    for first_address, last_address in ranges:
        row, column = make_relative(first_address)
        if column in columns and 0 <= row < len(rows) and rows[row][column] is not None:
            covered = _list_covered_cells((row, column), make_relative(last_address), columns)
            invalid_cells |= dict.fromkeys(covered, MERGED_CELL)
    invalid_cells = {
        (row, column): cell for (row, column), cell in invalid_cells.items() if row >= 0 and column in columns
    }
    row_count = max([len(rows), *(row + 1 for row, _ in invalid_cells)])
    for cells in columns.values():
        cells += [None] * (row_count - len(cells))
    for (row, column), invalid_cell in invalid_cells.items():
        columns[column][row] = invalid_cell
    row_numbers = pd.RangeIndex(first_row + 1, first_row + 1 + row_count)
    return RawTable(f"{path}#{sheet.name}", match.header_row, row_numbers, columns, may_use_point_as_thousands=True)


def _list_covered_cells(first: CellAddress, last: CellAddress, column_indices: Container[int]) -> Iterable[CellAddress]:
    """Return the cells of a merged range that are in `column_indices`, except the first, which holds the value."""
    spanned_columns = [index for index in range(first[1], last[1] + 1) if index in column_indices]
    return list(product(range(first[0], last[0] + 1), spanned_columns))[1:]


def _convert_error_cell(cell: object) -> object:
    return InvalidCell(f"the error {cell.value}. Correct its formula.") if type(cell) is CellError else cell
