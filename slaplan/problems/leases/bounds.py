"""Lower bounds that need no solver: the standalone bound, and subgradient ascent on a Lagrangian relaxation."""

from collections.abc import Iterator

import numpy as np

from slaplan.core.budget import Budget
from slaplan.problems.leases.instance import Instance
from slaplan.problems.leases.offers import Configurations, Offers, build_offers
from slaplan.problems.leases.relaxation import CapacityRelaxation

MAX_STANDALONE_CONFIGURATIONS = 1_000_000
INITIAL_STEP_SCALE = 0.25
MIN_STEP_SCALE = 1e-3
DEFLECTION = 0.7  # the weight of the previous direction in the next one
MIN_RELATIVE_IMPROVEMENT = 1e-5
MAX_STALLED_STEPS = 15


def compute_standalone_bound(problem: Instance, configurations: Configurations) -> float:
    """Return the sum of the costs that the leases would have if each were the only lease.

    Offers are built only for the leases that fit no site as requested. Those beyond
    `MAX_STANDALONE_CONFIGURATIONS` are treated as if they fitted, which can only lower the bound.
    """
    requests = problem.requests
    is_servable = configurations.count > 0
    max_machines = problem.compute_max_machines(np.arange(len(requests)), requests.cpu, requests.memory)
    oversized = np.flatnonzero(is_servable & (max_machines < requests.machines))
    oversized = oversized[np.cumsum(configurations.count[oversized]) <= MAX_STANDALONE_CONFIGURATIONS]
    offers = build_offers(problem, configurations, oversized, Budget())
    min_cost = np.where(is_servable, 0.0, np.inf)
    min_cost[oversized] = np.inf
    np.minimum.at(min_cost, offers.lease, offers.cost)
    return float(np.minimum(min_cost + requests.non_payment_penalty, requests.payment).sum())


def iterate_lagrangian_bounds(problem: Instance, offers: Offers, upper_bound: float, budget: Budget) -> Iterator[float]:
    """Yield a Lagrangian lower bound for each deflected subgradient step, until the step size vanishes.

    All non-negative multipliers give a valid bound. `upper_bound` is the cost of a known plan, and is the target
    of Polyak's step size.
    """
    if not len(offers):
        return
    relaxation = CapacityRelaxation(problem, offers, budget)
    multipliers = np.zeros(relaxation.shape)
    direction = np.zeros(relaxation.shape)
    best_bound = -np.inf
    step_scale = INITIAL_STEP_SCALE
    stalled_steps = 0
    while step_scale > MIN_STEP_SCALE:
        bound, subgradient = relaxation.evaluate_multipliers(multipliers)
        yield bound
        budget.check()
        has_improved = bound > best_bound + MIN_RELATIVE_IMPROVEMENT * upper_bound
        stalled_steps = 0 if has_improved else stalled_steps + 1
        best_bound = max(best_bound, bound)
        has_overshot = bound < best_bound - (upper_bound - best_bound)
        if stalled_steps == MAX_STALLED_STEPS or has_overshot:
            step_scale /= 2
            stalled_steps = 0
        direction = DEFLECTION * direction + subgradient
        direction[(multipliers <= 0) & (direction < 0)] = 0
        if bound >= upper_bound or not direction.any():
            return
        step_size = step_scale * (upper_bound - bound) / np.square(direction).sum()
        multipliers = np.maximum(multipliers + step_size * direction, 0)
