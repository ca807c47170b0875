"""Time the building of each problem's Pyomo model and its hand-over to HiGHS, beside plain Pyomo.

    python bench/models.py [--variables 10000 200000] [--problems placement ...] [--repeats 1]

slaplan builds with `build_model`, and hands over as `solve_model` does: it compiles the model to arrays, scales them,
pickles them for the solver's process, and loads them into HiGHS. Plain Pyomo builds the same variables, constraints and
objective with rules and `sum`, from coefficients that are computed beforehand and not timed. It hands over with
`set_instance` of its HiGHS interface. Times are CPU seconds, and the least of the repeats.
"""

import argparse
import gc
import math
import pickle
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import pyomo.environ as pyo
from pyomo.contrib.solver.solvers.highs import Highs
from tabulate import tabulate

import slaplan
from slaplan.core.problem import Problem
from slaplan.formulations.pyomo_bridge import compile_model
from slaplan.formulations.solver import LinearModel
from slaplan.formulations.solver.highs import create_highs_instance
from slaplan.formulations.solver.objective import scale_objective
from slaplan.formulations.solver.rows import scale_rows

OutputT = TypeVar("OutputT")


def generate_unsharded_cluster(sample_count: int) -> Problem:
    problem = slaplan.scaling.generate(size=sample_count, types=8, count=50)
    return problem.replace(transition={"shards": 0, "seconds_per_shard": 0, "overhead_per_shard": 0})


# The problem of each kind that has about this many variables.
PROBLEMS: dict[str, dict[int, Callable[[], Problem]]] = {
    "placement": {
        10_000: partial(slaplan.placement.generate, size=43),
        200_000: partial(slaplan.placement.generate, "snapshot", size=290, types=5),
    },
    "scaling": {10_000: partial(generate_unsharded_cluster, 60), 200_000: partial(generate_unsharded_cluster, 1190)},
    "reservation": {
        10_000: partial(slaplan.reservation.generate, size=2100, classes=10),
        200_000: partial(slaplan.reservation.generate, size=50_000, classes=12),
    },
    "leases": {10_000: partial(slaplan.leases.generate, size=45), 200_000: partial(slaplan.leases.generate, size=520)},
    "federation": {
        10_000: partial(slaplan.federation.generate, size=40, ticks=16),
        200_000: partial(slaplan.federation.generate, size=70, ticks=126),
    },
}


def measure_cpu_time(function: Callable[[], OutputT], repeats: int) -> tuple[float, OutputT]:
    """Return the least CPU seconds of `repeats` calls, and the result of the last call."""
    min_seconds = math.inf
    for _ in range(repeats):
        result = None
        gc.collect()
        start_time = time.process_time()
        result = function()
        min_seconds = min(min_seconds, time.process_time() - start_time)
    return min_seconds, result


def hand_over_model(model: pyo.ConcreteModel) -> LinearModel:
    model.slaplan.find_changed_constraints()
    linear = pickle.loads(pickle.dumps(compile_model(model).linear))
    create_highs_instance(scale_objective(scale_rows(linear), math.inf).model, {})
    return linear


def prepare_plain_builder(linear: LinearModel) -> Callable[[], pyo.ConcreteModel]:
    """Return a function that builds `linear` as Pyomo's documentation would."""
    entries = list(zip(linear.value.tolist(), linear.column.tolist(), strict=True))
    rows = [entries[start:end] for start, end in zip(linear.row_start[:-1], linear.row_start[1:], strict=True)]
    row_bounds = list(zip(linear.row_lower.tolist(), linear.row_upper.tolist(), strict=True))
    bounds = list(zip(linear.lower.tolist(), linear.upper.tolist(), strict=True))
    domains = [pyo.Integers if is_integer else pyo.Reals for is_integer in linear.integer]
    costs = [(cost, column) for column, cost in enumerate(linear.cost.tolist()) if cost]

    def build_row(model: pyo.ConcreteModel, row: int) -> object:
        body = sum(value * model.x[column] for value, column in rows[row])
        lower, upper = row_bounds[row]
        if lower == upper:
            return body == lower
        if lower == -math.inf:
            return body <= upper
        return body >= lower if upper == math.inf else (lower, body, upper)

    def build_plain_model() -> pyo.ConcreteModel:
        model = pyo.ConcreteModel()
        model.x = pyo.Var(range(len(bounds)), domain=lambda _, j: domains[j], bounds=lambda _, j: bounds[j])
        model.rows = pyo.Constraint(range(len(rows)), rule=build_row)
        model.cost = pyo.Objective(expr=sum(cost * model.x[column] for cost, column in costs) + linear.offset)
        return model

    return build_plain_model


def measure_problem(problem: Problem, repeats: int) -> list[object]:
    build_seconds, model = measure_cpu_time(partial(slaplan.build_model, problem), repeats)
    transfer_seconds, linear = measure_cpu_time(partial(hand_over_model, model), repeats)
    del model
    plain_build_seconds, plain_model = measure_cpu_time(prepare_plain_builder(linear), repeats)
    plain_transfer_seconds, _ = measure_cpu_time(lambda: Highs().set_instance(plain_model), repeats)
    seconds = [build_seconds, transfer_seconds, plain_build_seconds, plain_transfer_seconds]
    speedup = (plain_build_seconds + plain_transfer_seconds) / (build_seconds + transfer_seconds)
    sizes = [f"{len(linear.cost):,}", f"{len(linear.row_lower):,}"]
    return [problem.kind, *sizes, *(f"{value:.2f}" for value in seconds), f"{speedup:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--variables", type=int, nargs="+", choices=[10_000, 200_000], default=[10_000, 200_000])
    parser.add_argument("--problems", nargs="+", choices=list(PROBLEMS), default=list(PROBLEMS))
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    rows = []
    for kind in arguments.problems:
        hand_over_model(slaplan.build_model(PROBLEMS[kind][10_000]()))  # imports are not timed
        rows += [measure_problem(PROBLEMS[kind][size](), arguments.repeats) for size in arguments.variables]
    headers = ["model", "variables", "constraints", "build", "hand-over", "plain build", "plain hand-over", "speed-up"]
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
