"""Solving a model from `build_model` with the variables, constraints and objectives that a user has given it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, TypedDict, Unpack

from pydantic import Field

from slaplan.core.arrays import Floats
from slaplan.core.budget import Solver
from slaplan.core.errors import InputError
from slaplan.core.problem import OPTIMALITY_GAP, TOLERANCE, Plan, Problem
from slaplan.core.result import ObjectiveResult, Result
from slaplan.core.settings import SettingsModel, validate_settings
from slaplan.io.plan_input import PlanSource
from slaplan.methods.model_origin import ModelOrigin, get_origin, validate_fixed_variables
from slaplan.methods.model_plans import decode_solution, encode_valid_plan, list_changed_families, read_valid_plan
from slaplan.methods.models import report_infeasibility, report_solver_failure, solve_formulation, solve_with_cuts
from slaplan.methods.objectives import LexicographicSolver, ModelObjective, ObjectiveSource, resolve_objectives
from slaplan.methods.registry import Method
from slaplan.methods.run import Run
from slaplan.methods.solving import INITIAL_PLAN_STAGE, solve

if TYPE_CHECKING:
    from pyomo.core import ConcreteModel

    from slaplan.formulations.pyomo_bridge import CompiledModel

COMPLETION_TIME_SHARE = 0.25  # for finding the values of the added variables at the initial plan
COST_MISMATCH_TOLERANCE = 1e-5  # relative


class _SolveKeywords(TypedDict, total=False):
    time_limit: float | None
    iterations: int | None
    threads: int | None
    seed: int
    solver: Solver
    solver_options: Mapping[str, object] | None
    progress: Callable[[Run], None] | None


class _GapSetting(SettingsModel):
    gap: Annotated[float, Field(ge=0, le=1)] | None


def solve_model(
    model: ConcreteModel,
    *,
    objectives: Sequence[ObjectiveSource] | None = None,
    initial_plan: PlanSource | None = None,
    gap: float | None = None,
    **limits: Unpack[_SolveKeywords],
) -> Result:
    """Solve a model from `build_model`, or its clone, as it has been changed, and evaluate the plan.

    The model's variables, added ones included, hold the solution afterwards. If integer variables were relaxed and
    the solution is fractional, the result has no plan. If constraints were removed and the plan violates a rule, the
    status is "invalid".

    Parameters
    ----------
    model : pyomo.core.ConcreteModel
        The model. Its constraints and objectives must be linear.
    objectives : list, optional
        The objectives in lexicographic order. Each is a Pyomo `Objective` (active or not), an expression to minimise,
        or the name of either in the model. The default is the active objectives in the order of their declaration.
    initial_plan : Plan, str, Path or dict, optional
        A valid plan for the solver to start from. If it violates an added constraint, it is ignored with a note.
    gap : float, optional
        The relative gap between an objective's value and its bound at which the solver stops.
    **limits
        `time_limit`, `threads`, `seed`, `solver`, `solver_options` and `progress`, as for `solve`.

    Returns
    -------
    Result
        Its `objectives` have each objective's value, bound and status. Its `cost`, `bound` and `status` concern the
        evaluator's cost of the plans that satisfy the added constraints, whatever the objectives are.

    Raises
    ------
    InputError
        If the model is not from `build_model`; has no objective or an unbounded one; has an expression or domain that
        the solver cannot represent; or if `initial_plan` is invalid or the solver is not installed.
    """
    origin = get_origin(model, "solve_model")
    gap = validate_settings(_GapSetting, {"gap": gap}, "solve_model").gap
    validate_fixed_variables(model)
    plan = None if initial_plan is None else read_valid_plan(origin.problem, initial_plan)
    solver = _ModelSolver(origin, resolve_objectives(origin, objectives), plan, gap)
    result = solve(origin.problem, Method("model", solver.run_method, anytime=True), **limits)
    if objectives is None and len(solver.objectives) > 1:
        order = ", then ".join(objective.name for objective in solver.objectives)
        note = f"The model has several active objectives, which were optimised in this order: {order}."
        result = replace(result, notes=(*result.notes, note))
    result = solver.complete_result(result)
    if result.objectives[0].value is not None:
        _initialize_unused_variables(model)
    return result


def _initialize_unused_variables(model: ConcreteModel) -> None:
    """Give a value to each variable that no row or objective refers to, so that every expression can be read."""
    from slaplan.formulations.pyomo_bridge import list_variables

    for variable in list_variables(model):
        if variable.value is None:
            lower, upper = variable.bounds
            variable.set_value(next((bound for bound in (lower, upper) if bound is not None), 0), skip_validation=True)


class _ModelSolver:
    """One call of `solve_model`."""

    def __init__(
        self, origin: ModelOrigin, objectives: list[ModelObjective], initial_plan: Plan | None, gap: float | None
    ) -> None:
        self.objectives = objectives
        self._origin = origin
        self._initial_plan = initial_plan
        self._gap = gap
        self._is_relaxed = not all(variable.is_integer() for variable in origin.integer_variables)
        self._restricts_levels = origin.restricts_levels()
        self._changed_families = list_changed_families(origin)
        self._results: list[ObjectiveResult] | None = None
        self._invalid_plan: Plan | None = None

    def run_method(self, _: Problem, run: Run) -> None:
        """Solve the model, and report its plan and what is proven about the cost to `run`."""
        from pyomo.core import Objective

        run.budget = replace(run.budget, gap=self._gap)
        formulation = self._origin.formulation
        active_objectives = list(formulation.model.component_data_objects(Objective, active=True))
        first = self.objectives[0]
        is_sole_objective = len(self.objectives) == len(active_objectives) == 1
        is_cost_alone = is_sole_objective and first.is_cost and first.expression is active_objectives[0]
        if not is_cost_alone or self._is_relaxed or self._changed_families or self._restricts_levels:
            self._solve_objectives(run)
            return
        # Each solution is then a plan at its cost, so the evaluator selects among the solver's solutions.
        start_run = run
        if self._initial_plan is None and formulation.find_start:
            self._initial_plan = formulation.find_start(run.budget)
            start_run = replace(run, notes=[])  # the user gave no plan, so the notes on an unused one are discarded
        arrays = None if self._initial_plan is None else self._compile_model()
        if arrays is not None and self._find_start(arrays, start_run) is not None:
            run.offer(decode_solution(self._origin), stage=INITIAL_PLAN_STAGE)
        if formulation.exclude_plan:
            solve_with_cuts(formulation, formulation.exclude_plan, run)
        else:
            solve_formulation(formulation, run, **formulation.highs_options)

    def complete_result(self, result: Result) -> Result:
        """Return `result` with the objectives' outcomes, and with the solution's plan even if that is invalid."""
        omitted_plans = self._origin.formulation.omitted_plans
        if omitted_plans and result.status == "infeasible":
            result = replace(result, notes=(*result.notes, f"The proof does not cover {omitted_plans}."))
        if self._results is None:
            status = "unknown" if result.status == "invalid" else result.status
            outcome = replace(self.objectives[0].create_result(), value=result.cost, bound=result.bound, status=status)
            return replace(result, objectives=(outcome,))
        if self._invalid_plan is not None:
            result = replace(result, plan=self._invalid_plan, evaluation=result.problem.evaluate(self._invalid_plan))
        if self._results[-1].status == "optimal" and not result.interrupted:
            result = replace(result, stop_reason="finished")
        return replace(result, objectives=tuple(self._results))

    def _compile_model(self) -> CompiledModel | None:
        from slaplan.formulations.pyomo_bridge import compile_model

        objectives = [(objective.name, objective.expression) for objective in self.objectives]
        return compile_model(self._origin.formulation.model, objectives)

    def _find_start(self, arrays: CompiledModel, run: Run) -> Floats | None:
        """Return and load the solution (columns,) of the initial plan, or add a note if the model has none."""
        import numpy as np

        from slaplan.formulations.solver import solve_linear
        from slaplan.formulations.solver.rows import find_violated_row

        if self._initial_plan is None:
            return None
        try:
            encode_valid_plan(self._origin, self._initial_plan)
        except InputError as error:
            run.add_note(f"The initial plan was not used. {error}")
            return None
        linear = arrays.linear
        values = arrays.get_values()
        original_ids = set(map(id, self._origin.variables))
        is_added = np.ones(len(values), dtype=bool)
        is_added[: len(arrays.variables)] = [id(variable) not in original_ids for variable in arrays.variables]
        is_outside = ~is_added & ((values < linear.lower - TOLERANCE) | (values > linear.upper + TOLERANCE))
        if is_outside.any():
            name = arrays.variables[is_outside.argmax()].name
            run.add_note(f"The initial plan was not used, as it violates a bound of the variable {name}.")
            return None
        if not is_added.any():
            if (row := find_violated_row(linear, values)) is None:
                return values
            run.add_note(
                f"The initial plan was not used, as it violates the constraint {arrays.constraints[row].name}."
            )
            return None
        lower = np.where(is_added, linear.lower, values)
        upper = np.where(is_added, linear.upper, values)
        completion = replace(linear, cost=np.zeros(len(values)), lower=lower, upper=upper)
        outcome = solve_linear(completion, run.budget.allocate_fraction(COMPLETION_TIME_SHARE))
        if outcome.values is None:
            run.add_note("The initial plan was not used, as no values of the added variables were found that suit it.")
        else:
            arrays.load_values(outcome.values)
        return outcome.values

    def _solve_objectives(self, run: Run) -> None:
        """Optimise the objectives. An optimum that the evaluator rejects within the solver's tolerance is cut off."""
        formulation = self._origin.formulation
        self._results = [objective.create_result() for objective in self.objectives]
        if self._is_relaxed and self.objectives[0].is_cost:
            run.bounds.clear()  # the problem's own bound assumes integrality, and may exceed the relaxation's value
        exclude_plan = None if self._is_relaxed or self._changed_families else formulation.exclude_plan
        original_cuts = set(formulation.model.cuts) if exclude_plan else set()
        try:
            self._solve_once(run)
            while exclude_plan and self._invalid_plan and not run.budget.expired and exclude_plan(self._invalid_plan):
                self._solve_once(run)
        finally:
            for index in set(formulation.model.cuts) - original_cuts if exclude_plan else ():
                del formulation.model.cuts[index]
        if self._invalid_plan is not None and self._changed_families:
            run.add_note(
                f"The plan is invalid, and the model lacks the constraints {', '.join(self._changed_families)}."
            )
        if formulation.omitted_plans and not all(objective.is_cost for objective in self.objectives):
            run.add_note(f"The objectives' bounds and statuses do not cover {formulation.omitted_plans}.")

    def _solve_once(self, run: Run) -> None:
        formulation = self._origin.formulation
        self._invalid_plan = None
        if (arrays := self._compile_model()) is not None:
            solver = LexicographicSolver(arrays, self.objectives, self._find_start(arrays, run))
            try:
                outcome = solver.solve_stages(run.budget, dict(formulation.highs_options))
            finally:
                self._results = solver.list_results()
                if solver.values is not None:
                    arrays.load_values(solver.values)
                    self._report_solution(run)
            if solver.values is not None or outcome.status != "infeasible":
                first = self._results[0]
                # The evaluator may choose commitment levels that the model excludes, at a cost below its bound.
                if first.is_cost and first.bound is not None and not self._restricts_levels:
                    run.prove(min(first.bound, formulation.excluded_bound))
                report_solver_failure(arrays, outcome, run)
                return
        self._results = [replace(objective.create_result(), status="infeasible") for objective in self.objectives]
        report_infeasibility(formulation, run)

    def _report_solution(self, run: Run) -> None:
        """Evaluate the plan of the loaded solution, or add a note on why there is none."""
        from pyomo.core import value

        if (variable := self._origin.find_fractional_variable()) is not None:
            run.add_note(
                "The model has relaxed integer variables, so the result is a bound without a plan: "
                f"{variable.name} is {variable.value:.6g}."
            )
            return
        try:
            plan = decode_solution(self._origin)
        except InputError as error:
            run.add_note(str(error))
            return
        evaluation = run.problem.evaluate(plan)
        if not evaluation.valid:
            self._invalid_plan = plan
            return
        run.offer(plan)
        model_cost = value(self._origin.cost, exception=False)
        if model_cost is None or evaluation.cost is None:
            return
        if not math.isclose(model_cost, evaluation.cost, rel_tol=COST_MISMATCH_TOLERANCE, abs_tol=OPTIMALITY_GAP):
            run.add_note(
                f"The model's cost expression is {model_cost:,.6g} at this solution, "
                f"but the evaluator prices its plan at {evaluation.cost:,.6g}."
            )
