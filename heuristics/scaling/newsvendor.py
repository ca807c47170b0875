"""Newsvendor sizing of a stateless service: a VM is worth its rent if it is likely enough to be needed."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.coverage import Coverage
from slaplan.problems.scaling.phases import compute_violation_rate
from slaplan.problems.scaling.pricing import Weights
from slaplan.problems.scaling.timeline import Timeline

SECONDS_PER_HOUR = 3600.0
MAX_OVERLOAD_FACTOR = 1e6  # at a far larger load, rounding hides the differences between sizes
RENT_TOLERANCE = 1e-6  # relative
MIN_THROUGHPUT = 1e-12
MIN_TAIL_PROBABILITY = 1e-9  # keeps a VM that costs nothing from being added for no load


@dataclass(frozen=True, eq=False)
class ResidualDistribution:
    """An empirical distribution with its expected excess over each of its values."""

    values: Floats  # ascending
    excess: Floats

    @classmethod
    def from_sorted(cls, values: Floats) -> "ResidualDistribution":
        """Build the distribution of ascending `values`."""
        tail_counts = np.arange(len(values), 0, -1)
        return cls(values, (values[::-1].cumsum()[::-1] - tail_counts * values) / len(values))

    def get_quantiles(self, tail_probability: Floats) -> Floats:
        """Return the values that are exceeded with at most `tail_probability`."""
        return self.values.take(((1 - tail_probability) * len(self.values)).astype(int), mode="clip")

    def compute_excess(self, threshold: Floats) -> Floats:
        """Return the expectation of `max(value - threshold, 0)`."""
        return np.interp(threshold, self.values, self.excess) + np.maximum(self.values[0] - threshold, 0.0)


class Newsvendor:
    """Chooses among `Cluster.greedy_configurations`. A size is an index into them."""

    def __init__(self, cluster: Cluster, coverage: Coverage | None = None) -> None:
        """Take the `coverage` of the commitments that are already paid for, if any."""
        self.cluster = cluster
        self._weights = Weights(coverage=coverage)
        self.configurations = cluster.greedy_configurations
        self.service = cluster.compute_service(self.configurations)
        self.capacity = np.maximum.accumulate(self.service.throughput)  # (sizes,)
        added_types = np.diff(self.configurations, axis=0).argmax(axis=1)
        # The type, first size, last size and mean throughput of each range of sizes that adds VMs of one type.
        self._ranges: list[tuple[int, int, int, float]] = []
        # The VMs of one range have the same marginal rent, so a range also ends where a commitment is used up.
        marginal_rents = np.diff(self._weights.tabulate_rents(cluster.price[None], self.configurations)[0])
        is_first = np.diff(added_types, prepend=-1) != 0
        if coverage is not None:
            is_first[1:] |= ~np.isclose(marginal_rents[1:], marginal_rents[:-1], rtol=RENT_TOLERANCE, atol=0.0)
        firsts = np.flatnonzero(is_first)
        for vm_type, first, count in zip(
            added_types[firsts], firsts, np.diff(firsts, append=len(is_first)), strict=True
        ):
            throughput = (self.capacity[first + count] - self.capacity[first]) / count
            if throughput > MIN_THROUGHPUT:
                self._ranges.append((int(vm_type), int(first), int(first + count), float(throughput)))

    def compute_break_even_penalty(self) -> float:
        """Return the penalty for one violation at which the least efficient VM pays for itself at full load."""
        prices = [self.cluster.price[vm_type] / throughput for vm_type, _, _, throughput in self._ranges]
        return float(max(prices, default=0.0)) / SECONDS_PER_HOUR or 1.0

    def find_size(self, configuration: Ints) -> int:
        """Return the smallest size with at least the throughput of `configuration`, or else the largest size."""
        throughput = self.cluster.throughput_of(configuration) * (1 - MIN_TAIL_PROBABILITY)
        return min(int(self.capacity.searchsorted(throughput)), len(self.capacity) - 1)

    def select_sizes(
        self, mean: Floats, scale: Floats, distribution: ResidualDistribution, prices: Floats, penalties: Floats
    ) -> Ints:
        """Return the (samples, penalties) sizes with the least expected cost.

        The load is `mean + scale * residual`, both of shape (samples,). `prices` is (samples, types), per hour.
        """
        mean = mean[:, None]
        scale = scale[:, None]
        sizes = np.zeros((len(mean), len(penalties)), dtype=np.int64)
        for vm_type, first, last, throughput in self._ranges:
            rent = prices[:, vm_type, None] / SECONDS_PER_HOUR
            if self._weights.coverage is not None:
                rent = np.diff(self._weights.tabulate_rents(prices, self.configurations[[first, last]])) / (
                    last - first
                )
            tail_probability = np.maximum(rent / (throughput * penalties), MIN_TAIL_PROBABILITY)
            quantile = mean + scale * distribution.get_quantiles(np.minimum(tail_probability, 1.0))
            # The expected cost is convex in the capacity, so its minimum is at one of the sizes around the quantile.
            upper = self.capacity.searchsorted(quantile).clip(first + 1, last)
            served = scale * (
                distribution.compute_excess((self.capacity[upper - 1] - mean) / scale)
                - distribution.compute_excess((self.capacity[upper] - mean) / scale)
            )
            sizes += np.where(tail_probability < 1, upper - (served <= tail_probability * throughput) - first, 0)
        return sizes

    def select_band(self, forecast: Timeline, max_share: float | None, penalty: Floats) -> tuple[int, int]:
        """Return the least size to request and the largest to keep, for a forecast with Student's t errors.

        `penalty` is the (sizes,) cost of a violation. `max_share` limits each segment's expected violation share.
        """
        transition = self.cluster.transition
        lead_seconds = transition.boot_seconds + self.cluster.step
        window = forecast.slice_time(0.0, lead_seconds + transition.shutdown_seconds)
        max_load = MAX_OVERLOAD_FACTOR * self.capacity[-1]
        load = np.minimum(window.load, max_load)[:, None]
        error = None if window.error is None else np.minimum(window.error, max_load)[:, None]
        violations = compute_violation_rate(load, self.service.throughput, self.service.drop, error)
        sizes = (self._weights.tabulate_rents(window.prices, self.configurations) + penalty * violations).argmin(axis=1)
        if max_share is not None:
            allowed = np.maximum(max_share * np.maximum(load, self.capacity[:2].max()), violations.min(axis=1)[:, None])
            sizes = np.maximum(sizes, (violations <= allowed).argmax(axis=1))
        # A VM that is requested now serves only after it has booted, so an earlier peak is no reason to add it.
        is_reachable = (window.edges[1:] > transition.boot_seconds) & (window.edges[:-1] < lead_seconds)
        return int(sizes[is_reachable].max() if is_reachable.any() else sizes[-1]), int(sizes.max())

    def move_into_band(self, current: Ints, size: int, low: int, high: int) -> Ints:
        """Return the configuration after one change from `current`, of size `size`, towards `low` to `high`."""
        target = self.configurations[min(max(size, low), high)]
        following = self.cluster.step_toward(current, target)
        if (following != target).any() and self.find_size(following) < min(size, high):
            # A partial swap of types must not remove VMs whose replacements `max_added` defers.
            return np.maximum(following, current)
        return following
