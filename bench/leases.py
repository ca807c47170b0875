"""The leases benchmarks. Seeds below 100 were used while the methods were built; these start at 1000."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, run

import numpy as np
import pandas as pd
from measure import get_peak_gigabytes, measure_wall_time, print_measurement

import slaplan
from slaplan.leases import Leases, generate

FIRST_SEED = 1000
SLOTS = 4


def measure_quality(options: argparse.Namespace) -> None:
    """Print each method's excess cost over the best known schedule, on 100 leases."""
    rows = []
    for seed in options.seeds:
        problem = generate(seed=seed)
        costs = {method: slaplan.solve(problem, method).cost for method in ("fifo", "gi-fifo", "rpca", "online")}
        costs["rpca, live state"] = slaplan.solve(problem.replace(monitoring={"policy": "live"}), "rpca").cost
        results = [slaplan.solve(problem, method, time_limit=options.seconds) for method in ("search", "exact")]
        best = min(*costs.values(), *(result.cost for result in results))
        bound = max(result.bound for result in results)
        rows.append(costs | {result.method: result.cost for result in results} | {"best": best, "bound": bound})
        print_measurement(f"seed {seed}", " ".join(f"{cost:.2f}" for cost in rows[-1].values()))
    mean = pd.DataFrame(rows).mean()
    for name, cost in mean.items():
        print_measurement(f"mean cost, {name}", f"{cost:.1f}")
    for baseline in ("rpca", "rpca, live state"):
        for base in ("best", "bound"):
            ratio = (mean["online"] - mean[base]) / (mean[baseline] - mean[base])
            target = ("≤ 0.5", ratio <= 0.5) if (baseline, base) == ("rpca", "best") else ()
            print_measurement(f"excess over the {base}: online / {baseline}", f"{ratio:.2f}", *target)


def measure_proofs(options: argparse.Namespace) -> None:
    """Print the time that `exact` needs to prove the optimum of 30 leases, with a limit of 60 s."""
    for seed in options.seeds:
        result = slaplan.solve(generate(size=30, seed=seed), "exact", time_limit=60)
        figure = f"{result.seconds:.1f} s, gap {result.gap:.1%}"
        print_measurement(f"30 leases, seed {seed}", figure, "proven in 60 s", result.status == "optimal")


def measure_gaps(options: argparse.Namespace) -> None:
    """Print the gap of `auto` on 100 generated leases after 60 s on two threads."""
    for seed in options.seeds:
        print_gap(f"100 leases, seed {seed}", generate(seed=seed))


def measure_log_gap(options: argparse.Namespace) -> None:
    """Print the same gap for the 100 jobs in the middle of the LCG log, on two sites of three nodes."""
    nodes = pd.DataFrame({"node": range(6), "site": list("aaabbb"), "speed": 2400, "memory": 16, "slots": SLOTS})
    jobs = Leases(nodes=nodes, leases=options.data / "swf" / "LCG.swf.gz").leases
    print_gap("100 jobs of the LCG log", Leases(nodes=nodes, leases=jobs.iloc[len(jobs) // 2 :].head(100)))


def print_gap(name: str, problem: Leases) -> None:
    """Solve `problem` with `auto` for 60 s on two threads, and print the cost, the bound and the gap."""
    result = slaplan.solve(problem, time_limit=60, threads=2)
    figure = f"{result.cost:.2f} ≥ {result.bound:.2f}, gap {result.gap:.1%}"
    print_measurement(name, figure, "≤ 15%", result.gap <= 0.15)


def build_grid_nodes(log: Path) -> pd.DataFrame:
    """Return a site for each partition of the log, with the fewest nodes that cover its mean load."""
    jobs = pd.read_csv(log, sep=r"\s+", comment=";", header=None)
    load = (jobs[3] * jobs[4]).groupby(jobs[15]).sum() / jobs[1].max()
    sites = np.repeat(load.index, np.ceil(load / SLOTS).clip(lower=1).astype(int))
    return pd.DataFrame({"node": range(len(sites)), "site": sites, "speed": 2400, "memory": 16, "slots": SLOTS})


def measure_log(options: argparse.Namespace) -> None:
    """Time reading, scheduling, checking and saving the LCG log, and solving its first quarter and half."""
    path = options.data / "swf" / "LCG.swf.gz"
    nodes = build_grid_nodes(path)

    def solve_log() -> slaplan.Result:
        result = slaplan.solve(Leases(nodes=nodes, leases=path), options.method, time_limit=60)
        with tempfile.TemporaryDirectory() as directory:
            result.save(directory)
        return result

    seconds, result = measure_wall_time(solve_log)
    jobs = result.problem.leases
    finished = result.valid and not any("stopped" in note for note in result.notes)
    print_measurement(f"{options.method}, {result.problem}", f"{seconds:.1f} s", "< 60 s", finished and seconds < 60)
    print_measurement("  memory", f"{get_peak_gigabytes():.2f} GB", "< 2 GB", get_peak_gigabytes() < 2)
    print_measurement("  cost", f"{result.cost:,.0f} ≥ {result.bound:,.0f}, {result.metrics['refusals']:,} refused")
    if options.method != "auto":
        for count in (len(jobs) // 4, len(jobs) // 2):
            part = slaplan.solve(Leases(nodes=nodes, leases=jobs.head(count)), options.method)
            print_measurement(f"  solving the first {count:,}", f"{part.seconds:.1f} s")
        print_measurement(f"  solving all {len(jobs):,}", f"{result.seconds:.1f} s")


def measure_speed(options: argparse.Namespace) -> None:
    """Time the commands on the bundled example, including start-up, and the Python API on a large scenario."""
    command = Path(sys.executable).with_name("slaplan")
    with tempfile.TemporaryDirectory() as directory:
        for line in ("solve leases --method rpca --out plan", "solve leases --method online", "check leases plan"):
            seconds, _ = measure_wall_time(
                partial(run, [command, *line.split()], cwd=directory, check=True, stdout=DEVNULL), 2
            )
            print_measurement(f"slaplan {line}", f"{seconds:.2f} s")
        print_measurement(
            "export of the example",
            f"{measure_wall_time(lambda: slaplan.export(generate(), f'{directory}/model.mps'))[0]:.2f} s",
        )
    problem = generate(size=100_000, sites=100, seed=options.first)
    for method in ("auto", "rpca", "online"):
        result = slaplan.solve(problem, method)
        outcome = f"{result.cost:,.0f} ≥ {result.bound:,.0f}" if result.valid else "no plan within the time limit"
        print_measurement(f"{method}, {problem}", f"{result.seconds:.1f} s, {outcome}")
    seconds, _ = measure_wall_time(lambda: slaplan.evaluate(problem, result.plan))
    print_measurement("evaluating that plan", f"{seconds:.2f} s")


if __name__ == "__main__":
    parts = {
        "quality": measure_quality,
        "proofs": measure_proofs,
        "gaps": measure_gaps,
        "log-gap": measure_log_gap,
        "log": measure_log,
        "speed": measure_speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first seed")
    parser.add_argument("--count", type=int, default=10, help="the number of seeds")
    parser.add_argument("--seconds", type=float, default=10, help="the time limit of search and exact")
    parser.add_argument("--method", default="online", help="the method that solves the log")
    parser.add_argument("--data", type=Path, default=Path(), help="the directory that holds swf/LCG.swf.gz")
    arguments = parser.parse_args()
    arguments.seeds = range(arguments.first, arguments.first + arguments.count)
    parts[arguments.part](arguments)
