"""The horizon problem in Pyomo, as a unit flow through the time-expanded network.

The performance model and the phases enter only the arcs' coefficients, so the MILP is exact for any of them.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from scipy import sparse

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.problem import TOLERANCE
from slaplan.formulations.components import build_sum
from slaplan.formulations.pyomo_bridge import Formulation, compile_model
from slaplan.formulations.scaling.commitments import Rentals, add_commitments
from slaplan.formulations.scaling.matrix_model import Affine, MatrixModel
from slaplan.formulations.scaling.network import Network
from slaplan.formulations.scaling.tables import add_index_tables
from slaplan.formulations.solver import solve_linear
from slaplan.problems.scaling.horizon import Horizon, Route
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.phases import Phases
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights

HIGHS_OPTIONS = {"presolve": "off"}  # on these networks it takes longer than it saves
LIMIT_SCALE = 1e4  # a solver's absolute tolerance on a limit of this size is within the evaluator's


def build_formulation(problem: Instance, network: Network, budget: Budget, is_general: bool = False) -> Formulation:
    """Build the MILP over the arcs of `network`, with the problem's limits as side constraints.

    With `is_general`, the model also has the named expressions and index tables for users who extend it.
    """
    flow = _FlowModel(network, network.compute_arc_values(budget, Weights()), budget)
    if problem.commitments is not None:
        with PauseGC():
            flow.add_commitments(problem)
    flow.add_limits(problem.metric_limits)
    if is_general:
        with PauseGC():
            flow.add_named_expressions(problem)
        add_index_tables(flow.model, problem)
    return Formulation(
        flow.model, partial(flow.decode_plan, problem), partial(flow.encode_plan, problem), highs_options=HIGHS_OPTIONS
    )


def solve_horizon(horizon: Horizon, budget: Budget) -> Route:
    """Return a shortest path through `horizon` by solving its MILP, for use as a controller's window solver."""
    network = Network.from_horizon(horizon, budget)
    flow = _FlowModel(network, network.compute_arc_values(budget), budget)
    arrays = compile_model(flow.model)
    assert arrays is not None  # a plan without changes always exists
    outcome = solve_linear(arrays.linear, budget, highs_options=HIGHS_OPTIONS)
    if outcome.status != "optimal" or outcome.values is None:
        raise TimeLimitExceeded
    arrays.load_values(outcome.values)
    return flow.extract_route()


class _FlowModel:
    """The Pyomo model, with a binary variable `move[step, source, target]` for each arc."""

    def __init__(self, network: Network, cost: Floats, budget: Budget) -> None:
        self.network = network
        self.cost = cost
        self.budget = budget
        self.arcs = list(zip(network.step.tolist(), network.source.tolist(), network.target.tolist(), strict=True))
        self.arrival = network.arrival.tolist()
        with PauseGC():
            model = pyo.ConcreteModel("scaling")
            self.model = model
            model.configurations = network.horizon.graph.configurations
            model.move = pyo.Var(self.arcs, within=pyo.Binary)
            self.move = np.fromiter(model.move.values(), object, len(self.arcs))
            model.cost = pyo.Objective(expr=self._build_weighted_sum(cost))
            self._add_flow_conservation()
        self.builder = MatrixModel.from_model(model, self.move.tolist(), budget)
        self.net_cost: LinearExpression | None = None  # of the commitments

    def _build_weighted_sum(self, amounts: Floats) -> LinearExpression:
        self.budget.check()
        arcs = np.flatnonzero(amounts)
        moves = self.move[arcs].tolist()
        return LinearExpression(list(map(MonomialTermExpression, zip(amounts[arcs].tolist(), moves, strict=True))))

    def _add_flow_conservation(self) -> None:
        model = self.model
        horizon = self.network.horizon
        net_outflow = defaultdict(list)
        for (step, source, target), arrival, move in zip(self.arcs, self.arrival, self.move, strict=True):
            net_outflow[step, source].append(move)
            if arrival < horizon.steps:
                net_outflow[arrival, target].append(MonomialTermExpression((-1, move)))
        model.start = pyo.Constraint(expr=LinearExpression(net_outflow.pop((0, horizon.start))) == 1)
        model.balance = pyo.Constraint(pyo.Any)
        for state, terms in net_outflow.items():
            self.budget.check()
            model.balance[state] = LinearExpression(terms) == 0

    def add_commitments(self, problem: Instance) -> None:
        """Add the commitments' variables, and their net cost to the objective."""
        network = self.network
        cluster = problem.cluster
        configurations = network.horizon.graph.configurations
        before = configurations[network.source]
        after = configurations[network.target]
        start = network.step * cluster.step
        end = network.arrival * cluster.step
        removal_end = start + cluster.transition.shutdown_seconds
        if not cluster.transition.overlap:
            removal_end = np.minimum(start + Phases.from_changes(cluster.transition, before, after).delay, end)
        moves = Affine(sparse.eye_array(len(start), format="csr"), np.zeros(len(start)))
        moves = moves.repeat_entries(len(cluster.names))
        rentals = [
            Rentals(start, end, moves * after.ravel().astype(float)),
            Rentals(start, removal_end, moves * np.maximum(before - after, 0.0).ravel()),
        ]
        self.net_cost = self.builder.build_expression(add_commitments(self.builder, problem, rentals))
        self.model.cost.expr += self.net_cost

    def add_named_expressions(self, problem: Instance) -> None:
        """Add `breakdown`, `violations`, `vm_cost` and `changes`, with the meanings that the evaluator gives them."""
        network = self.network
        timeline = problem.timeline
        penalty = problem.cluster.penalty
        parts = {}
        for key, is_included in problem.cluster.rent_parts.items():
            horizon = replace(network.horizon, timeline=replace(timeline, prices=timeline.prices * is_included))
            parts[key] = replace(network, horizon=horizon).compute_arc_values(self.budget, Weights(penalty=0.0))
        violation_weights = Weights.for_metric("violations")
        violations = network.compute_arc_values(self.budget, violation_weights)
        load_violations = network.compute_arc_values(self.budget, replace(violation_weights, overhead=0.0))
        parts["penalty"] = penalty * load_violations
        parts["overhead_penalty"] = penalty * (violations - load_violations)
        parts["payback"] = np.zeros(len(violations))
        if problem.cluster.payback.any():
            parts["payback"] = network.compute_arc_values(self.budget, Weights(vm_cost=0.0)) - penalty * violations
        model = self.model
        sums = {key: self._build_weighted_sum(amounts) for key, amounts in parts.items()}
        rent_keys = list(problem.cluster.rent_parts)
        if self.net_cost is not None:
            sums["commitments"] = self.net_cost
            rent_keys.append("commitments")
        model.breakdown = pyo.Expression(list(sums), initialize=sums)
        model.vm_cost = pyo.Expression(expr=sum(model.breakdown[key] for key in rent_keys))
        model.violations = pyo.Expression(expr=self._build_weighted_sum(violations))
        model.changes = pyo.Expression(expr=build_sum(self.move[network.slot > 0]))
        model.states = pd.DataFrame(model.configurations, columns=list(problem.cluster.names))

    def add_limits(self, metric_limits: Mapping[str, float]) -> None:
        """Add one knapsack constraint for each limited metric."""
        self.model.limit = pyo.Constraint(pyo.Any)
        for metric, limit in metric_limits.items():
            amounts = self.network.compute_arc_values(self.budget, Weights.for_metric(metric))
            if metric == "vm_cost" and self.net_cost is not None:
                vm_cost = self._build_weighted_sum(amounts) + self.net_cost
                scale = LIMIT_SCALE / (limit or 1.0)
                self.model.limit[metric] = vm_cost * scale <= limit * scale * (1 + TOLERANCE / 2)
                continue
            if not amounts.any():
                continue
            if metric != "changes":
                # Clipping keeps an arc that alone exceeds the limit infeasible, with a well-scaled coefficient.
                shares = (
                    np.minimum(amounts / (limit * (1 + TOLERANCE / 2)), 2) if limit else np.where(amounts > 0, 2.0, 0.0)
                )
                amounts = shares * LIMIT_SCALE
                limit = LIMIT_SCALE
            self.model.limit[metric] = self._build_weighted_sum(amounts) <= limit

    def extract_route(self) -> Route:
        """Return the path of the variables' current values."""
        selected_arcs = [arc for arc, move in enumerate(self.move) if (move.value or 0) > 0.5]
        changes = (self.arcs[arc] for arc in selected_arcs if self.network.slot[arc])
        return Route(float(self.cost[selected_arcs].sum()), [(step, target) for step, _, target in changes])

    def decode_plan(self, problem: Instance) -> Plan:
        """Return the plan of the variables' current values."""
        return Plan.from_route(problem, self.network.horizon, self.extract_route())

    def encode_plan(self, problem: Instance, plan: Plan) -> None:
        """Set the variables that are not fixed to the path of `plan`, as far as the network contains it."""
        network = self.network
        requested = plan.compute_step_counts(problem)[network.step]
        is_requested = (network.horizon.graph.configurations[network.target] == requested).all(axis=1)
        is_selected = np.zeros(len(self.arcs), dtype=int)
        state = (0, network.horizon.start)
        for arc in np.flatnonzero(is_requested).tolist():
            step, source, target = self.arcs[arc]
            if (step, source) == state:
                is_selected[arc] = 1
                state = (self.arrival[arc], target)
        self.builder.encode_values(is_selected)
