"""Diving: fixes the columns with the highest values, generates columns for the remaining items, and repeats."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.schedules.columns import Columns, build_items
from slaplan.heuristics.placement.schedules.master import SmoothedMaster
from slaplan.heuristics.placement.schedules.pricing import MAX_ITEMS, PopulationPricer
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

MAX_MODEL_ERROR = 0.02  # relative, between the columns' costs and the evaluator's for the initial plan
INITIAL_TEMPERATURE = 0.008  # in mean costs of a VM
FINAL_TEMPERATURE = 0.002
ROOT_TIME_FRACTION = 0.35
MAX_ROOT_ROUNDS = 200
ITEMS_PER_ROOT_BATCH = 100  # A round at the root has one pricing batch for this many items.
DIVE_BATCHES = 3  # in a round of a dive
MAX_ROUNDS_PER_STEP = 5
DIVE_TIME_FRACTION = 0.9  # of the remaining time, so that a dive ends before the deadline
FIXED_FRACTION = 0.025  # of the remaining VMs, in one step
FREED_FRACTIONS = (0.2, 0.6)  # the range of the fraction of the best plan's VMs that a later dive replaces


def search_schedules(plan: Plan, budget: Budget, on_step: Callable[[], object]) -> Iterator[Plan]:
    """Yield the plan of each dive that improves on the earlier dives, until `budget` ends.

    `on_step` is called several times a second, and may raise an exception to end the search.
    Nothing is yielded if the columns' costs do not describe the valid `plan`, as when many tenants wait for one boot.
    """
    instance = plan.instance
    requests = instance.request_arrays
    segments, vm = plan.split_into_segments()
    cost = instance.evaluate(plan).cost
    volume = instance.normalized_size * (requests.end - requests.start)
    if not cost or not volume.any() or len(segments) > min(len(requests), MAX_ITEMS):
        return
    rng = np.random.default_rng(budget.seed)
    items, catalogue = build_items(instance, volume / volume.sum() * cost, rng)
    matrix = sparse.csr_array((np.ones(len(vm)), (vm, segments.request_index)), (len(plan.vm_type), len(requests)))
    initial_columns = Columns.from_typed_matrix(matrix, plan.vm_type, items, catalogue)
    if abs(initial_columns.cost.sum() - cost) > MAX_MODEL_ERROR * cost:
        return
    root = SmoothedMaster(items, initial_columns, items.cost_share, PopulationPricer(catalogue, rng), rng)
    mean_cost = cost / len(initial_columns)
    _solve_root(root, mean_cost, budget.allocate_fraction(ROOT_TIME_FRACTION), on_step)
    temperature = FINAL_TEMPERATURE * mean_cost
    best = _run_dive(root, np.arange(len(items)), temperature, budget, on_step)
    yield _build_plan(instance, best)
    while True:
        is_freed = _select_freed_columns(best, root.compute_reduced_costs(best), rng)
        freed = best.take(np.flatnonzero(is_freed))
        replacement = _run_dive(root, np.sort(freed.matrix.indices), temperature, budget, on_step)
        if replacement.cost.sum() < freed.cost.sum():
            best = Columns.concatenate([best.take(np.flatnonzero(~is_freed)), replacement])
            yield _build_plan(instance, best)


def _solve_root(master: SmoothedMaster, mean_cost: float, budget: Budget, on_step: Callable[[], object]) -> None:
    """Generate columns for all items while the temperature falls."""
    total_seconds = budget.remaining
    master.solve_duals(INITIAL_TEMPERATURE * mean_cost)
    for round_index in range(MAX_ROOT_ROUNDS):
        on_step()
        if budget.expired:
            return
        progress = max(round_index / MAX_ROOT_ROUNDS, 1 - budget.remaining / total_seconds)
        temperature = INITIAL_TEMPERATURE * (FINAL_TEMPERATURE / INITIAL_TEMPERATURE) ** progress
        master.run_round(temperature * mean_cost, len(master.items) // ITEMS_PER_ROOT_BATCH + 1)


def _run_dive(
    root: SmoothedMaster, item_indices: Ints, temperature: float, budget: Budget, on_step: Callable[[], object]
) -> Columns:
    """Return columns that partition the ascending `item_indices`. Each VM gets an equal share of the time."""
    fixed = []
    master = root
    while len(item_indices):
        on_step()
        budget.check()
        start_time = time.monotonic()
        seconds = DIVE_TIME_FRACTION * budget.remaining
        master = master.restrict_items(item_indices)
        master.solve_duals(temperature)
        vm_count = max(master.values.sum(), 1.0)
        fixed_count = math.ceil(FIXED_FRACTION * vm_count)
        for _ in range(MAX_ROUNDS_PER_STEP):
            master.run_round(temperature, min(len(master.items) // ITEMS_PER_ROOT_BATCH + 1, DIVE_BATCHES))
            affordable_count = vm_count * (time.monotonic() - start_time) / max(seconds, 1e-9)
            if affordable_count >= 0.8 * fixed_count:
                break
        columns = _select_disjoint_columns(master, max(fixed_count, round(affordable_count)))
        fixed.append(columns.expand_items(master.items.request_index, len(root.items)))
        item_indices = np.setdiff1d(np.arange(len(master.items)), columns.matrix.indices)
    return Columns.concatenate(fixed)


def _select_disjoint_columns(master: SmoothedMaster, count: int) -> Columns:
    """Return up to `count` columns without a common item, greedily by value."""
    matrix = master.pool.matrix
    is_covered = np.zeros(len(master.items), dtype=bool)
    selected: list[int] = []
    for column in np.argsort(-master.values).tolist():
        members = matrix.indices[matrix.indptr[column] : matrix.indptr[column + 1]]
        if not is_covered[members].any():
            is_covered[members] = True
            selected.append(column)
            if len(selected) == count:
                break
    return master.pool.take(np.array(selected))


def _select_freed_columns(columns: Columns, reduced_cost: Floats, rng: np.random.Generator) -> np.ndarray:
    """Return the mask of random columns, with a bias towards high reduced costs and towards similar lifetimes."""
    centre = rng.integers(len(columns))
    distance = np.abs(columns.start - columns.start[centre]) + np.abs(columns.end - columns.end[centre])
    ranks = np.argsort(np.argsort([distance, -reduced_cost])) / len(columns)
    score = rng.random(2) @ ranks + 0.5 * rng.random(len(columns))
    return score <= np.quantile(score, rng.uniform(*FREED_FRACTIONS))


def _build_plan(instance: Instance, columns: Columns) -> Plan:
    segments = Segments.from_requests(instance.request_arrays)
    return VmSequenceAssignment(segments, columns.matrix.tocsc().indices.astype(np.int64), columns.type).to_plan(
        instance
    )
