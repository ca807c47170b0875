"""The translation between requests that all run at once and a `PackingProblem`."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.problem import PackingProblem, TypeLimit, find_distinct_rows
from slaplan.problems.placement.primitives import NO_GROUP, Feature

ANY_ZONE = -1


@dataclass(frozen=True)
class SnapshotPacking:
    """A snapshot as a packing problem on new VMs, in which offering i is VM type i."""

    instance: Instance
    problem: PackingProblem
    request_class: Ints  # (requests,)

    @classmethod
    def from_instance(cls, instance: Instance, request_zone: Ints | None = None) -> "SnapshotPacking":
        """Merge the requests that have the same sizes, eligibility and binding groups into classes.

        `request_zone` confines each request to a zone, or is ANY_ZONE. Zone spread is otherwise ignored.
        """
        requests = instance.request_arrays
        types = instance.types
        sizes = instance.integer_sizes
        zone = np.full(len(requests), ANY_ZONE) if request_zone is None else request_zone
        groups, group_limit = _compact_groups(requests.groups, instance.group_limits)
        keys = np.column_stack([sizes.size, requests.eligibility_class, zone, groups])
        first, request_class = find_distinct_rows(keys)
        is_in_zone = (zone[first] == ANY_ZONE) | (zone[first] == types.zone[:, None])
        quota_usage, quota_limit = _build_quotas(instance)
        max_types = instance.max_types if Feature.TYPE_LIMIT in instance.features else None
        problem = PackingProblem(
            size=sizes.size[first],
            count=np.bincount(request_class),
            capacity=sizes.capacity,
            cost=compute_vm_costs(instance),
            is_eligible=types.is_eligible[:, requests.eligibility_class[first]] & is_in_zone,
            groups=groups[first],
            group_limit=group_limit,
            quota_usage=quota_usage,
            quota_limit=quota_limit,
            type_limit=None if max_types is None else TypeLimit(types.base_type, max_types),
        )
        return cls(instance, problem, request_class)


def compute_vm_costs(instance: Instance) -> Floats:
    """Return, for each type, the cost of a new VM that runs from the first instant to the last."""
    return instance.initial_vm_full_period_cost + instance.types.setup_cost


def _compact_groups(groups: Ints, limits: Ints) -> tuple[Ints, Ints]:
    """Renumber the groups that have more members than their limit, and remove the others."""
    is_binding = np.bincount(groups[groups != NO_GROUP], minlength=len(limits)) > limits
    new_index = np.append(np.where(is_binding, np.cumsum(is_binding) - 1, NO_GROUP), NO_GROUP)
    renumbered = np.sort(new_index[groups], axis=1)
    return renumbered[:, (renumbered != NO_GROUP).any(axis=0)], limits[is_binding]


def _build_quotas(instance: Instance) -> tuple[Ints, Ints]:
    """Return the usage and the limit of each quota that is below the number of requests."""
    types = instance.types
    is_limited = types.max_count < len(instance.request_arrays)
    base_types, first = np.unique(types.base_type[is_limited], return_index=True)
    usage = (base_types[:, None] == types.base_type).astype(np.int64)
    return usage, types.max_count[is_limited][first].astype(np.int64)
