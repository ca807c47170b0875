"""The limits on a method's time, iterations and threads."""

import math
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

if TYPE_CHECKING:
    from pyomo.core import ConcreteModel
    from pyomo.opt import SolverResults

BUILT_IN_SOLVERS = ("highs", "cpsat")  # every other solver is called through Pyomo


@runtime_checkable
class PyomoSolver(Protocol):
    """A solver object of Pyomo, such as `SolverFactory("cbc")`."""

    def solve(self, model: "ConcreteModel", **keywords: object) -> "SolverResults":
        """Solve `model`."""


Solver: TypeAlias = str | PyomoSolver


@dataclass(frozen=True)
class SolverHandle:
    """A user's solver object. It cannot be pickled, so another process creates a solver from `name` and `options`."""

    name: str
    options: Mapping[str, object]
    solver: PyomoSolver | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return SolverHandle, (self.name, self.options)


def count_available_cores() -> int:
    """Return the number of CPU cores that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class TimeLimitExceeded(Exception):
    """The deadline passed in the middle of work that has no partial result."""


@dataclass(frozen=True)
class Budget:
    """The limits and settings of one run.

    Attributes
    ----------
    deadline : float
        The end of the run, as a value of `time.monotonic()`, which all processes share.
    iterations : int or None
        The iteration limit of a search.
    threads : int
        The number of threads or processes that the run may use.
    seed : int
        The seed of its random numbers.
    solver : str
        The name of the MILP solver: "highs", "cpsat", or a name that Pyomo's `SolverFactory` knows.
    solver_options : mapping
        The options that are passed to that solver.
    solver_handle : SolverHandle or None
        The user's solver object, which is called in place of a new solver of that name.
    gap : float or None
        The relative gap at which the solver stops. None asks for a proof of optimality.
    """

    deadline: float = math.inf
    iterations: int | None = None
    threads: int = 1
    seed: int = 0
    solver: str = "highs"
    solver_options: Mapping[str, object] = field(default_factory=dict, hash=False)
    solver_handle: SolverHandle | None = field(default=None, hash=False)
    gap: float | None = None

    @property
    def solver_object(self) -> PyomoSolver | None:
        """The user's solver object, if this is the process that received it."""
        return self.solver_handle.solver if self.solver_handle else None

    @property
    def remaining(self) -> float:
        """Seconds until the deadline."""
        return max(0.0, self.deadline - time.monotonic())

    @property
    def expired(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() >= self.deadline

    def check(self) -> None:
        """Raise `TimeLimitExceeded` if the deadline has passed, which ends the run with its best plan."""
        if self.expired:
            raise TimeLimitExceeded

    def select_highs(self) -> "Budget":
        """Return a copy whose solver is HiGHS, for an auxiliary model that is tuned to it."""
        if self.solver == "highs" and self.solver_handle is None:
            return self
        return replace(self, solver="highs", solver_options={}, solver_handle=None)

    def allocate_fraction(self, fraction: float, max_seconds: float = math.inf) -> "Budget":
        """Return a copy whose deadline is after `fraction` of the remaining time, or `max_seconds` if that is less."""
        return replace(self, deadline=time.monotonic() + min(fraction * self.remaining, max_seconds))
