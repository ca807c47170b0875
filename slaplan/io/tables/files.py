"""Derives a table's file format, compression and sheet from its path."""

import re
from pathlib import Path

from slaplan.core.errors import Fault, InputError

COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (
    *(suffix + compression for suffix in (".csv", ".tsv") for compression in ("", *COMPRESSION_BY_SUFFIX)),
    *WORKBOOK_SUFFIXES,
    *PARQUET_SUFFIXES,
)
SHEET_REFERENCE = rf"(.*?(?:{'|'.join(map(re.escape, WORKBOOK_SUFFIXES))}))#(.*)"


def split_sheet_name(path: Path) -> tuple[Path, str | None]:
    """Split a path such as `book.xlsx#Tenants` into the file and the sheet name, which is None for other paths."""
    if match := re.fullmatch(SHEET_REFERENCE, path.name, re.IGNORECASE):
        return path.with_name(match[1]), match[2]
    return path, None


def find_table_files(directory: Path, table_names: tuple[str, ...]) -> dict[str, Path]:
    """Return the file of each table in `directory`, in any supported format.

    `directory` may also be a workbook that has a sheet for each table.
    """
    try:
        if directory.suffix.lower() in WORKBOOK_SUFFIXES and directory.is_file():
            return {name: Path(f"{directory}#{name}") if len(table_names) > 1 else directory for name in table_names}
        paths = sorted(directory.iterdir())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        remedy = f"Give a directory that holds {', '.join(f'{name}.csv' for name in table_names)}."
        raise InputError(Fault(f"{cause}.", str(directory), remedy=remedy)) from None
    table_files = {}
    faults = []
    for name in table_names:
        file_names = {name + suffix for suffix in TABLE_SUFFIXES}
        candidates = [path for path in paths if path.name.lower() in file_names]
        table_files[name] = candidates[0] if candidates else directory / f"{name}.csv"
        if len(candidates) > 1:
            message = f"{' and '.join(path.name for path in candidates)} could each be {name!r}."
            faults.append(Fault(message, str(directory), remedy="Keep one."))
    if faults:
        raise InputError(*faults)
    return table_files
