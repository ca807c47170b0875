"""Resolution of the parameter `solver`, which is a name with optional options or a solver object of Pyomo."""

from collections.abc import Mapping
from dataclasses import replace

from slaplan.core.budget import BUILT_IN_SOLVERS, Budget, Solver
from slaplan.core.errors import Fault, InputError
from slaplan.core.literals import parse_literal


def select_solver(budget: Budget, solver: Solver, options: Mapping[str, object]) -> Budget:
    """Return `budget` with `solver` and its `options`, or raise `InputError` if that solver cannot be used."""
    if not isinstance(solver, str):
        from slaplan.formulations.solver.pyomo_factory import wrap_solver

        handle = wrap_solver(solver)
        return replace(budget, solver=handle.name, solver_options={**handle.options, **options}, solver_handle=handle)
    name, _, option_text = solver.partition(":")
    name = name.strip().lower()
    options = {**_parse_options(option_text), **options}
    if name == "cpsat" and options:
        message = f"The solver cpsat takes no options, but got {', '.join(options)}."
        raise InputError(Fault(message, key="solver_options", remedy="Remove them."))
    if name not in BUILT_IN_SOLVERS:
        from slaplan.formulations.solver.pyomo_factory import create_solver

        create_solver(name)  # a method may call its solver late or never
    return replace(budget, solver=name, solver_options=options)


def _parse_options(text: str) -> dict[str, object]:
    """Return the options in `KEY=VALUE,KEY=VALUE`."""
    options: dict[str, object] = {}
    for assignment in filter(str.strip, text.split(",")):
        key, separator, value = assignment.partition("=")
        if not separator or not key.strip():
            remedy = "Write the solver as NAME:KEY=VALUE,KEY=VALUE."
            raise InputError(Fault(f"Cannot read the solver option {assignment!r}.", key="solver", remedy=remedy))
        options[key.strip()] = parse_literal(value.strip())
    return options
