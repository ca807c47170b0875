"""Checks of a Pyomo model against the evaluator, which every problem's `test_model.py` applies."""

import numpy as np
import pyomo.core as pyo
import pytest

from slaplan.core.budget import Budget
from slaplan.formulations.pyomo_bridge import compile_model
from slaplan.formulations.solver import solve_linear


def optimize_expression(formulation, expression, solver="highs"):
    """Minimise `expression`, load the solution, and return its value, or None if the model is infeasible."""
    model = formulation.model
    model.cost.deactivate()
    model.test_objective = pyo.Objective(expr=expression)
    compiled = compile_model(model)
    model.del_component("test_objective")
    model.cost.activate()
    outcome = solve_linear(compiled.linear, Budget(threads=1, solver=solver), None, None, formulation.highs_options)
    if outcome.status == "infeasible":
        return None
    assert outcome.status == "optimal"
    for variable in model.component_data_objects(pyo.Var):
        variable.set_value(variable.lb, skip_validation=True)  # The compiler drops the unused variables.
    compiled.load_values(outcome.values)
    return pyo.value(expression)


def assert_expressions_match(model, evaluation, counts, tolerance=1e-6):
    """Assert that the breakdown and the expressions named in `counts` have the evaluator's values."""
    assert evaluation.valid, evaluation.faults
    breakdown = {key: pyo.value(part) for key, part in model.breakdown.items()}
    expected_breakdown = {key: evaluation.breakdown[key] for key in breakdown}
    assert breakdown == pytest.approx(expected_breakdown, rel=tolerance, abs=tolerance)
    assert pyo.value(model.cost) == pytest.approx(evaluation.cost, rel=tolerance, abs=tolerance)
    assert {name: pyo.value(model.component(name)) for name in counts} == pytest.approx(counts, abs=1e-5)


def assert_encodes_feasibly(formulation, plan):
    """Clear the variables, encode `plan`, and assert that every variable and constraint is within its bounds."""
    model = formulation.model
    variables = list(model.component_data_objects(pyo.Var))
    for variable in variables:
        variable.set_value(None)
    formulation.encode(plan)
    for variable in variables:
        assert variable.lb - 1e-7 <= variable.value, variable.name
        assert variable.ub is None or variable.value <= variable.ub + 1e-7, variable.name
        assert variable.is_continuous() or variable.value == round(variable.value), variable.name
    for constraint in model.component_data_objects(pyo.Constraint):
        assert constraint.slack() >= -1e-7, constraint.name


def build_random_objective(model, seed):
    """Return an objective that rewards about half of the variables, which exposes a missing upper bound."""
    variables = list(model.component_data_objects(pyo.Var))
    weights = np.random.default_rng(seed).integers(-5, 6, len(variables)).tolist()
    return sum(weight * variable for weight, variable in zip(weights, variables, strict=True))
