"""A lower bound from a covering MILP over VM counts: integer counts must satisfy every surrogate constraint."""

from collections.abc import Callable

import numpy as np

from slaplan.core.budget import Budget
from slaplan.formulations.placement.counts import add_count_columns, add_rounding_cuts
from slaplan.formulations.solver import ModelBuilder, SolverResult, solve_linear
from slaplan.problems.placement.bounds import (
    compute_cost_granularity,
    compute_min_cover_cost,
    compute_min_launch_costs,
    compute_unavoidable_boot_penalties,
    round_up_bound,
)
from slaplan.problems.placement.instance import Instance

MAX_COUNT_COLUMNS = 4000  # slices times types; the other slices contribute their time-slice bound
RELATIVE_GAP = 1e-4


def compute_fleet_bound(instance: Instance, budget: Budget, on_bound: Callable[[float], object]) -> None:
    """Report each bound of the solver to `on_bound`. The model is a relaxation, so it is valid for every feature."""
    timeline = instance.timeline
    types = instance.types
    covers = [(cover.capacity, timeline.compute_load(cover.weight)) for cover in instance.surrogate_constraints]
    if not covers:
        return
    if instance.commitments is None:
        cover_costs = [compute_min_cover_cost(instance.price_per_tick, capacity, load) for capacity, load in covers]
        slice_bound = timeline.length * np.max(cover_costs, axis=0)
    else:
        slice_bound = instance.commitment_dual.rates * instance.commitment_dual.hours
    costliest_slices = np.argsort(-slice_bound)[: MAX_COUNT_COLUMNS // len(types) + 1]
    slices = np.union1d(costliest_slices, [load.argmax() for _, load in covers])

    builder = ModelBuilder()
    initial_counts = np.bincount(instance.initial_fleet.type, minlength=len(types))
    max_vms = len(instance.request_arrays) + initial_counts
    running = add_count_columns(builder, instance, slices, max_vms).running

    # The launch costs and the boot penalties can include the same penalties, so only the larger of them is used.
    launch_cost = compute_min_launch_costs(instance)
    boot_penalty = compute_unavoidable_boot_penalties(instance)[0]
    min_peak_vms = max(load.max() / capacity.max() for capacity, load in covers)
    if boot_penalty < (launch_cost - types.setup_cost).max() * min_peak_vms:
        boot_penalty = 0.0
    if boot_penalty:
        launch_cost = types.setup_cost
    launches = builder.add_columns(np.broadcast_to(launch_cost, running.shape), upper=max_vms)
    launch_rows = builder.add_rows(upper=np.vstack([initial_counts, np.zeros((len(slices) - 1, len(types)))]))
    builder.add_coefficients(launch_rows, running)
    builder.add_coefficients(launch_rows[1:], running[:-1], -1)
    builder.add_coefficients(launch_rows, launches, -1)
    for capacity, load in covers:
        cover_rows = builder.add_rows(load[slices] / capacity.max())
        builder.add_coefficients(cover_rows[:, None], running, capacity / capacity.max())
        add_rounding_cuts(builder, running, types.price, capacity, load[slices])
    granularity = compute_cost_granularity(instance)

    def report_bound(result: SolverResult) -> None:
        if result.bound is not None:
            on_bound(round_up_bound(result.bound, granularity))

    model = builder.build(offset=float(np.delete(slice_bound, slices).sum() + boot_penalty))
    solve_linear(model, budget, on_progress=report_bound, highs_options={"mip_rel_gap": RELATIVE_GAP})
