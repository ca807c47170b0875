"""The MILP's constraints that link offerings: shared count limits, the type limit and the zone spread.

`b` is a base type, `g` a spread group and `z` a zone. The other letters are those of `milp.py`.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pyomo.core as pyo

from slaplan.core.arrays import Ints
from slaplan.formulations.components import Constraints, Expression, build_sum, set_values
from slaplan.formulations.placement.slots import Slots
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_GROUP, Feature


class CrossOfferingConstraints:
    """Adds `type_used[b]` and `zone_minimum[g, t]` to a model that has `assign` and `on`."""

    def __init__(
        self,
        instance: Instance,
        slots: Slots,
        model: pyo.ConcreteModel,
        sum_running_vms: Callable[[Ints, float], Expression],
    ) -> None:
        self._instance = instance
        self._slots = slots
        self._model = model
        self._sum_running_vms = sum_running_vms
        self._launches: defaultdict[int, dict[int, Expression]] = defaultdict(dict)  # by base type and slot
        if Feature.TYPE_LIMIT in instance.features:
            for v, b in enumerate(instance.types.base_type[slots.type].tolist()):
                self._launches[b][v] = model.on[v, slots.launch_slice.item(v)]
        self._zone_counts = self._build_zone_counts()
        model.type_used = pyo.Var(list(self._launches), within=pyo.Binary)
        max_count = int(slots.count.sum())
        model.zone_minimum = pyo.Var(list(self._zone_counts), within=pyo.Integers, bounds=(0, max_count))

    def list_constraint_families(self) -> dict[str, Constraints]:
        """Return the constraints by their documented component names."""
        return {
            "share_quota": self._limit_shared_counts(),
            "use_type": self._mark_used_types(),
            "cap_types": self._limit_types(),
            "fill_zone": self._bound_zone_counts(is_upper=False),
            "cap_skew": self._bound_zone_counts(is_upper=True),
        }

    def forbid_unused_types(self) -> Constraints:
        """Yield the constraints that keep `type_used` at 0 for a base type without a VM."""
        for b, launches in self._launches.items():
            yield b, self._model.type_used[b] <= build_sum(launches.values())

    def set_implied_values(self) -> None:
        """Set this class's variables from the values of `assign` and `on`."""
        is_used = [max(map(pyo.value, launches.values())) for launches in self._launches.values()]
        set_values(self._model.type_used.values(), is_used)
        minimums = [min(map(pyo.value, counts.values())) for counts in self._zone_counts.values()]
        set_values(self._model.zone_minimum.values(), minimums)

    def _build_zone_counts(self) -> dict[tuple[int, int], dict[int, Expression]]:
        """Return each group's number of members in each counted zone, in the slices in which its members change."""
        slots = self._slots
        segment_group = self._instance.request_arrays.spread_group[slots.segments.request_index]
        slot_zone = self._instance.types.zone[slots.type]
        counts: dict[tuple[int, int], dict[int, Expression]] = {}
        for g in np.setdiff1d(segment_group, NO_GROUP).tolist():
            members = np.flatnonzero(segment_group == g)
            for t in np.union1d(slots.first_slice[members], slots.last_slice[members] + 1).tolist():
                active = members[(slots.first_slice[members] <= t) & (t <= slots.last_slice[members])]
                if not len(active):
                    continue
                counts[g, t] = {}
                for z in np.flatnonzero(self._instance.spread.is_counted[g]).tolist():
                    position, slot = np.nonzero(slots.can_host[active] & (slot_zone == z))
                    pairs = zip(active[position].tolist(), slot.tolist(), strict=True)
                    counts[g, t][z] = build_sum([self._model.assign[pair] for pair in pairs])
        return counts

    def _bound_zone_counts(self, is_upper: bool) -> Constraints:
        for (g, t), counts in self._zone_counts.items():
            max_skew = self._instance.spread.max_skew.item(g)
            for z, count in counts.items():
                excess = count - self._model.zone_minimum[g, t]
                yield (g, t, z), excess <= max_skew if is_upper else excess >= 0

    def _limit_shared_counts(self) -> Constraints:
        """Limit the running VMs of a base type at each launch time, where their number has its maxima."""
        types = self._instance.types
        for offerings, limit in types.shared_count_limits:
            slot_indices = np.flatnonzero(np.isin(self._slots.type, offerings))
            for i, time in enumerate(np.unique(self._slots.launch[slot_indices])):
                yield (types.base_type.item(offerings[0]), i), self._sum_running_vms(slot_indices, time) <= limit

    def _mark_used_types(self) -> Constraints:
        for b, launches in self._launches.items():
            for v, is_launched in launches.items():
                yield v, is_launched <= self._model.type_used[b]

    def _limit_types(self) -> Constraints:
        if self._launches:
            yield 0, build_sum(self._model.type_used.values()) <= self._instance.max_types
