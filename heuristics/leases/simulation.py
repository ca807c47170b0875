"""The event loop of the paper's schedulers, which negotiate on arrival, queue, and start on announced capacity."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slaplan.core.budget import Budget
from slaplan.core.settings import Count
from slaplan.heuristics.leases import balancing
from slaplan.heuristics.leases.cluster import Cluster
from slaplan.heuristics.leases.negotiation import Agreement, Negotiator
from slaplan.heuristics.leases.queues import Queue
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import compute_min_machines, to_python_sequence
from slaplan.problems.leases.plan import STOPPED_REASON, Grants, Plan, Sla


@dataclass(frozen=True)
class SchedulerOptions:
    """The options that `fifo`, `gi-fifo` and `rpca` share.

    Attributes
    ----------
    negotiation
        Whether sites make counter-offers. Otherwise a lease is agreed as requested.
    forwarding
        Whether a lease may be served by another site than the one that it was submitted to.
    balancing
        Whether machines are spread by load. Otherwise nodes are filled in table order.
    give_up
        Whether a waiting lease is refused once it cannot meet its deadline.
    lookahead
        How many leases that do not fit a site skips before it waits.
    underprovision
        Whether, without negotiation, a lease starts on too little memory or on slower nodes and incurs their
        penalties (section 4.3.1). Otherwise it waits for its terms.
    """

    negotiation: bool = True
    forwarding: bool = True
    balancing: bool = True
    give_up: bool = True
    lookahead: Count = 16
    underprovision: bool = True


class Simulation:
    """A discrete-event simulation of the sites.

    At each instant, in this order, leases end, nodes announce, leases arrive and negotiate, and sites start leases.
    """

    def __init__(self, problem: Leases, create_queue: Callable[[], Queue], options: SchedulerOptions) -> None:
        requests = problem.requests
        site_count = len(problem.site_names)
        self._problem = problem
        self._options = options
        self._cluster = Cluster(problem)
        self._negotiator = Negotiator(problem, self._cluster.view, options.negotiation, options.forwarding)
        self._queues = [create_queue() for _ in range(site_count)]
        self._waiting_counts = [0] * site_count
        self._running_counts = [0] * site_count
        self._duration = to_python_sequence(requests.duration)
        self._latest_start = to_python_sequence(requests.latest_start)
        self._platform = to_python_sequence(requests.platform)
        self._can_underprovision = options.underprovision and not options.negotiation
        self._min_cpu = to_python_sequence(requests.cpu * problem.min_share)
        self._min_memory = to_python_sequence(requests.memory * problem.min_share)
        self._min_machines = to_python_sequence(compute_min_machines(requests.machines, problem.min_share))
        self._agreements: dict[int, Agreement] = {}  # of the waiting leases
        self._ends: list[tuple[float, int]] = []
        self._expiries: list[tuple[float, int]] = []
        self._slas: dict[int, Sla] = {}
        self._reasons: dict[int, str] = {}

    def build_plan(self) -> Plan:
        """Return the plan so far, which refuses the leases that have not started."""
        return self._problem.build_plan(self._slas, STOPPED_REASON, self._reasons)

    def schedule_leases(self, budget: Budget) -> None:
        """Process all events. If `budget` expires, `build_plan` still returns a valid plan."""
        requests = self._problem.requests
        cluster = self._cluster
        ends = self._ends
        arrival_count = 0
        order = to_python_sequence(requests.arrival_order)
        arrivals = to_python_sequence(np.append(np.sort(requests.arrival), math.inf))
        while (now := min(arrivals[arrival_count], ends[0][0] if ends else math.inf, cluster.next_timer)) < math.inf:
            budget.check()
            while ends and ends[0][0] == now:
                sla = self._slas[heapq.heappop(ends)[1]]
                cluster.release_grants(sla.grants)
                self._running_counts[sla.site] -= 1
            sites = cluster.process_announcements(now) | self._expire_leases(now)
            committed_machines: dict[int, int] = {}
            while arrivals[arrival_count] == now:
                budget.check()
                self._admit_lease(order[arrival_count], committed_machines)
                arrival_count += 1
            if sites := {site for site in sites.union(committed_machines) if self._waiting_counts[site]}:
                for site in sites:
                    self._dispatch_queue(site, now, budget)
                cluster.process_announcements(now)
        self._reasons |= dict.fromkeys(self._agreements, "its site never chose to start it")

    def _admit_lease(self, lease: int, committed_machines: dict[int, int]) -> None:
        """Negotiate an arriving lease's agreement, and add the lease to the agreed site's queue."""
        if lease in self._problem.unservable:
            return
        if not (
            agreement := self._negotiator.negotiate_agreement(
                lease, committed_machines, self._waiting_counts.__getitem__
            )
        ):
            self._reasons[lease] = "its own site can never serve it, and forwarding is off"
            return
        site = agreement.site
        committed_machines[site] = committed_machines.get(site, 0) + agreement.terms.machines
        self._agreements[lease] = agreement
        self._queues[site].add(lease)
        self._waiting_counts[site] += 1
        if self._options.give_up:
            heapq.heappush(self._expiries, (self._latest_start[lease], lease))

    def _expire_leases(self, now: float) -> set[int]:
        """Refuse the waiting leases that cannot meet their deadlines, and return their sites."""
        sites = set()
        while self._expiries and self._expiries[0][0] < now:
            lease = heapq.heappop(self._expiries)[1]
            if agreement := self._agreements.pop(lease, None):
                self._queues[agreement.site].remove(lease)
                self._waiting_counts[agreement.site] -= 1
                self._reasons[lease] = "it waited until it could no longer meet its deadline"
                sites.add(agreement.site)
        return sites

    def _dispatch_queue(self, site: int, now: float, budget: Budget) -> None:
        """Start the site's leases in queue order, skipping up to `lookahead` that do not fit."""
        queue = self._queues[site]
        free_slots = self._cluster.view.site_slots
        if not self._running_counts[site]:
            self._cluster.refresh_idle_site(site)
        skipped: list[int] = []
        while (
            free_slots[site] and len(skipped) < self._waiting_counts[site] and len(skipped) <= self._options.lookahead
        ):
            budget.check()
            if (lease := queue.choose(now)) is None:
                break
            queue.remove(lease)
            if not self._try_start(lease, now):
                skipped.append(lease)
        for lease in skipped:
            queue.add(lease)

    def _try_start(self, lease: int, now: float) -> bool:
        """Start the lease if the site has the capacity, and return whether it started."""
        site, terms, (cpu, memory, _) = self._agreements[lease]
        grants = self._request_grants(lease, cpu, memory)
        if not grants and self._can_underprovision:
            min_cpu = self._min_cpu[lease]
            min_memory = min(memory, self._min_memory[lease])
            grants = (
                self._request_grants(lease, cpu, min_memory)
                or self._request_grants(lease, min_cpu, memory)
                or self._request_grants(lease, min_cpu, min_memory)
            )
        if not grants:
            return False
        self._slas[lease] = Sla(site, now, *terms, grants)
        del self._agreements[lease]
        heapq.heappush(self._ends, (now + self._duration[lease], lease))
        self._waiting_counts[site] -= 1
        self._running_counts[site] += 1
        return True

    def _request_grants(self, lease: int, required_cpu: float, required_memory: float) -> Grants | None:
        """Allocate the lease to nodes that announce the required speed and memory, or return None if too few do.

        Each machine is granted as much of the lease's target memory as its node has free.
        """
        site, _, (_, memory, machines) = self._agreements[lease]
        view = self._cluster.view
        grants = None
        while not grants:  # a failed grant refreshes the view of its nodes, so this terminates
            if view.site_slots[site] < machines:
                return None
            nodes, free_capacity = view.get_free_capacity(site, self._platform[lease], required_cpu, required_memory)
            if free_capacity.sum() < machines:
                return None
            if self._options.balancing:
                allocation = balancing.allocate_below_average(self._problem, view, nodes, free_capacity, machines)
            else:
                allocation = balancing.allocate_first_fit(nodes, free_capacity, machines)
            grants = self._cluster.grant_machines(
                allocation, memory, min(memory, self._min_memory[lease]), self._min_machines[lease]
            )
        return grants
