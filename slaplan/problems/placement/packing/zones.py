"""Zone spread in a snapshot, expressed by confining requests to zones: once as a restriction, once as a relaxation."""

from collections.abc import Iterator

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.pinned import is_pinned
from slaplan.problems.placement.packing.problem import find_distinct_rows
from slaplan.problems.placement.packing.snapshot import ANY_ZONE
from slaplan.problems.placement.primitives import NO_GROUP


def assign_required_zones(instance: Instance) -> Ints:
    """Return a zone or ANY_ZONE for each request, such that some optimal plan agrees with it.

    Each zone hosts a minimum number of a group's members. If these are identical, it does not matter which.
    """
    requests = instance.request_arrays
    zone = np.full(len(requests), ANY_ZONE)
    kind = find_distinct_rows(np.column_stack([requests.size, requests.eligibility_class, requests.groups]))[1]
    has_pin = is_pinned(instance)
    for members, zones, max_skew in iterate_spread_groups(instance):
        if (kind[members] == kind[members[0]]).all() and not has_pin[members].any():
            min_count = max(-(((len(zones) - 1) * max_skew - len(members)) // len(zones)), 0)
            zone[members[: min_count * len(zones)]] = np.tile(zones, min_count)
    return zone


def assign_balanced_zones(instance: Instance) -> Ints:
    """Return a zone or ANY_ZONE for each request, such that a plan that agrees with it balances each group.

    The members of a group are dealt to its zones, and the remainder goes to the zones with the lowest load so far.
    Members that have only one possible zone are counted first, and may leave a group with too high a skew.
    """
    zone = np.full(len(instance.request_arrays), ANY_ZONE)
    load = np.zeros(instance.spread.zone_count)
    size = instance.normalized_size
    forced_zone = _find_forced_zones(instance)
    for members, zones, max_skew in iterate_spread_groups(instance):
        is_forced = forced_zone[members] != ANY_ZONE
        if is_forced.any():
            zone[members] = forced_zone[members]
            member_count = np.bincount(zone[members[is_forced]], minlength=len(load))[zones]
            for member in members[~is_forced]:
                position = member_count.argmin()
                zone[member] = zones[position]
                member_count[position] += 1
            continue
        # With equal counts in all zones, up to `max_skew` more members may go anywhere.
        remainder = len(members) % len(zones)
        free_count = max_skew - (max_skew - remainder) % len(zones) if remainder <= max_skew else 0
        dealt = members[np.argsort(-size[members], kind="stable")][: max(len(members) - free_count, 0)]
        zone[dealt] = np.resize(zones[np.argsort(load[zones], kind="stable")], len(dealt))
        load += np.bincount(zone[dealt], size[dealt], len(load))
    return zone


def _find_forced_zones(instance: Instance) -> Ints:
    """Return the zone of each request that is pinned or is eligible in only one zone, and ANY_ZONE for the others."""
    types = instance.types
    requests = instance.request_arrays
    is_in_zone = mark_zones(instance, types.is_eligible.T)  # (eligibility classes, zones)
    zone = np.where(is_in_zone.sum(axis=1) == 1, is_in_zone.argmax(axis=1), ANY_ZONE)[requests.eligibility_class]
    has_pin = is_pinned(instance)
    zone[has_pin] = types.zone[instance.initial_fleet.type[requests.initial_vm_index[has_pin]]]
    return zone


def iterate_spread_groups(instance: Instance) -> Iterator[tuple[Ints, Ints, int]]:
    """Yield the members, the counted zones and the skew limit of each spread group that has members."""
    spread = instance.spread
    spread_group = instance.request_arrays.spread_group
    members = np.flatnonzero(spread_group != NO_GROUP)
    members = members[np.argsort(spread_group[members], kind="stable")]
    groups, starts = np.unique(spread_group[members], return_index=True)
    for group, group_members in zip(groups.tolist(), np.split(members, starts[1:]), strict=False):
        yield group_members, np.flatnonzero(spread.is_counted[group]), int(spread.max_skew[group])


def mark_zones(instance: Instance, is_offered: Bools) -> Bools:
    """Reduce the (rows, offerings) mask to (rows, zones): whether the row has any offering in the zone."""
    zones = range(instance.spread.zone_count)
    return np.column_stack([is_offered[:, instance.types.zone == zone].any(axis=1) for zone in zones])
