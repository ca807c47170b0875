"""The cost of commitments in the search, which runs at linearized prices and corrects each step's cost.

The horizon is divided into equal cells, and each commitment has its mean spend above `min_level` in each. At the
cheapest level, the cost is the sum of the positive values in the highest cells: in all of them if the level is fixed,
and in the share `1 - discount` of them otherwise. This function is convex and positively homogeneous, so the costs of
regions that each have a share of the values add up to at least the plan's cost.
"""

import math
import random
from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.heuristics.placement.lns.assignment import Assignment, SoftConstraintLimits
from slaplan.heuristics.placement.lns.cost_model import Gaps, Item, VmCostModel, VmSequence
from slaplan.problems.commitments.terms import NO_COMMITMENT
from slaplan.problems.placement.commitments.linearization import compute_max_factors
from slaplan.problems.placement.commitments.spend import get_commitments
from slaplan.problems.placement.plan import Plan

CELL_COUNT = 512
OTHER_COMMITMENT_PROBABILITY = 0.3  # of trying a type of another commitment, or of none, for a changed sequence
IDLE_COST_TOLERANCE = 1e-9  # relative

Lifetime = tuple[int, float, float, Gaps]  # the type, start, end and gaps of a sequence


@dataclass(frozen=True, eq=False)
class CommittedSpend:
    """A plan's spend under the commitments, or one region's share of it. Prices are list prices per tick."""

    excess: Floats  # (commitments, cells) the spend less `min_level`
    weights: Floats  # (commitments, cells) in ticks, for the cells in ascending order of `excess`
    factors: Floats  # (commitments,) the price factors of the search
    type_commitment: Ints  # (types,)
    price: Floats  # (types,)
    first_instant: float
    cell_ticks: float

    @classmethod
    def from_plan(cls, plan: Plan, factors: Floats) -> "CommittedSpend":
        """Return the spend of a `plan` whose instance has commitments."""
        instance = plan.instance
        commitments = get_commitments(instance)
        cell_count = 1 if instance.is_snapshot else CELL_COUNT
        cell_ticks = (instance.last_instant - instance.first_instant) / cell_count
        # The last row is that of the types without a commitment. A launch or a stop changes the mean of two cells.
        change = np.zeros((len(commitments) + 1, cell_count + 2))
        row = commitments.type_commitment[plan.vm_type]
        price = instance.price_per_tick[plan.vm_type]
        for time, step in ((plan.launch, price), (plan.stop, -price)):
            fraction, cell = np.modf(((time - instance.first_instant) / cell_ticks).clip(0, cell_count))
            np.add.at(change, (row, cell.astype(np.int64)), step * (1 - fraction))
            np.add.at(change, (row, cell.astype(np.int64) + 1), step * fraction)
        min_level = commitments.min_level * instance.clock.hours_per_tick
        paid_cells = compute_max_factors(commitments) * cell_count
        return cls(
            excess=change[:-1, :-2].cumsum(axis=1) - min_level[:, None],
            weights=(paid_cells[:, None] - np.arange(cell_count)[::-1]).clip(0, 1) * cell_ticks,
            factors=factors,
            type_commitment=commitments.type_commitment,
            price=instance.price_per_tick,
            first_instant=instance.first_instant,
            cell_ticks=cell_ticks,
        )

    def take_share(self, share: float) -> "CommittedSpend":
        """Return the part of a region."""
        return replace(self, excess=self.excess * share)

    def compute_correction(self, commitment: int, excess: Floats) -> float:
        """Return the cost of the (cells,) `excess` less its cost at linearized prices."""
        cost = np.maximum(np.sort(excess), 0.0).dot(self.weights[commitment])
        return float(cost - self.factors[commitment] * self.cell_ticks * excess.sum())


class CommittedAssignment(Assignment):
    """An assignment whose objective includes the commitments. It compares the changed sequences with `undo_log`."""

    has_only_rising_costs = False

    def __init__(
        self,
        items: list[Item],
        sequences: list[VmSequence],
        cost_model: VmCostModel,
        slack: SoftConstraintLimits,
        spend: CommittedSpend,
    ) -> None:
        super().__init__(items, sequences, cost_model, slack)
        self._spend = spend
        self._type_commitment: list[int] = spend.type_commitment.tolist()
        self._price: list[float] = spend.price.tolist()
        self._excess = list(spend.excess)
        self._corrections = [spend.compute_correction(index, excess) for index, excess in enumerate(self._excess)]
        self._total_correction = sum(self._corrections)
        self._type_masks: dict[int, int] = {}  # by commitment, a bit for each of its types
        for vm_type, commitment in enumerate(self._type_commitment):
            self._type_masks[commitment] = self._type_masks.get(commitment, 0) | 1 << vm_type
        # The lifetimes to add or remove that `_pending` was computed for, and each commitment's new values.
        self._pending_changes: list[tuple[Lifetime, int]] = []
        self._pending: dict[int, tuple[Floats, float]] = {}

    @property
    def spend(self) -> CommittedSpend:
        """The spend after the last transaction."""
        return replace(self._spend, excess=np.array(self._excess))

    @property
    def objective(self) -> float:
        """The cost under the commitments, up to a constant, plus the penalties for exceeded limits."""
        correction = self._total_correction
        for commitment, (_, pending_correction) in self._update_pending().items():
            correction += pending_correction - self._corrections[commitment]
        return super().objective + correction

    def end_transaction(self, is_accepted: bool) -> None:
        """Commit or roll back the open transaction, including its change of the spend."""
        for commitment, (excess, correction) in self._update_pending().items() if is_accepted else ():
            self._total_correction += correction - self._corrections[commitment]
            self._excess[commitment] = excess
            self._corrections[commitment] = correction
        super().end_transaction(is_accepted)
        self.undo_log = {}
        self._pending_changes = []
        self._pending = {}

    def select_cheapest_type(self, sequence: VmSequence, rng: random.Random) -> None:
        """Give `sequence` the cheapest type of its commitment, or sometimes that of another if the objective falls."""
        current_mask = self._type_masks[self._type_commitment[sequence.type]]
        self._change_to_cheapest_type(sequence, current_mask)
        if len(self._type_masks) > 1 and rng.random() < OTHER_COMMITMENT_PROBABILITY:
            current_type = sequence.type
            objective = self.objective
            other_masks = [mask for mask in self._type_masks.values() if mask != current_mask]
            self._change_to_cheapest_type(sequence, rng.choice(other_masks))
            if self.objective > objective:
                self.try_change_type(sequence, current_type)

    def _update_pending(self) -> dict[int, tuple[Floats, float]]:
        """Return the excess and the correction of each commitment that the open transaction changes."""
        changes = []
        for sequence, (old_type, _, old_items, old_start, old_end, _, old_gaps, *_) in self.undo_log.items():
            old = (old_type, old_start, old_end, old_gaps) if old_items else None
            new = (sequence.type, sequence.start, sequence.end, sequence.gaps) if sequence.items else None
            if old != new:
                changes += [(lifetime, sign) for lifetime, sign in ((old, -1), (new, 1)) if lifetime]
        if changes != self._pending_changes:
            excesses: dict[int, Floats] = {}
            for lifetime, sign in changes:
                commitment = self._type_commitment[lifetime[0]]
                if commitment != NO_COMMITMENT:
                    if commitment not in excesses:
                        excesses[commitment] = self._excess[commitment].copy()
                    self._add_lifetime(excesses[commitment], lifetime, sign)
            compute_correction = self._spend.compute_correction
            self._pending = {index: (excess, compute_correction(index, excess)) for index, excess in excesses.items()}
            self._pending_changes = changes
        return self._pending

    def _add_lifetime(self, excess: Floats, lifetime: Lifetime, sign: int) -> None:
        vm_type, start, end, gaps = lifetime
        price = sign * self._price[vm_type]
        self._add_interval(excess, start, end, price)
        idle_price = self.cost_model.price_per_tick[vm_type]
        for gap_start, gap_end, gap_cost in gaps:
            if not math.isclose(gap_cost, (gap_end - gap_start) * idle_price, rel_tol=IDLE_COST_TOLERANCE):
                self._add_interval(excess, gap_start, gap_end, -price)

    def _add_interval(self, excess: Floats, start: float, end: float, price: float) -> None:
        spend = self._spend
        start = (start - spend.first_instant) / spend.cell_ticks
        end = (end - spend.first_instant) / spend.cell_ticks
        first = min(int(start), len(excess) - 1)
        last = min(int(end), len(excess) - 1)
        excess[first:last] += price
        excess[first] -= price * (start - first)
        excess[last] += price * (end - last)
