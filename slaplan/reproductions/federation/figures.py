"""Figs. 3 and 4 of the paper."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from slaplan.reports.charts import COLOURS, Chart, escape_label, use_thousands_separator
from slaplan.reproductions.federation.claims import PEAK_SIZED
from slaplan.reproductions.federation.experiments import BASELINE, LEVELS, WITHOUT_LSLT

PANELS = (BASELINE, PEAK_SIZED)
MIGRATION_LABELS = {
    "migrations_in_centre": "inside the\ndata centre",
    "migrations_in": "from partners",
    "migrations_out": "to partners",
}
ACCOUNT_LABELS = {"penalties": "penalties", "outsourcing_paid": "outsourcing\ncosts", "profit": "profit"}
STATISTICS = ("mean", "min", "max")
GROUP_WIDTH = 0.84  # of the distance between two groups of bars
MIN_AXIS_VALUE = 0.1
LABEL_SPACE_FACTOR = 25  # extends the logarithmic axis above the highest value


def build_charts(runs: pd.DataFrame) -> list[Chart]:
    """Return both figures for `runs`, which has a row of metrics for each seed, reading and strategy."""
    shown = runs[runs["reading"].isin(PANELS) & (runs["is_user_method"] | (runs["strategy"] != WITHOUT_LSLT))]
    return [
        _build_bar_chart("fig-3", "Fig. 3: provider 1's migrations", shown, MIGRATION_LABELS, "migrations"),
        _build_bar_chart("fig-4", "Fig. 4: provider 1's accounts", shown, ACCOUNT_LABELS, "money at our prices"),
    ]


def _build_bar_chart(name: str, title: str, runs: pd.DataFrame, labels: Mapping[str, str], unit: str) -> Chart:
    columns = {f"{metric}_{statistic}": (metric, statistic) for metric in labels for statistic in STATISTICS}
    table = runs.groupby(["reading", "strategy", "is_user_method"], sort=False, as_index=False).agg(**columns)
    axis_limit = max(table[list(columns)].to_numpy().max(), 1) * LABEL_SPACE_FACTOR

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(PANELS), sharey=True)
        for axes, reading in zip(panels, PANELS, strict=True):
            rows = table[table["reading"] == reading].to_dict("records")
            width = GROUP_WIDTH / len(rows)
            for index, row in enumerate(rows):
                means, lows, highs = (np.array([row[f"{metric}_{part}"] for metric in labels]) for part in STATISTICS)
                strategy = row["strategy"]
                label = (
                    escape_label(strategy) if row["is_user_method"] else f"{strategy}: {', '.join(LEVELS[strategy])}"
                )
                positions = np.arange(len(labels)) + width * (index - (len(rows) - 1) / 2)
                tops = highs.clip(MIN_AXIS_VALUE)
                colour = COLOURS[index % len(COLOURS)]
                axes.bar(positions, means.clip(MIN_AXIS_VALUE), 0.9 * width, color=colour, label=label)
                axes.vlines(positions, lows.clip(MIN_AXIS_VALUE), tops, color="black", linewidth=0.7)
                for position, mean, top in zip(positions, means, tops, strict=True):
                    text = f"{mean:,.0f}" if abs(mean) >= 10 else f"{mean:.2g}"
                    axes.text(position, top * 1.2, text, rotation=90, ha="center", va="bottom", fontsize="small")
            axes.set(title=reading, yscale="log", ylim=(MIN_AXIS_VALUE, axis_limit))
            axes.set_xticks(range(len(labels)), labels.values())
            use_thousands_separator(axes.yaxis)
            axes.grid(False, axis="x")
        panels[0].set_ylabel(f"{unit} (logarithmic)")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, fontsize="small")

    caption = (
        "Bars and numbers are means over the seeds, and lines reach from the lowest value to the highest. "
        "On the right, provider 1 has only the hosts that its peak demand needs."
    )
    return Chart(name, title, draw, caption, table, height=4.2)
