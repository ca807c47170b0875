"""The baseline for savings: the initial fleet with every tenant left on its VM."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.problems.placement.commitments.spend import compute_net_costs, fix_owned_levels
from slaplan.problems.placement.layout import Layout
from slaplan.problems.placement.plan import compute_vm_lifetimes
from slaplan.problems.placement.primitives import NO_VM
from slaplan.problems.placement.rules import FLEET_CHECKS, HOSTING_CHECKS, find_violations
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.violations import RuleViolations

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance


@dataclass(frozen=True)
class Baseline:
    """The initial fleet without any change.

    Attributes
    ----------
    vm_costs
        (initial VMs,) The cost of each until its last tenant's contract ends. An empty VM runs to the last instant.
    violations
        One description for each rule that the fleet violates.
    unserved_tenant_count
        The number of tenants with a contract that the fleet does not host.
    commitment_cost
        The sum of the commitments' net costs at the owned levels, because buying more is a change.
    min_commitment_cost
        The same sum at the cheapest allowed levels, which a plan that keeps this fleet gets.
    """

    vm_costs: Floats
    violations: tuple[str, ...]
    unserved_tenant_count: int
    commitment_cost: float = 0.0
    min_commitment_cost: float = 0.0

    @property
    def cost(self) -> float:
        """The cost of the VMs under the owned commitments."""
        return float(self.vm_costs.sum()) + self.commitment_cost


def compute_baseline(instance: Instance) -> Baseline:
    """Return the baseline of an instance that has an initial fleet."""
    requests = instance.request_arrays
    fleet = instance.initial_fleet
    starts_contract = ~requests.continues
    vm = requests.initial_vm_index[starts_contract][np.cumsum(starts_contract) - 1]  # that of the request's contract
    hosted = np.flatnonzero(vm != NO_VM)
    segments = Segments.from_requests(requests).take(hosted)
    launch, stop = compute_vm_lifetimes(instance, segments, vm[hosted], len(fleet))
    stop = np.where(np.isfinite(stop), stop, requests.end.max())
    is_used = np.ones(len(fleet), dtype=bool)
    layout = Layout(instance, segments, vm[hosted], fleet.type, launch, stop, np.arange(len(fleet)), is_used)
    checks = (*HOSTING_CHECKS, *FLEET_CHECKS) if len(hosted) else FLEET_CHECKS
    descriptions = tuple(_describe_violations(instance, violations) for violations in find_violations(layout, checks))
    vm_costs = instance.price_per_tick[fleet.type] * (stop - launch) + instance.types.peak_fee[fleet.type]
    baseline = Baseline(vm_costs, descriptions, len(np.unique(requests.tenant[vm == NO_VM])))
    if instance.commitments is None:
        return baseline
    return replace(
        baseline,
        commitment_cost=compute_net_costs(replace(layout, instance=fix_owned_levels(instance))).item(),
        min_commitment_cost=compute_net_costs(layout).item(),
    )


def _describe_violations(instance: Instance, violations: RuleViolations) -> str:
    description = violations.describe(0, lambda vm: repr(instance.initial_fleet.name[vm]))
    if len(violations.vm) > 1:
        return f"{description} (and {len(violations.vm) - 1:,} more like that)"
    return description


def get_baseline_notes(instance: Instance) -> list[str]:
    """Return notes on how the initial fleet differs from a valid plan."""
    if not len(instance.initial_fleet):
        return []
    notes = [f"Today's fleet breaks a rule: {violation}." for violation in instance.baseline.violations]
    if count := instance.baseline.unserved_tenant_count:
        notes.append(f"Today's fleet does not serve {count:,} of the tenants, so cost_today does not include them.")
    return notes
