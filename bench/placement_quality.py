"""The quality of placement's plans and proofs on generated scenarios and real traces."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from measure import get_peak_gigabytes, print_measurement

import slaplan
from slaplan.placement import Placement, generate, read_tbpp

FIRST_SEED = 100  # the methods were tuned on lower seeds
# The mixed variants are often cheaper than the paper's own, so leaving them out would overstate our savings.
PAPER_METHODS = ("best-fit", "best-fit:editions=mixed", "reserve", "reserve:editions=mixed", "reschedule", "dedicated")


def generate_problems(count: int, family: str = "paper-like", **parameters) -> list[Placement]:
    """Return `count` problems with consecutive seeds."""
    return [generate(family, seed=FIRST_SEED + offset, **parameters) for offset in range(count)]


def solve_with_best_method(problem: Placement, methods: tuple[str, ...] = PAPER_METHODS) -> slaplan.Result:
    """Return the cheapest result of `methods`."""
    results = (slaplan.solve(problem, method) for method in methods)
    return min((result for result in results if result.cost is not None), key=lambda result: result.cost)


def format_percentages(values: Iterable[float]) -> str:
    """Return shares as a list of percentages."""
    return ", ".join(f"{value:.1%}" for value in values)


def measure_exact_speedup() -> None:
    """Compare the time to a proof of `exact` and `milp` on 15 tenants."""
    warm_up_problem = generate(size=5)
    pairs = []
    for problem in [warm_up_problem, *generate_problems(5, size=15)]:
        milp = slaplan.solve(problem, "milp", time_limit=60)
        exact = slaplan.solve(problem, "exact", time_limit=60)
        assert exact.status == "optimal"
        assert milp.bound <= exact.cost * (1 + 1e-6) <= milp.cost * (1 + 2e-6)
        pairs.append((milp, exact))
    milp_seconds, exact_seconds = np.array([[result.seconds for result in pair] for pair in pairs[1:]]).T
    unproven_count = sum(milp.status != "optimal" for milp, _ in pairs)
    speedup = milp_seconds.sum() / exact_seconds.sum()
    value = f"{speedup:.0f}× ({exact_seconds.mean():.2f} s, {milp_seconds.mean():.1f} s)"
    print_measurement(f"15 tenants: exact against milp ({unproven_count} unproven)", value, "≥ 10×", speedup >= 10)
    print_measurement("  on the least favourable seed", f"{(milp_seconds / exact_seconds).min():.0f}×")


def measure_proof_rate() -> None:
    """Count the instances of 30 tenants that `exact` proves optimal."""
    results = [slaplan.solve(problem, "exact", time_limit=60) for problem in generate_problems(10, size=30)]
    proven_count = sum(result.status == "optimal" for result in results)
    print_measurement("30 tenants: proven in 60 s", f"{proven_count} of 10", "≥ 8", proven_count >= 8)
    print_measurement("  seconds", ", ".join(f"{result.seconds:.1f}" for result in results))
    print_measurement("  gaps", format_percentages(result.gap for result in results))


def measure_medium_instances() -> None:
    """Measure the gap of `auto` on 200 and 1,000 tenants, and its saving against the paper's policies."""
    for size, max_gap in ((200, 0.05), (1000, 0.04)):
        results = [slaplan.solve(problem, time_limit=60) for problem in generate_problems(2, size=size)]
        gaps = [result.gap for result in results]
        label = f"{size} tenants, 60 s: gap"
        print_measurement(label, format_percentages(gaps), f"≤ {max_gap:.0%}", max(gaps) <= max_gap)
        for name, methods in (("the paper's best", PAPER_METHODS), ("reschedule:share=0", ("reschedule:share=0",))):
            savings = [1 - result.cost / solve_with_best_method(result.problem, methods).cost for result in results]
            print_measurement(f"  saving against {name}", format_percentages(savings), "≥ 15%", min(savings) >= 0.15)
        for result in results:
            measure_online_policy(result)


def measure_online_policy(offline: slaplan.Result) -> None:
    """Compare the method `online`, with and without prelaunch, with the paper's policies and with `offline`."""
    problem = offline.problem
    paper = solve_with_best_method(problem)
    online = slaplan.solve(problem, "online")
    closed_share = (paper.cost - online.cost) / (paper.cost - offline.cost)
    label = "  online: share of the way from the paper's best"
    print_measurement(label, f"{closed_share:.0%}", "≥ 50%", closed_share >= 0.5)
    prelaunch = slaplan.solve(problem.replace(rules={"prelaunch": True}), "online")
    for name, baseline in (("the paper's best", paper), ("itself without", online)):
        violation_reduction = 1 - prelaunch.metrics["violations"] / baseline.metrics["violations"]
        saving = 1 - prelaunch.cost / baseline.cost
        print_measurement(
            f"  online with prelaunch: violations against {name}",
            f"{violation_reduction:.0%} fewer, {saving:.0%} cheaper",
            "≥ 90%, ≥ 0%",
            violation_reduction >= 0.9 and saving >= 0,
        )


def measure_large_instance() -> None:
    """Measure the gap and the memory of `auto` on 100,000 tenants."""
    result = slaplan.solve(generate_problems(1, size=100_000)[0], time_limit=120)
    value = f"{result.gap:.1%} in {result.seconds:.0f} s"
    print_measurement("100,000 tenants, 120 s: gap", value, "≤ 10%", result.gap <= 0.1)
    gigabytes = 3 * get_peak_gigabytes()  # each of the two child processes uses less than this one
    print_measurement("  memory, at most", f"{gigabytes:.1f} GB", "≤ 4 GB", gigabytes <= 4)


def measure_snapshots() -> None:
    """Measure the gap of `auto` on generated snapshots."""
    gaps = [slaplan.solve(problem, time_limit=10).gap for problem in generate_problems(5, "snapshot")]
    label = "300 tenants, 2 resources, 50 types, 10 s: gap"
    print_measurement(label, format_percentages(gaps), "≤ 2%", max(gaps) <= 0.02)


def measure_traces(input_directory: Path) -> None:
    """Measure the gaps of `auto` and of the paper's best policy on the Alibaba and Azure traces."""
    azure_paths = sorted((input_directory / "data" / "azure-packing").glob("*.txt"), reverse=True)
    problems = {"Alibaba": slaplan.load(input_directory / "cases" / "placement" / "alibaba")}
    problems |= {f"Azure {path.stem}": read_tbpp(path, objective="busy-time") for path in azure_paths}
    for name, problem in problems.items():
        result = slaplan.solve(problem, time_limit=60)
        paper = solve_with_best_method(problem)
        paper_gap = 1 - result.bound / paper.cost
        value = f"{result.gap:.1%} against {paper_gap:.1%}"
        print_measurement(f"{name}, 60 s: gap, and {paper.method}'s", value, "≤ half", result.gap <= paper_gap / 2)
        value = f"{result.cost:,.0f}, {result.bound:,.0f}, {paper.cost:,.0f}"
        print_measurement("  cost, bound and the heuristic's cost", value)


def measure_usage(input_directory: Path) -> None:
    """Measure the gap of `auto` on a week of hourly sizes of tenants that cannot move."""
    result = slaplan.solve(slaplan.load(input_directory / "cases" / "clusters" / "usage"), time_limit=10)
    print_measurement("a week of usage, 10 s: gap", f"{result.gap:.1%}", "≤ 15%", result.gap <= 0.15)
    print_measurement("  cost and bound", f"{result.cost:,.2f}, {result.bound:,.2f}")


def measure_fifty_tenants() -> None:
    """Count the instances of 50 tenants that `exact` proves optimal."""
    results = [slaplan.solve(problem, "exact", time_limit=60) for problem in generate_problems(3, size=50)]
    proven_count = sum(result.status == "optimal" for result in results)
    print_measurement("50 tenants: proven in 60 s", f"{proven_count} of 3", "≥ 2", proven_count >= 2)
    print_measurement("  gaps", format_percentages(result.gap for result in results))


def main() -> None:
    """Run the parts that the command line names."""
    parts = {
        "small": measure_exact_speedup,
        "thirty": measure_proof_rate,
        "fifty": measure_fifty_tenants,
        "medium": measure_medium_instances,
        "large": measure_large_instance,
        "snapshots": measure_snapshots,
        "traces": lambda: measure_traces(arguments.shared),
        "usage": lambda: measure_usage(arguments.shared),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--shared", type=Path, default=Path("../shared"), help="the directory with data/ and cases/")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
