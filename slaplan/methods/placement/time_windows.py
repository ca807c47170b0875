"""A lower bound from the flow model on time windows.

The part of a valid plan within a window is a plan for the requests clipped to that window. Bounds on the rent in
disjoint windows therefore add up. They include the capacity that is lost because tenants come and go at different
times, which the time-slice bound ignores.
"""

import heapq
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.problem import Evaluation
from slaplan.methods.placement.flow_model import solve_flow_model
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.problems.placement.bounds import compute_min_rates, compute_time_slice_bound
from slaplan.problems.placement.commitments.bounds import SliceDual
from slaplan.problems.placement.commitments.linearization import expand_factors
from slaplan.problems.placement.commitments.spend import get_commitments
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES, PLAN_WIDE_LIMITS
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import Budgets, Feature, LifetimeRules, StartCosts

# Moves cost nothing in a window, so with moves at any instant it would only repeat the time-slice bound.
SUPPORTED_FEATURES = (LOCAL_FEATURES | PLAN_WIDE_LIMITS | Feature.COMMITMENTS) & ~Feature.MOVES_AT_ANY_INSTANT

WINDOW_REQUESTS = 70  # A window ends when this many requests overlap it and `MIN_NEW_REQUESTS` have started in it.
MIN_NEW_REQUESTS = 35
MAX_WINDOW_REQUESTS = 250
MAX_WINDOW_ARCS = 1_500_000
BRANCHING_FRACTION = 0.5  # of a window's share of the time; the rest is left for the halves of the windows that fail
MIN_ROOT_SECONDS = 2.0  # A window may exceed its share of the time by this much until it has a first bound.
TRIAL_FRACTION = 0.2  # of the time; the stage ends if it gains less than `MIN_TRIAL_GAIN` for this long
MIN_TRIAL_GAIN = 0.001  # relative to the rent


@dataclass(frozen=True)
class RentEvaluator:
    """Prices the flow model's plans for a window. They only prune its search, so they need no validation."""

    price_factors: Floats | None  # (slices, types)

    def evaluate(self, plan: Plan) -> Evaluation:
        """Return the rent of the VMs of `plan`."""
        instance = plan.instance
        ticks = plan.stop - plan.launch
        if self.price_factors is not None:
            weighted_ticks = self.price_factors * instance.timeline.length[:, None]
            elapsed_ticks = np.pad(weighted_ticks.cumsum(axis=0), ((1, 0), (0, 0)))  # (instants, types)
            first, after = np.searchsorted(instance.instants, [plan.launch, plan.stop])
            ticks = elapsed_ticks[after, plan.vm_type] - elapsed_ticks[first, plan.vm_type]
        return Evaluation(float(instance.price_per_tick[plan.vm_type] @ ticks))


def prove_window_bound(state: SearchState, budget: Budget) -> None:
    """Raise the time-slice bound by the windows' bounds. Under commitments, the prices are those of its dual."""
    instance = state.instance
    if instance.commitments is None:
        for rates in _raise_rates(instance, compute_min_rates(instance), None, budget):
            state.run.prove(compute_time_slice_bound(instance, rates))
    else:
        for dual in raise_dual(instance, instance.commitment_dual, budget):
            state.run.prove(dual.compute_bound())


def raise_dual(instance: Instance, dual: SliceDual, budget: Budget) -> Iterator[SliceDual]:
    """Yield `dual` with higher rates after each window that raises them."""
    hours_per_tick = instance.clock.hours_per_tick
    for rates in _raise_rates(instance, dual.rates * hours_per_tick, dual.factors, budget):
        yield replace(dual, rates=rates / hours_per_tick)


def _raise_rates(instance: Instance, rates: Floats, factors: Floats | None, budget: Budget) -> Iterator[Floats]:
    """Solve the windows in order of decreasing rent, and halve each one whose network is too large.

    It yields the (slices,) `rates` per tick after each gain. `factors` is (slices, commitments), or None without them.
    """
    cumulative_rent = np.append(0, np.cumsum(rates * instance.timeline.length))
    pending = [
        (cumulative_rent[first] - cumulative_rent[after], first, after) for first, after in _list_windows(instance)
    ]
    heapq.heapify(pending)
    trial_seconds = TRIAL_FRACTION * budget.remaining
    trial_end = time.monotonic() + trial_seconds
    gain = 0.0  # in the current trial
    while pending and pending[0][0] < 0 and not budget.expired:
        if gain >= MIN_TRIAL_GAIN * cumulative_rent[-1]:
            trial_end = time.monotonic() + trial_seconds
            gain = 0.0
        elif time.monotonic() > trial_end:
            return
        time_share = pending[0][0] / sum(window[0] for window in pending)
        negative_rent, first, after = heapq.heappop(pending)
        window = create_window_instance(instance, instance.instants[first], instance.instants[after])
        if len(window.request_arrays) > MAX_WINDOW_REQUESTS:
            continue
        price_factors = None
        if factors is not None:
            # The window's instants are those of the instance, less any at its ends at which no request is active.
            slices = np.searchsorted(instance.instants, window.instants[:-1])
            price_factors = expand_factors(get_commitments(instance), factors[slices])
        bound = _solve_window(window, price_factors, BRANCHING_FRACTION * time_share * budget.remaining, budget)
        if bound is None:
            for start, end in _halve_window(cumulative_rent, first, after):
                heapq.heappush(pending, (cumulative_rent[start] - cumulative_rent[end], start, end))
        elif bound > -negative_rent:
            gain += bound + negative_rent
            window_rent = rates[first:after] @ instance.timeline.length[first:after]
            rates[first:after] *= max(bound / window_rent, 1.0)
            yield rates


def create_window_instance(instance: Instance, start: float, end: float) -> Instance:
    """Return the requests clipped to the ticks from `start` to `end`, with rent as the only cost and no budgets."""
    requests = instance.request_arrays
    request_indices = np.flatnonzero((requests.start < end) & (requests.end > start))
    window = instance.create_subproblem(request_indices, with_fleet=False)
    requests = window.request_arrays
    no_seconds = np.zeros(len(requests))
    no_cost = np.zeros(len(instance.types))
    limits = instance.start_costs.limits
    return replace(
        window,
        request_arrays=replace(
            requests,
            start=requests.start.clip(min=start),
            end=requests.end.clip(max=end),
            may_move=instance.is_movable[request_indices],
            start_transfer_seconds=no_seconds,
            transfer_seconds=no_seconds,
        ),
        types=replace(instance.types, peak_fee=no_cost, boot_seconds=no_cost, launch_fee=no_cost),
        lifetime=LifetimeRules(allows_prelaunch=False, allows_idle=False),  # Launches are free, so idling cannot pay.
        start_costs=StartCosts(np.full(len(limits), np.inf), np.zeros(len(limits)), 0.0, 0.0),
        budgets=Budgets(None, None),
        commitments=None,
    )


def _list_windows(instance: Instance) -> list[tuple[int, int]]:
    """Return the first slice of each window, and the slice after it."""
    timeline = instance.timeline
    starts = np.sort(timeline.first)
    ends = np.sort(timeline.after)
    windows = []
    first = 0
    while first < len(timeline.length):
        started_count = int(np.searchsorted(starts, first, "right"))
        active_count = started_count - int(np.searchsorted(ends, first, "right"))
        last_request = started_count + max(WINDOW_REQUESTS - active_count, MIN_NEW_REQUESTS)
        after = int(starts[last_request]) if last_request < len(starts) else len(timeline.length)
        windows.append((first, after))
        first = after
    return windows


def _halve_window(cumulative_rent: Floats, first: int, after: int) -> list[tuple[int, int]]:
    """Return two windows with about half of the rent each, or none if the window is a single slice."""
    if after - first < 2:
        return []
    middle = np.searchsorted(cumulative_rent, (cumulative_rent[first] + cumulative_rent[after]) / 2)
    boundary = int(np.clip(middle, first + 1, after - 1))
    return [(first, boundary), (boundary, after)]


def _solve_window(window: Instance, price_factors: Floats | None, seconds: float, budget: Budget) -> float | None:
    """Return a lower bound on the cost of `window`, or None if the flow model gives none in about `seconds`."""
    share_end = time.monotonic() + seconds

    def stop_after_time_share() -> None:
        if run.bounds and time.monotonic() > share_end:
            raise TimeLimitExceeded

    window_budget = budget.allocate_fraction(1, seconds + MIN_ROOT_SECONDS)
    run: Run[Plan] = Run(RentEvaluator(price_factors), window_budget, "window")
    solve_flow_model(window, run, run.budget, MAX_WINDOW_ARCS, stop_after_time_share, price_factors)
    return run.bounds[-1] if run.bounds else None
