"""Snapshots with today's fleet, where moves cost money or are limited."""

import random

import numpy as np
import pandas as pd
import pytest
from placement.instances import build_from_dicts, enumerate_plans, generate_scenario
from placement.reference import ReferenceEvaluator

import slaplan
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.construction import fleet_completion
from slaplan.problems.placement.initial_fleet_bound import compute_snapshot_fleet_bound


def generate_snapshot(seed):
    rng = random.Random(seed)
    scenario = generate_scenario(f"today-{seed}", tenants=4)
    first_requests = {request["tenant"]: request for request in reversed(scenario["requests"])}
    requests = [request | {"start": 0, "end": 3} for request in first_requests.values()]
    types = [rng.choice(["small", "large", "large"]) for _ in range(4)]
    initial_vms = {tenant: rng.randrange(4) for tenant in first_requests if rng.random() < 0.9 or tenant == "t0"}
    today = [{"vm": f"old{vm}", "type": types[vm], "tenant": tenant} for tenant, vm in initial_vms.items()]
    rules = {"moves": rng.choice(["own", "own", "any", "none"]), "move_fee": rng.choice([0, 0.3, 1, 4])}
    rules["prelaunch"] = rng.random() < 0.1
    rules |= {"max_moves": rng.randint(0, 2)} if rng.random() < 0.4 else {}
    return scenario | {"requests": requests, "today": today, "rules": rules}


def test_fleet_bound_is_valid_and_often_tight(select_seeds):
    tight_count = 0
    seeds = select_seeds(range(80))
    for seed in seeds:
        scenario = generate_snapshot(seed)
        reference = ReferenceEvaluator(scenario)
        costs = [
            cost for vms, stays in enumerate_plans(reference) if (cost := reference.price_plan(vms, stays)) is not None
        ]
        if costs:
            assert build_from_dicts(scenario).compute_lower_bound() <= min(costs) + 1e-9, seed
            tight_count += (
                compute_snapshot_fleet_bound(build_from_dicts(scenario).instance) == pytest.approx(min(costs))
                and min(costs) > 0
            )
    assert tight_count >= len(seeds) / 16


def build_overprovisioned_problem(**rules):
    """300 tenants on twice the VMs that they need."""
    problem = slaplan.placement.generate("snapshot", size=300, seed=7, types=12)
    plan = slaplan.solve(problem.replace(rules={"headroom": 0.0}), "dedicated").plan
    today = plan.stays.merge(plan.vms, on="vm")[["vm", "type", "tenant"]]
    numbers = np.arange(300)
    requests = problem.requests.assign(
        pinned=numbers % 10 == 0, apart=pd.Series(numbers % 40).astype("str").where(numbers < 120)
    )
    return problem.replace(requests=requests, today=today, rules=rules)


@pytest.mark.parametrize("rules", [{"move_fee": 15}, {"max_moves": 60}, {}])
def test_fleet_retention_is_valid_and_cheaper_than_the_baseline(rules):
    problem = build_overprovisioned_problem(**rules)
    kept = problem.evaluate(next(fleet_completion.construct_retention_plans(problem.instance, Budget())))
    assert kept.faults == () and problem.compute_lower_bound() <= kept.cost < 0.95 * kept.metrics["cost_today"]
