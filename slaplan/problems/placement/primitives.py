"""The primitives that a scenario's rules compile to. Algorithms read these and never the scenario's keys.

==============  ===================================================================================================
primitive       data
==============  ===================================================================================================
capacity        `RequestArrays.size` and `TypeArrays.usable_capacity`
eligibility     `RequestArrays.eligibility_class` and `TypeArrays.is_eligible`
group limits    `RequestArrays.groups` and `Instance.group_limits`
type counts     `TypeArrays.max_count` over each `TypeArrays.base_type`, and `TypeArrays.peak_fee`
lifetime costs  `TypeArrays.price`, `TypeArrays.boot_seconds`, `TypeArrays.launch_fee` and `LifetimeRules`
start costs     `StartCosts`, `MoveTiming`, `RequestArrays.may_move` and the requests' transfer times
budgets         `Budgets`
type limit      `Instance.max_types` and `TypeArrays.base_type`
zone spread     `RequestArrays.spread_group`, `ZoneSpread` and `TypeArrays.zone`
backups         `Instance.failure_scope`, `RequestArrays.needs_backup` and `TypeArrays.allocatable_capacity`
commitments     `Instance.commitments`
==============  ===================================================================================================

A "type" of the algorithms is an offering: one of the user's types, which is its base type, in one zone and market.
"""

from dataclasses import dataclass, fields
from enum import Enum, Flag, auto
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.placement.settings import compute_delay_penalty
from slaplan.problems.placement.timeline import Timeline

NO_GROUP = -1
NO_VM = -1
SECONDS_PER_HOUR = 3600


class Feature(Flag):
    """A part of a primitive that an instance may use and a component may support."""

    MULTIPLE_DIMENSIONS = auto()
    RESTRICTED_ELIGIBILITY = auto()
    ANTI_AFFINITY = auto()  # a group with the limit 1
    GROUP_LIMIT_ABOVE_ONE = auto()
    OVERLAPPING_GROUPS = auto()  # a request in several groups
    COUNT_LIMITS = auto()
    PEAK_FEES = auto()
    BOOT_TIMES = auto()
    LAUNCH_FEES = auto()
    PRELAUNCH = auto()
    NO_IDLE_VMS = auto()
    INITIAL_FLEET = auto()
    RESPONSE_LIMITS = auto()
    MOVE_FEES = auto()
    TRANSFER_TIMES = auto()
    IMMOVABLE_REQUESTS = auto()
    MOVES_AT_ANY_INSTANT = auto()
    MOVE_BUDGET = auto()
    VIOLATION_BUDGET = auto()
    SHARED_COUNT_LIMITS = auto()  # a count limit on a base type with several offerings
    TYPE_LIMIT = auto()  # fewer base types may be used than are offered
    ZONE_SPREAD = auto()
    BACKUPS = auto()  # a request needs a backup VM
    COMMITMENTS = auto()


class Primitive(Enum):
    """The primitives. The value of each is the union of its features."""

    CAPACITY = Feature.MULTIPLE_DIMENSIONS
    ELIGIBILITY = Feature.RESTRICTED_ELIGIBILITY
    GROUP_LIMITS = Feature.ANTI_AFFINITY | Feature.GROUP_LIMIT_ABOVE_ONE | Feature.OVERLAPPING_GROUPS
    TYPE_COUNTS = Feature.COUNT_LIMITS | Feature.SHARED_COUNT_LIMITS | Feature.PEAK_FEES
    LIFETIME_COSTS = (
        Feature.BOOT_TIMES | Feature.LAUNCH_FEES | Feature.PRELAUNCH | Feature.NO_IDLE_VMS | Feature.INITIAL_FLEET
    )
    START_COSTS = (
        Feature.RESPONSE_LIMITS
        | Feature.MOVE_FEES
        | Feature.TRANSFER_TIMES
        | Feature.IMMOVABLE_REQUESTS
        | Feature.MOVES_AT_ANY_INSTANT
    )
    BUDGETS = Feature.MOVE_BUDGET | Feature.VIOLATION_BUDGET
    TYPE_LIMIT = Feature.TYPE_LIMIT
    ZONE_SPREAD = Feature.ZONE_SPREAD
    BACKUPS = Feature.BACKUPS
    COMMITMENTS = Feature.COMMITMENTS


class FailureScope(Enum):
    """The VMs that fail together. The values are those of `rules.survive`.

    After any one failure, its requests run on their backup VMs within eligibility, group limits and allocatable
    capacity. A VM counts as used while it is a backup.
    """

    NONE = "none"
    VM = "vm"
    ZONE = "zone"


@dataclass(frozen=True, eq=False)
class DemandArrays:
    """The requests without any rule, in order of tenant and start. Each array is (requests,), and times are ticks."""

    table_index: Ints  # the position in the table of requests, which orders simultaneous events
    source_index: Ints  # the row of `Source.requests`
    tenant: Ints
    start: Floats
    end: Floats  # the stated end, or the start of the tenant's next request if that is earlier
    stated_end: Floats  # the end that an online policy sees
    size: Floats  # (requests, dimensions)
    kind: Ints  # a `Kind`; MOVE for the first request of a tenant of the initial fleet
    continues: Bools  # whether the previous request is the same tenant's and ends at this one's start
    initial_vm_index: Ints  # the tenant's VM in the initial fleet just before this request, or NO_VM
    start_transfer_seconds: Floats  # the duration of a move at the request's start
    transfer_seconds: Floats  # the duration of a move after the request's start
    company_size: Ints  # 1 to 3, from small to large
    announced_growth: Floats  # in the first dimension
    credit_factor: Floats  # actual growth divided by announced growth

    def __len__(self) -> int:
        """Return the number of requests."""
        return len(self.start)

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays by field name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, indices: Ints | slice) -> Self:
        """Return the requests at `indices`."""
        return type(self)(**{name: array[indices] for name, array in self.get_arrays().items()})

    @cached_property
    def tenant_offsets(self) -> Ints:
        """(tenants + 1,) Tenant i has the requests from `tenant_offsets[i]` up to `tenant_offsets[i + 1]`."""
        return np.append(0, np.cumsum(np.bincount(self.tenant)))

    @cached_property
    def contracts(self) -> tuple[Ints, Floats, Floats]:
        """The tenant, start and end of each contract, which is a maximal run of requests that continue each other."""
        is_first = ~self.continues
        return self.tenant[is_first], self.start[is_first], self.end[np.roll(is_first, -1)]

    @cached_property
    def timeline(self) -> Timeline:
        """The time slices between the requests' starts and ends."""
        return Timeline(self.start, self.end)


@dataclass(frozen=True, eq=False)
class RequestArrays(DemandArrays):
    """The requests with their side of the primitives. The groups and `may_move` are constant for each tenant."""

    eligibility_class: Ints  # a column of `TypeArrays.is_eligible`
    groups: Ints  # (requests, at least 1) distinct group indices, with NO_GROUP in any position
    may_move: Bools
    needs_backup: Bools  # constant for each tenant
    spread_group: Ints  # a row of `ZoneSpread`, or NO_GROUP
    replica_set: Ints  # equal for the identical requests of one row's replicas; NO_GROUP without `replicas`

    def list_memberships(self) -> tuple[Ints, Ints]:
        """Return the request and the group of each membership, in order of request."""
        request, column = np.nonzero(self.groups != NO_GROUP)
        return request, self.groups[request, column]


@dataclass(frozen=True, eq=False)
class TypeArrays:
    """The offerings' side of the primitives. Each array is (types,)."""

    name: pd.Index  # unique, such as "small (spot, a)"
    usable_capacity: Floats  # (types, dimensions)
    is_eligible: Bools  # (types, eligibility classes)
    max_count: Floats  # the most VMs that may run at once, over all offerings of the base type; infinite for no limit
    peak_fee: Floats  # multiplied by the most VMs of the type that run at once
    price: Floats  # per hour
    boot_seconds: Floats
    launch_fee: Floats
    allocatable_capacity: Floats  # (types, dimensions) the capacity less overhead, before headroom
    base_type: Ints  # equal for the offerings of one of the user's types; `take` keeps the values
    zone: Ints  # a column of `ZoneSpread.is_counted`
    is_spot: Bools

    def __len__(self) -> int:
        """Return the number of types."""
        return len(self.price)

    def take(self, indices: Ints) -> "TypeArrays":
        """Return the types at `indices`."""
        return TypeArrays(*(getattr(self, field.name)[indices] for field in fields(self)))

    @cached_property
    def offerings_by_base_type(self) -> list[Ints]:
        """The ascending indices of the offerings of each base type that has any."""
        order = np.argsort(self.base_type, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.base_type[order])) + 1)

    @cached_property
    def shared_count_limits(self) -> list[tuple[Ints, float]]:
        """Each set of several offerings that share a count limit, with that limit."""
        return [
            (offerings, float(self.max_count[offerings].max()))
            for offerings in self.offerings_by_base_type
            if len(offerings) > 1 and np.isfinite(self.max_count[offerings[0]])
        ]

    @cached_property
    def setup_cost(self) -> Floats:
        """The cost of launching and booting one VM, without any tenant's penalty."""
        return self.launch_fee + self.price * self.boot_seconds / SECONDS_PER_HOUR


@dataclass(frozen=True, eq=False)
class ZoneSpread:
    """At every instant, the numbers of a group's members in its counted zones differ by at most its `max_skew`.

    A member is eligible only for offerings in the counted zones of its group.
    """

    max_skew: Ints  # (spread groups,)
    is_counted: Bools  # (spread groups, zones)

    @property
    def zone_count(self) -> int:
        """The number of zones, which is 1 if the scenario names none."""
        return int(self.is_counted.shape[1])


@dataclass(frozen=True, eq=False)
class InitialFleet:
    """The VMs that run just before the first instant. Each array is (vms,)."""

    name: pd.Index
    type: Ints

    def __len__(self) -> int:
        """Return the number of VMs."""
        return len(self.type)

    def create_empty(self) -> "InitialFleet":
        """Return a fleet without VMs."""
        return InitialFleet(self.name[:0], self.type[:0])


@dataclass(frozen=True)
class LifetimeRules:
    """When a VM may run without a tenant."""

    allows_prelaunch: bool  # before its first tenant
    allows_idle: bool  # at any time


class MoveTiming(Enum):
    """The instants at which a request with `may_move` can change its VM."""

    NEVER = auto()
    OWN_REQUESTS = auto()  # at its own start
    ANY_INSTANT = auto()  # whenever any request starts or ends


@dataclass(frozen=True, eq=False)
class StartCosts:
    """The cost of starting a request on a VM, with or without a move."""

    limits: Floats  # (kinds,) the response time in seconds above which a start is a violation; infinite for none
    rates: Floats  # (kinds,) the penalty for each second above the limit
    fixed_penalty: float  # for each violation
    move_fee: float  # for each move

    @property
    def has_limits(self) -> bool:
        """Whether any kind of start has a limit on its response time."""
        return bool(np.isfinite(self.limits).any())

    def compute_penalty(self, kind: ArrayLike, response_seconds: ArrayLike) -> tuple[Floats, Bools]:
        """Return the penalty of each response, and whether it is a violation."""
        kinds = np.asarray(kind)
        return compute_delay_penalty(response_seconds - self.limits[kinds], self.rates[kinds], self.fixed_penalty)


@dataclass(frozen=True)
class Budgets:
    """Limits on counts over the whole plan. None means no limit."""

    max_moves: int | None
    max_violations: int | None
