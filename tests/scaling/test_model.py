"""The compact model and the network model, against exhaustive search and the evaluator."""

import numpy as np
import pandas as pd
import pytest
from model_checks import assert_encodes_feasibly, assert_expressions_match, build_random_objective, optimize_expression
from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect
from scaling.instances import build_single_type, generate_scenario, generate_stateless_scenario
from scaling.reference import ReferenceModel

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.scaling import corridor, periods
from slaplan.methods.scaling import milp
from slaplan.problems.scaling.pricing import Weights
from slaplan.scaling import Plan, Scaling, generate

STATELESS = {"shards": 0, "seconds_per_shard": 0, "overhead_per_shard": 0, "max_added": None, "max_removed": None}


def assert_matches_evaluator(problem, formulation, plan, tolerance=1e-6):
    evaluation = problem.evaluate(plan)
    metrics = {name: evaluation.metrics[name] for name in ("changes", "vm_cost", "violations")}
    assert_expressions_match(formulation.model, evaluation, metrics, tolerance)


@pytest.mark.parametrize("kind", ["sequential", "overlap", "sharded"])
@pytest.mark.parametrize("seed", range(15))
def test_model_agrees_with_exhaustive_search_and_evaluator(seed, kind):
    values = (
        generate_scenario(seed, 3) if kind == "sharded" else generate_stateless_scenario(seed, kind == "overlap", 4)
    )
    problem = Scaling(**values)
    reference = ReferenceModel(values)
    plans = reference.enumerate_plans()
    formulation = milp.build_formulation(problem)
    model = formulation.model
    cost_formulation = milp.build_formulation(problem, is_general=False) if seed % 2 else formulation
    optimum = min(total[0] for _, total in plans)
    assert optimize_expression(cost_formulation, cost_formulation.model.cost.expr) == pytest.approx(optimum)
    assert problem.evaluate(cost_formulation.decode()).cost == pytest.approx(optimum)
    optimize_expression(formulation, build_random_objective(model, seed))
    assert_matches_evaluator(problem, formulation, formulation.decode(), tolerance=1e-4)
    plan = problem.read_plan(reference.build_tables(plans[37 * seed % len(plans)][0]))
    assert_encodes_feasibly(formulation, plan)
    assert_matches_evaluator(problem, formulation, plan)
    assert kind == "sharded" or model.nvariables() <= periods.estimate_size(problem)[0]


@pytest.mark.parametrize("solver", ["highs", "cpsat", ScipDirect()], ids=["highs", "cpsat", "scip"])
@pytest.mark.parametrize("overlap", [False, True])
def test_milp_enforces_limits(overlap, solver):
    values = generate_stateless_scenario(3, overlap, steps=3)
    totals = np.array([total for _, total in ReferenceModel(values).enumerate_plans()])
    budget = 0.95 * totals[totals[:, 0].argmin(), 1]
    result = slaplan.solve(Scaling(**values, limits={"budget": budget, "max_changes": 1}), "milp", solver=solver)
    optimum = totals[(totals[:, 1] <= budget) & (totals[:, 3] <= 1), 0].min()
    assert (result.status, result.cost) == ("optimal", pytest.approx(optimum))


def test_constraint_can_be_added_to_the_compact_model():
    model = slaplan.build_model(build_single_type([100, 400, 400]))
    for step in model.steps.index:
        model.vms[step, 0].setub(3)
    cheaper_plan = {"changes": pd.DataFrame({"time": [60], "a": [4]})}
    assert slaplan.solve_model(model, initial_plan=cheaper_plan).cost == pytest.approx(1 + 2 * (3 + 60))


@pytest.mark.parametrize("overlap", [False, True])
def test_day_of_a_large_pool_has_at_most_50000_variables(overlap):
    problem = generate(size=288, types=8, count=50).replace(
        step_seconds=300, transition=STATELESS | {"overlap": overlap}
    )
    assert periods.estimate_size(problem)[0] <= 50_000


@pytest.mark.parametrize("transition", [{}, STATELESS], ids=["network", "compact"])
def test_oversized_model_is_refused_with_its_size(transition):
    with pytest.raises(slaplan.InputError, match=r"about \d+,\d+,\d+ "):
        slaplan.build_model(generate(size=30_000).replace(transition=transition))


def test_milp_starts_from_rounded_relaxation(monkeypatch):
    monkeypatch.setattr(milp, "MIN_COUNTS_FOR_START", 0)
    problem = build_single_type([100, 420, 90, 310], transition={"boot_seconds": 70})
    result = slaplan.solve(problem, "milp")
    model = slaplan.build_model(problem).clone()
    model.vms[2, 0].setub(1)
    assert slaplan.solve_model(model).plan.compute_step_counts(problem)[2, 0] == 1
    assert "rounding" in {entry.stage for entry in result.history}
    assert (result.status, result.cost) == ("optimal", pytest.approx(slaplan.solve(problem, "dp").cost))


@pytest.mark.parametrize("seed", range(12))
def test_corridor_that_covers_the_pool_is_exact(seed):
    values = generate_scenario(seed, steps=5, stateless=seed % 3 == 0)
    problem = Scaling(**values)
    rng = np.random.default_rng(seed)
    plan, value = corridor.Corridor(problem, Plan.from_changes(problem), rng, Budget()).find_best_plan(Weights())
    assert [problem.evaluate(plan).cost, value] == pytest.approx([slaplan.solve(problem, "dp").cost] * 2)
