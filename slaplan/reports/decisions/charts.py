"""The charts of a decision: the cost against each commitment's level, and the cost and regret in each future."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label, use_thousands_separator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from slaplan.studies.decisions.decision import Decision

MAX_CURVES = 3
MAX_BAR_GROUPS = 10  # More futures are drawn as lines.
GROUP_WIDTH = 0.8
SERIES = {  # by the prefix of their columns
    "": ("this decision", COLOURS[0]),
    "base_": ("planning on the base case", COLOURS[1]),
    "today_": ("today's fleet", COLOURS[3]),
    "known_": ("knowing the future", REFERENCE_COLOUR),
}


def build_charts(decision: Decision) -> list[Chart]:
    """Return the charts of a valid decision."""
    futures = decision.futures
    regret_caption = "The regret is the cost above that of the best plan found for a future that is known in advance."
    charts = [
        Chart("costs", "Cost in each future", partial(_draw_futures, futures, "cost")),
        Chart("regrets", "Regret in each future", partial(_draw_futures, futures, "regret"), regret_caption),
    ]
    if len(decision.curve):
        caption = (
            "Each future takes the best of the plans that were found, so the best possible cost may be lower away from "
            "the decision. At the break-even point, the commitment costs as much as buying none of it."
        )
        charts.insert(0, Chart("curve", "Cost against the commitment level", partial(_draw_curves, decision), caption))
    return charts


def select_chart(decision: Decision, name: str | None) -> Chart:
    """Return the chart with this name, by default the first."""
    charts = {chart.name: chart for chart in build_charts(decision)}
    if name is not None and name not in charts:
        raise InputError(Fault(f"There is no chart {name!r}.", key="name", remedy=suggest_name(name, charts)))
    return charts[name or next(iter(charts))]


def _draw_futures(futures: pd.DataFrame, measure: str, figure: Figure) -> None:
    axes = figure.add_subplot()
    prefixes = [prefix for prefix in SERIES if prefix + measure in futures]
    is_listed = len(futures) <= MAX_BAR_GROUPS
    futures = futures if is_listed else futures.sort_values("known_cost")
    position = np.arange(1, len(futures) + 1)
    width = GROUP_WIDTH / len(prefixes)
    for index, prefix in enumerate(prefixes):
        label, colour = SERIES[prefix]
        values = futures[prefix + measure].to_numpy(float)
        if is_listed:
            axes.bar(position + (index - (len(prefixes) - 1) / 2) * width, values, width, label=label, color=colour)
        else:
            axes.plot(position, values, marker=".", label=label, color=colour, zorder=len(SERIES) - index + 2)
    if is_listed:
        labels = [
            f"{escape_label(name)}\n{weight:.0%}"
            for name, weight in zip(futures["future"], futures["weight"], strict=True)
        ]
        axes.set_xticks(position, labels)
    else:
        axes.set_xlabel("futures, in order of their cost if known")
        axes.locator_params(axis="x", integer=True)
    axes.set_ylabel(measure)
    axes.set_ylim(bottom=0)
    use_thousands_separator(axes.yaxis)
    figure.legend(loc="outside lower center", ncols=len(prefixes))


def _draw_curves(decision: Decision, figure: Figure) -> None:
    choice = decision.choice.set_index("name")
    base_levels = decision.base_choice.set_index("name")["level"]
    curves = dict(list(decision.curve.groupby("name", sort=False)))
    names = choice["to_buy"].reindex(list(curves)).nlargest(MAX_CURVES).index
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        curve = curves[name]
        axes.plot(curve["level"], curve["cost"], color=COLOURS[0])
        axes.axhline(curve["cost"].iloc[0], color=REFERENCE_COLOUR, linestyle="--", linewidth=1, label="without buying")
        points = (
            (choice["level"][name], "this decision", "o", COLOURS[0]),
            (base_levels.get(name, np.nan), "base case", "^", COLOURS[1]),
            (choice["break_even"][name], "break-even", "s", COLOURS[5]),
        )
        for level, label, marker, colour in points:
            if curve["level"].min() <= level <= curve["level"].max():
                cost = np.interp(level, curve["level"], curve["cost"])
                axes.plot(level, cost, marker, color=colour, label=f"{label}: {level:,.4g}")
        axes.set_xlabel(f"level of {escape_label(name)}, in list price per hour")
        axes.set_ylabel(f"{decision.objective} cost")
        use_thousands_separator(axes.yaxis)
        axes.legend()
