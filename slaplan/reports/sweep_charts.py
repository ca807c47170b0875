"""The chart of a sweep: the costs with their confidence intervals, above the bounds."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label, use_thousands_separator
from slaplan.studies.grid import format_assignments, format_literal
from slaplan.studies.ranking import FUTURE_MARK

MAX_ROWS = 40
MIN_RATIO_FOR_LOG_SCALE = 100
_CAPTION = (
    "The best possible cost lies in the pale band. Whiskers are 95% intervals over seeds; hollow marks are undecided."
)


def build_cost_chart(summary: pd.DataFrame, factors: Sequence[str]) -> Chart:
    """Return curves along the numeric key with the most values, or else a chart with one row for each setting."""
    keys = [key for key in (*factors, "method") if summary[key].nunique(dropna=False) > 1] or ["method"]
    value_counts = {key: summary[key].nunique() for key in keys if _is_numeric_axis(summary[key])}
    x_key = max(value_counts, key=value_counts.__getitem__, default=None)
    if x_key and value_counts[x_key] > 2 and len(summary) / value_counts[x_key] <= len(COLOURS):
        draw = partial(_draw_curves, summary, x_key, [key for key in keys if key != x_key])
        return Chart("cost", f"Cost by {x_key}", draw, _CAPTION, height=4)
    rows = summary.head(MAX_ROWS)
    caption = f"{_CAPTION} These are the first {MAX_ROWS} settings." if len(summary) > MAX_ROWS else _CAPTION
    return Chart("cost", "Cost by setting", partial(_draw_rows, rows, keys), caption, height=1.1 + 0.27 * len(rows))


def _is_numeric_axis(values: pd.Series) -> bool:
    return is_numeric_dtype(values) and not is_bool_dtype(values) and bool(values.notna().all())


def _format_labels(summary: pd.DataFrame, keys: Sequence[str], includes_keys: bool) -> list[str]:
    """Return a label for each row, with its values of `keys`."""

    def format_value(key: str, value: object) -> str:
        is_assignment = includes_keys and key != "method"
        return escape_label(format_assignments({key: value}) if is_assignment else format_literal(value))

    rows = summary[list(keys)].astype(object).to_numpy()
    labels = [
        ", ".join(format_value(key, value) for key, value in zip(keys, row, strict=True) if not pd.isna(value))
        for row in rows
    ]
    if summary["sees_future"].nunique() == 1:
        return labels
    return [
        f"{label} {FUTURE_MARK}" if sees_future else label
        for label, sees_future in zip(labels, summary["sees_future"], strict=True)
    ]


def _compute_error_bars(rows: pd.DataFrame) -> np.ndarray:
    """Return the distances from each mean cost to the limits of its interval, with shape (2, rows)."""
    return np.array([rows["cost"] - rows["cost_low"], rows["cost_high"] - rows["cost"]])


def _list_face_colours(rows: pd.DataFrame, colour: str) -> list[str]:
    return ["white" if verdict == "undecided" else colour for verdict in rows["verdict"]]


def _draw_curves(summary: pd.DataFrame, x_key: str, series_keys: Sequence[str], figure: Figure) -> None:
    axes = figure.subplots()
    summary = summary[summary["cost"].notna().groupby(summary["method"]).transform("any")]
    # A curve is marked as a whole if any of its points sees the future.
    unmarked_labels = np.array(_format_labels(summary.assign(sees_future=False), series_keys, includes_keys=True))
    summary = summary.assign(sees_future=summary["sees_future"].groupby(unmarked_labels).transform("any"))
    series = summary.groupby(np.array(_format_labels(summary, series_keys, includes_keys=True)), sort=False)
    for colour, (label, rows) in zip(COLOURS, series, strict=False):
        rows = rows.sort_values(x_key)
        x = rows[x_key].to_numpy(float)
        axes.fill_between(x, rows["bound"], rows["cost"], color=colour, alpha=0.3 / max(2, len(series)), linewidth=0)
        axes.errorbar(x, rows["cost"], _compute_error_bars(rows), color=colour, capsize=3, elinewidth=0.8, label=label)
        axes.scatter(x, rows["cost"], s=28, facecolors=_list_face_colours(rows, colour), edgecolors=colour, zorder=3)
    axes.set(xlabel=escape_label(x_key), ylabel="cost")
    x_values = summary[x_key].to_numpy(float)
    if x_values.min() > 0 and x_values.max() >= MIN_RATIO_FOR_LOG_SCALE * x_values.min():
        axes.set_xscale("log")
    elif (x_values % 1 == 0).all():
        axes.locator_params(axis="x", integer=True)
    use_thousands_separator(axes.yaxis)
    if series_keys:
        figure.legend(loc="outside right upper")


def _draw_rows(summary: pd.DataFrame, keys: Sequence[str], figure: Figure) -> None:
    axes = figure.subplots()
    y = np.arange(len(summary))
    costs = summary["cost"]
    colour = COLOURS[0]
    axes.barh(y, costs - summary["bound"], 0.5, summary["bound"], color=colour, alpha=0.18)
    axes.errorbar(costs, y, xerr=_compute_error_bars(summary), fmt="none", color=colour, capsize=3, elinewidth=0.8)
    axes.scatter(costs, y, s=34, facecolors=_list_face_colours(summary, colour), edgecolors=colour, zorder=3)
    if pd.notna(costs.iloc[0]):
        axes.axvline(costs.iloc[0], color=REFERENCE_COLOUR, linestyle="--", linewidth=0.9)
    transform = axes.get_yaxis_transform()
    for row in np.flatnonzero(costs.isna()).tolist():
        axes.text(0.01, row, summary["verdict"].iloc[row], transform=transform, color=REFERENCE_COLOUR, va="center")
    axes.use_sticky_edges = False
    axes.set_yticks(y, _format_labels(summary, keys, includes_keys=False))
    axes.set(xlabel="cost", ylim=(len(summary) - 0.4, -0.6), title=f"by {', '.join(map(escape_label, keys))}")
    use_thousands_separator(axes.xaxis)
