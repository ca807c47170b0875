"""Validation and broadcasting of the array arguments of the sizing functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.problems.reservation.instance import MAX_BUFFER, MAX_CLASSES, MAX_LOAD, MAX_SERVERS, MIN_TARGET

_ZERO = np.zeros((), np.int64)


@dataclass(frozen=True)
class ArgumentFault(Fault):
    """An error in the argument `key`, with the parts that a caller needs to give the argument another name."""

    predicate: str = ""  # the message without the argument's name
    class_index: int | None = None


def build_argument_error(name: str, predicate: str, remedy: str, index: Sequence[int] = ()) -> InputError:
    """Return the error for the argument `name`, or for its element at `index`."""
    class_index = index[-1] if index and name not in _CLASSLESS_ARGUMENTS else None
    message = f"{name}{list(index) or ''} {predicate}"
    return InputError(ArgumentFault(message, key=name, remedy=remedy, predicate=predicate, class_index=class_index))


def _check_amounts(values: Floats, name: str) -> Floats:
    return _require_valid(values, (values >= 0) & (values < np.inf), name, "It must be finite and not negative.")


def _check_times(values: Floats, name: str) -> Floats:
    return _require_valid(values, (values > 0) & (values < np.inf), name, "It must be finite and above 0.")


def _check_counts(values: Floats, name: str, maximum: int = MAX_SERVERS) -> Ints:
    is_valid = (values >= 0) & (values <= maximum) & (values == np.floor(values))
    return _require_valid(values, is_valid, name, f"It must be a whole number from 0 to {maximum:,}.").astype(np.int64)


def _check_targets(values: Floats, name: str) -> Floats:
    remedy = f"It must be a share from {MIN_TARGET:g} to 1: 0.05 is 5%, and 1 is no target."
    return _require_valid(values, (values >= MIN_TARGET) & (values <= 1), name, remedy)


_CHECKS: dict[str, Callable[[Floats, str], np.ndarray]] = {
    "arrival_rates": _check_amounts,
    "shares": _check_amounts,
    "service_time": _check_times,
    "max_rejection": _check_targets,
    "limits": _check_counts,
    "reserved": partial(_check_counts, maximum=int(MAX_LOAD)),
    "servers": _check_counts,
    "buffer": partial(_check_counts, maximum=MAX_BUFFER),
}
_CLASSLESS_ARGUMENTS = ("servers", "buffer")  # the arguments that have no axis for the class


def validate_arguments(**arguments: ArrayLike) -> dict[str, np.ndarray]:
    """Return the arguments as arrays, or raise `InputError` with the first fault of each."""
    arrays = {}
    faults = list[Fault | str]()
    for name, values in arguments.items():
        if (
            name in _CLASSLESS_ARGUMENTS and type(values) is int and not values
        ):  # a fast path, as a call takes microseconds
            arrays[name] = _ZERO
            continue
        try:
            arrays[name] = _CHECKS[name](np.asarray(values, dtype=float), name)
        except InputError as error:
            faults += error.details
        except (TypeError, ValueError, OverflowError):
            faults.append(Fault(f"{name} should be a number or a regular array of numbers.", key=name))
    if faults:
        raise InputError(*faults)
    return arrays


def _require_valid(values: Floats, is_valid: Bools, name: str, remedy: str) -> Floats:
    if not is_valid.all():
        index = np.argwhere(~is_valid)[0].tolist()
        raise build_argument_error(name, f"is {values[tuple(index)]:.12g}.", remedy, index)
    return values


def broadcast_arguments(**arguments: ArrayLike) -> tuple[tuple[int, ...], list[np.ndarray]]:
    """Validate the arguments, and broadcast those whose last axis is the class with those that have no such axis.

    Return the joint shape, and the arguments in their order as (configurations, classes) or (configurations,).
    """
    validated = validate_arguments(**arguments)
    arrays = {name: values[..., None] if name in _CLASSLESS_ARGUMENTS else values for name, values in validated.items()}
    try:
        shape = np.broadcast(*arrays.values()).shape
    except ValueError:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in validated.items() if values.ndim)
        message = f"These shapes do not fit together: {shapes}."
        raise InputError(Fault(message, remedy="Give one value for each class.")) from None
    if not 1 <= shape[-1] <= MAX_CLASSES:
        message = f"There are {shape[-1]:,} classes, and 1 to {MAX_CLASSES} are supported."
        raise InputError(Fault(message, remedy="The last axis is the class."))
    flattened = []
    for name, values in arrays.items():
        broadcast = np.empty((*shape[:-1], 1) if name in _CLASSLESS_ARGUMENTS else shape, values.dtype)
        broadcast[...] = values
        flattened.append(broadcast.reshape(-1) if name in _CLASSLESS_ARGUMENTS else broadcast.reshape(-1, shape[-1]))
    return shape, flattened


def require_load(rates: Floats, times: Floats, max_load: float) -> None:
    """Raise `InputError` if any configuration's total load exceeds `max_load` erlangs."""
    with np.errstate(over="ignore"):
        load = (rates * times).sum(axis=-1).max(initial=0)
    if load > max_load:
        message = f"The load, Σ arrival rate × service time, is {load:,.16g}, and may be {max_load:,.0f} at most."
        raise InputError(Fault(message, remedy="Check that rates and service times are in one time unit."))
