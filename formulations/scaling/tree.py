"""The paper's Algorithm 1: an exhaustive depth-first search over all sequences of configurations."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from slaplan.core.budget import Budget
from slaplan.problems.scaling.horizon import Horizon, Route

MAX_PATHS = 1e9
MAX_ARCS = 2_000_000  # over all steps
BUDGET_CHECK_INTERVAL = 20_000


# A linked list of changes, latest first: (earlier changes, step, target).
Trail: TypeAlias = "tuple[Trail, int, int] | None"


def count_paths(horizon: Horizon) -> float:
    """Return the number of paths through `horizon`, or infinity if it exceeds MAX_PATHS."""
    graph = horizon.graph
    if horizon.steps * graph.target.size > MAX_ARCS:
        return np.inf
    count = np.isfinite(horizon.build_value_table(horizon.steps)).astype(float)
    for step in reversed(range(horizon.steps)):
        count[step, :-1] = count[step:].take(graph.arrival_offsets).sum(axis=1)
        if count[step, horizon.start] > MAX_PATHS:  # earlier steps have at least as many, since a path can wait
            return np.inf
        np.minimum(count[step], 2 * MAX_PATHS, out=count[step])
    return float(count[0, horizon.start])


def solve_horizon(horizon: Horizon, budget: Budget, on_interrupt: Callable[[Route], object] | None = None) -> Route:
    """Return a shortest path. If the search is interrupted, `on_interrupt` receives the best path so far."""
    graph = horizon.graph
    steps = horizon.steps
    costs = np.concatenate([block for _, block in horizon.iterate_cost_blocks(budget)]).tolist()
    terminal_values = horizon.build_value_table().tolist()
    arcs = [
        [(slot, target, lag) for slot, (target, lag) in enumerate(zip(*node_arcs, strict=True)) if target < len(graph)][
            ::-1
        ]
        for node_arcs in zip(graph.target.tolist(), graph.lag.tolist(), strict=True)
    ]
    best_cost = np.inf
    best_trail: Trail = None
    visited_count = 0
    stack: list[tuple[int, int, float, Trail]] = [(0, horizon.start, 0.0, None)]
    try:
        while stack:
            step, node, prefix_cost, trail = stack.pop()
            cost = costs[step][node]
            for slot, target, lag in arcs[node]:
                if step + lag < steps:
                    stack.append(
                        (step + lag, target, prefix_cost + cost[slot], (trail, step, target) if slot else trail)
                    )
                elif (total := prefix_cost + cost[slot] + terminal_values[step + lag - steps][target]) < best_cost:
                    best_cost = total
                    best_trail = (trail, step, target) if slot else trail
            if (visited_count := visited_count + 1) % BUDGET_CHECK_INTERVAL == 0:
                budget.check()
    finally:
        changes = []
        while best_trail:
            best_trail, step, target = best_trail
            changes.append((step, target))
        route = Route(best_cost, changes[::-1])
        if stack and on_interrupt:
            on_interrupt(route)
    return route
