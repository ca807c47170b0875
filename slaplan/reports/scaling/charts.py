"""Charts of load against capacity, violations and VM counts, on a shared time axis."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from numpy.typing import ArrayLike, NDArray

from slaplan.core.arrays import Floats
from slaplan.core.formatting import format_duration, select_time_unit
from slaplan.core.types import SettingValues
from slaplan.problems.scaling.instance import Instance
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, VIOLATION_COLOUR, Chart, escape_label
from slaplan.reports.scaling.trajectory import Trajectory

LOAD_COLOUR = "#56707f"
LOAD_AREA_COLOUR = "#cfdae1"
CAPACITY_COLOUR = "#14202a"
MAX_TYPES = 8


def build_trajectory_chart(problem: Instance, trajectory: Trajectory, name: str, title: str) -> Chart:
    """Return the three-panel chart of `trajectory`."""
    table, vms = trajectory.summarise_bins()
    length = trajectory.bin_seconds

    def draw_figure(figure: Figure) -> None:
        top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=[3, 1, 2])
        time = format_time_axis(bottom, problem, np.append(table["start"], table["end"].iloc[-1]))
        draw_load(top, time, table, length)
        _draw_violations(middle, time, table["violations"].to_numpy())
        _draw_vm_counts(bottom, time, vms, problem.cluster.names, trajectory.paid.sum(axis=0))
        figure.align_ylabels()

    caption = "Capacity is the throughput of the serving VMs, less the overhead of moving shards."
    if length:
        caption += f" Each point sums up {format_duration(length)}; violations and VMs are means over that time."
    counts = pd.DataFrame(vms, columns=[f"vms:{type_name}" for type_name in problem.cluster.names])
    return Chart(name, title, draw_figure, caption, table.join(counts), height=5.8)


def repeat_last_value(values: ArrayLike) -> Floats:
    """Append a copy of the last value, which a step plot needs for its last edge."""
    return np.append(values, np.asarray(values)[-1])


def add_legend(axes: Axes, reverse: bool = False) -> None:
    """Add a legend to the right of `axes`."""
    axes.legend(loc="upper left", bbox_to_anchor=(1.0, 1.0), reverse=reverse, labelspacing=0.3)


def format_rate_axis(axes: Axes, text: str) -> None:
    """Label the y-axis with `text`, and start it at 0."""
    axes.set_ylabel(text)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))


def _draw_vm_counts(axes: Axes, time: NDArray, vms: Floats, names: Sequence[str], usage: Floats) -> None:
    """Stack the (segments, types) counts. Colours follow `usage` in the entire plan, so that its charts agree."""
    type_indices = np.sort(np.argsort(-usage, kind="stable")[:MAX_TYPES])
    layers = [
        (escape_label(names[type_index]), vms[:, type_index], colour)
        for type_index, colour in zip(type_indices, COLOURS, strict=False)
    ]
    layers.append(("other types", np.delete(vms, type_indices, axis=1).sum(axis=1), REFERENCE_COLOUR))
    labels, counts, colours = zip(*(layer for layer in layers if layer[1].any()), strict=True)
    stack = [repeat_last_value(count) for count in counts]
    axes.stackplot(time, stack, labels=labels, colors=colours, step="post", linewidth=0, rasterized=len(time) > 500)
    axes.set_ylabel("VMs paid for")
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    add_legend(axes, reverse=True)


def format_time_axis(axes: Axes, problem: Instance, seconds: Floats) -> NDArray:
    """Label the x-axis, and return `seconds` in its coordinates."""
    time: NDArray
    if problem.start is None:
        name, length = select_time_unit(seconds[-1] - seconds[0], 4.0)
        time = seconds / length
        axes.set_xlabel(f"{name} from the start")
    else:
        time = (problem.start.tz_localize(None) + pd.to_timedelta(seconds, unit="s")).to_numpy()
        axes.set_xlabel(f"time ({problem.start.tzname()})" if problem.start.tzinfo else "time")
    axes.set_xlim(time[0], time[-1])
    return time


def draw_load(axes: Axes, time: NDArray, table: pd.DataFrame, bin_seconds: float | None) -> None:
    """Draw the load and the capacity of `Trajectory.summarise_bins`."""
    area: SettingValues = {"step": "post", "linewidth": 0, "rasterized": len(time) > 500}
    highest = repeat_last_value(table["highest_load"])
    capacity = repeat_last_value(table["highest_capacity"])
    if bin_seconds:
        axes.fill_between(
            time,
            repeat_last_value(table["lowest_load"]),
            highest,
            color=LOAD_AREA_COLOUR,
            label="range of load",
            **area,
        )
    else:
        axes.fill_between(time, highest, color=LOAD_AREA_COLOUR, **area)
    axes.step(
        time,
        repeat_last_value(table["load"]),
        where="post",
        color=LOAD_COLOUR,
        lw=0.8,
        label="mean load" if bin_seconds else "load",
    )
    axes.step(
        time,
        capacity,
        where="post",
        color=CAPACITY_COLOUR,
        lw=1,
        label="highest capacity" if bin_seconds else "capacity",
    )
    if (highest > capacity).any():
        axes.fill_between(time, capacity, np.maximum(highest, capacity), color=VIOLATION_COLOUR, alpha=0.7, **area)
    # A short overload is too thin to see, so each has a mark along the top, unless most bins would have one.
    if (is_overloaded := table["overloaded"].to_numpy()).any() and not (bin_seconds and is_overloaded.mean() > 0.5):
        marks: SettingValues = {
            "transform": axes.get_xaxis_transform(),
            "step": "post",
            "rasterized": True,
            "linewidth": 0.5,
        }
        where = np.append(is_overloaded, False) | np.append(False, is_overloaded)
        axes.fill_between(
            time,
            np.where(repeat_last_value(is_overloaded), 0.975, 1.0),
            1,
            where,
            color=VIOLATION_COLOUR,
            label="overloaded",
            **marks,
        )
    axes.set_ylim(top=1.1 * max(highest.max(), capacity.max()) or 1)
    format_rate_axis(axes, "operations per second")
    add_legend(axes)


def _draw_violations(axes: Axes, time: NDArray, rate: Floats) -> None:
    if rate.any():
        axes.fill_between(
            time,
            repeat_last_value(rate),
            step="post",
            color=VIOLATION_COLOUR,
            linewidth=0.4,
            rasterized=len(time) > 500,
        )
    else:
        axes.text(0.5, 0.5, "no violations", color=REFERENCE_COLOUR, ha="center", va="center", transform=axes.transAxes)
        axes.set_yticks([])
    format_rate_axis(axes, "violations\nper second")
