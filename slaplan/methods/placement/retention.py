"""The stage `retention-lp`: a bound for a snapshot with priced or limited moves, and a plan by LP rounding."""

import numpy as np

from slaplan.core.arrays import Bools
from slaplan.core.budget import Budget
from slaplan.formulations.placement.retention import RetentionRelaxation, RetentionSolution
from slaplan.methods.placement.packing.engine import solve_one_round
from slaplan.methods.placement.packing.stage import MAX_PINNED_VMS
from slaplan.methods.placement.state import SearchState
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.pinned import PinnedPacking, is_pinned
from slaplan.problems.placement.packing.snapshot import ANY_ZONE, SnapshotPacking
from slaplan.problems.placement.packing.zones import assign_balanced_zones
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM, Feature

CUT_FRACTION = 0.5  # of the remaining time, for the slower program with rounding cuts
MIN_RETENTION = 0.5  # A VM with at least this value in the relaxation is retained.
MIN_RETENTION_UNDER_MOVE_LIMIT = 1e-6  # Rounding a value down would add moves.


def has_priced_or_limited_moves(state: SearchState) -> bool:
    """Return whether some tenant of the initial fleet may move, and moves have a fee or a limit."""
    instance = state.instance
    can_move = (instance.request_arrays.initial_vm_index != NO_VM) & instance.is_movable
    return bool(can_move.any() and instance.features & (Feature.MOVE_FEES | Feature.MOVE_BUDGET))


def solve_retention_lp(state: SearchState, budget: Budget) -> None:
    """Prove the relaxation's bound. Then fix the tenants that stay in its solution, and pack the others."""
    instance = state.instance
    packing = SnapshotPacking.from_instance(instance)
    if packing.problem.fits.sum() + state.request_count > state.params.retention_lp_max_columns:
        return
    all_types = np.ones(len(instance.types), dtype=bool)
    relaxation = RetentionRelaxation(packing, max_cuts=0)
    solution = relaxation.solve_relaxation(all_types, budget)
    if solution is None:
        return
    state.run.prove(solution.bound)
    if state.run.is_solved:
        return
    tightened = RetentionRelaxation(packing)
    if tightened_solution := tightened.solve_relaxation(all_types, budget.allocate_fraction(CUT_FRACTION)):
        relaxation = tightened
        solution = tightened_solution
        state.run.prove(solution.bound)
    if state.run.is_solved or state.request_count < state.params.retention_min_requests:
        return
    if limit := packing.problem.type_limit:
        usage = np.bincount(limit.base_type, solution.type_usage)
        pinned_vms = instance.request_arrays.initial_vm_index[is_pinned(instance)]
        usage[limit.base_type[instance.initial_fleet.type[pinned_vms]]] = np.inf
        solution = relaxation.solve_relaxation(np.isin(limit.base_type, np.argsort(-usage)[: limit.max_count]), budget)
    if solution is not None:
        _pack_moving_tenants(state, packing, _select_staying_requests(packing, solution), budget)


def _select_staying_requests(packing: SnapshotPacking, solution: RetentionSolution) -> Bools:
    """Round `solution`. A VM is vacated if the tenants that would stay on it break a rule."""
    instance = packing.instance
    initial_vm = instance.request_arrays.initial_vm_index
    threshold = MIN_RETENTION if instance.budgets.max_moves is None else MIN_RETENTION_UNDER_MOVE_LIMIT
    is_staying = solution.can_stay & (solution.retention[initial_vm] >= threshold)
    vms, bin_index = np.unique(initial_vm[is_staying], return_inverse=True)
    bins = Bins.from_items(instance.initial_fleet.type[vms], bin_index, packing.request_class[is_staying])
    is_staying[is_staying] = packing.problem.is_feasible(bins)[bin_index]
    return is_staying | is_pinned(instance)


def _pack_moving_tenants(state: SearchState, packing: SnapshotPacking, is_staying: Bools, budget: Budget) -> None:
    """Run the packing engine on the spare capacity of the retained VMs and on new VMs, and offer the plan."""
    instance = state.instance
    requests = instance.request_arrays
    if is_staying.all() or len(np.unique(requests.initial_vm_index[is_staying])) > MAX_PINNED_VMS:
        return
    if Feature.ZONE_SPREAD in instance.features:
        # A spread tenant keeps its initial zone, so a group that satisfies `max_skew` still does.
        initial_zone = instance.types.zone[instance.initial_fleet.type[requests.initial_vm_index]]
        zone = np.where(requests.initial_vm_index != NO_VM, initial_zone, assign_balanced_zones(instance))
        packing = SnapshotPacking.from_instance(instance, np.where(requests.spread_group != NO_GROUP, zone, ANY_ZONE))
    residual = PinnedPacking.from_snapshot(packing, is_relaxation=False, has_pin=is_staying)
    incumbent = Incumbent(residual.problem)
    solve_one_round(incumbent, budget)
    if incumbent.bins is not None:
        state.offer_constructed(residual.build_plan(incumbent.bins))
