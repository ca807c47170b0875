"""Distinguishing a user's source files from installed libraries, and locating an exception in them."""

import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import slaplan.formulations
import slaplan.heuristics
from slaplan.core.errors import EXAMPLES_DIRECTORY

METHOD_MODULE_PREFIX = "users_method_"
_ORIGIN_ATTRIBUTE = "slaplan_origin"


def is_user_module(module_globals: Mapping[str, object]) -> bool:
    """Return whether the module with these globals is a Python file outside slaplan and the installed libraries."""
    path = module_globals.get("__file__")
    if str(module_globals.get("__name__")).partition(".")[0] == "slaplan":
        return False
    return isinstance(path, str) and path.endswith(".py") and not is_library_path(path)


@cache
def is_library_path(path: str) -> bool:
    """Return whether an absolute `path` belongs to Python, to slaplan or to an installed distribution."""
    resolved = Path(os.path.realpath(path))
    if any(resolved.is_relative_to(directory) for directory in _list_library_directories()):
        return True
    if {"site-packages", "dist-packages"} & set(resolved.parts):
        return True
    return find_distribution_record(path) is not None


def find_distribution_record(path: str) -> Path | None:
    """Return the RECORD file of the distribution that installed `path`, in whichever directory, or None."""
    absolute = Path(os.path.abspath(path))
    search_directories = {os.path.abspath(entry) for entry in sys.path}
    for entry in (absolute, *absolute.parents):
        if str(entry.parent) in search_directories and (record := _index_records(entry.parent).get(entry.name)):
            return record
    return None


@cache
def _index_records(directory: Path) -> dict[str, Path]:
    """Return the RECORD file that lists each top-level entry of `directory`."""
    records = {}
    for record in sorted(directory.glob("*.dist-info/RECORD")):
        for line in record.read_text(encoding="utf-8", errors="replace").splitlines():
            records[line.partition(",")[0].partition("/")[0]] = record
    return records


def list_package_directories() -> list[Path]:
    """Return the directories of slaplan's source files, which are separate in a checkout."""
    packages = (slaplan, slaplan.formulations, slaplan.heuristics)
    return [Path(package.__path__[0]).resolve() for package in packages]


@cache
def _list_library_directories() -> list[Path]:
    directories = [
        sysconfig.get_path("stdlib"),
        os.path.dirname(os.__file__),
        site.getusersitepackages(),
        str(EXAMPLES_DIRECTORY),
    ]
    return [*(Path(directory).resolve() for directory in directories), *list_package_directories()]


def describe_exception(error: BaseException) -> str:
    """Return an exception in one line, with the last line of the user's code that it passed through."""
    return f"{type(error).__name__}: {error}{_find_origin(error)[0]}"


def is_from_method_file(error: BaseException) -> bool:
    """Return whether an exception passed through a method that was given as `FILE.py:NAME`."""
    return _find_origin(error)[1]


def preserve_origin(error: BaseException) -> None:
    """Store on `error` what this module reads from its traceback, which pickling drops."""
    setattr(error, _ORIGIN_ATTRIBUTE, _find_origin(error))
    error.add_note("".join(traceback.format_exception(error)))


def _find_origin(error: BaseException) -> tuple[str, bool]:
    """Return the last location in the user's code, and whether the traceback includes a method's file."""
    if preserved_origin := getattr(error, _ORIGIN_ATTRIBUTE, None):
        return preserved_origin
    location = ""
    is_from_file = False
    for frame, line in traceback.walk_tb(error.__traceback__):
        # A function that was pickled by value knows its file only from its globals.
        if is_user_module(frame.f_globals):
            location = f" ({frame.f_globals['__file__']}, line {line})"
        if frame.f_globals.get("__name__", "").startswith(METHOD_MODULE_PREFIX):
            is_from_file = True
    return location, is_from_file
