"""The parts of the report page that are specific to scaling."""

from typing import cast

import numpy as np
import pandas as pd

from slaplan.core.arrays import Ints
from slaplan.core.formatting import format_count, format_duration, format_value, select_time_unit
from slaplan.core.result import Result
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.evaluator import expand_plan, integrate_changes
from slaplan.problems.scaling.performance import AdditiveModel
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.profile import ProfileModel
from slaplan.reports.charts import Chart
from slaplan.reports.pages import Section
from slaplan.reports.scaling.trajectory import Trajectory

CLOSE_UP_SAMPLES = 200  # samples
MAX_LISTED_CHANGES = 20


def describe_result(result: Result) -> list[str]:
    """Return the sentences that summarise a result."""
    problem, plan = _get_problem_and_plan(result)
    metrics = result.metrics
    vm_counts = np.append(problem.initial.sum(), plan.counts.sum(axis=1))
    size = (
        format_count(vm_counts[0], "VM")
        if vm_counts.min() == vm_counts.max()
        else f"{vm_counts.min():,} to {vm_counts.max():,} VMs"
    )
    action = f"Run {size}, with {format_count(metrics['changes'], 'change')}" if metrics["changes"] else f"Keep {size}"
    sentences = [
        f"{action} over {format_duration(problem.timeline.end)}, for a cost of {format_value(result.cost)}.",
        f"VMs cost {format_value(metrics['vm_cost'])}, and {metrics['mean_vms']:,.1f} run on average.",
    ]
    if not metrics["violations"]:
        return [*sentences, "Every operation is handled in time."]
    share = f" ({format_value(metrics['violation_share'], '_share')} of the load)" if problem.operations else ""
    net_penalty = sum(result.breakdown[part] for part in ("penalty", "overhead_penalty", "payback"))
    amount = f"{metrics['violations']:,.0f}" if metrics["violations"] >= 10 else format_value(metrics["violations"])
    if problem.settings.penalty_per_violation is None:
        return [*sentences, f"{amount} operations{share} are late or not handled."]
    after = " after paybacks" if result.breakdown["payback"] else ""
    return [
        *sentences,
        f"{amount} operations{share} are late or not handled, which costs {format_value(net_penalty)}{after}.",
    ]


def list_assumptions(problem: Scaling) -> dict[str, str]:
    """Return the scenario's assumptions by topic."""
    cluster = problem.cluster
    timeline = problem.timeline
    limits = problem.limits
    since = "" if problem.start is None else f" from {_format_time(problem, 0.0)}"
    caps = {"violation share": limits.max_violation_share, "VM cost": limits.budget, "changes": limits.max_changes}
    limit_texts = [
        f"{name} at most {format_value(cap, name.replace(' ', '_'))}" for name, cap in caps.items() if cap is not None
    ]
    return {
        "workload": f"{format_duration(timeline.end)}{since}, sampled every {format_duration(problem.interval)}",
        "load": f"{format_value(problem.operations / timeline.end)} operations per second on average, "
        f"and {format_value(timeline.load.max())} at the peak",
        "pool": f"{format_count(cluster.count.sum(), 'VM')} of {format_count(len(cluster.names), 'type')}, "
        f"at prices that {'are fixed' if timeline.has_fixed_prices else 'vary'}; "
        f"{problem.initial.sum():,} at the start, and never fewer than {cluster.transition.min_nodes:,}",
        "performance": _describe_performance(problem),
        "penalty": "none"
        if problem.settings.penalty_per_violation is None
        else f"{np.format_float_positional(cluster.penalty)} for each operation that is late or not handled",
        **_describe_transition(problem),
        "limits": "; ".join(limit_texts) or "none",
    }


def build_charts(result: Result) -> list[Chart]:
    """Return the overview chart and, for a long workload, a close-up of its worst overload or highest load."""
    from slaplan.reports.scaling.charts import build_trajectory_chart

    problem, plan = _get_problem_and_plan(result)
    trajectory = Trajectory.from_plan(problem, plan)
    end = problem.timeline.end
    charts = [build_trajectory_chart(problem, trajectory, "load", "Load against capacity")]
    if end > 6 * (span := CLOSE_UP_SAMPLES * problem.interval):
        overload = (
            np.maximum(trajectory.load - trajectory.capacity, 0.0) * trajectory.is_overloaded * trajectory.seconds
        )
        subject, size = ("worst overload", overload) if overload.any() else ("highest load", trajectory.load)
        start = float(np.clip(trajectory.edges[size.argmax()] - span / 2, 0, end - span))
        charts.append(
            build_trajectory_chart(
                problem, Trajectory.from_plan(problem, plan, start, start + span), "close-up", f"Around the {subject}"
            )
        )
    return charts


def build_details(result: Result) -> list[Section]:
    """Return the tables of VMs by type and of the first changes."""
    problem, plan = _get_problem_and_plan(result)
    cluster = problem.cluster
    phases, start, end = expand_plan(problem, plan)
    seconds = np.diff(phases.compute_boundaries(end - start), axis=0)
    types = {
        "type": cluster.names,
        "available": cluster.count,
        "at the start": problem.initial,
        "most at once": phases.paid.max(axis=(0, 1)),
        "VM hours": np.einsum("pc,pct->t", seconds, phases.paid) / 3600,
        "cost": integrate_changes(problem, phases, start, end).vm_cost.sum(axis=0),
    }
    by_cost = pd.DataFrame(types).sort_values("cost", ascending=False, kind="stable")
    return [Section("VMs by type", table=by_cost), _build_changes_section(problem, plan)]


def _get_problem_and_plan(result: Result) -> tuple[Scaling, Plan]:
    problem = cast(Scaling, result.problem)
    return problem, problem.align_plan(result.require_plan())


def _build_changes_section(problem: Scaling, plan: Plan) -> Section:
    if not len(plan.time):
        return Section("Changes")
    after: Ints = plan.counts[:MAX_LISTED_CHANGES]
    moves = np.diff(after, axis=0, prepend=problem.initial[None])
    table = {
        "when": [_format_time(problem, time) for time in plan.time[:MAX_LISTED_CHANGES]],
        "change": [problem.cluster.describe_change(move) or "none" for move in moves],
        "VMs": after.sum(axis=1),
        "throughput (per second)": problem.cluster.compute_service(after).throughput,
    }
    more = [f"The first {len(after)} of {len(plan.time):,}. The plan's changes.csv has them all."]
    return Section("Changes", more if len(plan.time) > len(after) else [], table=pd.DataFrame(table))


def _format_time(problem: Scaling, seconds: float) -> str:
    if problem.start is not None:
        return f"{problem.start + pd.Timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S %Z}".rstrip()
    if select_time_unit(problem.timeline.end)[1] < 3600:
        return f"{seconds:,.10g} s"
    days, rest = divmod(seconds, 86400)
    return f"{days:,.0f} d {pd.Timestamp(rest, unit='s'):%H:%M:%S}"


def _describe_performance(problem: Scaling) -> str:
    model = problem.cluster.performance
    if isinstance(model, AdditiveModel):
        late = f"; {format_value(model.drop, '_share')} of handled operations are late" if model.drop else ""
        return f"throughput adds up over the VMs{late}"
    return (
        "fitted to measured runs; the notes give its error"
        if isinstance(model, ProfileModel)
        else "a model of your own"
    )


def _describe_transition(problem: Scaling) -> dict[str, str]:
    transition = problem.cluster.transition
    caps = {"adds": transition.max_added, "removes": transition.max_removed}
    facts = {
        "a change": f"may start every {format_duration(problem.cluster.step)}"
        + "".join(f"; {verb} at most {format_count(cap, 'VM')}" for verb, cap in caps.items() if cap is not None),
        "delay": f"{format_duration(transition.boot_seconds)} to boot, "
        f"{format_duration(transition.shutdown_seconds)} to shut down",
    }
    if transition.overlap:
        facts["a change"] += "; may start while earlier ones are in progress"
    if transition.has_rebalance:
        facts["rebalance"] = (
            f"{format_count(transition.shards, 'shard')}; "
            f"each one that moves takes {format_duration(transition.seconds_per_shard)} "
            f"and {transition.overhead_per_shard:,g} operations per second"
        )
    return facts
