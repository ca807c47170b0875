"""Exported model files. Each starts with a comment that holds its checksum, so an edited file is not replaced."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slaplan.core.errors import Fault, InputError
from slaplan.io.output import compute_file_checksum, require_writable, stage_files

_COMMENT_PREFIXES = {".lp": "\\", ".mps": "*"}
_MAX_HEADER_BYTES = 200


@contextmanager
def stage_model_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write a model to, and move it to `path` with a checksum header.

    Raises
    ------
    InputError
        If `path` is not writable, or is an existing file other than an unmodified export.
    """
    require_writable(path.parent)
    is_replaceable = not path.exists() or _has_valid_header(path)
    if not is_replaceable and b"Pyomo" not in _read_first_line(path):
        raise _build_conflict_error(path)
    with stage_files(path.parent) as staging_directory:
        body_path = staging_directory / f"body{path.suffix}"
        if body_path.name == path.name:
            body_path = body_path.with_stem("model")
        yield body_path
        checksum = compute_file_checksum(body_path)
        # Release 0.2.0 wrote no header. Replacing its export by the same model loses nothing.
        if not is_replaceable and compute_file_checksum(path) != checksum:
            raise _build_conflict_error(path)
        with body_path.open("rb") as body, (staging_directory / path.name).open("wb") as target:
            target.write(_format_header(path, checksum))
            shutil.copyfileobj(body, target)
        body_path.unlink()


def _format_header(path: Path, checksum: str) -> bytes:
    return f"{_COMMENT_PREFIXES[path.suffix.lower()]} slaplan {checksum}\n".encode()


def _read_first_line(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as stream:
        return stream.readline(_MAX_HEADER_BYTES)


def _has_valid_header(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        header = stream.readline(_MAX_HEADER_BYTES)
        return header == _format_header(path, hashlib.file_digest(stream, "sha256").hexdigest())


def _build_conflict_error(path: Path) -> InputError:
    message = "the file exists and is not an unmodified export."
    return InputError(Fault(message, source=str(path), remedy="Choose another file name, or delete the file."))
