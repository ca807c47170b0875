"""Converts the directory of an earlier plan to the table `today`."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from slaplan.core.formatting import format_count
from slaplan.core.settings import Format
from slaplan.io.tables import FaultCollector, Table, read_plan_tables
from slaplan.io.tables.files import find_table_files
from slaplan.problems.placement.plan import PLAN_COLUMNS
from slaplan.problems.placement.readers.columns import MARKET_COLUMN, ZONE_COLUMN
from slaplan.problems.placement.readers.names import normalize_names
from slaplan.problems.placement.readers.replicas import REPLICA_SEPARATOR


def find_plan_files(source: object) -> dict[str, Path]:
    """Return the files of the plan's tables if `source` is a directory, and otherwise an empty dict."""
    if isinstance(source, str | Path) and Path(source).is_dir():
        return find_table_files(Path(source), tuple(PLAN_COLUMNS))
    return {}


def read_previous_plan(files: dict[str, Path], requests: Table, format: Format) -> Table:
    """Return the plan's fleet just before the first of `requests` starts, or its last fleet if it ends earlier.

    The tenants that have no request at the first instant are left out, and their VMs stay.
    """
    table_specs = {
        "vms": (files["vms"], (*PLAN_COLUMNS["vms"], ZONE_COLUMN, MARKET_COLUMN)),
        "stays": (files["stays"], PLAN_COLUMNS["stays"]),
    }
    vm_table, stay_table = read_plan_tables(table_specs, format).values()
    vms = vm_table.frame
    stays = stay_table.frame
    faults = FaultCollector()
    faults.add_rows(
        stay_table,
        ~stays["vm"].isin(vms["vm"]),
        lambda row: f"there is no VM {stays['vm'].iloc[row]!r} in {vm_table.source_name}.",
        column="vm",
        remedy="Add it there.",
    )
    faults.raise_if_any()
    first_rows = requests.frame
    time = stays["end"].max()
    if "start" in requests:
        first_start = first_rows["start"].min()
        first_rows = first_rows[first_rows["start"] == first_start]
        if _are_comparable(first_rows["start"], stays["start"]) and first_start < time:
            time = max(first_start, _find_second_instant(stays))  # The plan's first fleet stands for earlier times.
    stays = stays[(stays["start"] < time) & (time <= stays["end"])]
    vms = vms[(vms["launch"] < time) & (time <= vms["stop"])].drop(columns=["launch", "stop"])
    is_requested = _mark_requested_tenants(stays["tenant"], replace(requests, frame=first_rows))
    frame = vms.rename_axis("row").reset_index().merge(stays.loc[is_requested, ["vm", "tenant"]], how="left", on="vm")
    notes = []
    if not is_requested.all():
        count = format_count(int((~is_requested).sum()), "tenant")
        notes.append(f"{stay_table.source_name}: left out {count} without a request at the first instant.")
    return Table(vm_table.source_name, frame.set_index("row").rename_axis(None), tuple(notes))


def _are_comparable(first: pd.Series, second: pd.Series) -> bool:
    """Return whether both columns hold numbers, naive timestamps, or timestamps with a time zone."""
    kinds = [(times.dtype.kind, isinstance(times.dtype, pd.DatetimeTZDtype)) for times in (first, second)]
    return kinds[0] == kinds[1]


def _find_second_instant(stays: pd.DataFrame) -> float | pd.Timestamp:
    instants = pd.concat([stays["start"], stays["end"]])
    return instants[instants > instants.min()].min()


def _mark_requested_tenants(tenants: pd.Series, requests: Table) -> pd.Series:
    """Return whether each of `tenants` is the tenant of a row of `requests`, or one of that row's replicas."""
    keys = normalize_names(pd.Index(requests.frame["tenant"]))
    replica_counts = pd.Series(requests.get_values("replicas", 1.0), keys).groupby(level=0).max()
    names = pd.Series(normalize_names(pd.Index(tenants)), tenants.index)
    parts = names.str.extract(rf"^(.*){REPLICA_SEPARATOR}(\d{{1,9}})$")
    return (names.map(replica_counts) >= 1) | (parts[0].map(replica_counts) >= parts[1].astype(float))
