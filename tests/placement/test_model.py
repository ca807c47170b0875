"""The expressions of the Pyomo model equal the evaluator's values, whatever the objective."""

from dataclasses import replace

import pytest
from model_checks import assert_encodes_feasibly, assert_expressions_match, build_random_objective, optimize_expression
from placement.instances import build_from_dicts, solve_exhaustively

import slaplan
from slaplan.methods.placement import build_formulation

COUNTS = ("moves", "violations", "vms_launched")


def assert_model_matches_plan(problem, model, plan):
    evaluation = problem.evaluate(plan)
    assert list(model.breakdown) == list(evaluation.breakdown)
    assert_expressions_match(model, evaluation, {name: evaluation.metrics[name] for name in COUNTS})


@pytest.mark.parametrize("seed", range(25))
def test_model_has_the_exhaustive_optimum_and_prices_any_solution_as_the_evaluator(seed):
    scenario, optimum = solve_exhaustively(seed)
    problem = build_from_dicts(scenario)
    if problem.find_infeasibility_causes():
        assert optimum is None
        return
    formulation = build_formulation(problem)
    model = formulation.model
    for solver in ("highs", "cpsat"):
        assert optimize_expression(formulation, model.cost.expr, solver) == pytest.approx(optimum)
    if optimum is None:
        return
    for objective in (-model.cost.expr - model.moves - model.violations, build_random_objective(model, seed)):
        optimize_expression(formulation, objective)
        plan = formulation.decode()
        assert_model_matches_plan(problem, model, plan)
        assert_encodes_feasibly(formulation, plan)
        assert_model_matches_plan(problem, model, plan)


def test_index_tables_have_the_names_of_the_scenario():
    problem = slaplan.load("placement-snapshot")
    model = slaplan.build_model(problem)
    assert set(model.pieces["tenant"]) == set(problem.tenants)
    assert model.slots["vm"].dropna().tolist() == problem.instance.initial_fleet.name.tolist()
    assert model.types.index.tolist() == list(model.peak)
    assert model.slices.index.tolist() == sorted({t for _, t in model.on})


def test_encode_names_the_vm_that_stops_between_instants():
    problem = slaplan.placement.generate(size=3)
    plan = slaplan.solve(problem, "dedicated").plan
    late_plan = replace(plan, stop=plan.stop + 0.25)
    assert problem.evaluate(late_plan).valid
    with pytest.raises(slaplan.InputError, match=r"VM 'vm-1' stops at .* when no request starts or ends"):
        build_formulation(problem).encode(late_plan)
