"""The true state of the nodes, and the possibly stale view that each site's lead node has of them."""

import heapq
import math
from functools import lru_cache

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import FILL_FACTOR, LOWER_TOLERANCE
from slaplan.problems.leases.monitoring import ResourceMonitor
from slaplan.problems.leases.plan import Grants

SUITABLE_NODES_CACHE_SIZE = 200_000


class ClusterView:
    """The (nodes,) free slots and memory that negotiation and load balancing can see."""

    def __init__(self, problem: Leases) -> None:
        self._problem = problem
        fleet = problem.fleet
        self.slots = fleet.slots.astype(float)
        self.memory = fleet.memory.copy()
        self.site_slots = np.bincount(fleet.site, fleet.slots, len(problem.site_names)).tolist()
        self._site = fleet.site.tolist()
        self._memory_tolerance = fleet.memory * (FILL_FACTOR - 1)
        self._get_suitable_nodes = lru_cache(SUITABLE_NODES_CACHE_SIZE)(self._find_suitable_nodes)

    def update_node(self, node: int, slots: float, memory: float) -> None:
        """Set the free `slots` and `memory` of `node`."""
        self.site_slots[self._site[node]] += slots - self.slots.item(node)
        self.slots[node] = slots
        self.memory[node] = memory

    def get_free_capacity(self, site: int, platform: int, cpu: float, memory: float) -> tuple[Ints, Floats]:
        """Return the site's nodes with the platform and the speed, and how many such machines each can add."""
        nodes = self._get_suitable_nodes(site, platform, cpu)
        return nodes, np.minimum(
            self.slots[nodes], np.floor((self.memory[nodes] + self._memory_tolerance[nodes]) / memory)
        )

    def _find_suitable_nodes(self, site: int, platform: int, cpu: float) -> Ints:
        nodes = self._problem.site_nodes[site]
        return nodes[
            self._problem.supports_platform[platform, nodes]
            & (self._problem.fleet.speed[nodes] >= cpu * LOWER_TOLERANCE)
        ]


class Cluster:
    """Grants and releases resources, and keeps `view` equal to the nodes' announcements.

    Within one instant, the view also reflects the grants that the lead node has just requested.
    """

    def __init__(self, problem: Leases) -> None:
        fleet = problem.fleet
        start = float(problem.requests.arrival.min())
        self.view = ClusterView(problem)
        self._site = fleet.site.tolist()
        self._site_nodes = [nodes.tolist() for nodes in problem.site_nodes]
        self._slots = fleet.slots.tolist()
        self._memory = fleet.memory.tolist()
        self._memory_tolerance = (fleet.memory * (FILL_FACTOR - 1)).tolist()
        self._monitors = [
            (
                ResourceMonitor(problem.monitoring, slots, precedence, start),
                ResourceMonitor(problem.monitoring, memory, precedence, start),
            )
            for slots, memory, precedence in zip(self._slots, self._memory, fleet.precedence.tolist(), strict=True)
        ]
        self._timers: list[tuple[float, int]] = []
        self._changed_nodes: set[int] = set()  # the nodes whose monitors have not observed their last change
        self._overridden_nodes: set[int] = set()  # the nodes whose view differs from their announcement

    @property
    def next_timer(self) -> float:
        """The time of the next timer event, or infinity."""
        return self._timers[0][0] if self._timers else math.inf

    def grant_machines(
        self, allocation: list[tuple[int, int]], memory: float, min_memory: float, min_machines: int
    ) -> Grants | None:
        """Grant as much of `allocation` as is really free, or return None if the lease cannot run on that."""
        grants = []
        for node, machines in allocation:
            free = self._memory[node] + self._memory_tolerance[node]
            if (count := min(machines, self._slots[node], int(free / min_memory))) > 0:
                granted_memory = memory if count * memory <= free else max(min_memory, self._memory[node] / count)
                grants.append((node, count, granted_memory))
        if sum(count for _, count, _ in grants) < min_machines:
            self._refresh_view([node for node, _ in allocation])
            return None
        self._adjust_free_resources(grants, -1)
        view = self.view
        for node, machines in allocation:
            view.update_node(
                node, view.slots.item(node) - machines, max(0.0, view.memory.item(node) - machines * memory)
            )
            self._overridden_nodes.add(node)
        return grants

    def release_grants(self, grants: Grants) -> None:
        """Free the resources of a lease that has ended."""
        self._adjust_free_resources(grants, 1)

    def refresh_idle_site(self, site: int) -> None:
        """Show all of the site's resources as free, which its lead node can infer when no lease is running."""
        self._refresh_view(self._site_nodes[site])

    def process_announcements(self, now: float) -> set[int]:
        """Let the monitors observe changes and process expired timers. Return the sites of the affected nodes."""
        nodes = self._changed_nodes
        self._changed_nodes = set()
        for node in nodes:
            slots, memory = self._monitors[node]
            timers = slots.due_time, memory.due_time
            slots.observe_change(now, self._slots[node])
            memory.observe_change(now, self._memory[node])
            for due_time in {slots.due_time, memory.due_time}.difference(timers, (math.inf,)):
                heapq.heappush(self._timers, (due_time, node))
        while self._timers and self._timers[0][0] <= now:
            node = heapq.heappop(self._timers)[1]
            for monitor in self._monitors[node]:
                if monitor.due_time <= now:
                    monitor.advance_to(now)
                    nodes.add(node)
        for node in nodes | self._overridden_nodes:
            slots, memory = self._monitors[node]
            self.view.update_node(node, slots.announced, memory.announced)
        self._overridden_nodes.clear()
        return {self._site[node] for node in nodes}

    def _adjust_free_resources(self, grants: Grants, sign: int) -> None:
        for node, machines, memory in grants:
            self._slots[node] += sign * machines
            self._memory[node] += sign * machines * memory
            self._changed_nodes.add(node)

    def _refresh_view(self, nodes: list[int]) -> None:
        for node in nodes:
            self.view.update_node(node, self._slots[node], self._memory[node])
        self._overridden_nodes.update(nodes)
