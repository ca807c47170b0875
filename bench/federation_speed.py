"""`federation-paper`: speed and memory against a plain loop, and what the ranking depends on.

python bench/federation_speed.py [speed] [money] [--combination N]... [--plain-days D] [--account P]...
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import pandas as pd
from measure import get_peak_gigabytes, measure_wall_time, print_measurement

import slaplan
from slaplan.heuristics.federation.paper import COMBINATIONS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from federation.reference import ReferenceSimulation

METHODS = ["combination-1", "combination-2", "combination-3", "combination-4", "headroom"]
MONEY = {
    "as bundled": {},
    "shortage penalties x 100": {"scale.shortage_penalty": 100},
    "no penalties for migrations or downtime": {"scale.migration_penalty": 0, "scale.downtime_penalty": 0},
    "outsourcing prices x 10": {"scale.outsourcing_price": 10},
    "0.30 an hour for a host in use": {"generate.power_price": 0.3},
}


def compute_reference_profit(problem: slaplan.federation.Federation, number: int) -> float:
    reference = ReferenceSimulation(problem)
    lines = reference.compute_accounts(
        reference.simulate_plan([COMBINATIONS[number - 1], *problem.providers.strategies[1:]])
    )[0]
    income = sum(lines[line] for line in ("revenue", "outsourcing_received", "compensation_received"))
    return 2 * income - lines.total()


def measure_speed(numbers: list[int], plain_days: int) -> None:
    loading, problem = measure_wall_time(lambda: slaplan.load("federation-paper"))
    print_measurement(f"{problem.usage.live.sum():,} VM-ticks generated and validated", f"{loading:.2f} s")
    for number in numbers:
        seconds, result = measure_wall_time(partial(slaplan.solve, problem, f"combination-{number}"))
        figure = f"{seconds:.2f} s, {get_peak_gigabytes():.2f} GB"
        met = result.valid and seconds < 15 and get_peak_gigabytes() < 2
        print_measurement(f"combination {number} simulated, priced and bounded", figure, "< 15 s, 2 GB", met)
        part = problem
        if plain_days < 30:
            part = problem.replace(ticks=plain_days * 288)
            seconds, result = measure_wall_time(partial(slaplan.solve, part, f"combination-{number}"))
        reference_seconds, profit = measure_wall_time(partial(compute_reference_profit, part, number))
        assert abs(profit / result.metrics["profit"] - 1) < 1e-9, "the plain loop must come to the same profit"
        figure = f"{reference_seconds:.1f} s / {seconds:.2f} s = {reference_seconds / seconds:.0f}"
        print_measurement(
            f"  the plain loop / ours, over {plain_days} days", figure, ">= 20", reference_seconds >= 20 * seconds
        )


def compare_price_settings(account: str) -> None:
    profits = {}
    for name, overrides in MONEY.items():
        problem = slaplan.load("federation-paper", overrides | {"account": account})
        profits[name] = slaplan.compare(problem, METHODS).set_index("method")["profit"]
    print(f"{account}'s profit\n" + pd.DataFrame(profits).T.round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "money"])
    parser.add_argument("--combination", type=int, action="append", choices=[1, 2, 3, 4])
    parser.add_argument("--plain-days", type=int, default=30, help="compare with the plain loop over fewer days")
    parser.add_argument("--account", action="append", help="whose profit `money` shows")
    arguments = parser.parse_args()
    if "speed" in arguments.parts:
        measure_speed(arguments.combination or [1, 2, 3, 4], arguments.plain_days)
    if "money" in arguments.parts:
        for account in arguments.account or ["csp1", "csp4"]:
            compare_price_settings(account)
