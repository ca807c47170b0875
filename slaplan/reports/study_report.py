"""What the reports of sweeps and benchmarks share: their files, and the sections on notes and provenance."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic, TypeVar

import pandas as pd

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.types import JsonObject
from slaplan.io.file_names import REPORT_FILE, STUDY_FILE
from slaplan.io.output import format_csv
from slaplan.reports.pages import Page, Section
from slaplan.reports.paper_tables import PaperTable
from slaplan.studies.execution.identity import format_distinct_values
from slaplan.studies.grid import format_assignments
from slaplan.studies.records import Record, has_valid_plan
from slaplan.studies.study import Study

if TYPE_CHECKING:
    from slaplan.reports.charts import Chart

StudyT = TypeVar("StudyT", bound=Study)

MAX_TABLE_ROWS = 200


@dataclass(frozen=True)
class StudyReport(ABC, Generic[StudyT]):
    """The tables, charts and page of a study."""

    study: StudyT

    @abstractmethod
    def list_tables(self) -> dict[str, pd.DataFrame]:
        """Return the study's complete tables, by the names in its `table_names`."""

    @abstractmethod
    def build_overviews(self) -> list[pd.DataFrame]:
        """Return the abridged tables that the terminal and the page show."""

    @abstractmethod
    def build_charts(self) -> list[Chart]:
        """Return the charts. There are none if no run has a valid plan."""

    @abstractmethod
    def build_page(self) -> Page:
        """Return the content of `report.html`."""

    @abstractmethod
    def _create_paper_table(self, name: str) -> PaperTable:
        """Return the table of one of the study's `table_names`, for typesetting."""

    def build_json(self) -> JsonObject | list[JsonObject]:
        """Return what `--json` prints."""
        return self.study.list_json_records()

    def get_chart(self, name: str | None) -> Chart:
        """Return the chart of this name, or the first if `name` is None."""
        charts = {chart.name: chart for chart in self.build_charts()}
        if not charts:
            raise InputError("There is nothing to plot: no run gave a valid plan.")
        if name is not None and name not in charts:
            raise InputError(Fault(f"There is no chart {name!r}.", key="name", remedy=suggest_name(name, charts)))
        return charts[name or next(iter(charts))]

    def build_paper_table(self, name: str) -> PaperTable:
        """Return the named table for typesetting. While runs are pending, no value is marked as the best."""
        self.study.validate_table_name(name)
        table = self._create_paper_table(name)
        return table if self.study.complete else replace(table, best_rows={})

    def render_files(self) -> dict[str, str | bytes]:
        """Return the contents of the report, the tables and the charts, by file name."""
        files: dict[str, str | bytes] = {
            "runs.csv": format_csv(self.study.runs),
            REPORT_FILE: self.build_page().render_html(),
        }
        for name, table in self.list_tables().items():
            files[f"{name}.csv"] = format_csv(table)
            paper_table = self.build_paper_table(name)
            files[f"{name}.md"] = paper_table.render_text("markdown", None, bold=True)
            files[f"{name}.tex"] = paper_table.render_text("latex", None, bold=True)
        for chart in self.build_charts():
            files[f"{chart.name}.png"] = chart.render_image("png")
            files[f"{chart.name}.pdf"] = chart.render_image("pdf")
        return files

    def _get_key_figures(self, record: Record) -> JsonObject:
        """Return the cost components and metrics of a valid run that are among the problem's `summary_columns`."""
        figures = record["metrics"] | record["breakdown"] if has_valid_plan(record) else {}
        return {name: figures[name] for name in self.study.index["headline"] if name in figures}

    def _build_closing_sections(self) -> list[Section]:
        index = self.study.index
        limits = pd.DataFrame([entry["limits"] for entry in index["runs"]], dtype=object)
        facts = {"scenario": index["source"], "changes": format_assignments(index["overrides"])}
        for name, values in limits.items():
            facts[str(name).replace("_", " ")] = format_distinct_values(values.dropna()) or "default"
        facts |= {
            "started": index["started"],
            "machine": index["machine"],
            "versions": ", ".join(f"{name} {version}" for name, version in index["versions"].items()),
            "checksums": f"{STUDY_FILE} has the SHA-256 of each run's input",
        }
        return [
            Section("Notes", items=self.study.notes),
            Section("How it was run", facts={name: text for name, text in facts.items() if text}),
        ]
