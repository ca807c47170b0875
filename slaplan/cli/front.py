"""The command `slaplan front`: the trade-off between cost and SLA violations or moves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

import slaplan
from slaplan.cli import options
from slaplan.cli.errors import EXIT_NO_PLAN


@dataclass
class FrontLimitOptions(options.LimitOptions):
    """The limits of a front, whose time limit covers all its points."""

    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time limit for the whole front. Default: 30.")
    ] = None


def compute_front(
    *,
    scenario: options.Scenario,
    against: Annotated[
        Literal["violations", "moves"], typer.Option(help="The count that is traded against the cost.")
    ] = "violations",
    points: Annotated[int, typer.Option(metavar="N", help="The number of limits that share the time limit.")] = 8,
    limits: FrontLimitOptions,
    overrides: options.OverrideOptions,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the table, the plans and report.html to this directory.")
    ] = None,
    json: options.Json = False,
    verbose: options.Verbose = 0,
) -> None:
    """Find a placement's least cost for each number of violations or of moves."""
    from slaplan.cli import progress, result_display, terminal
    from slaplan.reports.placement.front_page import HEADERS, describe_front
    from slaplan.studies import front as front_study

    problem = slaplan.load(scenario, overrides.parse_overrides())
    if out:
        front_study.open_front_directory(problem, out)
    with progress.show_solve_progress() as callback:
        front = front_study.front(
            problem,  # type: ignore[arg-type]  # `front` reports a problem of another kind
            against=against,
            points=points,
            progress=callback,
            **limits.get_keywords(),
        )
    with result_display.save_before_printing(front, out):
        terminal.print_notes(front.notes)
        if json:
            terminal.print_json(front.summary())
        else:
            if front.points:
                terminal.print_table(front.table.rename(columns=HEADERS))
            terminal.print_lines(describe_front(front))
            terminal.print_bullets(front.causes)
    if not front.points:
        raise typer.Exit(EXIT_NO_PLAN)
