"""Running a user's online policy in the same simulation as the built-in policies."""

from collections.abc import Callable
from dataclasses import dataclass

from slaplan.core.budget import Budget
from slaplan.heuristics.placement.online.fleet import Fleet
from slaplan.heuristics.placement.online.request import Request
from slaplan.heuristics.placement.online.simulation import EmptyVmListener, Policy, simulate
from slaplan.heuristics.placement.online.validating_fleet import ValidatingFleet
from slaplan.heuristics.policy_adapter import instantiate_policy
from slaplan.methods.placement.survival.backups import offer_with_backups
from slaplan.methods.run import Run
from slaplan.problems.placement import Placement
from slaplan.problems.placement.plan import Plan


@dataclass(frozen=True)
class _TimeLimitedPolicy:
    """Checks the deadline before each request, because the simulation checks too rarely for a slow policy."""

    policy: Policy
    budget: Budget
    on_empty: Callable[[int, Fleet], None] | None

    def __call__(self, request: Request, fleet: Fleet) -> int | None:
        self.budget.check()
        return self.policy(request, fleet)

    def emptied(self, vm: int, fleet: Fleet) -> None:
        if self.on_empty:
            self.on_empty(vm, fleet)


def run_user_policy(problem: Placement, run: Run[Plan], rule: Callable[..., object], /, **options: object) -> None:
    """Simulate ``rule(request, fleet, **options)``, which returns a VM. A class is instantiated with `options`."""
    policy = instantiate_policy(rule, options, ("request", "fleet"))
    on_empty = policy.emptied if isinstance(policy, EmptyVmListener) else None
    limited_policy = _TimeLimitedPolicy(policy, run.budget, on_empty)
    plan = simulate(problem.instance, limited_policy, run.budget, ValidatingFleet(problem.instance))
    offer_with_backups(problem.instance, run, plan)
