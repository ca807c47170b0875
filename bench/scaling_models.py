"""Measures scaling's MILPs and hindsight optimum. `python bench/scaling_models.py [PART ...]` runs all by default."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyomo.core as pyo
from measure import measure_wall_time
from pyomo.contrib.solver.solvers.highs import Highs

import slaplan
from slaplan.formulations.pyomo_bridge import compile_model
from slaplan.formulations.solver.highs import create_highs_instance
from slaplan.scaling import Scaling, generate

STATELESS = {"shards": 0, "seconds_per_shard": 0, "overhead_per_shard": 0, "max_added": None, "max_removed": None}
DAY_VARIANTS = {
    "one change at a time": {},
    "overlap": {"overlap": True},
    "a boot of 400 s": {"boot_seconds": 400},
    "at most 2 added and 1 removed": {"max_added": 2, "max_removed": 1},
}
VARIABLES_PER_STEP = 45  # of the model that `build_plain_model` states, with 8 types


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    """Print an empty line and the header of a Markdown table."""
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def generate_pool(steps: int, **transition: object) -> Scaling:
    """Return 8 types of 50 VMs without shards, over `steps` steps of five minutes."""
    return generate(size=steps, types=8, count=50).replace(step_seconds=300, transition=STATELESS | transition)


def measure_day(options: argparse.Namespace) -> None:
    """Solve a day of 8 types of 50 VMs with the compact MILP."""
    print_header("rules", "variables", "seconds to a gap of 1%", f"gap at {options.time_limit:g} s")
    for name, transition in DAY_VARIANTS.items():
        problem = generate_pool(288, **transition)
        result = slaplan.solve(problem, "milp", time_limit=options.time_limit, threads=1)
        times = (seconds for seconds, cost, bound in result.history if cost and bound and cost - bound <= 0.01 * cost)
        variable_count = slaplan.build_model(problem).nvariables()
        print_row(name, f"{variable_count:,}", next(map("{:.1f}".format, times), "never"), f"{result.gap:.2%}")


def measure_export(_: argparse.Namespace) -> None:
    """Export a day of the large pool and of the bundled sharded example, and time the refusal of larger models."""
    print_header("export", "seconds", "outcome")
    problems = {
        "a day of 8 types × 50 VMs": generate_pool(288),
        "a day of the example `scaling`": slaplan.load("scaling", {"until": 86400}),
        "the week of that example": slaplan.load("scaling"),
        "a year of 8 types × 50 VMs": generate_pool(365 * 288),
    }

    def export_model(problem: Scaling) -> str:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "model.lp")
            try:
                slaplan.export(problem, path)
            except slaplan.InputError as error:
                return error.details[0].message
            return f"{path.stat().st_size / 1e6:.0f} MB"

    for name, problem in problems.items():
        seconds, outcome = measure_wall_time(partial(export_model, problem))
        print_row(name, f"{seconds:.1f}", outcome)


def build_plain_model(problem: Scaling) -> pyo.ConcreteModel:
    """State the compact MILP with Pyomo's rules, for overlap, a boot shorter than a step, and no paybacks."""
    cluster = problem.cluster
    transition = cluster.transition
    count, initial, throughput, price = (
        values.tolist() for values in (cluster.count, problem.initial, cluster.performance.throughput, cluster.price)
    )
    load = problem.timeline.load.repeat(2).tolist()
    seconds = [transition.boot_seconds, cluster.step - transition.boot_seconds]
    max_throughput = cluster.throughput_of(cluster.count)
    steps = range(problem.steps)
    types = range(len(count))
    periods = range(2 * problem.steps)
    m = pyo.ConcreteModel()
    m.vms = pyo.Var(steps, types, within=pyo.NonNegativeIntegers, bounds=lambda _, t, k: (0, count[k]))
    m.added = pyo.Var(steps, types, bounds=lambda _, t, k: (0, count[k]))
    m.has_added = pyo.Var(steps, types, within=pyo.Binary)
    m.change = pyo.Var(steps, within=pyo.Binary)
    m.serving = pyo.Var(periods, types, bounds=lambda _, p, k: (0, count[k]))
    m.overload = pyo.Var(periods, bounds=lambda _, p: (0, load[p]))
    m.has_overload = pyo.Var(periods, within=pyo.Binary)

    def build_removed(t: int, k: int) -> pyo.Expression:
        return m.added[t, k] - m.vms[t, k] + (m.vms[t - 1, k] if t else initial[k])

    def build_changed(t: int) -> pyo.Expression:
        return sum(m.added[t, k] + build_removed(t, k) for k in types)

    def build_spare(p: int) -> pyo.Expression:
        return m.overload[p] - load[p] + sum(throughput[k] * m.serving[p, k] for k in types)

    rules: list[tuple[list[range], Callable[..., object]]] = [
        ([steps, types], lambda _, t, k: build_removed(t, k) >= 0),
        ([steps, types], lambda _, t, k: build_removed(t, k) <= count[k] * (1 - m.has_added[t, k])),
        ([steps, types], lambda _, t, k: m.added[t, k] <= count[k] * m.has_added[t, k]),
        ([steps], lambda _, t: build_changed(t) <= sum(count) * m.change[t]),
        ([steps], lambda _, t: build_changed(t) >= m.change[t]),
        ([steps], lambda _, t: sum(m.vms[t, k] for k in types) >= transition.min_nodes),
        ([periods, types], lambda _, p, k: m.serving[p, k] == m.vms[p // 2, k] - (0 if p % 2 else m.added[p // 2, k])),
        ([periods], lambda _, p: build_spare(p) >= 0),
        ([periods], lambda _, p: build_spare(p) <= max(max_throughput - load[p], 0) * (1 - m.has_overload[p])),
        ([periods], lambda _, p: m.overload[p] <= load[p] * m.has_overload[p]),
    ]
    for index, (sets, rule) in enumerate(rules):
        m.add_component(f"family_{index}", pyo.Constraint(*sets, rule=rule))
    rent = sum(
        price[k] / 3600 * (cluster.step * m.vms[t, k] + transition.shutdown_seconds * build_removed(t, k))
        for t in steps
        for k in types
    )
    m.cost = pyo.Objective(expr=rent + sum(cluster.penalty * seconds[p % 2] * m.overload[p] for p in periods))
    return m


def measure_cpu_time(function: Callable[[], object]) -> tuple[float, object]:
    """Return the CPU seconds and the result of one call."""
    start_time = time.process_time()
    result = function()
    return time.process_time() - start_time, result


def measure_build(_: argparse.Namespace) -> None:
    """Time the building of the compact MILP and its hand-over to HiGHS, beside plain Pyomo with its own interface."""

    def time_both(problem: Scaling) -> tuple[int, list[float]]:
        build_seconds, model = measure_cpu_time(partial(slaplan.build_model, problem))
        load_seconds, _ = measure_cpu_time(lambda: create_highs_instance(compile_model(model).linear, {}))
        plain_build_seconds, plain = measure_cpu_time(partial(build_plain_model, problem))
        plain_load_seconds, _ = measure_cpu_time(partial(Highs().set_instance, plain))
        assert (plain.nvariables(), plain.nconstraints()) == (model.nvariables(), model.nconstraints())
        return model.nvariables(), [build_seconds, load_seconds, plain_build_seconds, plain_load_seconds]

    def generate_without_paybacks(steps: int) -> Scaling:
        return generate_pool(steps, overlap=True).replace(edits={"vm_types.payback": 0})

    time_both(generate_without_paybacks(5))  # loads the modules
    print_header("variables", "build, CPU s", "hand-over", "plain build", "plain hand-over", "speed-up of both")
    for target_count in (10_000, 200_000):
        variable_count, seconds = time_both(generate_without_paybacks(target_count // VARIABLES_PER_STEP))
        speed_up = sum(seconds[2:]) / sum(seconds[:2])
        print_row(f"{variable_count:,}", *(f"{part:.2f}" for part in seconds), f"{speed_up:.1f}×")


def measure_hindsight(_: argparse.Namespace) -> None:
    """Solve a week at 15 s steps with 100 VMs and overlapping changes."""
    week = generate().workload
    times = np.arange(0, 7 * 86400, 15)
    rate = np.interp(times, week["time"], week["rate"]) * np.random.default_rng(0).lognormal(0, 0.05, len(times))
    workload = pd.DataFrame({"time": times, "rate": rate * (9000 / rate.max())})
    one_type = pd.DataFrame({"type": ["a"], "price": 0.1, "count": 100, "throughput": 100})
    two_types = pd.DataFrame({"type": ["a", "b"], "price": [0.1, 0.19], "count": 50, "throughput": [70, 130]})
    scenarios = {
        "one type, a penalty": {"vm_types": one_type, "penalty_per_violation": 1e-5},
        "one type, an SLO of 0.1%": {"vm_types": one_type, "limits": {"max_violation_share": 0.001}},
        "two types of 50, a penalty": {"vm_types": two_types, "penalty_per_violation": 1e-5},
    }
    print_header("a week at 15 s steps, 100 VMs", "seconds", "status", "gap")
    for name, values in scenarios.items():
        transition = {"overlap": True, "boot_seconds": 100, "shutdown_seconds": 30}
        problem = Scaling(workload=workload, transition=transition, **values)
        seconds, result = measure_wall_time(partial(slaplan.solve, problem, time_limit=60))
        print_row(name, f"{seconds:.2f}", result.status, f"{result.gap:.4%}")


PARTS = {"hindsight": measure_hindsight, "build": measure_build, "export": measure_export, "day": measure_day}


def main() -> None:
    """Run the parts that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--time-limit", type=float, default=60.0, help="seconds for each solve of the part day")
    options = parser.parse_args()
    if unknown_parts := set(options.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown_parts))}")
    for part in options.parts or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
