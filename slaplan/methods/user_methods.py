"""Users' own methods: plain functions and online policies."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from typing import TYPE_CHECKING, cast

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.literals import parse_literal
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.types import SettingValues
from slaplan.io.plan_input import coerce_plan
from slaplan.methods.isolation import run_in_child_process
from slaplan.methods.run import Run
from slaplan.methods.sources import MethodSource

if TYPE_CHECKING:
    from slaplan.methods.registry import Method

_RUN_PARAMETERS = ("seed", "time_limit", "iterations", "initial_plan")  # a function receives those that it declares


@dataclass(frozen=True)
class Policy:
    """A user's online policy, which its problem's simulation calls at each event without showing it the future."""

    rule: Callable[..., object]

    def __call__(self, *arguments: object, **keywords: object) -> object:
        """Call the function or class that `online` marked."""
        return self.rule(*arguments, **keywords)


def online(rule: Callable[..., object]) -> Policy:
    """Mark a function, class or callable object as an online policy.

    Each run gets a new instance of a class, or a deep copy of an object, so keep a policy's state in one of those.
    A function's closure and global variables are not reset between runs.

    Parameters
    ----------
    rule : callable
        The policy. Each problem's page in the manual lists the arguments that it is called with.

    Returns
    -------
    Policy
        A method for `solve`, `compare`, `sweep` and `benchmark`.
    """
    return Policy(rule)


def get_callable_name(function: Callable[..., object]) -> str:
    """Return the name of a function, of the function within a policy or partial, or of an object's class."""
    if isinstance(function, Policy):
        function = function.rule
    elif isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def get_parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of a function or policy, by name."""
    target = function.rule if isinstance(function, Policy) else function
    return inspect.signature(target).parameters if callable(target) else {}


def build_method_function(method: MethodSource | Callable[..., object]) -> Callable[..., None]:
    """Adapt a user's function or policy to the signature of `Method.function`."""

    def run_method(problem: Problem, run: Run, /, **options: object) -> None:
        _run_with_time_limit(partial(_call_user_method, method, options, problem), run)

    return run_method


def wrap_loaded_function(function: Callable[..., None], source: MethodSource) -> Callable[..., None]:
    """Return the `function` of the `Method` in `source` with the same isolation as `build_method_function` gives."""

    @wraps(function)
    def run_method(problem: Problem, run: Run, /, **options: object) -> None:
        _run_with_time_limit(partial(_call_loaded_method, source, options, problem), run)

    return run_method


def _run_with_time_limit(function: Callable[[Run], None], run: Run) -> None:
    """Call `function`. Under a time limit it runs in a child process, because it may never check the deadline."""
    if math.isfinite(run.budget.deadline):
        run_in_child_process(function, run)
    else:
        function(run)


def _call_loaded_method(source: MethodSource, options: SettingValues, problem: Problem, run: Run) -> None:
    with run.stopwatch.exclude_block():
        method = cast("Method", source.load())
    with source.bundle.activate():
        method.function(problem, run, **options)


def _call_user_method(
    method: MethodSource | Callable[..., object], options: SettingValues, problem: Problem, run: Run
) -> None:
    if isinstance(method, MethodSource):
        with run.stopwatch.exclude_block():
            function = cast(Callable[..., object], method.load())
        with method.bundle.activate():
            _call_user_method(function, options, problem, run)
        return
    with run.stopwatch.exclude_block():
        options = _select_run_arguments(method, run) | options
    if isinstance(method, Policy):
        load_spec(problem.kind).run_user_policy(problem, run, method.rule, **options)
    elif (plan := method(problem, **options)) is not None:
        with run.stopwatch.exclude_block():
            plan = coerce_plan(problem, plan)
        run.offer(plan)


def _select_run_arguments(function: Callable[..., object], run: Run) -> SettingValues:
    """Return the values of the `_RUN_PARAMETERS` that `function` declares. None does not override a default."""
    seconds = run.budget.remaining if math.isfinite(run.budget.deadline) else None
    values = (run.budget.seed, seconds, run.budget.iterations, run.initial_plan)
    parameters = get_parameters(function)
    bound_names = function.keywords if isinstance(function, partial) else {}
    return {
        name: value
        for name, value in zip(_RUN_PARAMETERS, values, strict=True)
        if name in parameters
        and name not in bound_names
        and (value is not None or parameters[name].default is inspect.Parameter.empty)
    }


def list_user_option_names(function: Callable[..., object]) -> list[str]:
    """Return the names of the parameters that are keyword-only or have a default."""
    return [
        name
        for name, parameter in get_parameters(function).items()
        if parameter.default is not parameter.empty or parameter.kind is parameter.KEYWORD_ONLY
    ]


def resolve_user_options(function: Callable[..., object], options: Mapping[str, object]) -> SettingValues:
    """Validate the names in `options`, and parse each string as a literal unless its parameter expects a string."""
    function_name = get_callable_name(function)
    parameters = get_parameters(function)
    required_names = [
        name
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    missing_names = [name for name in required_names[1:] if name not in (*options, *_RUN_PARAMETERS)]
    if missing_names and not isinstance(function, Policy):
        message = f"{function_name} is called with the problem alone, but also needs {missing_names[0]!r}."
        remedy = "Give that as an option, or mark an online policy with @slaplan.online."
        raise InputError(Fault(message, key=missing_names[0], remedy=remedy))
    accepts_any_name = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if not accepts_any_name and (unknown_names := [name for name in options if name not in parameters]):
        known_names = list_user_option_names(function)
        raise InputError(
            *(
                Fault(f"The method {function_name} has no option {name!r}.", remedy=suggest_name(name, known_names))
                for name in unknown_names
            )
        )
    return {name: _parse_option(value, parameters.get(name)) for name, value in options.items()}


def _parse_option(value: object, parameter: inspect.Parameter | None) -> object:
    expects_string = parameter and (parameter.annotation in (str, "str") or isinstance(parameter.default, str))
    return parse_literal(value) if isinstance(value, str) and not expects_string else value
