"""Dynamic programming that is parallel in time: the horizon is cut into blocks, which are solved as one array.

A block's terminal values are estimated by a short warm-up over the start of the next block. They act as Lagrangian
multipliers, so any estimate yields a lower bound. Optimal paths forget their end, and the estimate is usually exact up
to a constant; a block where it is not is solved again (rank convergence). Each block also has only the states that its
peak load calls for. The others are merged into relaxed states, and a block whose path uses one gets more states.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.problems.scaling.coverage import Coverage
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.pricing import Weights

MIN_BLOCK_STEPS = 160
MIN_BLOCK_COUNT = 8  # a shorter horizon is one block
MIN_BATCH_SIZE = 6  # on average; blocks with more states are solved in turn, which needs no estimates
LAGS_PER_BLOCK = 16
WARM_UP_SHARE = 0.2  # of a block
TIER_RATIO = 1.6  # between the rent limits of consecutive tiers
RENT_MARGIN = 1.2  # a block's rent limit over the rent that its peak load needs
PARALLEL_ROUNDS = 3  # later rounds solve only blocks whose successor is final, so that the work stays linear
MAX_OPEN_SHARE = 0.25  # of the blocks; if more need a third solve, paths remember their end for too long
SLACK_TOLERANCE = 1e-9  # relative to the value of a path
TIE_FACTOR = 1 + 1e-13  # keeping the configuration wins against a change that is cheaper only by rounding
RELAXED = -1


@dataclass(frozen=True)
class Subpath:
    """A path through one block, in the states of its tier."""

    times: list[int]  # of each change, in the tier's own unit
    states: list[int]  # after each change
    end_step: int  # at or after the end of the block


# From a block's index in its batch, the first step and the first state, to a shortest path; None if it is relaxed.
Tracer: TypeAlias = Callable[[int, int, int], Subpath | None]


class Tier(Protocol):
    """The backward recursion on the states up to a rent limit, with relaxed states that stand for all others."""

    @property
    def state_map(self) -> Ints:
        """The tier's state for each of the problem's states."""

    @property
    def origins(self) -> Ints:
        """The problem's state for each of the tier's states, or RELAXED."""

    @property
    def batch_size(self) -> int:
        """The number of blocks that are best solved at once."""

    def solve_blocks(self, first_steps: Ints, step_count: int, terminal_values: Floats) -> tuple[Floats, Tracer]:
        """Return the values to go at each block's start. They and `terminal_values` are (blocks, max_lag, states)."""


def count_block_steps(problem: Instance, max_lag: int) -> int:
    """Return the number of steps in each block."""
    block_steps = max(MIN_BLOCK_STEPS, LAGS_PER_BLOCK * max_lag)
    return block_steps if problem.steps >= MIN_BLOCK_COUNT * block_steps else problem.steps


def has_several_blocks(problem: Instance, max_lag: int = 1) -> bool:
    """Return whether the horizon is long enough to be cut into blocks."""
    return count_block_steps(problem, max_lag) < problem.steps


def get_reference_prices(problem: Instance) -> Floats:
    """Return the (types,) prices per hour to which the rent limits of tiers refer."""
    return np.maximum(problem.cluster.price, problem.timeline.price_timeline.prices.max(axis=0))


def estimate_state_share(problem: Instance, counts: Ints, max_lag: int) -> float:
    """Return the mean share of the (states, types) `counts` that a block has."""
    rents = np.sort(counts @ get_reference_prices(problem))
    numbers = _choose_tier_numbers(problem, counts, count_block_steps(problem, max_lag), problem.coverage)
    return float(rents.searchsorted(rents[-1] / TIER_RATIO**numbers, side="right").mean()) / len(rents)


def _choose_tier_numbers(problem: Instance, counts: Ints, block_steps: int, coverage: Coverage | None) -> Ints:
    """Return, for each block, the smallest tier whose rent limit has a margin above what the peak load needs."""
    first_steps = np.arange(0, problem.steps, block_steps)
    timeline = problem.timeline
    prices = get_reference_prices(problem)
    max_rent = (counts @ prices).max()
    if len(first_steps) == 1 or not max_rent:
        return np.zeros(len(first_steps), dtype=np.int64)
    configurations = counts[counts.sum(axis=1) >= problem.cluster.transition.min_nodes]
    rents = configurations @ prices
    order = np.argsort(rents)
    capacity = np.maximum.accumulate(problem.cluster.compute_service(configurations[order]).throughput)
    margin_steps = np.array([-WARM_UP_SHARE, 1 + WARM_UP_SHARE]) * block_steps
    segments = timeline.find_segments((first_steps[:, None] + margin_steps) * problem.cluster.step)
    peaks = np.maximum.reduceat(np.append(timeline.load, 0.0), (segments + np.array([0, 1])).ravel())[::2]
    needed_rent = rents[order][capacity.searchsorted(np.minimum(peaks, capacity[-1]))]
    if coverage is not None:
        needed_rent = np.maximum(needed_rent, coverage.min_level.sum())
    needed_rent[0] = max(needed_rent[0], problem.initial @ prices)
    ratios = max_rent / (RENT_MARGIN * needed_rent + prices.max())
    return np.floor(np.log(ratios) / math.log(TIER_RATIO)).clip(0).astype(np.int64)


class BlockSolver:
    """Finds a shortest path from the state `start` over the (states, types) `counts`, by blocks.

    `build_tier` receives a limit on the rent at the reference prices, which is infinite for the tier of all states.
    """

    def __init__(
        self,
        problem: Instance,
        counts: Ints,
        start: int,
        max_lag: int,
        build_tier: Callable[[float], Tier],
        weights: Weights,
        budget: Budget,
    ) -> None:
        self._start = start
        self._budget = budget
        self._build_tier = build_tier
        self._block_steps = count_block_steps(problem, max_lag)
        self._first_steps = np.arange(0, problem.steps, self._block_steps)
        self._max_rent = float((counts @ get_reference_prices(problem)).max())
        self._tiers: dict[int, Tier] = {}
        # Each block has a tier, and tier 0 has all states.
        self._tier_numbers = _choose_tier_numbers(problem, counts, self._block_steps, weights.coverage)
        if not weights.vm_cost:  # the relaxed states would be free
            self._tier_numbers[:] = 0
        self._terminal_values = np.zeros((len(self._first_steps), max_lag, len(counts)))
        self._start_values = np.zeros_like(self._terminal_values)
        self._tracers: dict[int, tuple[Tracer, int]] = {}  # by block, with its index in its batch
        self._subpaths: dict[int, tuple[tuple[int, int], Subpath | None]] = {}  # by block, with its entry
        blocks = np.arange(len(self._first_steps))
        batch_count = sum(1 / self._get_tier(number).batch_size for number in self._tier_numbers.tolist())
        if batch_count * MIN_BATCH_SIZE > len(blocks):
            self._update_in_turn()
        else:
            self._solve_blocks(blocks[1:], math.ceil(WARM_UP_SHARE * self._block_steps))
            self._update_blocks(blocks)

    def _get_tier(self, number: int) -> Tier:
        if number not in self._tiers:
            self._tiers[number] = self._build_tier(self._max_rent / TIER_RATIO**number if number else math.inf)
        return self._tiers[number]

    def _iterate_batches(self, blocks: Ints) -> Iterator[tuple[Tier, Ints]]:
        for number in np.unique(self._tier_numbers[blocks]).tolist():
            tier = self._get_tier(number)
            members = blocks[self._tier_numbers[blocks] == number]
            for batch in np.array_split(members, math.ceil(len(members) / tier.batch_size)):
                self._budget.check()
                yield tier, batch

    def _solve_blocks(self, blocks: Ints, step_count: int) -> None:
        """Solve the first `step_count` steps of `blocks`, from their terminal values."""
        for tier, batch in self._iterate_batches(blocks):
            order = np.argsort(tier.state_map, kind="stable")
            group_starts = tier.state_map[order].searchsorted(np.arange(len(tier.origins)))
            terminal_values = np.minimum.reduceat(self._terminal_values[batch][:, :, order], group_starts, axis=2)
            values, tracer = tier.solve_blocks(self._first_steps[batch], step_count, terminal_values)
            self._terminal_values[batch] = terminal_values[:, :, tier.state_map]
            self._start_values[batch] = values[:, :, tier.state_map]
            for index, block in enumerate(batch.tolist()):
                self._tracers[block] = (tracer, index)
                self._subpaths.pop(block, None)

    def _update_blocks(self, blocks: Ints) -> None:
        """Solve `blocks` with the latest values of their successors as terminal values."""
        inner_blocks = blocks[blocks < len(self._first_steps) - 1]
        values = self._start_values[inner_blocks + 1]
        self._terminal_values[inner_blocks] = values - values.min(axis=(1, 2), keepdims=True)
        self._solve_blocks(blocks, self._block_steps)

    def _update_in_turn(self) -> None:
        """Solve each block from the last to the first, so that every terminal value is exact."""
        for blocks in np.arange(len(self._first_steps))[::-1, None]:
            self._update_blocks(blocks)

    def _compute_offsets(self) -> Floats:
        """Return, at each boundary, the least amount by which the values to go exceed the terminal values."""
        terminal_values = self._terminal_values[:-1]
        is_finite = np.isfinite(terminal_values)
        differences = self._start_values[1:] - np.where(is_finite, terminal_values, 0.0)
        return np.asarray(differences.min(axis=(1, 2), where=is_finite, initial=np.inf))

    def compute_bound(self) -> float:
        """Return a lower bound on the value of every path. After `find_path`, that path attains it."""
        return float(self._start_values[0, 0, self._start] + self._compute_offsets().sum())

    def compute_refined_bound(self) -> float:
        """Return the bound after one round of repairs, which closes most of the gap at a small part of the work."""
        if len(self._first_steps) > 1:
            self._repair_blocks(1)
        return self.compute_bound()

    def _repair_blocks(self, round_number: int) -> bool:
        """Solve the blocks again in which the path is relaxed or does not attain the bound. Return whether any was."""
        is_relaxed, slack = self._trace_blocks()
        is_open = is_relaxed | (slack > SLACK_TOLERANCE * abs(self.compute_bound()) / len(slack))
        if not is_open.any():
            return False
        self._tier_numbers[is_relaxed] = np.maximum(self._tier_numbers[is_relaxed] - round_number, 0)
        if round_number > 1 and (is_open & ~is_relaxed).mean() > MAX_OPEN_SHARE:
            self._update_in_turn()
            return True
        if round_number > PARALLEL_ROUNDS:
            is_open[:-1] &= is_relaxed[:-1] | ~is_open[1:]
        self._update_blocks(np.flatnonzero(is_open))
        return True

    def find_path(self) -> tuple[Ints, Ints]:
        """Return the time of each change of a shortest path, and the state after it."""
        round_number = 1
        while self._repair_blocks(round_number):
            round_number += 1
        times = []
        states = []
        for block, number in enumerate(self._tier_numbers.tolist()):
            subpath = self._subpaths[block][1]
            assert subpath is not None
            times += subpath.times
            states.append(self._tiers[number].origins[subpath.states])
        return np.array(times, dtype=np.int64), np.concatenate(states)

    def _trace_blocks(self) -> tuple[Bools, Floats]:
        """Follow the path. Return which blocks it leaves for a relaxed state, and each one's share of its gap."""
        offsets = self._compute_offsets()
        is_relaxed = np.zeros(len(self._first_steps), dtype=bool)
        slack = np.zeros(len(self._first_steps))
        step = 0
        state = self._start
        for block, number in enumerate(self._tier_numbers.tolist()):
            tier = self._tiers[number]
            if block not in self._subpaths or self._subpaths[block][0] != (step, state):
                tracer, index = self._tracers[block]
                tier_state = tier.state_map.item(state)
                subpath = None if tier.origins.item(tier_state) == RELAXED else tracer(index, step, tier_state)
                self._subpaths[block] = ((step, state), subpath)
            subpath = self._subpaths[block][1]
            is_relaxed[block] = subpath is None
            if block == len(offsets):
                break
            step = self._first_steps.item(block + 1)
            if subpath is None:  # the trace goes on from a guess, to find the other relaxed blocks in the same round
                state = int(self._start_values[block + 1, 0].argmin())
                continue
            if subpath.states:
                state = tier.origins.item(subpath.states[-1])
            lag = subpath.end_step - step
            step = subpath.end_step
            difference = self._start_values[block + 1, lag, state] - self._terminal_values[block, lag, state]
            slack[block] = difference - offsets[block]
        return is_relaxed, slack
