"""The one adapter between a user's online policy and the simulation loop of each problem."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from slaplan.core.errors import Fault, InputError

PolicyObject: TypeAlias = Any
"""A user's function or object. Each problem checks its signature, its hooks and its return values at run time."""


def instantiate_policy(
    policy: Callable[..., object], options: Mapping[str, object], parameter_names: Sequence[str]
) -> PolicyObject:
    """Return a callable with fresh state for one run.

    Parameters
    ----------
    policy
        A function, a callable object, or a class whose instances are callable.
    options
        The keyword arguments of the class's constructor, or else of each call.
    parameter_names
        The positional arguments that the problem's loop passes.

    Raises
    ------
    InputError
        If `policy` does not accept `options` and those arguments.
    """
    instance = create_policy_object(policy, options)
    require_policy_signature(instance, parameter_names)
    return instance


def create_policy_object(policy: Callable[..., object], options: Mapping[str, object]) -> PolicyObject:
    """Return a new instance of a class, or a deep copy of any other `policy` with `options` bound."""
    if inspect.isclass(policy):
        try:
            inspect.signature(policy).bind(**options)
        except TypeError as error:
            message = f"The policy class {policy.__name__} cannot be instantiated from its options: {error}."
            raise InputError(Fault(message, remedy="Give its options, as in NAME:key=value.")) from None
        return policy(**options)
    try:
        instance = copy.deepcopy(policy)
    except TypeError as error:
        message = f"The policy object cannot be copied for a new run: {error}."
        raise InputError(Fault(message, remedy="Pass a class that creates that object in its constructor.")) from None
    return _BoundPolicy(instance, **options) if options and callable(instance) else instance


class _BoundPolicy(partial[object]):
    """A policy with its options bound, whose optional hooks, such as `emptied`, stay visible."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.func, name)


def require_policy_signature(function: object, parameter_names: Sequence[str], method_name: str = "__call__") -> None:
    """Raise `InputError` unless `function` can be called with one positional argument for each parameter name."""
    cause = "its class has no __call__"
    if callable(function):
        try:
            inspect.signature(function).bind(*parameter_names)
            return
        except (TypeError, ValueError) as error:
            cause = str(error)
    parameters = ", ".join(parameter_names)
    raise InputError(
        Fault(
            f"The policy cannot be called with ({parameters}): {cause}.",
            remedy=f"Write it as a function of ({parameters}) and its options, "
            f"or as a class with the method {method_name}({parameters}).",
        )
    )
