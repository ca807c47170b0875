"""The commands that work on one scenario: solve, check, new and export."""

from pathlib import Path
from typing import Annotated

import typer

import slaplan
from slaplan.cli import options
from slaplan.cli.errors import EXIT_NO_PLAN

ResultDirectory = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Write result.json, the plan's tables and report.html to this directory."),
]


def solve_scenario(
    *,
    scenario: options.Scenario,
    method: Annotated[str, typer.Option(metavar="NAME", help=f"The method: {options.METHOD_SYNTAX}")] = "auto",
    initial_plan: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Start from the valid plan in this directory, such as an earlier --out."),
    ] = None,
    limits: options.LimitOptions,
    overrides: options.OverrideOptions,
    out: ResultDirectory = None,
    json: options.Json = False,
    verbose: options.Verbose = 0,
) -> None:
    """Find a plan, and a bound on how much cheaper any plan can be."""
    from slaplan.cli import progress, result_display
    from slaplan.reports.result_files import open_result_directory

    problem = slaplan.load(scenario, overrides.parse_overrides())
    if out:
        open_result_directory(problem, out)
    with progress.show_solve_progress() as callback:
        result = slaplan.solve(problem, method, initial_plan=initial_plan, progress=callback, **limits.get_keywords())
    with result_display.save_before_printing(result, out):
        result_display.print_result(result, json)
    if not result.valid:
        raise typer.Exit(EXIT_NO_PLAN)


def check_plan(
    scenario: options.Scenario,
    plan_dir: Annotated[
        Path,
        typer.Argument(
            help="A directory or workbook with the plan's tables, or a solver's .sol file for the exported model."
        ),
    ],
    overrides: options.OverrideOptions,
    out: ResultDirectory = None,
    json: options.Json = False,
) -> None:
    """Check a plan against the rules, and compute its cost."""
    from slaplan.cli import result_display

    result = slaplan.check(slaplan.load(scenario, overrides.parse_overrides()), plan_dir)
    with result_display.save_before_printing(result, out):
        result_display.print_result(result, json)
    if not result.valid:
        raise typer.Exit(EXIT_NO_PLAN)


def create_scenario(
    problem: options.ProblemName,
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="The directory for the new files.")],
    size: Annotated[
        int | None, typer.Option(metavar="N", help="Generate tables of this size instead of copying the example's.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed of the generated tables.")] = 0,
) -> None:
    """Write a commented scenario and its tables, ready to edit."""
    typer.echo(f"Wrote {slaplan.new(problem, output_directory, size, seed)} and its tables.")


def export_model(
    scenario: options.Scenario,
    model_file: Annotated[Path, typer.Argument(help="The file to write. Its suffix, .mps or .lp, selects the format.")],
    overrides: options.OverrideOptions,
) -> None:
    """Write the scenario's MILP to a file for another solver."""
    slaplan.export(slaplan.load(scenario, overrides.parse_overrides()), model_file)
    typer.echo(f"Wrote {model_file}.")
