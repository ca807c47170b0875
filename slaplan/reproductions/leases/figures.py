"""The paper's Figs. 3 to 9: means over the workloads, beside the paired difference that each claim rests on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, Chart, escape_label
from slaplan.reproductions.leases.assumptions import Assumptions
from slaplan.reproductions.leases.claims import Comparison, Measurements
from slaplan.reproductions.leases.experiments import GI_FIFO, Treatment, build_treatments
from slaplan.studies.statistics import compute_margin_of_error

LINE_STYLES = ("o-", "s--", "^:", "D-.", "v-")
MAX_LEGEND_COLUMNS = 4


@dataclass(frozen=True)
class Layout:
    """The labels of a figure."""

    title: str
    y_label: str
    x_label: str = "number of leases"
    extra_methods: tuple[str, ...] = ()  # built-in methods that the paper's figure lacks


LAYOUTS = {
    "Fig. 3": Layout("Update rate of PBM and ACTC", "updates per second", "time monitored (s)"),
    "Fig. 4": Layout("Missed update rate of PBM and ACTC", "missed updates per second", "time monitored (s)"),
    "Fig. 5": Layout("Penalty for waiting time", "wait penalty", extra_methods=(GI_FIFO,)),
    "Fig. 6": Layout("Penalty for memory", "memory penalty"),
    "Fig. 7": Layout("Penalty for CPU speed", "CPU penalty"),
    "Fig. 8": Layout("Aggregate penalty with and without SLA formation", "aggregate penalty"),
    "Fig. 9": Layout("Makespan with and without load balancing", "makespan (s)"),
}


def list_curves(comparison: Comparison, assumptions: Assumptions, user_labels: Iterable[str]) -> dict[str, Treatment]:
    """Return the treatments in the figure of `comparison`, by label. The monitors' figures have no user's method."""
    treatments = build_treatments(assumptions)
    labels = (comparison.proposed, comparison.baseline, *LAYOUTS[comparison.source].extra_methods)
    curves = {label: treatments[label] for label in labels}
    proposed = curves[comparison.proposed]
    if not proposed.is_monitor_replay:
        for label in user_labels:
            unique_label = f"{label} (added)" if label in treatments else label
            curves[unique_label] = Treatment(label, proposed.environment, is_user_defined=True)
    return curves


def build_chart(comparison: Comparison, curves: dict[str, Treatment], measurements: Measurements) -> Chart:
    """Return the figure of `comparison`, with a line for each of `curves`."""
    layout = LAYOUTS[comparison.source]
    samples = {label: comparison.get_samples(measurements, treatment) for label, treatment in curves.items()}
    means = pd.DataFrame({label: values.mean() for label, values in samples.items()})
    differences = samples[comparison.proposed] - samples[comparison.baseline]
    paired = pd.DataFrame(
        {"paired difference": differences.mean(), "margin": differences.apply(compute_margin_of_error)}
    )
    return Chart(
        comparison.source.replace("Fig. ", "fig-"),
        f"{comparison.source}: {layout.title}",
        partial(_draw_comparison, layout, means, paired),
        f"Left: means over {len(differences)} workloads. Right: {comparison.proposed} minus {comparison.baseline} on "
        "the same workloads, with 95% intervals.",
        pd.concat([means, paired], axis="columns").rename_axis(index=layout.x_label).reset_index(),
        height=3.2,
    )


def _draw_comparison(layout: Layout, means: pd.DataFrame, paired: pd.DataFrame, figure: Figure) -> None:
    mean_axes, difference_axes = figure.subplots(1, 2, sharex=True, width_ratios=[3, 2])
    for label, style in zip(means, cycle(LINE_STYLES)):
        mean_axes.plot(means.index, means[label], style, label=escape_label(label), clip_on=False)
    mean_axes.set(xlabel=layout.x_label, ylabel=layout.y_label, ylim=(0, None))
    difference_axes.axhline(0, color=REFERENCE_COLOUR)
    difference_axes.errorbar(
        paired.index, paired["paired difference"], paired["margin"], fmt="o", color=COLOURS[-1], capsize=3
    )
    difference_axes.set(xlabel=layout.x_label, ylabel="paired difference")
    figure.legend(loc="outside lower center", ncols=min(len(means.columns), MAX_LEGEND_COLUMNS))
