"""Passes, each of which solves many futures under one decision, and the record of all their outcomes."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Generic

from slaplan.core.budget import Budget
from slaplan.core.formatting import format_count
from slaplan.core.types import SettingValues
from slaplan.methods.two_stage.extensive import check_feasibility
from slaplan.methods.two_stage.stage import FirstStage, Outcome, Terms, UsageT
from slaplan.problems.two_stage.objective import Amounts
from slaplan.studies.decisions.pacing import Pacer
from slaplan.studies.decisions.pool import OutcomePool, create_key
from slaplan.studies.decisions.run_store import RunStore
from slaplan.studies.decisions.runner import FutureRunner
from slaplan.studies.decisions.tasks import SolveTask

_logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Passes(Generic[UsageT]):
    """Runs the passes of one call of `decide`. It starts with the outcomes that `store` holds."""

    stage: FirstStage[UsageT]
    runner: FutureRunner
    limits: SettingValues  # of each run
    budget: Budget  # of the whole call
    store: RunStore | None
    start_time: float
    report_step: Callable[[str], None]
    pool: OutcomePool[UsageT] = field(init=False)
    validation_outcomes: dict[int, list[Outcome[UsageT]]] = field(default_factory=dict)  # by the future's index
    reused_count: int = 0
    _run_counts: Counter[object] = field(default_factory=Counter)  # of this call, also before a resumption
    _pacer: Pacer = field(init=False)

    def __post_init__(self) -> None:
        self.pool = OutcomePool(self.stage)
        self._pacer = Pacer(self.runner.worker_count)
        for index in range(len(self.runner.futures)):
            for outcome, is_own in self.store.iterate_outcomes(index, self._get_terms(index)) if self.store else ():
                self._add_outcome(index, outcome, is_own)
                self.reused_count += 1

    def has_run(self, index: int, amounts: Amounts | None) -> bool:
        """Return whether this call has solved one future under `amounts`."""
        return (index, create_key(amounts)) in self._run_counts

    def list_pending(self, amounts: Amounts | None, repeats: bool = False) -> list[int]:
        """Return the futures whose cost under `amounts` is unproven and, unless `repeats`, has had no run."""
        return [
            index
            for index in range(len(self.stage.objective))
            if not self.pool.is_proven(index, amounts) and (repeats or not self.has_run(index, amounts))
        ]

    def estimate_seconds(self, run_count: int, needs_cuts: bool = False) -> float:
        """Return the least time in which that many runs under a decision are useful."""
        kinds = [_get_kind({}, needs_cuts), _get_kind({}, needs_cuts=True)]
        return self._pacer.estimate_pass_seconds(kinds[0], run_count, fallback_kind=kinds[1])

    def run_pass(
        self,
        label: str,
        amounts: Amounts | None,
        budget: Budget,
        *,
        needs_cuts: bool = False,
        is_optional: bool = False,
        repeats: bool = False,
    ) -> bool:
        """Solve the futures that are pending under `amounts`, and return whether any run was made.

        An optional pass is skipped if `budget` is too short for it, and ends at its deadline.
        """
        pending = self.list_pending(amounts, repeats)
        if not pending or (is_optional and budget.remaining < self.estimate_seconds(len(pending), needs_cuts)):
            return False
        self.solve_futures(label, pending, amounts, budget, needs_cuts, is_optional)
        return True

    def solve_futures(
        self,
        label: str,
        indices: Sequence[int],
        amounts: Amounts | None,
        budget: Budget,
        needs_cuts: bool = False,
        is_optional: bool = False,
    ) -> None:
        """Solve the futures at `indices` under `amounts`, or with the decision left free if that is None."""
        if indices:
            self.report_step(f"{label}, in {format_count(len(indices), 'future')}")
        kind = _get_kind(amounts, needs_cuts)
        unfinished_count = len(indices)
        is_probing = self.runner.fixed == "commitments" and not is_optional

        def create_task(index: int) -> SolveTask | None:
            if is_optional and budget.expired:
                return None
            is_pooled = index < len(self.stage.terms)
            start = self.pool.find_best(index, amounts)[1] if is_pooled else None
            limits = self.limits | {
                "seed": self.limits["seed"] + self._run_counts[index, create_key(amounts)],
                "time_limit": self._pacer.compute_time_limit(kind, unfinished_count, budget, self.budget, is_probing),
            }
            tables = start.tables if start else None
            max_seconds = 0.0 if start else self._pacer.compute_retry_limit(unfinished_count, self.budget)
            return SolveTask(
                self.runner.fixed, self.runner.top_up, amounts, limits, tables, needs_cuts, is_pooled, max_seconds
            )

        with closing(self.runner.solve_futures(indices, create_task)) as finished_tasks:
            for index, finished in finished_tasks:
                unfinished_count -= 1
                outcome = finished.outcome
                self._pacer.record_run(kind, finished.seconds, finished.time_limit, outcome.is_proven)
                if outcome.cuts and outcome.is_proven:  # Its search predicts the duration of a run without cuts.
                    search_seconds = finished.seconds - outcome.cut_seconds
                    self._pacer.record_run(_get_kind(amounts, needs_cuts=False), search_seconds, None, is_proven=True)
                name = self.runner.futures[index].name
                _logger.info("decide, %s, %s: cost %s, bound %s", label, name, outcome.cost, outcome.bound)
                if amounts is None:
                    check_feasibility(self.runner.futures[index], outcome.causes)
                self.record_outcome(index, outcome, is_run=True)

    def record_outcome(self, index: int, outcome: Outcome[UsageT], is_run: bool) -> None:
        """Keep and store an outcome. `is_run` is false for a plan from the extensive form."""
        self._add_outcome(index, outcome, is_run)
        if self.store:
            self.store.write_outcome(index, outcome, self._get_terms(index), time.monotonic() - self.start_time)

    def _add_outcome(self, index: int, outcome: Outcome[UsageT], is_run: bool) -> None:
        if index < len(self.stage.terms):
            self.pool.outcomes[index].append(outcome)
        else:
            self.validation_outcomes.setdefault(index, []).append(outcome)
        if is_run:
            self._run_counts[index, create_key(outcome.amounts)] += 1

    def _get_terms(self, index: int) -> Terms[UsageT] | None:
        return self.stage.terms[index] if index < len(self.stage.terms) else None


def _get_kind(amounts: Amounts | None, needs_cuts: bool) -> str:
    return "free" if amounts is None else "cuts" if needs_cuts else "fixed"
