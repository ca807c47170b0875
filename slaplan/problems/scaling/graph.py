"""The transition graph: configurations, the changes between them, and the cost of each change at each step."""

from functools import cached_property

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, concatenate_ranges
from slaplan.core.budget import Budget
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.phases import count_added_and_removed, count_vms
from slaplan.problems.scaling.pricing import ArcPricer, Weights
from slaplan.problems.scaling.timeline import Timeline

MAX_ENTRIES = 32_000_000  # numbers that describe the arcs while the graph is built; a few million arcs


class GraphTooLargeError(Exception):
    """The graph or its time-expanded network would exceed the limit on arcs."""


class Graph:
    """Configurations, and the arcs between them in arrays of shape (configurations, slots).

    The arc in slot 0 keeps the configuration for one step. Any other arc is a change, with the steady time up to the
    next step. An unused slot has the target `len(graph)`.
    """

    def __init__(self, cluster: Cluster, configurations: Ints, source: Ints, target: Ints, is_change: Bools) -> None:
        """Arrange the arcs in slots. `is_change` marks all of them but the one of each source that goes in slot 0."""
        order = np.argsort(2 * source + is_change, kind="stable")
        source = source[order]
        target = target[order]
        degree = np.bincount(source)
        self.cluster = cluster
        self.configurations = configurations
        self._arcs = source, target
        self.slot_count = int(degree.max())
        self._is_used = np.arange(self.slot_count) < degree[:, None]
        self.target = np.full(self._is_used.shape, len(configurations))
        self.target[self._is_used] = target

    def __len__(self) -> int:
        return len(self.configurations)

    @classmethod
    def from_pool(cls, cluster: Cluster, max_arcs: int = MAX_ENTRIES) -> "Graph":
        """Build the graph of all configurations.

        Arcs are extended type by type, so none that exceeds `max_added` or `max_removed` is ever generated.
        """
        if (configurations := cluster.configurations) is None:
            raise GraphTooLargeError
        source = np.arange(len(configurations))
        key = np.zeros(len(source), dtype=np.int64)  # the target's index among the cluster's subsets
        additions_left, removals_left = (np.full(len(source), cap) for cap in cluster.transition.change_limits)
        for type_counts, count in zip(configurations.T, cluster.count.tolist(), strict=True):
            max_decrease = np.minimum(type_counts[source], removals_left)
            max_increase = np.minimum(count - type_counts[source], additions_left)
            _check_arc_count(cluster, int((max_decrease + max_increase + 1).sum()), max_arcs)
            arc, change = concatenate_ranges(-max_decrease, max_decrease + max_increase + 1)
            source = source[arc]
            key = key[arc] * (count + 1) + type_counts[source] + change
            additions_left = additions_left[arc] - np.maximum(change, 0)
            removals_left = removals_left[arc] + np.minimum(change, 0)
        is_allowed = count_vms(cluster.subsets) >= cluster.transition.min_nodes
        is_kept = is_allowed[key]
        source = source[is_kept]
        target = (np.cumsum(is_allowed) - 1)[key[is_kept]]
        return cls(cluster, configurations, source, target, source != target)

    @classmethod
    def from_configurations(cls, cluster: Cluster, configurations: Ints) -> "Graph":
        """Build the subgraph of `configurations`, with every change that `max_added` and `max_removed` allow."""
        configurations = np.unique(configurations, axis=0)
        configurations = configurations[np.argsort(count_vms(configurations), kind="stable")]
        vm_counts = count_vms(configurations)
        max_added, max_removed = cluster.transition.change_limits
        first = vm_counts.searchsorted(vm_counts - max_removed)
        candidate_counts = vm_counts.searchsorted(vm_counts + max_added, side="right") - first
        _check_arc_count(cluster, int(candidate_counts.sum()), MAX_ENTRIES)
        source, target = concatenate_ranges(first, candidate_counts)
        added, removed = count_added_and_removed(configurations[source], configurations[target])
        is_kept = (added <= max_added) & (removed <= max_removed)
        return cls(cluster, configurations, source[is_kept], target[is_kept], (source != target)[is_kept])

    def find_index(self, configuration: Ints) -> int | None:
        """Return the index of `configuration`, or None if it is not in the graph."""
        indices = np.flatnonzero((self.configurations == configuration).all(axis=1))
        return int(indices[0]) if len(indices) else None

    @cached_property
    def _pricing(self) -> ArcPricer:
        source, target = self._arcs
        return ArcPricer(self.cluster, self.configurations[source], self.configurations[target], self._is_used.ravel())

    @cached_property
    def lag(self) -> Ints:
        """The (configurations, slots) number of steps that each arc takes."""
        lag = np.ones(self._is_used.shape, dtype=np.int64)
        lag[self._is_used] = self._pricing.lag
        return lag

    @cached_property
    def max_lag(self) -> int:
        """The number of steps that the longest arc takes."""
        return int(self.lag.max())

    @cached_property
    def arrival_offsets(self) -> Ints:
        """The index at which each arc ends in a flattened table of (steps from its start, configurations + 1)."""
        return self.lag * (len(self) + 1) + self.target

    @property
    def pricing_row_count(self) -> int:
        """The number of running totals that pricing keeps for each segment of a timeline."""
        return len(self._pricing.overhead)

    def compute_costs(self, timeline: Timeline, first: int, last: int, weights: Weights, budget: Budget) -> Floats:
        """Return the (steps, configurations, slots) cost of each arc that starts at a step in `range(first, last)`.

        Costs are truncated at the end of the timeline.
        """
        step = self.cluster.step
        part = timeline.slice_time(first * step, min((last - 1 + self.max_lag) * step, timeline.end))
        costs = self._pricing.compute_costs(part, np.arange(last - first) * step, weights, budget)
        costs = np.ascontiguousarray(costs.T).reshape(-1, *self.target.shape)
        if weights.changes:
            costs[:, :, 1:] += weights.changes
        return costs


def _check_arc_count(cluster: Cluster, arc_count: int, max_arcs: int) -> None:
    if arc_count > max_arcs or arc_count * (6 + 3 * len(cluster.names)) > MAX_ENTRIES:
        raise GraphTooLargeError
