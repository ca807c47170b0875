"""Selects base types under the type limit: a p-median heuristic on cost estimates, with a set cover as fallback."""

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_GROUP
from slaplan.problems.placement.surrogate_constraints import compute_amortized_prices

MAX_SAMPLE_SIZE = 2000  # the requests whose costs are estimated
UNCOVERED_COST_FACTOR = 10  # an uncovered request costs this multiple of its highest finite estimate


class BaseTypeSelector:
    """Proposes sets of base types, as positions in `TypeArrays.offerings_by_base_type`, that cover all requests."""

    def __init__(self, instance: Instance, can_host: Bools, rng: np.random.Generator) -> None:
        assert instance.max_types is not None
        self._instance = instance
        self._max_types = instance.max_types
        self._rng = rng
        offerings = instance.types.offerings_by_base_type
        covers = np.column_stack([can_host[:, indices].any(axis=1) for indices in offerings])
        is_duplicate = pd.DataFrame(np.packbits(covers, axis=1)).duplicated().to_numpy()
        self._covers = covers[~is_duplicate]  # (distinct patterns, base types)
        sample = rng.permutation(len(can_host))[:MAX_SAMPLE_SIZE]
        estimate = np.where(can_host[sample], _estimate_costs(instance, sample), np.inf)
        estimate = np.column_stack([estimate[:, indices].min(axis=1) for indices in offerings])
        uncovered_cost = UNCOVERED_COST_FACTOR * estimate.max(axis=1, where=np.isfinite(estimate), initial=0)
        self._costs = np.minimum(estimate, uncovered_cost[:, None])  # (sample, base types)

    def select_types(self, preferred: list[int], noise: float, budget: Budget) -> list[int]:
        """Return at most `max_types` base types, which begin with `preferred` if the others can cover the rest.

        Each type's estimates get a log-normal factor with the deviation `noise`. Raises `HeuristicFailedError` if
        no set of types covers the requests.
        """
        costs = self._costs * self._rng.lognormal(0, noise, self._costs.shape[1])
        selected = self._extend_greedily(preferred[: self._max_types], costs)
        if self._covers[:, selected].any(axis=1).all() and (self._compute_supply()[:, selected].sum(axis=1) >= 1).all():
            return selected
        rank = costs.sum(axis=0).argsort().argsort() + 1.0
        rank[preferred] = 0
        return self._extend_greedily(self._solve_set_cover(rank, budget), costs)

    def _extend_greedily(self, selected: list[int], costs: Floats) -> list[int]:
        """Add the type that lowers the estimate most, and for the last one a type that completes the cover."""
        selected = list(selected)
        while len(selected) < min(self._max_types, costs.shape[1]):
            best_cost = costs[:, selected].min(axis=1, initial=np.inf)
            total = np.minimum(costs, best_cost[:, None]).sum(axis=0)
            is_excluded = np.isin(np.arange(len(total)), selected)
            leaves_uncovered = np.zeros(len(total), dtype=bool)
            if len(selected) == self._max_types - 1:
                leaves_uncovered[:] = ~self._covers[~self._covers[:, selected].any(axis=1)].all(axis=0)
            selected.append(int(np.lexsort((costs.sum(axis=0), total, leaves_uncovered, is_excluded))[0]))
        return selected

    def _compute_supply(self) -> Floats:
        """Return the fraction of each resource's peak demand that each base type's quota allows, at most 1."""
        instance = self._instance
        types = instance.types
        supply = np.ones((len(instance.resources), len(types.offerings_by_base_type)))
        if np.isinf(types.max_count).all():
            return supply
        peak_demand = np.array([instance.timeline.compute_load(size).max() for size in instance.request_arrays.size.T])
        has_demand = peak_demand > 0
        for position, offerings in enumerate(types.offerings_by_base_type):
            if np.isfinite(max_count := types.max_count[offerings[0]]):
                capacity = max_count * instance.capacity_with_tolerance[offerings].max(axis=0)
                supply[has_demand, position] = (capacity[has_demand] / peak_demand[has_demand]).clip(max=1)
        return supply

    def _solve_set_cover(self, weights: Floats, budget: Budget) -> list[int]:
        from scipy.optimize import Bounds, LinearConstraint, milp  # SciPy is slow to import.

        budget.check()
        constraints = [
            LinearConstraint(np.vstack([self._covers, self._compute_supply()]), lb=1),
            LinearConstraint(np.ones((1, len(weights))), ub=self._max_types),
        ]
        result = milp(
            weights,
            constraints=constraints,
            integrality=np.ones(len(weights), dtype=np.int64),
            bounds=Bounds(0, 1),
            options={"time_limit": budget.remaining},
        )
        if result.x is None:
            raise HeuristicFailedError(f"no {self._max_types:,} types host all requests in their assigned zones")
        return np.flatnonzero(result.x > 0.5).tolist()


def _estimate_costs(instance: Instance, sample: Ints) -> Floats:
    """Return (sample, types) the price of the fraction of a VM that each request takes, over its duration.

    The fraction is the mean of the dominant and the average resource share, since other tenants fill part of the
    rest. It is divided by the utilization that the demand can reach on the fewest VMs that the rules allow.
    """
    requests = instance.request_arrays
    capacity = instance.capacity_with_tolerance.clip(1e-200)
    shares = (requests.size[sample, None, :] / capacity).clip(max=1)
    fraction = (shares.max(axis=2) + shares.mean(axis=2)) / 2
    duration = requests.end - requests.start
    mean_demand = duration @ requests.size / instance.timeline.length.sum()
    min_vm_count = instance.spread.zone_count if (requests.spread_group != NO_GROUP).any() else 1
    group = requests.list_memberships()[1]
    if len(group) and instance.is_snapshot:
        min_vm_count = max(min_vm_count, (np.bincount(group)[group] / instance.group_limits[group]).max())
    utilization = ((mean_demand / capacity).max(axis=1) / min_vm_count).clip(1e-6, 1)
    return duration[sample, None] * fraction * compute_amortized_prices(instance) / utilization
