"""The source of a user's modules, which can be hashed, and imported on a machine that lacks the files."""

import ast
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from slaplan.io.output import compute_file_checksum
from slaplan.methods.user_code import find_distribution_record, is_library_path, is_user_module

MAX_LITERAL_LENGTH = 260  # of a string that may be a path or the name of an environment variable
_import_lock = threading.RLock()


@dataclass
class ModuleBundle:
    """The user's modules that some import statements reach, directly or through each other.

    Attributes
    ----------
    directory
        Searched before `sys.path`: that of a method's file.
    sources
        The path and content of each module, by its name. A namespace package has no content.
    library_checksums
        The checksum of the RECORD file of each installed distribution that the modules import.
    literals
        The short string constants of the code. Some of them name data files or environment variables.
    """

    directory: str | None = None
    sources: dict[str, tuple[str, bytes | None]] = field(default_factory=dict)
    library_checksums: dict[str, str] = field(default_factory=dict)
    literals: set[str] = field(default_factory=set)
    _modules: dict[str, ModuleType] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return ModuleBundle, (self.directory, self.sources, self.library_checksums, self.literals)

    def add_source(self, name: str, path: str) -> None:
        """Add the file at `path` as the module `name`, and the user's modules that it imports anywhere."""
        content = Path(path).read_bytes()
        self.sources[name] = (path, content)
        package = name if Path(path).stem == "__init__" else name.rpartition(".")[0]
        try:
            tree = ast.parse(content, path)
        except (SyntaxError, ValueError):
            return  # importing the module reports it
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.add_import(alias.name)
            elif isinstance(node, ast.ImportFrom):
                relative_name = "." * node.level + (node.module or "")
                self.add_import(relative_name, [alias.name for alias in node.names], package)
            elif isinstance(node, ast.Constant):
                self.add_literals([node.value])

    def add_import(self, name: str, members: Iterable[str] = (), package: str | None = None) -> None:
        """Add what `from name import members` loads in `package`, without running any of it."""
        with suppress(ImportError):  # a relative import outside a package
            name = resolve_name(name, package)
            if locations := self._add_module(name):
                for member in members:
                    if member == "*":
                        for path in sorted(Path(locations[0]).glob("[!_]*.py")):
                            self._add_module(f"{name}.{path.stem}")
                    else:
                        self._add_module(f"{name}.{member}")

    def add_literals(self, values: Iterable[object]) -> None:
        """Add those of `values` that could name a file or an environment variable."""
        texts = (str(value) for value in values if isinstance(value, str | Path))
        self.literals.update(text for text in texts if 0 < len(text) <= MAX_LITERAL_LENGTH and text.isprintable())

    def _add_module(self, name: str) -> Sequence[str] | None:
        """Add the module `name` and its parents if they are the user's; return a package's search path."""
        parent, _, basename = name.rpartition(".")
        if parent:
            locations = self._add_module(parent)
            spec = _find_spec_on_path(basename, locations) if locations else None
        else:
            spec = self._find_top_level_spec(name)
        if spec is None:
            return None
        locations = list(spec.submodule_search_locations or ())
        path = os.path.abspath(spec.origin or locations[0])
        if is_library_path(path) or not (spec.origin is None or path.endswith(".py")):
            if os.path.isfile(record := find_distribution_record(path) or path) and name not in self.library_checksums:
                self.library_checksums[name] = compute_file_checksum(record)
            return None
        if name not in self.sources:
            if spec.origin is None:
                self.sources[name] = (path, None)
            else:
                self.add_source(name, path)
        return locations

    def _find_top_level_spec(self, name: str) -> ModuleSpec | None:
        if name in sys.stdlib_module_names or name in ("slaplan", "__main__"):
            return None
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if not isinstance(finder, ModuleBundle))
        installed = next(filter(None, specs), None)
        if installed and installed.origin and is_library_path(installed.origin):
            return installed  # a file beside the method shadows no library
        local = _find_spec_on_path(name, [self.directory]) if self.directory else None
        if local and (local.origin or not installed):
            return local
        return installed

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Implement the finder protocol of `sys.meta_path`."""
        if name not in self.sources:
            return None
        location, content = self.sources[name]
        if content is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [location]
            return spec
        return spec_from_file_location(name, location, loader=_SnapshotLoader(name, location, content))

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Import from this bundle within the block. The modules that the block imports are private to the bundle."""
        with ExitStack() as stack:
            if self.sources:
                stack.enter_context(_import_lock)
            hidden = {name: sys.modules.pop(name) for name in (*self.sources, *self._modules) if name in sys.modules}
            stack.callback(sys.modules.update, hidden)
            stack.callback(self._unload_modules, set(sys.modules))
            sys.modules.update(self._modules)
            sys.meta_path.insert(0, self)
            stack.callback(sys.meta_path.remove, self)
            if self.directory and self.directory not in sys.path:
                sys.path.append(self.directory)  # for imports by a computed name
                stack.callback(_remove_search_directory, self.directory)
            yield

    def _unload_modules(self, earlier_names: set[str]) -> None:
        for name in sys.modules.keys() - earlier_names:
            if name in self.sources or is_user_module(getattr(sys.modules[name], "__dict__", {})):
                self._modules[name] = sys.modules.pop(name)


class _SnapshotLoader(SourceFileLoader):
    """Compiles the content that was hashed. Cached bytecode could predate an edit made within the same second."""

    def __init__(self, name: str, path: str, content: bytes) -> None:
        super().__init__(name, path)
        self.content = content

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.content, self.path, "exec", dont_inherit=True)


def _find_spec_on_path(name: str, directories: Sequence[str]) -> ModuleSpec | None:
    for directory in directories:
        sys.path_importer_cache.pop(directory, None)  # its listing may predate the file
    spec = PathFinder.find_spec(name, directories)
    if spec and spec.origin is None:  # a namespace package would recompute its search path from `sys.path`
        spec.submodule_search_locations = list(filter(os.path.isdir, (f"{parent}/{name}" for parent in directories)))
    return spec


def _remove_search_directory(directory: str) -> None:
    if directory in sys.path:
        sys.path.remove(directory)
