"""The ablation of placement's `auto`: the change in cost and bound when one stage is switched off.

Each instance is solved on one thread with all stages, and then without each stage that is listed for it, provided
that the stage ran. Results are appended to a file as they come, and a stopped experiment resumes from that file.
"""

import argparse
import json
import logging
import logging.handlers
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

import slaplan
from slaplan.placement import Placement, generate, read_bpplib, read_tbpp

SEED = 200  # the methods were tuned on seeds below 100, and the other benchmarks use 100 to 109


@dataclass(frozen=True)
class Case:
    """An instance, and the values of the option `skip` to try on it."""

    name: str
    build: Callable[[], Placement]
    skips: tuple[str, ...]


def build_fleet_snapshot(size: int, max_moves: int) -> Placement:
    """Return a snapshot whose initial fleet is best-fit's plan with 30% headroom."""
    problem = generate("snapshot", size=size, seed=SEED)
    plan = slaplan.solve(problem.replace(rules={"headroom": 0.3}), "best-fit").plan
    today = plan.stays.merge(plan.vms, on="vm")[["vm", "type", "tenant"]]
    return problem.replace(today=today, rules={"max_moves": max_moves})


def build_with_violation_limit(size: int) -> Placement:
    """Return a paper-like instance that allows two thirds of the violations of the method `online`."""
    problem = generate(size=size, seed=SEED)
    return problem.replace(rules={"max_violations": slaplan.solve(problem, "online").metrics["violations"] * 2 // 3})


def build_with_quotas(size: int) -> Placement:
    """Return a snapshot whose quotas allow only the VMs of a good plan, so that the online policies find none."""
    problem = generate("snapshot", size=size, seed=SEED)
    counts = slaplan.solve(problem, "search", iterations=5000).plan.vms["type"].value_counts()
    return problem.replace(vm_types=problem.vm_types.assign(quota=problem.vm_types["type"].map(counts).fillna(0)))


def build_on_catalogue(path: Path, size: int) -> Placement:
    """Return a generated snapshot on the types of one region of Google's catalogue."""
    problem = generate("snapshot", size=size, seed=SEED)
    return problem.replace(catalogue={"file": path, "region": "us-central1"})


def build_waves(wave_count: int, size: int) -> Placement:
    """Return paper-like instances that follow each other, with idle periods between them."""
    waves = [generate(size=size, seed=SEED + index) for index in range(wave_count)]
    period = 2 * max(wave.requests["end"].max() for wave in waves)
    tables = [
        wave.requests.assign(
            tenant=wave.requests["tenant"] + f"-{index}",
            start=wave.requests["start"] + index * period,
            end=wave.requests["end"] + index * period,
        )
        for index, wave in enumerate(waves)
    ]
    return waves[0].replace(requests=pd.concat(tables, ignore_index=True))


def list_cases(data_directory: Path | None) -> list[Case]:
    """Return the generated cases, and the public ones if there is a `data_directory`."""

    def create_generated_case(family: str, size: int, *skips: str) -> Case:
        return Case(f"{family}-{size}", partial(generate, family, size=size, seed=SEED), skips)

    cases = [
        create_generated_case("paper-like", 60, "flow", "lns-warm-up", "greedy-insertion"),
        create_generated_case("paper-like", 30, "flow", "lns-warm-up"),
        create_generated_case("paper-like", 120, "fleet-bound", "greedy-insertion"),
        create_generated_case("paper-like", 300, "reverse-time", "greedy-insertion", "fleet-bound"),
        create_generated_case("snapshot", 300, "packing", "dominated-types"),
        create_generated_case("paper-like", 12, "quick-flow"),
        create_generated_case("paper-like", 24, "lns-warm-up"),
        create_generated_case("paper-like", 27, "lns-warm-up"),
        create_generated_case("paper-like", 5000, "reverse-time", "online-policies"),
        create_generated_case("paper-like", 200_000, "vectorized-packing"),
        create_generated_case("snapshot", 5000, "packing", "dominated-types"),
        Case("fleet-1000-moves-25", partial(build_fleet_snapshot, 1000, 25), ("consolidation",)),
        Case("fleet-300-moves-100", partial(build_fleet_snapshot, 300, 100), ("retention-lp",)),
        Case("fleet-5000-moves-500", partial(build_fleet_snapshot, 5000, 500), ("fleet-retention",)),
        Case("violations-2000", partial(build_with_violation_limit, 2000), ("violation-surcharge",)),
        Case("quotas-200", partial(build_with_quotas, 200), ("greedy-insertion",)),
        Case("waves-10x20", partial(build_waves, 10, 20), ("decomposition",)),
    ]
    if data_directory:
        fire_ups = data_directory / "tbpp-fire-ups" / "cap100_n200_t200_LonSm_2.txt"
        azure = data_directory / "azure-packing" / "1000_24_1.txt"
        bin_packing = data_directory / "bpplib" / "Falkenauer_u1000_01.txt"
        alibaba = data_directory.parent / "cases" / "placement" / "alibaba"
        catalogue = data_directory / "prices" / "gcp_vms.csv"
        cases += [
            Case("alibaba", partial(slaplan.load, alibaba), ("greedy-insertion", "online-policies")),
            Case("catalogue-5000", partial(build_on_catalogue, catalogue, 5000), ("dominated-types",)),
            Case(bin_packing.stem, partial(read_bpplib, bin_packing), ("greedy-insertion", "lns-warm-up")),
            Case(fire_ups.stem, partial(read_tbpp, fire_ups), ("small-flow+flow", "greedy-insertion", "lns-warm-up")),
            Case(f"azure-{azure.stem}", partial(read_tbpp, azure, "busy-time"), ("greedy-insertion", "fleet-bound")),
        ]
    return cases


def solve_without(problem: Placement, skip: str, time_limit: float) -> dict[str, object]:
    """Solve `problem` without the stages in `skip`, and return the outcome with the stages that ran and improved."""
    logger = logging.getLogger("slaplan")
    handler = logging.handlers.BufferingHandler(capacity=10**9)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        result = slaplan.solve(problem, "auto", time_limit=time_limit, threads=1, skip=skip)
    finally:
        logger.removeHandler(handler)
    if result.interrupted:
        raise KeyboardInterrupt
    log = "\n".join(record.getMessage() for record in handler.buffer)
    return {
        "cost": result.cost,
        "bound": result.bound,
        "seconds": result.seconds,
        "started_stages": sorted(set(re.findall(r"stage (\S+) (?:starts|keeps)", log))),
        "improving_stages": pd.Series([entry.stage for entry in result.history]).value_counts().to_dict(),
    }


def read_records(path: Path) -> list[dict]:
    """Return the records of the runs so far."""
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def run_case(case: Case, skips: list[str], time_limit: float, path: Path) -> None:
    """Append the missing runs of `case` to `path`: first the full method, whose `skip` is empty."""
    records = {
        record["skip"]: record
        for record in read_records(path)
        if (record["instance"], record["time_limit"]) == (case.name, time_limit)
    }
    problem = None
    for skip in ["", *skips]:
        if skip in records or (skip and not set(skip.split("+")) & set(records[""]["started_stages"])):
            continue
        problem = problem or case.build()
        key = {"instance": case.name, "time_limit": time_limit, "skip": skip}
        records[skip] = key | solve_without(problem, skip, time_limit)
        with path.open("a") as file:
            print(json.dumps(records[skip]), file=file)


def format_changes(path: Path) -> str:
    """Return a table of each ablated run's relative change from the full method. A missing plan shows as NaN."""
    runs = pd.DataFrame(read_records(path))
    pairs = runs[runs["skip"] != ""].merge(
        runs[runs["skip"] == ""], on=["instance", "time_limit"], suffixes=("", "_full")
    )
    table = pairs[["skip", "instance", "time_limit", "seconds", "seconds_full"]].assign(
        cost_change_percent=100 * (pairs["cost"] / pairs["cost_full"] - 1),
        bound_change_percent=100 * (pairs["bound"] / pairs["bound_full"] - 1),
    )
    return table.sort_values(["skip", "time_limit"]).to_string(index=False, float_format="{:.2f}".format)


def main() -> None:
    """Run the selected part of the ablation, and print the table of all results in the output file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time-limit", type=float, default=10)
    parser.add_argument("--skip", nargs="*", help="the values of skip to try; by default all")
    parser.add_argument("--instances", nargs="+", help="the names of the instances; by default all")
    parser.add_argument(
        "--data",
        type=Path,
        help="the directory with tbpp-fire-ups/, bpplib/, azure-packing/ and prices/, beside cases/",
    )
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results" / "placement-ablation.jsonl")
    arguments = parser.parse_args()
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    slaplan.solve(generate(size=10), threads=1, skip="quick-flow")  # imports the solvers and starts the proof process
    for case in list_cases(arguments.data):
        skips = [skip for skip in case.skips if arguments.skip is None or skip in arguments.skip]
        if skips and (arguments.instances is None or case.name in arguments.instances):
            run_case(case, skips, arguments.time_limit, arguments.output)
    print(format_changes(arguments.output))


if __name__ == "__main__":
    main()
