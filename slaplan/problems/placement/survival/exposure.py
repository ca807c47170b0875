"""What the loss of the largest VM would do to a snapshot's plan that has no backups."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Ints, safe_divide
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP


@dataclass(frozen=True)
class Exposure:
    """The largest VM, its tenants, and those of them that find no room on the other VMs."""

    vm: int
    tenants: Ints
    unplaced_tenants: Ints


def compute_exposure(plan: Plan) -> Exposure:
    """Restart the largest VM's tenants by first fit decreasing, with headroom. A pinned tenant does not restart."""
    instance = plan.instance.after_failure
    requests = instance.request_arrays
    segments, segment_vm = plan.split_into_segments()
    vm = np.empty(len(requests), dtype=np.int64)
    vm[segments.request_index] = segment_vm
    free = instance.capacity_with_tolerance[plan.vm_type]
    relative_capacity = safe_divide(free, free.sum(axis=0)).sum(axis=1)
    failed_vm = int(np.lexsort((np.bincount(vm, instance.normalized_size, len(free)), relative_capacity))[-1])
    free -= np.column_stack([np.bincount(vm, size, len(free)) for size in requests.size.T])
    displaced = np.flatnonzero(vm == failed_vm)
    member, group = requests.list_memberships()
    for request in displaced[np.argsort(-instance.normalized_size[displaced], kind="stable")]:
        is_host = (free >= requests.size[request]).all(axis=1) & requests.may_move[request]
        is_host &= instance.types.is_eligible[plan.vm_type, requests.eligibility_class[request]]
        is_host[failed_vm] = False
        for request_group in requests.groups[request][requests.groups[request] != NO_GROUP]:
            member_counts = np.bincount(vm[member[group == request_group]], minlength=len(free))
            is_host &= member_counts < instance.group_limits[request_group]
        if is_host.any():
            vm[request] = is_host.argmax()
            free[vm[request]] -= requests.size[request]
    return Exposure(failed_vm, requests.tenant[displaced], requests.tenant[vm == failed_vm])
