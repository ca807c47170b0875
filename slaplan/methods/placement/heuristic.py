"""The online policies and `search` as methods."""

from dataclasses import replace

import numpy as np

from slaplan.core.settings import NonNegative
from slaplan.heuristics.placement.online import paper
from slaplan.heuristics.placement.online.lifetime_aware import LifetimeAwarePolicy
from slaplan.heuristics.placement.online.simulation import Policy, simulate
from slaplan.heuristics.placement.online.single_edition_fleet import EditionsPerVm, create_fleet
from slaplan.heuristics.placement.restriction.instances import Restriction, list_initial_base_types
from slaplan.methods.placement.params import DEFAULT_PARAMS, SearchParams
from slaplan.methods.placement.schedulable import run_schedule_for_scheduler
from slaplan.methods.placement.schedule import list_search_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.placement.survival.backups import offer_with_backups
from slaplan.methods.run import Run
from slaplan.problems.placement import Placement
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import Feature


def run_dedicated(problem: Placement, run: Run[Plan]) -> None:
    """Give each tenant its own VM, of the cheapest type that fits."""
    _simulate_policy(problem, run, paper.place_dedicated)


def run_best_fit(problem: Placement, run: Run[Plan], *, editions: EditionsPerVm = "single") -> None:
    """Run the paper's best-fit policy. With `editions` "mixed", tenants of different editions may share a VM."""
    _simulate_policy(problem, run, paper.place_best_fit, editions)


def run_reserve(
    problem: Placement,
    run: Run[Plan],
    *,
    share: NonNegative | None = None,
    threshold: NonNegative = 1.0,
    reservation: paper.ReservationMode = "spare",
    editions: EditionsPerVm = "single",
) -> None:
    """Run the paper's policy that reserves capacity for announced growth."""
    policy = paper.ReservePolicy(share, threshold, reservation)
    _simulate_policy(problem, run, policy, editions)


def run_reschedule(
    problem: Placement,
    run: Run[Plan],
    *,
    share: NonNegative | None = None,
    threshold: NonNegative = 1.0,
    reservation: paper.ReservationMode = "spare",
) -> None:
    """Run the paper's policy that reserves capacity and moves tenants to make room."""
    _simulate_policy(problem, run, paper.ReschedulePolicy(share, threshold, reservation))


def run_lifetime_aware(problem: Placement, run: Run[Plan], *, protect: bool | None = None) -> None:
    """Run the policy of the method `online`. `protect` defaults to whether VMs may be launched early."""
    if protect is None:
        protect = problem.instance.lifetime.allows_prelaunch
    _simulate_policy(problem, run, LifetimeAwarePolicy(protect))


def run_search(problem: Placement, run: Run[Plan], *, params: SearchParams = DEFAULT_PARAMS) -> None:
    """Run the constructions and then the large neighbourhood search."""
    run_schedule_for_scheduler(SearchState(problem.instance, run, params), list_search_stages(params))


def _simulate_policy(problem: Placement, run: Run[Plan], policy: Policy, editions: EditionsPerVm = "mixed") -> None:
    """Offer the plan of a built-in policy. Under a type limit, its types are selected before the simulation."""
    instance = problem.instance
    if Feature.TYPE_LIMIT in instance.features:
        rng = np.random.default_rng(run.budget.seed)
        restriction = Restriction.draw(instance, list_initial_base_types(instance), 0.0, rng, run.budget)
        is_eligible = instance.types.is_eligible & restriction.is_offered[:, None]
        instance = replace(instance, types=replace(instance.types, is_eligible=is_eligible))
        run.add_note("Under rules.max_types, the policy's types were selected in advance, from all the requests.")
    plan = simulate(instance, policy, run.budget, create_fleet(instance, editions))
    offer_with_backups(problem.instance, run, plan.with_instance(problem.instance))
