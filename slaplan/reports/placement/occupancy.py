"""The utilization of a valid plan's VMs, which its charts and tables share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.layout import Layout
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.shopping import LayoutByType


@dataclass(frozen=True, eq=False)
class Occupancy:
    """Arrays over the segments, VMs and VM types of `plan`, each computed on first use."""

    plan: Plan

    @property
    def instance(self) -> Instance:
        """The instance that the plan solves."""
        return self.plan.instance

    @property
    def vm_count(self) -> int:
        """The number of VMs in the plan."""
        return len(self.plan.vm_type)

    @cached_property
    def layout(self) -> Layout:
        """The plan's segments, with the VM and the response time of each."""
        return LayoutByType.from_plan(self.plan)

    @cached_property
    def capacity_share(self) -> Floats:
        """(segments, resources) The share of its VM's capacity that each segment uses."""
        capacity = self.instance.source.types.capacity[self.plan.vm_type[self.layout.vm]]
        size = self.instance.request_arrays.size[self.layout.segments.request_index]
        return size / np.where(capacity > 0, capacity, np.inf)

    @cached_property
    def utilization(self) -> Floats:
        """(vms, resources) The used share of each VM's capacity, averaged over its lifetime."""
        duration = self.layout.segments.end - self.layout.segments.start
        used = [np.bincount(self.layout.vm, share * duration, self.vm_count) for share in self.capacity_share.T]
        return np.column_stack(used) / (self.plan.stop - self.plan.launch)[:, None]

    @cached_property
    def used_types(self) -> Ints:
        """The indices of the VM types in use, in descending order of total rent."""
        plan = self.plan
        used = np.unique(plan.vm_type)
        rent = np.bincount(plan.vm_type, plan.stop - plan.launch)[used] * self.instance.types.price[used]
        return used[np.argsort(-rent, kind="stable")]

    @cached_property
    def type_rank(self) -> Ints:
        """(vms,) The index of each VM's type in `used_types`."""
        return np.argsort(self.used_types)[np.sort(self.used_types).searchsorted(self.plan.vm_type)]

    @cached_property
    def vm_order(self) -> Ints:
        """(vms,) The VM indices in display order: by type, then by launch time, then by descending utilization."""
        return np.lexsort((*(-self.utilization.T[::-1]), self.plan.launch, self.type_rank))

    @cached_property
    def display_row(self) -> Ints:
        """(vms,) The index of each VM in `vm_order`."""
        return np.argsort(self.vm_order)

    @cached_property
    def is_move(self) -> Bools:
        """(segments,) Whether each segment starts with a move."""
        return self._to_segment_mask(self.layout.responses.moved)

    @cached_property
    def is_violation(self) -> Bools:
        """(segments,) Whether each segment starts with an SLA violation."""
        return self._to_segment_mask(self.layout.responses.is_violation)

    def _to_segment_mask(self, response_mask: Bools) -> Bools:
        segment_mask = np.zeros(len(self.layout.vm), dtype=bool)
        segment_mask[self.layout.responses.segment_index[response_mask]] = True
        return segment_mask

    def get_tenant_name(self, segment_index: int) -> str:
        """Return the name of the tenant that a segment belongs to."""
        request_index = self.layout.segments.request_index[segment_index]
        return self.instance.tenants[self.instance.request_arrays.tenant[request_index]]
