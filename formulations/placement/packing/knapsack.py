"""Exact pricing by dynamic programming over all capacities. One table serves all offerings with equal eligibility.

Limits of groups with several classes are ignored, so the values are upper bounds and some bins may be infeasible.
"""

import math

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.problem import MIN_DIVISOR, PackingProblem

MAX_DIMENSIONS = 8
MAX_CELL_UPDATES = 8e7  # cells times classes times tables
MIN_TABLE_CELLS = 3000  # A smaller table is no faster.


class KnapsackPricer:
    """The dynamic program for one problem."""

    def __init__(self, problem: PackingProblem) -> None:
        self._problem = problem
        offerings_by_eligibility: dict[bytes, list[int]] = {}
        for offering in np.flatnonzero(problem.fits.any(axis=1)).tolist():
            offerings_by_eligibility.setdefault(problem.is_eligible[offering].tobytes(), []).append(offering)
        self._offering_sets = [np.array(offerings) for offerings in offerings_by_eligibility.values()]

    @property
    def is_applicable(self) -> bool:
        """Whether the tables are small enough."""
        problem = self._problem
        shapes = [(problem.capacity[offerings].max(axis=0) + 1).tolist() for offerings in self._offering_sets]
        cell_count = sum(max(math.prod(shape), MIN_TABLE_CELLS) for shape in shapes)
        return problem.size.shape[1] <= MAX_DIMENSIONS and cell_count * problem.class_count <= MAX_CELL_UPDATES

    def find_best_bins(self, value: Floats, count: Ints, threshold: Floats) -> tuple[Floats, Bins]:
        """Return each offering's highest value, and bins whose value exceeds their offering's `threshold`.

        The bins are the best of each offering, and a good one with each class. `count` limits each class in a bin.
        """
        problem = self._problem
        max_value = np.zeros(problem.offering_count)
        parts = []
        for offerings in self._offering_sets:
            capacity = problem.capacity[offerings]
            copies = np.minimum(problem.max_copies[offerings].max(axis=0), count)
            table, decisions = self._fill_table(value, copies, capacity.max(axis=0))
            strides = np.array(table.strides) // table.itemsize
            cell = capacity @ strides
            offset = problem.size @ strides
            max_value[offerings] = table.take(cell)
            improving = np.flatnonzero(max_value[offerings] > threshold[offerings])
            if not len(improving):
                continue
            is_candidate = problem.fits[offerings] & (copies > 0) & (value > 0)
            rest = np.where(is_candidate, cell[:, None] - offset, 0)  # (offerings, classes)
            ratio = np.where(is_candidate, table.take(rest) + value, 0) / threshold[offerings, None].clip(MIN_DIVISOR)
            forced = np.flatnonzero(ratio.max(axis=0) > 1)
            best = ratio.argmax(axis=0)[forced]
            bin_index, item_class = _trace_items(decisions, offset, np.append(rest[best, forced], cell[improving]))
            bin_index = np.append(bin_index, np.arange(len(forced)))
            bins = Bins.from_items(offerings[np.append(best, improving)], bin_index, np.append(item_class, forced))
            parts.append(bins.limit_copies(copies))
        return max_value, Bins.concatenate(parts)

    def _fill_table(self, value: Floats, copies: Ints, capacity: Ints) -> tuple[Floats, list[tuple[int, int, Bools]]]:
        """Return the best value for each capacity, and for each update its class, its copies and where it improved."""
        size = self._problem.size
        # A class that can fill the bin alone makes each larger class of no higher value redundant.
        is_unbounded = ((copies[:, None] + 1) * size > capacity).any(axis=1)
        classes = np.flatnonzero((value > 0) & (copies > 0))
        classes = classes[np.lexsort((size[classes].sum(axis=1), ~is_unbounded[classes]))]
        table = np.zeros(capacity + 1)
        unbounded_table = table
        decisions = []
        for item_class, item_size in zip(classes.tolist(), size[classes].tolist(), strict=True):
            if unbounded_table is table and not is_unbounded[item_class]:
                unbounded_table = table.copy()
            if unbounded_table[tuple(item_size)] >= value[item_class]:
                continue
            remaining = int(copies[item_class])
            multiple = 1
            while remaining:
                target = tuple([slice(multiple * extent, None) for extent in item_size])
                source = tuple([slice(-multiple * extent or None) for extent in item_size])
                candidate = table[source] + multiple * value[item_class]
                current = table[target]
                is_taken = np.zeros(table.shape, dtype=bool)
                np.greater(candidate, current, out=is_taken[target])
                np.maximum(current, candidate, out=current)
                decisions.append((item_class, multiple, is_taken))
                remaining -= multiple
                multiple = min(2 * multiple, remaining)
        return table, decisions


def _trace_items(decisions: list[tuple[int, int, Bools]], offset: Ints, cell: Ints) -> tuple[Ints, Ints]:
    """Return the position in `cell` and the class of each item in the best solutions for those flat table indices."""
    is_selected = np.zeros((len(decisions), len(cell)), dtype=bool)
    for index, (item_class, multiple, is_taken) in reversed(list(enumerate(decisions))):
        is_selected[index] = is_taken.take(cell)
        np.subtract(cell, multiple * offset[item_class], out=cell, where=is_selected[index])
    decision, position = np.nonzero(is_selected)
    classes, multiples = np.array([entry[:2] for entry in decisions], dtype=np.int64).reshape(-1, 2).T
    return np.repeat(position, multiples[decision]), np.repeat(classes[decision], multiples[decision])
