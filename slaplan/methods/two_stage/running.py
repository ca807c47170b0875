"""Runs a method on one future."""

from collections.abc import Callable
from typing import TypeVar

from slaplan.core.problem import PlanT, Problem
from slaplan.core.result import Result
from slaplan.core.types import SettingValues
from slaplan.methods.registry import Method
from slaplan.methods.run import Run
from slaplan.methods.solving import INITIAL_PLAN_STAGE, solve

ProblemT = TypeVar("ProblemT", bound=Problem)


def run_from_start(
    problem: ProblemT, function: Callable[[ProblemT, Run[PlanT]], object], start: PlanT | None, limits: SettingValues
) -> Result[PlanT]:
    """Solve with the anytime method `function`. Unlike an initial plan of `solve`, `start` may be invalid."""

    def run_method(_: Problem, run: Run[PlanT]) -> None:
        if start is not None:
            run.offer(start, stage=INITIAL_PLAN_STAGE)
        if not run.is_solved:
            function(problem, run)

    result = solve(problem, Method("auto", run_method, anytime=True), **limits)
    if result.interrupted:
        raise KeyboardInterrupt
    return result
