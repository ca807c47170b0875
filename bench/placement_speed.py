"""The speed of the evaluator, the online policies, `auto` on large instances, the front and the CLI's startup."""

import argparse
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from measure import get_peak_gigabytes, measure_wall_time, print_measurement

import slaplan
from slaplan.placement import Placement, Plan, front, generate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from placement.reference import ReferenceEvaluator

SEED = 100
REQUESTS_PER_TENANT = 1.5  # in the family "paper-like"


def generate_with_request_count(request_count: int) -> Placement:
    """Return a paper-like problem with about `request_count` requests."""
    return generate("paper-like", size=round(request_count / REQUESTS_PER_TENANT), seed=SEED)


def build_million_stay_plan() -> tuple[Placement, Plan]:
    """Return a problem and a plan for it with about a million stays."""
    problem = generate_with_request_count(1_130_000)
    return problem, slaplan.solve(problem, "best-fit:editions=mixed").plan


def measure_evaluator() -> None:
    """Compare the evaluator's time with that of the reference loop and of one sort."""
    with ProcessPoolExecutor(1) as executor:  # so that the policy's memory is not counted
        problem, plan = executor.submit(build_million_stay_plan).result()
    times = np.concatenate([plan.stays["start"], plan.stays["end"]])
    sort_seconds, _ = measure_wall_time(lambda: np.argsort(times), repeats=5)
    seconds, evaluation = measure_wall_time(lambda: slaplan.evaluate(problem, plan), repeats=5)
    gigabytes = get_peak_gigabytes()

    tables = {"requests": problem.requests.to_dict("records"), "vm_types": problem.vm_types.to_dict("records")}
    reference = ReferenceEvaluator(problem.settings.model_dump(exclude_none=True, exclude={"zones"}) | tables)
    vms = list(plan.vms.itertuples(index=False, name=None))
    stays = list(plan.stays.itertuples(index=False, name=None))
    loop_seconds, cost = measure_wall_time(lambda: reference.price_plan(vms, stays))
    assert np.isclose(cost, evaluation.cost, rtol=1e-9)
    speedup = loop_seconds / seconds
    sort_ratio = seconds / sort_seconds
    print_measurement(f"evaluator, {len(stays):,} stays", f"{seconds:.3f} s")
    print_measurement("  against a plain loop", f"{speedup:.1f}× faster ({loop_seconds:.1f} s)", "≥ 20×", speedup >= 20)
    print_measurement("  against one argsort", f"{sort_ratio:.1f}× ({sort_seconds:.3f} s)", "≤ 6×", sort_ratio <= 6)
    print_measurement("  memory of the whole process", f"{gigabytes:.2f} GB", "< 1 GB", gigabytes < 1)


def measure_policies() -> None:
    """Measure the paper's policies on 100,000 and on a million requests."""
    small = generate_with_request_count(100_000)
    large = generate_with_request_count(1_000_000)
    for method in ("dedicated", "best-fit", "reserve", "reschedule"):
        small_seconds, _ = measure_wall_time(partial(slaplan.solve, small, method))
        large_seconds, result = measure_wall_time(partial(slaplan.solve, large, method))
        assert result.valid
        ratio = large_seconds / small_seconds
        print_measurement(f"{method}, a million requests", f"{large_seconds:.1f} s", "< 30 s", large_seconds < 30)
        print_measurement("  against 100,000", f"{ratio:.1f}× ({small_seconds:.2f} s)", "≤ 13×", ratio <= 13)


def measure_largest_instances() -> None:
    """Measure the gap and the time of `auto` under its default time limit."""
    for family, size in ("snapshot", 20_000), ("snapshot", 200_000), ("paper-like", 200_000), ("paper-like", 666_667):
        result = slaplan.solve(generate(family, size=size, seed=SEED), threads=1)
        value = f"gap {result.gap:.1%} in {result.seconds:.1f} s"
        print_measurement(f"auto, {family}, {size:,} tenants", value, "≤ 13 s", result.seconds <= 13)


def measure_front() -> None:
    """Measure the front of 1,000 tenants under its default time limit."""
    result = front(generate("paper-like", size=1000, seed=SEED), threads=1)
    table = result.table
    violations = f"{table['violations'].min()} to {table['violations'].max()} violations"
    gaps = f"gaps {table['gap'].min():.1%} to {table['gap'].max():.1%}"
    print_measurement(f"front, 1,000 tenants: {len(table)} points, {violations}", f"{gaps} in {result.seconds:.1f} s")


def measure_startup() -> None:
    """Measure two commands that do almost no work."""
    executable = Path(sys.executable).with_name("slaplan")
    for arguments, limit in ((["--help"], 0.3), (["solve", "placement", "--method", "best-fit"], 1.5)):
        run_command = partial(subprocess.run, [executable, *arguments], check=True, capture_output=True)
        seconds, _ = measure_wall_time(run_command, repeats=5)
        print_measurement(f"slaplan {' '.join(arguments)}", f"{seconds:.2f} s", f"< {limit} s", seconds < limit)


def main() -> None:
    """Run the part that the command line names."""
    parts = {
        "evaluator": measure_evaluator,
        "heuristics": measure_policies,
        "largest": measure_largest_instances,
        "front": measure_front,
        "start": measure_startup,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
