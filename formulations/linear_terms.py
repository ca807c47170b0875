"""Extraction of the terms of linear Pyomo expressions into flat lists.

Pyomo's own compiler creates a dictionary and several objects for each row. Appending to two lists, and merging
duplicates and fixed variables afterwards with NumPy, takes a fraction of that time.
"""

from collections.abc import Iterable

from pyomo.core import value
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.expr import (
    EqualityExpression,
    InequalityExpression,
    LinearExpression,
    MonomialTermExpression,
    NegationExpression,
    NumericValue,
    ProductExpression,
    SumExpression,
)
from pyomo.repn import generate_standard_repn

from slaplan.core.errors import Fault, InputError

_NUMBER_TYPES = (int, float)
_INFINITY = float("inf")


class _NonlinearError(Exception):
    """An expression is not linear in its free variables."""


class LinearRows:
    """Rows of terms in CSR layout. A variable may occur several times in a row, and may be fixed."""

    def __init__(self) -> None:
        self.variables: list[VarData] = []  # (entries,)
        self.coefficients: list[float] = []
        self.row_start = [0]  # (rows + 1,)
        self.lower: list[float] = []  # (rows,)
        self.upper: list[float] = []

    def add_constraints(self, constraints: Iterable[ConstraintData]) -> None:
        """Append one row for each of `constraints`, or raise `InputError` if one is not linear."""
        add_terms = self._add_terms
        for constraint in constraints:
            relation = constraint.expr
            relation_type = type(relation)
            try:
                if relation_type is InequalityExpression or relation_type is EqualityExpression:
                    left, right = relation.args
                    upper = -add_terms(left, 1.0) - add_terms(right, -1.0)
                    lower = upper if relation_type is EqualityExpression else -_INFINITY
                else:
                    lower_bound, body, upper_bound = constraint.to_bounded_expression(evaluate_bounds=True)
                    constant = add_terms(body, 1.0)
                    lower = -_INFINITY if lower_bound is None else lower_bound - constant
                    upper = _INFINITY if upper_bound is None else upper_bound - constant
            except (_NonlinearError, ValueError, TypeError) as error:
                raise _build_expression_error(f"constraint {constraint.name}", error) from None
            self.lower.append(lower)
            self.upper.append(upper)
            self.row_start.append(len(self.variables))

    def add_objective(self, name: str, expression: NumericValue | float) -> None:
        """Append the row `expression == 0`, whose bounds are thus the negated constant of `expression`."""
        try:
            constant = self._add_terms(expression, 1.0)
        except (_NonlinearError, ValueError, TypeError) as error:
            raise _build_expression_error(f"objective {name}", error) from None
        self.lower.append(-constant)
        self.upper.append(-constant)
        self.row_start.append(len(self.variables))

    def _add_terms(self, node: NumericValue, factor: float) -> float:
        """Append the variable terms of `factor * node`, and return its constant term."""
        node_type = type(node)
        if node_type is VarData:
            self.variables.append(node)
            self.coefficients.append(factor)
            return 0.0
        if node_type in _NUMBER_TYPES:
            return factor * node
        if node_type is LinearExpression or node_type is SumExpression:
            add_variable = self.variables.append
            add_coefficient = self.coefficients.append
            constant = 0.0
            for term in node.args:
                term_type = type(term)
                if term_type is MonomialTermExpression:
                    coefficient, variable = term.args
                    add_variable(variable)
                    add_coefficient(
                        factor * (coefficient if type(coefficient) in _NUMBER_TYPES else value(coefficient))
                    )
                elif term_type is VarData:
                    add_variable(term)
                    add_coefficient(factor)
                else:
                    constant += self._add_terms(term, factor)
            return constant
        if node_type is MonomialTermExpression or node_type is ProductExpression:
            coefficient, operand = node.args
            if type(coefficient) in _NUMBER_TYPES:
                return self._add_terms(operand, factor * coefficient)
        elif node_type is NegationExpression:
            return self._add_terms(node.args[0], -factor)
        elif isinstance(node, NumericValue) and node.is_named_expression_type():
            return self._add_terms(node.expr, factor)
        representation = generate_standard_repn(node, quadratic=False)
        if not representation.is_linear():
            raise _NonlinearError
        self.variables += representation.linear_vars
        self.coefficients += [factor * coefficient for coefficient in representation.linear_coefs]
        return factor * representation.constant


def _build_expression_error(description: str, error: Exception) -> InputError:
    if isinstance(error, _NonlinearError):
        remedy = "Only linear constraints and objectives can be solved."
        return InputError(Fault(f"The {description} contains nonlinear terms.", remedy=remedy))
    return InputError(Fault(f"The {description} cannot be evaluated: {error}", remedy="Give each parameter a value."))
