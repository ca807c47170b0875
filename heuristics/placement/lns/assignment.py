"""The incremental kernel: an assignment of items to VM sequences that keeps its cost up to date and can roll back."""

import math
import random
from dataclasses import dataclass

from slaplan.heuristics.placement.lns.cost_model import ALL_TYPES, Item, SequenceState, VmCostModel, VmSequence

Solution = tuple[list[VmSequence | None], list[tuple[VmSequence, int]]]  # each item's sequence; each sequence's type


@dataclass(frozen=True)
class SoftConstraintLimits:
    """The limits of one window. Each unit above a limit adds `penalty_weight` to the objective."""

    moves: float
    violations: float
    penalty_weight: float


class Assignment:
    """The items of one window on their sequences. `slack` holds the counts allowed in addition to the current ones."""

    has_only_rising_costs = True  # The objective after further insertions is at least `cost`.

    def __init__(
        self, items: list[Item], sequences: list[VmSequence], cost_model: VmCostModel, slack: SoftConstraintLimits
    ) -> None:
        self.items = items
        self.sequences = sequences
        self.cost_model = cost_model
        self.cost = 0.0
        self.moves = 0
        self.violations = 0
        self.type_counts = [0] * len(cost_model.capacity)
        # A concave secondary objective, which prefers full and nearly empty sequences to half-full ones.
        self.fill_penalty = 0.0
        self.fill_weight = 1.0 if slack.moves == math.inf else 0.0  # Limited moves must not be spent on it.
        self.undo_log: dict[VmSequence, SequenceState] = {}  # the sequences that the open transaction has changed
        self._has_limits = min(slack.moves, slack.violations, *cost_model.max_count) < math.inf
        for sequence in sequences:
            cost_model.update_sequence(sequence)
            self._add_sequence_totals(sequence, 1)
        # A move is counted when the second of its two items is assigned.
        assigned = [(item, item.sequence) for item in items if item.sequence]
        for item, _ in assigned:
            item.sequence = None
        for item, sequence in assigned:
            item.sequence = sequence
            self._add_move_totals(item, 1)
        self.limits = SoftConstraintLimits(
            self.moves + slack.moves, self.violations + slack.violations, slack.penalty_weight
        )
        self.begin_transaction([])

    @property
    def objective(self) -> float:
        """The cost plus the penalties for exceeded limits."""
        if not self._has_limits:
            return self.cost
        excess = max(self.moves - self.limits.moves, 0) + max(self.violations - self.limits.violations, 0)
        counts = zip(self.type_counts, self.cost_model.max_count, strict=True)
        excess += sum(count - max_count for count, max_count in counts if count > max_count)
        return self.cost + self.limits.penalty_weight * excess

    @property
    def is_at_limit(self) -> bool:
        """Whether the limit on moves or on violations has been reached."""
        return self.moves >= self.limits.moves or self.violations >= self.limits.violations

    @property
    def violation_cost(self) -> float:
        """The penalty for one more SLA violation, which is 0 while the limit has slack."""
        return self.limits.penalty_weight if self.violations >= self.limits.violations else 0.0

    def copy_solution(self) -> Solution:
        """Return the current sequence of each item and type of each sequence."""
        return [item.sequence for item in self.items], [(sequence, sequence.type) for sequence in self.sequences]

    def begin_transaction(self, removed: list[Item]) -> None:
        """Open a transaction, and unassign the `removed` items."""
        self._saved_totals = (self.cost, self.fill_penalty, self.moves, self.violations, self.type_counts[:])
        self._origins = [(item, item.sequence) for item in removed]
        self.undo_log = {}
        for item, sequence in self._origins:
            assert sequence is not None
            if sequence not in self.undo_log:
                self.undo_log[sequence] = sequence.save_state()
                self._add_sequence_totals(sequence, -1)
            self._add_move_totals(item, -1)
            sequence.items.remove(item)
            sequence.free_capacity += item.load
            item.sequence = None
        for sequence in self.undo_log:
            self.cost_model.update_sequence(sequence)
            self._add_sequence_totals(sequence, 1)

    def end_transaction(self, is_accepted: bool) -> None:
        """Commit or roll back the open transaction, and delete the new sequences that are empty."""
        if not is_accepted:
            for sequence, state in self.undo_log.items():
                sequence.restore_state(state)
            for item, origin in self._origins:
                item.sequence = origin
            self.cost, self.fill_penalty, self.moves, self.violations, self.type_counts = self._saved_totals
        for sequence in self.undo_log:
            if not sequence.items and sequence.running_since == -math.inf:
                self.sequences.remove(sequence)

    def can_host(self, sequence: VmSequence, items: list[Item]) -> bool:
        """Return whether `sequence` is eligible for all `items` and has the capacity for them."""
        guard_bits = self.cost_model.guard_bits
        free_capacity = sequence.free_capacity - sum(item.load for item in items)
        return free_capacity & guard_bits == guard_bits and all(item.type_mask >> sequence.type & 1 for item in items)

    def add_sequence(self, vm_type: int) -> VmSequence:
        """Add and return an empty sequence."""
        sequence = VmSequence(vm_type, self.cost_model.capacity[vm_type], [])
        self.sequences.append(sequence)
        return sequence

    def assign_items(self, items: list[Item], sequence: VmSequence) -> None:
        """Assign unassigned `items` to `sequence`, which must be able to host them."""
        if sequence not in self.undo_log:
            self.undo_log[sequence] = sequence.save_state()
        self._add_sequence_totals(sequence, -1)
        for item in items:
            item.sequence = sequence
            sequence.items.append(item)
            sequence.free_capacity -= item.load
            self._add_move_totals(item, 1)
        self.cost_model.update_sequence(sequence)
        self._add_sequence_totals(sequence, 1)

    def try_change_type(self, sequence: VmSequence, vm_type: int) -> None:
        """Change the type of a sequence in `undo_log` to `vm_type`, if that type can host its items."""
        if vm_type == sequence.type or not sequence.type_mask >> vm_type & 1:
            return
        cost_model = self.cost_model
        free_capacity = cost_model.capacity[vm_type] - (cost_model.capacity[sequence.type] - sequence.free_capacity)
        has_capacity = free_capacity & cost_model.guard_bits == cost_model.guard_bits
        if has_capacity and all(item.type_mask >> vm_type & 1 for item in sequence.items):
            self._add_sequence_totals(sequence, -1)
            sequence.type = vm_type
            sequence.free_capacity = free_capacity
            cost_model.update_sequence(sequence)
            self._add_sequence_totals(sequence, 1)

    def select_cheapest_type(self, sequence: VmSequence, rng: random.Random) -> None:
        """Give a sequence in `undo_log` the cheapest type that can host its items."""
        self._change_to_cheapest_type(sequence, ALL_TYPES)

    def _change_to_cheapest_type(self, sequence: VmSequence, type_mask: int) -> None:
        vm_type = self.cost_model.find_cheapest_type(sequence, self.type_counts, self.violation_cost, type_mask)
        self.try_change_type(sequence, vm_type)

    def _add_sequence_totals(self, sequence: VmSequence, sign: int) -> None:
        if sequence.items:
            cost = sequence.cost
            cost_share = sequence.cost_share
            self.cost += sign * cost
            self.violations += sign * sequence.violations
            self.type_counts[sequence.type] += sign
            if cost_share < cost:
                self.fill_penalty += sign * self.fill_weight * cost_share * (1 - cost_share / cost)

    def _add_move_totals(self, item: Item, sign: int) -> None:
        """Add or subtract the moves at the start and at the end of `item`, where the adjacent item is assigned."""
        other = item.previous
        if other and other.sequence and other.sequence is not item.sequence:
            self.cost += sign * item.move_cost
            self.moves += sign
            self.violations += sign * item.move_violations
        other = item.next
        if other and other.sequence and other.sequence is not item.sequence:
            self.cost += sign * other.move_cost
            self.moves += sign
            self.violations += sign * other.move_violations
