"""Compares the CPU time and the results of this checkout with those of another release, side by side.

    python bench/compare_releases.py OTHER_VENV/bin/python --data DIR

Each workload runs in a new process, alternately under the two interpreters, and uses only the public API. Searches
have an iteration limit, so both do the same work. The CPU time of child processes is included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import slaplan

SEED = 100
ITERATIONS = 20_000

Workload = Callable[[], object]


def prepare_solve(kind: str, method: str, family: str | None = None, iterations: int | None = None, **parameters):
    """Generate an instance, and return the call that solves it."""
    generate = getattr(slaplan, kind).generate
    problem = generate(*([family] if family else []), seed=SEED, **parameters)
    return partial(slaplan.solve, problem, method, threads=1, iterations=iterations, time_limit=600)


def prepare_evaluation() -> Workload:
    problem = slaplan.placement.generate(size=200_000, seed=SEED)
    plan = slaplan.solve(problem, "dedicated").plan
    return lambda: [slaplan.evaluate(problem, plan) for _ in range(10)][-1]


def prepare_load(kind: str, size: int) -> Workload:
    return partial(slaplan.load, slaplan.new(kind, "scenario", size, SEED))


def prepare_command(*arguments: str) -> Workload:
    command = [sys.executable, "-m", "slaplan", *arguments]
    return partial(subprocess.run, command, check=True, capture_output=True)


def prepare_public_instance(read_problem: Callable[[Path], object], path: Path, method: str, **limits) -> Workload:
    return partial(slaplan.solve, read_problem(path), method, threads=1, time_limit=600, **limits)


def prepare_server_questions() -> Workload:
    problems = [slaplan.reservation.generate(size=40_000 + size, classes=3, seed=SEED) for size in range(200)]
    return lambda: [slaplan.solve(problem, "search") for problem in problems][-1]


def list_workloads(data_directory: Path | None) -> dict[str, Callable[[], Workload]]:
    """Return the preparation of each workload, which is not timed."""
    workloads = {
        "command: --help": partial(prepare_command, "--help"),
        "command: solve placement": partial(prepare_command, "solve", "placement", "--method", "dedicated"),
        "command: solve scaling --out": partial(prepare_command, "solve", "scaling", "--method", "dp", "--out", "plan"),
        "command: reservation": partial(prepare_command, "solve", "reservation"),
        "command: sweep, 20 runs": partial(
            prepare_command,
            "sweep",
            "leases",
            "--method",
            "online",
            "--seeds",
            "0..19",
            "--jobs",
            "1",
            "--out",
            "study",
        ),
        "placement: load 300,000 tenants": partial(prepare_load, "placement", 300_000),
        "placement: evaluate 300,000 stays": prepare_evaluation,
        "placement: dedicated, 60,000": partial(prepare_solve, "placement", "dedicated", size=60_000),
        "placement: reschedule, 60,000": partial(prepare_solve, "placement", "reschedule", size=60_000),
        "placement: online, 10,000": partial(prepare_solve, "placement", "online", size=10_000),
        "placement: search, 200": partial(prepare_solve, "placement", "search", iterations=ITERATIONS // 4, size=200),
        "placement: search, snapshot": partial(prepare_solve, "placement", "search", "snapshot", ITERATIONS // 4),
        "placement: exact, 25": partial(prepare_solve, "placement", "exact", size=25),
        "placement: milp, 10": partial(prepare_solve, "placement", "milp", size=10),
        "scaling: load a million samples": partial(prepare_load, "scaling", 1_000_000),
        "scaling: dp, 4 types of 10": partial(prepare_solve, "scaling", "dp", size=288, types=4, count=10),
        "scaling: rhc, a week": partial(prepare_solve, "scaling", "rhc"),
        "scaling: threshold, 100,000": partial(prepare_solve, "scaling", "threshold", size=100_000),
        "reservation: search, 200 instances": prepare_server_questions,
        "reservation: exact, 300": partial(prepare_solve, "reservation", "exact", "paper"),
        "leases: load 100,000": partial(prepare_load, "leases", 100_000),
        "leases: fifo, 10,000": partial(prepare_solve, "leases", "fifo", size=10_000, sites=10),
        "leases: online, 10,000": partial(prepare_solve, "leases", "online", size=10_000, sites=10),
        "leases: search, 100": partial(prepare_solve, "leases", "search", iterations=ITERATIONS // 10),
        "federation: load 5,000 VMs": partial(prepare_load, "federation", 5000),
        "federation: headroom": lambda: partial(slaplan.solve, slaplan.load("federation-paper"), "headroom"),
        "federation: combination-2": lambda: partial(slaplan.solve, slaplan.load("federation-paper"), "combination-2"),
    }
    if data_directory:
        read_tbpp = slaplan.placement.read_tbpp
        bin_packing = data_directory / "bpplib" / "Falkenauer_t249_01.txt"
        fire_ups = data_directory / "tbpp-fire-ups" / "cap100_n100_t100_LonLr_2.txt"
        azure = data_directory / "azure-packing" / "1000_24_1.txt"
        workloads |= {
            "public: exact, Falkenauer": partial(
                prepare_public_instance, slaplan.placement.read_bpplib, bin_packing, "exact"
            ),
            "public: exact, fire-ups": partial(prepare_public_instance, read_tbpp, fire_ups, "exact"),
            "public: search, Azure": partial(
                prepare_public_instance,
                partial(read_tbpp, objective="busy-time"),
                azure,
                "search",
                iterations=ITERATIONS // 4,
            ),
        }
    return workloads


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and all its descendants, including those that still run."""
    import psutil

    process = psutil.Process()
    return sum(sum(member.cpu_times()[:4]) for member in [process, *process.children(recursive=True)])


def measure_workload(prepare: Callable[[], Workload]) -> None:
    """Print the CPU time and the cost of one workload as JSON."""
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        workload = prepare()
        start_seconds = get_cpu_seconds()
        outcome = workload()
        print(json.dumps({"seconds": get_cpu_seconds() - start_seconds, "cost": getattr(outcome, "cost", None)}))


def compare_workload(name: str, other_python: str, data_arguments: list[str], repeats: int) -> None:
    """Print the minimum CPU time and the cost under the other release and under this one."""
    runs: dict[str, list[dict]] = {other_python: [], sys.executable: []}
    for _ in range(repeats):
        for python, measurements in runs.items():
            command = [python, __file__, python, "--measure", name, *data_arguments]
            measurements.append(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
    other, current = (min(measurements, key=lambda run: run["seconds"]) for measurements in runs.values())
    costs = "" if current["cost"] is None else f"{other['cost']:>16,.2f} {current['cost']:>16,.2f}"
    ratio = current["seconds"] / other["seconds"]
    print(f"{name:<38} {other['seconds']:7.2f} {current['seconds']:7.2f} {ratio:6.2f} {costs}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="the interpreter of an environment with the other release")
    parser.add_argument("--data", type=Path, help="the directory with bpplib/, tbpp-fire-ups/ and azure-packing/")
    parser.add_argument("--only", default="", help="run only the workloads whose name contains this text")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    data_directory = arguments.data and arguments.data.resolve()
    workloads = list_workloads(data_directory)
    if arguments.measure:
        measure_workload(workloads[arguments.measure])
        return
    print(f"{'workload':<38} {'other':>7} {'this':>7} {'ratio':>6} {'other cost':>16} {'this cost':>16}")
    data_arguments = ["--data", str(data_directory)] if data_directory else []
    for name in workloads:
        if arguments.only in name:
            compare_workload(name, arguments.python, data_arguments, arguments.repeats)


if __name__ == "__main__":
    main()
