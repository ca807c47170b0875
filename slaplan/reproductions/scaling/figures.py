"""The paper's Figs. 4 to 7: the workload above, and the number of VMs below."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slaplan.reports.charts import COLOURS, Chart, escape_label
from slaplan.reports.scaling import charts
from slaplan.reports.scaling.trajectory import Trajectory
from slaplan.reproductions.scaling.claims import COARSE_GRID, CONSTANT_DROP, NO_PAYBACKS, REACTIVE_BASELINE
from slaplan.reproductions.scaling.experiments import (
    BASELINE,
    COST_MODEL,
    LOW_OVERHEAD,
    OPTIMUM,
    PERIODIC,
    SPIKES,
    Outcome,
    Runs,
)


class FigureDefinition(NamedTuple):
    """One of the paper's figures, with the ablation that its last panel shows."""

    number: int
    title: str
    experiment: str
    controllers: Sequence[str]
    ablation: str


class Curve(NamedTuple):
    """The VM counts of one method."""

    label: str
    outcome: Outcome
    colour: str


FIGURES = (
    FigureDefinition(4, "RHC with SLA-cost minimization", PERIODIC, [BASELINE], CONSTANT_DROP),
    FigureDefinition(5, "RHC with the paper's cost model", PERIODIC, [COST_MODEL], COARSE_GRID),
    FigureDefinition(6, "The cost model with 90% less overhead", LOW_OVERHEAD, [COST_MODEL], NO_PAYBACKS),
    FigureDefinition(7, "Long and short workload spikes", SPIKES, [BASELINE, COST_MODEL], REACTIVE_BASELINE),
)
CONTROLLER_COLOURS = {BASELINE: COLOURS[1], COST_MODEL: COLOURS[0]}


def build_charts(
    runs: Runs, ablation_runs: Mapping[str, Runs], user_outcomes: Mapping[tuple[str, str], Outcome]
) -> Iterator[Chart]:
    """Yield the paper's figures for the first seed, and then the trajectory of the optimum."""
    for definition in FIGURES:
        curves = _list_curves(definition, runs)
        colours = cycle(COLOURS[2:])
        for (experiment, label), outcome in user_outcomes.items():
            if experiment == definition.experiment:
                unique_label = f"{label} (added)" if label in CONTROLLER_COLOURS else label
                curves.append(Curve(unique_label, outcome, next(colours)))
        panels = {"": curves}
        if definition.ablation in ablation_runs:
            panels[f"with {definition.ablation}"] = _list_curves(definition, ablation_runs[definition.ablation])
        yield _build_chart(definition, panels)
    optimum = runs.outcomes[0][PERIODIC, OPTIMUM]
    trajectory = Trajectory.from_plan(optimum.problem, optimum.plan)
    title = "Not in the paper: the optimum of its periodic workload"
    chart = charts.build_trajectory_chart(optimum.problem, trajectory, "fig-optimum", title)
    yield replace(chart, caption=f"The first seed. {chart.caption}")


def _list_curves(definition: FigureDefinition, runs: Runs) -> list[Curve]:
    return [
        Curve(name, runs.outcomes[0][definition.experiment, name], CONTROLLER_COLOURS[name])
        for name in definition.controllers
    ]


def _build_chart(definition: FigureDefinition, panels: Mapping[str, Sequence[Curve]]) -> Chart:
    timeline = panels[""][0].outcome.problem.timeline

    def draw_figure(figure: Figure) -> None:
        top, *lower_axes = figure.subplots(1 + len(panels), sharex=True)
        top.stairs(timeline.load, timeline.edges, baseline=None, color=charts.LOAD_COLOUR)
        charts.format_rate_axis(top, "workload\n(operations/s)")
        for axes, (title, curves) in zip(lower_axes, panels.items(), strict=True):
            _draw_curves(axes, curves)
            axes.set_title(title, loc="left", fontsize="medium", fontweight="normal")
        lower_axes[-1].set(xlabel="time (seconds)", xlim=(0, timeline.end))
        figure.align_ylabels()

    columns = {
        f"VMs, {curve.label} {title}".strip(): curve.outcome.vms_by_second
        for title, curves in panels.items()
        for curve in curves
    }
    table = pd.DataFrame({"time": timeline.edges[:-1], "workload": timeline.load} | columns)
    caption = "The first seed. VMs are those that are paid for, and a dot is the start of a change."
    title = f"Fig. {definition.number}: {definition.title}"
    return Chart(f"fig-{definition.number}", title, draw_figure, caption, table, height=1.6 * (1 + len(panels)))


def _draw_curves(axes: Axes, curves: Sequence[Curve]) -> None:
    for index, (label, outcome, colour) in enumerate(curves):
        times = outcome.plan.time
        vms = outcome.vms_by_second
        legend = f"{escape_label(label)}\n{len(times)} changes, cost {outcome.measurements['cost']:,.0f}"
        edges = outcome.problem.timeline.edges
        axes.stairs(vms, edges, baseline=None, color=colour, linewidth=1.4 if index else 2.4, label=legend)
        axes.plot(times, vms[times.astype(int)], "o", color=colour, markersize=4, clip_on=False)
    axes.set(ylabel="VMs", ylim=(0, 6.5), yticks=range(7))
    charts.add_legend(axes)
