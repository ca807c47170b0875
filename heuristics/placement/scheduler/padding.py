"""Adds VMs to a snapshot's plan until the simulated scheduler places every tenant in every order."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.heuristics.placement.scheduler.simulation import (
    PendingTenants,
    mark_immovable_requests,
    simulate_scheduler,
)
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM, FailureScope

SCREENING_ORDER_COUNT = 8  # A fleet that fails in one of these needs no longer simulation.
MAX_ORDER_COUNT = 400
MAX_SIMULATION_SIZE = 8_000_000  # orders × tenants × VMs
BISECTION_TOLERANCE = 0.005  # as a share of the fleet's VMs
MAX_FIRST_GROWTH = 0.25  # likewise, for the VMs that the first round adds
REFINEMENT_FRACTION = 0.5  # of the time that remains when a fleet has passed
MAX_REPLACEMENTS = 4  # the cheaper offerings that are tried for each added VM

FindPending = Callable[[Ints, Budget], PendingTenants]


def count_orders(tenant_count: int, vm_count: int) -> int:
    """Return the number of random orders in which a fleet must leave no tenant pending."""
    order_count = MAX_SIMULATION_SIZE // (tenant_count * vm_count)
    return int(np.clip(order_count, SCREENING_ORDER_COUNT, MAX_ORDER_COUNT))


def pad_plan(plan: Plan, budget: Budget, max_price: float) -> Plan | None:
    """Return `plan` with the VMs that the scheduler needs, or None if the quotas or `max_price` forbid it.

    The number of added VMs is found by exponential search and bisection. `max_price` limits the hourly price of the
    whole fleet. `TimeLimitExceeded` is raised only if no fleet has passed.
    """
    price = plan.instance.types.price
    find_pending = partial(_find_pending, plan, np.random.default_rng(budget.seed))
    vm_type = plan.vm_type
    if price[vm_type].sum() > max_price:
        return None
    failed_count = len(vm_type) - 1
    while len((pending := find_pending(vm_type, budget)).order):
        failed_count = len(vm_type)
        first_count = min(np.bincount(pending.order).max(), MAX_FIRST_GROWTH * len(vm_type))
        vm_type = _extend_fleet(
            plan.instance, vm_type, pending, int(max(1, len(vm_type) - len(plan.vm_type), first_count))
        )
        vm_type = vm_type[price[vm_type].cumsum() <= max_price]
        if len(vm_type) <= failed_count:
            return None
    budget = budget.allocate_fraction(REFINEMENT_FRACTION)
    with suppress(TimeLimitExceeded):
        while len(vm_type) - failed_count > max(1, BISECTION_TOLERANCE * len(vm_type)):
            vm_count = (failed_count + len(vm_type)) // 2
            if len(find_pending(vm_type[:vm_count], budget).order):
                failed_count = vm_count
            else:
                vm_type = vm_type[:vm_count]
    added_type = vm_type[len(plan.vm_type) :]
    return append_vms(plan, _replace_added_vms(plan, vm_type, find_pending, budget)) or append_vms(plan, added_type)


def _find_pending(plan: Plan, random: np.random.Generator, vm_type: Ints, budget: Budget) -> PendingTenants:
    """Simulate a few orders and, if they leave no tenant pending, as many as `count_orders` gives."""
    pending = simulate_scheduler(plan, vm_type, SCREENING_ORDER_COUNT, random, budget)
    order_count = count_orders(len(plan.vm), len(vm_type))
    if len(pending.order) or order_count == SCREENING_ORDER_COUNT:
        return pending
    return simulate_scheduler(plan, vm_type, order_count, random, budget)


def _replace_added_vms(plan: Plan, vm_type: Ints, find_pending: FindPending, budget: Budget) -> Ints:
    """Return the offerings of the added VMs, each replaced by a cheaper one in its zone if the fleet still passes."""
    instance = plan.instance
    types = instance.types
    with suppress(TimeLimitExceeded):
        for vm in reversed(range(len(plan.vm_type), len(vm_type))):
            vm_count = _count_vms_of_base_type(instance, np.delete(vm_type, vm))
            is_candidate = (types.price < types.price[vm_type[vm]]) & (types.zone == types.zone[vm_type[vm]])
            is_candidate &= (vm_count < types.max_count) & (types.is_spot == types.is_spot[vm_type[vm]])
            if instance.max_types is not None:
                is_candidate &= vm_count > 0
            offerings = np.flatnonzero(is_candidate)[np.argsort(types.price[is_candidate], kind="stable")]
            for offering in offerings[:: max(1, len(offerings) // MAX_REPLACEMENTS)]:
                replaced_type = np.where(np.arange(len(vm_type)) == vm, offering, vm_type)
                if not len(find_pending(replaced_type, budget).order):
                    vm_type = replaced_type
                    break
            else:
                break  # The fleet has no capacity to spare.
    return vm_type[len(plan.vm_type) :]


def _count_vms_of_base_type(instance: Instance, vm_type: Ints) -> Ints:
    """Return the (offerings,) number of VMs in `vm_type` that have the offering's base type."""
    base_type = instance.types.base_type
    return np.bincount(base_type[vm_type], minlength=base_type.max() + 1)[base_type]


def _extend_fleet(instance: Instance, vm_type: Ints, pending: PendingTenants, added_count: int) -> Ints:
    """Append the offerings that would have hosted the most pending tenants, preferring large ones of the fleet."""
    types = instance.types
    is_helpful = instance.fits[pending.request] & pending.is_zone_allowed[:, types.zone]  # (entries, types)
    weight = np.ones(len(is_helpful))
    initial_count = np.bincount(instance.initial_fleet.type, minlength=len(types))
    for _ in range(added_count):
        vm_count = _count_vms_of_base_type(instance, vm_type)
        base_type_count = len(np.unique(types.base_type[vm_count > 0]))
        votes = (weight @ is_helpful) * (vm_count < types.max_count)
        if (votes[vm_count > 0] > 0).any() or base_type_count >= (instance.max_types or np.inf):
            votes[vm_count == 0] = 0
        if not votes.any():
            break
        # Among equally helpful offerings, it is the fleet's largest, or else the cheapest of a new type.
        has_stopped_vm = initial_count > np.bincount(vm_type, minlength=len(types))
        offering = np.lexsort((has_stopped_vm, np.where(vm_count > 0, types.price, -types.price), votes))[-1]
        weight[is_helpful[:, offering]] /= 2
        weight /= weight.max()  # prevents an underflow
        vm_type = np.append(vm_type, offering)
    return vm_type


def append_vms(plan: Plan, added_type: Ints) -> Plan | None:
    """Return `plan` with the VMs `added_type`. A valid plan has no unused VM, so each gets a backup or a tenant.

    A VM of the initial fleet that `plan` stops is kept in place of a new one.
    """
    if not len(added_type):
        return plan
    instance = plan.instance
    request = np.argsort(instance.request_arrays.tenant)[plan.tenant]  # (stays,)
    source_vm = instance.request_arrays.initial_vm_index[request]
    has_backups = plan.backup_vm is not None
    target_vm = (plan.vm if plan.backup_vm is None else plan.backup_vm).copy()
    fixed_vm = plan.vm if has_backups else plan.vm[:0]
    vm_type = np.append(plan.vm_type, added_type)
    initial_vm = list(plan.initial_vm_index)
    for vm in range(len(plan.vm_type), len(vm_type)):
        is_stopped = ~np.isin(np.arange(len(instance.initial_fleet)), initial_vm)
        initial_vm.append(next(iter(np.flatnonzero(is_stopped & (instance.initial_fleet.type == vm_type[vm]))), NO_VM))
        use_count = np.bincount(np.append(fixed_vm, target_vm[target_vm != NO_VM]), minlength=len(vm_type))
        is_candidate = (
            (target_vm != NO_VM) & (use_count[target_vm] > 1) & _mark_transferable(plan, request, vm_type[vm])
        )
        if not is_candidate.any():
            return None
        # A tenant that is on this VM today saves a move, and one that is not on its VM of today adds none.
        is_returning = (source_vm == initial_vm[vm]) & (source_vm != NO_VM)
        is_displaced = (source_vm != plan.initial_vm_index[plan.vm]) | (source_vm == NO_VM)
        target_vm[np.where(is_candidate, 1 + is_displaced + is_returning, 0).argmax()] = vm
    return replace(
        plan,
        vm_type=vm_type,
        launch=np.append(plan.launch, np.full(len(added_type), instance.first_instant)),
        stop=np.append(plan.stop, np.full(len(added_type), plan.end.max())),
        initial_vm_index=np.array(initial_vm),
        given_vm_names=None,
        vm=plan.vm if has_backups else target_vm,
        backup_vm=target_vm if has_backups else None,
    )


def _mark_transferable(plan: Plan, request: Ints, offering: int) -> Bools:
    """Return whether an empty VM of `offering` may take over each stay's backup, or without backups the stay."""
    instance = plan.instance
    is_same_zone = instance.types.zone[plan.vm_type[plan.vm]] == instance.types.zone[offering]
    is_allowed = instance.fits[request, offering] & ~mark_immovable_requests(instance)[request]
    if plan.backup_vm is None:
        return is_allowed & (is_same_zone | (instance.request_arrays.spread_group[request] == NO_GROUP))
    return is_allowed & ~is_same_zone if instance.failure_scope is FailureScope.ZONE else is_allowed
