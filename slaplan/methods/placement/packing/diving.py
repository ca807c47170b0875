"""Diving: fix bins of the master's solution, and solve the rest by column generation, until no item is left."""

import logging

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.packing.construction import downgrade_bins
from slaplan.methods.placement.packing.column_generation import ColumnGeneration
from slaplan.problems.placement.packing.bins import Bins

TOLERANCE = 1e-6
BINS_PER_ROUNDED_BIN = 25  # One fractional column is rounded up for each such number of remaining bins.
PRICING_ITERATIONS = 3  # at each level
REPAIR_ITERATIONS = 15  # before a level is declared too costly
MAX_ALTERNATIVES = 3  # at one level

logger = logging.getLogger(__name__)


def run_dive(
    generation: ColumnGeneration, fleet: Ints | None, backtrack_limit: int, random: np.random.Generator, budget: Budget
) -> None:
    """Search depth first for a solution that beats the incumbent. `fleet` limits the bins of each offering."""
    problem = generation.problem
    incumbent = generation.incumbent
    stack = [(Bins.concatenate([]), 0)]  # the fixed bins, and the alternatives that have been tried after them
    sufficient_cost = incumbent.bound * (1 + TOLERANCE)
    while stack and not incumbent.poll_is_solved():
        fixed, attempt_count = stack.pop()
        count = problem.count - fixed.count_classes(problem.class_count)
        if not count.any():
            incumbent.offer(downgrade_bins(problem, fixed))
            return
        quota = problem.compute_remaining_quota(fixed.offering)
        fixed_cost = problem.compute_cost(fixed)
        used_bins = np.bincount(fixed.offering, minlength=problem.offering_count)
        generation.master.set_limits(count, quota, None if fleet is None else (fleet - used_bins).clip(0))
        solution = generation.solve_restricted(count, PRICING_ITERATIONS, sufficient_cost - fixed_cost, budget)
        max_cost = incumbent.target_cost - fixed_cost
        if solution.objective > max_cost:
            solution = generation.solve_restricted(count, REPAIR_ITERATIONS, max_cost, budget)
        logger.debug("dive with %d bins: %.4f", len(fixed), fixed_cost + solution.objective)
        if solution.objective > max_cost or not solution.amount.any():
            backtrack_limit -= 1
            if backtrack_limit < 0:
                break
            del stack[random.integers(len(stack) // 3, len(stack) + 1) + 1 :]  # The cause may be an early choice.
            continue
        sufficient_cost = max(sufficient_cost, problem.round_up_bound(fixed_cost + solution.objective))
        if attempt_count + 1 < MAX_ALTERNATIVES:
            stack.append((fixed, attempt_count + 1))
        amount = solution.amount * random.uniform(0.2, 1, len(solution.amount)) if attempt_count else solution.amount
        selected = _select_bins(generation, amount, count, quota, is_cautious=attempt_count > 0)
        if len(selected):
            stack.append((Bins.concatenate([fixed, selected]), 0))


def _select_bins(generation: ColumnGeneration, amount: Floats, count: Ints, quota: Ints, is_cautious: bool) -> Bins:
    """Round the (columns,) `amount` down, and round up the largest fractions whose items are still unpacked."""
    problem = generation.problem
    columns = generation.master.columns
    integer_part = np.floor(amount + TOLERANCE).astype(np.int64)
    selected = np.repeat(np.arange(len(amount)), integer_part).tolist()
    rounded_bins = columns.take(np.array(selected, dtype=np.int64))
    remaining = count - rounded_bins.count_classes(problem.class_count)
    quota = quota - problem.quota_usage[:, rounded_bins.offering].sum(axis=1)
    fraction = amount - integer_part
    limit = 1 if is_cautious else 1 + int(amount.sum()) // BINS_PER_ROUNDED_BIN
    for column in np.argsort(-fraction, kind="stable")[: min(4 * limit, int((fraction > TOLERANCE).sum()))].tolist():
        if len(selected) >= limit:
            break
        classes = columns.item_class[columns.offsets[column] : columns.offsets[column + 1]]
        copies = np.bincount(classes[count[classes] > 0], minlength=problem.class_count)
        usage = problem.quota_usage[:, columns.offering[column]]
        if (usage <= quota).all() and (not selected or (copies <= remaining.clip(0)).all()):
            selected.append(column)
            remaining -= copies
            quota = quota - usage
    return columns.take(np.array(selected, dtype=np.int64)).remove_surplus(count)
