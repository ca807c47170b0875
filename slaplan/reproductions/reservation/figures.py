"""The paper's Figs. 4 to 8."""

from itertools import cycle
from typing import Final

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label
from slaplan.reproductions.reservation.experiments import (
    FIG_4_MAX_RESERVE,
    FIG_5_RESERVES,
    TARGETS,
    get_table_i_reserves,
)

LEGEND_LOCATION: Final = "outside right upper"
METHOD_MARKERS = "xD+v*"
TABLE_I_COLOUR = "#c9ced3"


def build_rejection_chart(table: pd.DataFrame) -> Chart:
    """Return Fig. 4."""

    def draw_rejections(figure: Figure) -> None:
        axes = figure.subplots()
        for (high_share, rows), colour in zip(table.groupby("q"), COLOURS, strict=False):
            axes.plot(rows["reserved"], rows["low"], color=colour, label=f"q = {high_share}")
            axes.plot(rows["reserved"], rows["high"], "--", color=colour)
        for target in TARGETS:
            axes.axhline(target, color=REFERENCE_COLOUR, linestyle=":")
        for label, style in {"low priority": "-", "high priority": "--", "targets": ":"}.items():
            axes.plot([], [], style, color=REFERENCE_COLOUR, label=label)
        axes.set(xlabel="reserved servers", ylabel="rejection probability", xlim=(0, FIG_4_MAX_RESERVE), ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.legend(loc=LEGEND_LOCATION)

    caption = "40,000 servers and 41,200 requests per time unit, of which the share q has high priority."
    return Chart("fig-4", "Fig. 4: rejection probabilities by reserved servers", draw_rejections, caption, table)


def build_sizing_chart(table: pd.DataFrame, method_servers: pd.DataFrame) -> Chart:
    """Return Fig. 5. `method_servers` has the rows of `table`, and a column for each added method."""

    def draw_servers(figure: Figure) -> None:
        axes = figure.subplots()
        for reserved, marker in zip(FIG_5_RESERVES, "os^", strict=True):
            axes.plot(table["high_rate"], table[f"reserved_{reserved}"], marker=marker, label=f"{reserved} reserved")
        axes.plot(table["high_rate"], table["optimum"], "--", color="black", linewidth=1, label="optimum")
        for label, marker in zip(method_servers, cycle(METHOD_MARKERS)):
            axes.plot(table["high_rate"], method_servers[label], marker=marker, label=escape_label(label))
        axes.set(xlabel="arrival rate of high-priority requests, out of 300", ylabel="fewest servers")
        figure.legend(loc=LEGEND_LOCATION)

    caption = "The optimum, which the paper does not draw, has the best reservation at each rate."
    values = pd.concat([table, method_servers], axis="columns")
    return Chart("fig-5", "Fig. 5: the fewest servers by high-priority rate", draw_servers, caption, values)


def build_rate_chart(table: pd.DataFrame, method_rates: pd.DataFrame) -> Chart:
    """Return Fig. 6. `method_rates` is indexed by q and servers, and has a column for each added method."""
    added = method_rates.reindex(pd.MultiIndex.from_frame(table[["q", "servers"]])).set_axis(table.index)

    def draw_rates(figure: Figure) -> None:
        axes = figure.subplots()
        for (high_share, rows), colour in zip(table.groupby("q"), COLOURS, strict=False):
            axes.plot(rows["servers"], rows["rate"], color=colour, label=f"q = {high_share}")
            for label, marker in zip(added, cycle(METHOD_MARKERS)):
                axes.plot(rows["servers"], added[label].loc[rows.index], marker, color=colour)
        for label, marker in zip(added, cycle(METHOD_MARKERS)):
            axes.plot([], [], marker, color=REFERENCE_COLOUR, label=escape_label(label))
        axes.set(xlabel="servers", ylabel="highest arrival rate (requests per time unit)")
        figure.legend(loc=LEGEND_LOCATION)

    caption = "Each point of a line has the best reservation for its number of servers."
    values = pd.concat([table, added], axis="columns")
    return Chart("fig-6", "Fig. 6: the highest arrival rate by servers", draw_rates, caption, values)


def build_reserve_chart(number: int, high_share: float, reserves: pd.DataFrame, method_reserves: pd.DataFrame) -> Chart:
    """Return Fig. 7 or 8. Both tables are indexed by servers.

    `reserves` has a column for the settings in force, and one for the other reading of the rate's grid.
    """
    servers = reserves.index
    advised = pd.Series(get_table_i_reserves(high_share, servers), servers, name="Table I")
    added = method_reserves.reindex(servers)

    def draw_reserves(figure: Figure) -> None:
        axes = figure.subplots()
        current, other = reserves.columns
        axes.step(servers, advised, where="mid", color=TABLE_I_COLOUR, linewidth=7, label="Table I")
        axes.step(servers, reserves[current], where="mid", color=COLOURS[0], label=current)
        axes.plot(servers, reserves[other], ".", color=COLOURS[5], label=other)
        for label, marker in zip(added, cycle(METHOD_MARKERS)):
            axes.plot(servers, added[label], marker, color="black", label=escape_label(label))
        axes.set(xlabel="servers", ylabel="best number of reserved servers", xlim=(0, None), ylim=(0, None))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc=LEGEND_LOCATION)

    title = f"Fig. {number}: the reservation that allows the highest rate, for q = {high_share}"
    caption = "With rate_step=0 the rates are exact. On a grid of rates, several reservations tie."
    values = pd.concat([reserves, advised, added], axis="columns").reset_index()
    return Chart(f"fig-{number}", title, draw_reserves, caption, values, height=3.0)
