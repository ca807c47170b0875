"""Dynamic programming for a stateless service, in which any configuration may follow any other.

The arcs are never enumerated. Without a rebalance, the only term that depends on both the old and the new configuration
is the price of the added VMs during the delay. That term is a sum over types, so the best target of every configuration
follows from running minima along each type's axis in turn, as in a distance transform.
"""

from collections.abc import Iterator

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.scaling import lattice_blocks
from slaplan.problems.scaling.horizon import MAX_CHOICES, MAX_STATES
from slaplan.problems.scaling.instance import Instance, count_steps
from slaplan.problems.scaling.phases import compute_violation_rate, count_added_and_removed, count_vms
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights


def has_free_changes(problem: Instance) -> bool:
    """Return whether changes have no rebalance, overlap or size limit."""
    transition = problem.cluster.transition
    is_unlimited = min(transition.change_limits) >= problem.cluster.count.sum()
    return is_unlimited and not transition.has_rebalance and not transition.overlap


def is_applicable(problem: Instance) -> bool:
    """Return whether any configuration may follow any other, and the lattice fits in memory."""
    cluster = problem.cluster
    max_states = MAX_CHOICES if lattice_blocks.is_faster(problem) else MAX_STATES
    return (
        has_free_changes(problem)
        and cluster.configurations is not None
        and cluster.combination_count * problem.steps <= max_states
    )


def solve_lattice(problem: Instance, weights: Weights, budget: Budget) -> tuple[Plan, float]:
    """Return an optimal plan and its objective value. The rent must be linear, without `weights.coverage`."""
    lattice = _Lattice(problem, weights, budget)
    for step in reversed(range(problem.steps)):
        lattice.update_values(step)
    changes = []
    step = 0
    node = int(np.ravel_multi_index(tuple(problem.initial), lattice.shape))
    value = float(lattice.values[0, node])
    while step < problem.steps:
        if lattice.should_stay[step, node]:
            step += 1
            continue
        target, lag = lattice.find_best_change(step, node)
        if target != node:
            changes.append((step, lattice.counts[target]))
        step = step + lag
        node = target
    return Plan.from_changes(problem, changes), value


class _Lattice:
    def __init__(self, problem: Instance, weights: Weights, budget: Budget) -> None:
        cluster = problem.cluster
        transition = problem.cluster.transition
        self.problem = problem
        self.weights = weights
        self.budget = budget
        self.counts = cluster.subsets
        self.shape = tuple((cluster.count + 1).tolist())
        self.paid = cluster.subsets.astype(float)
        self.service = cluster.compute_service(self.counts)
        self.penalty = weights.compute_violation_weights(self.service)
        self.infeasibility_cost = np.where(count_vms(self.counts) < transition.min_nodes, np.inf, 0.0)
        # A change that both adds and removes takes the longer delay, so it goes with the slower direction.
        self.is_adding_slower = transition.boot_seconds >= transition.shutdown_seconds
        self.delays = sorted({transition.boot_seconds, transition.shutdown_seconds}, reverse=True)
        self.values = np.zeros((problem.steps + 1, len(self.counts)))
        self.values[-1] = self.infeasibility_cost
        self.should_stay = np.empty((problem.steps, len(self.counts)), dtype=bool)

    def update_values(self, step: int) -> None:
        """Compute the values to go at `step` from those of the later steps."""
        stay_cost = self._compute_steady_costs(step, 0.0, self.problem.cluster.step)[0] + self.values[step + 1]
        change_cost = np.full(len(stay_cost), np.inf)
        for is_longer_delay, _, delay_cost, prices, future_cost in self._iterate_delays(step):
            np.minimum(
                change_cost,
                delay_cost
                + self._minimise_over_targets(future_cost.reshape(self.shape), prices, is_longer_delay).ravel(),
                out=change_cost,
            )
        self.should_stay[step] = stay_cost <= change_cost + 1e-13 * np.abs(change_cost)
        self.values[step] = np.minimum(stay_cost, change_cost) + self.infeasibility_cost

    def find_best_change(self, step: int, node: int) -> tuple[int, int]:
        """Return the best target of configuration `node` at `step`, and the steps that the change takes."""
        added, removed = count_added_and_removed(self.counts[node], self.counts)
        needs_longer_delay = ((added if self.is_adding_slower else removed) > 0) | (len(self.delays) == 1)
        added_counts = np.maximum(self.paid - self.paid[node], 0.0)
        options = []
        for is_longer_delay, lag, delay_cost, prices, future_cost in self._iterate_delays(step):
            total = np.where(
                needs_longer_delay == is_longer_delay, delay_cost[node] + added_counts @ prices + future_cost, np.inf
            )
            options.append((total.min(), int(total.argmin()), lag))
        return min(options)[1:]

    def _iterate_delays(self, step: int) -> Iterator[tuple[bool, int, Floats, Floats, Floats]]:
        """Yield the terms of the changes that start at `step`, for each distinct delay.

        The terms are whether it is the longer delay, the change's steps, each source's cost during the delay, the price
        of one added VM of each type during the delay, and each target's cost after the delay.
        """
        length = self.problem.cluster.step
        for delay in self.delays:
            lag = count_steps(delay, length)
            delay_cost, prices = self._compute_steady_costs(step, 0.0, min(delay, lag * length))
            future_cost = (
                self._compute_steady_costs(step, delay, lag * length)[0]
                + self.values[min(step + lag, self.problem.steps)]
            )
            yield delay == self.delays[0], lag, delay_cost + self.weights.changes, prices, future_cost

    def _compute_steady_costs(self, step: int, start: float, end: float) -> tuple[Floats, Floats]:
        """Return the cost of each configuration, and of one VM of each type, between two offsets from `step`."""
        timeline = self.problem.timeline
        now = step * self.problem.cluster.step
        start = now + start
        end = min(now + end, timeline.end)
        if start >= end:
            return np.zeros(len(self.counts)), np.zeros(len(self.shape))
        part = timeline.slice_time(start, end)
        prices = part.seconds @ part.prices * (self.weights.vm_cost / 3600)
        violations = np.zeros(len(self.counts))
        for load, seconds in zip(part.load, part.seconds, strict=True):
            self.budget.check()
            violations += seconds * compute_violation_rate(load, self.service.throughput, self.service.drop)
        return self.paid @ prices + violations * self.penalty, prices

    def _minimise_over_targets(self, future_cost: Floats, prices: Floats, is_longer_delay: bool) -> Floats:
        """Return, for each source, the minimum of `future_cost` plus the added VMs' prices over one delay's targets."""
        any_move = future_cost
        slow_move = np.full(self.shape, np.inf)  # over targets that differ in the slower direction
        for axis, price in enumerate(prices):
            if len(self.delays) == 1:
                any_move = np.minimum(
                    any_move,
                    np.minimum(
                        _minimise_over_additions(any_move, axis, price), _minimise_over_removals(any_move, axis)
                    ),
                )
            elif not is_longer_delay:
                any_move = np.minimum(
                    any_move,
                    _minimise_over_removals(any_move, axis)
                    if self.is_adding_slower
                    else _minimise_over_additions(any_move, axis, price),
                )
            else:
                after_addition = _minimise_over_additions(any_move, axis, price)
                after_removal = _minimise_over_removals(any_move, axis)
                if axis:
                    slow_move = np.minimum(
                        slow_move,
                        np.minimum(
                            _minimise_over_additions(slow_move, axis, price), _minimise_over_removals(slow_move, axis)
                        ),
                    )
                slow_move = np.minimum(slow_move, after_addition if self.is_adding_slower else after_removal)
                any_move = np.minimum(any_move, np.minimum(after_addition, after_removal))
        return slow_move if is_longer_delay and len(self.delays) > 1 else any_move


def _minimise_over_removals(values: Floats, axis: int) -> Floats:
    """Return, for each configuration, the minimum value at a smaller count of the type `axis`."""
    values = np.moveaxis(values, axis, 0)
    minima = np.full(values.shape, np.inf)
    if values[0].size < len(values):
        np.minimum.accumulate(values[:-1], out=minima[1:])
    else:  # `accumulate` is not vectorised across the other axes
        for count in range(1, len(values)):
            np.minimum(minima[count - 1 : count], values[count - 1 : count], out=minima[count : count + 1])
    return np.moveaxis(minima, 0, axis)


def _minimise_over_additions(values: Floats, axis: int, price: float) -> Floats:
    """Return the minimum value at a larger count of the type `axis`, plus the price of the added VMs."""
    counts: Ints = np.arange(values.shape[axis]).reshape(-1, *[1] * (values.ndim - axis - 1))
    return np.flip(_minimise_over_removals(np.flip(values + price * counts, axis), axis), axis) - price * counts
