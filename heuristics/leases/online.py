"""An online scheduler that books each lease on arrival, and reoptimises the bookings that have not started.

It knows a lease only from its arrival, and never knows who will pay. It derives free capacity from its own bookings
instead of the nodes' announcements. Capacity that later leases may need has an opportunity cost, which is estimated
from the arrivals so far.
"""

import heapq
import random
import time
from itertools import islice

from slaplan.core.budget import Budget
from slaplan.heuristics.leases.booking import Booking, BookingTable, Candidates, shuffle_candidates
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import to_python_sequence
from slaplan.problems.leases.plan import STOPPED_REASON, UNPROFITABLE_REASON, Plan

OPPORTUNITY_COST_FACTOR = 0.4  # at full load, as a share of a machine's revenue
RAMP_DURATIONS = 0.5  # in mean durations: the time until later arrivals need all the capacity
AVERAGING_WINDOW = 200  # arrivals
MAX_COMPETITORS = 10  # the leases, beside the new one, that one reoptimisation may move
MAX_ATTEMPTS = 60  # in one reoptimisation
MAX_LEASES_PER_ATTEMPT = 6
MAX_LOAD = 1.5  # the opportunity cost does not grow beyond this load
# A token bucket limits the reinsertions, which keeps the run time linear in the number of leases.
MAX_TOKENS = 40_000
TOKENS_PER_ARRIVAL = 0.25
MIN_SAMPLE_FRACTION = 0.05  # of the time limit, before the scheduler's speed is extrapolated
MAX_TIME_FRACTION = 0.85  # of the time limit; the rest is for building and evaluating the plan


class DemandEstimator:
    """Moving averages of the arrivals, and the opportunity cost that follows from them."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._arrival_count = 0
        self._mean_interarrival_time = 0.0
        self._mean_work = 0.0
        self._mean_payment = 0.0
        self._mean_duration = 0.0
        self._now = 0.0
        self._rate = 0.0  # the opportunity cost per microsecond of one machine of average size

    def observe_arrival(self, now: float, duration: float, size: float, payment: float) -> None:
        """Update the averages with a lease that arrives at `now`."""
        self._arrival_count += 1
        weight = 1 / min(self._arrival_count, AVERAGING_WINDOW)
        self._mean_interarrival_time += weight * (
            (now - self._now if self._arrival_count > 1 else duration) - self._mean_interarrival_time
        )
        self._mean_work += weight * (size * duration - self._mean_work)
        self._mean_payment += weight * (payment - self._mean_payment)
        self._mean_duration += weight * (duration - self._mean_duration)
        load = self._mean_work / max(self._mean_interarrival_time * self._slots, 1.0)
        self._now = now
        self._rate = OPPORTUNITY_COST_FACTOR * min(load, MAX_LOAD) ** 2 * self._mean_payment / self._mean_work

    def compute_opportunity_cost(self, start: float, end: float) -> float:
        """Integrate a price that rises linearly from 0 now, when capacity would be idle, to the full rate."""
        ramp = RAMP_DURATIONS * self._mean_duration
        start_offset = start - self._now
        end_offset = end - self._now
        discount = max(ramp - start_offset, 0.0) ** 2 - max(ramp - end_offset, 0.0) ** 2
        return self._rate * (end - start - discount / (2 * ramp))


class BookingScheduler:
    """The `online` method. `effort` scales the amount of reoptimisation.

    With `is_paced`, it skips reoptimisation while its mean speed would miss the deadline.
    """

    def __init__(self, problem: Leases, effort: float, budget: Budget, is_paced: bool = False) -> None:
        self._is_paced = is_paced
        self._table = BookingTable(problem, budget)
        self._problem = problem
        self._effort = effort
        self._random = random.Random(budget.seed)
        self._demand = DemandEstimator(int(problem.fleet.slots.sum()))
        self._unbooked_slots = problem.fleet.slots.astype(float)  # minus the machines of unfinished bookings
        self._ends: list[tuple[float, int]] = []
        self._counted_bookings: dict[int, Booking] = {}
        self._waiting: list[dict[int, None]] = [{} for _ in problem.site_names]  # by site, oldest first
        self._tokens = MAX_TOKENS * effort
        self._arrival_count = 0

    def build_plan(self) -> Plan:
        """Return the plan so far, which refuses the leases that have no booking."""
        slas = {lease: booking.sla for lease, booking in self._table.bookings.items()}
        arrived = self._problem.requests.arrival_order[: self._arrival_count].tolist()
        return self._problem.build_plan(
            slas, STOPPED_REASON, {lease: UNPROFITABLE_REASON for lease in arrived if lease not in slas}
        )

    def schedule_leases(self, budget: Budget) -> None:
        """Process all arrivals. If `budget` expires, `build_plan` still returns a valid plan."""
        table = self._table
        start_time = time.monotonic()
        for lease in to_python_sequence(self._problem.requests.arrival_order):
            budget.check()
            self._arrival_count += 1
            if table.get_min_cost(lease) >= table.refusal_cost[lease]:
                continue
            now = table.arrival[lease]
            self._release_finished_bookings(now)
            self._demand.observe_arrival(now, table.duration[lease], table.size[lease], table.refusal_cost[lease])
            self._tokens = min(self._tokens + TOKENS_PER_ARRIVAL * self._effort, MAX_TOKENS * self._effort)
            candidates = table.select_candidates(lease, self._unbooked_slots)
            if booking := table.find_cheapest_booking(lease, candidates, now, self._demand.compute_opportunity_cost):
                table.add_booking(lease, booking)
                self._update_unbooked_slots(lease)
            if self._tokens > 0 and not (self._is_paced and self._is_behind_schedule(start_time, budget)):
                self._reoptimize_bookings(lease, candidates, now)
            self._waiting[booking.sla.site if booking else table.origin_site[lease]][lease] = None

    def _is_behind_schedule(self, start_time: float, budget: Budget) -> bool:
        """Return whether the mean speed since `start_time` is too low to book all leases within `budget`."""
        time_fraction = (time.monotonic() - start_time) / (budget.deadline - start_time)
        lease_fraction = self._arrival_count / len(self._problem.requests)
        return time_fraction > max(MIN_SAMPLE_FRACTION, MAX_TIME_FRACTION * lease_fraction)

    def _reoptimize_bookings(self, new_lease: int, candidates: Candidates, now: float) -> None:
        """Reinsert random subsets of the new lease and its competitors, and keep each improvement."""
        table = self._table
        opportunity_cost = self._demand.compute_opportunity_cost
        rng = self._random
        competitors = [lease for site, _ in candidates for lease in self._find_movable_leases(site, now)]
        leases = [new_lease, *sorted(competitors, key=table.arrival.__getitem__)[-MAX_COMPETITORS:]]
        if not competitors or all(table.compute_cost(lease) <= table.get_min_cost(lease) for lease in leases):
            return
        candidates_by_lease = {lease: table.select_candidates(lease, self._unbooked_slots) for lease in leases}

        def find_booking(lease: int) -> Booking | None:
            self._tokens -= 1
            sites = shuffle_candidates(candidates_by_lease[lease], rng)
            factor = 3 * rng.random() ** 2  # diversifies the attempts
            return table.find_cheapest_booking(
                lease, sites, now, lambda start, end: factor * opportunity_cost(start, end)
            )

        for _ in range(min(round(MAX_ATTEMPTS * self._effort), 2 * len(leases) ** 2)):
            table.reinsert_leases(
                rng.sample(leases, rng.randint(1, min(len(leases), MAX_LEASES_PER_ATTEMPT))),
                find_booking,
                opportunity_cost,
                max_increase=-1e-9 * table.refusal_cost[new_lease],
            )
        for lease in leases:
            self._update_unbooked_slots(lease)

    def _find_movable_leases(self, site: int, now: float) -> list[int]:
        """Return the site's most recent leases that have neither started nor passed their latest start."""
        table = self._table
        waiting = self._waiting[site]
        movable = []
        for lease in list(islice(reversed(waiting), 4 * MAX_COMPETITORS)):
            booking = table.bookings.get(lease)
            if (booking.sla.start if booking else table.latest_start[lease]) >= now:
                movable.append(lease)
            else:
                del waiting[lease]
        return movable

    def _update_unbooked_slots(self, lease: int) -> None:
        """Update `_unbooked_slots` to the lease's current booking."""
        if (booking := self._table.bookings.get(lease)) is self._counted_bookings.get(lease):
            return
        self._release_slots(lease)
        if booking:
            self._counted_bookings[lease] = booking
            heapq.heappush(self._ends, (booking.sla.start + self._table.duration[lease], lease))
            for node, machines, _ in booking.sla.grants:
                self._unbooked_slots[node] -= machines

    def _release_slots(self, lease: int) -> None:
        if booking := self._counted_bookings.pop(lease, None):
            for node, machines, _ in booking.sla.grants:
                self._unbooked_slots[node] += machines

    def _release_finished_bookings(self, now: float) -> None:
        while self._ends and self._ends[0][0] <= now:
            lease = heapq.heappop(self._ends)[1]
            if (booking := self._counted_bookings.get(lease)) and booking.sla.start + self._table.duration[
                lease
            ] <= now:
                self._release_slots(lease)
