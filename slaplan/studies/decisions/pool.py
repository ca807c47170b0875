"""Every plan and bound that has been found for each future. Any of the plans can be priced under any decision."""

import math
from collections.abc import Hashable, Sequence
from typing import Generic

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.methods.two_stage.stage import FirstStage, Outcome, UsageT, get_hindsight_bound, is_cost_proven
from slaplan.problems.two_stage.objective import Amounts


def create_key(amounts: Amounts | None) -> Hashable:
    """Return a decision in a form that a dict can have as its key."""
    return None if amounts is None else frozenset(amounts.items())


class OutcomePool(Generic[UsageT]):
    """The outcomes by future: first those of the objective, and then that of the scenario itself if it is not one."""

    def __init__(self, stage: FirstStage[UsageT]) -> None:
        self.stage = stage
        self.outcomes: list[list[Outcome[UsageT]]] = [[] for _ in stage.terms]
        self._costs: dict[tuple[int, Hashable], list[float]] = {}

    @property
    def weighted_outcomes(self) -> Sequence[Sequence[Outcome[UsageT]]]:
        """The outcomes of the objective's futures."""
        return self.outcomes[: len(self.stage.objective)]

    def list_runs(self, index: int, amounts: Amounts | None) -> list[Outcome[UsageT]]:
        """Return the outcomes of solving one future under exactly `amounts`."""
        return [outcome for outcome in self.outcomes[index] if outcome.amounts == amounts]

    def rank_outcomes(self, index: int, amounts: Amounts | None) -> list[tuple[float, Outcome[UsageT]]]:
        """Return one future's plans with their costs under `amounts`, or under their own best, the cheapest first."""
        outcomes = self.outcomes[index]
        terms = self.stage.terms[index]
        costs = self._costs.setdefault((index, create_key(amounts)), [])
        for outcome in outcomes[len(costs) :]:
            if outcome.usage is None:
                costs.append(math.inf)
            else:
                costs.append(
                    terms.compute_cost(
                        outcome.usage, terms.choose_amounts(outcome.usage) if amounts is None else amounts
                    )
                )
        ranked = [(cost, outcome) for cost, outcome in zip(costs, outcomes, strict=True) if outcome.usage is not None]
        return sorted(ranked, key=lambda entry: entry[0])

    def find_best(self, index: int, amounts: Amounts | None) -> tuple[float, Outcome[UsageT] | None]:
        """Return the first of `rank_outcomes`, or infinity and None if no plan fits `amounts`."""
        ranked = self.rank_outcomes(index, amounts)
        return ranked[0] if ranked and math.isfinite(ranked[0][0]) else (math.inf, None)

    def compute_costs(self, amounts: Amounts | None) -> Floats:
        """Return the (futures,) costs of the best plans under `amounts`, or with knowledge of the future."""
        return np.array([self.find_best(index, amounts)[0] for index in range(len(self.stage.objective))])

    def get_bound(self, index: int, amounts: Amounts | None) -> float:
        """Return a lower bound on one future's cost under `amounts`."""
        return max([get_hindsight_bound(self.outcomes[index]), *(run.bound for run in self.list_runs(index, amounts))])

    def get_bounds(self, amounts: Amounts | None) -> Floats:
        """Return `get_bound` for each of the objective's futures."""
        return np.array([self.get_bound(index, amounts) for index in range(len(self.stage.objective))])

    def is_proven(self, index: int, amounts: Amounts | None) -> bool:
        """Return whether no run can lower one future's cost under `amounts`."""
        return is_cost_proven(self.find_best(index, amounts)[0], self.get_bound(index, amounts))
