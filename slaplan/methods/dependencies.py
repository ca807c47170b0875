"""The data files and environment variables that a user's method reads, which decide whether a stored run is reused."""

import os
import re
import shlex
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache, wraps
from hashlib import sha256
from importlib.util import source_from_cache
from types import FrameType
from typing import Any

from slaplan.io.output import compute_file_checksum
from slaplan.methods.user_code import is_library_path, is_user_module

Dependencies = dict[str, str | None]  # checksums by "file:PATH", "directory:PATH", "exists:PATH" or "environment:NAME"

WRITTEN = "written"  # in place of a checksum: the run wrote the file first, so it is no input
MTIME_RESOLUTION_SECONDS = 2.0
_SYSTEM_DIRECTORIES = ("/proc/", "/sys/", "/dev/")
_FILE_NAME = re.compile(r"[\w\-./\\]*\w\.[A-Za-z]\w{1,6}")
_WRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect", "subprocess.Popen", "os.system"})
# The standard modules through which a user's code reaches `os.stat` and `os.environ`.
_WRAPPER_MODULES = frozenset({"os", "genericpath", "posixpath", "ntpath", "pathlib", "collections", "_collections_abc"})


class _ThreadState(threading.local):
    is_recording_access = False  # computing a checksum accesses the file again


_listeners: list[Callable[[str, str | None], object]] = []
_seen_keys: set[str] = set()
_interceptions = ExitStack()  # restores the functions that `_intercept_calls` replaced
_thread_state = _ThreadState()


@contextmanager
def record_dependencies(listener: Callable[[str, str | None], object]) -> Iterator[None]:
    """Call `listener(key, checksum)` when the block first uses a file, directory or environment variable."""
    _install_audit_hook()
    _seen_keys.clear()
    if not _listeners:  # existence tests and environment variables raise no audit event
        _intercept_calls(os, "stat", "exists")
        _intercept_calls(type(os.environ), "__getitem__", "environment")
        # Python trusts cached bytecode if the source's size and modification second match, which a quick edit keeps.
        _interceptions.callback(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
        sys.dont_write_bytecode = True
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
        if not _listeners:
            _interceptions.close()


def _intercept_calls(owner: object, name: str, kind: str) -> None:
    """Replace the function `name` of `owner` with one that records its last positional argument as a dependency."""
    original = getattr(owner, name)

    @wraps(original)
    def record_and_call(*arguments: object, **keywords: object) -> object:
        if arguments and isinstance(arguments[-1], str | bytes | os.PathLike) and _is_user_call(sys._getframe(1)):
            _record_access(kind, os.fsdecode(arguments[-1]))
        return original(*arguments, **keywords)

    setattr(owner, name, record_and_call)
    _interceptions.callback(setattr, owner, name, original)
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):  # shutil consults these
        if original in functions:
            functions.add(record_and_call)
            _interceptions.callback(functions.discard, record_and_call)


def _is_user_call(frame: FrameType | None) -> bool:
    """Return whether `frame` is the user's code, or a standard wrapper that the user's code called."""
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _WRAPPER_MODULES:
        frame = frame.f_back
    return frame is not None and (frame.f_globals.get("__name__") == "__main__" or is_user_module(frame.f_globals))


def is_recording() -> bool:
    """Return whether a `record_dependencies` block is active."""
    return bool(_listeners)


def report_dependency(key: str, checksum: str | None) -> None:
    """Pass a dependency to the active listeners."""
    for listener in tuple(_listeners):
        listener(key, checksum)


def find_named_dependencies(literals: Iterable[str], directories: Iterable[str]) -> Dependencies:
    """Return the files and environment variables that string constants may name.

    They cover the files and variables that compiled code or a subprocess reads, which cannot be recorded.
    A relative path is tried in the working directory and in each of `directories`.
    """
    keys = set()
    base_directories = {os.getcwd(), *directories}
    for text in literals:
        if text in os.environ:
            keys.add(f"environment:{text}")
        for path in (os.path.join(directory, text) for directory in base_directories):
            if (os.path.isfile(path) or _FILE_NAME.fullmatch(text)) and (key := _build_key("file", path)):
                keys.add(key)
    return {key: compute_dependency_checksum(key) for key in sorted(keys)}


def are_unchanged(dependencies: Mapping[str, str | None]) -> bool:
    """Return whether each dependency still has its recorded checksum."""
    return all(compute_dependency_checksum(key) == checksum for key, checksum in dependencies.items())


def compute_dependency_checksum(key: str) -> str | None:
    """Return the SHA-256 of a file, a directory listing or an environment variable, or the type of a path.

    Return None if it does not exist.
    """
    kind, _, name = key.partition(":")
    with suppress(OSError, KeyError):
        if kind == "environment":
            return sha256(os.fsencode(os.environ[name])).hexdigest()
        if kind == "exists":
            return stat.filemode(os.stat(name).st_mode)[0]
        if kind == "directory":
            return sha256(repr(sorted(set(os.listdir(name)) - {"__pycache__"})).encode()).hexdigest()
        if os.path.isfile(name):  # reading a named pipe would block
            status = os.stat(name)
            if time.time() - status.st_ctime < MTIME_RESOLUTION_SECONDS:
                return compute_file_checksum(name)
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            return _compute_cached_checksum(os.path.abspath(name), version)
    return None


@lru_cache(maxsize=4096)
def _compute_cached_checksum(path: str, version: tuple[int, ...]) -> str:
    return compute_file_checksum(path)


def _build_key(kind: str, path: str) -> str | None:
    """Return a dependency's key, or None for a path that belongs to the system or a library.

    Paths below the working directory are relative, so that a copied project checks its own files.
    """
    if kind == "environment":
        return f"{kind}:{path}"
    path = os.path.abspath(path)
    if path.startswith(_SYSTEM_DIRECTORIES) and not path.startswith("/dev/shm/"):
        return None
    if is_library_path(path):
        return None
    if path == os.getcwd():
        return f"{kind}:."
    return f"{kind}:{path.removeprefix(os.getcwd() + os.sep)}"


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)  # it cannot be removed, and returns at once without listeners


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _listeners or event not in _EVENTS or _thread_state.is_recording_access:
        return
    with suppress(OSError, ValueError):
        if event in ("subprocess.Popen", "os.system"):
            _record_command(arguments[1] if event == "subprocess.Popen" else arguments[0])
        elif not isinstance(arguments[0], int):  # a file descriptor has no path
            path = os.fsdecode(arguments[0] or ".")
            if event in ("os.listdir", "os.scandir"):
                if not sys._getframe(1).f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
                    _record_access("directory", path)
            elif "__pycache__" not in path:
                _record_access("file", path, is_written=event == "open" and bool(arguments[2] & _WRITE_FLAGS))
            elif path.endswith(".pyc"):
                _record_access("file", source_from_cache(path))


def _record_command(command: str | bytes | Iterable[str | bytes]) -> None:
    """Record the files that a command names, including those within a shell command or a `--key=FILE` argument."""
    for argument in map(os.fsdecode, [command] if isinstance(command, str | bytes) else command):
        words = [argument]
        with suppress(ValueError):  # an argument with an unbalanced quote is not a shell command
            lexer = shlex.shlex(argument, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words.extend(lexer)
        for word in words:
            for path in filter(os.path.isfile, (word, word.partition("=")[2])):
                _record_access("file", path)


def _record_access(kind: str, name: str, is_written: bool = False) -> None:
    if _thread_state.is_recording_access:
        return
    _thread_state.is_recording_access = True
    try:
        with suppress(OSError, ValueError):
            key = _build_key(kind, name)
            if key and key not in _seen_keys:
                _seen_keys.add(key)
                report_dependency(key, WRITTEN if is_written else compute_dependency_checksum(key))
    finally:
        _thread_state.is_recording_access = False
