"""Function calls in local worker processes. The results arrive in the order in which they finish."""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from joblib import Parallel, delayed
from joblib.externals.loky.process_executor import TerminatedWorkerError

from slaplan.core.errors import Fault, InputError

KeyT = TypeVar("KeyT", bound=Hashable)
OutputT = TypeVar("OutputT")

ALL_CORES = -1
PARENT_POLL_SECONDS = 0.2

_applied_environment: dict[str, str] = {}  # in a worker: the parent's environment at the previous call


@dataclass(frozen=True)
class WorkerCrash:
    """The output of a call that terminated its worker process, for example by running out of memory."""


@dataclass(frozen=True)
class _ParentState:
    """The state that a worker copies from its parent at each call, because it is reused after that state changes."""

    process_id: int
    working_directory: str
    environment: dict[str, str]
    log_level: int


def validate_job_count(jobs: int) -> None:
    """Raise `InputError` unless `jobs` is a positive integer or `ALL_CORES`."""
    if not isinstance(jobs, int) or (jobs < 1 and jobs != ALL_CORES):
        remedy = f"Give a number of processes, or {ALL_CORES} for one per core."
        raise InputError(Fault(f"jobs is {jobs!r}.", key="jobs", remedy=remedy))


def map_on_cores(
    function: Callable[..., OutputT], keys: Iterable[KeyT], get_arguments: Callable[[KeyT], Iterable[object]], jobs: int
) -> Generator[tuple[KeyT, OutputT | WorkerCrash]]:
    """Yield each key with `function(*get_arguments(key))`. With one job, the calls run in this process."""
    validate_job_count(jobs)
    pending_keys = dict.fromkeys(keys)
    submitted_keys: list[KeyT] = []
    log_level = logging.getLogger("slaplan").getEffectiveLevel()
    parent = _ParentState(os.getpid(), os.getcwd(), dict(os.environ), log_level)

    def create_tasks(batch: list[KeyT]) -> Iterator[object]:
        for key in batch:
            submitted_keys.append(key)
            yield delayed(_call_in_worker)(key, function, get_arguments(key), parent)

    def run_batch(batch: list[KeyT]) -> Iterator[tuple[KeyT, OutputT]]:
        parallel = Parallel(
            jobs,
            return_as="generator_unordered",
            batch_size=1,
            max_nbytes=None,
            initializer=_initialize_worker,
            initargs=(parent.process_id,),
        )
        outputs = parallel(create_tasks(batch))
        try:
            for key, output in outputs:
                del pending_keys[key]
                yield key, output
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib warns of the calls that Ctrl-C cancels
                outputs.close()

    while pending_keys:
        submitted_keys.clear()
        try:
            yield from run_batch(list(pending_keys))
        except TerminatedWorkerError:
            # When a worker crashes, loky aborts every pending task. Retry each task separately to identify the one that
            # caused the crash.
            for key in [key for key in submitted_keys if key in pending_keys]:
                try:
                    yield from run_batch([key])
                except TerminatedWorkerError:
                    del pending_keys[key]
                    yield key, WorkerCrash()


def _call_in_worker(
    key: KeyT, function: Callable[..., OutputT], arguments: Iterable[object], parent: _ParentState
) -> tuple[KeyT, OutputT]:
    os.chdir(parent.working_directory)
    if os.getpid() != parent.process_id:
        logging.getLogger("slaplan").setLevel(parent.log_level)
        _apply_environment(parent.environment)
    return key, function(*arguments)


def _apply_environment(environment: dict[str, str]) -> None:
    if environment == _applied_environment:
        return
    for name in _applied_environment.keys() - environment.keys():
        os.environ.pop(name, None)
    os.environ.update(environment)
    _applied_environment.clear()
    _applied_environment.update(environment)


def _initialize_worker(parent_id: int) -> None:
    """Ignore Ctrl-C, send output and log messages to standard error, and exit if the parent is killed."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("worker %(process)d: %(message)s"))
    logging.getLogger("slaplan").addHandler(handler)
    threading.Thread(target=exit_with_parent, daemon=True).start()
