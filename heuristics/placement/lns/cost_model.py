"""The incremental kernel's data: items, VM sequences and their cost.

A sequence's free capacity at every instant and in every dimension is packed into one integer, with one field for each
and a guard bit above each field. An item fits if subtracting its packed load clears no guard bit. A dimension is a
resource or an anti-affinity group.

These costs only guide the search, and the evaluator prices every plan. They equal the evaluator's except in three
cases: a peak fee is charged for each sequence; only the first request of an item waits for a boot; and with prelaunch,
another of several simultaneous starts may determine a VM's launch time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from slaplan.problems.placement.settings import GRACE_SECONDS

ALL_TYPES = -1  # a type mask with every bit set
_get_start = attrgetter("start")

Gaps = tuple[tuple[float, float, float], ...]  # the start, end and cost of each interval without items
SequenceState = tuple[int, int, list["Item"], float, float, float, Gaps, float, float, int]


@dataclass(slots=True, eq=False)
class Item:
    """Consecutive segments of a tenant that must share a sequence, or an interval that fixed segments occupy."""

    start: float  # ticks
    end: float
    launch_cost: list[float]  # by type: the cost of launching a VM for the item, in addition to `move_cost`
    launch_violations: list[int]  # by type: the SLA violations that the launch adds
    max_idle_ticks: list[float]  # by type: the longest gap before the item in which the VM keeps running
    boot_ticks: list[float]  # by type: from `start` until a VM that is launched for the item has booted
    load: int = 0  # packed
    type_mask: int = ALL_TYPES  # a bit for each eligible type
    cost_share: float = 0.0  # the item's share of the cost of a full VM, on the type where that is smallest
    regret: Sequence[float] = ()  # by type: the excess of the share on that type over `cost_share`
    is_request: bool = True  # whether it starts with a request, which waits for a boot even without a move
    limit_seconds: float = math.inf  # the SLA's limit on the response time
    penalty_per_second: float = 0.0
    transfer_seconds: float = 0.0
    move_cost: float = 0.0  # applies if the item is on another sequence than `previous`
    move_violations: int = 0
    previous: "Item | None" = None  # the tenant's adjacent items
    next: "Item | None" = None
    sequence: "VmSequence | None" = None
    is_free: bool = False  # whether the search may reassign the item
    neighbours: list[list["Item"]] = field(default_factory=list)  # nearest first, for each of several distances

    def has_moved(self) -> bool:
        """Return whether the tenant changes sequence at the item's start."""
        return self.previous is not None and self.previous.sequence is not self.sequence


@dataclass(slots=True, eq=False)
class VmSequence:
    """VMs of one type that never run at the same time, and the items on them."""

    type: int
    free_capacity: int  # packed, with the guard bits
    items: list[Item]
    running_since: float = -math.inf  # the first instant, if the sequence begins with a VM of the initial fleet
    type_mask: int = ALL_TYPES  # a bit for each type that the sequence may change to
    start: float = 0.0
    end: float = 0.0
    boot_end: float = -math.inf  # of its first VM
    gaps: Gaps = ()
    cost: float = 0.0
    cost_share: float = 0.0  # the sum over its items
    violations: int = 0

    def save_state(self) -> SequenceState:
        """Return a copy of the mutable fields."""
        return (
            self.type,
            self.free_capacity,
            self.items[:],
            self.start,
            self.end,
            self.boot_end,
            self.gaps,
            self.cost,
            self.cost_share,
            self.violations,
        )

    def restore_state(self, state: SequenceState) -> None:
        """Restore the fields that `save_state` returned."""
        (
            self.type,
            self.free_capacity,
            self.items,
            self.start,
            self.end,
            self.boot_end,
            self.gaps,
            self.cost,
            self.cost_share,
            self.violations,
        ) = state


@dataclass(frozen=True)
class VmCostModel:
    """The costs and capacities of the VM types in one window. Each list is indexed by type."""

    price_per_tick: list[float]
    peak_cost: list[float]
    capacity: list[int]  # packed, with the guard bits
    max_count: list[float]  # of sequences in this window
    guard_bits: int
    seconds_per_tick: float
    fixed_penalty: float
    charges_transfers: bool  # whether a VM's running time includes the transfers of the moves at its launch

    def compute_wait_penalty(self, item: Item, wait_ticks: float, has_moved: bool) -> tuple[float, int]:
        """Return the cost and the violations that are added if `item` waits for a boot."""
        response_seconds = wait_ticks * self.seconds_per_tick
        if has_moved:
            response_seconds += item.transfer_seconds
        elif not item.is_request:
            return 0.0, 0
        delay = response_seconds - item.limit_seconds
        if delay <= GRACE_SECONDS:
            return 0.0, 0
        if has_moved and item.move_violations:
            return item.penalty_per_second * wait_ticks * self.seconds_per_tick, 0
        return self.fixed_penalty + item.penalty_per_second * delay, 1

    def update_sequence(self, sequence: VmSequence) -> None:
        """Recompute the time span, gaps, cost and violations of `sequence` from its items."""
        items = sequence.items
        if not items:
            sequence.cost = 0.0
            sequence.cost_share = 0.0
            sequence.violations = 0
            sequence.gaps = ()
            return
        items.sort(key=_get_start)
        vm_type = sequence.type
        price = self.price_per_tick[vm_type]
        cost = self.peak_cost[vm_type]
        cost_share = 0.0
        violations = 0
        gaps: Gaps = ()
        never = -math.inf
        busy_until = sequence.running_since
        launch = never
        boot_end = never
        sequence.start = items[0].start if busy_until == never else busy_until
        sequence.boot_end = never
        for item in items:
            start = item.start
            cost_share += item.cost_share
            if start > busy_until:
                if busy_until == never or start - busy_until > item.max_idle_ticks[vm_type]:
                    gap_cost = item.launch_cost[vm_type]
                    launch = start if self.charges_transfers else never
                    boot_end = start + item.boot_ticks[vm_type]
                    violations += item.launch_violations[vm_type]
                else:
                    gap_cost = (start - busy_until) * price
                if busy_until == never:
                    sequence.boot_end = boot_end
                else:
                    gaps += ((busy_until, start, gap_cost),)
                cost += gap_cost
                busy_until = start
            else:
                if start == launch and item.has_moved():
                    cost += item.transfer_seconds / self.seconds_per_tick * price
                if start < boot_end:
                    penalty, violation_count = self.compute_wait_penalty(item, boot_end - start, item.has_moved())
                    cost += penalty
                    violations += violation_count
            if item.end > busy_until:
                cost += (item.end - busy_until) * price
                busy_until = item.end
        sequence.end = busy_until
        sequence.gaps = gaps
        sequence.cost = cost
        sequence.cost_share = cost_share
        sequence.violations = violations

    def estimate_insertion_cost(self, sequence: VmSequence, item: Item, end: float) -> float:
        """Estimate the cost that is added if `sequence` is also occupied from the start of `item` until `end`."""
        vm_type = sequence.type
        start = item.start
        price = self.price_per_tick[vm_type]
        launch_cost = item.launch_cost[vm_type]
        max_idle_ticks = item.max_idle_ticks[vm_type]
        if sequence.items:
            cost = 0.0
            gaps = ((-math.inf, sequence.start, launch_cost), *sequence.gaps, (sequence.end, math.inf, 0.0))
        elif sequence.running_since > -math.inf:
            cost = self.peak_cost[vm_type]
            gaps = ((sequence.running_since, math.inf, 0.0),)
        else:
            return self.peak_cost[vm_type] + launch_cost + (end - start) * price
        for gap_start, gap_end, gap_cost in gaps:
            if (gap_start < end and start < gap_end) or gap_start == end or start == gap_end:
                cost += (min(end, gap_end) - max(start, gap_start)) * price - gap_cost
                for length in (start - gap_start, gap_end - end if gap_end < math.inf else 0.0):
                    if length > 0:
                        cost += launch_cost if length > max_idle_ticks or length == math.inf else length * price
        return cost

    def find_cheapest_type(
        self, sequence: VmSequence, type_counts: list[int], violation_cost: float, type_mask: int = ALL_TYPES
    ) -> int:
        """Return the cheapest type of `type_mask` that can host the items of `sequence` within the count limits.

        `violation_cost` is added for each SLA violation of the sequence's first launch.
        """
        type_mask &= sequence.type_mask
        for item in sequence.items:
            type_mask &= item.type_mask
        load = self.capacity[sequence.type] - sequence.free_capacity
        guard_bits = self.guard_bits
        first_item = sequence.items[0]
        launch_cost = first_item.launch_cost
        if violation_cost:
            pairs = zip(launch_cost, first_item.launch_violations, strict=True)
            launch_cost = [cost + violation_cost * violations for cost, violations in pairs]
        duration = sequence.end - sequence.start
        best_type = sequence.type
        min_cost = math.inf
        for vm_type, price in enumerate(self.price_per_tick):
            cost = price * duration + self.peak_cost[vm_type] + launch_cost[vm_type]
            if (
                cost < min_cost
                and type_mask >> vm_type & 1
                and (self.capacity[vm_type] - load) & guard_bits == guard_bits
                and (vm_type == sequence.type or type_counts[vm_type] < self.max_count[vm_type])
            ):
                best_type = vm_type
                min_cost = cost
        return best_type
