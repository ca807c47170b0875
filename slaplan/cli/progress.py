"""Progress on standard error: a live display on a terminal, and otherwise a line every few seconds."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from slaplan.cli.terminal import print_message
from slaplan.core.formatting import escape_control_characters, format_count, format_value
from slaplan.core.problem import compute_gap
from slaplan.methods.run import Run

LOG_INTERVAL_SECONDS = 5.0


class _ProgressDisplay:
    """One line of progress."""

    def __init__(self, *columns: ProgressColumn) -> None:
        console = Console(stderr=True)
        self.progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task_id = self.progress.add_task("starting", total=None)
        self._last_log_time = time.monotonic()

    def show_status(self, label: str, message: str, completed: int | None = None, total: int | None = None) -> None:
        self.progress.update(
            self._task_id, description=escape_control_characters(message), completed=completed, total=total
        )
        if self.progress.disable and time.monotonic() - self._last_log_time > LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            print_message(label, message)


@contextmanager
def _open_display(*columns: ProgressColumn) -> Iterator[_ProgressDisplay]:
    display = _ProgressDisplay(*columns)
    # What a user's method prints must not mix with the results on standard output.
    with redirect_stdout(sys.stderr), display.progress:
        yield display


@contextmanager
def show_solve_progress() -> Iterator[Callable[[Run], None]]:
    """Yield a `progress` callback for `solve` that shows the cost, the bound and the gap."""
    with _open_display(SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()) as display:

        def show_run(run: Run) -> None:
            gap = format_value(compute_gap(run.cost, run.bound), "gap")
            message = f"{run.method}: cost {format_value(run.cost)}, bound {format_value(run.bound)}, gap {gap}"
            display.show_status(f"{time.monotonic() - run.start_time:.0f} s", message)

        yield show_run


@contextmanager
def show_study_progress() -> Iterator[Callable[[int, int], None]]:
    """Yield a `progress` callback for `sweep` and `benchmark` that shows the number of finished runs."""
    with _open_display(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()) as display:

        def show_count(finished_count: int, total_count: int) -> None:
            message = f"{finished_count:,} of {format_count(total_count, 'run')}"
            display.show_status("finished", message, finished_count, total_count)

        yield show_count


@contextmanager
def show_step_progress() -> Iterator[Callable[[str], None]]:
    """Yield a `progress` callback for `reproduce` that prints the name of each experiment."""
    with Console(stderr=True).status("working"):
        yield lambda step: print_message("running", step)


@contextmanager
def show_current_step() -> Iterator[Callable[[str], None]]:
    """Yield a `progress` callback for `decide` that shows what is being solved."""
    with _open_display(SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()) as display:
        yield lambda step: display.show_status("running", step)
