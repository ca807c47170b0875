"""The stage `linearization`, which solves an instance that has commitments at linearized prices."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.formulations.placement.price_factors import maximize_lowest_plane
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.problems.commitments.terms import LevelCut
from slaplan.problems.placement.commitments.linearization import (
    compute_max_factors,
    create_level_cut,
    linearize_prices,
    minimize_level_cut,
)
from slaplan.problems.placement.commitments.spend import compute_plan_spend, get_commitments
from slaplan.problems.placement.plan import Plan

Solve = Callable[[SearchState], None]

INITIAL_RADIUS = 0.2  # the most by which a factor changes in the first step; it doubles in each step
MIN_FACTOR_CHANGE = 0.002
MAX_LINEARIZATION_ERROR = 1e-3  # relative; above it, a plan's linearized cost is not its cost


@dataclass(eq=False)
class FactorSearch:
    """Maximizes the Lagrangian bound over constant price factors, by cutting planes in a trust region.

    Each step runs `solve` at linearized prices. Its plan is offered to the run, and bounds the Lagrangian from above.
    """

    state: SearchState
    solve: Solve
    cuts: list[LevelCut] = field(default_factory=list)
    _plans: list[Plan] = field(default_factory=list)
    # Each plan's Lagrangian is its intercept plus its (commitments,) slope times the factors.
    _intercepts: list[float] = field(default_factory=list)
    _slopes: list[Floats] = field(default_factory=list)

    def search_factors(self, factors: Floats, budget: Budget) -> Floats:
        """Run steps from the initial `factors`, and return the best ones."""
        params = self.state.params
        step_seconds = params.linearization_seconds_per_request * self.state.request_count
        step_count = params.linearization_steps
        if budget.iterations is None and budget.remaining < step_count * step_seconds:
            step_count = max(int(budget.remaining / step_seconds), 1)
        for step in range(step_count):
            self.solve_linearized(factors, budget.allocate_fraction(1 / (step_count - step)))
            if not self._plans or self.state.run.is_solved:
                break
            previous_factors = factors
            factors = self._maximize_model(factors, INITIAL_RADIUS * 2**step)
            if np.abs(factors - previous_factors).max() < MIN_FACTOR_CHANGE or budget.expired:
                break
        return factors

    def is_exact_at(self, factors: Floats) -> bool:
        """Return whether the best known plan at `factors` costs as much under the commitments as its Lagrangian."""
        if not self._plans or self.state.run.cost is None:
            return False
        return bool(self._evaluate_model(factors).min() >= self.state.run.cost * (1 - MAX_LINEARIZATION_ERROR))

    def solve_linearized(self, factors: Floats, budget: Budget) -> None:
        """Run `solve` at `factors`, from the best known plan."""
        state = self.state
        instance = state.instance
        outer_run = state.run
        commitments = get_commitments(instance)
        linearized = linearize_prices(instance, factors)
        run: Run[Plan] = Run(linearized, budget, outer_run.method, start_time=outer_run.start_time)
        if outer_run.plan is not None:
            self._record_plan(outer_run.plan)
        if self._plans:
            run.offer(self._plans[self._evaluate_model(factors).argmin()].with_instance(linearized))
        forwarded_plan = run.plan

        def forward_progress(source: Run[Plan]) -> None:
            nonlocal forwarded_plan
            stage = source.history[-1].stage
            if source.plan is not forwarded_plan:
                forwarded_plan = source.plan
                outer_run.offer(source.require_plan().with_instance(instance), wins_ties=True, stage=stage)
            if source.bound is not None:
                cut = create_level_cut(commitments, factors, source.bound)
                outer_run.prove(minimize_level_cut(commitments, cut), stage=stage)
            if source.infeasibility_causes:
                outer_run.report_infeasible(*source.infeasibility_causes)
            if outer_run.is_solved and not source.is_solved:
                raise TimeLimitExceeded

        params = replace(state.params, tie_breaking_min_seconds=0.0, tie_breaking_max_seconds=0.0)
        run.on_change = forward_progress
        with suppress(TimeLimitExceeded):
            run.prove(linearized.compute_lower_bound())
            self.solve(SearchState(linearized, run, params, write_log=state.write_log))
        self.cuts.append(create_level_cut(commitments, factors, run.bound or 0.0))
        if run.plan is not None:
            self._record_plan(run.plan.with_instance(instance))
        if run.rejected is not None:
            outer_run.rejected = (run.rejected[0].with_instance(instance), run.rejected[1])
        if run.cut_off and outer_run.plan is not None:
            outer_run.mark_cut_off(outer_run.plan)

    def _record_plan(self, plan: Plan) -> None:
        commitments = get_commitments(self.state.instance)
        spend = compute_plan_spend(plan)
        covered_cost = np.array([curve.list_cost for curve in spend.curves])
        self._plans.append(plan)
        self._intercepts.append(spend.list_cost - covered_cost.sum() + commitments.paid_hours @ commitments.min_level)
        self._slopes.append(covered_cost - commitments.min_level * commitments.horizon_hours)

    def _evaluate_model(self, factors: Floats) -> Floats:
        """Return each plan's Lagrangian at `factors`."""
        return np.array(self._intercepts) + np.array(self._slopes) @ factors

    def _maximize_model(self, centre: Floats, radius: float) -> Floats:
        """Return the factors within `radius` of `centre` at which the lowest Lagrangian of all plans is highest."""
        scale = max(map(abs, self._intercepts)) + np.abs(self._slopes).max() or 1.0
        lower = (centre - radius).clip(0)
        upper = np.minimum(centre + radius, compute_max_factors(get_commitments(self.state.instance)))
        factors = maximize_lowest_plane(
            np.array(self._intercepts) / scale, np.array(self._slopes) / scale, lower, upper
        )
        if factors is None:
            return centre
        gain = self._evaluate_model(factors).min() - self._evaluate_model(centre).min()
        return np.asarray(factors if gain > OPTIMALITY_GAP * scale else centre)
