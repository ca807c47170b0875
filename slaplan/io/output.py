"""Atomic file writes, and the conversion of tables to CSV and JSON."""

import hashlib
import json
import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.core.types import JsonObject

# A spreadsheet evaluates a cell that matches this pattern as a formula. The writer prefixes such a cell with one more
# apostrophe, and the reader removes one.
FORMULA_PREFIX_PATTERN = r"'*[=+\-@\t\r]"


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV without its index, with the cells that look like formulas escaped."""
    escaped = table.copy(deep=False)
    for index, (_, column) in enumerate(table.items()):
        if column.dtype.kind == "O":  # strings, categories and arbitrary objects
            cells = column if column.dtype == "str" else column.astype("str")
            is_formula = cells.str.match(FORMULA_PREFIX_PATTERN).to_numpy()
            if is_formula.any():
                escaped.isetitem(index, cells.mask(is_formula, "'" + cells).array)
    header = [f"'{name}" if re.match(FORMULA_PREFIX_PATTERN, name) else name for name in map(str, table.columns)]
    return escaped.to_csv(index=False, header=header, lineterminator="\n")


def convert_to_json_rows(table: pd.DataFrame) -> list[JsonObject]:
    """Return one JSON object for each row. Missing and infinite values are None, and timestamps are text as in CSV."""
    columns = {str(name): _convert_to_json_values(column) for name, column in table.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _convert_to_json_values(column: pd.Series) -> list[object]:
    if pd.api.types.is_datetime64_any_dtype(column):
        column = column.astype("str")
    is_null = column.isna()
    if pd.api.types.is_float_dtype(column):
        is_null |= column.abs() == math.inf
    if is_null.any():
        column = column.astype(object).mask(is_null, None)
    return list(column.tolist())


def read_json_object(path: Path) -> JsonObject:
    """Return the JSON object in `path`, or an empty dict if the file is missing or holds none."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def compute_file_checksum(path: str | Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def encode_files(files: Mapping[str, str | bytes]) -> dict[str, bytes]:
    """Return `files` with text encoded as UTF-8."""
    return {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}


def write_files(output_directory: Path, files: Mapping[str, str | bytes]) -> None:
    """Write the contents in `files` by name. No existing file is replaced until all of them are written."""
    with stage_files(output_directory) as staging_directory:
        for name, content in encode_files(files).items():
            (staging_directory / name).write_bytes(content)


@contextmanager
def stage_files(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose files are moved into `output_directory` when the block succeeds."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output_directory, prefix=".slaplan-") as staging_directory:
            yield Path(staging_directory)
            for path in Path(staging_directory).iterdir():
                os.replace(path, output_directory / path.name)
    except OSError as error:
        raise _build_write_error(output_directory, error) from None


def require_writable(directory: Path) -> None:
    """Raise `InputError` unless files can be created in `directory`, which need not exist and is not created."""
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if existing.is_file():
        raise InputError(Fault(f"{existing} is a file.", remedy="Give a directory for the output."))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise _build_write_error(directory, error) from None


def _build_write_error(directory: Path, error: OSError) -> InputError:
    message = f"cannot write there ({error.strerror})."
    return InputError(Fault(message, source=str(directory), remedy="Choose another output directory."))
