"""The keywords that `sweep` and `benchmark` share."""

from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.types import SettingValues
from slaplan.studies.execution.workers import ALL_CORES, validate_job_count


class StudyKeywords(TypedDict, total=False):
    """Where a study runs and is stored, and the limits of each run.

    Attributes
    ----------
    out : str or Path, optional
        The output directory. Each run is stored as it finishes, and the same call later runs only what is missing.
    jobs : int, default -1
        The number of worker processes, or -1 for one per core. With 1, the runs are in this process.
    scheduler : str, optional
        The address of a Dask scheduler, whose cluster is used in place of local processes.
    plans : bool, default True
        Whether each run's plan is stored in `out`.
    retry_failed : bool, default True
        Whether the stored runs that failed or were cut off are repeated.
    progress : callable, optional
        Called after each run with the number of finished runs and the total number.
    time_limit, iterations, threads, seed, solver
        As in `solve`, for each run. A run has one thread by default.
    """

    out: str | Path | None
    jobs: int
    scheduler: str | None
    plans: bool
    retry_failed: bool
    progress: Callable[[int, int], None] | None
    time_limit: float | None
    iterations: int | None
    threads: int | None
    seed: int
    solver: str


DEFAULT_LIMITS: SettingValues = {"time_limit": None, "iterations": None, "threads": 1, "seed": 0, "solver": "highs"}
_DEFAULT_EXECUTION = StudyKeywords(
    out=None, jobs=ALL_CORES, scheduler=None, plans=True, retry_failed=True, progress=None
)


def resolve_keywords(keywords: StudyKeywords) -> StudyKeywords:
    """Validate `keywords`, and return them with the defaults of the execution keywords added."""
    known_names = StudyKeywords.__annotations__
    if unknown_names := [name for name in keywords if name not in known_names]:
        raise InputError(
            *(
                Fault(f"There is no keyword {name!r}.", key=name, remedy=suggest_name(name, known_names))
                for name in unknown_names
            )
        )
    resolved = _DEFAULT_EXECUTION | keywords
    validate_job_count(resolved["jobs"])
    return resolved


def extract_limits(keywords: StudyKeywords) -> SettingValues:
    """Return the limits of each run, with the defaults in place of those that are missing or None."""
    return DEFAULT_LIMITS | {
        name: value for name, value in keywords.items() if name in DEFAULT_LIMITS and value is not None
    }
