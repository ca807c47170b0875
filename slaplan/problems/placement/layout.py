"""The evaluator's form of one plan or of a batch of plans, and their costs under the scenario's own values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, SweepLine, mark_run_starts
from slaplan.problems.placement.primitives import NO_VM, SECONDS_PER_HOUR
from slaplan.problems.placement.response_model import DEFAULT_RESPONSE_MODEL, RandomStream, ResponseModel
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.settings import Kind, compute_delay_penalty

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance


@dataclass(frozen=True)
class Responses:
    """The segments that start with a move or wait for a boot. Each array is (responses,)."""

    segment_index: Ints
    kind: Ints
    moved: Bools
    transfer_seconds: Floats
    seconds: Floats  # the response time
    penalty: Floats
    is_violation: Bools


@dataclass(frozen=True, eq=False)
class Layout:
    """Segments on VMs, for one or several candidate plans. Times are ticks.

    All candidates have the same number of VMs, and VM indices continue from one candidate to the next.
    """

    instance: Instance
    segments: Segments
    vm: Ints  # (segments,)
    vm_type: Ints  # (vms,)
    launch: Floats  # (vms,)
    stop: Floats  # (vms,)
    initial_vm_index: Ints  # (vms,) the VM's index in the initial fleet, or NO_VM
    is_used: Bools  # (vms,) False for the VMs that only pad a candidate, which cost nothing
    candidate_count: int = 1
    response_model: ResponseModel = DEFAULT_RESPONSE_MODEL
    backup_vm: Ints | None = None  # (segments,) a VM or NO_VM; None without `rules.survive`

    def get_candidate_index(self, vm: Ints) -> Ints:
        """Return the candidate that each VM belongs to."""
        return vm // max(len(self.vm_type) // self.candidate_count, 1)

    def sum_by_candidate(self, vm: Ints, amounts: np.ndarray) -> Floats:
        """Return each candidate's sum of `amounts`, of which each belongs to the VM at the same position in `vm`."""
        return np.bincount(self.get_candidate_index(vm), amounts, self.candidate_count)

    def get_segment_values(self, column: str) -> np.ndarray:
        """Return each segment's entry of `Source.request_values[column]`."""
        source_index = self.instance.request_arrays.source_index
        return self.instance.source.request_values[column].take(source_index).take(self.segments.request_index)

    @cached_property
    def occupancy(self) -> SweepLine:
        """The starts and ends of the segments, grouped by VM."""
        return SweepLine.from_intervals(self.vm, self.segments.start, self.segments.end)

    @cached_property
    def usage(self) -> SweepLine:
        """The starts and ends of the intervals in which a VM hosts a segment or is its backup, grouped by VM."""
        if self.backup_vm is None:
            return self.occupancy
        vm = np.append(self.vm, self.backup_vm)
        is_set = vm != NO_VM
        start = np.tile(self.segments.start, 2)
        end = np.tile(self.segments.end, 2)
        return SweepLine.from_intervals(vm[is_set], start[is_set], end[is_set])

    @cached_property
    def vm_age(self) -> Floats:
        """(segments,) The ticks from the launch of the segment's VM to the segment's start."""
        return self.segments.start - self.launch.take(self.vm)

    @cached_property
    def boot_seconds(self) -> Floats:
        """(vms,) The boot times, which are 0 for the initial fleet."""
        seconds = np.where(self.initial_vm_index == NO_VM, self.instance.source.types.boot_seconds[self.vm_type], 0.0)
        if self.response_model.variation:
            # The draw belongs to the VM's first request, which gives different plans common random numbers.
            factors = self.response_model.draw_factors(RandomStream.BOOT_TIME, len(self.instance.request_arrays))
            is_first = self._is_first_on_vm
            seconds[self.vm[is_first]] *= factors[self.segments.request_index[is_first]]
        return seconds

    @cached_property
    def responses(self) -> Responses:
        """The response times and penalties."""
        has_moved = self.segments.continues_previous & mark_run_starts(self.vm)
        if len(self.instance.initial_fleet):
            previous_vm = self.segments.initial_vm_index
            has_moved |= (previous_vm != NO_VM) & (previous_vm != self.initial_vm_index.take(self.vm))
        boot_wait = self.boot_seconds.take(self.vm) - self.vm_age * self.instance.clock.seconds_per_tick
        if self.response_model.boot_penalty == "launcher":
            boot_wait = np.where(self._is_first_on_vm, boot_wait, 0.0)
        segment = np.flatnonzero(has_moved | (boot_wait > 0))
        segment = segment[has_moved[segment] | (self.segments.take(segment).kind != Kind.MOVE)]
        waiting = self.segments.take(segment)
        kind = waiting.kind
        transfer_seconds = np.where(has_moved[segment], waiting.transfer_seconds, 0.0)
        seconds = boot_wait[segment].clip(0) + transfer_seconds
        penalty, is_violation = self._compute_penalties(waiting.request_index, kind, seconds)
        return Responses(segment, kind, has_moved[segment], transfer_seconds, seconds, penalty, is_violation)

    @cached_property
    def running_counts(self) -> tuple[SweepLine, Ints]:
        """The launches and stops, grouped by candidate and type, and the number of running VMs after each."""
        vm = np.flatnonzero(self.is_used & (self.stop > self.launch))
        group = self.get_candidate_index(vm) * len(self.instance.types) + self.vm_type[vm]
        sweep = SweepLine.from_intervals(group, self.launch[vm], self.stop[vm])
        return sweep, sweep.count_open_intervals()

    def compute_costs(self) -> dict[str, Floats]:
        """Return each component of the cost as a (candidates,) array."""
        responses = self.responses
        target_vm = self.vm[responses.segment_index]
        return {
            "vm": self._compute_rent() + self._compute_transfer_rent(target_vm),
            "peak": self._compute_peak_fees(),
            "move": self.sum_by_candidate(target_vm, responses.moved) * self.instance.source.rules.move_fee,
            "penalty": self.sum_by_candidate(target_vm, responses.penalty),
        }

    @cached_property
    def _is_first_on_vm(self) -> Bools:
        """(segments,) Whether the segment is the first on its VM. Of simultaneous ones, the first tenant's is."""
        order = np.lexsort((self.segments.start, self.vm))
        is_first = np.empty(len(order), dtype=bool)
        is_first[order] = mark_run_starts(self.vm[order])
        return is_first

    def _compute_penalties(self, request_index: Ints, kind: Ints, seconds: Floats) -> tuple[Floats, Bools]:
        sla = self.instance.source.sla
        model = self.response_model
        if not model.variation:
            return sla.compute_penalty(kind, seconds)
        request_count = len(self.instance.request_arrays)
        limits = sla.limits[kind] * model.draw_factors(RandomStream.LIMIT, request_count)[request_index]
        rates = sla.rates[kind] * model.draw_factors(RandomStream.PENALTY_RATE, request_count)[request_index]
        return compute_delay_penalty(seconds - limits, rates, sla.fixed_penalty)

    def _compute_rent(self) -> Floats:
        types = self.instance.source.types
        vm = np.flatnonzero(self.is_used)
        vm_type = self.vm_type[vm]
        price_per_tick = types.price * self.instance.clock.hours_per_tick
        launch_fee = np.where(self.initial_vm_index[vm] == NO_VM, types.launch_fee[vm_type], 0.0)
        setup_cost = launch_fee + types.price[vm_type] * self.boot_seconds[vm] / SECONDS_PER_HOUR
        return self.sum_by_candidate(vm, price_per_tick[vm_type] * (self.stop - self.launch)[vm] + setup_cost)

    def _compute_transfer_rent(self, target_vm: Ints) -> Floats:
        """Return the rent for the transfers onto VMs that are launched at the instant of the move."""
        source = self.instance.source
        if source.rules.prelaunch:
            return np.zeros(self.candidate_count)
        responses = self.responses
        is_at_launch = (self.vm_age[responses.segment_index] == 0) & (self.initial_vm_index[target_vm] == NO_VM)
        rent = source.types.price[self.vm_type[target_vm]] * responses.transfer_seconds / SECONDS_PER_HOUR
        return self.sum_by_candidate(target_vm, np.where(is_at_launch, rent, 0.0))

    def _compute_peak_fees(self) -> Floats:
        peak_fee = self.instance.source.types.peak_fee
        peaks = np.zeros(self.candidate_count * len(peak_fee), dtype=np.int64)
        if peak_fee.any():
            sweep, count = self.running_counts
            np.maximum.at(peaks, sweep.group[sweep.is_last_at_time], count[sweep.is_last_at_time])
        return peaks.reshape(self.candidate_count, -1) @ peak_fee
