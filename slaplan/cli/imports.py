"""The commands that write a scenario from another system's output."""

from pathlib import Path
from typing import Annotated

import typer

import slaplan
from slaplan.cli.errors import exit_on_error

MAX_LISTED_PODS = 20

app = typer.Typer(help="Write a scenario from another system's output.", no_args_is_help=True, rich_markup_mode=None)


@app.command("kubernetes")
@exit_on_error()
def import_kubernetes(
    dumps: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="The output of `kubectl get nodes,pods -A -o json` or yaml.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The directory for scenario.toml and its tables.")],
    catalogue: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A cloud catalogue, or a price list with type, price, cpu and memory."),
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="NAME", help="The catalogue's region, if not that of the nodes.")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Offer only the types that match, such as 'n2-*'.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Do not offer the types that match.")
    ] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Offer an excluded kind of type, such as shared-core.")
    ] = None,
) -> None:
    """Write a placement scenario for a Kubernetes cluster's nodes and pods. No cluster is contacted."""
    from slaplan.cli.terminal import print_lines, print_table

    imported = slaplan.import_kubernetes(
        dumps, out, catalogue=catalogue, region=region, include=include or (), exclude=exclude or (), allow=allow or ()
    )
    print_lines(imported.notes)
    if len(imported.pinned):
        print_lines(["", "Pinned pods"])
        print_table(imported.pinned.head(MAX_LISTED_PODS))
        if len(imported.pinned) > MAX_LISTED_PODS:
            print_lines([f"and {len(imported.pinned) - MAX_LISTED_PODS:,} more in requests.csv"])
    print_lines(["", f"Wrote {imported.path} and its tables."])
