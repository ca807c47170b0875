"""The tiers of a lattice, whose states form a grid, and the running minima along its axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.scaling.blocks import RELAXED, get_reference_prices
from slaplan.problems.scaling.cluster import compute_strides
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.phases import compute_violation_rate, count_vms
from slaplan.problems.scaling.pricing import Weights
from slaplan.problems.scaling.timeline import Timeline

BATCH_CELLS = 8_000  # blocks × states
CHUNK_CELLS = 100_000  # steps or segments × states that are priced at once


@dataclass(frozen=True)
class Sweep:
    """A running minimum along one axis, over the states with a larger count or over those with a smaller one."""

    axis: int
    is_upward: bool
    is_strict: bool = False  # whether the count must change


class GridTier:
    """A grid of states, clipped along each axis at the first count whose rent alone exceeds `max_rent`.

    A clipped state stands for all larger ones. It has no violations, so clipping a path never raises its cost.
    """

    def __init__(
        self, problem: Instance, counts: Ints, shape: tuple[int, ...], weights: Weights, budget: Budget, max_rent: float
    ) -> None:
        """Take the (states, types) `counts`, which ascend along each axis of `shape`."""
        cluster = problem.cluster
        self.problem = problem
        self.weights = weights
        self.budget = budget
        last_index = np.array(shape) - 1
        is_above = (counts @ get_reference_prices(problem) > max_rent) & (
            count_vms(counts) >= cluster.transition.min_nodes
        )
        axes = zip(compute_strides(last_index).tolist(), shape, strict=True)
        caps = np.array([size - max(is_above[::stride][:size].sum(), 1) for stride, size in axes])
        self.is_clipped = caps < last_index  # (axes,)
        self.shape = tuple((caps + 1).tolist())
        self.strides = compute_strides(caps).tolist()
        indices = np.indices(shape).reshape(len(shape), -1).T
        self.state_map = np.minimum(indices, caps) @ compute_strides(caps)
        states = np.flatnonzero((indices <= caps).all(axis=1))
        is_relaxed = ((indices[states] == caps) & self.is_clipped).any(axis=1)
        self.origins = np.where(is_relaxed, RELAXED, states)
        self.is_relaxed = is_relaxed.tolist()
        self.counts = counts[states]
        self.deficit = np.maximum(cluster.transition.min_nodes - count_vms(self.counts), 0)
        self.batch_size = max(BATCH_CELLS // len(states), 1)
        self._service = cluster.compute_service(self.counts)
        self._penalty = np.where(is_relaxed, 0.0, weights.compute_violation_weights(self._service))

    def iterate_chunks(self, step_count: int, block_count: int, min_steps: int = 1) -> Iterator[range]:
        """Yield the offsets of the steps that are priced at once, from the last chunk to the first."""
        chunk_steps = max(CHUNK_CELLS // (block_count * len(self.counts)), min_steps)
        for first in reversed(range(0, step_count, chunk_steps)):
            self.budget.check()
            yield range(first, min(first + chunk_steps, step_count))

    def integrate_costs(self, start: Floats, end: Floats, includes_rent: bool = True) -> Floats:
        """Return the (..., states) objective of running each state from `start` to `end` seconds, both (...)."""
        return self._integrate_rates(self.problem.timeline, start, end, partial(self._compute_rates, includes_rent))

    def integrate_prices(self, start: Floats, end: Floats, compute_rates: Callable[[Floats], Floats]) -> Floats:
        """Return the (..., states) integrals of `compute_rates`, a function of the (segments, types) prices."""
        timeline = self.problem.timeline.price_timeline
        if len(timeline.load) == 1:
            seconds = np.minimum(end, timeline.end) - np.minimum(start, timeline.end)
            return seconds[..., None] * compute_rates(timeline.prices)[0]
        return self._integrate_rates(timeline, start, end, lambda segments: compute_rates(timeline.prices[segments]))

    def _compute_rates(self, includes_rent: bool, segments: Ints) -> Floats:
        timeline = self.problem.timeline
        rates = compute_violation_rate(timeline.load[segments, None], self._service.throughput, self._service.drop)
        rates *= self._penalty
        if includes_rent:
            prices = timeline.prices[:1] if timeline.has_fixed_prices else timeline.prices[segments]
            rates += self.weights.tabulate_rents(prices, self.counts)
        return rates

    def _integrate_rates(
        self, timeline: Timeline, start: Floats, end: Floats, compute_rates: Callable[[Ints], Floats]
    ) -> Floats:
        from scipy.sparse import csr_array

        interval, segment, seconds = timeline.intersect_intervals(start.ravel(), end.ravel())
        is_used = seconds > 0
        column, segments = pd.factorize(segment[is_used])
        row_starts = np.append(0, np.cumsum(np.bincount(interval[is_used], minlength=start.size)))
        matrix = csr_array((seconds[is_used], column, row_starts), shape=(start.size, len(segments)))
        chunk_size = max(CHUNK_CELLS // len(self.counts), 4 * start.size)
        if len(segments) <= chunk_size:
            return (matrix @ compute_rates(segments)).reshape(*start.shape, -1)
        totals = np.zeros((start.size, len(self.counts)))
        for first in range(0, len(segments), chunk_size):  # where samples are much finer than steps
            self.budget.check()
            totals += matrix[:, first : first + chunk_size] @ compute_rates(segments[first : first + chunk_size])
        return totals.reshape(*start.shape, -1)

    def apply_sweep(self, sweep: Sweep, values: Floats, keeps_count: Bools) -> Floats:
        """Return the running minima of non-negative (blocks, states) `values`, and mark those that attain their own."""
        shape = (-1, self.shape[sweep.axis], self.strides[sweep.axis])
        direction = -1 if sweep.is_upward else 1
        source = values.reshape(shape)[:, ::direction]
        minima = np.empty_like(values)
        target = minima.reshape(shape)[:, ::direction]
        # Non-negative floats are ordered like their bits, and the running minimum of integers is three times faster.
        np.minimum.accumulate(source.view(np.int64), axis=1, out=target.view(np.int64))
        np.equal(values, minima, out=keeps_count)
        if sweep.is_strict:
            last_minima = minima.reshape(shape)[:, -1].copy()
            target[:, 1:] = target[:, :-1]
            target[:, 0] = np.inf
            if self.is_clipped[sweep.axis]:  # the count may change between two that are clipped
                minima.reshape(shape)[:, -1] = last_minima
        return minima

    def list_moves(self, sweeps: list[Sweep], first_plane: int) -> list[tuple[int, int, bool]]:
        """Return the bit plane, the signed stride and the strictness of `sweeps`, in the order of a forward trace."""
        return [
            (plane, self.strides[sweep.axis] * (1 if sweep.is_upward else -1), sweep.is_strict)
            for plane, sweep in enumerate(sweeps, first_plane)
        ][::-1]


def pack_bits(flags: Bools) -> NDArray[np.uint8]:
    """Pack the last axis, which is that of the states."""
    return np.packbits(flags, axis=-1, bitorder="little")


def follow_moves(bits: memoryview, offset: int, state: int, moves: list[tuple[int, int, bool]]) -> int:
    """Return the state that attains the running minima. Along each axis, it is the nearest that keeps its count."""
    for plane, stride, is_strict in moves:
        if is_strict:
            state += stride
        while not bits[offset, plane, state >> 3] >> (state & 7) & 1:
            state += stride
    return state
