"""A scenario in integers, as both exact models need it, and the conversion between their solutions and plans."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import LOWER_TOLERANCE, UPPER_TOLERANCE
from slaplan.problems.leases.offers import Offers
from slaplan.problems.leases.plan import Plan, Sla

MEMORY_DIGITS = 9  # the significant digits to which the largest node's memory is kept
MEMORY_ROUNDING_SLACK = 1e-4  # of the last digit, so that floating-point error does not round an amount down


class Offer(NamedTuple):
    """An offer with its memory in the grid's integer unit."""

    row: int  # in `Grid.offers`
    cost: float  # including any penalty for non-payment
    machines: int
    memory: int
    nodes: frozenset[int]  # the nodes that can host it


@dataclass(frozen=True)
class GridLease:
    """A lease that has at least one offer. Times are in ticks from the first arrival."""

    row: int
    arrival: int
    latest_on_time_start: int
    latest_start: int
    duration: int
    payment: float
    penalty_wait: float
    offers: list[Offer]

    @cached_property
    def nodes(self) -> list[int]:
        """The sorted nodes that can host at least one offer."""
        return sorted(frozenset().union(*(offer.nodes for offer in self.offers)))

    @cached_property
    def memory_sizes(self) -> list[int]:
        """The sorted distinct memory sizes of the offers."""
        return sorted({offer.memory for offer in self.offers})

    def compute_cost(self, assignment: "Assignment | None") -> float:
        """Return the cost of serving the lease as in `assignment`, or of refusing it if that is None."""
        if assignment is None:
            return self.payment
        if assignment.start > self.latest_on_time_start:
            return assignment.offer.cost + self.penalty_wait
        return assignment.offer.cost

    def can_overlap(self, other: "GridLease") -> bool:
        """Return whether the two leases can run at the same time."""
        return self.arrival < other.latest_start + other.duration and other.arrival < self.latest_start + self.duration


class Assignment(NamedTuple):
    """The offer, start tick and nodes with which a solution serves a lease."""

    offer: Offer
    start: int
    machines: dict[int, int]  # by node


@dataclass(frozen=True)
class Grid:
    """The integer data of the exact models. Tick 0 is the time `origin`, and a tick lasts `tick` microseconds."""

    leases: list[GridLease]  # sorted by arrival
    site: list[int]  # by node
    slots: list[int]
    memory: list[int]
    fixed_cost: float  # the payment of the leases that are not in `leases`, which are always refused
    origin: float
    tick: float
    offers: Offers

    def compute_cost(self, schedule: dict[int, Assignment]) -> float:
        """Return the cost of `leases`, given the assignment of each served lease's row."""
        return sum(lease.compute_cost(schedule.get(lease.row)) for lease in self.leases)

    def compute_max_machines(self, lease: GridLease, node: int, size: int) -> int:
        """Return how many of the lease's machines with the memory `size` can run on `node`."""
        machine_counts = (offer.machines for offer in lease.offers if offer.memory == size and node in offer.nodes)
        max_machines = min(max(machine_counts, default=0), self.slots[node])
        return min(max_machines, self.memory[node] // size) if size else max_machines


def build_grid(problem: Leases, all_offers: Offers | None = None) -> Grid:
    """Convert `problem` to integers without losing an optimal plan.

    Moving a start earlier costs nothing, and a left-shifted start is a sum of an arrival and durations, so the tick
    is their greatest common divisor. Dominated offers are removed, and so are the offers and late starts that cost
    at least as much as a refusal. With `all_offers`, the grid has those offers, and nothing is removed.
    """
    is_pruned = all_offers is None
    offer_table = problem.offers if all_offers is None else all_offers
    requests = problem.requests
    origin = requests.arrival.min()
    tick = float(np.gcd.reduce(np.concatenate([requests.arrival - origin, requests.duration]).astype(np.int64)))
    horizon = requests.arrival.max() + requests.duration.sum()
    start_limits = np.minimum(
        [requests.arrival, requests.latest_on_time_start, requests.latest_start],
        np.minimum(requests.latest_start, horizon),
    )
    ticks = np.vstack([start_limits - origin, requests.duration]) // tick
    offer_memory, node_memory = _discretize_memory(problem, offer_table)

    leases = []
    for row, offers in _iterate_lease_offers(problem, offer_table, offer_memory, node_memory, is_pruned):
        arrival, latest_on_time_start, latest_start, duration = map(int, ticks[:, row])
        payment = float(requests.payment[row])
        penalty = float(requests.penalty_wait[row])
        if is_pruned and offers[0].cost + penalty >= payment:
            latest_start = latest_on_time_start
        leases.append(GridLease(row, arrival, latest_on_time_start, latest_start, duration, payment, penalty, offers))
    leases.sort(key=lambda lease: lease.arrival)
    fixed_cost = float(np.delete(requests.payment, [lease.row for lease in leases]).sum())
    fleet = problem.fleet
    return Grid(
        leases, fleet.site.tolist(), fleet.slots.tolist(), node_memory.tolist(), fixed_cost, origin, tick, offer_table
    )


def _discretize_memory(problem: Leases, offers: Offers) -> tuple[Ints, Ints]:
    """Return the memory of the offers and of the nodes as integers, rounded so that every valid plan still fits."""
    fleet = problem.fleet
    scale = 10.0 ** (MEMORY_DIGITS - math.ceil(math.log10(fleet.memory.max())))
    sizes = np.floor(offers.memory * scale + MEMORY_ROUNDING_SLACK).astype(np.int64)
    capacity = np.floor(fleet.memory * UPPER_TOLERANCE * scale + MEMORY_ROUNDING_SLACK * fleet.slots).astype(np.int64)
    unit = max(1, np.gcd.reduce(sizes, initial=0))
    return sizes // unit, capacity // unit


def _iterate_lease_offers(
    problem: Leases, offers: Offers, offer_memory: Ints, node_memory: Ints, is_pruned: bool
) -> Iterator[tuple[int, list[Offer]]]:
    """Yield each lease's row with its offers, if any. `is_pruned` keeps the undominated ones that beat a refusal."""
    requests = problem.requests
    offsets = offers.compute_offsets(len(requests))
    non_payment_penalty = requests.non_payment_penalty
    for lease in np.unique(offers.lease).tolist():
        is_eligible = problem.eligible(lease)
        efficient: list[Offer] = []
        for row in range(offsets[lease], offsets[lease + 1]):
            is_fast_enough = problem.fleet.speed >= offers.cpu[row] * LOWER_TOLERANCE
            nodes = np.flatnonzero(is_eligible & is_fast_enough & (node_memory >= offer_memory[row]))
            cost = float(offers.cost[row] + non_payment_penalty[lease])
            offer = Offer(row, cost, int(offers.machines[row]), int(offer_memory[row]), frozenset(nodes.tolist()))
            if not is_pruned or (
                cost < requests.payment[lease] and not any(_is_dominated_by(offer, cheaper) for cheaper in efficient)
            ):
                efficient.append(offer)
        if efficient:
            yield lease, efficient


def _is_dominated_by(offer: Offer, cheaper: Offer) -> bool:
    return cheaper.machines <= offer.machines and cheaper.memory <= offer.memory and cheaper.nodes >= offer.nodes


def decode_plan(problem: Leases, grid: Grid, assignments: dict[int, Assignment]) -> Plan:
    """Convert a solution, given as the assignment of each served lease's row, to a plan."""
    offers = grid.offers
    slas = {}
    for lease, (offer, start, machines) in assignments.items():
        grants = [(node, count, offers.memory[offer.row]) for node, count in machines.items() if count]
        agreed = offers.agreed_cpu[offer.row], offers.agreed_memory[offer.row], offers.agreed_machines[offer.row]
        slas[lease] = Sla(grid.site[grants[0][0]], grid.origin + start * grid.tick, *agreed, grants)
    return problem.build_plan(slas)


def encode_plan(problem: Leases, grid: Grid, plan: Plan) -> Iterator[tuple[int, Assignment]]:
    """Yield the row and assignment of each lease in a solution that fits within the grants of the valid `plan`.

    Start times are rounded down to ticks. That creates no overlap, since durations are multiples of the tick.
    """
    slas = plan.to_slas()
    for lease in grid.leases:
        if (sla := slas.get(lease.row)) is None:
            continue
        start = int((sla.start - grid.origin) // grid.tick)
        if start > lease.latest_start:
            continue
        for offer in lease.offers:
            remaining = offer.machines
            machines = dict.fromkeys(lease.nodes, 0)
            for node, count, memory in sla.grants:
                if node in offer.nodes and grid.offers.memory[offer.row] <= memory * UPPER_TOLERANCE:
                    machines[node] += min(count, remaining)
                    remaining -= min(count, remaining)
            if not remaining:
                yield lease.row, Assignment(offer, start, machines)
                break
