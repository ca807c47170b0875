"""The dominance test that removes VM types which no optimal plan needs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints, SweepLine
from slaplan.problems.commitments.terms import NO_COMMITMENT
from slaplan.problems.placement.primitives import FailureScope, Feature

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

PEAK_DEMAND_MARGIN = 1e-6  # relative; it covers the rounding error of the running sum


def find_undominated_types(instance: Instance) -> Ints:
    """Return the indices of the initial fleet's types and of the types that no other type dominates.

    A type dominates another if it has no count limit, no higher price, fee or boot time, no less capacity, and is
    eligible for all the same requests. Replacing the dominated type keeps a plan valid and raises no part of its
    cost, so the optimum is the same without it. Capacity above the peak of the total demand is ignored.

    An offering also dominates those of its own base type under a count limit or a type limit, as it shares both with
    them. Zones that no rule or price distinguishes therefore collapse to one.

    A type that a commitment covers is dominated only by one of the same commitment.
    """
    types = instance.types
    requests = instance.request_arrays
    sweep = SweepLine.from_intervals(np.zeros(len(requests), dtype=np.int64), requests.start, requests.end)
    peak_demand = np.array([sweep.accumulate_weights(size)[sweep.is_last_at_time].max() for size in requests.size.T])
    useful_capacity = np.minimum(instance.usable_capacity, peak_demand * (1 + PEAK_DEMAND_MARGIN))
    criteria = np.column_stack(  # (types, criteria), where lower is better
        [types.price, types.launch_fee, types.peak_fee, types.boot_seconds, -useful_capacity, ~types.is_eligible]
    )
    if instance.commitments is not None:
        commitment = instance.commitments.type_commitment[:, None]
        criteria = np.hstack([criteria, np.where(commitment == NO_COMMITMENT, np.inf, commitment * [1, -1])])
    # Offerings replace each other only within a zone if a group is spread over the zones, or if a zone may fail.
    has_zone_rule = Feature.ZONE_SPREAD in instance.features or instance.failure_scope is FailureScope.ZONE
    zone = types.zone if has_zone_rule else np.zeros(len(types), dtype=np.int64)
    is_initial = np.isin(np.arange(len(types)), instance.initial_fleet.type)
    # A type precedes those that it dominates. Among equals the shortest name wins: c4-standard-8 over its -lssd.
    order = np.lexsort((types.name.str.len().to_numpy(), np.isfinite(types.max_count), *criteria.T[::-1]))
    is_unlimited = np.isinf(types.max_count)
    has_type_limit = Feature.TYPE_LIMIT in instance.features
    kept = np.empty(len(types), dtype=np.int64)
    kept_count = 0
    for vm_type in order:
        rivals = kept[:kept_count]
        can_replace = types.base_type[rivals] == types.base_type[vm_type]
        if not has_type_limit:
            can_replace |= is_unlimited[rivals]
        rivals = rivals[can_replace & (zone[rivals] == zone[vm_type])]
        if not (criteria[rivals] <= criteria[vm_type]).all(axis=1).any():
            kept[kept_count] = vm_type
            kept_count += 1
    kept = kept[:kept_count]
    if has_type_limit:
        kept = _remove_dominated_base_types(instance, kept, criteria, zone)
    return np.union1d(kept, np.flatnonzero(is_initial))


def _remove_dominated_base_types(instance: Instance, offerings: Ints, criteria: Floats, zone: Ints) -> Ints:
    """Return `offerings` without each base type whose offerings are all dominated by those of one other base type.

    A base type of the initial fleet stays, because replacing only its new VMs could add a type to the plan.
    """
    base_type = instance.types.base_type
    is_unlimited = np.isinf(instance.types.max_count)
    # The best offerings come first, so in reverse order the preferred one of two equal base types stays.
    for candidate in pd.unique(base_type[offerings])[::-1]:
        if candidate in base_type[instance.initial_fleet.type]:
            continue
        is_own = base_type[offerings] == candidate
        rivals = offerings[~is_own & is_unlimited[offerings]]
        for offering in offerings[is_own]:
            is_dominator = (zone[rivals] == zone[offering]) & (criteria[rivals] <= criteria[offering]).all(axis=1)
            rivals = rivals[np.isin(base_type[rivals], base_type[rivals[is_dominator]])]
        if len(rivals):
            offerings = offerings[~is_own]
    return offerings
