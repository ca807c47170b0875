"""The bidding rules of the sealed-bid two-round auction, which the simulation and the evaluator share."""

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.federation.instance import Instance


def compute_first_bids(problem: Instance, previous_load: Ints) -> Floats:
    """Return the first-round bids (..., providers) as shares of the list price.

    `previous_load` (..., providers, 2) is each provider's total load in the tick before the auction.
    """
    utilisation = (previous_load / np.maximum(problem.provider_capacity, 1)).max(axis=-1).clip(max=1)
    return problem.providers.idle_bid + (problem.providers.full_bid - problem.providers.idle_bid) * utilisation


def compute_final_bids(problem: Instance, owner: Ints | int, use: Ints, first_bids: Floats) -> Floats:
    """Return the second-round bids (..., providers) as shares of the list price, for VMs with `use` (..., 2).

    Every seller with hosts bids. A seller whose first bid was not the lowest reduces it by `second_round_cut`.
    """
    is_bidder = problem.terms.exist[owner] & problem.has_hosts
    unit_price = problem.terms.price[owner]
    list_price = unit_price[..., 0] * use[..., :1] + unit_price[..., 1] * use[..., 1:]
    amount = np.where(is_bidder, first_bids * list_price, np.inf)
    is_lowest = amount == amount.min(axis=-1, keepdims=True)
    return np.where(is_lowest, first_bids, first_bids * (1 - problem.settings.second_round_cut))
