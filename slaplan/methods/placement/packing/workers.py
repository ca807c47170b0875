"""The processes that search beside the main one, and the exchange of solutions with them."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from slaplan.core.budget import Budget
from slaplan.core.processes import Job, ReportCallback, get_latest_message
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.problem import PackingProblem

START_DELAY_SECONDS = 0.4  # An instance that is solved sooner starts no process.
MIN_REMAINING_SECONDS = 1.5  # A process needs most of this to import its modules.
POLL_SECONDS = 0.02
MAX_WORKER_COUNT = 3


class WorkerPool:
    """A context in which each poll of `incumbent` exchanges solutions with processes that run `function`.

    ``function(problem, budget, report=...)`` runs in each of them. A run with an iteration limit starts none.
    """

    def __init__(self, incumbent: Incumbent, function: Callable[..., None], budget: Budget) -> None:
        self._incumbent = incumbent
        self._function = function
        self._budget = budget
        self._outer_poll = incumbent.on_poll
        self._exit_stack = ExitStack()
        self._jobs: list[Job] = []
        self._next_poll_time = time.monotonic() + START_DELAY_SECONDS
        self._sent_bins: Bins | None = None

    def __enter__(self) -> Self:
        """Take over the incumbent's polls."""
        if self._budget.threads > 1 and self._budget.iterations is None:
            self._incumbent.on_poll = self._exchange_solutions
        return self

    def __exit__(self, *_: object) -> None:
        """Kill the processes."""
        self._incumbent.on_poll = self._outer_poll
        self._exit_stack.close()

    def _receive_solution(self, bins: Bins) -> None:
        self._incumbent.offer(bins)

    def _exchange_solutions(self) -> None:
        if self._outer_poll:
            self._outer_poll()
        if time.monotonic() < self._next_poll_time and not self._budget.expired:
            return
        self._next_poll_time = time.monotonic() + POLL_SECONDS
        incumbent = self._incumbent
        if not self._jobs and self._budget.remaining > MIN_REMAINING_SECONDS and not incumbent.is_solved:
            for index in range(1, min(self._budget.threads, MAX_WORKER_COUNT + 1)):
                budget = replace(self._budget, threads=1, seed=self._budget.seed + index)
                job = Job(self._function, replace(incumbent.problem), budget, on_report=self._receive_solution)
                self._jobs.append(self._exit_stack.enter_context(job))
        for job in self._jobs:
            job.wait()
        if self._jobs and incumbent.bins is not self._sent_bins:
            self._sent_bins = incumbent.bins
            for job in self._jobs:
                job.send_message(incumbent.bins)


def connect_to_parent(problem: PackingProblem, report: ReportCallback) -> Incumbent:
    """Return, inside a process of the pool, an incumbent that reports its solutions and receives the parent's."""
    received: Bins | None = None

    def receive_solution() -> None:
        nonlocal received
        message = get_latest_message()
        if message is not received and message is not None:
            received = message
            incumbent.offer(message)

    incumbent = Incumbent(problem, on_solution=report, on_poll=receive_solution)
    return incumbent
