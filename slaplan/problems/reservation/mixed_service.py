"""Nested limits with mixed service times: a chain over the request count of each service time, solved by sparse LU."""

from functools import lru_cache

import numpy as np

from slaplan.core.arrays import Floats, Ints, concatenate_ranges
from slaplan.core.errors import Fault, InputError
from slaplan.problems.reservation.chain import compute_tails

# The server limit for each number of distinct service times keeps one solve to about a second.
MAX_SERVERS_BY_TIME_COUNT = {2: 600, 3: 55, 4: 22, 5: 14, 6: 11, 7: 9, 8: 7}
MAX_SERVICE_TIME_RATIO = 1e6  # the solution loses this factor in precision


def get_mixed_server_limit(arrival_rate: Floats, service_time: Floats) -> int | None:
    """Return the maximum number of servers, or None if all classes with arrivals have the same service time."""
    time_count = len(set(service_time[arrival_rate > 0].tolist()))
    return None if time_count <= 1 else MAX_SERVERS_BY_TIME_COUNT.get(time_count, 0)


def require_mixed_size(arrival_rate: Floats, service_time: Floats, servers: int) -> None:
    """Raise `InputError` if the chain is too large or too ill-conditioned to solve."""
    max_servers = get_mixed_server_limit(arrival_rate, service_time)
    if max_servers is None:
        return
    times = np.unique(service_time[arrival_rate > 0])
    if servers > max_servers:
        limit = f"at most {max_servers:,} servers, not {servers:,}"
        if not max_servers:
            limit = f"no servers: {max(MAX_SERVERS_BY_TIME_COUNT)} may differ"
        message = f"With {len(times)} different service times the chain is solved for {limit}."
        remedy = (
            "Give the classes one service time and scale each rate to keep its load, "
            "or make the reservations exclusive."
        )
        raise InputError(Fault(message, key="service_time", remedy=remedy))
    if times[-1] / MAX_SERVICE_TIME_RATIO > times[0]:
        message = f"Service times may differ by a factor of {MAX_SERVICE_TIME_RATIO:,.0f} at most."
        raise InputError(Fault(message, key="service_time", remedy="Check their units."))


def compute_mixed_rejection(arrival_rate: Floats, service_time: Floats, limits: Ints) -> Floats:
    """Return the (classes,) rejection probabilities of one configuration."""
    return np.array(
        _solve_balance_equations(*(tuple(values.tolist()) for values in (arrival_rate, service_time, limits)))
    )


@lru_cache(maxsize=1024)
def _solve_balance_equations(*arguments: tuple[float, ...]) -> list[float]:
    rates, times, all_limits = map(np.array, arguments)
    birth_death_rejection = compute_tails((rates * times).tolist(), all_limits.tolist())
    is_active = (rates > 0) & (all_limits > 0)
    group_times, group = np.unique(times[is_active], return_inverse=True)
    limits = all_limits[is_active]
    if len(group_times) <= 1 or limits.min() == limits.max():  # Erlang's system depends only on the loads
        return birth_death_rejection
    load = (rates * times)[is_active]
    states = _enumerate_states([int(limits[group == index].max()) for index in range(len(group_times))])
    # With the shortest service time as the time unit, no rate overflows.
    transitions = _build_transitions(states, group_times / group_times[0], group, load, limits)
    carried_load = np.bincount(group, load * (1 - np.array(birth_death_rejection))[is_active])
    likely_state = int(np.abs(states - np.floor(carried_load)).sum(axis=1).argmin())
    weights = _compute_stationary_weights(transitions, len(states), likely_state)
    tail_mass = np.bincount(states.sum(axis=1), weights, all_limits.max() + 1)[::-1].cumsum()[::-1]
    return (tail_mass[all_limits] / tail_mass[0]).tolist()


def _build_transitions(
    states: Ints, group_times: Floats, group: Ints, load: Floats, limits: Ints
) -> tuple[Ints, Ints, Floats]:
    """Return the source state, the target state and the rate of each arrival and departure transition."""
    radix = (limits.max() + 1) ** np.arange(len(group_times))[::-1]
    code = states @ radix
    busy = states.sum(axis=1)
    transitions = []
    for index, time in enumerate(group_times):
        upper = np.flatnonzero(states[:, index])
        lower = np.searchsorted(code, code[upper] - radix[index])
        arrival_rate = (busy[lower, None] < limits) @ np.where(group == index, load / time, 0.0)
        transitions += [(lower, upper, arrival_rate), (upper, lower, states[upper, index] / time)]
    source, target, rate = map(np.concatenate, zip(*transitions, strict=True))
    return source, target, rate


def _compute_stationary_weights(transitions: tuple[Ints, Ints, Floats], state_count: int, anchor: int) -> Floats:
    """Solve the balance equations, with the equation of the likely state `anchor` replaced by a weight of 1.

    The result is an M-matrix, which needs no pivoting and whose substitutions only add, so small probabilities keep
    their relative precision.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.linalg import splu

    source, target, rate = transitions
    outflow = np.bincount(source, rate, state_count)
    is_retained = target != anchor
    diagonal = np.arange(state_count)
    coordinates = np.append(diagonal, target[is_retained]), np.append(diagonal, source[is_retained])
    matrix = coo_array((np.append(outflow, -rate[is_retained]), coordinates))
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    return factors.solve(np.where(diagonal == anchor, outflow, 0.0))


def _enumerate_states(max_counts: list[int]) -> Ints:
    """Return the (states, groups) request counts of all states, in lexicographic order."""
    counts = np.zeros((1, 0), dtype=np.int64)
    for max_count in max_counts:
        capacity = np.minimum(max_count, max(max_counts) - counts.sum(axis=1))
        parent, count = concatenate_ranges(np.zeros(len(counts), dtype=np.int64), capacity + 1)
        counts = np.column_stack([counts[parent], count])
    return counts
