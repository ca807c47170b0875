"""Promising configurations of a pool that is too large to search in full."""

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.problems.scaling.cluster import COUNT_DTYPE, Cluster
from slaplan.problems.scaling.graph import Graph, GraphTooLargeError
from slaplan.problems.scaling.phases import count_vms

SIZE_GROWTH_SHARE = 0.03  # the relative size difference of consecutive sampled configurations


def sample_greedy_configurations(cluster: Cluster, stride: int) -> Ints:
    """Return greedy configurations whose sizes grow geometrically, by at most `stride` VMs at a time."""
    vm_counts = count_vms(cluster.greedy_configurations)
    indices = [0]
    while indices[-1] < len(vm_counts) - 1:
        indices.append(
            min(indices[-1] + max(min(int(vm_counts[indices[-1]] * SIZE_GROWTH_SHARE), stride), 1), len(vm_counts) - 1)
        )
    return cluster.greedy_configurations[indices]


def build_initial_shortlist(cluster: Cluster, start: Ints, budget: Budget) -> Ints:
    """Return a sample of the greedy configurations, and paths that connect `start` to them."""
    shortlist = [sample_greedy_configurations(cluster, min(cluster.transition.change_limits)), start[None]]
    greedy = cluster.greedy_configurations
    min_nodes = cluster.transition.min_nodes
    for target in (greedy[start.sum() - min_nodes], greedy[0], greedy[-1]):
        current = start
        while ((next_configuration := cluster.step_toward(current, target)) != current).any():
            budget.check()
            if (
                len(shortlist[0]) == len(greedy)
                and (next_configuration == greedy[next_configuration.sum() - min_nodes]).all()
            ):
                break  # the remaining configurations are greedy ones, which are included already
            shortlist.append(next_configuration[None])
            current = next_configuration
    return np.unique(np.concatenate(shortlist), axis=0)


def sample_neighbours(cluster: Cluster, configurations: Ints, rng: np.random.Generator, max_count: int) -> Ints:
    """Return at most `max_count` random configurations that add, remove or swap one VM."""
    unit_vectors = np.eye(len(cluster.names) + 1, len(cluster.names), dtype=COUNT_DTYPE)  # the last row is no VM
    moves = np.unique((unit_vectors[:, None] - unit_vectors).reshape(-1, len(cluster.names)), axis=0)
    pair_count = len(configurations) * len(moves)
    source, move = np.divmod(rng.choice(pair_count, min(pair_count, 8 * max_count), replace=False), len(moves))
    neighbours = configurations[source] + moves[move]
    neighbours = neighbours[
        ((neighbours >= 0) & (neighbours <= cluster.count)).all(axis=1)
        & (count_vms(neighbours) >= cluster.transition.min_nodes)
    ]
    return rng.permutation(np.unique(neighbours, axis=0))[:max_count]


def build_shortlist_graph(cluster: Cluster, required: Ints, extra: Ints, max_arcs: int) -> Graph:
    """Return the graph of the `required` configurations, and of as many `extra` ones as `max_arcs` allows."""
    while True:
        try:
            graph = Graph.from_configurations(cluster, np.concatenate([required, extra]))
            if graph.target.size <= max_arcs or not len(extra):
                return graph
        except GraphTooLargeError:
            if not len(extra):
                raise
        extra = extra[: len(extra) * 2 // 3]
