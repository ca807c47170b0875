"""The Lagrangian relaxation of the nodes' slot and memory capacities."""

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, concatenate_ranges
from slaplan.core.budget import Budget
from slaplan.problems.leases.instance import LOWER_TOLERANCE, UPPER_TOLERANCE, Instance, find_distinct_rows
from slaplan.problems.leases.offers import Offers

MAX_CHOICES = 1_000_000  # pairs of an offer and a start time, beyond the three start times that every offer has
MAX_MULTIPLIERS = 200_000
MAX_NODE_SETS = 200
PERIODS_PER_MEAN_DURATION = 32
RESOURCE_COUNT = 2  # slots and memory


class CapacityRelaxation:
    """The subproblem in which each lease independently makes its cheapest choice of an offer and a start time.

    Time is counted in periods from the first arrival. The last period is unbounded and has no multiplier.

    Attributes
    ----------
    shape
        The shape of the multipliers: (resources, node groups, periods).
    """

    def __init__(self, problem: Instance, offers: Offers, budget: Budget) -> None:
        requests = problem.requests
        fleet = problem.fleet
        lease = offers.lease
        node_set_by_offer, node_sets, groups = _group_nodes(problem, offers, budget)

        on_time = np.minimum(requests.latest_on_time_start, requests.latest_start)
        start_limits = np.array([requests.arrival, on_time, requests.latest_start]) - requests.arrival.min()
        period, period_count = _select_period(requests.duration, start_limits, lease, len(groups))
        self.shape = RESOURCE_COUNT, len(groups), period_count + 1
        arrival, on_time, latest = np.minimum(start_limits / period, period_count)[:, lease]
        duration = requests.duration[lease] / period
        offer, start = _enumerate_choices(arrival, on_time, latest, duration, period_count)

        choice_lease = lease[offer]
        wait_penalty = np.where(start > on_time[offer], requests.penalty_wait[choice_lease], 0.0)
        self._cost = (offers.cost + requests.non_payment_penalty[lease])[offer] + wait_penalty  # (choices,)
        capacity = np.array([groups @ fleet.slots, groups @ fleet.memory]) * UPPER_TOLERANCE
        is_subset = node_sets.astype(np.float32) @ ~groups.T == 0
        # (resources, node sets, groups): the share of a group's capacity that one unit of usage takes.
        self._capacity_share = np.where(is_subset, 1 / capacity[:, None], 0.0)
        self._usage = np.array([offers.machines, offers.machines * offers.memory])[:, offer]  # (resources, choices)
        endpoints = np.clip([start, start + duration[offer]], 0, period_count)  # (start and end, choices)
        self._cell = endpoints.astype(int) + node_set_by_offer[offer] * (period_count + 1)
        self._period_fraction = endpoints % 1
        leases, self._offsets, self._choice_counts = np.unique(choice_lease, return_index=True, return_counts=True)
        self._refusal_cost = requests.payment[leases]
        self._fixed_cost = np.delete(requests.payment, leases).sum()

    def evaluate_multipliers(self, multipliers: Floats) -> tuple[float, Floats]:
        """Return the bound at `multipliers`, and its subgradient, which is the relative excess over each capacity."""
        cost = self._cost.copy()
        for rate, usage in zip(self._capacity_share @ multipliers, self._usage, strict=True):
            if rate.any():
                earlier_periods = (np.cumsum(rate, axis=1) - rate).take(self._cell)
                cumulative_price = earlier_periods + rate.take(self._cell) * self._period_fraction
                cost += usage * (cumulative_price[1] - cumulative_price[0])
        min_cost = np.minimum.reduceat(cost, self._offsets)
        minimizers = np.flatnonzero(cost == np.repeat(min_cost, self._choice_counts))
        selected = minimizers[np.searchsorted(minimizers, self._offsets)][min_cost < self._refusal_cost]
        bound = np.minimum(min_cost, self._refusal_cost).sum() + self._fixed_cost - multipliers.sum()
        return float(bound), self._compute_subgradient(selected)

    def _compute_subgradient(self, selected: Ints) -> Floats:
        cell = self._cell[:, selected].ravel()
        period_fraction = self._period_fraction[:, selected].ravel()
        levels = np.empty((RESOURCE_COUNT, self._capacity_share.shape[1], self.shape[2]))
        for level, usage in zip(levels, self._usage[:, selected], strict=True):
            change = np.concatenate([usage, -usage])
            level[:] = np.bincount(cell, change, level.size).reshape(level.shape).cumsum(axis=1)
            level -= np.bincount(cell, change * period_fraction, level.size).reshape(level.shape)
        subgradient = self._capacity_share.transpose(0, 2, 1) @ levels - 1
        subgradient[..., -1] = 0
        return subgradient


def _group_nodes(problem: Instance, offers: Offers, budget: Budget) -> tuple[Ints, Bools, Bools]:
    """Return each offer's node set index, the (sets, nodes) masks, and the (groups, nodes) masks that get multipliers.

    A node set holds the nodes that can host an offer, and a group must have the capacity for all offers whose
    set it contains. The groups are the sets, their pairwise unions if there are few, and the connected components
    of overlapping sets. With more than `MAX_NODE_SETS` sets, each is replaced by its component.
    """
    speed_index = np.searchsorted(problem.speeds, offers.cpu * LOWER_TOLERANCE)
    first_rows, offer_class = find_distinct_rows(problem.eligibility_class[offers.lease], speed_index)
    component = np.arange(len(problem.fleet))
    representatives = []
    set_indices: dict[bytes, int] = {}
    set_by_class = []
    for row in first_rows:
        budget.check()
        can_host = problem.eligible(offers.lease[row]) & (problem.fleet.speed >= offers.cpu[row] * LOWER_TOLERANCE)
        representatives.append(can_host.argmax())
        component[np.isin(component, component[can_host])] = component[representatives[-1]]
        if len(set_indices) <= MAX_NODE_SETS:
            set_by_class.append(set_indices.setdefault(can_host.tobytes(), len(set_indices)))
    labels, component_by_class = np.unique(component[representatives], return_inverse=True)
    components = labels[:, None] == component
    if len(set_indices) > MAX_NODE_SETS:
        return component_by_class[offer_class], components, components
    node_sets = np.array([np.frombuffer(mask, dtype=bool) for mask in set_indices])
    unions = node_sets
    if len(node_sets) ** 2 <= 2 * MAX_NODE_SETS:
        unions = (node_sets[:, None] | node_sets).reshape(-1, len(component))
    return np.array(set_by_class)[offer_class], node_sets, np.unique(np.vstack([unions, components]), axis=0)


def _select_period(duration: Floats, start_limits: Floats, offer_lease: Ints, group_count: int) -> tuple[float, int]:
    """Return the shortest period that respects `MAX_CHOICES` and `MAX_MULTIPLIERS`, and the number of periods.

    `start_limits` has the shape (3, leases): the arrival, the latest on-time start and the latest start.
    """
    arrival, _, latest_start = start_limits
    horizon = (np.where(np.isfinite(start_limits), start_limits, 0) + duration).max()
    horizon = min(horizon, arrival.max() + duration.sum())
    total_start_window = (np.minimum(latest_start, horizon) - arrival)[offer_lease].sum()
    period = max(
        duration.mean() / PERIODS_PER_MEAN_DURATION,
        2 * total_start_window / MAX_CHOICES,
        horizon * group_count / MAX_MULTIPLIERS,
    )
    return period, int(np.ceil(horizon / period))


def _enumerate_choices(
    arrival: Floats, on_time: Floats, latest: Floats, duration: Floats, period_count: int
) -> tuple[Ints, Floats]:
    """Return the offer index and start time of each choice, sorted by offer. The arrays are by offer, in periods.

    The price of a run is piecewise linear in its start time, so the cheapest start is at a breakpoint: a limit
    of the start time, or a time at which the run starts or ends on a period boundary.
    """
    offers = [np.arange(len(arrival))] * 3
    starts = [arrival, on_time, latest]
    for offset in (np.zeros(len(arrival)), duration):
        first_boundary = np.ceil(arrival + offset).astype(int)
        boundary_count = np.minimum(np.floor(latest + offset).astype(int), period_count) - first_boundary + 1
        offer, boundary = concatenate_ranges(first_boundary, boundary_count.clip(0))
        offers.append(offer)
        starts.append(boundary - offset[offer])
    order = np.argsort(np.concatenate(offers), kind="stable")
    return np.concatenate(offers)[order], np.concatenate(starts)[order]
