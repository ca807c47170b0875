"""A front of cost against violations or moves as sentences, as a chart and as a page."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from slaplan.core.formatting import format_count, format_value
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart
from slaplan.reports.pages import Page, Section
from slaplan.reports.placement.assumptions import list_assumptions
from slaplan.reports.result_page import describe_infeasibility

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from slaplan.studies.front import Front

MAX_TABLE_ROWS = 200
MAIN_SAVING_SHARE = 0.8
HEADERS = {"saving": "saving on today"}  # a column named `saving` is formatted as a share


def describe_front(front: Front) -> list[str]:
    """Return the front as sentences. The first is the headline."""
    if not front.points:
        if front.causes:
            return describe_infeasibility(front.causes)
        return ["No plan was found.", "That does not show that none exists. Raise the time limit."]
    table = front.table
    sentences = _describe_move_savings(table) if front.against == "moves" else _describe_extreme_points(table)
    if front.complete:
        return [*sentences, "It is proven that no point is missing, and that none can be cheaper."]
    proven = f"Proven: {table['proven'].sum():,} of {format_count(len(table), 'point')}"
    sentences.append(f"{proven}; the largest gap is {table['gap'].max():.2%}. Other points may exist.")
    if front.fewest_possible > 1:
        sentences.append(
            f"No plan has fewer than {format_count(front.fewest_possible, front.against.removesuffix('s'))}."
        )
    return sentences


def build_front_chart(front: Front) -> Chart:
    """Return the step chart of cost against the front's metric."""
    caption = f"The least cost for a number of {front.against} lies between the steps and the bound."
    return Chart(
        "front", f"Cost against {front.against}", partial(_draw_front, front.table, front.against), caption, front.table
    )


def build_front_page(front: Front) -> Page:
    """Return the front's report."""
    sections = [Section("Causes", items=front.causes)]
    if front.points:
        table = front.table.assign(proven=front.table["proven"].map({True: "yes", False: "no"}))
        table = table.rename(columns=HEADERS | {"vm": "VM cost", "vms_launched": "VMs launched"})
        sections.append(Section.from_chart(build_front_chart(front)))
        sections.append(Section("Points", table=table, max_rows=MAX_TABLE_ROWS))
    sections += [
        Section("Assumptions", facts=list_assumptions(front.problem)),
        Section("Notes", items=front.notes),
        Section("How it was found", facts={"time": f"{front.seconds:.2f} s"}),
    ]
    return Page(f"slaplan · placement · cost against {front.against}", describe_front(front), sections)


def _describe_extreme_points(table: pd.DataFrame) -> list[str]:
    min_cost = table["cost"].min()
    max_violations = table["violations"].max()
    if len(table) == 1:
        return [
            f"The cheapest plan found, at {format_value(min_cost)}, also has the fewest violations: {max_violations:,}."
        ]
    min_violations = table["violations"].min()
    extra_cost = table["cost"].max() - min_cost
    share = f" ({extra_cost / min_cost:.1%})" if min_cost else ""
    return [
        f"Going from {format_count(max_violations, 'violation')} down to {min_violations:,} "
        f"costs {format_value(extra_cost)} more{share}.",
        f"The cheapest plan found costs {format_value(min_cost)}, penalties included. "
        f"Each violation that is avoided adds {format_value(extra_cost / (max_violations - min_violations))} "
        "on average.",
    ]


def _describe_move_savings(table: pd.DataFrame) -> list[str]:
    """Compare with today's fleet if there is one, and otherwise with the plan that has the fewest moves."""
    moves = table["moves"].tolist()
    saving = table["saving"] if "saving" in table else table["cost"].max() - table["cost"]
    max_saving = saving.iloc[-1]
    sentence = (
        f"The cheapest plan found costs {format_value(table['cost'].min())}, with {format_count(moves[-1], 'move')}"
    )
    if max_saving <= 0:
        return [f"{sentence}."]
    reference = "today's fleet" if "saving" in table else f"the plan with {format_count(moves[0], 'move')}"
    sentences = [f"{sentence}, and saves {format_value(max_saving)} on {reference}."]
    index = int((saving >= MAIN_SAVING_SHARE * max_saving).argmax())
    if index < len(table) - 1:
        share = saving.iloc[index] / max_saving
        sentences.append(f"With {format_count(moves[index], 'move')}, you get {share:.0%} of that saving.")
    return sentences


def _draw_front(table: pd.DataFrame, metric: str, figure: Figure) -> None:
    from matplotlib.ticker import MaxNLocator, StrMethodFormatter

    axes = figure.subplots()
    colour = COLOURS[0]
    axes.step(table[metric], table["cost"], where="post", color=colour, linewidth=1)
    for is_proven, face_colour, label in ((True, colour, "proven optimal"), (False, "white", "best plan found")):
        points = table[table["proven"] == is_proven]
        if len(points):
            axes.plot(points[metric], points["cost"], "o", color=colour, markerfacecolor=face_colour, label=label)
    if not table["proven"].all():  # a point's bound also holds for a lower count, hence where="pre"
        axes.step(table[metric], table["bound"], "_--", where="pre", color=REFERENCE_COLOUR, label="bound", zorder=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.set(xlabel=metric, ylabel="cost, with penalties")
    figure.legend(loc="outside upper right", ncols=3)
