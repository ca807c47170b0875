"""Packs a window's loads and capacities into the integers that `cost_model` describes."""

import math
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.placement.group_limits import build_membership_matrix, find_binding_groups
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.segments import Segments

UNASSIGNED = -1  # in place of a sequence index


@dataclass(frozen=True)
class PackedLoads:
    """Integers with one field for each time sample and dimension."""

    item_load: list[int]  # by free item
    fixed_load: list[int]  # by sequence: the load of its fixed segments
    capacity: list[int]  # by type, with the guard bits
    guard_bits: int


def pack_loads(
    instance: Instance, segments: Segments, sequence_index: Ints, sequence_count: int, is_free: Bools, item_heads: Ints
) -> PackedLoads:
    """Pack the loads of the free items, which start at the segments `item_heads`, and of the fixed segments."""
    size, capacity = _build_dimensions(instance, segments.request_index, is_free)
    start = segments.start[is_free]
    end = segments.end[is_free]
    overlaps = (segments.start < end.max()) & (segments.end > start.min())
    fixed = np.flatnonzero(~is_free & (sequence_index != UNASSIGNED) & overlaps)
    edges = np.unique(np.concatenate([start, end]))
    times = edges[:-1]
    if len(fixed):
        fixed_load = compute_peak_loads(segments.take(fixed), sequence_index[fixed], sequence_count, size[fixed], edges)
    else:  # A load has its maxima in the intervals from a start to an end.
        times = times[np.isin(times, start) & np.isin(edges[1:], end)]
        fixed_load = np.zeros((sequence_count, len(times), size.shape[1]), dtype=np.int64)
    item_index = np.searchsorted(item_heads, np.flatnonzero(is_free), "right") - 1
    item_load = _compute_loads(item_index, len(item_heads), start, end, size[is_free], times)
    field_bytes = int(capacity.max()).bit_length() // 8 + 1
    guard = np.full((1, len(times), size.shape[1]), 1 << (8 * field_bytes - 1), dtype=np.uint64)
    return PackedLoads(
        item_load=_pack_fields(item_load, field_bytes),
        fixed_load=_pack_fields(fixed_load, field_bytes),
        capacity=_pack_fields(guard + capacity[:, None, :].astype(np.uint64), field_bytes),
        guard_bits=_pack_fields(guard, field_bytes)[0],
    )


def compute_peak_loads(
    segments: Segments, sequence_index: Ints, sequence_count: int, size: Ints, edges: Floats
) -> Ints:
    """Return the highest load of `segments` between consecutive `edges`, as (sequences, intervals, dimensions)."""
    start = segments.start.clip(edges[0], edges[-1])
    end = segments.end.clip(edges[0], edges[-1])
    times = np.unique(np.concatenate([start, end, edges]))
    loads = _compute_loads(sequence_index, sequence_count, start, end, size, times)
    return np.maximum.reduceat(loads, np.searchsorted(times, edges[:-1]), axis=1)


def pack_bit_masks(flags: Bools) -> list[int]:
    """Return one integer for each row of `flags`, whose bit i is the row's column i."""
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(flags, axis=1, bitorder="little")]


def _compute_loads(owner: Ints, owner_count: int, start: Floats, end: Floats, size: Ints, times: Floats) -> Ints:
    """Return (owners, times, dimensions) the total size of each owner's intervals that are active at each time."""
    change = np.zeros((owner_count, len(times) + 1, size.shape[1]), dtype=np.int64)
    np.add.at(change, (owner, np.searchsorted(times, start)), size)
    np.subtract.at(change, (owner, np.searchsorted(times, end)), size)
    return change[:, :-1].cumsum(axis=1)


def _build_dimensions(instance: Instance, request_indices: Ints, is_free: Bools) -> tuple[Ints, Ints]:
    """Return the sizes (segments, dimensions) and capacities (types, dimensions).

    Each group whose limit a free segment could exceed is one more dimension, in which a member has the size 1.
    """
    groups = np.intersect1d(
        instance.request_arrays.groups[request_indices[is_free]], find_binding_groups(instance, request_indices)
    )
    sizes = instance.integer_sizes
    return (
        np.hstack([sizes.size[request_indices], build_membership_matrix(instance, request_indices, groups)]),
        np.hstack([sizes.capacity, np.tile(instance.group_limits[groups], (len(instance.types), 1))]),
    )


def _pack_fields(fields: np.ndarray, field_bytes: int) -> list[int]:
    """Return one integer for each row of `fields`, with `field_bytes` bytes for each of its values."""
    words = fields.reshape(len(fields), math.prod(fields.shape[1:]), 1).astype("<u8")
    return [int.from_bytes(row.tobytes(), "little") for row in words.view(np.uint8)[:, :, :field_bytes]]
