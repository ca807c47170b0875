"""The command `slaplan decide`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

import slaplan
from slaplan.cli import options
from slaplan.cli.errors import EXIT_INTERRUPTED, EXIT_NO_PLAN

MAX_PRINTED_ROWS = 30


@dataclass
class DecideLimitOptions(options.LimitOptions):
    """The limits of a decision, whose time limit covers all its runs."""

    time_limit: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="The time limit for all runs together. Default: 2 for each future, and at least 10."
        ),
    ] = None


def decide_scenario(
    *,
    scenario: options.Scenario,
    plan: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Price this decision instead: the --out of decide or solve, or a table of counts or levels.",
        ),
    ] = None,
    method: Annotated[
        Literal["auto", "extensive", "decomposition"],
        typer.Option(help="Solve one MILP for all futures, or each future by itself. auto does both where it can."),
    ] = "auto",
    gap: Annotated[str, typer.Option(metavar="SHARE", help="Stop at this gap, such as 1% or 0.01.")] = "0",
    limits: DecideLimitOptions,
    assignments: options.Assignments = None,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Store the decision, each future's plan and report.html in this directory. "
            "Repeating the command resumes from the stored runs.",
        ),
    ] = None,
    json: options.Json = False,
    verbose: options.Verbose = 0,
) -> None:
    """Choose one fleet, or one level for each commitment, for all the futures of a scenario."""
    from slaplan.cli import progress, terminal
    from slaplan.reports.decisions.page import build_listings

    overrides = options.OverrideOptions(assignments=assignments).parse_overrides()
    keywords = limits.get_keywords()
    keywords.update(gap=gap, jobs=jobs, scheduler=scheduler, out=out)
    with progress.show_current_step() as callback:
        decision = slaplan.decide(scenario, overrides, plan=plan, method=method, progress=callback, **keywords)
    terminal.print_notes(decision.notes)
    if json:
        terminal.print_json(decision.summary())
    else:
        terminal.print_lines(decision.answer())
        for section in build_listings(decision):
            assert section.table is not None
            terminal.print_lines(["", section.title])
            terminal.print_table(section.table.head(MAX_PRINTED_ROWS))
            if len(section.table) > MAX_PRINTED_ROWS:
                terminal.print_lines([f"... and {len(section.table) - MAX_PRINTED_ROWS:,} more, which --out stores."])
    if decision.interrupted:
        raise typer.Exit(EXIT_INTERRUPTED)
    if not decision.valid:
        raise typer.Exit(EXIT_NO_PLAN)
