"""The report of a tuning: the load against each method's capacity on the held-out period."""

from typing import TYPE_CHECKING, cast

import numpy as np
from matplotlib.figure import Figure

from slaplan.core.formatting import format_value
from slaplan.problems.scaling.plan import Plan
from slaplan.reports.charts import Chart
from slaplan.reports.pages import Page, Section
from slaplan.reports.scaling.charts import draw_load, format_time_axis
from slaplan.reports.scaling.page import list_assumptions
from slaplan.reports.scaling.trajectory import Trajectory

if TYPE_CHECKING:
    from slaplan.studies.tuning.tuning import Tuning

PANEL_HEIGHT = 2.0  # inches


def build_capacity_chart(tuning: "Tuning") -> Chart:
    """Return a chart with one panel of load against capacity for each method that has a plan."""
    problem = tuning.holdout
    results = {name: result for name, result in tuning.results.items() if result.plan is not None and result.metrics}

    def draw_figure(figure: Figure) -> None:
        panels = figure.subplots(len(results), sharex=True, sharey=True, squeeze=False)[:, 0]
        for axes, (name, result) in zip(panels, results.items(), strict=True):
            trajectory = Trajectory.from_plan(problem, cast(Plan, result.plan))
            table, _ = trajectory.summarise_bins()
            time = format_time_axis(panels[-1], problem, np.append(table["start"], table["end"].iloc[-1]))
            draw_load(axes, time, table, trajectory.bin_seconds)
            title = f"{name}: cost {format_value(result.cost)}, {result.metrics['violations']:,.0f} failed requests"
            axes.set_title(title, loc="left")
        panels[0].set_ylim(0, max(axes.dataLim.ymax for axes in panels) * 1.05 or 1)

    caption = "Capacity is the throughput of the serving VMs. Hindsight knows the whole load in advance."
    return Chart("capacity", "Load against capacity", draw_figure, caption, height=PANEL_HEIGHT * len(results))


def build_tuning_page(tuning: "Tuning") -> Page:
    """Return the report page."""
    sections = [
        Section("The held-out period", table=tuning.table),
        Section.from_chart(build_capacity_chart(tuning)),
        Section("Assumptions", facts=list_assumptions(tuning.holdout)),
    ]
    return Page("Tuned autoscaling", tuning.describe_outcome(), sections)
