"""The evaluator, the models, the bounds and the heuristics under zone spread, type limits and shared quotas."""

import math
import random
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from placement.cluster_instances import generate_cluster_scenario, price_with_reference, solve_cluster_exhaustively
from placement.instances import build_from_dicts, enumerate_plans
from placement.reference import ReferenceEvaluator

import slaplan
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.formulations.placement import milp
from slaplan.formulations.pyomo_bridge import compile_model
from slaplan.formulations.solver import solve_linear
from slaplan.heuristics.placement.online import paper
from slaplan.heuristics.placement.online.simulation import simulate
from slaplan.heuristics.placement.restriction.zone_assignment import assign_zones
from slaplan.heuristics.placement.restriction.zone_model import GroupMembers, solve_zone_model
from slaplan.placement import Placement

VM_TYPES = pd.DataFrame({"type": ["small", "medium"], "price": [0.05, 0.09], "cpu": [1.9, 3.9]})


def build_problem(requests, vm_types=VM_TYPES, **keys):
    return Placement(requests=pd.DataFrame(requests), vm_types=vm_types, resources=["cpu"], **keys)


def solve_milp(instance):
    formulation = milp.build_formulation(instance, Budget())
    compiled = compile_model(formulation.model)
    result = solve_linear(compiled.linear, Budget(threads=1))
    if result.values is None:
        return None
    compiled.load_values(result.values)
    return formulation.decode()


@pytest.mark.parametrize("seed", range(20))
def test_evaluator_agrees_with_the_reference(seed):
    scenario, _ = solve_cluster_exhaustively(seed)
    problem = build_from_dicts(scenario)
    reference = ReferenceEvaluator(scenario)
    plans = [(reference.price_plan(*plan), *plan) for plan in islice(enumerate_plans(reference), 2000)]
    random.Random(seed).shuffle(plans)
    valid_plans = [plan for plan in plans if plan[0] is not None]
    for expected, vms, stays in plans[:4] + valid_plans[:2]:
        tables = {
            "vms": pd.DataFrame(
                [(vm, *offering, *times) for vm, offering, *times in vms],
                columns=["vm", "type", "zone", "launch", "stop"],
            ),
            "stays": pd.DataFrame(stays, columns=["tenant", "vm", "start", "end"]),
        }
        evaluation = problem.evaluate(problem.read_plan(tables))
        assert (evaluation.cost if evaluation.valid else None) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(30))
def test_milp_dominance_and_bounds_agree_with_exhaustive_search(seed):
    scenario, optimum = solve_cluster_exhaustively(seed)
    instance = build_from_dicts(scenario).instance
    if instance.find_infeasibility_causes():
        assert optimum is None
        return
    plan = solve_milp(instance.without_dominated_types)
    assert (plan is None) == (optimum is None)
    if optimum is not None:
        assert price_with_reference(scenario, plan) == pytest.approx(optimum, rel=1e-5)
        assert instance.compute_lower_bound() <= optimum * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(15))
def test_search_finds_a_valid_plan_where_one_exists(seed):
    scenario, optimum = solve_cluster_exhaustively(seed)
    result = slaplan.solve(build_from_dicts(scenario), "search", iterations=30, threads=1)
    assert (result.cost is None) == (optimum is None)
    assert optimum is None or price_with_reference(scenario, result.plan) == pytest.approx(result.cost)


@pytest.mark.parametrize("seed", range(20))
def test_policy_satisfies_all_rules_but_the_skew_after_departures(seed):
    scenario = generate_cluster_scenario(seed, tenants=4)
    scenario["rules"].pop("max_violations", None)
    instance = build_from_dicts(scenario).instance
    with suppress(HeuristicFailedError):
        faults = instance.evaluate(simulate(instance, paper.ReschedulePolicy())).faults
        assert [fault for fault in faults if "max_skew" not in fault and "more" not in fault] == []


def test_policy_balances_replicas_that_scale_up_and_down():
    requests = {"tenant": "web", "start": [0, 1, 2, 3], "end": 4, "cpu": 1, "replicas": [2, 7, 4, 5], "max_skew": 1}
    assert slaplan.solve(build_problem(requests, zones=["a", "b", "c"]), "best-fit").status == "feasible"


def test_auto_proves_the_price_of_the_skew():
    problem = build_problem({"tenant": ["app"], "cpu": 1, "replicas": 3, "max_skew": 1}, zones=["a", "b"])
    result = slaplan.solve(problem, threads=1)
    assert (result.status, result.cost) == ("optimal", pytest.approx(730 * 0.14))


def test_zone_assignment_balances_arbitrary_intervals():
    rng = np.random.default_rng(0)
    start = rng.integers(0, 50, 40)
    end = start + rng.integers(1, 30, 40)
    requests = {"tenant": list(map(str, range(40))), "start": start, "end": end, "cpu": 1, "group": "g", "max_skew": 1}
    instance = build_problem(requests, zones=["a", "b", "c"]).instance
    zone = assign_zones(instance, instance.fits, rng, Budget())
    for time in range(80):
        assert np.ptp(np.bincount(zone[(start <= time) & (time < end)], minlength=3)) <= 1


def test_zone_model_changes_a_zone_at_a_request_where_a_contract_cannot_keep_one():
    members = GroupMembers(
        start=np.array([0.0, 0.0, 1.0, 1.0]),
        end=np.array([1.0, 1.0, 2.0, 2.0]),
        continues=np.array([False, False, True, False]),
        is_movable=np.ones(4, dtype=bool),
        is_allowed=np.array([[True, False], [True, True], [True, True], [False, True]]),
        is_initial_zone=np.zeros((4, 2), dtype=bool),
        max_skew=1,
    )
    assert solve_zone_model(members, Budget()).tolist() == [0, 1, 0, 1]
    assert solve_zone_model(replace(members, is_movable=~members.is_movable), Budget()) is None


def test_milp_counts_replicas_and_encodes_a_plan():
    requests = {"tenant": ["app"], "cpu": 1, "replicas": 9, "max_skew": 1, "max_per_vm": 2}
    problem = build_problem(requests, VM_TYPES.assign(quota=9), zones=["a", "b"], rules={"max_types": 1})
    formulation = milp.build_formulation(problem.instance, Budget(), is_general=True)
    assert formulation.model.pieces["replicas"].tolist() == [9]
    result = slaplan.solve(problem, "best-fit")
    formulation.encode(result.plan)
    assert formulation.model.cost() == pytest.approx(result.cost)
    assert problem.evaluate(formulation.decode()).valid


def test_zones_without_a_rule_or_price_collapse_to_one():
    problem = build_problem({"tenant": ["app"], "cpu": 1, "replicas": 5}, zones=["a", "b", "c"])
    assert list(problem.instance.without_dominated_types.types.name) == ["small (a)", "medium (a)"]


def test_type_limit_keeps_a_type_that_different_types_dominate_in_each_zone():
    vm_types = pd.DataFrame({"type": ["x", "y", "both"], "price": [1, 1, 2], "cpu": 1, "zones": ["a", "b", None]})
    requests = {"tenant": ["app"], "cpu": 1, "replicas": 2, "max_skew": 1}
    problem = build_problem(requests, vm_types, zones=["a", "b"])
    assert len(problem.instance.without_dominated_types.types) == 2
    assert len(problem.replace(rules={"max_types": 1}).instance.without_dominated_types.types) == 4


def test_batch_of_assignments_is_checked_for_each_candidate():
    requests = {"tenant": ["app"], "cpu": 1, "replicas": 2, "max_skew": 1}
    problem = build_problem(requests, zones=["a", "b"], rules={"max_types": 1})
    vm_types = [["small (a)", "small (a)"], ["small (a)", "small (b)"], ["small (a)", "medium (b)"]]
    assert problem.price_assignments([[0, 1]] * 3, vm_types).tolist() == [math.inf, pytest.approx(73), math.inf]
