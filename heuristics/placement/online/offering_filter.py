"""The incremental kernel of the zone spread and the type limit, which narrows `Request.types` during a simulation."""

from collections import defaultdict

from slaplan.heuristics.placement.online.request import Request
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_GROUP


class OfferingFilter:
    """Tracks the base types in use, and the number of each spread group's members in each zone."""

    def __init__(self, instance: Instance) -> None:
        self._base_type: list[int] = instance.types.base_type.tolist()
        self._zone: list[int] = instance.types.zone.tolist()
        self._max_types = instance.max_types
        self._used_base_types: set[int] = set()
        self._spread = instance.spread
        self._spread_group = instance.request_arrays.spread_group
        self._zone_counts: defaultdict[int, list[int]] = defaultdict(lambda: [0] * instance.spread.zone_count)

    def count_member(self, request: Request, vm_type: int, change: int) -> None:
        """Add `change` to the count of the request's spread group in the zone of `vm_type`."""
        group = self._spread_group.item(request.request_index)
        if group != NO_GROUP:
            self._zone_counts[group][self._zone[vm_type]] += change

    def mark_used(self, vm_type: int) -> None:
        """Count the base type of `vm_type` towards the type limit."""
        self._used_base_types.add(self._base_type[vm_type])

    def is_within_type_limit(self, vm_type: int) -> bool:
        """Return whether the plan may use `vm_type` in addition to the types that it has."""
        if self._max_types is None or len(self._used_base_types) < self._max_types:
            return True
        return self._base_type[vm_type] in self._used_base_types

    def filter_arrival(self, request: Request, is_fixed: bool) -> None:
        """Narrow `request.types` to those that keep the limits. With `is_fixed`, the tenant cannot leave its zone."""
        types = filter(self.is_within_type_limit, request.types)
        group = self._spread_group.item(request.request_index)
        if group != NO_GROUP and not is_fixed:
            counts = self._zone_counts[group]
            is_counted = self._spread.is_counted[group].tolist()
            min_count = min(count for count, is_included in zip(counts, is_counted, strict=True) if is_included)
            # A skew of 0 passes through 1 while the tenants of one instant arrive.
            max_count = min_count + max(self._spread.max_skew.item(group), 1)
            types = filter(lambda vm_type: counts[self._zone[vm_type]] < max_count, types)
        request.types = tuple(types)

    def confine_to_zone(self, request: Request, vm_type: int) -> None:
        """Narrow the types of a placed member of a spread group to its zone, so that a displacement keeps the skew."""
        if self._spread_group.item(request.request_index) != NO_GROUP:
            request.types = tuple(other for other in request.types if self._zone[other] == self._zone[vm_type])
