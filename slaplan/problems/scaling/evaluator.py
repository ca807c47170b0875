"""Validates and prices a plan, vectorised over its changes and the workload's samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.problem import TOLERANCE, Evaluation, format_violations
from slaplan.problems.scaling.coverage import Coverage
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.overlap import FleetTimeline
from slaplan.problems.scaling.phases import Phases, compute_violation_rate, count_added_and_removed, count_vms
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.settings import GRACE_SECONDS
from slaplan.problems.scaling.spend import build_spend_curves

WARNING_VIOLATION_SHARE = 0.05


@dataclass(frozen=True)
class ChangeTotals:
    """The costs and amounts that each of several changes incurs, from its start to the start of the next."""

    vm_cost: Floats  # (changes, types)
    violations: Floats  # (changes,)
    from_overhead: Floats  # those of the violations that the overhead causes
    payback: Floats
    net_penalty: Floats  # less payback; summed directly, because the difference can cancel
    completed: Floats  # operations of the workload
    vm_seconds: Floats


def integrate_changes(problem: Instance, phases: Phases, start: Floats, end: Floats) -> ChangeTotals:
    """Integrate every phase exactly over the workload, from `start` to `end` seconds of each change."""
    cluster = problem.cluster
    timeline = problem.timeline
    change_count = len(start)
    bounds = start + phases.compute_boundaries(np.maximum(end - start, 0.0))
    phase, segment, seconds = timeline.intersect_intervals(bounds[:-1].ravel(), bounds[1:].ravel())
    service = cluster.compute_service(phases.serving.reshape(3 * change_count, -1))
    paid = phases.paid.reshape(3 * change_count, -1)
    throughput = service.throughput[phase]
    drop = service.drop[phase]
    load = timeline.load[segment]
    overhead = phases.overhead.ravel()[phase]
    change = phase % change_count

    def integrate_rate(rate: Floats) -> Floats:
        return np.bincount(change, rate * seconds, change_count)

    violations = compute_violation_rate(load + overhead, throughput, drop)
    if timeline.has_fixed_prices:
        price_seconds = np.einsum("pc,pct->ct", np.diff(bounds, axis=0), phases.paid) * timeline.prices[0]
    else:
        by_type = zip(paid.T, timeline.prices.T, strict=True)
        price_seconds = np.column_stack([integrate_rate(count[phase] * price[segment]) for count, price in by_type])
    return ChangeTotals(
        vm_cost=price_seconds / 3600,
        violations=integrate_rate(violations),
        from_overhead=integrate_rate(violations - compute_violation_rate(load, throughput, drop)),
        payback=integrate_rate(violations * (cluster.penalty - service.penalty[phase])),
        net_penalty=integrate_rate(violations * service.penalty[phase]),
        completed=integrate_rate(np.minimum(load, np.maximum(throughput - overhead, 0.0))),
        vm_seconds=integrate_rate(count_vms(paid)[phase]),
    )


def expand_plan(problem: Instance, plan: Plan) -> tuple[Phases, Floats, Floats]:
    """Return the phases, start and end of each change. The first is a dummy change to the initial configuration.

    With `transition.overlap`, the entries are instead the periods in which the paid and the serving VMs are constant.
    """
    if problem.cluster.transition.overlap:
        fleet = FleetTimeline.from_plan(problem, plan)
        return Phases.from_steady_counts(fleet.paid, fleet.serving), fleet.edges[:-1], fleet.edges[1:]
    after = np.vstack([problem.initial, plan.counts])
    phases = Phases.from_changes(problem.cluster.transition, np.vstack([problem.initial, after[:-1]]), after)
    return phases, np.append(0.0, plan.time), np.append(plan.time, problem.timeline.end)


def choose_coverage(problem: Instance, plan: Plan) -> Coverage | None:
    """Return the coverage at the cheapest allowed levels for `plan`, or None without commitments."""
    if problem.commitments is None or problem.coverage is None:
        return None
    curves = build_spend_curves(problem, *expand_plan(problem, plan))
    return problem.coverage.with_levels(problem.commitments.choose_levels(curves))


def evaluate_plan(problem: Instance, plan: Plan) -> Evaluation:
    """Return the cost, metrics and rule violations of a plan whose types are in the cluster's order."""
    cluster = problem.cluster
    before = np.vstack([problem.initial, plan.counts])[:-1]
    durations = np.zeros(len(plan.time))
    if not cluster.transition.overlap:
        durations = Phases.from_changes(cluster.transition, before, plan.counts).ready
    timing = list(_find_timing_faults(problem, plan.time, durations))
    faults = [*timing, *_find_step_faults(problem, plan.time), *_find_count_faults(problem, plan, before)]
    if timing:  # overlapping phases cannot be priced
        return Evaluation(None, faults=tuple(faults))

    phases, start, end = expand_plan(problem, plan)
    totals = integrate_changes(problem, phases, start, end)
    violations = float(totals.violations.sum())
    from_overhead = float(totals.from_overhead.sum())
    rent = totals.vm_cost.sum(axis=0)
    breakdown = {key: float(rent[is_included].sum()) for key, is_included in cluster.rent_parts.items()}
    vm_cost = float(totals.vm_cost.sum())
    if (commitments := problem.commitments) is not None:
        curves = build_spend_curves(problem, phases, start, end)
        breakdown["commitments"] = float(commitments.compute_net_costs(curves, commitments.choose_levels(curves)).sum())
        vm_cost += breakdown["commitments"]
    breakdown["penalty"] = cluster.penalty * (violations - from_overhead)
    breakdown["overhead_penalty"] = cluster.penalty * from_overhead
    breakdown["payback"] = 0.0 - float(totals.payback.sum())
    metrics = {
        "vm_cost": vm_cost,
        "changes": int((before != plan.counts).any(axis=1).sum()),
        "violations": violations,
        "violation_share": violations / problem.operations if problem.operations else None if violations else 0.0,
        "operations_completed": float(totals.completed.sum()),
        "mean_vms": float(totals.vm_seconds.sum()) / problem.timeline.end,
        "peak_vms": int(count_vms(phases.paid).max()),
    }
    faults += _find_limit_faults(problem, metrics)
    return Evaluation(vm_cost + float(totals.net_penalty.sum()), breakdown, metrics, tuple(faults))


def list_warnings(problem: Instance, evaluation: Evaluation) -> list[str]:
    """Return a warning if a valid plan has a large violation share whose penalty is refunded or zero."""
    share = evaluation.metrics["violation_share"] or 0.0
    if share <= WARNING_VIOLATION_SHARE or problem.limits.max_violation_share is not None:
        return []
    breakdown = evaluation.breakdown
    if breakdown["payback"]:
        refunded_share = -breakdown["payback"] / (breakdown["penalty"] + breakdown["overhead_penalty"])
        cause = f"paybacks refund {refunded_share:.1%} of their penalty"
    elif not problem.cluster.penalty:
        cause = "penalty_per_violation is 0"
    else:
        return []
    return [
        f"In this plan {share:.1%} of the operations are late or not handled, and {cause}. "
        "To restrict violations, set [limits] max_violation_share and use the method auto."
    ]


def is_within_limit(amount: Floats | float, limit: float) -> Bools:
    """Return whether `amount` is at most `limit`, up to the relative tolerance."""
    return np.less_equal(amount, limit * (1 + TOLERANCE))


def _format_changes(problem: Instance, time: Floats, is_violated: Bools, describe: Callable[[int], str]) -> list[str]:
    return format_violations(
        np.flatnonzero(is_violated),
        lambda row: f"the change at {problem.format_time(time[row])} {describe(row)}",
        "changes",
    )


def _find_timing_faults(problem: Instance, time: Floats, durations: Floats) -> Iterator[str]:
    end = problem.timeline.end
    previous_time = np.append(-np.inf, time)[:-1]
    ready = np.append(-np.inf, time + durations)[:-1]
    yield from _format_changes(
        problem,
        time,
        ~((time >= 0) & (time < end)),
        lambda _: f"is outside the workload's {problem.format_time(0)} to {problem.format_time(end)}",
    )
    yield from _format_changes(
        problem,
        time,
        time <= previous_time,
        lambda i: f"is not later than the one before it, at {problem.format_time(previous_time[i])}",
    )
    is_early = (time > previous_time) & (time < ready - GRACE_SECONDS - np.spacing(np.abs(time)))
    yield from _format_changes(
        problem, time, is_early, lambda i: f"starts before the one before it ends, at {problem.format_time(ready[i])}"
    )


def _find_step_faults(problem: Instance, time: Floats) -> Iterator[str]:
    step = problem.cluster.step
    is_off_grid = np.abs(time - np.rint(time / step) * step) > GRACE_SECONDS
    yield from _format_changes(
        problem, time, is_off_grid, lambda _: f"is not at a multiple of step_seconds, {step:.15g}"
    )


def _find_count_faults(problem: Instance, plan: Plan, before: Ints) -> Iterator[str]:
    cluster = problem.cluster
    counts = plan.counts
    min_nodes = problem.cluster.transition.min_nodes
    is_unavailable: Bools = (counts > cluster.count) | (counts < 0)

    def describe_unavailable(row: int) -> str:
        type_index = int(is_unavailable[row].argmax())
        name = cluster.names[type_index]
        return f"asks for {counts[row, type_index]} of {name!r}, whose count is {cluster.count[type_index]}"

    yield from _format_changes(problem, plan.time, np.asarray(is_unavailable.any(axis=1)), describe_unavailable)
    vm_counts = count_vms(counts)
    added, removed = count_added_and_removed(before, counts)
    max_added, max_removed = cluster.transition.change_limits
    yield from _format_changes(
        problem, plan.time, vm_counts < min_nodes, lambda i: f"leaves {vm_counts[i]} VMs, and min_nodes is {min_nodes}"
    )
    yield from _format_changes(
        problem, plan.time, added > max_added, lambda i: f"adds {added[i]} VMs, and max_added is {max_added}"
    )
    yield from _format_changes(
        problem,
        plan.time,
        removed > max_removed,
        lambda i: f"removes {removed[i]} VMs, and max_removed is {max_removed}",
    )


def _find_limit_faults(problem: Instance, metrics: dict) -> Iterator[str]:
    for metric, limit in problem.metric_limits.items():
        if not is_within_limit(metrics[metric], limit):
            yield f"the plan has {describe_limit_excess(problem, metric, metrics[metric])}"


def describe_limit_excess(problem: Instance, metric: str, amount: float) -> str:
    """Describe an `amount` of `metric` beside its limit, in the unit of the scenario's key."""
    limits = problem.limits
    if metric == "changes":
        return f"{amount:,.0f} changes, and max_changes is {limits.max_changes:,}"
    if metric == "vm_cost":
        return f"a VM cost of {amount:,.10g}, and the budget is {limits.budget:,.10g}"
    share = amount / problem.operations if problem.operations else np.inf
    return f"a violation share of {share:.10g}, and max_violation_share is {limits.max_violation_share:.10g}"
