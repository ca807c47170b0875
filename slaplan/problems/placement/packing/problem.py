"""The input of the packing engine: classes of identical items, and the offerings of bins that hold them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, find_common_divisor
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.primitives import NO_GROUP

MIN_DIVISOR = 1e-100  # in place of a cost or a value of 0
RELATIVE_MARGIN = 1e-9  # for the rounding errors in a bound


@dataclass(frozen=True, eq=False)
class TypeLimit:
    """The bins of a solution have at most `max_count` distinct base types."""

    base_type: Ints  # (offerings,)
    max_count: int
    used_types: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))  # They count even without a bin.

    def list_types(self, offering: Ints) -> Ints:
        """Return the distinct base types that count for bins of the given offerings."""
        return np.union1d(self.base_type[offering], self.used_types)


@dataclass(frozen=True, eq=False)
class PackingProblem:
    """Put every item in a bin at the lowest total cost of the bins. Sizes and capacities are below 2**53."""

    size: Ints  # (classes, dimensions)
    count: Ints  # (classes,) the positive number of items
    capacity: Ints  # (offerings, dimensions)
    cost: Floats  # (offerings,) of one bin; not negative
    is_eligible: Bools  # (offerings, classes)
    groups: Ints  # (classes, memberships) distinct group indices, with NO_GROUP in any position
    group_limit: Ints  # (groups,) the most members in one bin; positive
    quota_usage: Ints  # (quotas, offerings) the units of the quota that one bin uses; not negative
    quota_limit: Ints  # (quotas,)
    type_limit: TypeLimit | None = None

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return len(self.count)

    @property
    def offering_count(self) -> int:
        """The number of offerings."""
        return len(self.cost)

    @cached_property
    def item_count(self) -> int:
        """The number of items."""
        return int(self.count.sum())

    @cached_property
    def has_groups(self) -> bool:
        """Whether any class belongs to a group."""
        return bool((self.groups != NO_GROUP).any())

    @cached_property
    def has_shared_groups(self) -> bool:
        """Whether a group has several classes. `max_copies` expresses the limits of all other groups."""
        return bool((np.bincount(self.groups[self.groups != NO_GROUP]) > 1).any())

    @cached_property
    def membership_limit(self) -> Ints:
        """(classes, memberships) The limit of each of `groups`, which is unreachable for NO_GROUP."""
        return np.append(self.group_limit, self.item_count + 1)[self.groups]

    @cached_property
    def max_copies(self) -> Ints:
        """(offerings, classes) The most items of the class in one bin, which is 0 if a quota excludes the offering."""
        class_limit = np.minimum(self.count, self.membership_limit.min(axis=1, initial=self.item_count))
        copies = np.where(self.is_eligible & self.is_available(self.quota_limit)[:, None], class_limit, 0).astype(float)
        for size, capacity in zip(self.size.T, self.capacity.T, strict=True):
            np.minimum(copies, capacity[:, None] / size.clip(1), out=copies, where=size > 0)
        return copies.astype(np.int64)

    @cached_property
    def fits(self) -> Bools:
        """(offerings, classes) Whether an empty bin can take an item of the class."""
        return self.max_copies > 0

    @cached_property
    def cost_step(self) -> float:
        """A number of which every offering's cost is a multiple, or 0 if none is known."""
        return find_common_divisor(self.cost)

    def round_up_bound(self, bound: float) -> float:
        """Return the smallest multiple of `cost_step` that is not below `bound`, allowing for rounding errors."""
        if not self.cost_step or not math.isfinite(bound):
            return bound
        return self.cost_step * math.ceil(bound / self.cost_step * (1 - RELATIVE_MARGIN) - 1e-7)

    def is_available(self, remaining_quota: Ints) -> Bools:
        """Return, for each offering, whether the (quotas,) `remaining_quota` allows one more bin."""
        return np.asarray((self.quota_usage <= remaining_quota[:, None]).all(axis=0))

    def is_allowed_beside(self, offering: Ints) -> Bools:
        """Return, for each offering, whether the quotas and the type limit allow a bin beside those of `offering`."""
        is_allowed = self.is_available(self.compute_remaining_quota(offering))
        if limit := self.type_limit:
            used_types = limit.list_types(offering)
            is_allowed &= np.isin(limit.base_type, used_types) | (len(used_types) < limit.max_count)
        return is_allowed

    def is_valid_fleet(self, offering: Ints) -> bool:
        """Return whether bins of the given offerings satisfy the quotas and the type limit."""
        limit = self.type_limit
        if limit and len(limit.list_types(offering)) > limit.max_count:
            return False
        return bool((self.compute_remaining_quota(offering) >= 0).all())

    def compute_remaining_quota(self, offering: Ints) -> Ints:
        """Return what bins of the given offerings leave of each quota."""
        return self.quota_limit - self.quota_usage @ np.bincount(offering, minlength=self.offering_count)

    def compute_cost(self, bins: Bins) -> float:
        """Return the total cost of `bins`."""
        return float(self.cost[bins.offering].sum())

    def is_feasible(self, bins: Bins) -> Bools:
        """Return, for each bin, whether it satisfies capacities, eligibility and group limits."""
        is_feasible = np.asarray((bins.compute_load(self.size) <= self.capacity[bins.offering]).all(axis=1))
        is_feasible[bins.bin_index[~self.is_eligible[bins.offering[bins.bin_index], bins.item_class]]] = False
        if self.has_groups:
            groups = self.groups[bins.item_class]
            item, column = np.nonzero(groups != NO_GROUP)
            keys = bins.bin_index[item] * len(self.group_limit) + groups[item, column]
            distinct_keys, member_count = np.unique(keys, return_counts=True)
            bin_index, group = np.divmod(distinct_keys, len(self.group_limit))
            is_feasible[bin_index[member_count > self.group_limit[group]]] = False
        return is_feasible

    def is_solution(self, bins: Bins) -> bool:
        """Return whether `bins` are feasible, hold every item once, and form a valid fleet."""
        is_complete = np.array_equal(bins.count_classes(self.class_count), self.count)
        return bool(is_complete and self.is_valid_fleet(bins.offering) and self.is_feasible(bins).all())

    def create_residual(self, fixed: Bins) -> tuple["PackingProblem", Ints]:
        """Return the problem of the items and quotas that `fixed` leaves, and the original index of each class."""
        count = self.count - fixed.count_classes(self.class_count)
        classes = np.flatnonzero(count > 0)
        residual = replace(
            self,
            size=self.size[classes],
            count=count[classes],
            is_eligible=self.is_eligible[:, classes],
            groups=self.groups[classes],
            quota_limit=self.compute_remaining_quota(fixed.offering),
        )
        return residual, classes

    def take_offerings(self, offerings: Ints) -> "PackingProblem":
        """Return the problem with only `offerings`, and without a type limit that they cannot exceed."""
        limit = self.type_limit and replace(self.type_limit, base_type=self.type_limit.base_type[offerings])
        return replace(
            self,
            type_limit=limit if limit and len(limit.list_types(np.arange(len(offerings)))) > limit.max_count else None,
            capacity=self.capacity[offerings],
            cost=self.cost[offerings],
            is_eligible=self.is_eligible[offerings],
            quota_usage=self.quota_usage[:, offerings],
        )


def find_distinct_rows(matrix: np.ndarray) -> tuple[Ints, Ints]:
    """Return the index of one row for each distinct row of `matrix`, and each row's position in that array."""
    order = np.lexsort(matrix.T[::-1])
    is_first = np.append(True, (matrix[order[1:]] != matrix[order[:-1]]).any(axis=1))
    position = np.empty(len(order), dtype=np.int64)
    position[order] = np.cumsum(is_first) - 1
    return order[is_first], position
