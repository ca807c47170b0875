"""Studies and reproductions on the terminal."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from slaplan.cli.terminal import escape_text, print_json, print_lines, print_message, print_notes, print_table
from slaplan.core.errors import InputError
from slaplan.core.formatting import format_count
from slaplan.io.file_names import REPORT_FILE

if TYPE_CHECKING:
    from slaplan.cli.options import TableOptions
    from slaplan.reports.study_report import StudyReport
    from slaplan.reproductions.reproduction import Reproduction

VERDICT_STYLES = {"holds": "bold green", "differs": "bold yellow", "inconclusive": "bold", "cannot be tested": "bold"}


def print_study(report: StudyReport, output_directory: Path | None, as_json: bool, table_options: TableOptions) -> None:
    """Print a study's notes, and then its JSON records, one typeset table, or its overviews and conclusions."""
    study = report.study
    print_notes(study.notes)
    if study.reused:
        print_notes([f"Took {format_count(study.reused, 'finished run')} from {output_directory}."])
    if not study.complete:
        print_notes(
            ["The same command resumes." if output_directory else "With --out DIR, a study resumes where it stopped."]
        )
    if as_json:
        print_json(report.build_json())
        return
    if table_options.is_requested:
        _print_paper_table(report, table_options)
    else:
        _print_overviews(report)
    if output_directory:
        print_message("wrote", str(output_directory / REPORT_FILE))


def _print_overviews(report: StudyReport) -> None:
    for table in report.build_overviews():
        print_table(table)
        print()
    print_lines(report.study.answer())


def _print_paper_table(report: StudyReport, options: TableOptions) -> None:
    """Print the table alone to standard output, so that it can be redirected to a file."""
    table = report.build_paper_table(options.table or "summary")
    try:
        text = table.render_text(options.table_format or "markdown", options.columns or None, options.bold)
    except InputError:
        _print_overviews(report)  # so that a misspelt column does not lose the results
        raise
    print(text, end="")
    print_notes(report.study.answer()[:1])


def print_reproduction(reproduction: Reproduction, output_directory: Path | None, as_json: bool) -> None:
    """Print each claim with its verdict and the methods' distances from the optimum, or else the JSON summary."""
    from slaplan.reproductions.page import list_claim_facts

    if as_json:
        print_json(reproduction.summary())
        return
    console = Console()
    findings = reproduction.findings
    print_lines([findings.citation, ""])
    for claim in findings.claims:
        verdict = Text(claim.verdict, VERDICT_STYLES[claim.verdict])
        console.print(verdict, escape_text(f"[{claim.source}] {claim.statement}"))
        for name, text in list_claim_facts(claim).items():
            console.print(Padding.indent(escape_text(f"{name}: {text}"), 4))
    print_lines(["", findings.distance_note])
    print_table(reproduction.distances)
    print_lines(["", "Settings, which --set changes:"])
    for setting, value, meaning in reproduction.settings.itertuples(index=False):
        console.print(Padding.indent(escape_text(f"{setting}={value}: {meaning}"), 4))
    print_lines(["", *reproduction.answer()])
    if output_directory:
        print_message("wrote", str(output_directory / REPORT_FILE))
    else:
        print_notes(["With --out DIR, the figures are drawn."])
