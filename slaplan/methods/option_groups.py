"""Options of a `Method`. A keyword-only parameter whose type is a dataclass is a group: each field is an option."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import build_options_model, is_option_group, validate_settings
from slaplan.core.types import SettingValues


def resolve_options(function: Callable[..., None], options: Mapping[str, object], method_name: str) -> SettingValues:
    """Validate `options`, which may include instances of groups, and return them with the defaults and without groups.

    For a group whose parameter has a default, only the fields that differ from that default are returned.
    """
    if not options and _has_only_default_groups(function):  # Building the model takes longer than an easy solve.
        return {}
    values = dict(options)
    omitted_defaults: SettingValues = {}
    for parameter in _list_groups(function):
        if parameter.default is not parameter.empty:
            omitted_defaults |= _get_field_values(parameter.default)
        if isinstance(values.get(parameter.name), parameter.annotation):
            values = _get_field_values(values.pop(parameter.name)) | values
        elif parameter.name in values:
            message = f"{parameter.name} is a {type(values[parameter.name]).__name__}."
            remedy = f"Pass a {parameter.annotation.__name__}, or its fields as keywords."
            raise InputError(Fault(message, f"The method {method_name}", key=parameter.name, remedy=remedy))
    validated = validate_settings(build_options_model(function), omitted_defaults | values, f"The method {method_name}")
    return {name: value for name, value in validated if name not in omitted_defaults or value != omitted_defaults[name]}


def build_keyword_arguments(function: Callable[..., None], options: Mapping[str, object]) -> SettingValues:
    """Return the result of `resolve_options` as the keyword arguments of `function`, with the groups assembled."""
    keywords = dict(options)
    for parameter in _list_groups(function):
        names = [field.name for field in dataclasses.fields(parameter.annotation)]
        members = {name: keywords.pop(name) for name in names if name in keywords}
        if parameter.default is parameter.empty:
            keywords[parameter.name] = parameter.annotation(**members)
        else:
            keywords[parameter.name] = dataclasses.replace(parameter.default, **members)
    return keywords


def _has_only_default_groups(function: Callable[..., None]) -> bool:
    """Return whether every parameter after the problem and the run is a group with a default."""
    parameters = list(inspect.signature(function).parameters.values())[2:]
    return all(is_option_group(parameter) and parameter.default is not parameter.empty for parameter in parameters)


def _list_groups(function: Callable[..., None]) -> list[inspect.Parameter]:
    return [parameter for parameter in inspect.signature(function).parameters.values() if is_option_group(parameter)]


def _get_field_values(group: object) -> SettingValues:
    assert dataclasses.is_dataclass(group)
    return {field.name: getattr(group, field.name) for field in dataclasses.fields(group) if field.init}
