"""The selection of a part of a problem: some of its offerings, or the items of some bins."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.prices import Prices
from slaplan.problems.placement.packing.problem import PackingProblem

Solver = Callable[[Incumbent, Budget], None]

MIN_REPACKED_BINS = 6
MAX_REPACKED_BINS = 24
MAX_REPACKED_OFFERINGS = 60  # besides those of the repacked bins


def select_offerings(problem: PackingProblem, fleet: Ints) -> Ints:
    """Return the offerings of as many base types as the type limit allows. `fleet` has each offering's bins.

    Types are selected greedily for the classes that still have none, and then by their cost in `fleet`.
    """
    assert problem.type_limit
    base_type = problem.type_limit.base_type
    spending = np.bincount(base_type, problem.cost * fleet)
    fits = np.zeros((len(spending), problem.class_count), dtype=bool)
    for offering, offering_type in enumerate(base_type.tolist()):
        fits[offering_type] |= problem.fits[offering]
    is_selected = np.zeros(len(spending), dtype=bool)
    is_selected[problem.type_limit.used_types] = True
    for remaining_count in range(problem.type_limit.max_count - is_selected.sum(), 0, -1):
        is_uncovered = ~fits[is_selected].any(axis=0)
        coverage = np.where(is_selected, -1, fits[:, is_uncovered].sum(axis=1))
        # A type that covers less than its part of those classes may leave some of them without a type.
        is_sufficient = coverage >= min(is_uncovered.sum() / remaining_count, coverage.max())
        is_selected[np.where(is_sufficient, spending, -1).argmax()] = True
    return np.flatnonzero(is_selected[base_type])


def repack_bins(
    incumbent: Incumbent, prices: Prices, solve: Solver, random: np.random.Generator, budget: Budget
) -> None:
    """Run one step of large neighbourhood search: solve for the items of some wasteful bins and some random ones."""
    bins = incumbent.bins
    problem = incumbent.problem
    if bins is None or len(bins) <= MIN_REPACKED_BINS:
        return
    budget.check()
    waste = (prices.offering_cost[bins.offering] - bins.sum_by_bin(prices.value)).clip(0)
    weight = waste / (waste.sum() or 1) + 1 / len(bins)
    bin_count = min(int(random.integers(MIN_REPACKED_BINS, MAX_REPACKED_BINS)), len(bins) - 1)
    removed = random.choice(len(bins), bin_count, replace=False, p=weight / weight.sum())
    kept = bins.take(np.delete(np.arange(len(bins)), removed))
    residual, classes = problem.create_residual(kept)
    is_allowed = problem.is_allowed_beside(kept.offering)
    if limit := problem.type_limit:  # Random types fill up the limit, so the subproblem cannot exceed it.
        priority = random.random(limit.base_type.max() + 1) + np.isin(
            np.arange(limit.base_type.max() + 1), limit.base_type
        )
        priority[limit.list_types(bins.offering)] = np.inf
        is_allowed &= np.isin(limit.base_type, np.argsort(-priority)[: limit.max_count])
    candidates = random.permutation(np.flatnonzero(is_allowed))[:MAX_REPACKED_OFFERINGS]
    offerings = np.union1d(candidates, bins.offering[removed])
    residual = replace(residual, type_limit=None).take_offerings(offerings)
    old = bins.take(removed)
    old = Bins(offerings.searchsorted(old.offering), old.bin_index, classes.searchsorted(old.item_class))
    part = Incumbent(residual, bins=old, cost=residual.compute_cost(old))
    solve(part, budget)
    if part.bins and part.bins is not old:
        incumbent.offer(Bins.concatenate([kept, part.bins.map_classes(classes).map_offerings(offerings)]))
