"""The work on one future, as a worker executes it. The arguments hold everything that it needs."""

import pickle
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from slaplan.core.types import SettingValues
from slaplan.methods.two_stage.extensive import estimate_model_size
from slaplan.methods.two_stage.first_stages import Description, Fixed, create_future_model
from slaplan.methods.two_stage.stage import Outcome
from slaplan.problems.two_stage.objective import Amounts
from slaplan.studies.decisions.pacing import MIN_RUN_SECONDS

RETRY_FACTOR = 4.0  # times the time limit of a run that was cut off


@dataclass(frozen=True)
class FutureSummary:
    """What is known of a future before it is solved."""

    description: Description | None  # None if it has `causes`
    causes: tuple[str, ...]  # of infeasibility
    model_size: float


@dataclass(frozen=True)
class SolveTask:
    """One run on one future."""

    fixed: Fixed
    top_up: float
    amounts: Amounts | None  # None leaves the decision free
    limits: SettingValues
    start_tables: Mapping[str, pd.DataFrame] | None
    needs_cuts: bool
    needs_plan: bool
    max_seconds: float  # for the run and its retries, if it is cut off


@dataclass(frozen=True)
class FinishedTask:
    """The outcome of a run, with its duration."""

    outcome: Outcome
    seconds: float
    time_limit: float | None


def summarize_future(problem_pickle: bytes, fixed: Fixed, top_up: float) -> FutureSummary:
    """Describe a pickled problem."""
    model = create_future_model(fixed, pickle.loads(problem_pickle), top_up)
    causes = model.problem.find_infeasibility_causes()
    return FutureSummary(None if causes else model.describe_future(), causes, estimate_model_size(model.problem))


def solve_future(problem_pickle: bytes, task: SolveTask | None) -> FinishedTask | None:
    """Solve a pickled problem. The time limit includes its preparation."""
    if task is None:
        return None
    start_time = time.monotonic()
    model = create_future_model(task.fixed, pickle.loads(problem_pickle), task.top_up, task.needs_cuts)
    start = model.problem.read_plan(task.start_tables) if task.start_tables else None
    limits = task.limits
    if time_limit := limits["time_limit"]:
        limits = limits | {"time_limit": max(time_limit - (time.monotonic() - start_time), MIN_RUN_SECONDS)}
    outcome: Outcome = model.solve_future(task.amounts, start, limits)
    while time_limit and model.is_cut_off(outcome):
        retry_seconds = min(RETRY_FACTOR * limits["time_limit"], task.max_seconds - (time.monotonic() - start_time))
        if retry_seconds <= limits["time_limit"]:
            break
        limits = limits | {"time_limit": retry_seconds}
        retried = model.solve_future(task.amounts, start, limits)
        outcome = min(retried, outcome, key=lambda candidate: candidate.cost)
    outcome = outcome if task.needs_plan else replace(outcome, tables={})
    return FinishedTask(outcome, time.monotonic() - start_time, time_limit)
