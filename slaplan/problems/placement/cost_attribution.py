"""Attributes a snapshot's saving to its causes, and its cost to tenants. Both results add up to their totals."""

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints, safe_divide
from slaplan.problems.placement.commitments.linearization import linearize_prices
from slaplan.problems.placement.commitments.spend import compute_full_period_curves, fix_owned_levels
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.node_pools import get_instance_type
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_VM
from slaplan.problems.placement.readers.overhead import PODS

NO_VALUE = "(none)"  # the row of the tenants whose cell is empty
MAX_CATEGORIES = 1000
MAX_UNIQUE_CATEGORIES = 40  # A longer column without a repeated value holds identifiers.


def is_categorical(values: pd.Series) -> bool:
    """Return whether the tenants' cells `values` name categories, unlike constants, identifiers and measurements."""
    distinct = values.drop_duplicates()
    max_count = MAX_CATEGORIES if len(distinct) < len(values) else MAX_UNIQUE_CATEGORIES
    return 1 < len(distinct) <= max_count and not distinct.str.fullmatch(r"-?\d*[.,]\d+").any()


def list_priced_dimensions(instance: Instance) -> Ints:
    """Return the requested dimensions other than the pod count, or all dimensions if there is none."""
    is_pod_count = np.array([name.lower() == PODS for name in instance.resources])
    is_priced = ~is_pod_count & instance.request_arrays.size.any(axis=0)
    return np.flatnonzero(is_priced) if is_priced.any() else np.arange(len(is_priced))


def compute_rent(instance: Instance, vm_type: Ints) -> float:
    """Return the recurring cost of VMs with the types `vm_type` over the snapshot's period."""
    return float(instance.initial_vm_full_period_cost[vm_type].sum())


def compute_commitment_cost(instance: Instance, vm_type: Ints) -> float:
    """Return the commitments' net cost for VMs with the types `vm_type`, which is 0 without commitments."""
    commitments = instance.commitments
    if commitments is None:
        return 0.0
    curves = compute_full_period_curves(instance, vm_type)
    return float(commitments.compute_net_costs(curves, commitments.choose_levels(curves)).sum())


def decompose_saving(plan: Plan, cost: float) -> pd.Series:
    """Return the series of `Placement.decompose_saving` for a `plan` with the evaluated `cost`."""
    instance = plan.instance
    dimensions = list_priced_dimensions(instance)
    demand = instance.request_arrays.size[:, dimensions].sum(axis=0)
    type_size = (instance.source.types.capacity[:, dimensions] / np.where(demand > 0, demand, 1)).mean(axis=1)
    on_demand_cost = _compute_on_demand_costs(instance)
    before = instance.initial_fleet.type
    after = plan.vm_type
    size_before = type_size[before].sum()
    packing = on_demand_cost[before].sum() * (1 - type_size[after].sum() / size_before) if size_before else 0.0
    discount = on_demand_cost - instance.initial_vm_full_period_cost
    parts = {
        "packing": packing,
        "family": on_demand_cost[before].sum() - on_demand_cost[after].sum() - packing,
        "spot": discount[after].sum() - discount[before].sum(),
        "one-time costs": compute_rent(instance, after) - cost,
    }
    if instance.commitments is not None:
        net_cost = compute_commitment_cost(instance, after)
        parts["one-time costs"] += net_cost
        parts["commitments"] = instance.baseline.commitment_cost - net_cost
    return pd.Series(parts, name="saving", dtype=float)


def allocate_cost(plan: Plan, cost: float, values: pd.Series) -> pd.DataFrame:
    """Return the table of `Placement.allocate_cost`. `values` holds each tenant's cell, and its name is the header."""
    instance = plan.instance
    requests = instance.request_arrays
    request_of_stay = requests.tenant_offsets[plan.tenant]
    used, total = _allocate_to_tenants(instance, request_of_stay, plan.vm_type, plan.vm, cost)
    table = pd.DataFrame({"tenants": 1, "used": used, "idle": total - used, "cost": total})
    if len(instance.initial_fleet):
        running = np.flatnonzero(requests.initial_vm_index != NO_VM)
        vm = requests.initial_vm_index[running]
        table["today"] = _allocate_to_tenants(
            fix_owned_levels(instance), running, instance.initial_fleet.type, vm, instance.baseline.cost
        )[1]
        table["saved"] = table["today"] - table["cost"]
    table = table.groupby(values.replace("", NO_VALUE).to_numpy()).sum().rename_axis(str(values.name))
    return table.sort_values("cost", ascending=False, kind="stable")


def _allocate_to_tenants(
    instance: Instance, requests: Ints, fleet_types: Ints, vm: Ints, cost: float
) -> tuple[Floats, Floats]:
    """Return each tenant's cost of the capacity that it requests, and its part of the total `cost`.

    `fleet_types` has the type of each VM, and `vm` has the VM of each of `requests`.
    """
    vm_type = fleet_types[vm]
    dimensions = list_priced_dimensions(instance)
    capacity = instance.source.types.capacity[vm_type][:, dimensions]
    shares = instance.request_arrays.size[requests][:, dimensions] / np.where(capacity > 0, capacity, np.inf)
    mean_share = shares.sum(axis=1) / (capacity > 0).sum(axis=1).clip(min=1)
    request_costs = mean_share * _compute_discounted_costs(instance, fleet_types)[vm_type]
    used = np.bincount(instance.request_arrays.tenant[requests], request_costs, len(instance.tenants)).astype(float)
    weights = used if used.any() else np.ones(len(used))
    return used, cost * weights / weights.sum()


def _compute_discounted_costs(instance: Instance, fleet_types: Ints) -> Floats:
    """Return each type's cost of one VM, with a commitment's discount spread over its VMs among `fleet_types`."""
    commitments = instance.commitments
    if commitments is None:
        return instance.initial_vm_full_period_cost
    curves = compute_full_period_curves(instance, fleet_types)
    spend = np.array([curve.list_cost for curve in curves]) / commitments.horizon_hours
    covered_share = safe_divide(np.minimum(spend, commitments.choose_levels(curves)), spend)
    return linearize_prices(instance, 1 - commitments.discount * covered_share).initial_vm_full_period_cost


def _compute_on_demand_costs(instance: Instance) -> Floats:
    """Return each offering's cost on demand: in its zone, else in the cheapest zone, else its own cost."""
    types = instance.source.types
    cost = pd.Series(instance.initial_vm_full_period_cost)
    names = types.type_name.map(get_instance_type).to_numpy()
    on_demand = cost.mask(types.is_spot)
    in_zone = on_demand.groupby([names, types.zone]).transform("min")
    return on_demand.fillna(in_zone).fillna(on_demand.groupby(names).transform("min")).fillna(cost).to_numpy()
