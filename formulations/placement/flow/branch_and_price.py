"""Best-first branch and price on the flow network, with reduced-cost fixing of arcs."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from numpy.typing import NDArray

from slaplan.core.arrays import Floats, Ints
from slaplan.formulations.placement.flow.diving import MAX_MILP_ARCS, DivingHeuristic
from slaplan.formulations.placement.flow.graph import Graph
from slaplan.formulations.placement.flow.master import INTEGRALITY_TOLERANCE
from slaplan.formulations.placement.flow.states import is_bit_set
from slaplan.problems.placement.bounds import compute_min_launch_costs, round_up_bound

DIVE_FRACTION = 0.3  # the fraction of the pricing rounds that dives may use
# With granular costs the root bound is nearly always the optimum, and most of the work is to find the plan.
GRANULAR_DIVE_FRACTION = 0.7
LEAF_DIVE_COUNT = 8  # before a node without a branching candidate goes to the MILP solver


@dataclass(order=True)
class Node:
    """A node of the branch-and-bound tree."""

    bound: float
    tie_breaker: int  # among equal bounds, the newest node is first
    lower: Floats = field(compare=False)  # (counts,)
    upper: Floats = field(compare=False)  # (counts,)
    allowed_arcs: NDArray[np.uint8] = field(compare=False)  # a packed bit for each arc of the network


class BranchAndPrice:
    """Branches on VM counts first, and then on whether two segments share a VM (Ryan and Foster)."""

    def __init__(self, diving: DivingHeuristic, on_bound: Callable[[float], object]) -> None:
        self.diving = diving
        self.on_bound = on_bound
        self.master = diving.master
        self.network = diving.network
        self.constraints = diving.constraints
        self.graph = diving.network.graph
        self._tie_breakers = count(0, -1)
        self._dive_round_count = 0
        self._min_leaf_bound = math.inf  # over the nodes that were closed below the cutoff

    def solve(self, bound: float) -> None:
        """Report each improvement of `bound` to `on_bound`. An infinite bound proves infeasibility."""
        diving = self.diving
        all_arcs = np.packbits(np.ones(len(self.graph), dtype=bool))
        heap = self._process_node(Node(bound, 0, self.master.lower, self.master.upper, all_arcs), is_root=True)
        while heap and heap[0].bound <= diving.cutoff:
            self.on_bound(min(heap[0].bound, self._min_leaf_bound))
            for child in self._process_node(heapq.heappop(heap), is_root=False):
                heapq.heappush(heap, child)
        diving.check_scale()
        self.on_bound(min(diving.get_best_cost() if diving.granularity else diving.cutoff, self._min_leaf_bound))

    def _process_node(self, node: Node, is_root: bool) -> list[Node]:
        """Solve the node's relaxation, and return its children in heap order."""
        master = self.master
        diving = self.diving
        is_allowed = np.unpackbits(node.allowed_arcs, count=len(self.network.graph)).view(bool)
        graph = self.graph if is_root else self.graph.select_arcs(is_allowed[self.graph.arc_id])
        relaxation = diving.solve_relaxation(graph, node.lower, node.upper, [], diving.cutoff)
        if relaxation.pricing is None:
            return []
        bound = max(node.bound, round_up_bound(relaxation.bound, diving.granularity))
        if is_root:
            self.on_bound(min(bound, diving.get_best_cost()))
        if diving.offer_if_integral([]):
            self._min_leaf_bound = min(self._min_leaf_bound, bound)
            return []
        # A dive overwrites the master problem's solution, so the branching data is read first.
        support = np.flatnonzero(master.path_values > INTEGRALITY_TOLERANCE)
        counts = master.count_values
        path_flow = master.path_values[support]
        paths = [master.paths[index] for index in support]
        if self._is_dive_due():
            round_count = master.round_count
            dive_graph = graph.select_arcs(relaxation.select_improving_arcs(diving.cutoff))
            bound = diving.run_dive(dive_graph, bound, is_randomized=not is_root)
            self._dive_round_count += master.round_count - round_count
        if bound > diving.cutoff:
            return []
        graph = graph.select_arcs(relaxation.select_improving_arcs(diving.cutoff))
        if is_root:
            self.graph = graph

        if (column := self._select_branching_count(counts)) is not None:
            lower = node.lower.copy()
            upper = node.upper.copy()
            lower[column] = np.ceil(counts[column])
            upper[column] = np.floor(counts[column])
            ranges = [(node.lower, upper), (lower, node.upper)]
            return sorted(self._create_node(bound, *limits, graph.arc_id) for limits in ranges)
        if paths and (arc_sets := self._select_branching_pair(graph, paths, path_flow)):
            remaining = [graph.arc_id[~np.isin(graph.arc_id, arcs, kind="table")] for arcs in arc_sets]
            return sorted(self._create_node(bound, node.lower, node.upper, arcs) for arcs in remaining)
        self._solve_leaf(node, graph, bound)
        return []

    def _create_node(self, bound: float, lower: Floats, upper: Floats, arc_ids: Ints) -> Node:
        is_allowed = np.zeros(len(self.network.graph), dtype=bool)
        is_allowed[arc_ids] = True
        return Node(bound, next(self._tie_breakers), lower, upper, np.packbits(is_allowed))

    def _is_dive_due(self) -> bool:
        """While a peak count is fractional the bound is about to rise, so a dive would be wasted."""
        peaks = self.master.count_values[self.constraints.counts.peak]
        if self.master.has_artificial_flow or np.abs(peaks - np.rint(peaks)).max() >= INTEGRALITY_TOLERANCE:
            return False
        fraction = GRANULAR_DIVE_FRACTION if self.diving.granularity else DIVE_FRACTION
        return self._dive_round_count <= fraction * self.master.round_count

    def _solve_leaf(self, node: Node, graph: Graph, bound: float) -> None:
        """Close a node that has no branching candidate, by dives or else by the MILP solver."""
        diving = self.diving
        for _ in range(LEAF_DIVE_COUNT if len(graph) > MAX_MILP_ARCS else 0):
            bound = diving.run_dive(graph, bound, is_randomized=True)
            if bound > diving.cutoff:
                return
        milp_bound = diving.solve_arc_milp(graph.contract_null_arcs(), node.lower, node.upper, [], self.master.budget)
        self._min_leaf_bound = min(self._min_leaf_bound, max(bound, milp_bound))

    def _select_branching_count(self, counts: Floats) -> int | None:
        """Return the fractional count column with the highest cost: a peak, else a total, else a running count."""
        constraints = self.constraints
        instance = self.diving.instance
        fractionality = np.abs(counts - np.rint(counts))
        fractionality[fractionality < INTEGRALITY_TOLERANCE] = 0
        for columns, cost in (
            (constraints.counts.peak, instance.types.peak_fee),
            (constraints.total_columns, compute_min_launch_costs(instance)),
        ):
            if (score := fractionality[columns] * cost).any():
                return int(columns[score.argmax()])
        columns = constraints.counts.running.T.ravel()
        cost = constraints.model.cost[columns]
        # Equal counts in consecutive slices tend to change together, so they are scored by their total cost.
        run_index = np.cumsum(np.abs(np.diff(counts[columns], prepend=0)) > INTEGRALITY_TOLERANCE)
        score = fractionality[columns] * (np.bincount(run_index, cost)[run_index] + 1e-6 * cost)
        return int(columns[score.argmax()]) if score.any() else None

    def _select_branching_pair(self, graph: Graph, paths: list[Ints], path_flow: Floats) -> tuple[Ints, Ints] | None:
        """Partition the arcs that assign one segment by whether a certain other tenant is on the VM.

        A plan assigns the segment once, so it uses no arc of one of the two sets.
        """
        network = self.network
        label_class = self.constraints.label_class
        arcs = np.concatenate(paths)
        arc_class = label_class[network.graph.label[arcs]]
        is_singleton = (arc_class >= 0) & (self.constraints.demand[arc_class] == 1)
        arc_class = arc_class[is_singleton]
        flow = np.repeat(path_flow, list(map(len, paths)))[is_singleton]
        occupancy = np.unpackbits(network.occupancy[arcs[is_singleton]].view(np.uint8), axis=1, bitorder="little")
        joint_flow = np.zeros(network.pair_weight.shape)
        np.add.at(joint_flow, arc_class, flow[:, None] * occupancy)
        separate_flow = np.bincount(arc_class, flow, len(joint_flow))[:, None] - joint_flow
        score = np.minimum(joint_flow, separate_flow)
        score[score < INTEGRALITY_TOLERANCE] = 0
        if not score.any():
            return None
        segment_class, bit = np.unravel_index((score * network.pair_weight).argmax(), score.shape)
        class_arcs = graph.arc_id[label_class[graph.label] == segment_class]
        is_joint = is_bit_set(network.occupancy[class_arcs], int(bit))
        return class_arcs[is_joint], class_arcs[~is_joint]
