"""The arguments and options that several commands share.

A group of options is a dataclass. A command takes it as one parameter, which `expand_option_groups` replaces by its
fields.
"""

import inspect
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from slaplan.cli.streams import StandardErrorHandler
from slaplan.core.errors import Fault, InputError
from slaplan.core.literals import parse_override
from slaplan.core.problem_registry import PROBLEM_NAMES
from slaplan.core.types import SettingValues

if TYPE_CHECKING:
    from slaplan.studies.study import Study

METHOD_SYNTAX = "NAME for a built-in method, or FILE.py:NAME for your own. Add its options as :KEY=VALUE,KEY=VALUE."


def _enable_logging(context: typer.Context, verbosity: int) -> int:
    """Send slaplan's log messages to standard error until the command ends."""
    if verbosity:
        logger = logging.getLogger("slaplan")
        previous_level = logger.level
        handler = StandardErrorHandler()
        logger.addHandler(handler)
        logger.setLevel(logging.INFO if verbosity == 1 else logging.DEBUG)
        context.call_on_close(lambda: logger.removeHandler(handler))
        context.call_on_close(lambda: logger.setLevel(previous_level))
    return verbosity


Scenario = Annotated[
    str, typer.Argument(help="A scenario's TOML file, a directory with a scenario.toml, or a bundled example's name.")
]
ProblemName = Annotated[str, typer.Argument(help=f"The problem: {', '.join(PROBLEM_NAMES)}.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Verbose = Annotated[
    int,
    typer.Option(
        "--verbose",
        "-v",
        count=True,
        metavar="",
        show_default=False,
        callback=_enable_logging,
        help="Log each stage, improvement and finished run to standard error. Give it twice to log solver calls too.",
    ),
]
Jobs = Annotated[
    int,
    typer.Option(metavar="N", show_default=False, help="The number of parallel processes. Default: one per core."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the cluster of the Dask scheduler at this address.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a scenario key, a table cell or a table column, as in rules.moves=any, "
        "vm_types.large.price=0.4 or requests.cpu=+30%. May be repeated.",
    ),
]


@dataclass
class OverrideOptions:
    """The changes to a scenario."""

    variant: Annotated[str | None, typer.Option(metavar="NAME", help="Apply one of the scenario's [variants].")] = None
    assignments: Assignments = None

    def parse_overrides(self) -> SettingValues:
        """Return the overrides as `load` takes them."""
        overrides = {key: parse_override(text) for key, text in parse_assignments(self.assignments, "--set")}
        return overrides if self.variant is None else overrides | {"variant": self.variant}


@dataclass
class LimitOptions:
    """The limits of a run."""

    time_limit: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="The time limit of each run. Default: 10, or none for a one-pass heuristic or with --iterations.",
        ),
    ] = None
    iterations: Annotated[
        int | None, typer.Option(metavar="N", help="Stop a search after N iterations, which makes it repeatable.")
    ] = None
    threads: Annotated[
        int | None,
        typer.Option(metavar="N", help="The number of cores for each run. Default: all, or 1 for parallel runs."),
    ] = None
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed of the method.")] = 0
    solver: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The solver for MILPs: highs, cpsat, or a Pyomo solver such as scip, cbc, glpk, gurobi or cplex. "
            "Add its options as :KEY=VALUE,KEY=VALUE.",
        ),
    ] = "highs"

    def get_keywords(self) -> SettingValues:
        """Return the limits as keywords of `solve`."""
        return asdict(self)


@dataclass
class StudyOptions:
    """What a sweep or benchmark varies, and where it runs and is stored."""

    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,C",
            help="Run each of these values of a key of --set, a limit, or method.OPTION. "
            "A range is written 0..9, or with a step as 0..1..0.25. May be repeated.",
        ),
    ] = None
    seeds: Annotated[
        str | None, typer.Option(metavar="0..N", help="Run each method with each seed of this range or list.")
    ] = None
    jobs: Jobs = -1
    scheduler: Scheduler = None
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Store the runs, tables, charts and report.html in this directory. "
            "Repeating the command runs only what is missing.",
        ),
    ] = None
    plans: Annotated[bool, typer.Option(help="Store each run's plan in --out.")] = True
    retry_failed: Annotated[bool, typer.Option(help="Repeat the runs in --out that failed or were cut off.")] = True

    def parse_keywords(self) -> SettingValues:
        """Return the options as keywords of `sweep` and `benchmark`."""
        vary: dict[str, str] = {}
        for key, text in parse_assignments(self.vary, "--vary"):
            if key in vary:
                remedy = "List all its values once, as in key=a,b,c."
                raise InputError(Fault(f"--vary names {key} twice.", key=key, remedy=remedy))
            vary[key] = text
        return asdict(self) | {"vary": vary}


@dataclass
class TableOptions:
    """The table of a study that is printed as Markdown or LaTeX, in place of the overview."""

    table_format: Annotated[
        Literal["markdown", "latex"] | None,
        typer.Option(
            "--format", help="Print only one table, in this format. Default with --table or --columns: markdown."
        ),
    ] = None
    table: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The table to print: summary; choices for sweep; by_size, costs or tests for compare."
        ),
    ] = None
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,C", help="The columns of that table, as in cost,saving,method_seconds."),
    ] = None
    bold: Annotated[bool, typer.Option(help="Set the best values of that table in bold.")] = True

    @property
    def is_requested(self) -> bool:
        """Whether any of the options is given."""
        return bool(self.table_format or self.table or self.columns or not self.bold)

    def validate_options(self, study_class: "type[Study]", as_json: bool) -> None:
        """Raise `InputError` if a study of `study_class` has no such table, or if `--json` is given too."""
        if self.is_requested and as_json:
            message = "--json cannot be combined with --format, --table, --columns or --no-bold."
            raise InputError(Fault(message, remedy="Leave out --json, or the other options."))
        study_class.validate_table_name(self.table or "summary")


def parse_assignments(assignments: list[str] | None, option_name: str) -> list[tuple[str, str]]:
    """Return the key and the text of each `key=text`."""
    pairs = []
    for assignment in assignments or []:
        key, separator, text = assignment.partition("=")
        if not separator or not key.strip():
            raise InputError(Fault(f"Cannot read {option_name} {assignment!r}.", remedy="Write it as key=value."))
        pairs.append((key.strip(), text))
    return pairs


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the signature that Typer needs: each dataclass parameter is replaced by its fields."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, tuple[Callable[..., object], list[str]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            fields = inspect.signature(parameter.annotation).parameters
            groups[name] = (parameter.annotation, list(fields))
            parameters += fields.values()
        else:
            parameters.append(parameter)

    def call_with_groups(**arguments: object) -> None:
        for name, (create_group, field_names) in groups.items():
            arguments[name] = create_group(**{field_name: arguments.pop(field_name) for field_name in field_names})
        command(**arguments)

    wrapper = update_wrapper(call_with_groups, command)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    )
    return wrapper
