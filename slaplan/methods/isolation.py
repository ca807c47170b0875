"""Running a user's method in a child process, which is interrupted and then killed if it exceeds its time limit."""

import math
import os
import pickle
import random
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from multiprocessing.reduction import ForkingPickler
from types import ModuleType

import numpy as np

from slaplan.core.budget import TimeLimitExceeded
from slaplan.core.problem import Evaluation, Plan
from slaplan.core.processes import POLL_SECONDS, Job, Payload, ReportCallback
from slaplan.methods import dependencies
from slaplan.methods.module_bundle import ModuleBundle
from slaplan.methods.run import Run
from slaplan.methods.serialization import reduce_user_definition, serialize_by_value
from slaplan.methods.user_code import preserve_origin

TIME_LIMIT_FACTOR = 1.05  # a method that aims at its time limit may overshoot it by this factor and the grace period
GRACE_PERIOD_SECONDS = 1.0
KILL_TIMEOUT_SECONDS = 2.0  # after the interrupt, for a simulation to report its partial plan


class _RandomState:
    """A snapshot of the global generators, which `random.seed` and `np.random.seed` control."""

    def __init__(self) -> None:
        self._python_state = random.getstate()
        self._numpy_state = np.random.get_state()  # noqa: NPY002

    def restore(self) -> None:
        random.setstate(self._python_state)
        np.random.set_state(self._numpy_state)  # noqa: NPY002


@dataclass(frozen=True)
class _ProcessState:
    """The state of the parent that a method would see if it ran there. A reused child may be older than it."""

    working_directory: str = field(default_factory=os.getcwd)
    search_path: list[str] = field(default_factory=lambda: list(sys.path))
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    random_state: _RandomState = field(default_factory=_RandomState)
    is_recording: bool = field(default_factory=dependencies.is_recording)

    def restore(self) -> None:
        os.chdir(self.working_directory)
        sys.path[:] = self.search_path
        os.environ.clear()
        os.environ.update(self.environment)
        self.random_state.restore()


@dataclass(frozen=True)
class _Outcome:
    """What the child returns when the method has ended. Valid plans and bounds are reported earlier."""

    rejected: tuple[Plan, Evaluation] | None
    policy_violations: tuple[str, ...]
    notes: list[str]
    is_cut_off: bool
    method_seconds: float
    random_state: _RandomState
    error: BaseException | None

    def merge_into(self, run: Run) -> None:
        run.stopwatch.accumulated_seconds = self.method_seconds
        run.rejected = self.rejected
        run.policy_violations = self.policy_violations
        for note in self.notes:
            run.add_note(note)
        if self.is_cut_off:
            run.mark_cut_off()
        self.random_state.restore()  # otherwise repeated runs would draw the same numbers


def run_in_child_process(function: Callable[[Run], None], run: Run) -> None:
    """Call `function` with a copy of `run` in a child process, and forward its plans, bounds, notes and exception.

    The time limit starts when the child is ready. A function that cannot be pickled runs in this process.

    Raises
    ------
    TimeLimitExceeded
        If the function had to be interrupted or killed.
    """
    with run.stopwatch.exclude_block():  # the child measures the method's time
        seconds = run.budget.remaining
        payload = _serialize_call(function, run)
        if payload is not None:
            _supervise_child(payload, seconds, run)
            return
    function(run)


def _serialize_call(function: Callable[[Run], None], run: Run) -> bytes | None:
    """Return the payload for `_run_function`, or add a note to `run` and return None if it cannot be pickled."""
    definitions: dict[str, object] = {}  # filled while the items before it are pickled
    try:
        return serialize_by_value((function, replace(run, on_change=None), definitions), script_definitions=definitions)
    except (pickle.PicklingError, TypeError, ValueError) as error:
        run.add_note(f"{run.method} cannot be pickled ({error}), so it is not killed at the time limit.")
        return None


def _supervise_child(payload: bytes, seconds: float, run: Run) -> None:
    """Run `payload` in a child process for at most `seconds`, and forward its reports to `run`."""
    deadline = math.inf
    last_report_time = math.inf

    def handle_report(report: Payload) -> None:
        nonlocal deadline, last_report_time
        match report:
            case ["started"]:
                last_report_time = time.monotonic()
                deadline = time.monotonic() + TIME_LIMIT_FACTOR * seconds + GRACE_PERIOD_SECONDS
            case ["dependency", key, checksum]:
                dependencies.report_dependency(key, checksum)
            case ["change", plan_pickle, bound, causes, stage, method_seconds]:
                last_report_time = time.monotonic()
                run.stopwatch.accumulated_seconds = method_seconds
                if plan_pickle is not None:
                    run.offer(pickle.loads(plan_pickle), stage=stage)
                run.prove(bound, stage=stage)
                if causes:
                    run.report_infeasible(*causes)

    exception: BaseException | None = None
    with Job(_run_function, payload, seconds, _ProcessState(), on_report=handle_report) as job:
        try:
            while not job.wait(min(deadline, time.monotonic() + POLL_SECONDS)):
                if time.monotonic() >= deadline:
                    raise TimeLimitExceeded
        except (TimeLimitExceeded, KeyboardInterrupt) as error:
            exception = error
            if deadline < math.inf:
                job.interrupt()
                job.wait(time.monotonic() + KILL_TIMEOUT_SECONDS)
        finally:
            if not job.done:  # a child that dies or is killed cannot report its time
                run.stopwatch.accumulated_seconds += max(time.monotonic() - last_report_time, 0.0)
    if job.done:
        outcome: _Outcome = pickle.loads(job.result)
        outcome.merge_into(run)
        # A method may catch the interrupt and return a plan; it has then still been cut off.
        exception = exception or outcome.error
    if exception:
        raise exception


def _run_function(payload: bytes, seconds: float, parent_state: _ProcessState, report: ReportCallback) -> bytes:
    """Run the pickled function in the child, and return the pickle of an `_Outcome`."""
    parent_state.restore()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a study's worker ignores it, and children inherit that
    # The method may send its functions to a `multiprocessing` pool, whose workers cannot import them.
    ForkingPickler.reducer_override = staticmethod(reduce_user_definition)  # type: ignore[assignment]
    error: BaseException | None = None
    with ExitStack() as stack:
        stack.enter_context(ModuleBundle().activate())  # the next call imports the user's modules again
        if parent_state.is_recording:
            stack.enter_context(
                dependencies.record_dependencies(lambda key, checksum: report(("dependency", key, checksum)))
            )
        function, run, script_definitions = pickle.loads(payload)
        # `pickle` looks up the functions and classes of the user's script in `__main__`.
        stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = ModuleType("__main__")
        sys.modules["__main__"].__dict__.update(script_definitions)
        run.budget = replace(run.budget, deadline=time.monotonic() + seconds)
        run.on_change = _build_change_reporter(report, run.plan)
        try:
            report(("started",))
            with run.stopwatch.measure_block():
                function(run)
        except BaseException as raised:
            error = _make_picklable(raised)
        signal.signal(signal.SIGINT, lambda *_: None)
        with suppress(OSError):
            sys.stdout.flush()
        outcome = _Outcome(
            run.rejected, run.policy_violations, run.notes, run.cut_off, run.method_seconds, _RandomState(), error
        )
        return serialize_by_value(outcome)


def _build_change_reporter(report: ReportCallback, reported_plan: Plan | None) -> Callable[[Run], None]:
    """Return a callback that reports each improvement at once, so that a kill loses none."""

    def report_change(run: Run) -> None:
        nonlocal reported_plan
        plan_pickle = None if run.plan is reported_plan else serialize_by_value(run.plan)
        reported_plan = run.plan
        report(("change", plan_pickle, run.bound, run.infeasibility_causes, run.history[-1].stage, run.method_seconds))

    return report_change


def _make_picklable(error: BaseException) -> BaseException:
    """Return `error`, or a `RuntimeError` with its text and traceback if it does not survive pickling."""
    try:
        pickle.loads(serialize_by_value(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}").with_traceback(error.__traceback__)
    preserve_origin(error)
    return error
