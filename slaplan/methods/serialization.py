"""Pickles that open on a machine without the user's files."""

import dis
import io
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import _lru_cache_wrapper, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import IO

import cloudpickle

from slaplan.core.types import SettingValues
from slaplan.methods.module_bundle import ModuleBundle
from slaplan.methods.user_code import is_user_module


def is_pickled_by_value(module: ModuleType | None) -> bool:
    """Return whether a worker cannot be expected to import `module`."""
    return isinstance(module, ModuleType) and (module is sys.modules["__main__"] or is_user_module(vars(module)))


def serialize_by_value(
    value: object, bundle: ModuleBundle | None = None, script_definitions: dict[str, object] | None = None
) -> bytes:
    """Return a pickle of `value` that holds the user's functions and classes.

    If `bundle` is given, the modules that those functions import when they run are added to it.
    If `script_definitions` is given, the functions and classes of `__main__` are added to it by name as they are met.
    """
    stream = io.BytesIO()
    pickler = _Pickler(stream, bundle, {} if script_definitions is None else script_definitions)
    try:
        pickler.dump(value)
    finally:
        for module in pickler.registered:
            cloudpickle.unregister_pickle_by_value(module)
    return stream.getvalue()


def reduce_user_definition(value: object) -> object:
    """Implement `Pickler.reducer_override` for sending a user's function or class to a `multiprocessing` worker."""
    if not isinstance(value, FunctionType | type):
        return NotImplemented
    module = sys.modules.get(value.__module__)
    if module is None or is_pickled_by_value(module):
        return _load_definition, (value.__module__, value.__qualname__, serialize_by_value(value))
    return NotImplemented


def _load_definition(module_name: str, name: str, payload: bytes) -> object:
    """Prefer the definition that a forked worker inherited, which shares its globals with the pool's initializer."""
    return getattr(sys.modules.get(module_name), name, None) or pickle.loads(payload)


def iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code of the functions that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_code_objects(constant)


class _Pickler(cloudpickle.Pickler):
    """Calls `register_pickle_by_value` on each of the user's modules that the value refers to."""

    def __init__(self, stream: IO[bytes], bundle: ModuleBundle | None, script_definitions: dict[str, object]) -> None:
        super().__init__(stream)
        self.bundle = bundle
        self.script_definitions = script_definitions
        self.registered: list[ModuleType] = []

    def reducer_override(self, value: object) -> object:
        if isinstance(value, ModuleType | FunctionType | type | _lru_cache_wrapper):
            module = sys.modules.get(value.__name__ if isinstance(value, ModuleType) else value.__module__)
            is_user_defined = module is None or is_pickled_by_value(module)
            if module and is_user_defined and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self.registered.append(module)
            if isinstance(value, FunctionType | type) and value.__module__ == "__main__":
                self._add_script_definition(value)
            if is_user_defined and isinstance(value, _lru_cache_wrapper):  # cloudpickle would pickle it by name
                return _rebuild_lru_cache, (value.__wrapped__, value.cache_parameters())
            if is_user_defined and self.bundle and isinstance(value, FunctionType):
                _add_function_inputs(self.bundle, value)
        elif self.bundle and isinstance(value, Path):
            self.bundle.add_literals([value])
        return super().reducer_override(value)

    def _add_script_definition(self, definition: FunctionType | type) -> None:
        name = definition.__qualname__
        if sys.modules["__main__"].__dict__.get(name) is definition:  # not a lambda, a nested or a replaced definition
            self.script_definitions[name] = definition


def _add_function_inputs(bundle: ModuleBundle, function: FunctionType) -> None:
    bundle.add_literals(function.__defaults__ or ())
    for code in iterate_code_objects(function.__code__):
        bundle.add_literals([*code.co_consts, *map(function.__globals__.get, code.co_names)])
        module_name = ""
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                module_name = instruction.argval
            if instruction.opname in ("IMPORT_NAME", "IMPORT_FROM"):
                members = [instruction.argval] if instruction.opname == "IMPORT_FROM" else []
                package = function.__globals__.get("__package__")
                # The instruction does not hold the level of a relative import, so both readings are added.
                if module_name:
                    bundle.add_import(module_name, members)
                if package:
                    bundle.add_import(f".{module_name}", members, package)


def _rebuild_lru_cache(function: Callable[..., object], parameters: SettingValues) -> object:
    return lru_cache(**parameters)(function)
