"""Charts of money flows: a Sankey diagram by provider, and the payments between providers."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slaplan.core.arrays import Floats
from slaplan.core.formatting import format_count, format_value
from slaplan.problems.federation.accounts import AccountTotals
from slaplan.reports.charts import (
    COLOURS,
    REFERENCE_COLOUR,
    VIOLATION_COLOUR,
    Chart,
    escape_label,
    use_thousands_separator,
)
from slaplan.reports.federation.charts.groups import group_providers

MAX_PROVIDERS = 8
MAX_PAIRS = 12
INFLOW_COLOURS = {"from customers": COLOURS[0], "from partners": COLOURS[1], "losses": COLOURS[3]}
OUTFLOW_COLOURS = {
    "profits": COLOURS[2],
    "hosts": REFERENCE_COLOUR,
    "to partners": COLOURS[1],
    "SLA penalties": VIOLATION_COLOUR,
}
BAR_SPACING = 0.11  # between two bars, as a share of all the money; a label of two lines fits in it
BAR_WIDTH = 0.025  # the width of a bar; a band is 1 long


def build_money_chart(totals: AccountTotals) -> Chart | None:
    """Build the Sankey diagram of each provider's income and expenses, or return None if there are none."""
    lines = pd.DataFrame(totals.compute_line_totals()).groupby(totals.provider).sum()
    amounts = [
        lines["revenue"],
        lines["outsourcing_received"] + lines["compensation_received"],
        (-lines["profit"]).clip(0),
        lines["profit"].clip(0),
        lines["hosts"],
        lines["outsourcing_paid"] + lines["compensation_paid"],
        lines["penalties"],
    ]
    table = pd.concat(amounts, axis=1, keys=[*INFLOW_COLOURS, *OUTFLOW_COLOURS])
    group, names = group_providers(totals.problem, table[[*INFLOW_COLOURS]].sum(axis=1).to_numpy(), MAX_PROVIDERS)
    if not names:
        return None
    plotted = table[group >= 0].groupby(group[group >= 0]).sum().set_axis(names)
    return Chart(
        "money",
        "Where the money goes",
        partial(_draw_flows, plotted),
        "A band is as wide as its amount. Each provider is labelled with its profit. What partners pay each other "
        "leaves on the right and comes in on the left"
        + ("; a loss is money that a provider must add" if plotted["losses"].any() else "")
        + ".",
        table.set_axis(totals.problem.providers.name.rename("provider")).reset_index(),
        height=max(3.6, 1.4 + 0.55 * len(names)),
    )


def _draw_flows(table: pd.DataFrame, figure: Figure) -> None:
    axes = figure.subplots()
    axes.set_axis_off()
    total = table[[*INFLOW_COLOURS]].to_numpy().sum()
    turnover = table[[*INFLOW_COLOURS]].sum(axis=1).to_numpy() / total
    spacing = BAR_SPACING * max(1, len(table) / 5)
    middle = _compute_bar_tops(turnover, spacing)
    for side, colours in ((-1, INFLOW_COLOURS), (1, OUTFLOW_COLOURS)):
        amounts = table[[kind for kind in colours if table[kind].any()]]
        shares = amounts.to_numpy() / total
        inner = middle[:, None] + shares.cumsum(axis=1) - shares
        tops = _compute_bar_tops(shares.sum(axis=0), 1.5 * spacing)
        outer = tops + shares.cumsum(axis=0) - shares
        for column, (kind, top) in enumerate(zip(amounts.columns, tops, strict=True)):
            for row in np.flatnonzero(shares[:, column]):
                _draw_band(axes, side, inner[row, column], outer[row, column], shares[row, column], colours[kind])
            height = shares[:, column].sum()
            axes.bar(side, height, BAR_WIDTH, top, color=colours[kind], edgecolor=colours[kind], linewidth=0.5)
            text = f"{kind}\n{format_value(amounts[kind].sum())}"
            axes.text(side * (1 + BAR_WIDTH), top + height / 2, text, ha="left" if side > 0 else "right", va="center")
    axes.bar(0, turnover, BAR_WIDTH, middle, color=COLOURS[-1], edgecolor=COLOURS[-1], linewidth=0.5)
    for name, top, profit in zip(table.index, middle, table["profits"] - table["losses"], strict=True):
        text = f"{name}: {'profit' if profit >= 0 else 'loss'} {format_value(abs(profit))}"
        label_background = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
        axes.annotate(
            text, (0, top), (0, 3), textcoords="offset points", ha="center", va="bottom", bbox=label_background
        )
    axes.use_sticky_edges = False
    axes.margins(0.01, 0.05)
    axes.invert_yaxis()


def _compute_bar_tops(heights: Floats, spacing: float) -> Floats:
    """Return the top coordinate of each bar in a column that is centred on 0."""
    ends = np.cumsum(heights + spacing) - spacing
    return ends - heights - ends[-1] / 2


def _draw_band(axes: Axes, side: int, inner: float, outer: float, width: float, colour: str) -> None:
    position = np.linspace(0, 1, 30)
    top = inner + (outer - inner) * position**2 * (3 - 2 * position)
    axes.fill_between(side * position, top, top + width, color=colour, alpha=0.4, linewidth=0.4)


def build_trade_chart(totals: AccountTotals) -> Chart | None:
    """Build the bar chart of net payments by buyer and seller, or return None if nothing is outsourced."""
    stays = totals.stays
    names = totals.problem.providers.name
    is_outsourced = stays.owner != stays.seller
    if not is_outsourced.any():
        return None
    rows = pd.DataFrame({"buyer": stays.owner, "seller": stays.seller, "vm": stays.vm, "paid": totals.payments})[
        is_outsourced
    ]
    table = rows.groupby(["buyer", "seller"], as_index=False).agg(vms=("vm", "nunique"), paid=("paid", "sum"))
    table = table.sort_values("paid", key=abs, ascending=False, ignore_index=True)
    table = table.assign(buyer=names[table["buyer"]], seller=names[table["seller"]])
    plotted = table.head(MAX_PAIRS)

    def draw_chart(figure: Figure) -> None:
        axes = figure.subplots()
        is_reversed = plotted["paid"] < 0
        buyer = plotted["buyer"].map(escape_label)
        seller = plotted["seller"].map(escape_label)
        bars = axes.barh(plotted.index, plotted["paid"].abs(), 0.6, color=np.where(is_reversed, COLOURS[3], COLOURS[1]))
        pairs = zip(plotted["paid"].abs(), plotted["vms"], strict=True)
        axes.bar_label(bars, [f"{format_value(paid)} for {format_count(vms, 'VM')}" for paid, vms in pairs], padding=4)
        axes.set_yticks(plotted.index, (buyer + " → " + seller).mask(is_reversed, seller + " → " + buyer))
        axes.set(xlabel="paid over the period", ylim=(len(plotted) - 0.5, -0.5), xmargin=0.25)
        axes.grid(False, axis="y")
        use_thousands_separator(axes.xaxis)

    caption = "The VMs' owner pays the partner that runs them its fees, less compensation."
    if (plotted["paid"] < 0).any():
        caption += " In pink, the compensation is more, so the partner pays."
    if len(table) > MAX_PAIRS:
        caption += f" These are the largest {MAX_PAIRS} of {len(table):,} pairs."
    return Chart("trade", "Who pays whom", draw_chart, caption, table, height=0.8 + 0.28 * len(plotted))
