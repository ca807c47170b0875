"""Heuristic pricing: ruin and recreate on hundreds of schedules at once.

Each array has the schedules on its last axis, so that one NumPy call evaluates every item for every schedule.
"""

import numpy as np
from scipy import sparse

from slaplan.core.arrays import Floats, Ints
from slaplan.heuristics.placement.schedules.columns import Catalogue, Columns, Items

INDEX_BITS = 12  # the low bits of a score, which hold the item's index
MAX_ITEMS = 1 << INDEX_BITS
REMOVAL_PROBABILITIES = (0.1, 0.8)  # the range from which each schedule draws the probability for its items
TYPE_CHANGE_PROBABILITY = 0.3  # of drawing a type, which is taken if it is larger; smaller types are tried at the end
KEPT_LIFETIME_PROBABILITY = 0.5  # that the start stays although its item is removed, and likewise the end
EXTENSION_PROBABILITY = 0.3  # that the start is advanced at no cost, and likewise that the end is delayed
MEAN_EXTENSION = 0.05  # of the lifetime
SHARE_WEIGHTS = (0.5, 1.0)  # An item's score is its gain less a weight from this range times its cost share.
SHARE_NOISE = 0.04  # the standard deviation of that weight between items
FORBIDDEN_GAIN = -1e30
NOISE_COUNT = 1 << 21


class PopulationPricer:
    """Derives new schedules from given ones."""

    def __init__(self, catalogue: Catalogue, rng: np.random.Generator) -> None:
        self.catalogue = catalogue
        self._rng = rng
        self._noise = SHARE_NOISE * rng.standard_normal(NOISE_COUNT, dtype=np.float32)  # reused at random offsets

    def mutate_columns(self, items: Items, parents: Columns, duals: Floats) -> Columns:
        """Return one schedule for each of `parents`, with some items removed and profitable ones inserted greedily.

        There may be up to `MAX_ITEMS` items, and the product of items and parents must be below `NOISE_COUNT`.
        """
        rng = self._rng
        count = len(parents)
        offsets = parents.matrix.indptr[:-1]
        members = parents.matrix.indices
        member_counts = np.diff(parents.matrix.indptr)
        owner = np.repeat(np.arange(count), member_counts)
        is_kept = rng.random(len(members)) > rng.uniform(*REMOVAL_PROBABILITIES, count)[owner]
        is_kept[offsets + rng.integers(member_counts)] = True
        kept = sparse.csr_array((np.ones(is_kept.sum()), (owner[is_kept], members[is_kept])), parents.matrix.shape)
        kept_start = np.minimum.reduceat(items.start[kept.indices], kept.indptr[:-1])
        kept_end = np.maximum.reduceat(items.end[kept.indices], kept.indptr[:-1])
        start = np.where(rng.random(count) < KEPT_LIFETIME_PROBABILITY, parents.start, kept_start)
        end = np.where(rng.random(count) < KEPT_LIFETIME_PROBABILITY, parents.end, kept_end)
        extension = rng.exponential(MEAN_EXTENSION * (end - start), (2, count))
        extension[rng.random((2, count)) > EXTENSION_PROBABILITY] = 0

        profiles = _LoadProfiles(items)
        capacity = self.catalogue.capacity
        other_type = rng.integers(len(capacity), size=count)
        can_change = profiles.get_feasible_types(kept, capacity)[np.arange(count), other_type]
        can_change &= (capacity[other_type] > capacity[parents.type]).any(axis=1)
        vm_type = np.where(can_change & (rng.random(count) < TYPE_CHANGE_PROBABILITY), other_type, parents.type)
        matrix = self._insert_greedily(items, profiles, kept, vm_type, start - extension[0], end + extension[1], duals)
        is_feasible = profiles.get_feasible_types(matrix, capacity)
        is_feasible[np.arange(count), vm_type] = True  # The rounded size of a single item may exceed its capacity.
        return Columns.from_matrix(matrix, is_feasible, items, self.catalogue)

    def _insert_greedily(
        self,
        items: Items,
        profiles: "_LoadProfiles",
        kept: sparse.csr_array,
        vm_type: Ints,
        start: Floats,
        end: Floats,
        duals: Floats,
    ) -> sparse.csr_array:
        """Return `kept` with the best item added to each row until none fits and gains more than its running time."""
        schedule_count, item_count = kept.shape
        index = np.arange(item_count)
        is_linked = np.diff(items.request_index, prepend=-2) == 1
        previous = np.where(is_linked, index - 1, item_count)  # The extra last row of `gain` stands for no item.
        following = np.where(np.roll(is_linked, -1), index + 1, item_count)
        move_cost = np.append(items.move_cost, 0)
        gain = np.zeros((item_count + 1, schedule_count), dtype=np.float32)
        gain[:-1] = (
            np.where(items.fits, (duals - items.move_cost)[:, None], FORBIDDEN_GAIN).astype(np.float32).take(vm_type, 1)
        )

        def update_gains(added: Ints, schedules: Ints) -> None:
            gain[following[added], schedules] += move_cost[following[added]]
            gain[previous[added], schedules] += move_cost[added]
            gain[added, schedules] = FORBIDDEN_GAIN

        owners = [np.repeat(np.arange(schedule_count), np.diff(kept.indptr))]
        members = [kept.indices]
        update_gains(members[0], owners[0])
        noise_offset = self._rng.integers(NOISE_COUNT - item_count * schedule_count)
        bias = self._noise[noise_offset:][: item_count * schedule_count].reshape(item_count, schedule_count)
        bias = bias + self._rng.uniform(*SHARE_WEIGHTS, schedule_count).astype(np.float32)
        bias *= -items.cost_share.astype(np.float32)[:, None]
        bias -= bias.min()  # The bits of positive floats sort as their values do.
        free = (self.catalogue.capacity[vm_type, None] - profiles.compute_loads(kept)).transpose(1, 2, 0).copy()
        item_start, item_end, start, end, price = (
            array.astype(np.float32)
            for array in (items.start, items.end, start, end, self.catalogue.price_per_tick[vm_type])
        )
        active = np.arange(schedule_count)
        while len(active):
            score = np.maximum(item_end[:, None], end)
            score -= np.minimum(item_start[:, None], start)
            score -= end - start
            score *= price
            np.subtract(gain[:-1], score, out=score)
            is_candidate = profiles.get_fit_mask(free) & (score > 0)
            score += bias
            key = score.view(np.int32)
            key &= -MAX_ITEMS
            key |= index.astype(np.int32)[:, None]
            key *= is_candidate
            best_key = key.max(axis=0)
            grown = np.flatnonzero(best_key)
            added = best_key[grown] & (MAX_ITEMS - 1)
            if len(grown) < len(active):
                active = active[grown]
                start = start[grown]
                end = end[grown]
                price = price[grown]
                free = free.take(grown, axis=-1)
                gain = gain.take(grown, axis=-1)
                bias = bias.take(grown, axis=-1)
            free -= profiles.item_load[added].transpose(1, 2, 0)
            start = np.minimum(start, item_start[added])
            end = np.maximum(end, item_end[added])
            update_gains(added, np.arange(len(active)))
            owners.append(active)
            members.append(added)
        coordinates = (np.concatenate(owners), np.concatenate(members))
        return sparse.csr_array((np.ones(len(coordinates[0])), coordinates), kept.shape)


class _LoadProfiles:
    """The items' loads at the instants at which a load can have a maximum: from a start until the next end."""

    def __init__(self, items: Items) -> None:
        self._items = items
        starts = np.unique(items.start)
        instants = starts[np.unique(np.searchsorted(starts, items.end)) - 1]
        first, after = np.searchsorted(instants, [items.start, items.end])
        is_active = (items.start[:, None] <= instants) & (instants < items.end[:, None])
        self.item_load = is_active[:, :, None] * items.size[:, None]  # (items, instants, dimensions)
        # Two entries of a sparse table of range minima cover each item's instants.
        level = np.log2(after - first).astype(int)
        self._level_count = int(level.max()) + 1
        self._left_entry = level * len(instants) + first
        self._right_entry = level * len(instants) + after - (1 << level)

    def compute_loads(self, matrix: sparse.csr_array) -> np.ndarray:
        """Return the (schedules, instants, dimensions) loads of the rows of `matrix`, which must fit some type."""
        loads = matrix.astype(self.item_load.dtype) @ self.item_load.reshape(len(self.item_load), -1)
        return loads.reshape(-1, *self.item_load.shape[1:])

    def get_feasible_types(self, matrix: sparse.csr_array, capacity: np.ndarray) -> np.ndarray:
        """Return (schedules, types) whether the type can host the items in each row of `matrix`."""
        has_capacity = (self.compute_loads(matrix).max(axis=1)[:, None] <= capacity).all(axis=2)
        return has_capacity & (matrix @ ~self._items.fits == 0)

    def get_fit_mask(self, free: np.ndarray) -> np.ndarray:
        """Return (items, schedules) whether the item fits in the (instants, dimensions, schedules) `free` capacity."""
        table = np.empty((self._level_count, *free.shape), dtype=free.dtype)
        table[0] = free
        for level in range(1, self._level_count):
            width = 1 << (level - 1)
            np.minimum(table[level - 1, :-width], table[level - 1, width:], out=table[level, :-width])
        entries = table.reshape(-1, *free.shape[1:])
        min_free = np.minimum(entries[self._left_entry], entries[self._right_entry])
        return (min_free >= self._items.size[:, :, None]).all(axis=1)
