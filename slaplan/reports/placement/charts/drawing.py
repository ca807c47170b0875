"""Labels, markers and legends that placement's charts share."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from slaplan.core.arrays import Floats
from slaplan.reports.charts import VIOLATION_COLOUR, escape_label
from slaplan.reports.placement.occupancy import Occupancy

NAME_FONT_SIZE = 7.5  # points
CHARACTER_WIDTH_INCHES = 0.062  # at NAME_FONT_SIZE
NAME_PADDING_INCHES = 0.04
PLOT_WIDTH_INCHES = 7.0  # approximately the figure's width without the VM labels
UNUSED_COLOUR = "#eef1f4"
FOREGROUND_COLOUR = "#1d252c"
MAX_CROSS_MARKERS = 60  # more violations are drawn as dots
MAX_TYPE_LABELS = 24  # the number that fits along the y axis
MAX_LEGEND_COLUMNS = 5


def lighten_colour(colour: str, strength: float = 0.42) -> tuple[float, ...]:
    """Blend `colour` with white. The default `strength` leaves black text on it readable."""
    return tuple(1 - strength * (1 - channel) for channel in to_rgb(colour))


def draw_name(axes: Axes, x: float, y: float, name: str, width_inches: float) -> None:
    """Draw `name` centred on (x, y) if it fits in `width_inches`."""
    text = escape_label(name)
    if CHARACTER_WIDTH_INCHES * len(text) + NAME_PADDING_INCHES <= width_inches:
        axes.text(x, y, text, ha="center", va="center", fontsize=NAME_FONT_SIZE)


def mark_violations(axes: Axes, x: Floats, y: Floats) -> list[Artist]:
    """Draw a marker at each violation, and return the legend handles."""
    if not len(x):
        return []
    is_dense = len(x) > MAX_CROSS_MARKERS
    marker = "." if is_dense else "X"
    axes.plot(
        x,
        y,
        marker,
        color=VIOLATION_COLOUR,
        markersize=np.clip(130 / len(x) ** 0.5, 1.4, 7) if is_dense else 8.0,
        markeredgewidth=0.0 if is_dense else 0.5,
        markeredgecolor="white",
        rasterized=is_dense,
        clip_on=False,
        zorder=5,
    )
    return [Line2D([], [], marker=marker, color=VIOLATION_COLOUR, ls="", ms=8, mew=0, label=f"violation ({len(x):,})")]


def label_vms(axes: Axes, occupancy: Occupancy) -> None:
    """Label the y axis with each VM's name and type. Display row i extends from y = i to y = i + 1."""
    plan = occupancy.plan
    labels = []
    for vm in occupancy.vm_order:
        label = f"{escape_label(plan.vm_names[vm])}\n{escape_label(plan.type_names[plan.vm_type[vm]])}"
        if len(occupancy.instance.initial_fleet):
            label += ", new" if plan.initial_vm_index[vm] < 0 else ", kept"
        labels.append(label)
    axes.set_yticks(np.arange(occupancy.vm_count) + 0.5, labels, fontsize=8)
    _invert_y_axis(axes, occupancy.vm_count)


def label_types(axes: Axes, occupancy: Occupancy) -> None:
    """Label the y axis with the VM types whose labels do not overlap, and draw a line between types."""
    counts = np.bincount(occupancy.type_rank)
    centres = np.cumsum(counts) - counts / 2
    min_distance = occupancy.vm_count / MAX_TYPE_LABELS
    labelled_ranks: list[int] = []
    for rank in np.argsort(-counts, kind="stable"):
        if all(abs(centres[rank] - centres[other]) >= min_distance for other in labelled_ranks):
            labelled_ranks.append(rank)
    names = occupancy.instance.types.name[occupancy.used_types]
    labels = [f"{counts[rank]:,} × {escape_label(names[rank])}" for rank in labelled_ranks]
    axes.set_yticks(centres[labelled_ranks], labels, fontsize=8)
    is_visible_boundary = np.maximum(counts[:-1], counts[1:]) > occupancy.vm_count / 100
    for boundary in np.cumsum(counts)[:-1][is_visible_boundary]:
        axes.axhline(boundary, color=FOREGROUND_COLOUR, linewidth=0.5)
    _invert_y_axis(axes, occupancy.vm_count)


def _invert_y_axis(axes: Axes, row_count: int) -> None:
    axes.set_ylim(row_count, 0)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")


def add_legend(figure: Figure, handles: list[Artist]) -> None:
    """Add a legend below the axes, unless `handles` is empty."""
    if handles:
        column_count = min(len(handles), MAX_LEGEND_COLUMNS)
        figure.legend(handles=handles, loc="outside lower center", ncols=column_count, fontsize=8.5)
