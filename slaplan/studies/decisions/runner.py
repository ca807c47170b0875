"""Executes runs on many futures within a shared time limit, on local processes or on a Dask cluster."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from slaplan.core.budget import count_available_cores
from slaplan.core.errors import ExecutionError
from slaplan.io.uncertainty import Future
from slaplan.methods.two_stage.first_stages import Fixed, create_future_model
from slaplan.methods.two_stage.fleet_future import FleetFuture
from slaplan.methods.two_stage.level_future import LevelFuture
from slaplan.studies.decisions.tasks import FinishedTask, FutureSummary, SolveTask, solve_future, summarize_future
from slaplan.studies.execution.cluster import map_on_cluster
from slaplan.studies.execution.inputs import LoadedInput
from slaplan.studies.execution.workers import ALL_CORES, OutputT, WorkerCrash, map_on_cores

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class FutureRunner:
    """The futures of one call: those of the objective, the scenario itself if it is not one, and the fresh samples."""

    futures: Sequence[Future]
    inputs: Sequence[LoadedInput]
    fixed: Fixed
    top_up: float
    jobs: int
    client: Client | None

    @property
    def worker_count(self) -> int:
        """The number of runs that execute at once."""
        if self.client:
            return max(1, sum(self.client.nthreads().values()))
        return count_available_cores() if self.jobs == ALL_CORES else self.jobs

    def load_model(self, index: int) -> FleetFuture | LevelFuture:
        """Return one future's model in this process."""
        return create_future_model(self.fixed, pickle.loads(self.inputs[index].read_pickle()), self.top_up)

    def summarize_futures(self, count: int) -> list[FutureSummary]:
        """Describe the first `count` futures."""
        outputs = dict(self._map_futures(summarize_future, range(count), lambda _: (self.fixed, self.top_up)))
        return [outputs[index] for index in range(count)]

    def solve_futures(
        self, indices: Sequence[int], create_task: Callable[[int], SolveTask | None]
    ) -> Generator[tuple[int, FinishedTask]]:
        """Yield each future's run as it finishes. A task is created when it is queued, and None skips its future."""
        with closing(self._map_futures(solve_future, indices, lambda index: (create_task(index),))) as outputs:
            yield from ((index, output) for index, output in outputs if output)

    def _map_futures(
        self,
        function: Callable[..., OutputT],
        indices: Iterable[int],
        get_arguments: Callable[[int], tuple[object, ...]],
    ) -> Generator[tuple[int, OutputT]]:
        def get_all_arguments(index: int) -> tuple[object, ...]:
            return self.inputs[index].read_pickle(), *get_arguments(index)

        if self.client:
            outputs = map_on_cluster(function, indices, get_all_arguments, self.client)
        else:
            outputs = map_on_cores(function, indices, get_all_arguments, self.jobs)
        with closing(outputs):
            for index, output in outputs:
                if isinstance(output, WorkerCrash):
                    name = self.futures[index].name
                    raise ExecutionError(
                        f"The worker process of the future {name!r} exited, possibly out of memory. Lower jobs."
                    )
                yield index, output
