"""The paper's three-level strategy, in which each level escalates the VMs that it cannot place."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.heuristics.federation.paper import (
    BROKERS,
    CLOUD_BROKERS,
    PLACEMENTS,
    SCHEDULERS,
    Broker,
    CloudBroker,
    HostSelector,
    Scheduler,
)
from slaplan.heuristics.federation.site import Site

PluginT = TypeVar("PluginT")


class ThreeLevels:
    """A `Strategy` that consists of a plug-in for each level.

    The scheduler and the broker decide only migrations. `placement` selects the first host of a VM that starts.

    Parameters
    ----------
    scheduler : str or Scheduler
        Moves VMs within a data centre: "first-fit", "mmwf" or a custom plug-in.
    broker : str or Broker
        Moves VMs between the provider's data centres: "first-fit", "mmlt", "lslt", "ltlt" or a custom plug-in.
    cloud_broker : str or callable
        Selects a partner: "first-fit", "fair-fit", "cheapest-fit", "mrq", "auction", or a function of
        `(site, vm)` that returns one of `site.quotes(vm)` or None.
    placement : str or callable
        Selects a starting VM's host among all on which it fits: "worst-fit", "first-fit", or a function like
        `Scheduler.host`.
    placement_cloud_broker : str or callable, optional
        Selects the partner for a starting VM that fits on no host. The default is `cloud_broker`.

    Raises
    ------
    InputError
        If a name is unknown.
    """

    def __init__(
        self,
        scheduler: str | Scheduler = "mmwf",
        broker: str | Broker = "first-fit",
        cloud_broker: str | CloudBroker = "fair-fit",
        *,
        placement: str | HostSelector = "worst-fit",
        placement_cloud_broker: str | CloudBroker | None = None,
    ) -> None:
        if isinstance(cloud_broker, str):
            cloud_broker = _get_plugin("cloud_broker", cloud_broker, CLOUD_BROKERS)()
        if isinstance(placement_cloud_broker, str):
            placement_cloud_broker = _get_plugin("placement_cloud_broker", placement_cloud_broker, CLOUD_BROKERS)()
        self.scheduler = _get_plugin("scheduler", scheduler, SCHEDULERS) if isinstance(scheduler, str) else scheduler
        self.broker = _get_plugin("broker", broker, BROKERS) if isinstance(broker, str) else broker
        self.cloud_broker = cloud_broker
        self.placement = _get_plugin("placement", placement, PLACEMENTS) if isinstance(placement, str) else placement
        self.placement_cloud_broker = placement_cloud_broker

    def place(self, site: Site, vm: int) -> bool:
        """Try the provider's hosts, and then its partners. See `Strategy.place`."""
        if not site.is_starting(vm):  # a partner hands it back, which is a migration
            return self._try_move(site, vm, self.broker.centres(site, None)) or self._try_outsource(site, vm)
        if len(feasible_hosts := site.fits(vm).nonzero()[0]):
            site.move(vm, self.placement(site, feasible_hosts))
            return True
        return self._try_outsource(site, vm, self.placement_cloud_broker)

    def admit(self, site: Site, vm: int) -> int:
        """Select a host by `placement` if the VM starts, or else by broker and scheduler. See `Strategy.admit`."""
        if site.is_starting(vm):
            return self.placement(site, site.fits(vm).nonzero()[0])
        host = self._select_host(site, vm, self.broker.centres(site, None))
        return int(site.fits(vm).argmax()) if host is None else host

    def relieve(self, site: Site, hosts: list[int]) -> None:
        """Move VMs within the data centre, then to other data centres, then to partners. See `Strategy.relieve`."""
        for host in hosts:
            centre = site.centre[host]
            selected_vms = self.scheduler.select(site.residents(host), site.load[:, host] - site.limit[:, host])
            escalated_vms = [vm for vm in selected_vms if not self._try_move(site, vm, (centre,))]
            if escalated_vms and self.broker.select:
                escalated_vms = self.broker.select(site.residents(host), site.load[:, host] - site.limit[:, host])
            for vm in escalated_vms:
                if not self._try_move(site, vm, self.broker.centres(site, centre)):
                    self._try_evict(site, vm)

    def _try_evict(self, site: Site, vm: int) -> bool:
        """Outsource an owned VM or hand back a partner's, and return whether it has moved."""
        return self._try_outsource(site, vm) if site.owns(vm) else site.hand_back(vm)

    def _select_host(self, site: Site, vm: int, centres: Iterable[int]) -> int | None:
        is_feasible = site.fits(vm)
        for centre in centres:
            hosts = site.centres[centre]
            if len(feasible_hosts := is_feasible[hosts].nonzero()[0]):
                return self.scheduler.host(site, feasible_hosts + hosts.start if hosts.start else feasible_hosts)
        return None

    def _try_move(self, site: Site, vm: int, centres: Iterable[int]) -> bool:
        if (host := self._select_host(site, vm, centres)) is not None:
            site.move(vm, host)
        return host is not None

    def _try_outsource(self, site: Site, vm: int, cloud_broker: CloudBroker | None = None) -> bool:
        if quote := (cloud_broker or self.cloud_broker)(site, vm):
            site.outsource(vm, quote)
        return quote is not None


def _get_plugin(level: str, name: str, plugins: Mapping[str, PluginT]) -> PluginT:
    if name not in plugins:
        raise InputError(Fault(f"There is no {level} {name!r}.", key=level, remedy=suggest_name(name, plugins)))
    return plugins[name]
