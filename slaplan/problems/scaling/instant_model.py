"""Estimates from a model without transitions, in which each load has its own configuration."""

from collections.abc import Iterator

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.commitments.terms import PlanSpend, SpendCurve
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.phases import compute_violation_rate

MAX_GROUPS = 1000
MAX_CELLS = 500_000  # groups × configurations
MAX_CONFIGURATIONS = 5000  # of a larger pool, a sample of the greedy ones is used
BISECTION_STEPS = 24
MULTIPLIER_RANGE = 1e6  # the factor by which the SLO's multiplier may differ from the rent of one operation
LEVEL_TOLERANCE = 1e-9  # relative


class InstantModel:
    """The cost per hour of each configuration at each quantile of the load, at mean prices. It gives no bound.

    `multiplier` is the estimated Lagrange multiplier of `limits.max_violation_share`, or 0 if that does not bind.
    """

    def __init__(self, problem: Instance) -> None:
        cluster = problem.cluster
        timeline = problem.timeline
        self._coverage = problem.coverage
        configurations = cluster.configurations
        if configurations is None or len(configurations) > MAX_CONFIGURATIONS:
            greedy = cluster.greedy_configurations
            configurations = greedy[:: -(-len(greedy) // MAX_CONFIGURATIONS)]
        group_count = min(MAX_GROUPS, MAX_CELLS // len(configurations))
        # Half of the edges are quantiles. The others are evenly spaced, and resolve the rare high loads.
        sorted_loads = np.sort(timeline.load)
        quantiles = np.linspace(0, len(sorted_loads) - 1, group_count // 2).astype(int)
        even_edges = sorted_loads.searchsorted(np.linspace(sorted_loads[0], sorted_loads[-1], group_count // 2))
        edges = np.unique(sorted_loads[np.append(quantiles, even_edges).clip(max=len(sorted_loads) - 1)])
        self._group: Ints = edges.searchsorted(timeline.load)
        seconds = timeline.seconds
        self._hours = np.bincount(self._group, seconds) / 3600
        load = np.bincount(self._group, seconds * timeline.load) / 3600 / self._hours
        prices = seconds @ timeline.prices / timeline.end
        service = cluster.compute_service(configurations)
        self._spend = np.zeros((len(configurations), 0))  # (configurations, commitments)
        self._net_rates = np.zeros(len(configurations))
        if problem.coverage is not None:
            self._spend = problem.coverage.compute_spend(prices, configurations)
            self._net_rates = problem.coverage.compute_net_rates(prices, configurations)
        self._violations = 3600 * compute_violation_rate(load[:, None], service.throughput, service.drop)
        self._list_rates = configurations @ prices + self._violations * service.penalty  # (groups, configurations)
        self.multiplier = 0.0
        if "violations" in problem.metric_limits:
            unit_rent = float(prices @ cluster.count) / 3600 / (service.throughput.max() or 1.0)
            self.multiplier = self._find_multiplier(problem.metric_limits["violations"], unit_rent or 1.0)
        self._rates = self._list_rates + self.multiplier * self._violations

    def _find_multiplier(self, max_violations: float, unit_rent: float) -> float:
        """Return the lowest extra penalty at which the cheapest configurations meet the SLO, by bisection."""
        lower = unit_rent / MULTIPLIER_RANGE
        upper = unit_rent * MULTIPLIER_RANGE
        rates = self._list_rates + self._net_rates
        for _ in range(BISECTION_STEPS):
            middle = (lower * upper) ** 0.5
            choice = (rates + middle * self._violations).argmin(axis=1)
            if self._hours @ self._violations[np.arange(len(choice)), choice] > max_violations:
                lower = middle
            else:
                upper = middle
        return upper if lower > unit_rent / MULTIPLIER_RANGE else 0.0

    def estimate_spend(self) -> PlanSpend:
        """Return the spend of the cheapest configuration at each load, at list prices."""
        choice = self._rates.argmin(axis=1)
        list_cost = float(self._hours @ self._list_rates[np.arange(len(choice)), choice])
        return PlanSpend(
            list_cost, tuple(SpendCurve.from_periods(spend, self._hours) for spend in self._spend[choice].T)
        )

    def compute_price_factors(self) -> Iterator[Floats]:
        """Yield the lowest and the highest (segments, commitments) price factors that support the fixed levels.

        The lowest is the factor at which no spend above the level is cheaper than the best one up to it. The highest
        is the factor at which no spend below the level is cheaper than the best one from it upwards.
        """
        coverage = self._coverage
        assert coverage is not None
        lowest, highest = np.zeros((2, len(self._hours), len(coverage.paid_share)))
        for index, (spend, level) in enumerate(zip(self._spend.T, coverage.min_level, strict=True)):
            excess = spend - level
            excess[np.abs(excess) <= LEVEL_TOLERANCE * level] = 0.0
            # These are the rates if this commitment's VMs were free.
            rates = self._rates + self._net_rates - np.maximum(excess, 0.0)
            best = (rates + np.maximum(excess, 0.0)).min(axis=1, keepdims=True)
            factors = (best - rates) / np.where(excess == 0, 1.0, excess)
            lowest[:, index] = factors.max(axis=1, where=excess > 0, initial=0.0)
            highest[:, index] = factors.min(axis=1, where=excess < 0, initial=1.0)
        yield lowest.clip(0, 1)[self._group]
        yield np.maximum(lowest, highest).clip(0, 1)[self._group]
