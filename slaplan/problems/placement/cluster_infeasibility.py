"""Proofs of infeasibility that come from labels, taints, the zone spread and the type limit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slaplan.core.arrays import SweepLine
from slaplan.problems.placement.labels import ANY_TAINT, parse_conditions, split_words
from slaplan.problems.placement.primitives import NO_GROUP, Feature

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance


def describe_ineligibility(instance: Instance, request: int) -> str:
    """Return a clause that names the rule by which no offering is eligible for `request`."""
    source = instance.source
    row = source.requests.iloc[instance.request_arrays.source_index[request]]
    offerings = np.flatnonzero(instance.types.max_count > 0).tolist()
    needs, tolerates = ("" if pd.isna(row[column]) else row[column] for column in ("needs", "tolerates"))
    for condition in parse_conditions(needs):
        labels = source.offering_labels
        offerings = [index for index in offerings if condition.is_satisfied_by(labels[index].get(condition.key))]
        if not offerings:
            return f"no type on offer has the labels for its needs {needs!r}"
    tolerated = set(split_words(tolerates))
    missing_taints = [set(source.types.taints[index]) - tolerated for index in offerings]
    if offerings and all(missing_taints) and ANY_TAINT not in tolerated:
        fewest_taints = min(missing_taints, key=len)
        taints = " ".join(sorted(fewest_taints))
        return f"each type that it could use has a taint that it does not tolerate; add {taints!r} to tolerates"
    if offerings and (source.types.overhead > source.types.capacity)[offerings].any(axis=1).all():
        return "[overhead] exceeds the capacity of each type that it could use"
    return "no type on offer hosts it"


def check_zone_spread(instance: Instance) -> Iterator[str]:
    """Yield the first instant at which a spread group has too few members that fit a zone, or an uneven count."""
    if Feature.ZONE_SPREAD not in instance.features:
        return
    requests = instance.request_arrays
    spread = instance.spread
    members = np.flatnonzero(requests.spread_group != NO_GROUP)
    sweep = SweepLine.from_intervals(requests.spread_group[members], requests.start[members], requests.end[members])
    member_count = sweep.count_open_intervals()
    max_skew = spread.max_skew[sweep.group]
    zone_count = spread.is_counted.sum(axis=1)[sweep.group]

    def describe_group(event: int) -> str:
        request = members[np.argmax(requests.spread_group[members] == sweep.group[event])]
        group = instance.source.requests["group"].iloc[requests.source_index[request]]
        return (
            f"at {instance.clock.format_tick(sweep.time[event])} the group {group!r} has {member_count[event]:,} "
            f"tenants and max_skew = {max_skew[event]:,}"
        )

    for event in sweep.find_onsets((max_skew == 0) & (member_count % zone_count > 0))[:1]:
        yield f"{describe_group(event)}, but they cannot be divided equally among {zone_count[event]:,} zones"
    min_count = -((max_skew * (zone_count - 1) - member_count) // zone_count)  # in each counted zone
    can_host = instance.fits[members] & (instance.types.max_count > 0)
    for zone, name in enumerate(instance.source.zones):
        fits_zone = np.asarray(can_host[:, instance.types.zone == zone].any(axis=1), dtype=np.int64)
        fitting_count = sweep.accumulate_weights(fits_zone)
        for event in sweep.find_onsets(spread.is_counted[sweep.group, zone] & (fitting_count < min_count))[:1]:
            yield (
                f"{describe_group(event)}, so {min_count[event]:,} must be in the zone {name!r}, "
                f"where the types on offer host {fitting_count[event]:,.0f}; "
                f"to leave that zone out, add zone!={name} to their needs"
            )


def check_type_limit(instance: Instance) -> Iterator[str]:
    """Yield more than `max_types` requests of which no two fit the same base type, if a greedy search finds them."""
    if instance.max_types is None or Feature.TYPE_LIMIT not in instance.features:
        return
    can_host = instance.fits & (instance.types.max_count > 0)
    covers = np.column_stack([can_host[:, indices].any(axis=1) for indices in instance.types.offerings_by_base_type])
    candidates = np.argsort(covers.sum(axis=1), kind="stable")
    selected: list[int] = []
    while len(candidates) and len(selected) <= instance.max_types:
        selected.append(candidates[0])
        candidates = candidates[1:][~covers[candidates[1:]][:, covers[candidates[0]]].any(axis=1)]
    if len(selected) > instance.max_types:
        names = ", ".join(map(repr, instance.tenants[instance.request_arrays.tenant[selected]]))
        yield f"no type hosts two of the requests of the tenants {names}, and rules.max_types is {instance.max_types:,}"
