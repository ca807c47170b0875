"""The state of a cluster during a migration: which VMs run, what they hold, and which rules a move would break."""

from collections import Counter

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.core.problem import TOLERANCE
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM


class Occupancy:
    """The load and the group members on each VM. A snapshot has one request for each tenant, so indices agree."""

    def __init__(self, instance: Instance, vm_type: Ints, tenant_groups: list[list[int]]) -> None:
        self.size = instance.request_arrays.size
        self.type_capacity = instance.types.allocatable_capacity * (1 + TOLERANCE)
        self.free = self.type_capacity[vm_type]  # (vms, dimensions)
        self.tenant_groups = tenant_groups
        self.group_limits = instance.group_limits.tolist()
        self.member_counts: Counter[tuple[int, int]] = Counter()  # by VM and group

    def add_vm(self, vm_type: int) -> None:
        """Append an empty VM."""
        self.free = np.vstack([self.free, self.type_capacity[vm_type]])

    def add_tenants(self, tenants: Ints, vms: Ints) -> None:
        """Put each of `tenants` on its VM in `vms`."""
        np.subtract.at(self.free, vms, self.size[tenants])
        pairs = zip(tenants.tolist(), vms.tolist(), strict=True)
        self.member_counts.update((vm, group) for tenant, vm in pairs for group in self.tenant_groups[tenant])

    def change_count(self, tenant: int, vm: int, change: int) -> None:
        """Add `tenant` to `vm` if `change` is 1, and remove it if `change` is -1."""
        self.free[vm] -= change * self.size[tenant]
        for group in self.tenant_groups[tenant]:
            self.member_counts[vm, group] += change

    def has_room(self, tenant: int, vm: int) -> bool:
        """Return whether `vm` can also hold `tenant`. A dimension that the tenant does not use may be overloaded."""
        pairs = zip(self.size[tenant].tolist(), self.free[vm].tolist(), strict=True)
        if any(size > free and size > 0 for size, free in pairs):
            return False
        return all(self.member_counts[vm, group] < self.group_limits[group] for group in self.tenant_groups[tenant])

    def find_vm(self, tenant: int, is_allowed: Bools) -> int | None:
        """Return the first VM in the (vms,) mask with room for `tenant`, or None."""
        candidates = np.flatnonzero(is_allowed & (self.free >= self.size[tenant]).all(axis=1))
        return next((vm for vm in candidates.tolist() if self.has_room(tenant, vm)), None)


class ZoneCounts:
    """Each spread group's members in each zone, during the current wave and after it."""

    def __init__(self, instance: Instance, tenant_zone: Ints, skew_increment: int) -> None:
        self.tenant_group = instance.request_arrays.spread_group
        self.spread = instance.spread
        self.skew_increment = skew_increment
        self.after = np.zeros(self.spread.is_counted.shape, dtype=np.int64)  # (groups, zones)
        is_member = (self.tenant_group != NO_GROUP) & (tenant_zone != NO_VM)
        np.add.at(self.after, (self.tenant_group[is_member], tenant_zone[is_member]), 1)
        self.during: dict[int, Ints] = {}  # for the groups with a move in this wave, which counts in both zones

    def get_max_skew(self, group: int) -> int:
        """Return the limit on the skew of `group`."""
        return int(self.spread.max_skew[group]) + self.skew_increment

    def allows_moves(self, group: int, zone_pairs: list[tuple[int, int]]) -> bool:
        """Return whether moves between these zones keep the skew within `max_skew`, or at most as high as it is."""
        is_counted = self.spread.is_counted[group]
        max_skew = max(self.get_max_skew(group), compute_skew(self.after[group], is_counted))
        return all(compute_skew(counts, is_counted) <= max_skew for counts in self._count_after(group, zone_pairs))

    def record_move(self, group: int, source_zone: int, target_zone: int) -> None:
        """Count a move between two zones in the current wave. `source_zone` is NO_VM for a tenant without a VM."""
        self.during[group], self.after[group] = self._count_after(group, [(source_zone, target_zone)])

    def _count_after(self, group: int, zone_pairs: list[tuple[int, int]]) -> tuple[Ints, Ints]:
        during = self.during.get(group, self.after[group]).copy()
        after = self.after[group].copy()
        for source_zone, target_zone in zone_pairs:
            during[target_zone] += 1
            after[target_zone] += 1
            if source_zone != NO_VM:
                after[source_zone] -= 1
        return during, after


def compute_skew(counts: Ints, is_counted: Bools) -> int:
    """Return the range of the (zones,) `counts` over the counted zones."""
    counted: list[int] = counts[is_counted].tolist()
    return max(counted, default=0) - min(counted, default=0)
