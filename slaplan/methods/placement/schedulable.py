"""Runs a method under `rules.scheduler`, so that the returned fleet also suits a scheduler that ignores the plan.

The bound is that of the scenario's other rules, so the gap includes the price of this one.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.errors import HeuristicFailedError
from slaplan.core.formatting import format_value
from slaplan.heuristics.placement.scheduler.padding import count_orders, pad_plan
from slaplan.heuristics.placement.scheduler.simulation import mark_immovable_requests
from slaplan.heuristics.placement.survival.zone_balance import balance_zones
from slaplan.methods.placement.constructions import build_vm_per_tenant_plan
from slaplan.methods.placement.schedule import run_schedule
from slaplan.methods.placement.stages import Stage
from slaplan.methods.placement.state import SearchState
from slaplan.methods.placement.survival.backups import offer_with_backups
from slaplan.methods.placement.tie_breaking import EXCHANGE_FRACTION, count_moves, offer_if_better
from slaplan.methods.run import Run
from slaplan.problems.placement.compiler import compute_usable_capacity
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_VM
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

MAX_SIMULATED_TENANTS = 10_000
SOLVE_FRACTION = 0.4  # of the time, for the scenario as it is
RESUMED_SOLVE_FRACTION = 0.8  # of the time that remains at the end, if that scenario is not solved
RESERVED_SOLVE_FRACTION = 0.25  # of the rest, for the scenario with a reserve on each VM
MAX_RESERVED_SOLVE_SECONDS = 10.0
RESERVE_FACTORS = (1, 2)  # times the largest tenant
MAX_PRICE_RATIO = 3.0  # between a padded fleet and the one that it extends
NEGLIGIBLE_COST_FRACTION = 0.02

Solve = Callable[[SearchState], None]


def run_schedule_for_scheduler(state: SearchState, improvement_stages: Sequence[Stage]) -> None:
    """Call `run_schedule`, and under `rules.scheduler` add the VMs that the simulated scheduler needs."""
    solve = partial(run_schedule, improvement_stages=improvement_stages)
    instance = state.instance
    run = state.run
    is_supported = instance.is_snapshot and state.request_count <= MAX_SIMULATED_TENANTS
    if instance.source.rules.scheduler == "none" or not is_supported:
        if instance.source.rules.scheduler != "none":
            run.add_note(
                f"rules.scheduler applies to snapshots of up to {MAX_SIMULATED_TENANTS:,} tenants, so this fleet "
                "was not simulated, and the scheduler may leave pods pending on it. Set rules.headroom instead."
            )
        solve(state)
        return
    budget = run.budget.allocate_fraction(SOLVE_FRACTION)
    packing_run = replace(run, budget=budget, bounds=list(run.bounds), history=[], on_change=None)
    run.best = None  # The initial plan, which `packing_run` holds, is not simulated yet.
    try:
        with suppress(TimeLimitExceeded):
            solve(replace(state, run=packing_run))
        _offer_schedulable_plans(state, solve, packing_run)
    finally:  # Ctrl-C keeps the best plan
        if run.plan is None and packing_run.plan is not None:
            run.offer(packing_run.plan)
            run.add_note(
                "No fleet was found on which the simulated scheduler places every pod, so some may be pending."
            )
        run.prove(packing_run.bound)
        run.rejected = packing_run.rejected
        if packing_run.infeasibility_causes:
            run.report_infeasible(*packing_run.infeasibility_causes)
    if run.plan is None and not run.is_solved:
        budget.check()


def _offer_schedulable_plans(state: SearchState, solve: Solve, packing_run: Run[Plan]) -> None:
    """Offer today's fleet and the padded plan of `packing_run`, and resume that run with the time that is left."""
    run = state.run
    if packing_run.infeasibility_causes:
        return
    _offer_initial_fleet(state)
    state = replace(state, params=replace(state.params, tie_breaking_min_seconds=0.0))  # keeps the deadline
    first_plan = packing_run.plan
    is_timed_out = False
    try:
        if first_plan is not None:
            _offer_padded_plans(state, solve, first_plan)
    except TimeLimitExceeded:
        is_timed_out = run.plan is None or _is_initial_fleet(run.plan)
    if is_timed_out:
        run.add_note(
            "The time limit ended before a new fleet passed the simulation of rules.scheduler. Without that rule, "
            f"the best plan found costs {format_value(packing_run.cost or 0.0)}. Raise the time limit."
        )
    if not packing_run.is_solved and not run.budget.expired and run.budget.iterations is None:
        packing_run.budget = run.budget.allocate_fraction(RESUMED_SOLVE_FRACTION)
        with suppress(TimeLimitExceeded):
            solve(replace(state, run=packing_run))
        if packing_run.plan is not first_plan:
            with suppress(TimeLimitExceeded):
                _offer_padded_plan(run, packing_run.require_plan())
    if run.plan is None or run.cost is None or packing_run.cost is None:
        return
    if not _is_initial_fleet(run.plan):
        order_count = count_orders(state.request_count, len(run.plan.vm_type))
        run.add_note(
            f"A simulated kube-scheduler placed every pod on this fleet in each of {order_count} random orders."
        )
    if run.cost > packing_run.cost and not is_timed_out:
        run.add_note(
            f"The price of rules.scheduler is {format_value(run.cost - packing_run.cost)}: the best plan found without "
            f"it costs {format_value(packing_run.cost)}. The bound ignores the scheduler, so the gap includes this "
            "price."
        )


def _offer_initial_fleet(state: SearchState) -> None:
    """Offer the plan that changes nothing, if it is valid."""
    instance = state.instance
    run = state.run
    if len(instance.initial_fleet) and not instance.baseline.unserved_tenant_count:
        unchanged_run = Run(instance, run.budget, run.method)
        with suppress(TimeLimitExceeded, HeuristicFailedError):
            offer_with_backups(instance, unchanged_run, build_vm_per_tenant_plan(instance.without_backups()))
        if unchanged_run.plan is not None and _is_initial_fleet(unchanged_run.plan):
            run.offer(unchanged_run.plan)


def _offer_padded_plans(state: SearchState, solve: Solve, plan: Plan) -> None:
    """Pad `plan`. If that is expensive, first pad plans that leave room on each VM, which are usually cheaper."""
    run = state.run
    if _offer_padded_plan(run, plan, 1 + NEGLIGIBLE_COST_FRACTION):
        return
    for factor in RESERVE_FACTORS:
        budget = run.budget.allocate_fraction(RESERVED_SOLVE_FRACTION, MAX_RESERVED_SOLVE_SECONDS)
        budget.check()
        with suppress(HeuristicFailedError):
            if reserved_plan := _solve_with_reserve(state, solve, factor, budget):
                _offer_padded_plan(run, reserved_plan)
    _offer_padded_plan(run, plan)


def _offer_padded_plan(run: Run[Plan], plan: Plan, max_price_ratio: float = MAX_PRICE_RATIO) -> bool:
    """Return whether `plan` can be padded within `max_price_ratio` times its price and the price of the run's plan."""
    if _is_initial_fleet(plan):
        run.offer(plan, wins_ties=True)
        return True
    price = plan.instance.types.price
    max_price = max_price_ratio * price[plan.vm_type].sum()
    if run.plan is not None:
        max_price = min(max_price, price[run.plan.vm_type].sum())
    if padded_plan := pad_plan(plan, run.budget, max_price):
        offer_if_better(run, padded_plan)
        if padded_plan.backup_vm is None and run.plan is padded_plan and count_moves(run):
            _remove_moves(run)
    return padded_plan is not None


def _remove_moves(run: Run[Plan]) -> None:
    """Return tenants to their VMs of today, but keep the offerings of the fleet that passed the simulation."""
    from slaplan.heuristics.placement import move_reduction  # SciPy is slow to import

    instance = run.require_plan().instance
    vm_type = np.sort(run.require_plan().vm_type)
    budget = run.budget.allocate_fraction(EXCHANGE_FRACTION)
    for step in (
        move_reduction.match_to_fleet,
        partial(move_reduction.return_tenants, budget=budget, may_empty_vms=False),
    ):
        plan = step(instance, VmSequenceAssignment.from_plan(run.require_plan())).to_plan(instance)
        if np.array_equal(np.sort(plan.vm_type), vm_type):
            offer_if_better(run, plan)


def _is_initial_fleet(plan: Plan) -> bool:
    """Return whether `plan` keeps today's VMs and moves nothing, so that the scheduler has nothing to place."""
    instance = plan.instance
    segments, vm = plan.split_into_segments()
    is_unmoved = plan.initial_vm_index[vm] == instance.request_arrays.initial_vm_index[segments.request_index]
    has_same_vms = len(plan.vm_type) == len(instance.initial_fleet) and (plan.initial_vm_index != NO_VM).all()
    return bool(has_same_vms and is_unmoved.all())


def _solve_with_reserve(state: SearchState, solve: Solve, factor: float, budget: Budget) -> Plan | None:
    """Return a plan that has room for `factor` times the largest tenant on each VM, which favours large VMs."""
    instance = state.instance
    reserved = _reserve_capacity(instance.without_backups(), factor)
    if reserved.find_infeasibility_causes():
        return None
    reserved_run = Run(reserved, budget, state.run.method, start_time=state.run.start_time)
    reserved_run.prove(reserved.compute_lower_bound())
    with suppress(TimeLimitExceeded):
        solve(SearchState(reserved, reserved_run, state.params))
    if reserved_run.plan is None:
        return None
    completed_run = Run(instance, state.run.budget, state.run.method)
    offer_with_backups(instance, completed_run, balance_zones(reserved_run.plan.with_instance(instance)))
    return completed_run.plan


def _reserve_capacity(instance: Instance, factor: float) -> Instance:
    """Add to each type's overhead `factor` times the largest movable sizes, but leave room for the pinned tenants."""
    requests = instance.request_arrays
    types = instance.types
    source = instance.source
    is_immovable = mark_immovable_requests(instance)
    pinned_load = np.zeros((len(instance.initial_fleet), len(instance.resources)))
    np.add.at(pinned_load, requests.initial_vm_index[is_immovable], requests.size[is_immovable])
    min_capacity = np.zeros_like(types.allocatable_capacity)
    np.maximum.at(min_capacity, instance.initial_fleet.type, pinned_load / (1 - source.headroom))
    reserve = factor * requests.size[~is_immovable].max(axis=0, initial=0)
    capacity = np.maximum(types.allocatable_capacity - reserve, min_capacity)
    overhead = source.types.overhead + types.allocatable_capacity - capacity
    return replace(
        instance,
        types=replace(types, allocatable_capacity=capacity, usable_capacity=compute_usable_capacity(capacity, source)),
        source=replace(source, types=replace(source.types, overhead=overhead)),
    )
