"""A snapshot's fleet with a given number of VMs of each type, in which initial VMs come before new ones."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_VM, FailureScope
from slaplan.problems.placement.segments import Segments


@dataclass(frozen=True)
class FixedFleet:
    """The VMs. Each array is (vms,)."""

    instance: Instance
    vm_type: Ints
    plan_index: Ints  # the VM's index for `Plan.from_segments`

    @classmethod
    def from_counts(cls, instance: Instance, counts: Ints) -> "FixedFleet":
        """Select (types,) `counts` VMs. Of the initial VMs, those that are hardest to vacate are kept."""
        fleet = instance.initial_fleet
        initial_vm = instance.request_arrays.initial_vm_index
        is_hosted = initial_vm != NO_VM
        effort = np.bincount(initial_vm[is_hosted], np.where(instance.is_movable, 1, np.inf)[is_hosted], len(fleet))
        order = np.lexsort((-effort, fleet.type))
        rank = np.arange(len(fleet)) - np.searchsorted(fleet.type[order], fleet.type[order])
        kept = order[rank < counts[fleet.type[order]]]
        new_types = np.repeat(np.arange(len(counts)), counts - np.bincount(fleet.type[kept], minlength=len(counts)))
        plan_index = np.append(kept, len(fleet) + np.arange(len(new_types)))
        return cls(instance, np.append(fleet.type[kept], new_types), plan_index)

    @property
    def zone(self) -> Ints:
        """The zone of each VM."""
        return self.instance.types.zone[self.vm_type]

    @property
    def domain(self) -> Ints:
        """Indices that are equal for the VMs that fail together."""
        return self.zone if self.instance.failure_scope is FailureScope.ZONE else np.arange(len(self.vm_type))

    @property
    def is_initial_vm(self) -> Bools:
        """(requests, vms) Whether the request's tenant is on the VM today."""
        return self.instance.request_arrays.initial_vm_index[:, None] == self.plan_index

    @property
    def is_reachable(self) -> Bools:
        """(requests, vms) Whether the request may start on the VM without a forbidden move."""
        is_free = (self.instance.request_arrays.initial_vm_index == NO_VM) | self.instance.is_movable
        return self.is_initial_vm | is_free[:, None]

    def build_plan(self, vm: Ints, backup_vm: Ints) -> Plan:
        """Return the plan for each request's VM and backup, which is NO_VM for none."""
        instance = self.instance
        new_types = self.vm_type[self.plan_index >= len(instance.initial_fleet)]
        return Plan.from_segments(
            instance,
            Segments.from_requests(instance.request_arrays),
            self.plan_index[vm],
            np.append(instance.initial_fleet.type, new_types),
            backup_vm=np.append(self.plan_index, NO_VM)[backup_vm],
        )
