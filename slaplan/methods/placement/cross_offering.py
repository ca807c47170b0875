"""The stages for instances with cross-offering features: plans from restrictions, and bounds from a relaxation."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.errors import HeuristicFailedError
from slaplan.heuristics.placement.construction import reverse_time
from slaplan.heuristics.placement.online.lifetime_aware import LifetimeAwarePolicy
from slaplan.heuristics.placement.online.simulation import simulate
from slaplan.heuristics.placement.restriction.instances import (
    Restriction,
    list_base_types,
    list_initial_base_types,
    split_count_limits,
)
from slaplan.methods.placement import conditions
from slaplan.methods.placement.flow_model import solve_flow_model
from slaplan.methods.placement.stages import Stage, run_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.problems.placement.feature_sets import CROSS_OFFERING_FEATURES
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import Feature
from slaplan.problems.placement.relaxation import relax_cross_offering_features

TYPE_NOISE = 0.15  # the deviation of the log-normal factors on the types' cost estimates
SAMPLING_FRACTION = 0.6  # of the stage's time; the rest is for all constructions on the best restriction
FIRST_PLAN_FRACTION = 0.5  # of the run's time, for those constructions if there is no plan yet
TRIALS_WITHOUT_TYPE_LIMIT = 2  # Other draws differ only in which member of a group has which zone.


def has_cross_offering_features(state: SearchState) -> bool:
    """Return whether the instance has a zone spread, a type limit or a quota over several offerings."""
    return bool(state.instance.features & CROSS_OFFERING_FEATURES)


def has_fleet_or_no_packed_snapshot(state: SearchState) -> bool:
    """Return whether a restriction can add anything to the stage `packing`."""
    return len(state.instance.initial_fleet) > 0 or conditions.has_time_axis_or_no_packed_plan(state)


def construct_on_restrictions(construction_stages: Sequence[Stage], state: SearchState, budget: Budget) -> None:
    """Search for the restriction with the cheapest quick plan, and run `construction_stages` on it."""
    rng = np.random.default_rng(budget.seed)
    restriction = _select_restriction(state, budget, rng)
    restricted = split_count_limits(restriction.build_instance(), None, rng)
    inner_budget = budget if state.run.best else state.run.budget.allocate_fraction(FIRST_PLAN_FRACTION)
    run = _create_inner_run(restricted, state, inner_budget, is_relaxation=False)
    run_stages(construction_stages, replace(state, instance=restricted, run=run, proof=None))


def solve_relaxed_flow(max_arcs: float, state: SearchState, budget: Budget) -> None:
    """Solve the flow model without the cross-offering features. Its plan is optimal if it happens to be valid."""
    relaxed = relax_cross_offering_features(state.instance)
    run = _create_inner_run(relaxed, state, budget, is_relaxation=True)
    solve_flow_model(relaxed, run, budget, max_arcs, lambda: state.run.cost)


def _select_restriction(state: SearchState, budget: Budget, rng: np.random.Generator) -> Restriction:
    """Run a local search that replaces one or all of the best restriction's types in each trial."""
    instance = state.instance
    initial_types = list_initial_base_types(instance)
    if conditions.is_large(state):
        return Restriction.draw(instance, initial_types, 0.0, rng, state.run.budget)
    sampling_budget = budget.allocate_fraction(SAMPLING_FRACTION)
    best: tuple[float, Restriction, list[int]] | None = None  # the cost, and the types in use
    for trial in range(state.params.restriction_trials):
        has_plan = best is not None and math.isfinite(best[0])
        has_choice = Feature.TYPE_LIMIT in instance.features or trial < TRIALS_WITHOUT_TYPE_LIMIT
        if has_plan and (sampling_budget.expired or state.run.is_solved or not has_choice):
            break
        preferred = initial_types if trial == 0 else []
        if trial > 1 and best is not None and best[2]:
            kept_count = len(best[2]) - 1 if trial % 4 else 0
            preferred = rng.permutation(best[2])[:kept_count].tolist()
        noise = (TYPE_NOISE if has_plan else 1.0) * rng.exponential() if trial > 1 else 0.0
        try:
            trial_budget = budget if has_plan else state.run.budget
            restriction = Restriction.draw(instance, preferred, noise, rng, trial_budget)
            cost, used_types = _construct_quickly(restriction, state, trial_budget, rng)
        except HeuristicFailedError as error:
            state.log_message(f"a restriction was not found: {error}")
            continue
        except TimeLimitExceeded:
            break
        if best is None or cost < best[0]:
            best = (cost, restriction, used_types)
    if best is None:
        raise HeuristicFailedError("no restriction was found")
    return best[1]


def _construct_quickly(
    restriction: Restriction, state: SearchState, budget: Budget, rng: np.random.Generator
) -> tuple[float, list[int]]:
    """Offer the lifetime-aware policy's plans, and return the lowest valid cost with that plan's base types."""
    restricted = restriction.build_instance()
    constructions: list[Callable[[], Plan]] = []
    split = split_count_limits(restricted, None, rng)
    if reverse_time.is_applicable(split):
        constructions.append(partial(reverse_time.construct_in_reverse_time, split, budget))
    if not constructions or len(restricted.initial_fleet) or Feature.COUNT_LIMITS in restricted.features:
        policy = LifetimeAwarePolicy(restricted.lifetime.allows_prelaunch)
        constructions.append(partial(simulate, restricted, policy, budget))
    outcomes: list[tuple[float, list[int]]] = [(math.inf, [])]
    for construct in constructions:
        with suppress(HeuristicFailedError):
            plan = construct().with_instance(state.instance)
            if (evaluation := state.offer_constructed(plan)).valid:
                outcomes.append((evaluation.cost or 0.0, list_base_types(state.instance, plan.vm_type)))
    return min(outcomes)


def _create_inner_run(instance: Instance, state: SearchState, budget: Budget, is_relaxation: bool) -> Run[Plan]:
    """Return a run on `instance` that offers its plans to `state.run`. Only a relaxation passes on its proofs."""
    outer_run = state.run
    forwarded_plan = None

    def forward_progress(run: Run[Plan]) -> None:
        nonlocal forwarded_plan
        if run.plan is not None and run.plan is not forwarded_plan:
            forwarded_plan = run.plan
            outer_run.offer(run.plan.with_instance(state.instance))
        if is_relaxation:
            outer_run.prove(run.bound)
            if run.infeasibility_causes:
                outer_run.report_infeasible(*run.infeasibility_causes)

    return Run(instance, budget, outer_run.method, forward_progress, outer_run.start_time)
