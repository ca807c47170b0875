"""The VMs of a plan, and the standby VMs that are added to it to hold backups alone."""

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, SweepLine, mark_run_starts
from slaplan.problems.placement.packing.snapshot import compute_vm_costs
from slaplan.problems.placement.plan import Plan, compute_vm_lifetimes
from slaplan.problems.placement.primitives import NO_VM, FailureScope
from slaplan.problems.placement.segments import Segments

ZONE_PRICE_TOLERANCE = 1.1  # the ratio of costs within which a standby VM's zone is chosen for balance


class StandbyPool:
    """The plan's VMs have the first indices. A standby VM is available at all times until `build_plan`."""

    def __init__(self, plan: Plan) -> None:
        instance = plan.instance
        self.instance = instance
        self.plan_vm_count = len(plan.vm_type)
        self.vm_type = plan.vm_type
        self.launch = plan.launch
        self.stop = plan.stop
        self._plan = plan
        self._cost = compute_vm_costs(instance)
        base_type = instance.types.base_type
        sweep = SweepLine.from_intervals(base_type[plan.vm_type], plan.launch, plan.stop)
        self._peak_count = np.zeros(base_type.max() + 1, dtype=np.int64)
        is_last = sweep.is_last_at_time
        np.maximum.at(self._peak_count, sweep.group[is_last], sweep.count_open_intervals()[is_last])
        self._unused_initial_vms = np.setdiff1d(np.arange(len(instance.initial_fleet)), plan.initial_vm_index)
        self._initial_vm_index = plan.initial_vm_index
        self._zone_cost = np.zeros(instance.spread.zone_count)  # of the standby VMs

    def is_outside(self, vms: Ints, domain: int) -> Bools:
        """Return whether each of `vms` outlasts the failure of `domain`, which is a zone or a VM."""
        if self.instance.failure_scope is FailureScope.ZONE:
            return self.instance.types.zone[self.vm_type[vms]] != domain
        return vms != domain

    def find_available_types(self, domain: int) -> Bools:
        """Return, for each type, whether the quotas and the type limit allow one more VM outside `domain`."""
        instance = self.instance
        peak_count = self._peak_count[instance.types.base_type]
        is_available = peak_count < instance.types.max_count
        if instance.max_types is not None and np.count_nonzero(self._peak_count) >= instance.max_types:
            is_available &= peak_count > 0
        if instance.failure_scope is FailureScope.ZONE:
            is_available &= instance.types.zone != domain
        return is_available

    def add_vm(self, types: Ints, cost_factor: Floats) -> int:
        """Add a VM of one of `types`, with a low cost times `cost_factor`, and return its index.

        A standby VM is useless when its own zone fails, so the zones get equal shares. An initial VM wins a tie.
        """
        instance = self.instance
        initial_types = instance.initial_fleet.type[self._unused_initial_vms]
        is_initial = np.isin(types, initial_types) & instance.is_snapshot
        score = (self._cost[types] - np.where(is_initial, instance.types.setup_cost[types], 0)) * cost_factor
        keys = [~is_initial, score]
        if instance.failure_scope is FailureScope.ZONE:
            keys += [self._zone_cost[instance.types.zone[types]], score > score.min() * ZONE_PRICE_TOLERANCE]
        best = np.lexsort(keys)[0]
        vm_type = types[best]
        initial_vm = NO_VM
        if is_initial[best]:
            initial_vm = self._unused_initial_vms[np.argmax(initial_types == vm_type)]
            self._unused_initial_vms = self._unused_initial_vms[self._unused_initial_vms != initial_vm]
        self._initial_vm_index = np.append(self._initial_vm_index, initial_vm)
        self.vm_type = np.append(self.vm_type, vm_type)
        self.launch = np.append(self.launch, -np.inf)
        self.stop = np.append(self.stop, np.inf)
        self._peak_count[instance.types.base_type[vm_type]] += 1
        self._zone_cost[instance.types.zone[vm_type]] += self._cost[vm_type]
        return len(self.vm_type) - 1

    def build_plan(self, segments: Segments, vm: Ints, backup_vm: Ints) -> Plan:
        """Return the plan for the (segments,) VMs and backups. A standby VM runs only while that is worthwhile."""
        instance = self.instance
        fleet = instance.initial_fleet
        backup_vm, original = self._split_at_gaps(segments, backup_vm)
        initial_vm = self._initial_vm_index[original]
        new_index = np.where(initial_vm == NO_VM, len(fleet) + np.arange(len(original)), initial_vm)
        vm_type = np.append(fleet.type, self.vm_type[original])
        backup_vm = np.append(new_index, NO_VM)[backup_vm]
        protected = np.flatnonzero(backup_vm != NO_VM)
        launch, stop = compute_vm_lifetimes(instance, segments.take(protected), backup_vm[protected], len(vm_type))
        launch[new_index[: self.plan_vm_count]] = self._plan.launch
        stop[new_index[: self.plan_vm_count]] = self._plan.stop
        return Plan.from_segments(instance, segments, new_index[vm], vm_type, launch, stop, backup_vm)

    def _split_at_gaps(self, segments: Segments, backup_vm: Ints) -> tuple[Ints, Ints]:
        """Replace a standby VM by a new one after each gap that costs more. Also return each VM's index in the pool."""
        instance = self.instance
        order = np.flatnonzero(backup_vm >= self.plan_vm_count)
        order = order[np.lexsort((segments.start[order], backup_vm[order]))]
        vm = backup_vm[order]
        ends, end_rank = np.unique(segments.end[order], return_inverse=True)
        # The offset of each VM restarts the running maximum.
        busy_until = ends[np.maximum.accumulate(vm * len(ends) + end_rank) % max(len(ends), 1)]
        gap = segments.start[order] - np.roll(busy_until, 1)
        is_worthwhile = gap * instance.price_per_tick[self.vm_type[vm]] <= instance.types.setup_cost[self.vm_type[vm]]
        is_launch = mark_run_starts(vm) | ((gap > 0) & ~(is_worthwhile & instance.lifetime.allows_idle))
        backup_vm = backup_vm.copy()
        backup_vm[order] = self.plan_vm_count + np.cumsum(is_launch) - 1
        return backup_vm, np.append(np.arange(self.plan_vm_count), vm[is_launch])
