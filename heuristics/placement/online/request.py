"""A request as an online policy sees it."""

import math
from dataclasses import dataclass

from slaplan.core.arrays import Floats

Size = float | Floats  # a float with one resource, and a (resources,) array with several


@dataclass(slots=True, eq=False)
class Request:
    """One request at the instant of its arrival. Times are in the unit of `Fleet.now`.

    Attributes
    ----------
    request_index : int
        The position among all requests, in order of tenant and start.
    tenant : int
        The tenant's index.
    kind : int
        A `Kind`. It is `Kind.MOVE` for the first request of a tenant of the initial fleet.
    end : float
        The stated end. A later request of the tenant can end this one earlier.
    size : float or numpy.ndarray
        A float with one resource, and a (resources,) array with several.
    edition : int
        The edition's index, or 0 without an edition.
    types : tuple of int
        The VM types that can host the request, smallest first. Those that would exceed `max_skew` or
        `rules.max_types` are left out.
    transfer_seconds : float
        The duration of a move at the request's start.
    displacement_transfer_seconds : float
        The duration of a move after the request's start.
    movable : bool
        Whether the tenant may ever move.
    groups : tuple of int
        The tenant's anti-affinity groups, such as its `apart` label.
    company_size : int
        1 to 3, from small to large.
    announced_growth : float
        The growth that the tenant announces, in the first resource.
    credit_factor : float
        The tenant's past ratio of actual to announced growth.
    vm : int or None
        The tenant's VM. While the policy decides, it is the previous VM, or None if there is none.
    allocated_size : float or numpy.ndarray
        `size` plus the capacity that is reserved for growth.
    """

    request_index: int
    tenant: int
    kind: int
    end: float
    size: Size
    edition: int
    types: tuple[int, ...]
    transfer_seconds: float
    displacement_transfer_seconds: float
    movable: bool
    groups: tuple[int, ...]
    company_size: int
    announced_growth: float
    credit_factor: float
    vm: int | None = None
    allocated_size: Size = 0.0

    @property
    def primary_size(self) -> float:
        """The size in the first resource, which is the unit of `announced_growth`."""
        return self.size if isinstance(self.size, float) else float(self.size[0])

    @property
    def announced(self) -> Size:
        """The announced growth in every resource, in proportion to `size`."""
        return self.size * (self.announced_growth / (self.primary_size or math.inf))
