"""The columns of the time-indexed relaxation: each is one lease's offer, allocation to nodes and start."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from slaplan.core.arrays import Floats, Ints, concatenate_ranges
from slaplan.formulations.leases.grid import Grid, GridLease, Offer

MAX_ALLOCATIONS = 10_000
MAX_COLUMNS = 150_000  # beyond the one column that every allocation has
MAX_POINTS = 2_000

Allocation = tuple[Offer, dict[int, int]]  # an offer, with its number of machines on each node


@dataclass(frozen=True)
class Columns:
    """The columns, sorted by lease. Capacity is constrained only at the sample `points`.

    Of the starts between two consecutive points, the earliest covers the fewest points and costs the least. It is
    therefore the only one that needs a column, and every schedule maps to columns that fit and cost no more.
    """

    points: Ints  # (points,) in ticks, evenly spaced
    points_per_duration: float  # of the mean lease
    allocations: list[Allocation]
    allocation: Ints  # (columns,) indices into `allocations`
    lease: Ints  # (columns,) indices into `Grid.leases`
    cost: Floats  # (columns,)
    first_point: Ints  # (columns,) the index of the first point at or after the start
    end_point: Ints  # (columns,) the index of the first point at or after the end


def enumerate_allocations(grid: Grid) -> list[tuple[int, Allocation]]:
    """Return each allocation with its lease's index, or an empty list if there are more than `MAX_ALLOCATIONS`."""
    iterator = (
        (index, allocation)
        for index, lease in enumerate(grid.leases)
        for allocation in _iterate_allocations(grid, lease)
    )
    allocations = list(islice(iterator, MAX_ALLOCATIONS + 1))
    return allocations if len(allocations) <= MAX_ALLOCATIONS else []


def _iterate_allocations(grid: Grid, lease: GridLease) -> Iterator[Allocation]:
    for offer in lease.offers:
        limits_by_site: dict[int, list[tuple[int, int]]] = {}
        for node in sorted(offer.nodes):
            limit = min(grid.slots[node], grid.memory[node] // offer.memory) if offer.memory else grid.slots[node]
            limits_by_site.setdefault(grid.site[node], []).append((node, limit))
        for limits in limits_by_site.values():
            for machines in _iterate_partitions(offer.machines, limits):
                yield offer, machines


def _iterate_partitions(machine_count: int, limits: list[tuple[int, int]]) -> Iterator[dict[int, int]]:
    """Yield each distribution of `machine_count` machines over the (node, maximum machine count) pairs `limits`."""
    stack: list[tuple[int, int, int, dict[int, int]]] = [(0, machine_count, sum(limit for _, limit in limits), {})]
    while stack:
        index, remaining, capacity, machines = stack.pop()
        if not remaining:
            yield machines
        elif remaining <= capacity:
            node, limit = limits[index]
            for count in range(max(0, remaining - capacity + limit), min(limit, remaining) + 1):
                extended = machines | {node: count} if count else machines
                stack.append((index + 1, remaining - count, capacity - limit, extended))


def build_columns(grid: Grid, allocations: list[tuple[int, Allocation]], resolution: float) -> Columns:
    """Return the columns that cost less than a refusal, with up to `resolution` points in a mean duration."""
    lease = np.array([index for index, _ in allocations])
    times = [(item.arrival, item.latest_on_time_start, item.latest_start, item.duration) for item in grid.leases]
    arrival, on_time, latest, duration = np.array(times)[lease].T
    payment, penalty_wait = np.array([(item.payment, item.penalty_wait) for item in grid.leases])[lease].T
    offer_cost = np.array([offer.cost for _, (offer, _) in allocations])
    latest = np.where(offer_cost + penalty_wait < payment, latest, on_time)

    horizon = (latest + duration).max()
    mean_duration = float(np.mean([item.duration for item in grid.leases]))
    spacing = max(
        mean_duration / resolution,
        (latest - arrival).sum(dtype=float) / MAX_COLUMNS,
        horizon / MAX_POINTS,
    )
    step = int(np.ceil(spacing))
    points = np.arange(arrival.min(), horizon, step)
    first_point = np.searchsorted(points, arrival)
    allocation, point = concatenate_ranges(first_point, np.searchsorted(points, latest) - first_point + 1)
    start = np.maximum(arrival[allocation], points[0] + (point - 1) * step + 1)
    cost = offer_cost[allocation] + np.where(start > on_time[allocation], penalty_wait[allocation], 0.0)
    end_point = np.searchsorted(points, start + duration[allocation])
    return Columns(
        points,
        mean_duration / step,
        [item for _, item in allocations],
        allocation,
        lease[allocation],
        cost,
        point,
        end_point,
    )
