"""The expressions of the Pyomo model equal the evaluator's values, whatever the objective."""

import numpy as np
import pytest
from federation.instances import build_federation, build_random_federation
from federation.test_exact import enumerate_plans
from model_checks import assert_encodes_feasibly, assert_expressions_match, build_random_objective, optimize_expression
from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.federation import formulation as federation_formulation
from slaplan.methods.federation import build_formulation
from slaplan.problems.federation.plan import Plan


def assert_model_matches_plan(problem, model, plan):
    evaluation = problem.evaluate(plan)
    counts = {"migrations": evaluation.metrics["migrations"], "violations": evaluation.metrics["vms_in_breach"]}
    assert_expressions_match(model, evaluation, counts, tolerance=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_model_prices_any_solution_as_the_evaluator(seed):
    problem = build_random_federation(seed, vms=3, ticks=3, hosts=3, tick_seconds=3600)
    formulation = build_formulation(problem)
    model = formulation.model
    for objective in (-model.violations, build_random_objective(model, seed)):
        optimize_expression(formulation, objective)
        plan = formulation.decode()
        assert_model_matches_plan(problem, model, plan)
        assert_encodes_feasibly(formulation, plan)
        assert_model_matches_plan(problem, model, plan)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_models_have_the_exhaustive_optima(seed):
    problem = build_random_federation(seed, vms=2, ticks=2, hosts=2, tick_seconds=3600)
    evaluations = [problem.evaluate(Plan.of(problem, rows)) for rows in enumerate_plans(problem)]
    costs, breach_counts = np.array([(item.cost, item.metrics["vms_in_breach"]) for item in evaluations]).T
    formulation = build_formulation(problem)
    model = formulation.model
    for expression, values in ((model.cost.expr, costs), (model.violations, breach_counts)):
        assert optimize_expression(formulation, expression) == pytest.approx(values.min())
        assert -optimize_expression(formulation, -expression) == pytest.approx(values.max())
    scip_result = slaplan.solve_model(slaplan.build_model(problem), solver=ScipDirect())
    assert (scip_result.status, scip_result.cost) == ("optimal", pytest.approx(costs.min()))
    integral = federation_formulation.build_formulation(problem, Budget(solver="cpsat"))
    assert optimize_expression(integral, integral.model.cost.expr, "cpsat") == pytest.approx(costs.min())


def test_index_tables_have_the_names_of_the_scenario():
    model = build_formulation(build_federation(["a/x/a1", "a/y/a2"], {"p": ("a", "gold", "", 1, 1)})).model
    assert model.vms.to_numpy().tolist() == [["p", "a"]]
    assert model.hosts.to_numpy().tolist() == [["a1", "x", "a"], ["a2", "y", "a"]]
    assert model.tiers["penalty_per_tick"].tolist() == pytest.approx([10, 20])
