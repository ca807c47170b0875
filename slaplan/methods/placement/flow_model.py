"""Solving the flow model by branch and price, with its plans and bounds reported to a run."""

import math
from collections.abc import Callable
from contextlib import suppress

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.methods.models import SOLVER_INFEASIBLE_CAUSE
from slaplan.methods.run import Run
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan

NETWORK_BUILD_FRACTION = 0.4  # a network that takes more of the budget to build is too large to solve


def solve_flow_model(
    instance: Instance,
    run: Run[Plan],
    budget: Budget,
    max_arcs: float,
    get_external_cost: Callable[[], float | None] = lambda: None,
    price_factors: Floats | None = None,
) -> bool:
    """Run branch and price until there is a proof or `budget` ends. Return False if the network cannot be built.

    `get_external_cost` returns the cost of the best plan in another process, which prunes the search tree too.
    The (slices, types) `price_factors` multiply the prices, as they must in the evaluator of `run`.
    """
    from slaplan.formulations.placement.flow import network
    from slaplan.formulations.placement.flow.branch_and_price import BranchAndPrice
    from slaplan.formulations.placement.flow.diving import DivingHeuristic, ScaleTooCoarseError

    if not network.is_applicable(instance):
        return False
    try:
        flow_network = network.build_network(instance, int(max_arcs), budget.allocate_fraction(NETWORK_BUILD_FRACTION))
    except (network.NetworkTooLargeError, TimeLimitExceeded):
        return False

    def get_best_cost() -> float:
        return min((cost for cost in (run.cost, get_external_cost()) if cost is not None), default=math.inf)

    def report_bound(bound: float) -> None:
        if bound < math.inf:
            run.prove(bound)
        else:
            run.report_infeasible(SOLVER_INFEASIBLE_CAUSE)

    with suppress(TimeLimitExceeded):
        while True:
            with suppress(ScaleTooCoarseError):  # restart with the costs scaled to the better plan
                diving = DivingHeuristic(instance, flow_network, budget, get_best_cost, run.offer, price_factors)
                BranchAndPrice(diving, report_bound).solve(run.bound or 0.0)
                break
    return True
