"""The baselines `static` and `threshold`, and the receding-horizon controllers `rhc` and `sla-only`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError, UnsupportedProblemError, suggest_name
from slaplan.core.problem import Evaluation
from slaplan.core.settings import NonNegative, Share
from slaplan.formulations.scaling import dp, tree
from slaplan.heuristics.scaling import simulation, stateless_control, static
from slaplan.heuristics.scaling.forecasts import Seasonal
from slaplan.heuristics.scaling.hpa_behavior import Behavior
from slaplan.heuristics.scaling.lookahead import DEFAULT_HEDGE, Lookahead
from slaplan.heuristics.scaling.threshold import track_target_utilisation
from slaplan.methods.run import Run
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.evaluator import is_within_limit
from slaplan.problems.scaling.graph import GraphTooLargeError
from slaplan.problems.scaling.horizon import Horizon, Route, WindowSolver
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights

Window = Literal["dp", "exact", "tree"]
Forecast = Literal["seasonal", "last", "perfect"]

WINDOW_TOO_LARGE = "The window is too large for window={}. Use window=dp, or shorten horizon_seconds."


@dataclass(frozen=True)
class ControlOptions:
    """The options of every receding-horizon controller."""

    forecast: Forecast = "seasonal"
    window: Window = "dp"
    noise: Share = 0.0
    tail_seconds: NonNegative | None = None


def has_perfect_forecast(options: Mapping[str, object]) -> bool:
    """Return whether the resolved options show a receding-horizon controller the future."""
    return bool(options["forecast"] == "perfect")


def solve_static(problem: Scaling, run: Run[Plan]) -> None:
    """Find the best plan that moves to one configuration at the start and keeps it."""
    if problem.cluster.configurations is None:
        run.add_note("The pool is too large to enumerate, so static tried clusters filled by throughput per price.")
    run.offer(Plan.from_changes(problem))
    for plan in static.generate_static_plans(problem, run.budget):
        run.offer(plan)
    if run.plan is None:
        run.add_note(
            "No static plan satisfies [limits]. Use the method auto, which also resizes the cluster over time."
        )


def run_rhc(
    problem: Scaling,
    run: Run[Plan],
    *,
    control: ControlOptions,
    hedge: NonNegative | None = None,
    budget_share: stateless_control.BudgetShare = stateless_control.DEFAULT_BUDGET_SHARE,
) -> None:
    """Simulate receding-horizon control that minimises the expected cost."""
    if problem.cluster.transition.overlap and control.forecast == "seasonal" and not control.noise:
        offer_decisions(problem, run, stateless_control.simulate_base_stock(problem, hedge, budget_share, run.budget))
        return
    hedge = DEFAULT_HEDGE if hedge is None else hedge
    run_receding_horizon(problem, run, Weights(), _build_forecast_source(problem, run, control, hedge), control)


def build_sla_weights(problem: Scaling) -> Weights:
    """Return the baseline's objective: violations without the overhead, and the VM cost as a tie-breaker."""
    pool_price = float(problem.cluster.price @ problem.cluster.count) / 3600  # per second
    tie_break = 1e-6 * (problem.cluster.throughput_of(problem.initial) or 1) / (pool_price or 1)
    return Weights(vm_cost=tie_break, penalty=0.0, violations=1.0, overhead=0.0)


def run_sla_only(problem: Scaling, run: Run[Plan], *, control: ControlOptions, hedge: NonNegative = 0.0) -> None:
    """Simulate the paper's baseline, which minimises violations. It breaks ties by price, or it would never shrink."""
    weights = build_sla_weights(problem)
    run_receding_horizon(problem, run, weights, _build_forecast_source(problem, run, control, hedge), control)


def run_threshold(
    problem: Scaling,
    run: Run[Plan],
    *,
    target: Annotated[float, Field(gt=0, le=1)] = 0.7,
    stabilisation_seconds: NonNegative = 300.0,
    tolerance: Share = 0.1,
    behavior: Behavior,
) -> None:
    """Simulate target-utilisation scaling, as Kubernetes' HorizontalPodAutoscaler does it."""
    offer_decisions(
        problem, run, track_target_utilisation(problem, run.budget, target, stabilisation_seconds, tolerance, behavior)
    )


def get_window_solver(name: str) -> WindowSolver:
    """Return the solver that the option `window` names."""
    solvers: dict[str, WindowSolver] = {
        "dp": dp.solve_horizon,
        "exact": _solve_window_by_milp,
        "tree": _solve_window_by_tree,
    }
    if name not in solvers:
        raise InputError(
            Fault(f"There is no window solver {name!r}.", key="window", remedy=suggest_name(name, solvers))
        )
    return solvers[name]


def _solve_window_by_milp(horizon: Horizon, budget: Budget) -> Route:
    from slaplan.formulations.scaling import milp

    try:
        return milp.solve_horizon(horizon, budget)
    except GraphTooLargeError:
        raise UnsupportedProblemError(WINDOW_TOO_LARGE.format("exact")) from None


def _solve_window_by_tree(horizon: Horizon, budget: Budget) -> Route:
    if tree.count_paths(horizon) > tree.MAX_PATHS:
        raise UnsupportedProblemError(WINDOW_TOO_LARGE.format("tree"))
    return tree.solve_horizon(horizon, budget)


def _build_forecast_source(
    problem: Scaling, run: Run[Plan], control: ControlOptions, hedge: float
) -> simulation.ForecastSource:
    if control.forecast == "perfect":
        run.add_note(f"{run.method} sees the true future in its window, so it is not an online method.")
        return simulation.build_perfect_source(problem, control.noise, hedge, run.budget.seed)
    if control.noise:
        message = f"The option noise={control.noise:g} does not apply to forecast={control.forecast}."
        raise InputError(Fault(message, key="noise", remedy="Add forecast=perfect, or remove noise."))
    season = problem.season_seconds / problem.cluster.step * simulation.count_intervals_per_step(problem)
    return simulation.build_forecaster_source(
        problem, Seasonal(season, corrected=control.forecast == "seasonal"), hedge
    )


def run_receding_horizon(
    problem: Scaling,
    run: Run[Plan],
    weights: Weights,
    forecast_source: simulation.ForecastSource,
    control: ControlOptions,
) -> None:
    """Simulate receding-horizon control with the objective `weights`, and offer its plan."""
    if problem.cluster.transition.overlap:
        max_share = 0.0 if weights.violations else problem.limits.max_violation_share
        decisions = stateless_control.simulate_forecast_tracking(problem, forecast_source, max_share, run.budget)
        offer_decisions(problem, run, decisions)
        return

    # As a generator, it leaves a plan even if it is interrupted while the graph is built.
    def generate_decisions() -> Iterator[tuple[int, Ints]]:
        lookahead = Lookahead(problem, weights, control.tail_seconds, run.budget)
        if not lookahead.is_full_pool:
            run.add_note(f"The pool is large, so {run.method} chooses among {len(lookahead.graph):,} configurations.")
        yield from simulation.simulate_closed_loop(
            problem, lookahead, forecast_source, get_window_solver(control.window), run.budget
        )

    offer_decisions(problem, run, generate_decisions())
    if (
        weights.penalty
        and problem.cluster.penalty
        and run.rejected
        and _exceeds_limit(problem, run.rejected[1], "violations")
    ):
        penalty = problem.cluster.penalty
        is_free = penalty <= problem.cluster.payback.max()
        run.add_note(
            f"{run.method} minimises cost, and with penalty_per_violation = {penalty:g}"
            + (", less any payback, violations are free. " if is_free else " it weighs violations against VM prices. ")
            + "For fewer violations, raise penalty_per_violation."
        )


def offer_decisions(problem: Scaling, run: Run[Plan], decisions: Iterator[tuple[int, Ints]]) -> None:
    """Offer the plan of a controller's decisions. If it is stopped, the partial plan is marked as cut off."""
    changes: list[tuple[int, Ints]] = []
    try:
        for change in decisions:
            changes.append(change)  # one by one, so that those before an interruption are kept
    except BaseException:
        last_change_seconds = changes[-1][0] * problem.cluster.step if changes else 0.0
        run.add_note(f"{run.method} stopped early: its plan makes no change after {last_change_seconds:,.10g} s.")
        partial_plan = Plan.from_changes(problem, changes)
        run.mark_cut_off(partial_plan)
        run.offer(partial_plan)
        raise
    evaluation = run.offer(Plan.from_changes(problem, changes))
    if any(_exceeds_limit(problem, evaluation, metric) for metric in problem.metric_limits):
        run.add_note(
            f"{run.method} ran to completion, but a controller does not enforce [limits]. "
            "Use the method auto, which does."
        )


def _exceeds_limit(problem: Scaling, evaluation: Evaluation, metric: str) -> bool:
    if metric not in problem.metric_limits or metric not in evaluation.metrics:
        return False
    return not is_within_limit(evaluation.metrics[metric], problem.metric_limits[metric])
