"""Whether a study continues the one in its output directory, or is another study."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from slaplan.core.problem import Problem
from slaplan.core.types import JsonObject
from slaplan.io.input_files import find_input_paths
from slaplan.io.output import compute_file_checksum
from slaplan.studies.execution.checksums import compute_problem_checksum
from slaplan.studies.grid import format_assignments, format_literal

MAX_LISTED_VALUES = 20


def describe_scenarios(scenarios: Mapping[str, object]) -> JsonObject:
    """Return the index fields that identify the named scenarios.

    "source" is the text for reports. In "scenarios", a file is identified by its absolute path, and a `Problem` object
    by the checksums of its data and of the files that it was read from.
    """
    identities = []
    for name, scenario in scenarios.items():
        if isinstance(scenario, str | Path):
            identities.append({"name": name, "id": _resolve_scenario_path(str(scenario)), "files": {}})
        elif isinstance(scenario, Problem):
            paths = filter(os.path.isfile, find_input_paths(scenario))
            files = {os.path.realpath(path): compute_file_checksum(path) for path in paths}
            identities.append({"name": name, "id": compute_problem_checksum(scenario), "files": files})
    # A problem in a list is named by its position, which would not tell a reader what it is.
    descriptions = [str(scenario) if name.isdecimal() else name for name, scenario in scenarios.items()]
    return {"source": format_distinct_values(descriptions), "scenarios": identities}


def format_distinct_values(values: Iterable[object]) -> str:
    """Return the distinct values separated by commas. A long list is abbreviated."""
    texts = list(dict.fromkeys(map(str, values)))
    return ", ".join(texts if len(texts) <= MAX_LISTED_VALUES else [*texts[:3], "…", texts[-1]])


def find_study_difference(stored: JsonObject, current: JsonObject) -> str | None:
    """Return what makes the index `current` another study than `stored`, or None if it repeats or extends it.

    It may add scenarios, keys, values, seeds and methods, change limits, and exchange some of the methods.
    """
    if stored["problem"] != current["problem"]:
        return f"its problem is {stored['problem']}"
    if (scenario_name := _find_dropped_scenario(stored, current)) is not None:
        return f"it has the scenario {scenario_name}, which this study lacks or changes"
    if stored["overrides"] != current["overrides"]:
        return f"its overrides are {format_assignments(stored['overrides']) or 'empty'}"
    current_values = _collect_values(current)
    for key, values in _collect_values(stored).items():
        if key == "instance":  # the same suite loses an instance when a file is deleted
            continue
        missing = [value for value in values if value not in current_values.get(key, ())]
        is_exchangeable = key in ("method", "variant")
        if missing and (not is_exchangeable or len(missing) == len(values)):
            return f"it has runs with {key}={format_literal(missing[0])}, which this study lacks"
    return None


def _resolve_scenario_path(scenario: str) -> str:
    """Return the absolute path of a scenario, or `scenario` itself if it is the name of a bundled one."""
    if not os.path.exists(scenario):
        return scenario
    return os.path.realpath(scenario).removesuffix(f"{os.sep}scenario.toml")


def _find_dropped_scenario(stored: JsonObject, current: JsonObject) -> str | None:
    """Return the name of a scenario of `stored` that `current` does not have, or None."""
    stored_inputs = {run["input"] for run in stored["runs"]}
    current_inputs = {run["input"] for run in current["runs"]}
    if stored_inputs <= current_inputs:
        return None
    if "scenarios" not in stored or "scenarios" not in current:  # release 0.2.0 stored only the source text
        is_same_source = _resolve_scenario_path(stored["source"]) == _resolve_scenario_path(current["source"])
        return None if is_same_source else stored["source"]
    if stored_inputs & current_inputs and len(stored["scenarios"]) == 1:  # the scenario or suite was moved
        return None
    current_ids = {scenario["id"] for scenario in current["scenarios"]}
    for scenario in stored["scenarios"]:
        if scenario["id"] not in current_ids and not any(
            _is_reloaded_after_edit(scenario["files"], other["files"]) for other in current["scenarios"]
        ):
            return scenario["name"]
    return None


def _is_reloaded_after_edit(stored_files: Mapping[str, str], current_files: Mapping[str, str]) -> bool:
    """Return whether two `Problem` objects were read from the same files, before and after an edit."""
    return stored_files.keys() == current_files.keys() and stored_files != current_files


def _collect_values(index: JsonObject) -> dict[str, dict[object, None]]:
    """Return the distinct values of each varied key, of the seed and of the method, in order."""
    values: dict[str, dict[object, None]] = {}
    for run in index["runs"]:
        if not run["reference"]:
            for key, value in (run["values"] | {"seed": run["limits"]["seed"], "method": run["method"]}).items():
                values.setdefault(key, {})[value] = None
    return values
