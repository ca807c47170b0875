"""Reads from a workbook's XML what calamine does not report: a sheet's extent, uncomputed formulas and .ods merges.

calamine has a cell limit of its own, but a sheet just below it takes over 3 GB, and a failed allocation aborts
the process. So the extent must be known before the sheet is loaded.
"""

import io
import re
from collections.abc import Iterator
from functools import reduce
from typing import TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile

CellAddress: TypeAlias = tuple[int, int]  # row and column, counted from 0

XLSX_WORKBOOK = "xl/workbook.xml"
XLSX_DIMENSION = re.compile(rb'dimension ref="(?:[A-Z]+\d+:)?([A-Z]+)(\d+)"')
XLSX_FILLED_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
XLSX_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c (?P<attributes>[^>]*)>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[^>]*>)"
    rb"\s*(?:<(?:\w+:)?v\b[^>]*>(?P<value>[^<]*))?"
)
ODS_CONTENT = "content.xml"
ODS_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def count_xlsx_cells(archive: ZipFile, sheet_name: str, max_cells: int) -> int:
    """Count the cells from A1 to the last value of an .xlsx sheet. Up to `max_cells`, the result may be too high."""
    if XLSX_WORKBOOK not in archive.namelist():
        return 0
    sheet_path = _find_sheet_path(archive, sheet_name)
    with archive.open(sheet_path) as stream:
        dimension = XLSX_DIMENSION.search(stream.read(4096))
    if dimension and (stated_count := _parse_column_letters(dimension[1]) * int(dimension[2])) <= max_cells:
        return stated_count
    # The stated dimension includes cells that have only a format.
    column_letters = set()
    row_count = 0
    for match in XLSX_FILLED_CELL.finditer(archive.read(sheet_path)):
        column_letters.add(match[1])
        row_count = int(match[2])
    return row_count * max(map(_parse_column_letters, column_letters), default=0)


def count_ods_cells(archive: ZipFile) -> int:
    """Count the cells from A1 to the last value over all sheets of an .ods file, or return 0 if none has a long gap."""
    content = archive.read(ODS_CONTENT) if ODS_CONTENT in archive.namelist() else b""
    if not re.search(rb'repeated="\d{3}', content):
        return 0
    row_counts: dict[str, int] = {}
    column_counts: dict[str, int] = {}
    for sheet_name, rows, columns, _ in _iterate_ods_cells(content):
        row_counts[sheet_name] = rows.stop
        column_counts[sheet_name] = max(columns.stop, column_counts.get(sheet_name, 0))
    return sum(row_count * column_counts[sheet_name] for sheet_name, row_count in row_counts.items())


def find_uncomputed_formulas(archive: ZipFile, sheet_name: str) -> Iterator[CellAddress]:
    """Yield each formula without a valid stored value, which calamine would read as empty or as 0."""
    if XLSX_WORKBOOK in archive.namelist():
        yield from _find_uncomputed_xlsx_formulas(archive, sheet_name)
    elif ODS_CONTENT in archive.namelist():
        yield from _find_uncomputed_ods_formulas(archive.read(ODS_CONTENT), sheet_name)


def find_ods_merged_ranges(archive: ZipFile, sheet_name: str) -> Iterator[tuple[CellAddress, CellAddress]]:
    """Yield the first and the last cell of each merged range of an .ods sheet that holds a value."""
    content = archive.read(ODS_CONTENT)
    if b"-spanned=" not in content:
        return
    for name, rows, columns, cell in _iterate_ods_cells(content):
        height = int(cell.get(f"{ODS_NAMESPACE}number-rows-spanned", 1))
        width = int(cell.get(f"{ODS_NAMESPACE}number-columns-spanned", 1))
        if name == sheet_name and height * width > 1:
            yield (rows.start, columns.start), (rows.start + height - 1, columns.start + width - 1)


def _find_uncomputed_xlsx_formulas(archive: ZipFile, sheet_name: str) -> Iterator[CellAddress]:
    content = archive.read(_find_sheet_path(archive, sheet_name))
    if not re.search(rb"f[ >/]", content):
        return
    # Some libraries store 0 for every formula, and ask the spreadsheet application to recalculate on opening.
    placeholder = b"0" if re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(XLSX_WORKBOOK)) else b""
    for cell in XLSX_FORMULA_CELL.finditer(content):
        has_text_value = b't="str"' in cell["attributes"] and cell["value"] is not None
        if not has_text_value and (cell["value"] or b"").strip() in (b"", placeholder):
            reference = re.search(rb'\br="([A-Z]+)(\d+)"', cell["attributes"])
            if not reference:
                raise ValueError("a formula has no stored value")
            yield int(reference[2]) - 1, _parse_column_letters(reference[1]) - 1


def _find_uncomputed_ods_formulas(content: bytes, sheet_name: str) -> Iterator[CellAddress]:
    if b":formula=" not in content:
        return
    for name, rows, columns, cell in _iterate_ods_cells(content):
        if name == sheet_name and cell.get(f"{ODS_NAMESPACE}formula"):
            value_types = [value for key, value in cell.items() if key.endswith("}value-type")]
            displayed_text = "".join(cell.itertext()).strip()
            if "error" in value_types or displayed_text.startswith(("#", "Err:")) or not (value_types or len(cell)):
                yield rows.start, columns.start


def _iterate_ods_cells(content: bytes) -> Iterator[tuple[str, range, range, ElementTree.Element]]:
    """Yield each cell that is not empty, with its sheet's name and the rows and columns over which it is repeated."""
    sheet_name = ""
    rows = range(0)
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and element.tag == f"{ODS_NAMESPACE}table":
            sheet_name = element.get(f"{ODS_NAMESPACE}name", "")
            rows = range(0)
        elif event == "end" and element.tag == f"{ODS_NAMESPACE}table-row":
            rows = range(rows.stop, rows.stop + int(element.get(f"{ODS_NAMESPACE}number-rows-repeated", 1)))
            columns = range(0)
            for cell in element:
                columns = range(
                    columns.stop, columns.stop + int(cell.get(f"{ODS_NAMESPACE}number-columns-repeated", 1))
                )
                if len(cell) or any(key.endswith(("}value-type", "}formula")) for key in cell.attrib):
                    yield sheet_name, rows, columns, cell
            element.clear()


def _find_sheet_path(archive: ZipFile, sheet_name: str) -> str:
    """Return the path of an .xlsx sheet's XML inside the archive."""
    sheets = ElementTree.fromstring(archive.read(XLSX_WORKBOOK)).iterfind(".//{*}sheet")
    link_ids = {sheet.get("name"): value for sheet in sheets for key, value in sheet.items() if key.endswith("}id")}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[link_ids[sheet_name]]
    return "xl/" + target.removeprefix("/").removeprefix("xl/")


def _parse_column_letters(letters: bytes) -> int:
    """Convert a column name such as `AB` to its number, counted from 1."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
