"""The protocols of a provider's strategy, and the quotes between which it chooses."""

from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

if TYPE_CHECKING:
    from slaplan.heuristics.federation.site import Site


class Quote(NamedTuple):
    """A partner's offer to run a VM.

    Attributes
    ----------
    partner : int
        The partner's index in the `providers` table.
    price : float
        The price per tick for the VM's current use.
    unit_price : tuple of float
        The price per tick for a thousandth of a GHz and of a GB.
    compensation : float
        The share that the partner repays of the penalties that it causes.
    rating : float
        The partner's reliability, from 0 to 1.
    auction : bool
        Whether the prices are the partner's final bid rather than its list prices.
    """

    partner: int
    price: float
    unit_price: tuple[float, float]
    compensation: float
    rating: float
    auction: bool = False


class Strategy(Protocol):
    """The decisions of one provider.

    A strategy may also define `order(site, vms)`, which returns the order in which new VMs are placed, and
    `review(site)`, which is called every `review_ticks` ticks.
    """

    def place(self, site: "Site", vm: int, /) -> bool:
        """Place an owned VM that starts or that a partner hands back, with `site.move` or `site.outsource`.

        Parameters
        ----------
        site : Site
            The owner's view of the federation.
        vm : int
            The VM index.

        Returns
        -------
        bool
            Whether the VM was placed.
        """

    def admit(self, site: "Site", vm: int, /) -> int:
        """Select the host for a partner's VM.

        Parameters
        ----------
        site : Site
            The seller's view of the federation.
        vm : int
            The VM index. The VM fits on at least one host.

        Returns
        -------
        int
            The host index.
        """

    def relieve(self, site: "Site", hosts: list[int], /) -> None:
        """Move VMs off the hosts whose triggers have fired.

        Parameters
        ----------
        site : Site
            The provider's view of the federation.
        hosts : list of int
            The indices of the triggered hosts.
        """


@runtime_checkable
class SupportsOrder(Protocol):
    """A strategy that decides the order in which new VMs are placed."""

    def order(self, site: "Site", vms: list[int], /) -> list[int]:
        """Return a permutation of `vms`."""


@runtime_checkable
class SupportsReview(Protocol):
    """A strategy that is called every `review_ticks` ticks, whether or not a trigger fires."""

    review_ticks: int

    def review(self, site: "Site", /) -> None:
        """Make any moves."""
