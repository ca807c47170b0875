"""A directed acyclic graph with labelled arcs, and its shortest paths for given costs of the labels."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints

SOURCE = 0
SINK = 1
NULL_LABEL = 0  # the label of arcs that have no cost and no effect


@dataclass(frozen=True)
class Graph:
    """Arcs sorted into layers, so that all arcs into a node are in earlier layers than the arcs out of it."""

    tail: Ints  # (arcs,)
    head: Ints  # (arcs,)
    label: Ints  # (arcs,)
    arc_id: Ints  # (arcs,) the index in the full network, of which this may be a subgraph
    layer_offsets: Ints  # the first arc of each layer, followed by the number of arcs
    node_count: int

    def __len__(self) -> int:
        return len(self.tail)

    def select_arcs(self, is_selected: Bools) -> "Graph":
        """Return the subgraph of the selected arcs, with its nodes renumbered."""
        arcs = np.flatnonzero(is_selected)
        tail = self.tail[arcs]
        head = self.head[arcs]
        is_used = np.zeros(self.node_count, dtype=bool)
        for nodes in (tail, head, [SOURCE, SINK]):
            is_used[nodes] = True
        new_node = np.cumsum(is_used) - 1
        offsets = np.unique(np.searchsorted(arcs, self.layer_offsets))
        return Graph(
            new_node[tail], new_node[head], self.label[arcs], self.arc_id[arcs], offsets, int(new_node[-1]) + 1
        )

    def decompose_flow(self, flow: Ints) -> list[Ints]:
        """Decompose an integer flow, (arcs,), into source-to-sink paths, each an array of arcs."""
        outgoing = defaultdict(list)
        for arc in np.repeat(np.arange(len(self)), flow).tolist():
            outgoing[self.tail[arc]].append(arc)
        paths = [[arc] for arc in outgoing[SOURCE]]
        for path in paths:
            while (node := self.head[path[-1]]) != SINK:
                path.append(outgoing[node].pop())
        return list(map(np.array, paths))

    def contract_null_arcs(self) -> "Graph":
        """Contract each null arc that is the only incoming or outgoing arc of a node. The paths stay the same."""
        graph = self
        for is_incoming in (True, False, True):
            merged_end = graph.head if is_incoming else graph.tail
            other_end = graph.tail if is_incoming else graph.head
            degree = np.bincount(merged_end, minlength=graph.node_count)
            is_contracted = (graph.label == NULL_LABEL) & (degree[merged_end] == 1) & (merged_end > SINK)
            parent = np.arange(graph.node_count)
            parent[merged_end[is_contracted]] = other_end[is_contracted]
            while not np.array_equal(parent, grandparent := parent[parent]):
                parent = grandparent
            graph = replace(graph, tail=parent[graph.tail], head=parent[graph.head]).select_arcs(~is_contracted)
        return graph


class ShortestPaths:
    """The pricing problem of column generation: the shortest paths of a graph under reduced costs."""

    def __init__(self, graph: Graph, label_cost: Floats) -> None:
        self.graph = graph
        self._label_cost = label_cost
        self._layers = [slice(*pair) for pair in pairwise(graph.layer_offsets.tolist())]
        self._node_distance, self._arc_distance = self._compute_distances(SOURCE, graph.tail, graph.head, self._layers)
        self.min_cost = float(self._node_distance[SINK])

    @cached_property
    def _distances_to_sink(self) -> tuple[Floats, Floats]:
        return self._compute_distances(SINK, self.graph.head, self.graph.tail, self._layers[::-1])

    @cached_property
    def cost_through_arc(self) -> Floats:
        """(arcs,) the cost of the shortest source-to-sink path that uses the arc."""
        return self._arc_distance + self._distances_to_sink[0].take(self.graph.head)

    def find_paths(self, cost_limit: float, max_count: int) -> Ints:
        """Return the shortest path through each label if it costs less than `cost_limit`.

        The result is (paths, steps), holds arcs and is padded with -1.
        """
        graph = self.graph
        arcs = np.flatnonzero(self.cost_through_arc < cost_limit)
        label = graph.label[arcs]
        cost = self.cost_through_arc[arcs]
        min_cost = np.full(label.max(initial=0) + 1, np.inf)
        np.minimum.at(min_cost, label, cost)
        is_minimal = cost == min_cost[label]
        best_arc = np.full(len(min_cost), -1)
        best_arc[label[is_minimal]] = arcs[is_minimal]
        best_arc = best_arc[best_arc >= 0]
        best_arc = best_arc[np.argsort(self.cost_through_arc[best_arc], kind="stable")[:max_count]]
        prefix = _trace_paths(graph.tail[best_arc], graph.head, graph.tail, self._node_distance, self._arc_distance)
        suffix = _trace_paths(graph.head[best_arc], graph.tail, graph.head, *self._distances_to_sink)
        return np.column_stack([*prefix[::-1], best_arc, *suffix])

    def select_core_arcs(self, target_count: int) -> Bools:
        """Select about `target_count` arcs of the shortest paths, plus the shortest path through each label."""
        cost = self.cost_through_arc
        sample = cost[:: len(cost) // target_count + 1]
        is_selected = cost < np.quantile(sample, target_count / len(cost), method="lower")
        arcs = self.find_paths(np.inf, len(self._label_cost))
        is_selected[arcs[arcs >= 0]] = True
        return is_selected

    def _compute_distances(
        self, origin: int, from_node: Ints, to_node: Ints, layers: list[slice]
    ) -> tuple[Floats, Floats]:
        """Return the distance from `origin` to each node, and to each arc's `to_node` through that arc."""
        node_distance = np.full(self.graph.node_count, np.inf)
        node_distance[origin] = 0.0
        arc_distance = self._label_cost.take(self.graph.label)
        for layer in layers:
            layer_distance = arc_distance[layer]
            layer_distance += node_distance.take(from_node[layer])
            np.minimum.at(node_distance, to_node[layer], layer_distance)
        return node_distance, arc_distance


def _trace_paths(node: Ints, from_node: Ints, to_node: Ints, node_distance: Floats, arc_distance: Floats) -> list[Ints]:
    """Follow the shortest paths from `node` to the source or the sink, and return the arcs of each step."""
    tight_arcs = np.flatnonzero(arc_distance == node_distance.take(from_node))
    next_arc = np.full(len(node_distance), -1)
    next_arc[from_node[tight_arcs]] = tight_arcs
    next_node = np.arange(len(node_distance))
    next_node[from_node[tight_arcs]] = to_node[tight_arcs]
    steps = []
    while node.max(initial=0) > SINK:
        steps.append(next_arc[node])
        node = next_node[node]
    return steps
