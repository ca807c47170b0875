"""The states of a VM from which the flow network is built, as a structure of arrays."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from slaplan.core.arrays import Bools, Ints

BOOTED = -1  # the launch instant of a VM whose boot no longer affects any cost
WORD_BITS = 64

BitSets = NDArray[np.uint64]  # (sets, words)


def is_bit_set(bit_sets: BitSets, bit: int) -> Bools:
    """Return whether each of `bit_sets` contains `bit`."""
    return bit_sets[:, bit // WORD_BITS] & np.uint64(1 << (bit % WORD_BITS)) != 0


@dataclass
class VmStates:
    """States of one VM at one point of the network's construction. Each array has one row for each state."""

    node: Ints
    key: Ints  # a sum of 64-bit hashes, equal for equivalent states
    occupancy: BitSets  # the tenants on the VM, in one representative of the equivalent states
    load: Ints  # (states, resources)
    type: Ints
    launch: Ints  # the index of an instant, or BOOTED
    label: Ints  # of the pending arc from `node`

    @classmethod
    def concatenate(cls, parts: list["VmStates"]) -> "VmStates":
        """Return the states of all `parts`, in order."""
        columns = zip(*(part._list_arrays() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def is_empty(self) -> Bools:
        """Whether the VM has no tenant."""
        return ~np.asarray(self.occupancy.any(axis=1))

    def take(self, indices: Ints) -> "VmStates":
        """Return a copy of the states at `indices`."""
        return VmStates(*(array.take(indices, axis=0) for array in self._list_arrays()))

    def select(self, is_selected: Bools) -> "VmStates":
        """Return a copy of the selected states."""
        return self.take(np.flatnonzero(is_selected))

    def has_tenant(self, bit: int) -> Bools:
        """Return whether the tenant with the occupancy bit `bit` is on the VM."""
        return is_bit_set(self.occupancy, bit)

    def toggle_tenant(self, bit: int, indices: Ints | slice = slice(None)) -> None:
        """Flip the occupancy bit `bit` in the states at `indices`."""
        self.occupancy[indices, bit // WORD_BITS] ^= np.uint64(1 << (bit % WORD_BITS))

    def _list_arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]
