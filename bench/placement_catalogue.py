"""The gap of `auto` after 10 s on one thread, for generated snapshots on a real catalogue, with and without a fleet."""

import argparse
from pathlib import Path

import slaplan
from slaplan.placement import Placement, generate

SEED = 100  # the methods were tuned on lower seeds
MOVE_RULES = ({"move_fee": 20}, {"max_moves": 50})


def build_cases(size: int, catalogue: dict[str, object], initial_type: str) -> dict[str, Placement]:
    """Return a snapshot without an initial fleet, and one with an initial fleet for each of `MOVE_RULES`.

    The initial fleet is best-fit's packing of the same tenants on `initial_type`, with 30% headroom.
    """
    problem = generate("snapshot", size=size, seed=SEED).replace(catalogue=catalogue)
    single_type = problem.replace(catalogue=catalogue | {"include": initial_type}, rules={"headroom": 0.3})
    plan = slaplan.solve(single_type, "best-fit").plan
    with_fleet = problem.replace(today=plan.stays.merge(plan.vms, on="vm")[["vm", "type", "tenant"]])
    return {"new": problem} | {str(rules): with_fleet.replace(rules=rules) for rules in MOVE_RULES}


def main() -> None:
    """Print the gap of each case at each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("region")
    parser.add_argument("--today", default="n2-standard-96", help="the VM type of the initial fleet")
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 5000, 100_000])
    arguments = parser.parse_args()
    catalogue = {"file": arguments.catalogue, "region": arguments.region, "boot_seconds": 60}
    for size in arguments.sizes:
        for name, problem in build_cases(size, catalogue, arguments.today).items():
            result = slaplan.solve(problem, time_limit=10, threads=1)
            types = f"{len(problem.instance.without_dominated_types.types)} of {len(problem.instance.types)} types"
            print(f"{size:>7,} tenants, {types}, {name}: gap {result.gap:.1%} in {result.seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
