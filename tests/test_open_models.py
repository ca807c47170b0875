"""Changed objectives, relaxed models, warm starts, and the conversions between plans and variables."""

import itertools
import json

import numpy as np
import pyomo.core as pyo
import pytest
from leases.instances import build_problem as build_leases
from reservation.instances import build_problem as build_reservation

import slaplan
from slaplan import InputError
from slaplan.formulations.pyomo_bridge import compile_model

PAYMENTS = (10, 20, 40)
PROBLEMS = {
    "placement": lambda: slaplan.placement.generate(size=4, seed=1),
    "scaling": lambda: slaplan.scaling.generate(size=4, types=2),
    "reservation": lambda: build_reservation([2, 3], [0.05, 0.2]),
    "leases": lambda: slaplan.leases.generate(size=4, seed=2),
    "federation": lambda: slaplan.federation.generate(size=3, ticks=2),
}


@pytest.fixture
def model():
    """Return the model of three leases, of which the one node can serve any one."""
    return slaplan.build_model(build_leases([{}], [{"deadline": 10, "payment": payment} for payment in PAYMENTS]))


def list_outcomes(result):
    return [(objective.status, objective.value, objective.bound) for objective in result.objectives]


@pytest.mark.parametrize("seed", range(8))
def test_lexicographic_optimum_matches_enumeration(model, seed, solver):
    weights = np.random.default_rng(seed).integers(-1, 2, (2, 3))
    refusals = [row for row in itertools.product((0, 1), repeat=3) if sum(row) >= 2]
    first, second, cost = min((-weights[0] @ row, weights[1] @ row, np.dot(PAYMENTS, row)) for row in refusals)
    sums = [sum(weight * model.refused[i] for i, weight in enumerate(row)) for row in weights.tolist()]
    model.first = pyo.Objective(expr=sums[0] + 7, sense=pyo.maximize)
    result = slaplan.solve_model(model, objectives=[model.first, sums[1], "cost"], solver=solver, threads=1)
    assert list_outcomes(result) == [("optimal", value, value) for value in (7 - first, second, cost)]
    assert result.cost == cost
    assert result.bound <= 30  # the least cost of any plan


def test_bound_of_another_objective_is_no_bound_on_the_cost(model, tmp_path):
    model.cost.deactivate()
    model.score = pyo.Objective(expr=1000 - 100 * model.refused[2])
    result = slaplan.solve_model(model)
    assert list_outcomes(result) == [("optimal", 900, 900)]
    assert result.status == "feasible" and result.bound <= 30 < result.cost
    result.save(tmp_path)
    record = json.loads((tmp_path / "result.json").read_text())
    assert (record["objectives"][0]["bound"], record["bound"]) == (900, result.bound)
    assert "Minimising score gave 900.00 with the bound 900.00: optimal." in record["answer"]
    assert "Minimising score gave 900" in (tmp_path / "report.html").read_text()


def test_redefined_part_of_the_cost_is_another_objective(model):
    model.breakdown["refused"].expr = 1000 * model.refusals + 5 * model.refused[0]
    result = slaplan.solve_model(model)
    assert list_outcomes(result) == [("optimal", 2000, 2000)]
    assert result.cost == 60 and result.bound <= 30
    assert "evaluator prices its plan at 60" in " ".join(result.notes)


def test_active_objectives_are_ordered_by_declaration(model):
    model.spare = pyo.Var(bounds=(0, 2.5))
    model.most_spare = pyo.Objective(expr=model.spare - model.refusals, sense=pyo.maximize)
    model.unused = pyo.Var(bounds=(3, 4))
    result = slaplan.solve_model(model)
    assert model.unused.value == 3
    assert list_outcomes(result) == [("optimal", 30, 30), ("optimal", 0.5, 0.5)]
    assert (result.status, model.spare.value) == ("optimal", 2.5)
    assert "cost, then most_spare" in result.notes[-1]


def test_unusable_objectives_are_named(model, solver):
    model.free = pyo.Var(domain=pyo.Integers)
    for objective, message in [
        ("free", "free is unbounded"),
        (model.free * model.refused[0], "objective 1 contains nonlinear"),
        ("refusal", "Did you mean 'refusals'"),
        (model.refused, "not a single expression"),
        (model.clone().refusals, "belongs to another model"),
    ]:
        with pytest.raises(InputError, match=message):
            slaplan.solve_model(model, objectives=[objective], solver=solver, threads=1)
    model.cost.deactivate()
    with pytest.raises(InputError, match="no active objective"):
        slaplan.solve_model(model)


def test_infeasible_model_has_infeasible_objectives(model):
    model.serve_all = pyo.Constraint(expr=model.refusals <= 0)
    result = slaplan.solve_model(model, objectives=["violations"])
    assert (result.status, list_outcomes(result)) == ("infeasible", [("infeasible", None, None)])


@pytest.mark.parametrize("is_deleted", [False, True])
def test_removed_constraint_gives_the_faults_of_the_evaluator(model, is_deleted):
    if is_deleted:
        model.del_component("node_capacity")
    else:
        model.node_capacity.deactivate()
    result = slaplan.solve_model(model)
    assert (result.status, list_outcomes(result)) == ("invalid", [("optimal", 0, 0)])
    assert result.faults and "node_capacity" in " ".join(result.notes)


def test_fractional_solution_has_a_value_and_no_plan(model):
    model.refused[0].domain = pyo.UnitInterval
    model.half = pyo.Constraint(expr=model.refused[0] == 0.5)
    model.one_outcome.deactivate()
    model.one_site.deactivate()
    result = slaplan.solve_model(model)
    assert (result.plan, list_outcomes(result)) == (None, [("optimal", 5, 5)])
    assert "refused[0] is 0.5" in " ".join(result.notes)
    with pytest.raises(InputError, match=r"refused\[0\] has the fractional value 0.5"):
        slaplan.decode_plan(model)


@pytest.mark.parametrize("kind", PROBLEMS)
def test_plan_survives_encoding_and_decoding(kind):
    problem = PROBLEMS[kind]()
    model = slaplan.build_model(problem)
    with pytest.raises(InputError, match="holds no solution"):
        slaplan.decode_plan(model)
    clone = model.clone()
    result = slaplan.solve_model(clone, threads=1)
    assert result.status == result.objective.status == "optimal"
    slaplan.encode_plan(model, result.plan.tables())
    assert pyo.value(model.cost) == pytest.approx(result.cost)
    assert slaplan.evaluate(problem, slaplan.decode_plan(model)).cost == pytest.approx(result.cost)
    warm_result = slaplan.solve_model(model, initial_plan=result.plan, threads=1)
    assert next(entry.stage for entry in warm_result.history if entry[1] is not None) == "initial plan"


@pytest.mark.parametrize("exclusion", ["fixed", "constraint", "variable"])
def test_excluded_initial_plan_is_not_returned(model, exclusion):
    cheapest_plan = slaplan.solve_model(model).plan
    if exclusion == "fixed":
        model.refused[2].fix(1)
        with pytest.raises(InputError, match=r"refused\[2\] = 0, which is fixed at 1"):
            slaplan.encode_plan(model, cheapest_plan)
    else:
        model.one = pyo.Var(bounds=(1, 1))
        model.refuse = pyo.Constraint(expr=model.refused[2] >= (model.one if exclusion == "variable" else 1))
    result = slaplan.solve_model(model, initial_plan=cheapest_plan)
    assert (result.status, result.cost) == ("optimal", 50)
    assert "The initial plan was not used" in " ".join(result.notes)


def test_compiled_rows_equal_the_representation_of_pyomo():
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(4), bounds=(-1, 5))
    model.p = pyo.Param(initialize=3, mutable=True)
    x = model.x
    x[3].fix(2)
    model.named = pyo.Expression(expr=x[0] - 2 * x[1] + 4)
    bodies = [
        x[0] + x[0] - x[1] / 4 + 1,
        model.p * x[0] + np.float64(2) * x[2] - model.p,
        -(model.named + x[3]) * 3,
        x[3] * x[1] + (x[0] + x[2]) / model.p + x[3] ** 2,
    ]
    model.rows = pyo.ConstraintList()
    for body in bodies:
        for relation in (body <= 7, body >= x[2] + 9 - x[2], body == model.p, (-2, body, model.p)):
            model.rows.add(relation)
    linear = compile_model(model).linear
    for row, constraint in enumerate(model.rows.values()):
        point = np.random.default_rng(row).random(3)
        for column in range(3):
            x[column].value = point[column]
        activity = (linear.matrix @ point)[row]
        slacks = sorted([activity - linear.row_lower[row], linear.row_upper[row] - activity])
        assert slacks == pytest.approx(sorted([constraint.lslack(), constraint.uslack()]))
    model.sos = pyo.SOSConstraint(var=x, sos=1)
    with pytest.raises(InputError, match="sos is a SOSConstraint"):
        compile_model(model)
