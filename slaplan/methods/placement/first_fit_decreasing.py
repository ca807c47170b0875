"""The method `first-fit-decreasing`: a node autoscaler's packing, as a baseline for snapshots."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Bools
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.heuristics.placement.construction.first_fit_decreasing import PackingSetup, pack_first_fit_decreasing
from slaplan.methods.placement.survival.backups import offer_with_backups
from slaplan.methods.run import Run
from slaplan.problems.placement import Placement
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM, Feature


def get_unsupported_reason(problem: Placement) -> str | None:
    """Return a message if the problem has something that the method does not model."""
    if not problem.instance.is_snapshot:
        return "it packs a snapshot, and these requests start or end at several times. Use the method online or auto."
    if Feature.VIOLATION_BUDGET | Feature.RESPONSE_LIMITS in problem.instance.features:
        return "it does not model rules.max_violations. Remove that key, or use the method auto."
    return None


def run_first_fit_decreasing(problem: Placement, run: Run[Plan]) -> None:
    """Pack a snapshot as Karpenter does: the largest tenant first, and each new VM as its cheapest possible type."""
    instance = problem.instance.without_backups()
    ranked_plans = []
    failure = ""
    for setup in _list_setups(instance):
        try:
            plan = _pack_within_type_limit(instance, setup, run.budget)
        except HeuristicFailedError as error:
            failure = str(error)
            continue
        evaluation = instance.evaluate(plan)
        if evaluation.valid:
            ranked_plans.append(((evaluation.cost, evaluation.metrics["moves"]), plan))
        else:
            failure = f"its packing breaks a rule: {evaluation.faults[0]}"
    # A more expensive packing is used only if the cheaper ones cannot be completed with backups.
    for _, plan in sorted(ranked_plans, key=lambda entry: entry[0]):
        try:
            offer_with_backups(problem.instance, run, plan.with_instance(problem.instance))
        except HeuristicFailedError as error:
            failure = str(error)
        if run.plan is not None:
            return
    raise HeuristicFailedError(failure)


def _list_setups(instance: Instance) -> Iterator[PackingSetup]:
    """Yield a setup for each degree of consolidation, with one node pool and with one for each market."""
    is_any_vm = np.ones(len(instance.initial_fleet), dtype=bool)
    is_offered = np.ones(len(instance.types), dtype=bool)
    has_both_markets = len(np.unique(instance.types.is_spot)) > 1
    for separates_markets in (False, True) if has_both_markets else (False,):
        setup = PackingSetup(is_offered, is_any_vm, keeps_tenants=True, separates_markets=separates_markets)
        yield setup
        if len(instance.initial_fleet) and instance.is_movable.any():
            yield replace(setup, keeps_tenants=False)
            yield replace(setup, keeps_tenants=False, is_vm_available=_mark_required_vms(instance))


def _mark_required_vms(instance: Instance) -> Bools:
    """Return whether each VM of the initial fleet has an immovable tenant."""
    return np.isin(
        np.arange(len(instance.initial_fleet)), instance.request_arrays.initial_vm_index[~instance.is_movable]
    )


def _pack_within_type_limit(instance: Instance, setup: PackingSetup, budget: Budget) -> Plan:
    """Pack with all types and, if that exceeds `max_types`, again with a selection of them."""
    plan = pack_first_fit_decreasing(instance, setup, budget)
    if instance.max_types is None or len(np.unique(instance.types.base_type[plan.vm_type])) <= instance.max_types:
        return plan
    is_offered = _select_offerings(plan, instance.max_types)
    is_vm_available = setup.is_vm_available & is_offered[instance.initial_fleet.type]
    return pack_first_fit_decreasing(
        instance, replace(setup, is_offered=is_offered, is_vm_available=is_vm_available), budget
    )


def _select_offerings(plan: Plan, max_types: int) -> Bools:
    """Return the offerings of `max_types` base types, by greedy set cover and then by their cost in `plan`."""
    instance = plan.instance
    types = instance.types
    requests = instance.request_arrays
    placed = np.flatnonzero(instance.is_movable | (requests.initial_vm_index == NO_VM))
    keys = np.column_stack([instance.integer_sizes.size, requests.eligibility_class, requests.spread_group != NO_GROUP])
    distinct = placed[np.unique(keys[placed], axis=0, return_index=True)[1]]
    fits = instance.create_subproblem(np.sort(distinct), with_fleet=False).fits
    # A member of a spread group needs an offering in each of its zones.
    spread_fits = fits[requests.spread_group[np.sort(distinct)] != NO_GROUP]
    fits = np.vstack([fits, *(spread_fits & (types.zone == zone) for zone in range(instance.spread.zone_count))])
    groups = types.offerings_by_base_type
    covers = np.column_stack([fits[:, offerings].any(axis=1) for offerings in groups])  # (demands, base types)
    plan_costs = np.bincount(plan.vm_type, types.price[plan.vm_type], len(types))
    costs = np.array([plan_costs[offerings].sum() for offerings in groups])
    prices = np.array([types.price[offerings].min() for offerings in groups])
    required_types = instance.initial_fleet.type[_mark_required_vms(instance)]
    is_selected = np.array([np.isin(offerings, required_types).any() for offerings in groups])
    for _ in range(max_types - is_selected.sum()):
        gains = covers[~covers[:, is_selected].any(axis=1)].sum(axis=0)
        is_selected[np.lexsort((prices, -costs, -gains, is_selected))[0]] = True
    return np.isin(types.base_type, types.base_type[[groups[index][0] for index in np.flatnonzero(is_selected)]])
