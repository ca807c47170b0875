"""The chart of a snapshot's plan: each VM's utilization and tenants."""

from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label
from slaplan.reports.placement.charts import drawing
from slaplan.reports.placement.occupancy import Occupancy

MAX_DETAILED_VMS = 30  # with more VMs or tenants, the chart does not show individual tenants
MAX_DETAILED_TENANTS = 400
MAX_PANELS = 4
MAX_BARS = 500
TENANT_STATES = ("stays", "moves here", "new tenant")
TITLE = "How full each VM is"


def build_snapshot_charts(occupancy: Occupancy) -> list[Chart]:
    """Return the utilization chart, with a block for each tenant if the plan is small."""
    vm_count = occupancy.vm_count
    if vm_count <= MAX_DETAILED_VMS and len(occupancy.capacity_share) <= MAX_DETAILED_TENANTS:
        caption = "Each bar is a VM, and each block a tenant. Grey is rented and not used."
        return [Chart("vms", TITLE, partial(_draw_tenant_blocks, occupancy), caption, height=1.1 + 0.36 * vm_count)]
    caption = "Each thin bar is a VM, grouped by type. Grey is rented and not used."
    if vm_count > MAX_BARS:
        caption += f" Neighbours are averaged into {MAX_BARS} bars."
    return [Chart("vms", TITLE, partial(_draw_utilization_bars, occupancy), caption, height=4.8)]


def _create_panels(occupancy: Occupancy, figure: Figure) -> tuple[dict[int, Axes], list[Artist]]:
    """Return axes for each of the most utilized resources, by resource index, and the legend handles."""
    instance = occupancy.instance
    resources = np.sort(np.argsort(-occupancy.utilization.mean(axis=0), kind="stable")[:MAX_PANELS]).tolist()
    panels = dict(zip(resources, figure.subplots(1, len(resources), sharey=True, squeeze=False)[0], strict=True))
    handles: list[Artist] = []
    for resource, axes in panels.items():
        axes.set(xlim=(0, 1), xlabel=f"{escape_label(instance.resources[resource])} used")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(False)
        if headroom := instance.source.headroom[resource]:
            handles = [axes.axvline(1 - headroom, color=REFERENCE_COLOUR, ls="--", label="limit after headroom")]
    return panels, handles


def _draw_tenant_blocks(occupancy: Occupancy, figure: Figure) -> None:
    panels, handles = _create_panels(occupancy, figure)
    layout = occupancy.layout
    segment_rows = occupancy.display_row[layout.vm]
    # The arrays below have one entry for each block, in drawing order.
    segments = np.lexsort((-occupancy.capacity_share.sum(axis=1), occupancy.is_move, segment_rows))
    row = segment_rows[segments]
    first_in_row = row.searchsorted(row)
    is_violation = occupancy.is_violation[segments]
    has_initial_fleet = len(occupancy.instance.initial_fleet) > 0
    is_new_tenant = (layout.segments.initial_vm_index < 0) & has_initial_fleet
    state = np.select([occupancy.is_move, is_new_tenant], [1, 2], 0)[segments]  # indices into TENANT_STATES
    colours = np.array([drawing.lighten_colour(colour) for colour in COLOURS[: len(TENANT_STATES)]])
    panel_inches = drawing.PLOT_WIDTH_INCHES / len(panels)
    for resource, axes in panels.items():
        width = occupancy.capacity_share[segments, resource]
        left = np.cumsum(width) - width
        left -= left[first_in_row]
        axes.barh(np.arange(occupancy.vm_count) + 0.5, 1, color=drawing.UNUSED_COLOUR)
        axes.barh(row + 0.5, width, left=left, color=colours[state], edgecolor="white", linewidth=0.8)
        for segment, x, y, share in zip(segments, left + width / 2, row + 0.5, width, strict=True):
            drawing.draw_name(axes, x, y, occupancy.get_tenant_name(segment), share * panel_inches)
        violation_handles = drawing.mark_violations(axes, left[is_violation], row[is_violation] + 0.5)
    drawing.label_vms(figure.axes[0], occupancy)
    for axes in panels.values():
        axes.tick_params(axis="y", length=0)
    shown_states = np.unique(state).tolist() if has_initial_fleet else []
    state_handles = [Patch(color=colours[index], label=TENANT_STATES[index]) for index in shown_states]
    drawing.add_legend(figure, [*state_handles, *handles, *violation_handles])


def _draw_utilization_bars(occupancy: Occupancy, figure: Figure) -> None:
    panels, handles = _create_panels(occupancy, figure)
    edges = np.unique(np.linspace(0, occupancy.vm_count, MAX_BARS + 1).astype(int))
    utilization = np.add.reduceat(occupancy.utilization[occupancy.vm_order], edges[:-1]) / np.diff(edges)[:, None]
    colour = drawing.lighten_colour(COLOURS[0], 0.6)
    for resource, axes in panels.items():
        axes.set_facecolor(drawing.UNUSED_COLOUR)
        axes.stairs(utilization[:, resource], edges, orientation="horizontal", fill=True, color=colour)
        drawing.label_types(axes, occupancy)
    violation_rows = np.unique(occupancy.display_row[occupancy.layout.vm[occupancy.is_violation]])
    marker_x = np.full(len(violation_rows), 0.02)
    violation_handles = drawing.mark_violations(figure.axes[0], marker_x, violation_rows + 0.5)
    for handle in violation_handles:
        handle.set_label(f"VM with a violation ({len(violation_rows):,})")
    drawing.add_legend(figure, [*handles, *violation_handles])
