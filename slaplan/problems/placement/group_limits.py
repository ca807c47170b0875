"""The kernels of the group limit primitive, which allows at most k members of a group on one VM at a time.

The functions are the batched kernel, which also supplies the models' rows. `GroupCounter` is the incremental kernel.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Set

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_GROUP


def list_memberships(instance: Instance, request_indices: Ints) -> tuple[Ints, Ints]:
    """Return the position in `request_indices` and the group of each membership, in order of position."""
    groups = instance.request_arrays.groups[request_indices]
    position, column = np.nonzero(groups != NO_GROUP)
    return position, groups[position, column]


def list_groups_by_request(instance: Instance, request_indices: Ints) -> list[tuple[int, ...]]:
    """Return the groups of each request as a tuple."""
    groups: list[tuple[int, ...]] = [()] * len(request_indices)
    positions, group_indices = list_memberships(instance, request_indices)
    for position, group in zip(positions.tolist(), group_indices.tolist(), strict=True):
        groups[position] += (group,)
    return groups


def find_binding_groups(instance: Instance, request_indices: Ints) -> Ints:
    """Return the groups that have more members among `request_indices` than their limit."""
    groups, member_count = np.unique(list_memberships(instance, request_indices)[1], return_counts=True)
    return groups[member_count > instance.group_limits[groups]]


def build_membership_matrix(instance: Instance, request_indices: Ints, groups: Ints) -> Bools:
    """Return whether each request is a member of each of `groups`, as (requests, groups)."""
    return np.asarray((instance.request_arrays.groups[request_indices, :, None] == groups).any(axis=1))


def index_vm_groups(instance: Instance, request_indices: Ints, vm: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Enumerate the (VM, group) pairs that occur if each request is on its `vm`. Each pair is one constraint.

    Returns each membership's position in `request_indices` and its pair, and then each pair's VM and group.
    """
    position, group = list_memberships(instance, request_indices)
    group_count = max(len(instance.group_limits), 1)
    keys, pair = np.unique(vm[position] * group_count + group, return_inverse=True)
    return position, pair, keys // group_count, keys % group_count


def find_vms_over_limit(instance: Instance, request_indices: Ints, vm: Ints) -> Ints:
    """Return the VMs that exceed a group limit if the requests are on their `vm` at the same time."""
    _, pair, pair_vm, pair_group = index_vm_groups(instance, request_indices, vm)
    return pair_vm[np.bincount(pair) > instance.group_limits[pair_group]]


class GroupCounter:
    """The number of members of each group on each VM at one instant."""

    def __init__(self, instance: Instance) -> None:
        self._limits: list[int] = instance.group_limits.tolist()
        self._counts: dict[tuple[int, int], int] = {}  # by group and VM
        self._full_vms: defaultdict[int, set[int]] = defaultdict(set)  # by group

    def add_member(self, groups: Iterable[int], vm: int) -> None:
        """Count one more member of `groups` on `vm`."""
        for group in groups:
            count = self._counts.get((group, vm), 0) + 1
            self._counts[group, vm] = count
            if count >= self._limits[group]:
                self._full_vms[group].add(vm)

    def remove_member(self, groups: Iterable[int], vm: int) -> None:
        """Count one member of `groups` fewer on `vm`."""
        for group in groups:
            count = self._counts.pop((group, vm)) - 1
            if count:
                self._counts[group, vm] = count
            if count < self._limits[group]:
                self._full_vms[group].discard(vm)

    def get_full_vms(self, groups: tuple[int, ...]) -> Set[int]:
        """Return the VMs on which one of `groups` has reached its limit. The caller must not modify the set."""
        if len(groups) == 1:
            return self._full_vms[groups[0]]
        return set[int]().union(*(self._full_vms[group] for group in groups))

    def can_add(self, groups: Iterable[int], vm: int) -> bool:
        """Return whether `vm` can take one more member of `groups`."""
        return not any(vm in self._full_vms[group] for group in groups)

    def can_exchange(self, vm: int, added: Iterable[int], removed: Iterable[int]) -> bool:
        """Return whether the limits hold on `vm` after adding and removing memberships, given by their groups."""
        change = Counter(added)
        change.subtract(removed)
        return all(self._counts.get((group, vm), 0) + delta <= self._limits[group] for group, delta in change.items())
