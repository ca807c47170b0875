"""Discrete differential dynamic programming: the best plan among the configurations near a given plan at each step.

Unlike a shortlist, the corridor has its own configurations at each step, so its width does not grow with the range of
the load. It applies to one change at a time.
"""

import math

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.problems.scaling.evaluator import choose_coverage, integrate_changes
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.phases import Phases, count_added_and_removed, count_vms
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights
from slaplan.problems.scaling.spend import integrate_net_cost

MAX_ARC_ENTRIES = 3_000_000  # arcs × types, over all steps
MIN_WIDTH = 8
MAX_WIDTH = 40
RANDOM_MOVE_COUNT = 200
NEARBY_STEPS = (0, -1, 1, 2)  # the plan's configurations at these offsets let a change start earlier or later


def compute_width(problem: Instance) -> int:
    """Return the number of configurations at each step for which pricing all arcs takes about a second."""
    samples = max(problem.steps, len(problem.timeline.load))
    entries_per_pair = samples * _count_max_lag(problem) * len(problem.cluster.names)
    return min(math.isqrt(MAX_ARC_ENTRIES // entries_per_pair), MAX_WIDTH)


def is_applicable(problem: Instance) -> bool:
    """Return whether changes do not overlap, and the workload is short enough for a useful width."""
    return not problem.cluster.transition.overlap and compute_width(problem) >= MIN_WIDTH


def _count_max_lag(problem: Instance) -> int:
    return max(math.ceil(problem.cluster.max_change_steps), 1)


class Corridor:
    """The arcs between the configurations near `plan`, whose own path is among them, at its commitment levels."""

    def __init__(self, problem: Instance, plan: Plan, rng: np.random.Generator, budget: Budget) -> None:
        self._problem = problem
        self._states = _sample_states(problem, plan, rng)  # (steps + 1, width, types); index 0 is on the plan
        self._coverage = choose_coverage(problem, plan)
        self._arcs = []
        for step in range(problem.steps):
            budget.check()
            self._arcs.append(self._price_arcs(step))

    def _price_arcs(self, step: int) -> tuple[Ints, Floats]:
        """Return the (3, arcs) source, arrival step and target, and the (4, arcs) amounts that `Weights` multiplies."""
        problem = self._problem
        cluster = problem.cluster
        arrivals = np.minimum(step + 1 + np.arange(_count_max_lag(problem)), problem.steps)
        added, removed = count_added_and_removed(self._states[step, :, None, None], self._states[arrivals])
        max_added, max_removed = cluster.transition.change_limits
        source, lag_index, target = np.nonzero((added <= max_added) & (removed <= max_removed))
        before = self._states[step, source]
        after = self._states[arrivals[lag_index], target]
        is_arc = Phases.from_changes(cluster.transition, before, after).count_steps(cluster.step) == lag_index + 1
        arrival = arrivals[lag_index[is_arc]]
        phases = Phases.from_changes(cluster.transition, before[is_arc], after[is_arc])
        start = np.full(len(arrival), step * cluster.step)
        end = np.minimum(arrival * cluster.step, problem.timeline.end)
        totals = integrate_changes(problem, phases, start, end)
        vm_cost = totals.vm_cost.sum(axis=1)
        if self._coverage is not None:
            vm_cost += integrate_net_cost(problem, self._coverage, phases, start, end)
        is_change = (before != after).any(axis=1)[is_arc]
        amounts = np.stack([vm_cost, totals.net_penalty, totals.violations, is_change])
        return np.stack([source[is_arc], arrival, target[is_arc]]), amounts

    def find_best_plan(self, weights: Weights) -> tuple[Plan, float]:
        """Return the corridor's best plan under `weights`, and its objective value."""
        factors = np.array([weights.vm_cost, weights.penalty, weights.violations, weights.changes])
        values = np.full(self._states.shape[:2], np.inf)
        values[-1] = 0.0
        for step, ((source, arrival, target), amounts) in reversed(list(enumerate(self._arcs))):
            np.minimum.at(values[step], source, factors @ amounts + values[arrival, target])
        changes = []
        step = 0
        state = 0
        while step < self._problem.steps:
            (source, arrival, target), amounts = self._arcs[step]
            arc = np.where(source == state, factors @ amounts + values[arrival, target], np.inf).argmin()
            if amounts[-1, arc]:
                changes.append((step, self._states[arrival[arc], target[arc]]))
            step = arrival[arc]
            state = target[arc]
        return Plan.from_changes(self._problem, changes), float(values[0, 0])


def _sample_states(problem: Instance, plan: Plan, rng: np.random.Generator) -> Ints:
    """Return the (steps + 1, width, types) configurations before each step, padded with the plan's own."""
    cluster = problem.cluster
    type_count = len(cluster.names)
    reference = np.vstack([problem.initial, plan.compute_step_counts(problem)])
    single_moves = np.vstack([np.eye(type_count, dtype=np.int64), -np.eye(type_count, dtype=np.int64)])
    terms = rng.choice(single_moves, (RANDOM_MOVE_COUNT, 3))
    terms[::2, -1] = 0  # half of the moves change two VMs, and the others three
    moves = np.vstack(
        [rng.permutation(single_moves)[: MAX_WIDTH // 2], rng.permutation(np.unique(terms.sum(1), axis=0))]
    )
    nearby = reference[(np.arange(len(reference))[:, None] + NEARBY_STEPS).clip(0, problem.steps)]
    states = reference[:, None].repeat(compute_width(problem), axis=1)
    for step_states, step_nearby in zip(states, nearby, strict=True):
        candidates = np.vstack([step_nearby, step_nearby[0] + moves])
        is_valid = ((candidates >= 0) & (candidates <= cluster.count)).all(axis=1)
        valid = candidates[is_valid & (count_vms(candidates) >= cluster.transition.min_nodes)][: len(step_states)]
        step_states[: len(valid)] = valid
    return states
