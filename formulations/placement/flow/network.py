"""The state network of one VM, in which each source-to-sink path is one possible lifetime.

A node is a state: the type, the tenants on the VM, and the launch instant during the boot. Equivalent states are
merged, so segments that end together count only by their total size. For a snapshot this gives the arc-flow network of
bin packing. Members of a group are never merged with other segments.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.placement.flow.graph import NULL_LABEL, SINK, SOURCE, Graph
from slaplan.formulations.placement.flow.labels import Label, LabelArrays
from slaplan.formulations.placement.flow.segment_classes import SegmentClasses
from slaplan.formulations.placement.flow.states import BOOTED, WORD_BITS, BitSets, VmStates
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES, PLAN_WIDE_LIMITS
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_GROUP, Feature
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import LaunchCosts

# `is_applicable` excludes some combinations with prelaunch.
SUPPORTED_FEATURES = LOCAL_FEATURES | PLAN_WIDE_LIMITS | Feature.COMMITMENTS

MAX_SEGMENTS = 5000  # identical segments count only as often as they fit on one VM
MAX_OCCUPANCY_WORDS = 45_000_000  # over all arcs
MAX_STATES = 4_000_000  # at one time; a state takes far more memory than an arc

ArcArrays = tuple[Ints, Ints, Ints, BitSets]  # tail, head, label and occupancy


class NetworkTooLargeError(Exception):
    """The network exceeds a limit on its segments, states or arcs."""


@dataclass(frozen=True)
class Network:
    """The graph, and the data that translates its paths to plans and branching decisions."""

    graph: Graph
    labels: LabelArrays
    segments: Segments
    segment_class: Ints  # (segments,)
    occupancy: BitSets  # (arcs, words) the tenants that are on the VM after the arc
    pair_weight: Floats  # (segment classes, bits) the priority of branching on the class and that tenant

    def build_plan(self, instance: Instance, paths: list[Ints]) -> Plan:
        """Return the plan with one VM for each of `paths`, which holds the path's labels in order."""
        labels = self.labels
        fleet = instance.initial_fleet
        first_label, last_label = np.array([(path[0], path[-1]) for path in paths]).T
        initial_vm = labels.initial_vm[first_label]
        path_vm = np.where(initial_vm >= 0, initial_vm, len(fleet) + np.arange(len(paths)))
        arc_class = labels.segment_class[np.concatenate(paths)]
        arc_vm = np.repeat(path_vm, list(map(len, paths)))
        serves = arc_class >= 0
        vm = np.empty(len(self.segments), dtype=np.int64)
        vm[np.argsort(self.segment_class, kind="stable")] = arc_vm[serves][np.argsort(arc_class[serves])]
        start = instance.instants[labels.start_instant[first_label]]
        launch = instance.clock.subtract_seconds(start, labels.lead_seconds[first_label])
        launch = np.append(np.full(len(fleet), instance.first_instant), launch)
        return Plan.from_segments(instance, self.segments, vm, np.append(fleet.type, labels.type[last_label]), launch)


def is_applicable(instance: Instance) -> bool:
    """Return whether the model is exact. With prelaunch, a VM's first segment alone must determine its launch time."""
    if not instance.uses_only(SUPPORTED_FEATURES):
        return False
    if not instance.lifetime.allows_prelaunch:
        return True
    if instance.is_count_limited.any() or instance.features & (Feature.VIOLATION_BUDGET | Feature.COMMITMENTS):
        return False
    min_gap_ticks = np.diff(np.sort(Segments.split_at_move_times(instance).start)).min(initial=np.inf)
    has_disjoint_boots = min_gap_ticks * instance.clock.seconds_per_tick >= instance.types.boot_seconds.max()
    return bool(has_disjoint_boots) or not instance.start_costs.has_limits


def build_network(instance: Instance, max_arcs: int, budget: Budget) -> Network:
    """Build the network, or raise `NetworkTooLargeError` or `TimeLimitExceeded`."""
    return _NetworkBuilder(instance, max_arcs).build_network(budget)


class _NetworkBuilder:
    """Sweeps over the instants, and adds one layer of arcs for each segment."""

    def __init__(self, instance: Instance, max_arcs: int) -> None:
        self.instance = instance
        self.classes = SegmentClasses(instance)
        if len(self.classes.order) > MAX_SEGMENTS:
            raise NetworkTooLargeError
        self.bit = self.classes.allocate_bits()
        self.word_count = (int(self.bit.max()) + 1) // WORD_BITS + 1
        self.max_arcs = min(max_arcs, MAX_OCCUPANCY_WORDS // self.word_count)
        self._draw_hashes()
        self.labels = {Label(): NULL_LABEL}
        self.layers: list[ArcArrays] = []
        self.sink_arcs: list[ArcArrays] = []
        self.node_count = SINK + 1
        self.arc_count = 0

    def build_network(self, budget: Budget) -> Network:
        classes = self.classes
        starting = defaultdict(list)
        ending = defaultdict(list)
        for segment in classes.order.tolist():
            starting[classes.start_instant[segment]].append(segment)
            ending[classes.end_instant[segment]].append(segment)
        last_start = max(starting)
        states = self._add_layer([self._create_initial_states()])
        for instant in range(len(self.instance.instants)):
            idle_nodes = states.node[states.is_empty]  # They already have an arc to the sink.
            self._end_segments(states, ending[instant])
            self._end_boots(states, instant)
            for segment in starting[instant]:
                budget.check()
                states = self._add_layer(self._expand_states(states, segment))
            is_empty = states.is_empty
            empty = np.flatnonzero(is_empty)
            self._add_sink_arcs(states.take(empty[~np.isin(states.node[empty], idle_nodes)]), instant)
            if len(empty) and (not self.instance.lifetime.allows_idle or instant >= last_start):
                states = states.select(~is_empty)
        layer_offsets = np.cumsum([0, *(len(arcs[0]) for arcs in self.layers)])
        tail, head, label, occupancy = map(np.concatenate, zip(*self.layers, *self.sink_arcs, strict=True))
        return Network(
            graph=Graph(tail, head, label, np.arange(len(tail)), np.append(layer_offsets, len(tail)), self.node_count),
            labels=LabelArrays(*map(np.array, zip(*self.labels, strict=True))),
            segments=classes.segments,
            segment_class=classes.segment_class,
            occupancy=occupancy,
            pair_weight=classes.compute_pair_weights(self.bit, self.word_count),
        )

    def _draw_hashes(self) -> None:
        """Draw the random terms of the states' keys (Zobrist hashing)."""
        classes = self.classes
        rng = np.random.default_rng(0)
        segment_count, resource_count = classes.size.shape
        instant_count = len(self.instance.instants)

        def draw_odd_integers(*shape: int) -> Ints:
            return rng.integers(-(2**63), 2**63, shape) | 1

        self.origin_hash = draw_odd_integers(segment_count)  # the tenant is on the VM just before the segment
        self.type_hash = draw_odd_integers(len(self.instance.types))
        self.launch_hash = np.append(draw_odd_integers(instant_count), 0)  # the last entry is that of BOOTED
        size_hash = draw_odd_integers(instant_count, resource_count)[classes.end_instant]
        self.segment_hash = (classes.size * size_hash).sum(axis=1)
        needs_identity = (classes.groups != NO_GROUP).any(axis=1) | ~classes.size.any(axis=1)
        self.segment_hash += np.where(needs_identity, draw_odd_integers(segment_count), 0)
        self.segment_hash += np.where(classes.has_successor, np.roll(self.origin_hash, -1), 0)

    def _intern_labels(self, labels: list[Label]) -> Ints:
        return np.array([self.labels.setdefault(label, len(self.labels)) for label in labels], dtype=np.int64)

    def _create_empty_states(self, vm_type: Ints, launch_instant: int, labels: list[Label]) -> VmStates:
        count = len(vm_type)
        return VmStates(
            node=np.full(count, SOURCE),
            key=self.type_hash[vm_type] + self.launch_hash[launch_instant],
            occupancy=np.zeros((count, self.word_count), dtype=np.uint64),
            load=np.zeros((count, self.classes.size.shape[1]), dtype=np.int64),
            type=vm_type,
            launch=np.full(count, launch_instant),
            label=self._intern_labels(labels),
        )

    def _create_initial_states(self) -> VmStates:
        types = self.instance.initial_fleet.type
        labels = [Label(type=vm_type, start_instant=0, initial_vm=vm) for vm, vm_type in enumerate(types.tolist())]
        states = self._create_empty_states(types, BOOTED, labels)
        for segment in np.flatnonzero(self.classes.initial_vm >= 0).tolist():
            vm = self.classes.initial_vm[[segment]]
            states.toggle_tenant(int(self.bit[segment]), vm)
            states.key[vm] += self.origin_hash[segment]
        return states

    def _end_segments(self, states: VmStates, segments: list[int]) -> None:
        for segment in segments:
            hosting = np.flatnonzero(states.has_tenant(int(self.bit[segment])))
            states.load[hosting] -= self.classes.size[segment]
            states.key[hosting] -= self.segment_hash[segment]
            if self.classes.has_successor[segment]:
                states.key[hosting] += self.origin_hash[segment + 1]
            else:
                states.toggle_tenant(int(self.bit[segment]), hosting)

    def _end_boots(self, states: VmStates, instant: int) -> None:
        instance = self.instance
        booting = np.flatnonzero(states.launch != BOOTED)
        age_ticks = instance.instants[instant] - instance.instants[states.launch[booting]]
        has_booted = age_ticks * instance.clock.seconds_per_tick >= instance.types.boot_seconds[states.type[booting]]
        booted = booting[has_booted]
        states.key[booted] -= self.launch_hash[states.launch[booted]]
        states.launch[booted] = BOOTED

    def _can_host(self, states: VmStates, segment: int) -> Bools:
        """Return whether each state's eligibility, free capacity and group limits allow `segment`."""
        classes = self.classes
        is_feasible = classes.fits[segment].take(states.type)
        capacities = self.instance.integer_sizes.capacity.T
        for load, size, capacity in zip(states.load.T, classes.size[segment], capacities, strict=True):
            is_feasible &= load <= (capacity - size).take(states.type)
        for group in classes.groups[segment].tolist():
            if group != NO_GROUP:
                members = classes.list_earlier_members(segment, group)
                member_count = sum(states.has_tenant(bit) for bit in self.bit[members].tolist())
                is_feasible &= member_count < self.instance.group_limits[group]
        return is_feasible

    def _expand_states(self, states: VmStates, segment: int) -> list[VmStates]:
        """Return the successor states without `segment`, followed by those with it."""
        bit = int(self.bit[segment])
        has_origin = bool(self.classes.has_origin[segment])
        is_feasible = self._can_host(states, segment)
        hosting = []
        if has_origin:
            is_origin = states.has_tenant(bit)
            states.key[is_origin] -= self.origin_hash[segment]
            states.toggle_tenant(bit, np.flatnonzero(is_origin))
            hosting.append(self._label_assignments(states.select(is_feasible & is_origin), segment, is_move=False))
            is_feasible &= ~is_origin
        if has_origin and not self.instance.is_movable[self.classes.segments.request_index[segment]]:
            states = states.select(~is_origin)
        else:
            hosting.append(self._label_assignments(states.select(is_feasible), segment, is_move=has_origin))
            hosting.append(self._create_launch_states(segment))
        for part in hosting:
            part.toggle_tenant(bit)
            part.load += self.classes.size[segment]
            part.key += self.segment_hash[segment]
        return [states, *hosting]

    def _label_assignments(self, states: VmStates, segment: int, is_move: bool) -> VmStates:
        """Set each state's pending label to the start of `segment`, whose cost depends on the remaining boot."""
        instance = self.instance
        type_count = len(instance.types)
        boot_key = np.where(states.launch == BOOTED, -1, states.launch * type_count + states.type)
        key_index, keys = pd.factorize(boot_key)
        launch, vm_type = np.divmod(keys, type_count)
        copies = self.classes.segments.take(np.full(len(keys), segment))
        costs, violations = copies.compute_start_costs(instance, vm_type, instance.instants[launch], keys >= 0, is_move)
        segment_class = int(self.classes.segment_class[segment])
        copy_index = int(self.classes.copy_index[segment])
        labels = [
            Label(cost, segment_class, copy_index, is_move, is_violation)
            for cost, is_violation in zip(costs.tolist(), violations.tolist(), strict=True)
        ]
        states.label = self._intern_labels(labels)[key_index]
        return states

    def _create_launch_states(self, segment: int) -> VmStates:
        """Return an empty new VM of each feasible type, with the pending label of a launch for `segment`."""
        instance = self.instance
        classes = self.classes
        instant = int(classes.start_instant[segment])
        is_move = bool(classes.has_origin[segment])
        types = np.flatnonzero(classes.fits[segment])
        launch = LaunchCosts.from_requests(instance, types, classes.kind[segment], classes.transfer_seconds[segment])
        costs = launch.cost + (instance.start_costs.move_fee if is_move else 0.0)
        segment_class = int(classes.segment_class[segment])
        copy_index = int(classes.copy_index[segment])
        columns = (types, costs, launch.is_violation, launch.lead_seconds)
        labels = [
            Label(cost, segment_class, copy_index, is_move, is_violation, vm_type, instant, lead_seconds=lead_seconds)
            for vm_type, cost, is_violation, lead_seconds in zip(*(column.tolist() for column in columns), strict=True)
        ]
        has_boot_costs = instance.start_costs.has_limits or classes.transfer_seconds.any()
        tracks_boot = has_boot_costs and not instance.lifetime.allows_prelaunch
        return self._create_empty_states(types, instant if tracks_boot else BOOTED, labels)

    def _add_layer(self, parts: list[VmStates]) -> VmStates:
        """Merge equivalent states, and add their pending arcs. An unchanged state that is unique keeps its node."""
        if sum(len(part.node) for part in parts) > MAX_STATES:
            raise NetworkTooLargeError
        states = VmStates.concatenate(parts)
        merged_index, keys = pd.factorize(states.key)
        needs_node = np.bincount(merged_index, np.where(states.label == NULL_LABEL, 1.0, 2.0), len(keys)) > 1
        new_node = self.node_count + np.cumsum(needs_node) - 1
        arcs = np.flatnonzero(needs_node[merged_index])
        heads = new_node[merged_index[arcs]]
        self.layers.append((states.node[arcs], heads, states.label[arcs], states.occupancy[arcs]))
        self.node_count += int(needs_node.sum())
        self.arc_count += len(arcs)
        if self.arc_count + len(keys) > self.max_arcs:
            raise NetworkTooLargeError
        representative = np.empty(len(keys), dtype=np.int64)
        representative[merged_index] = np.arange(len(merged_index))
        merged = states.take(representative)
        merged.node[needs_node] = new_node[needs_node]
        merged.label[:] = NULL_LABEL
        return merged

    def _add_sink_arcs(self, states: VmStates, instant: int) -> None:
        type_index, types = pd.factorize(states.type)
        labels = self._intern_labels([Label(type=vm_type, stop_instant=instant) for vm_type in types.tolist()])
        self.sink_arcs.append((states.node, np.full(len(type_index), SINK), labels[type_index], states.occupancy))
        self.arc_count += len(type_index)
