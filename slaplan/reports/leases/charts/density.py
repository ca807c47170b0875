"""The chart of a large plan, with the utilisation of nodes or sites, the queue length and the outcomes by period."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from slaplan.core.arrays import Floats, Ints
from slaplan.core.formatting import format_duration
from slaplan.problems.leases.instance import SECOND
from slaplan.problems.leases.plan import Plan
from slaplan.reports.charts import VIOLATION_COLOUR, Chart, escape_label
from slaplan.reports.leases.charts.timeline import Timeline
from slaplan.reports.leases.outcomes import OUTCOME_COLOURS, WAITING_COLOUR, classify_outcomes

MAX_ROWS = 24
MIN_PERIODS = 30
MAX_PERIODS = 200
LEASES_PER_PERIOD = 20
ROW_INCHES = 0.17
PANEL_INCHES = 1.3


def build_density_chart(plan: Plan, title: str) -> Chart:
    """Return the chart, which is legible for a plan of any size."""
    timeline = Timeline.from_plan(plan)
    (row_by_node, names, row_description) = _assign_rows(plan)
    period_count = int(np.clip(len(plan.site) // LEASES_PER_PERIOD, MIN_PERIODS, MAX_PERIODS))
    period_seconds = (timeline.last - timeline.first) / period_count / SECOND
    caption = (
        f"Each step in time is {format_duration(period_seconds)}. "
        f"Top: the share of slots in use {row_description}. "
        "Middle: the mean number of leases that wait and are later served. "
        "Bottom: the leases that arrive in each step, by the worst that happens to them."
    )
    heights = [max(0.8, ROW_INCHES * len(names)), PANEL_INCHES, PANEL_INCHES]
    draw = partial(_draw_chart, plan, timeline, period_count, row_by_node, names, heights)
    return Chart("leases", title, draw, caption, height=sum(heights) + 1.3)


def _assign_rows(plan: Plan) -> tuple[Ints, list[str], str]:
    """Return each node's row index, the row labels, and the caption's description of a row."""
    fleet = plan.problem.fleet
    sites = plan.problem.site_names
    if len(fleet) <= MAX_ROWS:
        order = np.argsort(fleet.site, kind="stable")
        names = [f"{escape_label(sites[fleet.site[node]])} · {escape_label(fleet.name[node])}" for node in order]
        return np.argsort(order), names, "on each node"
    used, site = np.unique(fleet.site, return_inverse=True)
    if len(used) <= MAX_ROWS:
        return site, list(map(escape_label, sites[used])), "at each site"
    largest = np.argsort(-np.bincount(site, fleet.slots), kind="stable")
    names = [*map(escape_label, sites[used[largest[: MAX_ROWS - 1]]]), f"{len(used) - MAX_ROWS + 1:,} other sites"]
    return np.argsort(largest).clip(max=MAX_ROWS - 1)[site], names, "at the largest sites, and at the others together"


def compute_mean_levels(row: Ints, start: Floats, end: Floats, weight: Floats, shape: tuple[int, int]) -> Floats:
    """Return the (rows, periods) time average of the open intervals' total weight. Times are in periods."""
    rows, period_count = shape
    time = np.concatenate([start, end]).clip(0, period_count)
    change = np.concatenate([weight, -weight])
    cell = np.tile(row, 2) * (period_count + 1) + time.astype(int)
    net_change, partial_change = (
        np.bincount(cell, amount, rows * (period_count + 1)).reshape(rows, -1)
        for amount in (change, change * (time % 1))
    )
    return (net_change.cumsum(axis=1) - partial_change)[:, :-1]


def _draw_chart(
    plan: Plan,
    timeline: Timeline,
    period_count: int,
    row_by_node: Ints,
    names: list[str],
    heights: list[float],
    figure: Figure,
) -> None:
    requests = plan.problem.requests
    is_served = plan.is_served
    lease = plan.grant_lease
    arrival, punctual, start, end = (
        (time - timeline.first) / (timeline.last - timeline.first) * period_count
        for time in (requests.arrival, requests.latest_on_time_start, plan.start, plan.start + requests.duration)
    )
    edges = timeline.to_coordinates(np.linspace(timeline.first, timeline.last, period_count + 1))
    usage_axes, queue_axes, arrival_axes = figure.subplots(3, sharex=True, height_ratios=heights)

    shape = len(names), period_count
    busy = compute_mean_levels(row_by_node[plan.grant_node], start[lease], end[lease], plan.grant_machines, shape)
    shares = busy / np.bincount(row_by_node, plan.problem.fleet.slots)[:, None]
    mesh = usage_axes.pcolormesh(
        edges, np.arange(len(names) + 1), shares, cmap="Blues", vmin=0, vmax=1, rasterized=True
    )
    usage_axes.set_yticks(np.arange(len(names)) + 0.5, names, size=8)
    usage_axes.tick_params(axis="y", length=0)
    usage_axes.set_ylabel("site" if len(plan.problem.fleet) > MAX_ROWS else "")
    usage_axes.invert_yaxis()
    usage_axes.grid(False)
    figure.colorbar(
        mesh, cax=usage_axes.inset_axes((1.02, 0, 0.02, 1)), label="slots in use", format=PercentFormatter(1)
    )

    ones = np.ones(is_served.sum(), dtype=int)
    for name, since, colour in (
        ("in time", arrival, WAITING_COLOUR),
        ("too long", np.minimum(punctual, start), VIOLATION_COLOUR),
    ):
        waiting = compute_mean_levels(np.zeros_like(ones), since[is_served], start[is_served], ones, (1, period_count))[
            0
        ]
        queue_axes.stairs(waiting.round(9), edges, fill=True, color=colour, label=name)
    queue_axes.set_ylim(0, max(1, queue_axes.get_ylim()[1]))
    queue_axes.set_ylabel("leases waiting")

    cell = classify_outcomes(plan) * period_count + arrival.astype(int).clip(max=period_count - 1)
    counts = np.bincount(cell, minlength=len(OUTCOME_COLOURS) * period_count).reshape(-1, period_count)
    for (name, colour), count, top in reversed(
        list(zip(OUTCOME_COLOURS.items(), counts, counts.cumsum(axis=0), strict=True))
    ):
        if count.any():
            arrival_axes.stairs(top, edges, fill=True, color=colour, label=name)
    arrival_axes.set_ylabel("arrivals a step")
    arrival_axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    for axes in (queue_axes, arrival_axes):
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, handlelength=1)
    timeline.configure_axis(arrival_axes)
