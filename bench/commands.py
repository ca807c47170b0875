"""The time of every command and its Python equivalent, for every problem, on inputs of three sizes.

    python bench/commands.py [PROBLEM]... [--commands solve check] [--seed N]

Each runs in a new process. The Python time is divided into start-up (the interpreter and the usual imports),
reading, solving and writing. A library that only one phase imports counts towards that phase.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from measure import KILOBYTES_PER_GIGABYTE

OutputT = TypeVar("OutputT")

# The sizes and two fast methods of each problem, so that the times show the overhead around a method.
PROBLEMS = {
    "placement": ((50, 10_000, 100_000), ("best-fit", "dedicated")),
    "scaling": ((288, 10_000, 100_000), ("threshold", "threshold:target=0.6")),
    "reservation": ((300, 100_000, 1_000_000), ("auto", "shared")),
    "leases": ((100, 5_000, 50_000), ("fifo", "gi-fifo")),
    "federation": ((24, 1_000, 10_000), ("combination-1", "combination-2")),
}
COMMANDS = ("new", "solve", "check", "compare", "sweep", "export")
PHASES = ("reading", "solving", "writing")


def list_arguments(command: str, problem: str, size: int, seed: int) -> list[str]:
    first, second = PROBLEMS[problem][1]
    return {
        "new": [problem, "scenario", "--size", str(size), "--seed", str(seed)],
        "solve": ["scenario", "--method", first, "--out", "plan"],
        "check": ["scenario", "plan"],
        "compare": ["scenario", "--method", first, "--method", second],
        "sweep": ["scenario", "--method", first, "--seeds", "0..1", "--jobs", "1", "--out", "study"],
        "export": ["scenario", "model.mps"],
    }[command]


def run_python_equivalent(command: str, problem: str, size: int, seed: int) -> None:
    """Do what `command` does through the Python API, and print the seconds of each phase as JSON."""
    import slaplan

    import_module(f"slaplan.methods.{problem}")
    seconds: dict[str, float] = {}
    methods = PROBLEMS[problem][1]

    def time_phase(name: str, call: Callable[..., OutputT], *arguments: object, **keywords: object) -> OutputT:
        start_time = time.perf_counter()
        try:
            return call(*arguments, **keywords)
        finally:
            seconds[name] = time.perf_counter() - start_time

    try:
        instance = None if command == "new" else time_phase("reading", slaplan.load, "scenario")
        match command:
            case "new":
                time_phase("writing", slaplan.new, problem, "scenario-python", size, seed)
            case "solve":
                time_phase("writing", time_phase("solving", slaplan.solve, instance, methods[0]).save, "plan-python")
            case "check":
                time_phase("solving", slaplan.check, instance, "plan")
            case "compare":
                time_phase("solving", slaplan.compare, instance, methods)
            case "sweep":
                study = time_phase("solving", slaplan.sweep, instance, methods=methods[0], seeds="0..1", jobs=1)
                time_phase("writing", study.save, "study-python")
            case "export":
                time_phase("writing", slaplan.export, instance, "python.mps")
    except slaplan.InputError:
        sys.exit(2)
    finally:
        print(json.dumps(seconds))


def run_process(arguments: list[str], directory: str) -> tuple[float, float, int, bytes]:
    """Run Python with `arguments`, and return its seconds, peak gigabytes, exit code and output."""
    start_time = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    return (
        time.perf_counter() - start_time,
        usage.ru_maxrss / KILOBYTES_PER_GIGABYTE,
        os.waitstatus_to_exitcode(status),
        output,
    )


def measure_commands(problem: str, size: int, commands: list[str], seed: int) -> None:
    prerequisites = ["new", "solve"] if "check" in commands else ["new"]
    with tempfile.TemporaryDirectory() as directory:
        for command in dict.fromkeys([*prerequisites, *commands]):
            command_seconds, gigabytes, code, _ = run_process(
                ["-m", "slaplan", command, *list_arguments(command, problem, size, seed)], directory
            )
            call = f"import sys; sys.path.append({str(Path(__file__).resolve().parent)!r}); import commands; "
            call += f"commands.run_python_equivalent{command, problem, size, seed}"
            python_seconds, _, _, output = run_process(["-c", call], directory)
            phases = json.loads(output)
            phase_seconds = [python_seconds - sum(phases.values()), *map(phases.get, PHASES)]
            times = (command_seconds, python_seconds, *phase_seconds)
            cells = "".join(f"{'-' if seconds is None else f'{seconds:.2f}':>9}" for seconds in times)
            outcome = {0: "", 1: "no plan", 2: "refused"}.get(code, f"exit {code}")
            print(f"{problem:<12}{size:>10,} {command:<8}{cells}{gigabytes:>7.2f} {outcome}".rstrip(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    names = "".join(f"{name:>9}" for name in ("command", "python", "start-up", *PHASES))
    print(f"{'problem':<12}{'size':>10} {'':<8}{names}{'GB':>7}")
    for name in options.problems:
        for size in PROBLEMS[name][0]:
            measure_commands(name, size, options.commands, options.seed)
