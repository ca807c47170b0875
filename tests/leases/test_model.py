"""The expressions of the Pyomo model equal the evaluator's values, whatever the objective."""

import pandas as pd
import pytest
from leases.instances import build_problem, build_random_problem
from leases.reference import ReferenceEvaluator
from model_checks import assert_encodes_feasibly, assert_expressions_match, build_random_objective, optimize_expression

import slaplan
from slaplan.methods.leases import build_formulation
from slaplan.problems.leases.evaluator import find_breaches


def assert_model_matches_plan(problem, model, plan):
    evaluation = problem.evaluate(plan)
    counts = {name: evaluation.metrics[name] for name in ("refusals", "counter_offers", "forwarded")}
    counts["violations"] = sum(is_breached.sum() for is_breached in find_breaches(plan).values())
    assert list(model.breakdown) == list(evaluation.breakdown)
    assert_expressions_match(model, evaluation, counts)


@pytest.mark.parametrize("seed", range(12))
def test_model_has_the_exhaustive_optimum_and_prices_any_solution_as_the_evaluator(seed):
    problem = build_random_problem(seed)
    optimum = ReferenceEvaluator(problem).find_optimum()
    formulation = build_formulation(problem)
    model = formulation.model
    for solver in ("highs", "cpsat"):
        assert optimize_expression(formulation, model.cost.expr, solver) == pytest.approx(optimum)
    result = slaplan.solve(problem, "milp", threads=1)
    assert (result.status, result.cost) == ("optimal", pytest.approx(optimum))
    assert_encodes_feasibly(formulation, result.plan)
    assert_model_matches_plan(problem, model, result.plan)
    for objective in (-model.cost.expr - 20 * model.violations, build_random_objective(model, seed)):
        optimize_expression(formulation, objective)
        plan = formulation.decode()
        assert_model_matches_plan(problem, model, plan)
        assert_encodes_feasibly(formulation, plan)
        assert_model_matches_plan(problem, model, plan)


def test_model_contains_the_counter_offer_that_costs_more_than_a_breach():
    problem = build_problem([{"memory": 1}], [{"flexibility": 0.5, "penalty_memory": 1}])
    formulation = build_formulation(problem)
    model = formulation.model
    assert optimize_expression(formulation, model.cost.expr) == 1
    assert optimize_expression(formulation, model.cost.expr + 1000 * model.violations) == 50
    taken = model.offers.loc[[index for index, takes in model.takes.items() if takes.value > 0.5]]
    assert taken[["lease", "memory", "agreed_memory"]].to_numpy().tolist() == [["l0", 1, 1]]


def test_model_can_serve_a_customer_who_does_not_pay():
    model = slaplan.build_model(build_problem([{}], [{"pays": False, "penalty_payment": 7}]))
    model.refused[0].fix(0)
    result = slaplan.solve_model(model)
    assert (result.status, result.cost) == ("optimal", 7)


@pytest.mark.parametrize(
    ("start", "cpu", "cause"),
    [(0.5, 2000, "starts at 0.5.* between two ticks"), (40, 2000, "deadline"), (0, 1900, "model.offers does not list")],
)
def test_encode_names_the_lease_that_the_model_cannot_represent(start, cpu, cause):
    problem = build_problem([{}], [{"deadline": 40, "flexibility": 0.5}])
    tables = {
        "slas": pd.DataFrame({"lease": ["l0"], "site": "a", "start": start, "cpu": cpu}),
        "grants": pd.DataFrame({"lease": ["l0"], "node": "n0", "machines": 1}),
    }
    plan = problem.read_plan(tables)
    assert problem.evaluate(plan).valid
    with pytest.raises(slaplan.InputError, match=f"lease 'l0' .*{cause}"):
        build_formulation(problem).encode(plan)


def test_encode_reduces_a_breached_grant_to_the_offer_with_the_same_cost():
    problem = build_problem([{"slots": 4}], [{"machines": 4, "penalty_memory": 3, "penalty_machines": 5}])
    tables = {
        "slas": pd.DataFrame({"lease": ["l0"], "site": "a", "start": 0}),
        "grants": pd.DataFrame({"lease": ["l0"], "node": "n0", "machines": 3, "memory": 1.7}),
    }
    plan = problem.read_plan(tables)
    formulation = build_formulation(problem)
    assert_encodes_feasibly(formulation, plan)
    assert_model_matches_plan(problem, formulation.model, plan)
    assert problem.evaluate(formulation.decode()).cost == 8
