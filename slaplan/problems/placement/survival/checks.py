"""The evaluator's checks for `rules.survive`, which test the failure of each VM or zone. `rules.py` lists them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints, SweepLine, bisect_ranges, concatenate_ranges, mark_run_starts
from slaplan.core.problem import TOLERANCE
from slaplan.problems.placement.layout import Layout
from slaplan.problems.placement.primitives import NO_VM
from slaplan.problems.placement.violations import RuleViolations, VmFormatter, report_segments


@dataclass(frozen=True)
class _Overlay:
    """The intervals in which both a counter's own level and the level that one failure adds to it are constant.

    A counter is a VM, or a pair of a VM and a label. Each array is (intervals,), in order of counter and failure.
    """

    hosted_sweep: SweepLine
    backup_sweep: SweepLine
    hosted_event: Ints
    backup_event: Ints
    time: Floats

    @classmethod
    def from_counters(
        cls, layout: Layout, hosted_segment: Ints, hosted_counter: Ints, backup_segment: Ints, backup_counter: Ints
    ) -> "_Overlay":
        """Intersect the counters' step functions. The counters are numbered from 0."""
        segments = layout.segments
        counter_count = max(hosted_counter.max(initial=0), backup_counter.max()) + 1
        # An interval of weight 0 over the whole period defines each counter's level at every time.
        hosted_sweep = SweepLine.from_intervals(
            np.append(hosted_counter, np.arange(counter_count)),
            np.append(segments.start[hosted_segment], np.full(counter_count, segments.start.min())),
            np.append(segments.end[hosted_segment], np.full(counter_count, segments.end.max())),
        )
        failure = _get_failure_domains(layout)[layout.vm[backup_segment]]
        failure_count = failure.max() + 1
        pairs, pair_index = np.unique(backup_counter * failure_count + failure, return_inverse=True)
        sweep = SweepLine.from_intervals(pair_index, segments.start[backup_segment], segments.end[backup_segment])
        backup_event = np.flatnonzero(sweep.is_last_at_time & (sweep.count_open_intervals() > 0))
        counter = pairs[sweep.group[backup_event]] // failure_count
        hosted_event = np.flatnonzero(hosted_sweep.is_last_at_time)
        hosted_time = hosted_sweep.time[hosted_event]
        offsets = np.searchsorted(hosted_sweep.group[hosted_event], np.arange(counter_count + 1))
        start = sweep.time[backup_event]
        first = bisect_ranges(hosted_time, offsets[counter], offsets[counter + 1], start, right=True) - 1
        after = bisect_ranges(hosted_time, first, offsets[counter + 1], sweep.time[backup_event + 1], right=False)
        interval, step = concatenate_ranges(first, after - first)
        time = np.maximum(start[interval], hosted_time[step])
        return cls(hosted_sweep, sweep, hosted_event[step], backup_event[interval], time)

    def find_excess(self, hosted_weight: Floats, backup_weight: Floats, limit: Floats) -> tuple[Ints, Floats, Floats]:
        """Return a backup's position, the time and the level wherever a failure first exceeds a counter's `limit`."""
        padding = np.zeros(len(self.hosted_sweep.event) // 2 - len(hosted_weight))
        level = self.hosted_sweep.accumulate_weights(np.append(hosted_weight, padding))[self.hosted_event]
        level += self.backup_sweep.accumulate_weights(backup_weight)[self.backup_event]
        position = self.backup_sweep.event[self.backup_event] % len(backup_weight)
        interval = np.flatnonzero(level > limit[position])
        interval = interval[mark_run_starts(self.backup_sweep.group[self.backup_event[interval]])]
        return position[interval], self.time[interval], level[interval]


def check_backups(
    eligibility_checks: Iterable[Callable[[Layout], Iterator[RuleViolations]]], layout: Layout
) -> Iterator[RuleViolations]:
    """Check each stay's backup VM, and then the state of the other VMs after each failure."""
    if layout.backup_vm is None:
        return
    yield from _check_backup_choices(layout, layout.backup_vm)
    domain = _get_failure_domains(layout)
    segment = np.flatnonzero(layout.backup_vm != NO_VM)
    segment = segment[domain[layout.backup_vm[segment]] != domain[layout.vm[segment]]]
    if not len(segment):
        return
    backups = replace(layout, segments=layout.segments.take(segment), vm=layout.backup_vm[segment], backup_vm=None)
    is_stopped = (backups.vm_age < 0) | (backups.segments.end > layout.stop[backups.vm])
    template = "tenant {tenant} has the backup VM {vm} from {start} to {end}, which does not run throughout that time"
    yield report_segments(backups, np.flatnonzero(is_stopped), template)
    for check in eligibility_checks:
        for violations in check(backups):
            yield RuleViolations(violations.vm, partial(_describe_ineligible_backup, violations))
    yield from _check_capacity(layout, segment, backups.vm)
    yield from _check_label_counts(layout, segment, backups.vm, "apart")
    yield from _check_label_counts(layout, segment, backups.vm, "group")


def _describe_ineligible_backup(violations: RuleViolations, index: int, format_vm: VmFormatter) -> str:
    return f"after a restart on its backup VM, {violations.describe(index, format_vm)}"


def _get_failure_domains(layout: Layout) -> Ints:
    """Return (vms,) indices that are equal for the VMs that fail together."""
    source = layout.instance.source
    return source.types.zone[layout.vm_type] if source.rules.survive == "zone" else np.arange(len(layout.vm_type))


def _describe_failure(layout: Layout, segment: int, time: float, format_vm: VmFormatter) -> str:
    source = layout.instance.source
    vm = layout.vm[segment]
    subject = f"VM {format_vm(vm)}"
    if source.rules.survive == "zone":
        subject = f"the zone {source.zones[source.types.zone[layout.vm_type[vm]]]!r}"
    return f"if {subject} fails at {layout.instance.clock.format_tick(time)}"


def _check_backup_choices(layout: Layout, backup_vm: Ints) -> Iterator[RuleViolations]:
    """Check that exactly the tenants that can restart have a backup, which is constant and fails independently."""
    instance = layout.instance
    scope = instance.source.rules.survive
    needs_backup = instance.source.needs_backup[instance.request_arrays.source_index[layout.segments.request_index]]
    has_backup = backup_vm != NO_VM
    domain = _get_failure_domains(layout)
    location = "in the same zone" if scope == "zone" else "that is the same VM"
    changes_backup = layout.segments.continues_previous & ~mark_run_starts(layout.vm) & mark_run_starts(backup_vm)
    for is_violation, predicate in (
        (needs_backup & ~has_backup, f'has no backup_vm, which rules.survive = "{scope}" requires'),
        (~needs_backup & has_backup, "has a backup_vm, but is pinned or confined to the zone that would fail"),
        (needs_backup & has_backup & (domain[backup_vm] == domain[layout.vm]), f"has a backup_vm {location}"),
        (changes_backup, "changes its backup_vm without a move, but one backup must last throughout the stay"),
    ):
        template = "tenant {tenant} on VM {vm} at {start} " + predicate
        yield report_segments(layout, np.flatnonzero(is_violation), template)


def _check_capacity(layout: Layout, segment: Ints, backup_vm: Ints) -> Iterator[RuleViolations]:
    """Check that no failure takes a VM's load above its capacity less overhead."""
    instance = layout.instance
    types = instance.source.types
    overlay = _Overlay.from_counters(layout, np.arange(len(layout.vm)), layout.vm, segment, backup_vm)

    def report_overloads(resource: int) -> RuleViolations:
        size = instance.request_arrays.size[:, resource].take(layout.segments.request_index)
        capacity = (types.capacity - types.overhead)[layout.vm_type[backup_vm], resource]
        position, time, load = overlay.find_excess(size, size[segment], capacity * (1 + TOLERANCE))

        def describe(index: int, format_vm: VmFormatter) -> str:
            backup = position[index]
            return (
                f"{_describe_failure(layout, segment[backup], time[index], format_vm)}, the backup VM "
                f"{format_vm(backup_vm[backup])} is over capacity: "
                f"{load[index]:.12g} {instance.resources[resource]} of {capacity[backup]:.12g}"
            )

        return RuleViolations(backup_vm[position], describe)

    yield from map(report_overloads, range(len(instance.resources)))


def _check_label_counts(layout: Layout, segment: Ints, backup_vm: Ints, column: str) -> Iterator[RuleViolations]:
    """Check that no failure puts too many tenants with one label of `column`, "apart" or "group", on a VM."""
    source = layout.instance.source
    labels = source.request_labels[column]
    limits = source.get_group_values("max_per_vm") if column == "group" else np.ones(len(labels))
    label = layout.get_segment_values(column).astype(np.int64)
    is_limited = np.append(np.isfinite(limits), False)[label]
    hosted_segment = np.flatnonzero(is_limited)
    backup_vm = backup_vm[is_limited[segment]]
    segment = segment[is_limited[segment]]
    if not len(segment):
        return
    keys = np.append(layout.vm[hosted_segment], backup_vm) * len(labels) + label[np.append(hosted_segment, segment)]
    hosted_counter, backup_counter = np.split(pd.factorize(keys)[0], [len(hosted_segment)])
    overlay = _Overlay.from_counters(layout, hosted_segment, hosted_counter, segment, backup_counter)
    limit = limits[label[segment]]
    position, time, count = overlay.find_excess(np.ones(len(hosted_segment)), np.ones(len(segment)), limit)

    def describe(index: int, format_vm: VmFormatter) -> str:
        backup = position[index]
        name = repr(labels[label[segment[backup]]])
        rule = f"the group {name}, which has max_per_vm = {limit[backup]:,.0f}"
        if column == "apart":
            rule = f"the label {name}, which keeps them apart"
        return (
            f"{_describe_failure(layout, segment[backup], time[index], format_vm)}, the backup VM "
            f"{format_vm(backup_vm[backup])} hosts {count[index]:,.0f} tenants of {rule}"
        )

    yield RuleViolations(backup_vm[position], describe)
