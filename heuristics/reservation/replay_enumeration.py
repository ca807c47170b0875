"""Complete searches over the limits of a job log, in order of the number of servers, so that the bound rises."""

import math
from collections.abc import Callable
from heapq import heappop, heappush

import numpy as np

from slaplan.heuristics.reservation.batch_replay import find_valid_limits
from slaplan.heuristics.reservation.replay_search import Limits, ReplaySearch

MAX_BATCH_CANDIDATES = 4_000_000  # over all batches
BATCH_SIZE = 16_000
MAX_HELD_CELLS = 200_000_000  # running jobs × candidates in one batch


def enumerate_limits(search: ReplaySearch, on_bound: Callable[[float], object]) -> None:
    """Replay all limits that may beat the best ones, and report each lower bound on the cost of the remaining ones.

    The last bound is infinite, unless the search's budget ends first.
    """
    instance = search.instance
    # Limits above the peak admit the same jobs as the peak.
    max_servers = search.log.peak_servers if instance.servers is None else instance.servers
    if search.best_cost < math.inf:
        max_servers = min(max_servers, math.floor(search.best_cost / instance.server_price))
    shape = [max(max_servers - low + 1, 0) for low in search.min_limits]
    is_batch_suitable = instance.waits is None and max_servers <= search.log.peak_servers
    if is_batch_suitable and math.prod(shape) <= MAX_BATCH_CANDIDATES // len(shape):
        _enumerate_in_batches(search, shape, on_bound)
    else:
        _enumerate_boxes(search, max_servers, on_bound)


def _enumerate_in_batches(search: ReplaySearch, shape: list[int], on_bound: Callable[[float], object]) -> None:
    instance = search.instance
    candidates = (
        np.column_stack(np.unravel_index(np.arange(math.prod(shape)), np.maximum(shape, 1))) + search.min_limits
    )
    servers = candidates.max(axis=1)
    order = np.argsort(servers, kind="stable")
    if instance.servers is not None:
        order = order[servers[order] == instance.servers]
    batch_size = max(1, min(BATCH_SIZE, MAX_HELD_CELLS // search.log.peak_servers))
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        on_bound(instance.server_price * servers[batch[0]])
        batch = batch[instance.server_price * servers[batch] < search.best_cost]
        if not len(batch):
            break
        limits, rejections = find_valid_limits(search.log, candidates[batch], instance.max_miss_counts, search.budget)
        if len(limits):
            costs = instance.server_price * limits.max(axis=1) + rejections @ search.cost_per_rejection
            best = np.lexsort([rejections.sum(axis=1), costs])[0]
            search.record_valid_limits(tuple(limits[best].tolist()), rejections[best].tolist())
    on_bound(math.inf)


def _enumerate_boxes(search: ReplaySearch, max_servers: int, on_bound: Callable[[float], object]) -> None:
    """Replay the lowest corner of a box of limits, remove the part with the same replay, and split the rest."""
    instance = search.instance
    boxes: list[tuple[int, Limits, Limits]] = []  # a heap of the fewest servers, the lowest and the highest corner

    def add_box(low: Limits, high: Limits) -> None:
        if all(first <= last for first, last in zip(low, high, strict=True)):
            heappush(boxes, (max(low), low, high))

    lowest = tuple(search.min_limits)
    highest = (max_servers,) * len(lowest)
    if instance.servers is None:
        add_box(lowest, highest)
    elif max(lowest) <= max_servers:
        for index in range(len(lowest)):  # the first class whose limit is the number of servers
            add_box((*lowest[:index], max_servers, *lowest[index + 1 :]), (max_servers - 1,) * index + highest[index:])
    replay_count = 0
    while boxes and instance.server_price * boxes[0][0] < search.best_cost:
        servers, low, high = heappop(boxes)
        on_bound(instance.server_price * servers)
        if replay_count == search.budget.iterations:
            return
        replay_count += 1
        replay = search.replay_limits(low, stops_at_violation=True)
        equivalent = tuple(map(min, high, replay.max_equivalent_limits))
        for index in range(len(low)):
            add_box((*low[:index], equivalent[index] + 1, *low[index + 1 :]), equivalent[:index] + high[index:])
    on_bound(math.inf)
