"""Dynamic programming over the serving VMs of a service whose changes may overlap.

With hindsight, a VM is requested exactly `boot_seconds` before it is needed, so the booting VMs need not be part of the
state. A VM that starts to serve is charged its boot time, and one that stops is charged its shutdown time. Each step
has two stages: VMs stop at its start, and VMs start at the offset at which a boot ends. Both charges are differences of
a potential, so the best successor of every state is a running minimum along each axis, as in a distance transform.

Every plan has a path that costs no more, so the optimum is a lower bound. The path's own plan attains it unless it
breaks a rule on the size of a change, or a VM that it keeps through a short pause raises the penalty. Under a
commitment, it may also fall short where a boot or a shutdown meets VMs of another type, or another boot or shutdown.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.scaling.blocks import BlockSolver, Subpath, Tracer
from slaplan.formulations.scaling.grid import GridTier, Sweep, follow_moves, pack_bits
from slaplan.problems.scaling.cluster import compute_strides
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.overlap import compute_range_minima
from slaplan.problems.scaling.phases import count_vms, split_delay
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights

MAX_CELLS = 1_000_000_000  # steps × axes × states; each takes three bits at most


def count_cells(problem: Instance) -> int:
    """Return steps × types × subsets of the pool, to which the time and the memory are proportional."""
    return problem.steps * len(problem.cluster.names) * problem.cluster.combination_count


def is_applicable(problem: Instance) -> bool:
    """Return whether changes may overlap, and the lattice of the entire pool fits in memory."""
    cluster = problem.cluster
    return cluster.transition.overlap and cluster.configurations is not None and count_cells(problem) <= MAX_CELLS


def solve_lattice(problem: Instance, weights: Weights, budget: Budget) -> tuple[Plan, float]:
    """Return a plan that obeys `[transition]`, and a lower bound on the objective of every such plan."""
    cluster = problem.cluster
    start = int(problem.initial @ compute_strides(cluster.count))
    solver = build_solver(problem, weights, budget)
    serving = cluster.subsets[_trace_stages(problem, solver, start)]
    bound = solver.compute_bound()
    if _allows_deficit(problem) and count_vms(serving).min() < cluster.transition.min_nodes:
        solver = _build_solver(
            problem, cluster.subsets, tuple((cluster.count + 1).tolist()), start, False, weights, budget
        )
        serving = cluster.subsets[_trace_stages(problem, solver, start)]
    return Plan.from_targets(problem, _compute_requests(problem, serving)), bound


def build_solver(problem: Instance, weights: Weights, budget: Budget) -> BlockSolver:
    """Run the backward pass of the relaxation over the subsets of the pool."""
    cluster = problem.cluster
    shape = tuple((cluster.count + 1).tolist())
    start = int(problem.initial @ compute_strides(cluster.count))
    return _build_solver(problem, cluster.subsets, shape, start, _allows_deficit(problem), weights, budget)


def _allows_deficit(problem: Instance) -> bool:
    """Return whether booting VMs may make up a part of `min_nodes`, while one type replaces another."""
    transition = problem.cluster.transition
    return len(problem.cluster.names) > 1 and transition.boot_seconds > 0 and transition.min_nodes > 0


def solve_chain(problem: Instance, chain: Ints, weights: Weights, budget: Budget) -> tuple[Plan, float]:
    """Return the best plan among nested (configurations, types) counts in ascending order, and its path's value."""
    start = max(int((chain <= problem.initial).all(axis=1).sum()) - 1, 0)
    solver = _build_solver(problem, chain, (len(chain),), start, False, weights, budget)
    requests = _compute_requests(problem, chain[_trace_stages(problem, solver, start)])
    if (chain[start] != problem.initial).any():  # the initial VMs serve until their replacements have booted
        boot_steps = math.ceil(problem.cluster.transition.boot_seconds / problem.cluster.step)
        requests[:boot_steps] = np.maximum(requests[:boot_steps], problem.initial)
    return Plan.from_targets(problem, requests), solver.compute_bound()


def _compute_requests(problem: Instance, serving: Ints) -> Ints:
    """Return the (steps, types) requested counts that provide the (stages, types) `serving` counts."""
    boot_steps, _ = split_delay(problem.cluster.transition.boot_seconds, problem.cluster.step)
    steps = np.arange(problem.steps)
    requests = -compute_range_minima(-serving[1::2], steps, np.minimum(steps + boot_steps, problem.steps - 1))
    max_added, _ = problem.cluster.transition.change_limits
    if max_added < problem.cluster.count.sum():  # VMs beyond that limit are requested a step earlier
        for earlier, later in zip(requests[-2::-1], requests[:0:-1], strict=True):
            if (added := np.maximum(later - earlier, 0)).sum() > max_added:
                earlier += earlier + added - problem.cluster.step_toward(earlier, earlier + added)
    return requests


def _build_solver(
    problem: Instance,
    counts: Ints,
    shape: tuple[int, ...],
    start: int,
    allows_deficit: bool,
    weights: Weights,
    budget: Budget,
) -> BlockSolver:
    """Run the backward pass over the (states, types) `counts`, which ascend along each axis of `shape`."""
    tier_class = _DeficitTier if allows_deficit else _ServingTier
    return BlockSolver(
        problem, counts, start, 1, partial(tier_class, problem, counts, shape, weights, budget), weights, budget
    )


def _trace_stages(problem: Instance, solver: BlockSolver, start: int) -> Ints:
    """Return the state of each stage on a shortest path."""
    stages, states = solver.find_path()
    return np.append(start, states).repeat(np.diff(stages, prepend=0, append=2 * problem.steps))


class _ServingTier(GridTier):
    """The bit planes of a step are the marks of the sweeps that start VMs, those that stop VMs, and all of them."""

    def solve_blocks(self, first_steps: Ints, step_count: int, terminal_values: Floats) -> tuple[Floats, Tracer]:
        """Return the values to go at each block's start. They and `terminal_values` are (blocks, 1, states)."""
        cluster = self.problem.cluster
        boot_steps, boot_offset = split_delay(cluster.transition.boot_seconds, cluster.step)
        axis_count = len(self.shape)
        starts = [Sweep(axis, is_upward=True) for axis in range(axis_count)]
        stops = [Sweep(axis, is_upward=False) for axis in range(axis_count)]
        values = terminal_values[:, 0]
        bits = np.empty((len(first_steps), step_count, 2 * axis_count + 1, -(-len(self.counts) // 8)), dtype=np.uint8)
        for offsets in self.iterate_chunks(step_count, len(first_steps)):
            steps = first_steps[:, None] + np.array(offsets)
            time = steps * cluster.step
            request_time = np.maximum(steps - boot_steps, 0) * cluster.step
            boot = self.integrate_prices(
                request_time, request_time + cluster.transition.boot_seconds, self._compute_boot_rates
            )
            shutdown = self.integrate_prices(
                time, time + cluster.transition.shutdown_seconds, self._compute_marginal_rents
            )
            shutdown -= shutdown[:, :, -1:].copy()  # relative to the largest state, so that no value is negative
            edges = time + np.unique([0.0, boot_offset, cluster.step])[:, None, None]
            stage_costs = self._integrate_stages(edges[:-1], edges[1:])
            late_costs = stage_costs[-1]
            late_costs += boot
            early_costs = stage_costs[0] if boot_offset else np.zeros_like(boot)
            early_costs -= boot
            early_costs -= shutdown
            flags = np.empty((len(offsets), 2 * axis_count + 1, len(first_steps), len(self.counts)), dtype=bool)
            for index in reversed(range(len(offsets))):
                kept_values = late_costs[:, index] + values
                values = kept_values
                for plane, sweep in enumerate(starts):
                    values = self.apply_sweep(sweep, values, flags[index, plane])
                if steps[0, index] < boot_steps:  # no boot has ended yet
                    is_early = steps[:, index] < boot_steps
                    values[is_early] = kept_values[is_early]
                    flags[index][:axis_count, is_early] = True
                values += early_costs[:, index]
                for plane, sweep in enumerate(stops, axis_count):
                    values = self.apply_sweep(sweep, values, flags[index, plane])
                values += shutdown[:, index]
            flags[:, -1] = flags[:, :-1].all(axis=1)
            bits[:, offsets.start : offsets.stop] = pack_bits(flags).transpose(2, 0, 1, 3)
        stage_moves = [self.list_moves(stops, axis_count), self.list_moves(starts, 0)]
        return values[:, None], partial(self._trace_block, bits, stage_moves)

    def _integrate_stages(self, start: Floats, end: Floats) -> Floats:
        costs = self.integrate_costs(start, end)
        costs[..., self.deficit > 0] = np.where(start < self.problem.timeline.end, np.inf, 0.0)[..., None]
        return costs

    def _compute_marginal_rents(self, prices: Floats) -> Floats:
        """Return the (segments, states) sum of the rents that each type's VMs would add to an empty cluster.

        A commitment's rent is convex, so a VM adds at least as much beside those of other types.
        """
        if self.weights.coverage is None:
            return self.weights.tabulate_rents(prices, self.counts)
        rents = np.zeros((len(prices), len(self.counts)))
        for unit, counts in zip(np.eye(prices.shape[1], dtype=np.int64), self.counts.T, strict=True):
            type_rents = self.weights.tabulate_rents(prices, np.arange(counts.max() + 1)[:, None] * unit)
            rents += (type_rents - type_rents[:, :1])[:, counts]
        return rents

    def _compute_boot_rates(self, prices: Floats) -> Floats:
        return self._compute_marginal_rents(prices)

    def _trace_block(
        self, bits: NDArray[np.uint8], stage_moves: list[list[tuple[int, int, bool]]], block: int, step: int, state: int
    ) -> Subpath | None:
        """Return a path whose times are stages, of which each step has two."""
        step_count = min(bits.shape[1], self.problem.steps - step)
        block_bits = bits[block].data
        stages = []
        states = []
        for offset in range(step_count):
            if block_bits[offset, -1, state >> 3] >> (state & 7) & 1:
                continue
            for stage, moves in enumerate(stage_moves, 2 * (step + offset)):
                if (target := follow_moves(block_bits, offset, state, moves)) != state:
                    if self.is_relaxed[target]:
                        return None
                    stages.append(stage)
                    states.append(target)
                    state = target
        return Subpath(stages, states, step + step_count)


class _DeficitTier(_ServingTier):
    """A tier in which fewer than `min_nodes` VMs may serve.

    Each missing VM is charged the lowest price, which is refunded from the boot of the VM that ends the deficit.
    """

    def _integrate_stages(self, start: Floats, end: Floats) -> Floats:
        costs = self.integrate_costs(start, end)
        has_deficit = self.deficit > 0
        costs[..., has_deficit] += (
            self.integrate_prices(start, end, self._compute_min_rents) * self.deficit[has_deficit]
        )
        return costs

    def _compute_boot_rates(self, prices: Floats) -> Floats:
        return self._compute_marginal_rents(prices) + self._compute_min_rents(prices) * self.deficit

    def _compute_min_rents(self, prices: Floats) -> Floats:
        if self.weights.coverage is not None:
            prices = self.weights.coverage.compute_min_marginal_prices(prices)
        return prices.min(axis=1, keepdims=True) * (self.weights.vm_cost / 3600)
