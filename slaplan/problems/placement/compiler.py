"""Compiles a scenario's rules to the primitives. No algorithm reads a rule in any other form.

A new rule is one function here, listed in `ELIGIBILITY_RULES` or `GROUP_RULES`, and its independent check in
`rules.py`. See docs/development/adding-a-rule.md.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.clock import Clock
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.labels import ANY_TAINT, parse_conditions, split_words
from slaplan.problems.placement.primitives import (
    NO_GROUP,
    Budgets,
    DemandArrays,
    FailureScope,
    InitialFleet,
    LifetimeRules,
    MoveTiming,
    RequestArrays,
    StartCosts,
    TypeArrays,
    ZoneSpread,
)
from slaplan.problems.placement.source import Source

MOVE_TIMINGS = {"none": MoveTiming.NEVER, "own": MoveTiming.OWN_REQUESTS, "any": MoveTiming.ANY_INSTANT}


@dataclass(frozen=True, eq=False)
class Eligibility:
    """The types that one rule allows for each request. Requests of one class have the same types."""

    request_class: Ints  # (requests,) in the order of `Source.requests`
    is_eligible: Bools  # (types, classes)


@dataclass(frozen=True, eq=False)
class Groups:
    """The disjoint groups of one rule. All requests of a tenant must be in the same group."""

    request_group: Ints  # (requests,) in the order of `Source.requests`; NO_GROUP for none
    limits: Ints  # (groups,) the most members on one VM at a time, at least 1


def compile_editions(source: Source) -> Eligibility:
    """Allow a request only on the types that host its edition."""
    return Eligibility(source.request_values["edition"] + 1, source.types.supports_edition)


def compile_needs(source: Source) -> Eligibility:
    """Allow a request only on the offerings whose labels satisfy its `needs`."""
    texts = source.request_labels["needs"]
    is_eligible = np.ones((len(source.types), len(texts) + 1), dtype=bool)
    is_satisfied: dict[str, list[bool]] = {}  # by condition, for each offering
    for request_class, text in enumerate(texts, start=1):
        for condition in parse_conditions(text):
            if condition.text not in is_satisfied:
                values = (labels.get(condition.key) for labels in source.offering_labels)
                is_satisfied[condition.text] = list(map(condition.is_satisfied_by, values))
            is_eligible[:, request_class] &= is_satisfied[condition.text]
    return Eligibility(source.request_values["needs"].astype(np.int64) + 1, is_eligible)


def compile_taints(source: Source) -> Eligibility:
    """Allow a request only on the offerings whose taints it tolerates."""
    tolerations = [set(split_words(text)) for text in ("", *source.request_labels["tolerates"])]
    is_eligible = [
        [ANY_TAINT in tolerated or tolerated.issuperset(taints) for tolerated in tolerations]
        for taints in source.types.taints
    ]
    return Eligibility(source.request_values["tolerates"].astype(np.int64) + 1, np.array(is_eligible))


def compile_overhead(source: Source) -> Eligibility:
    """Allow no request on an offering whose overhead exceeds its capacity."""
    is_usable = np.asarray((source.types.overhead <= source.types.capacity).all(axis=1))
    return Eligibility(np.zeros(len(source.requests), dtype=np.int64), is_usable[:, None])


def compile_max_per_vm(source: Source) -> Groups:
    """Allow at most `max_per_vm` tenants of each `group` on a VM."""
    limits = source.get_group_values("max_per_vm")
    is_binding = limits < _count_group_rows(source)
    return Groups(_renumber_groups(source, is_binding), limits[is_binding].astype(np.int64))


def compile_max_skew(source: Source) -> tuple[Ints, ZoneSpread]:
    """Return the spread group of each row of `source.requests`, and the groups whose `max_skew` can be exceeded."""
    max_skew = source.get_group_values("max_skew")
    is_counted = source.is_group_zone if source.zones else np.ones((len(max_skew), 1), dtype=bool)
    is_binding = (max_skew < _count_group_rows(source)) & (is_counted.sum(axis=1) > 1)
    spread = ZoneSpread(max_skew[is_binding].astype(np.int64), is_counted[is_binding])
    return _renumber_groups(source, is_binding), spread


def _count_group_rows(source: Source) -> Ints:
    group = source.request_values["group"]
    return np.bincount(group[group >= 0], minlength=len(source.request_labels["group"]))


def _renumber_groups(source: Source, is_kept: Bools) -> Ints:
    """Return each request's index among the groups with `is_kept`, or NO_GROUP."""
    new_index = np.where(is_kept, np.cumsum(is_kept) - 1, NO_GROUP)
    return np.append(new_index, NO_GROUP)[source.request_values["group"]]


def compile_apart(source: Source) -> Groups:
    """Allow at most one tenant of each `apart` label on a VM."""
    return Groups(source.request_values["apart"], np.full(len(source.request_labels["apart"]), 1))


ELIGIBILITY_RULES: tuple[Callable[[Source], Eligibility], ...] = (
    compile_editions,
    compile_needs,
    compile_taints,
    compile_overhead,
)
GROUP_RULES: tuple[Callable[[Source], Groups], ...] = (compile_apart, compile_max_per_vm)


def compute_usable_capacity(allocatable_capacity: Floats, source: Source) -> Floats:
    """Return the part of each (types, resources) `allocatable_capacity` that tenants may use."""
    return allocatable_capacity * (1 - source.headroom)


def compile_instance(
    source: Source,
    demand: DemandArrays,
    initial_fleet: InitialFleet,
    clock: Clock,
    tenants: pd.Index,
    resources: tuple[str, ...],
) -> Instance:
    """Return the instance whose primitives express the rules of `source`."""
    rules = source.rules
    eligibility = reduce(_intersect_eligibility, (compile_rule(source) for compile_rule in ELIGIBILITY_RULES))
    groups, group_limits = _stack_groups([compile_rule(source) for compile_rule in GROUP_RULES], len(demand))
    spread_group, spread = compile_max_skew(source)
    allocatable_capacity = (source.types.capacity - source.types.overhead).clip(0)
    replica_set = np.full(len(demand), NO_GROUP) if source.table_row is None else source.table_row[demand.source_index]
    request_arrays = RequestArrays(
        **demand.get_arrays(),
        eligibility_class=eligibility.request_class[demand.source_index].astype(np.int64),
        groups=groups[demand.source_index],
        may_move=~source.request_values["pinned"][demand.source_index],
        needs_backup=source.needs_backup[demand.source_index],
        spread_group=spread_group[demand.source_index],
        replica_set=replica_set,
    )
    types = TypeArrays(
        name=source.types.name,
        usable_capacity=compute_usable_capacity(allocatable_capacity, source),
        is_eligible=eligibility.is_eligible,
        max_count=source.types.quota,
        peak_fee=source.types.peak_fee,
        price=source.types.price,
        boot_seconds=source.types.boot_seconds,
        launch_fee=source.types.launch_fee,
        allocatable_capacity=allocatable_capacity,
        base_type=pd.factorize(source.types.type_name)[0],
        zone=source.types.zone,
        is_spot=source.types.is_spot,
    )
    return Instance(
        request_arrays=request_arrays,
        types=types,
        initial_fleet=initial_fleet,
        group_limits=group_limits,
        lifetime=LifetimeRules(allows_prelaunch=rules.prelaunch, allows_idle=rules.idle),
        start_costs=StartCosts(source.sla.limits, source.sla.rates, source.sla.fixed_penalty, rules.move_fee),
        move_timing=MOVE_TIMINGS[rules.moves],
        budgets=Budgets(max_moves=rules.max_moves, max_violations=rules.max_violations),
        max_types=rules.max_types,
        spread=spread,
        failure_scope=FailureScope(rules.survive),
        clock=clock,
        tenants=tenants,
        resources=resources,
        source=source,
    )


def _intersect_eligibility(first: Eligibility, second: Eligibility) -> Eligibility:
    """Return the eligibility under both rules, with one class for each pair of classes that occurs."""
    if second.is_eligible.all():
        return first
    class_count = second.is_eligible.shape[1]
    request_class, pairs = pd.factorize(first.request_class.astype(np.int64) * class_count + second.request_class)
    first_class, second_class = np.divmod(pairs, class_count)
    return Eligibility(request_class, first.is_eligible[:, first_class] & second.is_eligible[:, second_class])


def _stack_groups(rules: list[Groups], request_count: int) -> tuple[Ints, Ints]:
    """Return the (requests, at least 1) memberships with a column for each rule in use, and the (groups,) limits."""
    columns = []
    limits = np.empty(0, dtype=np.int64)
    for rule in rules:
        is_member = rule.request_group != NO_GROUP
        if is_member.any():
            columns.append(np.where(is_member, rule.request_group.astype(np.int64) + len(limits), NO_GROUP))
            limits = np.append(limits, rule.limits)
    return np.column_stack(columns or [np.full(request_count, NO_GROUP)]), limits
