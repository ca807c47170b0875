"""The rent under commitments as a convex function of the paid VMs, for levels within a range."""

from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.commitments.terms import Commitments


@dataclass(frozen=True, eq=False)
class Coverage:
    """The relaxation in which each instant takes its own best level from `min_level` to `max_level`.

    A spend s then costs `(1 - discount) * clip(s, min_level, max_level) + max(0, s - max_level)` per hour. That is
    exact if the two levels are equal, and otherwise a lower bound for every level between them.
    """

    is_covered: Floats  # (commitments, types) 1 or 0
    paid_share: Floats  # (commitments,) 1 - discount
    min_level: Floats
    max_level: Floats

    @classmethod
    def from_commitments(cls, commitments: Commitments) -> "Coverage":
        """Return the coverage of all allowed levels."""
        is_covered = commitments.type_commitment == np.arange(len(commitments))[:, None]
        return cls(is_covered.astype(float), 1 - commitments.discount, commitments.min_level, commitments.max_level)

    @property
    def is_exact(self) -> bool:
        """Whether every level is fixed."""
        return bool((self.min_level == self.max_level).all())

    def with_levels(self, levels: Floats) -> "Coverage":
        """Return the coverage with each level fixed."""
        return replace(self, min_level=levels, max_level=levels)

    def compute_spend(self, prices: Floats, paid: Ints) -> Floats:
        """Return the (..., commitments) list price per hour of (..., types) `paid` VMs at (..., types) `prices`."""
        return (prices * paid) @ self.is_covered.T

    def compute_net_rates(self, prices: Floats, paid: Ints) -> Floats:
        """Return the net cost per hour, which is the rent less its list price, in the broadcast shape (...)."""
        spend = self.compute_spend(prices, paid)
        fees = np.clip(spend, self.min_level, self.max_level) @ self.paid_share
        return np.asarray(fees - np.minimum(spend, self.max_level).sum(axis=-1))

    def tabulate_rents(self, prices: Floats, paid: Ints) -> Floats:
        """Return the (segments, sets) rent per hour, for (segments, types) `prices` and (sets, types) `paid`."""
        counts = paid.T.astype(float)
        rents = (prices * (1 - self.is_covered.sum(axis=0))) @ counts
        for is_covered, share, lower, upper in zip(
            self.is_covered, self.paid_share, self.min_level, self.max_level, strict=True
        ):
            spend = (prices * is_covered) @ counts
            rents += share * spend.clip(lower, upper) + np.maximum(spend - upper, 0.0)
        return rents

    def tabulate_net_rates(self, prices: Floats, paid: Ints) -> Floats:
        """Return `tabulate_rents` less the list price."""
        return self.tabulate_rents(prices, paid) - prices @ paid.T.astype(float)

    def compute_min_marginal_prices(self, prices: Floats) -> Floats:
        """Return a lower bound on the rent that one more VM of each type adds, at (..., types) `prices`."""
        return self.scale_prices(prices, np.where(self.min_level > 0, 0.0, self.paid_share))

    def scale_prices(self, prices: Floats, factors: Floats) -> Floats:
        """Return (..., types) `prices`, with those of each commitment's types times its (..., commitments) factor."""
        return prices * (factors @ self.is_covered + 1 - self.is_covered.sum(axis=0))

    def compute_min_fee(self, mean_factors: Floats) -> float:
        """Return the hourly amount that every plan costs beyond its rent at scaled prices, if factors are in [0, 1].

        It follows from `max(0, s - level) >= factor * (s - level)`, and is minus infinity if that is unbounded.
        """
        slope = self.paid_share - mean_factors
        return float(slope @ np.where(slope >= 0, self.min_level, self.max_level))
