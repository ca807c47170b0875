"""Balanced interval colouring by pairwise recolouring, which always reaches a skew of 1 if all zones are allowed."""

from itertools import combinations

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.restriction.zone_model import GroupMembers

FORBIDDEN_ZONE_COST = 1e9  # relative to the cost 1 of leaving the initial zone


def colour_contracts(members: GroupMembers, budget: Budget) -> Ints | None:
    """Return a zone column for each request, or None if the result has a forbidden zone or exceeds the skew.

    Each step balances two zones at every instant, which lowers the sum of the squared counts, so the loop ends.
    """
    first_request = np.flatnonzero(~members.continues)
    is_allowed = np.logical_and.reduceat(members.is_allowed, first_request)
    cost = np.where(is_allowed, ~members.is_initial_zone[first_request], FORBIDDEN_ZONE_COST)
    contract_count, zone_count = cost.shape
    times = np.append(np.maximum.reduceat(members.end, first_request), members.start[first_request])
    events = np.argsort(times, kind="stable")
    contract = events % contract_count
    sign = np.where(events < contract_count, -1, 1)
    is_last_at_time = np.append(np.diff(times[events]) > 0, True)
    zone = (cost + (np.arange(contract_count)[:, None] + np.arange(zone_count)) % zone_count / zone_count).argmin(
        axis=1
    )

    def compute_skew(first_zone: int, second_zone: int) -> int:
        change = np.select([zone[contract] == first_zone, zone[contract] == second_zone], [sign, -sign])
        return int(np.abs(np.cumsum(change)[is_last_at_time]).max())

    pairs = list(combinations(range(zone_count), 2))
    while compute_skew(*(pair := max(pairs, key=lambda pair: compute_skew(*pair)))) > max(members.max_skew, 1):
        budget.check()
        is_in_pair = np.isin(zone, pair)
        is_event = is_in_pair[contract]
        colour = _colour_with_two(contract[is_event], sign[is_event], cost[:, list(pair)])
        zone[is_in_pair] = np.take(pair, colour[is_in_pair])
    if compute_skew(*pair) > members.max_skew or not is_allowed[np.arange(contract_count), zone].all():
        return None
    return np.asarray(zone[np.cumsum(~members.continues) - 1])


def _colour_with_two(contract: Ints, sign: Ints, cost: Floats) -> Ints:
    """Return the colour 0 or 1 for each row of the (contracts, 2) `cost`, given the events in order of time.

    Consecutive events are paired. Two starts or two ends get different colours, and a start and an end the same,
    so the counts are equal after each pair. The pairs form cycles, and each takes the cheaper of its two colourings.
    """
    from scipy.sparse import coo_array  # SciPy is slow to import.
    from scipy.sparse.csgraph import connected_components

    must_differ = sign[::2] == sign[1::2]
    # The node 2 * contract + colour stands for that choice, and an edge joins choices that imply each other.
    tails = np.append(2 * contract[::2], 2 * contract[::2] + 1)
    heads = np.append(2 * contract[1::2] + must_differ, 2 * contract[1::2] + ~must_differ)
    graph = coo_array((np.ones(len(tails)), (tails, heads)), shape=(cost.size, cost.size))
    component = connected_components(graph, directed=False)[1]
    rank = np.argsort(np.argsort(np.bincount(component, cost.ravel()), kind="stable"))
    return np.asarray(rank[component].reshape(-1, 2).argmin(axis=1))
