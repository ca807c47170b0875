"""A mixed-integer linear model as arrays, a builder for it, and a solver's result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.problem import OPTIMALITY_GAP

if TYPE_CHECKING:
    from scipy.sparse import coo_array, csc_array, csr_array

DEFAULT_SOLVER_GAP = OPTIMALITY_GAP / 10  # relative


@dataclass(frozen=True)
class LinearModel:
    """Minimise `cost @ x + offset` with `row_lower <= A @ x <= row_upper` and `lower <= x <= upper`."""

    cost: Floats  # (columns,)
    lower: Floats
    upper: Floats
    integer: Bools
    row_lower: Floats  # (rows,)
    row_upper: Floats
    row_start: Ints  # (rows + 1,) A in CSR format, with each row's columns ascending
    column: Ints  # (entries,)
    value: Floats
    offset: float = 0.0

    @classmethod
    def from_matrix(
        cls,
        matrix: coo_array | csc_array | csr_array,
        *,
        cost: Floats,
        lower: Floats,
        upper: Floats,
        integer: Bools,
        row_lower: Floats,
        row_upper: Floats,
        offset: float = 0.0,
    ) -> LinearModel:
        """Build a model whose constraint matrix A is the sparse `matrix` (rows, columns)."""
        rows = matrix.tocsr()
        rows.sum_duplicates()
        rows.eliminate_zeros()
        coefficients = rows.data.astype(float)
        return cls(cost, lower, upper, integer, row_lower, row_upper, rows.indptr, rows.indices, coefficients, offset)

    @property
    def matrix(self) -> csr_array:
        """The constraint matrix A (rows, columns)."""
        from scipy.sparse import csr_array

        return csr_array((self.value, self.column, self.row_start), shape=(len(self.row_lower), len(self.cost)))


@dataclass(frozen=True)
class SolverResult:
    """What a solver reports. The cost of the plan that `values` encode comes from the evaluator, not `objective`."""

    # "unbounded" means that the model has no finite optimum, and may have no solution either.
    status: Literal["optimal", "infeasible", "unbounded", "stopped", "unrepresentable"] = "stopped"
    values: Floats | None = None
    objective: float | None = None
    bound: float | None = None
    failed_row: int | None = None  # the row that is unrepresentable, or that the solver's final solution violated


class ModelBuilder:
    """Assembles a large generated model from blocks of arrays; scalars are broadcast."""

    def __init__(self) -> None:
        self._columns: list[tuple[np.ndarray, ...]] = []
        self._rows: list[tuple[np.ndarray, ...]] = [(np.empty(0), np.empty(0))]
        self._entries: list[tuple[np.ndarray, ...]] = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
        self._column_count = 0
        self._row_count = 0

    def add_columns(
        self, cost: ArrayLike, lower: ArrayLike = 0.0, upper: ArrayLike = np.inf, integer: ArrayLike = True
    ) -> Ints:
        """Add variables, and return their indices in the broadcast shape of the arguments."""
        block = np.broadcast_arrays(cost, lower, upper, integer)
        self._columns.append(tuple(part.ravel() for part in block))
        self._column_count += block[0].size
        return np.arange(self._column_count - block[0].size, self._column_count).reshape(block[0].shape)

    def add_rows(self, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf) -> Ints:
        """Add constraints, and return their indices in the broadcast shape of the arguments."""
        block = np.broadcast_arrays(lower, upper)
        self._rows.append(tuple(part.ravel() for part in block))
        self._row_count += block[0].size
        return np.arange(self._row_count - block[0].size, self._row_count).reshape(block[0].shape)

    def add_coefficients(self, rows: ArrayLike, columns: ArrayLike, values: ArrayLike = 1.0) -> None:
        """Add entries of the constraint matrix. Entries with the same row and column are summed."""
        self._entries.append(tuple(part.ravel() for part in np.broadcast_arrays(rows, columns, values)))

    def build(self, offset: float = 0.0) -> LinearModel:
        """Return the model, with the constant `offset` in its objective."""
        from scipy.sparse import coo_array

        cost, lower, upper, integer = map(np.concatenate, zip(*self._columns, strict=True))
        row_lower, row_upper = map(np.concatenate, zip(*self._rows, strict=True))
        row, column, value = map(np.concatenate, zip(*self._entries, strict=True))
        return LinearModel.from_matrix(
            coo_array((value, (row, column)), shape=(self._row_count, self._column_count)),
            cost=cost.astype(float),
            lower=lower.astype(float),
            upper=upper.astype(float),
            integer=integer.astype(bool),
            row_lower=row_lower,
            row_upper=row_upper,
            offset=offset,
        )
