"""Branch and bound over the contents of one bin, for exact pricing and for listing all bins above a value.

A node is a partial bin, which is extended by classes in a fixed order. Thousands of nodes are expanded in one array
operation. The bounds come from one-dimensional knapsacks over single dimensions and over a surrogate dimension.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.problem import PackingProblem
from slaplan.problems.placement.primitives import NO_GROUP

MAX_BOUND_DIMENSIONS = 5
TABLE_STEPS = 256
MAX_EXACT_TABLE_STEPS = 4000  # A single dimension with at most this capacity is not rounded.
CHUNK_ELEMENTS = 200_000  # nodes times classes, in one expansion
CHUNK_WORK = 3000  # the fixed cost of one expansion, in children


class WorkLimitExceeded(Exception):
    """The enumeration has used up its work limit."""


@dataclass(frozen=True)
class _Nodes:
    items: Ints  # (nodes, depth) ascending positions in the order of the classes
    free: Ints  # (nodes, dimensions)
    value: Floats  # (nodes,)
    bound: Floats  # (nodes,) on the value of every extension

    def take(self, indices: Ints | Bools | slice) -> "_Nodes":
        return _Nodes(self.items[indices], self.free[indices], self.value[indices], self.bound[indices])


class BinEnumerator:
    """The search tree of one offering, with at most `count` items of each class. `threshold` may rise as it runs."""

    def __init__(self, problem: PackingProblem, offering: int, value: Floats, count: Ints, threshold: float) -> None:
        self.threshold = threshold
        self.work = 0  # the number of children that have been generated
        self._problem = problem
        self._offering = offering
        self._capacity = problem.capacity[offering]
        copies = np.minimum(problem.max_copies[offering], count)
        classes = np.flatnonzero(copies)
        self._weights = _select_surrogate_weights(problem.size[classes], self._capacity, value[classes])
        self._classes = classes[np.argsort(-problem.size[classes] @ self._weights[:, 0], kind="stable")]
        self._size = problem.size[self._classes]
        self._value = value[self._classes]
        self._copies = copies[self._classes]
        self._step_count = int((self._capacity @ self._weights).max() + 1e-6)
        self._tables = self._fill_tables()
        self._next_position = np.arange(len(classes)) + (self._copies == 1)
        order = np.argsort(self._size, axis=0, kind="stable").T
        self._sorted_size = np.take_along_axis(self._size.T, order, axis=1)
        # Row k of a dimension is the bit set of its k smallest classes.
        ranks = np.arange(len(classes) + 1)[:, None]
        self._fit_bits = [np.packbits(rank < ranks, axis=1) for rank in order.argsort(axis=1)]
        self._suffix_bits = np.packbits(np.arange(len(classes)) >= ranks, axis=1)

    @property
    def root_bound(self) -> float:
        """An upper bound on the value of every bin."""
        return float(self._tables[:, 0, -1].min())

    def iterate_bins(self, only_maximal: bool, work_limit: float, budget: Budget) -> Iterator[tuple[Floats, Ints]]:
        """Yield the values and the (bins, items) classes of all bins whose value exceeds `threshold`, in chunks.

        With `only_maximal`, a bin to which an item without groups can be added is left out.
        """
        chunk_size = max(CHUNK_ELEMENTS // max(len(self._classes), 1), 1)
        stack = [_Nodes(np.zeros((1, 0), np.int64), self._capacity[None], np.zeros(1), np.array([self.root_bound]))]
        while stack:
            nodes = stack.pop()
            if len(nodes.value) > chunk_size:
                stack.append(nodes.take(slice(chunk_size, None)))
                nodes = nodes.take(slice(chunk_size))
            nodes = nodes.take(nodes.bound > self.threshold)
            if not len(nodes.value):
                continue
            budget.check()
            if self.work > work_limit:
                raise WorkLimitExceeded
            children = self._expand_nodes(nodes)
            stack.append(children)
            above_threshold = children.take(children.value > self.threshold)
            for start in range(0, len(above_threshold.value), chunk_size):
                chunk = above_threshold.take(slice(start, start + chunk_size))
                if only_maximal:
                    chunk = chunk.take(self._is_maximal(chunk))
                yield chunk.value, self._classes[chunk.items]

    def build_bins(self, classes: Ints) -> Bins:
        """Return the bins with the (bins, items) `classes`."""
        return Bins.from_matrix(np.full(len(classes), self._offering), classes)

    def _fill_tables(self) -> Floats:
        """Return (surrogates, classes + 1, steps + 1): the best value of the classes from each position on."""
        steps = (self._size @ self._weights * (1 - 1e-12) + 1e-9).astype(np.int64)  # rounded down, so a relaxation
        surrogate_count = steps.shape[1]
        width = self._step_count + 1
        tables = np.zeros((surrogate_count, len(self._classes) + 1, width))
        padded = np.full((surrogate_count, 2 * width), -np.inf)
        current = padded[:, width:]
        current[:] = 0
        cells = 2 * width * np.arange(surrogate_count)[:, None] + np.arange(width, 2 * width)
        for position in reversed(range(len(self._classes))):
            remaining = int(self._copies[position]) if self._value[position] > 0 else 0
            multiple = 1
            while remaining:
                shifted = padded.take(cells - multiple * steps[position, :, None])
                np.maximum(current, shifted + multiple * self._value[position], out=current)
                remaining -= multiple
                multiple = min(2 * multiple, remaining)
            tables[:, position] = current
        return tables

    def _find_fitting(self, free: Ints, first_position: Ints) -> Bools:
        """Return (nodes, classes): whether the class fits in `free` and is not before `first_position`."""
        bits = self._suffix_bits.take(first_position, axis=0)
        for sorted_size, fit_bits, capacity in zip(self._sorted_size, self._fit_bits, free.T, strict=True):
            bits &= fit_bits.take(sorted_size.searchsorted(capacity, side="right"), axis=0)
        return np.unpackbits(bits, axis=1, count=len(self._classes)).view(bool)

    def _expand_nodes(self, nodes: _Nodes) -> _Nodes:
        first_position = np.zeros(len(nodes.value), dtype=np.int64)
        if nodes.items.shape[1]:
            last = nodes.items[:, -1]
            first_position = last + ((nodes.items == last[:, None]).sum(axis=1) >= self._copies[last])
        pairs = np.flatnonzero(self._find_fitting(nodes.free, first_position))
        parent = pairs // len(self._classes)
        position = pairs - parent * len(self._classes)
        self.work += CHUNK_WORK + len(pairs) + len(nodes.value) * nodes.free.shape[1]
        value = nodes.value[parent] + self._value[position]
        bound = np.full(len(value), np.inf)
        for table, weight in zip(self._tables, self._weights.T, strict=True):
            free_steps = ((nodes.free @ weight + 1e-6)[parent] - (self._size @ weight)[position]).astype(np.int64)
            np.minimum(
                bound, value + table.take(self._next_position[position] * table.shape[1] + free_steps), out=bound
            )
            kept = np.flatnonzero(bound > self.threshold)
            parent, position, value, bound = (array[kept] for array in (parent, position, value, bound))
        items = np.column_stack([nodes.items[parent], position])
        children = _Nodes(items, nodes.free[parent] - self._size[position], value, bound)
        return children.take(self._is_within_group_limits(items)) if self._problem.has_groups else children

    def _is_within_group_limits(self, items: Ints) -> Bools:
        """Return whether the groups of each row's last item are within their limits."""
        classes = self._classes[items]
        groups = self._problem.groups[classes]  # (nodes, depth, memberships)
        member_count = (groups[:, :, :, None] == groups[:, -1, None, None, :]).sum(axis=(1, 2))
        is_within = (member_count <= self._problem.membership_limit[classes[:, -1]]) | (groups[:, -1] == NO_GROUP)
        return np.asarray(is_within.all(axis=1))

    def _is_maximal(self, nodes: _Nodes) -> Bools:
        can_add = self._find_fitting(nodes.free, np.zeros(len(nodes.value), dtype=np.int64))
        can_add &= (self._problem.groups[self._classes] == NO_GROUP).all(axis=1)
        for position in nodes.items.T:
            is_exhausted = (nodes.items == position[:, None]).sum(axis=1) >= self._copies[position]
            can_add[is_exhausted, position[is_exhausted]] = False
        return ~np.asarray(can_add.any(axis=1))


def _select_surrogate_weights(size: Ints, capacity: Ints, value: Floats) -> Floats:
    """Return (dimensions, surrogates) weights that map the capacity to a whole number of table steps.

    The first surrogate is a regression of `value` on `size`, and the others are the fullest dimensions.
    """
    capacity = capacity.clip(1)
    if len(capacity) == 1:
        return np.full((1, 1), min(1.0, MAX_EXACT_TABLE_STEPS / capacity[0]))
    fraction = size / capacity
    dimensions = np.argsort(-fraction.sum(axis=0), kind="stable")[:MAX_BOUND_DIMENSIONS]
    regression = np.linalg.lstsq(fraction, value)[0].clip(0)
    regression += 1e-3 * (regression.mean() or 1.0)
    weights = np.column_stack([regression / regression.sum(), np.arange(len(capacity))[:, None] == dimensions])
    return np.asarray(weights * TABLE_STEPS / capacity[:, None])


def price_by_enumeration(
    problem: PackingProblem, value: Floats, count: Ints, threshold: Floats, work_limit: float, budget: Budget
) -> tuple[Floats, Bins]:
    """Return a bound on each offering's value, which is weak if `work_limit` ends, and bins above `threshold`."""
    max_value = np.zeros(problem.offering_count)
    parts = []
    count = np.where(value > 0, count, 0)
    max_bin_count = max(2 * problem.class_count // problem.offering_count, 10)
    for offering in np.flatnonzero(problem.fits[:, count > 0].any(axis=1)).tolist():
        budget.check()
        enumerator = BinEnumerator(problem, offering, value, count, threshold[offering])
        best_values = np.zeros(0)
        try:
            for values, classes in enumerator.iterate_bins(False, work_limit, budget):
                best = np.argsort(-values, kind="stable")[: max_bin_count // 4]
                parts.append(enumerator.build_bins(classes[best]))
                best_values = np.sort(np.append(best_values, values[best]))[-max_bin_count:]
                if len(best_values) == max_bin_count:
                    enumerator.threshold = best_values[0]
            max_value[offering] = min(best_values.max(initial=threshold[offering]), enumerator.root_bound)
        except WorkLimitExceeded:
            max_value[offering] = enumerator.root_bound
        work_limit -= enumerator.work
    return max_value, Bins.concatenate(parts)


def enumerate_bins(
    problem: PackingProblem, value: Floats, cost: Floats, gap: float, max_count: int, work_limit: float, budget: Budget
) -> tuple[Bins, float]:
    """Return all maximal bins whose reduced cost, `cost` less their `value`, is below a gap, and that gap.

    It is `gap`, unless that admits more than `max_count` bins. It is 0 if `work_limit` is not enough.
    """
    parts = []
    reduced_costs = np.zeros(0)
    try:
        for offering in np.flatnonzero(problem.fits.any(axis=1)).tolist():
            enumerator = BinEnumerator(problem, offering, value, problem.count, cost[offering] - gap)
            for values, classes in enumerator.iterate_bins(True, work_limit, budget):
                parts.append(enumerator.build_bins(classes))
                reduced_costs = np.append(reduced_costs, cost[offering] - values)
                if len(reduced_costs) > max_count:
                    gap = min(gap, np.partition(reduced_costs, max_count)[max_count])
                    kept = np.sort(np.argsort(reduced_costs, kind="stable")[:max_count])
                    parts = [Bins.concatenate(parts).take(kept)]
                    reduced_costs = reduced_costs[kept]
                    enumerator.threshold = cost[offering] - gap * (1 - 1e-3)
                    gap *= 1 - 1e-3
            work_limit -= enumerator.work
    except WorkLimitExceeded:
        gap = 0.0
    return Bins.concatenate(parts), gap
