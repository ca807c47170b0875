"""The charts of a benchmark: performance profiles, convergence, and savings by size."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label, format_log_ticks
from slaplan.studies.ranking import FUTURE_MARK

LINE_STYLES = ("-", "--", "-.", ":")  # they differ so that curves that coincide can both be seen
MAX_STAGE_ROWS = 16
_CURVES_HEIGHT_INCHES = 3.6
_STAGE_ROW_HEIGHT_INCHES = 0.2
_TIME_SAMPLE_COUNT = 300
_MIN_SECONDS = 1e-5
_PROFILES_CAPTION = (
    "The share of runs that come within a given margin of the best run on their instance: higher is better. "
    "A run without a valid plan never counts, nor does one that was cut off or that misses a best cost of 0."
)
_CONVERGENCE_CAPTION = (
    "The mean over runs of (cost − best) / the larger of the two, where best is the least cost of any run on the "
    "instance. A run counts as 100% until its first plan, and throughout if it was cut off."
)
_STAGES_CAPTION = " Below, each mark is a cheaper plan, in the row of the stage that found it."
_SAVINGS_CAPTION = "Instance by instance, with 95% intervals. Above zero, a method is cheaper."


class _MethodSeries(NamedTuple):
    """One method's rows of a table, and how they are drawn."""

    rows: pd.DataFrame
    label: str
    colour: str
    line_style: str


class _StageSeries(NamedTuple):
    """The times in seconds at which one stage of one method found a cheaper plan, over all runs."""

    stage: str
    colour: str
    times: list[float]


def build_benchmark_charts(runs: pd.DataFrame, by_size: pd.DataFrame, baseline: str, size_unit: str) -> list[Chart]:
    """Return the charts of a benchmark's finished `scored_runs` and its `by_size` table."""
    time_label = "seconds"
    if runs["method_seconds"].count() == runs["seconds"].count():  # release 0.2.0 stored only the total
        runs = _substitute_method_seconds(runs)
        time_label = "method seconds"
    charts = [
        Chart("profiles", "Performance profiles", partial(_draw_profiles, runs, time_label), _PROFILES_CAPTION),
        _build_convergence_chart(runs[runs["best_cost"].notna()], time_label),
    ]
    if by_size["saving"].notna().any():
        draw = partial(_draw_savings, by_size, size_unit)
        charts.append(Chart("savings", f"Saving against {baseline}", draw, _SAVINGS_CAPTION))
    return charts


def _substitute_method_seconds(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the runs with the method's own time in `seconds` and `history`. It is positive, for logarithmic axes."""
    histories = [
        [(max(seconds, _MIN_SECONDS), cost, bound) for (_, cost, bound), seconds in zip(history, times, strict=True)]
        for history, times in zip(runs["history"], runs["history_method_seconds"], strict=True)
    ]
    return runs.assign(
        seconds=runs["method_seconds"].clip(lower=_MIN_SECONDS), history=pd.Series(histories, runs.index, dtype=object)
    )


def _split_by_method(table: pd.DataFrame) -> list[_MethodSeries]:
    series = []
    for index, (method, rows) in enumerate(table.groupby("method", sort=False)):
        label = f"{escape_label(method)} {FUTURE_MARK}" if rows["sees_future"].any() else escape_label(method)
        series.append(_MethodSeries(rows, label, COLOURS[index % len(COLOURS)], LINE_STYLES[index % len(LINE_STYLES)]))
    return series


def _draw_profiles(runs: pd.DataFrame, time_label: str, figure: Figure) -> None:
    cost_axes, time_axes = figure.subplots(1, 2, sharey=True)
    seconds = runs["seconds"].where(runs["is_ranked"])
    runs = runs.assign(
        excess=runs["excess"].mask(runs["excess"] <= OPTIMALITY_GAP, 0.0),
        slowdown=seconds / seconds.groupby(runs["input"]).transform("min"),
    )
    _draw_cumulative_shares(cost_axes, runs, "excess", start=0, min_end=0.01)
    _draw_cumulative_shares(time_axes, runs, "slowdown", start=1, min_end=2)
    cost_axes.set(xlabel="cost above the best", ylabel="share of runs")
    if cost_axes.get_xlim()[1] > 1:  # on a linear scale, one outlier would compress the other runs
        cost_axes.set_xscale("symlog", linthresh=0.1)
        cost_axes.set_xlim(left=-0.01)
    cost_axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:,.6g}%")
    time_axes.set(xlabel=f"{time_label}, as a multiple of the fastest", xscale="log")
    format_log_ticks(time_axes.xaxis)
    figure.legend(*cost_axes.get_legend_handles_labels(), loc="outside right upper")


def _draw_cumulative_shares(axes: Axes, runs: pd.DataFrame, column: str, start: float, min_end: float) -> None:
    """Draw each method's empirical distribution function of `column`. A missing value counts as infinite."""
    end = 1.1 * _get_finite_values(runs[column]).max(initial=min_end)
    for series in _split_by_method(runs):
        values = np.sort(_get_finite_values(series.rows[column]))
        shares = np.arange(len(values) + 1) / len(series.rows)
        axes.step(
            [start, *values, end],
            [*shares, shares[-1]],
            where="post",
            label=series.label,
            color=series.colour,
            linestyle=series.line_style,
        )
    axes.set_ylim(-0.02, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _get_finite_values(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(float)
    return values[np.isfinite(values)]


def compute_primal_gaps(history: Sequence[Sequence[float | None]], best_cost: float, times: np.ndarray) -> np.ndarray:
    """Return the relative gap between a run's incumbent and `best_cost` at each of `times`, or 1 without a plan."""
    steps = np.array([entry[:2] for entry in history if entry[1] is not None], dtype=float).reshape(-1, 2)
    seconds, costs = steps.T
    scale = np.maximum(np.abs(costs), abs(best_cost))
    gaps = np.divide(costs - best_cost, scale, out=np.zeros(len(costs)), where=scale > 0).clip(0, 1)
    return np.append(1.0, gaps)[np.searchsorted(seconds, times, side="right")]


def _build_convergence_chart(runs: pd.DataFrame, time_label: str) -> Chart:
    stages = [stage for series in _split_by_method(runs) for stage in _list_stage_series(series)][:MAX_STAGE_ROWS]
    caption = _CONVERGENCE_CAPTION + _STAGES_CAPTION if stages else _CONVERGENCE_CAPTION
    height = _CURVES_HEIGHT_INCHES + _STAGE_ROW_HEIGHT_INCHES * len(stages)
    return Chart(
        "convergence", "Convergence", partial(_draw_convergence, runs, stages, time_label), caption, height=height
    )


def _list_stage_series(series: _MethodSeries) -> list[_StageSeries]:
    """Return the stages that lowered the method's cost, or nothing if the method has only one stage."""
    times_by_stage: dict[str, list[float]] = {}
    all_stages = set()
    for history, stages in zip(series.rows["history"], series.rows["history_stages"], strict=True):
        all_stages.update(stages)
        previous_cost = None
        for (seconds, cost, _), stage in zip(history, stages, strict=False):  # release 0.2.0 stored no stages
            if cost != previous_cost:
                times_by_stage.setdefault(stage, []).append(seconds)
            previous_cost = cost
    if len(all_stages) < 2:
        return []
    stage_series = [_StageSeries(stage, series.colour, times) for stage, times in times_by_stage.items()]
    return sorted(stage_series, key=lambda stage: min(stage.times))


def _draw_convergence(runs: pd.DataFrame, stages: Sequence[_StageSeries], time_label: str, figure: Figure) -> None:
    if stages:
        height_ratios = [_CURVES_HEIGHT_INCHES, _STAGE_ROW_HEIGHT_INCHES * (len(stages) + 1)]
        axes, bottom_axes = figure.subplots(2, sharex=True, height_ratios=height_ratios)
        _draw_stages(bottom_axes, stages)
    else:
        axes = figure.subplots()
        bottom_axes = axes
    plan_times = [seconds for history in runs["history"] for seconds, cost, _ in history if cost is not None]
    times = np.geomspace(min(plan_times, default=1e-3) / 1.5, 1.5 * runs["seconds"].max(), _TIME_SAMPLE_COUNT)
    for series in _split_by_method(runs):
        gaps = [
            compute_primal_gaps([] if is_cut_off else history, best_cost, times)
            for history, best_cost, is_cut_off in series.rows[["history", "best_cost", "cut_off"]].to_numpy()
        ]
        axes.plot(times, np.mean(gaps, axis=0), label=series.label, color=series.colour, linestyle=series.line_style)
    axes.set(ylabel="distance from the best plan", xscale="log")
    axes.set_yscale("symlog", linthresh=0.01, linscale=0.6)
    axes.set_yticks([0, 0.01, 0.03, 0.1, 0.3, 1], ["0", "1%", "3%", "10%", "30%", "100%"])
    axes.set_ylim(-0.001, 1.2)
    bottom_axes.set_xlabel(time_label)
    format_log_ticks(bottom_axes.xaxis)
    figure.legend(loc="outside right upper")


def _draw_stages(axes: Axes, stages: Sequence[_StageSeries]) -> None:
    for row, series in enumerate(stages):
        axes.plot(series.times, [row] * len(series.times), "|", color=series.colour, markersize=7, rasterized=True)
    axes.set_yticks(range(len(stages)), [escape_label(series.stage) for series in stages])
    axes.set_ylim(len(stages) - 0.4, -0.6)


def _draw_savings(by_size: pd.DataFrame, size_unit: str, figure: Figure) -> None:
    axes = figure.subplots()
    size_classes = pd.Index(by_size["size"].unique())
    methods = [series for series in _split_by_method(by_size) if series.rows["saving"].notna().any()]
    spacing = min(0.12, 0.7 / len(methods))
    for index, (rows, label, colour, _) in enumerate(methods):
        x = size_classes.get_indexer(pd.Index(rows["size"])) + (index - (len(methods) - 1) / 2) * spacing
        errors = [rows["saving"] - rows["saving_low"], rows["saving_high"] - rows["saving"]]
        axes.errorbar(x, rows["saving"], errors, fmt="o", capsize=3, label=label, color=colour)
    axes.axhline(0, color=REFERENCE_COLOUR, linewidth=1)
    axes.set_xticks(range(len(size_classes)), size_classes)
    axes.set(xlabel=size_unit, ylabel="saving", xlim=(-0.5, len(size_classes) - 0.5))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper")
