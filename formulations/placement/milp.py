"""The paper's cost model (eq. 12 to 19) in Pyomo, exact for every primitive.

As in the documented equations, `p` is a segment, `v` a slot, `t` a time slice, `r` a resource and `k` a type.
"""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import compress, groupby
from operator import itemgetter

import numpy as np
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.components import (
    Constraints,
    Expression,
    add_constraints,
    add_cost_objective,
    build_sum,
    build_weighted_sum,
    set_values,
)
from slaplan.formulations.placement.backups import BackupConstraints
from slaplan.formulations.placement.commitments import CommitmentConstraints
from slaplan.formulations.placement.cross_offering import CrossOfferingConstraints
from slaplan.formulations.placement.slot_mapping import add_index_tables, match_slots, validate_lifetimes
from slaplan.formulations.placement.slots import build_slots, scale_sizes
from slaplan.formulations.pyomo_bridge import Formulation
from slaplan.problems.placement.feature_sets import CROSS_OFFERING_FEATURES, LOCAL_FEATURES, PLAN_WIDE_LIMITS
from slaplan.problems.placement.group_limits import list_groups_by_request
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_VM, Feature

SUPPORTED_FEATURES = LOCAL_FEATURES | PLAN_WIDE_LIMITS | CROSS_OFFERING_FEATURES | Feature.BACKUPS | Feature.COMMITMENTS

OMITTED_LAUNCHES = "plans that launch a VM early at a time that model.slots does not list"


def build_formulation(instance: Instance, budget: Budget, is_general: bool = False) -> Formulation[Plan]:
    """Build the MILP. Raises `TimeLimitExceeded` if `budget` expires first.

    With `is_general`, every expression equals the evaluator's value in every solution, and `encode` is exact.
    Without it, the model omits the constraints that minimising the cost makes redundant, and `encode` approximates.
    """
    with PauseGC():
        milp = _PlacementMilp(instance, budget, is_general)
    omitted_plans = OMITTED_LAUNCHES if instance.lifetime.allows_prelaunch else None
    return Formulation(milp.model, milp.decode_plan, milp.encode_plan, omitted_plans=omitted_plans)


class _PlacementMilp:
    def __init__(self, instance: Instance, budget: Budget, is_general: bool) -> None:
        slots = build_slots(instance)
        self.instance = instance
        self.slots = slots
        self.is_general = is_general
        self.continues = slots.segments.continues_previous.tolist()
        # Each of the following arrays has one entry for each (segment, slot) pair with an `assign` variable.
        self.pair_segment, self.pair_slot = np.nonzero(slots.can_host)
        self.pairs = list(zip(self.pair_segment.tolist(), self.pair_slot.tolist(), strict=True))
        initial_vm = slots.segments.initial_vm_index[self.pair_segment]
        has_previous_vm = slots.segments.continues_previous[self.pair_segment] | (initial_vm >= 0)
        self.can_be_move = has_previous_vm & (initial_vm != self.pair_slot)
        self.move_pairs = [self.pairs[index] for index in np.flatnonzero(self.can_be_move).tolist()]
        launch_slices = list(enumerate(slots.launch_slice.tolist()))
        self.slot_slices = [(v, t) for v, first in launch_slices for t in range(first, len(instance.instants) - 1)]
        self.max_peak = np.minimum(instance.types.max_count, np.bincount(slots.type, minlength=len(instance.types)))

        model = pyo.ConcreteModel("placement")
        self.counts: list[int] = slots.count.tolist()
        model.assign = pyo.Var(self.pairs, within=pyo.Binary)
        model.moved = pyo.Var(self.move_pairs, within=pyo.Binary)
        for variables in (model.assign, model.moved) if max(self.counts) > 1 else ():
            for (p, _), variable in variables.items():
                if self.counts[p] > 1:
                    variable.domain = pyo.NonNegativeIntegers
                    variable.setub(self.counts[p])
        model.on = pyo.Var(self.slot_slices, within=pyo.Binary)
        types = range(len(instance.types))
        model.peak = pyo.Var(types, within=pyo.Integers, bounds=lambda _, k: (0, int(self.max_peak[k])))
        self.model = model
        # Plain dictionaries are faster to index than Pyomo's components.
        self.assign = dict(model.assign.items())
        self.moved = dict(model.moved.items())
        self.on = dict(model.on.items())
        self.launched = [self.on[index] for index in launch_slices]
        self.running_counts = self._build_running_counts()
        model.at_peak = pyo.Var(list(self.running_counts) if is_general else [], within=pyo.Binary)
        self.cross_offering = CrossOfferingConstraints(instance, slots, model, self._sum_running_vms)
        self.backups = BackupConstraints(instance, slots, model)
        self.commitments = None
        if instance.commitments is not None:
            self.commitments = CommitmentConstraints(instance, instance.commitments, slots, model)
        self._add_expressions()
        add_constraints(model, self._list_constraint_families(), budget)
        if is_general:
            add_constraints(model, self._list_upper_bound_families(), budget)
        add_index_tables(model, instance, slots)

    def _list_constraint_families(self) -> dict[str, Constraints]:
        """Return the constraints by their documented component names."""
        return {
            "serve": self._assign_each_segment(),
            "open_with_first": self._link_launches_to_representatives(),
            "stop_once": self._forbid_restarts(),
            "run_while_used": self._link_assignments_to_lifetimes(),
            "capacity": self._limit_loads(),
            "apart": self._limit_group_members(),
            "never_idle": self._forbid_idle_vms(),
            "count_move": self._count_moves(),
            "stay_put": self._forbid_moves(),
            "count_peak": self._count_peaks(),
            "cap_moves": self._limit_moves(),
            "cap_violations": self._limit_violations(),
            "order_copies": self._order_slot_copies(),
            **self.cross_offering.list_constraint_families(),
            **self.backups.list_constraint_families(self.active_segments),
            **({"cover_spend": self.commitments.limit_covered_spend()} if self.commitments else {}),
        }

    def _list_upper_bound_families(self) -> dict[str, Constraints]:
        """Return the constraints that keep a variable from exceeding the value that the plan implies."""
        return {
            "move_only_if_assigned": (((p, v), self.moved[p, v] <= self.assign[p, v]) for p, v in self.move_pairs),
            "move_only_if_changed": self._forbid_moves_to_same_slot(),
            "keep_only_if_used": self._forbid_unused_initial_vms(),
            "one_peak": self._select_peak_times(),
            "reach_peak": self._link_peaks_to_selected_times(),
            "use_type_only_if_launched": self.cross_offering.forbid_unused_types(),
        }

    def _add_expressions(self) -> None:
        """Eq. 12 to 15: the parts of the cost, and the counts of moves, violations and launches."""
        instance = self.instance
        slots = self.slots
        model = self.model
        is_new = slots.representative >= 0
        segments = slots.segments.take(self.pair_segment)
        vms = (slots.type[self.pair_slot], slots.launch[self.pair_slot], is_new[self.pair_slot])
        stay_penalty, _, is_stay_violation = segments.compute_start_cost_parts(instance, *vms, False)
        move_penalty, transfer_rent, is_move_violation = segments.compute_start_cost_parts(instance, *vms, True)
        self.can_violate = is_stay_violation.any() or is_move_violation[self.can_be_move].any()
        model.moves = pyo.Expression(expr=build_sum(self.moved.values()))
        model.violations = pyo.Expression(
            expr=self._sum_over_starts(is_stay_violation.astype(float), is_move_violation.astype(float))
        )
        model.vms_launched = pyo.Expression(expr=build_sum(self.launched[len(instance.initial_fleet) :]))

        price = instance.price_per_tick[slots.type]
        slot, time_slice = np.array(self.slot_slices).T
        running_cost = price[slot] * np.diff(instance.instants)[time_slice]
        lead_ticks = instance.instants[slots.launch_slice] - slots.launch
        launch_cost = np.where(is_new, instance.types.setup_cost[slots.type] + price * lead_ticks, 0)
        no_cost = np.zeros(len(self.pairs))
        breakdown = {
            "vm": build_weighted_sum(running_cost.tolist(), self.on.values())
            + build_weighted_sum(launch_cost.tolist(), self.launched)
            + self._sum_over_starts(no_cost, no_cost + transfer_rent),
            "peak": build_weighted_sum(instance.types.peak_fee.tolist(), model.peak.values()),
            "move": instance.start_costs.move_fee * model.moves,
            "penalty": self._sum_over_starts(stay_penalty, move_penalty),
        }
        if self.commitments:
            breakdown["commitments"] = self.commitments.build_net_cost()
        add_cost_objective(model, breakdown)

    def _assign_each_segment(self) -> Constraints:
        """Eq. 19: every segment is on one VM."""
        for p, can_host in enumerate(self.slots.can_host):
            yield p, build_sum([self.assign[p, v] for v in np.flatnonzero(can_host).tolist()]) == self.counts[p]

    def _link_launches_to_representatives(self) -> Constraints:
        """Eq. 17: a new VM is launched exactly if it hosts its representative segment."""
        for v, p in enumerate(self.slots.representative.tolist()):
            if p >= 0 and self.slots.can_back_up[p, v]:
                hosted = [self.assign[p, v]] if self.slots.can_host[p, v] else []
                yield v, self.launched[v] <= build_sum(hosted + self.backups.get_pair_backups(p, v))
            elif p >= 0 and self.counts[p] == 1:
                yield v, self.launched[v] == self.assign[p, v]
            elif p >= 0:
                yield v, self.launched[v] <= self.assign[p, v]

    def _order_slot_copies(self) -> Constraints:
        """Break the symmetry between the identical slots that replicas represent."""
        slots = self.slots
        is_copy = (np.diff(slots.representative) == 0) & (np.diff(slots.type) == 0) & (np.diff(slots.launch) == 0)
        for v in (np.flatnonzero(is_copy & (slots.representative[1:] >= 0)) + 1).tolist():
            yield v, self.launched[v] <= self.launched[v - 1]

    def _forbid_restarts(self) -> Constraints:
        for v, t in self.slot_slices:
            if (v, t - 1) in self.on:
                yield (v, t), self.on[v, t] <= self.on[v, t - 1]

    def _link_assignments_to_lifetimes(self) -> Constraints:
        """Eq. 18: a VM runs until its last segment ends."""
        last_slice = self.slots.last_slice.tolist()
        for (p, v), is_assigned in self.assign.items():
            is_on = self.on[v, last_slice[p]]
            yield (p, v), is_assigned <= (is_on if self.counts[p] == 1 else self.counts[p] * is_on)

    def _limit_loads(self) -> Constraints:
        """Eq. 16."""
        sizes, capacities = scale_sizes(self.instance, self.slots)
        for (v, t), segments in self.active_segments.items():
            variables = [self.assign[p, v] for p in segments]
            for r, capacity in enumerate(capacities[v]):
                weights = [sizes[r][p] for p in segments]
                if sum(sizes[r][p] * self.counts[p] for p in segments) > capacity:
                    yield (v, t, r), build_weighted_sum(weights, variables) <= capacity * self.on[v, t]

    def _limit_group_members(self) -> Constraints:
        limits = self.instance.group_limits.tolist()
        if not limits:
            return
        groups = list_groups_by_request(self.instance, self.slots.segments.request_index)
        for (v, t), segments in self.active_segments.items():
            members = defaultdict(list)
            for p in segments:
                for group in groups[p]:
                    members[group].append(p)
            for group, pieces in members.items():
                if sum(self.counts[p] for p in pieces) > limits[group]:
                    yield (v, t, group), build_sum([self.assign[p, v] for p in pieces]) <= limits[group] * self.on[v, t]

    def _forbid_idle_vms(self) -> Constraints:
        if not self.instance.lifetime.allows_idle:
            for (v, t), segments in self.active_segments.items():
                uses = [self.assign[p, v] for p in segments] + self.backups.list_backups(v, t)
                yield (v, t), self.on[v, t] <= build_sum(uses)

    def _count_moves(self) -> Constraints:
        """Bound `moved` from below, which suffices for the cost because a move never lowers a cost or a count."""
        for p, v in self.move_pairs:
            previous = self.assign.get((p - 1, v), 0) if self.continues[p] else 0
            yield (p, v), self.moved[p, v] >= self.assign[p, v] - previous

    def _forbid_moves_to_same_slot(self) -> Constraints:
        for p, v in self.move_pairs:
            if self.continues[p] and (p - 1, v) in self.assign:
                yield (p, v), build_sum([self.moved[p, v], self.assign[p - 1, v]]) <= 1

    def _forbid_unused_initial_vms(self) -> Constraints:
        for v in range(len(self.instance.initial_fleet)):
            segments = np.flatnonzero(self.slots.can_host[:, v]).tolist()
            yield v, self.launched[v] <= build_sum([self.assign[p, v] for p in segments] + self.backups.list_backups(v))

    def _forbid_moves(self) -> Constraints:
        is_movable = self.instance.is_movable[self.slots.segments.request_index]
        for p, v in self.move_pairs:
            if not is_movable[p]:
                yield (p, v), self.moved[p, v] == 0

    def _build_running_counts(self) -> dict[tuple[int, int], Expression]:
        """Return the number of running VMs of type k at its i-th launch time, where the count has its maxima."""
        slots = self.slots
        counts: dict[tuple[int, int], Expression] = {}
        for k in np.flatnonzero(self.instance.is_count_limited | self.is_general).tolist():
            type_slots = np.flatnonzero(slots.type == k)
            for i, time in enumerate(np.unique(slots.launch[type_slots])):
                counts[k, i] = self._sum_running_vms(type_slots, time)
        return counts

    def _sum_running_vms(self, slot_indices: Ints, time: float) -> Expression:
        """Return the number of the slots at `slot_indices` that run at `time`."""
        launched = slot_indices[self.slots.launch[slot_indices] <= time]
        slices = self.slots.launch_slice[launched].clip(np.searchsorted(self.instance.instants, time, "right") - 1)
        return build_sum([self.on[v, t] for v, t in zip(launched.tolist(), slices.tolist(), strict=True)])

    def _count_peaks(self) -> Constraints:
        """Bound `peak` from below. The count limit is its upper bound."""
        for (k, i), running in self.running_counts.items():
            yield (k, i), running <= self.model.peak[k]

    def _select_peak_times(self) -> Constraints:
        for k, indices in groupby(self.running_counts, itemgetter(0)):
            yield k, build_sum([self.model.at_peak[index] for index in indices]) == 1

    def _link_peaks_to_selected_times(self) -> Constraints:
        model = self.model
        for (k, i), running in self.running_counts.items():
            yield (k, i), model.peak[k] <= running + int(self.max_peak[k]) * (1 - model.at_peak[k, i])

    def _limit_moves(self) -> Constraints:
        max_moves = self.instance.budgets.max_moves
        if max_moves is not None and self.moved:
            yield 0, self.model.moves <= max_moves

    def _limit_violations(self) -> Constraints:
        """Eq. 15, as a constraint."""
        max_violations = self.instance.budgets.max_violations
        if max_violations is not None and self.can_violate:
            yield 0, self.model.violations <= max_violations

    def _sum_over_starts(self, without_move: Floats, with_move: Floats) -> Expression:
        """Sum a value over the assigned pairs, given for each pair without a move and with one."""
        increase = (with_move - without_move)[self.can_be_move]
        base = build_weighted_sum(without_move.tolist(), self.assign.values())
        return base + build_weighted_sum(increase.tolist(), self.moved.values())

    @cached_property
    def active_segments(self) -> dict[tuple[int, int], list[int]]:
        """For each slot and slice, the segments that can be on that slot in that slice."""
        slices = list(map(range, self.slots.first_slice.tolist(), (self.slots.last_slice + 1).tolist()))
        segments: dict[tuple[int, int], list[int]] = {index: [] for index in self.slot_slices}
        for p, v in self.pairs:
            for t in slices[p]:
                segments[v, t].append(p)
        return segments

    def decode_plan(self) -> Plan:
        """Return the plan that the variables' values represent."""
        slots = self.slots
        assigned_count = np.rint([variable.value or 0 for variable in self.assign.values()]).astype(np.int64)
        stop = np.full(len(slots), -np.inf)
        for (v, t), variable in self.on.items():
            if (variable.value or 0) > 0.5:
                stop[v] = self.instance.instants[t + 1]
        vm = np.empty(len(slots.replica_segments), dtype=np.int64)
        vm[np.argsort(slots.merged_index, kind="stable")] = np.repeat(self.pair_slot, assigned_count)
        backup_vm = self.backups.decode_backups(vm)
        return Plan.from_segments(self.instance, slots.replica_segments, vm, slots.type, slots.launch, stop, backup_vm)

    def encode_plan(self, plan: Plan) -> None:
        """Set the variables' values to the valid `plan`."""
        slots = self.slots
        model = self.model
        vm_slot, slot, backup_slot = match_slots(self.instance, slots, plan)
        last_slice = np.full(len(slots), -1)
        np.maximum.at(last_slice, slot, slots.last_slice[slots.merged_index])
        is_protected = backup_slot != NO_VM
        np.maximum.at(last_slice, backup_slot[is_protected], slots.last_slice[slots.merged_index[is_protected]])
        self.backups.encode_backups(slot, backup_slot)
        if self.is_general:
            validate_lifetimes(self.instance, plan, slots.launch[vm_slot])
            last_slice[vm_slot] = np.searchsorted(self.instance.instants, plan.stop) - 1
        keeps_slot = slots.replica_segments.continues_previous & (slot == np.roll(slot, 1))
        pairs = list(zip(slots.merged_index.tolist(), slot.tolist(), strict=True))
        assigned_counts = Counter(pairs)
        arrival_counts = Counter(compress(pairs, ~keeps_slot))
        set_values(self.assign.values(), [assigned_counts[pair] for pair in self.pairs])
        set_values(self.moved.values(), [arrival_counts[pair] for pair in self.move_pairs])
        set_values(self.on.values(), [int(t <= last_slice[v]) for v, t in self.slot_slices])
        self.cross_offering.set_implied_values()
        if self.commitments:
            self.commitments.set_implied_values()
        peaks = [0] * len(model.peak)
        peak_time_index = [0] * len(model.peak)
        for (k, i), running in self.running_counts.items():
            if (count := round(pyo.value(running))) > peaks[k]:
                peaks[k] = count
                peak_time_index[k] = i
        set_values(model.peak.values(), peaks)
        set_values(model.at_peak.values(), [int(i == peak_time_index[k]) for k, i in model.at_peak])
