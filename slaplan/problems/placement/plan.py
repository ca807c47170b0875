"""A placement plan: VMs, and tenants' stays on them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints, mark_run_starts, sort_by_group_and_time
from slaplan.core.settings import Format
from slaplan.io.tables import Column, TableSource, read_plan_tables
from slaplan.problems.placement.primitives import NO_VM
from slaplan.problems.placement.readers.columns import MARKET_COLUMN, ZONE_COLUMN
from slaplan.problems.placement.readers.names import normalize_names, read_offering_names, resolve_names
from slaplan.problems.placement.segments import Segments

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

PLAN_COLUMNS = {
    "vms": (
        Column("vm", "text", unique=True),
        Column("type", "text"),
        Column("launch", "time"),
        Column("stop", "time"),
    ),
    "stays": (Column("tenant", "text"), Column("vm", "text"), Column("start", "time"), Column("end", "time")),
}
BACKUP_COLUMN = Column("backup_vm", "text", optional=True, nullable=True)


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A placement plan, which may or may not be valid.

    `vms` and `stays` give the plan as tables. The arrays hold the same data as indices and ticks of `instance`.
    A plan that was read from tables may use names that the problem lacks; their indices follow the known ones.

    Attributes
    ----------
    instance : Instance
        The compiled problem that the indices and ticks refer to.
    vm_type, launch, stop : numpy.ndarray
        (vms,) Each VM's index in `type_names`, and its lifetime.
    initial_vm_index : numpy.ndarray
        (vms,) Each VM's index in today's fleet, or -1 for a new VM.
    tenant, vm, start, end : numpy.ndarray
        (stays,) Each stay's index in `tenant_names`, its VM, and its interval.
    tenant_names, type_names : pandas.Index
        The problem's names, followed by the unknown ones that the plan uses.
    given_vm_names : pandas.Index or None
        The names of the VMs, if the plan was read from tables.
    backup_vm : numpy.ndarray or None
        (stays,) The VM on which the tenant restarts after a failure, or -1. None stands for no backups.
    """

    instance: Instance
    vm_type: Ints
    launch: Floats
    stop: Floats
    initial_vm_index: Ints
    tenant: Ints
    vm: Ints
    start: Floats
    end: Floats
    tenant_names: pd.Index
    type_names: pd.Index
    given_vm_names: pd.Index | None = None
    backup_vm: Ints | None = None

    def __repr__(self) -> str:
        """Return the numbers of VMs and stays."""
        return f"<Plan: {len(self.launch):,} VMs, {len(self.start):,} stays>"

    @classmethod
    def from_segments(
        cls,
        instance: Instance,
        segments: Segments,
        vm: Ints,
        vm_type: Ints,
        launch: Floats | None = None,
        stop: Floats | None = None,
        backup_vm: Ints | None = None,
    ) -> Plan:
        """Build the plan that puts each segment on a VM.

        Parameters
        ----------
        instance : Instance
            The compiled problem.
        segments : Segments
            The intervals to place.
        vm : numpy.ndarray
            (segments,) The VM of each. The first VM indices are those of the initial fleet.
        vm_type : numpy.ndarray
            (vms,) The type of each VM.
        launch, stop : numpy.ndarray, optional
            (vms,) In ticks. By default, a VM runs from the start of its first segment to the end of its last.
        backup_vm : numpy.ndarray, optional
            (segments,) The backup of each, or -1. A VM also runs while it is a backup.

        Returns
        -------
        Plan
            The plan, without the VMs that have no segment.
        """
        first_start, last_end = compute_vm_lifetimes(instance, segments, vm, len(vm_type))
        if backup_vm is not None:
            protected = np.flatnonzero(backup_vm != NO_VM)
            lifetimes = compute_vm_lifetimes(instance, segments.take(protected), backup_vm[protected], len(vm_type))
            first_start = np.minimum(first_start, lifetimes[0])
            last_end = np.maximum(last_end, lifetimes[1])
        if launch is None:
            launch = first_start
        if stop is None:
            stop = last_end
        used_vms = np.flatnonzero(np.isfinite(last_end))
        used_vms = used_vms[np.argsort(launch[used_vms], kind="stable")]
        new_index = np.zeros(len(vm_type), dtype=np.int64)
        new_index[used_vms] = np.arange(len(used_vms))
        starts_stay = ~segments.continues_previous | mark_run_starts(vm)
        return cls(
            instance,
            vm_type[used_vms],
            launch[used_vms],
            stop[used_vms],
            initial_vm_index=np.where(used_vms < len(instance.initial_fleet), used_vms, NO_VM),
            tenant=instance.request_arrays.tenant[segments.request_index[starts_stay]],
            vm=new_index[vm[starts_stay]],
            start=segments.start[starts_stay],
            end=segments.end[np.roll(starts_stay, -1)],
            tenant_names=instance.tenants,
            type_names=instance.types.name,
            backup_vm=None if backup_vm is None else np.append(new_index, NO_VM)[backup_vm[starts_stay]],
        )

    @classmethod
    def read(cls, instance: Instance, sources: Mapping[str, TableSource], format: Format) -> Plan:
        """Read a plan from its tables.

        Parameters
        ----------
        instance : Instance
            The compiled problem.
        sources : mapping
            A path or a DataFrame for each of "vms" and "stays".
        format : Format
            The scenario's `[format]`.

        Returns
        -------
        Plan
            The plan, which is not checked against the rules.

        Raises
        ------
        InputError
            If a table cannot be parsed.
        """
        source = instance.source
        vm_columns: tuple[Column, ...] = PLAN_COLUMNS["vms"]
        if source.zones:
            vm_columns += (replace(ZONE_COLUMN, optional=len(source.zones) == 1, nullable=len(source.zones) == 1),)
        if source.has_markets:
            vm_columns += (MARKET_COLUMN,)
        stay_columns: tuple[Column, ...] = PLAN_COLUMNS["stays"]
        if source.rules.survive != "none":
            stay_columns += (BACKUP_COLUMN,)
        table_specs = {"vms": (sources["vms"], vm_columns), "stays": (sources["stays"], stay_columns)}
        vms, stays = read_plan_tables(table_specs, format).values()
        listed_names = pd.Index(vms.frame["vm"])
        if len(instance.initial_fleet):
            resolved_names = pd.Index(resolve_names(vms.frame["vm"], instance.initial_fleet.name))
            listed_names = listed_names.where(resolved_names.duplicated(keep=False), resolved_names)
        offering_names = read_offering_names(vms, source.zones, source.has_markets)
        vm_type, type_names = _encode_names(offering_names, instance.types.name)
        tenant, tenant_names = _encode_names(stays.frame["tenant"], instance.tenants)
        vm, vm_names = _encode_names(stays.frame["vm"], listed_names)
        backup_vm = None
        if BACKUP_COLUMN.name in stays:
            backup_names = stays.get_strings(BACKUP_COLUMN.name)
            backup_vm = np.where(backup_names == "", NO_VM, _encode_names(backup_names, listed_names)[0])
        to_ticks = instance.clock.to_ticks
        return cls(
            instance,
            vm_type,
            launch=to_ticks(vms.frame["launch"], vms.source_name),
            stop=to_ticks(vms.frame["stop"], vms.source_name),
            initial_vm_index=instance.initial_fleet.name.get_indexer(listed_names),
            tenant=tenant,
            vm=vm,
            start=to_ticks(stays.frame["start"], stays.source_name),
            end=to_ticks(stays.frame["end"], stays.source_name),
            tenant_names=tenant_names,
            type_names=type_names,
            given_vm_names=vm_names,
            backup_vm=backup_vm,
        )

    def with_instance(self, instance: Instance) -> Plan:
        """Return the same plan for an `instance` with the same tenants, clock and initial fleet.

        The types are matched by name, and the evaluator reports any that `instance` lacks.
        """
        if instance.types.name is self.type_names:
            return replace(self, instance=instance)
        type_index, type_names = _encode_names(self.type_names.to_series(), instance.types.name)
        return replace(self, instance=instance, vm_type=type_index[self.vm_type], type_names=type_names)

    def get_backup_vms(self) -> Ints:
        """Return the backup VM of each stay, with -1 for none."""
        return np.full(len(self.vm), NO_VM) if self.backup_vm is None else self.backup_vm

    def split_into_segments(self) -> tuple[Segments, Ints]:
        """Return the stays split at the boundaries of the requests, and the VM of each segment."""
        order, tenant, start = sort_by_group_and_time(self.tenant, self.start)
        segments, stay = Segments.from_stays(self.instance.request_arrays, tenant, start, self.end[order])
        return segments, self.vm[order][stay]

    @cached_property
    def vm_names(self) -> pd.Index:
        """The names of the VMs. New VMs are named vm-1, vm-2 and so on, skipping the names of today's."""
        if self.given_vm_names is not None:
            return self.given_vm_names
        initial_names = self.instance.initial_fleet.name
        is_new = self.initial_vm_index == NO_VM
        generated_names = "vm-" + pd.RangeIndex(1, is_new.sum() + len(initial_names) + 1).astype("str")
        names = initial_names.append(generated_names[~generated_names.isin(normalize_names(initial_names))])
        return names[np.where(is_new, len(initial_names) + np.cumsum(is_new) - 1, self.initial_vm_index)]

    @property
    def vms(self) -> pd.DataFrame:
        """The table of VMs, with the columns `vm`, `type`, `launch` and `stop`.

        With zones it has the column `zone`, and if a type is offered both on demand and as spot, `market`.
        """
        clock = self.instance.clock
        offerings = self.instance.source.offering_table.reindex(range(len(self.type_names)))
        offerings["type"] = offerings["type"].fillna(pd.Series(self.type_names))  # for the unknown offerings
        return pd.DataFrame(
            {
                "vm": self.vm_names[: len(self.launch)],
                **{name: column.array.take(self.vm_type) for name, column in offerings.items()},
                "launch": clock.to_times(self.launch),
                "stop": clock.to_times(self.stop),
            }
        )

    @property
    def stays(self) -> pd.DataFrame:
        """The table of stays in order of start, with the columns `tenant`, `vm`, `start` and `end`.

        Under `rules.survive` it has the column `backup_vm`, which is empty for a tenant without a backup.
        """
        clock = self.instance.clock
        order = np.argsort(self.start, kind="stable")
        table = pd.DataFrame(
            {
                "tenant": self.tenant_names[self.tenant[order]],
                "vm": self.vm_names[self.vm[order]],
                "start": clock.to_times(self.start[order]),
                "end": clock.to_times(self.end[order]),
            }
        )
        if self.instance.source.rules.survive != "none":
            table["backup_vm"] = self.vm_names.array.take(self.get_backup_vms()[order], allow_fill=True)
        return table

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return `vms` and `stays` under those names."""
        return {"vms": self.vms, "stays": self.stays}


def compute_vm_lifetimes(
    instance: Instance, segments: Segments, vm: Ints, vm_count: int, vms_per_candidate: int = 0
) -> tuple[Floats, Floats]:
    """Return each VM's latest possible launch and earliest possible stop, which is infinite without a segment.

    The initial fleet has the first VM indices, in a batch those of every `vms_per_candidate` VMs.
    """
    launch = np.full(vm_count, np.inf)
    stop = np.full(vm_count, -np.inf)
    np.minimum.at(launch, vm, segments.start)
    np.maximum.at(stop, vm, segments.end)
    launch.reshape(-1, vms_per_candidate or vm_count)[:, : len(instance.initial_fleet)] = instance.first_instant
    return launch, stop


def _encode_names(names: pd.Series, known_names: pd.Index) -> tuple[Ints, pd.Index]:
    """Return the index of each name, and `known_names` extended by the unknown ones."""
    codes, all_names = pd.factorize(known_names.append(pd.Index(resolve_names(names, known_names))))
    return codes[len(known_names) :], all_names
