"""The best static cluster: reach one configuration in as few changes as possible, and keep it."""

import itertools
from collections.abc import Iterator

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.scaling import shortlist
from slaplan.problems.scaling.evaluator import evaluate_plan, integrate_changes, is_within_limit
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.phases import Phases
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.settings import MAX_VMS
from slaplan.problems.scaling.spend import integrate_net_cost

FIRST_BATCH_SIZE = 16
MAX_BATCH_SIZE = 500
BATCH_CELLS = 2_000_000  # targets × the samples within one change
METRICS = ("cost", "vm_cost", "violations", "changes")


def generate_static_plans(problem: Instance, budget: Budget) -> Iterator[Plan]:
    """Yield improving static plans within the limits, from batches of targets in order of steady cost."""
    cluster = problem.cluster
    targets = cluster.configurations
    if targets is None:
        targets = np.vstack([problem.initial, shortlist.sample_greedy_configurations(cluster, MAX_VMS)])
    steady_totals = _compute_steady_totals(problem, targets)
    best_cost = np.inf
    order = np.argsort(steady_totals[0], kind="stable")
    samples_per_change = len(problem.timeline.load) * min((cluster.max_change_steps + 1) / problem.steps, 1)
    batch_size = int(np.clip(BATCH_CELLS // (samples_per_change + 1), 1, MAX_BATCH_SIZE))
    for batch in np.split(order, range(min(FIRST_BATCH_SIZE, batch_size), len(order), batch_size)):
        totals = steady_totals[:, batch] + _compute_transition_totals(problem, targets[batch], budget)
        cost = totals[0]
        for metric, limit in problem.metric_limits.items():
            cost = np.where(is_within_limit(totals[METRICS.index(metric)], limit), cost, np.inf)
        for index in np.argsort(cost, kind="stable").tolist():
            if cost[index] >= best_cost:
                break
            plan = Plan.from_changes(problem, _generate_changes(problem, targets[batch[index]]))
            plan_cost = cost[index]
            if problem.coverage is not None and not problem.coverage.is_exact:  # `cost` is then only a lower bound
                budget.check()
                evaluation = evaluate_plan(problem, plan)
                plan_cost = evaluation.cost if evaluation.valid else np.inf
            if plan_cost < best_cost:
                best_cost = plan_cost
                yield plan


def _generate_changes(problem: Instance, target: Ints) -> Iterator[tuple[int, Ints]]:
    step = 0
    current = problem.initial
    while (
        step < problem.steps and ((next_configuration := problem.cluster.step_toward(current, target)) != current).any()
    ):
        yield step, next_configuration
        step = step + problem.cluster.count_change_steps(current, next_configuration)
        current = next_configuration


def _compute_steady_totals(problem: Instance, targets: Ints) -> Floats:
    """Return the (metrics, targets) totals if each target ran from time 0, by prefix sums over sorted loads."""
    timeline = problem.timeline
    service = problem.cluster.compute_service(targets)
    order = np.argsort(-timeline.load)
    load = timeline.load[order]
    seconds = timeline.seconds[order]
    overloaded_count = np.searchsorted(-load, -service.throughput)
    excess = (
        np.append(0, np.cumsum(load * seconds))[overloaded_count]
        - np.append(0, np.cumsum(seconds))[overloaded_count] * service.throughput
    )
    violations = service.drop * problem.operations + (1 - service.drop) * excess
    vm_cost = targets @ (timeline.seconds @ timeline.prices) / 3600
    if problem.coverage is not None:
        prices, price_index = np.unique(timeline.price_timeline.prices, axis=0, return_inverse=True)
        hours = np.bincount(price_index, timeline.price_timeline.seconds) / 3600
        for rows in np.array_split(np.arange(len(prices)), len(prices) * len(targets) // BATCH_CELLS + 1):
            vm_cost += hours[rows] @ problem.coverage.tabulate_net_rates(prices[rows], targets)
    return np.stack([vm_cost + violations * service.penalty, vm_cost, violations, np.zeros(len(targets))])


def _compute_transition_totals(problem: Instance, targets: Ints, budget: Budget) -> Floats:
    """Return the (metrics, targets) totals that reaching each target adds; infinity if it is unreachable."""
    cluster = problem.cluster
    if cluster.transition.overlap:
        return _compute_overlapping_totals(problem, targets, budget)
    totals = np.zeros((len(METRICS), len(targets)))
    step = np.zeros(len(targets), dtype=np.int64)
    current = np.tile(problem.initial, (len(targets), 1))
    while True:
        budget.check()
        next_configuration = cluster.step_toward(current, targets)
        if not len(active := np.flatnonzero((next_configuration != current).any(axis=1) & (step < problem.steps))):
            return np.where((current == targets).all(axis=1), totals, np.inf)
        change = Phases.from_changes(cluster.transition, current[active], next_configuration[active])
        first = step[active]
        last = step[active] + change.count_steps(cluster.step)
        totals[:3, active] += _integrate_excess(
            problem, change, targets[active], first * cluster.step, last * cluster.step
        )
        totals[3, active] += 1
        step[active] = last
        current[active] = next_configuration[active]


def _compute_overlapping_totals(problem: Instance, targets: Ints, budget: Budget) -> Floats:
    """Return the transition totals with `transition.overlap`. On the way to a target, each type's count is monotone."""
    cluster = problem.cluster
    path = [np.tile(problem.initial, (len(targets), 1))]  # the counts after each number of steps
    totals = np.zeros((len(METRICS), len(targets)))
    while len(path) <= problem.steps and ((following := cluster.step_toward(path[-1], targets)) != path[-1]).any():
        budget.check()
        totals[3] += (following != path[-1]).any(axis=1)
        path.append(following)
    delays = np.array([0.0, cluster.transition.boot_seconds, cluster.transition.shutdown_seconds])
    event_times = delays[:, None] + np.arange(len(path) - 1) * cluster.step
    for start, end in itertools.pairwise(np.unique(event_times)):
        budget.check()
        requested, booted, shut_down = (path[times.searchsorted(start, side="right")] for times in event_times)
        period = Phases.from_steady_counts(np.maximum(requested, shut_down), np.minimum(requested, booted))
        totals[:3] += _integrate_excess(problem, period, targets, np.full(len(targets), start), np.array(end))
    return np.where((path[-1] == targets).all(axis=1), totals, np.inf)


def _integrate_excess(problem: Instance, phases: Phases, targets: Ints, start: Floats, end: Floats) -> Floats:
    """Return the (3, targets) cost, VM cost and violations of `phases`, less those of running `targets` instead."""
    end = np.minimum(end, problem.timeline.end)

    def integrate_metrics(periods: Phases) -> Floats:
        parts = integrate_changes(problem, periods, start, end)
        vm_cost = parts.vm_cost.sum(axis=1)
        if problem.coverage is not None:
            vm_cost += integrate_net_cost(problem, problem.coverage, periods, start, end)
        return np.stack([vm_cost + parts.net_penalty, vm_cost, parts.violations])

    return integrate_metrics(phases) - integrate_metrics(Phases.from_steady_counts(targets, targets))
