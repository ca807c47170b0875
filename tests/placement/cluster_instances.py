"""Tiny random scenarios that mix the rules of clusters with all others, and their optima by trying every plan."""

import random
from functools import cache

from placement.instances import enumerate_plans, generate_scenario, list_segments
from placement.reference import ReferenceEvaluator, expand_replicas


def generate_cluster_scenario(seed, tenants=2, max_replicas=3, horizon=4):
    rng = random.Random(f"cluster-{seed}")

    def choose_with_chance(chance, value):
        return value if rng.random() < chance else None

    scenario = generate_scenario(seed, tenants, horizon)
    zones = rng.choice([["a", "b"], ["a", "b"], ["a", "b", "c"]])
    resources = scenario["resources"]
    requests = scenario["requests"]
    if rng.random() < 0.4:
        requests = [row | {"start": 0, "end": 4} for row in {row["tenant"]: row for row in requests}.values()]
    shared_group = choose_with_chance(0.3, "all")
    columns = {}
    for tenant in dict.fromkeys(row["tenant"] for row in requests):
        limits = {
            "max_per_vm": choose_with_chance(0.4, rng.randint(1, 2)),
            "max_skew": choose_with_chance(0.7, rng.choice([0, 1, 1, 1, 1, 1, 1, 2])),
        }
        if shared_group and columns:
            limits = {name: columns["t0"][name] for name in limits}
        columns[tenant] = limits | {
            "group": shared_group,
            "needs": choose_with_chance(0.25, rng.choice(["disk=ssd", "zone=a|b", "zone!=a", "type!=small zone=b"])),
            "tolerates": choose_with_chance(0.6, "spot"),
        }
    requests = [row | columns[row["tenant"]] | {"replicas": rng.randint(1, max_replicas)} for row in requests]
    small, large = scenario["vm_types"]
    small |= {"taints": choose_with_chance(0.3, "spot"), "zones": choose_with_chance(0.3, "a")}
    large |= {"labels": "disk=ssd", "quota": choose_with_chance(0.3, rng.randint(2, 3) * tenants // 2)}
    scenario |= {"requests": requests, "zones": zones}
    if scenario.pop("today", None):
        first_start = min(row["start"] for row in requests)
        fleet = [("old0", "large", "b"), ("old1", "small", "a"), ("old2", "large", "a")][: 1 + tenants // 2]
        scenario["today"] = [
            dict(zip(("vm", "type", "zone"), rng.choice(fleet), strict=True), tenant=row["tenant"])
            for row in expand_replicas(requests)
            if row["start"] == first_start
        ]
    if rng.random() < 0.3:
        scenario["overhead"] = {resources[0]: small[resources[0]] / 5}
    if rng.random() < 0.2:
        scenario["rules"]["headroom"] = {resources[-1]: 0.1}
    if rng.random() < 0.4:
        scenario["rules"]["max_types"] = 1
    return scenario


@cache
def solve_cluster_exhaustively(seed, max_segments=3):
    """Return a scenario that is small enough to search, and its optimum or None."""
    for attempt in range(1000):
        scenario = generate_cluster_scenario(f"{seed}-{attempt}")
        reference = ReferenceEvaluator(scenario)
        if 3 <= len(list_segments(reference)) <= max(3, max_segments - scenario["rules"]["prelaunch"]):
            costs = (reference.price_plan(vms, stays) for vms, stays in enumerate_plans(reference))
            return scenario, min((cost for cost in costs if cost is not None), default=None)
    raise AssertionError("no small scenario")


def price_with_reference(scenario, plan):
    vms = [(row.vm, (row.type, row.zone), row.launch, row.stop) for row in plan.vms.itertuples()]
    return ReferenceEvaluator(scenario).price_plan(vms, list(plan.stays.itertuples(index=False)))
