"""Measures the speed of the scaling methods. `python bench/scaling_speed.py [PART ...]` runs all parts by default."""

import argparse
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from measure import get_peak_gigabytes, measure_wall_time, print_measurement

import slaplan
from slaplan.scaling import FAMILIES, Controller, Scaling, generate

MINUTE = 60.0
STATELESS = {"shards": 0, "seconds_per_shard": 0, "overhead_per_shard": 0, "max_added": None, "max_removed": None}


def load_paper(seconds: int = 1000, **changes: object) -> Scaling:
    """Load the paper's scenario anew, so that a timed solve builds its graph and bound."""
    return slaplan.load("scaling-paper", {"until": seconds, **changes})


def time_solve(problem: Scaling, method: str, **limits: object) -> tuple[float, slaplan.Result]:
    """Return the wall time and the result of one solve."""
    return measure_wall_time(lambda: slaplan.solve(problem, method, **limits))


def measure_window() -> None:
    """Compare `dp` on a 60 s window with Algorithm 1 on the longest window that it finishes in a minute."""
    dp_seconds = float(np.median([time_solve(load_paper(60), "dp")[0] for _ in range(9)]))
    print_measurement(
        "dp, 60 s window, with graph, bound and pricing", f"{dp_seconds * 1e3:.1f} ms", "< 10 ms", dp_seconds < 0.010
    )
    longest = 0
    tree_seconds = 0.0
    for seconds in count(40, 5):
        try:
            elapsed, result = time_solve(load_paper(seconds), "tree", time_limit=MINUTE)
        except slaplan.InputError:  # it refuses what would take hours
            break
        print_measurement(f"  Algorithm 1, {seconds} s window", f"{elapsed:.2f} s, {result.status}")
        if result.status != "optimal":
            break
        assert np.isclose(result.cost, slaplan.solve(load_paper(seconds), "dp").cost, rtol=1e-9)
        longest = seconds
        tree_seconds = elapsed
    print_measurement(
        f"dp at 60 s against Algorithm 1 at {longest} s",
        f"{tree_seconds / dp_seconds:,.0f}× faster",
        "≥ 100×",
        tree_seconds >= 100 * dp_seconds,
    )


def measure_loop() -> None:
    """Time the closed loop on the paper's workload."""
    for method in ("rhc:forecast=perfect", "rhc"):
        elapsed, result = time_solve(load_paper(), method)
        print_measurement(
            f"{method}, the paper's 1,000 s at 1 s steps",
            f"{elapsed:.2f} s, cost {result.cost:,.0f}",
            "< 2 s",
            elapsed < 2,
        )
    # Where violations are free, little depends on the forecast; without paybacks, it does.
    costly = generate("paper").replace(vm_types=FAMILIES["paper"]()["vm_types"].assign(payback=0))
    elapsed, _ = time_solve(costly, "rhc")
    print_measurement("rhc, the same without paybacks", f"{elapsed:.2f} s", "< 2 s", elapsed < 2)


def measure_pool() -> None:
    """Time `dp` on 4 types of 10 VMs each over 288 steps."""
    for name, transition in (
        ("one VM in and out", {"max_added": 1, "max_removed": 1}),
        ("two in, one out", {}),
        ("stateless, no caps", STATELESS),
    ):
        problem = generate(size=288, types=4, count=10).replace(transition=transition)
        elapsed, result = time_solve(problem, "dp")
        is_target_met = elapsed < 3 and result.status == "optimal"
        print_measurement(
            f"dp, 4 × 10 VMs, 288 steps, {name}", f"{elapsed:.2f} s, {result.status}", "< 3 s", is_target_met
        )


def measure_limits() -> None:
    """Time `exact` under limits between the unconstrained optimum's value and the minimum possible."""
    unconstrained = slaplan.solve(load_paper(60), "dp")
    share = unconstrained.metrics["violation_share"]
    changes = unconstrained.metrics["changes"]
    unpriced = FAMILIES["paper"]()["vm_types"].assign(price=0, payback=0)
    min_share = slaplan.solve(load_paper(60).replace(vm_types=unpriced), "dp").metrics["violation_share"]
    print_measurement("violation share: the least, and the optimum's", f"{min_share:.5f}, {share:.5f}")
    cases = [("max_violation_share", round(min_share + part * (share - min_share), 6)) for part in (0.1, 0.5, 0.9)]
    cases += [("budget", round(0.9 * unconstrained.metrics["vm_cost"])), ("max_changes", changes - 1)]
    for key, cap in cases:
        for method, solver in (("exact", "highs"), ("exact", "cpsat"), ("exact:prune=false", "highs")):
            elapsed, result = time_solve(load_paper(60, **{f"limits.{key}": cap}), method, solver=solver, time_limit=10)
            is_target_met = (
                elapsed < 10 and result.status == "optimal" and result.cost > unconstrained.cost * (1 + 1e-6)
            )
            figure = f"{elapsed:.2f} s, {result.status}, {result.cost or np.nan:,.1f}"
            print_measurement(f"{method}, {solver}, {key} = {cap}", figure, "< 10 s", is_target_met)


def measure_scale() -> None:
    """Time large instances, the evaluator and one live decision."""
    for name, problem in (
        ("the paper's 1,000 s, violation share ≤ 0.05", load_paper(**{"limits.max_violation_share": 0.05})),
        ("a week, at most 50 changes", generate().replace(limits={"max_changes": 50})),
        ("a week, a budget of 230", generate().replace(limits={"budget": 230})),
        ("8 types of 50 VMs, 288 steps", generate(size=288, types=8, count=50).replace(transition={"max_added": 20})),
        ("8 types of 50 VMs, stateless", generate(size=288, types=8, count=50).replace(transition=STATELESS)),
    ):
        elapsed, result = time_solve(problem, "auto")
        print_measurement(f"auto, {name}", f"{elapsed:.2f} s, gap {result.gap:.3%}" if result.valid else result.status)
    year = generate(size=365 * 288)
    elapsed, result = time_solve(year, "dp")
    print_measurement("dp, a year of 5-minute steps", f"{elapsed:.2f} s, {result.status}")
    elapsed, _ = measure_wall_time(lambda: slaplan.evaluate(year, result.plan), 3)
    print_measurement(f"pricing its {result.metrics['changes']:,} changes", f"{elapsed * 1e3:.0f} ms")
    controller = Controller(generate())
    elapsed, _ = measure_wall_time(lambda: controller.decide({"own": 3}, [1400, 1700, 2100], 50), 20)
    print_measurement("one live decision", f"{elapsed * 1e3:.2f} ms")
    print_measurement("peak memory", f"{get_peak_gigabytes():.2f} GB")


def measure_commands() -> None:
    """Time entire commands, including the start of the interpreter."""
    with tempfile.TemporaryDirectory() as directory:
        large = slaplan.new("scaling", Path(directory, "large"))
        time = np.arange(1_000_000)
        pd.DataFrame({"time": time, "rate": 4000 + time % 977}).to_csv(large.with_name("workload.csv"), index=False)
        for name, arguments in (
            ("solve scaling", ["solve", "scaling", "--out", directory]),
            ("check scaling", ["check", "scaling", directory]),
            ("compare scaling", ["compare", "scaling"]),
            ("solve scaling-paper", ["solve", "scaling-paper"]),
            ("solve, a million samples", ["solve", str(large)]),
        ):
            command = [sys.executable, "-m", "slaplan", *arguments]
            elapsed, _ = measure_wall_time(
                lambda command=command: subprocess.run(command, check=True, capture_output=True)
            )
            print_measurement(f"slaplan {name}", f"{elapsed:.2f} s")


if __name__ == "__main__":
    parts = {
        part.__name__.removeprefix("measure_"): part
        for part in (measure_window, measure_loop, measure_pool, measure_limits, measure_scale, measure_commands)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    slaplan.solve(load_paper(5), "dp")  # libraries are imported before any clock starts
    for name in parser.parse_args().parts or parts:
        parts[name]()
