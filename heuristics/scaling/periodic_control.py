"""The controller of the paper's experiments (§V-A), which plans in finer steps than those in which it acts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.scaling.lookahead import Lookahead
from slaplan.heuristics.scaling.simulation import ForecastSource
from slaplan.problems.scaling.graph import Graph
from slaplan.problems.scaling.horizon import Horizon, Route, WindowSolver
from slaplan.problems.scaling.instance import Instance, count_steps


@dataclass(frozen=True)
class WindowPlan:
    """The outcome of one decision."""

    step: int  # of the problem
    configuration: Ints | None  # the target of the change that is applied, if any
    planned_change_count: int


def simulate_periodic_control(
    problem: Instance,
    lookahead: Lookahead,
    get_forecast: ForecastSource,
    solver: WindowSolver,
    budget: Budget,
    allow_swaps: bool,
) -> Iterator[WindowPlan]:
    """Plan a window at each step of `problem`, and apply only its first change (steps S1 to S3 of §IV-A).

    `lookahead` may have a shorter step than `problem`, so that a window holds several consecutive changes, as in
    Algorithm 1. Unless `allow_swaps` is set, a change either adds or removes VMs.
    """
    cluster = problem.cluster
    interval_steps = count_steps(cluster.step, lookahead.cluster.step)
    current = problem.initial
    step = 0
    while step < problem.steps:
        seconds = min(problem.horizon_seconds, problem.timeline.end - step * cluster.step)
        horizon = lookahead.build_horizon(current, get_forecast(step, seconds)[0])
        route = _plan_window(horizon, interval_steps, solver, budget, allow_swaps)
        if route.changes and route.changes[0][0] == 0:
            next_configuration = horizon.graph.configurations[route.changes[0][1]]
            yield WindowPlan(step, next_configuration, len(route.changes))
            step += cluster.count_change_steps(current, next_configuration)
            current = next_configuration
        else:
            yield WindowPlan(step, None, len(route.changes))
            step += 1


def _plan_window(
    horizon: Horizon, interval_steps: int, solver: WindowSolver, budget: Budget, allow_swaps: bool
) -> Route:
    """Return the best route that starts with a change, or else makes none before the next decision.

    Without that restriction, a change that is planned for a moment later would be postponed by a whole interval.
    """
    assert horizon.costs is not None
    costs = horizon.costs if allow_swaps else np.where(_find_swaps(horizon.graph), np.inf, horizon.costs)
    waiting_costs = costs.copy()
    waiting_costs[:interval_steps, horizon.start, 1:] = np.inf
    changing_costs = costs.copy()
    changing_costs[0, horizon.start, 0] = np.inf
    waiting = solver(replace(horizon, costs=waiting_costs), budget)
    changing = solver(replace(horizon, costs=changing_costs), budget)
    return changing if changing.value < waiting.value else waiting


def _find_swaps(graph: Graph) -> Bools:
    """Return the (configurations, slots) mask of the arcs that both add and remove VMs."""
    difference = graph.configurations.take(graph.target, axis=0, mode="clip") - graph.configurations[:, None]
    return np.logical_and((difference > 0).any(axis=2), (difference < 0).any(axis=2))
