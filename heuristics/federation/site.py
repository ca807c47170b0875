"""One provider's view of the simulation, and the actions that it may take."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.heuristics.federation.residents import Residents
from slaplan.heuristics.federation.state import SimulationState
from slaplan.heuristics.federation.strategy import Quote, Strategy
from slaplan.problems.federation.usage import CPU, RAM

INTEGER_TYPES = (int, np.integer)


class _SellerTerms(NamedTuple):
    seller: int
    cpu_price: float
    ram_price: float
    compensation: float


class Site:
    """A provider's hosts, the VMs that it owns or hosts, and its partners' quotes.

    The simulation passes a site to each method of a `Strategy`. Its hosts are indexed from 0, amounts are thousandths
    of a GHz or GB, and prices are per tick. A method raises `InputError` if it is given an invalid index, a VM that
    the provider neither owns nor hosts, or a move that is not permitted.

    Attributes
    ----------
    provider : int
        The provider's index in the `providers` table.
    ticks : int
        The number of ticks in the period.
    settings : Settings
        The scenario's settings.
    capacity, limit : ndarray
        Each host's capacity and its `at_risk` threshold, with shape (2, hosts).
    load : ndarray
        The load of the previous tick with this tick's moves applied, with shape (2, hosts). It is read-only.
    power_price : ndarray
        The cost of a tick in which a host runs a VM.
    centre : list of int
        The data centre index of each host.
    centres : list of slice
        The range of host indices of each data centre.
    lowest_price : ndarray
        The lowest list price of any partner for a thousandth of each resource.
    """

    def __init__(self, state: SimulationState, provider: int, strategy: Strategy, sites: Sequence["Site"]) -> None:
        problem = state.problem
        terms = problem.terms
        hosts = problem.host_slices[provider]
        self._state = state
        self._sites = sites
        self._strategy = strategy
        self._hosts = hosts
        self._host_offset: int = hosts.start
        self._sellers = []
        for seller in np.flatnonzero(terms.exist[provider] & problem.has_hosts).tolist():
            cpu_price, ram_price = terms.price[provider, seller].tolist()
            self._sellers.append(
                _SellerTerms(seller, cpu_price, ram_price, float(terms.compensation[provider, seller]))
            )
        list_prices = [(seller.cpu_price, seller.ram_price) for seller in self._sellers]
        self.lowest_price = np.min(list_prices or [(0.0, 0.0)], axis=0)
        self.provider = provider
        self.ticks = problem.ticks
        self.settings = problem.settings
        self.capacity = state.capacity[:, hosts].copy()
        self.limit = state.limit[:, hosts].copy()
        self.load = state.load[:, hosts]
        self.load.flags.writeable = False
        self.power_price = problem.hosts.power_price[hosts].copy()
        _, first_hosts, centre = np.unique(problem.hosts.centre[hosts], return_index=True, return_inverse=True)
        self.centre: list[int] = centre.tolist()
        self.centres = [slice(*edges) for edges in pairwise([*first_hosts.tolist(), len(centre)])]

    @property
    def tick(self) -> int:
        """The current tick."""
        return self._state.tick

    def check_time(self) -> None:
        """End the simulation if its time limit has expired. A strategy calls this during long computations."""
        self._state.budget.check()

    def get_hosted_vms(self, host: int) -> Ints:
        """Return the indices of all VMs on the host with index `host`, in order of arrival."""
        vms = self._state.hosted_vms[self._to_global_host(host)]
        return np.fromiter(vms, np.int64, len(vms))

    def residents(self, host: int) -> Residents:
        """Return the VMs on a host that may still move in this tick.

        Parameters
        ----------
        host : int
            The host index.

        Returns
        -------
        Residents
            The VMs that have not moved in this tick, in order of arrival.
        """
        state = self._state
        self.check_time()
        return self._select_movable(state.hosted_vms[self._to_global_host(host)])

    def get_outsourced_vms(self) -> Residents:
        """Return the provider's VMs that run at partners and have not moved in this tick."""
        return self._select_movable(self._state.outsourced_vms[self.provider])

    def describe_vms(self, vms: ArrayLike) -> Residents:
        """Return the use and SLA state of the VMs with indices `vms`, which the provider owns, hosts or is offered."""
        return Residents(self._state, np.array([self._require_visible(vm) for vm in np.ravel(vms).tolist()], np.int64))

    def owns(self, vm: int) -> bool:
        """Return whether the provider owns the VM with index `vm`."""
        return self._state.owner[self._require_index(vm)] == self.provider

    def is_starting(self, vm: int) -> bool:
        """Return whether the VM with index `vm` starts in this tick and has no host yet."""
        return self._state.host[self._require_visible(vm)] < 0

    def get_host(self, vm: int) -> int | None:
        """Return the index of the provider's host that runs the VM with index `vm`, or None if none does."""
        host = self._state.host[self._require_index(vm)]
        return host - self._host_offset if self._host_offset <= host < self._hosts.stop else None

    def use(self, vm: int) -> Ints:
        """Return the latest known use of the VM with index `vm`, with shape (2,)."""
        return self._state.get_known_use(self._require_visible(vm)).copy()

    def history(self, vms: ArrayLike, ticks: int) -> Ints:
        """Return the past use of VMs.

        Parameters
        ----------
        vms : array_like
            The VM indices.
        ticks : int
            The maximum number of ticks before the current one.

        Returns
        -------
        ndarray
            The use, with shape (vms, 2, ticks). For the ticks before a partner's VM arrived, it repeats that VM's
            first known use.
        """
        state = self._state
        indices = self.describe_vms(vms).vms
        start = max(state.tick - ticks, 0)
        history = state.use[indices, :, start : state.tick]
        is_recent_guest = (state.problem.vms.owner[indices] != self.provider) & (state.contract_start[indices] > start)
        for row in np.flatnonzero(is_recent_guest).tolist():
            vm = indices[row]
            first_known_tick = min(max(state.contract_start[vm] - 1, state.start[vm]), state.tick)
            history[row, :, : max(first_known_tick - start, 0)] = state.use[vm, :, first_known_tick, None]
        return history

    def fits(self, vm: int) -> Bools:
        """Find the hosts that can take a VM.

        Parameters
        ----------
        vm : int
            The VM index.

        Returns
        -------
        ndarray
            Whether each host stays at or below its `limit` with the VM. It is False for the VM's current host.
        """
        is_within_limit = self.load + self._state.get_known_use(self._require_visible(vm))[:, None] <= self.limit
        is_feasible = is_within_limit[CPU] & is_within_limit[RAM]
        if 0 <= (host := self._state.host[vm] - self._host_offset) < len(is_feasible):
            is_feasible[host] = False
        return is_feasible

    def compute_utilisation(self) -> Floats:
        """Return, for each host, the higher of its CPU and RAM utilisation."""
        shares = self.load / self.capacity
        return np.maximum(shares[CPU], shares[RAM])

    def compute_downtime_share(self, centre: int) -> float:
        """Return the mean share of their allowed downtime that the VMs in a data centre have used, from 0 to 1."""
        state = self._state
        vms = np.fromiter(chain.from_iterable(state.hosted_vms[self._hosts][self.centres[centre]]), np.int64)
        return float(state.downtime_share[vms].mean()) if len(vms) else 0.0

    def move(self, vm: int, host: int) -> None:
        """Assign a VM to one of the provider's hosts, whether it fits or not.

        Parameters
        ----------
        vm : int
            The index of a VM that the provider owns or hosts, and that has not moved in this tick.
        host : int
            The index of the target host.
        """
        state = self._state
        if state.pending_offer == (self._require_visible(vm), self.provider):
            raise state.build_violation(f"moved {state.format_vm(vm)}, which is only offered; admit returns its host")
        state.assign_vm(vm, self._to_global_host(host))

    def quotes(self, vm: int, auction: bool = False) -> list[Quote]:
        """Request quotes for a VM.

        Parameters
        ----------
        vm : int
            The index of a VM that the provider owns.
        auction : bool
            Whether to quote the final bids of an auction instead of the list prices.

        Returns
        -------
        list of Quote
            A quote from each partner that has a host on which the VM fits, in the order of the `providers` table.
            The quotes are valid until the next move.
        """
        state = self._state
        use = state.get_known_use(self._require_owned(vm))
        is_within_limit = state.load + use[:, None] <= state.limit
        is_feasible = is_within_limit[CPU] & is_within_limit[RAM]
        current_seller = state.provider[state.host[vm]] if state.host[vm] >= 0 else None
        candidates = [
            terms
            for terms in self._sellers
            if terms.seller != current_seller and is_feasible[self._sites[terms.seller]._hosts].any()
        ]
        bids = state.compute_bids(vm).tolist() if auction and candidates else None
        cpu, ram = use.tolist()
        quotes = []
        for seller, cpu_price, ram_price, compensation in candidates:
            factor = bids[seller] if bids else 1.0
            price = factor * (cpu_price * cpu + ram_price * ram)
            rating = state.records[self.provider, seller].compute_rating(state.tick)
            quotes.append(Quote(seller, price, (factor * cpu_price, factor * ram_price), compensation, rating, auction))
        return quotes

    def outsource(self, vm: int, quote: Quote) -> None:
        """Accept a quote. The partner selects the host.

        Parameters
        ----------
        vm : int
            The index of a VM that the provider owns.
        quote : Quote
            One of `quotes(vm)`.
        """
        state = self._state
        self._require_owned(vm)
        if not isinstance(quote, Quote) or all(terms.seller != quote.partner for terms in self._sellers):
            raise state.build_violation(
                f"outsourced {state.format_vm(vm)} with {quote!r}, which is none of site.quotes(vm)"
            )
        partner = self._sites[quote.partner]
        state.pending_offer = vm, quote.partner
        if partner.get_host(vm) is not None or not partner.fits(vm).any():
            raise state.build_violation(
                f"outsourced {state.format_vm(vm)} to a partner that has not agreed; a quote expires at the next move"
            )
        host = partner._strategy.admit(partner, vm)
        state.pending_offer = None
        state.assign_vm(vm, partner._to_global_host(host), bool(quote.auction))

    def hand_back(self, vm: int) -> bool:
        """Ask the owner of a partner's VM to place it elsewhere.

        Parameters
        ----------
        vm : int
            The index of a VM that the provider hosts for a partner.

        Returns
        -------
        bool
            Whether the VM has moved.
        """
        state = self._state
        if self.owns(vm) or self.get_host(vm) is None:
            raise state.build_violation(f"handed back VM number {vm}, which it does not host for a partner")
        owner = self._sites[state.owner[vm]]
        source = state.host[vm]
        owner._strategy.place(owner, vm)
        return state.host[vm] != source

    def get_contract_price(self, vm: int) -> Floats:
        """Return the price (2,) per thousandth that the owner of `vm` pays its seller, or 0 if there is no seller."""
        state = self._state
        host = state.host[self._require_visible(vm)]
        seller = state.provider[host] if host >= 0 else state.owner[vm]
        return state.problem.terms.price[state.owner[vm], seller] * state.price_factor[vm]

    def _select_movable(self, vms: dict[int, None]) -> Residents:
        tick = self._state.tick
        last_move_tick = self._state.last_move_tick
        return Residents(self._state, np.array([vm for vm in vms if last_move_tick[vm] != tick], np.int64))

    def _to_global_host(self, host: int) -> int:
        if not (isinstance(host, INTEGER_TYPES) and 0 <= host < len(self.centre)):
            action = f"chose host {host}, but its provider has {len(self.centre)} hosts, indexed from 0"
            raise self._state.build_violation(action)
        return self._host_offset + int(host)

    def _require_index(self, vm: int) -> int:
        if not (isinstance(vm, INTEGER_TYPES) and 0 <= vm < len(self._state.host)):
            raise self._state.build_violation(f"gave {vm!r} for a VM, which is not a valid VM index")
        return vm

    def _require_visible(self, vm: int) -> int:
        state = self._state
        is_visible = (
            state.owner[self._require_index(vm)] == self.provider
            or self._host_offset <= state.host[vm] < self._hosts.stop
            or state.pending_offer == (vm, self.provider)
        )
        if not (is_visible and state.tick < state.end[vm]):
            action = f"asked for VM number {vm}, which is not live, or which its provider neither owns nor hosts"
            raise state.build_violation(action)
        return vm

    def _require_owned(self, vm: int) -> int:
        if not self.owns(vm):
            raise self._state.build_violation(f"offered VM number {vm} to partners, which only its owner may do")
        return self._require_visible(vm)
