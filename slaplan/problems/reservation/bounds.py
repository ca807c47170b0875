"""Bounds on the cost, the servers and the limits that need no search."""

import math

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.problem import TOLERANCE
from slaplan.problems.reservation.instance import Instance
from slaplan.problems.reservation.trunk_reservation import (
    TrunkReservationSearch,
    compute_erlang_loss,
    compute_erlang_servers,
    find_first_true,
)

ROUNDING_SLACK = 1e-6  # keeps floating-point error from raising a bound on a limit


def compute_bound_at(instance: Instance, servers: int) -> float:
    """Return a lower bound on the cost of the plans with exactly `servers`.

    Each of the instance's cost groups loses at least the load that it would lose if it had every server to itself.
    """
    if not instance.is_poisson_loss:
        return instance.server_price * servers
    weights, members = instance.cost_groups
    is_erlang_system = instance.exclusive or (instance.is_birth_death and not instance.buffer)
    return instance.server_price * servers + sum(
        weight * (load * compute_erlang_loss(load, servers) if is_erlang_system else max(load - servers, 0.0))
        for weight, load in zip(weights.tolist(), (members @ instance.load).tolist(), strict=True)
        if weight
    )


def compute_lower_bound(instance: Instance, min_servers: int = 0) -> float:
    """Return a lower bound on the cost of the valid plans with at least `min_servers`."""
    if instance.servers is not None:
        return compute_bound_at(instance, instance.servers) if min_servers <= instance.servers else math.inf

    def is_past_minimum(servers: int) -> bool:
        return compute_bound_at(instance, servers + 1) >= compute_bound_at(instance, servers)

    # Erlang's loss formula is convex in the number of servers, so the first local minimum is global.
    return compute_bound_at(instance, find_first_true(is_past_minimum, max(min_servers, instance.min_servers)))


def compute_server_range(instance: Instance, max_cost: float) -> range:
    """Return the numbers of servers with which a valid plan can cost at most `max_cost`."""
    if instance.servers is not None:
        return range(instance.servers, instance.servers + 1)
    max_cost *= 1 + TOLERANCE
    stop = find_first_true(lambda servers: compute_lower_bound(instance, servers) > max_cost, instance.min_servers)
    start = find_first_true(
        lambda servers: servers >= stop or compute_bound_at(instance, servers) <= max_cost, instance.min_servers
    )
    return range(start, stop)


def compute_min_limits(instance: Instance, max_rejection: Floats, max_servers: int) -> Ints:
    """Return (classes,) lower bounds on the limits that meet `max_rejection` on at most `max_servers`, unbuffered."""
    loads = instance.load.tolist()
    if instance.is_birth_death:
        search = TrunkReservationSearch(loads, max_rejection.tolist())
        min_limits = np.array(search.compute_limit_bounds(compute_erlang_servers))
    else:
        min_limits = np.array(list(map(compute_erlang_servers, loads, max_rejection.tolist())))
    if not instance.exclusive:
        # The mean number of busy servers is at least the carried load. It is below a class's limit except for
        # that class's share of rejections, which bounds the limit from below.
        carried_load = float(instance.load @ np.maximum(1 - max_rejection, 0)) * (1 - TOLERANCE)
        has_target = max_rejection < 1 - ROUNDING_SLACK
        targets = max_rejection[has_target]
        required = 1 + (carried_load - targets * max_servers) / (1 - targets)
        rounded = np.where(required > 1, np.ceil(required - ROUNDING_SLACK), 0)
        min_limits[has_target] = np.maximum(min_limits[has_target], rounded)
    return min_limits


def compute_shared_servers(instance: Instance) -> int:
    """Return the cheapest valid number of servers with no reservation; with a buffer, the first local minimum.

    With equal limits the probabilities depend only on the loads, so this applies to every variant. For a log, it
    is the number with which every job starts at once.
    """
    if not instance.is_poisson_loss:
        return instance.min_servers if instance.log is None else instance.log.peak_servers
    load = float(instance.load.sum())
    total_loss_cost = float(instance.total_loss_cost.sum())

    def is_next_server_unprofitable(servers: int) -> bool:
        rejection = compute_erlang_loss(load, servers, instance.buffer)
        saving = total_loss_cost * (rejection - compute_erlang_loss(load, servers + 1, instance.buffer))
        return saving <= instance.server_price

    return find_first_true(is_next_server_unprofitable, instance.build_limit_search().compute_unreserved_servers())


def compute_partitioned_servers(instance: Instance) -> int:
    """Return the servers that the targets need if each class has a separate pool, with its own buffer."""
    pools = zip(instance.load.tolist(), instance.tolerated_rejection.tolist(), strict=True)
    return sum(compute_erlang_servers(load, target, instance.buffer) for load, target in pools)
