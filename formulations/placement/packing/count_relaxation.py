"""The linear program over the number of bins of each offering, subject to covering rows and quotas."""

import math
from dataclasses import dataclass, replace

import highspy
import numpy as np

from slaplan.core.arrays import Floats
from slaplan.formulations.solver.highs import create_highs_instance
from slaplan.formulations.solver.linear import LinearModel
from slaplan.problems.placement.packing.bounds import CoveringRows
from slaplan.problems.placement.packing.problem import PackingProblem

DEMAND_MARGIN = 1e-7  # relative; a row with rounded coefficients must not exclude a packing that meets it exactly
MIN_COEFFICIENT = 1e-8  # HiGHS drops smaller ones, which would strengthen a covering row
MAX_COEFFICIENT = 1e6  # HiGHS rejects huge ones. Any limit of at least 1 is valid, since bin counts are integers.


@dataclass(frozen=True)
class CountRelaxation:
    """A lower bound, which is infinite if the rows cannot be met, and the duals. They are 0 if no solver was needed."""

    bound: float
    quota_price: Floats  # (quotas,)
    row_price: Floats  # (rows,) for a unit of each row's demand


def solve_count_relaxation(problem: PackingProblem, rows: CoveringRows) -> CountRelaxation:
    """Solve the program.

    The bound is recomputed from the duals, so that it does not depend on the solver's tolerances.
    """
    quota_price = np.zeros(len(problem.quota_limit))
    row_price = np.zeros(len(rows.demand))
    simple_bound = float(rows.compute_bounds(problem.cost).max(initial=0.0))
    is_trivial = not len(quota_price) and (len(rows.demand) == 1 or problem.offering_count == 1)
    if is_trivial or math.isinf(simple_bound) or not rows.demand.any():
        return CountRelaxation(simple_bound, quota_price, row_price)
    rows = replace(rows, supply=np.minimum(rows.supply, MAX_COEFFICIENT * rows.demand[:, None]))
    model = _build_model(problem, rows)
    cost_unit = simple_bound or float(problem.cost.max()) or 1.0
    highs = create_highs_instance(replace(model, cost=(model.cost / cost_unit).clip(max=1e12)), {"presolve": "off"})
    highs.run()
    if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
        return CountRelaxation(math.inf, quota_price, row_price)
    duals = np.array(highs.getSolution().row_dual) * cost_unit
    is_used = rows.demand > 0
    weight = duals[: is_used.sum()].clip(0)
    quota_price = (-duals[len(weight) :]).clip(0)
    row_price[is_used] = weight / rows.demand[is_used]
    combined = CoveringRows((row_price @ rows.supply)[None], weight.sum(keepdims=True))
    gross_bound = combined.compute_bounds(problem.cost + quota_price @ problem.quota_usage)[0]
    bound = float(gross_bound * (1 - 1e-12) - quota_price @ problem.quota_limit)
    return CountRelaxation(max(simple_bound, bound), quota_price, row_price)


def normalize_rows(rows: CoveringRows) -> Floats:
    """Return the supply of the rows that have a demand, scaled to a demand of 1 and to a range that HiGHS accepts."""
    is_used = rows.demand > 0
    supply = rows.supply[is_used] / rows.demand[is_used, None]
    return np.where(supply > 0, supply.clip(MIN_COEFFICIENT, MAX_COEFFICIENT), 0.0)


def _build_model(problem: PackingProblem, rows: CoveringRows) -> LinearModel:
    supply = normalize_rows(rows)
    matrix = np.vstack([supply, problem.quota_usage])
    row, column = np.nonzero(matrix)
    return LinearModel(
        cost=problem.cost,
        lower=np.zeros(problem.offering_count),
        upper=np.full(problem.offering_count, 2.0 * problem.item_count),
        integer=np.zeros(problem.offering_count, dtype=bool),
        row_lower=np.append(np.full(len(supply), 1 - DEMAND_MARGIN), np.full(len(problem.quota_limit), -np.inf)),
        row_upper=np.append(np.full(len(supply), np.inf), problem.quota_limit),
        row_start=np.searchsorted(row, np.arange(len(matrix) + 1)),
        column=column,
        value=matrix[row, column],
    )
