"""A restricted MILP for a snapshot with a budget of moves: which initial VMs to evacuate, and where their tenants go.

The model contains only promising choices, so it gives a plan and no bound.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints, safe_divide
from slaplan.core.budget import Budget
from slaplan.formulations.solver import ModelBuilder, solve_linear
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES, PLAN_WIDE_LIMITS
from slaplan.problems.placement.group_limits import GroupCounter, index_vm_groups, list_groups_by_request
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.price_allocation import fit_price_allocation
from slaplan.problems.placement.primitives import Feature
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.surrogate_constraints import compute_amortized_prices
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

# The model adds no violation of these, but it does not repair those of the initial fleet.
SUPPORTED_FEATURES = LOCAL_FEATURES | Feature.MOVE_BUDGET
RELAXED_FEATURES = PLAN_WIDE_LIMITS & ~Feature.MOVE_BUDGET

MAX_MOVES = 25  # the solver is slow with more, so the search makes the others
CANDIDATES_PER_MOVE = 4
MIN_CANDIDATE_COUNT = 40
MAX_INITIAL_TARGETS = 8  # for each candidate request
NEW_TYPE_COUNT = 8  # the types of the new VMs that several candidates may share
MOVES_PER_SHARED_VM = 20  # for each of those types
PRICE_WEIGHT = 0.3  # of a VM's price in its evacuation score, in addition to its waste
REGRET_SHARPNESS = 20
SCALED_CAPACITY = 1000
RELATIVE_GAP = 1e-4


@dataclass(frozen=True)
class _Targets:
    """The initial VMs, then the shared new VMs, then one dedicated new VM for each candidate request."""

    type: Ints  # (vms,)
    free_capacity: Floats  # (vms, resources)
    shared_count: int


def is_applicable(instance: Instance) -> bool:
    """Return whether `instance` is a snapshot with a budget of moves in which every request has an initial VM."""
    requests = instance.request_arrays
    if not instance.budgets.max_moves or not instance.is_snapshot:
        return False
    return bool((requests.initial_vm_index >= 0).all()) and instance.uses_only(SUPPORTED_FEATURES | RELAXED_FEATURES)


def solve_consolidation(instance: Instance, budget: Budget, on_plan: Callable[[Plan], object]) -> None:
    """Solve the model, and pass its plan to `on_plan` if there is one."""
    requests = instance.request_arrays
    max_moves = min(instance.budgets.max_moves or 0, MAX_MOVES)
    price = compute_amortized_prices(instance) * (requests.end[0] - requests.start[0]) * instance.clock.hours_per_tick
    prices = fit_price_allocation(instance, price, np.ones(len(requests)))
    cost_shares = prices.compute_cost_shares(instance, np.arange(len(requests)))  # (types, requests)
    evacuable = _select_evacuable_vms(instance, price, cost_shares.min(axis=0), max_moves)
    candidates = np.flatnonzero(np.isin(requests.initial_vm_index, evacuable))
    if not len(candidates):
        return
    targets = _list_targets(instance, candidates, price, cost_shares[:, candidates], max_moves)
    move_candidate, move_target = _list_moves(instance, candidates, targets)
    move_request = candidates[move_candidate]

    builder = ModelBuilder()
    must_run = np.bincount(requests.initial_vm_index, minlength=len(targets.type)) > 0
    must_run[evacuable] = False
    runs = builder.add_columns(price[targets.type], lower=must_run, upper=1)
    moves = builder.add_columns(np.full(len(move_target), instance.start_costs.move_fee), upper=1)
    assignment_rows = builder.add_rows(np.ones(len(candidates)), 1)  # A request moves exactly if its VM stops.
    builder.add_coefficients(assignment_rows, runs[requests.initial_vm_index[candidates]])
    builder.add_coefficients(assignment_rows[move_candidate], moves)
    scale = safe_divide(SCALED_CAPACITY, instance.usable_capacity.max(axis=0))
    capacity_rows = builder.add_rows(upper=np.zeros(targets.free_capacity.shape))
    builder.add_coefficients(capacity_rows, runs[:, None], -targets.free_capacity * scale)
    builder.add_coefficients(capacity_rows[move_target], moves[:, None], requests.size[move_request] * scale)
    linking_rows = builder.add_rows(upper=np.zeros(len(moves)))
    builder.add_coefficients(linking_rows, moves)
    builder.add_coefficients(linking_rows, runs[move_target], -1)
    builder.add_coefficients(builder.add_rows(upper=max_moves), moves)
    _add_group_rows(builder, instance, moves, move_request, move_target)

    model = builder.build()
    initial_solution = np.zeros(len(model.cost))
    initial_solution[runs[requests.initial_vm_index]] = 1
    values = solve_linear(model, budget, initial_solution, highs_options={"mip_rel_gap": RELATIVE_GAP}).values
    if values is not None:
        is_selected = values[moves] > 0.5
        vm = requests.initial_vm_index.copy()
        vm[move_request[is_selected]] = move_target[is_selected]
        on_plan(VmSequenceAssignment(Segments.from_requests(requests), vm, targets.type).to_plan(instance))


def _select_evacuable_vms(instance: Instance, price: Floats, cost_share: Floats, max_moves: int) -> Ints:
    """Return the initial VMs with the highest waste per tenant, among those whose tenants can all move."""
    initial_vm = instance.request_arrays.initial_vm_index
    vm_count = len(instance.initial_fleet)
    vm_price = price[instance.initial_fleet.type]
    tenant_count = np.bincount(initial_vm, minlength=vm_count)
    waste = vm_price - np.bincount(initial_vm, cost_share, vm_count)
    has_immovable_tenant = np.bincount(initial_vm, ~instance.is_movable, vm_count) > 0
    vms = np.flatnonzero(~has_immovable_tenant & (tenant_count > 0) & (tenant_count <= max_moves))
    vms = vms[np.argsort(-(waste + PRICE_WEIGHT * vm_price)[vms] / tenant_count[vms])]
    return vms[np.cumsum(tenant_count[vms]) <= max(CANDIDATES_PER_MOVE * max_moves, MIN_CANDIDATE_COUNT)]


def _list_targets(instance: Instance, candidates: Ints, price: Floats, cost_shares: Floats, max_moves: int) -> _Targets:
    """List the target VMs. `cost_shares` is (types, candidates)."""
    requests = instance.request_arrays
    fleet = instance.initial_fleet
    min_share = cost_shares.min(axis=0)
    affinity = np.exp(-REGRET_SHARPNESS * (cost_shares - min_share) / min_share.clip(1e-300))
    shared_types = np.repeat(np.argsort(-affinity @ min_share)[:NEW_TYPE_COUNT], 1 + max_moves // MOVES_PER_SHARED_VM)
    dedicated_types = np.where(instance.fits[candidates], price, np.inf).argmin(axis=1)
    vm_type = np.concatenate([fleet.type, shared_types, dedicated_types])
    load = np.zeros((len(vm_type), len(instance.resources)))
    np.add.at(load, requests.initial_vm_index, requests.size)
    return _Targets(vm_type, (instance.usable_capacity[vm_type] - load).clip(0), len(shared_types))


def _list_moves(instance: Instance, candidates: Ints, targets: _Targets) -> tuple[Ints, Ints]:
    """Return the position in `candidates` and the target of each move: to a few initial VMs or to a new VM."""
    requests = instance.request_arrays
    fleet_size = len(instance.initial_fleet)
    has_capacity = (requests.size[candidates, None] <= targets.free_capacity).all(axis=2)
    is_allowed = instance.fits[candidates][:, targets.type] & has_capacity
    is_allowed[np.arange(len(candidates)), requests.initial_vm_index[candidates]] = False
    group_counter = GroupCounter(instance)
    groups = list_groups_by_request(instance, np.arange(len(requests)))
    for request_groups, vm in zip(groups, requests.initial_vm_index.tolist(), strict=True):
        group_counter.add_member(request_groups, vm)
    for position, request in enumerate(candidates):
        is_allowed[position, list(group_counter.get_full_vms(groups[request]))] = False
    random_key = np.random.default_rng(0).random((len(candidates), fleet_size))
    rank = np.argsort(np.argsort(np.where(is_allowed[:, :fleet_size], random_key, np.inf)))
    is_allowed[:, :fleet_size] &= rank < MAX_INITIAL_TARGETS
    is_allowed[:, fleet_size + targets.shared_count :] &= np.eye(len(candidates), dtype=bool)
    positions, vms = np.nonzero(is_allowed)
    return positions, vms


def _add_group_rows(
    builder: ModelBuilder, instance: Instance, moves: Ints, move_request: Ints, move_target: Ints
) -> None:
    """Limit the members of a group that move to a VM to the group's limit minus the members already on that VM."""
    initial_vm = instance.request_arrays.initial_vm_index
    position, pair, _, pair_group = index_vm_groups(
        instance, np.append(move_request, np.arange(len(initial_vm))), np.append(move_target, initial_vm)
    )
    is_move = position < len(moves)
    if is_move.any():
        slack = instance.group_limits[pair_group] - np.bincount(pair[~is_move], minlength=len(pair_group))
        used_pairs, row = np.unique(pair[is_move], return_inverse=True)
        builder.add_coefficients(builder.add_rows(upper=slack[used_pairs])[row], moves[position[is_move]])
