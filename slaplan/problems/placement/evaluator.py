"""Checks and prices a plan or a batch of assignments, vectorized over tenants, VMs and events."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.arrays import Floats, Ints, SweepLine, mark_run_starts, safe_divide, sort_by_group_and_time
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Evaluation, format_violations
from slaplan.core.types import JsonObject
from slaplan.problems.placement.commitments.spend import compute_net_costs
from slaplan.problems.placement.layout import Layout
from slaplan.problems.placement.plan import Plan, compute_vm_lifetimes
from slaplan.problems.placement.primitives import NO_VM
from slaplan.problems.placement.response_model import DEFAULT_RESPONSE_MODEL, ResponseModel
from slaplan.problems.placement.rules import find_violations
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.settings import Kind
from slaplan.problems.placement.violations import RuleViolations

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

SUMMATION_ERROR = 1e-12  # the relative difference between sums of the same costs in two orders
MAX_LISTED_VMS = 5


def evaluate(plan: Plan, response_model: ResponseModel = DEFAULT_RESPONSE_MODEL) -> Evaluation:
    """Return the cost, metrics and rule violations of `plan` for its own instance."""
    instance = plan.instance
    if structural_faults := tuple(_find_structural_faults(plan)):
        return Evaluation(None, faults=structural_faults)
    order, tenant, start = sort_by_group_and_time(plan.tenant, plan.start)
    end = plan.end.take(order)
    coverage_faults = list(_find_coverage_faults(plan, tenant, start, end))
    segments, stay = Segments.from_stays(instance.request_arrays, tenant, start, end)
    vm = plan.vm.take(order).take(stay)
    is_used = np.ones(len(plan.launch), dtype=bool)
    layout = Layout(
        instance,
        segments,
        vm,
        plan.vm_type,
        plan.launch,
        plan.stop,
        plan.initial_vm_index,
        is_used,
        response_model=response_model,
        backup_vm=None if instance.source.rules.survive == "none" else plan.get_backup_vms()[order][stay],
    )
    faults = list(coverage_faults)
    for violations in find_violations(layout):
        faults += format_violations(range(len(violations.vm)), partial(_describe_violation, plan, violations))
    if coverage_faults:  # A cost for serving other contracts than the scenario's would be misleading.
        return Evaluation(None, faults=tuple(faults))
    breakdown = {component: float(amount[0]) for component, amount in _compute_costs(layout).items()}
    cost = sum(breakdown.values())
    metrics = _compute_metrics(layout)
    if len(instance.initial_fleet):
        metrics["cost_today"] = instance.baseline.cost
        if not faults:
            saving = metrics["cost_today"] - cost
            metrics["saving"] = saving if abs(saving) > SUMMATION_ERROR * cost else 0.0
    return Evaluation(cost, breakdown, metrics, tuple(faults))


def price_assignments(instance: Instance, assignments: ArrayLike, vm_types: ArrayLike) -> Floats:
    """Return the cost of each candidate, or infinity if it violates a rule. See `Placement.price_assignments`."""
    vm, vm_type = validate_assignments(instance, assignments, vm_types)
    if instance.source.rules.survive != "none":
        message = "an assignment has no backups, so it cannot be priced under rules.survive."
        remedy = 'Price it for problem.replace(rules={"survive": "none"}).'
        raise InputError(Fault(message, key="rules.survive", remedy=remedy))
    candidate_count, vm_count = vm_type.shape
    if not candidate_count:
        return np.empty(0)
    requests = instance.request_arrays
    segments = Segments.from_requests(requests).take(np.tile(np.arange(len(requests)), candidate_count))
    vm = (vm + vm_count * np.arange(candidate_count)[:, None]).ravel()
    launch, stop = compute_vm_lifetimes(instance, segments, vm, vm_type.size, vm_count)
    vm_index = np.arange(vm_count)
    initial_vm_index = np.tile(np.where(vm_index < len(instance.initial_fleet), vm_index, NO_VM), candidate_count)
    is_used = np.isfinite(stop)
    layout = Layout(instance, segments, vm, vm_type.ravel(), launch, stop, initial_vm_index, is_used, candidate_count)
    costs = np.sum(list(_compute_costs(layout).values()), axis=0)
    for violations in find_violations(layout):
        costs[layout.get_candidate_index(violations.vm)] = np.inf
    return costs


def validate_assignments(instance: Instance, assignments: ArrayLike, vm_types: ArrayLike) -> tuple[Ints, Ints]:
    """Return the (candidates, requests) VMs in the order of `request_arrays`, and the (candidates, vms) types."""
    vm = np.atleast_2d(assignments)
    vm_type = np.atleast_2d(vm_types)
    request_count = len(instance.request_arrays)
    if vm.ndim != 2 or vm.shape[1] != request_count or vm.dtype.kind not in "iu":
        message = f"assignments has the shape {vm.shape} and the dtype {vm.dtype}."
        remedy = f"Give an integer VM number for each of the {request_count:,} requests."
        raise InputError(Fault(message, key="assignments", remedy=remedy))
    if vm_type.dtype.kind in "UO":
        vm_type = instance.types.name.get_indexer(pd.Index(vm_type.ravel())).reshape(vm_type.shape)
    if vm_type.dtype.kind not in "iu" or ((vm_type < 0) | (vm_type >= len(instance.types))).any():
        remedy = "Give names of types, or their positions in the table of types."
        raise InputError(Fault("vm_types has an unknown type.", key="vm_types", remedy=remedy))
    if len(vm_type) not in (1, len(vm)) or ((vm < 0) | (vm >= vm_type.shape[1])).any():
        message = f"vm_types has the shape {vm_type.shape}, which does not match the assignments."
        remedy = "Give a type for each VM number, in one row or in one row for each candidate."
        raise InputError(Fault(message, key="vm_types", remedy=remedy))
    initial_types = instance.initial_fleet.type
    if vm_type.shape[1] < len(initial_types) or (vm_type[:, : len(initial_types)] != initial_types).any():
        message = f"vm_types does not begin with the types of today's {len(initial_types):,} VMs."
        raise InputError(Fault(message, key="vm_types", remedy="List those first, in the order of `today`."))
    vm_type = np.broadcast_to(vm_type.astype(np.int64), (len(vm), vm_type.shape[1]))
    return vm[:, instance.request_arrays.table_index].astype(np.int64), vm_type


def _compute_costs(layout: Layout) -> dict[str, Floats]:
    """Return each component of the cost as a (candidates,) array."""
    costs = layout.compute_costs()
    if layout.instance.commitments is not None:
        costs["commitments"] = compute_net_costs(layout)
    return costs


def _describe_violation(plan: Plan, violations: RuleViolations, index: int) -> str:
    return violations.describe(index, lambda vm: repr(plan.vm_names[vm]))


def _find_structural_faults(plan: Plan) -> Iterator[str]:
    """Yield the unknown references and empty stays, which make the plan impossible to price."""
    instance = plan.instance

    def describe_unknown_type(vm: int) -> str:
        return f"VM {plan.vm_names[vm]!r} has the type {plan.type_names[plan.vm_type[vm]]!r}, which is not offered"

    def describe_stay(suffix: str, stay: int) -> str:
        names = f"{plan.tenant_names[plan.tenant[stay]]!r} on VM {plan.vm_names[plan.vm[stay]]!r}"
        return f"the stay of tenant {names} at {instance.clock.format_tick(plan.start[stay])}{suffix}"

    yield from format_violations(np.flatnonzero(plan.vm_type >= len(instance.types)), describe_unknown_type)
    for is_faulty, suffix in (
        (plan.tenant >= len(instance.tenants), ": that tenant has no request"),
        (plan.vm >= len(plan.launch), ": that VM is not in the plan's table of VMs"),
        (plan.get_backup_vms() >= len(plan.launch), ": its backup_vm is not in the plan's table of VMs"),
        (~(plan.start < plan.end) | np.isinf(plan.end - plan.start), " does not end after it starts"),
    ):
        yield from format_violations(np.flatnonzero(is_faulty), partial(describe_stay, suffix))


def _find_coverage_faults(plan: Plan, tenant: Ints, start: Floats, end: Floats) -> Iterator[str]:
    """Check that the sorted stays put each tenant on one VM throughout its contracts, and on none outside them."""
    instance = plan.instance
    contracts = instance.request_arrays.contracts
    starts_run = mark_run_starts(tenant)
    starts_run[1:] |= start[1:] != end[:-1]
    if all(map(np.array_equal, (tenant[starts_run], start[starts_run], end[np.roll(starts_run, -1)]), contracts)):
        return
    sweep = SweepLine.from_intervals(*map(np.concatenate, zip((tenant, start, end), contracts, strict=True)))
    is_stay = np.arange(len(tenant) + len(contracts[0])) < len(tenant)
    stay_count = sweep.accumulate_weights(is_stay.astype(int))
    contract_count = sweep.accumulate_weights((~is_stay).astype(int))

    def describe(suffix: str, event: int) -> str:
        tenant_index = sweep.group[event]
        time = sweep.time[event]
        vm_names = plan.vm_names[plan.vm[(plan.tenant == tenant_index) & (plan.start <= time) & (time < plan.end)]]
        vms = " and ".join(f"VM {name!r}" for name in vm_names[:MAX_LISTED_VMS]) or "no VM"
        return f"tenant {instance.tenants[tenant_index]!r} is on {vms} at {instance.clock.format_tick(time)}, {suffix}"

    for is_faulty, suffix in (
        (stay_count < contract_count, "during its contract"),
        ((stay_count > 0) & (contract_count == 0), "outside its contracts"),
        ((stay_count > 1) & (contract_count > 0), "but may have only one stay at a time"),
    ):
        yield from format_violations(sweep.find_onsets(is_faulty), partial(describe, suffix))


def _compute_metrics(layout: Layout) -> JsonObject:
    source = layout.instance.source
    requests = layout.instance.request_arrays
    responses = layout.responses
    request_counts = np.bincount(requests.kind, minlength=len(Kind))[: Kind.MOVE]
    response_count = request_counts.sum() + (responses.kind == Kind.MOVE).sum()
    launches = np.sort(layout.launch)
    running_counts = np.arange(1, len(launches) + 1) - np.searchsorted(np.sort(layout.stop), launches, "right")
    rented = np.bincount(layout.vm_type, layout.stop - layout.launch, len(source.types)) @ source.types.capacity
    used = np.einsum("i,ij", requests.end - requests.start, requests.size)[: len(rented)]
    return {
        "violations": int(responses.is_violation.sum()),
        "violation_share": float(responses.is_violation.sum() / max(response_count, 1)),
        "vms_launched": int((layout.initial_vm_index == NO_VM).sum()),
        "peak_vms": int(running_counts.max()),
        "moves": int(responses.moved.sum()),
        "utilisation": float(safe_divide(used, rented.clip(0)).max()),
        "service_quality_improvement": _compute_service_quality_improvement(layout, request_counts),
    }


def _compute_service_quality_improvement(layout: Layout, request_counts: Ints) -> float | None:
    """Return eq. 23 of the paper: the mean of limit minus response in seconds, over the requests with a limit."""
    limits = layout.instance.source.sla.limits[: Kind.MOVE]
    limited_kinds = np.flatnonzero(np.isfinite(limits))
    request_count = request_counts[limited_kinds].sum()
    if not request_count:
        return None
    total_limit = request_counts[limited_kinds] @ limits[limited_kinds]
    total_response = layout.responses.seconds[np.isin(layout.responses.kind, limited_kinds)].sum()
    return float((total_limit - total_response) / request_count)
