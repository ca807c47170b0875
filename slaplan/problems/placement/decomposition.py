"""Splits an instance into independent subproblems at the instants when no request is active."""

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import SECONDS_PER_HOUR, Feature, MoveTiming
from slaplan.problems.placement.settings import Kind

MIN_SUBPROBLEM_REQUESTS = 8


def find_independent_subproblems(instance: Instance, max_count: float = 200) -> list[Ints]:
    """Return the request indices of subproblems whose optima add up to the instance's, in order of time."""
    requests = instance.request_arrays
    if _has_coupling_across_time(instance):
        return [np.arange(len(requests))]
    order = np.argsort(requests.start, kind="stable")
    later_starts = requests.start[order][1:]
    gap = later_starts - np.maximum.accumulate(requests.end[order])[:-1]
    is_separable = gap > 0
    if instance.lifetime.allows_idle:
        idle_cost = gap[:, None] * instance.price_per_tick
        is_separable &= (idle_cost >= _compute_max_idle_saving(instance, later_starts)).all(axis=1)
    min_size = max(MIN_SUBPROBLEM_REQUESTS, len(requests) / max(max_count, 1))
    cuts = [0]
    for cut in (np.flatnonzero(is_separable) + 1).tolist():
        if cut - cuts[-1] >= min_size:
            cuts.append(cut)
    return [np.sort(indices) for indices in np.split(order, cuts[1:])]


def _has_coupling_across_time(instance: Instance) -> bool:
    budgets = instance.budgets
    has_shared_budget = bool(budgets.max_moves) or budgets.max_violations is not None
    if instance.features & (Feature.TYPE_LIMIT | Feature.BACKUPS | Feature.COMMITMENTS):
        return True
    return has_shared_budget or instance.lifetime.allows_prelaunch or bool(instance.types.peak_fee.any())


def _compute_max_idle_saving(instance: Instance, later_starts: Floats) -> Floats:
    """Return, for each type, the most that keeping a VM through a gap can save.

    That is one later launch, and the waits of all the segments that start during its boot.
    """
    requests = instance.request_arrays
    types = instance.types
    boot_seconds = types.boot_seconds.max()
    moves_at_any_instant = instance.move_timing is MoveTiming.ANY_INSTANT
    times = instance.instants if moves_at_any_instant else later_starts
    boot_end = times + boot_seconds / instance.clock.seconds_per_tick
    waiting_count = (np.searchsorted(times, boot_end, "right") - np.searchsorted(times, times)).max(initial=1)
    if moves_at_any_instant:
        waiting_count *= len(requests)
    transfer_seconds = max(requests.transfer_seconds.max(), requests.start_transfer_seconds.max())
    penalty = instance.start_costs.compute_penalty(list(Kind), boot_seconds + transfer_seconds)[0].max()
    return types.setup_cost + waiting_count * (penalty + types.price.max() * transfer_seconds / SECONDS_PER_HOUR)
