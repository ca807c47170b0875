"""Tiny random scenarios with commitments, and their optima by trying every plan."""

import random
from functools import cache

from placement.cluster_instances import generate_cluster_scenario
from placement.instances import enumerate_plans, generate_scenario, list_segments
from placement.reference import ReferenceEvaluator


def draw_commitments(scenario, rng):
    names = [vm_type["type"] for vm_type in scenario["vm_types"] if vm_type.get("taints") != "spot"]
    max_price = max(vm_type["price"] for vm_type in scenario["vm_types"])
    return [
        {
            "name": f"plan-{index}",
            "discount": rng.choice([0, 0.2, 0.37, 0.6]),
            "types": types,
            "owned": rng.choice([0, 0, 0.4, 1, 1.3, 4]) * max_price,
            "may_buy": rng.random() < 0.6,
        }
        for index, types in enumerate(rng.choice([[None], names[:1], names[-1:], names]))
    ]


@cache
def solve_with_commitments_exhaustively(seed, max_segments=4):
    """Return a scenario that is small enough to search, and its optimum or None. An odd `seed` has zones."""
    for attempt in range(1000):
        key = f"committed-{seed}-{attempt}"
        scenario = generate_cluster_scenario(key) if seed % 2 else generate_scenario(key, horizon=4 + seed % 3)
        if seed % 6 == 2:
            last_rows = {row["tenant"]: row for row in scenario["requests"]}.values()
            scenario["requests"] = [row | {"start": 0, "end": 4} for row in last_rows]
        scenario["commitments"] = draw_commitments(scenario, random.Random(key))
        reference = ReferenceEvaluator(scenario)
        if 3 <= len(list_segments(reference)) <= (3 if seed % 2 else max_segments):
            costs = (reference.price_plan(vms, stays) for vms, stays in enumerate_plans(reference))
            return scenario, min((cost for cost in costs if cost is not None), default=None)
    raise AssertionError("no small scenario")
