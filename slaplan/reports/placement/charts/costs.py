"""The chart of each VM type's cost in the plan and in the initial fleet."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from slaplan.core.formatting import format_value
from slaplan.problems.placement.instance import Instance
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label, use_thousands_separator

MAX_TYPES = 12  # the remaining types are summed into one bar
GROUP_THICKNESS = 0.76  # of one type's bars, as a share of the distance between two types
LABEL_MARGIN_FACTOR = 1.17  # extends the x axis, so that the longest bar's label fits


def build_cost_chart(instance: Instance, shopping_list: pd.DataFrame, period: str) -> Chart:
    """Return a bar chart of the cost by VM type. `period` completes the axis label, as in "a month"."""
    costs = shopping_list.groupby("type", sort=False)["cost"].sum().to_frame("plan")
    if len(instance.initial_fleet):
        today_costs = np.bincount(instance.initial_fleet.type, instance.baseline.vm_costs, len(instance.types))
        costs.insert(0, "today", pd.Series(today_costs).groupby(instance.source.types.type_name).sum())
    costs = costs.iloc[np.argsort(-costs.max(axis=1).to_numpy(), kind="stable")]
    if len(costs) > MAX_TYPES:
        others = costs[MAX_TYPES - 1 :]
        costs = pd.concat([costs[: MAX_TYPES - 1], others.sum().to_frame(f"{len(others):,} other types").T])
    height = 0.8 + len(costs) * (0.14 + 0.13 * costs.shape[1])
    caption = "Rent, launch fees and peak fees; moves and penalties are not included."
    if instance.commitments is not None:
        caption += " The rent is at list prices, before commitments."
    table = costs.rename_axis("type").reset_index()
    return Chart("cost-by-type", "Cost by type", partial(_draw_cost_bars, costs, period), caption, table, height)


def _draw_cost_bars(costs: pd.DataFrame, period: str, figure: Figure) -> None:
    axes = figure.subplots()
    bar_thickness = GROUP_THICKNESS / costs.shape[1]
    for index, (name, amounts) in enumerate(costs.items()):
        y = np.arange(len(costs)) - GROUP_THICKNESS / 2 + bar_thickness * (index + 0.5)
        colour = COLOURS[0] if name == "plan" else REFERENCE_COLOUR
        bars = axes.barh(y, amounts, bar_thickness, label=name, color=colour)
        axes.bar_label(bars, [format_value(amount) if amount else "" for amount in amounts], padding=3, fontsize=8)
    axes.set_yticks(range(len(costs)), map(escape_label, costs.index))
    x_limit = LABEL_MARGIN_FACTOR * costs.to_numpy().max() or 1
    axes.set(xlabel=f"cost {period}", xlim=(0, x_limit), ylim=(len(costs) - 0.5, -0.5))
    use_thousands_separator(axes.xaxis)
    axes.locator_params(axis="x", nbins=6)
    axes.grid(False, axis="y")
    if costs.shape[1] > 1:
        figure.legend(loc="outside right upper")
