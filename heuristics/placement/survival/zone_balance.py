"""Spreads a plan's VMs evenly over the zones, which minimises the standby capacity for the failure of a zone."""

from dataclasses import replace

import numpy as np

from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM

MAX_PRICE_RATIO = 1.1  # between a VM's new offering and its old one


def balance_zones(plan: Plan) -> Plan:
    """Give each new VM without a member of a spread group the same type in the zone with the lowest cost so far."""
    instance = plan.instance
    requests = instance.request_arrays
    types = instance.types
    segments, vm = plan.split_into_segments()
    is_fixed = plan.initial_vm_index != NO_VM
    is_fixed[vm[requests.spread_group[segments.request_index] != NO_GROUP]] = True
    order = np.argsort(vm, kind="stable")
    hosted = np.split(segments.request_index[order], np.searchsorted(vm[order], np.arange(1, len(plan.vm_type))))
    rent = types.price[plan.vm_type] * (plan.stop - plan.launch)
    zone_rent = np.bincount(types.zone[plan.vm_type], rent * is_fixed, instance.spread.zone_count)
    vm_type = plan.vm_type.copy()
    by_rent = np.argsort(-rent, kind="stable")
    for index in by_rent[~is_fixed[by_rent]]:
        old_type = vm_type[index]
        is_similar = (types.base_type == types.base_type[old_type]) & (types.is_spot == types.is_spot[old_type])
        options = np.flatnonzero(is_similar & (types.price <= types.price[old_type] * MAX_PRICE_RATIO))
        options = options[instance.fits[hosted[index][:, None], options].all(axis=0)]
        vm_type[index] = options[zone_rent[types.zone[options]].argmin()]
        zone_rent[types.zone[vm_type[index]]] += rent[index]
    return replace(plan, vm_type=vm_type)
