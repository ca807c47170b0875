"""`decide` against exhaustive search."""

import math
import random

import pytest
from decisions import reference
from decisions.instances import generate_placement_case, generate_scaling_case

import slaplan

METHODS = ("auto", "extensive", "decomposition")


def assert_matches_optimum(decision, optimum, method):
    assert decision.bound <= optimum * (1 + 1e-6)
    assert decision.cost >= optimum * (1 - 1e-9)
    if method != "decomposition":
        assert decision.status == "optimal"
        assert decision.cost == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_fleet_equals_exhaustive_search(seed):
    case = generate_placement_case(seed, is_snapshot=True)
    method = METHODS[seed % 3]
    costs = reference.list_fleet_costs(case.futures, case.top_up)
    values = {fleet: reference.combine_costs(costs[fleet], case.weights, case.objective) for fleet in costs}

    decision = slaplan.decide(case.problem, method=method, **case.get_arguments("fleet"))

    assert_matches_optimum(decision, min(values.values()), method)
    counts = decision.choice.set_index("type")["count"]
    fleet = tuple(counts.get(vm_type["type"], 0) for vm_type in case.futures[0]["vm_types"])
    if method != "decomposition":
        assert decision.futures["cost"].tolist() == pytest.approx(costs[fleet])
    known_costs = [min(future_costs) for future_costs in zip(*costs.values(), strict=True)]
    assert decision.futures["known_cost"].tolist() == pytest.approx(known_costs)
    for name, changes in {"base": {}, **case.variants}.items():
        assert slaplan.evaluate(case.problem.replace(**changes), decision.plans[name]).valid


@pytest.mark.parametrize("seed", range(100, 116))
def test_given_fleet_equals_exhaustive_search(seed):
    case = generate_placement_case(seed, is_snapshot=True)
    costs = reference.list_fleet_costs(case.futures, case.top_up)
    fleet = random.Random(seed).choice([fleet for fleet in costs if sum(fleet) <= 4])
    plan = {vm_type["type"]: count for vm_type, count in zip(case.futures[0]["vm_types"], fleet, strict=True)}

    if math.inf in costs[fleet]:
        with pytest.raises(slaplan.InputError, match="cannot serve the future"):
            slaplan.decide(case.problem, plan=plan, **case.get_arguments("fleet"))
    else:
        decision = slaplan.decide(case.problem, plan=plan, **case.get_arguments("fleet"))
        assert_matches_optimum(decision, reference.combine_costs(costs[fleet], case.weights, case.objective), "auto")


@pytest.mark.parametrize("seed", range(24))
def test_level_equals_exhaustive_search(seed):
    if seed % 2:
        case = generate_placement_case(seed, is_snapshot=False)
        plans = list(map(reference.list_placement_spends, case.futures))
    else:
        case = generate_scaling_case(seed)
        plans = list(map(reference.list_scaling_spends, case.futures))
    method = METHODS[seed % 3]

    decision = slaplan.decide(case.problem, method=method, **case.get_arguments("commitments"))

    optimum = reference.find_best_level_cost(case.futures, plans, case.weights, case.objective)
    assert_matches_optimum(decision, optimum, method)
    for level, cost in decision.curve[["level", "cost"]].to_numpy()[::8]:
        costs = [reference.price_level(future_plans, case.futures[0]["commitment"], level) for future_plans in plans]
        assert cost >= reference.combine_costs(costs, case.weights, case.objective) * (1 - 1e-9)
