"""The first stage that chooses commitment levels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, find_common_divisor
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.formulations.two_stage.level_master import LevelRange, PointBound, fit_levels, solve_level_relaxation
from slaplan.methods.two_stage.level_future import LevelDescription
from slaplan.methods.two_stage.stage import FirstStage, Outcome, Proposal, get_hindsight_bound
from slaplan.problems.commitments.terms import LevelCut, PlanSpend
from slaplan.problems.two_stage.levels import LevelTerms
from slaplan.problems.two_stage.objective import Amounts, Objective

if TYPE_CHECKING:
    from slaplan.formulations.two_stage.extensive import ExtensiveForm

SNAP_TOLERANCE = 1e-6  # in steps; a solver's level that is this close to a multiple is that multiple


class LevelStage(FirstStage[PlanSpend]):
    """The levels that every future allows."""

    terms: Sequence[LevelTerms]

    def __init__(self, objective: Objective, descriptions: Sequence[LevelDescription], names: Sequence[str]) -> None:
        """`names` are those of the futures, for messages."""
        self.objective = objective
        self.terms = [description.terms for description in descriptions]
        for terms, name in zip(self.terms, names, strict=True):
            if terms.commitments.names != self.terms[0].commitments.names:
                message = f"The futures {names[0]!r} and {name!r} have different commitments."
                raise InputError(Fault(message, key="commitments", remedy="Give all the same names in the same order."))
        descriptions = descriptions[: len(objective)]
        self._commitments = [description.terms.commitments for description in descriptions]
        self._estimates = [description.estimate for description in descriptions]
        low = np.array([commitments.min_level for commitments in self._commitments])
        high = np.array([commitments.max_level for commitments in self._commitments])
        for index in np.flatnonzero(low.max(axis=0) > high.min(axis=0)):
            owner = names[int(low[:, index].argmax())]
            limiter = names[int(high[:, index].argmin())]
            message = (
                f"No level of {self._commitments[0].names[index]!r} suits every future: "
                f"{owner!r} owns more than {limiter!r} allows."
            )
            raise InputError(Fault(message, key="commitments", remedy="Give the futures the same owned level."))
        self.limits = LevelRange(low.max(axis=0), high.min(axis=0), np.zeros(low.shape[1]))
        self._steps = self._find_steps([description.prices for description in descriptions])

    def estimate_amounts(self, budget: Budget) -> Amounts:
        """Return the best levels for the estimates of the futures' spend."""
        amounts = self.fit_amounts([[estimate] for estimate in self._estimates], budget)
        return amounts or self.get_neutral_amounts()

    def solve_relaxation(
        self, outcomes: Sequence[Sequence[Outcome[PlanSpend]]], best_cost: float, budget: Budget
    ) -> Proposal:
        """Minimise the objective over the cuts and the bounds that the futures' runs have proven."""
        if math.isinf(best_cost):
            return Proposal([self.get_neutral_amounts()])
        # Under a budget, a plan is valid only at some levels, so a bound at one level says nothing about another.
        has_budget = any(
            math.isfinite(outcome.usage.max_net_cost)
            for future_outcomes in outcomes
            for outcome in future_outcomes
            if outcome.usage
        )
        bounds_by_levels: dict[tuple[float, ...], Floats] = {}
        for index, future_outcomes in enumerate(outcomes):
            for outcome in future_outcomes:
                if outcome.amounts is not None and math.isfinite(outcome.bound) and not has_budget:
                    levels = tuple(self.terms[0].align_levels(outcome.amounts))
                    bounds = bounds_by_levels.setdefault(levels, np.zeros(len(outcomes)))
                    bounds[index] = max(bounds[index], outcome.bound)
        points = [PointBound(np.array(levels), bounds) for levels, bounds in bounds_by_levels.items()]
        limits = self.limits
        if not (has_budget or self.objective.is_worst):
            limits = LevelRange(limits.low, limits.high, self._steps)
        cuts = [self._list_cuts(future_outcomes) for future_outcomes in outcomes]
        solution, bound = solve_level_relaxation(
            self.objective, self._commitments, cuts, points, limits, best_cost, budget
        )
        return Proposal([] if solution is None else [self._name_levels(solution)], bound)

    def _list_cuts(self, outcomes: Sequence[Outcome[PlanSpend]]) -> list[LevelCut]:
        """Return the lower bounds on one future's cost that hold at all the allowed levels."""
        flat_cut = LevelCut(get_hindsight_bound(outcomes), np.zeros(len(self.limits.low)))
        return [flat_cut, *(cut for outcome in outcomes for cut in outcome.cuts)]

    def fit_amounts(self, usages: Sequence[Sequence[PlanSpend]], budget: Budget) -> Amounts | None:
        """Return the best levels for each future's first plan."""
        spends = [future_usages[0] for future_usages in usages]
        levels = fit_levels(self.objective, self._commitments, spends, self.limits, budget)
        return None if levels is None else self._name_levels(levels)

    def build_extensive_form(self, problems: Sequence[Problem], given: Amounts | None = None) -> ExtensiveForm:
        """Return the model with each future's own MILP."""
        from slaplan.formulations.two_stage.extensive import build_level_form

        formulations = [load_spec(problem.kind).build_formulation(problem) for problem in problems]
        return build_level_form(self.objective, formulations, self.terms[: len(problems)], given)

    def get_neutral_amounts(self) -> Amounts:
        """Return the levels that are owned."""
        return self.terms[0].name_levels(self.limits.low)

    def tabulate_amounts(self, amounts: Amounts, base_index: int) -> pd.DataFrame:
        """Return a row for each commitment, with `name`, `level`, `owned`, `to_buy` and `discount`."""
        commitments = self.terms[base_index].commitments
        levels = self.terms[base_index].align_levels(amounts)
        columns = {"name": commitments.names, "level": levels, "owned": commitments.owned}
        to_buy = (levels - commitments.owned).clip(0).round(12)
        return pd.DataFrame(columns | {"to_buy": to_buy, "discount": commitments.discount})

    def _find_steps(self, future_prices: Sequence[Floats | None]) -> Floats:
        """Return a divisor of each commitment's prices and limits. A plan's cost is linear between its multiples."""
        steps = np.zeros(len(self.limits.low))
        fixed_prices = [prices for prices in future_prices if prices is not None]
        if len(fixed_prices) < len(future_prices):
            return steps
        for index, (low, high) in enumerate(zip(self.limits.low, self.limits.high, strict=True)):
            values = [
                prices[commitments.type_commitment == index]
                for prices, commitments in zip(fixed_prices, self._commitments, strict=True)
            ]
            steps[index] = find_common_divisor(np.hstack([*values, low, high if math.isfinite(high) else 0.0]))
        return steps

    def _name_levels(self, levels: Floats) -> Amounts:
        """Return a solver's `levels` without its rounding errors."""
        steps = self._steps
        multiples = levels / np.where(steps > 0, steps, np.nan)
        levels = np.where(abs(multiples - multiples.round()) < SNAP_TOLERANCE, multiples.round() * steps, levels)
        return self.terms[0].name_levels(levels.clip(self.limits.low, self.limits.high))
