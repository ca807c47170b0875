"""The computation of `chain.compute_tails`, vectorised over many configurations."""

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.reservation.chain import (
    MAX_LOOP_LENGTH,
    NO_QUEUE,
    compute_tails,
    get_lower_cutoff,
    get_upper_cutoff,
)

MAX_SCALAR_CONFIGURATIONS = 16  # up to this many, a loop over the configurations is faster
BLOCK_SIZE = 1 << 15  # the number of weights in one array operation, which fits the processor's cache


def compute_batch_rejection(loads: Floats, limits: Ints, buffer: Ints | int = 0, servers: Ints | None = None) -> Floats:
    """Return the (configurations, classes) rejection probabilities of `loads` and `limits` of that shape.

    `buffer` and `servers` have the shape (configurations,). `servers` defaults to the largest limit.
    """
    servers = limits.max(axis=1) if servers is None else servers
    servers = np.where(np.asarray(buffer) > 0, servers, NO_QUEUE)
    thresholds = limits + np.reshape(buffer, (-1, 1))
    if len(limits) <= MAX_SCALAR_CONFIGURATIONS:
        return np.array(list(map(compute_tails, loads.tolist(), thresholds.tolist(), servers.tolist()))).reshape(
            limits.shape
        )
    rejection = np.ones(limits.shape)
    rows_with_servers = np.flatnonzero(servers)
    for start in range(0, len(rows_with_servers), BLOCK_SIZE):
        rows = rows_with_servers[start : start + BLOCK_SIZE]
        rejection[rows] = _compute_tails(loads[rows], thresholds[rows], servers[rows, None])
    return rejection


def _compute_tails(loads: Floats, thresholds: Ints, servers: Ints) -> Floats:
    """Sum each segment between consecutive thresholds outwards from the mode, and return the tail probabilities."""
    order = np.argsort(thresholds, axis=1)
    last = np.take_along_axis(thresholds, order, axis=1)
    first = _prepend_column(0, last[:, :-1])
    load = np.take_along_axis(loads, order, axis=1)[:, ::-1].cumsum(axis=1)[:, ::-1]
    peak = np.where(load >= servers, last, np.minimum(last, load.astype(np.int64)))
    mode = np.where(peak > first, peak, 0).max(axis=1, keepdims=True)

    start = np.minimum(last, mode)
    busy = np.minimum(start, servers)
    total, end_weight = _sum_segments(
        load, start, start - first, start - busy + get_lower_cutoff(busy), servers, is_ascending=False
    )
    mass = total * _prepend_column(1.0, end_weight[:, :0:-1].cumprod(axis=1))[:, ::-1]

    start = np.maximum(first, mode)
    cutoff = get_upper_cutoff(start)
    total, end_weight = _sum_segments(
        load, start, last - start, np.where(start + cutoff < servers, cutoff, np.inf), servers, True
    )
    weight = _prepend_column(1.0, end_weight.cumprod(axis=1))
    mass += total * weight[:, :-1]

    tail_mass = _prepend_column(weight[:, -1:], mass[:, ::-1]).cumsum(axis=1)[:, ::-1]
    rejection = np.empty(loads.shape)
    np.put_along_axis(rejection, order, tail_mass[:, 1:] / tail_mass[:, :1], axis=1)
    return rejection


def _prepend_column(first_column: Floats | float, columns: np.ndarray) -> np.ndarray:
    return np.concatenate([np.broadcast_to(first_column, (len(columns), 1)), columns], axis=1)


def _sum_segments(
    load: Floats, start: Ints, length: Ints, cutoff: Floats, servers: Ints, is_ascending: bool
) -> tuple[Floats, Floats]:
    """Return `chain._sum_upwards` or `chain._sum_downwards` of each segment of `length` states, up to `cutoff`."""
    shape = load.shape
    count = np.minimum(length, cutoff).astype(np.int64).ravel()
    load = load.ravel()
    start = start.ravel()
    servers = np.broadcast_to(servers, shape).ravel()
    # Long segments, such as the Erlang term below the lowest limit, often repeat, so each is summed once.
    representative = np.arange(len(count))
    long_segments = np.flatnonzero(count > MAX_LOOP_LENGTH)
    keys = [key[long_segments] for key in (count, servers, start, load)]
    order = np.lexsort(keys)
    is_first_of_kind = np.any([np.diff(key[order], prepend=-1) != 0 for key in keys], axis=0)
    representative[long_segments[order]] = long_segments[order][is_first_of_kind][np.cumsum(is_first_of_kind) - 1]

    pending = np.flatnonzero((count > 0) & (representative == np.arange(len(count))))
    pending = pending[np.argsort(-count[pending])]
    total = np.zeros(len(count))
    end_weight = np.ones(len(count))
    while len(pending):
        steps = np.arange(count[pending[0]], dtype=float)
        rows, pending = np.split(pending, [max(1, BLOCK_SIZE // len(steps))])
        states = start[rows, None] + (steps + 1 if is_ascending else -steps)
        np.minimum(states, servers[rows, None].astype(float), out=states)
        weights = load[rows, None] / states if is_ascending else states / load[rows, None]
        np.copyto(weights, 0.0, where=steps >= count[rows, None])
        np.multiply.accumulate(weights, axis=1, out=weights)
        ends = np.arange(len(rows)), count[rows] - 1
        end_weight[rows] = weights[ends]
        if is_ascending:  # a segment includes its lower end and excludes its upper end
            weights[ends] = 1.0
        total[rows] = weights.sum(axis=1)
    return total[representative].reshape(shape), np.where(
        length > cutoff, 0.0, end_weight[representative].reshape(shape)
    )
