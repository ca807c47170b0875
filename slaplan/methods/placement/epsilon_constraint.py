"""The epsilon-constraint method: the least cost for each number of violations or moves, from a run for each limit.

The runs share their results. A plan is valid under every limit that it satisfies, and a bound holds under every
limit below its own.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.problem import OPTIMALITY_GAP, TOLERANCE, Evaluation, compute_gap
from slaplan.formulations.placement.price_factors import compute_shadow_factors
from slaplan.methods.placement import conditions, schedule
from slaplan.methods.placement.constructions import compute_mean_vm_cost
from slaplan.methods.placement.linearization import FactorSearch
from slaplan.methods.placement.params import SearchParams
from slaplan.methods.placement.stages import run_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.placement.tie_breaking import minimize_moves
from slaplan.methods.run import Run
from slaplan.problems.placement.bounds import compute_unavoidable_boot_penalties
from slaplan.problems.placement.commitments.linearization import compute_max_factors, estimate_factors
from slaplan.problems.placement.commitments.spend import compute_plan_curves, get_commitments
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import Feature

FIRST_RUN_FRACTION = 0.25  # of the time, for the cheapest plan
NO_MOVE_RUN_FRACTION = 0.05
SURCHARGE_RUN_COUNT = 5
SURCHARGE_RUN_FRACTION = 0.15  # of the remaining time, for each of those runs
EXCESS_SPEND_RATIO = 1.2  # to an owned level; above it, a run is unlikely to lower the spend to that level
PARAMS = SearchParams(skip=("fleet-retention", "packing"))  # each may take most of a run's short time

Metric = Literal["violations", "moves"]


class FrontPoint(NamedTuple):
    """A valid plan and its evaluation."""

    plan: Plan
    evaluation: Evaluation

    @property
    def cost(self) -> float:
        """The plan's cost."""
        return self.evaluation.cost or 0.0


class _RunBound(NamedTuple):
    """A bound on the cost plus `surcharge` times the metric, for plans whose metric is at most `limit`."""

    limit: float
    surcharge: float
    value: float


@dataclass(eq=False)
class EpsilonConstraintSearch:
    """The search for the Pareto front of cost and `metric`. A `limit` of infinity or None means no limit."""

    instance: Instance
    budget: Budget
    metric: Metric
    on_change: Callable[[Run[Plan]], None] | None = None
    start_time: float = field(default_factory=time.monotonic)
    points: dict[int, FrontPoint] = field(default_factory=dict)  # by ascending metric; none is dominated
    min_count: int = 0  # no plan has a lower metric
    infeasibility_causes: tuple[str, ...] = ()  # these prove that there is no plan under any limit
    _bounds: list[_RunBound] = field(default_factory=list)

    def get_best_point(self, limit: float) -> FrontPoint | None:
        """Return the cheapest known plan whose metric is at most `limit`."""
        return next((self.points[count] for count in reversed(self.points) if count <= limit), None)

    def get_bound(self, limit: float) -> float:
        """Return a lower bound on the cost of plans whose metric is at most `limit`."""
        values = [
            bound.value - bound.surcharge * limit if bound.surcharge else bound.value  # 0 * inf is NaN
            for bound in self._bounds
            if limit <= bound.limit
        ]
        best = self.get_best_point(limit)
        return min(max(values, default=0.0), math.inf if best is None else best.cost)

    def is_solved(self, limit: float) -> bool:
        """Return whether there is a proof of optimality or of infeasibility under `limit`."""
        if limit < self.min_count:
            return True
        best = self.get_best_point(limit)
        return best is not None and (compute_gap(best.cost, self.get_bound(limit)) or 0.0) <= OPTIMALITY_GAP

    @property
    def is_complete(self) -> bool:
        """Whether it is proven that `points` is the whole front."""
        if not self.points:
            return bool(self.infeasibility_causes)
        return all(map(self.is_solved, [*(count - 1 for count in self.points), self._max_limit]))

    @property
    def _scenario_limit(self) -> int | None:
        budgets = self.instance.budgets
        return budgets.max_moves if self.metric == "moves" else budgets.max_violations

    @property
    def _max_limit(self) -> float:
        return math.inf if self._scenario_limit is None else self._scenario_limit

    def _limit_instance(self, limit: int | None, surcharge: float = 0.0) -> Instance:
        instance = self.instance
        if instance.commitments is not None:
            instance = replace(instance, search_factors=self._search_factors)
        if self.metric == "moves":
            return instance.with_move_limit(limit, surcharge)
        return instance.with_violation_limit(limit, surcharge)

    def explore_front(self, limit_count: int) -> None:
        """Find the front with up to `limit_count` limits in each pass, then remove the moves that save nothing."""
        self._explore_limits(limit_count)
        seconds = PARAMS.tie_breaking_min_seconds / max(len(self.points), 1)
        for count, point in list(self.points.items()):
            limited = self._limit_instance(count)
            run = Run(limited, self.budget, "front")
            run.prove(self.get_bound(count))
            run.offer(point.plan.with_instance(limited))
            minimize_moves(SearchState(limited, run, PARAMS), seconds)
            if run.best and self.metric == "moves":
                self._record_plan(0.0, *run.best)
            elif run.best and run.best[1].metrics[self.metric] == count:
                # The removal of moves may also lower the cost, so that the point dominates others.
                self._add_point(count, FrontPoint(run.best[0].with_instance(self.instance), run.best[1]))

    def _explore_limits(self, limit_count: int) -> None:
        """Share the time among `limit_count` limits. A run that ends with a proof leaves its time to the others."""
        self.infeasibility_causes = self.instance.find_infeasibility_causes()
        if self.metric == "violations":
            self.min_count = compute_unavoidable_boot_penalties(self.instance)[1]
        if self.infeasibility_causes:
            return
        scenario_limit = self._scenario_limit
        are_all_proven = self._solve_with_limit(scenario_limit, FIRST_RUN_FRACTION)
        if not self.points and not self.infeasibility_causes and self.budget.iterations is None:
            self._solve_with_limit(scenario_limit, 1)
        if not self.points:
            return
        if self.metric == "moves" and not self.is_solved(0):
            self._solve_with_limit(0, NO_MOVE_RUN_FRACTION)
        if not are_all_proven:
            self._solve_with_surcharges()
        tried_limits: set[int] = set()
        while not (self.is_complete or self.budget.expired):
            open_limits = self._select_limits(limit_count, tried_limits) or self._select_limits(limit_count, set())
            limits: list[int | None] = [*open_limits] or [scenario_limit]
            for index, limit in enumerate(limits):
                if not (self.budget.expired or self.is_solved(self._max_limit if limit is None else limit)):
                    are_all_proven &= self._solve_with_limit(limit, 1 / (len(limits) - index))
            tried_limits.update(limit for limit in limits if limit is not None)
            if not are_all_proven and self.budget.iterations is not None:
                return

    def _solve_with_surcharges(self) -> None:
        """Apply the weighted-sum method. Policies and constructions ignore a limit, but respond to a cost."""
        surcharge = PARAMS.violation_surcharge * compute_mean_vm_cost(*self.points[max(self.points)])
        if self.metric == "moves" and len(self.points) > 1:
            surcharge = self._select_surcharge()
        for _ in range(SURCHARGE_RUN_COUNT):
            if max(self.points) == self.min_count or self.budget.expired:
                return
            self._solve_with_limit(self._scenario_limit, SURCHARGE_RUN_FRACTION, surcharge)
            if len(self.points) == 1:
                return
            surcharge = self._select_surcharge()

    def _select_surcharge(self) -> float:
        """Return the surcharge at which the two points around the largest unexplored rectangle have equal cost."""
        count_steps = np.diff(list(self.points))
        cost_steps = -np.diff([point.cost for point in self.points.values()])
        largest = (count_steps * cost_steps).argmax()
        return float(cost_steps[largest] / count_steps[largest])

    def _select_limits(self, limit_count: int, excluded: set[int]) -> list[int]:
        """Return unsolved limits in descending order: the lowest, and others evenly spread over the known front."""
        candidates = range(self.min_count, max(self.points))
        limits = [limit for limit in candidates if limit not in excluded and not self.is_solved(limit)]
        if len(limits) > limit_count:
            reachable = [limit for limit in limits if limit >= min(self.points) - 1] or limits
            indices = np.linspace(0, len(reachable) - 1, limit_count, endpoint=False).astype(int)
            limits = [limits[0], *(reachable[index] for index in indices[1:])]
        return sorted(set(limits), reverse=True)

    def _solve_with_limit(self, limit: int | None, time_fraction: float, surcharge: float = 0.0) -> bool:
        """Run the stages under `limit` and `surcharge`, and return whether they end with a proof."""
        instance = self._limit_instance(limit, surcharge)
        numeric_limit = math.inf if limit is None else limit
        name = "the cheapest plan" if limit is None else f"at most {limit:,} {self.metric}"
        run = _ParetoRecordingRun(
            instance,
            self.budget.allocate_fraction(time_fraction),
            f"surcharged {self.metric}" if surcharge else name,
            self.on_change,
            self.start_time,
            record_plan=partial(self._record_plan, surcharge),
        )
        try:
            if not self._is_linearized(instance):
                run.prove(instance.compute_lower_bound())
            run.prove(self.get_bound(numeric_limit))
            with suppress(TimeLimitExceeded):
                params = SearchParams() if self.metric == "moves" else PARAMS
                self._run_stages(SearchState(instance, run, params), numeric_limit, surcharge)
        finally:  # Ctrl-C keeps the bound
            if run.bound is not None:
                # A solver's tolerance on a surcharged bound can be a large part of the cost without surcharge.
                value = run.bound * (1 - OPTIMALITY_GAP) if surcharge else run.bound
                self._bounds.append(_RunBound(numeric_limit, surcharge, value))
        if run.infeasibility_causes and not self.points:
            self.infeasibility_causes = run.infeasibility_causes
        elif run.infeasibility_causes and limit is not None:
            self.min_count = max(self.min_count, limit + 1)
        return run.is_solved

    def _run_stages(self, state: SearchState, limit: float, surcharge: float) -> None:
        """Run the stages of `auto` from the best known plan, without those that would only repeat the first run's."""
        if valid_counts := [count for count in self.points if count <= limit]:
            best_count = min(valid_counts, key=lambda count: self.points[count].cost + surcharge * count)
            state.run.offer(self.points[best_count].plan.with_instance(state.instance))
        if self._is_linearized(state.instance):
            solve = partial(self._run_stages, limit=-1, surcharge=surcharge)  # It has the initial plan already.
            FactorSearch(state, solve).solve_linearized(self._select_factors(state.run.plan), state.run.budget)
            return
        if Feature.BACKUPS in state.instance.features:
            schedule.run_survival_stages(state, schedule.list_decomposed_stages(state.params))
            return
        is_first_run = not self._bounds
        is_small = conditions.is_small_enough_for_quick_flow(state)
        if is_first_run or surcharge or self.metric == "moves":
            schedule.construct_plans(state)
        # A proof that ends by the clock is not reproducible, so under an iteration limit a large instance gets none.
        if is_first_run and (is_small or self.budget.iterations is None):
            run_stages(schedule.list_decomposed_stages(PARAMS), state)
        elif is_small or self.is_solved(self._max_limit):
            run_stages(schedule.list_hybrid_stages(state.params), state)
        else:
            run_stages(schedule.list_search_stages(state.params), state)

    def _is_linearized(self, instance: Instance) -> bool:
        """Return whether a run takes fixed price factors, because a search for them would use up its short time."""
        is_large_snapshot = instance.is_snapshot and len(instance.request_arrays) > PARAMS.quick_flow_max_segments
        return instance.commitments is not None and is_large_snapshot and bool(self._bounds)

    def _select_factors(self, plan: Plan | None) -> Floats:
        """Return the shadow prices, except for the commitments whose owned level `plan` exceeds by far."""
        commitments = get_commitments(self.instance)
        if plan is None:
            return self._search_factors
        spend = np.array([curve.list_cost for curve in compute_plan_curves(plan)]) / commitments.horizon_hours
        is_exceeded = spend > EXCESS_SPEND_RATIO * commitments.min_level
        return np.where(is_exceeded, compute_max_factors(commitments), self._search_factors)

    @cached_property
    def _search_factors(self) -> Floats:
        reduced = self.instance.without_dominated_types
        return compute_shadow_factors(reduced) if reduced.is_snapshot else estimate_factors(reduced)

    def _record_plan(self, surcharge: float, plan: Plan, evaluation: Evaluation) -> None:
        """Add a plan to `points` unless it is dominated. Its one fault may be that it exceeds its own run's limit."""
        if evaluation.cost is None or len(evaluation.faults) > 1:
            return
        count = int(evaluation.metrics[self.metric])
        incumbent = self.get_best_point(count)
        if incumbent and incumbent.cost < (evaluation.cost - surcharge * count) * (1 - OPTIMALITY_GAP):
            return
        plan = plan.with_instance(self.instance)
        candidate = FrontPoint(plan, self.instance.evaluate(plan))
        if not candidate.evaluation.valid or (incumbent and incumbent.cost < candidate.cost):
            return
        self._add_point(count, candidate)

    def _add_point(self, count: int, candidate: FrontPoint) -> None:
        """Set the point at `count`, and remove the points that are dominated."""
        nondominated = {}
        min_cost = math.inf
        for point_count, point in sorted((self.points | {count: candidate}).items()):
            if point.cost < min_cost * (1 - TOLERANCE):
                nondominated[point_count] = point
                min_cost = point.cost
        self.points = nondominated


@dataclass(eq=False)
class _ParetoRecordingRun(Run[Plan]):
    """A run that passes every offered plan to `record_plan`, whether or not it is valid or an improvement."""

    record_plan: Callable[[Plan, Evaluation], None] = field(kw_only=True)

    def offer(self, plan: Plan, wins_ties: bool = False, *, stage: str | None = None) -> Evaluation:
        evaluation = super().offer(plan, wins_ties, stage=stage)
        self.record_plan(plan, evaluation)
        return evaluation
