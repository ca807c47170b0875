"""What the master problems share: a variable for each future's cost, and the objective over them."""

import math
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.solver import ModelBuilder, SolverResult, solve_in_process, solve_linear
from slaplan.problems.two_stage.objective import Objective

MAX_IN_PROCESS_ENTRIES = 50_000  # A smaller model is solved faster than a helper process starts.
MAX_NODES = 300
BOUND_MARGIN = 1e-9  # relative; a future's bound must not exclude a plan that meets it exactly


def add_future_costs(builder: ModelBuilder, objective: Objective, min_costs: Floats | float = 0.0) -> Ints:
    """Add the objective, and return the (futures,) columns of the costs."""
    if not objective.is_worst:
        return builder.add_columns(objective.weights, lower=min_costs, integer=False)
    costs = builder.add_columns(np.zeros(len(objective)), lower=min_costs, integer=False)
    rows = builder.add_rows(lower=np.zeros(len(objective)))
    builder.add_coefficients(rows, builder.add_columns(1.0, integer=False))
    builder.add_coefficients(rows, costs, -1.0)
    return costs


def solve_master(
    builder: ModelBuilder, budget: Budget, cutoff: float = math.inf, gap: float | None = None
) -> SolverResult:
    """Solve the model on HiGHS. `cutoff` is the cost of a known decision, and the solver stops at `gap`."""
    model = builder.build()
    budget = replace(budget.select_highs(), gap=gap)
    options = {"mip_max_nodes": MAX_NODES}
    if len(model.value) <= MAX_IN_PROCESS_ENTRIES:
        return solve_in_process(model, budget, highs_options=options, cutoff=cutoff)
    return solve_linear(model, budget, highs_options=options, cutoff=cutoff)
