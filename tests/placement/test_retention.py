"""The retention relaxation against exhaustive search, its rounded plans, and the relabelling of identical tenants."""

import random

import numpy as np
import pytest
from placement.instances import build_from_dicts, enumerate_plans
from placement.reference import ReferenceEvaluator

from slaplan.core.budget import Budget
from slaplan.formulations.placement.retention import RetentionRelaxation
from slaplan.heuristics.placement.move_reduction import match_to_fleet, relabel_identical_tenants
from slaplan.methods.placement.params import SearchParams
from slaplan.methods.placement.retention import solve_retention_lp
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.problems.placement.packing.snapshot import SnapshotPacking
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment


def generate_snapshot(seed):
    rng = random.Random(seed)
    requests = [
        {"tenant": f"t{index}", "start": 0, "end": 2, "cpu": rng.choice([1, 2, 2, 4]), "memory": rng.choice([1, 3])}
        | {"pinned": rng.random() < 0.15}
        for index in range(3)
    ]
    vm_types = [
        {"type": name, "price": rng.choice([1, 2, 3, 5, 5, 1e9]), "cpu": cpu, "memory": rng.choice([3, 8])}
        | {"boot_seconds": rng.choice([0, 0, 60]), "launch_fee": rng.choice([0, 0, 3, 1e9])}
        | {"quota": rng.choice([None, None, None, 1, 2])}
        for name, cpu in (("small", 4), ("large", 8))
    ]
    fleet = [(f"old{index}", rng.choice(["small", "large"])) for index in range(3)]
    today = [dict(zip(("vm", "type"), rng.choice(fleet), strict=True), tenant=row["tenant"]) for row in requests]
    rules = {"moves": "own", "prelaunch": False, "idle": True, "move_fee": rng.choice([0, 0.1, 1, 3, 1e12])}
    if rng.random() < 0.4:
        rules["max_moves"] = rng.randint(1, 2)
    limit = {"limit_seconds": 10, "penalty_per_second": rng.choice([0, 0.01, 1e9])}
    return {
        "requests": requests,
        "vm_types": vm_types,
        "today": today[: rng.choice([2, 3, 3])],
        "resources": ["cpu", "memory"],
        "rules": rules,
        "sla": {"rent": limit, "move": limit},
    }


def compute_optimum(scenario):
    reference = ReferenceEvaluator(scenario)
    costs = (reference.price_plan(vms, stays) for vms, stays in enumerate_plans(reference))
    return min((cost for cost in costs if cost is not None), default=None)


def solve_relaxation(instance):
    relaxation = RetentionRelaxation(SnapshotPacking.from_instance(instance))
    return relaxation.solve_relaxation(np.ones(len(instance.types), dtype=bool), Budget())


@pytest.mark.parametrize("seed", range(25))
def test_bound_is_at_most_the_optimum(seed):
    scenario = generate_snapshot(seed)
    optimum = compute_optimum(scenario)
    instance = build_from_dicts(scenario).instance
    if optimum is None:
        pytest.skip("the scenario is infeasible")
    assert solve_relaxation(instance).bound <= optimum * (1 + 1e-12)


def build_fleet(vm_by_tenant, rules):
    """Return an instance with identical tenants of 2 cores on VMs of 4 cores. An even VM is in zone a."""
    scenario = {
        "requests": [{"tenant": f"t{index}", "start": 0, "end": 1, "cpu": 2} for index in range(len(vm_by_tenant))],
        "vm_types": [{"type": "node", "price": 10, "cpu": 4, "boot_seconds": 0}],
        "today": [
            {"vm": f"old{vm}", "type": "node", "zone": "ab"[vm % 2], "tenant": f"t{index}"}
            for index, vm in enumerate(vm_by_tenant)
        ],
        "zones": ["a", "b"],
        "resources": ["cpu"],
        "rules": {"moves": "own"} | rules,
    }
    return build_from_dicts(scenario).instance


@pytest.mark.parametrize(("rules", "expected_cost"), [({"move_fee": 1}, 33), ({"move_fee": 1, "max_moves": 2}, 42)])
def test_stage_proves_the_best_consolidation(rules, expected_cost):
    instance = build_fleet(range(6), rules)
    run = Run(instance, Budget(), "auto")
    solve_retention_lp(SearchState(instance, run, SearchParams(retention_min_requests=0)), Budget(iterations=10))
    assert (run.cost, run.bound) == pytest.approx((expected_cost, expected_cost))


def test_rounding_cuts_exclude_spare_capacity_that_no_tenant_fits():
    scenario = {
        "requests": [{"tenant": f"t{index}", "start": 0, "end": 1, "cpu": 3} for index in range(4)],
        "vm_types": [{"type": "node", "price": 10, "cpu": 4}],
        "today": [{"vm": f"old{index}", "type": "node", "tenant": f"t{index}"} for index in range(4)],
        "resources": ["cpu"],
        "rules": {"moves": "own", "move_fee": 5},
    }
    assert solve_relaxation(build_from_dicts(scenario).instance).bound == pytest.approx(40)


def assign_tenants(instance, vm_by_tenant, new_vm_types=()):
    vm_type = np.array([*instance.initial_fleet.type, *new_vm_types])
    return VmSequenceAssignment(Segments.from_requests(instance.request_arrays), np.array(vm_by_tenant), vm_type)


def test_identical_tenants_keep_their_vm_or_else_their_zone():
    instance = build_fleet(range(4), {})
    relabelled = relabel_identical_tenants(instance, assign_tenants(instance, [1, 0, 1, 0]))
    assert relabelled.sequence_index.tolist() == [0, 1, 0, 1]


def test_matching_treats_identical_tenants_as_interchangeable():
    instance = build_fleet([0, 0, 1, 1], {})
    swapped_zones = assign_tenants(instance, [3, 3, 2, 2], instance.initial_fleet.type)
    assert match_to_fleet(instance, swapped_zones).sequence_index.tolist() == [0, 0, 1, 1]
