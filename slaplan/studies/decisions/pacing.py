"""The time limits of a decision's runs.

A search that uses all its time needs an equal share. A run that ends by itself with a proof, such as a dynamic program,
has a poor plan if it is stopped early, so it needs a generous limit, and a pass is worth starting only if it can end.
"""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from slaplan.core.budget import Budget

MIN_RUN_SECONDS = 0.05
GENEROUS_FACTOR = 4.0  # times the usual duration of a proof, or times the equal share before any run has ended
MAX_GENEROUS_FRACTION = 0.25  # of all the remaining time
MAX_RETRY_FRACTION = 0.7  # likewise
MIN_PROVEN_SHARE = 0.7  # of the runs, for them to count as ending by themselves


@dataclass
class Pacer:
    """Learns from the finished runs of each kind how long the next ones need."""

    worker_count: int
    _proof_seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    _unproven_counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    _overruns: list[float] = field(default_factory=list)

    def record_run(self, kind: str, seconds: float, time_limit: float | None, is_proven: bool) -> None:
        """Record a finished run."""
        if is_proven:
            self._proof_seconds[kind].append(seconds)
        else:
            self._unproven_counts[kind] += 1
            self._overruns.append(max(seconds - (time_limit or math.inf), 0.0))

    def estimate_pass_seconds(self, kind: str, run_count: int, fallback_kind: str) -> float:
        """Return the least time in which `run_count` runs are useful. Without any of `kind`, `fallback_kind` counts."""
        kind = kind if self._proof_seconds[kind] or self._unproven_counts[kind] else fallback_kind
        seconds = statistics.fmean(self._proof_seconds[kind]) if self._ends_with_proof(kind) else 2 * MIN_RUN_SECONDS
        return (seconds + self._get_overrun()) * math.ceil(run_count / self.worker_count)

    def compute_time_limit(
        self, kind: str, unfinished_count: int, budget: Budget, total_budget: Budget, is_probing: bool
    ) -> float | None:
        """Return the time limit of the next run of a pass that has `budget`, or None if there is none.

        With `is_probing`, the first runs of a kind get a generous limit, to see whether they end by themselves.
        """
        seconds = budget.remaining / math.ceil(unfinished_count / self.worker_count)
        if math.isinf(seconds):
            return None
        generous_seconds = 0.0
        if self._ends_with_proof(kind):
            generous_seconds = GENEROUS_FACTOR * statistics.fmean(self._proof_seconds[kind])
        elif is_probing and not self._unproven_counts[kind]:
            generous_seconds = GENEROUS_FACTOR * seconds
        generous_seconds = min(generous_seconds, MAX_GENEROUS_FRACTION * total_budget.remaining)
        return max(seconds - self._get_overrun(), generous_seconds, MIN_RUN_SECONDS)

    def compute_retry_limit(self, unfinished_count: int, total_budget: Budget) -> float:
        """Return the most seconds for a future's first run together with its retries after a cut-off."""
        return MAX_RETRY_FRACTION * total_budget.remaining / math.ceil(unfinished_count / self.worker_count)

    def _ends_with_proof(self, kind: str) -> bool:
        proof_count = len(self._proof_seconds[kind])
        return proof_count > 0 and proof_count >= MIN_PROVEN_SHARE * (proof_count + self._unproven_counts[kind])

    def _get_overrun(self) -> float:
        """Return the usual time that a run takes beyond its limit, for the evaluation of its plan."""
        return statistics.median(self._overruns) if self._overruns else 0.0
