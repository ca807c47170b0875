"""The sets of features with which heuristics and formulations declare what they implement.

A component's `SUPPORTED_FEATURES` are satisfied by every plan that it returns. Its `RELAXED_FEATURES` are limits over
the whole plan that it ignores: it is still worth running, because such a limit is often not binding, and the evaluator
rejects the plan otherwise. A component does not run on an instance that uses any other feature.
"""

from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import Feature, Primitive

# The features that can be checked and priced without a limit that links different VMs.
LOCAL_FEATURES = (
    Primitive.CAPACITY.value
    | Primitive.ELIGIBILITY.value
    | Primitive.GROUP_LIMITS.value
    | Primitive.LIFETIME_COSTS.value
    | Primitive.START_COSTS.value
    | Feature.PEAK_FEES
)
PLAN_WIDE_LIMITS = Feature.COUNT_LIMITS | Primitive.BUDGETS.value
# The features that link the VMs of different offerings. A restriction replaces them by eligibility and count limits.
CROSS_OFFERING_FEATURES = Feature.SHARED_COUNT_LIMITS | Feature.TYPE_LIMIT | Feature.ZONE_SPREAD


def can_replace_initial_fleet(instance: Instance) -> bool:
    """Return whether every tenant of the initial fleet may move to a new VM. It is true without an initial fleet."""
    if not len(instance.initial_fleet):
        return True
    max_moves = instance.budgets.max_moves
    tenant_count = int((instance.request_arrays.initial_vm_index >= 0).sum())
    return bool(instance.is_movable.all()) and (max_moves is None or max_moves >= tenant_count)
