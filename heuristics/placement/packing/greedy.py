"""A greedy algorithm for the multidimensional knapsack problem, which fills many trial bins at once."""

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.placement.packing.bins import PADDING, Bins
from slaplan.problems.placement.packing.problem import MIN_DIVISOR, PackingProblem
from slaplan.problems.placement.primitives import NO_GROUP

MIN_FREE = 0.5  # stands for a free capacity of 0 as a divisor: every positive integer size exceeds it
MIN_FRACTION = 1e-9
MAX_PRICING_ELEMENTS = 150_000  # trials times candidates times dimensions
MIN_TRIAL_COUNT = 24
MAX_TRIAL_COUNT = 400
MAX_PRICING_CANDIDATES = 250


def fill_bins(
    problem: PackingProblem, offering: Ints, candidates: Ints, available: Ints, value: Floats, exponent: Floats
) -> Ints:
    """Fill a bin of each `offering`, and return (trials, steps): the selected columns, followed by PADDING.

    `candidates` (classes), `available` (copies) and `value` are (trials, columns). Column 0 is selected first, and
    must fit. Each step then selects the highest value / fraction ** `exponent`, where the fraction is the candidate's
    largest share of the free capacity in any dimension. `exponent` is (trials,).
    """
    size = problem.size.T.astype(float)[:, candidates]  # (dimensions, trials, columns)
    free = problem.capacity[offering].T.astype(float)
    available = np.where(problem.fits[offering[:, None], candidates], available, 0)
    # The root of the score needs no power in the loop.
    weight = (value / value.max(initial=MIN_DIVISOR)).clip(1e-30) ** (1 / exponent[:, None])
    groups = problem.groups.T[:, candidates]  # (memberships, trials, columns)
    group_slack = problem.membership_limit.T[:, candidates]
    trial = np.arange(len(offering))  # the bins that are still in the arrays
    row = trial
    selected = np.zeros(len(trial), dtype=np.int64)
    is_open = np.ones(len(trial), dtype=bool)
    steps = []
    while is_open.any():
        if 4 * is_open.sum() < 3 * len(trial):
            trial, selected, available, weight = (array[is_open] for array in (trial, selected, available, weight))
            size, free, groups, group_slack = (array[:, is_open] for array in (size, free, groups, group_slack))
            row = np.arange(len(trial))
            is_open = is_open[is_open]
        step = np.full(len(offering), PADDING)
        step[trial] = np.where(is_open, selected, PADDING)
        steps.append(step)
        available[row, selected] -= 1
        free -= size[:, row, selected]
        fraction = (size / np.maximum(free, MIN_FREE)[:, :, None]).max(axis=0, initial=MIN_FRACTION)
        is_feasible = (fraction <= 1) & (available > 0)
        if problem.has_groups:
            for group in groups[:, row, selected]:
                group_slack -= groups == np.where(group == NO_GROUP, NO_GROUP - 1, group)[:, None]
            is_feasible &= (group_slack > 0).all(axis=0)
        selected = np.where(is_feasible, weight / fraction, -1).argmax(axis=1)
        is_open &= is_feasible[row, selected]
    return np.column_stack(steps)


def get_selected(candidates: Ints, columns: Ints) -> Ints:
    """Return the entries of `candidates` at the `columns` from `fill_bins`, with the same padding."""
    return np.where(columns == PADDING, PADDING, np.take_along_axis(candidates, columns, axis=1))


def price_greedily(
    problem: PackingProblem, value: Floats, count: Ints, offering_weight: Floats, random: np.random.Generator
) -> Bins:
    """Return bins with a high total `value`, (classes,), and at most `count` items of each class.

    Each trial starts with a random class, on an offering that is drawn in proportion to `offering_weight`.
    """
    classes = np.flatnonzero((value > 0) & (count > 0))
    offering_weight = np.where(problem.fits[:, classes].any(axis=1), offering_weight, 0.0)
    if not offering_weight.any():
        return Bins.concatenate([])
    width = min(len(classes), MAX_PRICING_CANDIDATES)
    trial_count = int(np.clip(MAX_PRICING_ELEMENTS / (width * problem.size.shape[1]), MIN_TRIAL_COUNT, MAX_TRIAL_COUNT))
    trial_count = min(trial_count, 4 * width * problem.offering_count)
    offering = random.choice(len(offering_weight), trial_count, p=offering_weight / offering_weight.sum())
    priority = random.random((trial_count, len(classes))) - problem.fits[offering[:, None], classes]
    candidates = classes[np.argpartition(priority, (0, width - 1), axis=1)[:, :width]]
    noise = random.uniform(0, 0.3, (trial_count, 1)) ** 2 * random.standard_normal(candidates.shape)
    exponent = random.uniform(0.3, 1.0, trial_count)
    columns = fill_bins(problem, offering, candidates, count[candidates], value[candidates] * (1 + noise), exponent)
    return Bins.from_matrix(offering, get_selected(candidates, columns))
