"""The calls of `solve` that a study makes on each of its problems: a method, its options and its limits."""

import math
import os
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.literals import parse_increment, parse_literal
from slaplan.core.problem import Problem
from slaplan.core.settings import validate_settings
from slaplan.core.types import JsonObject, SettingValues
from slaplan.methods import registry
from slaplan.methods.module_bundle import ModuleBundle
from slaplan.methods.registry import Method, MethodLike, Methods
from slaplan.methods.serialization import serialize_by_value
from slaplan.methods.solver_selection import select_solver
from slaplan.methods.solving import SolveLimits
from slaplan.methods.sources import MethodSource
from slaplan.studies.execution.checksums import compute_checksum
from slaplan.studies.execution.keywords import DEFAULT_LIMITS
from slaplan.studies.grid import Axes, convert_to_labels, list_combinations, parse_values, validate_run_count

OPTION_PREFIX = "method."  # of a varied key that is a method's option


@dataclass(frozen=True)
class SolveCall:
    """One method with one set of options and limits, ready to be sent to a worker."""

    method_label: str
    varied_values: JsonObject  # the varied options and limits, except the seed
    limits: SettingValues
    checksum: str
    payload: bytes  # a pickle of the user's ModuleBundle, its directories, and the pickled method, options and limits
    is_reference: bool = False  # it runs for its bounds, and is not ranked


class StudyAxes(NamedTuple):
    """What a study varies."""

    scenario_axes: Axes
    call_axes: Axes  # the limits and the methods' options
    methods: Methods | None


def is_call_key(key: str) -> bool:
    """Return whether a varied key is a limit or a method's option, as opposed to a scenario key."""
    return key in DEFAULT_LIMITS or key.startswith(OPTION_PREFIX)


def split_axes(vary: Mapping[str, object] | None, methods: Methods | None, seeds: object) -> StudyAxes:
    """Parse the varied values, and separate those of the scenario, those of the calls, and the methods."""
    axes = {key: _parse_axis(key, values) for key, values in (vary or {}).items()}
    for key, argument in (("seed", seeds), ("method", methods)):
        if key in axes and argument is not None:
            raise InputError(Fault(f"{key} is both varied and given.", key=key, remedy="Keep one of the two."))
    if seeds is not None:
        axes["seed"] = list(map(_parse_signed_number, parse_values("seeds", seeds)))
    if "method" in axes:
        methods = cast(list[MethodLike], axes.pop("method"))  # `resolve_method` validates each of them
    # A method option applies only to the methods that have it, so this is a lower bound on the run count.
    validate_run_count(math.prod(len(values) for key, values in axes.items() if not key.startswith(OPTION_PREFIX)))
    scenario_axes = {key: values for key, values in axes.items() if not is_call_key(key)}
    call_axes = {key: values for key, values in axes.items() if is_call_key(key)}
    return StudyAxes(scenario_axes, call_axes, methods)


def _parse_axis(key: str, values: object) -> list[object]:
    parsed = parse_values(key, values)
    return list(map(_parse_signed_number, parsed)) if is_call_key(key) and isinstance(values, str) else parsed


def _parse_signed_number(value: object) -> object:
    """Convert text such as "-1" to a number. It marks an increment only for a scenario key, which has a value."""
    return parse_literal(value) if isinstance(value, str) and parse_increment(value) is not None else value


def build_calls(
    problem: Problem, methods: Mapping[str, MethodLike], call_axes: Axes, limits: SettingValues
) -> list[SolveCall]:
    """Return a call for each method with each combination of the axes that apply to it."""
    calls = []
    known_keys: set[str] = set()
    for label, method_spec in methods.items():
        method, options = registry.parse_method_spec(problem, method_spec)
        option_keys = {OPTION_PREFIX + name for name in registry.list_option_names(method)}
        known_keys |= option_keys
        applicable_axes = {key: values for key, values in call_axes.items() if key in limits or key in option_keys}
        for varied_values in list_combinations(applicable_axes):
            calls.append(_build_call(problem, label, method, options, limits, varied_values))
    if unknown_keys := [key for key in call_axes if key not in limits and key not in known_keys]:
        raise InputError(
            *(
                Fault("none of the methods has this option.", source=key, key=key, remedy=suggest_name(key, known_keys))
                for key in unknown_keys
            )
        )
    return calls


def _build_call(
    problem: Problem,
    label: str,
    method: MethodLike,
    fixed_options: Mapping[str, object],
    fixed_limits: SettingValues,
    varied_values: SettingValues,
) -> SolveCall:
    options = dict(fixed_options)
    limits = dict(fixed_limits)
    for key, value in varied_values.items():
        if key in limits:
            limits[key] = value
        else:
            options[key.removeprefix(OPTION_PREFIX)] = value
    limits = dict(validate_settings(SolveLimits, limits, "The study"))
    select_solver(Budget(), str(limits["solver"]), {})  # a missing solver fails the study before its first run
    resolved_options = registry.resolve_method(problem, method, options)[1]
    if isinstance(method, Method) and registry.get_methods(problem).get(method.name) is method:
        method = method.name  # a built-in method is sent by name
    bundle = ModuleBundle()
    bundle.add_literals(resolved_options.values())
    try:
        arguments_pickle = serialize_by_value((method, options, limits), bundle)
    except Exception as error:
        message = f"{label} cannot be sent to a worker: {error}."
        raise InputError(Fault(message, remedy="Create that object inside the method.")) from None
    labels = convert_to_labels({key: value for key, value in varied_values.items() if key != "seed"})
    if isinstance(method, str):
        checksum = compute_checksum([method, resolved_options, limits])
        return SolveCall(label, labels, limits, checksum, pickle.dumps((None, (), arguments_pickle)))

    source_paths = [path for path, _ in bundle.sources.values()]
    method_identity: object = method
    if isinstance(method, MethodSource):
        bundle.add_literals(method.bundle.literals)
        source_paths += [path for path, _ in method.bundle.sources.values()]
        method_identity = [method.name, _describe_bundle(method.bundle)]
    checksum = compute_checksum([method_identity, _describe_bundle(bundle), resolved_options, limits])
    directories = set(map(os.path.dirname, source_paths))
    return SolveCall(label, labels, limits, checksum, pickle.dumps((bundle, directories, arguments_pickle)))


def _describe_bundle(bundle: ModuleBundle) -> list[object]:
    """Return what identifies the code. Its location counts, because it may read the files beside it."""
    sources = {name: (os.path.relpath(path), content) for name, (path, content) in bundle.sources.items()}
    return [sorted(sources.items()), sorted(bundle.library_checksums.items())]
