"""The stages that build a plan from nothing."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.core.problem import Evaluation
from slaplan.heuristics.placement.construction import fleet_completion
from slaplan.heuristics.placement.construction.reverse_time import construct_in_reverse_time
from slaplan.heuristics.placement.construction.type_selection import select_cheapest_types
from slaplan.heuristics.placement.construction.vectorized_packing import construct_vectorized_packing
from slaplan.heuristics.placement.online import paper
from slaplan.heuristics.placement.online.lifetime_aware import LifetimeAwarePolicy
from slaplan.heuristics.placement.online.simulation import Policy, simulate
from slaplan.methods.placement.state import SearchState
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment


def retain_fleet(state: SearchState, budget: Budget) -> None:
    """Keep the VMs of the initial fleet, except for those that are worth vacating."""
    for plan in fleet_completion.construct_retention_plans(state.instance, budget):
        state.offer_constructed(plan)


def assign_vm_per_tenant(state: SearchState, budget: Budget) -> None:
    """Offer the fallback plan, which takes almost no time to build."""
    state.fallback_plan = build_vm_per_tenant_plan(state.instance)
    state.offer_constructed(state.fallback_plan)


def pack_vectorized(state: SearchState, budget: Budget) -> None:
    """Pack contracts with similar start and end times together, with array operations only."""
    plan = construct_vectorized_packing(state.instance, budget).to_plan(state.instance)
    state.has_packed_plan = state.offer_constructed(plan).valid


def simulate_in_reverse_time(state: SearchState, budget: Budget) -> None:
    """Run the lifetime-aware policy backwards in time."""
    state.offer_constructed(construct_in_reverse_time(state.instance, budget))


def simulate_policies(state: SearchState, budget: Budget) -> None:
    """Run the lifetime-aware policy and then the paper's."""
    _simulate_each(state, budget, [LifetimeAwarePolicy(state.instance.lifetime.allows_prelaunch)])
    simulate_paper_policies(state, budget)


def simulate_paper_policies(state: SearchState, budget: Budget) -> None:
    """Run the paper's policies, with mixed editions on a VM, starting with the one that is usually best."""
    _simulate_each(
        state, budget, [paper.ReschedulePolicy(), paper.place_best_fit, paper.ReservePolicy(), paper.place_dedicated]
    )


def simulate_with_violation_surcharge(state: SearchState, budget: Budget) -> None:
    """Run the lifetime-aware policy in both directions with a high price on violations.

    The policy ignores a limit on violations, but it avoids expensive ones.
    """
    instance = state.instance
    assert state.run.rejected is not None
    surcharge = state.params.violation_surcharge * compute_mean_vm_cost(*state.run.rejected)
    surcharged = instance.with_violation_limit(instance.budgets.max_violations, surcharge)
    _try_construction(state, lambda: construct_in_reverse_time(surcharged, budget).with_instance(instance))
    policy = LifetimeAwarePolicy(protect=True)
    _try_construction(state, lambda: simulate(surcharged, policy, budget).with_instance(instance))


def compute_mean_vm_cost(plan: Plan, evaluation: Evaluation) -> float:
    """Return the plan's cost for each VM. A plan that costs nothing counts as costing 1."""
    return (evaluation.cost or 1.0) / len(plan.launch)


def build_vm_per_tenant_plan(instance: Instance) -> Plan:
    """Leave each contract on its VM of the initial fleet, or place it alone on the cheapest type that fits."""
    requests = instance.request_arrays
    first_requests = np.flatnonzero(~requests.continues)  # (contracts,)
    vm_type = select_cheapest_types(instance, np.logical_and.reduceat(instance.fits, first_requests))
    initial_vm = requests.initial_vm_index[first_requests]
    new_vm = len(instance.initial_fleet) + np.arange(len(first_requests))
    contract_vm = np.where(initial_vm >= 0, initial_vm, new_vm)
    request_vm = contract_vm[np.cumsum(~requests.continues) - 1]
    types = np.append(instance.initial_fleet.type, vm_type)
    return VmSequenceAssignment(Segments.from_requests(requests), request_vm, types).to_plan(instance)


def _simulate_each(state: SearchState, budget: Budget, policies: Iterable[Policy]) -> None:
    for policy in policies:
        _try_construction(state, partial(simulate, state.instance, policy, budget))


def _try_construction(state: SearchState, construct: Callable[[], Plan]) -> None:
    """Offer the plan from `construct`, or log its failure, so that the stage's other constructions still run."""
    try:
        state.offer_constructed(construct())
    except HeuristicFailedError as error:
        state.log_message(f"a construction found no plan: {error}")
