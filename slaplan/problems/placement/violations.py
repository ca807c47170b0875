"""The result type of the evaluator's rule checks, and the functions that the checks build it with."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, SweepLine
from slaplan.problems.placement.layout import Layout

MAX_LISTED_TENANTS = 8

VmFormatter = Callable[[int], str]  # returns the quoted name of a VM


@dataclass(frozen=True)
class RuleViolations:
    """The violations of one rule. Their messages are built on demand, because a batch needs only `vm`."""

    vm: Ints  # (violations,)
    describe: Callable[[int, VmFormatter], str]  # returns the message for the violation at an index


def report_segments(layout: Layout, segment_indices: Ints, template: str) -> RuleViolations:
    """Return a violation for each segment.

    `template` may contain {tenant}, {vm}, {type}, {start}, {end} and the name of any column of `Source.requests`.
    """
    instance = layout.instance
    segments = layout.segments

    def describe(index: int, format_vm: VmFormatter) -> str:
        segment = segment_indices[index]
        request = segments.request_index[segment]
        vm = layout.vm[segment]
        source_index = instance.request_arrays.source_index[request]
        row = instance.source.requests.iloc[[source_index]].to_dict("records")[0]  # Python scalars, not NumPy's
        cells = {str(name): repr(value) for name, value in row.items()}
        return template.format(
            tenant=repr(instance.tenants[instance.request_arrays.tenant[request]]),
            vm=format_vm(vm),
            type=repr(instance.types.name[layout.vm_type[vm]]),
            start=instance.clock.format_tick(segments.start[segment]),
            end=instance.clock.format_tick(segments.end[segment]),
            **cells,
        )

    return RuleViolations(layout.vm[segment_indices], describe)


def report_vms(layout: Layout, vm: Ints, time: Floats, template: str) -> RuleViolations:
    """Return a violation for each VM at its `time`. `template` may contain {vm} and {time}."""

    def describe(index: int, format_vm: VmFormatter) -> str:
        return template.format(vm=format_vm(vm[index]), time=layout.instance.clock.format_tick(time[index]))

    return RuleViolations(vm, describe)


def report_crowded_labels(layout: Layout, column: str, max_count: int | Floats, template: str) -> RuleViolations:
    """Return a violation wherever a VM hosts more than `max_count` tenants with one label in the text `column`.

    `max_count` is one number, or one for each label.
    `template` may contain {tenants}, {vm}, {time}, {label} and {limit}.
    """
    labels = layout.instance.source.request_labels[column]
    if labels.empty:
        return report_vms(layout, np.empty(0, dtype=np.int64), np.empty(0), template)
    segment_label = layout.get_segment_values(column)
    labelled = np.flatnonzero(segment_label >= 0)
    pairs, pair_index = np.unique(layout.vm[labelled] * len(labels) + segment_label[labelled], return_inverse=True)
    sweep = SweepLine.from_intervals(pair_index, layout.segments.start[labelled], layout.segments.end[labelled])
    limits = np.broadcast_to(max_count, len(labels))
    event = sweep.find_onsets(sweep.count_open_intervals() > limits[pairs % len(labels)][sweep.group])
    vm, label = np.divmod(pairs[sweep.group[event]], len(labels))
    time = sweep.time[event]

    def describe(index: int, format_vm: VmFormatter) -> str:
        return template.format(
            tenants=format_tenants(layout, vm[index], time[index], segment_label == label[index]),
            vm=format_vm(vm[index]),
            time=layout.instance.clock.format_tick(time[index]),
            label=repr(labels[label[index]]),
            limit=f"{limits[label[index]]:,.0f}",
        )

    return RuleViolations(vm, describe)


def format_tenants(layout: Layout, vm: int, time: float, is_included: Bools | bool = True) -> str:
    """Return the quoted names of the tenants on `vm` at `time`, among the segments with `is_included`."""
    segments = layout.segments
    instance = layout.instance
    request = segments.request_index[(layout.vm == vm) & (segments.start <= time) & (time < segments.end) & is_included]
    names = ", ".join(map(repr, instance.tenants[instance.request_arrays.tenant[request[:MAX_LISTED_TENANTS]]]))
    if len(request) > MAX_LISTED_TENANTS:
        return f"{names} and {len(request) - MAX_LISTED_TENANTS:,} more"
    return names
