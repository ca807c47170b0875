"""The lattice of a stateless service as tiers for `BlockSolver`, with a rent that need not be linear in the VMs.

During the delay of a change, the paid VMs are the smallest set that contains the old and the new configuration. Rent
does not fall with a VM, so any common superset may be tried: the best change is a running minimum down from the paid
set to the new configuration, and another up from the old one to the paid set.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.scaling.blocks import TIE_FACTOR, BlockSolver, Subpath, Tracer, has_several_blocks
from slaplan.formulations.scaling.grid import GridTier, Sweep, follow_moves, pack_bits
from slaplan.problems.scaling.cluster import compute_strides
from slaplan.problems.scaling.instance import Instance, count_steps
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights

MAX_LINEAR_TYPES = 2  # with more types and no commitments, the sweeps of `lattice` are fewer


@dataclass(frozen=True)
class _ChangeKind:
    """The changes that have one delay, as the sweeps before and after the rent during the delay is added."""

    delay: float  # seconds
    removals: list[Sweep]
    additions: list[Sweep]


def is_preferred(problem: Instance) -> bool:
    """Return whether a problem for `lattice` needs this recursion, or is solved faster by it."""
    return problem.commitments is not None or is_faster(problem)


def is_faster(problem: Instance) -> bool:
    """Return whether the horizon is long enough, and the types are few enough, to beat `lattice`."""
    return has_several_blocks(problem, _count_max_lag(problem)) and len(problem.cluster.names) <= MAX_LINEAR_TYPES


def solve_chain(problem: Instance, chain: Ints, weights: Weights, budget: Budget) -> tuple[Plan, float]:
    """Return the best plan among nested (configurations, types) counts in ascending order, and its path's value."""
    start = max(int((chain <= problem.initial).all(axis=1).sum()) - 1, 0)
    max_lag = _count_max_lag(problem)
    build_tier = partial(_LatticeTier, problem, chain, (len(chain),), weights, budget)
    solver = BlockSolver(problem, chain, start, max_lag, build_tier, weights, budget)
    steps, states = solver.find_path()
    if (chain[start] != problem.initial).any():  # a first change joins the chain, and replaces those that it overlaps
        replaced_count = steps.searchsorted(max_lag)
        steps = np.append(0, steps[replaced_count:])
        states = np.append(start, states)[replaced_count:]
    return Plan.from_steps(problem, steps, chain[states]), solver.compute_bound()


def build_solver(problem: Instance, weights: Weights, budget: Budget) -> BlockSolver:
    """Run the backward pass over the subsets of the pool."""
    cluster = problem.cluster
    start = int(problem.initial @ compute_strides(cluster.count))
    build_tier = partial(_LatticeTier, problem, cluster.subsets, tuple((cluster.count + 1).tolist()), weights, budget)
    return BlockSolver(problem, cluster.subsets, start, _count_max_lag(problem), build_tier, weights, budget)


def _count_max_lag(problem: Instance) -> int:
    transition = problem.cluster.transition
    return count_steps(max(transition.boot_seconds, transition.shutdown_seconds), problem.cluster.step)


def _list_change_kinds(problem: Instance, shape: tuple[int, ...]) -> list[_ChangeKind]:
    """Return the kinds of changes. The longer delay needs at least one type to change in the slower direction."""
    boot = problem.cluster.transition.boot_seconds
    shutdown = problem.cluster.transition.shutdown_seconds
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    removals = [Sweep(axis, is_upward=False) for axis in axes]
    additions = [Sweep(axis, is_upward=True) for axis in axes]
    if boot == shutdown:
        return [_ChangeKind(boot, removals, additions)]
    kinds = [_ChangeKind(shutdown, removals, []) if boot > shutdown else _ChangeKind(boot, [], additions)]
    for axis in axes:
        other_removals = [sweep for sweep in removals if sweep.axis != axis]
        other_additions = [sweep for sweep in additions if sweep.axis != axis]
        strict_sweep = Sweep(axis, is_upward=boot > shutdown, is_strict=True)
        (other_additions if boot > shutdown else other_removals).append(strict_sweep)
        kinds.append(_ChangeKind(max(boot, shutdown), other_removals, other_additions))
    return kinds


class _LatticeTier(GridTier):
    """The bit planes of a step are: whether to stay, and for each kind whether it is best, then its sweeps' marks."""

    def solve_blocks(self, first_steps: Ints, step_count: int, terminal_values: Floats) -> tuple[Floats, Tracer]:
        """Return the values to go at each block's start. They and `terminal_values` are (blocks, max_lag, states)."""
        step_seconds = self.problem.cluster.step
        kinds = _list_change_kinds(self.problem, self.shape)
        planes = np.cumsum([1, *(1 + len(kind.removals) + len(kind.additions) for kind in kinds)]).tolist()
        lags = [count_steps(kind.delay, step_seconds) for kind in kinds]
        infeasibility_cost = np.where(self.deficit > 0, np.inf, 0.0)
        values = list(terminal_values.swapaxes(0, 1) + infeasibility_cost)  # by the steps from the next one
        bits = np.empty((len(first_steps), step_count, planes[-1], -(-len(self.counts) // 8)), dtype=np.uint8)
        for offsets in self.iterate_chunks(step_count, len(first_steps)):
            start = (first_steps[:, None] + np.array(offsets)) * step_seconds
            stay_costs, delay_costs = self._compute_costs(start, {kind.delay for kind in kinds})
            flags = np.empty((len(offsets), planes[-1], len(first_steps), len(self.counts)), dtype=bool)
            for index in reversed(range(len(offsets))):
                stay_values = stay_costs[:, index] + values[0]
                best_values = np.full_like(stay_values, np.inf)
                for kind, plane, lag in zip(kinds, planes[:-1], lags, strict=True):
                    penalty, rent, steady_cost = (part[:, index] for part in delay_costs[kind.delay])
                    marks = iter(flags[index, plane + 1 :])
                    change_values = steady_cost + values[lag - 1]
                    for sweep in kind.removals:
                        change_values = self.apply_sweep(sweep, change_values, next(marks))
                    change_values += rent
                    for sweep in kind.additions:
                        change_values = self.apply_sweep(sweep, change_values, next(marks))
                    change_values += penalty
                    np.less(change_values, best_values, out=flags[index, plane])
                    np.minimum(best_values, change_values, out=best_values)
                np.less_equal(stay_values, best_values * TIE_FACTOR, out=flags[index, 0])
                values = [np.minimum(stay_values, best_values) + infeasibility_cost, *values[:-1]]
            bits[:, offsets.start : offsets.stop] = pack_bits(flags).transpose(2, 0, 1, 3)
        options = [
            (plane, lag, self.list_moves(kind.removals + kind.additions, plane + 1))
            for kind, plane, lag in zip(kinds, planes[:-1], lags, strict=True)
        ]
        return np.stack(values, axis=1), partial(self._trace_block, first_steps, bits, options[::-1])

    def _compute_costs(self, start: Floats, delays: set[float]) -> tuple[Floats, dict[float, list[Floats]]]:
        """Return the (blocks, steps, states) cost of staying, and each delay's penalty, rent and later cost."""
        step_seconds = self.problem.cluster.step
        ends = np.array([count_steps(delay, step_seconds) for delay in delays]) * step_seconds
        delay_ends = start + np.minimum(list(delays), ends)[:, None, None]
        starts = np.broadcast_to(start, delay_ends.shape)
        stay_costs, *steady_costs = self.integrate_costs(
            np.stack([start, *delay_ends]), start + np.append(step_seconds, ends)[:, None, None]
        )
        penalties = self.integrate_costs(starts, delay_ends, includes_rent=False)
        if self.weights.changes:
            penalties += self.weights.changes
        rents = self.integrate_prices(starts, delay_ends, partial(self.weights.tabulate_rents, paid=self.counts))
        return stay_costs, {delay: parts for delay, *parts in zip(delays, penalties, rents, steady_costs, strict=True)}

    def _trace_block(
        self,
        first_steps: Ints,
        bits: NDArray[np.uint8],
        options: list[tuple[int, int, list[tuple[int, int, bool]]]],
        block: int,
        step: int,
        state: int,
    ) -> Subpath | None:
        first_step = first_steps.item(block)
        step_count = min(bits.shape[1], self.problem.steps - first_step)
        offset = step - first_step
        block_bits = bits[block].data
        times = []
        states = []
        while offset < step_count:
            byte = state >> 3
            mask = 1 << (state & 7)
            if block_bits[offset, 0, byte] & mask:
                offset += 1
                continue
            _, lag, moves = next(option for option in options if block_bits[offset, option[0], byte] & mask)
            target = follow_moves(block_bits, offset, state, moves)
            if self.is_relaxed[target]:
                return None
            if target != state:
                times.append(first_step + offset)
                states.append(target)
            state = target
            offset += lag
        return Subpath(times, states, first_step + offset)
