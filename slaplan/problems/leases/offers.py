"""The offers of each lease: the grants that an optimal plan may need, each with its cheapest agreement.

A grant that is larger than one offer and smaller than the next uses more capacity at the same cost. Bounds and
exact models that choose only among the offers therefore lose no optimal plan.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from itertools import product

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, concatenate_ranges
from slaplan.core.budget import Budget
from slaplan.problems.leases.instance import LOWER_TOLERANCE, UPPER_TOLERANCE, Instance, compute_min_machines

MAX_CONFIGURATIONS = 10_000_000
CONFIGURATIONS_PER_BLOCK = 100_000
# For CPU, memory and machines: False if the term is agreed as granted, True if it is agreed as requested and breached.
BREACH_PATTERNS = tuple(product((False, True), repeat=3))


@dataclass(frozen=True, eq=False)
class Offers:
    """A table of offers, sorted by lease and then by cost. Each array has the shape (offers,)."""

    lease: Ints
    cost: Floats  # the conceded payment, plus the penalties for granting less than agreed
    cpu: Floats  # the minimum node speed
    memory: Floats
    machines: Ints
    agreed_cpu: Floats
    agreed_memory: Floats
    agreed_machines: Ints

    def __len__(self) -> int:
        return len(self.lease)

    def get_columns(self) -> list[np.ndarray]:
        """Return the arrays in the order of the constructor's parameters."""
        agreed_terms = self.agreed_cpu, self.agreed_memory, self.agreed_machines
        return [self.lease, self.cost, self.cpu, self.memory, self.machines, *agreed_terms]

    def select_rows(self, rows: Ints | Bools) -> "Offers":
        """Return the offers at the indices, or in the mask, `rows`."""
        return Offers(*(column[rows] for column in self.get_columns()))

    def compute_offsets(self, lease_count: int) -> Ints:
        """Return the (lease_count + 1,) indices at which each lease's offers begin."""
        return np.searchsorted(self.lease, np.arange(lease_count + 1))


class Configurations:
    """Each lease's combinations of a node speed, a memory size and a machine count, descending from its request.

    Attributes
    ----------
    count
        The (leases,) number of combinations, which is 0 for an unservable lease.
    """

    def __init__(self, problem: Instance, unservable: Collection[int], includes_unprofitable: bool = False) -> None:
        requests = problem.requests
        min_agreed_share = 1 - requests.flexibility

        def compute_min_share(penalty: Floats) -> Floats:
            # A breach cannot beat a refusal if its penalty is at least the payment.
            return np.where(
                (penalty < requests.offered_payment) | includes_unprofitable, problem.min_share, min_agreed_share
            )

        self._problem = problem
        self._slower_speed_count = np.searchsorted(problem.speeds, requests.cpu * LOWER_TOLERANCE)
        min_speed = requests.cpu * compute_min_share(requests.penalty_cpu) * LOWER_TOLERANCE
        self._speed_count = 1 + self._slower_speed_count - np.searchsorted(problem.speeds, min_speed)

        self._agreed_size_count = np.where(requests.flexibility > 0, 1 + problem.rules.memory_steps, 1)
        can_breach_memory = compute_min_share(requests.penalty_memory) * UPPER_TOLERANCE < min_agreed_share
        self._size_count = np.where(can_breach_memory, self._agreed_size_count + 1, self._agreed_size_count)

        self._min_agreed_machines = compute_min_machines(requests.machines, min_agreed_share)
        self._min_machines = compute_min_machines(requests.machines, compute_min_share(requests.penalty_machines))
        machine_options = 1 + requests.machines - self._min_agreed_machines
        machine_options[self._min_machines < self._min_agreed_machines] += 1

        self.count = self._speed_count * self._size_count * machine_options
        self.count[list(unservable)] = 0

    def enumerate_grants(self, leases: Ints) -> tuple[Ints, tuple[Floats, Floats, Ints]]:
        """Return the lease index, and the speed, memory and machine count, of each configuration of `leases`."""
        problem = self._problem
        requests = problem.requests
        lease_index, index = concatenate_ranges(np.zeros_like(leases), self.count[leases])
        lease = leases[lease_index]
        index, speed_step = np.divmod(index, self._speed_count[lease])
        machine_step, size_step = np.divmod(index, self._size_count[lease])

        lower_speed = problem.speeds.take(self._slower_speed_count[lease] - speed_step, mode="clip")
        cpu = np.where(speed_step == 0, requests.cpu[lease], lower_speed)
        agreed_share = 1 - requests.flexibility[lease] * size_step / problem.rules.memory_steps
        memory_share = np.where(size_step < self._agreed_size_count[lease], agreed_share, problem.min_share[lease])
        machines = requests.machines[lease] - machine_step
        machines = np.where(machines >= self._min_agreed_machines[lease], machines, self._min_machines[lease])
        return lease, (cpu, requests.memory[lease] * memory_share, machines)


def build_offers(problem: Instance, configurations: Configurations, leases: Ints, budget: Budget) -> Offers:
    """Return the offers of `leases` that fit an empty site and cost less than a refusal.

    The offers do not depend on which customers pay, so online methods may use them.
    """
    blocks = []
    block_index = np.cumsum(configurations.count[leases]) // CONFIGURATIONS_PER_BLOCK
    for block in np.split(leases, np.flatnonzero(np.diff(block_index)) + 1):
        budget.check()
        blocks.append(_price_grants(problem, *configurations.enumerate_grants(block)).get_columns())
    # Each column's blocks are released as they are concatenated, so the offers are never in memory twice.
    return Offers(*(np.concatenate([columns.pop(0) for columns in blocks]) for _ in fields(Offers)))


def build_all_offers(problem: Instance, configurations: Configurations) -> Offers:
    """Return every agreement for every grant that fits an empty site, including those that cost more than a refusal."""
    lease, granted_terms = configurations.enumerate_grants(np.arange(len(problem.requests)))
    requested_terms = _get_requested_terms(problem, lease)
    fits = problem.compute_max_machines(lease, *granted_terms[:2]) >= granted_terms[2]
    is_below_request = np.array(granted_terms) < np.array(requested_terms) * LOWER_TOLERANCE  # (terms, grants)
    blocks = []
    for pattern, cost in zip(BREACH_PATTERNS, _iterate_agreement_costs(problem, lease, granted_terms), strict=True):
        agreed_terms = map(np.where, pattern, requested_terms, granted_terms)
        is_possible = fits & np.isfinite(cost) & is_below_request[np.array(pattern)].all(axis=0)
        blocks.append(Offers(lease, cost, *granted_terms, *agreed_terms).select_rows(is_possible).get_columns())
    return _sort_offers(Offers(*map(np.concatenate, zip(*blocks, strict=True))))


def _get_requested_terms(problem: Instance, lease: Ints) -> tuple[Floats, Floats, Ints]:
    requests = problem.requests
    return requests.cpu[lease], requests.memory[lease], requests.machines[lease]


def _sort_offers(offers: Offers) -> Offers:
    return offers.select_rows(np.lexsort((offers.cpu, offers.machines * offers.memory, offers.cost, offers.lease)))


def _iterate_agreement_costs(
    problem: Instance, lease: Ints, granted_terms: tuple[Floats, Floats, Ints]
) -> Iterator[Floats]:
    """Yield the (grants,) costs under each of `BREACH_PATTERNS`, which are infinite where the customer declines."""
    requests = problem.requests
    requested_terms = _get_requested_terms(problem, lease)
    penalties = requests.penalty_cpu[lease], requests.penalty_memory[lease], requests.penalty_machines[lease]
    payment = requests.offered_payment[lease]
    min_agreed_share = (1 - requests.flexibility[lease]) * LOWER_TOLERANCE
    shares = [granted / requested for granted, requested in zip(granted_terms, requested_terms, strict=True)]
    for pattern in BREACH_PATTERNS:
        paid_share = np.ones(len(lease))
        cost = np.zeros(len(lease))
        for share, penalty, is_breached in zip(shares, penalties, pattern, strict=True):
            if is_breached:
                cost += penalty
            else:
                paid_share *= share
                cost[share < min_agreed_share] = np.inf
        cost += payment * (1 - paid_share)
        yield cost


def _price_grants(problem: Instance, lease: Ints, granted_terms: tuple[Floats, Floats, Ints]) -> Offers:
    """Find the cheapest agreement for each grant, and return the feasible offers that beat a refusal."""
    min_cost = np.full(len(lease), np.inf)
    best_pattern = np.zeros(len(lease), dtype=np.int8)
    for index, cost in enumerate(_iterate_agreement_costs(problem, lease, granted_terms)):
        best_pattern[cost < min_cost] = index
        np.minimum(min_cost, cost, out=min_cost)

    requested_terms = _get_requested_terms(problem, lease)
    agreed_terms = map(np.where, np.array(BREACH_PATTERNS)[best_pattern].T, requested_terms, granted_terms)
    beats_refusal = min_cost < problem.requests.offered_payment[lease]
    offers = Offers(lease, min_cost, *granted_terms, *agreed_terms).select_rows(beats_refusal)
    max_machines = problem.compute_max_machines(offers.lease, offers.cpu, offers.memory)
    return _sort_offers(offers.select_rows(max_machines >= offers.machines))
