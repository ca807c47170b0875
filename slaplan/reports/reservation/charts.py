"""The charts of a reservation plan."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from slaplan.core.arrays import Floats
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, escape_label
from slaplan.reports.reservation import curves
from slaplan.reports.reservation.outcome import Outcome

MAX_LABELS = 20
CLOSED_COLOUR = "#dde2e6"


def draw_rejection_curves(outcome: Outcome, figure: Figure) -> None:
    """Plot each class's rejection and target against the servers, and against the largest reservation."""
    problem = outcome.problem
    plotted = outcome.plotted_classes
    panels = {"servers,\nwith the plan's reservations": curves.compute_server_curves(problem, outcome.limits)}
    if outcome.has_reservations_to_choose:
        name = f"servers kept from the lowest class,\nout of {outcome.servers:,}"
        panels[name] = curves.compute_reservation_curves(problem, outcome.limits)
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    floor = _compute_axis_minimum(problem.max_miss_share[plotted], outcome.miss_share[plotted])
    for panel, (name, samples) in zip(axes, panels.items(), strict=True):
        panel.axvline(samples.plan_value, color=REFERENCE_COLOUR, linewidth=0.8)
        for rank, (i, colour) in enumerate(zip(plotted, COLOURS, strict=False)):
            overlap_count = int(
                np.isclose(outcome.miss_share[plotted[rank + 1 :]], outcome.miss_share[i], 0.02, 0).sum()
            )
            curve = np.maximum(samples.miss_share[:, i], floor / 1e3)
            point = max(outcome.miss_share[i], floor)
            # A curve that later ones would cover is drawn wider.
            panel.plot(
                samples.values, curve, ".-" if len(curve) < 12 else "-", color=colour, linewidth=1.5 + 2 * overlap_count
            )
            panel.plot(samples.plan_value, point, "o", color=colour, markersize=7 + 3 * overlap_count, clip_on=False)
            if problem.max_miss_share[i] < 1:
                panel.axhline(problem.max_miss_share[i], color=colour, linestyle="--", linewidth=0.9)
        panel.set_xlabel(name)
        _format_count_axis(panel)
    highest = max(samples.miss_share[:, plotted].max() for samples in panels.values())
    targets = problem.max_miss_share[plotted]
    _format_share_axis(axes[0], floor, min(1.3, 2.5 * max(highest, 10 * floor, *targets[targets < 1])))
    if problem.waits is not None:
        axes[0].set_ylabel("share of jobs late or rejected")
    handles = [
        Line2D([], [], color=c, label=escape_label(problem.names[i])) for i, c in zip(plotted, COLOURS, strict=False)
    ]
    if (targets < 1).any():
        handles += [Line2D([], [], color=REFERENCE_COLOUR, linestyle="--", label="target")]
    handles += [Line2D([], [], color=REFERENCE_COLOUR, linestyle="", marker="o", markersize=7, label="the plan")]
    if problem.log is not None:
        poisson_servers = problem.poisson_limits.max()
        handles.append(axes[0].axvline(poisson_servers, color=REFERENCE_COLOUR, linestyle=":", label="Poisson model"))
    figure.legend(handles=handles, loc="outside right upper")


def _compute_axis_minimum(targets: Floats, rejection: Floats) -> float:
    """Return a y value below every target, and below the plan's points unless they are far lower."""
    lowest = min(float(targets.min()), 1e-2)
    return min(lowest, max(float(rejection.min()), lowest * 1e-4)) / 10


def draw_sharing(outcome: Outcome, figure: Figure) -> None:
    """Draw the servers that each class may use, and the mean number that it uses."""
    order = outcome.class_order
    servers = outcome.servers
    limits = outcome.limits[order]
    rows = np.arange(len(order))
    has_labels = len(order) <= MAX_LABELS
    thickness = 0.65 if has_labels else 1.0
    access_axes, usage_axes = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])

    # A few servers out of a million would not show, so the axis starts shortly before the lowest limit.
    lowest = int(limits.min())
    start = max(0, lowest - math.ceil((servers - lowest) / 2)) if 0.8 * servers < lowest < servers else 0
    reserved = outcome.dedicated_servers[order] if outcome.problem.exclusive else limits - lowest
    access_axes.barh(rows, servers - start, thickness, start, color=CLOSED_COLOUR)
    access_axes.barh(rows, lowest - start, thickness, start, color=COLOURS[4])
    access_axes.barh(rows, reserved, thickness, limits - reserved, color=COLOURS[0])
    access_axes.set(xlim=(start, max(servers, 1)), ylim=(len(rows) - 0.5, -0.5))
    access_axes.set_xlabel(f"servers (the first {start:,} are open to all, and not shown)" if start else "servers")
    step = math.ceil(len(rows) / MAX_LABELS)
    access_axes.set_yticks(rows[::step], [escape_label(outcome.problem.names[i]) for i in order[::step]])
    _format_count_axis(access_axes)

    busy = outcome.busy_servers[order]
    bars = usage_axes.barh(rows, busy, thickness, color=COLOURS[2])
    if has_labels:
        usage_axes.bar_label(bars, [f"{count:,.0f}" if count >= 100 else f"{count:.3g}" for count in busy], padding=3)
    usage_axes.set(xlim=(0, 1.3 * busy.max() or 1), xlabel="servers in use, on average")
    _format_count_axis(usage_axes, is_integer=False, max_ticks=3)
    for panel in (access_axes, usage_axes):
        panel.grid(False, axis="y")
        panel.tick_params(axis="y", length=0)
    parts = {"open to all": COLOURS[4]}
    parts |= (
        {"reserved, and open to this class": COLOURS[0], "closed to this class": CLOSED_COLOUR}
        if reserved.any()
        else {}
    )
    handles = [Patch(color=colour, label=name) for name, colour in parts.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))


def _format_count_axis(panel: Axes, is_integer: bool = True, max_ticks: int = 5) -> None:
    has_long_labels = panel.get_xlim()[1] >= 1e7
    panel.xaxis.set_major_locator(
        MaxNLocator(min(max_ticks, 2) if has_long_labels else max_ticks, integer=is_integer, steps=[1, 2, 5, 10])
    )
    panel.xaxis.set_major_formatter("{x:,.10g}")


def _format_share_axis(panel: Axes, low: float, high: float) -> None:
    panel.set(yscale="log", ylim=(low, high), ylabel="share of requests rejected")
    panel.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    panel.yaxis.set_minor_formatter(NullFormatter())
