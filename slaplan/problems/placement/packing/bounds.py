"""Covering rows: inequalities over the numbers of bins that every packing satisfies, and the bounds that they give."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.placement.packing.problem import PackingProblem, find_distinct_rows
from slaplan.problems.placement.primitives import NO_GROUP

MAX_TRANSFORMED_DIMENSIONS = 5
MAX_THRESHOLD_ELEMENTS = 100_000  # thresholds times classes
MAX_STAIRCASE_STEPS = 10
MAX_GROUP_DIMENSIONS = 24
MAX_HOST_SETS = 24
MAX_SHAPE_RATIOS = (12, 3, 3)  # for each pair of dimensions


@dataclass(frozen=True)
class CoveringRows:
    """The inequalities `supply @ bin_counts >= demand`."""

    supply: Floats  # (rows, offerings)
    demand: Floats  # (rows,)

    def append_row(self, supply: Floats, demand: float) -> "CoveringRows":
        """Return these rows and one more."""
        return CoveringRows(np.vstack([self.supply, supply]), np.append(self.demand, demand))

    def append_rows(self, other: "CoveringRows") -> "CoveringRows":
        """Return these rows and those of `other`."""
        return CoveringRows(np.vstack([self.supply, other.supply]), np.append(self.demand, other.demand))

    def compute_bounds(self, cost: Floats) -> Floats:
        """Return each row's demand at the lowest cost for a unit of supply, which is infinite without any supply."""
        unit_cost = np.divide(cost, self.supply, out=np.full(self.supply.shape, math.inf), where=self.supply > 0)
        return np.where(self.demand > 0, unit_cost.min(axis=1), 0.0) * self.demand


def build_covering_rows(problem: PackingProblem) -> CoveringRows:
    """Return a row for each dimension and each tight group, and rows from dual feasible functions."""
    size, capacity = add_group_dimensions(problem)
    supply = np.minimum(capacity, problem.max_copies.astype(float) @ size).T
    rows = CoveringRows(supply, problem.count @ size)
    dimension_bounds = rows.compute_bounds(problem.cost)[: problem.size.shape[1]]
    for dimension in np.argsort(-dimension_bounds, kind="stable")[:MAX_TRANSFORMED_DIMENSIONS]:
        capacities = supply[dimension].astype(np.int64)
        if capacities.any():
            values = _apply_dual_feasible_functions(np.append(capacities, problem.size[:, dimension]), capacities.max())
            candidates = CoveringRows(values[:, : len(capacities)], values[:, len(capacities) :] @ problem.count)
            best = candidates.compute_bounds(problem.cost).argmax()
            rows = rows.append_row(candidates.supply[best], candidates.demand[best])
    shape_size, shape_capacity = _build_shape_dimensions(problem, np.argsort(-dimension_bounds, kind="stable"))
    rows = rows.append_rows(CoveringRows(shape_capacity.T, problem.count @ shape_size))
    dimensions = np.argsort(-dimension_bounds, kind="stable")[:MAX_TRANSFORMED_DIMENSIONS]
    size = np.hstack([problem.size[:, dimensions], shape_size])
    return _append_eligibility_rows(problem, rows, size, np.hstack([problem.capacity[:, dimensions], shape_capacity]))


def _build_shape_dimensions(problem: PackingProblem, dimensions: Ints) -> tuple[Floats, Floats]:
    """Return sizes and capacities in dimensions of the form min(a, ratio * b), for pairs of the first `dimensions`.

    Such a function is superadditive. Its rows exclude a fleet that has enough of each resource, but in bins whose
    proportions are more extreme than those of the items. The ratios are quantiles of those of the items.
    """
    vectors = np.vstack([problem.size, problem.capacity]).astype(float)
    columns = [np.zeros((len(vectors), 0))]
    for (first, second), max_count in zip(combinations(dimensions[:3], 2), MAX_SHAPE_RATIOS, strict=False):
        ratios = vectors[:, first] / vectors[:, second].clip(1)
        item_ratios, offering_ratios = np.split(ratios, [problem.class_count])
        is_between = (item_ratios > offering_ratios.min()) & (item_ratios < offering_ratios.max())
        if is_between.any():
            levels = (np.arange(max_count) + 0.5) / max_count
            weights = (problem.count * problem.size[:, first].astype(float))[is_between]
            ratios = np.unique(np.quantile(item_ratios[is_between], levels, weights=weights, method="inverted_cdf"))
            columns.append(np.minimum(vectors[:, first, None], ratios * vectors[:, second, None]))
    shapes = np.hstack(columns)
    return shapes[: problem.class_count], shapes[problem.class_count :]


def _append_eligibility_rows(
    problem: PackingProblem, rows: CoveringRows, size: Floats, capacity: Floats
) -> CoveringRows:
    """Append rows for the most common sets of eligible offerings, over the classes that fit no other offering."""
    restricted = np.flatnonzero(~problem.is_eligible.all(axis=0))
    if not len(restricted):
        return rows
    first, host_set = find_distinct_rows(np.packbits(problem.is_eligible[:, restricted], axis=0).T)
    item_count = np.bincount(host_set, problem.count[restricted])
    for item_class in restricted[first[np.argsort(-item_count, kind="stable")[:MAX_HOST_SETS]]]:
        is_host = problem.is_eligible[:, item_class]
        confined_count = np.where(problem.fits[~is_host].any(axis=0), 0, problem.count)
        if problem.has_groups:
            member_count = count_members(problem, confined_count)
            group = (member_count / problem.group_limit).argmax()
            rows = rows.append_row(np.where(is_host, problem.group_limit[group], 0.0), member_count[group])
        rows = rows.append_rows(CoveringRows(np.where(is_host, capacity.T, 0.0), confined_count @ size))
    return rows


def add_group_dimensions(problem: PackingProblem) -> tuple[Floats, Floats]:
    """Return the sizes and capacities, with one more dimension for each of the groups that need the most bins."""
    if not problem.has_groups:
        return problem.size.astype(float), problem.capacity.astype(float)
    groups = np.argsort(-count_members(problem, problem.count) / problem.group_limit, kind="stable")
    groups = groups[:MAX_GROUP_DIMENSIONS]
    is_member = (problem.groups[:, :, None] == groups).any(axis=1)
    limits = np.tile(problem.group_limit[groups], (problem.offering_count, 1))
    return np.hstack([problem.size, is_member]).astype(float), np.hstack([problem.capacity, limits]).astype(float)


def count_members(problem: PackingProblem, count: Ints) -> Floats:
    """Return the members of each group among `count`, (classes,), items."""
    item_class, column = np.nonzero(problem.groups != NO_GROUP)
    return np.bincount(problem.groups[item_class, column], count[item_class], len(problem.group_limit)).astype(float)


def _apply_dual_feasible_functions(values: Ints, capacity: int) -> Floats:
    """Return (functions, values): the images under functions that are superadditive up to `capacity`.

    The threshold functions give Martello and Toth's bound L2, and the staircase functions are Fekete and Schepers'.
    """
    thresholds = np.unique(np.append(values[2 * values <= capacity], capacity // 2))
    thresholds = thresholds[:: len(thresholds) * len(values) // MAX_THRESHOLD_ELEMENTS + 1, None]
    clipped = np.where(values > capacity - thresholds, capacity, np.where(values < thresholds, 0, values))
    steps = np.arange(1, MAX_STAIRCASE_STEPS + 1)[:, None]
    quotient, remainder = np.divmod((steps + 1) * values, capacity)
    staircase = np.where(remainder == 0, steps * values, quotient * capacity)
    return np.vstack([clipped, staircase]).astype(float)
