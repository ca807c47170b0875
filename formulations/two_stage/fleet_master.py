"""Models over the numbers of VMs: the fleet, and each future's top-up.

With covering rows, which the VMs of every plan satisfy, the model is a relaxation of the two-stage problem. With a
choice among known plans in their place, it is a restriction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.placement.packing.count_relaxation import DEMAND_MARGIN, normalize_rows
from slaplan.formulations.solver import ModelBuilder
from slaplan.formulations.two_stage.master import BOUND_MARGIN, add_future_costs, solve_master
from slaplan.problems.placement.packing.bounds import CoveringRows
from slaplan.problems.two_stage.fleet import FleetTerms, FleetUsage
from slaplan.problems.two_stage.objective import Amounts, Objective


@dataclass(frozen=True, eq=False)
class _Future:
    """One future's columns. Those of the fleet come first, and the running VMs of an offering are their sum."""

    columns: Ints
    offering: Ints  # of each column
    other_cost: Ints  # one column


class FleetMaster:
    """The fleet's counts of the offerings `fleet_names`, with each future's costs and limits."""

    def __init__(self, objective: Objective, fleet_names: pd.Index, max_count: int, is_integer: bool) -> None:
        self._builder = ModelBuilder()
        self._fleet_names = fleet_names
        self._max_count = max_count
        self._is_integer = is_integer
        self._fleet = self._builder.add_columns(np.zeros(len(fleet_names)), upper=max_count, integer=is_integer)
        self._costs = iter(add_future_costs(self._builder, objective))

    def add_relaxed_future(
        self, terms: FleetTerms, top_ups: Ints, rows: CoveringRows, min_cost: float, is_top_up_integer: bool
    ) -> None:
        """Add the next future, whose plans satisfy `rows` and cost at least `min_cost` without any surcharge.

        `top_ups` are the undominated offerings. Under a limit on types, the fleet's types are added to them, because
        replacing a top-up of such a type would add a type.
        """
        if terms.max_types is not None and self._is_integer:
            fleet_types = terms.base_type[terms.names.get_indexer(self._fleet_names)]
            top_ups = np.union1d(top_ups, np.flatnonzero(np.isin(terms.base_type, fleet_types)))
        future = self._add_future(terms, top_ups, min_cost, is_top_up_integer)
        # Counts are integers, so one VM never supplies more than the demand.
        supply = normalize_rows(rows).clip(max=1.0)
        covering_rows = self._builder.add_rows(lower=np.full(len(supply), 1 - DEMAND_MARGIN))
        self._builder.add_coefficients(covering_rows[:, None], future.columns, supply[:, future.offering])

    def add_restricted_future(self, terms: FleetTerms, usages: Sequence[FleetUsage]) -> None:
        """Add the next future, which uses one of the plans that have `usages`."""
        builder = self._builder
        counts = np.array([terms.align_counts(usage.counts) for usage in usages])  # (plans, offerings)
        used = np.flatnonzero(counts.any(axis=0))
        future = self._add_future(terms, used, 0.0, is_top_up_integer=False)
        is_chosen = builder.add_columns(np.zeros(len(usages)), upper=1)
        builder.add_coefficients(builder.add_rows(1.0, 1.0), is_chosen)
        rows = builder.add_rows(lower=np.zeros(len(used)))
        builder.add_coefficients(rows[:, None], future.columns, used[:, None] == future.offering)
        builder.add_coefficients(rows, is_chosen[:, None], -counts[:, used])
        other_costs = np.array([usage.other_cost for usage in usages])
        if other_costs.max() > BOUND_MARGIN * float(counts[0] @ terms.vm_cost):
            row = builder.add_rows(lower=0.0)
            builder.add_coefficients(row, np.append(future.other_cost, is_chosen), np.append(1.0, -other_costs))

    def solve_counts(self, budget: Budget, gap: float | None = None) -> tuple[dict[str, float] | None, float | None]:
        """Return the best solution's counts, which are fractional unless `is_integer`, and the solver's bound."""
        result = solve_master(self._builder, budget, gap=gap)
        if result.values is None:
            return None, result.bound
        counts: Amounts = dict(zip(self._fleet_names, result.values[self._fleet].tolist(), strict=True))
        return {
            name: round(count) if self._is_integer else count for name, count in counts.items() if count
        }, result.bound

    def _add_future(self, terms: FleetTerms, top_ups: Ints, min_cost: float, is_top_up_integer: bool) -> _Future:
        builder = self._builder
        top_up = builder.add_columns(np.zeros(len(top_ups)), upper=self._max_count, integer=is_top_up_integer)
        future = _Future(
            np.append(self._fleet, top_up),
            np.append(terms.names.get_indexer(self._fleet_names), top_ups),
            builder.add_columns(0.0, integer=False),
        )
        self._limit_counts(terms, future)
        level_columns, level_costs = self._add_commitments(terms, future)
        columns = np.hstack([future.columns, future.other_cost, level_columns])
        costs = np.hstack([terms.vm_cost[future.offering], 1.0, level_costs])
        builder.add_coefficients(builder.add_rows(lower=min_cost * (1 - BOUND_MARGIN)), columns, costs)
        cost_row = builder.add_rows(upper=0.0)
        builder.add_coefficients(cost_row, columns, costs)
        builder.add_coefficients(cost_row, top_up, terms.surcharge[top_ups])
        builder.add_coefficients(cost_row, next(self._costs), -1.0)
        return future

    def _limit_counts(self, terms: FleetTerms, future: _Future) -> None:
        builder = self._builder
        _, first, base_type = np.unique(terms.base_type[future.offering], return_index=True, return_inverse=True)
        quota = terms.quota[future.offering][first]
        if terms.max_types is not None and self._is_integer:
            is_used = builder.add_columns(np.zeros(len(quota)), upper=1)
            builder.add_coefficients(builder.add_rows(upper=terms.max_types), is_used)
            rows = builder.add_rows(upper=np.zeros(len(quota)))
            builder.add_coefficients(rows[base_type], future.columns)
            builder.add_coefficients(rows, is_used, -np.minimum(quota, self._max_count * np.bincount(base_type)))
        elif np.isfinite(quota).any():
            builder.add_coefficients(builder.add_rows(upper=quota)[base_type], future.columns)

    def _add_commitments(self, terms: FleetTerms, future: _Future) -> tuple[Ints, Floats]:
        """Return the columns and the coefficients of the commitments' net cost."""
        commitments = terms.commitments
        if not commitments:
            return np.zeros(0, dtype=np.int64), np.zeros(0)
        builder = self._builder
        zeros = np.zeros(len(commitments))
        level = builder.add_columns(zeros, commitments.min_level, commitments.max_level, integer=False)
        covered = builder.add_columns(zeros, integer=False)
        level_rows, spend_rows = builder.add_rows(upper=np.stack([zeros, zeros]))
        builder.add_coefficients(np.stack([level_rows, spend_rows]), covered)
        builder.add_coefficients(level_rows, level, -1.0)
        commitment = commitments.type_commitment[future.offering]
        is_covered = commitment >= 0
        price = terms.price[future.offering]
        builder.add_coefficients(spend_rows[commitment[is_covered]], future.columns[is_covered], -price[is_covered])
        return np.append(level, covered), np.append(commitments.paid_hours, zeros - commitments.horizon_hours)
