"""Reader of a plan's `slas` and `grants` tables."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.settings import Format
from slaplan.io.tables import Column, FaultCollector, Table, TableSource, read_plan_tables
from slaplan.problems.leases.instance import MAX_TIME, Instance, to_microseconds
from slaplan.problems.leases.plan import REFUSED, Plan

TERMS = ("cpu", "memory", "machines")
COLUMNS = {
    "slas": (
        Column("lease", "text"),
        Column("site", "text", nullable=True),
        Column("start", "time", nullable=True),
        Column("cpu", optional=True, nullable=True),
        Column("memory", optional=True, nullable=True),
        Column("machines", "whole", optional=True, nullable=True),
        Column("reason", "text", optional=True, nullable=True),
    ),
    "grants": (
        Column("lease", "text"),
        Column("node", "text"),
        Column("machines", "whole"),
        Column("memory", optional=True),
    ),
}


def read_plan(problem: Instance, sources: Mapping[str, TableSource], table_format: Format) -> Plan:
    """Read a plan. Malformed cells raise `InputError`; unknown, repeated and missing names make the plan invalid."""
    schemas = {name: (sources[name], columns) for name, columns in COLUMNS.items()}
    slas, grants = read_plan_tables(schemas, table_format).values()
    requests = problem.requests
    is_served = (slas.get_strings("site") != "").to_numpy()
    start_ticks = problem.clock.to_ticks(slas.frame["start"], slas.source_name)
    start = to_microseconds(start_ticks, problem.clock.seconds_per_tick)
    _check_cells(slas, is_served, start)

    faults = FaultCollector()
    lease = _encode_names(slas, "lease", requests.name, faults)
    site = _encode_names(slas, "site", problem.site_names, faults)
    grant_lease = _encode_names(grants, "lease", requests.name, faults)
    grant_node = _encode_names(grants, "node", problem.fleet.name, faults)
    faults.add_rows(slas, slas.frame["lease"].duplicated().to_numpy(), lambda _: "the lease is listed twice")
    if len(missing := requests.name.delete(lease[lease >= 0])):
        faults.faults.append(f"{len(missing):,} of the leases are neither served nor refused, first {missing[0]!r}")

    def scatter_by_lease(values: np.ndarray, fill_value: float = np.nan) -> np.ndarray:
        scattered = np.full(len(requests), fill_value)
        rows = is_served & (lease >= 0)
        scattered[lease[rows]] = values[rows]
        return scattered

    cpu, memory, machines = (
        scatter_by_lease(slas.get_values(term) if term in slas else requested[lease])
        for term, requested in zip(TERMS, (requests.cpu, requests.memory, requests.machines), strict=True)
    )
    is_known = (grant_lease >= 0) & (grant_node >= 0)
    grant_memory = grants.get_values("memory") if "memory" in grants else memory[grant_lease]
    return Plan(
        problem,
        site=scatter_by_lease(site, REFUSED),
        start=scatter_by_lease(start),
        cpu=cpu,
        memory=memory,
        machines=machines,
        grant_lease=grant_lease[is_known],
        grant_node=grant_node[is_known],
        grant_machines=grants.get_values("machines")[is_known],
        grant_memory=grant_memory[is_known],
        reasons=dict(zip(lease[~is_served].tolist(), slas.get_strings("reason")[~is_served], strict=True)),
        name_faults=tuple(map(str, faults.faults)),
    )


def _check_cells(slas: Table, is_served: Bools, start: Floats) -> None:
    faults = FaultCollector()
    faults.add_rows(
        slas,
        is_served == np.isnan(start),
        lambda _: "only one of site and start is given.",
        remedy="Give both site and start, or neither for a refusal.",
    )
    faults.add_rows(
        slas,
        np.abs(start) > 2 * MAX_TIME,
        lambda _: "start is centuries from time 0.",
        column="start",
        remedy="Use the scenario's time_unit.",
    )
    if terms := [term for term in TERMS if term in slas]:
        is_empty = slas.frame[terms].isna()
        faults.add_rows(
            slas,
            is_served & is_empty.any(axis=1).to_numpy(),
            lambda row: f"{is_empty.iloc[row].idxmax()} is empty.",
            remedy="Fill in the agreed term, or remove the whole column.",
        )
    faults.raise_if_any()


def _encode_names(table: Table, column: str, known_names: pd.Index, faults: FaultCollector) -> Ints:
    """Return the index of each cell in `known_names`, or -1, and add a fault for each unknown name."""
    names = pd.Index(table.get_strings(column))
    indices = known_names.get_indexer(names)
    is_unknown = (indices < 0) & (names != "")
    faults.add_rows(table, is_unknown, lambda row: f"the scenario has no {column} {names[row]!r}", column=column)
    return indices
