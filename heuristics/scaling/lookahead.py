"""One window of receding-horizon control (the paper's §IV-A), with terminal values for the time after it."""

from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, UnsupportedProblemError
from slaplan.heuristics.scaling import shortlist
from slaplan.heuristics.scaling.newsvendor import Newsvendor
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.graph import Graph, GraphTooLargeError
from slaplan.problems.scaling.horizon import Horizon, is_within_size_limit
from slaplan.problems.scaling.instance import Instance, count_steps
from slaplan.problems.scaling.phases import Phases
from slaplan.problems.scaling.pricing import Weights
from slaplan.problems.scaling.timeline import Timeline

MAX_FULL_POOL_CELLS = 1_000_000  # steps × arcs of a window on the whole pool
SHORTLIST_CELLS = 100_000
MAX_CELLS = 30_000_000
MAX_TERMINAL_CHANGES = 12  # the number of Bellman iterations for the terminal values
MEAN_OVERLOAD_SHARE = 0.1
MAX_OVERLOAD_PROBABILITY = 0.5
MIN_SLO_SHARE = 1e-6  # keeps the derived penalty finite
DEFAULT_HEDGE = 1.15  # the multiple of the forecast's error that gave the lowest cost on real traffic


class Lookahead:
    """Builds the horizon problem of a configuration and a forecast.

    After the window, the load is assumed to stay constant for `tail_seconds`. The terminal value of a configuration is
    the cost of keeping it for that long, or of changing to a better one first. A tail of 0 disables terminal values.
    """

    def __init__(self, problem: Instance, weights: Weights, tail_seconds: float | None, budget: Budget) -> None:
        self.cluster = _apply_slo_penalty(problem) if weights.penalty else problem.cluster
        self.budget = budget
        self.steps = count_steps(problem.horizon_seconds, self.cluster.step)
        self.tail_seconds = _compute_default_tail(problem, self.cluster) if tail_seconds is None else tail_seconds
        self.memory_seconds = max(self.tail_seconds - self.steps * self.cluster.step, 0.0)
        # Rounding must not make a change look better than an equally good stay.
        max_step_cost = weights.vm_cost * float(self.cluster.price.max()) / 3600 * self.cluster.step
        self.weights = replace(weights, changes=1e-7 * max_step_cost)
        if weights.penalty:
            self.weights = replace(self.weights, coverage=problem.sunk_coverage)
        try:
            self.graph = Graph.from_pool(self.cluster, MAX_FULL_POOL_CELLS // self.steps)
            self.is_full_pool = True
            if not is_within_size_limit(self.graph, self.steps):
                raise GraphTooLargeError
        except GraphTooLargeError:
            self.graph = self._build_shortlist_graph(problem.initial)
            self.is_full_pool = False

    def build_horizon(
        self, current: Ints, forecast: Timeline, recent_load: float = 0.0, is_final: bool = False
    ) -> Horizon:
        """Return the horizon problem that starts in the configuration `current`.

        Parameters
        ----------
        current
            The VM count of each type.
        forecast
            The load from now on, for at most one window.
        recent_load
            The mean load over the last `memory_seconds`.
        is_final
            Whether the workload ends with the forecast, so that there are no terminal values.
        """
        if (start := self.graph.find_index(current)) is None:
            self.graph = self._build_shortlist_graph(current)
            return self.build_horizon(current, forecast, recent_load, is_final)
        graph = self.graph
        step = self.cluster.step
        steps = count_steps(forecast.end, step)
        forecast = self._cap_distant_errors(forecast, current)
        if is_final or not self.tail_seconds:
            costs = graph.compute_costs(forecast, 0, steps, self.weights, self.budget)
            return Horizon(graph, forecast, steps, start, self.weights, costs=costs)
        extended = forecast.append_segment(
            self._estimate_tail_load(forecast, recent_load), (steps + graph.max_lag) * step
        )
        costs = graph.compute_costs(extended, 0, steps + 1, self.weights, self.budget)
        return Horizon(
            graph, extended, steps, start, self.weights, self._compute_terminal_values(costs[-1]), costs[:-1]
        )

    def _estimate_tail_load(self, forecast: Timeline, recent_load: float) -> float:
        """Return the load at the end of the window. A tail longer than the window ignores a shorter drop in load."""
        ending = forecast.slice_time(0.8 * forecast.end, forecast.end)
        load = ending.load @ ending.seconds / ending.end
        if not self.memory_seconds:
            return load
        return max(load, (recent_load * self.memory_seconds + forecast.load @ forecast.seconds) / self.tail_seconds)

    def _cap_distant_errors(self, forecast: Timeline, current: Ints) -> Timeline:
        """Cap the relative error beyond the reaction time, because a later decision can still correct for it."""
        if forecast.error is None:
            return forecast
        reaction_seconds = max(self.cluster.compute_scale_up_seconds(current), self.cluster.step)
        last = int(forecast.edges[1:-1].searchsorted(reaction_seconds))
        error = forecast.error.copy()
        load = forecast.load
        if load[last] > 0:
            error[last:] = np.minimum(error[last:], load[last:] * (error[last] / load[last]))
        return replace(forecast, error=error)

    def _compute_terminal_values(self, costs: Floats) -> Floats:
        """Return the terminal values from arc costs at a constant load, relative to the cheapest steady cost."""
        graph = self.graph
        min_step_cost = costs[:, 0].min()
        extra = np.maximum(costs - graph.lag * min_step_cost, 0.0)
        value = np.append(extra[:, 0] * (self.tail_seconds / self.cluster.step), np.inf)
        extra[:, 0] = 0.0
        extra = np.ascontiguousarray(extra.T)
        target = graph.target.T
        for _ in range(MAX_TERMINAL_CHANGES):
            improved = (extra + value.take(target)).min(axis=0)
            if (improved == value[:-1]).all():
                break
            value[:-1] = improved
        # A change that runs past the window has already paid for those steps.
        return value[:-1] - min_step_cost * np.arange(graph.max_lag)[:, None]

    def _build_shortlist_graph(self, start: Ints) -> Graph:
        required = shortlist.build_initial_shortlist(self.cluster, start, self.budget)
        extra = shortlist.sample_neighbours(self.cluster, required, np.random.default_rng(0), 2000)
        try:
            graph = shortlist.build_shortlist_graph(self.cluster, required, extra, SHORTLIST_CELLS // self.steps)
            if graph.target.size * self.steps <= MAX_CELLS and is_within_size_limit(graph, self.steps):
                return graph
        except GraphTooLargeError:
            pass
        message = f"A window of {self.steps:,} steps on this pool is too large for the controller."
        remedy = (
            "Shorten horizon_seconds, lengthen step_seconds, lower the counts in vm_types, or use the method threshold."
        )
        raise UnsupportedProblemError(Fault(message, key="horizon_seconds", remedy=remedy))


def _apply_slo_penalty(problem: Instance) -> Cluster:
    """Return the cluster with a penalty derived from `limits.max_violation_share`, if it has no penalty of its own.

    A VM is worth its rent if it is needed with a probability above the break-even penalty divided by the penalty. An
    overload is assumed to lose `MEAN_OVERLOAD_SHARE` of the load, or one VM's share if that is more.
    """
    cluster = problem.cluster
    max_share = problem.limits.max_violation_share
    if cluster.penalty or max_share is None:
        return cluster
    overload_share = max(MEAN_OVERLOAD_SHARE, 1 / max(int(problem.initial.sum()), 1))
    overload_probability = min(max(max_share, MIN_SLO_SHARE) / overload_share, MAX_OVERLOAD_PROBABILITY)
    return replace(cluster, penalty=Newsvendor(cluster).compute_break_even_penalty() / overload_probability)


def _compute_default_tail(problem: Instance, cluster: Cluster) -> float:
    """Return a tail in which a change completes, and one VM's price covers the worst penalty of its overhead.

    A longer tail relies too much on the last load, and shrinks a cluster that must soon grow again.
    """
    vm_count = np.array([[problem.initial.sum()]])
    change = Phases.from_changes(cluster.transition, vm_count + 1, vm_count)
    overhead_penalty = float((change.ready - change.delay)[0] * change.overhead[1, 0]) * cluster.penalty
    min_price = float(cluster.price.min(where=cluster.price > 0, initial=np.inf)) / 3600
    max_change_seconds = max(cluster.compute_scale_up_seconds(problem.initial), float(change.ready[0]))
    return max(problem.horizon_seconds / 2, 2 * max_change_seconds, overhead_penalty / min_price)
