"""Contracts as vectors: a tenant that does not move is one item, with a size for each resource and time slice."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, concatenate_ranges
from slaplan.core.problem import TOLERANCE
from slaplan.problems.placement.bounds import compute_min_launch_costs
from slaplan.problems.placement.group_limits import build_membership_matrix, find_binding_groups

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

MAX_CELLS = 10_000_000  # items × columns, for the resources and likewise for the groups
MAX_SLICES = 2048  # the columns of one resource


@dataclass(frozen=True)
class ContractVectors:
    """The items and bin types of a vector packing problem.

    A dimension is a resource, which has one column for each time slice, or a group, which has a single column.
    A group's column counts its members on a VM regardless of time.
    """

    size: Floats  # (items, columns)
    start: Floats  # (items,) ticks
    end: Floats
    fits: Bools  # (items, types)
    column_offsets: Ints  # (dimensions,) the first column of each dimension; the resources precede the groups
    resource_count: int
    capacity: Floats  # (types, dimensions)
    price_per_tick: Floats  # (types,)
    launch_cost: Floats  # (types,) the lowest cost of a new VM beyond its running time

    def __len__(self) -> int:
        """Return the number of items."""
        return len(self.start)

    @classmethod
    def from_restriction(cls, instance: Instance) -> ContractVectors:
        """Return an item for each of `RequestArrays.contracts`, such that every packing is within the capacities.

        If there are too many slices, adjacent ones share a column, in which an item has its largest size.
        """
        timeline = instance.timeline
        slices_per_column = -(-len(timeline.length) // _compute_max_slices(instance, MAX_CELLS))
        after_column = (timeline.after - 1) // slices_per_column + 1
        groups = find_binding_groups(instance, np.flatnonzero(~instance.request_arrays.continues))
        return cls._from_columns(instance, timeline.first // slices_per_column, after_column, groups)

    @classmethod
    def from_relaxation(cls, instance: Instance, max_cells: int) -> ContractVectors:
        """Return an item for each contract that cannot move, such that every valid plan is within the capacities.

        This holds for the resources. A group's column is valid only for items that are active at a common instant.
        If there are more than `max_cells` sizes, only the slices with the highest load and the first groups remain.
        """
        timeline = instance.timeline
        first_requests = np.flatnonzero(~instance.request_arrays.continues)
        load = timeline.compute_load(np.where(instance.is_movable, 0.0, instance.normalized_size))
        column_count = min(_compute_max_slices(instance, max_cells), len(load))
        periods = np.array_split(np.arange(len(load)), column_count)
        slices = np.array([period[load[period].argmax()] for period in periods])
        groups = find_binding_groups(instance, first_requests)[: max_cells // len(first_requests)]
        first_column, after_column = np.searchsorted(slices, [timeline.first, timeline.after])
        vectors = cls._from_columns(instance, first_column, after_column, groups)
        return vectors.take(np.flatnonzero(~instance.is_movable[first_requests]))

    @classmethod
    def _from_columns(cls, instance: Instance, first_column: Ints, after_column: Ints, groups: Ints) -> ContractVectors:
        """Build the items in which each request occupies the columns from `first_column` up to `after_column`."""
        requests = instance.request_arrays
        first_requests = np.flatnonzero(~requests.continues)
        contract = np.cumsum(~requests.continues) - 1
        resource_count = len(instance.resources)
        column_count = int(after_column.max())
        request, column = concatenate_ranges(first_column, after_column - first_column)
        size = np.zeros((resource_count, len(first_requests) * column_count))
        for resource_size, request_size in zip(size, requests.size.T, strict=True):
            np.maximum.at(resource_size, contract[request] * column_count + column, request_size[request])
        membership = build_membership_matrix(instance, first_requests, groups)
        group_capacity = np.tile(instance.group_limits[groups], (len(instance.types), 1))
        widths = np.repeat([column_count, 1], [resource_count, len(groups)])
        _, start, end = requests.contracts
        return cls(
            size=np.hstack([*size.reshape(resource_count, -1, column_count), membership]),
            start=start,
            end=end,
            fits=np.logical_and.reduceat(instance.fits, first_requests),
            column_offsets=np.cumsum(widths) - widths,
            resource_count=resource_count,
            capacity=np.hstack([instance.usable_capacity, group_capacity]) * (1 + TOLERANCE),
            price_per_tick=instance.price_per_tick,
            launch_cost=compute_min_launch_costs(instance),
        )

    def take(self, indices: Ints) -> ContractVectors:
        """Return the items at `indices`."""
        return replace(
            self, size=self.size[indices], start=self.start[indices], end=self.end[indices], fits=self.fits[indices]
        )

    def expand_to_columns(self, values: Floats) -> Floats:
        """Return the (..., dimensions) `values` repeated for each column of their dimension."""
        return np.repeat(values, np.diff(self.column_offsets, append=self.size.shape[1]), axis=-1)

    def compute_peaks(self, load: Floats) -> Floats:
        """Return the (..., dimensions) maxima of the (..., columns) `load`."""
        return np.maximum.reduceat(load, self.column_offsets, axis=-1)


def _compute_max_slices(instance: Instance, max_cells: int) -> int:
    contract_count = len(instance.request_arrays.contracts[0])
    return int(np.clip(max_cells // (contract_count * len(instance.resources)), 1, MAX_SLICES))
