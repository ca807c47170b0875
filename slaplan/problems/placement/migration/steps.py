"""A migration as a table of steps, with the peak of the fleet."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slaplan.core.arrays import Ints
from slaplan.core.errors import Fault
from slaplan.core.garbage_collection import pause_garbage_collection
from slaplan.core.types import JsonObject
from slaplan.problems.placement.migration.deadlocks import DeadlockResolver
from slaplan.problems.placement.migration.limits import MigrationLimits
from slaplan.problems.placement.migration.scheduler import Step, WaveScheduler
from slaplan.problems.placement.primitives import NO_VM
from slaplan.problems.placement.readers.names import normalize_names

if TYPE_CHECKING:
    from slaplan.problems.placement.plan import Plan

ACTIONS = ("launch", "move", "stop")


@dataclass(frozen=True, eq=False)
class Migration:
    """The waves that lead from today's fleet to a plan. The steps of one wave may run at the same time.

    Attributes
    ----------
    steps : pandas.DataFrame
        The table of `steps.csv`: `wave`, `action`, `vm`, `type`, `tenant` and `from_vm`, followed by `zone` and
        `market` where the plan has them.
    wave_count : int
        The number of waves.
    peak_vms : int
        The most VMs that run in one wave.
    peak_cost : float
        The price of the most expensive wave's fleet, over the same period as the plan's cost.
    detour_count : int
        The moves to an intermediate VM, which break cycles. The plan's cost and `max_moves` do not count them.
    """

    steps: pd.DataFrame
    wave_count: int
    peak_vms: int
    peak_cost: float
    detour_count: int

    def summary(self) -> JsonObject:
        """Return the attributes other than `steps`, as in `result.json`.

        Returns
        -------
        dict
        """
        return {name: value for name, value in vars(self).items() if name != "steps"}


@dataclass(frozen=True)
class BlockedMigration:
    """A migration for which no order within the scenario's limits was found, and `overrides` under which one is."""

    overrides: dict[str, int | str]

    def build_fault(self) -> Fault:
        """Return the statement and its remedy."""
        limit_names = dict.fromkeys("the quotas" if key.endswith(".quota") else "max_skew" for key in self.overrides)
        options = " ".join(f"--set {shlex.quote(f'{key}={value}')}" for key, value in self.overrides.items())
        return Fault(
            f"No order of the moves was found that keeps {' and '.join(limit_names)}, so the plan has no steps.csv.",
            remedy="Raise these limits for the duration of the migration; this command writes the steps for them: "
            f"slaplan check SCENARIO PLAN_DIR {options} --out DIR",
        )

    def summary(self) -> JsonObject:
        """Return the entry of `result.json`."""
        return {"required_overrides": dict(self.overrides)}


def plan_migration(plan: Plan) -> Migration | BlockedMigration:
    """Return the migration to a valid plan of a snapshot."""
    instance = plan.instance
    fleet = instance.initial_fleet
    is_new = plan.initial_vm_index == NO_VM
    vm_index = np.where(is_new, len(fleet) + np.cumsum(is_new) - 1, plan.initial_vm_index)
    vm_type = np.append(fleet.type, plan.vm_type[is_new])
    target_vm = np.empty(len(instance.tenants), dtype=np.int64)
    target_vm[plan.tenant] = vm_index[plan.vm]
    is_in_plan = np.isin(np.arange(len(vm_type)), vm_index)
    limits = MigrationLimits(instance, instance.source.types.quota)
    with pause_garbage_collection():
        while True:  # Higher limits change the order, so they are confirmed by a run that starts with them.
            scheduler = WaveScheduler(limits, vm_type, is_in_plan, target_vm[instance.request_arrays.tenant])
            _schedule_waves(scheduler)
            if scheduler.limits is limits:
                break
            limits = scheduler.limits
    if overrides := limits.build_overrides():
        return BlockedMigration(overrides)
    return _build_migration(scheduler, fleet.name.append(plan.vm_names[: len(is_new)][is_new]))


def _build_migration(scheduler: WaveScheduler, names: pd.Index) -> Migration:
    """Return the steps of a finished `scheduler`, whose VMs of today and of the plan have `names`."""
    instance = scheduler.instance
    fleet = instance.initial_fleet
    steps = pd.DataFrame(scheduler.steps, columns=list(Step._fields)).astype({"wave": int, "vm": int, "tenant": int})
    offering_by_vm = _renumber_temporary_vms(steps, scheduler, len(names))
    steps = steps[steps["vm"] != NO_VM].copy()
    moves = steps[steps["action"] == "move"]
    moved_count = np.count_nonzero(instance.request_arrays.initial_vm_index != scheduler.target_vm)
    steps["wave"] = pd.factorize(steps["wave"], sort=True)[0] + 1
    steps["action"] = pd.Categorical(steps["action"], ACTIONS)
    steps = steps.sort_values(["wave", "action"], kind="stable", ignore_index=True)
    offering = offering_by_vm[steps["vm"]]
    period_price = instance.price_per_tick * np.ptp(instance.instants)
    vm_names = _name_vms(names, len(offering_by_vm))
    offerings = instance.source.offering_table.take(offering).reset_index(drop=True)
    table = pd.DataFrame(
        {
            "wave": steps["wave"],
            "action": steps["action"].astype("str"),
            "vm": vm_names[steps["vm"]],
            "type": offerings.pop("type"),
            "tenant": pd.Series(instance.tenants[instance.request_arrays.tenant]).reindex(steps["tenant"]).array,
            "from_vm": pd.Series(vm_names).reindex(steps["source_vm"]).array,
        }
    )
    return Migration(
        table.join(offerings),
        wave_count=steps["wave"].nunique(),
        peak_vms=round(_compute_peak(steps, len(fleet), np.ones(len(steps)))),
        peak_cost=_compute_peak(steps, period_price[fleet.type].sum(), period_price[offering]),
        detour_count=int(len(moves) - moved_count),
    )


def _schedule_waves(scheduler: WaveScheduler) -> None:
    resolver = DeadlockResolver(scheduler)
    while scheduler.priority or scheduler.stopping:
        scheduler.start_ready_moves()
        if not (scheduler.moving or scheduler.deferred or scheduler.stopping):
            resolver.resolve_deadlock()
        scheduler.finish_wave()
    for vm, is_in_plan in enumerate(scheduler.is_in_plan):
        if is_in_plan and vm not in scheduler.launch_wave:  # it has no tenant
            scheduler.launch_vm(vm)


def _renumber_temporary_vms(steps: pd.DataFrame, scheduler: WaveScheduler, named_count: int) -> Ints:
    """Give each launch that is followed by a stop a new index from `named_count`, and return each index's offering.

    The scheduler may stop a VM and launch it again. A VM that never gets a tenant gets the index NO_VM in `steps`.
    """
    offerings = scheduler.vm_type[:named_count]
    is_launch = steps["action"] == "launch"
    is_relevant = steps["vm"].isin(set(steps["vm"][is_launch]) & set(steps["vm"][steps["action"] == "stop"]))
    open_rows: dict[int, list[int]] = {}  # the rows since each running VM's launch
    for row in np.flatnonzero(is_relevant).tolist():
        _, action, vm, _, _ = scheduler.steps[row]
        if action == "launch":
            open_rows[vm] = []
        if vm not in open_rows:
            continue
        open_rows[vm].append(row)
        if action == "stop":
            rows = open_rows.pop(vm)
            is_used = any(scheduler.steps[other_row].action == "move" for other_row in rows)
            steps.loc[rows, "vm"] = len(offerings) if is_used else NO_VM
            if is_used:
                offerings.append(scheduler.vm_type[vm])
    previous_vm = steps["vm"].groupby(steps["tenant"]).shift()
    steps["source_vm"] = previous_vm.where(steps["action"] == "move").fillna(steps["source_vm"]).astype(int)
    return np.array(offerings, dtype=np.int64)


def _name_vms(names: pd.Index, vm_count: int) -> pd.Index:
    """Return `names`, followed by unused names for the temporary VMs."""
    generated_names = "temporary-" + pd.RangeIndex(1, vm_count + 1).astype("str")
    return names.append(generated_names[~generated_names.isin(normalize_names(names))])[:vm_count]


def _compute_peak(steps: pd.DataFrame, initial_total: float, amounts: np.ndarray) -> float:
    """Return the highest sum of the running VMs' amounts. A VM counts in the waves of its launch and of its stop."""
    wave = steps["wave"].to_numpy()
    changes = np.bincount(wave, np.where(steps["action"] == "launch", amounts, 0), wave.max(initial=0) + 2)
    changes[1:] -= np.bincount(wave, np.where(steps["action"] == "stop", amounts, 0), len(changes) - 1)
    return float(initial_total + changes.cumsum().max())
