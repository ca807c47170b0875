"""The expressions of the Pyomo model equal the evaluator's values, whatever the objective."""

import pytest
from model_checks import assert_encodes_feasibly, assert_expressions_match, optimize_expression
from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect
from reservation.instances import build_problem, build_random_problem
from reservation.reference import find_optimum

import slaplan
from slaplan.methods.reservation import build_formulation


@pytest.mark.parametrize("seed", range(10))
def test_model_has_the_exhaustive_optimum_and_prices_any_solution_as_the_evaluator(seed):
    problem = build_random_problem(seed, classes=2)
    result = slaplan.solve(problem, "milp", threads=1)
    assert (result.status, result.cost) == ("optimal", pytest.approx(find_optimum(problem, result.cost)))
    scip_result = slaplan.solve_model(slaplan.build_model(problem), solver=ScipDirect())
    assert (scip_result.status, scip_result.cost) == ("optimal", pytest.approx(result.cost))
    formulation = build_formulation(problem)
    model = formulation.model
    assert list(model.breakdown) == list(result.breakdown)
    assert_encodes_feasibly(formulation, result.plan)
    assert_expressions_match(model, result.evaluation, {"violations": 0})
    for objective in (model.cost.expr, model.limit[0] - model.limit[1]):
        optimize_expression(formulation, objective)
        assert_expressions_match(model, problem.evaluate(formulation.decode()), {"violations": 0}, tolerance=1e-4)


def test_encode_names_the_server_range_and_its_remedy_works():
    problem = build_problem([2, 1], [0.01, 0.1])
    formulation = build_formulation(problem)
    assert formulation.omitted_plans.startswith("plans that cost more than")
    with pytest.raises(slaplan.InputError, match="it has 60 servers, and the model has"):
        formulation.encode(problem.plan_of([60, 59]))
    fixed_problem = problem.replace(servers=60)
    formulation = build_formulation(fixed_problem)
    assert formulation.omitted_plans is None
    assert_encodes_feasibly(formulation, fixed_problem.plan_of([60, 59]))
