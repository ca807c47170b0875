"""A federation as arrays. An axis of length 2 is the resource: CPU, then RAM.

Amounts are integer thousandths of a GHz or GB. Prices and penalties are per tick and per thousandth.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.problems.federation.settings import FEDERATION_ACCOUNT, Settings
from slaplan.problems.federation.usage import CPU, MILLI, Usage


@dataclass(frozen=True, eq=False)
class Providers:
    """The providers, in the order of their table.

    Attributes
    ----------
    name : pandas.Index
        Each provider's name.
    strategies : tuple of tuple of str
        The names of each provider's scheduler, broker and cloud broker.
    idle_bid, full_bid : ndarray
        The first bid as a share of the list price, at a utilisation of 0 and of 1.
    """

    name: pd.Index
    strategies: tuple[tuple[str, str, str], ...]
    idle_bid: Floats
    full_bid: Floats


@dataclass(frozen=True, eq=False)
class Hosts:
    """The hosts, sorted by provider and data centre.

    Attributes
    ----------
    name : pandas.Index
        Each host's name.
    provider, centre : ndarray
        The indices of each host's provider and data centre.
    capacity : ndarray
        Thousandths of a GHz and of a GB, with shape (hosts, 2).
    price : ndarray
        The cost of each tick.
    power_price : ndarray
        The additional cost of each tick in which the host runs a VM.
    """

    name: pd.Index
    provider: Ints
    centre: Ints
    capacity: Ints
    price: Floats
    power_price: Floats


@dataclass(frozen=True, eq=False)
class Centres:
    """The data centres, sorted by provider.

    Attributes
    ----------
    name : pandas.Index
        Each data centre's name, which is unique within its provider.
    provider : ndarray
        The index of each data centre's provider.
    """

    name: pd.Index
    provider: Ints


@dataclass(frozen=True, eq=False)
class Vms:
    """The VMs with the terms of their SLA categories. Each array has a row for each VM.

    Attributes
    ----------
    owner : ndarray
        The index of the provider that sells the VM to its customer.
    first_host : ndarray
        The index of the host on which the VM must start, or -1 for any.
    size : ndarray
        The provisioned amounts, with shape (vms, 2).
    rank : ndarray
        The rank of the SLA category, from 0 for the lowest.
    allowed_downtime : ndarray
        The seconds of downtime that incur no penalty, over the whole period.
    max_migrations : ndarray
        The number of migrations that incur no penalty. It may be infinite.
    price : ndarray
        The revenue of each tick in which the VM is live.
    use_price : ndarray
        The revenue per thousandth used and tick, with shape (vms, 2).
    downtime_penalty : ndarray
        The penalty per second above `allowed_downtime`.
    migration_penalty : ndarray
        The penalty per migration above `max_migrations`.
    shortage_penalty : ndarray
        The penalty per thousandth not delivered and tick, with shape (vms, 2).
    """

    owner: Ints
    first_host: Ints
    size: Ints
    rank: Ints
    allowed_downtime: Floats
    max_migrations: Floats
    price: Floats
    use_price: Floats
    downtime_penalty: Floats
    migration_penalty: Floats
    shortage_penalty: Floats


@dataclass(frozen=True, eq=False)
class Terms:
    """The outsourcing terms, indexed by buyer and seller.

    Attributes
    ----------
    exist : ndarray
        Whether the seller hosts the buyer's VMs, with shape (providers, providers).
    price : ndarray
        The list price per thousandth delivered and tick, with shape (providers, providers, 2).
    compensation : ndarray
        The share that the seller repays of the penalties that it causes, with shape (providers, providers).
    """

    exist: Bools
    price: Floats
    compensation: Floats


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """The maximal intervals of ticks in which VMs are live, sorted by VM and start.

    Attributes
    ----------
    vm : ndarray
        The VM index of each interval.
    start, end : ndarray
        The first tick of each interval, and the tick after its last.
    """

    vm: Ints
    start: Ints
    end: Ints


@dataclass(frozen=True, eq=False, repr=False)
class Instance:
    """The validated data of a federation scenario. `Federation` documents its attributes."""

    settings: Settings
    providers: Providers
    centres: Centres
    hosts: Hosts
    vms: Vms
    terms: Terms
    usage: Usage

    @property
    def ticks(self) -> int:
        """The number of ticks in the planned period."""
        return self.usage.ticks

    @cached_property
    def account(self) -> int | None:
        """The index of the provider whose cost is the objective, or None for the whole federation."""
        if self.settings.account == FEDERATION_ACCOUNT:
            return None
        return self.providers.name.tolist().index(self.settings.account)

    @cached_property
    def controlled_providers(self) -> tuple[int, ...]:
        """The providers for which a method decides. The others follow the strategies in the `providers` table."""
        return tuple(range(len(self.providers.name))) if self.account is None else (self.account,)

    @cached_property
    def lives(self) -> Lifetimes:
        """The intervals of ticks in which each VM is live."""
        live = self.usage.live
        is_always_live = live.all(axis=1)
        permanent_vms = np.flatnonzero(is_always_live)
        transient_vms = np.flatnonzero(~is_always_live)
        row, edge = np.nonzero(np.diff(live[transient_vms], axis=1, prepend=False, append=False))
        vm = np.concatenate([permanent_vms, transient_vms[row[::2]]])
        start = np.concatenate([np.zeros_like(permanent_vms), edge[::2]])
        end = np.concatenate([np.full_like(permanent_vms, self.ticks), edge[1::2]])
        order = np.argsort(vm, kind="stable")
        return Lifetimes(vm[order], start[order], end[order])

    @cached_property
    def host_slices(self) -> tuple[slice, ...]:
        """The range of host indices of each provider."""
        edges = np.searchsorted(self.hosts.provider, np.arange(len(self.providers.name) + 1)).tolist()
        return tuple(map(slice, edges, edges[1:]))

    @cached_property
    def provider_capacity(self) -> Ints:
        """The total capacity of each provider's hosts, with shape (providers, 2)."""
        return np.array([self.hosts.capacity[hosts].sum(axis=0) for hosts in self.host_slices])

    @cached_property
    def has_hosts(self) -> Bools:
        """Whether each provider has hosts. One without any is a broker."""
        return self.provider_capacity[:, CPU] > 0

    @cached_property
    def may_host(self) -> Bools:
        """Whether a provider's VMs may run on a host, with shape (providers, hosts)."""
        return (self.terms.exist | np.eye(len(self.providers.name), dtype=bool))[:, self.hosts.provider]

    def compute_downtime(self, source: Ints, target: Ints, ram_use: Ints) -> Floats:
        """Compute the downtime of migrations.

        Parameters
        ----------
        source, target : ndarray
            The host indices of each migration.
        ram_use : ndarray
            The thousandths of a GB that each VM used in the tick before its migration.

        Returns
        -------
        ndarray
            The downtime in seconds.
        """
        downtime = self.settings.downtime
        hosts = self.hosts
        internal_seconds = np.where(hosts.centre[source] == hosts.centre[target], downtime.host, downtime.data_centre)
        seconds = np.where(hosts.provider[source] == hosts.provider[target], internal_seconds, downtime.provider)
        return seconds + downtime.per_gb / MILLI * ram_use
