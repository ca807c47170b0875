"""The restricted master program of column generation, in a HiGHS instance that keeps its basis between solves.

Its rows cover each class, limit each quota, and limit the bins of each offering. Its first columns are artificial: each
covers one item at a high cost, so the program is always feasible.
"""

from dataclasses import dataclass

import highspy
import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.problem import PackingProblem

ARTIFICIAL_COST_FACTOR = 30.0  # times the cost of the most expensive bin in a known solution
MAX_SCALED_COST = 1e9
COLUMNS_PER_ROW = 6  # With more, the columns with the highest reduced costs are deleted.
MIN_COLUMN_LIMIT = 1000
PRIMAL_SIMPLEX = 4
DUAL_SIMPLEX = 1
TOLERANCE = 1e-6


@dataclass(frozen=True)
class MasterSolution:
    """An optimal solution and its duals, in the units of the problem's costs."""

    objective: float
    amount: Floats  # (columns,)
    is_feasible: bool  # whether no artificial column is used
    class_value: Floats  # (classes,)
    quota_price: Floats  # (quotas,)
    offering_cost: Floats  # (offerings,) including the prices of quotas and of the fleet's limits


class Master:
    """The program for `problem`. `columns` are the bins of its other columns."""

    def __init__(self, problem: PackingProblem, bins: Bins) -> None:
        self.problem = problem
        self.columns = Bins.concatenate([])
        self._keys: set[tuple[int, bytes]] = set()
        costs = problem.cost[bins.offering]
        self._cost_unit = float(costs.mean() if costs.any() else problem.cost.max()) or 1.0
        self._usage = np.vstack([problem.quota_usage, np.eye(problem.offering_count, dtype=np.int64)])
        self._reduced_cost = np.zeros(0)
        self._highs = highspy.Highs()
        self._highs.setOptionValue("output_flag", False)
        self._highs.setOptionValue("presolve", "off")
        class_count = problem.class_count
        self._row_count = class_count + len(self._usage)
        self._highs.addRows(self._row_count, np.zeros(self._row_count), np.zeros(self._row_count), 0, [], [], [])
        index = np.arange(class_count)
        artificial_cost = ARTIFICIAL_COST_FACTOR * max(costs.max(initial=0) / self._cost_unit, 1)
        self._append_columns(np.full(class_count, artificial_cost), index, index, np.ones(class_count))
        self.set_limits(problem.count, problem.quota_limit)
        self.add_columns(bins)

    def set_limits(self, count: Ints, quota_limit: Ints, fleet: Ints | None = None) -> None:
        """Set the items to cover, the quotas, and the most bins of each offering. Disable bins with too many copies."""
        max_bins = np.full(self.problem.offering_count, np.inf) if fleet is None else fleet
        lower = np.append(np.where(count > 0, count, -np.inf), np.full(len(self._usage), -np.inf))
        upper = np.concatenate([np.full(len(count), np.inf), quota_limit, max_bins])
        self._highs.changeRowsBounds(self._row_count, np.arange(self._row_count, dtype=np.int32), lower, upper)
        columns = self.columns
        remaining = count[columns.item_class]
        column_upper = np.full(len(columns), np.inf)
        column_upper[columns.bin_index[(columns.copy_index >= remaining) & (remaining > 0)]] = 0
        indices = np.arange(len(count), len(count) + len(columns), dtype=np.int32)
        self._highs.changeColsBounds(len(columns), indices, np.zeros(len(columns)), column_upper)
        self._highs.setOptionValue("simplex_strategy", DUAL_SIMPLEX)

    def add_columns(self, bins: Bins) -> int:
        """Add those of `bins` that are new, and return their number."""
        new_keys = {key: index for index, key in enumerate(bins.list_keys()) if key not in self._keys}
        if not new_keys:
            return 0
        self._delete_columns()
        self._keys.update(new_keys)
        bins = bins.take(np.array(list(new_keys.values())))
        cost = (self.problem.cost[bins.offering] / self._cost_unit).clip(max=MAX_SCALED_COST)
        self._append_columns(cost, *_list_coefficients(bins, self._usage, self.problem.class_count))
        self.columns = Bins.concatenate([self.columns, bins])
        return len(bins)

    def solve_relaxation(self, budget: Budget) -> MasterSolution:
        """Solve the program from the last basis, or raise `TimeLimitExceeded`."""
        budget.check()
        highs = self._highs
        highs.setOptionValue("time_limit", highs.getRunTime() + budget.remaining)
        highs.run()
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal and not budget.expired:
            highs.clearSolver()  # A numerical failure rarely recurs from a new basis.
            highs.run()
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            raise TimeLimitExceeded
        highs.setOptionValue("simplex_strategy", PRIMAL_SIMPLEX)
        solution = highs.getSolution()
        class_count = self.problem.class_count
        amount = np.array(solution.col_value)
        duals = np.array(solution.row_dual) * self._cost_unit
        self._reduced_cost = np.array(solution.col_dual)[class_count:]
        limit_price = (-duals[class_count:]).clip(0)
        return MasterSolution(
            objective=highs.getObjectiveValue() * self._cost_unit,
            amount=amount[class_count:],
            is_feasible=bool(amount[:class_count].sum() < TOLERANCE),
            class_value=duals[:class_count].clip(0),
            quota_price=limit_price[: len(self.problem.quota_limit)],
            offering_cost=self.problem.cost + limit_price @ self._usage,
        )

    def _append_columns(self, cost: Floats, column: Ints, row: Ints, value: Floats) -> None:
        start = np.searchsorted(column, np.arange(len(cost))).astype(np.int32)
        bounds = (np.zeros(len(cost)), np.full(len(cost), np.inf))
        self._highs.addCols(len(cost), cost, *bounds, len(row), start, row.astype(np.int32), value)

    def _delete_columns(self) -> None:
        """Delete up to half of the columns if there are too many. Basic columns have no reduced cost, and stay."""
        reduced_cost = self._reduced_cost
        limit = max(COLUMNS_PER_ROW * self.problem.class_count, MIN_COLUMN_LIMIT)
        if len(reduced_cost) != len(self.columns) or len(reduced_cost) <= limit:
            return
        is_deleted = reduced_cost > max(np.median(reduced_cost), TOLERANCE)
        deleted = np.flatnonzero(is_deleted)
        self._highs.deleteCols(len(deleted), (self.problem.class_count + deleted).astype(np.int32))
        self._keys.difference_update(self.columns.take(deleted).list_keys())
        self.columns = self.columns.take(np.flatnonzero(~is_deleted))
        self._reduced_cost = np.zeros(0)


def _list_coefficients(bins: Bins, usage: Ints, class_count: int) -> tuple[Ints, Ints, Floats]:
    """Return the column, row and value of each entry, by column. The rows of `usage` follow those of the classes."""
    item_column, item_row, copies = bins.list_entries()
    usage_column, usage_row = np.nonzero(usage.T[bins.offering])
    column = np.append(item_column, usage_column)
    row = np.append(item_row, class_count + usage_row)
    value = np.append(copies, usage[usage_row, bins.offering[usage_column]]).astype(float)
    order = np.argsort(column, kind="stable")
    return column[order], row[order], value[order]
