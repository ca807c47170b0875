"""The protocols that every problem and plan implement, and the evaluator's result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Protocol, Self, TypeVar, runtime_checkable

from slaplan.core.types import JsonObject

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

    from slaplan.io.tables import TableSource

TOLERANCE = 1e-9  # relative, on capacities, targets and limits
OPTIMALITY_GAP = 1e-6  # a plan whose relative gap to a bound is at most this is optimal
CANCELLATION_MARGIN = 1e-12  # relative; a bound that is a difference lowers its positive term by this much
MAX_VIOLATIONS_PER_RULE = 10  # further violations of the same rule are only counted


@dataclass(frozen=True)
class Evaluation:
    """The cost of a plan and the rules that it violates.

    Attributes
    ----------
    cost : float or None
        The total cost, or None if the plan is too malformed to price.
    breakdown : dict of str to float
        The components of the cost, by name.
    metrics : dict
        Further measurements of the plan, by name.
    faults : tuple of str
        One message for each violation. It is empty for a valid plan.
    """

    cost: float | None
    breakdown: dict[str, float] = field(default_factory=dict)
    metrics: JsonObject = field(default_factory=dict)
    faults: tuple[str, ...] = ()

    @property
    def valid(self) -> bool:
        """Whether the plan satisfies all rules."""
        return not self.faults


@runtime_checkable
class Plan(Protocol):
    """A solution of a problem, which may or may not be valid."""

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the plan's tables, by file name without `.csv`."""


PlanT = TypeVar("PlanT", bound=Plan)
_PlanT_contra = TypeVar("_PlanT_contra", bound=Plan, contravariant=True)


class PlanEvaluator(Protocol[_PlanT_contra]):
    """A problem, or a subproblem that a method has derived from one."""

    def evaluate(self, plan: _PlanT_contra, /) -> Evaluation:
        """Validate and price `plan`."""


@runtime_checkable
class Problem(Protocol[PlanT]):
    """A validated, immutable problem instance, generic in the type of its plans."""

    kind: ClassVar[str]  # the value of the scenario key `problem`
    plan_tables: ClassVar[tuple[str, ...]]  # the keys of Plan.tables()
    summary_columns: ClassVar[tuple[str, ...]]  # the cost components and metrics that `compare` prints

    @property
    def notes(self) -> tuple[str, ...]:
        """Messages for the user about how the input was read."""

    def replace(self, **changes: object) -> Self:
        """Return a copy with other values for the given scenario keys."""

    def read_plan(self, tables: Mapping[str, TableSource]) -> PlanT:
        """Build a plan from its files or DataFrames."""

    def evaluate(self, plan: PlanT) -> Evaluation:
        """Validate and price `plan`."""

    def compute_lower_bound(self) -> float | None:
        """Return a lower bound on the cost that is fast enough to compute for every result."""

    def find_infeasibility_causes(self) -> tuple[str, ...]:
        """Return causes, found without a solver, that prove that no valid plan exists."""


def compute_gap(cost: float | None, bound: float | None) -> float | None:
    """Return the relative gap between `cost` and `bound`, or None if either is unknown."""
    if cost is None or bound is None:
        return None
    if cost == bound:
        return 0.0
    return (cost - bound) / max(abs(cost), abs(bound))


def format_violations(
    indices: Sequence[int] | NDArray[np.integer],
    describe: Callable[[int], str],
    plural_noun: str = "",
    max_count: int = MAX_VIOLATIONS_PER_RULE,
) -> list[str]:
    """Return `describe(index)` for the first `max_count` of `indices`, and one message that counts the rest."""
    messages = [describe(int(index)) for index in indices[:max_count]]
    if len(indices) > max_count:
        remainder = f"{len(indices) - max_count:,} more {plural_noun}".rstrip()
        messages.append(f"and {remainder} like that")
    return messages
