"""Enforces `[limits]` by Lagrangian relaxation, and closes the duality gap with a MILP over the remaining arcs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget
from slaplan.core.problem import TOLERANCE, Evaluation
from slaplan.formulations.scaling import dp, graph_blocks
from slaplan.formulations.scaling.blocks import has_several_blocks
from slaplan.formulations.scaling.network import Network
from slaplan.methods.models import solve_formulation
from slaplan.methods.run import Run
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.bounds import describe_unreachable_limit
from slaplan.problems.scaling.graph import Graph, GraphTooLargeError
from slaplan.problems.scaling.horizon import Horizon
from slaplan.problems.scaling.instant_model import InstantModel
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights

MAX_ROUNDS = 60
MAX_MULTIPLIER = 1e4  # after scaling costs and excesses to about 1
BRACKET_RATIO = 1.5  # between the first multipliers that are tried around an estimate
MAX_BRACKET_ROUNDS = 4
TIE_BREAK_SHARE = 1e-9  # the charge for one change, as a share of the lowest rent for one step
FIRST_MARGIN = 1 / 256  # as a share of the duality gap
MARGIN_GROWTH = 3.0


@dataclass(frozen=True)
class Relaxation:
    """A Lagrangian relaxation: a feasible plan costs at least its objective under `weights`, less `offset`."""

    weights: Weights
    offset: float
    bound: float


@dataclass(eq=False)
class RestrictedRun(Run[Plan]):
    """A run on a subset of the plans, whose bounds hold for `parent` only up to `excluded_bound`."""

    parent: Run[Plan] | None = None
    excluded_bound: float = -np.inf  # no plan outside the restriction costs less

    @classmethod
    def from_parent(cls, parent: Run[Plan], excluded_bound: float) -> "RestrictedRun":
        """Start a restricted run with the best plan of `parent`."""
        return cls(
            parent.problem, parent.budget, parent.method, best=parent.best, parent=parent, excluded_bound=excluded_bound
        )

    def offer(self, plan: Plan, wins_ties: bool = False, *, stage: str | None = None) -> Evaluation:
        """Offer `plan` to the parent run."""
        assert self.parent is not None
        evaluation = self.parent.offer(plan, wins_ties, stage=stage)
        self.best = self.parent.best
        return evaluation

    def prove(self, bound: float | None, *, stage: str | None = None) -> None:
        """Record a bound for the subset, and report what it implies to the parent run."""
        assert self.parent is not None
        if bound is not None:
            self.bounds.append(max([bound, *self.bounds[-1:]]))
            if self.excluded_bound > -np.inf:
                self.parent.prove(min(bound, self.excluded_bound), stage=stage)

    def report_infeasible(self, *causes: str) -> None:
        """Record that the subset has no valid plan, and report what that implies to the parent run."""
        assert self.parent is not None
        self.infeasibility_causes = causes
        if self.excluded_bound == np.inf:
            self.parent.report_infeasible(_describe_joint_infeasibility(self.parent.problem))
        elif self.excluded_bound > -np.inf:
            self.parent.prove(self.excluded_bound)


def solve_on_graph(problem: Scaling, graph: Graph, weights: Weights, budget: Budget) -> tuple[Plan, float]:
    """Return the optimal plan and objective value under `weights` among the configurations of `graph`."""
    # A charge for each change makes paths depend on distant steps, which defeats solving by blocks.
    if not weights.changes and (tick_count := graph_blocks.count_ticks_per_step(problem, graph)):
        solver = graph_blocks.build_solver(problem, graph, tick_count, weights, budget)
        steps, states = solver.find_path()
        return Plan.from_steps(problem, steps, graph.configurations[states]), solver.compute_bound()
    tie_break = 0.0
    if weights.coverage is not None:  # changes below a level are free, so rounding would decide between them
        prices = problem.cluster.price
        min_price = float(prices.min(where=prices > 0, initial=prices.max()))
        tie_break = TIE_BREAK_SHARE * weights.vm_cost * min_price * problem.cluster.step / 3600
    horizon = Horizon.from_problem(problem, graph, replace(weights, changes=weights.changes + tie_break))
    route = dp.solve_horizon(horizon, budget)
    return Plan.from_route(problem, horizon, route), max(route.value - tie_break * problem.steps, 0.0)


def solve_lagrangian_dual(
    problem: Scaling, run: Run[Plan], solve_relaxation: Callable[[Weights], tuple[Plan, float]]
) -> Relaxation:
    """Maximise the Lagrangian bound by Kelley's cutting-plane method, and offer every path as a plan."""
    metrics = list(problem.metric_limits)
    limits = np.array(list(problem.metric_limits.values())) * (1 + TOLERANCE)
    costs = []
    excesses = []
    latest_plans: dict[bool, Plan] = {}  # by whether they meet the limits

    def minimise_objective(weights: Weights) -> float:
        plan, value = solve_relaxation(weights)
        evaluation = run.offer(plan)
        latest_plans[evaluation.valid] = plan
        costs.append(evaluation.cost)
        excesses.append([evaluation.metrics[metric] for metric in metrics] - limits)
        return value

    def build_weights(multipliers: Floats, cost: float) -> Weights:
        return Weights.from_multipliers(dict(zip(metrics, multipliers.tolist(), strict=True)), cost)

    def solve_dual_function(multipliers: Floats) -> Relaxation:
        weights = build_weights(multipliers, 1.0)
        offset = float(multipliers @ limits)
        relaxation = Relaxation(weights, offset, minimise_objective(weights) - offset)
        run.prove(relaxation.bound)
        return max(best, relaxation, key=lambda candidate: candidate.bound)

    best = Relaxation(Weights(), 0.0, -np.inf)
    if metrics == ["violations"] and has_several_blocks(problem) and (multiplier := InstantModel(problem).multiplier):
        multiplier *= BRACKET_RATIO  # transitions make violations dearer to avoid
        while len(latest_plans) < 2 and len(costs) < MAX_BRACKET_ROUNDS:
            best = solve_dual_function(np.array([multiplier]))
            multiplier *= BRACKET_RATIO ** (len(costs) if excesses[-1][0] > 0 else -len(costs))
    if len(latest_plans) < 2:
        best = solve_dual_function(np.zeros(len(metrics)))
        for metric in metrics:
            if not run.is_solved and (
                cause := describe_unreachable_limit(problem, metric, minimise_objective(Weights.for_metric(metric)))
            ):
                run.report_infeasible(cause)
    weights = Weights()
    for _ in range(MAX_ROUNDS):
        if run.is_solved or not metrics:
            return best
        multipliers, master_value = _solve_master_problem(np.array(costs), np.array(excesses))
        # The multipliers repeat if `solve_relaxation` returns a bound that its plan does not attain.
        if master_value - best.bound <= 1e-7 * abs(master_value) or build_weights(multipliers, 1.0) == weights:
            break
        weights = build_weights(multipliers, 1.0)
        best = solve_dual_function(multipliers)
    if run.plan is None and minimise_objective(build_weights(multipliers, 0.0)) > multipliers @ limits * (1 + 1e-6) > 0:
        run.report_infeasible(_describe_joint_infeasibility(problem))
    for is_valid_first in (False, True):
        if len(latest_plans) == 2 and not run.is_solved:
            _splice_plans(problem, run, latest_plans[is_valid_first], latest_plans[not is_valid_first], is_valid_first)
    return best


def _splice_plans(problem: Scaling, run: Run[Plan], first_plan: Plan, last_plan: Plan, is_valid_first: bool) -> None:
    """Bisect for the step at which `first_plan` gives way to `last_plan`, so that the limits are just met.

    One is valid and one is not. Both are optimal at the final multipliers, and ties may leave much of a limit unused.
    """
    prefix = first_plan.compute_step_counts(problem)
    suffix = last_plan.compute_step_counts(problem)
    valid_step = problem.steps if is_valid_first else 0
    invalid_step = problem.steps - valid_step
    while abs(invalid_step - valid_step) > 1:
        run.budget.check()
        step = (valid_step + invalid_step) // 2
        if run.offer(Plan.from_targets(problem, np.vstack([prefix[:step], suffix[step:]]))).valid:
            valid_step = step
        else:
            invalid_step = step


def close_gap(problem: Scaling, run: Run[Plan], graph: Graph, relaxation: Relaxation) -> None:
    """Solve the MILP on a growing set of arcs, until every plan that uses another arc is proven to cost more."""
    from slaplan.formulations.scaling import milp

    horizon = Horizon.from_problem(problem, graph, replace(relaxation.weights, coverage=problem.coverage))
    values_to_go = dp.compute_values_to_go(horizon, run.budget)
    min_value = float(values_to_go[0, horizon.start])
    rounding = TOLERANCE * min_value
    if problem.coverage is not None:  # the arcs are excluded by the weaker bound that holds at all levels
        relaxation = replace(relaxation, bound=min_value - relaxation.offset)
    margin = FIRST_MARGIN * (0.01 * abs(relaxation.bound) if run.cost is None else run.cost - relaxation.bound)
    solved_margin = 0.0  # the largest margin whose network was solved
    oversized_margin = np.inf  # the smallest margin whose network was too large
    while not run.is_solved:
        try:
            network = Network.from_horizon(horizon, run.budget, values_to_go, min_value + margin + rounding)
        except GraphTooLargeError:
            oversized_margin = margin
            margin = solved_margin + (margin - solved_margin) / MARGIN_GROWTH
            if margin <= max(1.2 * solved_margin, rounding):
                run.add_note("The arcs that the relaxation cannot exclude are too many for the MILP, so a gap remains.")
                return
            continue
        restricted_run = RestrictedRun.from_parent(run, network.min_excluded_value - relaxation.offset - rounding)
        solve_formulation(milp.build_formulation(problem, network, run.budget), restricted_run, **milp.HIGHS_OPTIONS)
        if network.min_excluded_value == np.inf or run.is_solved:
            return
        run.budget.check()
        remaining_gap = np.inf if run.cost is None else run.cost - relaxation.bound
        next_margin = min(
            max(min(margin * MARGIN_GROWTH, remaining_gap), network.min_excluded_value - min_value),
            (margin + oversized_margin) / 2,
        )
        if margin >= remaining_gap or next_margin <= margin:
            return
        solved_margin = margin
        margin = next_margin


def _solve_master_problem(costs: Floats, excesses: Floats) -> tuple[Floats, float]:
    """Return the multipliers that maximise the minimum Lagrangian value of the known plans, and that value."""
    from slaplan.formulations.solver import ModelBuilder, solve_in_process

    cost_scale = costs.min() or costs.max() or 1.0
    excess_scales = np.abs(excesses[: excesses.shape[1] + 1]).max(axis=0)
    excess_scales = np.where(excess_scales > 0, excess_scales, 1.0)
    builder = ModelBuilder()
    value = builder.add_columns(-1.0, lower=-np.inf, integer=False)
    tie_break_costs = np.full(len(excess_scales), 1e-10)  # prefers the smallest multipliers
    multiplier = builder.add_columns(tie_break_costs, upper=MAX_MULTIPLIER, integer=False)
    cuts = builder.add_rows(upper=costs / cost_scale)
    builder.add_coefficients(cuts, value)
    builder.add_coefficients(cuts[:, None], multiplier, -excesses / excess_scales)
    values = solve_in_process(builder.build(), Budget()).values
    multipliers = (
        np.zeros(len(excess_scales))
        if values is None
        else np.maximum(values[multiplier], 0.0) * cost_scale / excess_scales
    )
    return multipliers, float((costs + excesses @ multipliers).min())


def _describe_joint_infeasibility(problem: object) -> str:
    assert isinstance(problem, Scaling)
    keys = [key for key, value in problem.limits if value is not None]
    return f"no plan satisfies {' and '.join(keys)}" + (" together" if len(keys) > 1 else "")
