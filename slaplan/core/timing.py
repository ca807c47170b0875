"""A wall clock that stops during imports and the start of child processes, and a stopwatch that reads it."""

import importlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType


class _ThreadState(threading.local):
    excluded_seconds = 0.0
    is_importing = False


_thread_state = _ThreadState()


def get_excluded_seconds() -> float:
    """Return the total time that this thread has spent on timed imports, or passed to `exclude_seconds`."""
    return _thread_state.excluded_seconds


def exclude_seconds(seconds: float) -> None:
    """Subtract `seconds` from every stopwatch that is running in this thread."""
    _thread_state.excluded_seconds += seconds


class _ImportTimer:
    """A reentrant context manager that excludes the duration of each import within it.

    It wraps `_find_and_load`, the function that `python -X importtime` measures. Unlike `builtins.__import__`, that
    also serves `importlib.import_module`, and is not called by an import statement whose module is already loaded.
    """

    def __init__(self) -> None:
        self._bootstrap = sys.modules[f"{importlib.__name__}._bootstrap"]
        self._find_and_load: Callable[..., ModuleType] = self._bootstrap._find_and_load
        self._lock = threading.Lock()
        self._entry_count = 0

    def __enter__(self) -> None:
        with self._lock:
            self._entry_count += 1
            self._set_import_function(self._time_import)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                self._set_import_function(self._find_and_load)

    def _set_import_function(self, function: Callable[..., ModuleType]) -> None:
        self._bootstrap._find_and_load = function  # type: ignore[attr-defined]

    def _time_import(self, *arguments: object, **keywords: object) -> ModuleType:
        if _thread_state.is_importing:
            return self._find_and_load(*arguments, **keywords)
        start_time = _read_clock()
        try:
            _thread_state.is_importing = True
            return self._find_and_load(*arguments, **keywords)
        finally:
            _thread_state.is_importing = False
            exclude_seconds(_read_clock() - start_time)


IMPORT_TIMER = _ImportTimer()


def _read_clock() -> float:
    return time.perf_counter() - _thread_state.excluded_seconds


@dataclass
class Stopwatch:
    """The time that one thread spends within `measure_block` and outside `exclude_block`, less excluded seconds."""

    accumulated_seconds: float = 0.0  # of the intervals that have ended
    _start_time: float | None = None
    _thread_id: int | None = None

    @property
    def seconds(self) -> float:
        """The measured time so far. Other threads, whose clocks differ, do not see the current interval."""
        if self._start_time is None or self._thread_id != threading.get_ident():
            return self.accumulated_seconds
        return self.accumulated_seconds + _read_clock() - self._start_time

    @contextmanager
    def measure_block(self) -> Iterator[None]:
        """Run the stopwatch within a `with` block."""
        with IMPORT_TIMER:
            self._thread_id = threading.get_ident()
            self._start_time = _read_clock()
            try:
                yield
            finally:
                self._end_interval()

    @contextmanager
    def exclude_block(self) -> Iterator[None]:
        """Stop the stopwatch within a `with` block, if this thread is running it."""
        if self._start_time is None or self._thread_id != threading.get_ident():
            yield
            return
        self._end_interval()
        try:
            yield
        finally:
            self._start_time = _read_clock()

    def _end_interval(self) -> None:
        self.accumulated_seconds = self.seconds
        self._start_time = None
