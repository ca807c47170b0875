"""The CP-SAT back end, through OR-Tools' MathOpt, which scales real coefficients to integers."""

import math
from collections.abc import Callable
from datetime import timedelta

import numpy as np
from ortools.math_opt import model_pb2
from ortools.math_opt.python import mathopt

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, UnsupportedProblemError
from slaplan.formulations.solver.linear import LinearModel, SolverResult

MAX_VARIABLE_BOUND = 1e12


def solve_with_cpsat(
    model: LinearModel, budget: Budget, start: Floats | None, report: Callable[[SolverResult], bool]
) -> SolverResult:
    """Solve `model` from the optional solution `start`. `report` receives each solution, and returns True to stop."""
    if not model.integer.all():  # CP-SAT would silently make them integer, and report a wrong optimum
        raise UnsupportedProblemError(
            Fault(
                "This model has continuous variables, which CP-SAT cannot solve.",
                key="solver",
                remedy="Use the solver highs.",
            )
        )
    mathopt_model = mathopt.Model.from_model_proto(_build_proto(model))
    variables = list(mathopt_model.variables())
    parameters = mathopt.SolveParameters(
        time_limit=timedelta(seconds=budget.remaining) if math.isfinite(budget.deadline) else None,
        threads=budget.threads,
        random_seed=budget.seed % 2**31,
        relative_gap_tolerance=0.0,  # with a positive gap, the reported bound can exceed the optimum by that gap
        absolute_gap_tolerance=0.0,
    )
    parameters.cp_sat.mip_max_bound = MAX_VARIABLE_BOUND  # by default, variables are silently cut off at 1e7
    hints = [] if start is None else [mathopt.SolutionHint(dict(zip(variables, start.tolist(), strict=True)))]

    def report_solution(data: mathopt.CallbackData) -> mathopt.CallbackResult:
        values = np.array([data.solution[variable] for variable in variables])
        return mathopt.CallbackResult(terminate=report(SolverResult(values=values)))

    result = mathopt.solve(
        mathopt_model,
        mathopt.SolverType.CP_SAT,
        params=parameters,
        model_params=mathopt.ModelSolveParameters(solution_hints=hints),
        callback_reg=mathopt.CallbackRegistration(events={mathopt.Event.MIP_SOLUTION}),
        cb=report_solution,
    )
    reason = result.termination.reason
    if reason == mathopt.TerminationReason.INFEASIBLE:
        return SolverResult("infeasible")
    if reason in (mathopt.TerminationReason.UNBOUNDED, mathopt.TerminationReason.INFEASIBLE_OR_UNBOUNDED):
        return SolverResult("unbounded")
    if not result.has_primal_feasible_solution():
        return SolverResult()
    values = np.array(result.variable_values(variables))
    improving_bound = np.where(model.cost > 0, model.lower, model.upper)
    if ((model.cost != 0) & np.isinf(improving_bound) & (np.abs(values) >= MAX_VARIABLE_BOUND)).any():
        return SolverResult("unbounded")  # only CP-SAT's own limit on variables stops the objective
    return SolverResult(
        "optimal" if reason == mathopt.TerminationReason.OPTIMAL else "stopped",
        values,
        bound=result.termination.objective_bounds.dual_bound,
    )


def _build_proto(model: LinearModel) -> model_pb2.ModelProto:
    columns = range(len(model.cost))
    rows = range(len(model.row_lower))
    cost_columns = np.flatnonzero(model.cost)
    return model_pb2.ModelProto(
        variables={
            "ids": columns,
            "lower_bounds": model.lower.tolist(),
            "upper_bounds": model.upper.tolist(),
            "integers": model.integer.tolist(),
        },
        objective={"linear_coefficients": {"ids": cost_columns.tolist(), "values": model.cost[cost_columns].tolist()}},
        linear_constraints={
            "ids": rows,
            "lower_bounds": model.row_lower.tolist(),
            "upper_bounds": model.row_upper.tolist(),
        },
        linear_constraint_matrix={
            "row_ids": np.repeat(rows, np.diff(model.row_start)).astype(int).tolist(),
            "column_ids": model.column.tolist(),
            "coefficients": model.value.tolist(),
        },
    )
