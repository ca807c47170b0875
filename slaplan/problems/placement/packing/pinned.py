"""A snapshot with tenants that cannot move. Each of their VMs is a free offering with its spare capacity, used once."""

from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.problem import PackingProblem, TypeLimit
from slaplan.problems.placement.packing.snapshot import SnapshotPacking
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment


def is_pinned(instance: Instance) -> Bools:
    """Return, for each request, whether it must stay on its VM of the initial fleet."""
    return (instance.request_arrays.initial_vm_index != NO_VM) & ~instance.is_movable


@dataclass(frozen=True)
class PinnedPacking:
    """The packing problem of the other requests. The offerings of `vms` follow those of the VM types."""

    instance: Instance
    problem: PackingProblem
    has_pin: Bools  # (requests,)
    request_class: Ints  # (requests that are not pinned,)
    vms: Ints  # the ascending indices in the initial fleet of the VMs with pinned tenants
    is_exact: bool  # whether it makes no difference if the problem is a relaxation or a restriction

    @classmethod
    def from_snapshot(
        cls, packing: SnapshotPacking, is_relaxation: bool, has_pin: Bools | None = None
    ) -> "PinnedPacking":
        """Fix the pinned requests. A VM with some members of a group takes its limit in a relaxation, else no more.

        `has_pin` marks the requests that stay on their initial VMs, by default those that cannot move.
        """
        instance = packing.instance
        if has_pin is None:
            has_pin = is_pinned(instance)
        vms, bin_index = np.unique(instance.request_arrays.initial_vm_index[has_pin], return_inverse=True)
        if not len(vms):
            return cls(instance, packing.problem, has_pin, packing.request_class, vms, True)
        base = packing.problem
        pinned = Bins.from_items(instance.initial_fleet.type[vms], bin_index, packing.request_class[has_pin])
        problem, classes = base.create_residual(pinned)
        member_count = np.zeros((len(vms), len(base.group_limit) + 1), dtype=np.int32)
        np.add.at(member_count, (pinned.bin_index[:, None], base.groups[pinned.item_class]), 1)
        member_count[:, NO_GROUP] = 0
        has_members = (member_count > 0)[:, problem.groups].any(axis=2)
        is_full = (member_count >= np.append(base.group_limit, 1))[:, problem.groups].any(axis=2)
        is_eligible = problem.is_eligible[pinned.offering] & ~(is_full if is_relaxation else has_members)
        quota_count, offering_count = problem.quota_usage.shape
        usage = np.zeros((quota_count + len(vms), offering_count + len(vms)), dtype=np.int64)
        usage[:quota_count, :offering_count] = problem.quota_usage
        np.fill_diagonal(usage[quota_count:, offering_count:], 1)
        spare_capacity = (base.capacity[pinned.offering] - pinned.compute_load(base.size)).clip(0)
        type_limit = problem.type_limit
        is_type_eligible = problem.is_eligible
        if type_limit:
            vm_types = type_limit.base_type[pinned.offering]
            is_type_eligible = is_type_eligible & base.is_allowed_beside(pinned.offering)[:, None]
            type_limit = TypeLimit(np.append(type_limit.base_type, vm_types), type_limit.max_count, np.unique(vm_types))
        problem = replace(
            problem,
            capacity=np.vstack([problem.capacity, spare_capacity]),
            cost=np.append(problem.cost, np.zeros(len(vms))),
            is_eligible=np.vstack([is_type_eligible, is_eligible]),
            quota_usage=usage,
            quota_limit=np.append(problem.quota_limit, np.ones(len(vms), dtype=np.int64)),
            type_limit=type_limit,
        )
        request_class = classes.searchsorted(packing.request_class[~has_pin])
        return cls(instance, problem, has_pin, request_class, vms, np.array_equal(has_members, is_full))

    @property
    def fixed_cost(self) -> float:
        """The cost of the VMs with pinned tenants, which the packing problem leaves out."""
        return float(self.instance.initial_vm_full_period_cost[self.instance.initial_fleet.type[self.vms]].sum())

    def build_plan(self, bins: Bins) -> Plan:
        """Return the plan for the solution `bins`. Each bin of a VM type is a new VM."""
        instance = self.instance
        fleet = instance.initial_fleet
        is_new = bins.offering < len(instance.types)
        bin_vm = len(fleet) + np.cumsum(is_new) - 1
        bin_vm[~is_new] = self.vms[bins.offering[~is_new] - len(instance.types)]
        vm = instance.request_arrays.initial_vm_index.copy()
        vm[~self.has_pin] = bin_vm[bins.assign_items(self.request_class)]
        segments = Segments.from_requests(instance.request_arrays)
        return VmSequenceAssignment(segments, vm, np.append(fleet.type, bins.offering[is_new])).to_plan(instance)

    def read_plan(self, plan: Plan) -> Bins:
        """Return the requests of a valid `plan` that are not pinned, in their VMs."""
        segments, segment_vm = plan.split_into_segments()
        vm = np.empty(len(segment_vm), dtype=np.int64)
        vm[segments.request_index] = segment_vm
        offering = np.where(
            np.isin(plan.initial_vm_index, self.vms),
            len(self.instance.types) + self.vms.searchsorted(plan.initial_vm_index),
            plan.vm_type,
        )
        return Bins.from_items(offering, vm[~self.has_pin], self.request_class)
