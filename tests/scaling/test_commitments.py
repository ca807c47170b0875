import numpy as np
import pandas as pd
import pyomo.core as pyo
import pytest
from scaling.instances import build_single_type, generate_scenario, generate_stateless_scenario
from scaling.reference import ReferenceModel

import slaplan
from slaplan.core.budget import Budget
from slaplan.methods.scaling import build_formulation
from slaplan.methods.scaling.commitments import COMMITMENT_HOOKS
from slaplan.scaling import Scaling

ONE_YEAR = pd.DataFrame({"name": ["one-year"], "discount": ["40%"]})


def generate_committed_scenario(seed):
    """Return a scenario with shards, a stateless one or one with overlap, with one or two random commitments."""
    rng = np.random.default_rng([seed, 2])
    if seed % 3:
        values = generate_stateless_scenario(seed // 3, overlap=seed % 3 == 2, steps=3)
    else:
        values = generate_scenario(seed // 3, steps=3)
    names = values["vm_types"]["type"].tolist()
    groups = [[names], [names[:1]], [names[:1], names[1:] or None]][rng.integers(3)]
    patterns = [" ".join(group) for group in groups if group]
    count = len(patterns)
    values["commitments"] = pd.DataFrame(
        {
            "name": [f"c{index}" for index in range(count)],
            "discount": rng.uniform(0.1, 0.7, count),
            "types": patterns,
            "owned": rng.choice([0, 0, 3e4, 8e4], count),
            "may_buy": rng.random(count) < 0.75,
        }
    )
    return values


def enumerate_committed_plans(values, levels=None):
    """Return the rows of every plan, and the (plans, 4) cost, VM cost, violations and changes."""
    reference = ReferenceModel(values)
    plans = reference.enumerate_plans()
    totals = [total + np.array([1, 1, 0, 0]) * reference.price_commitments(rows, levels) for rows, total in plans]
    return [rows for rows, _ in plans], np.array(totals)


def assert_proves(result, cost):
    assert (result.status, result.cost) == ("optimal", pytest.approx(cost, rel=1e-6))


@pytest.mark.parametrize("seed", range(12))
def test_evaluator_models_and_methods_equal_exhaustive_search(seed):
    values = generate_committed_scenario(seed)
    problem = Scaling(**values)
    plans, totals = enumerate_committed_plans(values)
    formulation = build_formulation(problem)
    for index in np.random.default_rng(seed).choice(len(plans), 2):
        plan = problem.read_plan(ReferenceModel(values).build_tables(plans[index]))
        evaluation = problem.evaluate(plan)
        assert [evaluation.cost, evaluation.metrics["vm_cost"]] == pytest.approx(totals[index, :2])
        assert sum(evaluation.breakdown.values()) == pytest.approx(evaluation.cost)
        formulation.encode(plan)
        assert pyo.value(formulation.model.cost) == pytest.approx(evaluation.cost)
    best = totals[:, 0].min()
    assert problem.compute_lower_bound() <= best * (1 + 1e-9)
    for method in ("auto", "milp") if seed % 3 == 2 else ("dp", "tree", "milp"):
        assert_proves(slaplan.solve(problem, method), best)


@pytest.mark.parametrize("seed", range(6))
def test_limits_equal_exhaustive_search(seed):
    values = generate_committed_scenario(seed)
    _, totals = enumerate_committed_plans(values)
    column = 1 + seed // 3 % 2
    limit = 0.5 * (totals[:, column].min() + totals[totals[:, 0].argmin(), column]) * (1 + 1e-4)
    limits = {"budget": limit} if column == 1 else {"max_violation_share": limit / Scaling(**values).operations}
    problem = Scaling(**values, limits=limits)
    best = totals[totals[:, column] <= limit + 1e-9, 0].min()
    assert problem.compute_lower_bound() <= best * (1 + 1e-9)
    assert_proves(slaplan.solve(problem), best)


@pytest.mark.parametrize("seed", range(6))
def test_cuts_hold_at_other_levels(seed):
    values = generate_committed_scenario(seed)
    levels, other_levels = np.random.default_rng(seed).uniform(0, 1e5, (2, len(values["commitments"])))
    problem = COMMITMENT_HOOKS.with_levels(Scaling(**values), levels)
    result = slaplan.solve(problem)
    assert_proves(result, enumerate_committed_plans(values, levels)[1][:, 0].min())
    spend = COMMITMENT_HOOKS.compute_spend(problem, result.plan)
    net_costs = problem.commitments.compute_net_costs(spend.curves, levels)
    assert spend.list_cost + net_costs.sum() == pytest.approx(result.cost)
    other_cost = enumerate_committed_plans(values, other_levels)[1][:, 0].min()
    for cut in COMMITMENT_HOOKS.compute_level_cuts(problem, result.plan, Budget()):
        assert cut.intercept + cut.slope @ levels <= result.cost * (1 + 1e-9)
        assert cut.intercept + cut.slope @ other_levels <= other_cost * (1 + 1e-9)


def test_level_covers_the_base_load_and_survives_replace():
    problem = build_single_type([200, 200, 200, 400], commitments=ONE_YEAR, penalty_per_violation=1)
    assert slaplan.solve(problem).breakdown == pytest.approx(
        {"vm": 10, "commitments": -3.2, "penalty": 0, "overhead_penalty": 0, "payback": 0}
    )
    assert problem.replace(penalty_per_violation=2).commitments.discount.tolist() == [0.4]
    assert problem.split_workload(120)[1].commitments.horizon_hours == pytest.approx(120 / 3600)
    assert COMMITMENT_HOOKS.estimate_spend(problem).list_cost == pytest.approx(10)


def test_default_types_exclude_spot_names_and_varying_prices():
    vm_types = pd.DataFrame({"type": ["a", "a-spot", "b"], "price": 60, "count": 2, "throughput": 100})
    prices = pd.DataFrame({"time": [0, 60], "type": "b", "price": [20, 30]})
    problem = build_single_type([100, 100], vm_types=vm_types, prices=prices, commitments=ONE_YEAR)
    assert problem.commitments.type_commitment.tolist() == [0, -1, -1]
    assert problem.replace(commitments=ONE_YEAR.assign(types="*")).commitments.type_commitment.tolist() == [0, -1, 0]


@pytest.mark.parametrize("overlap", [False, True])
def test_controller_treats_an_owned_level_as_sunk_cost(overlap):
    owned = ONE_YEAR.assign(owned=180, may_buy=False)
    problem = build_single_type([300] * 12, penalty_per_violation=1e-5, transition={"overlap": overlap})
    assert slaplan.solve(problem, "rhc").metrics["peak_vms"] == 1
    assert slaplan.solve(problem.replace(commitments=owned), "rhc").metrics["peak_vms"] == 3


def test_static_prices_each_cluster_at_its_best_level():
    problem = build_single_type([300] * 4, penalty_per_violation=1.3e-4)
    assert slaplan.solve(problem, "static").metrics["peak_vms"] == 1
    assert slaplan.solve(problem.replace(commitments=ONE_YEAR), "static").metrics["peak_vms"] == 3


def test_plan_makes_no_change_below_an_owned_level():
    problem = build_single_type(
        np.random.default_rng(0).uniform(0, 290, 300),
        vm_types=pd.DataFrame({"type": ["a"], "price": 0.137, "count": 5, "initial": 3, "throughput": 100}),
        transition={"boot_seconds": 45, "shutdown_seconds": 20},
        commitments=ONE_YEAR.assign(owned=0.6),
    )
    result = slaplan.solve(problem)
    assert (result.status, result.metrics["changes"]) == ("optimal", 0)
