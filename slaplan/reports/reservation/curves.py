"""Each class's share of rejected or late jobs near a plan, as a function of its servers or its reservations."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.reservation.instance import Instance
from slaplan.problems.reservation.problem import Reservation

POINTS_PER_SIDE = 20
TIMEOUT_SECONDS = 0.4  # for a curve's inner points, in the variants whose evaluation is slow
REPLAY_TIMEOUT_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Curves:
    """The shares of rejected or late jobs at sampled values of one parameter."""

    values: Ints  # (points,) in increasing order
    miss_share: Floats  # (points, classes)
    plan_value: int


def compute_server_curves(problem: Reservation, limits: Ints) -> Curves:
    """Vary the number of servers under the plan's reservations."""
    servers = int(limits.max())
    low, high = select_server_range(problem, servers)
    return _sample_curves(problem, lambda count: np.maximum(limits + count - servers, 0), low, servers, high)


def select_server_range(problem: Reservation, servers: int) -> tuple[int, int]:
    """Return the fewest and the most servers of a curve around `servers`. For a log, it reaches the Poisson figure."""
    # The busy servers' spread is about √servers. In overload, the excess load sets the scale instead.
    half_width = math.ceil(max(4, 1.5 * math.sqrt(servers), min(problem.load.sum() - servers, servers / 2)))
    if problem.log is not None:
        half_width = max(half_width, abs(servers - int(problem.poisson_limits.max())))
    return max(0, servers - half_width), min(problem.max_servers, servers + half_width)


def compute_reservation_curves(instance: Instance, limits: Ints) -> Curves:
    """Vary the largest reservation, and the others in proportion, on the plan's servers.

    If the plan reserves nothing, servers are withheld from the class with the loosest target.
    """
    servers = int(limits.max())
    reserved = servers - limits
    max_reserved = int(reserved.max())
    proportions = (
        reserved / max_reserved if max_reserved else np.arange(len(limits)) == instance.max_miss_share.argmax()
    )
    high = min(servers, max(8, 2 * max_reserved))
    return _sample_curves(
        instance, lambda count: servers - np.rint(count * proportions).astype(np.int64), 0, max_reserved, high
    )


def _sample_curves(
    instance: Instance, get_limits: Callable[[int], Ints], low: int, plan_value: int, high: int
) -> Curves:
    """Sample from `low` to `high`, from coarse to fine, so that a slow chain gets fewer points."""
    timeout_seconds = TIMEOUT_SECONDS if instance.log is None else REPLAY_TIMEOUT_SECONDS
    deadline = math.inf if instance.is_birth_death else time.monotonic() + timeout_seconds
    steps = sorted(range(1, POINTS_PER_SIDE), key=lambda step: -math.gcd(step, POINTS_PER_SIDE))
    inner = [plan_value + round((end - plan_value) * step / POINTS_PER_SIDE) for step in steps for end in (low, high)]
    share_by_value: dict[int, Floats] = {}
    for value in dict.fromkeys([plan_value, low, high, *inner]):
        if value not in (plan_value, low, high) and time.monotonic() > deadline:
            break
        share_by_value[value] = instance.compute_miss_share(get_limits(value)[None])[0]
    values = sorted(share_by_value)
    return Curves(np.array(values), np.array([share_by_value[value] for value in values]), plan_value)
