"""The report of a benchmark."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from slaplan.core.formatting import format_count
from slaplan.core.problem_registry import load_spec
from slaplan.reports.pages import Page, Section
from slaplan.reports.paper_tables import (
    Direction,
    PaperTable,
    find_best_indices,
    find_best_rows,
    list_filled_columns,
    mark_foresight,
)
from slaplan.reports.run_tables import drop_unused_flags, mask_cut_off_rows, select_saving_column
from slaplan.reports.study_report import MAX_TABLE_ROWS, StudyReport
from slaplan.studies.ranking import has_undefined_share

if TYPE_CHECKING:
    from slaplan.reports.charts import Chart
    from slaplan.studies.benchmarks.benchmark import Benchmark  # noqa: F401 (the type argument below)

_LEGEND = (
    "optimal: runs that reached a proven optimum; proofs: those that proved it themselves. Over optimum is the mean on "
    "the instances whose optimum is proven, and gap the mean gap to the bound on the open ones. "
    "± is half of a paired 95% interval. Where an optimum or a baseline costs 0, no percentage exists, and the "
    "amount over the optimum and the difference from the baseline are given in money. "
    "Method seconds are the part of seconds that the method itself used, without slaplan's checks, bound and imports."
)
_TESTS_LEGEND = (
    "Each instance is one pair. Wins are the instances on which the method is cheaper than its rival, and saving is "
    "its mean lead as a share of the baseline's cost. p holm is the two-sided p-value after the Holm correction over "
    "all rows, and a verdict needs it to be below 0.05."
)
_DIRECTIONS: dict[str, Direction] = {
    "cost": "min",
    "optimal": "max",
    "proofs": "max",
    "over_optimum": "min",
    "worst_over_optimum": "min",
    "over_optimum_amount": "min",
    "gap": "min",
    "seconds": "min",
    "method_seconds": "min",
    "saving": "max",
    "difference": "min",
}
_TIME_COLUMNS = ["seconds", "method_seconds"]


class BenchmarkReport(StudyReport["Benchmark"]):
    """The tables, charts and page of a benchmark."""

    def list_tables(self) -> dict[str, pd.DataFrame]:
        """Return the summaries over all instances and by size, the costs, and the paired tests."""
        study = self.study
        return {
            "summary": study.summary,
            "by_size": study.by_size,
            "costs": self._flatten_costs(),
            "tests": study.tests,
        }

    def build_overviews(self) -> list[pd.DataFrame]:
        """Return the main columns over all instances and by size; or, if each method has one run, those runs."""
        if self.study.scored_runs["method"].is_unique:
            return [self._build_runs_table()]
        overviews = [_abridge_summary(self.study.summary)]
        if len(self.study.by_size) > len(self.study.summary):
            overviews.append(_abridge_summary(self.study.by_size).rename(columns={"size": self._size_unit}))
        return overviews

    def build_charts(self) -> list[Chart]:
        """Return the performance profiles, the convergence and the savings, unless no run is ranked."""
        runs = self.study.scored_runs
        if not runs["is_ranked"].any():
            return []
        from slaplan.reports.benchmark_charts import build_benchmark_charts

        finished_runs = runs[runs["status"] != "pending"]
        return build_benchmark_charts(finished_runs, self.study.by_size, self.study.baseline, self._size_unit)

    def build_page(self) -> Page:
        """Return the page with the overviews and the charts."""
        overview, *size_overviews = self.build_overviews()
        tests = self.study.tests.dropna(subset="p_holm").dropna(axis="columns", how="all")
        test_sections = (
            [Section("Paired tests", [_TESTS_LEGEND], table=tests, max_rows=MAX_TABLE_ROWS)] if len(tests) else []
        )
        sections = [
            Section("Methods", [_LEGEND] if "runs" in overview else [], table=overview),
            *(Section("By size", table=table, max_rows=MAX_TABLE_ROWS) for table in size_overviews),
            *test_sections,
            *map(Section.from_chart, self.build_charts()),
            *self._build_closing_sections(),
        ]
        title = f"slaplan · {self.study.problem} · {format_count(len(self.study.records), 'run')} compared"
        return Page(title, self.study.answer(), sections)

    @property
    def _size_unit(self) -> str:
        return load_spec(self.study.problem).size_unit

    def _build_runs_table(self) -> pd.DataFrame:
        summary = self.study.summary
        records = [record for record in self.study.records if not record["reference"]]
        saving_column = select_saving_column(summary)
        runs = pd.DataFrame(
            records, columns=["method", "sees_future", "status", "cost", saving_column, "gap", *_TIME_COLUMNS]
        )
        runs = runs.astype(dict.fromkeys(["cost", "gap", *_TIME_COLUMNS], float))
        runs[["method", saving_column]] = summary[["method", saving_column]]
        runs = runs.join(pd.DataFrame([self._get_key_figures(record) for record in records]))
        return mask_cut_off_rows(drop_unused_flags(runs), summary["cut_off"] > 0)

    def _create_paper_table(self, name: str) -> PaperTable:
        if name == "costs":
            return self._create_costs_table()
        table = self.list_tables()[name]
        if name == "tests":
            return PaperTable(table, ["method", "rival"], list_filled_columns(table))
        # The baseline's own saving is not shown, but it is the best if every other method costs more.
        is_baseline = table["method"] == self.study.baseline
        scores = table.assign(**{key: table[key].mask(is_baseline, 0.0) for key in ("saving", "difference")})
        best_rows = find_best_rows(scores, _DIRECTIONS, table["size"] if "size" in table else pd.Series(0, table.index))
        best_rows = {key: [row for row in rows if pd.notna(table.at[row, key])] for key, rows in best_rows.items()}
        label_columns = [key for key in ("size", "method") if key in table]
        return PaperTable(table, label_columns, list_filled_columns(_drop_redundant_columns(table)), best_rows)

    def _create_costs_table(self) -> PaperTable:
        """Return the costs by instance and method, with the best of each row among the methods of each kind."""
        methods = self.study.summary["method"]
        sees_future = self.study.summary["sees_future"]
        best_rows: dict[str, list[int]] = {method: [] for method in methods}
        if len(methods) > 1:
            for row, costs in enumerate(self.study.costs.to_numpy()):
                for _, kind_costs in pd.Series(costs).groupby(sees_future):
                    for index in find_best_indices(kind_costs, "cost", "min"):
                        best_rows[methods[index]].append(row)
        values = self._flatten_costs()
        headers = dict(zip(methods, mark_foresight(methods, sees_future), strict=True))
        return PaperTable(values, list(values.columns[:1]), list(values.columns), best_rows, headers)

    def _flatten_costs(self) -> pd.DataFrame:
        """Return the study's `costs` with the instances in a first column, whose name no method has."""
        label = "instance"
        while label in self.study.costs:
            label += "_"
        return self.study.costs.reset_index(names=label)


def _drop_redundant_columns(summary: pd.DataFrame) -> pd.DataFrame:
    """Return a summary without unused flags, and with amounts of money only where a percentage is missing."""
    redundant_columns = []
    if not has_undefined_share(summary, "over_optimum", "over_optimum_amount"):
        redundant_columns.append("over_optimum_amount")
    if not has_undefined_share(summary, "saving", "difference"):
        redundant_columns += ["difference", "difference_low", "difference_high"]
    return drop_unused_flags(summary.drop(columns=redundant_columns))


def _abridge_summary(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the main columns of a summary, with a margin of error in place of each interval."""
    table = _drop_redundant_columns(summary).drop(columns=["worst_over_optimum", "pairs", "cost", *_TIME_COLUMNS])
    for name, margin_name in (("saving", "±_share"), ("difference", "±")):
        if name in table:
            table = table.drop(columns=[name, f"{name}_low", f"{name}_high"])
            table = table.assign(**{name: summary[name], margin_name: summary[f"{name}_high"] - summary[name]})
    return table.join(summary[_TIME_COLUMNS]).dropna(axis="columns", how="all")
