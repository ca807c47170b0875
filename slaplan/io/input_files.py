"""The files that scenarios read, which no output may replace."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from slaplan.core.problem import Problem
from slaplan.io.scenario_file import MAX_SCENARIO_BYTES

MAX_SEARCHED_ITEMS = 1_000  # a longer container holds data, not file names
_OUTPUT_SUFFIXES = (".csv", ".json")  # of the outputs that can be inputs too


def find_input_paths(problem: Problem) -> list[Path]:
    """Return the paths of the CSV and JSON files that `problem` records as the sources of its tables."""
    return [Path(text) for text in _iterate_file_names(problem, set())]


def find_scenario_references(output_directory: Path) -> Iterator[Path]:
    """Yield the files that scenarios in `output_directory`, its parent or the working directory name in any variant."""
    for directory in {output_directory.resolve(), output_directory.resolve().parent, Path.cwd()}:
        for path in directory.glob("*.toml"):
            with suppress(OSError, ValueError, RecursionError):
                if path.stat().st_size > MAX_SCENARIO_BYTES:
                    continue
                values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
                if "problem" in values:
                    yield from (directory / text for text in _iterate_file_names(values, set()))


def _iterate_file_names(value: object, visited_ids: set[int]) -> Iterator[str]:
    if isinstance(value, str | Path):
        if str(value).lower().endswith(_OUTPUT_SUFFIXES) and "\0" not in str(value):
            yield str(value)
        return
    if id(value) in visited_ids:
        return
    visited_ids.add(id(value))
    if type(value).__module__.startswith("slaplan.") and hasattr(value, "__dict__"):
        value = vars(value)
    if isinstance(value, Mapping | list | tuple) and len(value) <= MAX_SEARCHED_ITEMS:
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iterate_file_names(item, visited_ids)
