"""The `slaplan reservation` commands, which answer the paper's four sizing questions from flags alone."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated

import typer

import slaplan
from slaplan.cli.errors import exit_on_error
from slaplan.cli.options import Json
from slaplan.core.errors import Fault, InputError
from slaplan.core.types import JsonObject

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Size a pool of servers for priority classes, with no file.\n\n"
    "Lists have one value for each class, as in --rates 150,150 --targets 0.5%,5%.",
)

MAX_ROWS = 100_000

Rates = Annotated[str, typer.Option(metavar="LIST", help="Arrival rates, such as 150,150.")]
Shares = Annotated[str, typer.Option(metavar="LIST", help="How the rate divides, such as 80%,20%.")]
Targets = Annotated[
    str, typer.Option(metavar="LIST", help="The maximum rejection, such as 0.5%,5%; 'none' for no target.")
]
SERVERS_OPTION = typer.Option(metavar="N", help="A number, or a range such as 100..200.")
Reserved = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="Servers kept from each class, such as 0,3; the first 0 may be left out."),
]
ServiceTime = Annotated[float, typer.Option(help="The mean, in the time unit of the rates.")]
Buffer = Annotated[int, typer.Option(help="The number of requests that may wait.")]

_FLAGS = {"arrival_rates": "rates", "max_rejection": "targets", "service_time": "service-time"}


def _rename_argument(fault: Fault) -> Fault:
    """Name the flag in place of the function's argument: `max_rejection[1]` becomes `--targets of class 2`."""
    from slaplan.problems.reservation.arguments import ArgumentFault

    if not isinstance(fault, ArgumentFault) or fault.key is None:
        return fault
    flag = f"--{_FLAGS.get(fault.key, fault.key)}"
    if fault.class_index is not None:
        flag += f" of class {fault.class_index + 1}"
    return replace(fault, message=f"{flag} {fault.predicate}")


@contextmanager
def _report_errors_by_flag() -> Iterator[None]:
    """Exit on an `InputError`, with messages that name flags instead of function arguments."""
    with exit_on_error():
        try:
            yield
        except InputError as error:
            raise InputError(*map(_rename_argument, error.details)) from None


@app.command("rejection")
@_report_errors_by_flag()
def print_rejection(
    rates: Rates,
    servers: Annotated[str | None, SERVERS_OPTION] = None,
    reserved: Reserved = None,
    limits: Annotated[str | None, typer.Option(metavar="LIST", help="In place of --servers and --reserved.")] = None,
    service_time: Annotated[str, typer.Option(metavar="LIST", help="The mean: one for all, or one each.")] = "1",
    buffer: Buffer = 0,
    exclusive: Annotated[bool, typer.Option("--exclusive", help="Close reserves to higher classes too.")] = False,
    as_json: Json = False,
) -> None:
    """Compute each class's rejection probability."""
    arrival_rates = _parse_numbers(rates, "--rates")
    if limits is not None and servers is None and reserved is None:
        plans = [_parse_numbers(limits, "--limits", len(arrival_rates))]
    elif servers is not None and limits is None:
        counts = _parse_servers(servers)
        reserves = _parse_reserved(reserved, len(arrival_rates)) or [0] * len(arrival_rates)
        if min(reserves) != 0 or not all(reserve % 1 == 0 and reserve <= counts[0] for reserve in reserves):
            raise InputError("--reserved must be 0 for one class, and whole numbers up to --servers for the others.")
        plans = [[count - reserve for reserve in reserves] for count in counts]
    else:
        raise InputError("Give either --servers, with any --reserved, or --limits.")
    service_times = _parse_numbers(service_time, "--service-time", len(arrival_rates) if "," in service_time else 1)
    times = service_times if len(service_times) > 1 else service_times[0]
    shares = slaplan.reservation.rejection(arrival_rates, plans, service_time=times, buffer=buffer, exclusive=exclusive)
    _print_answers(
        [_describe_plan(list(map(int, plan)), row) for plan, row in zip(plans, shares.tolist(), strict=True)], as_json
    )


@app.command("range")
@_report_errors_by_flag()
def print_reservation_range(
    rates: Rates,
    targets: Targets,
    servers: Annotated[str, SERVERS_OPTION],
    service_time: ServiceTime = 1.0,
    buffer: Buffer = 0,
    as_json: Json = False,
) -> None:
    """Find the reservations that meet the targets."""
    counts = _parse_servers(servers)

    classes = _parse_classes(rates, "--rates", targets)
    result = slaplan.reservation.reservation_range(*classes, counts, service_time=service_time, buffer=buffer)
    answers: list[JsonObject] = [
        {
            "servers": count,
            "possible": possible,
            "fewest_reserved": _to_optional_integers(min_reserved),
            "most_reserved": _to_optional_integers(max_reserved),
        }
        for count, possible, min_reserved, max_reserved in zip(counts, *(part.tolist() for part in result), strict=True)
    ]
    if not result.possible.any():
        conflict = slaplan.reservation.find_conflict(*classes, counts[-1], service_time=service_time, buffer=buffer)
        if conflict is not None:
            names = [f"class {index + 1}" for index in range(len(classes[0]))]
            answers[-1]["faults"] = conflict.format_messages(names)
            answers[-1]["nearest_targets"] = [conflict.nearest.get(i, target) for i, target in enumerate(classes[1])]
    _print_answers(answers, as_json)
    raise typer.Exit(0 if result.possible.any() else 1)


@app.command("servers")
@_report_errors_by_flag()
def print_fewest_servers(
    rates: Rates,
    targets: Targets,
    reserved: Reserved = None,
    service_time: ServiceTime = 1.0,
    buffer: Buffer = 0,
    as_json: Json = False,
) -> None:
    """Find the fewest servers, with given reservations or the best."""
    arrival_rates, max_rejection = _parse_classes(rates, "--rates", targets)
    reserves = _parse_reserved(reserved, len(max_rejection))
    result = slaplan.reservation.fewest_servers(
        arrival_rates, max_rejection, reserves, service_time=service_time, buffer=buffer
    )
    _print_answers([_describe_plan(result.limits.tolist(), result.rejection.tolist())], as_json)


@app.command("rate")
@_report_errors_by_flag()
def print_highest_rate(
    shares: Shares,
    targets: Targets,
    servers: Annotated[str, SERVERS_OPTION],
    reserved: Reserved = None,
    service_time: ServiceTime = 1.0,
    buffer: Buffer = 0,
    as_json: Json = False,
) -> None:
    """Find the highest total arrival rate that meets the targets."""
    mix, max_rejection = _parse_classes(shares, "--shares", targets)
    counts = _parse_servers(servers)
    reserves = _parse_reserved(reserved, len(max_rejection))
    result = slaplan.reservation.highest_rate(
        mix, max_rejection, counts, reserves, service_time=service_time, buffer=buffer
    )
    if math.inf in result.rate:
        raise InputError("No rate is too high for these targets. Give a target to a class that has a share.")
    rows = zip(result.rate.tolist(), result.limits.tolist(), result.rejection.tolist(), strict=True)
    _print_answers([_describe_plan(limits, rejected, rate=rate) for rate, limits, rejected in rows], as_json)
    raise typer.Exit(0 if result.rate.any() else 1)


@app.command("reserve")
@_report_errors_by_flag()
def print_best_reservation(
    shares: Shares, targets: Targets, servers: Annotated[str, SERVERS_OPTION], buffer: Buffer = 0, as_json: Json = False
) -> None:
    """Find the reservation that attains the highest arrival rate."""
    counts = _parse_servers(servers)
    reserves = slaplan.reservation.best_reservation(*_parse_classes(shares, "--shares", targets), counts, buffer=buffer)
    _print_answers(
        [{"servers": count, "reserved": row} for count, row in zip(counts, reserves.tolist(), strict=True)], as_json
    )


def _parse_numbers(text: str, flag: str, count: int | None = None) -> list[float]:
    tokens = [token.strip() for token in text.split(",")]
    if count not in (None, len(tokens)):
        raise InputError(f"{flag} needs {count} values, one for each class, and has {len(tokens)}.")
    values = []
    for token in tokens:
        try:
            if flag == "--targets" and token.lower() == "none":
                values.append(1.0)
            elif flag in ("--targets", "--shares") and token.endswith("%"):
                values.append(float(token[:-1]) / 100)
            elif (
                len(token) == 3 and token.startswith("0") and token.isdigit()
            ):  # the last group of a number such as 40,000
                raise ValueError
            else:
                values.append(float(token))
        except ValueError:
            raise InputError(
                f"{flag}: cannot read {token!r}. Write numbers between commas, with no thousands separator."
            ) from None
    if flag == "--shares" and "%" in text and any(v > 1 for v, w in zip(values, tokens, strict=True) if "%" not in w):
        raise InputError("--shares mixes percentages with larger numbers. Give all of them a % sign, or none.")
    return values


def _parse_classes(amounts: str, flag: str, targets: str) -> tuple[list[float], list[float]]:
    values = _parse_numbers(amounts, flag)
    return values, _parse_numbers(targets, "--targets", len(values))


def _parse_reserved(text: str | None, classes: int) -> list[float] | None:
    """Parse `--reserved`, in which the first class's 0 may be omitted."""
    if text is None:
        return None
    return _parse_numbers(f"0,{text}" if text.count(",") == classes - 2 else text, "--reserved", classes)


def _parse_servers(text: str) -> list[int]:
    first, separator, last = text.partition("..")
    try:
        counts = range(int(first), int(last if separator else first) + 1)
    except ValueError:
        raise InputError(
            f"--servers is {text!r}. Write a whole number or a range, such as 40000 or 100..200."
        ) from None
    if counts.start < 0:
        raise InputError(Fault(f"--servers is {text!r}.", key="servers", remedy="It must not be negative."))
    if not counts or counts[MAX_ROWS:]:
        raise InputError(
            Fault(
                f"--servers is {text!r}.",
                key="servers",
                remedy=f"A range goes upwards, and holds {MAX_ROWS:,} numbers at most.",
            )
        )
    return list(counts)


def _to_optional_integers(values: list[float]) -> list[int | None]:
    return [None if math.isnan(value) else int(value) for value in values]


def _describe_plan(limits: list[int], rejected: list[float], **extra_fields: float) -> JsonObject:
    reserved = [max(limits) - limit for limit in limits]
    return {"servers": max(limits), **extra_fields, "limits": limits, "reserved": reserved, "rejection": rejected}


def _print_answers(answers: list[JsonObject], as_json: bool) -> None:
    """Print a row for each server count. No cell is user text, so the slower table writer is not needed."""
    from slaplan.problems.reservation.instance import POISSON_NOTE

    if as_json:
        answers = [answer | {"arrivals": "assumed Poisson"} for answer in answers]
        typer.echo(json.dumps(answers if len(answers) > 1 else answers[0], indent=2, allow_nan=False))
        return
    names = [name for name in answers[0] if name not in ("faults", "nearest_targets")]
    rows = [names, *([_format_cell(answer[name], name) for name in names] for answer in answers)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    typer.echo("\n".join([*lines, *(f"- {fault}" for fault in answers[-1].get("faults", ())), POISSON_NOTE]))


def _format_cell(value: float | list[float] | None, name: str) -> str:
    from slaplan.problems.reservation.conflicts import format_share, round_rate_down

    if isinstance(value, list):
        return ", ".join(_format_cell(element, name) for element in value)
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name == "rejection":
        return format_share(value)
    return f"{round_rate_down(value):.8g}" if name == "rate" else str(value)
