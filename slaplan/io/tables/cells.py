"""Reads, decompresses and decodes text files within the size limits that apply to every table."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from slaplan.core.errors import Fault, InputError
from slaplan.io.tables.files import COMPRESSION_BY_SUFFIX

MAX_HEADER_ROW = 30  # the header must be among a file's first rows
MAX_BYTES = 1 << 30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 16_384  # as in a spreadsheet
READ_BLOCK_BYTES = 1 << 20
# After this many bytes, a compressed file is refused if its projected size exceeds a limit by the margin.
PROJECTION_START_BYTES = 32 * READ_BLOCK_BYTES
PROJECTION_MARGIN = 1.25
MAX_COMPRESSION_RATIO = 10_000
NEWLINE = ord("\n")
SIZE_REMEDY = "Drop unused columns, or split the period."
BYTE_ORDER_MARKS = {  # override [format] encoding; the UTF-32 mark starts with the UTF-16 mark, so it comes first
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
BINARY_SIGNATURES = {  # the description and the remedy, by a file's first bytes
    b"PK\x03\x04": ("a zip archive or a workbook", "Unpack it, or end its name in .xlsx or .ods."),
    b"\xd0\xcf\x11\xe0": ("a workbook", "End its name in .xls."),
    b"PAR1\x15": ("a Parquet file", "End its name in .parquet."),
    b"\x1f\x8b": ("compressed with gzip", "End its name in .gz."),
    b"\xfd7zXZ": ("compressed with xz", "Decompress it, or compress it with gzip."),
}


def check_table_size(
    source: str | Path, byte_count: int = 0, row_count: int = 0, column_count: int = 0, max_rows: int = MAX_ROWS
) -> None:
    """Raise `InputError` if `byte_count`, `row_count` or `column_count` is above its limit."""
    if byte_count > MAX_BYTES:
        raise InputError(Fault("this table may be 1 GiB at most when uncompressed.", str(source), remedy=SIZE_REMEDY))
    if row_count > max_rows:
        remedy = "Split the period, or aggregate the rows."
        raise InputError(Fault(f"this table may have {max_rows:,} rows at most.", str(source), remedy=remedy))
    if column_count > MAX_COLUMNS:
        remedy = "Drop unused columns, and write one record to a row."
        raise InputError(Fault(f"this table may have {MAX_COLUMNS:,} columns at most.", str(source), remedy=remedy))


@contextmanager
def convert_read_errors(path: Path, remedy: str, *error_types: type[Exception]) -> Iterator[None]:
    """Convert I/O errors, and errors of the further `error_types`, to an `InputError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        remedy = "Check the path; in a scenario, it is relative to that file."
        raise InputError(Fault("no such file.", str(path), remedy=remedy)) from None
    except IsADirectoryError:
        raise InputError(Fault("this is a directory.", str(path), remedy="Give one file.")) from None
    except MemoryError:
        raise InputError(Fault("there is not enough memory to read it.", str(path), remedy=SIZE_REMEDY)) from None
    except (OSError, ValueError, pa.ArrowException, *error_types) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        raise InputError(Fault(f"cannot be read ({cause}).", str(path), remedy=remedy)) from None


def read_text(path: Path, encoding: str) -> str:
    """Return the decompressed and decoded content of a text file."""
    return read_utf8(path, encoding).decode()


def read_utf8(path: Path, encoding: str, max_rows: int = MAX_ROWS) -> bytearray:
    """Return the decompressed content of a text file in UTF-8, without a byte-order mark."""
    with convert_read_errors(path, "Check that the file is complete, and that its extension matches its format."):
        content = _read_bytes(path, max_rows)
        for signature, (description, remedy) in BINARY_SIGNATURES.items():
            if content.startswith(signature):
                raise InputError(Fault(f"this is {description}.", str(path), remedy=remedy))
        encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if content.startswith(mark)), encoding)
        if encoding != "utf-8" or not content.isascii():
            content = bytearray(_decode_text(path, content, encoding).removeprefix("\ufeff"), "utf-8")
    if (nul_offset := content.find(0)) >= 0:
        message = f"this is not {encoding} text, as it holds a NUL character."
        remedy = 'Remove that, or name the encoding in the scenario: [format] encoding = "utf-16".'
        row_number = content.count(NEWLINE, 0, nul_offset) + 1
        raise InputError(Fault(message, str(path), row_number, key="format.encoding", remedy=remedy))
    if not content or content.isspace():
        raise InputError(Fault("the file is empty.", str(path), remedy="Check that it was saved completely."))
    return content


def count_newlines(content: bytes | bytearray) -> int:
    """Return the number of line feeds in `content`, several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == NEWLINE))


def _read_bytes(path: Path, max_rows: int) -> bytearray:
    """Read and decompress a file in blocks, and stop as soon as it is known to be above a limit."""
    file_size = path.stat().st_size
    check_table_size(path, file_size)
    compression = COMPRESSION_BY_SUFFIX.get(path.suffix.lower())
    content = bytearray()
    line_count = 0
    with path.open("rb") as file:
        stream = pa.CompressedInputStream(file, compression) if compression else file
        while block := stream.read(READ_BLOCK_BYTES):
            content += block
            line_count += count_newlines(block) or block.count(b"\r")
            projection_factor = 1.0
            if compression and len(content) >= PROJECTION_START_BYTES:
                projection_factor = max(1.0, file_size / file.tell() / PROJECTION_MARGIN)
                if len(content) > MAX_COMPRESSION_RATIO * file.tell():
                    message = f"it expands more than {MAX_COMPRESSION_RATIO:,} times when decompressed."
                    raise InputError(Fault(message, str(path), remedy="Check its content, and give it uncompressed."))
            row_count = int(projection_factor * line_count) - MAX_HEADER_ROW
            check_table_size(path, int(projection_factor * len(content)), row_count, max_rows=max_rows)
    return content


def _decode_text(path: Path, content: bytearray, encoding: str) -> str:
    try:
        return content.decode(encoding)
    except LookupError:
        message = f"there is no encoding {encoding!r}."
        raise InputError(Fault(message, str(path), key="format.encoding", remedy='Try "cp1252" or "utf-16".')) from None
    except UnicodeDecodeError as error:
        message = f"this is not {encoding} text."
        remedy = 'Save the file as CSV in UTF-8, or name its encoding in the scenario: [format] encoding = "cp1252".'
        row_number = content.count(NEWLINE, 0, error.start) + 1
        raise InputError(Fault(message, str(path), row_number, key="format.encoding", remedy=remedy)) from None
