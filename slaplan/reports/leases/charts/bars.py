"""The chart of a small plan, with a bar for each machine and each wait, and a cross for each refusal."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.leases.plan import Plan
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label
from slaplan.reports.leases.charts.timeline import Timeline
from slaplan.reports.leases.outcomes import OUTCOME_COLOURS, WAITING_COLOUR, classify_outcomes

MAX_LEASES = 400
MAX_BARS = 2_000
MAX_ROWS = 30
MAX_TRACKS = 160
MAX_LABELLED_LEASES = 40  # leases
OVERDUE_COLOUR = "#eda3a3"
ROW_SEPARATOR_COLOUR = "#e8ebee"
ROW_INCHES = 0.2
TRACK_INCHES = 0.1
LABELLED_TRACK_INCHES = 0.17
THIN_TRACK_INCHES = 0.05
GAP_INCHES = 0.06
CHARACTERS_PER_WIDTH = 125


@dataclass(frozen=True)
class Row:
    """A node's machines, or a site's waits or refusals. Bars that overlap in time are on different tracks."""

    site: int
    kind: Literal["node", "waiting", "refused"]
    name: str
    lease: Ints  # (bars,)
    track: Ints
    track_count: int


def build_bar_chart(plan: Plan, title: str) -> Chart | None:
    """Return the chart, or None if the plan has too many leases, machines or rows to be legible."""
    problem = plan.problem
    if len(plan.site) > MAX_LEASES or plan.grant_machines.sum() > MAX_BARS or len(problem.site_names) > MAX_ROWS:
        return None
    rows = _build_rows(plan)
    if sum(row.kind == "node" for row in rows) > MAX_ROWS or sum(row.track_count for row in rows) > MAX_TRACKS:
        return None
    has_labels = len(plan.site) <= MAX_LABELLED_LEASES and sum(row.track_count for row in rows) <= MAX_TRACKS / 3
    track_inches = {"node": LABELLED_TRACK_INCHES if has_labels else TRACK_INCHES}
    heights = np.array(
        [max(ROW_INCHES, row.track_count * track_inches.get(row.kind, THIN_TRACK_INCHES)) for row in rows]
    )
    caption = (
        "Each bar on a node is one machine of a lease, coloured by the worst that happened to the lease. "
        "A wait runs from arrival to start, at the site that serves the lease. A refusal is marked at its arrival, "
        "at the site that it was submitted to."
    )
    if idle_count := len(problem.fleet) - sum(row.kind == "node" for row in rows):
        caption += f" Nodes that run nothing are left out: {idle_count:,}."
    height = float(1.1 + (heights + GAP_INCHES).sum())
    return Chart("leases", title, partial(_draw_chart, plan, rows, heights, has_labels), caption, height=height)


def _build_rows(plan: Plan) -> list[Row]:
    problem = plan.problem
    requests = plan.problem.requests
    rows = []
    lease, node = np.repeat([plan.grant_lease, plan.grant_node], plan.grant_machines.astype(int), axis=1)
    end = plan.start + requests.duration
    for site, nodes in enumerate(problem.site_nodes):
        for node_index in nodes if len(problem.fleet) <= MAX_ROWS else np.intersect1d(nodes, node):
            rows.append(
                _pack_row(
                    site,
                    "node",
                    escape_label(problem.fleet.name[node_index]),
                    lease[node == node_index],
                    plan.start,
                    end,
                )
            )
        if len(waited := np.flatnonzero((plan.site == site) & (plan.start > requests.arrival))):
            rows.append(_pack_row(site, "waiting", "waiting", waited, requests.arrival, plan.start))
        if len(refused := np.flatnonzero(~plan.is_served & (requests.origin_site == site))):
            rows.append(Row(site, "refused", "refused", refused, np.zeros_like(refused), 1))
    return rows


def _pack_row(site: int, kind: Literal["node", "waiting"], name: str, leases: Ints, start: Floats, end: Floats) -> Row:
    """Assign each bar to the first free track, so that a node has as many tracks as its peak machine count."""
    leases = leases[np.lexsort((leases, start[leases]))]
    free_from = np.full(len(leases), -np.inf)
    tracks = np.zeros_like(leases)
    for bar, lease in enumerate(leases):
        tracks[bar] = (free_from <= start[lease]).argmax()
        free_from[tracks[bar]] = end[lease]
    return Row(site, kind, name, leases, tracks, int(tracks.max(initial=0)) + 1)


def _draw_chart(plan: Plan, rows: list[Row], heights: Floats, has_labels: bool, figure: Figure) -> None:
    axes = figure.subplots()
    timeline = Timeline.from_plan(plan)
    requests = plan.problem.requests
    arrival, start, end = (
        timeline.to_coordinates(t) for t in (requests.arrival, plan.start, plan.start + requests.duration)
    )
    overdue = timeline.to_coordinates(np.minimum(requests.latest_on_time_start, plan.start))
    outcome = classify_outcomes(plan)
    colours = np.array(list(OUTCOME_COLOURS.values()))[outcome]
    edges = np.append(0, np.cumsum(heights + GAP_INCHES))
    for row, edge, height in zip(rows, edges, heights, strict=False):
        lease = row.lease
        thickness = height / row.track_count
        if row.kind != "node":
            thickness = min(thickness, 1.5 * THIN_TRACK_INCHES)
        top = edge + (GAP_INCHES + height - row.track_count * thickness) / 2 + row.track * thickness
        if row.kind == "refused":
            axes.plot(arrival[lease], top + thickness / 2, "x", color=COLOURS[-1])
        elif row.kind == "waiting":
            _draw_bars(axes, arrival[lease], start[lease], top, thickness, WAITING_COLOUR)
            _draw_bars(axes, overdue[lease], start[lease], top, thickness, OVERDUE_COLOUR)
        else:
            _draw_bars(axes, start[lease], end[lease], top, thickness, colours[lease].tolist())
            if has_labels:
                _label_bars(axes, plan, timeline, lease, top + thickness / 2, colours)
    timeline.configure_axis(axes, margin=0.01)
    _label_rows(axes, plan, rows, edges)
    _draw_legend(figure, plan, outcome)


def _label_bars(axes: Axes, plan: Plan, timeline: Timeline, leases: Ints, centres: Floats, colours: np.ndarray) -> None:
    """Write each lease's name on its bar, where the bar is wide enough."""
    requests = plan.problem.requests
    middle_times = timeline.to_coordinates(plan.start + requests.duration / 2)
    for lease, centre in zip(leases, centres, strict=True):
        name = escape_label(requests.name[lease])
        width_share = requests.duration[lease] / (timeline.last - timeline.first)
        if len(name) + 1 <= width_share * CHARACTERS_PER_WIDTH:
            text_colour = "black" if colours[lease] in (COLOURS[1], COLOURS[4]) else "white"
            axes.text(middle_times[lease], centre, name, size=7, color=text_colour, ha="center", va="center")


def _draw_bars(
    axes: Axes, left: Floats, right: Floats, top: Floats, thickness: float, colours: str | list[str]
) -> None:
    corners = np.array([[left, top], [right, top], [right, top + thickness], [left, top + thickness]])
    boxes = list(corners.transpose(2, 0, 1)[right > left])
    axes.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors="white", linewidths=0.4))


def _label_rows(axes: Axes, plan: Plan, rows: list[Row], edges: Floats) -> None:
    axes.set_ylim(edges[-1], 0)
    axes.set_yticks((edges[:-1] + edges[1:]) / 2, [row.name for row in rows])
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    for row, text in zip(rows, axes.get_yticklabels(), strict=True):
        if row.kind != "node":
            text.set(color=COLOURS[-1], style="italic")
    sites, first = np.unique([row.site for row in rows], return_index=True)
    borders = np.append(edges[first], edges[-1])
    for edge in edges[:-1]:
        axes.axhline(edge, color=REFERENCE_COLOUR if edge in borders else ROW_SEPARATOR_COLOUR, linewidth=0.8)
    side = axes.secondary_yaxis("right")
    side.set_yticks(
        (borders[:-1] + borders[1:]) / 2, list(map(escape_label, plan.problem.site_names[sites])), weight="bold"
    )
    side.tick_params(length=0)


def _draw_legend(figure: Figure, plan: Plan, outcome: Ints) -> None:
    requests = plan.problem.requests
    keys = dict(np.array(list(OUTCOME_COLOURS.items()))[np.unique(outcome[plan.is_served])].tolist())
    if (plan.start > requests.arrival).any():
        keys["waiting"] = WAITING_COLOUR
    if (plan.start > requests.latest_on_time_start).any():
        keys["waiting too long"] = OVERDUE_COLOUR
    handles: list[Patch | Line2D] = [Patch(color=colour, label=name) for name, colour in keys.items()]
    if not plan.is_served.all():
        handles.append(Line2D([], [], marker="x", linestyle="", color=COLOURS[-1], label="refused"))
    figure.legend(handles=handles, loc="outside lower center", ncols=8, fontsize=8, handlelength=1, columnspacing=1.2)
