"""Placement's functions for choosing commitment levels over several futures."""

from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.formulations.placement.price_factors import compute_shadow_factors
from slaplan.methods.commitment_hooks import CommitmentHooks
from slaplan.methods.placement import conditions, profiles, time_windows
from slaplan.methods.placement.linearization import FactorSearch
from slaplan.methods.placement.params import DEFAULT_PARAMS
from slaplan.methods.placement.schedule import list_decomposed_stages, run_schedule
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.problems.commitments.terms import LevelCut, PlanSpend, SpendCurve
from slaplan.problems.placement import Placement
from slaplan.problems.placement.bounds import compute_min_rates
from slaplan.problems.placement.commitments.bounds import SliceRates, list_factor_vectors
from slaplan.problems.placement.commitments.linearization import estimate_factors, linearize_prices
from slaplan.problems.placement.commitments.spend import compute_plan_spend, get_commitments
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import Feature

FACTOR_STEP = 0.01  # relative, for a difference quotient
MAX_GRID_SIZE = 65  # vectors of price factors
LEVEL_SCALES = (0.8, 0.95, 1.0, 1.05, 1.25)  # times the fixed levels; each gives one cut


def compute_spend(problem: Placement, plan: Plan) -> PlanSpend:
    """Return the list cost and the curves of a valid `plan`."""
    return compute_plan_spend(problem._adopt_plan(plan))


def estimate_spend(problem: Placement) -> PlanSpend:
    """Return the spend if each slice's load is covered by the cheapest VMs at the discounted prices."""
    instance = problem.instance
    commitments = get_commitments(instance)
    hours_per_tick = instance.clock.hours_per_tick
    hours = instance.timeline.length * hours_per_tick
    factors = 1 - commitments.discount
    rate = compute_min_rates(linearize_prices(instance, factors).without_dominated_types) / hours_per_tick
    curves = []
    for index, factor in enumerate(factors):
        # The derivative of the rate by a commitment's factor is its spend.
        lower_factors = np.where(np.arange(len(factors)) == index, factor * (1 - FACTOR_STEP), factors)
        lower_rate = compute_min_rates(linearize_prices(instance, lower_factors).without_dominated_types)
        spend = ((rate - lower_rate / hours_per_tick) / (factor * FACTOR_STEP)).clip(0)
        curves.append(SpendCurve.from_periods(spend, hours))
    discounts = commitments.discount @ [curve.list_cost for curve in curves]
    return PlanSpend(float(rate @ hours + discounts), tuple(curves))


def compute_level_cuts(problem: Placement, plan: Plan, budget: Budget) -> list[LevelCut]:
    """Return lower bounds that hold at all levels, and that are highest at and near the problem's fixed levels."""
    instance = problem.instance.without_dominated_types
    commitments = get_commitments(instance)
    levels = commitments.min_level
    slice_rates = SliceRates.from_factors(instance, _list_factor_grid(instance))
    cuts = [slice_rates.select_dual(levels * scale).create_cut() for scale in LEVEL_SCALES]
    plan = problem._adopt_plan(plan)
    run: Run[Plan] = Run(instance, budget, "cuts")
    state = SearchState(instance, run, DEFAULT_PARAMS)
    if instance.is_snapshot or Feature.BACKUPS in instance.features:
        run.offer(plan.with_instance(instance))
        solve = partial(run_schedule, improvement_stages=list_decomposed_stages(DEFAULT_PARAMS))
        search = FactorSearch(state, solve)
        search.search_factors(
            compute_shadow_factors(instance) if instance.is_snapshot else estimate_factors(instance), budget
        )
        return cuts + search.cuts
    if conditions.has_size_profiles(state) and conditions.has_immovable_requests(state):
        with suppress(TimeLimitExceeded):
            profiles.compute_profile_cuts(plan, budget, cuts.append)
    elif instance.uses_only(time_windows.SUPPORTED_FEATURES):
        raised_duals = list(time_windows.raise_dual(instance, slice_rates.select_dual(levels), budget))
        cuts += [dual.create_cut() for dual in raised_duals[-1:]]
    return cuts


def _list_factor_grid(instance: Instance) -> Floats:
    """Return vectors of factors that vary independently, unless there are too many commitments for a grid."""
    commitments = get_commitments(instance)
    value_count = int(MAX_GRID_SIZE ** (1 / len(commitments)))
    if len(commitments) == 1 or value_count < 2:
        return list_factor_vectors(instance)
    return np.array(list(product(np.linspace(0, 1, value_count), repeat=len(commitments))))


COMMITMENT_HOOKS = CommitmentHooks[Placement, Plan](
    get_commitments=lambda problem: problem.instance.commitments,
    list_prices=lambda problem: problem.instance.types.price,
    with_levels=Placement._with_levels,
    compute_spend=compute_spend,
    estimate_spend=estimate_spend,
    compute_level_cuts=compute_level_cuts,
)
