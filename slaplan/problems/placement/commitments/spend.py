"""The spend of VMs under each commitment, and the net cost that the evaluator adds to their list price."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats, Ints, SweepLine
from slaplan.problems.commitments.terms import NO_COMMITMENT, Commitments, PlanSpend, SpendCurve

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance
    from slaplan.problems.placement.layout import Layout
    from slaplan.problems.placement.plan import Plan

SIGNIFICANT_DIGITS = 13  # of the highest spend; the further digits of a running sum are rounding errors


def get_commitments(instance: Instance) -> Commitments:
    """Return the commitments, for a caller that has established that `instance` has some."""
    assert instance.commitments is not None
    return instance.commitments


def fix_owned_levels(instance: Instance) -> Instance:
    """Return the instance in which each level is `owned`, as it is for today's fleet."""
    commitments = instance.commitments
    return (
        instance if commitments is None else replace(instance, commitments=commitments.with_levels(commitments.owned))
    )


def compute_plan_curves(plan: Plan) -> tuple[SpendCurve, ...]:
    """Return the curve of each commitment for a valid `plan`."""
    return _compute_curves(plan.instance, plan.vm_type, plan.launch, plan.stop)


def compute_full_period_curves(instance: Instance, vm_type: Ints) -> tuple[SpendCurve, ...]:
    """Return the curve of each commitment for VMs of the types `vm_type` that run throughout the horizon."""
    launch = np.full(len(vm_type), instance.first_instant)
    return _compute_curves(instance, vm_type, launch, np.full(len(vm_type), instance.last_instant))


def compute_plan_spend(plan: Plan) -> PlanSpend:
    """Return the list cost and the curves of a valid `plan`."""
    breakdown = plan.instance.evaluate(plan).breakdown
    return PlanSpend(sum(breakdown.values()) - breakdown["commitments"], compute_plan_curves(plan))


def compute_net_costs(layout: Layout) -> Floats:
    """Return each candidate's sum of the commitments' net costs, at the cheapest allowed levels."""
    commitments = get_commitments(layout.instance)
    net_costs = []
    for vms in np.arange(len(layout.vm_type)).reshape(layout.candidate_count, -1):
        used = vms[layout.is_used[vms]]
        curves = _compute_curves(layout.instance, layout.vm_type[used], layout.launch[used], layout.stop[used])
        net_costs.append(commitments.compute_net_costs(curves, commitments.choose_levels(curves)).sum())
    return np.array(net_costs)


def _compute_curves(instance: Instance, vm_type: Ints, launch: Floats, stop: Floats) -> tuple[SpendCurve, ...]:
    """Return the curve of each commitment for the VMs that the (vms,) arrays describe."""
    commitments = get_commitments(instance)
    commitment = commitments.type_commitment[vm_type]
    start = launch.clip(min=instance.first_instant)
    end = stop.clip(max=instance.last_instant)
    vms = np.flatnonzero((commitment != NO_COMMITMENT) & (start < end))
    if not len(vms):
        return (SpendCurve(np.empty(0), np.empty(0)),) * len(commitments)
    sweep = SweepLine.from_intervals(commitment[vms], start[vms], end[vms])
    spend = sweep.accumulate_weights(instance.source.types.price[vm_type[vms]])
    spend = spend.round(SIGNIFICANT_DIGITS - math.ceil(math.log10(spend.max() or 1)))
    periods = np.flatnonzero(sweep.is_last_at_time & (sweep.count_open_intervals() > 0))
    hours = (sweep.time[periods + 1] - sweep.time[periods]) * instance.clock.hours_per_tick
    offsets = np.searchsorted(sweep.group[periods], np.arange(1, len(commitments)))
    return tuple(map(SpendCurve.from_periods, np.split(spend[periods], offsets), np.split(hours, offsets)))
