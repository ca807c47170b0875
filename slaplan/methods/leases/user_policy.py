"""A user's online policy as a method."""

from collections.abc import Callable

from slaplan.heuristics.leases.simulation import SchedulerOptions, Simulation
from slaplan.heuristics.leases.user_queue import build_queue_factory
from slaplan.heuristics.policy_adapter import instantiate_policy
from slaplan.methods.leases.heuristic import run_scheduler
from slaplan.methods.run import Run
from slaplan.problems.leases import Leases
from slaplan.problems.leases.plan import Plan


def run_user_policy(problem: Leases, run: Run[Plan], policy: Callable[..., object], /, **options: object) -> None:
    """Simulate the sites with `policy(waiting, now)` selecting the lease that a site starts next."""
    create_queue = build_queue_factory(problem, instantiate_policy(policy, options, ("waiting", "now")))
    run_scheduler(problem, run, lambda: Simulation(problem, create_queue, SchedulerOptions()))
