"""Figs. 6 to 13, each with four panels."""

from functools import partial
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label, use_thousands_separator
from slaplan.reproductions.placement.experiments import EXPERIMENTS, ExperimentRunner, Samples
from slaplan.reproductions.placement.hypotheses import get_other_reading
from slaplan.reproductions.placement.measurement import BEST_FIT
from slaplan.studies.statistics import compute_confidence_interval

PANEL_TITLES = {
    "cost": "(a) Total cost ($ million)",
    "vms": "(b) Initiated VMs",
    "violation_share": "(c) SLA violations (share of requests)",
    "quality_improvement_seconds": "(d) Service quality improvement (s)",
}
MARKERS = "os^DvP<>X"
FIGURE_WITH_BOUND = 7
FIGURE_WITHOUT_INTERVALS = 6  # Its six bands would hide each other.
DOLLARS_PER_UNIT = 1e6
MAX_LEGEND_COLUMNS = 4


def build_charts(runner: ExperimentRunner) -> list[Chart]:
    """Return each figure under the settings in force, and then under the other reading of who waits for a boot."""
    other = runner.assumptions.model_copy(update=get_other_reading(runner.assumptions))
    return [
        build_chart(number, f"fig-{number}{suffix}", runner.run_experiment(number, assumptions))
        for number in EXPERIMENTS
        for assumptions, suffix in ((runner.assumptions, ""), (other, f"-{other.boot_penalty}"))
    ]


def build_chart(figure_number: int, name: str, table: pd.DataFrame) -> Chart:
    """Return the chart of a `table` from `ExperimentRunner.run_experiment`."""
    means = table.drop(columns="seed").groupby(["boot_penalty", "level", "algorithm"], sort=False).mean().reset_index()
    reading = f"boot_penalty={table['boot_penalty'].iloc[0]}"
    title = f"Fig. {figure_number}: the impact of {EXPERIMENTS[figure_number].title} ({reading})"
    caption = "Means over the seeds. Bands are 95% intervals. Panel (d) compares the mean response time with BestFit's."
    return Chart(name, title, partial(_draw_panels, figure_number, table), caption, means, height=5.4)


def _draw_panels(figure_number: int, table: pd.DataFrame, figure: Figure) -> None:
    experiment = EXPERIMENTS[figure_number]
    samples = Samples(table)
    panels = figure.subplots(2, 2, sharex=True).ravel()
    levels = list(experiment.workloads)
    for axes, (metric, title) in zip(panels, PANEL_TITLES.items(), strict=True):
        for algorithm, colour, marker in zip(table["algorithm"].unique(), cycle(COLOURS), cycle(MARKERS)):
            values = samples.get_values(metric, algorithm) / (DOLLARS_PER_UNIT if metric == "cost" else 1)
            mean, low, high = zip(*map(compute_confidence_interval, values.T), strict=True)
            label = escape_label(algorithm)
            axes.plot(levels, mean, color=colour, marker=marker, markerfacecolor="none", markersize=6, label=label)
            if figure_number != FIGURE_WITHOUT_INTERVALS:
                axes.fill_between(levels, low, high, color=colour, alpha=0.13, linewidth=0)
        axes.set_title(title, parse_math=False)
    if figure_number == FIGURE_WITH_BOUND:
        bound = samples.get_values("paper_bound", BEST_FIT).mean(axis=0) / DOLLARS_PER_UNIT
        panels[0].plot(levels, bound, color=REFERENCE_COLOUR, linestyle="--", label="lower bound (eq. 22)")
    use_thousands_separator(panels[1].yaxis)
    panels[2].yaxis.set_major_formatter(PercentFormatter(1))
    for axes in panels[2:]:
        axes.set_xlabel(experiment.axis_label)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=MAX_LEGEND_COLUMNS)
