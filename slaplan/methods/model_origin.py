"""Building and exporting the Pyomo model that users read and change, and the record of its state as built."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.io.model_file import stage_model_file
from slaplan.io.scenario import load
from slaplan.io.uncertainty import UncertainProblem

if TYPE_CHECKING:
    from pyomo.core import ConcreteModel
    from pyomo.core.base.constraint import ConstraintData
    from pyomo.core.base.expression import ExpressionData
    from pyomo.core.base.var import VarData
    from pyomo.core.expr import NumericValue
    from pyomo.core.expr.relational_expr import RelationalExpression

    from slaplan.formulations.pyomo_bridge import Formulation

MODEL_FILE_FORMATS = ("mps", "lp")
INTEGRALITY_TOLERANCE = 1e-4  # above the default tolerance of each common solver


class ModelOrigin(NamedTuple):
    """What `build_model` stores on a model. `model.clone()` copies it along with the model."""

    problem: Problem
    formulation: Formulation
    cost: NumericValue
    variables: list[VarData]
    integer_variables: list[VarData]
    constraints: list[ConstraintData]
    relations: list[RelationalExpression]  # of `constraints`
    families: dict[str, list[ConstraintData]]  # `constraints` by the name of their component
    named_expressions: list[tuple[ExpressionData, NumericValue]]  # each with its definition
    level_bounds: list[tuple[float | None, float | None]]  # of `commitment_level`, which the evaluator chooses itself

    def has_original_expressions(self) -> bool:
        """Return whether the named expressions, of which the cost consists, keep their definitions."""
        return all(named.arg(0) is definition for named, definition in self.named_expressions)

    def find_changed_constraints(self) -> list[ConstraintData]:
        """Return the model's own constraints that were deactivated, deleted or replaced."""
        from slaplan.formulations.pyomo_bridge import list_constraints

        active_ids = set(map(id, list_constraints(self.formulation.model)))
        return [
            constraint
            for constraint, relation in zip(self.constraints, self.relations, strict=True)
            if id(constraint) not in active_ids or constraint.expr is not relation
        ]

    def restricts_levels(self) -> bool:
        """Return whether a commitment level was fixed, or has other bounds, or an added constraint refers to it."""
        from pyomo.core.expr import identify_variables

        from slaplan.formulations.pyomo_bridge import list_constraints

        model = self.formulation.model
        levels = _list_levels(model)
        if not levels:
            return False
        if any(level.fixed or level.bounds != bounds for level, bounds in zip(levels, self.level_bounds, strict=True)):
            return True
        original_ids = set(map(id, self.constraints))
        added = [constraint for constraint in list_constraints(model) if id(constraint) not in original_ids]
        variable_ids = {id(variable) for constraint in added for variable in identify_variables(constraint.body)}
        return not variable_ids.isdisjoint(map(id, levels))

    def find_fractional_variable(self) -> VarData | None:
        """Return a variable that is integer in the model as built, and has a fractional value."""
        for variable in self.integer_variables:
            if variable.value and abs(variable.value - round(variable.value)) > INTEGRALITY_TOLERANCE:
                return variable
        return None


def _list_levels(model: ConcreteModel) -> list[VarData]:
    """Return the variables of the commitment levels, which only a problem with commitments has."""
    levels = model.component("commitment_level")
    return [] if levels is None else list(levels.values())


def build_model(problem: Problem | str | Path) -> ConcreteModel:
    """Build the problem's MILP as a Pyomo model, to read, or to change and pass to `solve_model`.

    Parameters
    ----------
    problem : Problem, str or Path
        The problem to formulate, or a scenario's file or name. With `[uncertainty]`, the model is the extensive form
        over its futures, which `decide` solves, unless the problem was loaded with a variant such as "base".

    Returns
    -------
    pyomo.core.ConcreteModel
        The model. Its objective is `model.cost`.

    Raises
    ------
    InputError
        If the problem is known to be infeasible, or its model would be too large.
    """
    if isinstance(problem, str | Path):
        problem = load(problem)
    if isinstance(problem, UncertainProblem) and problem.uncertainty:
        from slaplan.methods.two_stage.extensive import build_extensive_model

        return build_extensive_model(problem.uncertainty)
    return build_single_model(problem)


def build_single_model(problem: Problem) -> ConcreteModel:
    """Build the model of `problem` itself, whatever its futures are."""
    from pyomo.common.gc_manager import PauseGC
    from pyomo.core import Constraint, Expression

    from slaplan.formulations.pyomo_bridge import list_constraints, list_variables

    if causes := problem.find_infeasibility_causes():
        raise InputError(*(f"There is no model to build, as {cause}." for cause in causes))
    with PauseGC():
        formulation = load_spec(problem.kind).build_formulation(problem)
        model = formulation.model
        variables = list_variables(model)
        integer_variables = [variable for variable in variables if variable.is_integer()]
        constraints = list_constraints(model)
        relations = [constraint.expr for constraint in constraints]
        families = {family.name: list(family.values()) for family in model.component_objects(Constraint)}
        expressions = [(named, named.arg(0)) for named in model.component_data_objects(Expression)]
    model.slaplan = ModelOrigin(
        problem,
        formulation,
        model.cost.expr,
        variables,
        integer_variables,
        constraints,
        relations,
        families,
        expressions,
        [level.bounds for level in _list_levels(model)],
    )
    return model


def get_origin(model: ConcreteModel, function_name: str) -> ModelOrigin:
    """Return the record of `build_model`, or raise an `InputError` that names the caller `function_name`."""
    from pyomo.core import Block

    origin = vars(model).get("slaplan") if isinstance(model, Block) else None
    if origin is not None and not isinstance(origin, ModelOrigin):
        remedy = 'Pass it to decide, or build one future\'s model from load(scenario, {"variant": "base"}).'
        raise InputError(Fault(f"{function_name} does not take the extensive form of [uncertainty].", remedy=remedy))
    if not isinstance(origin, ModelOrigin):
        raise InputError(f"{function_name} takes a model that build_model made.")
    if origin.formulation.model is not model:
        remedy = "Use model.clone(), or call build_model again."
        raise InputError(Fault(f"{function_name} cannot take this copy of a model.", remedy=remedy))
    return origin


def validate_fixed_variables(model: ConcreteModel) -> None:
    """Refuse a value outside its variable's domain, which the compiler to arrays would silently accept."""
    from slaplan.formulations.pyomo_bridge import list_variables

    for variable in list_variables(model):
        if not variable.fixed or variable.value is None:
            continue
        lower = -math.inf if variable.lb is None else variable.lb
        upper = math.inf if variable.ub is None else variable.ub
        if variable.value not in variable.domain or not lower <= variable.value <= upper:
            message = (
                f"The variable {variable.name} is fixed at {variable.value}, "
                f"outside its domain {variable.domain} with bounds {lower} and {upper}."
            )
            raise InputError(Fault(message, key=variable.name, remedy="Fix it at a value in that domain."))


def export(problem: Problem | str | Path | ConcreteModel, path: str | Path) -> None:
    """Write a problem's MILP as an MPS or LP file, whose names contain indices and never the scenario's text.

    Parameters
    ----------
    problem : Problem, str, Path or pyomo.core.ConcreteModel
        What `build_model` takes, or a model from `build_model` with its changes.
    path : str or Path
        The file to write. Its suffix, `.mps` or `.lp`, selects the format.

    Raises
    ------
    InputError
        If the suffix is another, the file cannot be written, `build_model` raises it, or a changed model is not
        linear or has not exactly one active objective.
    """
    path = Path(path)
    if (file_format := path.suffix.lower().lstrip(".")) not in MODEL_FILE_FORMATS:
        raise InputError(Fault("a model file's name ends in .mps or .lp.", source=str(path)))
    with stage_model_file(path) as temporary_path:
        if isinstance(problem, Problem | str | Path):
            model = build_model(problem)
        else:
            model = problem
            _validate_exported_model(model)
        write_model_file(model, temporary_path, file_format)


def _validate_exported_model(model: ConcreteModel) -> None:
    from pyomo.core import Objective

    from slaplan.formulations.pyomo_bridge import compile_model
    from slaplan.methods.two_stage.extensive import find_extensive_origin

    if not find_extensive_origin(model):
        get_origin(model, "export")
    validate_fixed_variables(model)
    if (objective_count := len(list(model.component_data_objects(Objective, active=True)))) != 1:
        message = f"A model file holds one objective, but the model has {objective_count} active ones."
        raise InputError(Fault(message, remedy="Leave exactly one objective active."))
    if compile_model(model) is None:
        raise InputError(Fault("The model's fixed variables violate a constraint.", remedy="Unfix some of them."))


def write_model_file(model: ConcreteModel, path: Path, file_format: str) -> None:
    """Write `model` with the names of its components, in one of `MODEL_FILE_FORMATS`."""
    from pyomo.common.log import LoggingIntercept
    from pyomo.core import Objective
    from pyomo.opt import WriterFactory
    from pyomo.repn.plugins import load as load_writers

    options = {"symbolic_solver_labels": True}
    if file_format == "mps":  # some readers reject the section OBJSENSE, which only a maximisation needs
        objective = next(model.component_data_objects(Objective, active=True))
        options["skip_objective_sense"] = objective.is_minimizing()
    with LoggingIntercept(module="pyomo"):  # Pyomo logs to standard output
        load_writers()
        WriterFactory(file_format)(model, str(path), lambda capability: True, options)
