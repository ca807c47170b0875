"""The forwarding graph of the sites, and the order in which a lease is forwarded."""

import re
from collections.abc import Container

import numpy as np
import pandas as pd

from slaplan.core.arrays import Ints
from slaplan.core.errors import suggest_name
from slaplan.io.tables import FaultCollector, Table


def read_neighbours(sites: Table | None, names: pd.Index, faults: FaultCollector) -> list[list[int]]:
    """Return the indices of the sites that each site forwards to.

    Without a `sites` table, each site forwards to all others, in cyclic order from its successor.
    """
    site_count = len(names)
    if sites is None:
        return [[*range(site + 1, site_count), *range(site)] for site in range(site_count)]
    site_index = {name: site for site, name in enumerate(names)}
    neighbour_names = [_split_names(text, site_index) for text in sites.get_strings("neighbours")]
    unknown = [
        next((name for name in site_neighbours if name not in site_index), "") for site_neighbours in neighbour_names
    ]
    faults.add_rows(
        sites,
        np.array(unknown) != "",
        lambda row: f"the neighbour {unknown[row]!r} is not a site. {suggest_name(unknown[row], names)}",
        column="neighbours",
    )
    return [[site_index[name] for name in site_neighbours if name in site_index] for site_neighbours in neighbour_names]


def _split_names(text: str, site_names: Container[str]) -> list[str]:
    """Split at commas, semicolons and spaces, except at the spaces in a delimited name from `site_names`."""
    parts = [text] if text in site_names else map(str.strip, re.split("[,;]", text))
    return [name for part in parts for name in ([part] if part in site_names else part.split())]


def compute_routes(neighbours: list[list[int]], max_hops: int | None) -> tuple[list[list[int]], Ints]:
    """Return the sites that each site reaches in breadth-first order, and the (sites, sites) hop counts.

    The hop count is -1 for a site that is unreachable within `max_hops`.
    """
    hops = np.full((len(neighbours), len(neighbours)), -1, dtype=np.int16)
    routes = []
    for origin in range(len(neighbours)):
        route = [origin]
        distance = {origin: 0}
        for site in route:
            if distance[site] == max_hops or len(route) == len(neighbours):
                break
            for neighbour in neighbours[site]:
                if neighbour not in distance:
                    distance[neighbour] = distance[site] + 1
                    route.append(neighbour)
        hops[origin, route] = list(distance.values())
        routes.append(route)
    return routes, hops
