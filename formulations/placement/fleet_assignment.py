"""An integer programme that assigns a snapshot's requests and their backups to a fixed fleet, with the fewest moves."""

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.solver import ModelBuilder, SolverResult, solve_in_process
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.problem import find_distinct_rows
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM
from slaplan.problems.placement.survival.fleet import FixedFleet


def solve_assignment(
    fleet: FixedFleet, budget: Budget, ignores_zones: bool = False
) -> tuple[SolverResult, Plan | None]:
    """Return the solver's result and its plan. Identical requests are counted. The budgets are ignored.

    With `ignores_zones`, a VM has the eligibility of any offering of its base type, and there is no zone spread.
    """
    instance = fleet.instance
    requests = instance.request_arrays
    is_same_type = np.arange(len(instance.types))[:, None] == fleet.vm_type  # (types, vms)
    if ignores_zones:
        is_same_type = instance.types.base_type[:, None] == instance.types.base_type[fleet.vm_type]
    can_host = (instance.fits @ is_same_type) & fleet.is_reachable
    can_back_up = (instance.after_failure.fits @ is_same_type) & requests.needs_backup[:, None]
    is_move = ~fleet.is_initial_vm & (requests.initial_vm_index != NO_VM)[:, None]
    keys = [
        requests.size,
        requests.groups,
        requests.spread_group,
        requests.needs_backup,
        can_host,
        can_back_up,
        is_move,
    ]
    first, request_class = find_distinct_rows(np.column_stack(keys))
    count = np.bincount(request_class)
    domain = np.unique(fleet.domain, return_inverse=True)[1]
    is_failed = np.arange(domain.max() + 1)[:, None] == domain  # (domains, vms)

    builder = ModelBuilder()
    assign = builder.add_columns(is_move[first], upper=count[:, None] * can_host[first])  # (classes, vms)
    backup = builder.add_columns(0.0, upper=(count[:, None] * can_back_up[first])[:, None] * ~is_failed)
    builder.add_coefficients(builder.add_rows(count, count)[:, None], assign)
    backup_rows = builder.add_rows(np.zeros(backup.shape[:2]), 0.0)  # (classes, domains)
    builder.add_coefficients(backup_rows[:, :, None], backup)
    builder.add_coefficients(backup_rows[:, domain], assign, -1.0 * requests.needs_backup[first, None])
    _add_vm_limits(builder, instance, first, is_same_type, assign, None)
    _add_vm_limits(builder, instance.after_failure, first, is_same_type, assign, backup)
    if not ignores_zones:
        _add_zone_spread(builder, fleet, requests.spread_group[first], assign)
    result = solve_in_process(builder.build(), budget.select_highs())
    if result.values is None or ignores_zones:
        return result, None
    values = np.rint(result.values).astype(np.int64)
    vm = np.empty(len(requests), dtype=np.int64)
    vm[np.argsort(request_class, kind="stable")] = np.repeat(np.indices(assign.shape)[1], values[assign].ravel())
    order = np.lexsort((domain[vm], request_class))
    backup_vm = np.full(len(requests), NO_VM)
    backup_vm[order[requests.needs_backup[order]]] = np.repeat(np.indices(backup.shape)[2], values[backup].ravel())
    return result, fleet.build_plan(vm, backup_vm)


def _add_vm_limits(
    builder: ModelBuilder, instance: Instance, first: Ints, is_same_type: Bools, assign: Ints, backup: Ints | None
) -> None:
    """Limit each VM's loads and group members; with the (classes, domains, vms) `backup`, after each failure."""
    requests = instance.request_arrays
    limits = []  # the (classes,) weights and the (vms,) limit
    for size, capacity in zip(requests.size[first].T, instance.capacity_with_tolerance.T, strict=True):
        if size.any():
            limits.append((size / size.max(), (capacity[:, None] * is_same_type).max(axis=0) / size.max()))
    for group in np.setdiff1d(requests.groups, NO_GROUP):
        is_member = (requests.groups[first] == group).any(axis=1)
        limits.append((is_member.astype(float), np.full(assign.shape[1], instance.group_limits[group])))
    for weight, limit in limits:
        rows = builder.add_rows(upper=np.tile(limit, (1 if backup is None else backup.shape[1], 1)))
        builder.add_coefficients(rows, assign[:, None], weight[:, None, None])
        if backup is not None:
            builder.add_coefficients(rows, backup, weight[:, None, None])


def _add_zone_spread(builder: ModelBuilder, fleet: FixedFleet, spread_group: Ints, assign: Ints) -> None:
    spread = fleet.instance.spread
    for group in np.setdiff1d(spread_group, NO_GROUP):
        zone_minimum = builder.add_columns(0.0)
        for zone in np.flatnonzero(spread.is_counted[group]):
            row = builder.add_rows(0.0, spread.max_skew[group])
            builder.add_coefficients(row, assign[spread_group == group][:, fleet.zone == zone])
            builder.add_coefficients(row, zone_minimum, -1)
