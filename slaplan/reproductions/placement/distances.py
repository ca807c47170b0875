"""How far the paper's algorithms are from the optimum."""

import math

import pandas as pd

from slaplan.core.problem import compute_gap
from slaplan.methods.solving import solve
from slaplan.reproductions.placement.assumptions import Assumptions
from slaplan.reproductions.placement.experiments import ExperimentRunner
from slaplan.reproductions.placement.measurement import ALGORITHMS, Row, Workload, create_problem, run_algorithm

PROOF_SECONDS = 8
SEARCH_ITERATIONS = 3000
SEARCH_SEED_COUNT = 3
SHARE_COLUMNS = ["above_optimum_share", "gap_to_bound_share", "above_our_plan_share"]
DISTANCE_NOTE = (
    "Means over the seeds, with every parameter at medium. These costs always use boot_penalty=every-tenant and "
    "response_variation=0, the only rules for which the bounds and proofs hold. Where the method exact proves the "
    "optimum, the cost above it is given. Elsewhere the gap is to a proven bound, and the last column is the cost "
    "above the plan of exact or search, so the optimum is at least that far. Unlike the paper's algorithms, those "
    "two methods know all requests, and may mix editions on a VM."
)


def measure_distances(runner: ExperimentRunner) -> pd.DataFrame:
    """Return a row for each number of customers and each algorithm."""
    seeds = runner.seeds
    assumptions = runner.get_simulated_assumptions(runner.assumptions)
    full_size = Workload().count_customers(assumptions)
    if runner.setup.quick:
        cases = [(2, seeds[0], None), (full_size, seeds[0], 20)]
    else:
        cases = [(4, seed, None) for seed in seeds]
        cases += [(size, seed, SEARCH_ITERATIONS) for size in (100, full_size) for seed in seeds[:SEARCH_SEED_COUNT]]
    outputs = runner.setup.map_in_parallel(_measure_scenario, [(assumptions, *case) for case in cases])
    groups = pd.DataFrame([row for rows in outputs for row in rows]).groupby(["customers", "algorithm"], sort=False)
    counts = groups["above_optimum_share"].agg(scenarios="size", proven="count")
    return counts.join(groups[SHARE_COLUMNS].mean()).reset_index()


def _measure_scenario(assumptions: Assumptions, size: int, seed: int, iterations: int | None) -> list[Row]:
    """Compare each algorithm with `search` after `iterations`, or with `exact` if that is None."""
    problem = create_problem(Workload(), assumptions, seed, size)
    if iterations is None:
        reference = solve(problem, "exact", time_limit=PROOF_SECONDS, threads=1)
    else:
        reference = solve(problem, "search", iterations=iterations, threads=1)
    if reference.interrupted:
        raise KeyboardInterrupt
    rows = []
    for algorithm in ALGORITHMS:
        cost = problem.evaluate(run_algorithm(problem, algorithm, assumptions)).cost
        assert cost is not None and reference.cost is not None
        row: Row = {"customers": size, "algorithm": algorithm, **dict.fromkeys(SHARE_COLUMNS, math.nan)}
        if reference.status == "optimal":
            row["above_optimum_share"] = cost / reference.cost - 1
        else:
            gap = compute_gap(cost, reference.bound)
            row["gap_to_bound_share"] = math.nan if gap is None else gap
            row["above_our_plan_share"] = cost / reference.cost - 1
        rows.append(row)
    return rows
