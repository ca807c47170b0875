"""One decision for a running service, from its load history and with no stored state."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.core.formatting import format_duration
from slaplan.core.settings import NonNegative, SettingsModel, validate_settings
from slaplan.heuristics.scaling import simulation, stateless_control
from slaplan.heuristics.scaling.forecasts import Seasonal
from slaplan.heuristics.scaling.lookahead import DEFAULT_HEDGE
from slaplan.heuristics.scaling.newsvendor import Newsvendor
from slaplan.heuristics.scaling.stateless_control import DEFAULT_BUDGET_SHARE, BudgetShare
from slaplan.io.tables import TableSource
from slaplan.methods.scaling.live_inputs import (
    Time,
    find_current_tick,
    load_live_problem,
    raise_first_load,
    read_forecast,
)
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.instance import count_steps
from slaplan.problems.scaling.timeline import Timeline

MAX_AGE_INTERVALS = 3
MIN_MAX_AGE_SECONDS = 300.0
MAX_CLOCK_SKEW_SECONDS = 60.0


@dataclass(frozen=True)
class LiveDecision:
    """The outcome of `slaplan.control`.

    Attributes
    ----------
    action
        "scale" or "hold".
    configuration
        The VM counts by type to request from now on, including those that are booting.
    change
        The VMs to add (positive) and remove (negative). It is empty for "hold".
    wait_seconds
        The time until the next decision.
    reason
        An explanation in a few sentences.
    """

    action: str
    configuration: dict[str, int]
    change: dict[str, int]
    wait_seconds: float
    reason: str


class _Options(SettingsModel):
    hedge: NonNegative | None
    budget_share: BudgetShare
    max_age_seconds: NonNegative | None


def control(
    scenario: str | Path,
    history: TableSource | None = None,
    *,
    current: Mapping[str, int],
    pending: Mapping[str, int] | None = None,
    forecast: TableSource | None = None,
    now: Time | None = None,
    max_age_seconds: float | None = None,
    hedge: float | None = None,
    budget_share: float = DEFAULT_BUDGET_SHARE,
    overrides: Mapping[str, object] | None = None,
) -> LiveDecision:
    """Make one decision of the method `rhc` for a running service.

    Parameters
    ----------
    scenario
        A scaling scenario's file or directory. It needs no workload.
    history
        The load up to now, as a path or a DataFrame in any format of a workload.
    current, pending
        The VMs by type that are serving, and those that are still booting.
    forecast
        A table with `time`, `rate` and optionally `error`, the mean absolute error. It replaces the built-in forecast.
    now
        The current time. The default is the system time if the input has timestamps or Unix times.
    max_age_seconds
        The age of the latest sample beyond which `history` is stale. The default is three intervals, or at least 300.
    hedge, budget_share
        The options of `rhc`.
    overrides
        Scenario values by dotted key.

    Returns
    -------
    LiveDecision
        The counts to request. On empty or stale input it holds, unless it must restore `min_nodes`.

    Raises
    ------
    InputError
        If the scenario, a table, a count or an option is invalid.
    """
    values = {"hedge": hedge, "budget_share": budget_share, "max_age_seconds": max_age_seconds}
    options = validate_settings(_Options, values, "control")
    if not isinstance(now, date | Real | None):
        raise InputError(Fault(f"now is {now!r}.", key="now", remedy="Pass a datetime or a number."))
    if history is None and forecast is None:
        raise InputError(Fault("There is no load to decide on.", key="history", remedy="Pass history or forecast."))
    problem, has_samples = load_live_problem(scenario, history, overrides or {})
    cluster = problem.cluster
    no_vms = np.zeros(len(cluster.names))
    booting = cluster.parse_counts(pending or {}, no_vms, "pending")
    requested = cluster.parse_counts(current, no_vms, "current") + booting
    if (requested > cluster.count).any():
        message = f"current and pending add up to {cluster.label_by_type(requested)}."
        remedy = f"The pool has {cluster.label_by_type(cluster.count)}; correct the counts, or raise count in vm_types."
        raise InputError(Fault(message, key="current", remedy=remedy))
    start = _restore_min_nodes(cluster, requested)

    hold_reason = None
    if history is not None:
        hold_reason = _check_age(problem, now, options.max_age_seconds) if has_samples else "The history is empty."
    if booting.any() and not cluster.transition.overlap:
        hold_reason = "A change is in progress, and transition.overlap is false."
    hedge = DEFAULT_HEDGE if options.hedge is None else options.hedge
    timeline = None
    if forecast is not None and not hold_reason:
        if now is None and has_samples and problem.start is None:
            now = problem.convert_to_time(problem.timeline.end)
        timeline = read_forecast(forecast, problem, now, problem.timeline.prices[-1], hedge)
        hold_reason = None if timeline else "The forecast is empty or stale: it does not cover the current time."

    if hold_reason:
        following = start
        reason = hold_reason
    elif cluster.transition.overlap:
        following, reason = _decide_stateless(problem, start, timeline, options)
    else:
        following, reason = _decide_sharded(problem, start, timeline, hedge)
    if (start != requested).any():
        reason = f"The count is below min_nodes = {cluster.transition.min_nodes}, which is restored. {reason}"
    change = {name: count for name, count in cluster.label_by_type(following - requested).items() if count}
    wait_seconds = cluster.count_change_steps(start, following) * cluster.step
    return LiveDecision("scale" if change else "hold", cluster.label_by_type(following), change, wait_seconds, reason)


def _restore_min_nodes(cluster: Cluster, counts: Ints) -> Ints:
    """Return `counts` with the most efficient VMs added that `min_nodes` needs."""
    restored = counts.copy()
    for vm_type in cluster.efficiency_order:
        missing_count = max(cluster.transition.min_nodes - int(restored.sum()), 0)
        restored[vm_type] = min(restored[vm_type] + missing_count, cluster.count[vm_type])
    return restored


def _check_age(problem: Scaling, now: Time | None, max_age_seconds: float | None) -> str | None:
    """Return why the problem's workload is too old to decide on, or lies in the future, or None."""
    load = problem.load_samples
    now_tick = find_current_tick(load.clock, load.origin, now, problem.settings.time_zone)
    now_seconds = problem.timeline.end if now_tick is None else (now_tick - load.origin) * load.clock.seconds_per_tick
    if max_age_seconds is None:
        max_age_seconds = max(MAX_AGE_INTERVALS * problem.interval, MIN_MAX_AGE_SECONDS)
    age = now_seconds - load.last_sample_seconds
    latest_time = load.clock.format_tick(load.origin + load.last_sample_seconds / load.clock.seconds_per_tick)
    if age < -MAX_CLOCK_SKEW_SECONDS - problem.interval:
        return (
            f"The history's latest sample, at {latest_time}, is "
            f"{format_duration(-age)} after the current time. Set time_zone if its timestamps are not UTC, "
            "or remove the later rows."
        )
    if age <= max_age_seconds:
        return None
    return (
        f"The history is stale: its latest sample, at {latest_time}, "
        f"is {format_duration(age)} old, and the limit is {format_duration(max_age_seconds)}."
    )


def _decide_stateless(problem: Scaling, start: Ints, forecast: Timeline | None, options: _Options) -> tuple[Ints, str]:
    cluster = problem.cluster
    timeline = problem.timeline
    newsvendor = Newsvendor(cluster, problem.sunk_coverage)
    latest_load = float(timeline.load[-1])
    lead_seconds = cluster.transition.boot_seconds + cluster.step
    if forecast:
        window = forecast.fit_duration(lead_seconds + cluster.transition.shutdown_seconds)
        expected_load = float(window.load.max())
        window = raise_first_load(window, latest_load, cluster.step)
        low, high = newsvendor.select_band(window, problem.limits.max_violation_share, newsvendor.service.penalty)
    else:
        stride = stateless_control.count_steps_per_sample(problem)
        sample_count = count_steps(timeline.end, stride * cluster.step)
        first = max(sample_count - int(stateless_control.MAX_HISTORY_SECONDS / cluster.step) // stride, 0)
        edges = np.minimum(np.arange(first * stride, problem.steps + 1) * cluster.step, timeline.end)
        load = timeline.compute_mean_loads(edges)[::stride]
        prices = timeline.prices[timeline.find_segments(edges[:-1:stride])]
        bands = stateless_control.compute_size_bands(
            problem, load, prices, options.hedge, options.budget_share, Budget()
        )
        low = int(bands.low[-1])
        high = int(bands.high[-1])
        expected_load = float(bands.mean[-1])
    following = newsvendor.move_into_band(start, newsvendor.find_size(start), low, high)
    min_nodes = cluster.transition.min_nodes
    return following, (
        f"The forecast for the next {format_duration(lead_seconds)} is {expected_load:,.6g} operations per second. "
        f"With its uncertainty, {low + min_nodes:,} VMs are worth starting and {high + min_nodes:,} are worth keeping. "
        f"The requested VMs handle {cluster.throughput_of(following):,.6g}."
    )


def _decide_sharded(problem: Scaling, start: Ints, forecast: Timeline | None, hedge: float) -> tuple[Ints, str]:
    from slaplan.methods.scaling.controller import Controller

    cluster = problem.cluster
    timeline = problem.timeline
    counts = cluster.label_by_type(start)
    controller = Controller(problem, hedge=1.0 if forecast else hedge)  # a forecast's error includes the hedge
    recent = simulation.compute_recent_load(timeline, timeline.end, controller.memory_seconds)
    if forecast:
        rates = pd.Series(forecast.load, pd.to_timedelta(forecast.edges[:-1], unit="s"))
        decision = controller.decide(counts, rates, forecast.error, recent=recent)
    else:
        per_step = simulation.count_intervals_per_step(problem)
        interval = cluster.step / per_step
        interval_count = min(count_steps(timeline.end, interval), simulation.MAX_HISTORY)
        past = timeline.compute_mean_loads(np.maximum(timeline.end - np.arange(interval_count, -1, -1) * interval, 0))
        leads = count_steps(problem.horizon_seconds, cluster.step) * per_step
        rate, error = Seasonal(problem.season_seconds / interval)(past, leads)
        decision = controller.decide(counts, rate, error, interval_seconds=interval, recent=recent)
    return cluster.parse_counts(decision.configuration, start, "configuration"), decision.reason
