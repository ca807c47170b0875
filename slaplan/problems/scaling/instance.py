"""A scaling problem as arrays."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.commitments.terms import Commitments
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.coverage import Coverage
from slaplan.problems.scaling.graph import Graph, GraphTooLargeError
from slaplan.problems.scaling.overlap_graph import OverlapGraph
from slaplan.problems.scaling.settings import GRACE_SECONDS, MAX_TIMESTAMP_SECONDS, Limits
from slaplan.problems.scaling.timeline import Timeline


@dataclass(frozen=True, eq=False, repr=False)
class Instance:
    """The validated data of a scaling problem."""

    cluster: Cluster
    initial: Ints  # (types,)
    timeline: Timeline  # from time 0
    history: Timeline | None  # the rows before `from`, at negative times
    start: pd.Timestamp | None  # time 0, if the workload has timestamps
    interval: float  # the usual number of seconds between samples
    horizon_seconds: float
    season_seconds: float
    limits: Limits
    commitments: Commitments | None

    @property
    def steps(self) -> int:
        """The number of times at which a change may start."""
        return count_steps(self.timeline.end, self.cluster.step)

    def format_time(self, seconds: float) -> str:
        """Return a time for a message: as a timestamp if the workload has them, and otherwise in seconds."""
        if self.start is None or not abs(seconds) < MAX_TIMESTAMP_SECONDS:
            return f"{seconds:.15g} s"
        return str(self.start + pd.Timedelta(seconds=round(seconds, 6)))

    @cached_property
    def operations(self) -> float:
        """The total number of operations in the workload."""
        return float(self.timeline.load @ self.timeline.seconds)

    @cached_property
    def metric_limits(self) -> dict[str, float]:
        """The configured limits as absolute amounts, by the name of the metric that each bounds."""
        share = self.limits.max_violation_share
        caps = {
            "violations": None if share is None else share * self.operations,
            "vm_cost": self.limits.budget,
            "changes": self.limits.max_changes,
        }
        return {metric: float(cap) for metric, cap in caps.items() if cap is not None}

    @cached_property
    def max_spend(self) -> Floats:
        """An upper bound on the list price per hour of each commitment's VMs."""
        assert self.commitments is not None
        max_prices = self.timeline.price_timeline.prices.max(axis=0)
        return Coverage.from_commitments(self.commitments).compute_spend(max_prices, self.cluster.max_paid_counts)

    @cached_property
    def coverage(self) -> Coverage | None:
        """The coverage of the allowed levels up to `max_spend`, or None without commitments."""
        if self.commitments is None:
            return None
        max_level = np.clip(self.max_spend, self.commitments.min_level, self.commitments.max_level)
        return replace(Coverage.from_commitments(self.commitments), max_level=max_level)

    @property
    def sunk_coverage(self) -> Coverage | None:
        """The coverage of the levels that are paid for under every plan, or None if there are none."""
        if self.coverage is None or not self.coverage.min_level.any():
            return None
        return self.coverage.with_levels(self.coverage.min_level)

    @cached_property
    def graph(self) -> Graph | None:
        """The transition graph of the entire pool, or None if it is too large."""
        try:
            return OverlapGraph(self.cluster) if self.cluster.transition.overlap else Graph.from_pool(self.cluster)
        except GraphTooLargeError:
            return None


def count_steps(seconds: float, step: float) -> int:
    """Return the number of steps of `step` seconds that cover `seconds`, at least 1."""
    return max(1, math.ceil((seconds - GRACE_SECONDS) / step))
