"""Reader of a leases scenario's tables or job log."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Ints
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.io.swf import is_swf_path
from slaplan.io.tables import FaultCollector, Table, TableSource, apply_edits, read_table, read_tables
from slaplan.io.tables.names import check_case_variants
from slaplan.problems.leases.instance import MAX_TIME, SECOND, Nodes, Requests, to_microseconds
from slaplan.problems.leases.network import compute_routes, read_neighbours
from slaplan.problems.leases.readers import swf
from slaplan.problems.leases.readers.columns import MAX_ROWS, SIGNIFICANT_COLUMNS, TABLES
from slaplan.problems.leases.readers.records import build_nodes, build_requests, match_platforms
from slaplan.problems.leases.settings import Settings

# For "cpu" and "memory", the mask of the jobs of a log whose value was inferred from the nodes.
InferredSizes = dict[str, Bools]


class InstanceFields(TypedDict):
    """The fields of `Instance` that come from the tables."""

    site_names: pd.Index
    routes: list[list[int]]
    hops: Ints
    fleet: Nodes
    requests: Requests
    platforms: list[tuple[str, str]]
    supports_platform: Bools
    clock: Clock


class ParsedScenario(NamedTuple):
    """The result of `read_instance`."""

    tables: dict[str, Table]
    fields: InstanceFields
    notes: list[str]
    inferred_sizes: InferredSizes


def read_instance(
    sources: Mapping[str, TableSource], settings: Settings, inferred_sizes: InferredSizes
) -> ParsedScenario:
    """Read and validate the tables.

    `inferred_sizes` is empty unless `sources["leases"]` is the DataFrame of a job log that was read before.
    """
    is_log = is_swf_path(sources["leases"]) or bool(inferred_sizes)
    schemas = {name: (source, TABLES[name]) for name, source in sources.items() if not (is_log and name == "leases")}
    table_settings = settings.without_table("leases") if is_log else settings
    tables = read_tables(schemas, table_settings, SIGNIFICANT_COLUMNS, MAX_ROWS)
    for name, table in tables.items():
        _check_row_count(table.source_name, name, len(table))

    faults = FaultCollector()
    site_names = _read_site_names(tables, faults)
    neighbours = read_neighbours(tables.get("sites"), site_names, faults)
    fleet = build_nodes(tables["nodes"], site_names, faults)
    if is_log:
        faults.raise_if_any()
        if isinstance(sources["leases"], pd.DataFrame):
            log = Table("leases", sources["leases"])
        else:
            log, inferred_sizes = _read_log(Path(sources["leases"]), sources["nodes"], settings, site_names)
        tables["leases"], inferred_sizes = _cap_inferred_sizes(log, inferred_sizes, fleet, settings)
    notes = [note for table in tables.values() for note in table.notes]

    clock = Clock.from_times(tables["leases"].frame["arrival"], settings.time_unit, settings.time_zone)
    leases = _scale_arrival_rate(tables["leases"], clock, settings.arrival_rate)
    tables["leases"] = leases
    platform, platforms, supports_platform = match_platforms(leases, tables["nodes"])
    requests = build_requests(leases, site_names, platform, clock, settings.time_unit, faults)
    faults.raise_if_any()
    routes, hops = compute_routes(neighbours, settings.rules.max_hops)
    if "site" not in leases and len(site_names) > 1:
        _check_default_site(leases, site_names, hops)
        notes.append(f"{leases.source_name} has no column 'site', so every lease is submitted to {site_names[0]}.")
    fields = InstanceFields(
        site_names=site_names,
        routes=routes,
        hops=hops,
        fleet=fleet,
        requests=requests,
        platforms=platforms,
        supports_platform=supports_platform,
        clock=clock,
    )
    return ParsedScenario(tables, fields, notes, inferred_sizes)


def _read_site_names(tables: Mapping[str, Table], faults: FaultCollector) -> pd.Index:
    """Return the site names from the `sites` table or, without one, from the `nodes` table."""
    table = tables.get("sites", tables["nodes"])
    site_names = pd.Index(table.frame["site"].unique())
    _check_row_count(table.source_name, "sites", len(site_names))
    if "sites" not in tables:
        check_case_variants(table, "site", faults)
    return site_names


def _check_default_site(leases: Table, site_names: pd.Index, hops: Ints) -> None:
    """Raise if the first site, which receives all leases of a table without `site`, cannot reach every site."""
    if (hops[0] < 0).any():
        message = f"there is no column 'site', and the first site cannot forward to {site_names[hops[0].argmin()]!r}."
        remedy = f"Add the column, or set leases.site={site_names[0]} to submit every lease there."
        raise InputError(Fault(message, leases.source_name, column="site", remedy=remedy))


def _read_log(
    path: Path, nodes_source: TableSource, settings: Settings, site_names: pd.Index
) -> tuple[Table, InferredSizes]:
    """Read the job log, and infer the sizes that it lacks from the nodes before their edits."""
    if settings.columns.get("leases"):
        message = "this is a job log, whose fields have no names."
        raise InputError(Fault(message, str(path), key="columns.leases", remedy="Remove [columns.leases]."))
    nodes = read_table(nodes_source, TABLES["nodes"], "nodes", settings.columns.get("nodes"), settings.format)
    faults = FaultCollector()
    fleet = build_nodes(nodes, pd.Index(nodes.frame["site"].unique()), faults)
    faults.raise_if_any()
    log = swf.read_log(path, settings, site_names)
    _check_row_count(log.source_name, "leases", len(log))
    sizes = _get_slot_sizes(fleet)
    inferred_sizes = {column: log.frame[column].isna().to_numpy() for column in sizes}
    return replace(log, frame=log.frame.fillna(sizes)), inferred_sizes


def _get_slot_sizes(fleet: Nodes) -> dict[str, float]:
    """Return the largest `cpu` and `memory` with which a machine fits every slot of every node."""
    return {"cpu": fleet.speed.min(), "memory": (fleet.memory / fleet.slots).min()}


def _cap_inferred_sizes(
    log: Table, inferred_sizes: InferredSizes, fleet: Nodes, settings: Settings
) -> tuple[Table, InferredSizes]:
    """Lower the inferred cells to fit every slot of the edited `fleet`, then apply the edits to `leases`.

    They are never raised, as that would undo an edit that enlarges the nodes. An edited cell is no longer inferred.
    """
    frame = log.frame.copy()
    for column, size in _get_slot_sizes(fleet).items():
        frame[column] = frame[column].mask(inferred_sizes[column] & (frame[column] > size), size)
    leases = apply_edits(replace(log, frame=frame), "leases", TABLES["leases"], settings)
    return leases, {
        column: is_inferred & (leases.get_values(column) == frame[column].to_numpy())
        for column, is_inferred in inferred_sizes.items()
    }


def _scale_arrival_rate(leases: Table, clock: Clock, arrival_rate: float) -> Table:
    """Divide the time since the first arrival by `arrival_rate`, and move each deadline with its arrival."""
    if arrival_rate == 1:
        return leases
    frame = leases.frame.copy()
    ticks = {name: clock.to_ticks(frame[name], leases.source_name) for name in ("arrival", "deadline") if name in frame}
    # The shift is in integer microseconds, so that rounding cannot shorten the time from arrival to deadline.
    elapsed_ticks = ticks["arrival"] - ticks["arrival"].min()
    shift = to_microseconds(elapsed_ticks * (1 - 1 / arrival_rate), clock.seconds_per_tick)
    if not np.abs(shift).max() <= MAX_TIME:
        message = f"at arrival_rate {arrival_rate:g}, arrivals move by over 126 years."
        raise InputError(Fault(message, leases.source_name, key="arrival_rate", remedy="Check time_unit."))
    for name, times in ticks.items():
        frame[name] = clock.to_times(times - shift / (clock.seconds_per_tick * SECOND))
    return replace(leases, frame=frame)


def _check_row_count(source: str, table_name: str, row_count: int) -> None:
    if not row_count:
        raise InputError(Fault("there are no rows below the header.", source, remedy="Add some."))
    if row_count > MAX_ROWS[table_name]:
        message = f"{row_count:,} {table_name} are more than the limit of {MAX_ROWS[table_name]:,}."
        raise InputError(Fault(message, source, remedy="Split the scenario."))
