"""Creation of Pyomo's solver interfaces by name, and the check that a solver is installed."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept
from pyomo.contrib.appsi import base as appsi
from pyomo.contrib.solver.common.base import LegacySolverWrapper, SolverBase
from pyomo.opt import OptSolver

from slaplan.core.budget import BUILT_IN_SOLVERS, PyomoSolver, SolverHandle
from slaplan.core.errors import Fault, InputError, suggest_name


@dataclass(frozen=True)
class SolverFamily:
    """A solver's interfaces in order of preference, and the names of its options in the oldest generation."""

    interfaces: tuple[str, ...]
    installation: str
    gap_option: str
    threads_option: str | None = None
    time_option: str | None = None  # for the interfaces that ignore the keyword `timelimit`


_FAMILIES = {
    "scip": SolverFamily(("scip_direct", "scip"), "Install it with `pip install pyscipopt`.", "limits/gap"),
    "cbc": SolverFamily(("cbc",), "Put the program cbc on the PATH (conda-forge: coin-or-cbc).", "ratioGap"),
    "glpk": SolverFamily(("glpk",), "Put the program glpsol on the PATH (conda-forge: glpk).", "mipgap"),
    "gurobi": SolverFamily(
        ("gurobi_direct_v2", "gurobi"), "Install it with `pip install gurobipy`.", "MIPGap", "Threads", "TimeLimit"
    ),
    "cplex": SolverFamily(
        ("cplex_direct", "cplex"), "Install it with `pip install cplex`.", "mipgap", "threads", "timelimit"
    ),
}


def create_solver(name: str) -> PyomoSolver:
    """Return Pyomo's interface to the solver `name`, or raise `InputError` if it is unknown or not installed."""
    if name not in pyo.SolverFactory:
        remedy = suggest_name(name, [*BUILT_IN_SOLVERS, *_FAMILIES])
        raise InputError(Fault(f"Pyomo has no interface to a solver named {name!r}.", key="solver", remedy=remedy))
    for interface in _FAMILIES[name].interfaces if name in _FAMILIES else (name,):
        with LoggingIntercept(module="pyomo"):
            solver = pyo.SolverFactory(interface)
        if _is_available(solver):
            return solver
    raise _build_missing_solver_error(name)


def wrap_solver(solver: PyomoSolver) -> SolverHandle:
    """Return the handle of a user's solver object, or raise `InputError` if its solver is not installed."""
    name = type(solver).__name__.lower()
    options: Mapping[str, object] = {}
    if isinstance(solver, SolverBase):
        name = solver.name
        options = solver.config.solver_options.value()
    elif isinstance(solver, OptSolver):
        name = solver.type or solver.name
        options = dict(solver.options)
    elif isinstance(solver, appsi.Solver):
        interface = next(cls for cls in type(solver).__mro__ if cls.__module__.startswith("pyomo.contrib.appsi.solv"))
        name = f"appsi_{interface.__name__.lower()}"
    if not _is_available(solver):
        raise _build_missing_solver_error(name)
    return SolverHandle(name, options, solver)


def _is_available(solver: PyomoSolver) -> bool:
    with LoggingIntercept(module="pyomo"):
        if isinstance(solver, OptSolver | LegacySolverWrapper | appsi.LegacySolverInterface):
            return bool(solver.available(exception_flag=False))
        return not isinstance(solver, SolverBase | appsi.Solver) or bool(solver.available())


def find_family(name: str) -> SolverFamily | None:
    """Return the solver that the interface `name` belongs to, if its options are known."""
    return next((family for key, family in _FAMILIES.items() if key in name.lower()), None)


def _build_missing_solver_error(name: str) -> InputError:
    family = find_family(name)
    remedy = family.installation if family else "Install it where Pyomo finds it."
    message = f"The solver {name} is not installed, or has no valid licence."
    return InputError(Fault(message, key="solver", remedy=f"{remedy} The solver highs needs no installation."))
