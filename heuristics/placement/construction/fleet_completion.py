"""Plans for a snapshot that keep some VMs of the initial fleet, and pack the other tenants on new VMs."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.heuristics.placement.construction import fleet_retention
from slaplan.heuristics.placement.construction.fleet_retention import NEW_VM, assign_to_retained_vms
from slaplan.heuristics.placement.packing.construction import construct_bins, downgrade_bins
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.prices import compute_prices
from slaplan.problems.placement.packing.snapshot import SnapshotPacking
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

PRICE_ELEMENTS = 3e6
CONSTRUCTION_ELEMENTS = 1e8
ELEMENTS_PER_SECOND = 1e7
RETENTION_FRACTION = 0.3  # of the remaining time, for each choice of the VMs to keep


def is_applicable(instance: Instance) -> bool:
    """Return whether `instance` is a snapshot whose requests all fit a type without a count limit."""
    if not instance.is_snapshot:
        return False
    has_unlimited_type = instance.fits[:, np.isinf(instance.types.max_count)].any(axis=1)
    features = fleet_retention.SUPPORTED_FEATURES | fleet_retention.RELAXED_FEATURES
    return bool(has_unlimited_type.all()) and instance.uses_only(features)


def construct_retention_plans(instance: Instance, budget: Budget) -> Iterator[Plan]:
    """Yield plans that keep the initial VMs that are not worth vacating, and one that keeps only those it must."""
    packing = SnapshotPacking.from_instance(instance)
    value = compute_prices(packing.problem, packing.problem.cost, PRICE_ELEMENTS).value[packing.request_class]
    cost_share = value / (instance.timeline.length[0] * instance.clock.hours_per_tick)
    with suppress(TimeLimitExceeded):
        for overflow_fraction in (1.0, 0.0):
            retention_budget = budget.allocate_fraction(RETENTION_FRACTION)
            vm = assign_to_retained_vms(instance, cost_share, overflow_fraction, retention_budget)
            yield _complete_assignment(instance, vm, budget)
        if instance.budgets.max_moves is None and not instance.is_movable.all():
            initial_vm = instance.request_arrays.initial_vm_index
            is_retained = np.isin(initial_vm, initial_vm[(initial_vm >= 0) & ~instance.is_movable])
            yield _complete_assignment(instance, np.where(is_retained, initial_vm, NEW_VM), budget)


def _complete_assignment(instance: Instance, initial_vm: Ints, budget: Budget) -> Plan:
    """Return the plan that puts the requests whose `initial_vm` is NEW_VM on new VMs of types without a count limit."""
    vm = initial_vm.copy()
    vm_type = instance.initial_fleet.type
    unassigned = np.flatnonzero(vm == NEW_VM)
    if len(unassigned):
        packing = SnapshotPacking.from_instance(instance.create_subproblem(unassigned, with_fleet=False))
        unlimited = np.flatnonzero(np.isinf(instance.types.max_count))
        problem = packing.problem.take_offerings(unlimited)
        prices = compute_prices(problem, problem.cost, PRICE_ELEMENTS)
        element_count = min(CONSTRUCTION_ELEMENTS, ELEMENTS_PER_SECOND * budget.remaining)
        bins = construct_bins(problem, prices, element_count, np.random.default_rng(budget.seed), budget)
        bins = downgrade_bins(problem, bins)
        vm[unassigned] = len(vm_type) + bins.assign_items(packing.request_class)
        vm_type = np.append(vm_type, unlimited[bins.offering])
    return VmSequenceAssignment(Segments.from_requests(instance.request_arrays), vm, vm_type).to_plan(instance)
