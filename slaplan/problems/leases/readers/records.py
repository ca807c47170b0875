"""Conversion of the parsed `nodes` and `leases` tables to arrays, with the range checks on their cells."""

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.clock import SECONDS_PER_UNIT, Clock, TimeUnit
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.io.tables import FaultCollector, Table
from slaplan.problems.leases.instance import MAX_TIME, Nodes, Requests, find_distinct_rows, to_microseconds
from slaplan.problems.leases.readers.columns import (
    LOWEST_PRECEDENCE,
    MAX_AMOUNT,
    MAX_MACHINES,
    MAX_PLATFORMS,
    PENALTIES,
    WEIGHTS,
)


def build_nodes(table: Table, site_names: pd.Index, faults: FaultCollector) -> Nodes:
    """Convert the `nodes` table, and add a fault for each cell that is out of range."""
    return Nodes(
        name=pd.Index(table.frame["node"]),
        site=_read_sites(table, site_names, faults),
        speed=_read_amounts(table, "speed", faults),
        memory=_read_amounts(table, "memory", faults),
        slots=_read_integers(table, "slots", 1, MAX_MACHINES, faults),
        precedence=_read_integers(table, "precedence", LOWEST_PRECEDENCE, LOWEST_PRECEDENCE, faults),
    )


def build_requests(
    table: Table, site_names: pd.Index, platform: Ints, clock: Clock, time_unit: TimeUnit, faults: FaultCollector
) -> Requests:
    """Convert the `leases` table, and add a fault for each cell that is out of range."""
    arrival, duration, deadline = _read_times(table, clock, time_unit, faults)
    max_wait = to_microseconds(table.get_values("max_wait", np.inf), SECONDS_PER_UNIT[time_unit])
    payment = _read_amounts(table, "payment", faults)
    flexibility = table.get_values("flexibility", 0.0)
    faults.add_rows(
        table,
        flexibility >= 1,
        lambda row: f"flexibility is {flexibility[row]:g}.",
        column="flexibility",
        remedy="Give a share below 1, such as 25%.",
    )
    weights = np.column_stack([table.get_values(name, 1.0) for name in WEIGHTS])
    faults.add_rows(table, ~weights.any(axis=1), lambda _: "all four weights are 0.", remedy="Raise at least one.")
    return Requests(
        name=pd.Index(table.frame["lease"]),
        origin_site=_read_sites(table, site_names, faults),
        platform=platform,
        arrival=arrival,
        duration=duration,
        latest_on_time_start=arrival + max_wait,
        latest_start=np.where(np.isnan(deadline), np.inf, deadline - duration),
        machines=_read_integers(table, "machines", 1, MAX_MACHINES, faults),
        cpu=_read_amounts(table, "cpu", faults),
        memory=_read_amounts(table, "memory", faults),
        flexibility=flexibility,
        offered_payment=payment,
        pays=table.get_values("pays", True).astype(bool),
        weights=weights,
        # With a default of 0, a breach would be free, and the optimal plan would breach every agreement.
        **{name: table.get_values(name) if name in table else payment for name in PENALTIES},
    )


def match_platforms(leases: Table, nodes: Table) -> tuple[Ints, list[tuple[str, str]], Bools]:
    """Return each lease's platform index, the distinct platforms, and the (platforms, nodes) mask of support."""
    lease_platform, lease_platforms = _encode_platforms(leases)
    node_platform, node_platforms = _encode_platforms(nodes)
    installed = [(os, set(software.split())) for os, software in node_platforms]
    required = [(os, set(software.split())) for os, software in lease_platforms]
    is_supported = np.array(
        [
            [os in ("", node_os) and software <= node_software for node_os, node_software in installed]
            for os, software in required
        ]
    )
    return lease_platform, lease_platforms, is_supported[:, node_platform]


def _encode_platforms(table: Table) -> tuple[Ints, list[tuple[str, str]]]:
    """Return each row's platform index, and the normalised (os, software) pairs."""
    columns = table.get_strings("os"), table.get_strings("software")
    first_rows, platform = find_distinct_rows(*(pd.factorize(column)[0] for column in columns))
    if len(first_rows) > MAX_PLATFORMS:
        message = f"over {MAX_PLATFORMS:,} combinations of os and software."
        raise InputError(Fault(message, table.source_name, remedy="Use fewer."))
    os, software = (column.iloc[first_rows].str.normalize("NFKC").str.lower() for column in columns)
    return platform, list(zip(os, software.str.replace("[,;]", " ", regex=True), strict=True))


def _read_sites(table: Table, site_names: pd.Index, faults: FaultCollector) -> Ints:
    if "site" not in table:
        return np.zeros(len(table), dtype=np.int64)
    names = pd.Index(table.frame["site"])
    site = site_names.get_indexer(names)
    faults.add_rows(
        table,
        site < 0,
        lambda row: f"there is no site {names[row]!r}. {suggest_name(names[row], site_names)}",
        column="site",
    )
    return site


def _read_amounts(table: Table, column: str, faults: FaultCollector) -> Floats:
    values = table.get_values(column)
    faults.add_rows(
        table,
        (values < 1 / MAX_AMOUNT) | (values > MAX_AMOUNT),
        lambda row: f"{column} is {values[row]:g}.",
        column=column,
        remedy="Give a number above 0 and up to 1e15.",
    )
    return values


def _read_integers(table: Table, column: str, default: int, maximum: int, faults: FaultCollector) -> Ints:
    values = table.get_values(column, default)
    faults.add_rows(
        table,
        (values < 1) | (values > maximum),
        lambda row: f"{column} is {values[row]:g}.",
        column=column,
        remedy=f"Give a number from 1 to {maximum:,}.",
    )
    return values.clip(1, maximum).astype(np.int64)


def _read_times(
    table: Table, clock: Clock, time_unit: TimeUnit, faults: FaultCollector
) -> tuple[Floats, Floats, Floats]:
    """Return the arrivals, durations and deadlines in microseconds. A missing deadline is NaN."""
    arrival = to_microseconds(clock.to_ticks(table.frame["arrival"], table.source_name), clock.seconds_per_tick)
    duration = to_microseconds(table.get_values("duration"), SECONDS_PER_UNIT[time_unit])
    deadline = np.full(len(table), np.nan)
    if "deadline" in table:
        deadline = to_microseconds(clock.to_ticks(table.frame["deadline"], table.source_name), clock.seconds_per_tick)
    faults.add_rows(
        table,
        duration < 1,
        lambda _: "duration is under a microsecond.",
        column="duration",
        remedy="Give a positive duration, or remove the row.",
    )
    faults.add_rows(
        table,
        np.abs(arrival) + duration > MAX_TIME,
        lambda _: f"read as {time_unit}, the lease ends over 126 years from time 0.",
        key="time_unit",
        remedy="Set time_unit.",
    )
    faults.add_rows(
        table,
        deadline < arrival,
        lambda _: "deadline is before arrival.",
        column="deadline",
        remedy="Give the time by which the lease must end, not a length of time.",
    )
    return arrival, duration, deadline
