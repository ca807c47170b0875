"""Lower bounds that use the fact that a VM of the initial fleet stops only after all its tenants have left."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats, Ints, concatenate_ranges, mark_run_starts, sort_by_group_and_time
from slaplan.core.problem import CANCELLATION_MARGIN
from slaplan.problems.placement.primitives import NO_VM
from slaplan.problems.placement.surrogate_constraints import PRICE_ALLOCATION, SurrogateConstraint

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

MULTIPLIER_FRACTIONS = np.linspace(0, 1, 21)  # of the highest multiplier that leaves all reduced costs non-negative


def compute_move_budget_bound(instance: Instance) -> float:
    """Return the rent of the initial VMs until their contracts end, less the most that the move budget can save."""
    requests = instance.request_arrays
    max_moves = instance.budgets.max_moves
    contract_vm = requests.initial_vm_index[~requests.continues]
    is_hosted = contract_vm != NO_VM
    if max_moves is None or not is_hosted.any():
        return 0.0
    contract_end = requests.contracts[2][is_hosted]
    # Each VM's contracts are sorted from the longest to the shortest.
    _, vm, negative_length = sort_by_group_and_time(contract_vm[is_hosted], instance.first_instant - contract_end)
    rent = -negative_length * instance.price_per_tick[instance.initial_fleet.type[vm]]
    is_longest = mark_run_starts(vm)
    longest = np.flatnonzero(is_longest)
    vm_rent = rent[longest]
    vm_index, move_count = concatenate_ranges(np.ones(len(longest), dtype=np.int64), np.diff(longest, append=len(vm)))
    remaining_rent = np.where(np.roll(is_longest, -1), 0.0, np.roll(rent, -1))  # after the `move_count` longest moved
    saving_per_move = np.maximum.reduceat((vm_rent[vm_index] - remaining_rent) / move_count, longest)
    best = np.argsort(-saving_per_move)[: (saving_per_move > 0).sum()]
    max_saving = _interpolate_saving(vm_rent[best] / saving_per_move[best], vm_rent[best], max_moves)
    return float(vm_rent.sum() * (1 - CANCELLATION_MARGIN) - max_saving)


def compute_snapshot_fleet_bound(instance: Instance) -> float:
    """Return a Lagrangian bound for a snapshot with an initial fleet, and 0 for other instances.

    A surrogate constraint is dualized with a multiplier under which every type has a non-negative reduced cost. A plan
    then costs at least the multiplier times the demand, plus its VMs' reduced costs, plus its move fees. It avoids an
    initial VM's reduced cost only by moving all its tenants, which needs permission, fees and the move budget.
    """
    fleet = instance.initial_fleet
    if not len(fleet) or not instance.is_snapshot:
        return 0.0
    initial_vm = instance.request_arrays.initial_vm_index
    is_hosted = initial_vm != NO_VM
    tenant_count = np.bincount(initial_vm[is_hosted], minlength=len(fleet))
    can_vacate = np.bincount(initial_vm[is_hosted & ~instance.is_movable], minlength=len(fleet)) == 0
    move_fees = instance.start_costs.move_fee * tenant_count
    price = instance.price_per_tick * instance.timeline.length[0]
    bound = 0.0
    for constraint in _iterate_constraints(instance):
        has_capacity = constraint.capacity > 0
        if not has_capacity.any():
            continue
        demand = instance.timeline.compute_load(constraint.weight)[0]
        for multiplier in MULTIPLIER_FRACTIONS * (price[has_capacity] / constraint.capacity[has_capacity]).min():
            type_reduced_cost = (price - multiplier * constraint.capacity).clip(0)
            reduced_cost = np.where(tenant_count > 0, type_reduced_cost[fleet.type], 0.0)
            saving = np.where(can_vacate, reduced_cost - move_fees, 0.0)
            max_saving = _compute_max_saving(saving, tenant_count, instance.budgets.max_moves)
            bound = max(bound, (multiplier * demand + reduced_cost.sum()) * (1 - CANCELLATION_MARGIN) - max_saving)
    return float(bound)


def _iterate_constraints(instance: Instance) -> Iterator[SurrogateConstraint]:
    """Yield the surrogate constraints, and for each price allocation its least-squares fit as a price per unit.

    In a price allocation each type's capacity equals its price, so only the fit shows which types are overpriced.
    """
    size = instance.request_arrays.size
    for constraint in instance.surrogate_constraints:
        yield constraint
        if constraint.name == PRICE_ALLOCATION:
            scale = instance.usable_capacity.max(axis=0).clip(1e-200)
            unit_price = np.linalg.lstsq(size / scale, constraint.weight)[0].clip(0) / scale
            yield SurrogateConstraint("priced resources", size @ unit_price, instance.usable_capacity @ unit_price)


def _compute_max_saving(saving: Floats, move_count: Ints, max_moves: int | None) -> float:
    """Return the fractional knapsack bound on the total `saving` of the VMs that `max_moves` moves can vacate."""
    if max_moves is None:
        return float(saving[saving > 0].sum())
    is_candidate = (saving > 0) & (move_count <= max_moves)
    saving = saving[is_candidate]
    move_count = move_count[is_candidate]
    order = np.argsort(-saving / move_count)
    return _interpolate_saving(move_count[order], saving[order], max_moves)


def _interpolate_saving(move_count: Floats, saving: Floats, max_moves: int) -> float:
    """Return the total saving of the first `max_moves` moves, for items in descending order of saving per move."""
    return float(np.interp(max_moves, np.cumsum([0, *move_count]), np.cumsum([0, *saving])))
