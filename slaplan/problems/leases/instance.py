"""A leases scenario as arrays.

Times are integer microseconds stored as floats, so that sums are exact and a missing limit is infinity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints, concatenate_ranges
from slaplan.core.clock import Clock
from slaplan.core.problem import TOLERANCE
from slaplan.problems.leases.settings import Monitoring, Rules

SECOND = 1e6  # in microseconds
MAX_TIME = 4e15  # about 126 years; a later time would lose precision when it is written and read again
UPPER_TOLERANCE = 1 + TOLERANCE
LOWER_TOLERANCE = 1 - TOLERANCE
# Schedulers fill memory to half the evaluator's tolerance, so that rounding cannot exceed it.
FILL_FACTOR = 1 + TOLERANCE / 2
MAX_CELLS_PER_BLOCK = 2_000_000
MAX_LIST_LENGTH = 200_000


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes in table order. Each array has the shape (nodes,), and `site` indexes `Instance.site_names`."""

    name: pd.Index
    site: Ints
    speed: Floats
    memory: Floats
    slots: Ints
    precedence: Ints

    def __len__(self) -> int:
        return len(self.name)


@dataclass(frozen=True, eq=False)
class Requests:
    """The leases in table order. Arrays have the shape (leases,), and `cpu` and `memory` are per machine."""

    name: pd.Index
    origin_site: Ints  # the index of the site that the lease is submitted to
    platform: Ints  # the index of its operating system and software in Instance.platforms
    arrival: Floats
    duration: Floats
    latest_on_time_start: Floats  # arrival + max_wait
    latest_start: Floats  # deadline - duration
    machines: Ints
    cpu: Floats
    memory: Floats
    flexibility: Floats
    offered_payment: Floats  # as in the table; online methods see only this
    pays: Bools
    weights: Floats  # (leases, 4): the weights of memory, CPU, wait and payment
    penalty_wait: Floats
    penalty_memory: Floats
    penalty_cpu: Floats
    penalty_machines: Floats
    penalty_payment: Floats

    def __len__(self) -> int:
        return len(self.name)

    @cached_property
    def payment(self) -> Floats:
        """The revenue that a plan can lose: `offered_payment`, or 0 for a customer who does not pay."""
        return np.where(self.pays, self.offered_payment, 0.0)

    @property
    def non_payment_penalty(self) -> Floats:
        """The penalty that is due if the lease is served: `penalty_payment`, or 0 for a paying customer."""
        return np.where(self.pays, 0.0, self.penalty_payment)

    @cached_property
    def arrival_order(self) -> Ints:
        """The lease indices sorted by arrival, with ties in table order."""
        return np.argsort(self.arrival, kind="stable")


@dataclass(frozen=True, eq=False, repr=False)
class Instance:
    """The validated data of a leases problem, as the evaluator and the methods read it."""

    site_names: pd.Index
    routes: list[list[int]]  # for each site: itself, then the sites that it can forward to, nearest first
    hops: Ints  # (sites, sites); -1 where a lease cannot be forwarded
    fleet: Nodes
    requests: Requests
    platforms: list[tuple[str, str]]  # the distinct pairs of an operating system and software that leases need
    supports_platform: Bools  # (platforms, nodes)
    clock: Clock
    rules: Rules
    monitoring: Monitoring

    @cached_property
    def min_share(self) -> Floats:
        """The (leases,) share of each requested term below which a lease cannot run."""
        return np.minimum(1 - self.requests.flexibility, self.rules.least_grant)

    @cached_property
    def speeds(self) -> Floats:
        """The nodes' distinct speeds, ascending."""
        return np.unique(self.fleet.speed)

    @cached_property
    def site_nodes(self) -> list[Ints]:
        """The node indices of each site."""
        return [np.flatnonzero(self.fleet.site == site) for site in range(len(self.site_names))]

    @cached_property
    def eligibility_class(self) -> Ints:
        """A (leases,) label that is equal for leases with the same reachable sites and platform."""
        reach = np.unique(self.hops >= 0, axis=0, return_inverse=True)[1].ravel()
        return reach[self.requests.origin_site] * len(self.platforms) + self.requests.platform

    def eligible(self, lease: int | Ints) -> Bools:
        """Mark the nodes that a lease can reach and that have its operating system and software.

        Parameters
        ----------
        lease
            A zero-based row of the leases table, or an array of rows.

        Returns
        -------
        numpy.ndarray
            A Boolean mask of shape (nodes,), or (len(lease), nodes) for an array.
        """
        is_reachable = (self.hops[self.requests.origin_site[lease]] >= 0)[..., self.fleet.site]
        return self.supports_platform[self.requests.platform[lease]] & is_reachable

    def compute_max_machines(self, lease: Ints, cpu: Floats, memory: Floats) -> Ints:
        """Return how many machines of size `cpu` and `memory` fit on each lease's largest reachable site."""
        fleet = self.fleet
        speed_index = np.searchsorted(self.speeds, cpu * LOWER_TOLERANCE)
        memory_class = self._classify_memory(memory)
        first_rows, row_class = find_distinct_rows(self.eligibility_class[lease], speed_index, memory_class)
        site_order = np.argsort(fleet.site, kind="stable")
        site_offsets = np.unique(fleet.site[site_order], return_index=True)[1]
        block_maxima = []
        for block in np.array_split(first_rows, len(first_rows) * len(fleet) // MAX_CELLS_PER_BLOCK + 1):
            can_host = self.eligible(lease[block]) & (fleet.speed >= cpu[block, None] * LOWER_TOLERANCE)
            capacity = np.minimum(fleet.slots, np.floor(fleet.memory * UPPER_TOLERANCE / memory[block, None]))
            capacity = np.where(can_host, capacity, 0.0)
            block_maxima.append(np.add.reduceat(capacity[:, site_order], site_offsets, axis=1).max(axis=1))
        return np.concatenate(block_maxima).astype(np.int64)[row_class]

    def _classify_memory(self, memory: Floats) -> np.ndarray:
        """Return a label that is equal for memory sizes of which every node fits the same number.

        A job log can have as many distinct sizes as jobs, and far fewer labels.
        """
        nodes = find_distinct_rows(self.fleet.memory, self.fleet.slots)[0]
        if self.fleet.slots[nodes].sum() >= len(memory):
            return memory
        node, machines = concatenate_ranges(np.ones_like(nodes), self.fleet.slots[nodes])
        return np.searchsorted(np.unique(self.fleet.memory[nodes[node]] * UPPER_TOLERANCE / machines), memory)

    def to_scenario_times(self, times: Floats) -> Floats | pd.DatetimeIndex:
        """Convert microseconds to the scenario's numbers or timestamps."""
        return self.clock.to_times(times / (self.clock.seconds_per_tick * SECOND))

    def format_time(self, time: float) -> str:
        """Format a time in microseconds as the scenario writes it."""
        return self.clock.format_tick(time / (self.clock.seconds_per_tick * SECOND))


def to_python_sequence(values: np.ndarray) -> Sequence[Any]:
    """Return a sequence that yields the elements of `values` as Python numbers, for use in a loop.

    A list is the fastest to index, but a long one is slow to build, so a long array gets a memoryview.
    """
    return values.tolist() if len(values) <= MAX_LIST_LENGTH else values.data


def to_microseconds(amount: Floats, seconds_per_unit: float) -> Floats:
    """Convert `amount`, in a unit of `seconds_per_unit` seconds, to integer microseconds."""
    with np.errstate(over="ignore"):
        return np.rint(amount * (seconds_per_unit * SECOND))


def compute_min_machines(machines: Ints, share: Floats) -> Ints:
    """Return `machines * share` rounded up to an integer, ignoring floating-point error."""
    return np.ceil(machines * share * LOWER_TOLERANCE).astype(np.int64)


def find_distinct_rows(*columns: np.ndarray) -> tuple[Ints, Ints]:
    """Return the first row of each distinct combination of values, and each row's combination index."""
    code = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        values, uniques = pd.factorize(column)
        code = pd.factorize(code * len(uniques) + values)[0]
    return np.unique(code, return_index=True)[1], code
