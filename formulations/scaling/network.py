"""The time-expanded transition graph, optionally pruned to the arcs that a good plan can use."""

from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.problems.scaling.graph import GraphTooLargeError
from slaplan.problems.scaling.horizon import Horizon
from slaplan.problems.scaling.pricing import Weights

MAX_ARCS = 500_000  # by default


@dataclass(frozen=True)
class Network:
    """The arcs of a time-expanded graph, each identified by its step, source configuration and slot."""

    horizon: Horizon
    step: Ints  # (arcs,) ascending
    source: Ints
    slot: Ints
    min_excluded_value: float  # no path with an arc that was left out has a smaller objective

    @classmethod
    def from_horizon(
        cls,
        horizon: Horizon,
        budget: Budget,
        values_to_go: Floats | None = None,
        max_value: float = np.inf,
        max_arcs: int = MAX_ARCS,
    ) -> "Network":
        """Collect the reachable arcs. With `values_to_go`, keep only those on a path of at most `max_value`."""
        graph = horizon.graph
        width = len(horizon.graph) + 1
        cost_to_reach = np.full((horizon.steps + graph.max_lag, width), np.inf)
        cost_to_reach[0, horizon.start] = 0.0
        arc_blocks = []
        arc_count = 0
        min_excluded_value = np.inf
        for first, costs in horizon.iterate_cost_blocks(budget):
            for step, cost in enumerate(costs, first):
                if not len(source := np.flatnonzero(cost_to_reach[step] < np.inf)):
                    continue
                prefix_cost = cost_to_reach[step, source, None] + cost[source]
                arrival_offsets = graph.arrival_offsets[source] + step * width
                is_kept = graph.target[source] < len(graph)
                if values_to_go is not None:
                    path_value = prefix_cost + values_to_go.take(arrival_offsets)
                    # A state's cheapest arc is always kept, so that rounding cannot disconnect the network.
                    is_excluded = path_value > np.maximum(max_value, path_value.min(axis=1, keepdims=True))
                    min_excluded_value = path_value.min(where=is_excluded, initial=min_excluded_value)
                    is_kept &= ~is_excluded
                np.minimum.at(cost_to_reach.reshape(-1), arrival_offsets[is_kept], prefix_cost[is_kept])
                row, slot = np.nonzero(is_kept)
                arc_blocks.append((np.full(len(row), step), source[row], slot))
                if (arc_count := arc_count + len(row)) > max_arcs:
                    raise GraphTooLargeError
        steps, sources, slots = map(np.concatenate, zip(*arc_blocks, strict=True))
        return cls(horizon, steps, sources, slots, float(min_excluded_value))

    @property
    def target(self) -> Ints:
        """The index of the configuration at which each arc ends."""
        return self.horizon.graph.target[self.source, self.slot]

    @property
    def arrival(self) -> Ints:
        """The step at which each arc ends."""
        return self.step + self.horizon.graph.lag[self.source, self.slot]

    def compute_arc_values(self, budget: Budget, weights: Weights | None = None) -> Floats:
        """Return each arc's objective under `weights`; by default, the horizon's with its terminal values."""
        horizon = self.horizon
        arc_values = np.empty(len(self.step))
        if weights is not None:
            horizon = replace(horizon, weights=weights, costs=None, terminal_values=None)
        for first, costs in horizon.iterate_cost_blocks(budget):
            arcs = slice(*self.step.searchsorted([first, first + len(costs)]))
            block_values = costs[self.step[arcs] - first, self.source[arcs], self.slot[arcs]]
            if (
                weights is not None and weights.violations and not weights.vm_cost
            ):  # rounding must not break a limit of 0
                block_values[np.abs(block_values) < 1e-14 * costs.max()] = 0.0
            arc_values[arcs] = block_values
        if horizon.terminal_values is not None:
            is_final = self.arrival >= horizon.steps
            arc_values[is_final] += horizon.terminal_values[
                self.arrival[is_final] - horizon.steps, self.target[is_final]
            ]
        return arc_values
