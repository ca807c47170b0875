"""The master problem with an entropy term, and the loop that generates its columns.

The entropy makes the dual problem smooth and unconstrained: a column's value is exp(-reduced cost / temperature).
L-BFGS needs only sparse products to solve it, and its duals change little between rounds, unlike those of a simplex.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from slaplan.core.arrays import Floats, Ints
from slaplan.heuristics.placement.schedules.columns import Columns, Items
from slaplan.heuristics.placement.schedules.pricing import PopulationPricer

LBFGS_ITERATIONS = 30
LBFGS_MEMORY = 6
MIN_EXPONENT = -30.0
POOL_COLUMNS_PER_ITEM = 15
BATCH_COLUMNS = 400
BATCH_ITEMS = 240  # the items that one batch may insert, in addition to those of its parents
MAX_UNSPLIT_ITEMS = 350  # With no more items, each batch has all of them.
PARENT_EXPONENT = 0.7  # A column is drawn as a parent in proportion to this power of its value.
PARENT_VMS = 5.0  # the total value of the columns from which a batch draws its parents
OUTSIDE_WEIGHT = 10.0  # An item's priority is its duration less this times its time outside the parents' lifetime.
PRIORITY_NOISE = 0.3  # in lifetimes
LIFETIME_QUANTILE = 0.1  # of the parents that start earlier, and likewise of those that end later


class SmoothedMaster:
    """A pool of columns over some items, with its duals and the columns' values."""

    def __init__(
        self, items: Items, pool: Columns, duals: Floats, pricer: PopulationPricer, rng: np.random.Generator
    ) -> None:
        self.items = items
        self.duals = duals
        self._pricer = pricer
        self._rng = rng
        self._singletons = Columns.from_matrix(
            sparse.eye_array(len(items), format="csr"), items.fits, items, pricer.catalogue
        )
        self.pool = self._select_pool([pool])
        self.values = np.zeros(len(self.pool))

    def compute_reduced_costs(self, columns: Columns) -> Floats:
        """Return the reduced costs of `columns` at the current duals."""
        return columns.cost - columns.matrix @ self.duals

    def solve_duals(self, temperature: float) -> None:
        """Improve the duals on the pool, and update the columns' values."""
        matrix = self.pool.matrix
        transposed = matrix.T
        scaled_cost = self.pool.cost / temperature

        def compute_objective(scaled_duals: Floats) -> tuple[float, Floats]:
            exponent = (matrix @ scaled_duals - scaled_cost).clip(MIN_EXPONENT)
            excess = exponent.clip(0)  # Above 0 the exponential is continued by a parabola, which cannot overflow.
            self.values = np.exp(exponent - excess) + excess
            return self.values.sum() + excess @ excess / 2 - scaled_duals.sum(), transposed @ self.values - 1

        solution = minimize(
            compute_objective,
            self.duals / temperature,
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": LBFGS_ITERATIONS, "maxcor": LBFGS_MEMORY, "ftol": 0.0},
        ).x
        compute_objective(solution)
        self.duals = solution * temperature

    def run_round(self, temperature: float, batch_count: int) -> None:
        """Add `batch_count` batches of columns that are derived from those with high values, and solve the duals."""
        self.pool = self._select_pool([self.pool, *(self._price_batch() for _ in range(batch_count))])
        self.solve_duals(temperature)

    def restrict_items(self, item_indices: Ints) -> "SmoothedMaster":
        """Return the master of the ascending `item_indices`, with the other items removed from each column."""
        items = self.items.take(item_indices)
        pool = Columns.from_typed_matrix(
            self.pool.matrix[:, item_indices], self.pool.type, items, self._pricer.catalogue
        )
        return SmoothedMaster(items, pool, self.duals[item_indices], self._pricer, self._rng)

    def _price_batch(self) -> Columns:
        """Mutate columns with similar lifetimes, using only the items that suit those lifetimes best."""
        rng = self._rng
        pool = self.pool
        items = self.items
        weight = self.values**PARENT_EXPONENT
        centre = rng.choice(len(pool), p=weight / weight.sum())
        if len(items) > MAX_UNSPLIT_ITEMS:
            order = np.argsort(np.abs(pool.start - pool.start[centre]) + np.abs(pool.end - pool.end[centre]))
            weight[order[np.searchsorted(np.cumsum(self.values[order]), PARENT_VMS) + 1 :]] = 0
        parents = pool.take(rng.choice(len(pool), BATCH_COLUMNS, p=weight / weight.sum()))
        if len(items) <= MAX_UNSPLIT_ITEMS:
            return self._pricer.mutate_columns(items, parents, self.duals)
        start = np.quantile(parents.start, LIFETIME_QUANTILE)
        end = np.quantile(parents.end, 1 - LIFETIME_QUANTILE)
        outside = (start - items.start).clip(0) + (items.end - end).clip(0)
        priority = (items.end - items.start - OUTSIDE_WEIGHT * outside) / (end - start)
        priority += rng.gumbel(0, PRIORITY_NOISE, len(items))
        selected = np.union1d(np.argsort(-priority)[:BATCH_ITEMS], parents.matrix.indices)
        batch_items = items.take(selected)
        parents = Columns.from_typed_matrix(
            parents.matrix[:, selected], parents.type, batch_items, self._pricer.catalogue
        )
        return self._pricer.mutate_columns(batch_items, parents, self.duals[selected]).expand_items(
            selected, len(items)
        )

    def _select_pool(self, parts: list[Columns]) -> Columns:
        """Return the singletons, which keep the master feasible, and the distinct columns of least reduced cost."""
        columns = Columns.concatenate([self._singletons, *parts])
        reduced_cost = self.compute_reduced_costs(columns)
        reduced_cost[: len(self.items)] = -np.inf
        order = np.argsort(reduced_cost)
        first_copies = np.sort(np.unique((columns.matrix @ self.items.hash_key)[order], return_index=True)[1])
        return columns.take(order[first_copies[: POOL_COLUMNS_PER_ITEM * len(self.items)]])
