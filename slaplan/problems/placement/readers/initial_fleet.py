"""Reads the table `today`, which lists the initial fleet and its tenants."""

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.core.clock import Clock
from slaplan.core.errors import suggest_name
from slaplan.io.tables import FaultCollector, Table
from slaplan.problems.placement.primitives import NO_VM, InitialFleet
from slaplan.problems.placement.readers.names import read_offering_names, resolve_names
from slaplan.problems.placement.readers.replicas import REPLICA_SEPARATOR
from slaplan.problems.placement.source import Source


def read_initial_fleet(
    table: Table | None, source: Source, tenants: pd.Index, first_start: Floats, clock: Clock, faults: FaultCollector
) -> tuple[InitialFleet, Ints]:
    """Return the fleet, and each tenant's VM in it or NO_VM. `first_start` is each tenant's earliest start."""
    tenant_vm = np.full(len(tenants), NO_VM)
    if table is None:
        return InitialFleet(pd.Index([], dtype="str"), np.empty(0, dtype=np.int64)), tenant_vm
    vm, vm_names = pd.factorize(table.frame["vm"])
    types = source.types.name
    type_names = pd.Index(resolve_names(read_offering_names(table, source.zones, source.has_markets), types))
    tenant_names = _resolve_tenant_names(table.get_strings("tenant"), tenants)
    row_type = types.get_indexer(type_names)
    tenant = tenants.get_indexer(tenant_names)
    vm_type = row_type[np.unique(vm, return_index=True)[1]]
    first_instant = first_start.min()
    faults.add_rows(
        table,
        row_type < 0,
        lambda row: _describe_unknown_offering(table, row, source),
        column="type",
    )
    faults.add_rows(
        table,
        row_type != vm_type[vm],
        lambda row: f"VM {vm_names[vm[row]]!r} has the type {type_names[row]!r}, but another in an earlier row.",
        column="type",
        remedy="Give the VM one type and one zone." if source.zones else "Give the VM one type.",
    )
    faults.add_rows(
        table,
        (tenant_names != "") & ((tenant < 0) | (first_start[tenant] > first_instant)),
        lambda row: (
            f"tenant {tenant_names[row]!r} has no request that starts at the first instant, "
            f"{clock.format_tick(first_instant)}."
        ),
        column="tenant",
        remedy="Add one, or empty this cell if the tenant is gone.",
    )
    faults.add_rows(
        table,
        (tenant >= 0) & pd.Index(tenant).duplicated(),
        lambda row: f"tenant {tenant_names[row]!r} is also in an earlier row, with another spelling.",
        column="tenant",
        remedy="Keep one row.",
    )
    tenant_vm[tenant[tenant >= 0]] = vm[tenant >= 0]
    return InitialFleet(vm_names, vm_type), tenant_vm


def _resolve_tenant_names(references: pd.Series, tenants: pd.Index) -> pd.Index:
    """Return the tenants' own spellings. `web` and `web#1` are one tenant before and after a change of `replicas`."""
    names = pd.Index(resolve_names(references, tenants))
    is_unknown = tenants.get_indexer(names) < 0
    if not is_unknown.any():
        return names
    suffix = f"{REPLICA_SEPARATOR}1"
    alternatives = (names + suffix).where(~names.str.endswith(suffix), names.str.removesuffix(suffix))
    return names.where(~is_unknown | (tenants.get_indexer(alternatives) < 0), alternatives)


def _describe_unknown_offering(table: Table, row: int, source: Source) -> str:
    type_names = source.types.type_name.unique()
    type_name = resolve_names(table.get_strings("type").iloc[[row]], type_names).iloc[0]
    zone = table.get_strings("zone").iloc[row]
    if type_name not in type_names:
        return f"there is no type {type_name!r}. {suggest_name(type_name, type_names)}"
    if len(source.zones) > 1 and not zone:
        return f"the VM has no zone. State one of {', '.join(source.zones)} in the column zone."
    if source.zones and zone and zone.lower() not in map(str.lower, source.zones):
        return f"there is no zone {zone!r}. {suggest_name(zone, source.zones)}"
    offered = ", ".join(map(repr, source.types.name[source.types.type_name == type_name]))
    return f"the type {type_name!r} is not offered in this zone or market. Its offerings are {offered}."
