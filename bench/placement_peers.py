"""`auto` beside PackingSolver, VPSolver on HiGHS and Timefold, on public packing instances under one time limit.

Each peer runs as `peers/run_NAME.py` in an environment of its own (see `peers/requirements.txt`). It reads an instance
with identical items merged, as JSON, and prints its bins, its bound and its time without imports. slaplan's evaluator
checks and prices every plan. A stopped run resumes from its log.
"""

import argparse
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from measure import measure_wall_time

import slaplan
from slaplan.placement import Placement, read_bpplib

TOLERANCE = 1e-6
SHIFT_SECONDS = 0.1
PEER_TIMEOUT_FACTOR = 2  # A peer is killed, and counts as having no plan, at this multiple of the limit plus its start.
PEER_START_SECONDS = 10


@dataclass(frozen=True)
class InstanceSet:
    """A public set. The methods may be tuned only on the instances at even positions of its sorted names."""

    directory_name: str
    file_pattern: str
    peers: tuple[str, ...]
    published_column: str | None = None


ALL_PEERS = ("packingsolver", "vpsolver", "timefold")
EXACT_PEERS = ("packingsolver", "vpsolver")
INSTANCE_SETS = {
    "cloud-balancing": InstanceSet("packing/cloud-balancing", "*/", ALL_PEERS),
    "roadef": InstanceSet("packing/roadef", "*/", ("timefold",)),  # the others' models have no anti-affinity
    "vector-packing": InstanceSet("packing/vector-packing", "*/", EXACT_PEERS, "best_of_paper_heuristics"),
    "vm-placement": InstanceSet("packing/vm-placement", "*/", EXACT_PEERS, "best_known"),
    "variable-sized": InstanceSet("packing/variable-sized", "*/", EXACT_PEERS),
    "bpplib": InstanceSet("bpplib", "*.txt", EXACT_PEERS, "best"),
}


def read_problem(path: Path) -> Placement:
    return slaplan.load(path) if path.is_dir() else read_bpplib(path)


def run_auto(path: Path, time_limit: float) -> dict:
    problem = read_problem(path)
    seconds, result = measure_wall_time(lambda: slaplan.solve(problem, time_limit=time_limit))
    return {"cost": result.cost, "bound": result.bound, "seconds": seconds}


def run_peer(name: str, path: Path, time_limit: float, python: Path) -> dict:
    """Run a peer, and return the evaluator's cost of its plan, which is None without a valid one."""
    problem = read_problem(path)
    requests = problem.instance.request_arrays
    types = problem.instance.types
    items = np.column_stack([requests.size, requests.groups[:, 0]])
    classes, item_class, counts = np.unique(items, axis=0, return_inverse=True, return_counts=True)
    arrays = {
        "sizes": classes[:, :-1],
        "groups": classes[:, -1],
        "counts": counts,
        "capacities": types.usable_capacity,
        "prices": types.price,
        "quotas": np.where(np.isfinite(types.max_count), types.max_count, 0),  # 0 stands for none
    }
    assert all((array == array.round()).all() for array in arrays.values()), f"{path} has fractional numbers"
    instance = {key: array.astype(int).tolist() for key, array in arrays.items()} | {"time_limit": time_limit}
    timeout = PEER_TIMEOUT_FACTOR * time_limit + PEER_START_SECONDS
    command = [python, Path(__file__).parent / "peers" / f"run_{name}.py"]
    try:
        output = subprocess.check_output(command, input=json.dumps(instance), text=True, timeout=timeout)
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError) as error:
        return {"cost": None, "bound": None, "seconds": time_limit, "failure": type(error).__name__}
    answer = json.loads(output.splitlines()[-1])
    tenants = pd.Series(problem.instance.tenants[requests.tenant]).groupby(item_class).agg(list).tolist()
    return {"cost": price_bins(problem, answer.pop("bins"), tenants)} | answer


def price_bins(problem: Placement, bins: list, tenants_by_class: list[list[str]]) -> float | None:
    """Return the cost of `bins`, each a type index and its items' classes. Surplus items are left out."""
    if not bins:
        return None
    type_names = problem.instance.types.name
    vms = [(f"vm{index}", type_names[type_index], 0, 1) for index, (type_index, _) in enumerate(bins)]
    stays = [
        (tenants_by_class[item_class].pop(), f"vm{index}", 0, 1)
        for index, (_, item_classes) in enumerate(bins)
        for item_class in item_classes
        if tenants_by_class[item_class]
    ]
    tables = {
        "vms": pd.DataFrame(vms, columns=["vm", "type", "launch", "stop"]),
        "stays": pd.DataFrame(stays, columns=["tenant", "vm", "start", "end"]),
    }
    evaluation = slaplan.evaluate(problem, tables)
    return evaluation.cost if evaluation.valid else None


def summarize_runs(runs: pd.DataFrame, time_limit: float) -> pd.DataFrame:
    """Return a row for each solver, after checking that no bound of `auto` exceeds the cost of any valid plan."""
    best_cost = np.fmin(runs.groupby("instance")["cost"].transform("min"), runs["published"])
    is_false_bound = runs["bound"] > best_cost * (1 + TOLERANCE)
    assert not (is_false_bound & (runs["solver"] == "auto")).any(), runs[is_false_bound]
    gap = (runs["cost"] - runs["bound"]) / runs["cost"]
    is_proven = gap <= TOLERANCE
    solvers = runs.assign(
        gap=100 * gap,
        is_proven=is_proven,
        is_best=runs["cost"] <= best_cost * (1 + TOLERANCE),
        is_worse=~(runs["cost"] <= runs["published"] + TOLERANCE) & runs["published"].notna(),
        log_seconds=np.log(runs["seconds"].where(is_proven, time_limit).clip(upper=time_limit) + SHIFT_SECONDS),
    ).groupby("solver", sort=False)
    return pd.DataFrame(
        {
            "instances": solvers.size(),
            "plans": solvers["cost"].count(),
            "proven": solvers["is_proven"].sum(),
            "best known cost": solvers["is_best"].sum(),
            "worse than published": solvers["is_worse"].sum(),
            "largest gap, %": solvers["gap"].max().round(2),
            "seconds": (np.exp(solvers["log_seconds"].mean()) - SHIFT_SECONDS).round(3),
        }
    )


def run_set(name: str, arguments: argparse.Namespace) -> None:
    """Run each solver on the selected instances that are not yet in the set's log, and print the summary."""
    instance_set = INSTANCE_SETS[name]
    directory = arguments.shared / "data" / instance_set.directory_name
    paths = sorted(directory.glob(instance_set.file_pattern))
    paths = {"all": paths, "tuning": paths[0::2], "held-out": paths[1::2]}[arguments.half]
    paths = [path for path in paths[:: arguments.stride] if path.match(arguments.pattern)]
    solvers = arguments.solvers or ["auto", *(instance_set.peers if arguments.peers_python else ())]
    log_path = Path(__file__).parent / "results" / f"peers-{name}-{arguments.time_limit:g}s.jsonl"
    log_path.parent.mkdir(exist_ok=True)
    log_path.touch()
    records = {(row["instance"], row["solver"]): row for row in map(json.loads, log_path.read_text().splitlines())}
    for path in paths:
        for solver in solvers:
            if (path.name, solver) in records:
                continue
            if solver == "auto":
                outcome = run_auto(path, arguments.time_limit)
            else:
                outcome = run_peer(solver, path, arguments.time_limit, arguments.peers_python)
            records[path.name, solver] = {"instance": path.name, "solver": solver} | outcome
            with log_path.open("a") as file:
                print(json.dumps(records[path.name, solver]), file=file)
    runs = pd.DataFrame([records[path.name, solver] for path in paths for solver in solvers])
    runs = runs.astype({"cost": float, "bound": float}).assign(published=np.nan)
    if instance_set.published_column:
        published = pd.read_csv(directory / "published.csv", index_col=0)[instance_set.published_column]
        runs["published"] = runs["instance"].map(published)
    print(f"\n{name}, {arguments.half}, {arguments.time_limit:g} s\n")
    if arguments.details:
        print(runs.to_markdown(index=False, floatfmt=".8g"), end="\n\n")
    print(summarize_runs(runs, arguments.time_limit).to_markdown(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=INSTANCE_SETS)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="the directory with data/")
    parser.add_argument("--peers-python", type=Path, help="the peers' interpreter; without it only auto runs")
    parser.add_argument("--solvers", nargs="+", choices=["auto", *ALL_PEERS], help="default: auto and the set's peers")
    parser.add_argument("--half", choices=["held-out", "tuning", "all"], default="held-out")
    parser.add_argument("--stride", type=int, default=1, help="take every n-th instance of the half")
    parser.add_argument("--pattern", default="*", help="take only the instances whose names match")
    parser.add_argument("--time-limit", type=float, default=10)
    parser.add_argument("--details", action="store_true", help="also print each run")
    arguments = parser.parse_args()
    slaplan.solve(slaplan.load("placement"), time_limit=1)  # imports the libraries, which no solver's time includes
    for name in arguments.sets:
        run_set(name, arguments)


if __name__ == "__main__":
    main()
