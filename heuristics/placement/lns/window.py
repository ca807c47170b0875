"""A window is one subproblem of the search: some VM sequences, and those of their segments that may be reassigned."""

import numpy as np

from slaplan.core.arrays import Bools, Ints, mark_run_starts, sort_by_group_and_time
from slaplan.heuristics.placement.lns.assignment import Assignment, SoftConstraintLimits, Solution
from slaplan.heuristics.placement.lns.committed_spend import CommittedAssignment
from slaplan.heuristics.placement.lns.cost_model import Item, VmCostModel, VmSequence
from slaplan.heuristics.placement.lns.limits import Slack
from slaplan.heuristics.placement.lns.load_packing import UNASSIGNED, compute_peak_loads, pack_bit_masks, pack_loads
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.price_allocation import DualPriceAllocation
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.settings import Kind
from slaplan.problems.placement.vm_sequences import LaunchCosts

NEIGHBOUR_COUNT = 40
PENALTY_FACTOR = 10  # the penalty for exceeding a limit by one, in costs of the most expensive sequence
MOVE_TIE_BREAKER = 1e-9  # the extra cost of a move, relative to that penalty, so that a move must save something
EXTERNAL_SEQUENCE = VmSequence(0, 0, [])  # represents every sequence outside the window


class Window:
    """Converts segments on sequences to an `Assignment`, and its solutions back to arrays.

    `segments` are all segments of the window's sequences and the unassigned ones, and `is_free` marks those that may be
    reassigned. `sequence_type` and `initial_vm_index` (-1 for none) have one entry for each sequence.
    """

    def __init__(
        self,
        instance: Instance,
        segments: Segments,
        sequence_index: Ints,
        is_free: Bools,
        sequence_type: Ints,
        initial_vm_index: Ints,
        prices: DualPriceAllocation,
        slack: Slack,
    ) -> None:
        self.instance = instance
        self.segments = segments
        self.sequence_index = sequence_index
        self.is_free = is_free
        self.sequence_type = sequence_type
        self.item_index = index_items(instance, segments)  # (segments,)
        heads = np.flatnonzero(mark_run_starts(self.item_index))
        tails = np.append(heads[1:], len(segments)) - 1
        self.item_heads = heads[is_free[heads]]  # the first segment of each free item
        loads = pack_loads(instance, segments, sequence_index, len(sequence_type), is_free, self.item_heads)
        self.sequences = [
            VmSequence(vm_type, loads.capacity[vm_type] - fixed_load, [])
            for vm_type, fixed_load in zip(sequence_type.tolist(), loads.fixed_load, strict=True)
        ]
        for index in np.flatnonzero(initial_vm_index >= 0):
            sequence = self.sequences[index]
            sequence.running_since = instance.first_instant
            sequence.type_mask = 1 << sequence.type
        self._add_fixed_items()
        self.items = self._create_items(self.item_heads, tails[is_free[heads]])
        self._add_free_items(loads.item_load, prices)
        self._link_items(initial_vm_index)
        self._link_neighbours()

        penalty_weight = self._compute_penalty_weight()
        for item in self.items:
            item.move_cost += MOVE_TIE_BREAKER * penalty_weight
        used_types = sequence_type[np.unique(sequence_index[sequence_index != UNASSIGNED])]
        cost_model = VmCostModel(
            price_per_tick=instance.price_per_tick.tolist(),
            peak_cost=instance.types.peak_fee.tolist(),
            capacity=loads.capacity,
            max_count=(np.bincount(used_types, minlength=len(instance.types)) + slack.type_counts).tolist(),
            guard_bits=loads.guard_bits,
            seconds_per_tick=instance.clock.seconds_per_tick,
            fixed_penalty=instance.start_costs.fixed_penalty,
            charges_transfers=not instance.lifetime.allows_prelaunch and bool(segments.transfer_seconds.any()),
        )
        limits = SoftConstraintLimits(slack.moves, slack.violations, penalty_weight)
        if slack.spend is None:
            self.assignment = Assignment(self.items, self.sequences[:], cost_model, limits)
        else:
            self.assignment = CommittedAssignment(self.items, self.sequences[:], cost_model, limits, slack.spend)

    def compute_remaining_slack(self) -> Slack:
        """Return the slack that the current assignment leaves."""
        assignment = self.assignment
        return Slack(
            assignment.limits.moves - assignment.moves,
            assignment.limits.violations - assignment.violations,
            np.array(assignment.cost_model.max_count) - assignment.type_counts,
            assignment.spend if isinstance(assignment, CommittedAssignment) else None,
        )

    def decode_solution(self, solution: Solution) -> tuple[Ints, Ints]:
        """Return each segment's sequence and each sequence's type. New sequences follow the original ones."""
        item_sequences, sequence_types = solution
        indices = {sequence: index for index, sequence in enumerate(self.sequences)}
        for sequence, _ in sequence_types:
            indices.setdefault(sequence, len(indices))
        types = np.append(self.sequence_type, np.zeros(len(indices) - len(self.sequences), dtype=np.int64))
        types[[indices[sequence] for sequence, _ in sequence_types]] = [vm_type for _, vm_type in sequence_types]
        sequence_of_item = np.zeros(self.item_index[-1] + 1, dtype=np.int64)
        sequence_of_item[self.item_index[self.item_heads]] = [
            indices[sequence] for sequence in item_sequences if sequence
        ]
        return np.where(self.is_free, sequence_of_item[self.item_index], self.sequence_index), types

    def _create_items(self, heads: Ints, tails: Ints) -> list[Item]:
        """Create the items that span the segments `heads` to `tails`, with their times and start costs."""
        instance = self.instance
        start_costs = instance.start_costs
        first = self.segments.take(heads)
        kind = first.kind
        transfer_seconds = first.transfer_seconds
        types = np.arange(len(instance.types))
        launch = LaunchCosts.from_requests(instance, types, kind[:, None], transfer_seconds[:, None])
        move_penalty, is_move_violation = start_costs.compute_penalty(kind, transfer_seconds)
        required_fields = (
            first.start,
            self.segments.end[tails],
            launch.cost - move_penalty[:, None],
            launch.is_violation.astype(int) - is_move_violation[:, None],
            launch.max_idle_ticks,
            (instance.types.boot_seconds - launch.lead_seconds) / instance.clock.seconds_per_tick,
        )
        items = list(map(Item, *(column.tolist() for column in required_fields)))
        move_fields = (
            kind != Kind.MOVE,
            start_costs.limits[kind],
            start_costs.rates[kind],
            transfer_seconds,
            move_penalty + start_costs.move_fee,
            is_move_violation.astype(int),
        )
        rows = zip(items, *(column.tolist() for column in move_fields), strict=True)
        for item, is_request, limit_seconds, penalty_per_second, seconds, move_cost, move_violations in rows:
            item.is_request = is_request
            item.limit_seconds = limit_seconds
            item.penalty_per_second = penalty_per_second
            item.transfer_seconds = seconds
            item.move_cost = move_cost
            item.move_violations = move_violations
        return items

    def _add_free_items(self, loads: list[int], prices: DualPriceAllocation) -> None:
        """Set the load, eligibility and cost share of each free item, and add it to its current sequence."""
        free = self.segments.take(np.flatnonzero(self.is_free))
        offsets = np.searchsorted(np.flatnonzero(self.is_free), self.item_heads)
        type_masks = pack_bit_masks(np.logical_and.reduceat(self.instance.fits[free.request_index], offsets))
        segment_shares = prices.compute_cost_shares(self.instance, free.request_index) * (free.end - free.start)
        shares = np.add.reduceat(segment_shares.T, offsets)  # (items, types)
        min_shares = shares.min(axis=1)
        regrets = shares - min_shares[:, None]
        indices = self.sequence_index[self.item_heads].tolist()
        rows = zip(self.items, loads, type_masks, min_shares.tolist(), regrets.tolist(), indices, strict=True)
        for item, load, type_mask, cost_share, regret, index in rows:
            item.load = load
            item.type_mask = type_mask
            item.cost_share = cost_share
            item.regret = regret
            item.is_free = True
            if index != UNASSIGNED:
                item.sequence = self.sequences[index]
                item.sequence.items.append(item)
                item.sequence.free_capacity -= load

    def _add_fixed_items(self) -> None:
        """Add one item for each maximal interval in which fixed segments occupy a sequence."""
        segments = self.segments
        fixed = np.flatnonzero(~self.is_free & (self.sequence_index != UNASSIGNED))
        if not len(fixed):
            return
        order, sequence_index, start = sort_by_group_and_time(self.sequence_index[fixed], segments.start[fixed])
        fixed = fixed[order]
        # A running maximum within each sequence gives the segment with the latest end so far.
        by_end = np.argsort(segments.end[fixed])
        latest = fixed[by_end][np.maximum.accumulate(sequence_index * len(fixed) + np.argsort(by_end)) % len(fixed)]
        starts_sequence = mark_run_starts(sequence_index)
        starts_interval = starts_sequence | (start > np.roll(segments.end[latest], 1))
        items = self._create_items(fixed[starts_interval], latest[np.roll(starts_interval, -1)])
        for index, item in zip(sequence_index[starts_interval].tolist(), items, strict=True):
            item.sequence = self.sequences[index]
            item.sequence.items.append(item)
        self._restrict_types(segments.take(fixed), sequence_index)

    def _restrict_types(self, fixed: Segments, sequence_index: Ints) -> None:
        """Allow each sequence only the types that can host its `fixed` segments, which are sorted by sequence."""
        sizes = self.instance.integer_sizes
        offsets = np.flatnonzero(mark_run_starts(sequence_index))
        all_time = np.array([-np.inf, np.inf])
        peak = compute_peak_loads(fixed, sequence_index, len(self.sequences), sizes.size[fixed.request_index], all_time)
        is_allowed = np.logical_and.reduceat(self.instance.fits[fixed.request_index], offsets)
        is_allowed &= (peak[sequence_index[offsets]] <= sizes.capacity).all(axis=2)
        for index, type_mask in zip(sequence_index[offsets].tolist(), pack_bit_masks(is_allowed), strict=True):
            self.sequences[index].type_mask &= type_mask

    def _link_items(self, initial_vm_index: Ints) -> None:
        """Link each free item to its tenant's previous and next item, using placeholders for fixed ones."""
        segments = self.segments
        continues = segments.continues_previous
        initial_vm = segments.initial_vm_index
        continues_request = self.instance.request_arrays.continues[segments.request_index]
        has_origin = ~segments.starts_request | continues_request | (initial_vm >= 0)
        sequence_of_vm = dict(zip(initial_vm_index.tolist(), self.sequences, strict=True))
        sequence_of_vm[-1] = EXTERNAL_SEQUENCE
        free_items = dict(zip(self.item_index[self.item_heads].tolist(), self.items, strict=True))
        sequences = [*self.sequences, EXTERNAL_SEQUENCE]  # so that UNASSIGNED indexes the external sequence
        successors = np.flatnonzero(continues & ~self.is_free & np.roll(self.is_free, 1))
        for segment, item in zip(successors.tolist(), self._create_items(successors, successors), strict=True):
            if self.sequence_index[segment] != UNASSIGNED:
                item.sequence = sequences[self.sequence_index[segment]]
            free_items[self.item_index[segment - 1]].next = item
        for head, item in zip(self.item_heads.tolist(), self.items, strict=True):
            if continues[head] and self.is_free[head - 1]:
                item.previous = free_items[self.item_index[head - 1]]
                item.previous.next = item
            elif has_origin[head]:
                if continues[head]:
                    origin = sequences[self.sequence_index[head - 1]]
                else:
                    origin = sequence_of_vm.get(initial_vm[head], EXTERNAL_SEQUENCE)
                item.previous = Item(0.0, 0.0, [], [], [], [], sequence=origin)

    def _link_neighbours(self) -> None:
        """Give each item its nearest items by start, by end and by both. Each list begins with the item itself."""
        count = len(self.items)
        start = np.array([item.start for item in self.items])
        end = np.array([item.end for item in self.items])
        tie_breaker = np.random.default_rng(count).random((count, count)) * 1e-9 * (end.max() - start.min())
        np.fill_diagonal(tie_breaker, -1)
        start_distance = np.abs(start[:, None] - start) + tie_breaker
        end_distance = np.abs(end[:, None] - end) + tie_breaker
        items = np.array(self.items, dtype=object)
        nearest = [
            items[np.argsort(distance, axis=1)[:, :NEIGHBOUR_COUNT]].tolist()
            for distance in (start_distance, end_distance, start_distance + end_distance)
        ]
        for item, *neighbours in zip(self.items, *nearest, strict=True):
            item.neighbours = neighbours

    def _compute_penalty_weight(self) -> float:
        instance = self.instance
        duration = self.segments.end.max() - self.segments.start.min()
        max_running_cost = (instance.price_per_tick * duration + instance.types.peak_fee).max()
        max_start_cost = max(max(item.launch_cost) + item.move_cost for item in self.items)
        return PENALTY_FACTOR * float(max_running_cost + max_start_cost) + 1e-9


def get_movable_mask(instance: Instance, segments: Segments, is_selected: Bools) -> Bools:
    """Return `is_selected` without the segments that must stay with an unselected segment or on an initial VM."""
    item_index = index_items(instance, segments)
    is_fixed = ~is_selected | (~instance.is_movable[segments.request_index] & (segments.initial_vm_index >= 0))
    return np.bincount(item_index, is_fixed)[item_index] == 0


def index_items(instance: Instance, segments: Segments) -> Ints:
    """Return each segment's item. Consecutive segments of a tenant that cannot move form one item."""
    return np.cumsum(~segments.continues_previous | instance.is_movable[segments.request_index]) - 1
