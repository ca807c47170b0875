"""The layout of a decision's directory, and reading it back."""

import hashlib
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from slaplan.core.errors import Fault, InputError
from slaplan.io.file_names import RESULT_FILE
from slaplan.io.output import FORMULA_PREFIX_PATTERN, read_json_object, require_writable
from slaplan.io.output_directory import OutputDirectory
from slaplan.studies.decisions.decision import Decision
from slaplan.studies.execution.store import RUNS_DIRECTORY

FORMAT_VERSION = 1
FUTURES_DIRECTORY = "futures"
TABLE_FILES = ("fleet.csv", "levels.csv", "futures.csv", "alternatives.csv", "curve.csv")
IDENTITY = {"method": "decide"}
FUTURE_IDENTITY = {"method": "decide", "content": "future"}
REQUIRED_KEYS = ("status", "cost", "bound", "gap", "fixed", "objective", "notes")
MAX_NAME_LENGTH = 60
_PORTABLE_NAME = re.compile(rf"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{{0,{MAX_NAME_LENGTH}}}")


def open_decision_directory(path: Path, input_paths: Collection[Path]) -> OutputDirectory:
    """Return the output directory at `path`, or raise `InputError` if a decision cannot be saved there."""
    output = OutputDirectory(path, RESULT_FILE, IDENTITY, input_paths)
    output.require_replaceable(TABLE_FILES)
    require_writable(path / RUNS_DIRECTORY)
    return output


def open_future_directory(path: Path, future_name: str, input_paths: Collection[Path] = ()) -> OutputDirectory:
    """Return the directory of a future's plan. A name that not every file system accepts is replaced."""
    name = future_name
    if not _PORTABLE_NAME.fullmatch(name):
        checksum = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:MAX_NAME_LENGTH]}-{checksum}"
    return OutputDirectory(path / FUTURES_DIRECTORY / name, RESULT_FILE, FUTURE_IDENTITY, input_paths)


def require_replaceable(
    path: Path, future_names: Iterable[str], table_names: Collection[str], input_paths: Collection[Path]
) -> None:
    """Raise `InputError` unless a decision and its futures' plans can be saved at `path`."""
    open_decision_directory(path, input_paths)
    for future_name in future_names:
        output = open_future_directory(path, future_name, input_paths)
        if output.path.exists():
            output.require_replaceable(f"{name}.csv" for name in table_names)


def has_decision(path: Path) -> bool:
    """Return whether the directory's `result.json` is that of a decision, rather than of a plan or of one future."""
    record = read_json_object(path / RESULT_FILE)
    return IDENTITY.items() <= record.items() and not FUTURE_IDENTITY.items() <= record.items()


def read_decision(path: Path) -> Decision:
    """Open a stored decision, or raise `InputError` if this release cannot read it."""
    record = read_json_object(path / RESULT_FILE)
    if record.get("format_version") != FORMAT_VERSION:
        message = f"format_version is {record.get('format_version')!r}, and this release reads {FORMAT_VERSION}."
        raise InputError(Fault(message, str(path / RESULT_FILE), key="format_version", remedy="Upgrade slaplan."))
    if missing_keys := [key for key in REQUIRED_KEYS if key not in record]:
        message = f"the key {missing_keys[0]!r} is missing."
        raise InputError(Fault(message, str(path / RESULT_FILE), remedy="Run decide with another output directory."))
    record.pop("answer", None)
    plans = {}
    for future in record.get("futures", ()):
        directory = open_future_directory(path, future["future"]).path
        plans[future["future"]] = {file.stem: read_written_table(file) for file in sorted(directory.glob("*.csv"))}
    return Decision(record, plans)


def read_written_table(path: Path) -> pd.DataFrame:
    """Return the cells of a file from `format_csv` as text, without the apostrophes that escape formulas."""
    table = pd.read_csv(path, dtype="str", keep_default_na=False)
    escape_pattern = f"^'(?={FORMULA_PREFIX_PATTERN})"
    return table.replace(escape_pattern, "", regex=True).rename(columns=lambda name: re.sub(escape_pattern, "", name))
