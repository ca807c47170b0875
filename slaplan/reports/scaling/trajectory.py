"""The load, capacity and violations of a plan over time, by segment or aggregated into bins."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.scaling.evaluator import expand_plan
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.phases import compute_violation_rate
from slaplan.problems.scaling.plan import Plan

MAX_SEGMENTS = 4000  # that are drawn one by one
MAX_BINS = 1100
# Nothing lies between an hour and a day: such bins would beat against the daily rhythm.
BIN_SECONDS = (1, 10, 60, 300, 900, 3600, 86400, 7 * 86400)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Segments of time in each of which the load and the cluster are constant."""

    edges: Floats  # (segments + 1,) seconds
    load: Floats  # (segments,) operations per second
    capacity: Floats  # the throughput that the overhead of moving shards leaves
    violations: Floats  # per second
    phase: Ints
    paid: Ints  # (phases, types)

    @classmethod
    def from_plan(cls, problem: Instance, plan: Plan, start: float = 0.0, end: float | None = None) -> "Trajectory":
        """Compute the trajectory of `plan` from `start` to `end` seconds; by default, over the entire workload."""
        timeline = problem.timeline
        phases, first, last = expand_plan(problem, plan)
        phase_starts = np.minimum(first + phases.compute_boundaries(last - first)[:-1], last).T.ravel()
        serving, paid = (
            counts.swapaxes(0, 1).reshape(len(phase_starts), -1) for counts in (phases.serving, phases.paid)
        )
        edges = np.unique(np.append(timeline.edges, phase_starts).clip(start, timeline.end if end is None else end))
        phase = phase_starts.searchsorted(edges[:-1], side="right") - 1
        service = problem.cluster.compute_service(serving)
        load = timeline.load[timeline.find_segments(edges[:-1])]
        throughput = service.throughput[phase]
        overhead = phases.overhead.T.ravel()[phase]
        violations = compute_violation_rate(load + overhead, throughput, service.drop[phase])
        return cls(edges, load, np.maximum(throughput - overhead, 0.0), violations, phase, paid)

    @property
    def seconds(self) -> Floats:
        """The duration of each segment."""
        return np.diff(self.edges)

    @property
    def vms(self) -> Ints:
        """The number of paid VMs in each segment."""
        return self.paid.sum(axis=1)[self.phase]

    @property
    def is_overloaded(self) -> Floats:
        """Whether the load exceeds the capacity in each segment."""
        return self.load > self.capacity * (1 + 1e-9)

    @property
    def bin_seconds(self) -> float | None:
        """The bin width for aggregation, or None if the segments are few enough to draw."""
        if len(self.load) <= MAX_SEGMENTS:
            return None
        min_bin_seconds = (self.edges[-1] - self.edges[0]) / MAX_BINS
        return next((length for length in BIN_SECONDS if length >= min_bin_seconds), min_bin_seconds)

    def compute_means(self, values: Floats, edges: Floats) -> Floats:
        """Return the time-weighted mean of (segments,) `values` between consecutive `edges`."""
        total = np.append(0.0, np.cumsum(values * self.seconds))
        return np.diff(np.interp(edges, self.edges, total)) / np.diff(edges)

    def summarise_bins(self) -> tuple[pd.DataFrame, Floats]:
        """Return a table with a row for each segment or bin, and the (rows, types) mean VM counts."""
        edges = self.edges
        length = self.bin_seconds
        if length:
            edges = np.append(np.arange(edges[0], edges[-1] - 1e-6 * length, length), edges[-1])
        first = self.edges.searchsorted(edges[:-1], side="right") - 1
        last = self.edges.searchsorted(edges[1:]) - 1

        def reduce_bins(reducer: np.ufunc, values: Floats) -> Floats:
            return reducer(reducer.reduceat(values, first), values[last])  # a segment may lie in two bins

        table = {
            "start": edges[:-1],
            "end": edges[1:],
            "load": self.compute_means(self.load, edges),
            "lowest_load": reduce_bins(np.minimum, self.load),
            "highest_load": reduce_bins(np.maximum, self.load),
            "highest_capacity": reduce_bins(np.maximum, self.capacity),
            "violations": self.compute_means(self.violations, edges),
            "overloaded": reduce_bins(np.logical_or, self.is_overloaded),
        }
        vms = [
            self.compute_means(type_counts[self.phase], edges) if type_counts.any() else np.zeros(len(first))
            for type_counts in self.paid.T
        ]
        return pd.DataFrame(table), np.column_stack(vms)
