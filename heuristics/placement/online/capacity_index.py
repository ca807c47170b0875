"""Indexes of the running VMs of one type by their free capacity, for best-fit queries."""

from array import array
from collections.abc import Iterator
from itertools import chain
from typing import TypeAlias

import numpy as np
from sortedcontainers import SortedList

from slaplan.core.arrays import Floats, safe_divide
from slaplan.heuristics.placement.online.request import Size

INITIAL_COLUMN_COUNT = 16


class ScalarCapacityIndex:
    """For one resource: sorted buckets of VMs with equal free capacity, so that a query takes logarithmic time."""

    def __init__(self) -> None:
        self._sorted_keys = SortedList()
        self._buckets: dict[Size, list[int]] = {}
        self._bucket_position = array("i")  # by VM

    def add_vm(self, vm: int, free: Size) -> None:
        """Insert `vm` with the free capacity `free`."""
        bucket = self._buckets.get(free)
        if bucket is None:
            bucket = []
            self._buckets[free] = bucket
            self._sorted_keys.add(free)
        if vm >= len(self._bucket_position):
            self._bucket_position.extend([0] * (vm + 1))
        self._bucket_position[vm] = len(bucket)
        bucket.append(vm)

    def remove_vm(self, vm: int, free: Size) -> None:
        """Remove `vm`, whose free capacity is `free`."""
        bucket = self._buckets[free]
        last_vm = bucket.pop()
        if last_vm != vm:
            position = self._bucket_position[vm]
            self._bucket_position[last_vm] = position
            bucket[position] = last_vm
        elif not bucket:
            del self._buckets[free]
            self._sorted_keys.remove(free)

    def update_vm(self, vm: int, old_free: Size, new_free: Size) -> None:
        """Change the free capacity of `vm`."""
        self.remove_vm(vm, old_free)
        self.add_vm(vm, new_free)

    def find_vms(self, size: Size) -> Iterator[int]:
        """Iterate over the VMs with a free capacity of at least `size`, in ascending order of free capacity."""
        if not self._buckets:
            return iter(())
        return chain.from_iterable(map(reversed, map(self._buckets.__getitem__, self._sorted_keys.irange(size))))


class VectorCapacityIndex:
    """For several resources: a matrix of free capacities that each query scans."""

    def __init__(self, capacity: Floats) -> None:
        self._weight = safe_divide(1.0, capacity)
        self._free = np.empty((len(capacity), INITIAL_COLUMN_COUNT))  # (resources, columns)
        self._vms: list[int] = []  # by column
        self._column: dict[int, int] = {}  # by VM

    def add_vm(self, vm: int, free: Size) -> None:
        """Insert `vm` with the free capacity `free`."""
        if len(self._vms) == self._free.shape[1]:
            self._free = np.hstack([self._free, self._free])
        self._column[vm] = len(self._vms)
        self._free[:, len(self._vms)] = free
        self._vms.append(vm)

    def remove_vm(self, vm: int, free: Size) -> None:
        """Remove `vm`."""
        column = self._column.pop(vm)
        last_vm = self._vms.pop()
        if last_vm != vm:
            self._vms[column] = last_vm
            self._column[last_vm] = column
            self._free[:, column] = self._free[:, len(self._vms)]

    def update_vm(self, vm: int, old_free: Size, new_free: Size) -> None:
        """Change the free capacity of `vm`."""
        self._free[:, self._column[vm]] = new_free

    def find_vms(self, size: Size) -> Iterator[int]:
        """Iterate over the VMs with a free capacity of at least `size`, in ascending sum of free fractions."""
        if not self._vms:
            return
        free = self._free[:, : len(self._vms)]
        columns = np.logical_and.reduce(free >= np.asarray(size)[:, None]).nonzero()[0]
        if len(columns):
            free_fraction = self._weight @ free[:, columns]
            best = free_fraction.argmin()
            yield self._vms[columns[best]]  # Most callers stop here, which saves the sort.
            order = free_fraction.argsort()
            yield from map(self._vms.__getitem__, columns[order[order != best]].tolist())


CapacityIndex: TypeAlias = ScalarCapacityIndex | VectorCapacityIndex


def create_capacity_index(capacity: Size) -> CapacityIndex:
    """Return an empty index for VMs of `capacity`."""
    return VectorCapacityIndex(capacity) if isinstance(capacity, np.ndarray) else ScalarCapacityIndex()
