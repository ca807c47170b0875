"""Bins for contract vectors, their cost, and a greedy construction."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.problems.placement.contract_vectors import ContractVectors

MAX_OPEN_BINS = 50  # The construction tries only the newest bins.
NEW_BIN_SURCHARGE = 1e-9  # relative; it breaks ties in favour of an existing bin


@dataclass(frozen=True)
class Bins:
    """VMs, each of which may host the items that lie within its lifetime. The arrays have the same shape."""

    type: Ints
    start: Floats  # ticks
    end: Floats

    def __len__(self) -> int:
        """Return the length of the first axis."""
        return len(self.type)

    def take(self, indices: Ints | Bools | int) -> "Bins":
        """Return the bins at `indices` of the first axis."""
        return Bins(self.type[indices], self.start[indices], self.end[indices])

    def concatenate(self, other: "Bins") -> "Bins":
        """Return these bins followed by those of `other`."""
        return Bins(
            np.append(self.type, other.type), np.append(self.start, other.start), np.append(self.end, other.end)
        )

    def compute_costs(self, vectors: ContractVectors) -> Floats:
        """Return the cost of each bin."""
        return vectors.price_per_tick[self.type] * (self.end - self.start) + vectors.launch_cost[self.type]

    def get_allowed_mask(self, vectors: ContractVectors, items: Ints | slice = slice(None)) -> Bools:
        """Return (items, ...) whether each of `items` fits each bin's type and lies within its lifetime."""
        is_inside = np.greater_equal.outer(vectors.start[items], self.start)
        is_inside &= np.less_equal.outer(vectors.end[items], self.end)
        return is_inside & vectors.fits[items][:, self.type]


def fit_bins(vectors: ContractVectors, bin_index: Ints) -> tuple[Bins, Ints]:
    """Return the cheapest bins for a feasible partition of the items, and each item's index among those bins."""
    order = np.argsort(bin_index, kind="stable")
    _, offsets, sorted_index = np.unique(bin_index[order], return_index=True, return_inverse=True)
    start = np.minimum.reduceat(vectors.start[order], offsets)
    end = np.maximum.reduceat(vectors.end[order], offsets)
    peaks = vectors.compute_peaks(np.add.reduceat(vectors.size[order], offsets))
    is_feasible = np.logical_and.reduceat(vectors.fits[order], offsets) & (peaks[:, None] <= vectors.capacity).all(
        axis=2
    )
    costs = np.where(is_feasible, np.outer(end - start, vectors.price_per_tick) + vectors.launch_cost, np.inf)
    return Bins(costs.argmin(axis=1), start, end), sorted_index[np.argsort(order)]


def construct_packing(vectors: ContractVectors, budget: Budget) -> Ints:
    """Return each item's bin after greedy insertion, longest and largest first. Every item must fit some type.

    A bin is charged only for the fraction of a VM that it fills, so that bins grow to the large types, on which the
    peaks of many items offset each other.
    """
    capacity = vectors.capacity.clip(1e-200)

    def compute_prorated_costs(peaks: Floats, fits: Bools, duration: Floats) -> Floats:
        fill = (peaks[:, None] / capacity)[:, :, : vectors.resource_count].max(axis=2).clip(max=1)
        costs = np.outer(duration, vectors.price_per_tick) * fill + vectors.launch_cost
        return np.where(fits & (peaks[:, None] <= capacity).all(axis=2), costs, np.inf).min(axis=1)

    duration = vectors.end - vectors.start
    dedicated_cost = compute_prorated_costs(vectors.compute_peaks(vectors.size), vectors.fits, duration)
    bin_index = np.empty(len(vectors), dtype=np.int64)
    load = np.zeros(vectors.size.shape)
    fits = np.ones(vectors.fits.shape, dtype=bool)
    start = np.full(len(vectors), np.inf)
    end = np.full(len(vectors), -np.inf)
    cost = np.zeros(len(vectors))
    bin_count = 0
    for item in np.lexsort((-dedicated_cost, -duration)):
        budget.check()
        candidates = slice(max(bin_count - MAX_OPEN_BINS, 0), bin_count + 1)  # The last candidate is an empty bin.
        new_start = np.minimum(start[candidates], vectors.start[item])
        new_end = np.maximum(end[candidates], vectors.end[item])
        peaks = vectors.compute_peaks(load[candidates] + vectors.size[item])
        new_cost = compute_prorated_costs(peaks, fits[candidates] & vectors.fits[item], new_end - new_start)
        increase = new_cost - cost[candidates]
        increase[-1] *= 1 + NEW_BIN_SURCHARGE
        best = int(increase.argmin())
        target = candidates.start + best
        bin_index[item] = target
        load[target] += vectors.size[item]
        fits[target] &= vectors.fits[item]
        start[target] = new_start[best]
        end[target] = new_end[best]
        cost[target] = new_cost[best]
        bin_count = max(bin_count, target + 1)
    return bin_index
