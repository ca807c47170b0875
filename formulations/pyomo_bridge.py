"""Conversion of a Pyomo model to the solver layer's arrays, and of a solution back to its variables."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeAlias

import numpy as np
from pyomo.common.gc_manager import PauseGC
from pyomo.core import Block, ConcreteModel, Constraint, Objective, Suffix, Var
from pyomo.core.base.component import ActiveComponent, ComponentData
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.expr import NumericValue

from slaplan.core.arrays import Bools, Floats
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import PlanT
from slaplan.formulations.linear_terms import LinearRows
from slaplan.formulations.solver import LinearModel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NamedExpression: TypeAlias = tuple[str, NumericValue | float]

CONSTANT_ROW_TOLERANCE = 1e-12  # relative, for the rounding error of a sum of fixed terms
_SUPPORTED_COMPONENT_TYPES = frozenset({Block, Constraint, Objective, Suffix})


@dataclass(frozen=True)
class Formulation(Generic[PlanT]):
    """A problem's Pyomo model, with the objective `model.cost`, and the conversions between solutions and plans."""

    model: ConcreteModel
    decode: Callable[[], PlanT | None]  # returns the plan that the variables' values encode, if any
    # Sets every free variable to a valid plan of the problem. Raises `InputError` if the model cannot represent it.
    encode: Callable[[PlanT], None] | None = None
    excluded_bound: float = math.inf  # no plan that the model leaves out costs less
    exclude_plan: Callable[[PlanT], bool] | None = None  # adds cuts to `model.cuts`; False if no plan would remain
    highs_options: Mapping[str, str] = field(default_factory=dict)  # for `solve_model`
    # A noun phrase for the valid plans that have no solution in the model, or None if it contains every plan. A bound
    # on an objective other than the cost, and infeasibility under added constraints, do not cover those plans.
    omitted_plans: str | None = None
    # Returns a valid plan for a warm start under the cost objective, if the solver is slow to find one by itself.
    find_start: Callable[[Budget], PlanT | None] | None = None


@dataclass(frozen=True)
class CompiledModel:
    """A Pyomo model as arrays, with the Pyomo component of each column and row."""

    linear: LinearModel
    variables: list[VarData]  # by column; the compiler drops fixed and unused ones
    constraints: list[ComponentData]  # by row
    costs: Floats  # (objectives, columns)
    offsets: Floats  # (objectives,)

    def get_values(self) -> Floats:
        """Return the variables' values (columns,), with 0 for a variable that has none."""
        values = np.zeros(len(self.linear.cost))
        values[: len(self.variables)] = [variable.value or 0.0 for variable in self.variables]
        return values

    def load_values(self, values: Floats) -> None:
        """Set the variables to a solution's `values`."""
        for variable, value in zip(self.variables, values[: len(self.variables)].tolist(), strict=True):
            variable.set_value(value, skip_validation=True)


def list_variables(model: ConcreteModel) -> list[VarData]:
    """Return the variables of `model` and of its blocks, in the order of their declaration."""
    return [variable for component in model.component_objects(Var) for variable in component.values()]


def list_constraints(model: ConcreteModel) -> list[ConstraintData]:
    """Return the active constraints of `model` and of its active blocks."""
    components = model.component_objects(Constraint, active=True)
    return [constraint for component in components for constraint in component.values() if constraint.active]


def compile_model(
    model: ConcreteModel,
    objectives: Sequence[NamedExpression] | None = None,
    constraints: list[ConstraintData] | None = None,
) -> CompiledModel | None:
    """Compile `model` to arrays. Return None if a constraint without free variables is violated.

    `objectives` are minimised, and default to the active ones, negated where they are maximised. The first is the
    cost of the linear model. `constraints` default to the active ones.
    """
    _validate_component_types(model)
    if objectives is None:
        active_objectives = model.component_data_objects(Objective, active=True)
        objectives = [(objective.name, int(objective.sense) * objective.expr) for objective in active_objectives]
    rows = LinearRows()
    with PauseGC():
        constraints = list_constraints(model) if constraints is None else constraints
        rows.add_constraints(constraints)
        for name, expression in objectives or [("", 0.0)]:
            rows.add_objective(name, expression)
        matrix, variables, fixed_activity = _build_matrix(model, rows)
        lower, upper, integer, stepped_columns = _read_domains(variables)
    row_lower = np.array(rows.lower) - fixed_activity
    row_upper = np.array(rows.upper) - fixed_activity
    is_constraint = np.arange(len(row_lower)) < len(constraints)
    is_empty = np.diff(matrix.indptr) == 0
    tolerance = CONSTANT_ROW_TOLERANCE * np.abs(fixed_activity)
    if (is_constraint & is_empty & ((row_lower > tolerance) | (row_upper < -tolerance))).any():
        return None
    kept_rows = np.flatnonzero(is_constraint & ~is_empty & (np.isfinite(row_lower) | np.isfinite(row_upper)))
    costs = matrix[len(constraints) :].toarray()
    offsets = -row_upper[len(constraints) :]
    is_undefined = np.isnan(row_lower) | np.isnan(row_upper) | np.isnan(matrix.sum(axis=1))
    is_undefined[len(constraints) :] |= ~np.isfinite(costs.sum(axis=1) + offsets)
    if is_undefined.any():
        row = int(is_undefined.argmax())
        name = constraints[row].name if is_constraint[row] else objectives[row - len(constraints)][0]
        raise InputError(Fault(f"{name} has a coefficient that is NaN or infinite.", key=name, remedy="Correct it."))
    linear = LinearModel.from_matrix(
        matrix[kept_rows],
        cost=costs[0],
        offset=float(offsets[0]),
        lower=lower,
        upper=upper,
        integer=integer,
        row_lower=row_lower[kept_rows],
        row_upper=row_upper[kept_rows],
    )
    row_components = [constraints[row] for row in kept_rows.tolist()] + [
        variables[column] for column in stepped_columns
    ]
    if stepped_columns:
        linear = _add_step_rows(linear, stepped_columns, variables)
        costs = np.pad(costs, ((0, 0), (0, len(stepped_columns))))
    return CompiledModel(linear, variables, row_components, costs, offsets)


def _validate_component_types(model: ConcreteModel) -> None:
    """Refuse an active component that restricts the solutions and is no algebraic constraint, such as an SOS."""
    for component_type in model.collect_ctypes(active=True) - _SUPPORTED_COMPONENT_TYPES:
        for component in model.component_objects(component_type, active=True):
            if isinstance(component, ActiveComponent):
                message = f"The component {component.name} is a {component_type.__name__}, which cannot be solved."
                remedy = "Express it with linear constraints, for example through a Pyomo transformation."
                raise InputError(Fault(message, key=component.name, remedy=remedy))


def _build_matrix(model: ConcreteModel, rows: LinearRows) -> tuple["csr_array", list[VarData], Floats]:
    """Return the matrix over the free variables in use, those variables, and each row's sum of fixed terms (rows,)."""
    from scipy.sparse import csr_array

    variables = list_variables(model)
    ids, first_positions = np.unique(np.fromiter(map(id, variables), np.int64, len(variables)), return_index=True)
    entry_ids = np.fromiter(map(id, rows.variables), np.int64, len(rows.variables))
    positions = np.searchsorted(ids, entry_ids)
    if (is_foreign := np.append(ids, -1)[positions] != entry_ids).any():
        name = rows.variables[int(is_foreign.argmax())].name
        message = f"The variable {name} belongs to another model, or was deleted from this one."
        raise InputError(Fault(message, key=name, remedy="Use only this model's variables. A clone has its own."))
    shape = (len(rows.lower), len(variables))
    matrix = csr_array((np.array(rows.coefficients, dtype=float), first_positions[positions], rows.row_start), shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    is_used = np.bincount(matrix.indices, minlength=len(variables)) > 0
    is_fixed = np.array([variable.fixed for variable in variables], dtype=bool)
    fixed_values = np.zeros(len(variables))
    for column in np.flatnonzero(is_used & is_fixed).tolist():
        if (variable := variables[column]).value is None:
            message = f"The variable {variable.name} is fixed without a value."
            raise InputError(Fault(message, key=variable.name, remedy="Pass a value to fix."))
        fixed_values[column] = variable.value
    fixed_activity = matrix[:, is_fixed] @ fixed_values[is_fixed]
    columns = np.flatnonzero(is_used & ~is_fixed)
    return matrix[:, columns], [variables[column] for column in columns.tolist()], fixed_activity


def _read_domains(variables: list[VarData]) -> tuple[Floats, Floats, Bools, list[int]]:
    """Return the bounds and integrality (columns,), and the columns whose domains are neither integer nor real."""
    domain_ids = np.array([id(variable.domain) for variable in variables], dtype=np.int64)
    _, examples, domain_index = np.unique(domain_ids, return_index=True, return_inverse=True)
    representatives = [variables[column] for column in examples.tolist()]
    integer = np.array([variable.is_integer() for variable in representatives], dtype=bool)[domain_index]
    is_continuous = np.array([variable.is_continuous() for variable in representatives], dtype=bool)[domain_index]
    bounds = np.array([variable.domain.bounds() for variable in representatives], dtype=float).reshape(-1, 2)
    bounds = bounds[domain_index]
    # The property `bounds` is ten times slower than these attributes, and most variables have only a domain.
    bounded = [column for column, item in enumerate(variables) if item._lb is not None or item._ub is not None]
    bounds[bounded] = np.array([variables[column].bounds for column in bounded], dtype=float).reshape(-1, 2)
    lower = np.where(np.isnan(bounds[:, 0]), -np.inf, bounds[:, 0])
    upper = np.where(np.isnan(bounds[:, 1]), np.inf, bounds[:, 1])
    return lower, upper, integer, np.flatnonzero(~integer & ~is_continuous).tolist()


def _add_step_rows(linear: LinearModel, columns: list[int], variables: list[VarData]) -> LinearModel:
    """Enforce domains such as `RangeSet(0, 20, 2)` with a new integer `n` and the row `x - step * n == first`."""
    from scipy import sparse

    intervals = [variables[column].domain.get_interval() for column in columns]
    for column, (first, _, step) in zip(columns, intervals, strict=True):
        if first is None or not step:
            name = variables[column].name
            message = f"The domain of the variable {name} is neither an interval nor an evenly spaced range."
            raise InputError(Fault(message, key=name, remedy="Use a binary variable for each of its values."))
    firsts, _, steps = np.array(intervals, dtype=float).T
    integer = linear.integer.copy()
    integer[columns] = (firsts % 1 == 0) & (steps % 1 == 0)
    selection = sparse.eye_array(len(linear.cost), format="csr")[columns]
    blocks: list[list[sparse.csr_array | None]] = [
        [linear.matrix, None],
        [selection, sparse.diags_array(-steps).tocsr()],
    ]
    return LinearModel.from_matrix(
        sparse.block_array(blocks),
        cost=np.append(linear.cost, np.zeros(len(columns))),
        offset=linear.offset,
        lower=np.append(linear.lower, np.zeros(len(columns))),
        upper=np.append(linear.upper, np.full(len(columns), np.inf)),
        integer=np.append(integer, np.ones(len(columns), dtype=bool)),
        row_lower=np.append(linear.row_lower, firsts),
        row_upper=np.append(linear.row_upper, firsts),
    )
