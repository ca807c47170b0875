"""Allocates the shortage of an overloaded host to its VMs."""

import numpy as np

from slaplan.core.arrays import Floats, Ints, concatenate_ranges
from slaplan.problems.federation.instance import Instance
from slaplan.problems.federation.stays import Stays

CELLS_PER_BLOCK = 2_000_000  # VM-ticks; this bounds the memory use for a heavily overloaded plan


def allocate_shortage(excess: Ints, group: Ints, use: Ints, penalty_rate: Floats) -> Floats:
    """Return each VM's shortage, where `excess[group]` is the load above capacity on its host.

    The shortage goes to the VMs with the lowest `penalty_rate` first, and among equal rates in proportion to `use`.
    """
    shortage = np.zeros(len(use))
    remaining_excess = excess.astype(float)
    for rate in np.unique(penalty_rate):
        tier = np.flatnonzero(penalty_rate == rate)
        tier_use = np.bincount(group[tier], use[tier], len(excess))
        tier_shortage = np.minimum(remaining_excess, tier_use)
        shortage[tier] = use[tier] * (tier_shortage / np.maximum(tier_use, 1))[group[tier]]
        remaining_excess -= tier_shortage
    return shortage


def compute_shortage_by_stay(problem: Instance, stays: Stays, load: Ints) -> Floats:
    """Return the shortage (stays, 2) in thousandths, summed over ticks, for the `load` (hosts, 2, ticks)."""
    shortage = np.zeros((len(stays.vm), 2))
    capacity = problem.hosts.capacity.astype(np.int32)
    block_ticks = max(1, CELLS_PER_BLOCK // len(problem.usage.names))
    host_offset = stays.host * problem.ticks
    for resource in range(2):
        is_overloaded = load[:, resource] > capacity[:, resource, None]
        overloaded_ticks = np.flatnonzero(is_overloaded.any(axis=0))
        for block_start in range(0, len(overloaded_ticks), block_ticks):
            ticks = overloaded_ticks[block_start : block_start + block_ticks]
            host, tick_index = np.nonzero(is_overloaded[:, ticks])
            tick = ticks[tick_index]
            overload_keys = host * problem.ticks + tick
            first_overload = np.searchsorted(overload_keys, host_offset + stays.start)
            end_overload = np.searchsorted(overload_keys, host_offset + stays.end)
            stay, overload = concatenate_ranges(first_overload, end_overload - first_overload)
            vm = stays.vm[stay]
            excess = load[host, resource, tick] - capacity[host, resource]
            use = problem.usage.use[vm, resource, tick[overload]]
            amounts = allocate_shortage(excess, overload, use, problem.vms.shortage_penalty[vm, resource])
            shortage[:, resource] += np.bincount(stay, amounts, len(shortage))
    return shortage
