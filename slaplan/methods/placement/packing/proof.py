"""Two ways to close the gap between the linear program and the incumbent."""

import logging
from contextlib import suppress

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.formulations.placement.packing.count_relaxation import solve_count_relaxation
from slaplan.formulations.placement.packing.enumeration import enumerate_bins
from slaplan.formulations.placement.packing.integer_program import solve_count_program, solve_set_cover
from slaplan.methods.placement.packing.column_generation import ColumnGeneration
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.bounds import CoveringRows

COUNT_NODE_LIMIT = 2000
MIN_USEFUL_GAP = 1e-3  # as a fraction of the whole gap
GAP_MARGIN = 1e-9  # relative to the incumbent's cost

logger = logging.getLogger(__name__)


def solve_by_enumeration(
    generation: ColumnGeneration, rows: CoveringRows, max_bin_count: int, node_limit: int, budget: Budget
) -> None:
    """List the bins whose reduced cost is within the gap, and solve the integer program over them.

    A solution costs at least the dual bound plus the reduced cost of any one of its bins. So if only the bins within a
    smaller gap can be listed, the bound still rises by up to that gap.
    """
    incumbent = generation.incumbent
    problem = generation.problem
    duals = generation.best_duals
    dual_row = CoveringRows(duals.max_value[None], np.array([duals.value @ problem.count]))
    quota_price = solve_count_relaxation(problem, dual_row).quota_price
    cost = problem.cost + quota_price @ problem.quota_usage
    # Scaled by the lowest cost for a unit of value, no bin is worth more than it costs.
    is_used = duals.max_value > 0
    value = duals.value * (cost[is_used] / duals.max_value[is_used]).min() if is_used.any() else 0 * duals.value
    dual_bound = value @ problem.count - quota_price @ problem.quota_limit
    full_gap = incumbent.target_cost - dual_bound + GAP_MARGIN * incumbent.cost
    if full_gap <= 0:  # The dual bound alone excludes every better solution.
        incumbent.prove(dual_bound)
        return
    bins, gap = enumerate_bins(problem, value, cost, full_gap, max_bin_count, 4 * generation.work_limit, budget)
    logger.debug("%d bins are within %.5f of the gap %.5f", len(bins), gap, full_gap)
    if gap < full_gap:
        if gap < MIN_USEFUL_GAP * full_gap:  # The listed bins are an arbitrary part of those without reduced cost.
            bins = Bins.concatenate([])
        bins = Bins.concatenate([bins, generation.master.columns])
    max_surplus = np.floor(full_gap / value.clip(full_gap / problem.item_count**2))
    bound = solve_set_cover(incumbent, bins, rows, max_surplus, node_limit, budget)
    if gap >= MIN_USEFUL_GAP * full_gap:
        incumbent.prove(bound if gap >= full_gap else min(bound, dual_bound + gap))


def separate_fleets(
    generation: ColumnGeneration, rows: CoveringRows, round_limit: int, budget: Budget
) -> tuple[CoveringRows, Ints | None]:
    """Run Benders decomposition on the number of bins of each offering. Return `rows` with its cuts, and a fleet.

    The count program proposes the cheapest fleet, and the master finds a covering row that the fleet violates. The
    returned fleet, if there is one, violates none.
    """
    incumbent = generation.incumbent
    duals = generation.best_duals
    previous_fleet = np.zeros(0, dtype=np.int64)
    with suppress(TimeLimitExceeded):
        for _ in range(round_limit):
            rows = rows.append_row(duals.max_value, float(duals.value @ generation.problem.count))
            fleet = solve_count_program(incumbent, rows, COUNT_NODE_LIMIT, budget)
            logger.debug("the count program gives the bound %.4f", incumbent.bound)
            if fleet is None or incumbent.is_solved or np.array_equal(fleet, previous_fleet):
                break
            previous_fleet = fleet
            cut = generation.separate_fleet(fleet, budget)
            if cut is None:
                return rows, fleet
            duals = cut
    return rows, None
