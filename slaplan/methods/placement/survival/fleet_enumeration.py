"""The stage `fleet-enumeration`: logic-based Benders decomposition over the fleets of a small snapshot."""

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.formulations.placement.fleet_assignment import solve_assignment
from slaplan.formulations.placement.surviving_fleet import SurvivingFleetModel
from slaplan.methods.placement.state import SearchState
from slaplan.methods.placement.survival.backups import offer_with_fewest_moves
from slaplan.problems.placement.bounds import compute_cost_granularity, round_up_bound
from slaplan.problems.placement.primitives import FailureScope
from slaplan.problems.placement.survival.fleet import FixedFleet

BOUND_GAP = 1e-7
MAX_FLEETS = 200  # under an iteration limit


def prove_fleet_bound(model: SurvivingFleetModel, state: SearchState, budget: Budget) -> Ints | None:
    """Report the bound of `model`, or its infeasibility, and return the (types,) counts of its best fleet."""
    run = state.run
    max_cost = np.inf if run.cost is None else run.cost
    result, counts = model.solve_counts(budget, BOUND_GAP, max_cost=max_cost)
    if result.bound is not None:
        run.prove(round_up_bound(min(result.bound, max_cost), compute_cost_granularity(state.instance)))
    if result.status == "infeasible" and run.cost is None:
        rule = f'rules.survive = "{state.instance.failure_scope.value}"'
        run.report_infeasible(f"under {rule}, no fleet within the limits holds the tenants and their backups")
    return counts


def enumerate_fleets(model: SurvivingFleetModel, state: SearchState, budget: Budget) -> None:
    """Test the cheapest fleet that is left, and exclude it from `model`, until one holds the tenants and backups."""
    instance = state.instance
    tested_count = 0
    while budget.iterations is None or tested_count < MAX_FLEETS:
        tested_count += 1
        budget.check()
        counts = prove_fleet_bound(model, state, budget)
        if counts is None or state.run.is_solved:
            return
        fleet = FixedFleet.from_counts(instance, counts)
        result, plan = solve_assignment(fleet, budget)
        if plan is not None:
            state.log_if_invalid(offer_with_fewest_moves(state.run, plan))
        if result.status != "infeasible":
            return
        label = np.arange(len(counts))
        has_zone_choice = instance.failure_scope is FailureScope.VM and instance.spread.zone_count > 1
        if has_zone_choice and solve_assignment(fleet, budget, ignores_zones=True)[0].status == "infeasible":
            label = instance.types.base_type
        model.exclude_fleet(counts, label)
