"""Runs a user's online policy as the strategy of the scenario's account."""

from collections.abc import Callable

from slaplan.heuristics.federation.levels import ThreeLevels
from slaplan.heuristics.federation.state import RuleViolationError
from slaplan.heuristics.federation.user_policy import UserStrategy
from slaplan.methods.federation.heuristic import run_strategy
from slaplan.methods.run import Run
from slaplan.problems.federation import Federation
from slaplan.problems.federation.plan import Plan


def run_user_policy(problem: Federation, run: Run[Plan], policy: Callable[..., object], /, **options: object) -> None:
    """Simulate a new instance of `policy` for each controlled provider. A rule violation makes the run invalid."""
    configured = problem.providers.strategies
    try:
        run_strategy(problem, run, lambda provider: UserStrategy(policy, options, ThreeLevels(*configured[provider])))
    except RuleViolationError as error:
        # The simulation ended at the violation, so the evaluation has no plan.
        run.policy_violations = error.faults
