"""Assigns the members of spread groups to zones, which is balanced interval colouring with lists of colours."""

import heapq

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.heuristics.placement.restriction.balanced_colouring import colour_contracts
from slaplan.heuristics.placement.restriction.zone_model import GroupMembers, solve_zone_model
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.snapshot import ANY_ZONE
from slaplan.problems.placement.packing.zones import iterate_spread_groups, mark_zones

ZONE_MODEL_FRACTION = 0.3  # of the remaining time, for one group


def assign_zones(instance: Instance, can_host: Bools, rng: np.random.Generator, budget: Budget) -> Ints:
    """Return a zone for each request of a spread group, and ANY_ZONE for the others.

    `can_host` is (requests, types). A tenant of the initial fleet keeps its zone where the skew allows that.
    Raises `HeuristicFailedError` if a group has no assignment.
    """
    requests = instance.request_arrays
    spread = instance.spread
    request_zone = np.full(len(requests), ANY_ZONE)
    groups = list(iterate_spread_groups(instance))
    if not groups:
        return request_zone
    is_allowed = mark_zones(instance, can_host)
    initial_zone = np.append(instance.types.zone[instance.initial_fleet.type], ANY_ZONE)[requests.initial_vm_index]
    work = instance.normalized_size * (requests.end - requests.start)
    zone_work = np.zeros(spread.zone_count)  # Ties go to the zone with the least work, in a random order at first.
    zone_order = rng.permutation(spread.zone_count)
    for group_index in rng.permutation(len(groups)).tolist():
        budget.check()
        indices, counted_zones, max_skew = groups[group_index]
        zones = zone_order[np.argsort(zone_work[zone_order], kind="stable")]
        zones = zones[np.isin(zones, counted_zones)]
        group_members = GroupMembers(
            start=requests.start[indices],
            end=requests.end[indices],
            continues=requests.continues[indices],
            is_movable=instance.is_movable[indices],
            is_allowed=is_allowed[indices][:, zones],
            is_initial_zone=initial_zone[indices, None] == zones,
            max_skew=max_skew,
        )
        column = _assign_greedily(group_members)
        if column is None:
            column = colour_contracts(group_members, budget)
        if column is None:
            column = solve_zone_model(group_members, budget.allocate_fraction(ZONE_MODEL_FRACTION))
        if column is None:
            tenant = instance.tenants[requests.tenant[indices[0]]]
            raise HeuristicFailedError(f"no assignment of zones keeps max_skew for the group of tenant {tenant!r}")
        request_zone[indices] = zones[column]
        zone_work += np.bincount(zones[column], work[indices], spread.zone_count)
    return request_zone


def _assign_greedily(members: GroupMembers) -> Ints | None:
    """Return a zone column for each request, or None if the skew is exceeded at some instant.

    Each contract takes its initial zone or else the zone with the fewest members. Of the contracts that start
    together the longest comes first, so nested contracts, such as those of replicas, always stay balanced.
    """
    first_request = np.flatnonzero(~members.continues)
    start: list[float] = members.start[first_request].tolist()
    end: Floats = np.maximum.reduceat(members.end, first_request)
    is_allowed = np.logical_and.reduceat(members.is_allowed, first_request)
    if not is_allowed.any(axis=1).all():
        return None
    allowed_zones = [[zone for zone, is_set in enumerate(row) if is_set] for row in is_allowed.tolist()]
    keeps_zone = members.is_initial_zone[first_request] & is_allowed
    has_zone = np.asarray(keeps_zone.any(axis=1))
    contract_zone: list[int] = np.where(has_zone, keeps_zone.argmax(axis=1), ANY_ZONE).tolist()
    order = np.lexsort((-end, is_allowed.sum(axis=1), ~has_zone, members.start[first_request])).tolist()
    counts = [0] * is_allowed.shape[1]
    active: list[tuple[float, int]] = []  # a heap of ends and contracts
    position = 0
    for time in np.union1d(start, end).tolist():
        while active and active[0][0] <= time:
            counts[contract_zone[heapq.heappop(active)[1]]] -= 1
        arrivals = []
        while position < len(order) and start[order[position]] == time:
            contract = order[position]
            if contract_zone[contract] == ANY_ZONE:
                contract_zone[contract] = min(allowed_zones[contract], key=counts.__getitem__)
            counts[contract_zone[contract]] += 1
            heapq.heappush(active, (end[contract], contract))
            arrivals.append(contract)
            position += 1
        for contract in reversed(arrivals):
            if max(counts) - min(counts) <= members.max_skew:
                break
            source = contract_zone[contract]
            target = min(allowed_zones[contract], key=counts.__getitem__)
            if counts[source] == max(counts) and counts[source] > counts[target] + 1:
                contract_zone[contract] = target
                counts[source] -= 1
                counts[target] += 1
        if max(counts) - min(counts) > members.max_skew:
            return None
    return np.array(contract_zone)[np.cumsum(~members.continues) - 1]
