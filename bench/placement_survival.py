"""Measure the cost, the gap and the time of `auto` under `rules.survive`.

The scenarios are the directories given, each with "vm" and with "zone", and generated clusters of `--pods` pods.
A generated cluster is what the Kubernetes import writes: today's fleet, three zones, pinned pods and three types.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import slaplan
from slaplan.placement import Placement

ZONES = ["a", "b", "c"]
PODS_PER_NODE = 30
FAMILIES = {"compute": (2, 0.028), "standard": (4, 0.034), "memory": (8, 0.045)}  # GiB and price for each core


def generate_cluster(pod_count: int, seed: int, has_initial_fleet: bool) -> Placement:
    """Return services with 1 to 12 replicas, of which some are spread, confined to a zone or pinned."""
    rng = np.random.default_rng(seed)
    replicas = rng.choice([1, 2, 3, 5, 12], pod_count, p=[0.35, 0.25, 0.25, 0.1, 0.05])
    replicas = replicas[: np.searchsorted(replicas.cumsum(), pod_count) + 1]
    count = len(replicas)
    is_single = replicas == 1
    services = pd.DataFrame(
        {
            "group": [f"service-{index}" for index in range(count)],
            "cpu": rng.choice([0.05, 0.1, 0.25, 0.5, 1, 2], count),
            "memory": rng.choice([0.125, 0.5, 1, 2, 4, 8], count),
            "pods": 1,
            "max_per_vm": np.where(~is_single & (rng.random(count) < 0.5), 1, np.nan),
            "max_skew": np.where((replicas > 2) & (rng.random(count) < 0.3), 1, np.nan),
            "pinned": is_single & (rng.random(count) < 0.01) & has_initial_fleet,
        }
    )
    pods = services.loc[services.index.repeat(replicas)].reset_index(drop=True)
    pods["tenant"] = "pod-" + pods.index.astype("str")
    node = pods.index % (len(ZONES) * -(-len(pods) // (PODS_PER_NODE * len(ZONES))))
    zone = pd.Series(np.array(ZONES)[node % len(ZONES)])
    pods["needs"] = ("zone=" + zone).where(is_single.repeat(replicas) & (rng.random(len(pods)) < 0.2))
    today = pd.DataFrame({"tenant": pods["tenant"], "vm": "node-" + node.astype("str"), "type": "standard-48"})
    vm_types = pd.DataFrame(
        {"type": f"{family}-{cores}", "price": price * cores, "cpu": cores, "memory": ratio * cores, "pods": 110}
        for family, (ratio, price) in FAMILIES.items()
        for cores in (2, 4, 8, 16, 32, 48, 64)
    )
    return Placement(
        requests=pods,
        vm_types=vm_types,
        today=today.assign(zone=zone) if has_initial_fleet else None,
        resources=["cpu", "memory", "pods"],
        zones=ZONES,
        overhead={"cpu": 0.4, "memory": 1.5, "pods": 3},
        rules={"max_types": 3},
    )


def print_measurement(name: str, problem: Placement, time_limit: float, threads: int) -> None:
    """Solve `problem`, and print a row of the table."""
    start_time = time.monotonic()
    result = slaplan.solve(problem, time_limit=time_limit, threads=threads)
    seconds = time.monotonic() - start_time
    plan = result.require_plan()
    start_time = time.monotonic()
    problem.evaluate(plan)
    print(
        f"| {name} | {len(problem.tenants):,} | {problem.settings.rules.survive} | {len(plan.vm_type):,} "
        f"| {result.cost:,.0f} | {result.gap:.2%} | {seconds:.1f} | {time.monotonic() - start_time:.2f} |",
        flush=True,
    )


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", type=Path, help="scenario directories with at least two zones")
    parser.add_argument("--pods", nargs="*", type=int, default=[], help="the sizes of the generated clusters")
    parser.add_argument("--survive", nargs="+", choices=["vm", "zone"], default=["vm", "zone"])
    parser.add_argument("--no-today", action="store_true", help="generate clusters without today's fleet")
    parser.add_argument("--time-limit", type=float, default=30)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    problems = {path.name: slaplan.load(path) for path in options.scenarios}
    for pod_count in options.pods:
        problems[f"generated-{pod_count}"] = generate_cluster(pod_count, options.seed, not options.no_today)
    print("| scenario | tenants | survive | VMs | cost | gap | solve (s) | check (s) |\n" + "|---" * 8 + "|")
    for name, problem in problems.items():
        for scope in options.survive:
            print_measurement(name, problem.replace(rules={"survive": scope}), options.time_limit, options.threads)


if __name__ == "__main__":
    main()
