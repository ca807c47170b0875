"""The commands that tune and run the scaling controllers."""

import json
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import slaplan
from slaplan.cli.options import Assignments, OverrideOptions
from slaplan.core.errors import Fault, InputError

ScenarioArgument = Annotated[str, typer.Argument(metavar="SCENARIO", help="A scaling scenario's file or directory.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def tune_controllers(
    scenario: ScenarioArgument,
    overrides: OverrideOptions,
    holdout: Annotated[str, typer.Option(metavar="DURATION", help="The held-out end, such as 7d or 36h.")] = "7d",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The directory for hpa.yaml and the report.")] = None,
    deployment: Annotated[str | None, typer.Option(metavar="NAME", help="The Deployment that hpa.yaml scales.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Tune the autoscalers on the earlier data, and compare them on the held-out end."""
    from slaplan.cli.terminal import print_lines, print_table

    tuning = slaplan.tune(slaplan.load(scenario, overrides.parse_overrides()), holdout, out, deployment=deployment)
    if as_json:
        typer.echo(json.dumps(tuning.build_summary(), indent=2))
        return
    print_lines([*tuning.describe_outcome(), ""])
    print_table(tuning.table)
    print_lines(["", f"Wrote hpa.yaml and report.html to {out}."] if out else [])


def control_service(
    scenario: ScenarioArgument,
    current: Annotated[list[str], typer.Option(metavar="TYPE=COUNT", help="The serving VMs. Repeat for each type.")],
    history: Annotated[Path | None, typer.Option(metavar="FILE", help="The load up to now, as a workload.")] = None,
    pending: Annotated[list[str] | None, typer.Option(metavar="TYPE=COUNT", help="The VMs that are booting.")] = None,
    forecast: Annotated[Path | None, typer.Option(metavar="FILE", help="Your forecast: time, rate, error.")] = None,
    now: Annotated[str | None, typer.Option(metavar="TIME", help="The current time, if not the system time.")] = None,
    max_age_seconds: Annotated[float | None, typer.Option(help="The age at which the history is stale.")] = None,
    hedge: Annotated[float | None, typer.Option(help="The option hedge of rhc.")] = None,
    budget_share: Annotated[float | None, typer.Option(help="The option budget_share of rhc.")] = None,
    assignments: Assignments = None,
    as_json: JsonOption = False,
) -> None:
    """Decide how many VMs a running service should request now. Nothing is stored or contacted."""
    from slaplan.heuristics.scaling.stateless_control import DEFAULT_BUDGET_SHARE

    decision = slaplan.control(
        scenario,
        history,
        current=_parse_counts(current, "--current"),
        pending=_parse_counts(pending or [], "--pending"),
        forecast=forecast,
        now=None if now is None else _parse_time(now),
        max_age_seconds=max_age_seconds,
        hedge=hedge,
        budget_share=DEFAULT_BUDGET_SHARE if budget_share is None else budget_share,
        overrides=OverrideOptions(assignments=assignments).parse_overrides(),
    )
    if as_json:
        typer.echo(json.dumps(asdict(decision), indent=2))
        return
    from slaplan.cli.terminal import print_lines

    counts = ", ".join(f"{name}={count}" for name, count in decision.configuration.items())
    print_lines([f"{'Scale to' if decision.change else 'Hold at'} {counts}.", decision.reason])


def _parse_counts(arguments: list[str], option: str) -> dict[str, int]:
    counts: dict[str, int] = {}
    for item in (item for argument in arguments for item in argument.split(",")):
        name, _, count = (part.strip() for part in item.rpartition("="))
        if not name or not count.isdecimal() or name in counts:
            raise InputError(Fault(f"{option} has {item!r}.", remedy="Name each type once, with a count, as in web=8."))
        counts[name] = int(count)
    return counts


def _parse_time(text: str) -> datetime | float:
    try:
        return float(text) if text.replace(".", "", 1).isdecimal() else datetime.fromisoformat(text)
    except ValueError:
        remedy = "Write a plain number, or a timestamp such as 2027-01-31T14:00:00."
        raise InputError(Fault(f"--now is {text!r}.", remedy=remedy)) from None
