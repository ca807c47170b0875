"""The chart of a result's commitments: the duration curve of each one's spend, against its level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from slaplan.problems.commitments.terms import SpendCurve
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label, use_thousands_separator

MAX_PANELS = 4
MAX_STEPS = 1000  # a curve with more values is sampled
_CAPTION = (
    "The hourly spend at list price, sorted from the highest to the lowest. A further unit of level pays for itself "
    "if the spend reaches it for a larger share of the horizon than the break-even share, which is 100% less the "
    "discount."
)


def build_duration_chart(table: pd.DataFrame, curves: Sequence[SpendCurve], horizon_hours: float) -> Chart:
    """Return a panel for each of the largest commitments in `table`, which is `Result.commitments`."""
    indices = sorted(table[["fee", "list_cost"]].max(axis="columns").nlargest(MAX_PANELS).index)

    def draw_panels(figure: Figure) -> None:
        panels = figure.subplots(len(indices), squeeze=False, sharex=True)[:, 0]
        for axes, index in zip(panels, indices, strict=True):
            _draw_curve(axes, table.iloc[index], curves[index], horizon_hours)
        panels[-1].set_xlabel("share of the horizon")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")

    caption = _CAPTION if len(table) <= MAX_PANELS else f"{_CAPTION} These are the {MAX_PANELS} largest commitments."
    return Chart("commitments", "Spend against the commitment level", draw_panels, caption, height=1 + 2 * len(indices))


def _draw_curve(axes: Axes, row: pd.Series, curve: SpendCurve, horizon_hours: float) -> None:
    # The last step is the time without any spend, which the curve may omit.
    spend = np.append(curve.spend[::-1], 0.0)
    edges = np.concatenate([[0.0], np.cumsum(curve.hours[::-1]) / horizon_hours, [1.0]]).clip(max=1.0)
    if len(spend) > MAX_STEPS:
        sampled_edges = np.linspace(0, 1, MAX_STEPS + 1)
        spend = spend[np.searchsorted(edges, sampled_edges[:-1], side="right") - 1]
        edges = sampled_edges
    covered = np.minimum(spend, row["level"])
    axes.stairs(covered, edges, fill=True, color=COLOURS[0], alpha=0.7, label="covered")
    axes.stairs(spend, edges, baseline=covered, fill=True, color=COLOURS[1], alpha=0.7, label="at list price")
    unused_top = np.full(len(spend), row["level"])
    axes.stairs(unused_top, edges, baseline=covered, fill=True, color=REFERENCE_COLOUR, alpha=0.3, label="paid, unused")
    axes.axhline(row["level"], color="black", linewidth=1.2, label="level")
    axes.axvline(1 - row["discount"], color=COLOURS[-1], linestyle="--", linewidth=0.9, label="break-even share")
    max_spend = max(spend[0], row["level"]) or 1.0
    axes.set(title=escape_label(row["name"]), ylabel="list price per hour", xlim=(0, 1), ylim=(0, 1.08 * max_spend))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    use_thousands_separator(axes.yaxis)
