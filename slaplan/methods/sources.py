"""A method that is given as `FILE.py:NAME`."""

import importlib
from dataclasses import dataclass
from pathlib import Path

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.methods.module_bundle import ModuleBundle
from slaplan.methods.user_code import METHOD_MODULE_PREFIX, describe_exception


@dataclass(frozen=True)
class MethodSource:
    """The attribute `name` of a user's module. It holds the source code, so it can be sent to another machine."""

    bundle: ModuleBundle
    module_name: str
    name: str

    @classmethod
    def from_file(cls, file: str, name: str) -> "MethodSource":
        """Read `file` and the user's modules that it imports, without running them."""
        path = Path(file).resolve()
        bundle = ModuleBundle(str(path.parent))
        module_name = METHOD_MODULE_PREFIX + path.stem.replace(".", "_")
        try:
            bundle.add_source(module_name, str(path))
        except OSError as error:
            remedy = "A method of your own is given as FILE.py:NAME."
            raise InputError(Fault(f"{error.strerror}.", source=file, remedy=remedy)) from None
        return cls(bundle, module_name, name)

    def load(self) -> object:
        """Return the attribute. The module runs once for each `MethodSource`, and once for each unpickled copy."""
        file = Path(self.bundle.sources[self.module_name][0]).name
        try:
            with self.bundle.activate():
                module = importlib.import_module(self.module_name)
        except Exception as error:
            raise InputError(f"{file} cannot be loaded: {describe_exception(error)}") from error
        try:
            return getattr(module, self.name)
        except AttributeError:
            names = [name for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
            raise InputError(
                Fault(f"{file} defines no {self.name!r}.", remedy=suggest_name(self.name, names))
            ) from None
