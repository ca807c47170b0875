"""The baseline `first-fit-decreasing`."""

import random

import pandas as pd
import pytest

import slaplan
from slaplan.placement import Placement


def generate_snapshot(seed):
    rng = random.Random(seed)
    types = [
        {"type": f"t{index}", "cpu": cpu, "memory": memory, "price": rng.uniform(0.5, 1) * (cpu + memory / 4)}
        | {"labels": "disk=ssd" if index % 2 else None}
        for index, (cpu, memory) in enumerate([(2, 8), (4, 8), (8, 8), (4, 32), (12, 16)])
    ]
    pods = [
        {"tenant": f"p{index}", "cpu": rng.randint(1, 4), "memory": rng.randint(1, 12)}
        | {"needs": rng.choice([None, None, "disk=ssd"]), "group": f"g{index % 5}", "max_per_vm": 1 + index % 5}
        for index in range(25)
    ]
    return pods, types


def pack_with_plain_loop(pods, types):
    def list_compatible_types(members):
        if any(sum(other["group"] == pod["group"] for other in members) > pod["max_per_vm"] for pod in members):
            return []
        return [
            vm_type
            for vm_type in types
            if all(sum(pod[name] for pod in members) <= vm_type[name] for name in ("cpu", "memory"))
            and all(pod["needs"] in (None, vm_type["labels"]) for pod in members)
        ]

    nodes = []
    for pod in sorted(pods, key=lambda pod: (-pod["cpu"], -pod["memory"])):
        for node in sorted(nodes, key=len):
            if list_compatible_types([*node, pod]):
                node.append(pod)
                break
        else:
            nodes.append([pod])
    cost = 730 * sum(min(vm_type["price"] for vm_type in list_compatible_types(node)) for node in nodes)
    return {frozenset(pod["tenant"] for pod in node) for node in nodes}, cost


def solve_snapshot(requests, vm_types, resources=("cpu",), **keys):
    tables = {"requests": pd.DataFrame(requests), "vm_types": pd.DataFrame(vm_types)}
    return slaplan.solve(Placement(resources=list(resources), **tables, **keys), "first-fit-decreasing")


@pytest.mark.parametrize("seed", range(20))
def test_packing_equals_plain_loop(seed):
    pods, types = generate_snapshot(seed)
    result = solve_snapshot(pods, types, ("memory", "cpu"))
    expected_nodes, expected_cost = pack_with_plain_loop(pods, types)
    assert {frozenset(names) for _, names in result.plan.stays.groupby("vm")["tenant"]} == expected_nodes
    assert result.cost == pytest.approx(expected_cost)


@pytest.mark.parametrize("survive", ["none", "vm", "zone"])
def test_cluster_rules_hold(survive):
    requests = {"tenant": ["web", "db"], "cpu": [1, 5], "replicas": [7, 2], "max_skew": 1, "max_per_vm": [2, 1]}
    types = {"type": ["small", "large"], "cpu": [2, 8], "price": [1, 3]}
    result = solve_snapshot(requests, types, zones=["a", "b", "c"], rules={"max_types": 1, "survive": survive})
    assert result.valid
    assert set(result.plan.vms["type"]) == {"large"}


def test_quota_selects_next_cheapest_type():
    types = {"type": ["cheap", "expensive"], "cpu": 4, "price": [1, 2], "quota": [1, None]}
    result = solve_snapshot({"tenant": ["web"], "cpu": 3, "replicas": 3}, types)
    assert sorted(result.plan.vms["type"]) == ["cheap", "expensive", "expensive"]


def test_pinned_tenant_keeps_its_vm_which_is_filled_first():
    requests = {"tenant": ["a", "b", "new"], "cpu": [1, 2, 1], "pinned": [False, True, False]}
    today = pd.DataFrame({"vm": ["n1", "n2"], "type": "m", "tenant": ["a", "b"]})
    result = solve_snapshot(requests, {"type": ["m"], "cpu": 4, "price": 1}, today=today)
    assert result.plan.vms["vm"].tolist() == ["n2"]


def test_intolerant_tenant_does_not_displace_spot():
    requests = {"tenant": ["batch", "web"], "cpu": [6, 1], "tolerates": ["spot", None]}
    types = {"type": ["s", "l", "x"], "cpu": [1, 8, 8], "price": [1, 8, 2], "taints": [None, None, "spot"]}
    assert solve_snapshot(requests, types).cost == pytest.approx(3 * 730)


def test_requests_over_time_are_refused():
    with pytest.raises(slaplan.InputError, match="packs a snapshot"):
        slaplan.solve(slaplan.load("placement"), "first-fit-decreasing")
