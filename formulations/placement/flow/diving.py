"""A diving heuristic: fix the paths with the highest flow, and run column generation on the remaining demand."""

import math
from collections.abc import Callable

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.formulations.placement.flow.constraints import build_master_constraints
from slaplan.formulations.placement.flow.graph import NULL_LABEL, Graph
from slaplan.formulations.placement.flow.master import INTEGRALITY_TOLERANCE, MasterProblem, Relaxation
from slaplan.formulations.placement.flow.network import Network
from slaplan.formulations.solver import solve_linear
from slaplan.formulations.solver.objective import RESCALE_RATIO
from slaplan.problems.placement.bounds import compute_cost_granularity, compute_min_launch_costs, round_up_bound
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan

MAX_MILP_ARCS = 1500  # the MILP solver completes a dive from the first node whose graph is this small
MILP_TIMEOUT_SECONDS = 2.0
# If the MILP solver prunes that node, it gets larger nodes of the dive, with both limits multiplied by these factors.
MILP_SIZE_FACTORS = (1, 3, 6)
MIN_COARSE_GRANULARITY = 0.005  # relative to the bound; with finer costs, pruning a node hardly raises the bound
BACKTRACK_GROWTH = 1.4  # the factor by which the backtracking depth grows after each failed dive

Paths = list[Ints]  # the labels of each path


class ScaleTooCoarseError(Exception):
    """The incumbent costs far less than the reference cost by which the master problem is scaled."""


class DivingHeuristic:
    """Finds plans from the relaxation. `get_best_cost` returns the evaluated cost of the incumbent.

    The (slices, types) `price_factors` multiply the prices.
    """

    def __init__(
        self,
        instance: Instance,
        network: Network,
        budget: Budget,
        get_best_cost: Callable[[], float],
        on_plan: Callable[[Plan], object],
        price_factors: Floats | None = None,
    ) -> None:
        self.instance = instance
        self.network = network
        self.get_best_cost = get_best_cost
        self.on_plan = on_plan
        self.constraints = build_master_constraints(instance, network, price_factors)
        has_list_prices = price_factors is None and instance.commitments is None
        # Every plan's cost is a multiple of it, or it is 0.
        self.granularity = compute_cost_granularity(instance) if has_list_prices else 0.0
        self._reference_cost = get_best_cost()
        if self._reference_cost == math.inf:
            self._reference_cost = float(self.constraints.model.cost.sum())
        if self.granularity < self._reference_cost * OPTIMALITY_GAP / 100:  # It is below the precision of the bounds.
            self.granularity = 0.0
        self.master = MasterProblem(self.constraints, self._reference_cost or 1.0, budget)
        self._rng = np.random.default_rng(budget.seed)
        min_running_cost = instance.price_per_tick.min() * instance.timeline.length.min() if has_list_prices else 0.0
        self._min_vm_cost = float(compute_min_launch_costs(instance).min() + min_running_cost)

    @property
    def cutoff(self) -> float:
        """The highest cost at which a plan improves on the incumbent."""
        if self.granularity:
            return self.get_best_cost() - self.granularity * (1 - 1e-4)
        return self.get_best_cost() * (1 - OPTIMALITY_GAP / 100)

    def check_scale(self) -> None:
        """Raise `ScaleTooCoarseError` if the search must restart with a new `DivingHeuristic`."""
        if self.get_best_cost() * RESCALE_RATIO < self._reference_cost:
            raise ScaleTooCoarseError

    def solve_relaxation(
        self, graph: Graph, lower: Floats, upper: Floats, fixed_paths: Paths, cutoff: float
    ) -> Relaxation:
        """Solve the relaxation on `graph`, with the counts between `lower` and `upper`."""
        self.check_scale()
        self.master.set_restrictions(lower, upper, graph, self._count_labels(fixed_paths))
        max_launches = min(self.constraints.demand.sum(), cutoff / self._min_vm_cost if self._min_vm_cost else math.inf)
        return self.master.generate_columns(graph, cutoff, len(self.instance.initial_fleet) + max(max_launches, 0))

    def offer_if_integral(self, fixed_paths: Paths) -> bool:
        """Report the master problem's solution as a plan if it is integral, and return whether it was."""
        flow = np.rint(self.master.path_values)
        fractionality = np.abs(self.master.path_values - flow).max(initial=0)
        if self.master.has_artificial_flow or fractionality > INTEGRALITY_TOLERANCE:
            return False
        paths = np.repeat(np.arange(len(flow)), flow.astype(int)).tolist()
        self.on_plan(self.network.build_plan(self.instance, fixed_paths + list(map(self._get_path_labels, paths))))
        return True

    def run_dive(self, graph: Graph, bound: float, is_randomized: bool) -> float:
        """Dive once, and return `bound`, or a higher bound on the plans of `graph` if the MILP solver proves one.

        If costs are granular, a dive that ends above `bound` backtracks to increasing depths.
        """
        master = self.master
        lower = master.lower
        upper = master.upper
        target = bound + 1e-4 * self.granularity if self.granularity else self.cutoff
        stack: list[tuple[Graph, Paths]] = [(graph, [])]  # the nodes whose bounds are within the target
        backtrack_depth = 1.0
        is_escalated = not self.instance.is_snapshot and self.granularity > MIN_COARSE_GRANULARITY * bound
        size_factors = list(MILP_SIZE_FACTORS if is_escalated else MILP_SIZE_FACTORS[:1])
        while stack:
            graph, fixed_paths = stack.pop()
            is_retry = backtrack_depth > 1
            while True:
                cutoff = target if is_retry else self.cutoff
                relaxation = self.solve_relaxation(graph, lower, upper, fixed_paths, cutoff)
                if relaxation.pricing is None or master.has_artificial_flow or self.offer_if_integral(fixed_paths):
                    break
                graph = graph.select_arcs(relaxation.select_improving_arcs(cutoff))
                if relaxation.bound <= target:
                    stack.append((graph, fixed_paths))
                if not (paths := self._select_paths_to_fix(fixed_paths, is_randomized or is_retry)):
                    break
                fixed_paths = fixed_paths + paths
                demand = np.append(self._compute_residual_demand(fixed_paths), 1)[self.constraints.label_class]
                graph = graph.select_arcs((self.network.labels.copy_index < demand)[graph.label])
            if self._prune_by_milp(stack, size_factors, lower, upper, target):
                # Reduced-cost fixing may have removed the arcs of all plans that cost more than `target`.
                return round_up_bound(target + 1e-3 * self.granularity, self.granularity)
            backtrack_depth *= BACKTRACK_GROWTH
            if self.cutoff < bound or not self.granularity or backtrack_depth >= len(stack):
                break
            del stack[len(stack) - int(backtrack_depth) :]
        return bound

    def solve_arc_milp(self, graph: Graph, lower: Floats, upper: Floats, fixed_paths: Paths, budget: Budget) -> float:
        """Complete `fixed_paths` with paths of `graph` by the MILP solver, and return the solver's bound."""
        model = self.constraints.build_arc_model(graph, lower, upper, self._count_labels(fixed_paths))
        result = solve_linear(model, budget, cutoff=self.get_best_cost())
        if result.values is not None:
            paths = [graph.label[arcs] for arcs in graph.decompose_flow(result.values[len(lower) :].astype(int))]
            paths = [labels[labels != NULL_LABEL] for labels in paths]
            self.on_plan(self.network.build_plan(self.instance, fixed_paths + paths))
        return math.inf if result.status == "infeasible" else round_up_bound(result.bound or 0.0, self.granularity)

    def _prune_by_milp(
        self, stack: list[tuple[Graph, Paths]], size_factors: list[int], lower: Floats, upper: Floats, target: float
    ) -> bool:
        """Solve increasingly large nodes of `stack` as MILPs, and return whether no plan costs `target` or less.

        The nodes without such a plan are removed from `stack`, and the used factors from `size_factors`.
        """
        while size_factors and self.cutoff >= target - 1e-3 * self.granularity:
            depth = _find_first_small_node(stack, size_factors[0] * MAX_MILP_ARCS)
            if depth is None and len(size_factors) == 1:
                break
            timeout = size_factors.pop(0) * MILP_TIMEOUT_SECONDS
            if depth is None:
                continue
            graph, fixed_paths = stack[depth]
            budget = self.master.budget.allocate_fraction(1, timeout)
            milp_bound = self.solve_arc_milp(graph.contract_null_arcs(), lower, upper, fixed_paths, budget)
            if not self.granularity or milp_bound <= target:
                break
            if not fixed_paths:
                return True
            del stack[depth:]
        return False

    def _select_paths_to_fix(self, fixed_paths: Paths, is_randomized: bool) -> Paths:
        """Select the integer part of the flow, and the path with the largest fractional part."""
        demand = self._compute_residual_demand(fixed_paths)
        flow = self.master.path_values
        integer_part = np.floor(flow + INTEGRALITY_TOLERANCE).clip(0).astype(int)
        fractional_part = flow - integer_part
        if is_randomized:
            fractional_part *= self._rng.uniform(0.5, 1, len(flow))
        fractional_paths = np.argsort(-fractional_part)[: (fractional_part > INTEGRALITY_TOLERANCE).sum()]
        candidates = [*np.repeat(np.arange(len(flow)), integer_part), *fractional_paths]
        selected = []
        for position, labels in enumerate(map(self._get_path_labels, candidates)):
            residual_demand = demand - self._count_served([labels])
            if residual_demand.min() >= 0:  # A path may serve more segments of a class than remain.
                demand = residual_demand
                selected.append(labels)
                if position >= integer_part.sum():
                    break
        return selected

    def _get_path_labels(self, path_index: int) -> Ints:
        return self.network.graph.label[self.master.paths[path_index]]

    def _count_labels(self, paths: Paths) -> Ints:
        labels = np.concatenate([np.zeros(0, dtype=np.int64), *paths])
        return np.bincount(labels, minlength=len(self.constraints.label_class))

    def _count_served(self, paths: Paths) -> Floats:
        return np.bincount(self.constraints.label_class + 1, self._count_labels(paths))[1:]

    def _compute_residual_demand(self, fixed_paths: Paths) -> Floats:
        return self.constraints.demand - self._count_served(fixed_paths)


def _find_first_small_node(stack: list[tuple[Graph, Paths]], max_arcs: int) -> int | None:
    """Return the index of the first node whose contracted graph has at most `max_arcs` arcs."""
    for depth, (graph, _) in enumerate(stack):
        if len(graph) <= 10 * max_arcs and len(graph.contract_null_arcs()) <= max_arcs:
            return depth
    return None
