"""The strategies of section 4 of the paper, as plug-ins for the three levels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.heuristics.federation.residents import Residents
from slaplan.heuristics.federation.site import Site
from slaplan.heuristics.federation.strategy import Quote
from slaplan.problems.federation.settings import BrokerName, CloudBrokerName, SchedulerName

THREAT_DECIMALS = 12  # equal means must tie, whatever their rounding errors

VmSelector = Callable[[Residents, Ints], list[int]]
HostSelector = Callable[[Site, Ints], int]
CloudBroker = Callable[[Site, int], Quote | None]  # returns the quote to accept for an owned VM


class Scheduler(NamedTuple):
    """The plug-in that moves VMs within a data centre.

    Attributes
    ----------
    select : callable
        `select(residents, excess)` returns the VMs to migrate, given a host's load above its limit with shape (2,).
    host : callable
        `host(site, hosts)` returns one of `hosts`, a non-empty array of the hosts on which the VM fits.
    """

    select: VmSelector
    host: HostSelector


class Broker(NamedTuple):
    """The plug-in that moves VMs between a provider's data centres.

    Attributes
    ----------
    select : callable or None
        Like `Scheduler.select`. None keeps the scheduler's selection.
    centres : callable
        `centres(site, present)` returns the data centres in the order to try. `present` is the VM's current data
        centre, or None.
    """

    select: VmSelector | None
    centres: Callable[[Site, int | None], list[int]]


def select_until_resolved(residents: Residents, order: Ints | slice, excess: Ints) -> list[int]:
    """Return the shortest prefix of the VMs in `order` whose removal eliminates `excess`."""
    selected = []
    cpu_excess, ram_excess = excess.tolist()
    for vm, (cpu, ram) in zip(residents.vms[order].tolist(), residents.use[order].tolist(), strict=True):
        if cpu_excess <= 0 and ram_excess <= 0:
            break
        selected.append(vm)
        cpu_excess -= cpu
        ram_excess -= ram
    return selected


def _compute_coverage(residents: Residents, excess: Ints) -> Floats:
    """Return the share of `excess` that each VM's removal eliminates, summed over the resources with an excess."""
    return np.minimum(residents.use / np.maximum(excess, 1), 1) @ (excess > 0)


def select_first_vms(residents: Residents, excess: Ints) -> list[int]:
    """Select VMs in order of arrival on the host."""
    return select_until_resolved(residents, slice(None), excess)


def select_fewest_vms(residents: Residents, excess: Ints) -> list[int]:
    """Select the largest VM until a single VM covers the remaining excess, and then the smallest such VM.

    This minimises the number of VMs if one resource has an excess. If both have, it is a greedy cover.
    """
    selected: list[int] = []
    vms = residents.vms.tolist()
    uses = residents.use.tolist()
    cpu_excess, ram_excess = excess.tolist()
    while vms and (cpu_excess > 0 or ram_excess > 0):
        cpu_weight = 1 / cpu_excess if cpu_excess > 0 else 0
        ram_weight = 1 / ram_excess if ram_excess > 0 else 0
        sufficient = [
            (cpu * cpu_weight + ram * ram_weight, index)
            for index, (cpu, ram) in enumerate(uses)
            if cpu >= cpu_excess and ram >= ram_excess
        ]
        if sufficient:
            return [*selected, vms[min(sufficient)[1]]]
        coverage = [min(cpu * cpu_weight, 1) + min(ram * ram_weight, 1) for cpu, ram in uses]
        if not (max_coverage := max(coverage)):
            break
        best_index = coverage.index(max_coverage)
        selected.append(vms.pop(best_index))
        cpu, ram = uses.pop(best_index)
        cpu_excess -= cpu
        ram_excess -= ram
    return selected


def select_by_priority(residents: Residents, priority: Ints | Floats, excess: Ints) -> list[int]:
    """Select VMs by ascending `priority`, and then by descending coverage of the excess."""
    order = np.lexsort((-_compute_coverage(residents, excess), priority))
    return select_until_resolved(residents, order, excess)


def select_lowest_category_vms(residents: Residents, excess: Ints) -> list[int]:
    """Select VMs by ascending SLA category, and then by descending coverage of the excess."""
    return select_by_priority(residents, residents.rank, excess)


def select_least_threatened_vms(residents: Residents, excess: Ints) -> list[int]:
    """Select VMs by descending remaining downtime, and then by descending coverage of the excess."""
    return select_by_priority(residents, -residents.remaining_downtime, excess)


def select_first_fit_host(site: Site, hosts: Ints) -> int:
    """Select the host with the lowest index."""
    return hosts.item(0)


def select_worst_fit_host(site: Site, hosts: Ints) -> int:
    """Select the host with the lowest utilisation."""
    return hosts.item(site.compute_utilisation()[hosts].argmin())


def order_centres_by_index(site: Site, current_centre: int | None) -> list[int]:
    """Return the data centres in the order of the `hosts` table."""
    return list(range(len(site.centres)))


def order_centres_by_threat(site: Site, current_centre: int | None) -> list[int]:
    """Return the data centres by ascending risk of violating a downtime limit.

    The paper gives no estimator of that risk. Ours is the mean share of the allowed downtime that a data centre's VMs
    have used. Ties go to `current_centre`, where a migration has the lowest downtime, and then to the least utilised.
    """

    def get_sort_key(centre: int) -> tuple[float, bool, float]:
        hosts = site.centres[centre]
        utilisation = (site.load[:, hosts].sum(axis=1) / site.capacity[:, hosts].sum(axis=1)).max()
        threat = round(site.compute_downtime_share(centre), THREAT_DECIMALS)
        return threat, centre != current_centre, utilisation

    centres = list(range(len(site.centres)))
    return sorted(centres, key=get_sort_key) if len(centres) > 1 else centres


def select_first_quote(site: Site, vm: int) -> Quote | None:
    """Select the first quote in the order of the `providers` table."""
    return next(iter(site.quotes(vm)), None)


class FairFit:
    """A cloud broker that selects partners round-robin."""

    def __init__(self) -> None:
        self._last_partner = -1

    def __call__(self, site: Site, vm: int) -> Quote | None:
        """Select the first quote after that of the previously selected partner."""
        quote = min(site.quotes(vm), key=lambda quote: quote.partner <= self._last_partner, default=None)
        if quote:
            self._last_partner = quote.partner
        return quote


def _get_quote_sort_key(quote: Quote) -> tuple[float, float]:
    return quote.price, -quote.compensation


def select_cheapest_quote(site: Site, vm: int) -> Quote | None:
    """Select the lowest list price, and among equal prices the highest compensation."""
    return min(site.quotes(vm), key=_get_quote_sort_key, default=None)


def select_most_reliable_quote(site: Site, vm: int) -> Quote | None:
    """Select the highest rating among the `shortlist` quotes with the lowest price / (1 + compensation)."""
    quotes = sorted(site.quotes(vm), key=lambda quote: quote.price / (1 + quote.compensation))
    return max(quotes[: site.settings.ratings.shortlist], key=lambda quote: quote.rating, default=None)


def select_lowest_bid(site: Site, vm: int) -> Quote | None:
    """Select the lowest final bid of an auction."""
    return min(site.quotes(vm, auction=True), key=_get_quote_sort_key, default=None)


PLACEMENTS: dict[str, HostSelector] = {"worst-fit": select_worst_fit_host, "first-fit": select_first_fit_host}
SCHEDULERS = {
    "first-fit": Scheduler(select_first_vms, select_first_fit_host),
    "mmwf": Scheduler(select_fewest_vms, select_worst_fit_host),
}
BROKERS = {
    "first-fit": Broker(None, order_centres_by_index),
    "mmlt": Broker(select_fewest_vms, order_centres_by_threat),
    "lslt": Broker(select_lowest_category_vms, order_centres_by_threat),
    "ltlt": Broker(select_least_threatened_vms, order_centres_by_threat),
}
CLOUD_BROKERS: dict[str, Callable[[], CloudBroker]] = {  # factories, because FairFit is stateful
    "first-fit": lambda: select_first_quote,
    "fair-fit": FairFit,
    "cheapest-fit": lambda: select_cheapest_quote,
    "mrq": lambda: select_most_reliable_quote,
    "auction": lambda: select_lowest_bid,
}
COMBINATIONS: tuple[tuple[SchedulerName, BrokerName, CloudBrokerName], ...] = (  # Table 2 of the paper
    ("first-fit", "first-fit", "first-fit"),
    ("mmwf", "lslt", "cheapest-fit"),
    ("mmwf", "mmlt", "mrq"),
    ("mmwf", "ltlt", "auction"),
)
