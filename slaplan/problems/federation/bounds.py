"""A lower bound on the cost, from the relaxation in which migrations are free and hosts pool their capacity."""

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.federation.instance import Instance


def compute_pooled_bound(problem: Instance) -> float:
    """Return a lower bound on the cost of the scenario's account under every valid plan."""
    if problem.account is None:
        return _compute_federation_bound(problem)
    return _compute_provider_bound(problem, problem.account)


def _compute_federation_bound(problem: Instance) -> float:
    """Bound the federation's cost, in which payments between providers cancel.

    Use above the largest host's capacity is always a shortage. All other demand is either served from the pool or
    penalised at the lowest rate.
    """
    use = problem.usage.use
    rate = problem.vms.shortage_penalty
    demand = _sum_demand(problem, np.ones(len(use), bool))
    max_capacity = problem.hosts.capacity.max(axis=0)
    unavoidable_penalty = 0.0
    for vm, resource in np.argwhere(use.max(axis=2) > max_capacity):
        excess = (use[vm, resource] - max_capacity[resource]).clip(0)
        demand[resource] -= excess
        unavoidable_penalty += rate[vm, resource] * excess.sum()
    pool_capacities, power_costs = _list_host_pools(problem, slice(None), demand)
    min_rate = rate.min(axis=0)
    min_tick_cost = np.where(problem.usage.live.any(axis=0), np.inf, 0.0)
    for capacity, power_cost in zip(pool_capacities[1:], power_costs[1:], strict=True):
        np.minimum(min_tick_cost, power_cost + min_rate @ (demand - capacity).clip(0), out=min_tick_cost)
    return float(problem.hosts.price.sum() * problem.ticks + unavoidable_penalty + min_tick_cost.sum())


def _compute_provider_bound(problem: Instance, provider: int) -> float:
    """Bound one provider's cost.

    Each unit of its capacity either serves its own demand, which saves the lowest external unit cost, or serves a
    partner's demand at the highest price.
    """
    terms = problem.terms
    providers = problem.providers
    hosts = problem.host_slices[provider]
    is_owned = problem.vms.owner == provider
    external_cost = _compute_external_unit_cost(problem, provider, is_owned) if is_owned.any() else np.zeros(2)
    max_bid = max(1, providers.idle_bid[provider], providers.full_bid[provider])
    sale_price = terms.price[:, provider].max(axis=0) * max_bid
    owned_demand = _sum_demand(problem, is_owned)
    partner_demand = _sum_demand(problem, terms.exist[problem.vms.owner, provider])
    serves_owned_first = (external_cost >= sale_price)[:, None]
    min_tick_cost = np.full(problem.ticks, np.inf)
    for capacity, power_cost in zip(*_list_host_pools(problem, hosts, owned_demand + partner_demand), strict=True):
        served = np.minimum(owned_demand, np.where(serves_owned_first, capacity, (capacity - partner_demand).clip(0)))
        income = sale_price @ np.minimum(partner_demand, capacity - served)
        np.minimum(min_tick_cost, power_cost + external_cost @ (owned_demand - served) - income, out=min_tick_cost)
    return float(problem.hosts.price[hosts].sum() * problem.ticks + min_tick_cost.sum())


def _compute_external_unit_cost(problem: Instance, provider: int, is_owned: Bools) -> Floats:
    """Return the lowest cost (2,) of a unit of demand that `provider` does not serve: a fee or a net penalty."""
    terms = problem.terms
    is_seller = terms.exist[provider] & problem.has_hosts
    min_first_bid = np.minimum(problem.providers.idle_bid, problem.providers.full_bid)
    min_bid = (min_first_bid * (1 - problem.settings.second_round_cut)).clip(max=1)
    min_fee = (terms.price[provider] * min_bid[:, None])[is_seller].min(axis=0, initial=np.inf)
    max_compensation = terms.compensation[provider, is_seller].max(initial=0)
    return np.minimum(min_fee, problem.vms.shortage_penalty[is_owned].min(axis=0) * (1 - max_compensation))


def _sum_demand(problem: Instance, is_selected: Bools) -> Ints:
    """Return the total use (2, ticks) of the selected VMs."""
    return problem.usage.use.sum(axis=0, dtype=np.int32, where=is_selected[:, None, None]).astype(np.int64)


def _list_host_pools(problem: Instance, hosts: slice, demand: Ints) -> tuple[Ints, Floats]:
    """Return the maximum capacity (pools, 2, 1) and the minimum power cost (pools,) by number of powered hosts.

    The first pool is empty. Dominated pools are omitted.
    """
    sorted_capacity = np.sort(problem.hosts.capacity[hosts], axis=0)[::-1]
    capacities = np.vstack([np.zeros(2, np.int64), sorted_capacity]).cumsum(axis=0)[:, :, None]
    power_costs = np.append(0, np.sort(problem.hosts.power_price[hosts]).cumsum())
    is_candidate = np.append(np.diff(power_costs) > 0, True)  # a larger pool with the same cost dominates
    is_candidate[0] = True
    covers_peak = (capacities[:, :, 0] >= demand.max(axis=1)).all(axis=1) & is_candidate
    covers_peak[0] = False
    is_candidate[1:] &= np.cumsum(covers_peak)[:-1] == 0  # a pool that covers the peak dominates all larger ones
    return capacities[is_candidate], power_costs[is_candidate]
