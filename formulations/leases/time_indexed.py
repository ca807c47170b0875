"""A lower bound from the time-indexed LP, which is solved by generating both its columns and its cuts."""

import math
import random
from collections.abc import Iterator

import highspy
import numpy as np
from scipy import sparse

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.leases.columns import Allocation, Columns
from slaplan.formulations.leases.grid import Grid
from slaplan.formulations.leases.knapsack import MIN_VALUE, KnapsackSeparator

SEPARATIONS_PER_DURATION = 5  # in one round on one node, since neighbouring points give similar cuts
COLUMNS_PER_LEASE = 8  # added in one round of pricing
PRICING_ROUNDS = 2  # between two rounds of separation
MAX_IDLE_ROUNDS = 2  # a cut that has slack for more rounds is deleted
RETAINED_COLUMNS_PER_LEASE = 25
MIN_LOAD = 0.75  # the share of a node below which separation is not tried
MIN_SUPPORT_VALUE = 0.03
ROUNDING_FACTOR = 1 + 1e-12  # keeps floating-point error in large duals from raising the bound
DUAL_SIMPLEX = 1
PRIMAL_SIMPLEX = 4
DEVEX = 1
TOLERANCE = 1e-7  # as a share of the median payment


class NodeCuts:
    """The cuts of one node. An item is a lease with the slots and the memory that it takes on this node."""

    def __init__(self, grid: Grid, columns: Columns, node: int) -> None:
        machines = np.array([counts.get(node, 0) for _, counts in columns.allocations])[columns.allocation]
        memory = np.array([offer.memory for offer, _ in columns.allocations])[columns.allocation] * machines
        self._column = np.flatnonzero(machines)
        items, self._item = np.unique(
            np.column_stack([columns.lease, machines, memory])[self._column], axis=0, return_inverse=True
        )
        self._item_lease = items[:, 0]
        self._item_size = items[:, 1:]
        self._first_point = columns.first_point[self._column]
        self._end_point = columns.end_point[self._column]
        self._share = np.maximum(machines / grid.slots[node], memory / max(grid.memory[node], 1))[self._column]
        self._separator = KnapsackSeparator((grid.slots[node], grid.memory[node]))

    def iterate_cuts(self, solution: Floats, points: range, budget: Budget) -> Iterator[tuple[Ints, Floats]]:
        """Yield the columns and coefficients of a cut for each of `points` at which `solution` violates one."""
        value = solution[self._column]
        load = value * self._share
        for point in points:
            if budget.expired:
                return
            entries = np.flatnonzero((self._first_point <= point) & (self._end_point > point))
            if load[entries].sum() <= MIN_LOAD:
                continue
            items, item = np.unique(self._item[entries], return_inverse=True)
            item_value = np.bincount(item, value[entries])
            weights = self._separator.find_cut(self._item_lease[items], self._item_size[items], item_value)
            if weights is not None:
                is_nonzero = weights[item] > 0
                yield self._column[entries[is_nonzero]], weights[item][is_nonzero]


class TimeIndexedRelaxation:
    """The restricted master LP, with a row for each lease and each cut, and a refusal column for each lease."""

    def __init__(self, grid: Grid, columns: Columns) -> None:
        self._columns = columns
        self._rows = [lease.row for lease in grid.leases]
        self._stride = math.ceil(columns.points_per_duration / SEPARATIONS_PER_DURATION)
        self._offsets = list(range(self._stride))  # of the first point, in each round of a cycle
        self._payment = np.array([lease.payment for lease in grid.leases])
        self._cost_unit = float(np.median(self._payment))
        self._lease_count = len(grid.leases)
        used_nodes = sorted({node for _, machines in columns.allocations for node in machines})
        self._nodes = [NodeCuts(grid, columns, node) for node in used_nodes]
        self._cuts = sparse.csr_array((0, len(columns.cost)))  # each row sums to at most 1
        self._idle_rounds = np.zeros(0, dtype=int)  # (cuts,)
        self._active = np.zeros(0, dtype=int)  # the LP's columns, after those of the refusals
        self._solution = np.zeros(len(columns.cost))
        self._highs = highspy.Highs()
        self._highs.silent()
        self._highs.setOptionValue("simplex_dual_edge_weight_strategy", DEVEX)
        count = self._lease_count
        ones = np.ones(count)
        rows = np.arange(count)
        self._highs.addRows(count, ones, ones, 0, [], [], [])
        self._highs.addCols(count, self._payment / self._cost_unit, 0 * ones, np.inf * ones, count, rows, rows, ones)

    def iterate_bounds(self, budget: Budget) -> Iterator[float]:
        """Yield a bound on the cost of the grid's leases after each LP, until no cut is violated or time runs out."""
        rng = random.Random(budget.seed)
        stalled_rounds = 0
        round_index = 0
        while stalled_rounds < 2 * self._stride:  # these rounds include a whole cycle of offsets
            for pricing_round in range(PRICING_ROUNDS + 1):
                self._highs.setOptionValue("time_limit", self._highs.getRunTime() + budget.remaining)
                self._highs.setOptionValue("simplex_strategy", PRIMAL_SIMPLEX if pricing_round else DUAL_SIMPLEX)
                self._highs.run()
                if budget.expired or self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
                    return
                bound, reduced_cost = self._price_columns()
                yield bound
                if pricing_round == PRICING_ROUNDS or not self._add_columns(reduced_cost):
                    break
            self._delete_unused(reduced_cost)
            has_cuts = self._add_cuts(round_index, rng, budget)
            stalled_rounds = 0 if has_cuts or pricing_round else stalled_rounds + 1
            round_index += 1

    def get_support(self) -> dict[int, list[Allocation]]:
        """Return, by the lease's row, the allocations that the last LP solution uses."""
        columns = self._columns
        value = np.bincount(columns.allocation, self._solution)
        support: dict[int, list[Allocation]] = {}
        for allocation in np.flatnonzero(value > MIN_SUPPORT_VALUE):
            lease = columns.lease[np.searchsorted(columns.allocation, allocation)]
            support.setdefault(self._rows[lease], []).append(columns.allocations[allocation])
        return support

    def _price_columns(self) -> tuple[float, Floats]:
        """Return the Lagrangian bound at the LP's duals, which is valid for any duals, and the reduced costs."""
        columns = self._columns
        solution = self._highs.getSolution()
        self._solution[:] = 0
        self._solution[self._active] = solution.col_value[self._lease_count :]
        duals = np.array(solution.row_dual) * self._cost_unit
        prices = np.maximum(-duals[self._lease_count :], 0)
        priced_cost = columns.cost + prices @ self._cuts
        min_cost = self._payment.copy()
        np.minimum.at(min_cost, columns.lease, priced_cost)
        return float(min_cost.sum() - prices.sum() * ROUNDING_FACTOR), priced_cost - duals[columns.lease]

    def _add_columns(self, reduced_cost: Floats) -> bool:
        """Add each lease's columns of most negative reduced cost, at most one for an allocation."""
        columns = self._columns
        candidates = np.setdiff1d(np.flatnonzero(reduced_cost < -TOLERANCE * self._cost_unit), self._active)
        candidates = candidates[np.argsort(reduced_cost[candidates], kind="stable")]
        candidates = candidates[np.unique(columns.allocation[candidates], return_index=True)[1]]
        candidates = candidates[np.lexsort((reduced_cost[candidates], columns.lease[candidates]))]
        lease = columns.lease[candidates]
        added = candidates[np.arange(len(lease)) - np.searchsorted(lease, lease) < COLUMNS_PER_LEASE]
        count = len(added)
        if not count:
            return False
        ones = np.ones(count)
        lease_rows = sparse.csr_array((ones, (columns.lease[added], np.arange(count))), (self._lease_count, count))
        matrix = sparse.vstack([lease_rows, self._cuts[:, added]]).tocsc()
        cost = columns.cost[added] / self._cost_unit
        self._highs.addCols(
            count, cost, 0 * ones, np.inf * ones, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        )
        self._active = np.concatenate([self._active, added])
        return True

    def _delete_unused(self, reduced_cost: Floats) -> None:
        """Delete the cuts that have long had slack and the columns of highest reduced cost, which keeps the basis."""
        has_slack = np.asarray(self._cuts @ self._solution) < 1 - MIN_VALUE
        self._idle_rounds = np.where(has_slack, self._idle_rounds + 1, 0)
        is_kept = self._idle_rounds <= MAX_IDLE_ROUNDS
        rows = np.flatnonzero(~is_kept) + self._lease_count
        self._highs.deleteRows(len(rows), rows)
        self._cuts = self._cuts[is_kept]
        self._idle_rounds = self._idle_rounds[is_kept]
        active_cost = reduced_cost[self._active]
        excess = np.argsort(active_cost, kind="stable")[RETAINED_COLUMNS_PER_LEASE * self._lease_count :]
        excess = np.sort(excess[active_cost[excess] > MIN_VALUE * self._cost_unit])
        self._highs.deleteCols(len(excess), excess + self._lease_count)
        self._active = np.delete(self._active, excess)

    def _add_cuts(self, round_index: int, rng: random.Random, budget: Budget) -> bool:
        """Separate the LP's solution on each node, and return whether any cut is violated."""
        if round_index % self._stride == 0:
            rng.shuffle(self._offsets)
        points = range(self._offsets[round_index % self._stride], len(self._columns.points), self._stride)
        cuts = [cut for node in self._nodes for cut in node.iterate_cuts(self._solution, points, budget)]
        if not cuts:
            return False
        count = len(cuts)
        indices, coefficients = zip(*cuts, strict=True)
        offsets = np.cumsum([0, *map(len, indices)])
        rows = sparse.csr_array(
            (np.concatenate(coefficients), np.concatenate(indices), offsets), (count, len(self._solution))
        )
        self._cuts = sparse.vstack([self._cuts, rows], format="csr")
        self._idle_rounds = np.concatenate([self._idle_rounds, np.zeros(count, dtype=int)])
        matrix = rows[:, self._active]
        ones = np.ones(count)
        self._highs.addRows(
            count, -np.inf * ones, ones, matrix.nnz, matrix.indptr[:-1], matrix.indices + self._lease_count, matrix.data
        )
        return True
