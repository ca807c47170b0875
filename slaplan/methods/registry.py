"""The definition of a method, and the lookup of one from its name and options."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.settings import build_options_model
from slaplan.core.types import SettingValues
from slaplan.methods import user_methods
from slaplan.methods.option_groups import resolve_options
from slaplan.methods.sources import MethodSource

DEFAULT_TIME_LIMIT = 10.0  # seconds, for anytime methods


@dataclass(frozen=True)
class Method:
    """A named algorithm that reports plans and bounds to a `Run`.

    Attributes
    ----------
    name : str
        The name under which results and studies show it.
    function : callable
        Called as `function(problem, run, **options)`. Its keyword-only parameters are the options, and their
        annotations validate them.
    online : bool
        Whether it decides without seeing the future.
    anytime : bool
        Whether it improves its plan until it is stopped. It then has a default time limit.
    get_unsupported_reason : callable
        Returns why the method cannot solve a given problem and what to use instead, or None.
    is_user_defined : bool
        Whether it is a user's method, whose plan is reported even if it is invalid.
    foresight : callable
        Returns whether the given options show an online method the future.
    accepts_initial_plan : bool
        Whether `solve` may start it from an `initial_plan`, which it then finds in `run.plan`.
    is_replay : bool
        Whether its purpose is to price a given behaviour. It then runs on an infeasible problem too, and its plan is
        reported even if it is invalid.
    is_fixed_policy : bool, optional
        Whether it follows a rule, as opposed to searching for the optimum. A sweep compares such costs as exact,
        whatever their gaps. By default, this holds for a method that is online or is not `anytime`.
    """

    name: str
    function: Callable[..., None]
    online: bool = False
    anytime: bool = False
    get_unsupported_reason: Callable[[Any], str | None] = lambda problem: None
    is_user_defined: bool = False
    foresight: Callable[[SettingValues], bool] = lambda options: False
    accepts_initial_plan: bool = False
    is_replay: bool = False
    is_fixed_policy: bool | None = None

    def has_exact_cost(self, reached_time_limit: bool = False) -> bool:
        """Return whether a run's cost is that of a fixed policy, so that more time would not change it."""
        if self.is_fixed_policy is None:
            return self.online or not self.anytime
        return self.is_fixed_policy and not reached_time_limit

    def sees_future(self, problem: Problem, options: SettingValues) -> bool:
        """Return whether, with the resolved `options`, it uses input that an online method does not have yet."""
        return load_spec(problem.kind).has_future(problem) and (not self.online or self.foresight(options))


MethodObject: TypeAlias = Method | MethodSource | Callable[..., object]
MethodLike: TypeAlias = str | MethodObject
Methods: TypeAlias = Iterable[MethodLike] | Mapping[str, MethodLike] | MethodLike


def get_methods(problem: Problem) -> dict[str, Method]:
    """Return the built-in methods for `problem`, by name."""
    return {method.name: method for method in load_spec(problem.kind).methods}


def resolve_method(problem: Problem, method: MethodLike, options: Mapping[str, object]) -> tuple[Method, SettingValues]:
    """Return the definition of `method` and its validated options. `options` override those within its name."""
    target, inline_options = parse_method_spec(problem, method)
    options = {**inline_options, **options}
    loaded = _load_method(target)
    if isinstance(loaded, Method):
        return loaded, resolve_options(loaded.function, options, loaded.name)
    is_policy = isinstance(loaded, user_methods.Policy)
    definition = Method(
        user_methods.get_callable_name(loaded),
        user_methods.build_method_function(target if isinstance(target, MethodSource) else loaded),
        online=is_policy,
        is_user_defined=True,
        accepts_initial_plan=not is_policy and "initial_plan" in user_methods.get_parameters(loaded),
    )
    return definition, user_methods.resolve_user_options(loaded, options)


def _load_method(method: MethodObject) -> Method | Callable[..., object]:
    loaded = method.load() if isinstance(method, MethodSource) else method
    if isinstance(loaded, Method):
        if not isinstance(method, MethodSource):
            return loaded
        function = user_methods.wrap_loaded_function(loaded.function, method)
        return replace(loaded, function=function, is_user_defined=True)
    if not callable(loaded):
        remedy = "Give a method's name, or a function from a problem to a plan."
        raise InputError(Fault(f"{loaded!r} is not a method.", key="method", remedy=remedy))
    return loaded


def get_method_name(method: MethodLike) -> str:
    """Return the name under which results show `method`."""
    if isinstance(method, str):
        return method
    if isinstance(method, Method | MethodSource):
        return method.name
    return user_methods.get_callable_name(method)


def label_methods(methods: Methods, first: MethodLike | None = None) -> dict[str, MethodLike]:
    """Return `methods` by unique label. The baseline `first` is prepended unless it is among them."""
    if isinstance(methods, Mapping):
        labelled = dict(methods)
    elif isinstance(methods, str | Method | MethodSource) or callable(methods):
        labelled = {get_method_name(methods): methods}
    else:
        labelled = {}
        name_counts = Counter[str]()
        for method in methods:
            if method not in labelled.values():
                name = get_method_name(method)
                name_counts[name] += 1
                labelled[name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"] = method
    if first is None or first in (*labelled, *labelled.values()):
        return labelled
    name = get_method_name(first)
    return {f"{name} (baseline)" if name in labelled else name: first} | labelled


def list_option_names(method: MethodObject) -> list[str]:
    """Return the names of the options that `method` takes."""
    loaded = _load_method(method)
    if isinstance(loaded, Method):
        return list(build_options_model(loaded.function).model_fields)
    return user_methods.list_user_option_names(loaded)


def parse_method_spec(problem: Problem, text: MethodLike) -> tuple[MethodObject, dict[str, str]]:
    """Parse `NAME:key=value,...` or `FILE.py:NAME:key=value,...` into a method and its options."""
    if not isinstance(text, str):
        return text, {}
    method: MethodObject
    if file_match := re.fullmatch(r"([^=]+\.py)(?::([^:]*)(?::(.*))?)?", text):
        file, name, option_text = file_match.groups("")
        method = MethodSource.from_file(file, name)
    else:
        name, _, option_text = text.partition(":")
        methods = get_methods(problem)
        if name not in methods:
            message = f"There is no method {name!r} for {problem.kind}."
            raise InputError(Fault(message, key="method", remedy=suggest_name(name, methods)))
        method = methods[name]
    pairs = [[part.strip() for part in pair.split("=", 1)] for pair in option_text.split(",") if pair]
    if any(len(pair) != 2 for pair in pairs):
        remedy = f"Write its options as {name}:key=value,key=value, and join the items of a list with +."
        raise InputError(Fault(f"Cannot read the method {text!r}.", key="method", remedy=remedy))
    return method, dict(pairs)
