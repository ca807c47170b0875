"""The stages for contracts whose sizes vary over time, which treat each contract as one vector."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slaplan.core.budget import Budget
from slaplan.heuristics.placement.profiles.bins import construct_packing
from slaplan.heuristics.placement.profiles.search import FleetAnnealer, Packing
from slaplan.methods.placement.dual_bounds import poll_proof
from slaplan.methods.placement.state import SearchState
from slaplan.problems.commitments.terms import LevelCut
from slaplan.problems.placement.commitments.linearization import (
    compute_marginal_factors,
    create_level_cut,
    linearize_prices,
    minimize_level_cut,
)
from slaplan.problems.placement.commitments.spend import get_commitments
from slaplan.problems.placement.contract_vectors import ContractVectors
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

ITERATIONS_PER_SUBPROBLEM = 300  # The local search runs about this many iterations in the time of one subproblem.
MAX_EVALUATION_FRACTION = 0.1  # of the search's time


def pack_profiles(state: SearchState, budget: Budget) -> None:
    """Build a plan without moves by greedy vector packing, unless some contract fits no single type."""
    vectors = ContractVectors.from_restriction(state.instance)
    if not vectors.fits.any(axis=1).all():
        return
    vectors = replace(vectors, launch_cost=vectors.launch_cost + state.instance.types.peak_fee)
    annealer = FleetAnnealer(vectors, construct_packing(vectors, budget), budget.seed)
    evaluation = state.offer_constructed(build_plan(state.instance, annealer.best))
    if evaluation.valid:
        state.profile_search = annealer
        state.profile_cost = evaluation.cost


def search_profiles(state: SearchState, budget: Budget) -> None:
    """Improve the packing of `pack_profiles`, with one cooling cycle over the time or the iterations of `budget`."""
    annealer = state.profile_search
    assert annealer is not None
    total_seconds = budget.remaining
    offered = annealer.best
    next_offer_time = 0.0
    subproblem_count = 0
    while True:
        if budget.iterations is None:
            progress = 1 - budget.remaining / total_seconds if total_seconds else 1.0
        else:
            progress = (subproblem_count + 1) * ITERATIONS_PER_SUBPROBLEM / (budget.iterations + 1)
        poll_proof(state)
        is_finished = progress >= 1 or budget.expired or state.run.is_solved or state.is_finished
        start_time = time.monotonic()
        if annealer.best is not offered and (is_finished or start_time >= next_offer_time):
            offered = annealer.best
            state.offer_constructed(build_plan(state.instance, offered))
            if budget.iterations is None:
                next_offer_time = start_time + (time.monotonic() - start_time) / MAX_EVALUATION_FRACTION
        if is_finished:
            return
        annealer.anneal_subproblem(progress, budget)
        subproblem_count += 1


def prove_profile_bound(state: SearchState, budget: Budget) -> None:
    """Raise the bound with the relaxations in which a contract that cannot move is one vector."""
    from slaplan.formulations.placement.profile_bound import compute_profile_bounds  # HiGHS is slow to import

    commitments = state.instance.commitments
    if commitments is None:
        compute_profile_bounds(state.instance, budget, state.run.prove)
    elif state.run.plan is not None:
        compute_profile_cuts(
            state.run.plan.with_instance(state.instance),
            budget,
            lambda cut: state.run.prove(minimize_level_cut(commitments, cut)),
        )


def compute_profile_cuts(plan: Plan, budget: Budget, on_cut: Callable[[LevelCut], object]) -> None:
    """Report the bounds of `prove_profile_bound` at the price factors of a `plan` whose instance has commitments."""
    from slaplan.formulations.placement.profile_bound import compute_profile_bounds  # HiGHS is slow to import

    commitments = get_commitments(plan.instance)
    factors = compute_marginal_factors(plan)
    linearized = linearize_prices(plan.instance, factors)
    compute_profile_bounds(linearized, budget, lambda bound: on_cut(create_level_cut(commitments, factors, bound)))


def build_plan(instance: Instance, packing: Packing) -> Plan:
    """Return the plan that keeps each contract on its bin."""
    requests = instance.request_arrays
    contract = np.cumsum(~requests.continues) - 1
    segments = Segments.from_requests(requests)
    return VmSequenceAssignment(segments, packing.bin_index[contract], packing.bins.type).to_plan(instance)
