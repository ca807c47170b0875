"""Function calls in a child process, which stream reports to the parent and can be killed at any moment.

`multiprocessing` is unsuitable because it runs the user's script again, and its pool workers may not have children.
Idle processes are reused for the next call, and exit with their parent.
"""

import atexit
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any, Self, TypeAlias

from slaplan.core.errors import ExecutionError
from slaplan.core.garbage_collection import GC_ALLOCATION_THRESHOLD
from slaplan.core.timing import IMPORT_TIMER, exclude_seconds, get_excluded_seconds

Payload: TypeAlias = Any
"""A value that was unpickled from another process. The two sides of a job agree on its type."""

ReportCallback: TypeAlias = Callable[[Payload], None]

POLL_SECONDS = 0.2  # short waits keep Ctrl-C responsive on every platform


class ProcessDiedError(ExecutionError):
    """A child process exited without a result, for example because it ran out of memory."""


class _ChildProcess:
    """A process that runs `serve_calls`, with a queue for each direction."""

    def __init__(self) -> None:
        self.popen = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C reaches only the parent, which decides how to stop the child
        )
        self.parent_pid = os.getpid()
        self.inbox: queue.SimpleQueue[tuple[str, Payload, float]] = queue.SimpleQueue()
        self.outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._read_messages, daemon=True).start()
        threading.Thread(target=self._write_messages, daemon=True).start()

    def _read_messages(self) -> None:
        assert self.popen.stdout is not None
        with suppress(EOFError, OSError, pickle.UnpicklingError), self.popen.stdout as stream:
            while True:
                self.inbox.put(pickle.load(stream))
        self.inbox.put(("closed", None, 0.0))

    def _write_messages(self) -> None:
        """Write the outbox from a thread, so that the caller does not wait for the child to start."""
        assert self.popen.stdin is not None
        with suppress(OSError), self.popen.stdin as stream:
            while (message := self.outbox.get()) is not None:
                stream.write(message)
                stream.flush()

    def kill(self) -> None:
        if sys.platform != "win32" and self.popen.poll() is None:
            with suppress(OSError):
                os.killpg(self.popen.pid, signal.SIGKILL)  # includes the programs that a user's method started
        self.popen.kill()
        self.popen.wait()
        self.outbox.put(None)


_idle_processes: list[_ChildProcess] = []
_latest_message: bytes | None = None


@atexit.register
def _kill_idle_processes() -> None:
    while _idle_processes:
        if (process := _idle_processes.pop()).parent_pid == os.getpid():
            process.kill()


def _acquire_process() -> _ChildProcess:
    """Return an idle process, or a new one. `list.pop` is atomic, so concurrent threads get different processes."""
    with suppress(IndexError):
        while True:
            process = _idle_processes.pop()
            if process.parent_pid == os.getpid() and process.popen.poll() is None:
                return process
    return _ChildProcess()


class Job:
    """The call `function(*arguments, report=report)` in a child process, which is killed when the `with` block exits.

    Attributes
    ----------
    done : bool
        Whether the function has returned.
    result
        Its return value, once `done` is true.
    """

    def __init__(
        self, function: Callable[..., object], *arguments: object, on_report: ReportCallback | None = None
    ) -> None:
        call = (function, arguments, time.monotonic())
        message = pickle.dumps(("call", pickle.dumps(call, pickle.HIGHEST_PROTOCOL)))
        self._process = _acquire_process()
        self._process.outbox.put(message)
        self._on_report = on_report
        self._is_interrupted = False
        self._blocked_seconds = 0.0  # since the last response
        self._overhead_seconds = 0.0  # of the child's start and imports, as last reported
        self.done = False
        self.result: Payload = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.done or self._is_interrupted:
            self._process.kill()

    def interrupt(self) -> None:
        """Send SIGINT to the process, which is then not reused."""
        if not self.done:
            self._is_interrupted = True
            with suppress(ValueError):  # Windows has no such signal, so the process is only killed
                self._process.popen.send_signal(signal.SIGINT)

    def send_message(self, message: object) -> None:
        """Send a value that the running function can read with `get_latest_message`."""
        if not self.done:
            self._process.outbox.put(pickle.dumps(("message", pickle.dumps(message))))

    def wait(self, deadline: float = 0.0) -> bool:
        """Forward reports until the function returns or `time.monotonic()` passes `deadline`, and return `done`."""
        while not self.done:
            try:
                kind, value = self._receive_response(min(max(deadline - time.monotonic(), 0), POLL_SECONDS))
            except queue.Empty:
                if time.monotonic() >= deadline:
                    break
                continue
            if kind == "closed":
                raise ProcessDiedError("A child process exited without a result; memory may have run out.")
            if kind == "error":
                raise value
            if kind == "result":
                self.done = True
                self.result = value
                if not self._is_interrupted:
                    _idle_processes.append(self._process)
            elif self._on_report:
                self._on_report(value)
        return self.done

    def _receive_response(self, timeout: float) -> tuple[str, Payload]:
        """Return the next response, and exclude the child's start and imports from this thread's stopwatches.

        No more is excluded than the time spent blocked, since the caller may have worked while the child started.
        """
        start_time = time.monotonic()
        try:
            kind, value, overhead_seconds = self._process.inbox.get(timeout=timeout)
        finally:
            self._blocked_seconds += time.monotonic() - start_time
        # Blocking after the overhead has been reported is caused by the function, so each increment is used once.
        exclude_seconds(min(self._blocked_seconds, max(overhead_seconds - self._overhead_seconds, 0.0)))
        self._overhead_seconds = max(overhead_seconds, self._overhead_seconds)
        self._blocked_seconds = 0.0
        return kind, value


def get_latest_message() -> Payload:
    """Return, inside a job, the value that the parent last passed to `Job.send_message`, or None."""
    return None if _latest_message is None else _unpickle_message(_latest_message)


@lru_cache(maxsize=1)
def _unpickle_message(message: bytes) -> Payload:
    """Unpickle in the job's thread. In the reader's thread, the imports that this causes would race with the job's."""
    return pickle.loads(message)


def serve_calls() -> None:
    """Run the child's main loop."""
    # The protocol moves off the standard streams. What a solver prints would corrupt the responses, a method could
    # consume the requests, and a forked process deadlocks when it closes a `sys.stdin` that a thread is reading.
    requests = os.fdopen(os.dup(0), "rb")
    responses = os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as null_device:
        os.dup2(null_device.fileno(), 0)
    os.dup2(2, 1)
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    write_lock = threading.Lock()
    overhead_offset = 0.0  # converts `get_excluded_seconds()` to the overhead of the current call

    def send_response(kind: str, value: object) -> None:
        with write_lock:
            responses.write(
                pickle.dumps((kind, value, overhead_offset + get_excluded_seconds()), pickle.HIGHEST_PROTOCOL)
            )
            responses.flush()

    threading.Thread(target=_read_requests, args=(requests, calls), daemon=True).start()
    while True:
        try:
            function, arguments, call_time = pickle.loads(calls.get())
            overhead_offset = time.monotonic() - call_time - get_excluded_seconds()
            with IMPORT_TIMER:
                result = function(*arguments, report=lambda value: send_response("report", value))
            send_response("result", result)
            del result  # an idle process should not hold it in memory
        except Exception as error:
            error.add_note(traceback.format_exc())
            send_response("error", error)


def _read_requests(requests: IO[bytes], calls: queue.SimpleQueue[bytes]) -> None:
    global _latest_message
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            kind, value = pickle.load(requests)
            _latest_message = value if kind == "message" else None
            if kind == "call":
                calls.put(value)
    os._exit(0)  # the parent has exited, possibly during a solve


if __name__ == "__main__":
    from slaplan.core import processes  # the module that jobs import, not this copy of it

    processes.serve_calls()
