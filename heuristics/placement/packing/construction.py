"""A bin-centric construction, which selects each bin's offering together with its items.

In each round, the remaining items are dealt into batches. Each batch fills trial bins of a few offerings around its
most valuable item, and keeps the one with the highest value for its cost. One array operation serves all batches.
"""

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.packing.greedy import fill_bins, get_selected
from slaplan.problems.placement.packing.bins import PADDING, Bins
from slaplan.problems.placement.packing.bounds import count_members
from slaplan.problems.placement.packing.prices import Prices
from slaplan.problems.placement.packing.problem import MIN_DIVISOR, PackingProblem

MAX_TRIAL_COUNT = 6  # for each bin
MIN_BATCH_SIZE = 24
MAX_BATCH_SIZE = 400
MAX_ROUND_ELEMENTS = 400_000  # in the arrays of one round
SHARE_NOISE = 0.03  # relative; it varies the trial offerings among those with similar shares
EXPONENT_RANGE = (0.6, 1.0)  # A low exponent prefers large items, and a high one those that match the free capacity.
VOLUME_WEIGHT = 0.2  # in an item's value, if the offerings' prices guide the construction
GROUP_PRIORITY = 20  # the increase in an item's priority if its group needs every bin
BINS_PER_BATCH = 4  # A batch has enough items to fill this number of the most efficient bins.
MIN_TRIAL_COUNT = 3
MAX_OVERRUN = 25  # If the fewest trials exceed the element count by a larger factor, each bin gets one trial.


def construct_bins(
    problem: PackingProblem, prices: Prices, element_count: float, random: np.random.Generator, budget: Budget
) -> Bins:
    """Return feasible bins, which lack the items for which the quotas leave no offering.

    `element_count` is the approximate number of array elements to process, which determines the batch size.
    """
    trial_count, batch_size = _select_batch_shape(problem, prices, element_count)
    elements_per_item = trial_count * (problem.size.shape[1] + 2)
    max_batch_count = max(MAX_ROUND_ELEMENTS // (batch_size * elements_per_item), 1)
    value = _blend_values(problem, prices)
    priority = value * (1 + GROUP_PRIORITY * _compute_group_pressure(problem, prices))
    order = np.argsort(-value * random.uniform(0.9, 1.1, problem.class_count), kind="stable")
    items = np.repeat(order, problem.count[order])
    remaining_quota = problem.quota_limit.copy()
    parts: list[Bins] = []
    while True:
        budget.check()
        is_available = problem.is_available(remaining_quota)
        if not is_available.all():
            items = items[np.take(problem.fits[is_available].any(axis=0), items)]
        if not len(items):
            return Bins.concatenate(parts)
        # A batch holds at least the items of two bins of the previous round.
        min_size = 2 * int(np.diff(parts[-1].offsets).max()) if parts else 0
        # The round has only the items that may join the first one, so that a tainted or zonal bin has enough of them.
        lead_offering = np.where(is_available, prices.share[:, items[0]], np.inf).argmin()
        pool = np.flatnonzero(problem.is_eligible[lead_offering].take(items))
        stride = max(len(pool) // max(batch_size, min_size), 1)
        batches = np.arange(min(stride, max_batch_count))[:, None] + np.arange(0, len(pool), stride)
        batches = np.where(batches < len(pool), pool.take(batches, mode="clip"), PADDING)
        offering = _select_offerings(problem, prices, items[batches[:, 0]], is_available, trial_count, random)
        positions = np.repeat(batches, trial_count, axis=0)
        candidates = items[positions]
        exponent = random.uniform(*EXPONENT_RANGE, len(offering))
        available = (positions != PADDING).astype(np.int64)
        columns = fill_bins(problem, offering, candidates, available, priority[candidates], exponent)
        packed = get_selected(positions, columns)
        packed_value = np.where(packed == PADDING, 0.0, value[items[packed]] + MIN_DIVISOR).sum(axis=1)
        efficiency = packed_value / (prices.offering_cost[offering] + MIN_DIVISOR)
        best = efficiency.reshape(-1, trial_count).argmax(axis=1) + trial_count * np.arange(len(batches))
        best = best[_consume_quotas(problem, offering[best], remaining_quota)]
        packed = packed[best]
        parts.append(Bins.from_matrix(offering[best], np.where(packed == PADDING, PADDING, items[packed])))
        items = np.delete(items, packed[packed != PADDING])


def downgrade_bins(problem: PackingProblem, bins: Bins) -> Bins:
    """Give each bin the cheapest offering that holds its items and that the quotas allow."""
    if problem.offering_count == 1 or not len(bins):
        return bins
    is_better = problem.cost < problem.cost[bins.offering, None]  # (bins, offerings)
    for load, capacity in zip(bins.compute_load(problem.size).T, problem.capacity.T, strict=True):
        is_better &= load[:, None] <= capacity
    offering = bins.offering.copy()
    for index in np.flatnonzero(is_better.any(axis=1)):
        classes = bins.item_class[bins.offsets[index] : bins.offsets[index + 1]]
        options = np.flatnonzero(is_better[index] & problem.is_allowed_beside(np.delete(offering, index)))
        options = options[problem.is_eligible[options[:, None], classes].all(axis=1)]
        if len(options):
            offering[index] = options[problem.cost[options].argmin()]
    return Bins(offering, bins.bin_index, bins.item_class)


def _select_batch_shape(problem: PackingProblem, prices: Prices, element_count: float) -> tuple[int, int]:
    """Return the trials for each bin, and the items in a batch."""
    items_per_bin = problem.item_count / _estimate_bin_count(problem, prices)
    columns_per_item = element_count / (problem.item_count * (problem.size.shape[1] + 2))
    min_batch_size = max(BINS_PER_BATCH * items_per_bin, MIN_BATCH_SIZE)
    trial_count = int(np.clip(columns_per_item / min_batch_size, MIN_TRIAL_COUNT, MAX_TRIAL_COUNT))
    trial_count = min(trial_count, problem.offering_count + 1)
    if MIN_TRIAL_COUNT * min(min_batch_size, MAX_BATCH_SIZE) > MAX_OVERRUN * columns_per_item:
        trial_count = 1
    batch_size = int(min(max(columns_per_item / trial_count, min_batch_size), MAX_BATCH_SIZE))
    return trial_count, batch_size


def _estimate_bin_count(problem: PackingProblem, prices: Prices) -> float:
    """Return the sum of the items' shares of the cost of their best offerings, as fractions of that cost."""
    return float(prices.value / (prices.offering_cost[prices.share.argmin(axis=0)] + MIN_DIVISOR) @ problem.count + 1)


def _compute_group_pressure(problem: PackingProblem, prices: Prices) -> Floats:
    """Return, for each class, the fraction of all bins that its tightest group needs. Such items cannot wait."""
    bin_count = count_members(problem, problem.count) / problem.group_limit
    pressure = np.append(bin_count, 0.0)[problem.groups].max(axis=1, initial=0) / _estimate_bin_count(problem, prices)
    return np.asarray(pressure.clip(max=1))


def _blend_values(problem: PackingProblem, prices: Prices) -> Floats:
    """Mix the dual values with sizes, so that items that need an unpriced resource are not left to the end."""
    demand = (problem.count @ problem.size.astype(float)).clip(1)
    scarcity = demand / problem.capacity.mean(axis=0).clip(1)
    volume = problem.size @ (scarcity**2 / demand) + MIN_DIVISOR
    has_priced_quotas = problem.quota_usage[:, problem.cost > 0].any()
    weight = 1.0 if problem.offering_count == 1 or has_priced_quotas else VOLUME_WEIGHT
    return (1 - weight) * prices.value + weight * volume * (prices.value @ problem.count + MIN_DIVISOR) / (
        volume @ problem.count
    )


def _select_offerings(
    problem: PackingProblem,
    prices: Prices,
    classes: Ints,
    is_available: Bools,
    trial_count: int,
    random: np.random.Generator,
) -> Ints:
    """Return the trial offerings of each class in turn: the cheapest that fits, and those with the smallest shares."""
    is_feasible = problem.fits[:, classes].T & is_available
    cheapest = np.where(is_feasible, prices.offering_cost, np.inf).argmin(axis=1)[:, None]
    share = prices.share[:, classes].T * random.uniform(1, 1 + SHARE_NOISE, is_feasible.shape)
    if trial_count == 1:
        return np.asarray(np.where(is_feasible, share, np.inf).argmin(axis=1))
    best = np.argsort(np.where(is_feasible, share, np.inf), axis=1, kind="stable")[:, : trial_count - 1]
    return np.hstack([cheapest, np.where(np.take_along_axis(is_feasible, best, axis=1), best, cheapest)]).ravel()


def _consume_quotas(problem: PackingProblem, offering: Ints, remaining_quota: Ints) -> Bools:
    """Subtract from `remaining_quota` each bin in turn that it allows, and return which bins those are."""
    is_accepted = np.ones(len(offering), dtype=bool)
    usage = problem.quota_usage[:, offering].T
    for index in np.flatnonzero(usage.any(axis=1)):
        is_accepted[index] = (usage[index] <= remaining_quota).all()
        if is_accepted[index]:
            remaining_quota -= usage[index]
    return is_accepted
