"""The evaluator's checks for labels, taints, replica groups, zones and the number of types. `rules.py` lists them."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from slaplan.core.arrays import Ints, SweepLine
from slaplan.problems.placement.labels import ANY_TAINT, parse_conditions, split_words
from slaplan.problems.placement.layout import Layout
from slaplan.problems.placement.violations import RuleViolations, VmFormatter, report_crowded_labels, report_segments


def check_needs(layout: Layout) -> Iterator[RuleViolations]:
    """Check that the labels of each VM satisfy the `needs` of its tenants."""
    source = layout.instance.source
    if source.request_labels["needs"].empty:
        return

    def is_violated(text: str, offering: int) -> bool:
        labels = source.offering_labels[offering]
        return not all(condition.is_satisfied_by(labels.get(condition.key)) for condition in parse_conditions(text))

    template = "tenant {tenant} needs {needs}, but is on VM {vm} at {start}, whose type {type} has other labels"
    yield report_segments(layout, _find_mismatches(layout, "needs", is_violated), template)


def check_taints(layout: Layout) -> Iterator[RuleViolations]:
    """Check that each tenant tolerates all the taints of its VM."""
    taints = layout.instance.source.types.taints
    if not any(taints):
        return

    def is_violated(text: str, offering: int) -> bool:
        tolerated = split_words(text)
        return ANY_TAINT not in tolerated and any(taint not in tolerated for taint in taints[offering])

    template = "tenant {tenant} is on VM {vm} at {start}, but does not tolerate the taints of its type {type}"
    yield report_segments(layout, _find_mismatches(layout, "tolerates", is_violated), template)


def _find_mismatches(layout: Layout, column: str, is_violated: Callable[[str, int], bool]) -> Ints:
    """Return the segments with `is_violated(cell, offering)`, which is called once for each distinct pair."""
    source = layout.instance.source
    texts = ["", *source.request_labels[column]]
    text_index = layout.get_segment_values(column).astype(np.int64) + 1
    pair_index, pairs = pd.factorize(text_index * len(source.types) + layout.vm_type[layout.vm])
    is_mismatch = [is_violated(texts[pair // len(source.types)], pair % len(source.types)) for pair in pairs.tolist()]
    return np.flatnonzero(np.array(is_mismatch, dtype=bool)[pair_index])


def check_max_per_vm(layout: Layout) -> Iterator[RuleViolations]:
    """Check that no VM hosts more tenants of a `group` than its `max_per_vm`."""
    source = layout.instance.source
    if source.request_labels["group"].empty:
        return
    template = "tenants {tenants} share VM {vm} at {time}, but the group {label} has max_per_vm = {limit}"
    yield report_crowded_labels(layout, "group", source.get_group_values("max_per_vm"), template)


def check_max_skew(layout: Layout) -> Iterator[RuleViolations]:
    """Check that the counts of a `group` in the zones that its `needs` allow differ by at most its `max_skew`."""
    source = layout.instance.source
    group_names = source.request_labels["group"]
    if len(source.zones) < 2 or group_names.empty:
        return
    max_skew = source.get_group_values("max_skew")
    segment = np.flatnonzero(np.isfinite(layout.get_segment_values("max_skew")))
    if not len(segment):
        return
    vm = layout.vm[segment]
    keys = layout.get_candidate_index(vm) * len(group_names) + layout.get_segment_values("group")[segment]
    sweep = SweepLine.from_intervals(keys, layout.segments.start[segment], layout.segments.end[segment])
    candidate, group = np.divmod(sweep.group, len(group_names))
    segment_zone = source.types.zone[layout.vm_type[vm]]
    counts = np.column_stack(  # (events, zones)
        [sweep.accumulate_weights((segment_zone == zone).astype(np.int64)) for zone in range(len(source.zones))]
    )
    is_counted = source.is_group_zone[group]
    skew = counts.max(axis=1, where=is_counted, initial=0) - counts.min(axis=1, where=is_counted, initial=len(segment))
    events = sweep.find_onsets(skew > max_skew[group])

    def describe_violation(index: int, _: VmFormatter) -> str:
        event = events[index]
        zones = np.flatnonzero(is_counted[event])
        zone_counts = ", ".join(f"{counts[event, zone]:,.0f} in {source.zones[zone]!r}" for zone in zones)
        return (
            f"at {layout.instance.clock.format_tick(sweep.time[event])} the group {group_names[group[event]]!r} "
            f"has {zone_counts}, but max_skew = {max_skew[group[event]]:.0f}"
        )

    yield RuleViolations(candidate[events] * (len(layout.vm_type) // layout.candidate_count), describe_violation)


def check_max_types(layout: Layout) -> Iterator[RuleViolations]:
    """Check that the VMs have at most `rules.max_types` distinct types, whatever their zones and markets."""
    source = layout.instance.source
    max_types = source.rules.max_types
    if max_types is None:
        return
    base_type, type_names = pd.factorize(source.types.type_name)
    vm = np.flatnonzero(layout.is_used)
    is_used = np.zeros((layout.candidate_count, len(type_names)), dtype=bool)
    is_used[layout.get_candidate_index(vm), base_type[layout.vm_type[vm]]] = True
    candidates = np.flatnonzero(is_used.sum(axis=1) > max_types)

    def describe_violation(index: int, _: VmFormatter) -> str:
        names = type_names[is_used[candidates[index]]]
        return f"the VMs have {len(names):,} types ({', '.join(map(repr, names))}), but rules.max_types = {max_types:,}"

    yield RuleViolations(candidates * (len(layout.vm_type) // layout.candidate_count), describe_violation)
