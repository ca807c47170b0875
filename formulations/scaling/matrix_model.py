"""A Pyomo model whose families of variables and constraints are stated as sparse matrices, and built in bulk."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyomo.core as pyo
from pyomo.core.base.set import SetData
from pyomo.core.base.var import VarData
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from scipy import sparse

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.components import add_constraints, set_values

Shape: TypeAlias = tuple[int, ...]
# From the values of the variables that were added earlier to the values of one family.
Encoder: TypeAlias = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Affine:
    """A vector of affine functions `matrix @ variables + constant`. Later variables have the coefficient 0."""

    matrix: sparse.csr_array  # (entries, variables)
    constant: Floats  # (entries,)

    @classmethod
    def from_constant(cls, constant: Floats) -> "Affine":
        """Return functions that depend on no variable."""
        return cls(sparse.csr_array((constant.size, 1)), constant.ravel().astype(float))

    def __len__(self) -> int:
        return len(self.constant)

    def __add__(self, other: "Affine | Floats | float") -> "Affine":
        if not isinstance(other, Affine):
            return Affine(self.matrix, self.constant + other)
        width = max(self.matrix.shape[1], other.matrix.shape[1])
        return Affine(self._widen_matrix(width) + other._widen_matrix(width), self.constant + other.constant)

    def __sub__(self, other: "Affine | Floats | float") -> "Affine":
        return self + other * -1.0

    def __mul__(self, factor: Floats | float) -> "Affine":
        factors = np.broadcast_to(factor, len(self))
        data = self.matrix.data * np.repeat(factors, np.diff(self.matrix.indptr))
        matrix = sparse.csr_array((data, self.matrix.indices, self.matrix.indptr), shape=self.matrix.shape)
        return Affine(matrix, self.constant * factors)

    def take_entries(self, indices: Ints) -> "Affine":
        """Return the entries at `indices`, and 0 for each negative index."""
        flat = indices.ravel()
        return Affine(self.matrix[flat.clip(0)], self.constant[flat.clip(0)]) * (flat >= 0).astype(float)

    def repeat_entries(self, count: int) -> "Affine":
        """Return each entry `count` times in a row."""
        return self.take_entries(np.arange(len(self)).repeat(count))

    def sum_by_group(self, groups: Ints, group_count: int) -> "Affine":
        """Return the sum of the entries of each group. `groups` has the group of each entry."""
        entries = np.arange(len(self))
        selection = sparse.csr_array((np.ones(len(self)), (groups, entries)), shape=(group_count, len(self)))
        return Affine(selection @ self.matrix, selection @ self.constant)

    def sum_runs(self, length: int) -> "Affine":
        """Return the sum of each run of `length` consecutive entries."""
        return self.sum_by_group(np.arange(len(self)) // length, len(self) // length)

    def sum_entries(self) -> "Affine":
        """Return the sum of all entries, as a vector of one."""
        return self.sum_runs(len(self))

    def compute_values(self, values: Floats) -> Floats:
        """Return the entries' values at the variables' `values`."""
        return self.matrix @ values[: self.matrix.shape[1]] + self.constant

    def _widen_matrix(self, width: int) -> sparse.csr_array:
        return sparse.csr_array((self.matrix.data, self.matrix.indices, self.matrix.indptr), shape=(len(self), width))


class MatrixModel:
    """Adds families to the Pyomo model `model`. An index runs over a shape in row-major order, from 0."""

    def __init__(self, name: str, budget: Budget) -> None:
        self.model = pyo.ConcreteModel(name)
        self.variables: list[VarData] = []
        self._budget = budget
        self._encoders: list[Encoder] = []

    @classmethod
    def from_model(cls, model: pyo.ConcreteModel, variables: list[VarData], budget: Budget) -> "MatrixModel":
        """Return a builder that extends `model`, with `variables` as its first family."""
        builder = cls(model.name, budget)
        builder.model = model
        builder.variables = variables
        return builder

    def add_variables(
        self, name: str, shape: Shape, domain: SetData, upper: Floats | None, encode: Encoder | None = None
    ) -> Affine:
        """Add a family of variables. `upper` has a bound for each, or is None for that of `domain`.

        Every family but the first needs the function `encode`, which derives its values from the earlier variables.
        """
        self._budget.check()
        component = pyo.Var(*map(range, shape), within=domain)
        self.model.add_component(name, component)
        variables = list(component.values())
        if upper is not None:
            for variable, bound in zip(variables, upper.tolist(), strict=True):
                variable.upper = bound
        first = len(self.variables)
        self.variables += variables
        if encode is not None:
            self._encoders.append(encode)
        matrix = sparse.eye_array(len(variables), len(self.variables), k=first, format="csr")
        return Affine(matrix, np.zeros(len(variables)))

    def add_inequalities(self, name: str, shape: Shape, excess: Affine) -> None:
        """Add the constraints `excess <= 0`."""
        relations = ((None, body, bound) for body, bound in self._iterate_rows(excess))
        add_constraints(self.model, {name: zip(_iterate_indices(shape), relations, strict=True)}, self._budget)

    def add_equations(self, name: str, shape: Shape, difference: Affine) -> None:
        """Add the constraints `difference == 0`."""
        relations = (body == bound for body, bound in self._iterate_rows(difference))
        add_constraints(self.model, {name: zip(_iterate_indices(shape), relations, strict=True)}, self._budget)

    def add_positive_part(
        self, name: str, shape: Shape, argument: Affine, lower: Floats, upper: Floats, is_exact: bool = True
    ) -> Affine:
        """Add the variables `name = max(argument, 0)`, for `lower <= argument <= upper` with `lower <= 0 <= upper`.

        Without `is_exact`, they may be larger, which needs no binary variables.
        """
        part = self.add_variables(
            name, shape, pyo.NonNegativeReals, upper, lambda values: argument.compute_values(values).clip(0)
        )
        self.add_inequalities(f"{name}_floor", shape, argument - part)
        if not is_exact:
            return part
        is_positive = self.add_variables(
            f"has_{name}", shape, pyo.Binary, None, lambda values: np.sign(part.compute_values(values))
        )
        self.add_inequalities(f"{name}_if_positive", shape, part - argument - (is_positive - 1.0) * lower)
        self.add_inequalities(f"{name}_if_negative", shape, part - is_positive * upper)
        return part

    def add_indicators(self, name: str, amount: Affine, upper: float) -> Affine:
        """Add binary variables that are 1 exactly if `amount`, a whole number from 0 to `upper`, is positive."""
        shape = (len(amount),)
        indicator = self.add_variables(
            name, shape, pyo.Binary, None, lambda values: np.sign(amount.compute_values(values))
        )
        self.add_inequalities(f"{name}_floor", shape, amount - indicator * upper)
        self.add_inequalities(f"{name}_ceiling", shape, indicator - amount)
        return indicator

    def build_expression(self, scalar: Affine) -> LinearExpression:
        """Return a vector of one entry as a Pyomo expression."""
        ((body, bound),) = self._iterate_rows(scalar)
        return LinearExpression([*body.args, -bound])

    def encode_values(self, first_values: Ints) -> None:
        """Set the free variables of the first family to `first_values`, and the others to what follows from them."""
        first = first_values.size
        values = np.zeros(len(self.variables))
        values[:first] = first_values.ravel()
        for encode in self._encoders:
            family_values = encode(values).ravel()
            values[first : first + len(family_values)] = family_values
            first += len(family_values)
        set_values(self.variables, values.tolist())

    def _iterate_rows(self, rows: Affine) -> Iterator[tuple[LinearExpression, float]]:
        """Yield the variable part of each entry, and its negated constant."""
        matrix = rows.matrix.copy()
        matrix.eliminate_zeros()
        variables = self.variables
        terms = [
            variables[column] if weight == 1 else MonomialTermExpression((weight, variables[column]))
            for weight, column in zip(matrix.data.tolist(), matrix.indices.tolist(), strict=True)
        ]
        # Pyomo refuses a constraint without a variable, so an empty row gets one with the coefficient 0.
        zero_term = MonomialTermExpression((0, variables[0]))
        bounds = (0.0 - rows.constant).tolist()
        for (first, stop), bound in zip(itertools.pairwise(matrix.indptr.tolist()), bounds, strict=True):
            yield LinearExpression(terms[first:stop] or [zero_term]), bound


def _iterate_indices(shape: Shape) -> Iterator[tuple[int, ...] | int]:
    return iter(range(shape[0])) if len(shape) == 1 else itertools.product(*map(range, shape))
