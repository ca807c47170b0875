"""Leases: which lease runs where and when, across sites."""

from collections.abc import Callable

from slaplan.core.budget import Budget
from slaplan.core.settings import build_options_model, validate_settings
from slaplan.heuristics.leases.queues import Queue, compute_scores
from slaplan.heuristics.leases.simulation import SchedulerOptions, Simulation
from slaplan.heuristics.leases.user_queue import Lease
from slaplan.io.scenario import generate_arguments
from slaplan.methods.leases.heuristic import run_fifo
from slaplan.problems.leases import FAMILIES, Leases
from slaplan.problems.leases.plan import Plan

__all__ = ["Lease", "Leases", "Plan", "Queue", "compute_scores", "generate", "simulate"]


def generate(family: str = "paper-like", **parameters: object) -> Leases:
    """Generate a seeded problem.

    Parameters
    ----------
    family
        The generator's name.
    **parameters
        Values for `size` (the number of leases), `seed`, `sites`, `nodes_per_site`, `load` (requested slots over
        available slots) and `defaulting_share` (the share of customers who do not pay).

    Returns
    -------
    Leases
        The problem, which is the same for the same arguments.

    Raises
    ------
    InputError
        If the family or a parameter is unknown, or a value is out of range.
    """
    return Leases(**generate_arguments(FAMILIES, {"family": family, **parameters}, "generate"))


def simulate(problem: Leases, new_queue: Callable[[], Queue], **options: object) -> Plan:
    """Run the event loop of `fifo` with a custom queue discipline.

    Parameters
    ----------
    problem
        The problem to schedule.
    new_queue
        A function or class that is called once for each site, and returns an empty `Queue`.
    **options
        The options of `fifo`: `negotiation`, `forwarding`, `balancing`, `give_up` and `lookahead`.

    Returns
    -------
    Plan
        The schedule, which `slaplan.evaluate` prices.

    Raises
    ------
    InputError
        If an option is unknown or invalid.
    """
    validated_options = validate_settings(build_options_model(run_fifo), options, "simulate")
    simulation = Simulation(problem, new_queue, SchedulerOptions(**dict(validated_options)))
    simulation.schedule_leases(Budget())
    return simulation.build_plan()
