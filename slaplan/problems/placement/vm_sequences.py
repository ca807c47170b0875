"""VM sequences: VMs of one type whose lifetimes do not overlap.

The number of sequences of a type is its peak number of VMs. An algorithm that assigns segments to sequences
therefore sees peak fees and count limits as plain counts.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, mark_run_starts, sort_by_group_and_time
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_VM, SECONDS_PER_HOUR
from slaplan.problems.placement.segments import Segments


@dataclass(frozen=True)
class LaunchCosts:
    """The cheapest way to launch a VM for each segment, which may be ahead of its start."""

    cost: Floats  # including the segment's penalty
    is_violation: Bools
    lead_seconds: Floats  # from the launch to the segment's start
    max_idle_ticks: Floats  # the longest gap for which keeping a VM is cheaper than this launch

    @classmethod
    def from_requests(cls, instance: Instance, vm_type: Ints, kind: Ints, transfer_seconds: Floats) -> "LaunchCosts":
        """Compute the launches for the broadcast of `vm_type`, `kind` and `transfer_seconds`."""
        types = instance.types
        start_costs = instance.start_costs
        has_violation_budget = instance.budgets.max_violations is not None
        cost, is_violation = instance.compute_opening_cost(vm_type, kind, transfer_seconds)
        lead_seconds = np.zeros(cost.shape)
        if instance.lifetime.allows_prelaunch:
            boot_seconds = types.boot_seconds[vm_type]
            tolerated_wait = (start_costs.limits[kind] - transfer_seconds).clip(0, boot_seconds)
            early_seconds = boot_seconds - tolerated_wait
            penalty, is_early_violation = start_costs.compute_penalty(kind, tolerated_wait + transfer_seconds)
            early_cost = types.setup_cost[vm_type] + types.price[vm_type] * early_seconds / SECONDS_PER_HOUR + penalty
            is_early = (early_cost < cost) | (is_violation & ~is_early_violation & has_violation_budget)
            cost = np.where(is_early, early_cost, cost)
            is_violation = np.where(is_early, is_early_violation, is_violation)
            lead_seconds = np.where(is_early, early_seconds, 0.0)
        if not instance.lifetime.allows_idle:
            return cls(cost, is_violation, lead_seconds, np.zeros(cost.shape))
        price_per_tick = instance.price_per_tick[vm_type]
        avoidable_cost = cost - start_costs.compute_penalty(kind, transfer_seconds)[0]
        is_always_kept = (price_per_tick == 0) | (is_violation & has_violation_budget)
        break_even_ticks = avoidable_cost / np.where(is_always_kept, 1, price_per_tick)
        max_idle_ticks = np.maximum(break_even_ticks, lead_seconds / instance.clock.seconds_per_tick)
        return cls(cost, is_violation, lead_seconds, np.where(is_always_kept, np.inf, max_idle_ticks))


@dataclass(frozen=True)
class VmSequenceAssignment:
    """Segments on VM sequences. The first sequences begin with the VMs of the initial fleet."""

    segments: Segments
    sequence_index: Ints  # (segments,)
    type: Ints  # (sequences,)

    @classmethod
    def from_plan(cls, plan: Plan, reuse: bool = True) -> "VmSequenceAssignment":
        """Give each VM of `plan` a sequence. With `reuse`, count-limited types get as few sequences as possible."""
        instance = plan.instance
        is_new = plan.initial_vm_index == NO_VM
        sequence = np.where(is_new, len(instance.initial_fleet) + np.arange(len(is_new)), plan.initial_vm_index)
        for vm_type in np.flatnonzero(instance.is_count_limited & reuse):
            stop_heap: list[tuple[float, int]] = []
            vms = np.flatnonzero(plan.vm_type == vm_type)
            for vm in vms[np.lexsort((is_new[vms], plan.launch[vms]))].tolist():
                if stop_heap and stop_heap[0][0] <= plan.launch[vm]:
                    sequence[vm] = heapq.heappop(stop_heap)[1]
                heapq.heappush(stop_heap, (plan.stop[vm], sequence[vm]))
        segments, segment_vm = plan.split_into_segments()
        return cls(segments, sequence[segment_vm], np.append(instance.initial_fleet.type, plan.vm_type))

    def to_plan(self, instance: Instance) -> Plan:
        """Return the plan that bridges each gap in a sequence with an idle VM or a new one, whichever is cheaper."""
        segments = self.segments
        initial_vm_count = len(instance.initial_fleet)
        order, sequence, start = sort_by_group_and_time(self.sequence_index, segments.start)
        distinct_ends, end_rank = np.unique(segments.end[order], return_inverse=True)
        # The offset of each sequence restarts the running maximum.
        busy_until = distinct_ends[np.maximum.accumulate(sequence * len(distinct_ends) + end_rank) % len(distinct_ends)]
        is_first = mark_run_starts(sequence)
        gap = start - np.where(is_first, instance.first_instant, np.roll(busy_until, 1))
        ordered = segments.take(order)
        launch_costs = LaunchCosts.from_requests(instance, self.type[sequence], ordered.kind, ordered.transfer_seconds)
        is_launch = (gap > launch_costs.max_idle_ticks) | (is_first & (sequence >= initial_vm_count))
        heads = np.flatnonzero(is_launch | is_first)
        head_vm = np.where(is_launch[heads], initial_vm_count + np.cumsum(is_launch[heads]) - 1, sequence[heads])
        vm = np.empty(len(segments), dtype=np.int64)
        vm[order] = head_vm[np.cumsum(is_launch | is_first) - 1]
        new_launch = instance.clock.subtract_seconds(start[is_launch], launch_costs.lead_seconds[is_launch])
        launch = np.append(np.full(initial_vm_count, instance.first_instant), new_launch)
        vm_type = np.append(instance.initial_fleet.type, self.type[sequence[is_launch]])
        return Plan.from_segments(instance, segments, vm, vm_type, launch)
