"""Loads a scenario with its variant and overrides, and writes new scenarios."""

from collections.abc import Callable, Container, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from slaplan.core.errors import EXAMPLES_DIRECTORY, Fault, InputError, suggest_name
from slaplan.core.literals import apply_relative_change
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.settings import SettingsError, build_options_model, flatten_keys, iterate_leaves, validate_settings
from slaplan.core.types import SettingValues
from slaplan.io.output import format_csv, write_files
from slaplan.io.scenario_file import BASE_VARIANT, read_scenario_file
from slaplan.io.uncertainty import SECTION, UncertainProblem, Uncertainty

# Functions by family name, each of which returns the tables and settings of a generated scenario.
Generators: TypeAlias = Mapping[str, Callable[..., SettingValues]]


@dataclass(frozen=True)
class Scenario:
    """A scenario after its variant and overrides, as its problem's `read_scenario` receives it."""

    path: Path
    values: SettingValues  # without `problem` and `format_version`
    is_generate_added: bool = False  # the file has no [generate], and a variant or an override adds one
    overridden_keys: frozenset[str] = frozenset()  # the top-level keys that a variant or an override sets

    def build_arguments(self, table_names: tuple[str, ...], generators: Generators) -> SettingValues:
        """Return the values, with each table's path resolved and `[generate]` replaced by the generator's output.

        The scenario's own keys override the generated tables and settings. The path `none` removes a table.
        """
        values = _drop_keys(self.values, [name for name in table_names if self.values.get(name) == "none"])
        stated_tables = [name for name in table_names if name in values]
        faults = [
            Fault(f"{name} is {values[name]!r}.", str(self.path), key=name, remedy="It should be a file's path.")
            for name in stated_tables
            if not isinstance(values[name], str | Path) or not values[name]
        ]
        if faults:
            raise InputError(*faults)
        values |= {name: self.path.parent / values[name] for name in stated_tables}
        if "generate" not in values:
            return values
        parameters = values.pop("generate")
        if not isinstance(parameters, dict):
            raise InputError(Fault("generate should be a table, as in [generate].", str(self.path), key="generate"))
        generated = generate_arguments(generators, parameters, str(self.path))
        generated_tables = {
            name for name, value in generated.items() if name in table_names or isinstance(value, pd.DataFrame)
        }
        if self.is_generate_added and generated_tables <= values.keys():
            if not self.path.is_relative_to(EXAMPLES_DIRECTORY):
                message = (
                    f"generate has no effect, as the scenario names its own {', '.join(sorted(generated_tables))}."
                )
                remedy = "Write [generate] in place of those keys."
                raise InputError(Fault(message, str(self.path), key="generate", remedy=remedy))
            values = _drop_keys(values, generated_tables)
        return merge_values(generated, values)


def load(scenario: str | Path, overrides: Mapping[str, object] | None = None) -> Problem:
    """Read and validate a scenario.

    Parameters
    ----------
    scenario
        A TOML file, a directory that has a `scenario.toml`, or the name of a bundled example.
    overrides
        Values by dotted key, such as `{"rules.moves": "any"}`. A key may also name a table's cells or column, as in
        `{"vm_types.large.price": 0.4, "requests.cpu": "+30%"}`. The key `"variant"` selects one of the scenario's
        `[variants]`, which is applied first.

    Returns
    -------
    Problem
        An instance of the class that the scenario's `problem` key names, such as `slaplan.placement.Placement`.

    Raises
    ------
    InputError
        With every fault of the scenario's keys and tables.
    """
    return load_variant(scenario, dict(overrides or {}), {})


def load_variant(scenario: str | Path, overrides: SettingValues, variants: Mapping[str, SettingValues]) -> Problem:
    """Load a scenario as `load` does, with `variants` added to those of its file."""
    overrides = dict(overrides)
    header_overrides: SettingValues = {
        key: overrides.pop(key) for key in ("format_version", "problem") if key in overrides
    }
    file = read_scenario_file(scenario, header_overrides)
    variants = file.variants | dict(variants)
    has_selected_variant = "variant" in overrides
    variant = str(overrides.pop("variant", BASE_VARIANT))
    section, overrides = extract_uncertainty(file.values.get(SECTION), overrides)
    uncertainty = None
    if section is not None and not has_selected_variant:
        uncertainty = Uncertainty.from_section(section, file.path, overrides, variants, file.values.get("edits", {}))
    if variant not in variants:
        remedy = suggest_name(variant, variants)
        raise InputError(Fault(f"there is no variant {variant!r}.", str(file.path), key="variant", remedy=remedy))
    variant_changes = parse_overrides(file.kind, variants[variant])
    override_changes = parse_overrides(file.kind, overrides)
    values = merge_values(merge_values(_drop_keys(file.values, [SECTION]), variant_changes), override_changes)
    resolved = Scenario(
        file.path,
        values,
        is_generate_added="generate" in values and "generate" not in file.values,
        overridden_keys=frozenset({*variant_changes, *override_changes}),
    )
    read_scenario = load_spec(file.kind).read_scenario
    try:
        problem = read_scenario(resolved)
    except SettingsError as error:
        raise InputError(*error.details, *_find_table_faults(error, read_scenario, resolved)) from None
    if section is not None and not isinstance(problem, UncertainProblem):
        message = f"[uncertainty] applies to placement and scaling, and the problem is {file.kind}."
        raise InputError(Fault(message, str(file.path), key=SECTION, remedy="Remove it, and use sweep."))
    if uncertainty and isinstance(problem, UncertainProblem):
        problem.set_uncertainty(uncertainty)
    return problem


def extract_uncertainty(section: object, overrides: SettingValues) -> tuple[object, SettingValues]:
    """Return the section `[uncertainty]` after the overrides of its keys, and the other overrides."""
    own_keys = [key for key in overrides if key.partition(".")[0] == SECTION]
    for key in own_keys:
        changes = overrides[key]
        for name in reversed(key.split(".")[1:]):
            changes = {name: changes}
        if not isinstance(section, dict) or not isinstance(changes, dict):
            section = changes
        elif key.count(".") > 1:
            section = merge_values(section, changes)
        else:  # New weights replace all the old ones.
            section = merge_values(_drop_keys(section, changes.keys() & {"weights"}), changes)
    return section, _drop_keys(overrides, own_keys)


def new(problem: str, folder: str | Path, size: int | None = None, seed: int = 0) -> Path:
    """Write an editable, commented scenario.

    Parameters
    ----------
    problem
        The name of a problem, such as `"placement"`. Its bundled example is the template.
    folder
        The directory to write to. It is created if necessary.
    size
        If given, generated tables of this size replace those of the example.
    seed
        The seed of the generated tables.

    Returns
    -------
    pathlib.Path
        The path of the new `scenario.toml`.

    Raises
    ------
    InputError
        If `problem` is unknown, or `folder` already has one of the files.
    """
    generators = load_spec(problem).generators
    example_paths = (path for path in (EXAMPLES_DIRECTORY / problem).iterdir() if path.is_file())
    files = {path.name: path.read_text(encoding="utf-8") for path in example_paths}
    if size is not None:
        generated = generate_arguments(generators, {"size": size, "seed": seed}, "new")
        files |= {f"{name}.csv": format_csv(table) for name, table in generated.items() if f"{name}.csv" in files}
    if existing_names := sorted(name for name in files if Path(folder, name).exists()):
        message = f"{folder} already holds {', '.join(existing_names)}."
        raise InputError(Fault(message, key="folder", remedy="Choose another directory."))
    write_files(Path(folder), files)
    return Path(folder, "scenario.toml")


def list_variants(scenario: str | Path) -> list[str]:
    """Return the names of a scenario's variants, starting with "base" for the scenario itself."""
    return list(read_scenario_file(scenario).variants)


def generate_arguments(generators: Generators, parameters: Mapping[str, object], source_name: str) -> SettingValues:
    """Call the generator that `parameters["family"]` names, by default the first, with the other `parameters`."""
    parameters = dict(parameters)
    family = str(parameters.pop("family", next(iter(generators))))
    if family not in generators:
        remedy = suggest_name(family, generators)
        raise InputError(Fault(f"generate.family is {family!r}.", source_name, key="generate.family", remedy=remedy))
    options_model = build_options_model(generators[family])
    return generators[family](**dict(validate_settings(options_model, parameters, source_name, "generate.")))


def parse_overrides(kind: str, overrides: Mapping[str, object]) -> SettingValues:
    """Convert values by dotted key to nested dicts. Keys that refer to a data table's cells go under "edits"."""
    changes: SettingValues = {}
    for (key, *inner_keys), value in iterate_leaves(overrides):
        path = [*key.split("."), *inner_keys]  # only the outer key is split: an inner one may contain dots
        if len(path) > 1 and path[0] == "edits":
            path = ["edits", ".".join(path[1:])]
        elif len(path) > 1 and path[0] in load_spec(kind).table_names:
            path = ["edits", ".".join(path)]
        change = {path[-1]: value}
        for parent in reversed(path[:-1]):
            change = {parent: change}
        changes = merge_values(changes, change)
    return changes


def merge_values(base: Mapping[str, object], changes: Mapping[str, object]) -> SettingValues:
    """Merge `changes` into `base` recursively. Changed keys come last, which is the order in which edits apply.

    A relative change such as `+10%` or `+5` is applied to a number, but replaces an edit.
    """
    result = _drop_keys(base, changes)
    for key, value in changes.items():
        old_value = base.get(key)
        result[key] = value
        if isinstance(value, dict) and isinstance(old_value, dict):
            if key == "edits":
                result[key] = _drop_keys(flatten_keys(old_value), value) | value
            else:
                result[key] = merge_values(old_value, value)
        elif isinstance(old_value, int | float) and not isinstance(old_value, bool):
            changed_number = apply_relative_change(old_value, value)
            if changed_number is not None:
                result[key] = changed_number
    return result


def _drop_keys(values: Mapping[str, object], keys: Container[str]) -> SettingValues:
    return {key: value for key, value in values.items() if key not in keys}


def _find_table_faults(
    error: SettingsError, read_scenario: Callable[[Scenario], Problem], scenario: Scenario
) -> list[Fault]:
    """Read the scenario again without its invalid keys, to report the faults of its tables together with theirs."""
    values = deepcopy(scenario.values)
    for key_path in error.keys:
        section = values
        while len(key_path) > 1 and isinstance(section.get(key_path[0]), dict):
            section = section[key_path[0]]
            key_path = key_path[1:]
        section.pop(key_path[0] if key_path else "", None)
    if values.keys() & {"generate", "traces"}:  # these are slow, and would delay the report of a misspelt key
        return []
    try:
        read_scenario(Scenario(scenario.path, values))
    except InputError as table_error:
        # A fault of the scenario file itself may be caused by the removal of a key.
        return [fault for fault in table_error.details if fault.source not in (None, str(scenario.path))]
    return []
