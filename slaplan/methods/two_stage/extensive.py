"""Builds the extensive form of a scenario's futures, and solves it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.io.futures import BASE_FUTURE, load_future
from slaplan.io.uncertainty import Future, Uncertainty
from slaplan.methods.two_stage.first_stages import Description, create_first_stage, create_future_model, infer_fixed
from slaplan.methods.two_stage.stage import FutureModel, Outcome
from slaplan.problems.two_stage.objective import Amounts, Objective

if TYPE_CHECKING:
    from pyomo.core import ConcreteModel

    from slaplan.formulations.two_stage.extensive import ExtensiveForm

MAX_COEFFICIENTS = 5_000_000
SIZE_REMEDY = "Use fewer futures, or let decide decompose the problem. One future's model needs the variant base."


@dataclass(frozen=True)
class ExtensiveOrigin:
    """What `build_model` stores on an extensive form."""

    uncertainty: Uncertainty
    form: ExtensiveForm
    objective_expression: object  # as built

    @property
    def has_original_objective(self) -> bool:
        """Whether the model's objective is still the expected or the worst cost."""
        objective = self.form.model.component("cost")
        return objective is not None and objective.active and objective.expr is self.objective_expression


@dataclass(frozen=True)
class ExtensiveSolution:
    """The best solution of the extensive form, with each future's plan as its evaluator prices it."""

    status: Literal["optimal", "infeasible", "stopped"]
    amounts: Amounts | None
    outcomes: Sequence[Outcome]
    bound: float | None


def find_extensive_origin(value: object) -> ExtensiveOrigin | None:
    """Return the record of `build_model` if `value` is an extensive form."""
    if isinstance(value, str | Path | Problem):
        return None
    from pyomo.core import Block

    origin = vars(value).get("slaplan") if isinstance(value, Block) else None
    if isinstance(origin, ExtensiveOrigin) and origin.form.model is not value:
        raise InputError(Fault("This is a copy of an extensive form.", remedy="Call build_model again."))
    return origin if isinstance(origin, ExtensiveOrigin) else None


def estimate_model_size(problem: Problem) -> float:
    """Return the approximate number of coefficients of one future's block."""
    return load_spec(problem.kind).estimate_model_size(problem)


def check_model_size(coefficient_count: float) -> None:
    """Raise `InputError` if the extensive form would be too large to build."""
    if coefficient_count > MAX_COEFFICIENTS:
        message = f"The extensive form is too large to build: it has more than {MAX_COEFFICIENTS:,} coefficients."
        raise InputError(Fault(message, key="uncertainty", remedy=SIZE_REMEDY))


def build_extensive_model(uncertainty: Uncertainty) -> ConcreteModel:
    """Return the extensive form, or raise `InputError` if a future is infeasible or the model too large."""
    futures = uncertainty.list_futures()
    models: list[FutureModel] = []
    descriptions: list[Description] = []
    coefficient_count = 0.0
    fixed = uncertainty.settings.fixed
    for future in futures:
        problem = load_future(uncertainty, future)
        fixed = fixed or infer_fixed(problem)
        model = create_future_model(fixed, problem, uncertainty.settings.top_up)
        check_feasibility(future, model.problem.find_infeasibility_causes())
        coefficient_count += estimate_model_size(model.problem)
        check_model_size(coefficient_count)
        models.append(model)
        descriptions.append(model.describe_future())
    objective = Objective(np.array([future.weight for future in futures]), uncertainty.is_worst_case)
    stage = create_first_stage(objective, descriptions, [future.name for future in futures])
    form = stage.build_extensive_form([model.problem for model in models])
    form.model.future_names = [future.name for future in futures]
    form.model.slaplan = ExtensiveOrigin(uncertainty, form, form.model.cost.expr)
    return form.model


def check_feasibility(future: Future, causes: Sequence[str]) -> None:
    """Raise `InputError` if there are `causes` for which a future has no plan, whatever is decided."""
    if not causes:
        return
    subject = f"the future {future.name!r}"
    remedy = "Change that future or the types on offer, or remove it from uncertainty.weights."
    if future.draws:
        subject += f" ({', '.join(f'{key}={value}' for key, value in future.draws.items())})"
        remedy = "Narrow the ranges in uncertainty.distributions, or change the types on offer."
    elif future.name == BASE_FUTURE.name:
        remedy = "Change the scenario or the types on offer. The base case is solved even if it has no weight."
    *faults, last_fault = (Fault(f"No plan can serve {subject}: {cause}.", key="uncertainty") for cause in causes)
    raise InputError(*faults, replace(last_fault, remedy=remedy))


def solve_extensive_form(
    form: ExtensiveForm, models: Sequence[FutureModel], budget: Budget, cutoff: float = math.inf
) -> ExtensiveSolution:
    """Solve the model. `cutoff` is the cost of a known decision, above which solutions may be ignored."""
    from slaplan.formulations.pyomo_bridge import compile_model
    from slaplan.formulations.solver import solve_linear

    if (arrays := compile_model(form.model)) is None:
        return ExtensiveSolution("infeasible", None, (), None)
    if budget.solver == "cpsat":  # Top-ups and levels are continuous variables, which CP-SAT lacks.
        budget = budget.select_highs()
    result = solve_linear(arrays.linear, budget, cutoff=cutoff)
    is_complete = all(math.isinf(formulation.excluded_bound) for formulation in form.formulations)
    bound = result.bound if is_complete else None
    if result.values is None:
        is_infeasible = result.status == "infeasible" and is_complete
        return ExtensiveSolution("infeasible" if is_infeasible else "stopped", None, (), bound)
    arrays.load_values(result.values)
    amounts = form.decode_amounts()
    outcomes = [
        model.create_outcome(amounts, formulation.decode(), None)
        for model, formulation in zip(models, form.formulations, strict=True)
    ]
    return ExtensiveSolution("optimal" if result.status == "optimal" else "stopped", amounts, outcomes, bound)
