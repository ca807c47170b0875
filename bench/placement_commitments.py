"""Measures the gap of placement's `auto` under commitments, and the gain over planning at list prices first."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import slaplan
from slaplan.placement import Placement

DISCOUNT = 0.37
# By scenario, the pattern of a family that the best plan at list prices hardly uses.
FAMILIES = {
    "clusters/gcp-today-300": "n2d-*",
    "clusters/services-300": "compute-* memory-*",
    "placement/paper-like-200": "medium",
    "placement/paper-like-1000": "medium",
}
# Each has whether it covers only the family, the owned share of the mean hourly cost, and whether more may be bought.
COMMITMENTS = {
    "all types": (False, 0.0, True),
    "family": (True, 0.0, True),
    "family, 30% owned": (True, 0.3, False),
    "family, 150% owned": (True, 1.5, False),
}


def print_rows(name: str, problem: Placement, commitment_names: list[str], seconds: float, threads: int) -> None:
    """Print a row for the scenario without commitments, and one for each commitment."""
    list_result = slaplan.solve(problem, time_limit=seconds, threads=threads)
    print(
        f"| {name} | none | {list_result.cost:,.0f} | {list_result.gap:.2%} | | {list_result.seconds:.1f} |", flush=True
    )
    instance = problem.instance
    hourly_cost = list_result.breakdown["vm"] / (np.ptp(instance.instants) * instance.clock.hours_per_tick)
    for commitment_name in commitment_names:
        is_family, owned_share, may_buy = COMMITMENTS[commitment_name]
        row = {"types": FAMILIES[name] if is_family else "", "owned": owned_share * hourly_cost, "may_buy": may_buy}
        committed = problem.replace(commitments=pd.DataFrame([{"name": "plan", "discount": DISCOUNT, **row}]))
        result = slaplan.solve(committed, time_limit=seconds, threads=threads)
        gain = 1 - result.cost / committed.evaluate(list_result.plan).cost
        cells = f"{result.cost:,.0f} | {result.gap:.2%} | {gain:.1%} | {result.seconds:.1f}"
        print(f"| {name} | {commitment_name} | {cells} |", flush=True)


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, required=True, help="the directory of the scenarios")
    parser.add_argument("--scenarios", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--commitments", nargs="+", choices=COMMITMENTS, default=list(COMMITMENTS))
    parser.add_argument("--time-limit", type=float, default=10.0)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    print("| scenario | commitment | cost | gap | gain over the plan for list prices | seconds |")
    print("|---|---|---|---|---|---|")
    for name in arguments.scenarios:
        problem = slaplan.load(arguments.cases / name / "scenario.toml")
        print_rows(name, problem, arguments.commitments, arguments.time_limit, arguments.threads)


if __name__ == "__main__":
    main()
