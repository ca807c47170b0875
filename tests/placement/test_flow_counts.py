"""Branch and price without rent, where launch fees and peak fees make the costs granular."""

import math
import random
from contextlib import suppress

import pytest
from placement.instances import build_from_dicts, enumerate_plans
from placement.reference import ReferenceEvaluator

from slaplan.core.budget import Budget
from slaplan.formulations.placement.flow import diving
from slaplan.formulations.placement.flow.branch_and_price import BranchAndPrice
from slaplan.formulations.placement.flow.network import build_network
from slaplan.formulations.solver import solve_in_process


def generate_rent_free_scenario(seed, tenant_count=5):
    rng = random.Random(seed)
    starts = [rng.randint(0, 5) for _ in range(tenant_count)]
    requests = [
        {"tenant": f"t{index}", "start": start, "end": start + rng.randint(1, 5), "cpu": rng.randint(2, 7)}
        for index, start in enumerate(starts)
    ]
    vm_types = [
        {"type": "small", "cpu": 7, "launch_fee": rng.randint(0, 2), "peak_fee": rng.randint(0, 2)},
        {"type": "large", "cpu": 10, "launch_fee": rng.choice([1, 3, 10_000]), "peak_fee": rng.randint(1, 3)},
    ]
    return {
        "requests": requests,
        "vm_types": [vm_type | {"price": 0, "boot_seconds": 0} for vm_type in vm_types[seed % 2 :]],
        "resources": ["cpu"],
        "time_unit": "seconds",
        "rules": {"moves": "none", "prelaunch": False, "idle": rng.random() < 0.3},
    }


def create_diving_heuristic(scenario, costs):
    """Return a heuristic that appends the cost of each of its plans to `costs`."""
    instance = build_from_dicts(scenario).instance

    def record_cost(plan):
        evaluation = instance.evaluate(plan)
        assert evaluation.valid
        costs.append(evaluation.cost)

    network = build_network(instance, 10**6, Budget())
    budget = Budget(threads=1)
    return diving.DivingHeuristic(instance, network, budget, lambda: min(costs, default=math.inf), record_cost)


def run_branch_and_price(scenario, costs):
    """Return all reported bounds, and append the cost of each plan to `costs`."""
    bounds = []
    while True:
        with suppress(diving.ScaleTooCoarseError):
            BranchAndPrice(create_diving_heuristic(scenario, costs), bounds.append).solve(0.0)
            return bounds


def compute_optimum(scenario):
    reference = ReferenceEvaluator(scenario)
    costs = (reference.price_plan(vms, stays) for vms, stays in enumerate_plans(reference))
    return min(cost for cost in costs if cost is not None)


@pytest.fixture(autouse=True)
def solve_milps_in_process(monkeypatch):
    monkeypatch.setattr(diving, "solve_linear", solve_in_process)


@pytest.mark.parametrize("seed", range(16))
def test_plans_and_bounds_reach_the_exhaustive_optimum(seed):
    scenario = generate_rent_free_scenario(seed)
    optimum = compute_optimum(scenario)
    costs = []
    bounds = run_branch_and_price(scenario, costs)
    assert (min(costs), max(bounds)) == pytest.approx((optimum, optimum), rel=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_milp_prunes_the_root_only_for_a_target_below_the_optimum(seed):
    scenario = generate_rent_free_scenario(seed)
    optimum = compute_optimum(scenario)
    for target, is_pruned in ((optimum - 0.5, True), (optimum + 1e-4, False)):
        heuristic = create_diving_heuristic(scenario, [optimum + 6])  # The granularity divides 6.
        stack = [(heuristic.network.graph, [])]
        assert heuristic._prune_by_milp(stack, [1], heuristic.master.lower, heuristic.master.upper, target) == is_pruned


def test_only_slices_that_can_have_a_peak_are_counted():
    scenario = generate_rent_free_scenario(1, tenant_count=4)
    for request, (start, end) in zip(scenario["requests"], [(0, 3), (1, 4), (2, 7), (5, 6)], strict=True):
        request.update(start=start, end=end)
    assert len(create_diving_heuristic(scenario, []).constraints.counts.running) == 2
