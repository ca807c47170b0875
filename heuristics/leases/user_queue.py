"""The adapter from a user's online policy to a site's queue."""

import reprlib
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from sortedcontainers import SortedList

from slaplan.core.clock import SECONDS_PER_UNIT
from slaplan.core.errors import HeuristicFailedError
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import SECOND

LEASE_CACHE_SIZE = 100_000


class Lease(NamedTuple):
    """A waiting lease with its requested terms, as an online policy sees it.

    Times are numbers in the scenario's `time_unit`, and timestamps count from the first arrival.

    Attributes
    ----------
    arrival
        The time at which the lease was submitted.
    row
        The zero-based row in the leases table.
    name
        The value of the column `lease`.
    duration
        The run time.
    max_wait
        The longest wait without a penalty, or infinity.
    deadline
        The time by which the lease must end, or infinity.
    machines
        The number of machines.
    cpu, memory
        The node speed and the memory that each machine needs.
    payment
        The offered payment, whether or not the customer will pay it.
    penalty_wait, penalty_memory, penalty_cpu, penalty_machines
        The penalty for breaching each term.
    """

    arrival: float
    row: int
    name: str
    duration: float
    max_wait: float
    deadline: float
    machines: int
    cpu: float
    memory: float
    payment: float
    penalty_wait: float
    penalty_memory: float
    penalty_cpu: float
    penalty_machines: float


Policy = Callable[[list[Lease], float], object]


def build_queue_factory(problem: Leases, policy: Policy) -> Callable[[], "PolicyQueue"]:
    """Return a factory of queues that show `policy` only their waiting leases."""
    requests = problem.requests
    microseconds_per_unit = SECONDS_PER_UNIT[problem.settings.time_unit] * SECOND
    max_wait = requests.latest_on_time_start - requests.arrival
    deadline = requests.latest_start + requests.duration
    columns = [  # the fields of Lease after `name`
        *(time / microseconds_per_unit for time in (requests.duration, max_wait, deadline)),
        requests.machines,
        requests.cpu,
        requests.memory,
        requests.offered_payment,
        requests.penalty_wait,
        requests.penalty_memory,
        requests.penalty_cpu,
        requests.penalty_machines,
    ]

    @lru_cache(LEASE_CACHE_SIZE)
    def get_lease(row: int) -> Lease:
        arrival = requests.arrival.item(row) / microseconds_per_unit
        return Lease._make([arrival, row, requests.name[row], *(column.item(row) for column in columns)])

    return lambda: PolicyQueue(policy, get_lease, microseconds_per_unit)


class PolicyQueue:
    """A `Queue` whose next lease is selected by a user's policy."""

    def __init__(self, policy: Policy, get_lease: Callable[[int], Lease], microseconds_per_unit: float) -> None:
        self._policy = policy
        self._get_lease = get_lease
        self._microseconds_per_unit = microseconds_per_unit
        self._waiting = SortedList()  # sorted by arrival, then by row

    def add(self, lease: int) -> None:
        """Add a waiting lease."""
        self._waiting.add(self._get_lease(lease))

    def remove(self, lease: int) -> None:
        """Remove a waiting lease."""
        self._waiting.remove(self._get_lease(lease))

    def choose(self, now: float) -> int | None:
        """Call the policy, and return the row of the lease that it selects, or None."""
        time = now / self._microseconds_per_unit
        selection = self._policy(list(self._waiting), time)
        if selection is None:
            return None
        if isinstance(selection, Lease) and selection in self._waiting:
            return selection.row
        description = f"the lease {selection.name!r}" if isinstance(selection, Lease) else reprlib.repr(selection)
        raise HeuristicFailedError(
            f"at time {time:.15g} it chose {description}, but must return a waiting lease or None"
        )
