"""The interface between the general search of `decide` and the two kinds of first stage."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import pandas as pd

from slaplan.core.budget import Budget
from slaplan.core.problem import OPTIMALITY_GAP, Plan, Problem, compute_gap
from slaplan.core.types import JsonObject, SettingValues
from slaplan.problems.commitments.terms import LevelCut
from slaplan.problems.two_stage.objective import Amounts, Objective

if TYPE_CHECKING:
    from slaplan.formulations.two_stage.extensive import ExtensiveForm

UsageT = TypeVar("UsageT")


class Terms(Protocol[UsageT]):
    """The prices and limits of one future. A usage is what the cost of one of its valid plans depends on."""

    def find_fault(self, amounts: Amounts, /) -> str | None:
        """Return why the future does not allow the decision, or None."""

    def choose_amounts(self, usage: UsageT) -> Amounts:
        """Return the decision under which the plan is cheapest."""

    def compute_cost(self, usage: UsageT, amounts: Amounts) -> float:
        """Return the plan's cost under the decision, or infinity if they do not fit together."""

    def compute_metrics(self, usage: UsageT, amounts: Amounts) -> JsonObject:
        """Return further measurements of the plan under the decision."""

    def encode_usage(self, usage: UsageT) -> JsonObject:
        """Return `usage` as JSON."""

    def decode_usage(self, record: JsonObject) -> UsageT:
        """Return the usage that `encode_usage` wrote."""


@dataclass(frozen=True, eq=False)
class Outcome(Generic[UsageT]):
    """The result of solving one future, either under a decision or with the decision left free."""

    amounts: Amounts | None
    usage: UsageT | None = None  # of the best valid plan
    cost: float = math.inf  # of that plan
    bound: float = 0.0  # It is infinite if no plan exists.
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # of that plan
    cuts: Sequence[LevelCut] = ()
    causes: tuple[str, ...] = ()  # of infeasibility
    cut_seconds: float = 0.0  # the part of the run's duration in which `cuts` were computed

    @property
    def is_proven(self) -> bool:
        """Whether no further search can improve it."""
        return is_cost_proven(self.cost, self.bound)


@dataclass(frozen=True)
class Proposal:
    """The answer of a master problem."""

    candidates: Sequence[Amounts] = ()  # the most promising first
    bound: float | None = None  # on the objective of every decision


class FutureModel(ABC, Generic[UsageT]):
    """One future, in the process that solves it.

    Attributes
    ----------
    problem : Problem
        The problem whose evaluator checks the future's plans.
    terms : Terms
    horizon_hours : float
    """

    problem: Problem
    terms: Terms[UsageT]
    horizon_hours: float

    @abstractmethod
    def measure_usage(self, plan: Plan) -> UsageT | None:
        """Return the usage of `plan` as the evaluator prices it, or None if it is invalid."""

    @abstractmethod
    def solve_future(self, amounts: Amounts | None, start: Plan | None, limits: SettingValues) -> Outcome[UsageT]:
        """Search for the cheapest plan under `amounts`. `limits` are keywords of `solve`."""

    def is_cut_off(self, outcome: Outcome[UsageT]) -> bool:
        """Return whether the run ended before it had constructed a useful plan."""
        return outcome.usage is None and not outcome.is_proven

    def create_outcome(
        self, amounts: Amounts | None, plan: Plan | None, bound: float | None, causes: tuple[str, ...] = ()
    ) -> Outcome[UsageT]:
        """Evaluate `plan`, and return it with what a search has proven."""
        usage = None if plan is None else self.measure_usage(plan)
        if plan is None or usage is None:
            return Outcome(amounts, bound=math.inf if causes else bound or 0.0, causes=causes)
        cost = self.terms.compute_cost(usage, self.terms.choose_amounts(usage) if amounts is None else amounts)
        return Outcome(amounts, usage, cost, bound or 0.0, plan.tables())


class FirstStage(ABC, Generic[UsageT]):
    """What is decided now, over all the futures of an objective.

    Attributes
    ----------
    objective : Objective
    terms : sequence of Terms
        The terms of the objective's futures, followed by those of the scenario itself if it is not one of them.
    """

    objective: Objective
    terms: Sequence[Terms[UsageT]]

    @abstractmethod
    def solve_relaxation(
        self, outcomes: Sequence[Sequence[Outcome[UsageT]]], best_cost: float, budget: Budget
    ) -> Proposal:
        """Return promising decisions and a bound, given each future's outcomes so far."""

    @abstractmethod
    def fit_amounts(self, usages: Sequence[Sequence[UsageT]], budget: Budget) -> Amounts | None:
        """Return the best decision for the plans of each future, which are in order of their cost."""

    @abstractmethod
    def build_extensive_form(self, problems: Sequence[Problem], given: Amounts | None = None) -> ExtensiveForm:
        """Return the Pyomo model of the objective's futures, with the first stage fixed at `given` if that is set."""

    @abstractmethod
    def get_neutral_amounts(self) -> Amounts:
        """Return the decision to buy nothing now."""

    @abstractmethod
    def tabulate_amounts(self, amounts: Amounts, base_index: int) -> pd.DataFrame:
        """Return a decision as a table, with the prices of the future at `base_index`."""


def is_within_gap(cost: float, bound: float, max_gap: float) -> bool:
    """Return whether `cost` is finite, and at most `max_gap` or the optimality tolerance above `bound`."""
    return math.isfinite(cost) and (compute_gap(cost, bound) or 0.0) <= max(max_gap, OPTIMALITY_GAP)


def is_cost_proven(cost: float, bound: float) -> bool:
    """Return whether `bound` proves that `cost` is optimal or, if it is infinite, that no plan exists."""
    return math.isinf(bound) or is_within_gap(cost, bound, 0.0)


def get_hindsight_bound(outcomes: Sequence[Outcome[UsageT]]) -> float:
    """Return a lower bound on one future's cost under every decision."""
    return max((outcome.bound for outcome in outcomes if outcome.amounts is None), default=0.0)
