"""Dual prices of the continuous relaxation, in which items may be split between bins.

Each offering divides its cost among its dimensions. An item's share on an offering is what it pays for its sizes
there, and its value is its smallest share. The values in one bin never exceed the bin's cost, so their sum over all
items is a lower bound. Exponentiated gradient ascent on a smoothed minimum moves the cost to the scarce dimensions.
"""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.problems.placement.packing.bounds import add_group_dimensions
from slaplan.problems.placement.packing.problem import PackingProblem, find_distinct_rows

INITIAL_SHARPNESS = 6.0  # the exponent of the smoothed minimum
FINAL_SHARPNESS = 300.0
STEP_FACTOR = 5.0  # the step size times the sharpness
MOMENTUM = 0.7
MIN_ITERATIONS = 15
MAX_ITERATIONS = 400
ITERATION_ELEMENTS = 10_000  # the fixed cost of one iteration, in shares
TINY = 1e-30


@dataclass(frozen=True)
class Prices:
    """A feasible solution of the dual program."""

    offering_cost: Floats  # (offerings,) including the prices of quotas
    share: Floats  # (offerings, classes); infinite where the class does not fit
    value: Floats  # (classes,)


def compute_prices(problem: PackingProblem, offering_cost: Floats, element_count: float) -> Prices:
    """Return the best prices after processing about `element_count` shares. Every class must fit an offering."""
    size, capacity = add_group_dimensions(problem)
    capacity = np.minimum(capacity, problem.max_copies.astype(float) @ size).clip(1)
    # Classes that differ only in their other groups have the same prices.
    first, merged_class = find_distinct_rows(np.column_stack([size, np.packbits(problem.fits, axis=0).T]))
    size = size[first]
    count = np.bincount(merged_class, problem.count)
    exclusion = np.where(problem.fits[:, first], 0.0, np.inf)
    iteration_count = int(
        np.clip(element_count / (exclusion.size + ITERATION_ELEMENTS), MIN_ITERATIONS, MAX_ITERATIONS)
    )
    weight = ((count @ size) / capacity) ** 2 + TINY  # (offerings, dimensions)
    velocity = np.zeros_like(weight)
    best = None
    for sharpness in np.geomspace(INITIAL_SHARPNESS, FINAL_SHARPNESS, iteration_count):
        weight /= weight.sum(axis=1, keepdims=True)
        share = (offering_cost[:, None] * weight / capacity) @ size.T + exclusion
        value = share.min(axis=0)
        if best is None or value @ count > best.value @ count:
            best = Prices(offering_cost, share, value)
        log_ratio = np.log(((value + TINY) / (share + TINY)).astype(np.float32).clip(TINY))
        # Each offering's row is scaled to a maximum of 1, so that an offering without demand adapts too.
        log_ratio *= np.float32(sharpness)
        row_maximum = log_ratio.max(axis=1, keepdims=True)
        affinity = np.exp((log_ratio - row_maximum).clip(-60))
        total = (np.exp(row_maximum.T.clip(-60)) @ affinity).ravel()
        utilization = affinity @ (size * (count / total)[:, None]) / capacity + TINY**2
        gradient = np.log(utilization / (weight * utilization).sum(axis=1, keepdims=True)).clip(-1, 1)
        velocity = MOMENTUM * velocity + gradient
        weight = (weight * np.exp(velocity * (STEP_FACTOR / sharpness))).clip(1e-5)
    assert best is not None
    return Prices(offering_cost, best.share[:, merged_class], best.value[merged_class])


def compute_uniform_prices(problem: PackingProblem, offering_cost: Floats, unit_price: Floats) -> Prices:
    """Return the prices at which each offering divides its cost in proportion to the (dimensions,) `unit_price`."""
    size = problem.size.astype(float)
    worth = np.minimum(problem.capacity, problem.max_copies @ size) @ unit_price  # (offerings,)
    share = np.where(problem.fits, np.outer(offering_cost / worth.clip(TINY), size @ unit_price), np.inf)
    return Prices(offering_cost, share, share.min(axis=0))
