"""First-fit decreasing for a snapshot, with the deferred choice of type that Karpenter's scheduler makes.

A new VM keeps the set of offerings that can host all of its tenants, and is launched as the cheapest of them.
A set of offerings is an integer bit mask in ascending order of cost, so its lowest bit is its cheapest offering.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate
from operator import add, or_

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, NO_VM
from slaplan.problems.placement.segments import Segments

LEADING_RESOURCES = ("cpu", "memory")  # the first sort keys; the other resources follow in the scenario's order
ANY_ZONE = -1
EXCLUDED_PRIORITY = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class PackingSetup:
    """What one packing may use."""

    is_offered: Bools  # (types,) for new VMs
    is_vm_available: Bools  # (initial VMs,)
    keeps_tenants: bool  # whether movable tenants stay on their VMs where they fit, as immovable ones always do
    separates_markets: bool  # whether a new VM's first tenant fixes its market, as a tainted node pool does


def sort_requests(instance: Instance) -> Ints:
    """Return the request indices by descending CPU, memory and other resources, and then in ascending order."""
    names = [name.lower() for name in instance.resources]
    leading = [names.index(name) for name in LEADING_RESOURCES if name in names]
    dimensions = leading + [dimension for dimension in range(len(names)) if dimension not in leading]
    return np.lexsort(-instance.request_arrays.size.T[dimensions[::-1]])


def pack_first_fit_decreasing(instance: Instance, setup: PackingSetup, budget: Budget) -> Plan:
    """Return a plan that the caller must evaluate, or raise `HeuristicFailedError` if a request fits nowhere."""
    fleet = _Fleet(instance, setup)
    initial_vm = instance.request_arrays.initial_vm_index
    order = sort_requests(instance)
    running = order[initial_vm[order] != NO_VM]
    is_movable = instance.is_movable[running]
    for request in np.append(running[~is_movable], running[is_movable & setup.keeps_tenants]).tolist():
        if setup.is_vm_available[initial_vm[request]]:
            fleet.try_assign(request, int(initial_vm[request]), zones=None)
    for request in order[fleet.assignment[order] == NO_VM].tolist():
        budget.check()
        fleet.place_request(request)
    vm_type = np.array([fleet.offerings.get_cheapest(options) for options in fleet.options])
    return Plan.from_segments(instance, Segments.from_requests(instance.request_arrays), fleet.assignment, vm_type)


class _OfferingSets:
    """The bit masks of the offerings by eligibility class, zone, base type and capacity."""

    def __init__(self, instance: Instance) -> None:
        types = instance.types
        self._order = np.argsort(instance.initial_vm_full_period_cost + types.setup_cost, kind="stable")
        self.bits = [1 << rank for rank in np.argsort(self._order).tolist()]
        self.by_class = [self.encode_mask(column) for column in types.is_eligible.T]
        self.by_zone = [self.encode_mask(types.zone == zone) for zone in range(instance.spread.zone_count)]
        self.by_base_type = {base: self.encode_mask(types.base_type == base) for base in set(types.base_type.tolist())}
        self._capacities: list[list[int]] = []  # ascending in each dimension
        self._suffix_masks: list[list[int]] = []  # the offerings from each index of `_capacities` on
        for capacity in instance.integer_sizes.capacity.T:
            descending = np.argsort(-capacity).tolist()
            self._capacities.append(sorted(capacity.tolist()))
            self._suffix_masks.append([*accumulate((self.bits[index] for index in descending), or_, initial=0)][::-1])

    def encode_mask(self, is_member: Bools) -> int:
        return int.from_bytes(np.packbits(is_member[self._order], bitorder="little").tobytes(), "little")

    def get_cheapest(self, options: int) -> int:
        return int(self._order[(options & -options).bit_length() - 1])

    def filter_by_load(self, options: int, load: list[int]) -> int:
        for amount, capacities, masks in zip(load, self._capacities, self._suffix_masks, strict=True):
            options &= masks[bisect_left(capacities, amount)]
        return options

    def compute_max_capacity(self, options: int) -> list[int]:
        """Return the largest capacity in each dimension among the non-empty `options`."""
        return [
            capacities[bisect_left(masks, True, key=lambda mask: not mask & options) - 1]
            for capacities, masks in zip(self._capacities, self._suffix_masks, strict=True)
        ]


class _Fleet:
    """The initial VMs followed by the new ones. A VM with a tenant counts against its cheapest offering's quota."""

    def __init__(self, instance: Instance, setup: PackingSetup) -> None:
        requests = instance.request_arrays
        initial_types = instance.initial_fleet.type
        self.instance = instance
        self.offerings = _OfferingSets(instance)
        self.assignment = np.full(len(requests), NO_VM)
        self.options = [self.offerings.bits[vm_type] for vm_type in initial_types]
        self._offered = self.offerings.encode_mask(setup.is_offered)
        self._separate_spot = self.offerings.encode_mask(instance.types.is_spot & setup.separates_markets)
        self._sizes = instance.integer_sizes.size.tolist()
        self._groups = [[group for group in row if group != NO_GROUP] for row in requests.groups.tolist()]
        self._loads = [[0] * len(instance.resources) for _ in initial_types]
        self._member_counts: Counter[tuple[int, int]] = Counter()  # by group and VM
        self._saturated_vms: defaultdict[int, list[int]] = defaultdict(list)  # by group
        self._zone_counts = np.zeros(instance.spread.is_counted.shape, dtype=np.int64)
        self._reserved_offering: dict[int, int] = {}  # by VM
        self._base_type_counts: Counter[int] = Counter()
        self._exhausted = self.offerings.encode_mask(instance.types.max_count < 1)
        # These arrays filter the VMs in bulk. They admit every VM that `try_assign` would accept.
        self._max_vm_count = len(initial_types) + len(requests)
        self._max_free = np.zeros((len(instance.resources), self._max_vm_count), dtype=np.int64)
        self._max_free[:, : len(initial_types)] = instance.integer_sizes.capacity[initial_types].T
        self._max_free[:, np.flatnonzero(~setup.is_vm_available)] = -1
        self._zone = np.append(instance.types.zone[initial_types], np.full(len(requests), ANY_ZONE))
        self._is_compatible: defaultdict[int, Bools] = defaultdict(lambda: np.ones(self._max_vm_count, dtype=bool))
        self._priority = np.arange(self._max_vm_count)  # the initial VMs in order, then the new ones by tenant count

    def place_request(self, request: int) -> None:
        """Assign `request` to the first VM that accepts it, or else to a new one."""
        vm_count = len(self.options)
        zones = self._list_allowed_zones(request)
        eligibility_class = int(self.instance.request_arrays.eligibility_class[request])
        is_candidate = self._is_compatible[eligibility_class][:vm_count].copy()
        for amount, max_free in zip(self._sizes[request], self._max_free, strict=True):
            is_candidate &= max_free[:vm_count] >= amount
        for group in self._groups[request]:
            is_candidate[self._saturated_vms[group]] = False
        if zones is not None:
            is_allowed = np.zeros(self.instance.spread.zone_count + 1, dtype=bool)
            is_allowed[[*zones, ANY_ZONE]] = True
            is_candidate &= is_allowed[self._zone[:vm_count]]
        candidates = np.flatnonzero(is_candidate)
        priority = self._priority[candidates]
        for _ in range(len(candidates)):
            index = priority.argmin()
            vm = int(candidates[index])
            if self.try_assign(request, vm, zones):
                return
            priority[index] = EXCLUDED_PRIORITY
            if not self.options[vm] & self.offerings.by_class[eligibility_class]:
                self._is_compatible[eligibility_class][vm] = False
        self.options.append(self._offered)
        self._loads.append([0] * len(self.instance.resources))
        if not self.try_assign(request, vm_count, zones):
            tenant = self.instance.tenants[self.instance.request_arrays.tenant[request]]
            raise HeuristicFailedError(f"no type within the quotas and max_types can host {tenant!r}")

    def try_assign(self, request: int, vm: int, zones: list[int] | None) -> bool:
        """Assign `request` to `vm` if an offering remains, in the first possible of `zones`. Return whether it did."""
        instance = self.instance
        offerings = self.offerings
        load = list(map(add, self._loads[vm], self._sizes[request]))
        eligible = offerings.by_class[instance.request_arrays.eligibility_class[request]]
        options = offerings.filter_by_load(self.options[vm] & eligible, load)
        available = ~self._exhausted
        if vm in self._reserved_offering:
            available |= offerings.by_base_type[instance.types.base_type[self._reserved_offering[vm]]]
        options &= available
        groups = self._groups[request]
        if not options or any(self._member_counts[group, vm] >= instance.group_limits[group] for group in groups):
            return False
        if zones is not None:
            zone = next((zone for zone in zones if options & offerings.by_zone[zone]), None)
            if zone is None:
                return False
            options &= offerings.by_zone[zone]
            self._zone[vm] = zone
        is_cheapest_spot = options & -options & self._separate_spot
        options &= self._separate_spot if is_cheapest_spot else ~self._separate_spot
        self._record_assignment(request, vm, options, load)
        return True

    def _record_assignment(self, request: int, vm: int, options: int, load: list[int]) -> None:
        instance = self.instance
        self.assignment[request] = vm
        if options != self.options[vm] or vm not in self._reserved_offering:
            self._max_free[:, vm] = np.subtract(self.offerings.compute_max_capacity(options), load)
            self._reserve_offering(vm, self.offerings.get_cheapest(options))
        else:
            self._max_free[:, vm] -= instance.integer_sizes.size[request]
        self.options[vm] = options
        self._loads[vm] = load
        if vm >= len(instance.initial_fleet):
            self._priority[vm] += self._max_vm_count
        for group in self._groups[request]:
            self._member_counts[group, vm] += 1
            if self._member_counts[group, vm] == instance.group_limits[group]:
                self._saturated_vms[group].append(vm)
        if (spread_group := instance.request_arrays.spread_group[request]) != NO_GROUP:
            self._zone_counts[spread_group, self._zone[vm]] += 1

    def _reserve_offering(self, vm: int, offering: int) -> None:
        types = self.instance.types
        if vm in self._reserved_offering:
            released_type = types.base_type[self._reserved_offering[vm]]
            self._base_type_counts[released_type] -= 1
            self._exhausted &= ~self.offerings.by_base_type[released_type]
        self._reserved_offering[vm] = offering
        base_type = types.base_type[offering]
        self._base_type_counts[base_type] += 1
        if self._base_type_counts[base_type] >= types.max_count[offering]:
            self._exhausted |= self.offerings.by_base_type[base_type]

    def _list_allowed_zones(self, request: int) -> list[int] | None:
        """Return the zones within the skew of the request's group, the emptiest first, or None without a group."""
        instance = self.instance
        group = instance.request_arrays.spread_group[request]
        if group == NO_GROUP:
            return None
        counts = self._zone_counts[group].tolist()
        counted = sorted(np.flatnonzero(instance.spread.is_counted[group]).tolist(), key=counts.__getitem__)
        eligible = self.offerings.by_class[instance.request_arrays.eligibility_class[request]]
        zones = [zone for zone in counted if eligible & self.offerings.by_zone[zone]]
        # A skew of 0 is exceeded between two assignments, and later members may restore the balance.
        max_skew = max(instance.spread.max_skew[group], 1)
        return [zone for zone in zones if counts[zone] - counts[counted[0]] < max_skew] or zones[:1]
