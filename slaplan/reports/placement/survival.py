"""The sentences on what a failure does to a plan, with `rules.survive` and without it."""

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.formatting import format_count
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.core.result import Result
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import FailureScope
from slaplan.problems.placement.survival.exposure import compute_exposure

MAX_NAMED_TENANTS = 5
FAILURE_NOUNS = {FailureScope.VM: "VM", FailureScope.ZONE: "zone"}


def describe_failures(plan: Plan) -> list[str]:
    """Return what the valid `plan` outlasts or, for a snapshot without the rule, the effect of losing a VM."""
    instance = plan.instance
    if instance.failure_scope is FailureScope.NONE:
        return [_describe_exposure(plan)] if instance.is_snapshot else []
    requests = instance.request_arrays
    sentences = []
    if requests.needs_backup.any():
        sentence = f"The plan outlasts the loss of any one {FAILURE_NOUNS[instance.failure_scope]}"
        if standby_count := len(plan.vm_type) - len(np.unique(plan.vm)):
            sentence += f", with {format_count(standby_count, 'VM')} for backups alone"
        sentences.append(f"{sentence}.")
    for reason, is_exempt in (
        ("pinned", ~requests.may_move),
        ("confined to one zone", requests.may_move & ~requests.needs_backup),
    ):
        if len(tenants := np.unique(requests.tenant[is_exempt])):
            subject = f"{format_count(len(tenants), 'tenant')} {'is' if len(tenants) == 1 else 'are'} {reason}"
            sentences.append(f"{subject} and without a backup: {_format_tenants(plan, tenants)}.")
    return sentences


def describe_initial_fleet_defect(result: Result[Plan]) -> str | None:
    """Return a predicate for an initial fleet that costs less than the plan only for want of backups."""
    instance = result.require_plan().instance
    if not instance.request_arrays.needs_backup.any() or result.metrics["saving"] >= 0:
        return None
    min_cost = instance.baseline.vm_costs.sum() + instance.baseline.min_commitment_cost
    is_proven = (result.bound or 0.0) > min_cost * (1 + OPTIMALITY_GAP)
    verb = "does not" if is_proven else "was not shown to"
    return f"{verb} outlast the loss of a {FAILURE_NOUNS[instance.failure_scope]}"


def _describe_exposure(plan: Plan) -> str:
    exposure = compute_exposure(plan)
    condition = f"If the largest VM, {plan.vm_names[exposure.vm]}, fails"
    tenants = f"its {format_count(len(exposure.tenants), 'tenant')}"
    if not len(exposure.unplaced_tenants):
        return f"{condition}, the other VMs have room for {tenants}."
    if len(exposure.unplaced_tenants) < len(exposure.tenants):
        tenants = f"{len(exposure.unplaced_tenants):,} of {tenants}"
    return f'{condition}, first fit finds no room for {tenants}; rules.survive = "vm" plans for that.'


def _format_tenants(plan: Plan, tenants: Ints) -> str:
    names = ", ".join(plan.instance.tenants[tenants[:MAX_NAMED_TENANTS]])
    if len(tenants) > MAX_NAMED_TENANTS:
        return f"{names} and {len(tenants) - MAX_NAMED_TENANTS:,} more, whose backup_vm is empty in stays.csv"
    return names
