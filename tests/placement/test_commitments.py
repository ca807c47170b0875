"""Commitments in placement: the reader, the evaluator, the models, the bounds and the searches."""

import random
from itertools import islice

import numpy as np
import pandas as pd
import pyomo.core as pyo
import pytest
from model_checks import assert_encodes_feasibly
from placement.commitment_instances import solve_with_commitments_exhaustively
from placement.instances import build_from_dicts, enumerate_plans
from placement.reference import ReferenceEvaluator

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.placement import fleet_bound
from slaplan.methods.placement import build_formulation, time_windows
from slaplan.methods.placement.commitment_hooks import COMMITMENT_HOOKS
from slaplan.placement import Placement

SEEDS = (0, 2, 4, 8)


def build_seasonal_problem(**commitment):
    rows = [("base", 4, 2, 0, 1000), ("season", 4, 1, 100, 850), ("peak", 4, 2, 400, 600)]
    return Placement(
        requests=pd.DataFrame(rows, columns=["tenant", "cpu", "replicas", "start", "end"]),
        vm_types=pd.DataFrame({"type": ["four", "cheap"], "price": [0.2, 0.1], "cpu": 4, "taints": [None, "spot"]}),
        commitments=pd.DataFrame([{"name": "one-year", "discount": "37%"} | commitment]),
        resources=["cpu"],
    )


def build_snapshot(replicas=3, owned=0.5, **keys):
    return Placement(
        requests=pd.DataFrame({"tenant": ["api"], "cpu": [4], "replicas": [replicas], "team": ["a"]}),
        vm_types=pd.DataFrame({"type": ["old-4", "new-4"], "price": [0.25, 0.2], "cpu": [4, 4]}),
        commitments=pd.DataFrame([{"name": "old", "discount": 0.4, "types": "old-*", "owned": owned, "may_buy": "no"}]),
        resources=["cpu"],
        **keys,
    )


@pytest.mark.parametrize(
    ("commitment", "cost"), [({}, 458), ({"owned": 0.8}, 544), ({"owned": 0.2, "may_buy": "no"}, 556)]
)
def test_level_is_the_cheapest_allowed_one(commitment, cost):
    problem = build_seasonal_problem(**commitment)
    result = slaplan.solve(problem.replace(rules={"moves": "none"}), threads=1)
    assert result.status == "optimal"
    assert (result.breakdown["vm"], result.breakdown["commitments"]) == pytest.approx((630, cost - 630))
    assert problem.price_assignments([range(5), [0] * 5], ["four"] * 5) == pytest.approx([cost, np.inf])


@pytest.mark.parametrize(
    ("commitment", "message"),
    [({"discount": 37}, "not below 100%"), ({"types": "fuor"}, "matches no type"), ({"types": "ch*"}, "only spot")],
)
def test_reader_refuses_a_commitment_that_cannot_be_meant(commitment, message):
    with pytest.raises(slaplan.InputError, match=message):
        build_seasonal_problem(**commitment)


def test_empty_table_is_no_table():
    problem = build_seasonal_problem().replace(commitments=pd.DataFrame(columns=["name", "discount"]))
    assert "commitments" not in slaplan.solve(problem, "online").breakdown


@pytest.mark.parametrize(
    ("catalogue", "hourly_cost"), [({}, 0.15), ({"exclude": ["old-*"]}, 0.35), ({"prices": "spot"}, 0.25)]
)
def test_pattern_may_name_a_type_that_the_catalogue_does_not_offer_on_demand(catalogue, hourly_cost):
    columns = {"vCPUs": 4, "MemoryGiB": 16, "Price": [0.25, 0.2], "SpotPrice": 0.1, "Region": "r"}
    price_list = pd.DataFrame({"InstanceType": ["old-4", "new-4"], **columns})
    problem = build_snapshot(replicas=1, owned=0.25).replace(catalogue={"file": price_list, **catalogue})
    assert slaplan.solve(problem, threads=1).cost == pytest.approx(730 * hourly_cost)


@pytest.mark.parametrize("seed", SEEDS)
def test_evaluator_equals_the_reference(seed):
    scenario = solve_with_commitments_exhaustively(seed, 3)[0]
    problem = build_from_dicts(scenario)
    reference = ReferenceEvaluator(scenario)
    valid_plans = [plan for plan in islice(enumerate_plans(reference), 200) if reference.price_plan(*plan) is not None]
    for vms, stays in random.Random(seed).sample(valid_plans, min(len(valid_plans), 2)):
        vm_table = pd.DataFrame(vms, columns=["vm", "type", "launch", "stop"])
        stay_table = pd.DataFrame(stays, columns=["tenant", "vm", "start", "end"])
        evaluation = problem.evaluate(problem.read_plan({"vms": vm_table, "stays": stay_table}))
        assert evaluation.cost == pytest.approx(reference.price_plan(vms, stays))


@pytest.mark.parametrize("seed", [*SEEDS, 5])
def test_auto_proves_the_exhaustive_optimum_and_no_bound_exceeds_it(seed, monkeypatch):
    scenario, optimum = solve_with_commitments_exhaustively(seed, 3)
    problem = build_from_dicts(scenario)
    result = slaplan.solve(problem, threads=1)
    assert (result.status, result.cost) == ("optimal", pytest.approx(optimum))
    instance = problem.instance
    bounds = [problem.compute_lower_bound()]
    monkeypatch.setattr(fleet_bound, "MAX_COUNT_COLUMNS", 1)  # The other slices then enter through the dual.
    fleet_bound.compute_fleet_bound(instance, Budget(), bounds.append)
    if instance.uses_only(time_windows.SUPPORTED_FEATURES):
        duals = time_windows.raise_dual(instance, instance.commitment_dual, Budget().allocate_fraction(1, 5))
        bounds += [dual.compute_bound() for dual in duals]
    assert max(bounds) <= optimum * (1 + 1e-6)
    formulation = build_formulation(problem)
    assert_encodes_feasibly(formulation, result.plan)
    assert pyo.value(formulation.model.cost) == pytest.approx(optimum)


@pytest.mark.parametrize("skipped_stage", ["lns", "prepaid-packing"])
def test_each_search_uses_up_the_prepaid_spend_and_rents_the_rest_elsewhere(skipped_stage):
    skip = [skipped_stage, "greedy-insertion"]
    result = slaplan.solve(build_snapshot(replicas=20, owned=2.0), "search", iterations=300, threads=1, skip=skip)
    assert result.cost == pytest.approx(730 * (2.0 * 0.6 + 12 * 0.2))


def test_survival_counts_the_standby_vm_against_the_commitment():
    result = slaplan.solve(build_snapshot(replicas=2, owned=0.75, rules={"survive": "vm"}), threads=1)
    assert (result.status, result.cost) == ("optimal", pytest.approx(730 * 0.75 * 0.6))


def test_saving_and_allocation_add_up_with_the_commitment_on_both_sides():
    today = pd.DataFrame({"vm": ["x", "y", "z"], "type": "new-4", "tenant": ["api#1", "api#2", "api#3"]})
    problem = build_snapshot(today=today)
    result = slaplan.solve(problem, threads=1)
    assert (result.cost, result.metrics["cost_today"]) == pytest.approx((365, 730 * (0.6 + 0.3)))
    causes = problem.decompose_saving(result.plan)
    assert (causes.sum(), causes["commitments"], causes["one-time costs"]) == pytest.approx((292, 365, 0))
    allocation = problem.allocate_cost(result.plan, "team").loc["a"]
    assert allocation[["used", "idle", "today"]].tolist() == pytest.approx([365, 0, 657], abs=1e-9)


def test_quick_bound_gives_each_commitment_its_own_factor():
    owned = {"name": "old", "discount": 0.4, "types": "old-*", "owned": 0.5, "may_buy": "no"}
    offered = {"name": "new", "discount": 0.5, "types": "new-*"}
    problem = build_snapshot(replicas=10).replace(commitments=pd.DataFrame([owned, offered]))
    assert problem.compute_lower_bound() == pytest.approx(730 * (0.5 * 0.6 + 8 * 0.2 * 0.5))


def test_type_that_is_named_spot_gets_no_discount_by_default():
    vm_types = pd.DataFrame({"type": ["m5-spot"], "price": 0.2, "cpu": 4})
    assert slaplan.solve(build_seasonal_problem().replace(vm_types=vm_types), "best-fit").cost == pytest.approx(630)


def test_today_is_priced_without_the_levels_that_are_not_bought_yet():
    today = pd.DataFrame({"vm": ["x", "y", "z"], "type": "old-4", "tenant": ["api#1", "api#2", "api#3"]})
    problem = build_snapshot(today=today).replace(edits={"commitments.may_buy": True})
    result = slaplan.solve(problem, threads=1)
    assert (result.cost, result.metrics["cost_today"]) == pytest.approx((730 * 0.45, 730 * (0.3 + 0.25)))
    causes = problem.decompose_saving(result.plan)
    assert (causes.sum(), causes["commitments"]) == pytest.approx((73, 73))
    assert "The whole level is 100.0% used" in " ".join(result.record()["answer"])


@pytest.mark.parametrize("header", ["can_buy", "hourly_commitment", "owned per month", "count", "expires", "zone"])
def test_unused_column_that_could_change_the_cost_is_refused(header):
    with pytest.raises(slaplan.InputError, match=f"'{header}' is not used"):
        build_seasonal_problem(**{header: "no" if header == "can_buy" else 2})


@pytest.mark.parametrize(("types", "expected"), [("D2 v5", [0, -1]), ("d2 v5, e*", [0, 0]), ("e4;D2*", [0, 0])])
def test_types_may_have_spaces_in_names_and_commas_between_patterns(types, expected):
    problem = Placement(
        requests=pd.DataFrame({"tenant": ["api"], "cpu": 4}),
        vm_types=pd.DataFrame({"type": ["D2 v5", "E4"], "price": 0.2, "cpu": 4}),
        commitments=pd.DataFrame([{"name": "one-year", "discount": 0.4, "types": types}]),
        resources=["cpu"],
    )
    assert problem.instance.commitments.type_commitment.tolist() == expected


@pytest.mark.parametrize("problem", [build_seasonal_problem(), build_snapshot()], ids=["over time", "snapshot"])
def test_level_cuts_hold_at_every_level_and_are_tight_at_their_own(problem):
    levels = np.array([[0.0], [0.5], [1.25]])
    costs = []
    cuts = []
    for level in levels:
        fixed = COMMITMENT_HOOKS.with_levels(problem, level)
        result = slaplan.solve(fixed, threads=1)
        costs.append(result.cost)
        cuts += COMMITMENT_HOOKS.compute_level_cuts(fixed, result.plan, Budget().allocate_fraction(1, 5))
    assert np.max([cut.intercept + levels @ cut.slope for cut in cuts], axis=0) == pytest.approx(costs, rel=1e-5)


def test_model_with_a_constrained_level_reports_both_costs_and_no_false_bound():
    model = slaplan.build_model(build_seasonal_problem())
    model.cap_level = pyo.Constraint(expr=model.commitment_level[0] <= 0.2)
    result = slaplan.solve_model(model, threads=1)
    assert (result.objectives[0].value, result.cost, result.bound) == pytest.approx((556, 458, 458))
    assert not any("Discarded" in note for note in result.notes)


def test_front_prices_each_number_of_moves_with_the_commitment():
    today = pd.DataFrame({"vm": ["x", "y", "z"], "type": "new-4", "tenant": ["api#1", "api#2", "api#3"]})
    points = slaplan.placement.front(build_snapshot(today=today), against="moves", threads=1).table
    assert points["cost"].tolist() == pytest.approx([657, 511, 365])
