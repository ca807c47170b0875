"""The stage `failure-search`, which packs tenants and backups into the fleets that an integer programme proposes."""

import itertools

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.formulations.placement.surviving_fleet import SurvivingFleetModel
from slaplan.heuristics.placement.survival.failure_search import FailureSearch
from slaplan.methods.placement.state import SearchState
from slaplan.problems.placement.cost_attribution import compute_commitment_cost, compute_rent
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import FailureScope

FIRST_MARGIN = 0.02  # of the demand
MIN_MARGIN = 0.002
MODEL_GAP = 0.003
MODEL_FRACTION = 0.15  # of the remaining time, for one proposal
COST_STEP = 1e-4  # the least relative difference between the costs of two proposals
STEPS_PER_REQUEST = 4  # in one round
MIN_ROUND_STEPS = 100
MAX_STALLED_ROUNDS = 2
PROGRESS_RATIO = 0.9  # A round that leaves more of the lowest overload so far has stalled.
MAX_CELLS = 100_000  # failures times VMs; the time of a step is proportional to it
MAX_PAIRS = 50_000_000  # requests times VMs; the memory is proportional to it
MAX_PASSES = 4  # under an iteration limit, and before an exact model
MAX_PASS_PROPOSALS = 8


def search_fleets(model: SurvivingFleetModel, is_last_stage: bool, state: SearchState, budget: Budget) -> None:
    """Search in passes, each of which allows twice the steps of the one before."""
    rng = np.random.default_rng(budget.seed)
    passes = itertools.count() if is_last_stage and budget.iterations is None else range(MAX_PASSES)
    for index in passes:
        if not _run_pass(model, state, budget, rng, effort=2**index):
            return


def _run_pass(
    model: SurvivingFleetModel, state: SearchState, budget: Budget, rng: np.random.Generator, effort: int
) -> bool:
    """Halve the margin after a success, and ask for a costlier fleet after a failure. Return whether any was tried."""
    run = state.run
    margin = FIRST_MARGIN
    min_cost = 0.0
    has_tried = False
    for _ in range(MAX_PASS_PROPOSALS):
        budget.check()
        if run.is_solved:
            return False
        max_cost = np.inf if run.cost is None else run.cost * (1 - COST_STEP)
        model_budget = budget if budget.iterations is not None else budget.allocate_fraction(MODEL_FRACTION)
        counts = model.solve_counts(model_budget, MODEL_GAP, margin, min_cost, max_cost)[1]
        if counts is None or _compute_fleet_cost(state.instance, counts) > max_cost:
            if not margin or (min_cost and margin < FIRST_MARGIN):
                break
            margin = margin / 2 if margin > MIN_MARGIN and not min_cost else 0.0
            continue
        if counts.sum() * _count_failures(state, counts) > MAX_CELLS or counts.sum() * state.request_count > MAX_PAIRS:
            return False
        has_tried = True
        if _pack_fleet(state, counts, budget, rng, effort):
            margin = margin / 2 if margin > MIN_MARGIN else 0.0
            min_cost = 0.0
        else:
            min_cost = float(counts @ (model.min_vm_cost + state.instance.types.setup_cost)) * (1 + COST_STEP)
            margin *= 2
    return has_tried


def _compute_fleet_cost(instance: Instance, counts: Ints) -> float:
    vm_type = np.repeat(np.arange(len(counts)), counts)
    return compute_rent(instance, vm_type) + compute_commitment_cost(instance, vm_type)


def _count_failures(state: SearchState, counts: Ints) -> int:
    instance = state.instance
    return instance.spread.zone_count if instance.failure_scope is FailureScope.ZONE else int(counts.sum())


def _pack_fleet(state: SearchState, counts: Ints, budget: Budget, rng: np.random.Generator, effort: int) -> bool:
    """Search until the overload stops falling, and return whether the result is the run's new best plan."""
    try:
        search = FailureSearch(state.instance, counts, rng, budget)
    except HeuristicFailedError:
        return False
    step_count = effort * max(STEPS_PER_REQUEST * state.request_count, MIN_ROUND_STEPS)
    min_overload = np.inf
    stalled_count = 0
    while not search.run_steps(step_count, budget):
        budget.check()
        overload = search.compute_overload()
        stalled_count += overload > PROGRESS_RATIO * min_overload
        min_overload = min(min_overload, overload)
        if stalled_count >= MAX_STALLED_ROUNDS:
            state.log_message(f"a fleet of {counts.sum():,} VMs keeps an overload of {min_overload:.3g} mean sizes")
            return False
    plan = search.build_plan()
    state.offer_constructed(plan)
    return state.run.plan is plan
