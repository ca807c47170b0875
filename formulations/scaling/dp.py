"""Backward dynamic programming over the steps, vectorised over the configurations."""

from collections.abc import Iterator

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.problems.scaling.horizon import Horizon, Route


def compute_values_to_go(horizon: Horizon, budget: Budget) -> Floats:
    """Return the minimum objective from each (step, configuration) to the end of the horizon."""
    values = horizon.build_value_table(horizon.steps)
    for first_step, block_values, _ in _iterate_backward_pass(horizon, budget):
        values[first_step : first_step + len(block_values)] = block_values
    return values


def _iterate_backward_pass(horizon: Horizon, budget: Budget) -> Iterator[tuple[int, Floats, Ints]]:
    """Yield each block's first step, its values to go, and the slots of the arcs that attain them."""
    graph = horizon.graph
    values = horizon.build_value_table()
    node_count = len(graph)
    slot_count = graph.slot_count
    arrival_offsets = graph.arrival_offsets
    row_offsets = np.arange(node_count) * slot_count
    for first_step, costs in horizon.iterate_cost_blocks(budget, backward=True):
        values = np.vstack([np.full((len(costs), node_count + 1), np.inf), values[: graph.max_lag]])
        flat = values.reshape(-1)
        choice = np.empty((len(costs), node_count), dtype=np.min_scalar_type(slot_count))
        for step in reversed(range(len(costs))):
            arc_values = flat[step * (node_count + 1) :].take(arrival_offsets)
            arc_values += costs[step]
            best_slots = arc_values.argmin(axis=1)  # a tie goes to slot 0, which changes nothing
            choice[step] = best_slots
            values[step, :node_count] = arc_values.take(row_offsets + best_slots)
        yield first_step, values[: len(costs)], choice


def solve_horizon(horizon: Horizon, budget: Budget) -> Route:
    """Return a shortest path through `horizon`."""
    graph = horizon.graph
    value = np.inf
    choice = np.empty((horizon.steps, len(graph)), dtype=np.min_scalar_type(graph.slot_count))
    for first_step, values, block_choice in _iterate_backward_pass(horizon, budget):
        choice[first_step : first_step + len(block_choice)] = block_choice
        value = float(values[0, horizon.start])
    step = 0
    node = horizon.start
    changes = []
    while step < horizon.steps:
        slot = choice.item(step, node)
        target = graph.target.item(node, slot)
        if slot:
            changes.append((step, target))
        step += graph.lag.item(node, slot)
        node = target
    return Route(value, changes)
