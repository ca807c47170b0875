"""A lifetime-aware online policy: it co-locates tenants whose contracts end together, and estimates future load."""

import math
import operator
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np

from slaplan.core.arrays import safe_divide
from slaplan.heuristics.placement.online.fleet import Fleet
from slaplan.heuristics.placement.online.request import Request, Size
from slaplan.problems.placement.primitives import SECONDS_PER_HOUR
from slaplan.problems.placement.settings import GRACE_SECONDS, Kind

MAX_CANDIDATES = 64  # the VMs of each type that are scored, in best-fit order
END_GAP_WEIGHT = 0.7  # of the time by which a VM outlasts the request
FREE_CAPACITY_WEIGHT = 0.1  # of the capacity that stays free beside the request
LOOKAHEAD_FRACTION = 0.1  # of a contract; the arrivals within it are expected to share a new VM
MAX_LOAD_EXTRAPOLATION = 20  # the expected load, in multiples of the load that has arrived so far
MOVABLE_RESERVATION = 0.8  # the fraction of the announced growth that is reserved; few tenants grow at once
IMMOVABLE_RESERVATION = 1.5  # the same for a tenant that can never move
RESIZED_RESERVATION_FACTOR = 0.3  # reduces the reservation after a tenant's first request
ACTIVATION_HISTORY_LENGTH = 5
RENT_HISTORY_LENGTH = 30
MOVE_TIE_BREAKER = 1e-12  # so that a move must save something
MIN_CAPACITY = 1e-300  # a divisor in place of a capacity of zero


class _TypeCosts:
    """The types' costs and the penalties as Python scalars, which are faster than NumPy's in the event loop."""

    def __init__(self, fleet: Fleet) -> None:
        types = fleet.type_arrays
        self.price_per_tick: list[float] = (types.price * fleet.seconds_per_tick / SECONDS_PER_HOUR).tolist()
        self.launch_cost: list[float] = (types.setup_cost + types.peak_fee).tolist()
        self.boot_seconds: list[float] = types.boot_seconds.tolist()
        self._fixed_penalty = fleet.start_costs.fixed_penalty
        self._limit_seconds: list[float] = fleet.start_costs.limits.tolist()
        self._penalty_per_second: list[float] = fleet.start_costs.rates.tolist()
        weights = safe_divide(1.0, types.usable_capacity.max(axis=0))
        # It maps a size to the sum of its fractions of the largest capacities.
        self.normalize_size: Callable[[Size], float] = lambda size: float(np.dot(weights, size))
        if len(weights) == 1:
            self.normalize_size = partial(operator.mul, float(weights[0]))
        self.normalized_capacity = [max(self.normalize_size(capacity), MIN_CAPACITY) for capacity in fleet.capacity]

    def compute_penalty(self, kind: int, response_seconds: float) -> float:
        delay = response_seconds - self._limit_seconds[kind]
        return self._fixed_penalty + self._penalty_per_second[kind] * delay if delay > GRACE_SECONDS else 0.0


class LifetimeAwarePolicy:
    """One object serves one simulation. With `protect`, it reserves capacity for the growth that tenants announce."""

    _costs: _TypeCosts  # from the fleet of the first request

    def __init__(self, protect: bool) -> None:
        self.protect = protect
        self._start_time = math.nan
        self._latest_end: dict[int, float] = {}  # by VM: the latest end of its tenants' contracts
        self._rented_size: dict[int, Size] = {}  # the total size of the rents, by the binary exponent of the duration
        self._activation_times: deque[float] = deque(maxlen=ACTIVATION_HISTORY_LENGTH)  # when idle VMs got a tenant
        self._recent_rents: deque[tuple[float, float, Request]] = deque(maxlen=RENT_HISTORY_LENGTH)  # size and time
        self._unused_spares: list[int] = []  # prelaunched VMs that have had no tenant yet

    def __call__(self, request: Request, fleet: Fleet) -> int | None:
        """Select a running VM for `request`, or launch one if that is cheaper."""
        if math.isnan(self._start_time):
            self._start_time = fleet.now
            self._costs = _TypeCosts(fleet)
            for initial_vm in range(len(fleet.type_of)):
                self._update_latest_end(initial_vm, fleet)
        previous_vm = request.vm
        if previous_vm is not None:
            self._update_latest_end(previous_vm, fleet)
            must_stay = not fleet.may_move(request)
            prefers_to_stay = must_stay or self.protect or request.kind == Kind.MOVE
            if prefers_to_stay and fleet.fits(previous_vm, request, ignore_reservations=True):
                return self._record_placement(request, fleet, previous_vm)
            if must_stay:
                return None
        vm, cost = self._find_best_running_vm(request, fleet)
        if vm is None or cost > 0:
            options = self._rank_launch_options(request, fleet, request.end - fleet.now)
            if vm is None or options[0][0] < cost:
                for _, vm_type in options:
                    if (new_vm := fleet.launch(vm_type)) is not None:
                        return self._record_placement(request, fleet, new_vm)
        return None if vm is None else self._record_placement(request, fleet, vm)

    def emptied(self, vm: int, fleet: Fleet) -> None:
        """Keep `vm` alive if idling until its expected reuse costs less than a new launch."""
        now = fleet.now
        self._latest_end[vm] = now
        activations = self._activation_times
        if len(activations) < 2 or not fleet.lifetime.allows_idle:
            return
        costs = self._costs
        vm_type = fleet.type_of[vm]
        activation_interval = max((now - activations[0]) / len(activations), now - activations[-1])
        idle_timeout = 2 * len(fleet.idle()) * activation_interval
        relaunch_cost = costs.launch_cost[vm_type]
        if not fleet.lifetime.allows_prelaunch:
            relaunch_cost += costs.compute_penalty(Kind.RENT, costs.boot_seconds[vm_type])
        if idle_timeout * costs.price_per_tick[vm_type] < relaunch_cost:
            fleet.keep_alive(vm, now + idle_timeout)

    def _update_latest_end(self, vm: int, fleet: Fleet) -> None:
        self._latest_end[vm] = max((tenant.end for tenant in fleet.tenants_on(vm)), default=fleet.now)

    def _compute_reservation(self, request: Request) -> Size:
        if not request.movable:
            return IMMOVABLE_RESERVATION * request.announced
        if not self.protect:
            return 0.0
        factor = 1.0 if request.kind == Kind.RENT else RESIZED_RESERVATION_FACTOR
        return MOVABLE_RESERVATION * factor * request.announced

    def _find_best_running_vm(self, request: Request, fleet: Fleet) -> tuple[int | None, float]:
        """Return the running VM with the best score, and the cost that selecting it adds."""
        costs = self._costs
        previous_vm = request.vm
        transfer_seconds = 0.0
        move_cost = 0.0
        if previous_vm is None:
            for spare in self._unused_spares:  # A plan can contain only VMs that get a tenant.
                if not fleet.wait_seconds(spare) and fleet.fits(spare, request):
                    return spare, 0.0
        else:
            transfer_seconds = request.transfer_seconds
            move_penalty = costs.compute_penalty(request.kind, transfer_seconds)
            move_cost = fleet.start_costs.move_fee + move_penalty + MOVE_TIE_BREAKER
        end = request.end
        now = fleet.now
        latest_end = self._latest_end
        free = fleet.free
        normalize_size = costs.normalize_size
        size = normalize_size(request.size)
        reservation = self._compute_reservation(request)
        best_vm = None
        best_score = math.inf
        best_cost = math.inf
        for vm_type in request.types:
            price = costs.price_per_tick[vm_type]
            # The price of one unit of capacity for one tick. For a free type it is derived from the launch cost.
            unit_price = (price or costs.launch_cost[vm_type] / (end - now) / 10) / costs.normalized_capacity[vm_type]
            end_gap_price = END_GAP_WEIGHT * unit_price * size
            free_capacity_price = FREE_CAPACITY_WEIGHT * unit_price * (end - now)
            candidates = list(islice(fleet.fitting(request, vm_type, reservation), MAX_CANDIDATES))
            if previous_vm is not None and fleet.type_of[previous_vm] == vm_type and fleet.fits(previous_vm, request):
                candidates.append(previous_vm)
            for vm in candidates:
                vm_end = latest_end[vm]
                cost = 0.0 if vm == previous_vm else move_cost
                if end > vm_end:
                    cost += (end - (vm_end if vm_end > now else now)) * price
                    score = cost
                else:
                    score = cost + (vm_end - end) * end_gap_price
                if score >= best_score:
                    continue
                score += (normalize_size(free[vm]) - size) * free_capacity_price
                if score >= best_score:
                    continue
                if wait_seconds := fleet.wait_seconds(vm):
                    base_seconds = 0.0 if vm == previous_vm else transfer_seconds
                    wait_penalty = costs.compute_penalty(request.kind, wait_seconds + base_seconds)
                    wait_penalty -= costs.compute_penalty(request.kind, base_seconds)
                    cost += wait_penalty
                    score += wait_penalty
                if score < best_score:
                    best_vm = vm
                    best_score = score
                    best_cost = cost
        return best_vm, best_cost

    def _rank_launch_options(self, request: Request, fleet: Fleet, duration: float) -> list[tuple[float, int]]:
        """Return the cost to the request of a new VM and its type, in order of the cost for the expected load."""
        costs = self._costs
        exponent = math.frexp(duration)[1]
        elapsed = fleet.now - self._start_time
        similar_load = sum(size for other, size in self._rented_size.items() if other >= exponent - 1)
        extrapolation = min(LOOKAHEAD_FRACTION * duration / elapsed, MAX_LOAD_EXTRAPOLATION) if elapsed else 1
        expected_load = request.size + similar_load * extrapolation
        transfer_seconds = 0.0 if request.vm is None else request.transfer_seconds
        move_fee = 0.0 if request.vm is None else fleet.start_costs.move_fee
        options = []
        for vm_type in request.types:
            load_ratio = expected_load / (fleet.capacity[vm_type] + MIN_CAPACITY)
            vm_count = load_ratio if isinstance(load_ratio, float) else float(np.max(load_ratio))
            response_seconds = costs.boot_seconds[vm_type] + transfer_seconds
            cost = costs.launch_cost[vm_type] + costs.price_per_tick[vm_type] * duration
            cost += costs.compute_penalty(request.kind, response_seconds)
            # Even a VM that was launched at the first instant would incur this penalty.
            min_penalty = costs.compute_penalty(request.kind, response_seconds - elapsed * fleet.seconds_per_tick)
            options.append(((cost - min_penalty) * max(vm_count, 1), cost + move_fee, vm_type))
        return [(cost, vm_type) for _, cost, vm_type in sorted(options)]

    def _record_placement(self, request: Request, fleet: Fleet, vm: int) -> int:
        """Update the statistics, reserve capacity, launch spares, and return `vm`."""
        if vm != request.vm and not fleet.tenants_on(vm):
            self._activation_times.append(fleet.now)
            self._unused_spares = [spare for spare in self._unused_spares if spare != vm]
        self._latest_end[vm] = max(self._latest_end.get(vm, fleet.now), request.end)
        if request.announced_growth and (self.protect or not request.movable):
            fleet.reserve(request, vm, self._compute_reservation(request))
        if request.kind == Kind.RENT:
            exponent = math.frexp(request.end - fleet.now)[1]
            self._rented_size[exponent] = self._rented_size.get(exponent, 0.0) + request.size
            if fleet.lifetime.allows_prelaunch:
                self._launch_spares(request, fleet, vm)
        return vm

    def _launch_spares(self, request: Request, fleet: Fleet, selected_vm: int) -> None:
        """Keep a warm pool for the largest recent request, and for the arrivals that are expected during a boot."""
        costs = self._costs
        self._recent_rents.append((costs.normalize_size(request.size), fleet.now, request))
        _, arrival_time, largest = max(self._recent_rents, key=lambda rent: rent[0])
        vm_type = self._rank_launch_options(largest, fleet, largest.end - arrival_time)[0][1]
        boot_seconds = costs.boot_seconds[vm_type]
        if not costs.compute_penalty(Kind.RENT, boot_seconds):
            return
        history_seconds = (fleet.now - self._recent_rents[0][1]) * fleet.seconds_per_tick
        recent_vms = sum(rent[0] for rent in self._recent_rents) / costs.normalized_capacity[vm_type]
        expected_vms = recent_vms * min(boot_seconds / history_seconds, 10) if history_seconds else 0.0
        target_count = 1 + int(2 * expected_vms + 4 * math.sqrt(expected_vms))  # square-root safety staffing
        margin = self._compute_reservation(largest) + 0.2 * largest.size
        margin = np.minimum(margin, fleet.capacity[vm_type] - largest.size)
        other_vms = (vm for vm in fleet.fitting(largest, vm_type, margin) if vm != selected_vm)
        available_count = len(list(islice(other_vms, target_count)))
        combined_size = request.allocated_size + largest.size + margin
        if fleet.type_of[selected_vm] == vm_type and fleet.has_capacity(selected_vm, combined_size):
            available_count += 1
        for _ in range(target_count - available_count):
            spare = fleet.launch(vm_type)
            if spare is not None and spare != selected_vm and spare not in self._unused_spares:
                fleet.keep_alive(spare, math.inf)
                self._unused_spares.append(spare)
                self._latest_end[spare] = fleet.now
