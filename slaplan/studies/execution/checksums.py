"""Checksums of what a run depends on: the data as it was read, and the user's code as it is compiled.

Unlike the checksum of a pickle, they are the same in every process and do not depend on the location or the format of
the input files. This module has to inspect arbitrary objects, so it uses reflection.
"""

import hashlib
import inspect
import random
import secrets
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from functools import cache, cached_property, partial
from pathlib import Path
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType

import joblib
import numpy as np
import pandas as pd

from slaplan.core.problem import Problem
from slaplan.core.settings import TableSettings
from slaplan.io.output import compute_file_checksum
from slaplan.methods.serialization import is_pickled_by_value, iterate_code_objects
from slaplan.methods.user_code import list_package_directories

_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, date, timedelta, Enum, np.generic, range)
_READER_ATTRIBUTES = {"notes", *TableSettings.model_fields}  # they describe how the data was read, not the data


def compute_checksum(value: object) -> str:
    """Return the SHA-256 of `value` and of everything that it refers to, in hexadecimal."""
    digest = hashlib.sha256()
    for chunk in _iterate_chunks(value, set()):
        digest.update(b"%d:" % len(chunk))
        digest.update(chunk)
    return digest.hexdigest()


@cache
def compute_package_checksum() -> str:
    """Return the checksum of slaplan's source files, which can change in a checkout while its version does not."""
    paths = {path.resolve() for directory in list_package_directories() for path in directory.rglob("*.py")}
    return compute_checksum(sorted(map(compute_file_checksum, paths)))


def compute_problem_checksum(problem: Problem) -> str:
    """Return the checksum of a problem's data. Private attributes, which hold its sources, are omitted."""
    state = {name: value for name, value in _get_state(problem).items() if not name.startswith("_")}
    return compute_checksum([problem.kind, state])


def _iterate_chunks(value: object, ancestor_ids: set[int]) -> Iterator[bytes | memoryview]:
    """Yield a canonical serialization of `value`. `ancestor_ids` holds the enclosing objects, to detect cycles."""
    if isinstance(value, _SCALAR_TYPES):
        yield repr(value).encode(errors="backslashreplace")
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype.str}{value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif id(value) in ancestor_ids:
        yield b"cycle"
    else:
        ancestor_ids.add(id(value))
        components = _list_components(value)
        yield b"%d components" % len(components)
        for component in components:
            yield from _iterate_chunks(component, ancestor_ids)
        ancestor_ids.remove(id(value))


def _list_components(value: object) -> list[object]:
    """Return the objects that determine the behaviour of `value`."""
    match value:
        case list() | tuple() | np.ndarray():
            return [*value, *_list_container_attributes(value)]
        case Mapping():
            return [*value.items(), *_list_container_attributes(value)]
        case set() | frozenset():
            return [*sorted(map(compute_checksum, value)), *_list_container_attributes(value)]
        case pd.Index() | pd.Series() | pd.DataFrame():
            with suppress(TypeError):  # unhashable cells, such as lists
                row_hashes = pd.util.hash_pandas_object(value, index=not isinstance(value, pd.Index))
                return [value.columns if isinstance(value, pd.DataFrame) else None, row_hashes.to_numpy()]
        case ModuleType() if is_pickled_by_value(value):
            return [{name: member for name, member in vars(value).items() if not name.startswith("__")}]
        case ModuleType():
            return [value.__name__]
        case MethodType() | BuiltinMethodType() if isinstance(value.__self__, random.Random | np.random.RandomState):
            return [value.__name__]  # as after `from random import choice`, whose state differs in each process
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable]
        case CellType():
            with suppress(ValueError):  # the cell of an unassigned variable is empty
                return [value.cell_contents]
            return []
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case type():
            return _list_class_components(value)
        case FunctionType():
            return _list_function_components(value)
    return _list_instance_components(value)


def _list_container_attributes(container: object) -> list[object]:
    """Return what a container has beside its items: a default factory, or a user's subclass and its attributes."""
    if type(container) in (list, tuple, dict):
        return []
    attributes: list[object] = [container.default_factory] if isinstance(container, defaultdict) else []
    if _is_user_defined(type(container)):
        attributes += [type(container), container.__getstate__()]
    return attributes


def _list_instance_components(value: object) -> list[object]:
    is_user_defined = _is_user_defined(type(value))
    if (is_user_defined or _is_slaplan_instance(value)) and hasattr(value, "__dict__"):
        return [type(value), _get_state(value)]
    if is_user_defined:  # its state is in slots or in a built-in base class
        with suppress(Exception):
            return [type(value), value.__reduce_ex__(2)[1:3]]
    if callable(value) and (wrapped := inspect.unwrap(value)) is not value:  # such as a cache around a function
        return [wrapped]
    with suppress(Exception):
        return [joblib.hash(value)]
    return [secrets.token_hex()]  # its state is unknown, so a run that depends on it is never reused


def _list_class_components(cls: type) -> list[object]:
    if not _is_user_defined(cls):
        return [cls.__module__, cls.__qualname__]
    members = {
        name: member for name, member in vars(cls).items() if callable(member) or not name.startswith(("__", "_abc"))
    }
    return [cls.__bases__, members]


def _list_function_components(function: FunctionType) -> list[object]:
    closure = function.__closure__
    if not _is_user_defined(function):
        return [function.__module__, function.__qualname__, closure if "<locals>" in function.__qualname__ else None]
    names = (name for code in iterate_code_objects(function.__code__) for name in code.co_names)
    used_globals = {name: function.__globals__[name] for name in names if name in function.__globals__}
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, used_globals, vars(function)]


def _is_user_defined(definition: type | FunctionType) -> bool:
    return definition.__module__ not in sys.modules or is_pickled_by_value(sys.modules[definition.__module__])


def _is_slaplan_instance(value: object) -> bool:
    return type(value).__module__.startswith("slaplan.")


def _get_state(instance: object) -> dict[str, object]:
    """Return the attributes, without cached properties and without slaplan's record of where its data came from."""
    is_slaplan_instance = _is_slaplan_instance(instance)
    return {
        name: value
        for name, value in sorted(vars(instance).items())
        if not isinstance(getattr(type(instance), name, None), cached_property)
        and not (is_slaplan_instance and (name in _READER_ATTRIBUTES or isinstance(value, Path)))
    }
