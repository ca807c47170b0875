"""Fenchel cuts for one node's knapsack, which has two resources and takes at most one item of each lease."""

import highspy
import numpy as np

from slaplan.core.arrays import Floats, Ints

MAX_SCALED_CAPACITY = (16, 128)  # slots and memory; it bounds the size of the dynamic program
MAX_SUPPORT = 20  # the items in the separation LP; lifting gives the others their coefficients
MAX_PACKINGS = 1_500
MIN_VALUE = 1e-4
MIN_VIOLATION = 0.02


class KnapsackSeparator:
    """Separates points from the convex hull of a node's packings.

    Parameters
    ----------
    capacity
        The node's slots and memory.
    """

    def __init__(self, capacity: tuple[int, int]) -> None:
        self._capacity = np.array(capacity)
        self._scaled_capacity = np.minimum(capacity, MAX_SCALED_CAPACITY)
        self._highs = highspy.Highs()
        self._highs.silent()
        self._highs.setOptionValue("presolve", "off")

    def find_cut(self, lease: Ints, size: Ints, value: Floats) -> Floats | None:
        """Return (items,) weights that sum to at most 1 in every packing and to more at `value`, or None.

        `lease` and `value` have the shape (items,), and `size` has the shape (items, 2).
        """
        shares = size / np.maximum(self._capacity, 1)
        load = value @ shares
        scaled_size = size * self._scaled_capacity // np.maximum(self._capacity, 1)  # rounding down keeps each packing
        support = np.argsort(-value * shares.max(axis=1), kind="stable")[:MAX_SUPPORT]
        support = support[value[support] > MIN_VALUE]
        weights = np.zeros(len(value))
        if len(support) > 1:
            support_weights = self._solve_separation_lp(lease[support], scaled_size[support], value[support])
            weights[support[: len(support_weights)]] = support_weights
        if weights @ value > max(1 + MIN_VIOLATION, load.max()):
            return self._lift_weights(lease, scaled_size, value, weights)
        return shares[:, load.argmax()] if load.max() > 1 + MIN_VIOLATION else None

    def _solve_separation_lp(self, lease: Ints, size: Ints, value: Floats) -> Floats:
        """Return the most violated weights for the longest prefix of the items that has about `MAX_PACKINGS`."""
        is_packed = np.zeros((1, len(value)), dtype=bool)  # (packings, items)
        free = self._scaled_capacity[None]  # (packings, 2)
        count = 0
        while count < len(value) and len(free) <= MAX_PACKINGS:
            can_add = (free >= size[count]).all(axis=1) & ~(is_packed @ (lease == lease[count]))
            extended = is_packed[can_add]
            extended[:, count] = True
            is_packed = np.concatenate([is_packed, extended])
            free = np.concatenate([free, free[can_add] - size[count]])
            count += 1
        is_packed = is_packed[:, :count]
        has_lease = is_packed @ (lease[:count, None] == lease[:count])
        can_extend = (free[:, :1] >= size[:count, 0]) & (free[:, 1:] >= size[:count, 1]) & ~has_lease
        is_packed = is_packed[~can_extend.any(axis=1)]
        rows, items = np.nonzero(is_packed)
        row_count = len(is_packed)
        offsets = np.searchsorted(rows, np.arange(row_count))
        highs = self._highs
        highs.clearModel()
        highs.addCols(count, -value[:count], np.zeros(count), np.ones(count), 0, [], [], [])
        ones = np.ones(row_count)
        highs.addRows(row_count, -np.inf * ones, ones, len(items), offsets, items, np.ones(len(items)))
        highs.run()
        return np.array(highs.getSolution().col_value).clip(0)

    def _lift_weights(self, lease: Ints, size: Ints, value: Floats, weights: Floats) -> Floats:
        """Raise each lease's weights in turn as far as the packings allow.

        A table holds the greatest weight that some of the leases can pack into each capacity. The result is divided
        by the greatest weight of any packing, so its validity does not depend on the separation LP's tolerances.
        """
        groups: dict[int, list[tuple[int, int, int]]] = {}
        for item in np.argsort(-value, kind="stable").tolist():
            groups.setdefault(lease.item(item), []).append((item, size.item(item, 0), size.item(item, 1)))
        slot_end, memory_end = (self._scaled_capacity + 1).tolist()

        def extend_table(table: Floats, group: list[tuple[int, int, int]]) -> Floats:
            extended = table.copy()
            for item, slots, memory in group:
                if weights[item]:
                    target = extended[slots:, memory:]
                    np.maximum(target, table[: slot_end - slots, : memory_end - memory] + weights[item], out=target)
            return extended

        earlier = np.zeros((slot_end, memory_end))
        later_tables = [earlier]
        for group in reversed(list(groups.values())[1:]):
            later_tables.append(extend_table(later_tables[-1], group))
        for group, later in zip(groups.values(), reversed(later_tables), strict=True):
            for item, slots, memory in group:
                free = np.s_[: slot_end - slots, : memory_end - memory]
                weight = 1 - (earlier[free] + later[free][::-1, ::-1]).max()
                weights[item] = weight if weight > MIN_VALUE else 0.0
            earlier = extend_table(earlier, group)
        return weights / max(1.0, earlier[-1, -1])
