"""The MILP's variables and constraints for `rules.survive`.

`f` is a failure, which is a slot or a zone, and `w` is a backup slot. The other letters are those of `milp.py`.
"""

from collections import Counter, defaultdict

import numpy as np
import pyomo.core as pyo
from pyomo.core.base.var import VarData

from slaplan.core.arrays import Ints
from slaplan.formulations.components import Constraints, build_sum, build_weighted_sum, set_values
from slaplan.formulations.placement.slots import Slots, scale_sizes
from slaplan.problems.placement.group_limits import list_groups_by_request
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_VM, FailureScope


class BackupConstraints:
    """Adds `backup[p, f, w]`, the number of replicas of `p` that restart on `w` if `f` fails."""

    def __init__(self, instance: Instance, slots: Slots, model: pyo.ConcreteModel) -> None:
        self._instance = instance
        self._slots = slots
        self._model = model
        self._counts: list[int] = slots.count.tolist()
        is_zone = instance.failure_scope is FailureScope.ZONE
        self._domain = instance.types.zone[slots.type] if is_zone else np.arange(len(slots))
        self._protected = np.flatnonzero(instance.request_arrays.needs_backup[slots.segments.request_index]).tolist()
        indices = [
            (p, f, w)
            for p in self._protected
            for f in self._list_failures(p)
            for w in np.flatnonzero(slots.can_back_up[p] & (self._domain != f)).tolist()
        ]
        model.backup = pyo.Var(indices, within=pyo.NonNegativeIntegers, bounds=lambda _, p, f, w: (0, self._counts[p]))
        self._backup: dict[tuple[int, int, int], VarData] = dict(model.backup.items())
        self._by_pair: defaultdict[tuple[int, int], list[VarData]] = defaultdict(list)
        self._by_failure: defaultdict[tuple[int, int], list[VarData]] = defaultdict(list)
        self._active: defaultdict[tuple[int, int, int], list[int]] = defaultdict(list)  # segments by (f, w, t)
        for (p, f, w), variable in self._backup.items():
            self._by_pair[p, w].append(variable)
            self._by_failure[p, f].append(variable)
            for t in range(slots.first_slice[p], slots.last_slice[p] + 1):
                self._active[f, w, t].append(p)

    def list_constraint_families(self, hosted: dict[tuple[int, int], list[int]]) -> dict[str, Constraints]:
        """Return the constraints by their documented names. `hosted` has the segments of each slot and slice."""
        return {
            "back_up": self._assign_backups(),
            "run_while_backup": self._link_backups_to_lifetimes(),
            "keep_backup": self._forbid_backup_changes(),
            "failure_capacity": self._limit_loads(hosted),
            "failure_apart": self._limit_group_members(hosted),
        }

    def list_backups(self, w: int, t: int | None = None) -> list[VarData]:
        """Return the variables that make the slot `w` a backup, in the slice `t` or at any time."""
        first = self._slots.first_slice
        last = self._slots.last_slice
        segments = [p for p in self._protected if t is None or first[p] <= t <= last[p]]
        return [variable for p in segments for variable in self.get_pair_backups(p, w)]

    def get_pair_backups(self, p: int, w: int) -> list[VarData]:
        """Return the variables that make the slot `w` a backup of the segment `p`."""
        return self._by_pair.get((p, w), [])

    def decode_backups(self, slot: Ints) -> Ints | None:
        """Return the backup slot of each replica's segment, given the `slot` that hosts it."""
        if not self._protected:
            return None
        merged_index = self._slots.merged_index
        order = np.lexsort((self._domain[slot], merged_index))
        backup_slot = np.full(len(slot), NO_VM)
        counts = np.rint([variable.value or 0 for variable in self._backup.values()]).astype(np.int64)
        backup_slot[order[np.isin(merged_index[order], self._protected)]] = np.repeat(
            [w for _, _, w in self._backup], counts
        )
        return backup_slot

    def encode_backups(self, slot: Ints, backup_slot: Ints) -> None:
        """Set the variables from the slot and the backup slot of each replica's segment."""
        arrays = (self._slots.merged_index, self._domain[slot], backup_slot)
        counts = Counter(zip(*(array.tolist() for array in arrays), strict=True))
        set_values(self._backup.values(), [counts[index] for index in self._backup])

    def _list_failures(self, p: int) -> list[int]:
        return np.unique(self._domain[self._slots.can_host[p]]).tolist()

    def _assign_backups(self) -> Constraints:
        for p in self._protected:
            for f in self._list_failures(p):
                failed_slots = np.flatnonzero(self._slots.can_host[p] & (self._domain == f)).tolist()
                displaced = build_sum([self._model.assign[p, v] for v in failed_slots])
                yield (p, f), build_sum(self._by_failure[p, f]) == displaced

    def _link_backups_to_lifetimes(self) -> Constraints:
        for (p, w), variables in self._by_pair.items():
            is_on = self._model.on[w, self._slots.last_slice.item(p)]
            hosted = [self._model.assign[p, w]] if self._slots.can_host[p, w] else []
            yield (p, w), build_sum(variables + hosted) <= self._counts[p] * is_on

    def _forbid_backup_changes(self) -> Constraints:
        """Keep the backup of a tenant that stays on the slot `v`."""
        assign = self._model.assign
        can_host = self._slots.can_host
        continues = self._slots.segments.continues_previous
        for p in self._protected:
            if not continues[p]:
                continue
            for v in np.flatnonzero(can_host[p] & can_host[p - 1]).tolist():
                f = self._domain.item(v)
                for w in np.flatnonzero(self._slots.can_back_up[p] & (self._domain != f)).tolist():
                    change = self._backup[p, f, w] - self._backup.get((p - 1, f, w), 0)
                    yield (p, v, w), change + assign[p, v] + assign[p - 1, v] <= 2

    def _list_terms(
        self, hosted: dict[tuple[int, int], list[int]], f: int, w: int, t: int
    ) -> tuple[list[int], list[VarData]]:
        """Return the segments that may be on `w` in the slice `t` after the failure `f`, and their variables."""
        variables = [self._model.assign[p, w] for p in hosted[w, t]]
        variables += [self._backup[p, f, w] for p in self._active[f, w, t]]
        return hosted[w, t] + self._active[f, w, t], variables

    def _limit_loads(self, hosted: dict[tuple[int, int], list[int]]) -> Constraints:
        if not self._protected:
            return
        sizes, capacities = scale_sizes(self._instance.after_failure, self._slots)
        for f, w, t in self._active:
            segments, variables = self._list_terms(hosted, f, w, t)
            for r, capacity in enumerate(capacities[w]):
                if sum(sizes[r][p] * self._counts[p] for p in set(segments)) > capacity:
                    load = build_weighted_sum([sizes[r][p] for p in segments], variables)
                    yield (f, w, t, r), load <= capacity * self._model.on[w, t]

    def _limit_group_members(self, hosted: dict[tuple[int, int], list[int]]) -> Constraints:
        limits = self._instance.group_limits.tolist()
        if not limits or not self._protected:
            return
        groups = list_groups_by_request(self._instance, self._slots.segments.request_index)
        for f, w, t in self._active:
            members = defaultdict(list)
            for p, variable in zip(*self._list_terms(hosted, f, w, t), strict=True):
                for group in groups[p]:
                    members[group].append(variable)
            for group, variables in members.items():
                yield (f, w, t, group), build_sum(variables) <= limits[group] * self._model.on[w, t]
