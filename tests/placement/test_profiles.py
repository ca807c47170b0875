"""Contracts as vectors: the plans and the bounds against exhaustive search."""

import random
from functools import cache

import numpy as np
import pytest
from placement.instances import build_from_dicts, enumerate_partitions, solve_exhaustively
from placement.reference import ReferenceEvaluator

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.placement import profile_bound
from slaplan.problems.placement import contract_vectors, lifetime_allocation

HORIZON = 6


def generate_usage_scenario(seed, tenant_count=4):
    """Return tenants that cannot move and change size every hour. Odd seeds give them different lifetimes."""
    rng = random.Random(seed)
    requests = []
    for tenant in range(tenant_count):
        start, end = (rng.randrange(3), rng.randrange(3, HORIZON + 1)) if seed % 2 else (0, HORIZON)
        labels = {"apart": "a" if tenant < 2 else None} if seed % 3 == 0 else {}
        for hour in range(start, end):
            size = {resource: rng.choice([0, 1, 1, 2, 5]) for resource in ("cpu", "memory")}
            requests.append({"tenant": f"t{tenant}", "start": hour, "end": hour + 1, **size, **labels})
    launch = {"boot_seconds": 60 * (seed % 5 == 4), "launch_fee": 2 * (seed % 4 == 3)}
    scenario = {
        "requests": requests,
        "vm_types": [
            {"type": "small", "price": rng.uniform(1, 2), "cpu": 5, "memory": 5, **launch},
            {"type": "large", "price": rng.uniform(2, 3), "cpu": 8, "memory": rng.choice([6, 10]), **launch},
        ],
        "resources": ["cpu", "memory"],
        "rules": {"moves": "none", "prelaunch": False, "idle": True},
    }
    if seed % 5 == 4:  # a deterrent penalty, which every launch incurs
        scenario["sla"] = {"rent": {"limit_seconds": 1, "penalty_per_second": 0}, "fixed_penalty": 1e9}
    return scenario


@cache
def solve_usage_exhaustively(seed):
    """Return a problem and its optimum over all partitions of the contracts and all types."""
    scenario = generate_usage_scenario(seed)
    reference = ReferenceEvaluator(scenario)
    contracts = [(tenant, rows[0]["start"], rows[-1]["end"]) for tenant, rows in reference.rows.items()]
    costs = []
    for partition in enumerate_partitions(len(contracts), 0):
        stays = [(tenant, f"v{vm}", start, end) for (tenant, start, end), vm in zip(contracts, partition, strict=True)]
        names = sorted({stay[1] for stay in stays})
        starts = [min(stay[2] for stay in stays if stay[1] == name) for name in names]
        ends = [max(stay[3] for stay in stays if stay[1] == name) for name in names]
        for types in np.ndindex(*[2] * len(names)):
            type_names = [("small", "large")[vm_type] for vm_type in types]
            costs.append(reference.price_plan(list(zip(names, type_names, starts, ends, strict=True)), stays))
    return build_from_dicts(scenario), min(cost for cost in costs if cost is not None)


def compute_best_bound(instance):
    bounds = [0.0]
    profile_bound.compute_profile_bounds(instance, Budget(), bounds.append)
    return max(bounds)


@pytest.mark.parametrize("seed", range(20))
def test_bound_is_positive_and_at_most_the_optimum(seed):
    problem, optimum = solve_usage_exhaustively(seed)
    assert 0 < compute_best_bound(problem.instance) <= optimum * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(15))
def test_bound_stays_valid_with_sampled_slices_and_merged_lifetimes(seed, monkeypatch):
    monkeypatch.setattr(contract_vectors, "MAX_SLICES", 2)
    monkeypatch.setattr(lifetime_allocation, "MAX_TIME_RANGES", 2)
    monkeypatch.setattr(profile_bound, "MAX_PATTERN_ITEMS", 2)
    problem, optimum = solve_usage_exhaustively(seed)
    assert 0 < compute_best_bound(problem.instance) <= optimum * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_bound_is_at_most_the_optimum_under_any_rules(seed):
    scenario, optimum = solve_exhaustively(seed)
    bound = compute_best_bound(build_from_dicts(scenario).instance)
    assert optimum is None or bound <= optimum * (1 + 1e-9)


def test_bound_counts_the_vms_that_peaks_need_for_the_whole_contract():
    requests = [
        {"tenant": f"t{tenant}", "start": hour, "end": hour + 1, "cpu": 6 if hour == 2 else 1}
        for tenant in range(3)
        for hour in range(4)
    ]
    vm_types = [{"type": "only", "price": 1, "cpu": 10}]
    problem = build_from_dicts(
        {"requests": requests, "vm_types": vm_types, "resources": ["cpu"], "rules": {"moves": "none"}}
    )
    assert problem.instance.compute_lower_bound() == pytest.approx(6)
    assert compute_best_bound(problem.instance) == pytest.approx(12)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 6])
def test_search_reaches_the_optimum(seed):
    problem, optimum = solve_usage_exhaustively(seed)
    result = slaplan.solve(problem, "search:skip=lns,profile_min_requests=1", iterations=1500, threads=1)
    assert result.cost == pytest.approx(optimum)
    assert result.history[-1].stage in ("profile-packing", "profile-search")


def test_plan_is_valid_if_slices_share_columns(monkeypatch):
    monkeypatch.setattr(contract_vectors, "MAX_SLICES", 2)
    problem = build_from_dicts(generate_usage_scenario(3, tenant_count=12))
    result = slaplan.solve(problem, "search:skip=lns", iterations=600, threads=1)
    assert result.history[-1].stage in ("profile-packing", "profile-search")
