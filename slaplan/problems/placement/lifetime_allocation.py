"""A Lagrangian bound for contracts that cannot move, which allocates each VM's whole cost to its contracts.

A VM belongs to a class by its type, its first start and its last end. Each class divides a VM among the columns of
`ContractVectors` with weights that sum to 1, so the weighted fractions of the contracts on one VM sum to at most 1.
A contract is charged its fraction times the lowest cost of a VM of the class that hosts it, in the class where that
is least. The sum of the charges is a lower bound for any weights, and mirror ascent fits them.
"""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget
from slaplan.problems.placement.contract_vectors import ContractVectors

MAX_ITERATION_WORK = 200_000_000  # items × columns × classes, which limits the number of lifetime classes
MAX_TIME_RANGES = 16  # of the starts, and likewise of the ends
ASCENT_ITERATIONS = 200
INITIAL_TEMPERATURE = 0.05  # of the soft minimum, relative to an item's lowest charge
FINAL_TEMPERATURE = 0.01
LEARNING_RATE = 10.0  # relative to the temperature
MOMENTUM = 0.9
MIN_WEIGHT = 1e-7
MIN_EXPONENT = -30.0
MIN_VALUE = 1e-15  # keeps the quotients finite in 32-bit floats, where a charge or a capacity is zero


@dataclass(frozen=True)
class LifetimeAllocation:
    """The fitted weights, and the charges that they give."""

    weights: Floats  # (classes, columns); the class of lifetime i and type k is i × types + k
    charge: Floats  # (items,)


def fit_lifetime_allocation(vectors: ContractVectors, budget: Budget) -> LifetimeAllocation:
    """Return the allocation with the highest total charge that is found within `budget`.

    `vectors.launch_cost` must be a lower bound for every VM, and every item must fit some type. Group columns are
    used only if all items are active at a common instant.
    """
    vm_cost = _compute_class_costs(vectors)  # (items, classes)
    is_allowed = np.isfinite(vm_cost)
    vm_cost[~is_allowed] = 0
    capacity = np.tile(vectors.expand_to_columns(vectors.capacity), (vm_cost.shape[1] // len(vectors.capacity), 1))
    column_scale = np.where(vectors.size.any(axis=0), vectors.size.max(axis=0), 1.0)
    size = vectors.size / column_scale
    inverse_capacity = 1 / (capacity / column_scale).clip(MIN_VALUE)
    if vectors.start.max() >= vectors.end.min() and len(vectors.column_offsets) > vectors.resource_count:
        inverse_capacity[:, vectors.column_offsets[vectors.resource_count] :] = 0
    weights = _fit_weights(size, inverse_capacity, vm_cost / (vm_cost.max() or 1), is_allowed, budget)
    weights /= weights.sum(axis=1, keepdims=True)
    charges = size @ (weights * inverse_capacity).T * vm_cost
    return LifetimeAllocation(weights, np.where(is_allowed, charges, np.inf).min(axis=1))


def _compute_class_costs(vectors: ContractVectors) -> Floats:
    """Return (items, classes) the lowest cost of a VM of the class that hosts the item, or infinity if none can."""
    work_per_lifetime = vectors.size.size * len(vectors.capacity)
    range_count = int(np.clip(np.sqrt(MAX_ITERATION_WORK / work_per_lifetime), 1, MAX_TIME_RANGES))
    earliest_start, latest_start = _divide_times(vectors.start, range_count)
    earliest_end, latest_end = _divide_times(vectors.end, range_count)
    start = vectors.start[:, None, None]
    end = vectors.end[:, None, None]
    is_inside = (start >= earliest_start[:, None]) & (end <= latest_end)  # (items, start ranges, end ranges)
    duration = np.maximum(end, earliest_end) - np.minimum(start, latest_start[:, None])
    is_possible = is_inside.any(axis=0)
    cost = duration[:, is_possible, None] * vectors.price_per_tick + vectors.launch_cost
    return np.where(is_inside[:, is_possible, None] & vectors.fits[:, None], cost, np.inf).reshape(len(vectors), -1)


def _divide_times(times: Floats, range_count: int) -> tuple[Floats, Floats]:
    """Return the lowest and the highest value in each range of `times`. Frequent values get a range of their own."""
    values, counts = np.unique(times, return_counts=True)
    if len(values) <= range_count:
        return values, values
    is_frequent = counts * range_count > len(times)
    range_index = ((values - values[0]) / np.ptp(values) * range_count).astype(int).clip(max=range_count - 1)
    is_first = np.append(True, (np.diff(range_index) > 0) | is_frequent[1:] | is_frequent[:-1])
    return values[is_first], values[np.roll(is_first, -1)]


def _fit_weights(
    size: Floats, inverse_capacity: Floats, vm_cost: Floats, is_allowed: np.ndarray, budget: Budget
) -> Floats:
    """Return the best (classes, columns) weights of mirror ascent on a soft minimum over the classes."""
    size, inverse_capacity, vm_cost = (array.astype(np.float32) for array in (size, inverse_capacity, vm_cost))
    surcharge = np.where(is_allowed, MIN_VALUE, np.inf).astype(np.float32)
    weights = np.ones_like(inverse_capacity)
    velocity = np.zeros_like(weights)
    best_weights = weights
    best_total = 0.0
    for temperature in np.geomspace(INITIAL_TEMPERATURE, FINAL_TEMPERATURE, ASCENT_ITERATIONS).tolist():
        if budget.expired:
            break
        weights = weights / weights.sum(axis=1, keepdims=True)
        charges = size @ (weights * inverse_capacity).T * vm_cost + surcharge
        min_charge = charges.min(axis=1, keepdims=True)
        if min_charge.sum() > best_total:
            best_weights = weights
            best_total = min_charge.sum()
        odds = np.exp(((1 - charges / min_charge) / temperature).clip(MIN_EXPONENT))
        gradient = (odds * vm_cost / odds.sum(axis=1, keepdims=True)).T @ size * inverse_capacity
        velocity = MOMENTUM * velocity + gradient / gradient.max(axis=1, keepdims=True).clip(MIN_VALUE**2) - 1
        weights = (weights * np.exp(LEARNING_RATE * temperature * velocity)).clip(MIN_WEIGHT)
    return best_weights.astype(float)
