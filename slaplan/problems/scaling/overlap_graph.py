"""The transition graph of a service whose changes may overlap, with the booting VMs in its states."""

import itertools
import math
from functools import cached_property

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.problems.scaling.cluster import Cluster, compute_strides
from slaplan.problems.scaling.coverage import Coverage
from slaplan.problems.scaling.graph import Graph, GraphTooLargeError
from slaplan.problems.scaling.phases import compute_violation_rate, count_added_and_removed, count_vms, split_delay
from slaplan.problems.scaling.pricing import Weights
from slaplan.problems.scaling.timeline import Timeline

MAX_ENTRIES = 4_000_000  # states × configurations × the numbers in a state


class OverlapGraph(Graph):
    """A graph whose state has, for j = 1, 2, ..., the minimum of the last j requested configurations.

    Those minima determine which VMs serve in the following steps. `configurations` has each state's latest request,
    and the first state with a given request is the one in which no VM boots. Every arc takes one step. The arc in
    slot 0 repeats the request, and leads to another state while a VM boots.
    """

    def __init__(self, cluster: Cluster) -> None:
        """Build the graph of the entire pool, or raise `GraphTooLargeError`."""
        boot_steps, self._boot_offset = split_delay(cluster.transition.boot_seconds, cluster.step)
        depth = max(boot_steps + (self._boot_offset > 0), 1)
        state_count = math.prod(math.comb(count + depth, depth) for count in cluster.count.tolist())
        entry_count = state_count * cluster.combination_count * depth * len(cluster.names)
        if cluster.configurations is None or entry_count > MAX_ENTRIES:
            raise GraphTooLargeError
        states = _enumerate_states(cluster, depth)  # (states, depth, types)
        added, removed = count_added_and_removed(states[:, None, 0], cluster.configurations)
        max_added, max_removed = cluster.transition.change_limits
        source, request = np.nonzero((added <= max_added) & (removed <= max_removed))
        is_change = (added + removed)[source, request] > 0
        order = np.lexsort((is_change, source))
        source = source[order]
        requested = cluster.configurations[request[order], None]
        minima = np.concatenate([requested, np.minimum(requested, states[source])], axis=1)  # (arcs, depth + 1, types)
        strides = compute_strides(cluster.count)
        index_by_key = {tuple(key): index for index, key in enumerate((states @ strides).tolist())}
        target = np.array([index_by_key[tuple(key)] for key in (minima[:, :-1] @ strides).tolist()])
        super().__init__(cluster, states[:, 0], source, target, is_change[order])
        self._requested = minima[:, 0]  # (arcs, types)
        self._removed = np.maximum(states[source, 0] - self._requested, 0)
        # The index among the pool's subsets of the VMs that serve before the boot offset, and after it.
        self._serving = (minima[:, -1] @ strides, minima[:, boot_steps] @ strides)
        self._service = cluster.compute_service(cluster.subsets)

    @cached_property
    def lag(self) -> Ints:
        """The (states, slots) number of steps that each arc takes."""
        return np.ones(self.target.shape, dtype=np.int64)

    @property
    def pricing_row_count(self) -> int:
        """The number of violation rates that pricing keeps for each segment of a timeline."""
        return self.cluster.combination_count

    def compute_costs(self, timeline: Timeline, first: int, last: int, weights: Weights, budget: Budget) -> Floats:
        """Return the (steps, states, slots) cost of each arc that starts at a step in `range(first, last)`."""
        step = self.cluster.step
        shutdown_seconds = self.cluster.transition.shutdown_seconds
        part = timeline.slice_time(first * step, min(last * step + shutdown_seconds, timeline.end))
        starts = np.arange(last - first) * step
        prices = part.prices * (weights.vm_cost / 3600)
        arc_costs = part.build_duration_matrix(starts, starts + step) @ prices @ self._requested.T
        arc_costs += part.build_duration_matrix(starts, starts + shutdown_seconds) @ prices @ self._removed.T
        if weights.coverage is not None:
            arc_costs += weights.vm_cost * self._compute_net_costs(part, starts, weights.coverage)
        rates = compute_violation_rate(part.load[:, None], self._service.throughput, self._service.drop)
        rates *= weights.compute_violation_weights(self._service)
        periods = itertools.pairwise([starts, starts + self._boot_offset, starts + step])
        for serving, (start, end) in zip(self._serving, periods, strict=True):
            arc_costs += (part.build_duration_matrix(start, end) @ rates)[:, serving]
        costs = np.zeros((last - first, *self.target.shape))
        costs[:, self._is_used] = arc_costs
        costs[:, :, 1:] += weights.changes
        return costs

    def _compute_net_costs(self, timeline: Timeline, starts: Floats, coverage: Coverage) -> Floats:
        """Return the (steps, arcs) net cost of the commitments.

        It is exact if a shutdown ends within its step. A state does not know the VMs that are still shutting down, so
        later steps count only what a shutdown adds to the rent of an otherwise empty cluster, which is a lower bound.
        """
        step = self.cluster.step
        shutdown_seconds = self.cluster.transition.shutdown_seconds
        prices = timeline.price_timeline

        def integrate_rates(paid: Ints, since: float, until: float) -> Floats:
            rates = coverage.tabulate_net_rates(prices.prices, paid) / 3600
            return prices.build_duration_matrix(starts + since, starts + until) @ rates

        first_seconds = min(shutdown_seconds, step)
        return (
            integrate_rates(self._requested + self._removed, 0.0, first_seconds)
            + integrate_rates(self._requested, first_seconds, step)
            + integrate_rates(self._removed, first_seconds, shutdown_seconds)
            - integrate_rates(np.zeros_like(self._removed[:1]), first_seconds, shutdown_seconds)
        )


def _enumerate_states(cluster: Cluster, depth: int) -> Ints:
    """Return the (states, depth, types) counts that descend along the depth, in descending order."""
    sequences = [itertools.combinations_with_replacement(range(count, -1, -1), depth) for count in cluster.count]
    states = np.array(list(itertools.product(*sequences))).swapaxes(1, 2)
    return states[count_vms(states[:, 0]) >= cluster.transition.min_nodes]
