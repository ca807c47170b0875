"""Expands the rows of the table of requests to one row for each replica."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.io.tables import FaultCollector, Table

REPLICA_SEPARATOR = "#"


@dataclass(frozen=True)
class Replicas:
    """The requests of the replicas, in order of row and replica number."""

    row: Ints  # (requests,) the position in the table of requests
    tenant: Ints  # (requests,) an index into `tenants`
    tenants: pd.Index


def expand_replicas(requests: Table, service: Ints, services: pd.Index, max_request_count: int) -> Replicas:
    """Return the replicas of each row. `service` is the index of each row's `tenant` cell in `services`."""
    counts = requests.get_values("replicas", 1.0)
    if not 0 < counts.sum() <= max_request_count:
        message = f"the replicas add up to {counts.sum():,.0f}, but a scenario has 1 to {max_request_count:,} requests."
        raise InputError(Fault(message, requests.source_name, column="replicas", remedy="Correct the column."))
    counts = counts.astype(np.int64)
    max_counts = np.zeros(len(services), dtype=np.int64)
    np.maximum.at(max_counts, service, counts)
    row, replica = _enumerate_repeats(counts)
    tenant_service, tenant_replica = _enumerate_repeats(max_counts)
    names = services[tenant_service]
    numbered_names = names + REPLICA_SEPARATOR + pd.Index(tenant_replica + 1).astype("str")
    tenants = names.where(max_counts[tenant_service] == 1, numbered_names)
    faults = FaultCollector()
    faults.add_rows(
        requests,
        (max_counts[service] == 1) & services.isin(tenants[tenants.duplicated()])[service],
        lambda index: f"tenant {services[service[index]]!r} is also the name of a replica of another row.",
        column="tenant",
        remedy="Rename it.",
    )
    faults.raise_if_any()
    first_tenant = np.cumsum(max_counts) - max_counts
    return Replicas(row, first_tenant[service[row]] + replica, tenants)


def truncate_at_next_row(service: Ints, start: Floats, end: Floats) -> Floats:
    """Return each row's end, or the start of its service's next row if that is earlier."""
    order = np.lexsort((start, service))
    next_start = np.full(len(start), np.inf)
    has_next_row = service[order[1:]] == service[order[:-1]]
    next_start[order[:-1][has_next_row]] = start[order[1:][has_next_row]]
    return np.minimum(end, next_start)


def _enumerate_repeats(counts: Ints) -> tuple[Ints, Ints]:
    """Return each index repeated `counts[index]` times, and the zero-based number of each repetition."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]
