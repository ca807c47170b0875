"""Functions that add the components of a Pyomo model, under the conventions of docs/reference/models.md."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeAlias

import pyomo.core as pyo
from pyomo.core.base.var import VarData
from pyomo.core.expr import LinearExpression, MonomialTermExpression, NumericValue
from pyomo.core.expr.relational_expr import RelationalExpression

from slaplan.core.budget import Budget

Expression: TypeAlias = NumericValue | float
Relation: TypeAlias = RelationalExpression | tuple[float, Expression, float]
Constraints: TypeAlias = Iterator[tuple[Hashable, Relation]]  # the index and the relation of each constraint


def build_sum(variables: Iterable[VarData]) -> LinearExpression:
    """Return the sum of `variables` as one flat expression, without Pyomo's operator dispatch for each term."""
    return LinearExpression(list(variables))


def build_weighted_sum(weights: Iterable[float], variables: Iterable[VarData]) -> LinearExpression:
    """Return the dot product as one flat expression. `weights` must be Python numbers, as from `ndarray.tolist`."""
    return LinearExpression([MonomialTermExpression(term) for term in zip(weights, variables, strict=True) if term[0]])


def add_constraints(model: pyo.ConcreteModel, families: Mapping[str, Constraints], budget: Budget) -> None:
    """Add one indexed constraint for each family, under its name. Raises `TimeLimitExceeded` if `budget` expires."""
    for name, constraints in families.items():
        component = pyo.Constraint(pyo.Any)
        model.add_component(name, component)
        for index, relation in constraints:
            budget.check()
            component[index] = relation


def add_cost_objective(model: pyo.ConcreteModel, breakdown: Mapping[str, Expression]) -> None:
    """Add the expressions `model.breakdown`, with the evaluator's keys, and their sum as the objective `model.cost`."""
    model.breakdown = pyo.Expression(list(breakdown), initialize=dict(breakdown))
    model.cost = pyo.Objective(expr=sum(model.breakdown.values()))


def set_values(variables: Iterable[VarData], values: Iterable[float]) -> None:
    """Set each variable to its value. A fixed variable keeps its own, which is a part of the user's model."""
    for variable, value in zip(variables, values, strict=True):
        if not variable.fixed:
            variable.set_value(value, skip_validation=True)
