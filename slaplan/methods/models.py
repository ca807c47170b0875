"""Solving a problem's Pyomo model for the least cost, with each plan and bound reported to a run."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from slaplan.core.errors import Fault, InputError, UnsupportedProblemError
from slaplan.core.problem import OPTIMALITY_GAP, Plan, compute_gap
from slaplan.methods.run import Run

if TYPE_CHECKING:
    from slaplan.formulations.pyomo_bridge import CompiledModel, Formulation
    from slaplan.formulations.solver import SolverResult

SOLVER_INFEASIBLE_CAUSE = "the solver proved that no plan satisfies all the rules and constraints together"


def solve_formulation(formulation: Formulation, run: Run, **solver_options: object) -> bool:
    """Solve from the run's best plan, report each plan and bound, and return whether the model's optimum was found.

    `formulation.decode` may return None for a solution that represents no plan.
    """
    from slaplan.formulations.pyomo_bridge import compile_model
    from slaplan.formulations.solver import solve_linear
    from slaplan.formulations.solver.solving import STRICT_HIGHS_OPTIONS

    if (arrays := compile_model(formulation.model)) is None:
        report_infeasibility(formulation, run)
        return False
    start = None
    if run.plan is not None and formulation.encode:
        with suppress(InputError):  # the model cannot represent that plan
            formulation.encode(run.plan)
            start = arrays.get_values()

    def report_outcome(outcome: SolverResult) -> None:
        if outcome.values is not None:
            arrays.load_values(outcome.values)
            if (plan := formulation.decode()) is not None:
                run.offer(plan)
        if outcome.bound is not None:
            run.prove(min(outcome.bound, formulation.excluded_bound))

    for options in (solver_options, solver_options | STRICT_HIGHS_OPTIONS):
        cutoff = math.inf if run.cost is None else run.cost
        outcome = solve_linear(arrays.linear, run.budget, start, report_outcome, options, cutoff)
        # The solver's tolerances can admit a solution that the evaluator rejects, or prices above the bound.
        remaining_gap = compute_gap(run.cost, outcome.bound)
        is_confirmed = remaining_gap is not None and remaining_gap <= OPTIMALITY_GAP
        is_exact_highs = run.budget.solver == "highs" and not (run.budget.gap or run.budget.solver_options)
        if is_confirmed or outcome.status != "optimal" or not is_exact_highs or formulation.exclude_plan:
            break
    if outcome.status == "infeasible":
        report_infeasibility(formulation, run)
    else:
        report_solver_failure(arrays, outcome, run)
    return outcome.status == "optimal"


def report_solver_failure(arrays: CompiledModel, outcome: SolverResult, run: Run) -> None:
    """Add a note if the solver could not resolve a constraint, or raise an error if that leaves the run no plan."""
    if outcome.failed_row is not None:
        name = arrays.constraints[outcome.failed_row].name
        message = f"The coefficients of the constraint {name} span more orders of magnitude than the solver resolves."
        remedy = "Reduce its largest coefficients, such as a big-M, to the smallest values that are valid."
        if outcome.status == "unrepresentable" and run.plan is None:
            raise UnsupportedProblemError(Fault(message, key=name, remedy=remedy))
        run.add_note(f"{message} The solver therefore gave no proof.")


def report_infeasibility(formulation: Formulation, run: Run) -> None:
    """Report that the model has no solution, apart from plans that the run has evaluated and cuts have excluded."""
    if formulation.exclude_plan and run.cost is not None:
        run.prove(min(run.cost, formulation.excluded_bound))
    elif formulation.excluded_bound == math.inf:
        run.report_infeasible(SOLVER_INFEASIBLE_CAUSE)
    else:
        run.prove(formulation.excluded_bound)
        run.add_note(
            f"No plan that costs less than {formulation.excluded_bound:,.6g} satisfies the constraints, "
            "and the model does not contain the plans that cost more."
        )


def solve_with_cuts(formulation: Formulation, exclude_plan: Callable[[Plan], bool], run: Run) -> None:
    """Exclude each optimal solution that the evaluator does not confirm, and solve again. The cuts are temporary."""
    from pyomo.core import Var

    model = formulation.model
    original_cuts = set(model.cuts)
    best_plan = None
    best_values = []
    try:
        while True:
            is_optimal = solve_formulation(formulation, run, **formulation.highs_options)
            if run.plan is not best_plan:
                best_plan = run.plan
                best_values = [(variable, variable.value) for variable in model.component_data_objects(Var)]
            gap = compute_gap(run.cost, run.bound)
            is_within_gap = gap is not None and gap <= (run.budget.gap or OPTIMALITY_GAP)
            if not is_optimal or is_within_gap or run.bound == formulation.excluded_bound:
                break
            if (plan := formulation.decode()) is None:
                break
            if not exclude_plan(plan):
                report_infeasibility(formulation, run)
                break
    finally:
        for index in set(model.cuts) - original_cuts:
            del model.cuts[index]
        for variable, value in best_values:
            variable.set_value(value, skip_validation=True)
