"""Reads a scenario's uncertainty, and the problem of each of its futures."""

from collections.abc import Container, Mapping
from pathlib import Path

from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.types import SettingValues
from slaplan.io.scenario import extract_uncertainty, load_variant, parse_overrides
from slaplan.io.scenario_file import BASE_VARIANT, read_scenario_file
from slaplan.io.uncertainty import SECTION, Future, UncertainProblem, Uncertainty

BASE_FUTURE = Future(BASE_VARIANT, 0.0, BASE_VARIANT)


def read_uncertainty(
    scenario: str | Path | Problem,
    overrides: Mapping[str, object] | None = None,
    variants: Mapping[str, SettingValues] | None = None,
    section: Mapping[str, object] | None = None,
) -> Uncertainty:
    """Return the scenario's futures. `variants` are added to its own, and the keys of `section` replace its own."""
    overrides = dict(overrides or {})
    if "variant" in overrides:
        message = "A decision is made for all the weighted variants, so none can be selected."
        raise InputError(Fault(message, key="variant", remedy="Leave it out, or change uncertainty.weights."))
    scenario_section: object = {}
    if isinstance(scenario, UncertainProblem) and scenario.uncertainty:
        overrides = scenario.uncertainty.overrides | overrides
        scenario_section = scenario.uncertainty.settings.model_dump(exclude_unset=True)
        scenario = scenario.uncertainty.scenario
    source: Path | Problem
    scenario_variants: dict[str, SettingValues] = {BASE_VARIANT: {}}
    edits: SettingValues = {}
    if isinstance(scenario, str | Path):
        file = read_scenario_file(scenario)
        source = file.path
        kind = file.kind
        scenario_section = scenario_section or file.values.get(SECTION, {})
        scenario_variants = file.variants
        edits = file.values.get("edits", {})
    elif isinstance(scenario, Problem):
        source = scenario
        kind = scenario.kind
    else:
        message = f"An object of type {type(scenario).__name__} is no scenario."
        raise InputError(Fault(message, remedy="Give a scenario's file or name, or a problem."))
    if load_spec(kind).commitment_hooks is None:
        message = f"decide applies to placement and scaling, and the problem is {kind}."
        raise InputError(Fault(message, key="problem", remedy="Use sweep."))
    if BASE_VARIANT in (variants or {}):
        message = f"The variant {BASE_VARIANT!r} is the scenario itself."
        raise InputError(Fault(message, key="variants", remedy="Choose another name."))
    if isinstance(scenario_section, dict):
        scenario_section = scenario_section | dict(section or {})
    changed_section, overrides = extract_uncertainty(scenario_section, overrides)
    uncertainty = Uncertainty.from_section(
        changed_section, source, overrides, scenario_variants | dict(variants or {}), edits
    )
    if len(uncertainty.variants) == 1 and not (uncertainty.distributions or uncertainty.settings.weights):
        remedy = "Add [variants] with uncertainty.weights, or [uncertainty.distributions]."
        if not isinstance(source, Path):
            remedy = "Give the scenario's file, or the arguments variants and uncertainty."
        raise InputError(Fault("the scenario has no futures.", uncertainty.source_name, key=SECTION, remedy=remedy))
    return uncertainty


def load_future(uncertainty: Uncertainty, future: Future) -> Problem:
    """Return the problem of one future, or raise `InputError`."""
    try:
        return _load_changed_problem(uncertainty, future)
    except InputError as error:
        if not future.draws:
            raise
        remedy = (
            "Keep each draw within its key's range, use integers for a key that must be whole, and use value instead "
            "of factor for a key that has no number to multiply."
        )
        hint = Fault("the future has draws from uncertainty.distributions.", key=SECTION, remedy=remedy)
        raise InputError(*error.details, hint) from None


def _load_changed_problem(uncertainty: Uncertainty, future: Future) -> Problem:
    scenario = uncertainty.scenario
    variant = _remove_keys(uncertainty.variants[future.variant], future.draws)  # The draws include these changes.
    changes = uncertainty.overrides | future.draws
    if isinstance(scenario, Path):
        return load_variant(scenario, changes | {"variant": future.variant}, {future.variant: variant})
    return scenario.replace(**parse_overrides(scenario.kind, variant | changes)) if variant or changes else scenario


def _remove_keys(values: SettingValues, dotted_keys: Container[str], prefix: str = "") -> SettingValues:
    """Return nested overrides without `dotted_keys`, and without the tables that this leaves empty."""
    kept = {}
    for name, value in values.items():
        if isinstance(value, dict) and value:
            if inner_values := _remove_keys(value, dotted_keys, f"{prefix}{name}."):
                kept[name] = inner_values
        elif prefix + name not in dotted_keys:
            kept[name] = value
    return kept
