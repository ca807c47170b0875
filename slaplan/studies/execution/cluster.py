"""Function calls on a Dask cluster. Dask is an optional dependency, so it is imported only when it is used."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import islice
from typing import TYPE_CHECKING

from slaplan.core.errors import ExecutionError, Fault, InputError
from slaplan.studies.execution.workers import KeyT, OutputT, WorkerCrash

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_TIMEOUT_SECONDS = 10
MAX_TASKS_PER_THREAD = 2  # submitted and unfinished; this bounds the memory that large inputs take


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Client]:
    """Yield a client of the scheduler at `address`, after checking that its workers have this release of slaplan."""
    try:
        from distributed import Client
    except ImportError:
        remedy = "Install slaplan with its extra: pip install '.[dask]'."
        raise InputError(Fault("A scheduler needs Dask.", key="scheduler", remedy=remedy)) from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ValueError as error:
        remedy = "Give an address such as tcp://HOST:8786."
        raise InputError(Fault(f"scheduler is {address!r}: {error}.", key="scheduler", remedy=remedy)) from None
    except OSError as error:
        raise ExecutionError(f"Cannot reach a Dask scheduler at {address}: {error}. Check the address.") from None
    with client:
        expected_version = version("slaplan")
        worker_versions = client.run(version, "slaplan", on_error="return")
        if workers := [worker for worker, actual in worker_versions.items() if actual != expected_version]:
            raise ExecutionError(
                f"These Dask workers lack slaplan {expected_version}: {', '.join(workers)}. Install it there."
            )
        yield client


def map_on_cluster(
    function: Callable[..., OutputT],
    keys: Iterable[KeyT],
    get_arguments: Callable[[KeyT], Iterable[object]],
    client: Client,
) -> Generator[tuple[KeyT, OutputT | WorkerCrash]]:
    """Yield each key with `function(*get_arguments(key))`, in the order in which the calls finish."""
    from distributed import KilledWorker, as_completed

    pending_keys = iter(keys)
    keys_by_future: dict[Future, KeyT] = {}
    completed_futures = as_completed(loop=client.loop)

    def submit_tasks() -> None:
        max_task_count = MAX_TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
        for key in islice(pending_keys, max(0, max_task_count - len(keys_by_future))):
            with warnings.catch_warnings(action="ignore"):  # Dask warns of large arguments, which must be sent anyway
                future = client.submit(function, *get_arguments(key), pure=False)
            keys_by_future[future] = key
            completed_futures.add(future)

    submit_tasks()
    for future in completed_futures:
        try:
            output = future.result()
        except KilledWorker:
            output = WorkerCrash()
        except Exception as error:
            raise ExecutionError(f"The Dask cluster failed: {error!r}. Restart it, and repeat the study.") from error
        yield keys_by_future.pop(future), output
        submit_tasks()
