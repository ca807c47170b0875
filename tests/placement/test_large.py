"""The code that only large instances use: vectorized packing and the lookup tables of the price allocation."""

import numpy as np
import pytest
from placement.instances import build_from_dicts, generate_scenario

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.placement.flow import network
from slaplan.heuristics.placement.construction.vectorized_packing import construct_vectorized_packing
from slaplan.placement import generate
from slaplan.problems.placement.price_allocation import fit_price_allocation


def evaluate_vectorized_packing(instance, budget):
    return instance.evaluate(construct_vectorized_packing(instance, budget).to_plan(instance))


@pytest.mark.parametrize("seed", range(8))
def test_vectorized_packing_is_valid_without_plan_wide_limits(seed):
    scenario = generate_scenario(seed, tenants=150, horizon=20)
    scenario.pop("today", None)
    scenario["rules"] |= {"max_moves": None, "max_violations": None, "headroom": 0}
    scenario["vm_types"] = [vm_type | {"quota": None} for vm_type in scenario["vm_types"]]
    instance = build_from_dicts(scenario).instance
    for budget in (Budget(), Budget(deadline=0)):
        assert evaluate_vectorized_packing(instance, budget).faults == ()


def test_vectorized_packing_of_large_snapshot_is_near_lower_bound():
    instance = generate("snapshot", size=5000, seed=7).instance
    assert evaluate_vectorized_packing(instance, Budget()).cost < 1.07 * instance.compute_lower_bound()


@pytest.mark.parametrize("seed", range(8))
def test_price_allocation_lookup_tables_match_direct_computation(seed):
    instance = build_from_dicts(generate_scenario(seed, tenants=30)).instance
    requests = np.flatnonzero(instance.fits.any(axis=1))
    prices = fit_price_allocation(instance, np.array([1.0, 1.7]), np.ones(len(instance.request_arrays)))
    expected = prices.compute_cost_shares(instance, requests).min(axis=0)
    assert prices.compute_min_cost_shares(instance)[requests] == pytest.approx(expected)


def test_flow_network_rejects_thousands_of_distinct_sizes():
    with pytest.raises(network.NetworkTooLargeError):
        network.build_network(generate("snapshot", size=6000, types=1).instance, 10**9, Budget(deadline=0))


def test_constructions_satisfy_tight_violation_budget():
    problem = generate(size=1000).replace(rules={"max_violations": 190})
    assert slaplan.solve(problem, "search", iterations=0, threads=1).valid


def test_generator_rejects_too_many_requests():
    with pytest.raises(slaplan.InputError, match=r"Lower generate\.size"):
        generate("paper", size=1_000_000, upgrade_share=0.9)
