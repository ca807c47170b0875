"""Row scaling for the solvers' absolute tolerances, and the verification of solutions against the original rows."""

from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.problem import TOLERANCE
from slaplan.formulations.solver.linear import LinearModel

MIN_COEFFICIENT = 1e-9  # HiGHS silently drops coefficients up to this magnitude
MAX_COEFFICIENT = 1e12  # after scaling
MAX_ROW_BOUND = 1e18  # HiGHS refuses a lower bound of 1e20 or more
MAX_SCALED_COEFFICIENT = 2.0**20
SMALL_COEFFICIENT = 2.0**-20  # about the solvers' feasibility tolerance
MIN_MAGNITUDE = 1e-300  # its reciprocal is finite
SUMMATION_ERROR = 1e-14  # relative
FEASIBILITY_TOLERANCE = 1e-5  # for bounds, integrality, and rows with continuous variables


def scale_rows(model: LinearModel) -> LinearModel:
    """Return a relaxation of `model` whose badly scaled rows are multiplied by powers of two.

    A coefficient that remains too small for the solver is removed, and the row's bounds are widened by the range
    of that term, so that no feasible solution is lost.
    """
    magnitude = np.abs(model.value)
    largest = _reduce_rows(model, np.maximum, magnitude, empty=1.0)
    smallest = _reduce_rows(model, np.minimum, magnitude, empty=1.0).clip(MIN_MAGNITUDE)
    factor = np.where(largest < 1 / 16, 1 / largest.clip(MIN_MAGNITUDE), 1.0)
    is_wide = _find_integer_rows(model) & (smallest * factor < SMALL_COEFFICIENT)
    factor[is_wide] = np.minimum(1 / smallest[is_wide], (MAX_SCALED_COEFFICIENT / largest[is_wide]).clip(1))
    is_large = largest > MAX_SCALED_COEFFICIENT
    factor[is_large] = np.maximum(MAX_SCALED_COEFFICIENT / largest[is_large], 1 / smallest[is_large]).clip(max=1)
    factor = np.exp2(np.ceil(np.log2(factor)))

    row_count = len(factor)
    entry_row = _get_entry_rows(model)
    value = model.value * factor[entry_row]
    is_dropped = np.abs(value) <= MIN_COEFFICIENT
    dropped_row = entry_row[is_dropped]
    dropped_column = model.column[is_dropped]
    term_range = value[is_dropped] * np.array([model.lower[dropped_column], model.upper[dropped_column]])
    with np.errstate(over="ignore"):
        row_lower = (model.row_lower * factor).clip(max=MAX_ROW_BOUND)
        row_upper = (model.row_upper * factor).clip(min=-MAX_ROW_BOUND)
    return replace(
        model,
        row_lower=row_lower - np.bincount(dropped_row, term_range.max(axis=0), row_count),
        row_upper=row_upper - np.bincount(dropped_row, term_range.min(axis=0), row_count),
        row_start=np.append(0, np.cumsum(np.bincount(entry_row[~is_dropped], minlength=row_count))),
        column=model.column[~is_dropped],
        value=value[~is_dropped],
    )


def find_unrepresentable_row(scaled_model: LinearModel) -> int | None:
    """Return the first row with a coefficient that is too large for the solvers even after `scale_rows`."""
    entries = np.flatnonzero(~(np.abs(scaled_model.value) < MAX_COEFFICIENT))
    return int(_get_entry_rows(scaled_model)[entries[0]]) if len(entries) else None


def round_solution(model: LinearModel, values: Floats) -> Floats | None:
    """Return `values` rounded to the variables' domains, or None if a value is outside its domain."""
    rounded = np.where(model.integer, np.rint(values), values).clip(model.lower, model.upper)
    return rounded if np.allclose(rounded, values, rtol=TOLERANCE, atol=FEASIBILITY_TOLERANCE) else None


def find_violated_row(model: LinearModel, values: Floats) -> int | None:
    """Return the first row that `values` violate.

    Tolerances are relative, so a row's scale does not matter. They ignore the size of a big-M, which would hide
    the violation of the other terms.
    """
    coefficient_size = np.abs(model.value)
    terms = model.value * values[model.column]
    activity = _reduce_rows(model, np.add, terms)
    magnitude = _reduce_rows(model, np.add, np.abs(terms))
    is_continuous = ~model.integer[model.column]
    continuous_size = _reduce_rows(model, np.add, np.where(is_continuous, np.abs(terms) + coefficient_size, 0.0))
    integer_tolerance = np.minimum(TOLERANCE * magnitude, 1e-3 * _reduce_rows(model, np.minimum, coefficient_size))
    tolerance = FEASIBILITY_TOLERANCE * continuous_size + integer_tolerance + SUMMATION_ERROR * magnitude
    violated = np.flatnonzero((activity < model.row_lower - tolerance) | (activity > model.row_upper + tolerance))
    return int(violated[0]) if len(violated) else None


def _find_integer_rows(model: LinearModel) -> Bools:
    return _reduce_rows(model, np.maximum, (~model.integer[model.column]).astype(float)) == 0


def _get_entry_rows(model: LinearModel) -> Ints:
    return np.repeat(np.arange(len(model.row_lower)), np.diff(model.row_start))


def _reduce_rows(model: LinearModel, operation: np.ufunc, entries: Floats, empty: float = 0.0) -> Floats:
    """Reduce each row's `entries` with `operation` to an array (rows,). A row without entries gets `empty`."""
    has_entries = np.diff(model.row_start) > 0
    result = np.full(len(has_entries), empty)
    result[has_entries] = operation.reduceat(entries, model.row_start[:-1][has_entries])
    return result
