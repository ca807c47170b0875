"""Simulated annealing over ruin-and-recreate steps, with greedy insertion as the recreate operator."""

import math
import random
from operator import attrgetter

from slaplan.core.budget import Budget
from slaplan.heuristics.placement.lns.assignment import Assignment, Solution
from slaplan.heuristics.placement.lns.cost_model import Item, VmSequence
from slaplan.heuristics.placement.lns.ruin import WHOLE_TENANT_PROBABILITY, select_items_to_remove, sort_for_insertion

BLINK_PROBABILITY = 0.03  # of skipping a feasible sequence, which randomizes the greedy insertion
FILL_BONUS = 0.1  # the weight of a sequence's utilisation in the insertion score
NEW_SEQUENCE_PROBABILITY = 0.03  # of forcing the first item onto a new sequence
LIMITED_NEW_SEQUENCE_PROBABILITY = 0.2  # the same under a limit on moves
TYPE_CHANGE_PROBABILITY = 0.2  # of trying another type for a ruined sequence
USED_TYPE_PROBABILITY = 0.4  # of drawing the type of another sequence instead of a type with low regret
REGRET_NOISE = 0.05  # relative to the item's cost share
MOVED_LAST_PROBABILITY = 0.8  # of inserting moved items last, when a limit allows no further move
DEADLINE_CHECK_INTERVAL = 32  # iterations

_get_previous = attrgetter("previous")
_get_next = attrgetter("next")


class Annealer:
    """Improves an assignment. The constructor inserts the items that are unassigned."""

    def __init__(self, assignment: Assignment, seed: int) -> None:
        self.assignment = assignment
        self.cost_model = assignment.cost_model
        self.rng = random.Random(seed)
        self._min_move_saving = 0.0  # the fraction of an item's cost share that a move must save in this step
        unassigned = [item for item in assignment.items if not item.sequence]
        unassigned.sort(key=lambda item: (item.start - item.end, -item.cost_share))
        self._insert_items(unassigned, math.inf)

    def run_iterations(
        self, iterations: int, initial_temperature: float, final_temperature: float, budget: Budget
    ) -> Solution:
        """Anneal with geometric cooling, and return the best solution. The assignment keeps the last one."""
        assignment = self.assignment
        best_solution = assignment.copy_solution()
        best_objective = assignment.objective
        temperature = initial_temperature
        if temperature:
            cooling_factor = (final_temperature / temperature) ** (1 / max(iterations, 1))
        else:  # A pure descent must not trade cost for the secondary objective.
            cooling_factor = 0.0
            assignment.fill_weight = 0.0
            assignment.fill_penalty = 0.0
        for iteration in range(iterations if assignment.items else 0):
            if iteration % DEADLINE_CHECK_INTERVAL == 0 and budget.expired:
                break
            temperature *= cooling_factor
            removed = select_items_to_remove(assignment.items, assignment.is_at_limit, self.rng)
            max_increase = -temperature * math.log(1 - self.rng.random())
            if self._try_reinsertion(removed, max_increase) and assignment.objective < best_objective:
                best_solution = assignment.copy_solution()
                best_objective = assignment.objective
        return best_solution

    def remove_unnecessary_moves(self) -> None:
        """Relocate a tenant's items to its previous or next sequence wherever that does not increase the cost."""
        has_improved = True
        while has_improved:
            has_improved = False
            for item in self.assignment.items:
                for get_adjacent, get_opposite in ((_get_previous, _get_next), (_get_next, _get_previous)):
                    adjacent = get_adjacent(item)
                    target = adjacent.sequence if adjacent else None
                    if target is item.sequence or target not in self.assignment.sequences:
                        continue
                    chain = [item]
                    while (other := get_opposite(chain[-1])) and other.is_free and other.sequence is item.sequence:
                        chain.append(other)
                    has_improved |= self._try_relocation(chain, adjacent.sequence)

    def _try_relocation(self, items: list[Item], target: VmSequence) -> bool:
        """Move `items` to `target`, and roll back unless the objective decreases."""
        assignment = self.assignment
        objective = assignment.objective
        assignment.begin_transaction(items)
        is_accepted = assignment.can_host(target, items)
        if is_accepted:
            assignment.assign_items(items, target)
            is_accepted = assignment.objective < objective
        assignment.end_transaction(is_accepted)
        return is_accepted

    def _try_reinsertion(self, removed: list[Item], max_increase: float) -> bool:
        """Remove and reinsert items, and roll back if the objective increases by more than `max_increase`."""
        assignment = self.assignment
        threshold = assignment.objective + assignment.fill_penalty + max_increase
        moved = set(filter(Item.has_moved, removed)) if assignment.is_at_limit else None
        assignment.begin_transaction(removed)
        ordered = sort_for_insertion(removed, self.rng)
        if moved and self.rng.random() < MOVED_LAST_PROBABILITY:  # The other items then use the released moves.
            ordered.sort(key=moved.__contains__)
        is_complete = self._insert_items(ordered, threshold)
        is_accepted = is_complete and assignment.objective + assignment.fill_penalty <= threshold
        assignment.end_transaction(is_accepted)
        return is_accepted

    def _insert_items(self, items: list[Item], threshold: float) -> bool:
        """Insert `items` greedily in order. Return False if it stops early because the cost exceeds `threshold`."""
        assignment = self.assignment
        uniform = self.rng.random
        has_several_types = len(assignment.type_counts) > 1
        inserts_whole_tenants = uniform() < WHOLE_TENANT_PROBABILITY
        if assignment.limits.moves < math.inf:
            forces_new_sequence = uniform() < LIMITED_NEW_SEQUENCE_PROBABILITY
            self._min_move_saving = uniform() ** 2
        else:
            forces_new_sequence = uniform() < NEW_SEQUENCE_PROBABILITY
        if has_several_types and assignment.undo_log and items and uniform() < TYPE_CHANGE_PROBABILITY:
            assignment.try_change_type(self.rng.choice(list(assignment.undo_log)), self._draw_type(items[0]))
        for item in items:
            if item.sequence:
                continue
            chain = [item]
            if inserts_whole_tenants or assignment.is_at_limit:
                while (other := chain[0].previous) and other.is_free and not other.sequence:
                    chain.insert(0, other)
                while (other := chain[-1].next) and other.is_free and not other.sequence:
                    chain.append(other)
            if not self._insert_chain(chain, forces_new_sequence):
                for member in chain:
                    self._insert_chain([member], forces_new_sequence)
            forces_new_sequence = False
            if not has_several_types and assignment.has_only_rising_costs and assignment.cost > threshold:
                return False
        if has_several_types:
            for sequence in assignment.undo_log:
                if sequence.items:
                    assignment.select_cheapest_type(sequence, self.rng)
        return True

    def _insert_chain(self, chain: list[Item], forces_new_sequence: bool) -> bool:
        """Assign consecutive items of a tenant to the best sequence. Return False if no type is eligible for all.

        This is the search's inner loop, so the scan of the sequences makes no avoidable calls.
        """
        assignment = self.assignment
        cost_model = self.cost_model
        head = chain[0]
        successor = chain[-1].next
        start = head.start
        end = chain[-1].end
        load = head.load
        type_mask = head.type_mask
        cost_share = head.cost_share
        for item in chain[1:]:
            load += item.load
            type_mask &= item.type_mask
            cost_share += item.cost_share
        if not type_mask:
            return False
        previous_sequence = head.previous and head.previous.sequence
        next_sequence = successor and successor.sequence
        entry_cost = self._estimate_move_cost(head) if previous_sequence else 0.0
        exit_cost = self._estimate_move_cost(successor) if successor and next_sequence else 0.0
        uniform = self.rng.random
        guard_bits = cost_model.guard_bits
        prices = cost_model.price_per_tick
        regret = head.regret
        best_sequence = None
        best_score = math.inf
        for sequence in () if forces_new_sequence else assignment.sequences:
            if (sequence.free_capacity - load) & guard_bits != guard_bits:
                continue
            vm_type = sequence.type
            if not type_mask >> vm_type & 1 or uniform() < BLINK_PROBABILITY:
                continue
            sequence_start = sequence.start
            sequence_end = sequence.end
            if sequence.gaps or not sequence.items or start > sequence_end or end < sequence_start:
                score = cost_model.estimate_insertion_cost(sequence, head, end)
                if not sequence.items and assignment.type_counts[vm_type] >= cost_model.max_count[vm_type]:
                    score += assignment.limits.penalty_weight
            else:
                extension = sequence_start - start if start < sequence_start else 0.0
                if end > sequence_end:
                    extension += end - sequence_end
                score = extension * prices[vm_type]
            if sequence is previous_sequence:
                score -= entry_cost
            if sequence is next_sequence:
                score -= exit_cost
            score += regret[vm_type]
            if sequence.cost:
                score -= FILL_BONUS * cost_share * sequence.cost_share / sequence.cost
            if score < best_score:
                if start < sequence.boot_end:
                    wait_ticks = sequence.boot_end - sequence_start - abs(start - sequence_start)
                    if wait_ticks > 0:
                        has_moved = previous_sequence is not None and sequence is not previous_sequence
                        score += cost_model.compute_wait_penalty(head, wait_ticks, has_moved)[0]
                if score < best_score:
                    best_sequence = sequence
                    best_score = score
        if best_sequence is None or best_score > min(head.launch_cost):
            dedicated_type, dedicated_cost = self._find_dedicated_type(head, end, type_mask)
            if best_sequence is None or dedicated_cost < best_score:
                best_sequence = assignment.add_sequence(self._select_launch_type(head, type_mask, dedicated_type))
        assignment.assign_items(chain, best_sequence)
        return True

    def _estimate_move_cost(self, item: Item) -> float:
        assignment = self.assignment
        limits = assignment.limits
        if assignment.moves >= limits.moves or (item.move_violations and assignment.violations >= limits.violations):
            return item.move_cost + limits.penalty_weight
        return item.move_cost + self._min_move_saving * item.cost_share

    def _find_dedicated_type(self, item: Item, end: float, type_mask: int) -> tuple[int, float]:
        """Return the cheapest type for a new sequence that hosts only `item` until `end`, and its cost."""
        assignment = self.assignment
        cost_model = self.cost_model
        penalty_weight = assignment.limits.penalty_weight
        violation_cost = assignment.violation_cost
        duration = end - item.start
        best_type = 0
        min_cost = math.inf
        for vm_type, price in enumerate(cost_model.price_per_tick):
            if type_mask >> vm_type & 1:
                cost = price * duration + item.launch_cost[vm_type] + cost_model.peak_cost[vm_type]
                cost += violation_cost * item.launch_violations[vm_type]
                if assignment.type_counts[vm_type] >= cost_model.max_count[vm_type]:
                    cost += penalty_weight
                if cost < min_cost:
                    best_type = vm_type
                    min_cost = cost
        return best_type, min_cost

    def _select_launch_type(self, item: Item, type_mask: int, dedicated_type: int) -> int:
        """Return a random type, or `dedicated_type` if the random one is ineligible or would exceed a limit."""
        assignment = self.assignment
        vm_type = self._draw_type(item)
        if not type_mask >> vm_type & 1 or assignment.type_counts[vm_type] >= self.cost_model.max_count[vm_type]:
            return dedicated_type
        adds_violation = item.launch_violations[vm_type] > item.launch_violations[dedicated_type]
        return dedicated_type if adds_violation and assignment.violation_cost else vm_type

    def _draw_type(self, item: Item) -> int:
        """Draw a type that is in use or has a low regret for `item`. The sequence is downsized after the step."""
        uniform = self.rng.random
        sequences = self.assignment.sequences
        if sequences and uniform() < USED_TYPE_PROBABILITY:
            return sequences[int(uniform() * len(sequences))].type
        noise = REGRET_NOISE * item.cost_share
        return min(range(len(item.regret)), key=lambda vm_type: item.regret[vm_type] + noise * uniform())
