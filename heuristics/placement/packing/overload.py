"""A local search that assigns all items to a fixed fleet of bins, and removes the overload by shifts and swaps.

Each bin and dimension has a weight, which grows while its overload persists. Eligibility and group limits always hold.
"""

import numpy as np
from numpy.typing import NDArray

from slaplan.core.arrays import Bools, Ints
from slaplan.core.budget import Budget
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.problem import PackingProblem
from slaplan.problems.placement.primitives import NO_GROUP

MAX_MOVE_ELEMENTS = 40_000  # sources times partners times dimensions, in one step
SAMPLED_MOVE_ELEMENTS = 4000  # likewise, if there are more than that
MIN_TARGET_COUNT = 3
FULL_BIN_PRIORITY = 0.5  # as a target; a bin that can take all the overload has 1 more
MAX_SOURCE_COUNT = 12
MAX_TABU_STEPS = 6
WEIGHT_INCREMENT = 0.3
WEIGHT_DECAY = 0.9  # of the part above 1, in each period
DECAY_PERIOD = 50  # steps
MIN_ALIGNED_SIZES = 8.0  # In a bin with less free capacity, in mean sizes, its amount counts more than its shape.
EXACT_FLOAT32 = 2**22


class OverloadSearch:
    """An assignment that may exceed capacities. Item i < bins is an empty item in bin i, so a shift is a swap."""

    def __init__(self, problem: PackingProblem, offering: Ints, random: np.random.Generator) -> None:
        self.problem = problem
        self.offering = offering.copy()
        self._random = random
        bin_count = len(offering)
        self._item_class = np.append(np.full(bin_count, -1), np.repeat(np.arange(problem.class_count), problem.count))
        self._bin = np.append(np.arange(bin_count), np.full(problem.item_count, -1))
        self._dtype: type[np.floating] = np.float32 if problem.capacity.max() < EXACT_FLOAT32 else np.float64
        # The class -1 of the empty items refers to the appended entries.
        size = np.vstack([problem.size, np.zeros_like(problem.size[0])])
        # (dimensions, items)
        self._size: NDArray[np.floating] = np.ascontiguousarray(size[self._item_class].T, self._dtype)
        self._fits = np.column_stack([problem.fits, np.ones(problem.offering_count, dtype=bool)])
        self._is_restricted = not problem.is_eligible[offering].all()
        self._groups = np.vstack([problem.groups, np.full(problem.groups.shape[1], NO_GROUP)])[self._item_class]
        group_limit = np.append(problem.group_limit, problem.item_count + 1).astype(np.int32)
        self._group_slack = np.tile(group_limit, (bin_count, 1))  # (bins, groups + 1)
        # (dimensions, bins) The load less the capacity.
        self._excess: NDArray[np.floating] = np.ascontiguousarray(-problem.capacity[offering].T, self._dtype)
        mean_size = (problem.count @ problem.size.astype(float) / problem.item_count).clip(1e-9)
        self._scale = (1 / mean_size[:, None]).astype(self._dtype)
        self._weight = np.ones_like(self._excess)
        self._tabu_until = np.zeros(len(self._bin), dtype=np.int64)
        self.step_count = 0

    def assign_items(self, bin_index: Ints, item_class: Ints) -> bool:
        """Put the given items in their bins and the others where they add the least overload. False if none may."""
        order = np.argsort(item_class, kind="stable")
        classes = item_class[order]
        first_item = len(self.offering) + np.cumsum(self.problem.count) - self.problem.count
        items = first_item[classes] + np.arange(len(classes)) - np.searchsorted(classes, classes)
        self._bin[items] = bin_index[order]
        np.add.at(self._excess.T, bin_index[order], self._size.T[items])
        np.subtract.at(self._group_slack, (bin_index[order, None], self._groups[items]), 1)
        self._group_slack[:, NO_GROUP] = np.iinfo(np.int32).max // 2
        missing = np.flatnonzero(self._bin < 0)
        # Items that few bins may take come first, and then large ones.
        bin_count = np.bincount(self.offering, minlength=self.problem.offering_count)
        host_count = (bin_count @ self.problem.is_eligible)[self._item_class[missing]]
        priority = (self._size[:, missing] * self._scale).sum(axis=0) / host_count.clip(1) ** 2
        for item in missing[np.argsort(-priority, kind="stable")].tolist():
            size = self._size[:, item]
            weight = self._scale[:, 0]
            increase = weight @ np.minimum(np.maximum(self._excess + size[:, None], 0), size[:, None])
            # Among the bins without overload, the one whose free capacity is most aligned with the item wins.
            free = np.maximum(-self._excess, 0) * self._scale
            alignment = (size * weight) @ free / (np.sqrt((free * free).sum(axis=0)) + MIN_ALIGNED_SIZES)
            score = np.where(increase > 0, increase, -alignment)
            if self._is_restricted:
                score[~self._fits[self.offering, self._item_class[item]]] = np.inf
            if self.problem.has_groups:
                score[(self._group_slack[:, self._groups[item]] <= 0).any(axis=1)] = np.inf
            best = int(score.argmin())
            if np.isinf(score[best]):
                return False
            self._add_item(item, best)
        return True

    def get_bins(self) -> Bins:
        """Return the current assignment."""
        first = len(self.offering)
        return Bins.from_items(self.offering, self._bin[first:], self._item_class[first:])

    def compute_overload(self) -> float:
        """Return the total overload, in mean sizes."""
        return float((self._excess.clip(0) * self._scale).sum())

    def run_steps(self, step_count: int, budget: Budget) -> bool:
        """Search for up to `step_count` steps, and return whether no bin is overloaded."""
        for draw, tenure in self._random.random((step_count, 2)).tolist():
            overloaded = (self._excess.max(axis=0) > 0).nonzero()[0]
            if not len(overloaded) or budget.expired:
                break
            self.step_count += 1
            self._improve_bin(int(overloaded[int(draw * len(overloaded))]), 1 + int(tenure * MAX_TABU_STEPS))
            if self.step_count % DECAY_PERIOD == 0:
                self._weight = 1 + (self._weight - 1) * self._dtype(WEIGHT_DECAY)
        return not (self._excess > 0).any()

    def upgrade_bins(self, max_cost: float) -> None:
        """Give overloaded bins the offerings that reduce their overload most, within the quotas and `max_cost`."""
        problem = self.problem
        for index in self._random.permutation(np.flatnonzero(self._excess.max(axis=0) > 0))[:MAX_SOURCE_COUNT]:
            others = np.delete(self.offering, index)
            is_allowed = problem.is_allowed_beside(others)
            is_allowed &= problem.cost <= max_cost - problem.cost[others].sum()
            is_allowed &= self._fits[:, self._item_class[self._bin == index]].all(axis=1)
            excess = self._excess[:, index] + problem.capacity[self.offering[index]] - problem.capacity
            overload = np.where(is_allowed, excess.clip(0) @ self._scale[:, 0], np.inf)
            best = overload.argmin()
            if is_allowed[best] and overload[best] < self._excess[:, index].clip(0) @ self._scale[:, 0]:
                self.offering[index] = best
                self._excess[:, index] = excess[best]
                self._is_restricted |= not problem.is_eligible[best].all()

    def _improve_bin(self, source: int, tenure: int) -> None:
        """Apply the best swap between an item of `source` and an item of another bin, or raise the bin's weights."""
        items = (self._bin == source).nonzero()[0][1:]
        if len(items) > MAX_SOURCE_COUNT:
            items = self._random.permutation(items)[:MAX_SOURCE_COUNT]
        partners = self._select_partners(source, len(items))
        target = self._bin[partners]
        weight = self._weight * self._scale
        target_weight = weight.take(target, axis=1)
        target_excess = self._excess.take(target, axis=1)
        source_excess = self._excess[:, source]
        change = self._size[:, items, None] - self._size[:, None, partners]  # (dimensions, items, partners)
        penalty = np.maximum(change + target_excess[:, None], 0)
        penalty *= target_weight[:, None]
        np.subtract(source_excess[:, None, None], change, out=change)
        np.maximum(change, 0, out=change)
        change *= weight[:, source, None, None]
        penalty += change
        delta = penalty.sum(axis=0)
        is_excluded = (target == source) | (self._tabu_until[partners] > self.step_count)
        delta -= np.where(is_excluded, -np.inf, (np.maximum(target_excess, 0) * target_weight).sum(axis=0))
        is_forbidden = self._item_class[items, None] == self._item_class[partners]
        if self._is_restricted or self.problem.has_groups:
            is_forbidden |= self._is_forbidden(items, source, partners, target)
        delta[is_forbidden] = np.inf
        row, column = divmod(int(delta.argmin()), len(target))
        gain = np.maximum(source_excess, 0) @ weight[:, source] - delta[row, column]
        if gain <= 1e-6:
            self._weight[:, source] += WEIGHT_INCREMENT * (source_excess > 0)
        if gain >= -1e-6:
            partner = column if isinstance(partners, slice) else int(partners[column])
            self._swap_items(int(items[row]), partner)
            self._tabu_until[items[row]] = self.step_count + tenure + 1

    def _select_partners(self, source: int, source_count: int) -> Ints | slice:
        """Return all items if they are few, and otherwise those of random bins, most of which have free capacity."""
        element_count = source_count * len(self._size) * len(self._bin)
        if element_count <= MAX_MOVE_ELEMENTS:
            return slice(None)
        bin_count = len(self.offering)
        selected_count = min(max(bin_count * SAMPLED_MOVE_ELEMENTS // element_count, MIN_TARGET_COUNT), bin_count - 1)
        overload = np.maximum(self._excess[:, source, None], 0)
        relief = (np.minimum(np.maximum(-self._excess, 0), overload) * self._scale).sum(axis=0)
        priority = (relief / (overload * self._scale).sum() + FULL_BIN_PRIORITY) * self._random.random(bin_count)
        is_selected = np.zeros(bin_count, dtype=bool)
        is_selected[np.argpartition(-priority, selected_count)[: selected_count + 1]] = True
        return is_selected.take(self._bin).nonzero()[0]

    def _is_forbidden(self, items: Ints, source: int, partners: Ints | slice, target: Ints) -> Bools:
        """Return (items, partners): whether the swap breaks eligibility or a group limit."""
        is_forbidden = np.zeros((len(items), len(target)), dtype=bool)
        if self._is_restricted:
            is_forbidden |= ~self._fits[:, self._item_class[items]].T[:, self.offering[target]]
            is_forbidden |= ~self._fits[self.offering[source], self._item_class[partners]]
        if self.problem.has_groups:
            item_groups = self._groups[items].T[:, :, None]  # (memberships, items, 1)
            partner_groups = self._groups[partners].T[:, None, :]
            for group in item_groups:
                is_full = self._group_slack[:, group[:, 0]].T[:, target] <= 0
                is_forbidden |= is_full & (group != partner_groups).all(axis=0)
            for group in partner_groups:
                is_forbidden |= (self._group_slack[source, group] <= 0) & (group != item_groups).all(axis=0)
        return is_forbidden

    def _swap_items(self, item: int, partner: int) -> None:
        source = int(self._bin[item])
        target = int(self._bin[partner])
        self._remove_item(item, source)
        self._add_item(item, target)
        if partner >= len(self.offering):
            self._remove_item(partner, target)
            self._add_item(partner, source)

    def _add_item(self, item: int, bin_index: int) -> None:
        self._bin[item] = bin_index
        self._excess[:, bin_index] += self._size[:, item]
        if self.problem.has_groups:
            self._group_slack[bin_index, self._groups[item]] -= 1

    def _remove_item(self, item: int, bin_index: int) -> None:
        self._excess[:, bin_index] -= self._size[:, item]
        if self.problem.has_groups:
            self._group_slack[bin_index, self._groups[item]] += 1
