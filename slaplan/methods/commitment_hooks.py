"""What a problem supplies so that `decide` can choose its commitment levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget
from slaplan.core.problem import PlanT, Problem
from slaplan.problems.commitments.terms import Commitments, LevelCut, PlanSpend

ProblemT = TypeVar("ProblemT", bound=Problem)


@dataclass(frozen=True, kw_only=True)
class CommitmentHooks(Generic[ProblemT, PlanT]):
    """The functions through which general code reaches a problem's commitments.

    The problem's MILP must have the variable `commitment_level`, indexed by the positions of the commitments.

    Attributes
    ----------
    get_commitments : callable
        Returns the problem's commitments, or None without the table.
    list_prices : callable
        Returns the (types,) list prices per hour, or None if they vary over time.
    with_levels : callable
        Returns a copy of the problem whose (commitments,) levels are fixed, without reading its tables again.
    compute_spend : callable
        Returns the spend of a valid plan, as the evaluator computes it.
    estimate_spend : callable
        Returns an estimate of a good plan's spend, without a search. It is neither a plan's cost nor a bound.
    compute_level_cuts : callable
        Receives a problem whose levels are fixed, a good plan for it and a budget. It returns lower bounds that
        hold at all levels, and that are as high as possible at and near the fixed ones.
    """

    get_commitments: Callable[[ProblemT], Commitments | None]
    list_prices: Callable[[ProblemT], Floats | None]
    with_levels: Callable[[ProblemT, Floats], ProblemT]
    compute_spend: Callable[[ProblemT, PlanT], PlanSpend]
    estimate_spend: Callable[[ProblemT], PlanSpend]
    compute_level_cuts: Callable[[ProblemT, PlanT, Budget], list[LevelCut]]
