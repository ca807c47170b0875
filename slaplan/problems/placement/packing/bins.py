"""A list of bins with their contents, which serves both as a packing and as the columns of a linear program."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from slaplan.core.arrays import Floats, Ints

PADDING = -1  # in place of a class in a matrix of items


@dataclass(frozen=True, eq=False)
class Bins:
    """Non-empty bins. The items are sorted by bin and then by class, and each copy of a class is one item."""

    offering: Ints  # (bins,)
    bin_index: Ints  # (items,)
    item_class: Ints  # (items,)

    @classmethod
    def from_items(cls, offering: Ints, bin_index: Ints, item_class: Ints) -> "Bins":
        """Sort the items, and remove the bins that have none."""
        is_used = np.bincount(bin_index, minlength=len(offering)) > 0
        order = np.argsort(bin_index * (item_class.max(initial=0) + 1) + item_class, kind="stable")
        return cls(offering[is_used], (np.cumsum(is_used) - 1)[bin_index[order]], item_class[order])

    @classmethod
    def from_matrix(cls, offering: Ints, classes: Ints) -> "Bins":
        """Read `classes`, (bins, positions), whose unused positions hold PADDING."""
        bin_index, position = np.nonzero(classes != PADDING)
        return cls.from_items(offering, bin_index, classes[bin_index, position])

    @classmethod
    def from_lists(cls, offering: Sequence[int], contents: Sequence[Sequence[int]]) -> "Bins":
        """Read a list of classes for each bin."""
        bin_index = np.repeat(np.arange(len(contents)), np.fromiter(map(len, contents), np.int64))
        item_class = np.fromiter(chain.from_iterable(contents), np.int64)
        return cls.from_items(np.array(offering, dtype=np.int64), bin_index, item_class)

    @classmethod
    def concatenate(cls, parts: Sequence["Bins"]) -> "Bins":
        """Return the bins of all `parts`, in order."""
        if not parts:
            return cls.from_lists([], [])
        offsets = np.cumsum([0, *map(len, parts)])
        return cls(
            np.concatenate([part.offering for part in parts]),
            np.concatenate([part.bin_index + offset for part, offset in zip(parts, offsets, strict=False)]),
            np.concatenate([part.item_class for part in parts]),
        )

    def __len__(self) -> int:
        """Return the number of bins."""
        return len(self.offering)

    @cached_property
    def offsets(self) -> Ints:
        """(bins + 1,) Bin i has the items from `offsets[i]` up to `offsets[i + 1]`."""
        return np.searchsorted(self.bin_index, np.arange(len(self) + 1))

    @cached_property
    def copy_index(self) -> Ints:
        """(items,) The number of earlier items of the same class in the same bin."""
        index = np.arange(len(self.item_class))
        is_first = np.ones(len(index), dtype=bool)
        is_first[1:] = (self.item_class[1:] != self.item_class[:-1]) | (self.bin_index[1:] != self.bin_index[:-1])
        return index - np.maximum.accumulate(np.where(is_first, index, 0))

    def take(self, indices: Ints) -> "Bins":
        """Return the bins at `indices`, which may repeat."""
        length = np.diff(self.offsets)[indices]
        bin_index = np.repeat(np.arange(len(indices)), length)
        item = np.arange(len(bin_index)) + (self.offsets[indices] - np.cumsum(length) + length)[bin_index]
        return Bins(self.offering[indices], bin_index, self.item_class[item])

    def sum_by_bin(self, class_values: Floats) -> Floats:
        """Return each bin's sum of the (classes,) `class_values`."""
        return np.bincount(self.bin_index, class_values[self.item_class], len(self)).astype(float)

    def compute_load(self, size: Ints) -> Ints:
        """Return the (bins, dimensions) loads for the (classes, dimensions) `size`."""
        return np.add.reduceat(size[self.item_class], self.offsets[:-1], axis=0)

    def count_classes(self, class_count: int) -> Ints:
        """Return the number of items of each class."""
        return np.bincount(self.item_class, minlength=class_count)

    def limit_copies(self, max_count: Ints) -> "Bins":
        """Return the bins with at most `max_count`, (classes,), items of a class in each."""
        is_kept = self.copy_index < max_count[self.item_class]
        return Bins.from_items(self.offering, self.bin_index[is_kept], self.item_class[is_kept])

    def remove_surplus(self, count: Ints) -> "Bins":
        """Return the bins with only the first `count`, (classes,), items of each class."""
        order = np.argsort(self.item_class, kind="stable")
        item_class = self.item_class[order]
        is_kept = np.arange(len(order)) - np.searchsorted(item_class, item_class) < count[item_class]
        return Bins.from_items(self.offering, self.bin_index[order[is_kept]], item_class[is_kept])

    def map_classes(self, classes: Ints) -> "Bins":
        """Return the bins with class i renamed to `classes[i]`."""
        return Bins.from_items(self.offering, self.bin_index, classes[self.item_class])

    def map_offerings(self, offerings: Ints) -> "Bins":
        """Return the bins with offering i renamed to `offerings[i]`."""
        return Bins(offerings[self.offering], self.bin_index, self.item_class)

    def assign_items(self, item_class: Ints) -> Ints:
        """Return a bin for each entry of `item_class`, which is a permutation of the bins' items."""
        bin_index = np.empty(len(item_class), dtype=np.int64)
        bin_index[np.argsort(item_class, kind="stable")] = self.bin_index[np.argsort(self.item_class, kind="stable")]
        return bin_index

    def list_entries(self) -> tuple[Ints, Ints, Ints]:
        """Return the bin, the class and the number of copies for each class that occurs in a bin."""
        first = np.flatnonzero(self.copy_index == 0)
        return self.bin_index[first], self.item_class[first], np.diff(first, append=len(self.item_class))

    def list_keys(self) -> list[tuple[int, bytes]]:
        """Return a hashable value for each bin, which is equal for bins with the same offering and contents."""
        data = self.item_class.astype(np.int32).tobytes()
        offsets = (self.offsets * np.dtype(np.int32).itemsize).tolist()
        spans = zip(self.offering.tolist(), offsets, offsets[1:], strict=False)
        return [(offering, data[start:end]) for offering, start, end in spans]
