"""The first stage that buys a fleet."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

import pandas as pd

from slaplan.core.budget import Budget
from slaplan.core.problem import Problem
from slaplan.core.problem_registry import load_spec
from slaplan.formulations.two_stage.fleet_master import FleetMaster
from slaplan.methods.two_stage.fleet_future import FleetDescription
from slaplan.methods.two_stage.stage import FirstStage, Outcome, Proposal, get_hindsight_bound
from slaplan.problems.two_stage.fleet import FleetTerms, FleetUsage
from slaplan.problems.two_stage.objective import Amounts, Objective

if TYPE_CHECKING:
    from slaplan.formulations.two_stage.extensive import ExtensiveForm

MAX_INTEGER_COLUMNS = 1000  # of a relaxation that is solved with integer counts
MAX_FITTED_PLANS = 4  # of each future
PROPOSAL_GAP = 1e-3
RELAXATION_FRACTION = 0.6  # of the time


class FleetStage(FirstStage[FleetUsage]):
    """The counts of the offerings that exist in every future."""

    terms: Sequence[FleetTerms]

    def __init__(self, objective: Objective, descriptions: Sequence[FleetDescription]) -> None:
        self.objective = objective
        self.terms = [description.terms for description in descriptions]
        self._descriptions = descriptions[: len(objective)]
        self._max_count = max(description.max_count for description in descriptions)
        names = (terms.names for terms in self.terms[: len(objective)])
        self.fleet_names: pd.Index = reduce(lambda left, right: left[left.isin(right)], names)

    def solve_relaxation(
        self, outcomes: Sequence[Sequence[Outcome[FleetUsage]]], best_cost: float, budget: Budget
    ) -> Proposal:
        """Solve the model with covering rows for a bound, and on the offerings of the known plans for a fleet.

        The rows admit fleets of small VMs that no packing can fill, whereas the plans' offerings pack well.
        """
        min_costs = [get_hindsight_bound(future_outcomes) for future_outcomes in outcomes]
        column_count = len(self.fleet_names) + sum(len(description.top_ups) for description in self._descriptions)
        is_integer = column_count <= MAX_INTEGER_COLUMNS
        counts, bound = self._build_relaxation(self.fleet_names, min_costs, is_integer, is_integer).solve_counts(
            budget.allocate_fraction(RELAXATION_FRACTION)
        )
        used_names = {
            name
            for future_outcomes in outcomes
            for outcome in future_outcomes
            if outcome.usage
            for name in outcome.usage.counts
        }
        names = self.fleet_names[self.fleet_names.isin(used_names)]
        restricted_counts, _ = self._build_relaxation(names, min_costs, True, is_integer).solve_counts(
            budget, PROPOSAL_GAP
        )
        candidates = [restricted_counts, counts if is_integer else None]
        return Proposal([candidate for candidate in candidates if candidate is not None], bound)

    def _build_relaxation(
        self, names: pd.Index, min_costs: Sequence[float], is_fleet_integer: bool, is_top_up_integer: bool
    ) -> FleetMaster:
        master = FleetMaster(self.objective, names, self._max_count, is_fleet_integer)
        for description, min_cost in zip(self._descriptions, min_costs, strict=True):
            master.add_relaxed_future(
                description.terms, description.top_ups, description.rows, min_cost, is_top_up_integer
            )
        return master

    def fit_amounts(self, usages: Sequence[Sequence[FleetUsage]], budget: Budget) -> Amounts | None:
        """Choose a fleet together with one of each future's cheapest plans."""
        usages = [future_usages[:MAX_FITTED_PLANS] for future_usages in usages]
        used_names = {name for future_usages in usages for usage in future_usages for name in usage.counts}
        names = self.fleet_names[self.fleet_names.isin(used_names)]
        master = FleetMaster(self.objective, names, self._max_count, is_integer=True)
        for terms, future_usages in zip(self.terms, usages, strict=False):
            master.add_restricted_future(terms, future_usages)
        return master.solve_counts(budget)[0]

    def build_extensive_form(self, problems: Sequence[Problem], given: Amounts | None = None) -> ExtensiveForm:
        """Return the model with each future's placement MILP. The top-up's terms include the commitments."""
        from slaplan.formulations.two_stage.extensive import build_fleet_form

        formulations = [
            load_spec(problem.kind).build_formulation(
                problem.replace(commitments=None) if terms.commitments else problem
            )
            for problem, terms in zip(problems, self.terms, strict=False)
        ]
        terms = self.terms[: len(problems)]
        max_count = int(max([self._max_count, *(given or {}).values()]))
        return build_fleet_form(self.objective, formulations, terms, self.fleet_names, max_count, given)

    def get_neutral_amounts(self) -> Amounts:
        """Return the empty fleet."""
        return {}

    def tabulate_amounts(self, amounts: Amounts, base_index: int) -> pd.DataFrame:
        """Return a row for each offering, the most expensive first, with `type`, `zone`, `market`, `count`, `price`."""
        rows = []
        for name, count in amounts.items():
            terms = next(terms for terms in (self.terms[base_index], *self.terms) if name in terms.names)
            index = terms.names.get_loc(name)
            rows.append((*terms.offerings.iloc[index], int(count), float(terms.price[index])))
        rows.sort(key=lambda row: (-row[3] * row[4], *row[:3]))
        return pd.DataFrame(rows, columns=["type", "zone", "market", "count", "price"])
