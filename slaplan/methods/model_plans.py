"""Conversions between plans and the solutions of a model from `build_model`, in its variables or in a file."""

from __future__ import annotations

import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Plan, PlanT, Problem
from slaplan.io.plan_input import PlanSource, coerce_plan
from slaplan.io.solution_file import SolutionFile, is_solution_file, read_solution_file
from slaplan.methods.model_origin import (
    MODEL_FILE_FORMATS,
    ModelOrigin,
    build_single_model,
    get_origin,
    write_model_file,
)

if TYPE_CHECKING:
    from pyomo.core import ConcreteModel

CONSTANT_VARIABLE = "ONE_VAR_CONSTANT"  # Pyomo's writers add it for the objective's constant
OBJECTIVE_TOLERANCE = 1e-5  # relative; solution files round their numbers
_OTHER_MODEL_REMEDY = "Give the scenario, variant and overrides from which the model was exported."


def decode_plan(model: ConcreteModel, solution_file: str | Path | None = None) -> Plan:
    """Return the plan that the values of a model's variables represent, whichever solver set them.

    Pass the plan to `check` to have the evaluator validate and price it.

    Parameters
    ----------
    model : pyomo.core.ConcreteModel
        A model from `build_model`, or its clone. It may have been changed.
    solution_file : str or Path, optional
        A solver's solution file for `export(model, path)`. Its values are first loaded into the variables.

    Returns
    -------
    Plan

    Raises
    ------
    InputError
        If a variable has no value or a fractional one, or the values violate an active constraint of the problem.
    """
    origin = get_origin(model, "decode_plan")
    if solution_file is not None:
        _load_solution_file(origin, Path(solution_file))
    elif violation := _describe_violation(origin):
        remedy = "Solve the model with its integer variables, and load the solution into it."
        raise InputError(Fault(f"The model holds no solution: {violation}.", remedy=remedy))
    return decode_solution(origin)


def decode_solution(origin: ModelOrigin) -> Plan:
    """Return the plan of an integral solution, or raise `InputError` if the model's changes leave it none."""
    try:
        plan = origin.formulation.decode()
    except (ValueError, LookupError, StopIteration, TypeError):  # a decoder relies on the model's constraints
        plan = None
    if plan is not None:
        return plan
    if names := list_changed_families(origin):
        message = f"The solution represents no plan without the constraints {', '.join(names)}."
        raise InputError(Fault(message, remedy="Restore them."))
    raise InputError(
        Fault("The solution represents no plan.", remedy="Restore the domains and bounds of the variables.")
    )


def list_changed_families(origin: ModelOrigin) -> list[str]:
    """Return the names of the model's own constraint components that are not active and unchanged in full."""
    changed_ids = set(map(id, origin.find_changed_constraints()))
    return [name for name, family in origin.families.items() if not changed_ids.isdisjoint(map(id, family))]


def encode_plan(model: ConcreteModel, plan: PlanSource) -> None:
    """Set a model's variables to a plan, for a warm start or to read the model's expressions at that plan.

    The variables that were added to the model keep their values, and added constraints are not checked.

    Parameters
    ----------
    model : pyomo.core.ConcreteModel
        A model from `build_model`, or its clone.
    plan : Plan, str, Path or dict
        A valid plan of the model's problem, a directory of its tables, or a dict of them as DataFrames.

    Raises
    ------
    InputError
        If the plan is invalid, the model cannot represent it, or it conflicts with a fixed variable or a bound.
    """
    origin = get_origin(model, "encode_plan")
    encode_valid_plan(origin, read_valid_plan(origin.problem, plan))


def read_valid_plan(problem: Problem[PlanT], source: PlanSource) -> PlanT:
    """Return `source` as a plan with the indices of `problem`, or raise `InputError` if it violates a rule."""
    plan = coerce_plan(problem, read_plan_source(problem, source)[0].tables())
    if violations := problem.evaluate(plan).faults:
        raise InputError(*(f"The plan is invalid: {violation}." for violation in violations))
    return plan


def encode_valid_plan(origin: ModelOrigin, plan: Plan) -> None:
    """Set the free variables to `plan`, or raise `InputError` if the model or its fixed variables exclude it."""
    if origin.formulation.encode is None:
        raise InputError(f"The model of a {origin.problem.kind} problem cannot take a plan.")
    fixed_values = [(variable, variable.value) for variable in origin.variables if variable.fixed]
    try:
        for variable, _ in fixed_values:
            variable.unfix()
        origin.formulation.encode(plan)
        conflicts = [
            f"it needs {variable.name} = {variable.value:g}, which is fixed at {value:g}"
            for variable, value in fixed_values
            if value is not None and not math.isclose(variable.value, value, abs_tol=OBJECTIVE_TOLERANCE)
        ]
    finally:
        for variable, value in fixed_values:
            variable.fix(value, skip_validation=True)
    if violation := conflicts[0] if conflicts else _describe_violation(origin):
        raise InputError(Fault(f"The model excludes this plan: {violation}."))


def read_plan_source(problem: Problem[PlanT], source: PlanSource) -> tuple[PlanT, tuple[str, ...]]:
    """Return the plan of `source`, which may be a solution file of the exported model, and notes about it."""
    if not isinstance(source, str | Path) or not is_solution_file(path := Path(source)):
        return coerce_plan(problem, source), ()
    read_solution_file(path)  # an unreadable file is reported before the model is built
    model = build_single_model(problem)
    origin = get_origin(model, "check")
    solution = _load_solution_file(origin, path)
    plan = cast(PlanT, decode_solution(origin))
    if _has_objective_value(model, solution):
        return plan, ()
    note = (
        f"{path} states the objective value {solution.objective:,.10g}, but its solution costs {model.cost():,.10g} in "
        "this scenario's model. It was solved with other prices or another objective."
    )
    return plan, (note,)


def _has_objective_value(model: ConcreteModel, solution: SolutionFile) -> bool:
    """Return whether the file's objective value, if it has one, is that of the model at the loaded values."""
    from pyomo.core import Objective, value

    objective = next(model.component_data_objects(Objective, active=True), None)
    if solution.objective is None or objective is None:
        return True
    return math.isclose(value(objective), solution.objective, rel_tol=OBJECTIVE_TOLERANCE, abs_tol=1e-6)


def _load_solution_file(origin: ModelOrigin, path: Path) -> SolutionFile:
    """Set the variables to the file's values, or raise `InputError` if those are no solution of the model."""
    solution = read_solution_file(path)
    model = origin.formulation.model
    candidates = _list_named_solutions(model, solution, path) if solution.is_positional else [solution]
    if len(candidates) > 1:
        matches = [
            candidate
            for candidate in candidates
            if not _load_values(origin, candidate, path) and _has_objective_value(model, candidate)
        ]
        if len(matches) > 1:
            message = "The file has no names, and its columns fit both the MPS and the LP file with different plans."
            raise InputError(Fault(message, str(path), remedy="Write the solution with glpsol --output."))
        candidates = matches or sorted(candidates, key=lambda candidate: bool(_load_values(origin, candidate, path)))
    if violation := _load_values(origin, candidates[0], path):
        is_fractional = origin.find_fractional_variable() is not None
        remedy = "Solve the model as a MILP, not its relaxation." if is_fractional else _OTHER_MODEL_REMEDY
        raise InputError(Fault(f"This is no solution of the model: {violation}.", str(path), remedy=remedy))
    return solution


def _list_named_solutions(model: ConcreteModel, solution: SolutionFile, path: Path) -> list[SolutionFile]:
    """Name the numbered columns for each file format. A reader numbers them in the order of their first mention."""
    from pyomo.core import TextLabeler

    from slaplan.formulations.pyomo_bridge import list_variables

    labels = {*map(TextLabeler(), list_variables(model)), CONSTANT_VARIABLE}
    candidates: list[SolutionFile] = []
    for file_format in MODEL_FILE_FORMATS:
        with tempfile.TemporaryDirectory() as directory:
            write_model_file(model, model_path := Path(directory, "model"), file_format)
            names = dict.fromkeys(word for word in model_path.read_text().split() if word in labels)
        if len(names) == len(solution.values):
            candidate = replace(solution, values=dict(zip(names, solution.values.values(), strict=True)))
            candidates += [] if candidate in candidates else [candidate]
    if not candidates:
        message = f"The file has {len(solution.values):,} columns, but the model has {len(names):,}."
        raise InputError(Fault(message, str(path), remedy=_OTHER_MODEL_REMEDY))
    return candidates


def _load_values(origin: ModelOrigin, solution: SolutionFile, path: Path) -> str | None:
    """Set the variables to `solution`, and return the reason if it does not solve the model."""
    from pyomo.core import TextLabeler

    from slaplan.formulations.pyomo_bridge import compile_model, list_variables

    model = origin.formulation.model
    create_label = TextLabeler()
    variables = {create_label(variable): variable for variable in list_variables(model)}
    if unknown_names := [name for name in solution.values if name not in variables and name != CONSTANT_VARIABLE]:
        message = (
            f"This is a solution of another model: {len(unknown_names):,} of its variables are not in this one, "
            f"such as {unknown_names[0][:60]!r}."
        )
        remedy = f"{_OTHER_MODEL_REMEDY} For a changed model, call slaplan.decode_plan(model, path)."
        raise InputError(Fault(message, str(path), remedy=remedy))
    arrays = compile_model(model)
    exported_ids = set(map(id, arrays.variables if arrays else ()))
    for name, variable in variables.items():
        if variable.fixed:
            continue
        value = solution.values.get(name, 0.0)
        if id(variable) not in exported_ids and not value:  # a model file omits a variable that nothing refers to
            value = max(variable.lb or 0.0, 0.0)
        variable.set_value(value, skip_validation=True)
    return _describe_violation(origin)


def _describe_violation(origin: ModelOrigin) -> str | None:
    """Return why the variables' values are no integer solution of the problem's active constraints, if they are not."""
    import numpy as np

    from slaplan.formulations.pyomo_bridge import compile_model
    from slaplan.formulations.solver.rows import FEASIBILITY_TOLERANCE, find_violated_row

    changed_ids = set(map(id, origin.find_changed_constraints()))
    constraints = [constraint for constraint in origin.constraints if id(constraint) not in changed_ids]
    if (arrays := compile_model(origin.formulation.model, [], constraints)) is None:
        return "its fixed variables violate a constraint"
    if unset_variables := [variable for variable in arrays.variables if variable.value is None]:
        return f"the variable {unset_variables[0].name} has no value"
    if (variable := origin.find_fractional_variable()) is not None:
        return f"the integer variable {variable.name} has the fractional value {variable.value:g}"
    linear = arrays.linear
    if len(linear.cost) > len(arrays.variables):  # the auxiliary columns of stepped domains have no values
        return None
    values = arrays.get_values()
    values = np.where(linear.integer, np.rint(values), values)
    is_outside = np.abs(values - values.clip(linear.lower, linear.upper)) > FEASIBILITY_TOLERANCE
    if is_outside.any():
        variable = arrays.variables[int(is_outside.argmax())]
        return f"{variable.name} = {variable.value:g} is outside its bounds {variable.bounds}"
    if (row := find_violated_row(linear, values)) is not None:
        return f"the constraint {arrays.constraints[row].name} is violated"
    return None
