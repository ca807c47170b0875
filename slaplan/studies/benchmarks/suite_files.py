"""Finding and parsing suite files, and finding the scenarios in a directory."""

import tomllib
from pathlib import Path

from pydantic import Field

from slaplan.core.errors import EXAMPLES_DIRECTORY, Fault, InputError
from slaplan.core.settings import SettingsModel, validate_settings
from slaplan.core.types import SettingValues

SUITES_DIRECTORY = EXAMPLES_DIRECTORY / "suites"
SCENARIO_FILE = "scenario.toml"


class SuiteEntry(SettingsModel):
    """One `[[suite]]` table."""

    scenario: str | None = None
    problem: str | None = None  # in place of a scenario, for generated instances
    set: SettingValues = Field(default_factory=dict)
    vary: SettingValues = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)  # glob patterns by key; each match gives one instance


class _SuiteFile(SettingsModel):
    suite: tuple[SuiteEntry, ...] = Field(min_length=1)
    format_version: int = Field(1, ge=1, le=1)


def list_suite_names() -> list[str]:
    """Return the names of the bundled suites."""
    return sorted(path.stem for path in SUITES_DIRECTORY.glob("*.toml"))


def resolve_suite_path(source: str | Path) -> Path:
    """Return the path that `source` names. An existing file takes precedence over a bundled suite."""
    if not Path(source).exists() and str(source) in list_suite_names():
        return SUITES_DIRECTORY / f"{source}.toml"
    return Path(source)


def is_suite(source: str | Path) -> bool:
    """Return whether a path or name stands for several scenarios."""
    path = resolve_suite_path(source)
    if path.is_dir():
        return not (path / SCENARIO_FILE).is_file()
    return "suite" in _read_toml(path)


def read_suite_entries(path: Path) -> tuple[SuiteEntry, ...]:
    """Return the validated entries of a suite file."""
    entries = validate_settings(_SuiteFile, _read_toml(path), str(path)).suite
    if any((entry.scenario is None) == (entry.problem is None) for entry in entries):
        message = "each [[suite]] names a scenario, or else a problem to generate."
        raise InputError(Fault(message, source=str(path), key="suite", remedy="Give exactly one of the two keys."))
    return entries


def find_scenario_files(directory: Path) -> list[Path]:
    """Return the TOML files in `directory` that may be scenarios, and every `scenario.toml` below it."""
    top_level_paths = [path for path in directory.glob("*.toml") if "problem" in (keys := _read_toml(path)) or not keys]
    if paths := sorted({*top_level_paths, *directory.glob(f"*/**/{SCENARIO_FILE}")}):
        return paths
    remedy = f"Give a directory of TOML files, or a suite: {', '.join(list_suite_names())}."
    raise InputError(Fault(f"{directory} holds no scenarios.", remedy=remedy))


def find_matching_files(suite_path: Path, pattern: str) -> list[Path]:
    """Return the files that match a glob pattern of a suite file."""
    if pattern and not Path(pattern).is_absolute() and (paths := sorted(suite_path.parent.glob(pattern))):
        return paths
    message = f"no file matches {pattern!r}."
    raise InputError(Fault(message, source=str(suite_path), key="files", remedy="Write it relative to this file."))


def _read_toml(path: Path) -> SettingValues:
    """Return a TOML file's content. An unreadable file gives an empty dict, and is reported when it is loaded."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {}
