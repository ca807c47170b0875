"""The two-stage problems by exhaustive search, in plain loops over dicts. Nothing here uses slaplan."""

import itertools
import math
from collections import Counter

SNAPSHOT_HOURS = 730


def enumerate_partitions(items):
    if not items:
        yield []
        return
    for partition in enumerate_partitions(items[1:]):
        yield [[items[0]], *partition]
        for index in range(len(partition)):
            yield [*partition[:index], [items[0], *partition[index]], *partition[index + 1 :]]


def enumerate_placements(future):
    """Yield the (type, tenants) of each VM, for each placement that respects the capacities and `apart`."""
    for partition in enumerate_partitions(future["requests"]):
        options = [[vm_type for vm_type in future["vm_types"] if can_host(vm_type, tenants)] for tenants in partition]
        for vm_types in itertools.product(*options):
            yield list(zip(vm_types, partition, strict=True))


def can_host(vm_type, tenants):
    for time in {tenant.get("start", 0) for tenant in tenants}:
        active = [tenant for tenant in tenants if tenant.get("start", 0) <= time < tenant.get("end", math.inf)]
        labels = [tenant["apart"] for tenant in active if tenant.get("apart")]
        if sum(tenant["cpu"] for tenant in active) > vm_type["cpu"] + 1e-9 or len(set(labels)) < len(labels):
            return False
    return True


def combine_costs(costs, weights, objective):
    if objective == "worst" or math.inf in costs:
        return max(costs)
    return sum(weight * cost for weight, cost in zip(weights, costs, strict=True))


def price_fleet(future, fleet, used, top_up):
    """Return the cost of a plan with the counts `used` under `fleet`, both by type name."""
    running = {vm_type["type"]: max(fleet[vm_type["type"]], used[vm_type["type"]]) for vm_type in future["vm_types"]}
    if sum(count > 0 for count in running.values()) > future.get("max_types", math.inf):
        return math.inf
    commitment = future.get("commitment")
    cost = 0.0
    spend = 0.0
    for vm_type in future["vm_types"]:
        name = vm_type["type"]
        if running[name] > (vm_type["quota"] if vm_type["quota"] is not None else math.inf):
            return math.inf
        cost += running[name] * vm_type["launch_fee"]
        cost += (running[name] - fleet[name]) * (top_up - 1) * vm_type["price"] * SNAPSHOT_HOURS
        if commitment and name in commitment["types"].split():
            spend += running[name] * vm_type["price"]
        else:
            cost += running[name] * vm_type["price"] * SNAPSHOT_HOURS
    if commitment:
        level = max(commitment["owned"], spend) if commitment["may_buy"] else commitment["owned"]
        cost += (level * (1 - commitment["discount"]) + max(0.0, spend - level)) * SNAPSHOT_HOURS
    return cost


def list_fleet_costs(futures, top_up):
    """Return each future's optimal cost under every fleet, by the fleet's counts in the order of the types."""
    names = [vm_type["type"] for vm_type in futures[0]["vm_types"]]
    usages = [
        [
            Counter(used)
            for used in {tuple(sorted(vm_type["type"] for vm_type, _ in vms)) for vms in enumerate_placements(future)}
        ]
        for future in futures
    ]
    max_count = max(len(future["requests"]) for future in futures)
    return {
        counts: [
            min(
                (price_fleet(future, dict(zip(names, counts, strict=True)), used, top_up) for used in used_counts),
                default=math.inf,
            )
            for future, used_counts in zip(futures, usages, strict=True)
        ]
        for counts in itertools.product(range(max_count + 1), repeat=len(names))
    }


def list_placement_spends(future):
    """Return, for each placement over time, its cost outside the commitment and its covered spend in each hour."""
    hours = range(
        min(tenant["start"] for tenant in future["requests"]), max(tenant["end"] for tenant in future["requests"])
    )
    plans = set()
    for vms in enumerate_placements(future):
        other_cost = 0.0
        spend = [0.0] * len(hours)
        for vm_type, tenants in vms:
            other_cost += vm_type["launch_fee"]
            for hour in range(min(tenant["start"] for tenant in tenants), max(tenant["end"] for tenant in tenants)):
                if vm_type["type"] in future["commitment"]["types"].split():
                    spend[hour - hours[0]] += vm_type["price"]
                else:
                    other_cost += vm_type["price"]
        plans.add((other_cost, tuple(spend)))
    return plans


def list_scaling_spends(future):
    """Return the same for each sequence of hourly counts of one type, which changes at once by at most one VM."""
    (vm_type,) = future["vm_types"]
    plans = set()
    for counts in itertools.product(range(1, vm_type["count"] + 1), repeat=len(future["rates"])):
        if all(abs(after - before) <= 1 for before, after in itertools.pairwise((vm_type["initial"], *counts))):
            unmet = sum(
                max(0, rate - count * vm_type["throughput"])
                for rate, count in zip(future["rates"], counts, strict=True)
            )
            plans.add((unmet * 3600 * future["penalty"], tuple(count * vm_type["price"] for count in counts)))
    return plans


def price_level(plans, commitment, level):
    return min(
        other_cost + sum(level * (1 - commitment["discount"]) + max(0.0, value - level) for value in spend)
        for other_cost, spend in plans
    )


def find_best_level_cost(futures, plans, weights, objective):
    """Return the optimum over the level. Between the plans' spends, each plan's cost is linear in it."""
    owned = futures[0]["commitment"]["owned"]
    levels = sorted(
        {owned, *(value for future_plans in plans for _, spend in future_plans for value in spend if value > owned)}
    )

    def compute_costs(level):
        return [
            price_level(future_plans, future["commitment"], level)
            for future, future_plans in zip(futures, plans, strict=True)
        ]

    best = min(combine_costs(compute_costs(level), weights, objective) for level in levels)
    if objective == "worst":  # The optimum may also lie where the costs of two futures' plans cross.
        for low, high in itertools.pairwise(levels):
            lines = {
                (price_level([plan], future["commitment"], low), price_level([plan], future["commitment"], high))
                for future, future_plans in zip(futures, plans, strict=True)
                for plan in future_plans
            }
            lines = [line for line in lines if min(line) < best]
            for (first_low, first_high), (second_low, second_high) in itertools.combinations(lines, 2):
                if (first_low - second_low) * (first_high - second_high) < 0:
                    share = (first_low - second_low) / (first_low - second_low - first_high + second_high)
                    if first_low + share * (first_high - first_low) < best:
                        best = min(best, max(compute_costs(low + share * (high - low))))
    return best
