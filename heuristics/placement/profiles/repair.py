"""Packs items into given bins by a weighted local search on an exponential penalty for overloads.

The penalty of a bin is the sum over the columns of exp(steepness × (load - capacity)). Adding or removing an item
multiplies each term by a factor that depends only on the item, so one matrix product evaluates all swaps at once.
"""

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.heuristics.placement.profiles.bins import Bins
from slaplan.problems.placement.contract_vectors import ContractVectors

UNASSIGNED = -1
MAX_EXPONENT = 200.0  # A product of three such factors is still a normal 64-bit float.
STEEPNESS = 20.0  # the exponent of the largest item in each dimension
WEIGHT_STEP = 0.5  # added to the exponent of each overloaded column in a local minimum
MIN_RELATIVE_GAIN = 0.02  # of the penalty; a smaller gain counts as a local minimum
MAX_STALLED_STEPS = 8  # without a new lowest overload


class OverloadRepair:
    """Repairs packings of one set of items into different sets of bins."""

    def __init__(self, vectors: ContractVectors) -> None:
        self.vectors = vectors
        largest_size = vectors.compute_peaks(vectors.size.max(axis=0))
        self._scale = STEEPNESS / np.where(largest_size > 0, largest_size, np.inf)  # (dimensions,)
        self._size = vectors.size * vectors.expand_to_columns(self._scale)
        self._insertion_factor = np.exp(self._size)
        self._removal_factor = 1 / self._insertion_factor

    def pack_items(self, bins: Bins, initial_bin_index: Ints) -> Ints | None:
        """Return each item's bin in a packing without overloads, or None if the search stalls.

        The search starts from `initial_bin_index`, in which items may be UNASSIGNED. Each item needs an allowed bin.
        """
        size = self._size
        is_allowed = bins.get_allowed_mask(self.vectors)
        bin_index = initial_bin_index.copy()
        capacity = self.vectors.expand_to_columns(self.vectors.capacity[bins.type] * self._scale)
        excess = (bin_index == np.arange(len(bins))[:, None]) @ size - capacity  # (bins, columns)
        self._insert_unassigned(bin_index, excess, is_allowed)
        log_weight = np.zeros(excess.shape)
        min_overload = np.inf
        stalled_steps = 0
        while stalled_steps < MAX_STALLED_STEPS:
            overloads = excess.clip(0).sum(axis=1)
            overload = overloads.sum()
            if not overload:
                return bin_index
            stalled_steps = 0 if overload < (1 - MIN_RELATIVE_GAIN) * min_overload else stalled_steps + 1
            min_overload = min(min_overload, overload)
            terms = _compute_terms(excess + log_weight)
            source = int(np.where(overloads > 0, terms.sum(axis=1), 0).argmax())
            gain = self._apply_best_exchange(source, terms, bin_index, excess, is_allowed)
            if gain < MIN_RELATIVE_GAIN * terms[source].sum():
                log_weight[source, excess[source] > 0] += WEIGHT_STEP * (1 + stalled_steps)
        return None

    def _insert_unassigned(self, bin_index: Ints, excess: Floats, is_allowed: Bools) -> None:
        """Insert the unassigned items, largest first, where the penalty grows least."""
        unassigned = np.flatnonzero(bin_index == UNASSIGNED)
        terms = _compute_terms(excess)
        for item in unassigned[np.argsort(-self._size[unassigned].max(axis=1), kind="stable")]:
            target = np.where(is_allowed[item], terms @ (self._insertion_factor[item] - 1), np.inf).argmin()
            bin_index[item] = target
            excess[target] += self._size[item]
            terms[target] = _compute_terms(excess[target])

    def _apply_best_exchange(
        self, source: int, terms: Floats, bin_index: Ints, excess: Floats, is_allowed: Bools
    ) -> float:
        """Apply the best move or swap of an item of the bin `source` if it lowers the penalty, and return the gain."""
        penalty = terms.sum(axis=1)
        members = np.flatnonzero(bin_index == source)
        partners = np.flatnonzero((bin_index != source) & is_allowed[:, source])
        partner_bin = bin_index[partners]
        # The candidates are the swaps with each partner, followed by the moves to each bin.
        target = np.append(partner_bin, np.arange(len(terms)))
        source_terms = terms[source] * self._removal_factor[members]
        target_terms = np.vstack([terms[partner_bin] * self._removal_factor[partners], terms])
        change = self._insertion_factor[members] @ target_terms.T - penalty[target] - penalty[source]
        change[:, : len(partners)] += source_terms @ self._insertion_factor[partners].T
        change[:, len(partners) :] += source_terms.sum(axis=1, keepdims=True)
        change[~is_allowed[members][:, target] | (target == source)] = np.inf
        row, column = divmod(int(change.argmin()), len(target))
        if change[row, column] >= 0:
            return 0.0
        transferred = self._size[members[row]]
        bin_index[members[row]] = target[column]
        if column < len(partners):
            transferred = transferred - self._size[partners[column]]
            bin_index[partners[column]] = source
        excess[source] -= transferred
        excess[target[column]] += transferred
        return -float(change[row, column])


def _compute_terms(exponent: Floats) -> Floats:
    return np.exp(exponent.clip(-MAX_EXPONENT, MAX_EXPONENT))
