"""The commands that make many runs: compare, sweep and reproduce."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import slaplan
from slaplan.cli import options
from slaplan.cli.errors import EXIT_INTERRUPTED, EXIT_NO_PLAN
from slaplan.core.errors import Fault, InputError
from slaplan.io.file_names import STUDY_FILE

if TYPE_CHECKING:
    from slaplan.studies.study import Study
    from slaplan.studies.sweeps.sweep import Sweep


def compare_methods(
    *,
    scenario: Annotated[
        list[str],
        typer.Argument(
            help="One or more scenarios, a directory of scenarios, a suite file, or a bundled suite's name."
        ),
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"A method: {options.METHOD_SYNTAX} May be repeated. Default: all."),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The method that savings are measured against. Default: the first."),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The method that proves each instance's optimum, or 'none'. "
            "Default: auto, or none for a single run of each method.",
        ),
    ] = None,
    test: Annotated[
        Literal["t", "wilcoxon"],
        typer.Option(help="The paired test over the instances, for the table of tests and for the winner."),
    ] = "t",
    pairs: Annotated[
        Literal["all", "baseline"],
        typer.Option(help="Test every pair of comparable methods, or each method against the baseline."),
    ] = "all",
    limits: options.LimitOptions,
    overrides: options.OverrideOptions,
    study_options: options.StudyOptions,
    table_options: options.TableOptions,
    json: options.Json = False,
    verbose: options.Verbose = 0,
) -> None:
    """Compare the costs of methods on a scenario or a suite."""
    from slaplan.cli import progress, result_display
    from slaplan.core.budget import count_available_cores
    from slaplan.studies.benchmarks.suite_files import is_suite
    from slaplan.studies.comparison import run_comparison

    is_varied = bool(study_options.seeds or study_options.vary)
    is_single_instance = len(scenario) == 1 and not (is_varied or study_options.scheduler or is_suite(scenario[0]))
    if is_single_instance and not (study_options.out or reference or table_options.is_requested):
        problem = slaplan.load(scenario[0], overrides.parse_overrides())
        with progress.show_solve_progress() as run_callback:
            comparison = run_comparison(problem, method, baseline, limits.get_keywords() | {"progress": run_callback})
        result_display.print_comparison(comparison, json)
        if not any(result.valid for result in comparison.results):
            raise typer.Exit(EXIT_NO_PLAN)
        return

    from slaplan.cli.study_display import print_study
    from slaplan.reports.benchmark_report import BenchmarkReport
    from slaplan.studies.benchmarks.benchmark import Benchmark
    from slaplan.studies.execution.workers import ALL_CORES

    table_options.validate_options(Benchmark, json)
    keywords = limits.get_keywords() | study_options.parse_keywords()
    keywords["overrides"] = overrides.parse_overrides()
    if is_single_instance and study_options.jobs == ALL_CORES:  # the methods run as they do without --out
        keywords |= {"jobs": 1, "threads": limits.threads or count_available_cores()}
    reference = reference or ("none" if is_single_instance else "auto")
    with progress.show_study_progress() as callback:
        study = slaplan.benchmark(
            scenario,
            method,
            baseline,
            reference=None if reference == "none" else reference,
            test=test,
            pairs=pairs,
            progress=callback,
            **keywords,
        )
    print_study(BenchmarkReport(study), study_options.out, json, table_options)
    _exit_unless_solved(study, has_valid_plan=bool(study.summary["valid"].any()))


def sweep_scenario(
    *,
    scenario: options.Scenario,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"A method: {options.METHOD_SYNTAX} May be repeated. Default: auto."),
    ] = None,
    variant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Run this one of the scenario's [variants]. May be repeated. Default: all, unless --vary is given.",
        ),
    ] = None,
    choose: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY",
            help="Show the best value of this varied key, or of variant or method, within each combination of the "
            "other keys. May be repeated, to choose several keys together.",
        ),
    ] = None,
    assignments: options.Assignments = None,
    study_options: options.StudyOptions,
    limits: options.LimitOptions,
    table_options: options.TableOptions,
    json: options.Json = False,
    verbose: options.Verbose = 0,
) -> None:
    """Solve a scenario under several values of its keys.

    The summary shows which cost differences are proven. In place of a scenario, the directory of a stored sweep is
    shown again without any run.
    """
    from slaplan.cli import progress
    from slaplan.studies.sweeps.sweep import NO_CHOSEN_KEY, Sweep

    table_options.validate_options(Sweep, json)
    if _is_study_directory(Path(scenario)):
        has_run_options = method or variant or assignments or limits != options.LimitOptions()
        if has_run_options or study_options.vary or study_options.seeds:
            remedy = f"To add runs, give the scenario and --out {scenario}."
            message = "a stored sweep takes no values, methods or limits."
            raise InputError(Fault(message, source=scenario, remedy=remedy))
        _print_sweep(_open_sweep(scenario, choose, study_options.out), study_options.out, json, table_options)
        return
    if table_options.table == "choices" and not choose:
        raise InputError(NO_CHOSEN_KEY)
    keywords = limits.get_keywords() | study_options.parse_keywords()
    if variant:
        if "variant" in keywords["vary"]:
            raise InputError(Fault("variant is both varied and given.", key="variant", remedy="Keep one of the two."))
        keywords["vary"] = {"variant": variant} | keywords["vary"]
    overrides = options.OverrideOptions(assignments=assignments).parse_overrides()
    with progress.show_study_progress() as callback:
        study = slaplan.sweep(
            scenario, methods=method, choose=choose, overrides=overrides, progress=callback, **keywords
        )
    _print_sweep(study, study_options.out, json, table_options)


def _is_study_directory(path: Path) -> bool:
    return os.path.isfile(path / STUDY_FILE) and not os.path.exists(path / "scenario.toml")


def _open_sweep(directory: str, choose: list[str] | None, output_directory: Path | None) -> "Sweep":
    """Open a stored sweep, choose the given keys in place of its own, and save it if `output_directory` is given."""
    from slaplan.studies.sweeps.sweep import Sweep

    study = slaplan.open_study(directory)
    if not isinstance(study, Sweep):
        raise InputError(Fault("the stored study is no sweep.", source=directory, remedy="Open its report.html."))
    if choose:
        study = study.choose_values(choose)
    if output_directory is not None:
        study.save(output_directory)
    return study


def _print_sweep(
    study: "Sweep", output_directory: Path | None, as_json: bool, table_options: options.TableOptions
) -> None:
    """Print a sweep, and exit with its status. If a key is chosen, the default table is that of the choices."""
    from slaplan.cli.study_display import print_study
    from slaplan.reports.sweep_report import SweepReport
    from slaplan.studies.sweeps.sweep import NO_CHOSEN_KEY

    if table_options.table == "choices" and not study.chosen_keys:
        raise InputError(NO_CHOSEN_KEY)
    if study.chosen_keys and table_options.is_requested:
        table_options = replace(table_options, table=table_options.table or "choices")
    print_study(SweepReport(study), output_directory, as_json, table_options)
    _exit_unless_solved(study, has_valid_plan=bool(study.summary["valid"].any()))


def _exit_unless_solved(study: "Study", has_valid_plan: bool) -> None:
    if not study.complete:
        raise typer.Exit(EXIT_INTERRUPTED)
    if not has_valid_plan:
        raise typer.Exit(EXIT_NO_PLAN)


def reproduce_paper(
    problem: options.ProblemName,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the figures, tables and report.html to this directory.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change an assumption. The output lists all of them."),
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", metavar="METHOD", help="Add a method, or your FILE.py:NAME, to the paper's figures."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Federation only: run on the Bitbrains trace in this directory.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Run smaller versions of the experiments, which take a few seconds.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed of the instances.")] = 0,
    jobs: options.Jobs = -1,
    json: options.Json = False,
    verbose: options.Verbose = 0,
) -> None:
    """Run the experiments of a problem's paper, and test its claims."""
    from slaplan.cli import progress
    from slaplan.cli.study_display import print_reproduction
    from slaplan.core.literals import parse_literal
    from slaplan.reproductions.reproduction import create_setup, open_reproduction_directory

    overrides = {key: parse_literal(text) for key, text in options.parse_assignments(assignments, "--set")}
    if out:
        open_reproduction_directory(problem, out, create_setup(problem, overrides, methods or (), data, quick, seed))
    with progress.show_step_progress() as callback:
        reproduction = slaplan.reproduce(
            problem,
            overrides=overrides,
            methods=methods or (),
            data=data,
            quick=quick,
            seed=seed,
            jobs=jobs,
            progress=callback,
        )
    try:
        if out:
            reproduction.save(out)
    except InputError:
        print_reproduction(reproduction, None, json)  # so that a failed save does not lose the results
        raise
    print_reproduction(reproduction, out, json)
