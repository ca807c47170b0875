"""The values that a study varies, and their combinations."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import TypeAlias

import numpy as np

from slaplan.core.errors import Fault, InputError
from slaplan.core.literals import parse_override, parse_override_list
from slaplan.core.types import JsonObject, SettingValues

Axes: TypeAlias = dict[str, list[object]]
"""The values of each varied key."""

MAX_RUNS = 100_000
_NUMBER_PATTERN = r"-?[0-9]+(?:\.[0-9]+)?"
_RANGE = re.compile(rf"({_NUMBER_PATTERN})\.\.({_NUMBER_PATTERN})(?:\.\.({_NUMBER_PATTERN}))?")


def parse_values(key: str, values: object) -> list[object]:
    """Return the distinct values of a varied key.

    `values` is an iterable, a single value, or text: a list `a,b,c`, an inclusive range `0..19`, or a range with a
    step, `0..1..0.25`.
    """
    if isinstance(values, str):
        parsed = _parse_text(key, values)
    elif isinstance(values, Iterable) and not isinstance(values, Mapping):
        parsed = list(itertools.islice(values, MAX_RUNS + 1))
    else:
        parsed = [values]
    if not parsed:
        raise InputError(Fault(f"{key} has no values.", key=key, remedy=f"Give them as in {key}=1,2,3 or {key}=0..9."))
    native_values = [value.item() if isinstance(value, np.generic) else value for value in parsed]
    return list({repr(value): value for value in native_values}.values())


def _parse_text(key: str, text: str) -> list[object]:
    if not text.strip():
        return []
    if (literals := parse_override_list(text)) is not None:
        return literals
    return [value for part in text.split(",") for value in _parse_range(key, part.strip()) or [parse_override(part)]]


def _parse_range(key: str, text: str) -> list[object]:
    """Return the values of a range, or an empty list if `text` is not a range."""
    if not (match := _RANGE.fullmatch(text)):
        return []
    first, last, step = map(Decimal, match.groups("1"))
    is_integer = "." not in "".join(match.groups(""))
    if step <= 0 or last < first or not (is_integer or match[3]):
        remedy = "Write FIRST..LAST..STEP upwards, as in 0..1..0.25."
        raise InputError(Fault(f"cannot read the range {text}.", source=key, key=key, remedy=remedy))
    count = int((last - first) / step) + 1
    validate_run_count(count)
    convert = int if is_integer else float
    return [convert(first + index * step) for index in range(count)]


def list_combinations(axes: Axes) -> list[SettingValues]:
    """Return the Cartesian product of the axes. The last key changes fastest."""
    validate_run_count(math.prod(map(len, axes.values())))
    return [dict(zip(axes, combination, strict=True)) for combination in itertools.product(*axes.values())]


def validate_run_count(run_count: int) -> None:
    """Raise `InputError` if a study would have more than `MAX_RUNS` runs."""
    if run_count > MAX_RUNS:
        message = f"The study has over {MAX_RUNS:,} runs, which is the maximum."
        raise InputError(Fault(message, remedy="Vary fewer values, or split the study."))


def convert_to_labels(values: Mapping[str, object]) -> JsonObject:
    """Return `values` with those that are not JSON scalars converted to text, for tables and `study.json`."""
    return {key: value if _is_json_scalar(value) else str(value) for key, value in values.items()}


def _is_json_scalar(value: object) -> bool:
    return isinstance(value, bool | int | str) or (isinstance(value, float) and math.isfinite(value))


def format_assignments(values: Mapping[str, object]) -> str:
    """Return text such as "rules.moves=any, seed=3"."""
    return ", ".join(f"{key}={format_literal(value)}" for key, value in values.items())


def format_literal(value: object) -> str:
    """Return a varied value as it is typed on the command line, without rounding."""
    return str(value).lower() if isinstance(value, bool) else str(value)
