"""A feasible set of bookings, with greedy insertion and the ruin-and-recreate move that improves it."""

import math
import random
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.leases.calendar import ResourceCalendar
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import LOWER_TOLERANCE, to_python_sequence
from slaplan.problems.leases.plan import Sla

OFFER_CACHE_SIZE = 2_000  # leases
MAX_CANDIDATE_SITES = 4
EXTRA_CANDIDATE_NODES = 8  # per site, in addition to one node for each machine
NODE_SHUFFLE_PROBABILITY = 0.3

Candidates = list[tuple[int, list[int]]]  # each site with its nodes, in the order in which they are filled
OpportunityCost = Callable[[float, float], float]  # of one machine of average size from a start to an end
# An offer's cost, size, minimum speed, memory and machines, and its agreed CPU, memory and machines.
OfferRow = tuple[float, float, float, float, int, float, float, int]
Amount = TypeVar("Amount", float, Floats)


class Booking(NamedTuple):
    """A lease's SLA, with the values by which the scheduler compares bookings."""

    sla: Sla
    cost: float  # the scheduler's estimate; only the evaluator prices a plan
    size: float  # in machines of average size


def shuffle_candidates(candidates: Candidates, rng: random.Random) -> Candidates:
    """Return the same sites and nodes, randomly reordered to diversify the search."""
    if rng.random() < NODE_SHUFFLE_PROBABILITY:
        candidates = [(site, rng.sample(nodes, len(nodes))) for site, nodes in candidates]
    return candidates if rng.random() < 0.5 else candidates[::-1]


class BookingTable:
    """The current bookings, which always fit the nodes, and the leases' data as Python sequences for fast loops."""

    def __init__(self, problem: Leases, budget: Budget) -> None:
        requests = problem.requests
        fleet = problem.fleet
        offers = problem.get_offers(budget)
        self._problem = problem
        self._budget = budget
        self._calendar = ResourceCalendar(fleet)
        self.bookings: dict[int, Booking] = {}
        self.arrival = to_python_sequence(requests.arrival)
        self.duration = to_python_sequence(requests.duration)
        self.latest_on_time_start = to_python_sequence(np.minimum(requests.latest_on_time_start, requests.latest_start))
        self.latest_start = to_python_sequence(requests.latest_start)
        self.refusal_cost = to_python_sequence(requests.offered_payment)
        self._penalty_wait = to_python_sequence(requests.penalty_wait)
        self.origin_site = to_python_sequence(requests.origin_site)
        self._platform = to_python_sequence(requests.platform)
        self._machines = to_python_sequence(requests.machines)
        self._speed = fleet.speed.tolist()
        self._memory_per_slot = float(fleet.memory.sum() / fleet.slots.sum())
        self.size = to_python_sequence(self._compute_size(requests.machines.astype(float), requests.memory))
        self._all_offers = offers
        self._get_offers = lru_cache(OFFER_CACHE_SIZE)(self._find_offers)
        self._offer_offsets = to_python_sequence(offers.compute_offsets(len(requests)))
        self._get_eligible_nodes = cache(self._find_eligible_nodes)
        self._get_reachable_nodes = cache(self._find_reachable_nodes)

    def _compute_size(self, machines: Amount, memory: Amount) -> Amount:
        """Return the mean of the slots and the memory used, both in units of the fleet's average slot."""
        return machines * (1 + memory / self._memory_per_slot) / 2

    def _find_offers(self, lease: int) -> list[OfferRow]:
        """Return the lease's offers as Python numbers, which a loop reads many times faster than arrays."""
        rows = slice(self._offer_offsets[lease], self._offer_offsets[lease + 1])
        offers = self._all_offers
        agreements = offers.agreed_cpu, offers.agreed_memory, offers.agreed_machines
        columns = offers.cost, offers.cpu, offers.memory, offers.machines, *agreements
        return [
            (cost, self._compute_size(machines, memory), cpu * LOWER_TOLERANCE, memory, machines, *agreed)
            for cost, cpu, memory, machines, *agreed in zip(*[column[rows].tolist() for column in columns], strict=True)
        ]

    def get_min_cost(self, lease: int) -> float:
        """Return the cost that the lease would have if it were the only lease."""
        first = self._offer_offsets[lease]
        return self._all_offers.cost.item(first) if first < self._offer_offsets[lease + 1] else self.refusal_cost[lease]

    def compute_cost(self, lease: int, opportunity_cost: OpportunityCost | None = None) -> float:
        """Return the cost of the lease's booking plus its `opportunity_cost`, or the cost of its refusal."""
        if (booking := self.bookings.get(lease)) is None:
            return self.refusal_cost[lease]
        start = booking.sla.start
        return booking.cost + (
            booking.size * opportunity_cost(start, start + self.duration[lease]) if opportunity_cost else 0.0
        )

    def add_booking(self, lease: int, booking: Booking) -> None:
        """Reserve the resources of `booking` for a lease that has no booking."""
        self._update_calendar(lease, booking.sla, 1)
        self.bookings[lease] = booking

    def cancel_booking(self, lease: int) -> None:
        """Release the lease's booking, if it has one."""
        if booking := self.bookings.pop(lease, None):
            self._update_calendar(lease, booking.sla, -1)

    def _update_calendar(self, lease: int, sla: Sla, sign: int) -> None:
        for node, machines, memory in sla.grants:
            self._calendar.reserve_machines(node, sla.start, sla.start + self.duration[lease], sign * machines, memory)

    def select_candidates(self, lease: int, node_priority: Floats) -> Candidates:
        """Return the sites and nodes to search. Where there are many, those of highest `node_priority` are kept."""
        sites, nodes, starts = self._get_reachable_nodes(self.origin_site[lease], self._platform[lease])
        if len(sites) > MAX_CANDIDATE_SITES:
            combine = np.maximum if self._machines[lease] == 1 else np.add
            best = np.argpartition(-combine.reduceat(node_priority[nodes], starts), MAX_CANDIDATE_SITES - 1)[
                : MAX_CANDIDATE_SITES - 1
            ]
            sites = [sites[index] for index in sorted({0, *best.tolist()})]
        max_nodes = EXTRA_CANDIDATE_NODES + self._machines[lease]
        candidates = []
        for site, site_nodes in sites:
            selected = (
                site_nodes[np.sort(np.argpartition(-node_priority[site_nodes], max_nodes)[:max_nodes])]
                if len(site_nodes) > max_nodes
                else site_nodes
            )
            candidates.append((site, selected.tolist()))
        return candidates

    def _find_eligible_nodes(self, site: int, platform: int) -> tuple[int, Ints]:
        """Return the site with its eligible nodes, sorted by speed so that fast nodes stay free."""
        nodes = self._problem.site_nodes[site]
        nodes = nodes[self._problem.supports_platform[platform, nodes]]
        return site, nodes[np.argsort(self._problem.fleet.speed[nodes], kind="stable")]

    def _find_reachable_nodes(self, origin_site: int, platform: int) -> tuple[list[tuple[int, Ints]], Ints, Ints]:
        """Return the sites with eligible nodes, nearest first, their concatenated nodes, and each site's offset."""
        sites = [
            candidate
            for site in self._problem.routes[origin_site]
            if len((candidate := self._get_eligible_nodes(site, platform))[1])
        ]
        joined = np.concatenate([nodes for _, nodes in sites] or [np.empty(0, dtype=int)])
        return sites, joined, np.cumsum([0] + [len(nodes) for _, nodes in sites])[:-1]

    def find_cheapest_booking(
        self, lease: int, candidates: Candidates, now: float, opportunity_cost: OpportunityCost | None
    ) -> Booking | None:
        """Return the booking from `now` on with the least cost plus opportunity cost, if that beats a refusal."""
        ready_time = max(now, self.arrival[lease])
        duration = self.duration[lease]
        on_time_start = self.latest_on_time_start[lease]
        latest_start = self.latest_start[lease]
        penalty = self._penalty_wait[lease]
        speed = self._speed
        find_earliest_start = self._calendar.find_earliest_start
        if latest_start == math.inf:
            opportunity_cost = None  # a lease without a deadline can be postponed, so it must not be refused
        min_opportunity_cost = opportunity_cost(ready_time, ready_time + duration) if opportunity_cost else 0.0

        best: Booking | None = None
        best_total = self.refusal_cost[lease]
        for cost, size, cpu, memory, machines, agreed_cpu, agreed_memory, agreed_machines in self._get_offers(lease):
            if (lower_bound := cost + size * min_opportunity_cost) >= best_total:
                continue
            self._budget.check()  # a lease with many machines can have thousands of offers
            start_limit = latest_start if lower_bound + penalty < best_total else on_time_start
            for site, nodes in candidates:
                if not (nodes := [node for node in nodes if speed[node] >= cpu]):
                    continue
                demand = nodes, machines, memory, duration
                if latest_start < math.inf:
                    slot = find_earliest_start(*demand, ready_time, start_limit)
                else:  # all late starts cost the same, so a late search skips to the end of the backlog
                    on_time_limit = min(start_limit, on_time_start if on_time_start < math.inf else ready_time)
                    slot = find_earliest_start(*demand, ready_time, on_time_limit)
                    if not slot:
                        tail_start = max(ready_time, self._calendar.get_tail_start(nodes))
                        slot = find_earliest_start(*demand, tail_start, start_limit)
                if not slot:
                    continue
                start, grants = slot
                booking_cost = cost + penalty if start > on_time_start else cost
                total = booking_cost
                if opportunity_cost:
                    total += size * opportunity_cost(start, start + duration)
                if total < best_total or (total == best_total and best and start < best.sla.start):
                    sla = Sla(site, start, agreed_cpu, agreed_memory, agreed_machines, grants)
                    best = Booking(sla, booking_cost, size)
                    best_total = total
                if start == ready_time:
                    break
                start_limit = start - 1
        return best

    def reinsert_leases(
        self,
        leases: list[int],
        find_booking: Callable[[int], Booking | None],
        opportunity_cost: OpportunityCost | None,
        max_increase: float,
    ) -> float | None:
        """Cancel `leases` and book them again in this order.

        Return the increase in cost or, if that exceeds `max_increase`, restore the bookings and return None.
        """
        previous_bookings = {lease: self.bookings.get(lease) for lease in leases}
        # The leases that are not yet reinserted count at their minimum cost, which allows an early exit.
        cost_increase = sum(self.get_min_cost(lease) - self.compute_cost(lease, opportunity_cost) for lease in leases)
        for lease in leases:
            self.cancel_booking(lease)
        for lease in leases:
            if booking := find_booking(lease):
                self.add_booking(lease, booking)
            if (
                cost_increase := cost_increase + self.compute_cost(lease, opportunity_cost) - self.get_min_cost(lease)
            ) > max_increase:
                break
        else:
            return cost_increase
        for lease in leases:
            self.cancel_booking(lease)
        for lease, booking in previous_bookings.items():
            if booking:
                self.add_booking(lease, booking)
        return None
