"""The method `milp`, and the choice between the compact model and the network model."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.formulations.scaling import periods
from slaplan.formulations.scaling.network import Network
from slaplan.methods.models import solve_formulation
from slaplan.methods.run import Run
from slaplan.methods.scaling.search import limit_time, search_corridors
from slaplan.problems.scaling import Scaling
from slaplan.problems.scaling.horizon import MAX_STATES, Horizon, is_within_size_limit
from slaplan.problems.scaling.overlap import compute_range_minima
from slaplan.problems.scaling.plan import Plan

if TYPE_CHECKING:
    from slaplan.formulations.pyomo_bridge import Formulation

MAX_VARIABLES = 1_000_000
MAX_COEFFICIENTS = 20_000_000
COEFFICIENTS_PER_ARC = 4
VARIABLES_PER_SECOND = 10_000  # a larger compact model does not get as far as its linear relaxation
MIN_COUNTS_FOR_START = 30  # steps × types; a solver needs no help with fewer
INTEGRALITY_TOLERANCE = 1e-6
CORRIDOR_TIME_SHARE = 0.7
SIZE_REMEDY = "Choose a part of the workload with `until`, lengthen step_seconds, or solve with the method auto."


def get_compact_objection(problem: Scaling) -> str | None:
    """Return why the compact model is too large to build, or None."""
    variable_count, coefficient_count = periods.estimate_size(problem)
    if variable_count > MAX_VARIABLES:
        return f"has about {variable_count:,} variables, and the limit is {MAX_VARIABLES:,}"
    if coefficient_count > MAX_COEFFICIENTS:
        return f"has about {coefficient_count:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}"
    return None


def get_network_objection(problem: Scaling) -> str | None:
    """Return why the network model is too large to build, or None."""
    limit = f"and the limit is {MAX_VARIABLES:,}"
    cluster = problem.cluster
    configuration_count = cluster.combination_count if cluster.configurations is None else len(cluster.configurations)
    if problem.steps * configuration_count > MAX_VARIABLES:
        return f"has about {problem.steps * configuration_count:,} states, each with several variables, {limit}"
    if (graph := problem.graph) is None or not is_within_size_limit(graph, problem.steps, MAX_STATES):
        return f"has too many changes between its {configuration_count:,} configurations to list them"
    variable_count = problem.steps * int((graph.target < len(graph)).sum())
    return f"has about {variable_count:,} variables, {limit}" if variable_count > MAX_VARIABLES else None


def estimate_coefficient_count(problem: Scaling) -> float:
    """Return the approximate number of coefficients of the model from `build_formulation`, or infinity."""
    if get_objection(problem):
        return math.inf
    if periods.is_compact(problem):
        return periods.estimate_size(problem)[1]
    assert problem.graph is not None
    return COEFFICIENTS_PER_ARC * problem.steps * int((problem.graph.target < len(problem.graph)).sum())


def get_objection(problem: Scaling) -> str | None:
    """Return why `milp` cannot solve `problem`, or None."""
    objection = get_compact_objection(problem) if periods.is_compact(problem) else get_network_objection(problem)
    return objection and f"the complete MILP {objection}. {SIZE_REMEDY}"


def should_solve_compact(problem: Scaling, budget: Budget) -> bool:
    """Return whether the compact model applies, and is small enough to help within `budget`."""
    if not periods.is_compact(problem) or budget.solver == "cpsat" or get_compact_objection(problem):
        return False
    return periods.estimate_size(problem)[0] <= VARIABLES_PER_SECOND * budget.remaining


def build_formulation(problem: Scaling, budget: Budget | None = None, is_general: bool = True) -> "Formulation":
    """Build the compact model where it applies, and otherwise the network model. Raises `InputError` if too large."""
    budget = budget or Budget()
    if not periods.is_compact(problem):
        return build_network_formulation(problem, budget, is_general)
    _check_size(get_compact_objection(problem))
    from slaplan.formulations.scaling import compact

    formulation = compact.build_formulation(problem, budget, is_general)
    if problem.steps * len(problem.cluster.names) < MIN_COUNTS_FOR_START:
        return formulation
    return replace(formulation, find_start=partial(_find_start, problem, formulation))


def _find_start(problem: Scaling, formulation: "Formulation", budget: Budget) -> Plan | None:
    run = Run(problem, budget, "rounding")
    round_relaxation(problem, formulation, run)
    return run.plan


def build_network_formulation(problem: Scaling, budget: Budget, is_general: bool = False) -> "Formulation":
    """Build the network model over all reachable arcs. Raises `InputError` if it is too large."""
    _check_size(get_network_objection(problem))
    from slaplan.formulations.scaling import milp

    assert problem.graph is not None
    network = Network.from_horizon(Horizon.from_problem(problem, problem.graph), budget, max_arcs=MAX_VARIABLES)
    return milp.build_formulation(problem, network, budget, is_general)


def _check_size(objection: str | None) -> None:
    if objection:
        raise InputError(Fault(f"The complete MILP {objection}.", remedy=SIZE_REMEDY))


def solve_milp(problem: Scaling, run: Run[Plan]) -> None:
    """Solve the complete MILP. CP-SAT gets the network model, because the compact one has continuous variables."""
    run.offer(Plan.from_changes(problem))
    if run.budget.solver == "cpsat":
        formulation = build_network_formulation(problem, run.budget)
    else:
        formulation = build_formulation(problem, run.budget, is_general=False)
    if formulation.find_start:
        with run.stage("rounding"):
            round_relaxation(problem, formulation, run)
        with run.stage("corridor"), limit_time(run, CORRIDOR_TIME_SHARE):
            search_corridors(problem, run)
    if not run.is_solved:
        solve_formulation(formulation, run, **formulation.highs_options)


def round_relaxation(problem: Scaling, formulation: "Formulation", run: Run[Plan]) -> None:
    """Report the bound of the compact model's linear relaxation, and offer its counts rounded up as plans."""
    from slaplan.formulations.pyomo_bridge import compile_model
    from slaplan.formulations.solver import solve_linear

    if (arrays := compile_model(formulation.model)) is None:
        return
    outcome = solve_linear(replace(arrays.linear, integer=np.zeros_like(arrays.linear.integer)), run.budget)
    if outcome.status != "optimal" or outcome.values is None:
        return
    arrays.load_values(outcome.values)
    counts = np.array([variable.value or 0.0 for variable in formulation.model.vms.values()])
    rounded = np.ceil(counts - INTEGRALITY_TOLERANCE).astype(np.int64).reshape(problem.steps, -1)
    steps = np.arange(problem.steps)
    # The relaxation starts fractions of several changes at once, so a plan may have to anticipate them.
    change_steps = int(problem.cluster.max_change_steps)
    for lookahead in sorted({0, change_steps, 2 * change_steps}):
        targets = -compute_range_minima(-rounded, steps, np.minimum(steps + lookahead, problem.steps - 1))
        run.offer(Plan.from_targets(problem, targets))
    run.prove(outcome.bound)
