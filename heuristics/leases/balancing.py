"""Allocation of a lease's machines to the nodes of one site."""

from collections import Counter

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.heuristics.leases.cluster import ClusterView
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import LOWER_TOLERANCE


def allocate_first_fit(nodes: Ints, free_capacity: Floats, machines: int) -> list[tuple[int, int]]:
    """Return the (node, machine count) pairs that fill `nodes` in table order, without load balancing."""
    allocated = np.diff(np.minimum(free_capacity.cumsum(), machines), prepend=0).astype(int)
    return list(zip(nodes[allocated > 0].tolist(), allocated[allocated > 0].tolist(), strict=True))


def allocate_below_average(
    problem: Leases, view: ClusterView, nodes: Ints, free_capacity: Floats, machines: int
) -> list[tuple[int, int]]:
    """Return the (node, machine count) pairs that the paper's load balancing selects.

    Each machine goes to the first node whose load is below the site's speed-weighted average (equation 3), or else
    to the least loaded node. A node's load is the number of machines that it runs.
    """
    if len(nodes) == 1:
        return [(nodes.item(), machines)]
    fleet = problem.fleet
    site_nodes = problem.site_nodes[fleet.site[nodes[0]]]
    speeds = fleet.speed[site_nodes]
    total_speed = speeds.sum()
    weighted_load = speeds @ (fleet.slots[site_nodes] - view.slots[site_nodes])
    load = np.where(free_capacity > 0, fleet.slots[nodes] - view.slots[nodes], np.inf)
    allocated: Counter[int] = Counter()
    for _ in range(machines):
        is_below_average = load < weighted_load / total_speed * LOWER_TOLERANCE
        if not is_below_average[index := is_below_average.argmax()]:
            index = load.argmin()
        node = nodes.item(index)
        allocated[node] += 1
        load[index] = load[index] + 1 if allocated[node] < free_capacity[index] else np.inf
        weighted_load += fleet.speed[node]
    return list(allocated.items())
