"""The report of a sweep."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from slaplan.core.formatting import format_count
from slaplan.core.types import JsonObject
from slaplan.io.output import convert_to_json_rows
from slaplan.reports.pages import Page, Section
from slaplan.reports.paper_tables import Direction, PaperTable, find_best_rows, list_filled_columns
from slaplan.reports.run_tables import drop_unused_flags
from slaplan.reports.study_report import MAX_TABLE_ROWS, StudyReport
from slaplan.studies.grid import format_literal
from slaplan.studies.ranking import is_ranked
from slaplan.studies.sweeps.conclusions import has_mixed_foresight
from slaplan.studies.sweeps.differences import get_factor_values

if TYPE_CHECKING:
    from slaplan.reports.charts import Chart
    from slaplan.studies.sweeps.sweep import Sweep  # noqa: F401 (the type argument below)

_DIRECTIONS: dict[str, Direction] = {"cost": "min", "gap": "min", "seconds": "min", "method_seconds": "min"}
_LEGEND = (
    "Each row is compared with its method's first row, and that one with the first of all.",
    "± is half of a 95% interval.",
)
_CHOICE_LEGEND = (
    "A choice is proven if every other value costs more or has no valid plan, and tied if another costs the same.",
    "It is undecided if a contender may be cheaper, because of the gaps, the seeds or unfinished runs.",
    "A value is excluded if one of its runs did not finish with a valid plan.",
)


class SweepReport(StudyReport["Sweep"]):
    """The tables, chart and page of a sweep."""

    def list_tables(self) -> dict[str, pd.DataFrame]:
        """Return the summary, and the choices if a key is chosen."""
        return {"summary": self.study.summary} | ({"choices": self.study.choices} if self.study.chosen_keys else {})

    def build_json(self) -> JsonObject | list[JsonObject]:
        """Return the runs or, if a key is chosen, an object with the choices and the runs."""
        if not self.study.chosen_keys:
            return super().build_json()
        return {
            "choose": self.study.chosen_keys,
            "answer": self.study.answer(),
            "choices": convert_to_json_rows(self.study.choices),
            "runs": self.study.list_json_records(),
        }

    def build_overviews(self) -> list[pd.DataFrame]:
        """Return the settings, followed by the choices if a key is chosen."""
        overviews = [self._build_settings_overview()]
        if self.study.chosen_keys:
            choices = self._build_choices_paper_table()
            overviews.append(choices.values[list(choices.default_columns)])
        return overviews

    def _build_settings_overview(self) -> pd.DataFrame:
        """Return the settings with those columns of the summary that are informative for this sweep."""
        summary = self.study.summary
        overview = self.study.settings.assign(
            **{
                "sees_future": summary["sees_future"] if has_mixed_foresight(summary) else None,
                "runs": summary["runs"] if (summary["runs"] > 1).any() else None,
                "valid": summary["valid"] if summary["valid"].between(1, summary["runs"] - 1).any() else None,
                "cut_off": summary["cut_off"] if summary["cut_off"].any() else None,
                "cost": summary["cost"],
                "±": summary["cost_high"] - summary["cost"],
                "gap": summary["gap"],
                "difference": summary["difference"],
                "± ": summary["difference_high"] - summary["difference"],  # the space makes the name unique
                "change_share": summary["change_share"],
                "verdict": summary["verdict"],
                "method_seconds": summary["method_seconds"] if summary["method"].nunique() > 1 else None,
            }
        )
        return overview.dropna(axis="columns", how="all")

    def build_charts(self) -> list[Chart]:
        """Return the chart of the costs, unless no setting has one."""
        if self.study.summary["cost"].isna().all():
            return []
        from slaplan.reports.sweep_charts import build_cost_chart

        return [build_cost_chart(self.study.summary, self.study.factors)]

    def build_page(self) -> Page:
        """Return the page with the choices, the chart, the settings and their cost breakdowns."""
        settings, *choices = self.build_overviews()
        sections = [
            *(Section("Choices", _CHOICE_LEGEND, table=table, max_rows=MAX_TABLE_ROWS) for table in choices),
            *map(Section.from_chart, self.build_charts()),
            Section("Settings", _LEGEND, table=settings, max_rows=MAX_TABLE_ROWS),
            Section("Cost breakdown and service", table=self._build_breakdown_table(), max_rows=MAX_TABLE_ROWS),
            *self._build_closing_sections(),
        ]
        title = f"slaplan · {self.study.problem} · what if, in {format_count(len(self.study.records), 'run')}"
        return Page(title, self.study.answer(), sections)

    def _build_breakdown_table(self) -> pd.DataFrame:
        """Return each setting's mean cost components and key figures, without the columns that are always 0."""
        means = []
        for group in self.study.groups[:MAX_TABLE_ROWS]:
            rows = [record["breakdown"] | self._get_key_figures(record) for record in filter(is_ranked, group)]
            means.append(pd.DataFrame(rows).mean())
        table = pd.DataFrame(means)
        return self.study.settings.join(table.loc[:, table.fillna(0).any()])

    def _create_paper_table(self, name: str) -> PaperTable:
        return self._build_choices_paper_table() if name == "choices" else self._build_summary_paper_table()

    def _build_choices_paper_table(self) -> PaperTable:
        """Return the choices, with the varied values as text so that formatting does not round them."""
        choices = self.study.choices
        keys = [key for key in choices.columns if key in self.study.settings]
        values = choices.assign(**{key: choices[key].map(format_literal, na_action="ignore") for key in keys})
        return PaperTable(values, keys, list_filled_columns(values))

    def _build_summary_paper_table(self) -> PaperTable:
        """Return the summary. The methods of each setting compete or, if there is one method, the settings' costs."""
        summary = self.study.summary
        settings = self.study.settings
        if summary["method"].nunique() > 1:
            setting_labels = pd.Series([repr(get_factor_values(group[0])) for group in self.study.groups])
            best_rows = find_best_rows(summary, _DIRECTIONS, setting_labels)
        else:
            best_rows = find_best_rows(summary, {"cost": "min"}, summary["method"])
        values = summary.drop(columns="against").assign(**{str(key): column for key, column in settings.items()})
        return PaperTable(values, list(settings.columns), list_filled_columns(drop_unused_flags(values)), best_rows)
