"""What `explain` lifts and reprices in a scaling problem."""

import math

from slaplan.core.types import SettingValues
from slaplan.io.restrictions import Restriction, UnusedType, list_key_restrictions
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.problem import Scaling


def list_restrictions(problem: Scaling) -> list[Restriction]:
    """Return the limits that the scenario uses. A type's `count` cannot be lifted, so it is doubled."""
    transition = problem.settings.transition
    limits = problem.settings.limits
    keys: dict[str, tuple[object, object]] = {
        "transition.max_added": (transition.max_added, None),
        "transition.max_removed": (transition.max_removed, None),
        "transition.min_nodes": (transition.min_nodes, min(transition.min_nodes, 1)),
        "limits.budget": (limits.budget, None),
        "limits.max_changes": (limits.max_changes, None),
    }
    if limits.max_violation_share is not None:
        keys["limits.max_violation_share"] = (limits.max_violation_share, max(limits.max_violation_share, 1))
    counts = [
        Restriction(f"count = {count} of {name!r} (to {2 * count})", {f"vm_types.{name}.count": 2 * count})
        for name, count in zip(problem.cluster.names, problem.cluster.count.tolist(), strict=True)
        if count
    ]
    closed_commitments = []
    if (commitments := problem.commitments) is not None:
        closed_commitments = [
            Restriction(f"may_buy = no of {name!r}", {f"commitments.{name}.may_buy": True})
            for name, max_level in zip(commitments.names, commitments.max_level.tolist(), strict=True)
            if math.isfinite(max_level)
        ]
    return list_key_restrictions(keys) + counts + closed_commitments


def list_unused_types(problem: Scaling, plan: Plan) -> list[UnusedType]:
    """Return the types of which neither the initial configuration nor `plan` has a VM."""
    cluster = problem.cluster
    is_used = problem.align_plan(plan).counts.any(axis=0) | (problem.initial > 0)
    # The default initial configuration is the cheapest one, so a plan's cost is linear in a price only if it is fixed.
    initial_counts: SettingValues = {"vm_types.initial": 0}
    for name, count in zip(cluster.names, problem.initial.tolist(), strict=True):
        if count:
            initial_counts[f"vm_types.{name}.initial"] = count
    return [
        UnusedType(name, float(cluster.price[index]), initial_counts)
        for index, name in enumerate(cluster.names)
        if not is_used[index] and cluster.count[index] and cluster.price[index] > 0
    ]
