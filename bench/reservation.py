"""Reservation's speed against its targets. Name parts to run only those: targets, scale, variants, commands."""

import itertools
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
from measure import measure_wall_time, print_measurement
from numpy.typing import ArrayLike

import slaplan
from slaplan.reservation import Reservation, fewest_servers, generate, highest_rate, rejection

TARGETS = [0.005, 0.05]
FORTY_THOUSAND = np.array([16_480.0, 24_720.0])
PERTURBATIONS = itertools.count(1)

T = TypeVar("T")


def run_erlang_recursion(load: float, servers: int) -> float:
    """Compute Erlang's B formula by the textbook recursion, which is the baseline."""
    blocking = 1.0
    for server in range(1, servers + 1):
        blocking = load * blocking / (server + load * blocking)
    return blocking


def measure_uncached(
    function: Callable[..., T], rates: ArrayLike, *arguments: object, repeats: int = 30
) -> tuple[float, T]:
    """Time `function`, perturbing the last digits of `rates` at each call so that no cache applies."""
    perturbed_rates = [(np.asarray(rates) * (1 + 1e-14 * next(PERTURBATIONS))).tolist() for _ in range(repeats)]
    return measure_wall_time(lambda: function(perturbed_rates.pop(), *arguments), repeats)


def format_milliseconds(seconds: float) -> str:
    """Format a duration in milliseconds."""
    return f"{1000 * seconds:,.3f} ms"


def format_outcome(seconds: float, result: slaplan.Result) -> str:
    """Format a run's duration, status, cost and bound."""
    return f"{seconds:.2f} s, {result.status}, {result.cost:,.2f} ≥ {result.bound:,.2f}"


def measure_targets() -> None:
    """Time evaluation, sizing and the MILP against their targets."""
    recursion, _ = measure_wall_time(lambda: run_erlang_recursion(41_200.0, 40_000), 30)
    print_measurement("plain Erlang recursion, 40,000 servers", format_milliseconds(recursion))
    seconds, _ = measure_uncached(rejection, FORTY_THOUSAND, [40_000, 39_997])
    speedup = recursion / seconds
    print_measurement(
        "one evaluation, two classes", f"{format_milliseconds(seconds)}, {speedup:.0f}× faster", "20×", speedup >= 20
    )
    seconds, sizing = measure_uncached(fewest_servers, FORTY_THOUSAND, TARGETS)
    print_measurement(
        "fewest servers, two classes",
        f"{format_milliseconds(seconds)}, {sizing.servers:,}",
        "one recursion",
        seconds < recursion,
    )
    seconds, sizing = measure_uncached(fewest_servers, 25 * FORTY_THOUSAND * 1.002, TARGETS)
    print_measurement(
        "the same near a million servers", f"{format_milliseconds(seconds)}, {sizing.servers:,}", "0.1 s", seconds < 0.1
    )
    seconds, sizing = measure_uncached(fewest_servers, [8_240] * 5, [1e-5, 1e-4, 1e-3, 0.01, 0.05])
    print_measurement(
        "the same for five classes", f"{format_milliseconds(seconds)}, {sizing.servers:,}", "1 s", seconds < 1
    )
    for size, high_share, servers, limit in [(300, 0.5, 312, 10), (41_200, 0.4, 39_963, 60)]:
        problem = generate("paper", size=size, high_share=high_share)
        seconds, result = measure_wall_time(partial(slaplan.solve, problem, "exact", time_limit=limit))
        # The only other bound that `exact` reports is the simple one, so a higher bound is the MILP's own.
        met = result.cost == result.bound == servers > problem.compute_lower_bound() and seconds < limit
        print_measurement(
            f"MILP, simple bound {problem.compute_lower_bound():,.0f}",
            format_outcome(seconds, result),
            f"{limit} s",
            met,
        )


def measure_scale() -> None:
    """Time large batches, many classes, the report page and an admission policy."""
    limits = [40_000, 40_000] - np.indices((200, 500)).reshape(2, -1).T
    print_measurement(
        "100,000 evaluations at 40,000 servers",
        format_milliseconds(measure_uncached(rejection, FORTY_THOUSAND, limits, repeats=3)[0]),
    )
    for servers in (200, 40_000, 1_000_000):
        seconds, _ = measure_wall_time(partial(highest_rate, [0.4, 0.6], TARGETS, servers))
        print_measurement(f"highest rate, {servers:,} servers", format_milliseconds(seconds))
    for classes, priced, seeds in [(5, False, 20), (100, False, 5), (2, True, 5), (3, True, 5), (5, True, 3)]:
        problems = [generate(size=40_000, classes=classes, priced=priced, seed=seed) for seed in range(1, seeds + 1)]
        results = [slaplan.solve(problem, "search") for problem in problems]
        proven = sum(result.status == "optimal" for result in results)
        print_measurement(
            f"search, 40,000 erlangs, {classes} classes{', with costs' if priced else ''}",
            f"{proven} of {seeds} proven, slowest {max(result.seconds for result in results):.3f} s, "
            f"widest gap {max(result.gap for result in results):.1e}",
        )
    many = generate(size=1e6, classes=100)
    seconds, result = measure_wall_time(partial(slaplan.solve, many.replace(buffer=100), "search"))
    print_measurement("search, a million erlangs, 100 classes, a buffer of 100", format_outcome(seconds, result))
    print_measurement("its page", f"{measure_wall_time(result.html, 2)[0]:.2f} s, {len(result.html()) / 1000:.0f} kB")
    rule = slaplan.online(lambda request_class, busy, servers: busy < servers - 3 * request_class.rank)
    print_measurement(
        "an admission rule, a million erlangs",
        format_outcome(*measure_wall_time(partial(slaplan.solve, generate("paper", size=1e6), rule))),
    )


def measure_variants() -> None:
    """Time `search` with a buffer, exclusive reservations and mixed service times."""

    def build_mixed_problem(load: float) -> Reservation:
        columns = {"arrival_rate": [load, load / 4], "max_rejection": TARGETS, "service_time": [0.5, 2]}
        return Reservation(classes=pd.DataFrame({"class": ["high", "low"], **columns}))

    large = generate("paper", size=41_200, high_share=0.4)
    for name, problem in {
        "buffer of 100, 41,200 erlangs": large.replace(buffer=100),
        "exclusive, 300 erlangs": generate("paper").replace(exclusive=True),
        "exclusive, 41,200 erlangs": large.replace(exclusive=True),
        "two service times, 50 erlangs": build_mixed_problem(50),
        "two service times, 300 erlangs": build_mixed_problem(300),
    }.items():
        print_measurement(
            f"search, {name}", format_outcome(*measure_wall_time(partial(slaplan.solve, problem, "search")))
        )


def measure_commands() -> None:
    """Time the commands, including start-up."""
    for command in [
        "reservation servers --rates 150,150 --targets 0.5%,5%",
        "reservation servers --rates 412000,618000 --targets 0.5%,5%",
        "reservation reserve --shares 0.8,0.2 --targets 0.5%,5% --servers 1..200",
        "solve reservation",
    ]:
        run = partial(
            subprocess.run, [sys.executable, "-m", "slaplan", *command.split()], check=True, capture_output=True
        )
        print_measurement(command, f"{measure_wall_time(run, 3)[0]:.2f} s")


if __name__ == "__main__":
    parts = {
        "targets": measure_targets,
        "scale": measure_scale,
        "variants": measure_variants,
        "commands": measure_commands,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
