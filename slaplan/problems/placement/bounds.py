"""Lower bounds that need no solver."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.arrays import Floats
from slaplan.problems.placement.initial_fleet_bound import compute_move_budget_bound, compute_snapshot_fleet_bound
from slaplan.problems.placement.integer_sizes import MAX_EXACT_INTEGER
from slaplan.problems.placement.primitives import Feature, MoveTiming
from slaplan.problems.placement.settings import Kind

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance

# The covering knapsack rounds capacities up to this fraction of the largest, unless they have a coarser divisor.
STEPS_PER_VM = 2048
MAX_COVER_STEPS = 1 << 17  # For larger loads, the price per unit is nearly as tight as the knapsack.
MAX_SLICE_LENGTHS = 1000  # With more distinct lengths, no cost granularity is sought.
MAX_GRANULAR_AMOUNT = 2**50


def compute_paper_bound(instance: Instance) -> float:
    """Return eq. 22: the load at the lowest price per unit, in the most expensive dimension of each time slice."""
    timeline = instance.timeline
    rates = [
        timeline.compute_load(size) * (instance.price_per_tick[capacity > 0] / capacity[capacity > 0]).min()
        for size, capacity in zip(instance.request_arrays.size.T, instance.usable_capacity.T, strict=True)
        if capacity.any()
    ]
    return float(np.max(rates, axis=0) @ timeline.length) if rates else 0.0


def compute_min_rates(instance: Instance) -> Floats:
    """Return (slices,) the price per tick of the cheapest VMs that cover each time slice's load."""
    timeline = instance.timeline
    price_per_tick = instance.price_per_tick
    min_price = np.where(instance.fits.any(axis=0), price_per_tick, price_per_tick.max()).min()
    is_active = timeline.compute_load(np.ones(len(instance.request_arrays))) > 0
    rate = np.where(is_active, min_price, 0.0)
    for constraint in instance.surrogate_constraints:
        load = timeline.compute_load(constraint.weight)
        rate = np.maximum(rate, compute_min_cover_cost(price_per_tick, constraint.capacity, load))
    return rate


def compute_time_slice_bound(instance: Instance, min_rate: Floats | float = 0.0) -> float:
    """Return the cost of the cheapest VMs that cover each time slice's load, plus the launches for the peak load.

    `min_rate` is a known lower bound on the price per tick of the VMs that run in each slice. It may also be a bound
    only on average over some slices, if it is at least `compute_min_rates` in each of them.
    """
    rate = np.maximum(compute_min_rates(instance), min_rate)
    running_cost = max(float(rate @ instance.timeline.length), compute_move_budget_bound(instance))
    bound = max(running_cost + compute_min_fixed_cost(instance), compute_snapshot_fleet_bound(instance))
    return round_up_bound(bound, compute_cost_granularity(instance))


def compute_min_fixed_cost(instance: Instance) -> float:
    """Return a lower bound on the launch costs, peak fees and penalties of the VMs for the peak load."""
    timeline = instance.timeline
    types = instance.types
    initial_counts = np.bincount(instance.initial_fleet.type, minlength=len(types))
    launch_costs = compute_min_launch_costs(instance)
    new_vm_prices = np.array([launch_costs, types.setup_cost, launch_costs + types.peak_fee])
    new_vm_costs = np.zeros(len(new_vm_prices))
    peak_fees = 0.0
    for constraint in instance.surrogate_constraints:
        peak_load = timeline.compute_load(constraint.weight).max(keepdims=True)
        shortfall = (peak_load - initial_counts @ constraint.capacity).clip(0)
        cover_costs = [compute_min_cover_cost(price, constraint.capacity, shortfall)[0] for price in new_vm_prices]
        new_vm_costs = np.maximum(new_vm_costs, cover_costs)
        peak_fees = max(peak_fees, compute_min_cover_cost(types.peak_fee, constraint.capacity, peak_load)[0])
    launches, setups, launches_with_peak_fees = new_vm_costs
    # A launch cost includes its first tenant's penalty, so the boot penalties may be added only to the setup costs.
    boot_penalties = compute_unavoidable_boot_penalties(instance)[0]
    return float(max(max(launches, setups + boot_penalties) + peak_fees, launches_with_peak_fees))


def compute_unavoidable_boot_penalties(instance: Instance) -> tuple[float, int]:
    """Return the total penalty and the violation count of the requests that start before any VM can have booted."""
    if instance.lifetime.allows_prelaunch or len(instance.initial_fleet):
        return 0.0, 0
    requests = instance.request_arrays
    boot_seconds = instance.types.boot_seconds
    elapsed_seconds = (requests.start - instance.first_instant) * instance.clock.seconds_per_tick
    early = np.flatnonzero(elapsed_seconds < boot_seconds.max())
    wait_seconds = np.where(instance.fits[early], boot_seconds, boot_seconds.max()).min(axis=1) - elapsed_seconds[early]
    penalty, is_violation = instance.start_costs.compute_penalty(requests.kind[early], wait_seconds.clip(0))
    return float(penalty.sum()), int(is_violation.sum())


def round_up_bound(bound: float, step: float) -> float:
    """Round `bound` up to a multiple of a non-zero `step`, after subtracting a margin for solver tolerances."""
    if not step or not math.isfinite(bound):
        return bound
    return step * math.ceil(bound / step * (1 - 1e-9) - 1e-4)


def compute_min_launch_costs(instance: Instance) -> Floats:
    """Return, for each type, the lowest cost of a new VM beyond its running time, over all possible first tenants."""
    if instance.lifetime.allows_prelaunch or Feature.BACKUPS in instance.features:  # It may start without a tenant.
        return instance.types.setup_cost
    requests = instance.request_arrays
    first_starts = [(kind, requests.start_transfer_seconds[requests.kind == kind]) for kind in Kind]
    if instance.move_timing is MoveTiming.ANY_INSTANT:
        first_starts.append((Kind.MOVE, requests.transfer_seconds))
    costs = []
    for kind, transfer_seconds in first_starts:
        if len(transfer_seconds):
            cost = instance.compute_opening_cost(np.arange(len(instance.types)), kind, transfer_seconds.min())[0]
            costs.append(cost if kind == Kind.RENT else cost + instance.start_costs.move_fee)
    return np.min(costs, axis=0)


def compute_cost_granularity(instance: Instance) -> float:
    """Return an integer of which the optimal cost is a multiple, or 0 if none is known."""
    types = instance.types
    has_rent = types.price.any()
    has_fractional_rent = instance.request_arrays.transfer_seconds.any() or instance.lifetime.allows_prelaunch
    if instance.commitments is not None or instance.start_costs.has_limits or (has_rent and has_fractional_rent):
        return 0.0
    lengths = np.unique(instance.timeline.length) if has_rent else np.zeros(1)
    if len(lengths) >= MAX_SLICE_LENGTHS:
        return 0.0
    slice_rents = np.outer(lengths, instance.price_per_tick).ravel()
    amounts = np.concatenate([slice_rents, types.setup_cost, types.peak_fee, [instance.start_costs.move_fee]])
    if amounts.max() > MAX_GRANULAR_AMOUNT or not np.allclose(amounts, np.rint(amounts), rtol=1e-12, atol=0):
        return 0.0
    return float(np.gcd.reduce(np.rint(amounts).astype(np.int64)))


def compute_min_cover_cost(price: Floats, capacity: Floats, load: Floats) -> Floats:
    """Return, for each load, a lower bound on the price of VMs whose total capacity covers it.

    This solves an unbounded covering knapsack by dynamic programming, exactly for small integer capacities.
    """
    price = price[capacity > 0]
    capacity = capacity[capacity > 0]
    if not len(price) or price.min() == 0:
        return np.zeros_like(load)
    step = capacity.max() / STEPS_PER_VM
    if (capacity == np.rint(capacity)).all() and capacity.max() < MAX_EXACT_INTEGER:
        step = max(step, float(np.gcd.reduce(capacity.astype(np.int64))))
    load_steps = np.ceil(load / step).clip(max=MAX_COVER_STEPS).astype(np.int64)
    min_cost = np.append(0.0, np.full(load_steps.max(), np.inf))  # of covering at least each number of steps
    widths = np.ceil(capacity / step).astype(np.int64)
    for vm_type in np.lexsort((-widths, price)):
        width = widths[vm_type]
        cost = price[vm_type]
        if min_cost[min(width, len(min_cost) - 1)] <= cost:  # Cheaper types already cover this width.
            continue
        while True:  # Bundles of 1, 2, 4, ... VMs of this type add up to any count.
            min_cost[width:] = np.minimum(min_cost[width:], min_cost[:-width] + cost)
            min_cost[:width] = np.minimum(min_cost[:width], cost)
            if width >= len(min_cost):
                break
            width *= 2
            cost *= 2
    return np.maximum(min_cost[load_steps], load * (price / capacity).min())
