"""Solves one future of a scenario that has commitments, with or without given levels."""

import math
import time
from dataclasses import dataclass, replace

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Plan, Problem
from slaplan.core.problem_registry import load_spec
from slaplan.core.types import SettingValues
from slaplan.methods.registry import get_methods
from slaplan.methods.two_stage.running import run_from_start
from slaplan.methods.two_stage.stage import FutureModel, Outcome
from slaplan.problems.commitments.terms import PlanSpend
from slaplan.problems.two_stage.levels import LevelTerms
from slaplan.problems.two_stage.objective import Amounts

SEARCH_FRACTION = 0.75  # of the time; the cuts get the rest


@dataclass(frozen=True, eq=False)
class LevelDescription:
    """What the master problems need to know of one future."""

    terms: LevelTerms
    prices: Floats | None  # (types,) or None if they vary over time
    estimate: PlanSpend


class LevelFuture(FutureModel[PlanSpend]):
    """A problem whose whole plan is made once the future is known."""

    terms: LevelTerms

    def __init__(self, problem: Problem, needs_cuts: bool = False) -> None:
        hooks = load_spec(problem.kind).commitment_hooks
        commitments = hooks and hooks.get_commitments(problem)
        if hooks is None or not commitments:
            message = "there is nothing to decide: the scenario has no commitments, and only a snapshot has a fleet."
            if problem.kind == "placement":
                message = "there are no commitments whose levels could be decided."
            remedy = 'Add commitments = "commitments.csv", with the columns name and discount.'
            raise InputError(Fault(message, key="commitments", remedy=remedy))
        self.problem = problem
        self.terms = LevelTerms(commitments)
        self.horizon_hours = commitments.horizon_hours
        self._hooks = hooks
        self._needs_cuts = needs_cuts

    def describe_future(self) -> LevelDescription:
        """Return the future's terms, with an estimate of its spend."""
        return LevelDescription(
            self.terms, self._hooks.list_prices(self.problem), self._hooks.estimate_spend(self.problem)
        )

    def measure_usage(self, plan: Plan) -> PlanSpend | None:
        """Return the spend of `plan`, or None if it is invalid at every level."""
        return self._hooks.compute_spend(self.problem, plan) if self.problem.evaluate(plan).valid else None

    def solve_future(self, amounts: Amounts | None, start: Plan | None, limits: SettingValues) -> Outcome[PlanSpend]:
        """Search for the cheapest plan at the levels `amounts`, or with its own best levels."""
        if amounts is not None and (fault := self.terms.find_fault(amounts)):
            return Outcome(amounts, bound=math.inf, causes=(fault,))
        problem = self.problem
        if amounts is not None:
            problem = self._hooks.with_levels(problem, self.terms.align_levels(amounts))
        needs_cuts = self._needs_cuts and amounts is not None
        deadline = time.monotonic() + (limits["time_limit"] or math.inf)
        if needs_cuts and limits["time_limit"]:
            limits = limits | {"time_limit": limits["time_limit"] * SEARCH_FRACTION}
        result = run_from_start(problem, get_methods(problem)["auto"].function, start, limits)
        plan = result.plan if result.valid else None
        outcome = self.create_outcome(amounts, plan, result.bound, result.infeasibility_causes)
        if plan is None or not needs_cuts:
            return outcome
        budget = Budget(deadline, limits["iterations"], limits["threads"], limits["seed"])
        start_time = time.monotonic()
        cuts = self._hooks.compute_level_cuts(problem, plan, budget)
        return replace(outcome, cuts=cuts, cut_seconds=time.monotonic() - start_time)
