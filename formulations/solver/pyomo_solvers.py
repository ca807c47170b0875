"""The back end for every solver that Pyomo has an interface to.

Pyomo has three generations of interfaces. Its `SolverFactory` gives all of them the call of the oldest one, but an
object that a user creates directly has only the call of its own generation.
"""

import math
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
from pyomo.common.config import ConfigDict
from pyomo.common.log import LoggingIntercept
from pyomo.contrib.appsi import base as appsi
from pyomo.contrib.solver.common.base import LegacySolverWrapper, SolverBase
from pyomo.contrib.solver.common.results import legacy_termination_condition_map
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.opt import OptSolver, SolverStatus, TerminationCondition
from pyomo.solvers.plugins.solvers.persistent_solver import PersistentSolver

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget, PyomoSolver
from slaplan.core.errors import Fault, InputError
from slaplan.formulations.solver.linear import LinearModel, SolverResult
from slaplan.formulations.solver.pyomo_factory import create_solver, find_family

# The share of the time limit after which a claim of optimality or infeasibility may be a misreported timeout.
TIMEOUT_SHARE = 0.95
MIN_TIME_LIMIT_SECONDS = 0.01
TRANSFER_TIME_RATIO = 3  # Pyomo's transfer to a solver takes about this many times as long as building the model
LOGGED_BOUND_ERROR = 1e-5  # relative; CBC's interface reads the bound from a log with six significant digits
INFINITE_BOUND = 1e19  # solvers report a missing bound as 1e20 or more

_TIME_OPTIONS = ("sec", "seconds", "tmlim", "timelimit", "time_limit", "limits/time")
_FAILURE_CONDITIONS = (
    TerminationCondition.error,
    TerminationCondition.other,
    TerminationCondition.solverFailure,
    TerminationCondition.licensingProblems,
)


@dataclass(frozen=True)
class _Request:
    """The settings of one call of a solver."""

    time_limit: float | None
    gap: float
    threads: int
    has_start: bool
    options: Mapping[str, object]


@dataclass(frozen=True)
class _Response:
    """What a solver reports. A solution is loaded into the model's variables."""

    condition: TerminationCondition
    has_solution: bool
    bound: float | None


def solve_with_pyomo(model: LinearModel, budget: Budget, start: Floats | None, gap: float) -> SolverResult:
    """Solve `model` on the budget's solver from the optional solution `start`, to the relative `gap`."""
    is_empty_row = np.diff(model.row_start) == 0
    if (model.row_lower[is_empty_row] > 0).any() or (model.row_upper[is_empty_row] < 0).any():
        return SolverResult("infeasible")
    if is_empty_row.all() and not model.cost.any():  # Pyomo would pass no variable, and return no solution
        return SolverResult("optimal", np.zeros(len(model.cost)).clip(model.lower, model.upper), bound=0.0)
    solver = budget.solver_object or create_solver(budget.solver)
    if "highs" in budget.solver:
        import highspy

        highspy.Highs.resetGlobalScheduler(True)  # the thread pool is global, and keeps its first size
    build_start_time = time.monotonic()
    pyomo_model = _build_pyomo_model(model, start)
    start_time = time.monotonic()
    seconds = max(budget.remaining - TRANSFER_TIME_RATIO * (start_time - build_start_time), MIN_TIME_LIMIT_SECONDS)
    time_limit = seconds if math.isfinite(seconds) else None
    has_start = start is not None and bool(model.integer.any())
    request = _Request(time_limit, gap, budget.threads, has_start, budget.solver_options)
    try:
        with LoggingIntercept(module="pyomo"):  # Pyomo logs to standard output
            response = _call_solver(solver, budget.solver, pyomo_model, request)
    except MemoryError:
        raise
    except Exception as error:  # each solver has its own exception classes, for options and licences among others
        if isinstance(error, subprocess.TimeoutExpired) or budget.expired:
            return SolverResult()
        message = f"The solver {budget.solver} failed with {type(error).__name__}: {str(error).strip().rstrip('.')}."
        remedy = "Check its options and its licence, or use the solver highs."
        raise InputError(Fault(message, key="solver", remedy=remedy)) from None
    values = None
    if response.has_solution:  # a variable that is in no row and has no cost keeps its initial value
        values = np.array([variable.value or 0.0 for variable in pyomo_model.x.values()], dtype=float)
    option_limits = [float(str(value)) for key, value in request.options.items() if key.lower() in _TIME_OPTIONS]
    is_timed_out = time.monotonic() - start_time >= TIMEOUT_SHARE * min([seconds, *option_limits])
    if values is None and not is_timed_out and response.condition in _FAILURE_CONDITIONS:
        message = (
            f"The solver {budget.solver} ended without a solution, with the condition {response.condition.value!r}."
        )
        remedy = "Check its options, and that the objective is bounded, or use the solver highs."
        raise InputError(Fault(message, key="solver", remedy=remedy))
    return _convert_response(model, response, values, is_timed_out, "cbc" in budget.solver)


def _convert_response(
    model: LinearModel, response: _Response, values: Floats | None, is_timed_out: bool, has_logged_bound: bool
) -> SolverResult:
    """Return the claims of `response` that are proofs. CBC, for one, reports a timeout in presolve as infeasible."""
    condition = response.condition
    if condition == TerminationCondition.infeasible:
        return SolverResult("stopped" if is_timed_out else "infeasible")
    if condition in (TerminationCondition.unbounded, TerminationCondition.infeasibleOrUnbounded):
        return SolverResult("stopped" if is_timed_out else "unbounded")
    objective = math.inf if values is None else float(model.cost @ values)
    is_optimal = condition == TerminationCondition.optimal and values is not None
    if not model.integer.any():
        return SolverResult("optimal", values, bound=objective) if is_optimal else SolverResult(values=values)
    bound = response.bound
    if bound is None or not abs(bound) < INFINITE_BOUND or condition == TerminationCondition.error:
        return SolverResult(values=values)
    is_closed = bound >= objective or math.isclose(bound, objective, rel_tol=1e-7, abs_tol=1e-7)
    if has_logged_bound and is_closed and (is_timed_out or not is_optimal):
        return SolverResult(values=values)  # without a bound in the log, the interface repeats the objective
    if has_logged_bound and not is_closed:
        bound -= LOGGED_BOUND_ERROR * abs(bound)
    return SolverResult("optimal" if is_optimal else "stopped", values, bound=min(bound, objective))


def _build_pyomo_model(model: LinearModel, start: Floats | None) -> pyo.ConcreteModel:
    """Return `model` with the variables `x[column]`, whose values are `start`."""
    pyomo_model = pyo.ConcreteModel()
    pyomo_model.x = pyo.Var(range(len(model.cost)))
    variables = list(pyomo_model.x.values())
    initial_values = (np.zeros(len(variables)) if start is None else start).clip(model.lower, model.upper)
    columns = (model.lower.tolist(), model.upper.tolist(), model.integer.tolist(), initial_values.tolist())
    for variable, lower, upper, is_integer, value in zip(variables, *columns, strict=True):
        variable.domain = pyo.Integers if is_integer else pyo.Reals
        variable.bounds = (lower, upper)
        variable.set_value(value, skip_validation=True)
    entries = zip(model.value.tolist(), model.column.tolist(), strict=True)
    terms = [MonomialTermExpression((value, variables[column])) for value, column in entries]
    pyomo_model.rows = pyo.ConstraintList()
    row_start = model.row_start.tolist()
    for row, (lower, upper) in enumerate(zip(model.row_lower.tolist(), model.row_upper.tolist(), strict=True)):
        if row_start[row] < row_start[row + 1] and (math.isfinite(lower) or math.isfinite(upper)):
            body = LinearExpression(terms[row_start[row] : row_start[row + 1]])
            bounds = [bound if math.isfinite(bound) else None for bound in (lower, upper)]
            pyomo_model.rows.add(body == lower if lower == upper else (bounds[0], body, bounds[1]))
    costs = [MonomialTermExpression(term) for term in zip(model.cost.tolist(), variables, strict=True) if term[0]]
    pyomo_model.objective = pyo.Objective(expr=LinearExpression(costs))
    return pyomo_model


def _call_solver(solver: PyomoSolver, name: str, model: pyo.ConcreteModel, request: _Request) -> _Response:
    """Call `solver` through the interface of its generation."""
    if not isinstance(solver, SolverBase | appsi.Solver):
        return _call_legacy_solver(solver, model, _build_legacy_keywords(solver, name, request))
    with _override_config(solver.config, request) as time_limit:
        if isinstance(solver, LegacySolverWrapper):
            return _call_legacy_solver(solver, model, {})
        if isinstance(solver, appsi.LegacySolverInterface):
            keywords = {"timelimit": time_limit, "warmstart": request.has_start and solver.warm_start_capable()}
            return _call_legacy_solver(solver, model, keywords | {"options": solver.options | dict(request.options)})
        if isinstance(solver, SolverBase):
            results = solver.solve(model)
            condition = legacy_termination_condition_map[results.termination_condition]
            response = _Response(condition, results.incumbent_objective is not None, results.objective_bound)
        elif request.options:
            raise ValueError("solver_options cannot be passed to an APPSI object; set them on the object")
        else:
            results = solver.solve(model)
            condition = appsi.legacy_termination_condition_map[results.termination_condition]
            response = _Response(condition, results.best_feasible_objective is not None, results.best_objective_bound)
        if response.has_solution:
            results.solution_loader.load_vars()
        return response


@contextmanager
def _override_config(config: ConfigDict, request: _Request) -> Iterator[float | None]:
    """Apply `request` to a solver's `config` within the block, and yield the time limit. The user's settings win."""
    time_limit = min((limit for limit in (config.time_limit, request.time_limit) if limit is not None), default=None)
    defaults = {"rel_gap": request.gap, "mip_gap": request.gap, "abs_gap": 0.0, "threads": request.threads}
    settings: dict[str, object] = {
        key: value for key, value in defaults.items() if key in config and config[key] is None
    }
    settings |= {
        "time_limit": time_limit,
        "warmstart": request.has_start,
        "warmstart_discrete_vars": request.has_start,
        "load_solution": False,
        "load_solutions": False,
        "raise_exception_on_nonoptimal_result": False,
    }
    if "solver_options" in config:
        settings["solver_options"] = config.solver_options.value() | dict(request.options)
    previous_settings = {key: value for key, value in config.value().items() if key in settings}
    try:
        for key in previous_settings:
            config[key] = settings[key]
        yield time_limit
    finally:
        for option in request.options if "solver_options" in config else ():
            if option in config.solver_options:  # an assignment to the dictionary would keep its other keys
                del config.solver_options[option]
        for key, value in previous_settings.items():
            config[key] = value


def _build_legacy_keywords(solver: PyomoSolver, name: str, request: _Request) -> dict[str, object]:
    """Return the keywords of `solve` for an interface of the oldest generation, which has no common gap setting."""
    keywords: dict[str, object] = {}
    if request.time_limit is not None:
        keywords["timelimit"] = math.ceil(request.time_limit) if "glpk" in name else request.time_limit
    options = dict(request.options)
    if isinstance(solver, OptSolver):
        if family := find_family(name):
            given_options = {str(key).lower() for key in (*solver.options, *options)}
            defaults = {
                family.gap_option: request.gap,
                family.threads_option: request.threads,
                family.time_option: request.time_limit,
            }
            options = {
                key: value for key, value in defaults.items() if key and value and key.lower() not in given_options
            } | options
        if request.has_start and solver.warm_start_capable():
            keywords["warmstart"] = True
    return keywords | {"options": options}


def _call_legacy_solver(solver: PyomoSolver, model: pyo.ConcreteModel, keywords: Mapping[str, object]) -> _Response:
    if isinstance(solver, PersistentSolver):
        solver.set_instance(model)
    results = solver.solve(model, load_solutions=False, **keywords)
    condition = results.solver.termination_condition
    has_solution = len(results.solution) > 0 and len(results.solution(0).variable) > 0
    if has_solution:
        results.solver.status = SolverStatus.ok  # Pyomo refuses to load the solution of a solve that hit a limit
        model.solutions.load_from(results, default_variable_value=0.0 if isinstance(solver, OptSolver) else None)
    bound = results.problem.lower_bound
    return _Response(condition, has_solution, bound if isinstance(bound, int | float) else None)
