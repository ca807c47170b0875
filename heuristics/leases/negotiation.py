"""The paper's intermediary agents (section 4.1), which accept, make a counter-offer, or forward a lease."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from slaplan.heuristics.leases.cluster import ClusterView
from slaplan.problems.leases import Leases
from slaplan.problems.leases.instance import LOWER_TOLERANCE, to_python_sequence

TERMS_CACHE_SIZE = 1_000_000  # the terms that empty sites offer, which never change


class Terms(NamedTuple):
    """The node speed and memory per machine, and the number of machines."""

    cpu: float
    memory: float
    machines: int

    @property
    def value(self) -> float:
        """The product of the terms, to which the payment is proportional."""
        return self.cpu * self.memory * self.machines


class Agreement(NamedTuple):
    """The site and the terms that a lease has agreed to."""

    site: int
    terms: Terms
    target_terms: Terms  # what the site allocates; less than `terms` only without negotiation


class Negotiator:
    """Selects the site and the terms of each arriving lease from the announced state in `view`."""

    def __init__(self, problem: Leases, view: ClusterView, negotiation: bool, forwarding: bool) -> None:
        requests = problem.requests
        self._routes = problem.routes if forwarding else [route[:1] for route in problem.routes]
        self._view = view
        self._empty_view = ClusterView(problem)
        self._negotiation = negotiation
        self._speeds = [sorted(set(problem.fleet.speed[nodes].tolist())) for nodes in problem.site_nodes]
        self._memory_steps = problem.rules.memory_steps
        self._origin_site = to_python_sequence(requests.origin_site)
        self._platform = to_python_sequence(requests.platform)
        self._requested_terms = requests.cpu, requests.memory, requests.machines
        self._flexibility = to_python_sequence(requests.flexibility)
        self._min_share = to_python_sequence(problem.min_share)
        self._get_empty_site_terms = lru_cache(TERMS_CACHE_SIZE)(
            partial(self._find_best_terms, self._empty_view, committed_machines=0)
        )
        self._get_best_empty_sites = lru_cache(TERMS_CACHE_SIZE // len(self._routes))(self._find_best_empty_sites)

    def negotiate_agreement(
        self, lease: int, committed_machines: dict[int, int], get_queue_length: Callable[[int], int]
    ) -> Agreement | None:
        """Return the lease's agreement, or None if no site on its route can ever serve it.

        `committed_machines` holds the number of machines that each site has agreed to at this instant.
        """
        origin_site = self._origin_site[lease]
        platform = self._platform[lease]
        requested = Terms(*[term.item(lease) for term in self._requested_terms])
        concession = self._flexibility[lease] if self._negotiation else 0.0
        free_slots = self._view.site_slots
        for site in self._routes[origin_site]:
            if free_slots[site] and (
                terms := self._find_best_terms(
                    self._view, site, platform, requested, concession, committed_machines.get(site, 0)
                )
            ):
                return Agreement(site, terms, terms)
        # No site has capacity now, so the lease joins the shortest queue among the sites with the best terms.
        if not self._negotiation:
            concession = 1 - self._min_share[lease]
        if not (offers := self._get_best_empty_sites(origin_site, platform, requested, concession)):
            return None
        site, terms = min(offers, key=lambda offer: get_queue_length(offer[0]) / self._empty_view.site_slots[offer[0]])
        return Agreement(site, terms if self._negotiation else requested, terms)

    def _find_best_empty_sites(
        self, origin_site: int, platform: int, requested: Terms, concession: float
    ) -> list[tuple[int, Terms]]:
        offers = [
            (site, self._get_empty_site_terms(site, platform, requested, concession))
            for site in self._routes[origin_site]
        ]
        max_value = max((terms.value for _, terms in offers if terms), default=0.0)
        return [(site, terms) for site, terms in offers if terms and terms.value == max_value]

    def _find_best_terms(
        self, view: ClusterView, site: int, platform: int, requested: Terms, concession: float, committed_machines: int
    ) -> Terms | None:
        """Return the most valuable terms that fit the site, each within `concession` of the request."""
        min_share = (1 - concession) * LOWER_TOLERANCE
        min_machines = math.ceil(requested.machines * min_share)
        if view.site_slots[site] - committed_machines < min_machines:
            return None
        speeds = [requested.cpu]
        sizes = [requested.memory]
        if concession:
            speeds += [
                speed
                for speed in self._speeds[site]
                if requested.cpu * min_share <= speed < requested.cpu * LOWER_TOLERANCE
            ]
            sizes += [
                requested.memory * (1 - concession * step / self._memory_steps)
                for step in range(1, self._memory_steps + 1)
            ]
        best = None
        for cpu in speeds:
            for memory in sizes:
                if best and best.value >= cpu * memory * requested.machines:
                    break
                machines = min(
                    requested.machines,
                    int(view.get_free_capacity(site, platform, cpu, memory)[1].sum()) - committed_machines,
                )
                if machines >= min_machines and (not best or cpu * memory * machines > best.value):
                    best = Terms(cpu, memory, machines)
        return best
