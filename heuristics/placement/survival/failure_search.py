"""A min-conflicts search with constraint weights, which gives each request of a snapshot a VM and a backup.

The fleet is fixed. Eligibility, zones and group limits always hold, and capacities may be exceeded until the end.
Scenario 0 is the one without a failure, and scenario f + 1 is the failure of domain f.
"""

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.heuristics.placement.restriction.zone_assignment import ANY_ZONE, assign_zones
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM
from slaplan.problems.placement.survival.fleet import FixedFleet

WEIGHT_INCREMENT = 0.2
WEIGHT_DECAY = 0.9  # of the part above 1, in each period
DECAY_PERIOD = 200  # steps
TIE_NOISE = 1e-9  # in mean sizes
MOVE_PENALTY = 1e-7  # likewise; it only breaks ties between equal overloads


class FailureSearch:
    """An assignment to the fleet that has `counts` VMs of each type, in which initial VMs come before new ones."""

    def __init__(self, instance: Instance, counts: Ints, rng: np.random.Generator, budget: Budget) -> None:
        """Build a balanced assignment. Raises `HeuristicFailedError` if a request has no possible VM."""
        requests = instance.request_arrays
        self._instance = instance
        self._rng = rng
        fleet = FixedFleet.from_counts(instance, counts)
        self._fleet = fleet
        self._domain = fleet.domain
        self._is_failed = np.arange(self._domain.max() + 1)[:, None] == self._domain  # (domains, vms)
        scale = requests.size.mean(axis=0).clip(np.finfo(float).tiny)
        self._size = (requests.size / scale)[:, :, None, None]
        capacity = np.repeat(instance.after_failure.capacity_with_tolerance[None], len(self._is_failed) + 1, axis=0)
        capacity[0] = instance.capacity_with_tolerance
        capacity = np.minimum(capacity[:, fleet.vm_type], 2 * requests.size.sum(axis=0) + scale)
        self._capacity = np.ascontiguousarray((capacity / scale).transpose(2, 0, 1))
        self._excess = -self._capacity  # (dimensions, scenarios, vms) load less capacity
        self._weight = np.ones_like(self._excess)
        zone = assign_zones(instance, instance.fits & (counts > 0), rng, budget)[:, None]
        is_initial_vm = fleet.is_initial_vm
        can_host = instance.fits[:, fleet.vm_type] & ((zone == ANY_ZONE) | (zone == fleet.zone)) & fleet.is_reachable
        self._host_cost = np.where(can_host, np.float32(MOVE_PENALTY) * ~is_initial_vm, np.inf)  # (requests, vms)
        self._backup_cost = np.where(instance.after_failure.fits[:, fleet.vm_type], np.float32(0), np.inf)
        member, group = requests.list_memberships()
        offsets = np.cumsum(np.bincount(group, minlength=len(instance.group_limits)))
        self._group_members = np.split(member[np.argsort(group, kind="stable")], offsets)
        self._vm = np.full(len(requests), NO_VM)
        self._backup_vm = np.full(len(requests), NO_VM)
        self._assign_initially(is_initial_vm, budget)

    def run_steps(self, step_count: int, budget: Budget) -> bool:
        """Relocate up to `step_count` requests of overloaded VMs, and return whether no overload remains."""
        for step, (cell_draw, request_draw) in enumerate(self._rng.random((step_count, 2)).tolist(), start=1):
            cells = np.flatnonzero(self._excess > 0)
            if not len(cells) or budget.expired:
                break
            dimension, scenario, vm = np.unravel_index(cells[int(cell_draw * len(cells))], self._excess.shape)
            is_present = (self._backup_vm == vm) & (self._domain[self._vm] == scenario - 1)
            present = np.flatnonzero(is_present | (self._vm == vm))
            excess = self._excess[dimension, scenario, vm]
            self._relocate_request(present[int(request_draw * len(present))])
            if self._excess[dimension, scenario, vm] >= excess - TIE_NOISE:
                self._weight[dimension, scenario, vm] += WEIGHT_INCREMENT
            if step % DECAY_PERIOD == 0:
                self._weight = 1 + (self._weight - 1) * WEIGHT_DECAY
        return not (self._excess > 0).any()

    def compute_overload(self) -> float:
        """Return the total overload over all scenarios, in mean sizes."""
        return float(self._excess.clip(0).sum())

    def build_plan(self) -> Plan:
        """Return the tenants to their initial VMs where that adds no overload, and return the plan."""
        is_initial_vm = self._fleet.is_initial_vm
        has_moved = ~is_initial_vm[np.arange(len(self._vm)), self._vm]
        for request in np.flatnonzero(has_moved & is_initial_vm.any(axis=1)).tolist():
            self._relocate_request(request)
        return self._fleet.build_plan(self._vm, self._backup_vm)

    def _assign_initially(self, is_initial_vm: Bools, budget: Budget) -> None:
        """Assign all VMs and then all backups, most constrained and largest first, to equalise the utilisation."""
        instance = self._instance
        order = np.lexsort((-instance.normalized_size, ~is_initial_vm.any(axis=1), np.isfinite(self._host_cost).sum(1)))
        for request in order.tolist():
            budget.check()
            cost = self._host_cost[request] + self._compute_group_costs(request)[0]
            fits = (self._excess[:, 0] + self._size[request, :, 0] <= 0).all(axis=0)
            cost += np.where(is_initial_vm[request] & fits, 0.0, self._compute_imbalance(request, 0))
            self._vm[request] = self._select_vm(cost)
            self._excess[:, :, self._vm[request]] += self._size[request, :, 0]
        for request in order[instance.request_arrays.needs_backup[order]].tolist():
            budget.check()
            domain = self._domain[self._vm[request]]
            cost = self._backup_cost[request] + self._compute_group_costs(request)[1][domain]
            self._backup_vm[request] = self._select_vm(cost + self._compute_imbalance(request, domain + 1))
            self._excess[:, domain + 1, self._backup_vm[request]] += self._size[request, :, 0, 0]

    def _compute_imbalance(self, request: int, scenario: int) -> Floats:
        """Return, for each VM, the increase in its squared load divided by its capacity."""
        size = self._size[request, :, 0]
        capacity = self._capacity[:, scenario]
        return (size * (2 * (self._excess[:, scenario] + capacity) + size) / capacity.clip(TIE_NOISE)).sum(axis=0)

    def _select_vm(self, cost: Floats) -> int:
        vm = int((cost + TIE_NOISE * self._rng.random(len(cost))).argmin())
        if np.isinf(cost[vm]):
            raise HeuristicFailedError("the fleet has too few eligible VMs")
        return vm

    def _compute_group_costs(self, request: int) -> tuple[Floats, Floats]:
        """Return infinity where a group limit or the failure forbids a VM, (vms,), or a backup, (domains, vms)."""
        is_full = np.zeros(self._is_failed.shape, dtype=bool)
        for group in self._instance.request_arrays.groups[request].tolist():
            if group == NO_GROUP:
                continue
            members = self._group_members[group]
            members = members[(members != request) & (self._vm[members] != NO_VM)]
            vm = self._vm[members]
            backup_vm = self._backup_vm[members]
            cells = (self._domain[vm] * is_full.shape[1] + backup_vm)[backup_vm != NO_VM]
            counts = np.bincount(cells, minlength=is_full.size).reshape(is_full.shape)
            is_full |= counts + np.bincount(vm, minlength=is_full.shape[1]) >= self._instance.group_limits[group]
        return np.where(is_full.any(axis=0), np.inf, 0.0), np.where(is_full | self._is_failed, np.inf, 0.0)

    def _relocate_request(self, request: int) -> None:
        """Give `request` the pair of VM and backup that adds the least weighted overload."""
        size = self._size[request]
        self._add_load(request, -size)
        increase = (np.minimum(np.maximum(self._excess + size, 0), size) * self._weight).sum(axis=0)
        host_cost, backup_cost = self._compute_group_costs(request)
        host_cost += self._host_cost[request] + increase.sum(axis=0)
        if self._backup_vm[request] == NO_VM:
            self._vm[request] = self._select_vm(host_cost)
        else:
            backup_cost += self._backup_cost[request] + increase[1:]
            self._vm[request] = self._select_vm(host_cost + backup_cost.min(axis=1)[self._domain])
            self._backup_vm[request] = self._select_vm(backup_cost[self._domain[self._vm[request]]])
        self._add_load(request, size)

    def _add_load(self, request: int, size: Floats) -> None:
        vm = self._vm[request]
        self._excess[:, :, vm] += size[:, 0]
        if self._backup_vm[request] != NO_VM:
            self._excess[:, self._domain[vm] + 1, self._backup_vm[request]] += size[:, 0, 0]
