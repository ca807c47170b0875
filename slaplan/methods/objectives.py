"""The objectives of a changed model, and their optimisation in lexicographic order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.problem import OPTIMALITY_GAP, TOLERANCE
from slaplan.core.result import ObjectiveResult
from slaplan.methods.model_origin import ModelOrigin

if TYPE_CHECKING:
    from pyomo.core.expr import NumericValue

    from slaplan.formulations.pyomo_bridge import CompiledModel
    from slaplan.formulations.solver import LinearModel, SolverResult

ObjectiveSource: TypeAlias = "NumericValue | str"

EARLIER_OBJECTIVE_TIME_SHARE = 0.6  # of the remaining time, for each objective but the last
ZERO_GAP_TOLERANCE = 2e-6  # in units of the smallest coefficient; a relative gap is meaningless at a value of 0


@dataclass(frozen=True)
class ModelObjective:
    """A linear expression to optimise."""

    name: str
    expression: NumericValue
    is_maximized: bool
    is_cost: bool

    def create_result(self) -> ObjectiveResult:
        """Return the result of this objective before it is solved."""
        return ObjectiveResult(self.name, "maximize" if self.is_maximized else "minimize", is_cost=self.is_cost)


def resolve_objectives(origin: ModelOrigin, sources: Sequence[ObjectiveSource] | None) -> list[ModelObjective]:
    """Return the objectives of `sources`, or else the model's active objectives in the order of their declaration."""
    from pyomo.core import Objective

    model = origin.formulation.model
    if sources is None:
        sources = list(model.component_data_objects(Objective, active=True))
    elif not isinstance(sources, list | tuple):
        sources = [sources]
    if not sources:
        remedy = "Activate one, as with model.cost.activate(), or pass objectives."
        raise InputError(Fault("The model has no active objective.", key="objectives", remedy=remedy))
    return [_resolve_objective(origin, source, position) for position, source in enumerate(sources, 1)]


def _resolve_objective(origin: ModelOrigin, source: ObjectiveSource, position: int) -> ModelObjective:
    from pyomo.core import Expression, Objective, Var
    from pyomo.core.base.objective import ObjectiveData
    from pyomo.core.expr import NumericValue
    from pyomo.core.expr.numvalue import as_numeric

    model = origin.formulation.model
    component = model.find_component(source) if isinstance(source, str) else source
    if component is None:
        names = [known.name for known in model.component_objects((Objective, Expression, Var))]
        message = f"The model has no component named {source!r}."
        raise InputError(Fault(message, key="objectives", remedy=suggest_name(str(source), names)))
    if isinstance(component, int | float):  # a sum over no variables
        component = as_numeric(component)
    if not isinstance(component, NumericValue) or component.is_indexed():
        message = f"Objective {position} is of type {type(component).__name__}, and not a single expression."
        remedy = "Give an Objective, a linear expression, or the name of one. Sum or index an indexed component."
        raise InputError(Fault(message, key="objectives", remedy=remedy))
    name = component.name if component.is_component_type() else f"objective {position}"
    is_maximized = isinstance(component, ObjectiveData) and not component.is_minimizing()
    inner = component
    while inner is not origin.cost and isinstance(inner, NumericValue) and inner.is_named_expression_type():
        inner = inner.expr
    is_cost = inner is origin.cost and not is_maximized and origin.has_original_expressions()
    return ModelObjective(name, component, is_maximized, is_cost)


class LexicographicSolver:
    """Optimises each objective in turn, with the earlier ones held at the values that they have reached.

    Attributes
    ----------
    values
        The best solution (columns,), which is updated while a solver runs so that Ctrl-C does not lose it.
    """

    def __init__(self, arrays: CompiledModel, objectives: Sequence[ModelObjective], values: Floats | None) -> None:
        self.values = values
        self._arrays = arrays
        self._objectives = objectives
        self._signs = np.array([-1.0 if objective.is_maximized else 1.0 for objective in objectives])
        self._costs = arrays.costs * self._signs[:, None]  # (objectives, columns), all to be minimised
        self._offsets = arrays.offsets * self._signs
        self._bounds = [-math.inf] * len(objectives)

    def solve_stages(self, budget: Budget, highs_options: dict[str, object]) -> SolverResult:
        """Solve all stages within `budget`, and return the outcome of the last one that ran."""
        model = self._arrays.linear
        for index, objective in enumerate(self._objectives):
            model = replace(model, cost=self._costs[index], offset=float(self._offsets[index]))
            is_last = index == len(self._objectives) - 1
            stage_budget = budget if is_last else budget.allocate_fraction(EARLIER_OBJECTIVE_TIME_SHARE)
            outcome = self._solve_stage(index, model, stage_budget, highs_options)
            if self.values is None and outcome.status == "stopped" and not is_last:
                outcome = self._solve_stage(index, model, budget, highs_options)
            if outcome.status == "unbounded":
                message = f"The objective {objective.name} is unbounded, unless the model has no solution at all."
                raise InputError(Fault(message, key=objective.name, remedy="Give bounds to the variables in it."))
            if self.values is None or outcome.status == "unrepresentable":
                break
            value = float(model.cost @ self.values)
            model = _append_row(model, model.cost, value + TOLERANCE * abs(value))
        if outcome.failed_row is not None and outcome.failed_row >= len(self._arrays.constraints):
            return replace(outcome, failed_row=None)
        return outcome

    def _solve_stage(
        self, index: int, model: LinearModel, budget: Budget, highs_options: dict[str, object]
    ) -> SolverResult:
        from slaplan.formulations.solver import solve_linear

        def record_progress(outcome: SolverResult) -> None:
            if outcome.values is not None:
                self.values = outcome.values
            if outcome.bound is not None:
                self._bounds[index] = max(self._bounds[index], outcome.bound)

        return solve_linear(model, budget, self.values, record_progress, highs_options)

    def list_results(self) -> list[ObjectiveResult]:
        """Return each objective's value at the best solution, with its bound and status."""
        results = []
        is_proven = True
        for index, objective in enumerate(self._objectives):
            cost = self._costs[index]
            offset = float(self._offsets[index])
            bound = self._bounds[index]
            is_integral = self._arrays.linear.integer[cost != 0].all() and (cost % 1 == 0).all()
            if is_integral and math.isfinite(bound):
                bound = max(bound, math.ceil(bound - offset - OPTIMALITY_GAP * max(abs(bound), 1)) + offset)
            result = objective.create_result()
            sign = float(self._signs[index])
            if self.values is not None:
                value = float(cost @ self.values) + offset
                bound = min(bound, value)
                unit = float(np.abs(cost[cost != 0]).min()) if cost.any() else 0.0
                if abs(value) <= ZERO_GAP_TOLERANCE * unit and value - bound <= ZERO_GAP_TOLERANCE * unit:
                    bound = value
                is_proven = is_proven and value - bound <= OPTIMALITY_GAP * abs(value)
                result = replace(result, value=sign * value + 0.0, status="optimal" if is_proven else "feasible")
            results.append(replace(result, bound=sign * bound + 0.0 if math.isfinite(bound) else None))
        return results


def _append_row(model: LinearModel, coefficients: Floats, upper: float) -> LinearModel:
    """Return `model` with the constraint `coefficients @ x <= upper`."""
    columns = np.flatnonzero(coefficients)
    return replace(
        model,
        row_lower=np.append(model.row_lower, -np.inf),
        row_upper=np.append(model.row_upper, upper),
        row_start=np.append(model.row_start, model.row_start[-1] + len(columns)),
        column=np.append(model.column, columns),
        value=np.append(model.value, coefficients[columns]),
    )
