"""The policies of Wu, Garg, Versteeg and Buyya (2014, section 3), and the baseline of one VM for each tenant."""

from array import array
from collections.abc import Iterable
from itertools import repeat
from typing import Literal, TypeAlias

import numpy as np

from slaplan.heuristics.placement.online.fleet import Fleet
from slaplan.heuristics.placement.online.request import Request, Size
from slaplan.problems.placement.primitives import MoveTiming
from slaplan.problems.placement.settings import Kind

ReservationMode: TypeAlias = Literal["spare", "full"]

HISTORY_FIELD_COUNT = 4
NO_HISTORY = -1.0


def place_dedicated(request: Request, fleet: Fleet) -> int | None:
    """Give each tenant its own VM, of the cheapest feasible type."""
    vm = request.vm
    if vm is not None:
        must_stay = not fleet.may_move(request)
        if fleet.fits(vm, request) and (must_stay or not fleet.tenants_on(vm)):
            return vm
        if must_stay:
            return None
    return _launch_first_available(fleet, sorted(request.types, key=fleet.type_arrays.price.item))


def place_best_fit(request: Request, fleet: Fleet, extra: Size | None = None) -> int | None:
    """Section 3.1: select the best-fitting running VM of the smallest type that has one, or launch the smallest.

    The paper's rule of one edition on a VM needs a `SingleEditionFleet`. A tenant that is placed anew needs the
    capacity `extra` in addition to its size.
    """
    vm = request.vm
    if vm is not None:
        if not fleet.may_move(request):
            return vm if fleet.fits(vm, request) else None
        if request.kind != Kind.UPGRADE and fleet.fits(vm, request):
            return vm
    if (best_vm := _find_best_fit(request, fleet, extra=extra)) is not None:
        return best_vm
    if extra is None:
        return _launch_first_available(fleet, request.types)
    return _launch_first_available(fleet, (*_list_types_with_capacity(request, fleet, extra), *request.types))


def _list_types_with_capacity(request: Request, fleet: Fleet, extra: Size) -> list[int]:
    return [vm_type for vm_type in request.types if np.all(request.size + extra <= fleet.capacity[vm_type])]


def _find_best_fit(
    request: Request, fleet: Fleet, excluded_vm: int | None = None, extra: Size | None = None
) -> int | None:
    for vm_type in request.types:
        for vm in fleet.fitting(request, vm_type, 0.0 if extra is None else extra):
            if vm != excluded_vm:
                return vm
    return None


def _launch_first_available(fleet: Fleet, types: Iterable[int]) -> int | None:
    """Launch a VM of the first of `types` whose count limit allows it."""
    for vm_type in types:
        if (vm := fleet.launch(vm_type)) is not None:
            return vm
    return None


class ReservePolicy:
    """Section 3.2.1: best fit that reserves capacity for the growth that a tenant announces.

    It reserves `share` times the announced growth. If `share` is None, it reserves the tenant's credit level times the
    announced growth, provided that this level is at least `threshold` (eq. 20).

    With `reservation` "spare", it selects the VM by the request's size alone and then reserves what that VM has free,
    in the order of the pseudo-code (lines 8 to 11). With "full", a tenant that is placed anew gets a VM with capacity
    for the whole reservation, if any type has that capacity.
    """

    def __init__(
        self, share: float | None = None, threshold: float = 1.0, reservation: ReservationMode = "spare"
    ) -> None:
        self.share = share
        self.threshold = threshold
        self.reservation = reservation
        # Four fields for each tenant: the sum and the count of its growth ratios, its last size and announced growth.
        self._history = array("d")

    def __call__(self, request: Request, fleet: Fleet) -> int | None:
        """Select a VM for `request`, and reserve capacity on it."""
        factor = self._update_credit_level(request) if self.share is None else self.share
        if not (factor and request.announced_growth):
            return self.select_vm(request, fleet)
        extra = factor * request.announced
        is_required = self.reservation == "full" and _list_types_with_capacity(request, fleet, extra)
        vm = self.select_vm(request, fleet, extra if is_required else None)
        if vm is not None:
            fleet.reserve(request, vm, extra)
        return vm

    def select_vm(self, request: Request, fleet: Fleet, extra: Size | None = None) -> int | None:
        """Return the VM for `request` and the capacity `extra`, or None if there is none."""
        return place_best_fit(request, fleet, extra)

    def _update_credit_level(self, request: Request) -> float:
        """Record the request, and return the credit level (eq. 1), or 0 below the threshold.

        The level is the company size times the mean of the tenant's ratios of actual to announced growth (eq. 2).
        """
        history = self._history
        offset = HISTORY_FIELD_COUNT * request.tenant
        if offset >= len(history):
            history.extend(repeat(NO_HISTORY, offset + HISTORY_FIELD_COUNT))
        ratio_sum, ratio_count, last_size, last_announced_growth = history[offset : offset + HISTORY_FIELD_COUNT]
        size = request.primary_size
        if ratio_count == NO_HISTORY:
            ratio_sum = request.credit_factor
            ratio_count = 1.0 if request.credit_factor > 0 else 0.0
        elif last_announced_growth:
            growth = 0.0 if request.kind == Kind.RENT else max(size - last_size, 0.0)
            ratio_sum += growth / last_announced_growth
            ratio_count += 1
        history[offset] = ratio_sum
        history[offset + 1] = ratio_count
        history[offset + 2] = size
        history[offset + 3] = request.announced_growth
        level = request.company_size * ratio_sum / max(ratio_count, 1)
        return level if level >= self.threshold else 0.0


class ReschedulePolicy(ReservePolicy):
    """Section 3.2.2: also prefers to launch full-package types, and displaces tenants whose moves cost less."""

    def __init__(
        self, share: float | None = None, threshold: float = 1.0, reservation: ReservationMode = "spare"
    ) -> None:
        super().__init__(share, threshold, reservation)
        self._launch_orders: dict[tuple[int, ...], list[int]] = {}  # by the tuple of feasible types

    def select_vm(self, request: Request, fleet: Fleet, extra: Size | None = None) -> int | None:
        """Return the VM for `request` and the capacity `extra`, or None. It may displace other tenants."""
        vm = request.vm
        if vm is not None and fleet.fits(vm, request):
            return vm
        may_leave = vm is None or fleet.may_move(request)
        target = _find_best_fit(request, fleet, extra=extra) if may_leave else None
        if vm is not None and fleet.move_timing is MoveTiming.ANY_INSTANT and request.kind != Kind.MOVE:
            move_cost = np.inf
            if may_leave:
                move_cost = self._compute_move_cost(request, fleet, request.kind, request.transfer_seconds, target)
            if move_cost > 0 and self._try_displace_tenants(request, fleet, vm, move_cost):
                return vm
        if target is None and may_leave:
            return _launch_first_available(fleet, self._get_launch_order(request, fleet))
        return target

    def _get_launch_order(self, request: Request, fleet: Fleet) -> list[int]:
        """Return the feasible types with the full-package ones first, each in descending order of size."""
        if request.types not in self._launch_orders:
            self._launch_orders[request.types] = sorted(request.types, key=fleet.types.full_package.item)[::-1]
        return self._launch_orders[request.types]

    def _compute_move_cost(
        self, tenant: Request, fleet: Fleet, kind: int, transfer_seconds: float, target: int | None
    ) -> float:
        """Return the penalty and the fee of a move to `target`, or to a new VM if that is None."""
        boot_seconds = fleet.type_arrays.boot_seconds[self._get_launch_order(tenant, fleet)[0]]
        wait_seconds = boot_seconds if target is None else fleet.wait_seconds(target)
        penalty, _ = fleet.start_costs.compute_penalty(kind, wait_seconds + transfer_seconds)
        return float(penalty) + fleet.start_costs.move_fee

    def _try_displace_tenants(self, request: Request, fleet: Fleet, vm: int, cost_limit: float) -> bool:
        """Free capacity for `request` on `vm` by the cheapest moves, if they cost less than `cost_limit` in total."""
        if fleet.type_of[vm] not in request.types or not fleet.group_counter.can_add(request.groups, vm):
            return False
        move_costs = {
            tenant: self._compute_move_cost(
                tenant, fleet, Kind.MOVE, tenant.displacement_transfer_seconds, _find_best_fit(tenant, fleet, vm)
            )
            for tenant in fleet.tenants_on(vm)
            if tenant.movable
        }
        displaced: list[Request] = []
        required_size = request.size
        total_cost = 0.0
        for tenant in sorted(move_costs, key=lambda tenant: (move_costs[tenant], -np.sum(tenant.allocated_size))):
            total_cost += move_costs[tenant]
            if total_cost >= cost_limit or not fleet.may_move(tenant, len(displaced)):
                return False
            displaced.append(tenant)
            required_size = required_size - tenant.allocated_size
            if fleet.has_capacity(vm, required_size):
                break
        else:
            return False
        for tenant in displaced:
            target = _find_best_fit(tenant, fleet, vm)
            if target is None:
                target = _launch_first_available(fleet, self._get_launch_order(tenant, fleet))
            if target is None:
                return False
            fleet.displace(tenant, target)
        return True
