"""The instances of a benchmark: a directory of scenarios, a suite file, a bundled suite, or a list of any of these."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeAlias

from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.settings import flatten_keys
from slaplan.core.types import SettingValues
from slaplan.io.scenario import Scenario, parse_overrides
from slaplan.studies.benchmarks import suite_files
from slaplan.studies.benchmarks.suite_files import SuiteEntry
from slaplan.studies.execution.inputs import InputSpec, ScenarioLike, build_input_specs
from slaplan.studies.grid import Axes, convert_to_labels, list_combinations, parse_values

Suite: TypeAlias = ScenarioLike | Iterable[ScenarioLike] | Mapping[str, ScenarioLike]


def label_members(suite: Suite) -> dict[str, ScenarioLike]:
    """Return the members of a suite by name. A file is named by its path, and a problem by its position from 1."""
    if isinstance(suite, Mapping):
        return dict(suite)
    members = [suite] if isinstance(suite, str) or not isinstance(suite, Iterable) else suite
    return {
        str(member if isinstance(member, str | Path) else position): member
        for position, member in enumerate(members, start=1)
    }


def expand_members(members: Mapping[str, ScenarioLike], axes: Axes, overrides: SettingValues) -> list[InputSpec]:
    """Return every instance of the members under each combination of the axes' values."""
    specs = []
    for name, member in members.items():
        if not isinstance(member, str | Path) or not suite_files.is_suite(member):
            specs += build_input_specs(member, axes, overrides, instance=name)
        elif (path := suite_files.resolve_suite_path(member)).is_dir():
            for file in suite_files.find_scenario_files(path):
                instance_path = file.parent if file.name == suite_files.SCENARIO_FILE else file.with_suffix("")
                if len(members) == 1:
                    instance_path = instance_path.relative_to(path)
                specs += build_input_specs(file, axes, overrides, instance=instance_path.as_posix())
        else:
            for entry in suite_files.read_suite_entries(path):
                specs += _expand_entry(path, entry, axes, overrides)
    return specs


def _expand_entry(suite_path: Path, entry: SuiteEntry, axes: Axes, overrides: SettingValues) -> list[InputSpec]:
    axes = {key: parse_values(key, values) for key, values in flatten_keys(entry.vary).items()} | axes
    overrides = flatten_keys(entry.set) | overrides
    if entry.problem:
        return [
            InputSpec(
                {"instance": suite_path.stem} | convert_to_labels(values),
                partial(_generate_problem, suite_path, entry.problem, overrides | values),
            )
            for values in list_combinations(axes)
        ]
    scenario_name = str(entry.scenario)
    scenario_path = suite_path.parent / scenario_name
    scenario = scenario_path if scenario_path.exists() else scenario_name
    file_axes: Axes = {
        key: list(suite_files.find_matching_files(suite_path, pattern)) for key, pattern in entry.files.items()
    }
    specs = []
    for files in list_combinations(file_axes):
        name = ", ".join(file.relative_to(suite_path.parent).as_posix() for file in files.values()) or scenario_name
        file_overrides = {key: str(file.resolve()) for key, file in files.items()}
        specs += build_input_specs(scenario, axes, overrides | file_overrides, instance=name)
    return specs


def _generate_problem(suite_path: Path, kind: str, overrides: SettingValues) -> Problem:
    return load_spec(kind).read_scenario(Scenario(suite_path, {"generate": {}} | parse_overrides(kind, overrides)))
