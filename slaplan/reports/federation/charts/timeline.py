"""Charts over time of the providers' load and of the migrations."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from slaplan.core.arrays import Floats, Ints
from slaplan.core.formatting import format_count, select_time_unit
from slaplan.problems.federation.accounts import AccountTotals, classify_migrations
from slaplan.problems.federation.instance import Instance
from slaplan.reports.charts import COLOURS, REFERENCE_COLOUR, VIOLATION_COLOUR, Chart, use_thousands_separator
from slaplan.reports.federation.charts.groups import group_providers

MAX_PROVIDERS = 6
MAX_LOAD_BINS = 240
MAX_MIGRATION_BINS = 120


def _select_axis_unit(problem: Instance) -> tuple[str, float]:
    """Return the name and the seconds of a time unit that suits the period."""
    return select_time_unit(problem.ticks * problem.settings.tick_seconds)


def _build_time_bins(problem: Instance, max_bins: int) -> tuple[Ints, Floats, str]:
    """Return the first ticks, the edges and the formatted length of at most `max_bins` bins of time."""
    width = -(-problem.ticks // max_bins)
    first = np.arange(0, problem.ticks, width)
    seconds = problem.settings.tick_seconds
    length = "tick" if width == 1 else f"{format_count(width, 'tick')} ({width * seconds / 60:,.4g} minutes)"
    return first, np.append(first, problem.ticks) * seconds / _select_axis_unit(problem)[1], length


def build_load_chart(totals: AccountTotals) -> Chart:
    """Build the chart of each provider's peak utilisation over time."""
    problem = totals.problem
    first, edges, length = _build_time_bins(problem, MAX_LOAD_BINS)
    group, names = group_providers(problem, problem.provider_capacity[:, 0], MAX_PROVIDERS)
    load = np.zeros((len(names), 2, problem.ticks), np.int64)
    for provider in np.flatnonzero(group >= 0):
        load[group[provider]] += totals.load[problem.host_slices[provider]].sum(axis=0)
    host_peaks = (np.maximum.reduceat(totals.load, first, axis=2) / problem.hosts.capacity[:, :, None]).max(axis=1)
    panels = []
    for number in range(len(names)):
        hosts = group[problem.hosts.provider] == number
        cpu, ram = np.maximum.reduceat(load[number], first, axis=1) / problem.hosts.capacity[hosts].sum(axis=0)[:, None]
        panels.append(
            (f"{names[number]}, {format_count(hosts.sum(), 'host')}", cpu, ram, host_peaks[hosts].max(axis=0))
        )

    def draw_chart(figure: Figure) -> None:
        rows = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, (title, cpu, ram, peak_utilisation) in zip(rows, panels, strict=True):
            axes.stairs(cpu, edges, fill=True, color=COLOURS[0], alpha=0.45, label="CPU")
            axes.stairs(ram, edges, baseline=None, color=COLOURS[2], linewidth=1.3, label="RAM")
            axes.stairs(peak_utilisation, edges, baseline=None, color=COLOURS[-1], linewidth=0.7, label="fullest host")
            axes.stairs(
                peak_utilisation.clip(1),
                edges,
                baseline=1,
                fill=True,
                color=VIOLATION_COLOUR,
                linewidth=0,
                label="over capacity",
            )
            axes.axhline(
                problem.settings.triggers.at_risk,
                color=REFERENCE_COLOUR,
                linestyle="--",
                linewidth=0.8,
                label="trigger",
            )
            axes.set(title=title, xlim=(0, edges[-1]), ylim=(0, 1.05 * max(1, peak_utilisation.max())))
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        rows[-1].set_xlabel(f"{_select_axis_unit(problem)[0]} from the start")
        figure.supylabel("share of capacity", fontsize="medium")
        figure.legend(*rows[0].get_legend_handles_labels(), loc="outside upper right", ncols=5)

    caption = f"The peak of each {length}, with partners' VMs. A host counts by the higher of its CPU and RAM shares."
    return Chart("load", "Load on each provider's hosts", draw_chart, caption, height=1.1 + 1.15 * len(panels))


def build_migration_chart(totals: AccountTotals) -> Chart | None:
    """Build the stacked histogram of migrations by kind, or return None if there are none."""
    problem = totals.problem
    stays = totals.stays
    kinds = classify_migrations(problem, stays)
    if not kinds["migrations"].any():
        return None
    crossing = (
        {"to a partner": "out", "from a partner": "in"} if problem.account is not None else {"between providers": "in"}
    )
    titles = {"inside a data centre": "in_centre", "between data centres": "between_centres"} | crossing
    first, edges, length = _build_time_bins(problem, MAX_MIGRATION_BINS)
    bin_index = np.searchsorted(first, stays.start, side="right") - 1
    table = pd.DataFrame(
        {
            title: np.bincount(bin_index[kinds[f"migrations_{kind}"]], minlength=len(first))
            for title, kind in titles.items()
        }
    )

    def draw_chart(figure: Figure) -> None:
        axes = figure.subplots()
        tops = table.cumsum(axis=1)
        for (title, counts), colour in zip(
            table.items(), (COLOURS[0], COLOURS[4], COLOURS[1], COLOURS[3]), strict=False
        ):
            if counts.any():
                text = f"{title}: {counts.sum():,}"
                axes.stairs(tops[title], edges, baseline=tops[title] - counts, fill=True, color=colour, label=text)
        axes.set(
            xlabel=f"{_select_axis_unit(problem)[0]} from the start",
            ylabel="migrations",
            xlim=(0, edges[-1]),
            ylim=(0, None),
        )
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        use_thousands_separator(axes.yaxis)
        figure.legend(loc="outside upper right", ncols=4)

    scope = "" if problem.account is None else f", from or to the hosts of {problem.settings.account}"
    return Chart(
        "migrations",
        "Migrations",
        draw_chart,
        f"The number in each {length}{scope}.",
        table.assign(first_tick=first),
        2.6,
    )
