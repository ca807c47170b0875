"""Measures `auto` on fleets with priced or limited moves, and replays each plan's `steps.csv` with a plain loop."""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

import slaplan
from slaplan.placement import Placement, Plan, generate

MAX_PARALLEL_MOVES = 10  # the default of `rules.max_parallel_moves`
RELATIVE_TOLERANCE = 1e-9
INITIAL_HEADROOM = 0.3


def add_initial_fleet(problem: Placement) -> Placement:
    """Return `problem` with best-fit's plan under INITIAL_HEADROOM as today's fleet."""
    plan = slaplan.solve(problem.replace(rules={"headroom": INITIAL_HEADROOM}), "best-fit").plan
    today = plan.stays.merge(plan.vms, on="vm")
    return problem.replace(today=today.filter(["vm", "type", "zone", "tenant"]))


def list_cases(directory: Path | None, sizes: list[int]) -> Iterator[tuple[str, Placement]]:
    """Yield the name and the problem of each case. A generated fleet's fee is a share of the rent for each tenant."""
    if directory:
        problem = slaplan.load(directory / "gcp-today-300" / "scenario.toml")
        for rule, value in (("move_fee", 20), ("move_fee", 5), ("move_fee", 50), ("max_moves", 25), ("max_moves", 100)):
            yield f"gcp-today-300, {rule} = {value}", problem.replace(rules={rule: value})
    for size in sizes:
        problem = add_initial_fleet(generate("snapshot", size=size, seed=1))
        fee = 0.3 * problem.instance.initial_vm_full_period_cost[problem.instance.initial_fleet.type].sum() / size
        yield f"generated-{size}, move_fee = {fee:.3g}", problem.replace(rules={"move_fee": fee})
        yield f"generated-{size}, max_moves = {size // 10}", problem.replace(rules={"max_moves": size // 10})


def count_invalid_waves(plan: Plan, steps: pd.DataFrame) -> int:
    """Count the waves that break a capacity or the order of steps, plus 1 if the last one does not end at `plan`."""
    instance = plan.instance
    requests = instance.request_arrays
    capacity = dict(zip(instance.source.offering_table["type"], instance.types.allocatable_capacity, strict=True))
    size = dict(zip(instance.tenants[requests.tenant], requests.size, strict=True))
    fleet = instance.initial_fleet
    running = dict(zip(fleet.name, instance.types.allocatable_capacity[fleet.type], strict=True))
    location = dict(zip(size, fleet.name[requests.initial_vm_index], strict=True))
    invalid_count = 0
    for _, wave in steps.groupby("wave"):
        moves = wave[wave["action"] == "move"]
        stays = [*location.items(), *zip(moves["tenant"], moves["vm"], strict=True)]
        load: dict[str, np.ndarray] = {}
        for tenant, vm in stays:
            load[vm] = load.get(vm, 0) + size[tenant]
        stopped = wave.loc[wave["action"] == "stop", "vm"].tolist()
        is_valid = (
            len(moves) <= MAX_PARALLEL_MOVES
            and all(count == 1 for count in Counter(moves["tenant"]).values())
            and all(location[move.tenant] == move.from_vm for move in moves.itertuples())
            and all(vm in running and (load[vm] <= running[vm] * (1 + RELATIVE_TOLERANCE)).all() for vm in load)
            and all(vm in running and vm not in load for vm in stopped)
        )
        invalid_count += not is_valid
        location.update(zip(moves["tenant"], moves["vm"], strict=True))
        running = {vm: limit for vm, limit in running.items() if vm not in stopped}
        running.update({step.vm: capacity[step.type] for step in wave.itertuples() if step.action == "launch"})
    expected_location = dict(zip(plan.stays["tenant"], plan.stays["vm"], strict=True))
    return invalid_count + (location != expected_location or set(running) != set(plan.vms["vm"]))


def measure_case(name: str, problem: Placement, time_limit: float, threads: int) -> dict[str, object]:
    """Solve `problem`, write the result, and check its `steps.csv`."""
    result = slaplan.solve(problem, time_limit=time_limit, threads=threads)
    with tempfile.TemporaryDirectory() as directory:
        output_directory = Path(directory) / "plan"
        result.save(output_directory)
        steps = pd.read_csv(output_directory / "steps.csv", dtype={"vm": str, "tenant": str, "from_vm": str})
    return {
        "case": name,
        "cost": result.cost,
        "bound": result.bound,
        "gap": f"{result.gap:.2%}",
        "moves": result.metrics["moves"],
        "waves": steps["wave"].nunique(),
        "invalid waves": count_invalid_waves(result.plan, steps),
    }


def main() -> None:
    """Print the table as Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, help="a directory that contains the scenario gcp-today-300")
    parser.add_argument("--sizes", type=int, nargs="*", default=[300, 2000], help="the tenants of generated fleets")
    parser.add_argument("--time-limit", type=float, default=10.0)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    cases = list_cases(arguments.cases, arguments.sizes)
    rows = [measure_case(name, problem, arguments.time_limit, arguments.threads) for name, problem in cases]
    print(tabulate(rows, headers="keys", tablefmt="github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
