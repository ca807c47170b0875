"""Compares `auto` with the optima of worked cases and of random mixes of the rules of clusters."""

import argparse
import math
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
from tabulate import tabulate

import slaplan

TIME_LIMIT = 20.0
MAX_SEGMENTS = 4
RELATIVE_TOLERANCE = 1e-5


def measure_cases(directory: Path) -> list[dict[str, object]]:
    """Solve each scenario that `expected.csv` in `directory` lists."""
    rows = []
    for case, optimum in pd.read_csv(directory / "expected.csv").itertuples(index=False):
        try:
            result = slaplan.solve(slaplan.load(directory / case / "scenario.toml"), time_limit=TIME_LIMIT)
        except slaplan.InputError:
            rows.append({"case": case, "optimum": optimum, "status": "refused"})
            continue
        rows.append(
            {"case": case, "optimum": optimum, "status": result.status, "cost": result.cost, "seconds": result.seconds}
        )
    return rows


def measure_random_mixes(seed_count: int) -> Counter[str]:
    """Count the random scenarios by how the result of `auto` compares with exhaustive search."""
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    from placement.cluster_instances import solve_cluster_exhaustively
    from placement.instances import build_from_dicts

    outcomes: Counter[str] = Counter()
    for seed in range(seed_count):
        scenario, optimum = solve_cluster_exhaustively(seed, MAX_SEGMENTS)
        result = slaplan.solve(build_from_dicts(scenario), time_limit=TIME_LIMIT)
        if optimum is None:
            outcomes["proven infeasible" if result.status == "infeasible" else "different"] += 1
        elif result.status == "optimal" and math.isclose(result.cost, optimum, rel_tol=RELATIVE_TOLERANCE):
            outcomes["proven at the optimum"] += 1
        else:
            outcomes["different"] += 1
    return outcomes


def main() -> None:
    """Print both tables as Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, help="a directory with expected.csv and a scenario for each case")
    parser.add_argument("--seeds", type=int, default=60, help="the number of random mixes")
    arguments = parser.parse_args()
    if arguments.cases:
        print(tabulate(measure_cases(arguments.cases), headers="keys", tablefmt="github", floatfmt=".2f"), end="\n\n")
    outcomes = measure_random_mixes(arguments.seeds)
    print(
        tabulate([("different", outcomes.pop("different", 0)), *outcomes.items()], ["random mixes", "count"], "github")
    )


if __name__ == "__main__":
    main()
