"""Offline search: simulated annealing with ruin-and-recreate moves on leases that compete for capacity."""

import math
import random
import time
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from slaplan.core.budget import Budget
from slaplan.heuristics.leases.booking import Booking, BookingTable, shuffle_candidates
from slaplan.problems.leases import Leases
from slaplan.problems.leases.evaluator import compute_costs
from slaplan.problems.leases.instance import to_python_sequence
from slaplan.problems.leases.plan import Plan

INITIAL_TEMPERATURE = 0.25
FINAL_TEMPERATURE = 0.02  # both are shares of the mean payment
MIN_STEPS_PER_LEASE = 30  # with fewer steps, the temperature is scaled down
MAX_REMOVED_LEASES = 10
NEIGHBOURHOOD_SIZE = 400  # the consecutive arrivals among which competitors are selected
MAX_SEED_DRAWS = 3
EVICTION_PROBABILITY = 0.2
URGENCY_ORDER_PROBABILITY = 0.3
PAYMENT_ORDER_PROBABILITY = 0.4


class Annealer:
    """Improves the valid plan `start`, and tracks the best plan that it visits."""

    def __init__(self, problem: Leases, start: Plan, budget: Budget) -> None:
        requests = problem.requests
        seed = budget.seed
        self._problem = problem
        self._random = random.Random(seed)
        table = BookingTable(problem, budget)
        self._table = table
        # An offline method knows who pays, and refusing a customer who does not pay saves the penalty.
        table.refusal_cost = to_python_sequence(requests.payment - requests.non_payment_penalty)
        costs = (np.sum(list(compute_costs(start).values()), axis=0) - requests.non_payment_penalty).tolist()
        for lease, sla in start.to_slas().items():
            budget.check()
            if costs[lease] < table.refusal_cost[lease]:
                table.add_booking(lease, Booking(sla, costs[lease], table.size[lease]))
        order = to_python_sequence(requests.arrival_order)
        self._leases = [lease for lease in order if table.get_min_cost(lease) < table.refusal_cost[lease]]
        self._arrivals = [table.arrival[lease] for lease in self._leases]
        self._mean_payment = float(requests.payment.mean())
        self._payment_rate = float(requests.payment.sum() / (requests.duration @ np.asarray(table.size)))
        self._random_priorities = np.random.default_rng(seed).random(2 * len(problem.fleet))
        self._saving = 0.0  # the cost of `start` minus the best cost
        self._excess = 0.0  # the current cost minus the best cost
        self._undo_log: dict[int, Booking | None] = {}  # the best plan's bookings that have since changed

    def build_best_plan(self) -> Plan:
        """Return the cheapest plan so far."""
        bookings = self._table.bookings | self._undo_log
        slas = {lease: booking.sla for lease, booking in bookings.items() if booking}
        return self._problem.build_plan(slas)

    def iterate_savings(self, budget: Budget, steps: float) -> Iterator[float]:
        """Run one cooling schedule of `steps` moves or until the deadline, and yield the best saving after each."""
        started = time.monotonic()
        seconds = budget.remaining
        step = 0
        while self._leases and step < steps and not budget.expired:
            step += 1
            elapsed_fraction = (time.monotonic() - started) / seconds if budget.iterations is None else 0.0
            progress = max(step / steps, elapsed_fraction, 1e-9)
            temperature_scale = min(1.0, step / progress / (MIN_STEPS_PER_LEASE * len(self._leases))) ** 2
            self._try_move(
                temperature_scale
                * self._mean_payment
                * INITIAL_TEMPERATURE
                * (FINAL_TEMPERATURE / INITIAL_TEMPERATURE) ** progress
            )
            yield self._saving

    def _try_move(self, temperature: float) -> None:
        """Reinsert a seed lease and its competitors, and accept the result by the Metropolis criterion."""
        table = self._table
        rng = self._random
        for _ in range(MAX_SEED_DRAWS):  # prefer a lease whose cost can decrease
            if table.compute_cost(seed_lease := rng.choice(self._leases)) > table.get_min_cost(seed_lease):
                break
        shift = rng.randrange(len(self._problem.fleet))
        node_priority = self._random_priorities[shift : shift + len(self._problem.fleet)].copy()
        sites = table.select_candidates(seed_lease, node_priority)
        if is_eviction := rng.random() < EVICTION_PROBABILITY:  # book the seed first, at one site
            sites = [rng.choice(sites)]
        leases = self._select_leases(seed_lease, {node for _, nodes in sites for node in nodes}, is_eviction)
        previous_bookings = {lease: table.bookings.get(lease) for lease in leases}
        node_priority[
            [node for booking in previous_bookings.values() if booking for node, _, _ in booking.sla.grants]
        ] += 1
        rate = self._payment_rate * rng.random() ** 2

        def find_booking(lease: int) -> Booking | None:
            candidates = shuffle_candidates(table.select_candidates(lease, node_priority), rng)
            lease_rate = 0.0 if is_eviction and lease == seed_lease else rate * rng.random()
            return table.find_cheapest_booking(
                lease, candidates, -math.inf, lambda start, end: lease_rate * (end - start)
            )

        for lease, booking in previous_bookings.items():
            self._undo_log.setdefault(lease, booking)
        cost_increase = table.reinsert_leases(
            leases, find_booking, None, max_increase=-temperature * math.log(1 - rng.random())
        )
        if cost_increase is not None and (excess := self._excess + cost_increase) <= 0:
            self._saving = self._saving - excess
            self._excess = 0.0
            self._undo_log = {}
        elif cost_increase is not None:
            self._excess = excess

    def _select_leases(self, seed_lease: int, nodes: set[int], is_eviction: bool) -> list[int]:
        """Return the seed and a sample of the leases that compete with it for `nodes`, in reinsertion order."""
        table = self._table
        rng = self._random
        arrival = table.arrival[seed_lease]
        duration = table.duration[seed_lease]
        target_time = arrival + rng.random() * (duration + min(table.latest_start[seed_lease] - arrival, duration))
        last = bisect_left(self._arrivals, target_time + duration / 2)
        competitors = []
        for lease in self._leases[max(0, last - NEIGHBOURHOOD_SIZE) : last]:
            booking = table.bookings.get(lease)
            start = booking.sla.start if booking else table.arrival[lease]
            overlaps = (
                start < target_time + duration / 2 and start + table.duration[lease] > arrival and lease != seed_lease
            )
            if overlaps and (not booking or any(node in nodes for node, _, _ in booking.sla.grants)):
                competitors.append(lease)
        leases = rng.sample(
            competitors,
            min(len(competitors), MAX_REMOVED_LEASES if is_eviction else rng.randint(1, MAX_REMOVED_LEASES)),
        )
        if not is_eviction:
            leases.append(seed_lease)
        if (order := rng.random()) < URGENCY_ORDER_PROBABILITY:
            leases.sort(key=table.latest_on_time_start.__getitem__)
        elif order < URGENCY_ORDER_PROBABILITY + PAYMENT_ORDER_PROBABILITY:
            leases.sort(key=lambda lease: -table.refusal_cost[lease] * (0.5 + rng.random()))
        else:
            leases.reverse()
        return [seed_lease, *leases] if is_eviction else leases
