"""The functions `solve`, `evaluate` and `check`, which serve every problem."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from typing import Annotated

from pydantic import Field

from slaplan.core.budget import Budget, PyomoSolver, Solver, TimeLimitExceeded, count_available_cores
from slaplan.core.errors import Fault, HeuristicFailedError, InputError
from slaplan.core.problem import Evaluation, PlanT, Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.processes import ProcessDiedError
from slaplan.core.result import Result, StopReason
from slaplan.core.settings import Count, SettingsModel, validate_settings
from slaplan.core.types import SettingValues
from slaplan.io.plan_input import PlanSource, coerce_plan
from slaplan.methods.model_plans import read_plan_source
from slaplan.methods.option_groups import build_keyword_arguments
from slaplan.methods.registry import (
    DEFAULT_TIME_LIMIT,
    Method,
    MethodLike,
    get_method_name,
    get_methods,
    resolve_method,
)
from slaplan.methods.run import Run
from slaplan.methods.solver_selection import select_solver

INITIAL_PLAN_STAGE = "initial plan"
_logger = logging.getLogger(__name__)


class SolveLimits(SettingsModel):
    """The parameters of `solve` that make up a run's budget."""

    time_limit: Annotated[float, Field(gt=0, allow_inf_nan=True)] | None
    iterations: Count | None
    threads: Annotated[int, Field(ge=1)] | None
    seed: Count
    solver: str

    def create_budget(
        self,
        method: Method,
        start_time: float,
        solver: Solver | None = None,
        solver_options: Mapping[str, object] | None = None,
    ) -> Budget:
        """Return the budget of a run of `method` that starts at `start_time`, a value of `time.monotonic()`.

        `solver` replaces the field of that name, which cannot hold a solver object.
        """
        is_self_terminating = not method.anytime or self.iterations is not None
        seconds = self.time_limit or (math.inf if is_self_terminating else DEFAULT_TIME_LIMIT)
        threads = self.threads or count_available_cores()
        budget = Budget(start_time + seconds, self.iterations, threads, self.seed)
        return select_solver(budget, solver or self.solver, solver_options or {})


def solve(
    problem: Problem[PlanT],
    method: MethodLike = "auto",
    *,
    time_limit: float | None = None,
    iterations: int | None = None,
    threads: int | None = None,
    seed: int = 0,
    solver: Solver = "highs",
    solver_options: Mapping[str, object] | None = None,
    progress: Callable[[Run[PlanT]], None] | None = None,
    initial_plan: PlanSource | None = None,
    **options: object,
) -> Result[PlanT]:
    """Run a method, and return its best plan with the evaluator's cost and the best lower bound.

    At the time limit or on Ctrl-C, the result holds the best plan so far. Stages and improvements are logged at the
    level INFO under the logger "slaplan".

    Parameters
    ----------
    problem : Problem
        The problem, for example from `load`.
    method : str, Method or callable
        A method's name, optionally with options as in `"reserve:share=0.2"`; `"FILE.py:NAME"`; a `Method`; a function
        from a problem to a plan; or a policy from `online`.
    time_limit : float, optional
        The limit in seconds. Anytime methods get 10 seconds unless this or `iterations` is given.
    iterations : int, optional
        The iteration limit of a search, which makes its result reproducible.
    threads : int, optional
        The number of threads or processes. The default is the number of available cores.
    seed : int
        The seed of the method's random numbers.
    solver : str or Pyomo solver
        The MILP solver: "highs", "cpsat", a name for Pyomo's `SolverFactory` such as "scip", "cbc", "glpk", "gurobi"
        or "cplex", or a solver object. A name may have options, as in `"scip:limits/gap=0.01"`.
    solver_options : dict, optional
        Options of that solver, by the solver's own names.
    progress : callable, optional
        Called with the `Run` at the start and at each better plan or bound.
    initial_plan : Plan, str, Path or dict, optional
        A valid plan to start from: a plan, a directory of its tables, or a dict of them as DataFrames. The result
        costs no more than this plan. Only methods that improve plans accept one.
    **options
        The method's options.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the method, an option, a limit or `initial_plan` is invalid, or the method does not support the problem.
    """
    start_time = time.monotonic()
    limit_values = {
        "time_limit": time_limit,
        "iterations": iterations,
        "threads": threads,
        "seed": seed,
        "solver": type(solver).__name__ if isinstance(solver, PyomoSolver) else solver,
    }
    limits = validate_settings(SolveLimits, limit_values, "solve")
    definition, resolved_options = resolve_method(problem, method, options)
    name = get_method_name(method)
    budget = limits.create_budget(definition, start_time, solver, solver_options)
    run = Run(problem, budget, name, progress, start_time, log_level=logging.INFO)
    if initial_plan is not None:
        run.initial_plan = _read_initial_plan(problem, definition, initial_plan)
    stop_reason = _run_method(definition, problem, run, resolved_options)
    if run.best is None and run.rejected and not (definition.is_user_defined or definition.is_replay):
        run.add_note(f"{name} found no valid plan: in its last one, {run.rejected[1].faults[0]}.")
    if run.initial_plan is not None and run.plan is run.initial_plan:
        run.add_note(f"{name} found no plan that costs less than the initial plan.")
    plan, evaluation = _select_reported_plan(definition, run)
    if evaluation is not None and evaluation.valid:
        for warning in load_spec(problem.kind).list_warnings(problem, evaluation):
            run.add_note(warning)
    result = Result(
        problem,
        name,
        plan=plan,
        evaluation=evaluation,
        bound=None if run.infeasibility_causes else run.bound,
        infeasibility_causes=run.infeasibility_causes,
        seconds=time.monotonic() - start_time,
        options=resolved_options,
        seed=limits.seed,
        notes=(*problem.notes, *run.notes),
        interrupted=stop_reason == "interrupted",
        history=tuple(run.history),
        cut_off=run.cut_off,
        sees_future=definition.sees_future(problem, resolved_options),
        stop_reason=stop_reason,
        method_seconds=run.method_seconds,
    )
    _logger.info("%s at %.2f s: status %s, stop reason %s", name, result.seconds, result.status, stop_reason)
    return result


def _read_initial_plan(problem: Problem[PlanT], method: Method, source: PlanSource) -> PlanT:
    """Return `source` as a valid plan of `problem`, or raise `InputError`."""
    if not method.accepts_initial_plan:
        names = ", ".join(name for name, other in get_methods(problem).items() if other.accepts_initial_plan)
        remedy = f"Leave it out, or use one of: {names}."
        if method.is_user_defined and not method.online:
            remedy += " Your own function needs a parameter initial_plan, and a Method accepts_initial_plan=True."
        message = f"The method {method.name} cannot start from an initial plan."
        raise InputError(Fault(message, key="initial_plan", remedy=remedy))
    # A plan object may belong to a variant of the problem, whose rows and types have other indices.
    plan = coerce_plan(problem, read_plan_source(problem, source)[0].tables())
    if violations := problem.evaluate(plan).faults:
        raise InputError(
            *(Fault(f"The initial plan is invalid: {violation}.", key="initial_plan") for violation in violations),
            Fault("Correct the initial plan, or solve without it.", key="initial_plan"),
        )
    return plan


def _run_method(method: Method, problem: Problem, run: Run, options: SettingValues) -> StopReason:
    """Run `method`, turn the exceptions that end a run into notes, and return why it stopped."""
    budget = run.budget  # a method may replace run.budget with a part of it
    try:
        run.report_infeasible(*problem.find_infeasibility_causes())
        if run.initial_plan is not None:
            run.offer(run.initial_plan, stage=INITIAL_PLAN_STAGE)
        if run.infeasibility_causes and not method.is_replay:
            return "finished"
        if reason := method.get_unsupported_reason(problem):
            raise InputError(f"{method.name} does not fit this scenario: {reason}")
        run.prove(problem.compute_lower_bound())
        keywords = build_keyword_arguments(method.function, options)
        with run.stopwatch.measure_block():
            method.function(problem, run, **keywords)
    except TimeLimitExceeded:
        if method.online or not method.anytime:
            run.mark_cut_off()
        ending = " without a plan. Raise it." if run.best is None else "."
        run.add_note(f"{run.method} reached the time limit{ending}")
        return "time_limit"
    except HeuristicFailedError as error:
        run.add_note(f"{run.method} could not complete a plan: {error}.")
        return "finished"
    except ProcessDiedError as error:
        _record_abort(run, str(error))
        return "crashed"
    except MemoryError:
        _record_abort(run, "The memory ran out.")
        return "crashed"
    except KeyboardInterrupt:
        _record_abort(run, "Interrupted.")
        return "interrupted"
    return _infer_stop_reason(method, run, budget)


def _select_reported_plan(method: Method, run: Run[PlanT]) -> tuple[PlanT | None, Evaluation | None]:
    """Return the best valid plan with its evaluation, or else the violations of a user's method or a replay."""
    if run.best:
        return run.best
    if run.policy_violations:
        return None, Evaluation(None, faults=run.policy_violations)
    if run.rejected and (method.is_user_defined or method.is_replay):
        return run.rejected
    return None, None


def _infer_stop_reason(method: Method, run: Run, budget: Budget) -> StopReason:
    """Return why a method returned. An anytime method may return before its deadline, to keep time for finishing."""
    if run.is_solved or not method.anytime:
        return "finished"
    if budget.remaining < time.monotonic() - run.start_time:
        return "time_limit"
    return "finished" if budget.iterations is None else "iteration_limit"


def _record_abort(run: Run, cause: str) -> None:
    run.mark_cut_off()
    if run.best is None:
        run.add_note(f"{cause} {run.method} had found no plan.")
    else:
        run.add_note(f"{cause} This is the best that {run.method} had found.")


def evaluate(problem: Problem, plan: PlanSource) -> Evaluation:
    """Validate and price a plan.

    Parameters
    ----------
    problem : Problem
        The problem whose rules and prices apply.
    plan : Plan, str, Path or dict
        A plan, a directory of its tables, a dict of them as DataFrames, or a solver's solution file (`.sol`) for the
        model from `export`.

    Returns
    -------
    Evaluation

    Raises
    ------
    InputError
        If the plan's tables cannot be read. A plan that violates a rule raises no error.
    """
    return problem.evaluate(read_plan_source(problem, plan)[0])


def check(problem: Problem[PlanT], plan: PlanSource) -> Result[PlanT]:
    """Validate and price a plan as `evaluate` does, and add a lower bound and the gap.

    Parameters
    ----------
    problem : Problem
        The problem whose rules and prices apply.
    plan : Plan, str, Path or dict
        A plan, a directory of its tables, a dict of them as DataFrames, or a solver's solution file (`.sol`) for the
        model from `export`.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the plan's tables cannot be read, or the solution file holds no integer solution of this problem's model.
        A plan that violates a rule gives the status "invalid".
    """
    run = Run(problem, Budget(), "check")
    checked_plan, source_notes = read_plan_source(problem, plan)
    evaluation = run.offer(checked_plan)
    if evaluation.valid:
        run.prove(problem.compute_lower_bound())
    seconds = time.monotonic() - run.start_time
    notes = (*problem.notes, *source_notes, *run.notes)
    return Result(problem, "check", checked_plan, evaluation, run.bound, seconds=seconds, notes=notes)
