"""Solves variants of one problem within a shared time limit."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from slaplan.core.budget import Budget
from slaplan.core.errors import InputError
from slaplan.core.problem import Plan, Problem
from slaplan.core.result import Result
from slaplan.core.types import SettingValues
from slaplan.io.restrictions import Restriction
from slaplan.io.scenario import parse_overrides
from slaplan.methods.registry import MethodLike, resolve_method
from slaplan.methods.run import Run
from slaplan.methods.solving import evaluate, solve

MIN_RUN_SECONDS = 0.2


@dataclass(frozen=True)
class Resolver:
    """The problem, the method, the keywords of `solve` other than the time limit, and the deadline of all runs."""

    problem: Problem
    method: MethodLike
    keywords: SettingValues
    budget: Budget
    on_step: Callable[[str], None]

    def allocate_fraction(self, fraction: float) -> "Resolver":
        """Return the resolver for `fraction` of the remaining time."""
        return replace(self, budget=self.budget.allocate_fraction(fraction))

    def apply_overrides(self, overrides: SettingValues) -> Problem:
        """Return the problem with `overrides`, whose keys are dotted as in `--set`."""
        return self.problem.replace(**parse_overrides(self.problem.kind, overrides))

    def lift_restrictions(self, restrictions: Iterable[Restriction]) -> Problem:
        """Return the problem without `restrictions`."""
        return self.apply_overrides({key: value for item in restrictions for key, value in item.overrides.items()})

    def solve_variant(self, variant: Problem, start: Plan | None = None, stops_at_plan: bool = False) -> Result:
        """Solve `variant` until the deadline, from `start` if that is valid in it."""
        keywords = dict(self.keywords)
        if self.budget.deadline < math.inf:
            keywords["time_limit"] = max(self.budget.remaining, MIN_RUN_SECONDS)
        accepts_start = resolve_method(variant, self.method, {})[0].accepts_initial_plan
        if start is not None and accepts_start and price_plan(variant, start) is not None:
            keywords["initial_plan"] = start
        result = solve(variant, self.method, progress=_stop_at_plan if stops_at_plan else None, **keywords)
        if result.interrupted:
            raise KeyboardInterrupt
        return result


def price_plan(problem: Problem, plan: Plan, allows_faults: bool = False) -> float | None:
    """Return the cost in `problem` of a plan for one of its variants, or None if it is invalid there."""
    try:
        evaluation = evaluate(problem, plan.tables())
    except InputError:  # its tables have columns that this variant does not take
        return None
    return evaluation.cost if evaluation.valid or allows_faults else None


def _stop_at_plan(run: Run) -> None:
    if run.best is not None:
        run.end_early()
