"""A reservation scenario as arrays, and the choice of the model that tells how often each class misses its target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import TOLERANCE
from slaplan.problems.reservation.batch import compute_batch_rejection
from slaplan.problems.reservation.exclusive import (
    MAX_EXCLUSIVE_SERVERS,
    compute_exclusive_rejection,
    require_exclusive_size,
)
from slaplan.problems.reservation.job_log import JobLog
from slaplan.problems.reservation.mixed_service import (
    compute_mixed_rejection,
    get_mixed_server_limit,
    require_mixed_size,
)
from slaplan.problems.reservation.priority_queue import compute_late_shares
from slaplan.problems.reservation.replay import Replay, replay_log
from slaplan.problems.reservation.trunk_reservation import (
    UNLIMITED_BUDGET,
    TrunkReservationSearch,
    compute_erlang_servers,
    find_first_true,
)

POISSON_NOTE = (
    "Arrivals are assumed to be Poisson: independent, and at a steady rate. "
    "Bursts and peak hours cause more {} than this answer shows. With a log of jobs, slaplan replays them."
)

MAX_CLASSES = 100
MAX_LOAD = 1e8  # erlangs, if the number of servers is to be found
MAX_OVERLOAD = 1e15  # erlangs, if the number of servers is given
MAX_SERVERS = 10**9
MAX_BUFFER = 100_000
MIN_TARGET = 1e-300


def require_solvable(rates: Floats, times: Floats, servers: int, has_buffer: bool, exclusive: bool) -> None:
    """Raise `InputError` if one configuration with exclusive reservations or mixed service times is unsupported."""
    if has_buffer:
        message = "A buffer cannot be combined with exclusive reservations or with service times that differ."
        raise InputError(Fault(message, key="buffer", remedy="Leave one of them out."))
    if exclusive:
        require_exclusive_size(servers)
    else:
        require_mixed_size(rates, times, servers)


def _make_read_only(values: Floats) -> Floats:
    """Protect an array that both users' methods and the evaluator read."""
    values.flags.writeable = False
    return values


def compute_rejection(rates: Floats, times: Floats, limits: Ints, buffer: Ints | int, exclusive: bool) -> Floats:
    """Return the (configurations, classes) rejection probabilities. `buffer` is (configurations,) or a scalar."""
    if not exclusive and (times == times[:, :1]).all():
        return compute_batch_rejection(rates * times, limits, buffer)
    has_buffer = bool(np.any(buffer))
    for rate, time, servers in zip(rates, times, limits.max(axis=1).tolist(), strict=True):  # validate before solving
        require_solvable(rate, time, servers, has_buffer, exclusive)
    rows = (
        map(compute_exclusive_rejection, rates * times, limits)
        if exclusive
        else map(compute_mixed_rejection, rates, times, limits)
    )
    return np.array(list(rows)).reshape(limits.shape)


@dataclass(frozen=True, eq=False)
class WaitTargets:
    """The wait targets of a problem that has any. Each array is (classes,), with NaN for a class without one."""

    max_seconds: Floats
    quantile: Floats  # the share of a class's jobs that must start within `max_seconds`


@dataclass(frozen=True, eq=False)
class Instance:
    """The validated data of a reservation problem.

    Attributes
    ----------
    arrival_rate
        The (classes,) requests per time unit.
    service_time
        The (classes,) mean service time.
    max_rejection
        The (classes,) targets on the rejection probability, which are 1 for a class without a target.
    rejection_cost
        The (classes,) cost of one rejected request.
    server_price
        The cost of one server per time unit.
    servers
        The number of servers if the scenario fixes it, or None.
    buffer
        The number of requests that may wait.
    exclusive
        Whether each reserve is closed to the higher classes too.
    waits
        The wait targets, or None.
    log
        The jobs to replay, from which the rates and service times come, or None for Poisson arrivals.
    seconds_per_unit
        The length of the time unit.
    """

    arrival_rate: Floats
    service_time: Floats
    max_rejection: Floats
    rejection_cost: Floats
    server_price: float
    servers: int | None
    buffer: int
    exclusive: bool
    waits: WaitTargets | None = None
    log: JobLog | None = None
    seconds_per_unit: float = 1.0

    def __post_init__(self) -> None:
        for values in (self.arrival_rate, self.service_time, self.max_rejection, self.rejection_cost):
            _make_read_only(values)

    @cached_property
    def load(self) -> Floats:
        """The (classes,) offered load in erlangs, which is the servers that a class would use if never rejected."""
        if (log := self.log) is None:
            return _make_read_only(self.arrival_rate * self.service_time)
        work = np.bincount(log.job_class, log.size * log.duration.astype(float), log.class_count)
        return _make_read_only(work * log.seconds_per_tick / log.period_seconds)

    @property
    def is_poisson_loss(self) -> bool:
        """Whether this is the loss system with Poisson arrivals, which has neither a log nor wait targets."""
        return self.log is None and self.waits is None

    @cached_property
    def max_wait_seconds(self) -> Floats:
        """The (classes,) wait targets, which are NaN for a class without one."""
        return _make_read_only(self.waits.max_seconds if self.waits else np.full(len(self.load), np.nan))

    @property
    def has_wait_target(self) -> Bools:
        """(classes,) Whether the class has a wait target."""
        return ~np.isnan(self.max_wait_seconds)

    @property
    def is_queueing(self) -> Bools:
        """(classes,) Whether the class's jobs queue without limit. Without a log, all classes do or none."""
        return self.has_wait_target | (self.waits is not None and self.log is None)

    @cached_property
    def max_miss_share(self) -> Floats:
        """The (classes,) share of jobs that may be rejected or, with a wait target, be late. It is 1 for no target."""
        if self.waits is None:
            return self.max_rejection
        return _make_read_only(np.where(self.has_wait_target, 1 - self.waits.quantile, self.max_rejection))

    @cached_property
    def max_miss_counts(self) -> list[int]:
        """The (classes,) number of the log's jobs that may be rejected or late."""
        assert self.log is not None
        return np.floor(self.max_miss_share * (1 + TOLERANCE) * self.log.job_counts).astype(int).tolist()

    @cached_property
    def size_limits(self) -> Ints:
        """(classes,) Lower bounds on the limits, from the sizes of the log's jobs that must start."""
        assert self.log is not None
        limits = np.zeros(self.log.class_count, dtype=np.int64)
        for index, miss_count in enumerate(np.where(self.is_queueing, 0, self.max_miss_counts).tolist()):
            sizes = np.sort(self.log.size[self.log.job_class == index])[::-1]
            limits[index] = sizes[miss_count:].max(initial=0)
        return limits

    @cached_property
    def tolerated_rejection(self) -> Floats:
        """The (classes,) targets, including the evaluator's tolerance."""
        return _make_read_only(self.max_rejection * (1 + TOLERANCE))

    @cached_property
    def total_loss_cost(self) -> Floats:
        """The (classes,) cost per time unit of rejecting all of a class's requests."""
        return _make_read_only(self.rejection_cost * self.arrival_rate)

    @cached_property
    def is_birth_death(self) -> bool:
        """Whether the number of requests present is a Markov chain by itself."""
        if self.exclusive or not self.is_poisson_loss:
            return False
        return get_mixed_server_limit(self.arrival_rate, self.service_time) is None

    @cached_property
    def min_servers(self) -> int:
        """A lower bound on the servers of a valid plan.

        For each k, the targets limit the load that the k strictest classes lose. They lose the least if they have
        every server to themselves, which is Erlang's system. With mixed service times that bounds only single
        classes, and Little's law bounds all classes together. In the priority queue, this is the exact number.
        """
        if self.log is not None:
            return int(self.size_limits.max())
        if self.waits is not None:
            max_share = self.max_miss_share * (1 + TOLERANCE)
            first_stable = math.floor(self.load.sum()) + 1
            return find_first_true(lambda servers: all(self._compute_late_shares(servers) <= max_share), first_stable)
        targets = self.tolerated_rejection
        order = np.argsort(targets)
        order = order[targets[order] < 1]
        joint_load = self.load[order].cumsum()
        max_lost_load = (self.load * targets)[order].cumsum()
        if not len(order) or not joint_load[-1]:
            return min(len(order), 1)
        if not (self.is_birth_death or self.exclusive):
            standalone_servers = map(compute_erlang_servers, self.load[order].tolist(), targets[order].tolist())
            return max(math.ceil((joint_load[-1] - max_lost_load[-1]) * (1 - TOLERANCE)), *standalone_servers)
        groups = zip(joint_load.tolist(), max_lost_load.tolist(), strict=True)
        return max(compute_erlang_servers(load, lost_load / load, self.buffer) for load, lost_load in groups if load)

    @property
    def max_servers(self) -> int:
        """The largest number of servers for which this variant's chain can be solved."""
        if not self.is_poisson_loss:
            return MAX_SERVERS
        if self.exclusive:
            return MAX_EXCLUSIVE_SERVERS
        server_limit = get_mixed_server_limit(self.arrival_rate, self.service_time)
        return MAX_SERVERS if server_limit is None else server_limit

    def build_limit_search(self, budget: Budget = UNLIMITED_BUDGET) -> TrunkReservationSearch:
        """Return the search over the limits of the birth-death chain with these loads and targets."""
        return TrunkReservationSearch(self.load.tolist(), self.tolerated_rejection.tolist(), self.buffer, budget)

    def compute_rejection(self, limits: Ints) -> Floats:
        """Return the (configurations, classes) rejection probabilities under `limits` of that shape."""
        if self.is_birth_death:
            return compute_batch_rejection(np.broadcast_to(self.load, limits.shape), limits, self.buffer)
        rates, times, _ = np.broadcast_arrays(self.arrival_rate, self.service_time, limits)
        return compute_rejection(rates, times, limits, self.buffer, self.exclusive)

    def replay_log(self, limits: Sequence[int], stops_at_violation: bool = False) -> Replay:
        """Replay the log under the (classes,) `limits`."""
        assert self.log is not None
        max_miss_counts = self.max_miss_counts if stops_at_violation else None
        return replay_log(self.log, limits, self.max_wait_seconds.tolist(), max_miss_counts)

    def compute_miss_share(self, limits: Ints) -> Floats:
        """Return the shares of jobs that are rejected or late under the (configurations, classes) `limits`."""
        if self.log is not None:
            counts = [self.replay_log(row).miss_counts for row in limits.tolist()]
            return np.reshape(counts, limits.shape) / self.log.job_counts.clip(1)
        if self.waits is not None:
            return np.reshape(list(map(self._compute_late_shares, limits.max(axis=1).tolist())), limits.shape)
        return self.compute_rejection(limits)

    def _compute_late_shares(self, servers: int) -> Floats:
        max_waits = np.nan_to_num(self.max_wait_seconds) / (self.service_time * self.seconds_per_unit)
        return np.where(self.has_wait_target, compute_late_shares(self.load, max_waits, servers), 0.0)

    def compute_cost(self, limits: Ints, rejection: Floats) -> Floats:
        """Return the (configurations,) costs, which are infinite where a target is missed."""
        cost = self.server_price * limits.max(axis=1) + rejection @ self.total_loss_cost
        return np.where((rejection <= self.tolerated_rejection).all(axis=1), cost, np.inf)

    @cached_property
    def cost_groups(self) -> tuple[Floats, Floats]:
        """The (groups,) weights and (groups, classes) members that express the rejection cost by lost load.

        The cost is Σ weight × the load that a group loses. Group k holds the classes with the k highest costs per
        erlang, so the last group holds all classes.
        """
        per_erlang = self.rejection_cost / self.service_time
        levels = np.unique(per_erlang)[::-1]
        return -np.diff(levels, append=0.0), per_erlang >= levels[:, None]
