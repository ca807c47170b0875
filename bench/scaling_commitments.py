"""Commitments on the whole trace of the 1998 World Cup: the work for one future, and the choice of a level.

`python bench/scaling_commitments.py --data DIRECTORY [SETUP ...]`, where DIRECTORY holds the directory worldcup98.
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd
from measure import measure_wall_time

import slaplan
from slaplan.core.budget import Budget
from slaplan.methods.scaling.commitments import COMMITMENT_HOOKS
from slaplan.scaling import Scaling

# The trace is real; the pools, the prices and the transition times are assumptions.
ONE_TYPE = {"type": ["a"], "price": [0.04], "count": [100], "throughput": [40]}
TWO_TYPES = {"type": ["a", "b"], "price": [0.02, 0.09], "count": [10, 16], "throughput": [50, 200]}
STATELESS = {"boot_seconds": 120, "shutdown_seconds": 30}
SHARDS = STATELESS | {"shards": 24, "seconds_per_shard": 10, "overhead_per_shard": 1, "max_added": 3, "max_removed": 1}
SETUPS = {
    f"{pool_name}-{transition_name}": (pool, transition)
    for pool_name, pool in {"one": ONE_TYPE, "two": TWO_TYPES}.items()
    for transition_name, transition in {
        "shards": SHARDS,
        "stateless": STATELESS,
        "overlap": STATELESS | {"overlap": True},
    }.items()
}


def report_setup(data: Path, name: str) -> None:
    """Print the times and gaps of a solve at the estimated level, of its cuts, and of a solve with a free level."""
    pool, transition = SETUPS[name]
    problem = Scaling(
        workload=data / "worldcup98" / "invocation_count.csv",
        columns={"workload": {"time": "period"}},
        vm_types=pd.DataFrame(pool),
        commitments=pd.DataFrame({"name": ["one-year"], "discount": [0.37]}),
        penalty_per_violation=0.00002,
        step_seconds=60,
        transition=transition,
    )
    levels = problem.commitments.choose_levels(COMMITMENT_HOOKS.estimate_spend(problem).curves)
    fixed_problem = problem.with_levels(levels)
    fixed_seconds, fixed = measure_wall_time(partial(slaplan.solve, fixed_problem, time_limit=60, threads=1))
    cut_seconds, cuts = measure_wall_time(
        partial(COMMITMENT_HOOKS.compute_level_cuts, fixed_problem, fixed.plan, Budget())
    )
    cut_gap = 1 - min(cut.intercept + cut.slope @ levels for cut in cuts) / fixed.cost
    free_seconds, free = measure_wall_time(partial(slaplan.solve, problem, time_limit=60, threads=1))
    print(
        f"| {name} | {fixed_seconds:.2f} s, {fixed.gap:.3%} | {cut_seconds:.2f} s, {cut_gap:.3%} "
        f"| {free_seconds:.2f} s, {free.gap:.3%} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("setups", nargs="*", default=list(SETUPS), help=", ".join(SETUPS))
    arguments = parser.parse_args()
    print("| types and transitions | a fixed level: time, gap | its two cuts | a free level |\n|---|---|---|---|")
    for setup in arguments.setups:
        report_setup(arguments.data, setup)
