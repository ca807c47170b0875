"""What sweeps and benchmarks share: the table of runs, the notes, and saving."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.formatting import format_count
from slaplan.core.problem import OPTIMALITY_GAP, compute_gap
from slaplan.core.types import JsonObject
from slaplan.methods.run import select_best_bound
from slaplan.studies.execution.engine import StudyRecords
from slaplan.studies.execution.identity import describe_scenarios
from slaplan.studies.execution.store import StudyStore
from slaplan.studies.grid import convert_to_labels
from slaplan.studies.legacy_records import add_missing_flags
from slaplan.studies.notes import describe_failures, merge_similar_notes
from slaplan.studies.records import Record, create_empty_record, get_failure_cause, has_valid_plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from slaplan.reports.study_report import StudyReport

_STORAGE_ONLY_FIELDS = ("history", "history_stages", "history_method_seconds", "dependencies", "input_notes")


class Study(ABC):
    """The runs of several methods, or of one method on several inputs.

    Attributes
    ----------
    problem : str
        The name of the problem, such as "placement".
    index : dict
        The content of `study.json`: what was run, with the versions, the seeds and the inputs' checksums.
    """

    kind: ClassVar[str]
    table_names: ClassVar[tuple[str, ...]]  # the tables that are saved as CSV, Markdown and LaTeX
    chart_names: ClassVar[tuple[str, ...]]

    def __init__(self, study_records: StudyRecords) -> None:
        self._study_records = study_records
        self.index = study_records.index
        self.problem: str = self.index["problem"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.problem}: {format_count(len(self.records), 'run')}>"

    def _repr_html_(self) -> str:
        return self._create_report().build_page().render_html(is_document=False)

    @cached_property
    def records(self) -> list[Record]:
        """One dict for each run. Its `bound` is the best that any run proved for the same input."""
        records = []
        records_by_input: dict[str, list[Record]] = {}
        for entry in self.index["runs"]:
            stored = self._study_records.records.get(entry["key"]) or create_empty_record("pending")
            derived = {"problem": self.problem, "seed": entry["limits"]["seed"], "own_bound": stored["bound"]}
            record = add_missing_flags(stored | entry | derived, stored.get("method", entry["method"]))
            record.setdefault("method_seconds", None)  # release 0.2.0 did not measure it
            records.append(record)
            records_by_input.setdefault(record["input"], []).append(record)
        for group in records_by_input.values():
            _apply_best_bound(group)
        return records

    @cached_property
    def varied_keys(self) -> list[str]:
        """The keys whose values distinguish the runs."""
        return list(dict.fromkeys(key for record in self.records for key in record["values"]))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run, including failed ones, with its cost components and metrics."""
        records = pd.DataFrame(self.records)
        float_columns = ["cost", "bound", "gap", "own_bound", "seconds", "method_seconds"]
        table = records[["method", "seed", "size", "status", *float_columns, "cut_off", "sees_future"]]
        table = table.astype(dict.fromkeys(float_columns, float))
        values = pd.DataFrame([record["values"] for record in self.records], columns=self.varied_keys, dtype=object)
        details = pd.json_normalize([record["breakdown"] | record["metrics"] for record in self.records])
        details = details.rename(columns={name: f"{name}_amount" for name in [*table, *values]})
        errors = pd.DataFrame({"error": [get_failure_cause(record) for record in self.records]})
        return pd.concat([values.infer_objects(), table, details, errors, records[["input", "key"]]], axis="columns")

    @property
    def complete(self) -> bool:
        """Whether every run has finished. It is False after Ctrl-C, or for a study that is still running."""
        return all(record["status"] != "pending" for record in self.records)

    @property
    def reused(self) -> int:
        """The number of runs that were taken from the output directory."""
        return self._study_records.reused_count

    @property
    def notes(self) -> list[str]:
        """Messages on the runs that gave no valid plan, by cause, followed by the notes of the runs."""
        notes = []
        if pending_count := sum(record["status"] == "pending" for record in self.records):
            notes.append(f"{format_count(pending_count, 'run')} had not finished.")
        notes += describe_failures(self.records)
        notes += merge_similar_notes(note for record in self.records for note in record["notes"])
        if backup_directory := self._study_records.backup_directory:
            notes.append(f"The earlier index, tables and report of this study are kept in {backup_directory}.")
        return notes

    @abstractmethod
    def answer(self) -> list[str]:
        """Return the study's conclusions as sentences. The first is the headline."""

    def list_json_records(self) -> list[JsonObject]:
        """Return the records that `--json` prints, which omit the histories and dependencies."""
        return [
            {name: value for name, value in record.items() if name not in _STORAGE_ONLY_FIELDS}
            for record in self.records
        ]

    def plot(self, name: str | None = None) -> Figure:
        """Draw one of the study's charts.

        Parameters
        ----------
        name : str, optional
            "cost" for a sweep; "profiles", "convergence" or "savings" for a benchmark. The default is the first.

        Returns
        -------
        matplotlib.figure.Figure

        Raises
        ------
        InputError
            If there is no such chart, or no run has a valid plan.
        """
        return self._create_report().get_chart(name).create_figure()

    def markdown(self, table: str = "summary", *, columns: str | Sequence[str] | None = None, bold: bool = True) -> str:
        """Format a table as Markdown.

        Parameters
        ----------
        table : str
            "summary"; for a sweep, "choices"; or for a benchmark, "by_size", "costs" or "tests".
        columns : list of str or str, optional
            The columns to show, in order, as a list or as text such as "cost,method_seconds". The columns that identify
            a row are always shown. The default is every column that is informative.
        bold : bool
            Whether the best values are bold. A method with a run that failed or was cut off is never best, and the
            methods that see the future are ranked separately.

        Returns
        -------
        str

        Raises
        ------
        InputError
            If there is no such table or column.
        """
        return self._create_report().build_paper_table(table).render_text("markdown", columns, bold)

    def latex(self, table: str = "summary", *, columns: str | Sequence[str] | None = None, bold: bool = True) -> str:
        """Format a table as a LaTeX `tabular` for the booktabs package.

        Parameters
        ----------
        table : str
            "summary"; for a sweep, "choices"; or for a benchmark, "by_size", "costs" or "tests".
        columns : list of str or str, optional
            The columns to show, in order, as a list or as text such as "cost,method_seconds". The columns that identify
            a row are always shown. The default is every column that is informative.
        bold : bool
            Whether the best values are bold. A method with a run that failed or was cut off is never best, and the
            methods that see the future are ranked separately.

        Returns
        -------
        str

        Raises
        ------
        InputError
            If there is no such table or column.
        """
        return self._create_report().build_paper_table(table).render_text("latex", columns, bold)

    def html(self) -> str:
        """Return the report as one HTML page that needs no other file and no network."""
        return self._create_report().build_page().render_html()

    def save(self, folder: str | Path) -> None:
        """Write the tables, the charts, `report.html`, and every run's record for `open_study`.

        Parameters
        ----------
        folder : str or Path
            The output directory. It is created if it does not exist.

        Raises
        ------
        InputError
            If the directory holds another study, or a file that slaplan did not write or that was modified.
        """
        self.validate_output_directory(folder)
        store = StudyStore(Path(folder))
        store.require_same_study(self.index)
        stored = self._study_records.write_to(store, self.list_file_names())
        study = self if stored is self._study_records else type(self)(stored)
        files = study._create_report().render_files()
        store.get_output_directory(self.kind).write(files, obsolete_names=self.list_file_names())

    @abstractmethod
    def _create_report(self) -> StudyReport:
        """Import and create the report. This is the only way in which a study uses `slaplan.reports`."""

    @classmethod
    def list_file_names(cls) -> list[str]:
        """Return the names of the table and chart files that `save` may write."""
        tables = [f"{name}.{suffix}" for name in cls.table_names for suffix in ("csv", "md", "tex")]
        charts = [f"{name}.{suffix}" for name in cls.chart_names for suffix in ("png", "pdf")]
        return ["runs.csv", *tables, *charts]

    @classmethod
    def validate_table_name(cls, name: str) -> None:
        """Raise `InputError` if a study of this kind has no table `name`."""
        if name not in cls.table_names:
            raise InputError(
                Fault(f"There is no table {name!r}.", key="table", remedy=suggest_name(name, cls.table_names))
            )

    @classmethod
    def validate_output_directory(cls, output_directory: str | Path | None) -> None:
        """Raise `InputError` if a study of this kind cannot write its files in `output_directory`."""
        if output_directory is not None:
            StudyStore(Path(output_directory)).require_replaceable(cls.kind, cls.list_file_names())

    @classmethod
    def build_index_header(cls, scenarios: Mapping[str, object], overrides: Mapping[str, object]) -> JsonObject:
        """Return the fields of `study.json` that are known before any scenario is read."""
        return {
            "study": cls.kind,
            **describe_scenarios(scenarios),
            "overrides": convert_to_labels(overrides),
            "files": cls.list_file_names(),
        }


def _apply_best_bound(records: list[Record]) -> None:
    """Update the bound, gap and status of the valid runs on one input, from the best bound among all its runs."""
    valid_records = list(filter(has_valid_plan, records))
    costs = [record["cost"] for record in valid_records]
    bound, bound_notes = select_best_bound(costs, [record["own_bound"] for record in records])
    for record in valid_records:
        gap = compute_gap(record["cost"], bound)
        status = "optimal" if gap is not None and gap <= OPTIMALITY_GAP else "feasible"
        record.update(bound=bound, gap=gap, status=status, notes=[*record["notes"], *bound_notes])
