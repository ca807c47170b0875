"""The command line. Commands import what they need when they run, so that `--help` starts quickly."""

import atexit
import gc
from collections.abc import Callable
from typing import Annotated

import typer

import slaplan
from slaplan.cli import commands, decide, explain, front, imports, reservation, scaling, studies
from slaplan.cli.errors import exit_on_error
from slaplan.cli.options import expand_option_groups
from slaplan.cli.streams import configure_standard_streams
from slaplan.core.garbage_collection import GC_ALLOCATION_THRESHOLD

__all__ = ["app"]

_COMMANDS: dict[str, Callable[..., None]] = {
    "solve": commands.solve_scenario,
    "compare": studies.compare_methods,
    "sweep": studies.sweep_scenario,
    "decide": decide.decide_scenario,
    "reproduce": studies.reproduce_paper,
    "check": commands.check_plan,
    "explain": explain.explain_scenario,
    "new": commands.create_scenario,
    "export": commands.export_model,
    "front": front.compute_front,
    "tune": scaling.tune_controllers,
    "control": scaling.control_service,
}

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for _name, _command in _COMMANDS.items():
    # Without `short_help`, the list of commands truncates each summary to one line.
    _summary = (_command.__doc__ or "").partition("\n")[0]
    app.command(_name, short_help=_summary)(exit_on_error()(expand_option_groups(_command)))
app.add_typer(imports.app, name="import")
app.add_typer(reservation.app, name="reservation")
atexit.register(gc.freeze)  # collecting the libraries' objects at exit takes a fifth of a small solve


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"slaplan {slaplan.__version__}")
        raise typer.Exit


@app.callback()
def prepare_command(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    """Plan cloud capacity at the least cost under SLAs, with a bound on how much cheaper any plan can be.

    The exit code is 0 for a valid plan, 1 for no plan or an invalid one, and 2 for bad input.
    """
    configure_standard_streams()
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
