"""The command `slaplan explain`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

import slaplan
from slaplan.cli import options
from slaplan.cli.errors import EXIT_NO_PLAN


@dataclass
class ExplainLimitOptions(options.LimitOptions):
    """The limits of an explanation, whose time limit covers all its runs."""

    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time limit for all runs together. Default: 60.")
    ] = None


def explain_scenario(
    *,
    scenario: options.Scenario,
    method: Annotated[str, typer.Option(metavar="NAME", help=f"The method: {options.METHOD_SYNTAX}")] = "auto",
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="NAME", help="Compute this unused type's entry price. May be repeated."),
    ] = None,
    candidates: Annotated[
        int, typer.Option(metavar="N", help="Without --type, compute the entry prices of the N most promising types.")
    ] = 5,
    limits: ExplainLimitOptions,
    overrides: options.OverrideOptions,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the tables and report.html to this directory.")
    ] = None,
    json: options.Json = False,
    verbose: options.Verbose = 0,
) -> None:
    """Rank the rules by what each costs, price the unused types, or find the rules that conflict."""
    from slaplan.cli import progress, terminal
    from slaplan.reports.explanation_report import build_tables, describe_explanation
    from slaplan.studies.explanations.explanation import open_explanation_directory

    problem = slaplan.load(scenario, overrides.parse_overrides())
    if out:
        open_explanation_directory(problem, out)
    with progress.show_step_progress() as callback:
        explanation = slaplan.explain(
            problem, method, types=types or (), candidates=candidates, progress=callback, **limits.get_keywords()
        )
    terminal.print_notes(explanation.notes)
    if json:
        terminal.print_json(explanation.summary())
    else:
        terminal.print_lines(describe_explanation(explanation))
        terminal.print_bullets(explanation.conflict or explanation.result.infeasibility_causes)
        for section in build_tables(explanation):
            assert section.table is not None
            terminal.print_lines(["", section.title])
            terminal.print_table(section.table)
    if out:
        explanation.save(out)
    if not explanation.result.valid:
        raise typer.Exit(EXIT_NO_PLAN)
