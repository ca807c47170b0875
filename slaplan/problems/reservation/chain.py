"""Rejection probabilities of the birth-death chain, for one configuration.

A class is admitted while fewer requests than its threshold are present. A segment is the states between two
consecutive thresholds, which have the same offered load. The stationary weights are unimodal, so they are multiplied
outwards from the mode: nothing overflows, nothing is subtracted, and a segment is truncated where its weights
become negligible. The work grows with the square root of the load.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np

from slaplan.core.arrays import Floats

NO_QUEUE = 1 << 62  # the value of `servers` that serves every admitted request immediately
MAX_LOOP_LENGTH = 40  # up to this many states, a loop is faster than NumPy
NEGLIGIBLE_LOG_RATIO = 50  # weights that have fallen by a factor of exp(50) are dropped

State = TypeVar("State", float, Floats)


def get_lower_cutoff(state: State) -> State:
    """Return the distance below `state`, at or below the mode, where weights are under 1e-17 of its weight."""
    return 9 * state**0.5 + 10


def get_upper_cutoff(state: State) -> State:
    """Return the distance above `state`, at or above the mode, where weights underflow (Bernstein's inequality)."""
    return 39 * state**0.5 + 500


def compute_tails(loads: Sequence[float], thresholds: Sequence[int], servers: int = NO_QUEUE) -> list[float]:
    """Return, for each class, the probability that at least its threshold of requests are present."""
    if not servers:
        return [1.0] * len(loads)
    offered_load: dict[int, float] = {}
    for load, threshold in zip(loads, thresholds, strict=True):
        offered_load[threshold] = offered_load.get(threshold, 0.0) + load
    edges = sorted(offered_load, reverse=True)
    segments = []  # (first state, last state, offered load), from the highest down
    load = 0.0
    mode = 0
    for last, first in zip(edges, [*edges[1:], 0], strict=True):
        load += offered_load[last]
        segments.append((first, last, load))
        if not mode and (peak := last if load >= servers else min(last, int(load))) > first:
            mode = peak

    mass = dict.fromkeys(edges, 0.0)  # the weight of the states in [first, last), by last
    weight = 1.0
    for first, last, load in segments:
        if first < mode:
            total, end_weight = _sum_downwards(load, first, min(last, mode), servers)
            mass[last] = weight * total
            weight *= end_weight
    weight = 1.0
    for first, last, load in reversed(segments):
        if last > mode:
            total, end_weight = _sum_upwards(load, max(first, mode), last, servers)
            mass[last] += weight * total
            weight *= end_weight
    tail_mass = {}
    for last in edges:
        tail_mass[last] = weight
        weight += mass[last]
    return [tail_mass[threshold] / weight for threshold in thresholds]


@lru_cache(maxsize=4096)
def _sum_downwards(load: float, first: int, last: int, servers: int) -> tuple[float, float]:
    """Return the total weight of the states in [first, last) and the weight of `first`, if `last` has weight 1."""
    if last - first <= MAX_LOOP_LENGTH:
        total = 0.0
        weight = 1.0
        for state in range(last, first, -1):
            weight *= (state if state < servers else servers) / load
            total += weight
        return total, weight
    busy = min(last, servers)
    count = min(last - first, last - busy + int(get_lower_cutoff(busy)))
    if load > busy:  # the weights then fall at least geometrically
        count = min(count, int(NEGLIGIBLE_LOG_RATIO / math.log1p((load - busy) / busy)) + 1)
    weights = np.arange(last, last - count, -1.0)
    if servers < last:
        np.minimum(weights, servers, out=weights)
    weights /= load
    np.multiply.accumulate(weights, out=weights)
    return float(np.add.reduce(weights)), float(weights[-1]) if count == last - first else 0.0


@lru_cache(maxsize=4096)
def _sum_upwards(load: float, first: int, last: int, servers: int) -> tuple[float, float]:
    """Return the total weight of the states in [first, last) and the weight of `last`, if `first` has weight 1."""
    if last - first <= MAX_LOOP_LENGTH:
        total = 0.0
        weight = 1.0
        for state in range(first + 1, last + 1):
            total += weight
            weight *= load / (state if state < servers else servers)
        return total, weight
    cutoff_state = first + int(get_upper_cutoff(first))
    stop = cutoff_state if cutoff_state < min(last, servers) else last
    weights = np.multiply.accumulate(load / np.minimum(np.arange(first + 1.0, stop + 1), servers))
    return 1.0 + float(np.add.reduce(weights[:-1])), float(weights[-1]) if stop == last else 0.0


def compute_mean_queue_length(loads: Sequence[float], thresholds: Sequence[int], servers: int) -> float:
    """Return the mean number of requests that wait for a server."""
    states = np.arange(servers, max(thresholds))
    offered_load = sum(
        np.where(states < threshold, load, 0.0) for load, threshold in zip(loads, thresholds, strict=True)
    )
    with np.errstate(divide="ignore"):
        log_weights = np.append(0.0, np.cumsum(np.log(offered_load / servers)))
    weights = np.exp(log_weights - log_weights.max())
    all_busy = compute_tails([*loads, 0.0], [*thresholds, servers], servers)[-1]
    return all_busy * float(weights @ np.arange(len(weights)) / weights.sum())
