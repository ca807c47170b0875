"""Controllers on real traffic: weeks of the 1998 World Cup's web site, against the hindsight optimum.

`python bench/scaling_worldcup.py --data DIRECTORY [WEEK ...]`, where DIRECTORY holds worldcup98/invocation_count.csv.
"""

import argparse
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache
from itertools import chain, product
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_measurement

import slaplan
from slaplan.scaling import Scaling

# The controller's defaults were chosen on the weeks that start on 8, 15 and 22 June. Later ones are held out.
WEEKS = ["1998-06-22", "1998-06-29"]
TARGETS = np.arange(30, 101) / 100
STABILISATION_SECONDS = (0, 120, 180, 240, 300, 600)
TOLERANCES = (0, 0.025, 0.05, 0.1)
SHARDED_TRANSITION = {
    "boot_seconds": 120,
    "shutdown_seconds": 30,
    "shards": 24,
    "seconds_per_shard": 10,
    "overhead_per_shard": 5,
    "max_added": 3,
    "max_removed": 1,
    "min_nodes": 2,
}
ABLATIONS = ("static", "sla-only", "rhc:forecast=last", "rhc:hedge=0", "rhc:forecast=perfect,tail_seconds=0")


def build_week(data: Path, first_day: str) -> Scaling:
    """Build the problem of one week. The trace is real; prices, throughputs and transition times are assumptions."""
    start = datetime.fromisoformat(first_day)
    return Scaling(
        workload=data / "worldcup98" / "invocation_count.csv",
        columns={"workload": {"time": "period"}},
        **{"from": start, "until": start + timedelta(days=7)},
        vm_types=pd.DataFrame(
            {
                "type": ["own", "rented"],
                "price": [0.2, 0.5],
                "count": [6, 10],
                "initial": [4, 0],
                "throughput": [200, 400],
            }
        ),
        penalty_per_violation=0.00002,
        step_seconds=60,
        horizon_seconds=900,
        transition=SHARDED_TRANSITION,
    )


def tune_threshold(problem: Scaling) -> tuple[slaplan.Result, slaplan.Result]:
    """Return the cheapest `threshold` run with only its target tuned, and the cheapest with all three options tuned."""

    @cache
    def solve_threshold(target: float, window: float, tolerance: float) -> slaplan.Result:
        return slaplan.solve(problem, f"threshold:target={target},stabilisation_seconds={window},tolerance={tolerance}")

    def find_cheapest(*axes: Iterable[float]) -> tuple[float, ...]:
        return min(product(*axes), key=lambda options: solve_threshold(*options).cost)

    target_tuned = find_cheapest(TARGETS, [300], [0.1])
    best = target_tuned
    previous = None
    while best != previous:  # block coordinate descent
        previous = best
        distances = np.abs(TARGETS - best[0]).round(2)
        best = find_cheapest(TARGETS[np.isin(distances, [0, 0.03])], STABILISATION_SECONDS, TOLERANCES)
        best = find_cheapest(TARGETS[distances <= 0.08], [best[1]], [best[2]])
    return solve_threshold(*target_tuned), solve_threshold(*best)


def report_week(problem: Scaling, include_ablations: bool) -> None:
    """Print each controller's cost above the hindsight optimum."""
    optimum = slaplan.solve(problem, "dp")
    print_measurement("hindsight optimum", f"{optimum.cost:.2f}, {optimum.status}, {optimum.seconds:.1f} s")
    methods = ["rhc:forecast=perfect", "rhc", *(ABLATIONS if include_ablations else [])]
    for result in chain(tune_threshold(problem), (slaplan.solve(problem, method) for method in methods)):
        excess = result.cost / optimum.cost - 1
        print_measurement(result.method, f"{excess:+.2%}, {result.metrics['changes']} changes, {result.seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--more", action="store_true", help="also the other baselines, and rhc without each part")
    parser.add_argument("weeks", nargs="*", default=WEEKS, help="first days")
    arguments = parser.parse_args()
    for first_day in arguments.weeks:
        print(f"The week from {first_day}")
        report_week(build_week(arguments.data, first_day), arguments.more)
