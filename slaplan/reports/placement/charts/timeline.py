"""The charts of a plan over time: tenants on VMs, and the number of running VMs."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from slaplan.core.arrays import Floats, Ints
from slaplan.core.clock import SECONDS_PER_UNIT
from slaplan.problems.placement.instance import Instance
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label, use_thousands_separator
from slaplan.reports.placement.charts import drawing
from slaplan.reports.placement.occupancy import Occupancy

MAX_DETAILED_VMS = 24  # with more VMs or segments, the chart is a heatmap without individual tenants
MAX_DETAILED_SEGMENTS = 250
MAX_HEATMAP_ROWS = 400
TIME_BIN_COUNT = 600
MAX_LEGEND_TYPES = 6
BAND_HEIGHT = 0.86  # of one VM, as a share of the distance between two VMs
MIN_NAME_HEIGHT_INCHES = 0.1
TENANT_COLOURS = COLOURS[:-1]  # the last colour is grey, which stands for unused capacity
TITLE = "Tenants on VMs over time"


def build_timeline_charts(occupancy: Occupancy) -> list[Chart]:
    """Return a Gantt chart of a small plan, or a utilization heatmap and the VM counts of a large one."""
    vm_count = occupancy.vm_count
    if vm_count <= MAX_DETAILED_VMS and len(occupancy.capacity_share) <= MAX_DETAILED_SEGMENTS:
        caption = "Each grey band is a VM while it runs. A tenant's height is its share of the VM's busiest resource."
        height = 1.1 + vm_count * _compute_row_inches(vm_count)
        return [Chart("vms", TITLE, partial(_draw_gantt_chart, occupancy), caption, height=height)]
    caption = "Each line is a VM from launch to stop, grouped by type, and darker the fuller its tenants make it."
    if vm_count > MAX_HEATMAP_ROWS:
        caption += f" Neighbours are averaged into {MAX_HEATMAP_ROWS} lines."
    return [
        Chart("vms", TITLE, partial(_draw_heatmap, occupancy), caption, height=5.2),
        Chart("running", "VMs that run", partial(_draw_vm_counts, occupancy), "Stacked by type.", height=2.8),
    ]


def _compute_row_inches(vm_count: int) -> float:
    return float(np.clip(7 / vm_count, 0.42, 1.2))


def _to_axis_units(instance: Instance, ticks: Floats) -> Floats:
    """Convert clock ticks to x coordinates: matplotlib date numbers if the scenario has dates."""
    origin = instance.clock.origin
    return ticks if origin is None else date2num(origin) + ticks * instance.clock.hours_per_tick / 24


def _format_time_axis(axes: Axes, occupancy: Occupancy) -> None:
    clock = occupancy.instance.clock
    if clock.origin is None:
        unit = next(unit for unit, seconds in SECONDS_PER_UNIT.items() if seconds == clock.seconds_per_tick)
        axes.set_xlabel(f"time ({unit})")
    else:
        axes.xaxis_date()
        axes.set_xlabel("time (UTC)" if clock.origin.tzinfo else "time")
    axes.set_xlim(*_to_axis_units(occupancy.instance, _compute_bin_edges(occupancy)[[0, -1]]))


def _compute_bin_edges(occupancy: Occupancy) -> Floats:
    return np.linspace(occupancy.plan.launch.min(), occupancy.plan.stop.max(), TIME_BIN_COUNT + 1)


def _draw_gantt_chart(occupancy: Occupancy, figure: Figure) -> None:
    axes = figure.subplots()
    launch = _to_axis_units(occupancy.instance, occupancy.plan.launch)
    stop = _to_axis_units(occupancy.instance, occupancy.plan.stop)
    y = occupancy.display_row + 0.5
    axes.barh(y, stop - launch, BAND_HEIGHT, launch, color=drawing.UNUSED_COLOUR, ec=REFERENCE_COLOUR, linewidth=0.5)
    inches_per_x = drawing.PLOT_WIDTH_INCHES / (stop.max() - launch.min())
    start_y = _draw_tenant_blocks(axes, occupancy, (inches_per_x, _compute_row_inches(occupancy.vm_count)))
    start_x = _to_axis_units(occupancy.instance, occupancy.layout.segments.start)
    is_move = occupancy.is_move
    handles: list[Artist] = []
    if is_move.any():
        handles += axes.plot(
            start_x[is_move], start_y[is_move], ">", color=drawing.FOREGROUND_COLOUR, label="moves here", clip_on=False
        )
    handles += drawing.mark_violations(axes, start_x[occupancy.is_violation], start_y[occupancy.is_violation])
    _format_time_axis(axes, occupancy)
    margin_inches = np.array([-0.08, 0.02])  # so that a marker at the first instant is not cut off
    axes.set_xlim(*np.add(axes.get_xlim(), margin_inches / inches_per_x))
    drawing.label_vms(axes, occupancy)
    drawing.add_legend(figure, handles)


def _draw_tenant_blocks(axes: Axes, occupancy: Occupancy, inches_per_unit: tuple[float, float]) -> Floats:
    """Stack each VM's tenants in its band. Return (segments,) the y of each segment's centre at its start."""
    instance = occupancy.instance
    segments = occupancy.layout.segments
    start_y = np.empty(len(segments))
    polygons = []
    face_colours = []
    colour_by_tenant: dict[int, str] = {}  # a tenant keeps its colour when it moves
    for vm in np.unique(occupancy.layout.vm):  # A VM that holds only backups has no blocks.
        on_vm = np.flatnonzero(occupancy.layout.vm == vm)
        instants = np.unique([segments.start[on_vm], segments.end[on_vm]])
        x = _to_axis_units(instance, instants)
        segment_tenants = instance.request_arrays.tenant[segments.request_index[on_vm]]
        height = BAND_HEIGHT * occupancy.capacity_share[on_vm, occupancy.utilization[vm].argmax()]
        is_active = (segments.start[on_vm, None] <= instants[:-1]) & (instants[:-1] < segments.end[on_vm, None])
        bottom = np.full(len(instants) - 1, occupancy.display_row[vm] + (1 + BAND_HEIGHT) / 2)  # y points down
        used_colours = [colour_by_tenant[tenant] for tenant in np.unique(segment_tenants) if tenant in colour_by_tenant]
        # The tenants that leave last are at the bottom, so that few blocks shift when one leaves.
        for tenant in pd.unique(segment_tenants[np.argsort(-segments.end[on_vm], kind="stable")]):
            is_tenant = segment_tenants == tenant
            top = bottom - height[is_tenant] @ is_active[is_tenant]
            polygons.append(_build_step_polygon(x, bottom, top))
            if tenant not in colour_by_tenant:  # the least used colour; the adjacent block's counts twice
                colour_by_tenant[tenant] = min(TENANT_COLOURS, key=[*used_colours, *used_colours[-1:]].count)
            used_colours.append(colour_by_tenant[tenant])
            face_colours.append(drawing.lighten_colour(colour_by_tenant[tenant]))
            start_y[on_vm[is_tenant]] = ((bottom + top) / 2)[is_active[is_tenant].argmax(axis=1)]
            _label_block(axes, instance.tenants[tenant], x, bottom, top, inches_per_unit)
            bottom = top
    axes.add_collection(PolyCollection(polygons, facecolors=face_colours, linewidths=0))
    return start_y


def _to_step_coordinates(edges: Floats) -> Floats:
    """Return both ends of each interval between consecutive `edges`."""
    return np.repeat(edges, 2)[1:-1]


def _build_step_polygon(edges: Floats, bottom: Floats, top: Floats) -> Floats:
    """Return (vertices, 2) the outline of the area between two step functions."""
    x = _to_step_coordinates(edges)
    return np.column_stack([np.append(x, x[::-1]), np.append(np.repeat(bottom, 2), np.repeat(top, 2)[::-1])])


def _label_block(
    axes: Axes, name: str, x: Floats, bottom: Floats, top: Floats, inches_per_unit: tuple[float, float]
) -> None:
    """Draw `name` in the widest rectangular part of a block that is high enough for it."""
    inches_per_x, inches_per_y = inches_per_unit
    part_starts = np.flatnonzero((np.diff(bottom, prepend=np.inf) != 0) | (np.diff(top, prepend=np.inf) != 0))
    is_high_enough = (bottom - top)[part_starts] * inches_per_y >= MIN_NAME_HEIGHT_INCHES
    widths = np.where(is_high_enough, np.diff(x[np.append(part_starts, len(bottom))]), 0.0)
    start = part_starts[widths.argmax()]
    width = widths.max()
    drawing.draw_name(axes, x[start] + width / 2, (bottom[start] + top[start]) / 2, name, width * inches_per_x - 0.1)


def _average_over_bins(edges: Floats, row: Ints, start: Floats, end: Floats, weight: Floats | float = 1.0) -> Floats:
    """Return (rows, bins) the total `weight` of each row's intervals, averaged over each time bin."""
    changes = np.zeros((row.max() + 1, TIME_BIN_COUNT + 2))
    for time, sign in (start, 1), (end, -1):
        bin_index, fraction = np.divmod(np.interp(time, edges[[0, -1]], [0, TIME_BIN_COUNT]), 1)
        np.add.at(changes, (row, bin_index.astype(int)), sign * weight * (1 - fraction))
        np.add.at(changes, (row, bin_index.astype(int) + 1), sign * weight * fraction)
    return changes.cumsum(axis=1)[:, :TIME_BIN_COUNT]


def _draw_heatmap(occupancy: Occupancy, figure: Figure) -> None:
    axes = figure.subplots()
    instance = occupancy.instance
    segments = occupancy.layout.segments
    segment_vm = occupancy.layout.vm
    vm_count = occupancy.vm_count
    edges = _compute_bin_edges(occupancy)
    row = occupancy.display_row * min(MAX_HEATMAP_ROWS, vm_count) // vm_count
    running_count = _average_over_bins(edges, row, occupancy.plan.launch, occupancy.plan.stop)
    used_by_resource = [
        _average_over_bins(edges, row[segment_vm], segments.start, segments.end, share)
        for share in occupancy.capacity_share.T
    ]
    colour_map = LinearSegmentedColormap.from_list("fill", ["#e3ebf0", "#9fd0ee", "#2a86bd"])
    pixels = colour_map((np.max(used_by_resource, axis=0) / running_count.clip(1e-9)).clip(0, 1))
    # A pixel's opacity grows with the share of its row's VMs that run.
    running_share = (running_count / np.bincount(row)[:, None]).clip(0, 1)
    pixels[..., 3] = np.where(running_count > 1e-7, 0.15 + 0.85 * running_share**0.5, 0)
    left, right = _to_axis_units(instance, edges[[0, -1]])
    image = axes.imshow(
        pixels, colour_map, vmin=0, vmax=1, aspect="auto", interpolation="none", extent=(left, right, vm_count, 0)
    )
    figure.colorbar(image, format=PercentFormatter(1), label="use of the busiest resource", aspect=35, pad=0.015)
    violation_x = _to_axis_units(instance, segments.start[occupancy.is_violation])
    violation_y = occupancy.display_row[segment_vm[occupancy.is_violation]] + 0.5
    handles = drawing.mark_violations(axes, violation_x, violation_y)
    _format_time_axis(axes, occupancy)
    axes.grid(False)
    drawing.label_types(axes, occupancy)
    drawing.add_legend(figure, handles)


def _draw_vm_counts(occupancy: Occupancy, figure: Figure) -> None:
    axes = figure.subplots()
    plan = occupancy.plan
    labels = [escape_label(name) for name in occupancy.instance.types.name[occupancy.used_types]]
    if len(labels) > MAX_LEGEND_TYPES + 1:
        labels[MAX_LEGEND_TYPES:] = [f"{len(labels) - MAX_LEGEND_TYPES:,} other types"]
    edges = _compute_bin_edges(occupancy)
    counts = _average_over_bins(edges, occupancy.type_rank.clip(max=len(labels) - 1), plan.launch, plan.stop)
    x = _to_step_coordinates(_to_axis_units(occupancy.instance, edges))
    axes.stackplot(x, np.repeat(counts, 2, axis=1), labels=labels, linewidth=0, rasterized=True)
    _format_time_axis(axes, occupancy)
    axes.set_ylabel("VMs")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    use_thousands_separator(axes.yaxis)
    figure.legend(loc="outside right upper", reverse=True, fontsize=8.5)
