"""The solver layer, which solves a mixed-integer linear model on HiGHS or CP-SAT and verifies the result."""

from slaplan.formulations.solver.linear import LinearModel, ModelBuilder, SolverResult
from slaplan.formulations.solver.solving import solve_in_process, solve_linear

__all__ = ["LinearModel", "ModelBuilder", "SolverResult", "solve_in_process", "solve_linear"]
