"""Simulated annealing over fleets: a step replaces a few bins, and is accepted if the items can be repacked."""

import math
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.profiles.bins import Bins, fit_bins
from slaplan.heuristics.placement.profiles.repair import UNASSIGNED, OverloadRepair
from slaplan.problems.placement.contract_vectors import ContractVectors
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES, PLAN_WIDE_LIMITS
from slaplan.problems.placement.primitives import Feature

SUPPORTED_FEATURES = LOCAL_FEATURES & ~Feature.INITIAL_FLEET
RELAXED_FEATURES = PLAN_WIDE_LIMITS

SUBPROBLEM_ITEMS = 120
MIN_SUBPROBLEM_BINS = 3
MAX_SUBPROBLEM_BINS = 8
STEPS_PER_SUBPROBLEM = 12
MAX_DEMAND_INSTANTS = 32
MAX_REPLACED_BINS = 3
DRAWN_CANDIDATES = 600  # replacements in one step
CHECKED_CANDIDATES = 100  # those of them whose capacity is compared with the demand
TOURNAMENT_SIZE = 4  # the candidates of which the one with the most spare capacity is tried
KEPT_TYPE_PROBABILITY = 0.3  # that a new bin has the type of a replaced one
KEPT_TIME_PROBABILITY = 0.7  # that a new bin has the start of a replaced one, and likewise the end
INITIAL_TEMPERATURE = 0.1  # in mean costs of a bin
COOLING_RATIO = 10


@dataclass(frozen=True)
class Packing:
    """Bins, and each item's index among them."""

    bins: Bins
    bin_index: Ints
    cost: float

    @classmethod
    def from_partition(cls, vectors: ContractVectors, bin_index: Ints) -> "Packing":
        """Return the cheapest packing with the feasible partition `bin_index`."""
        bins, bin_index = fit_bins(vectors, bin_index)
        return cls(bins, bin_index, float(bins.compute_costs(vectors).sum()))


class FleetAnnealer:
    """Improves a feasible packing, one subproblem of a few bins with similar lifetimes at a time."""

    def __init__(self, vectors: ContractVectors, bin_index: Ints, seed: int) -> None:
        self.vectors = vectors
        self.current = Packing.from_partition(vectors, bin_index)
        self.best = self.current
        self._rng = np.random.default_rng(seed)

    def anneal_subproblem(self, progress: float, budget: Budget) -> None:
        """Run `STEPS_PER_SUBPROBLEM` steps. `progress` is the fraction of the cooling schedule that has passed."""
        initial = self.current
        is_selected = self._select_bins()
        items = np.flatnonzero(is_selected[initial.bin_index])
        subproblem = _Subproblem(self.vectors.take(items), self._rng)
        packing = Packing.from_partition(subproblem.vectors, initial.bin_index[items])
        other_bins = initial.bins.take(~is_selected)
        other_cost = float(other_bins.compute_costs(self.vectors).sum())
        temperature = INITIAL_TEMPERATURE * packing.cost / len(packing.bins) / COOLING_RATIO**progress
        for _ in range(STEPS_PER_SUBPROBLEM):
            if budget.expired:
                return
            new_packing = subproblem.try_replacement(packing, -temperature * math.log(1 - self._rng.random()))
            if new_packing is None:
                continue
            packing = new_packing
            bin_index = (np.cumsum(~is_selected) - 1)[initial.bin_index]
            bin_index[items] = len(other_bins) + packing.bin_index
            self.current = Packing(other_bins.concatenate(packing.bins), bin_index, other_cost + packing.cost)
            if self.current.cost < self.best.cost * (1 - 1e-12):
                self.best = self.current

    def _select_bins(self) -> Bools:
        """Return the mask of random bins, with a bias towards lifetimes near that of one of them."""
        bins = self.current.bins
        centre = self._rng.integers(len(bins))
        distance = np.abs(bins.start - bins.start[centre]) + np.abs(bins.end - bins.end[centre])
        order = np.argsort((distance + (distance.mean() or 1)) * self._rng.random(len(bins)))
        count = np.searchsorted(np.cumsum(np.bincount(self.current.bin_index)[order]), SUBPROBLEM_ITEMS, "right")
        is_selected = np.zeros(len(bins), dtype=bool)
        is_selected[order[: np.clip(count, MIN_SUBPROBLEM_BINS, MAX_SUBPROBLEM_BINS)]] = True
        return is_selected


class _Subproblem:
    """A set of items, with the capacity that any fleet needs for them."""

    def __init__(self, vectors: ContractVectors, rng: np.random.Generator) -> None:
        self.vectors = vectors
        self._rng = rng
        self._repair = OverloadRepair(vectors)
        self._types = np.flatnonzero(vectors.fits.any(axis=0))
        self._instants = rng.permutation(np.unique(vectors.start))[:MAX_DEMAND_INSTANTS]
        is_active = (vectors.start <= self._instants[:, None]) & (self._instants[:, None] < vectors.end)
        # The bins that run at an instant must hold the items that are active then at all their other times too.
        self._demand = vectors.compute_peaks(is_active @ vectors.size)[:, : vectors.resource_count].clip(1e-100)

    def try_replacement(self, packing: Packing, max_increase: float) -> Packing | None:
        """Return a packing with a few other bins that costs at most `max_increase` more, or None if none is found."""
        bins = packing.bins
        is_kept = self._rng.permutation(len(bins)) > self._rng.integers(MAX_REPLACED_BINS)
        kept = bins.take(is_kept)
        is_evicted = ~is_kept[packing.bin_index]
        candidates = self._draw_candidates(bins.take(~is_kept), is_evicted, max_increase)
        new_bins = self._select_candidate(candidates, kept)
        if new_bins is None:
            return None
        initial_bin_index = np.where(is_evicted, UNASSIGNED, (np.cumsum(is_kept) - 1)[packing.bin_index])
        bin_index = self._repair.pack_items(kept.concatenate(new_bins), initial_bin_index)
        return None if bin_index is None else Packing.from_partition(self.vectors, bin_index)

    def _draw_candidates(self, replaced: Bins, is_evicted: Bools, max_increase: float) -> Bins:
        """Return (candidates, slots) random bins, where an unused slot ends at its start.

        The order is random with a bias towards costly candidates, which are more likely to hold the items.
        """
        rng = self._rng
        vectors = self.vectors
        slot_count = min(len(replaced) + 1, MAX_REPLACED_BINS)
        shape = (DRAWN_CANDIDATES, slot_count)
        template = rng.integers(len(replaced), size=shape)

        def draw_values(old_values: np.ndarray, kept_probability: float, new_values: np.ndarray) -> np.ndarray:
            drawn = new_values[rng.integers(len(new_values), size=shape)]
            return np.where(rng.random(shape) < kept_probability, old_values[template], drawn)

        vm_type = draw_values(replaced.type, KEPT_TYPE_PROBABILITY, self._types)
        start = draw_values(replaced.start, KEPT_TIME_PROBABILITY, vectors.start[is_evicted])
        end = draw_values(replaced.end, KEPT_TIME_PROBABILITY, vectors.end[is_evicted])
        is_used = (np.arange(slot_count) < rng.integers(slot_count + 1, size=(DRAWN_CANDIDATES, 1))) & (start < end)
        candidates = Bins(vm_type, start, np.where(is_used, end, start))
        replaced_cost = replaced.compute_costs(vectors).sum()
        increase = np.where(is_used, candidates.compute_costs(vectors), 0).sum(axis=1) - replaced_cost
        is_unchanged = (np.abs(increase) <= 1e-12 * replaced_cost) & (is_used.sum(axis=1) == len(replaced))
        eligible = np.flatnonzero((increase <= max_increase) & ~is_unchanged)
        order = np.argsort((max_increase - increase[eligible]) * rng.random(len(eligible)))
        return candidates.take(eligible[order[:CHECKED_CANDIDATES]])

    def _select_candidate(self, candidates: Bins, kept: Bins) -> Bins | None:
        """Return the used bins of a candidate that passes the necessary conditions together with `kept`, or None."""
        supply = self._compute_supply(candidates) + self._compute_supply(kept)
        coverage = (supply / self._demand).min(axis=(1, 2))
        displaced_items = np.flatnonzero(~kept.get_allowed_mask(self.vectors).any(axis=1))
        hosts_all_items = candidates.get_allowed_mask(self.vectors, displaced_items).any(axis=2).all(axis=0)
        finalists = np.flatnonzero((coverage >= 1) & hosts_all_items)[:TOURNAMENT_SIZE]
        if not len(finalists):
            return None
        bins = candidates.take(int(finalists[coverage[finalists].argmax()]))
        return bins.take(bins.start < bins.end)

    def _compute_supply(self, bins: Bins) -> Floats:
        """Return (..., instants, resources) the total capacity of the running `bins`, summed over their last axis."""
        instants = self._instants[:, None]
        is_running = (bins.start[..., None, :] <= instants) & (instants < bins.end[..., None, :])
        return is_running @ self.vectors.capacity[bins.type, : self.vectors.resource_count]
