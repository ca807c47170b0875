"""Lower bounds for tenants that cannot move and whose sizes vary over time.

The first is Lagrangian. The second is a MILP for the contracts that are active throughout one period. It has an
integer count of VMs for each type, and divides each contract among the types, whose pooled capacities must suffice in
every time slice. The largest contracts must also be covered by patterns, which are subsets that fit on one VM.
"""

from collections.abc import Callable
from dataclasses import replace

import highspy
import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.formulations.solver import LinearModel, ModelBuilder
from slaplan.formulations.solver.highs import create_highs_instance
from slaplan.problems.placement.bounds import compute_time_slice_bound
from slaplan.problems.placement.contract_vectors import ContractVectors
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.lifetime_allocation import fit_lifetime_allocation

MAX_SIZE_CELLS = 40_000_000  # items × columns × types
MAX_ASSIGNMENT_VARIABLES = 2500  # items × types; with more, the MILP has only the items with the highest charges
MIN_MILP_CHARGE_FRACTION = 0.7  # of the total charge; a MILP on less cannot exceed the Lagrangian bound
MAX_PATTERN_ITEMS = 16
MAX_PATTERN_CELLS = 30_000_000  # subsets × columns × types
MAX_PERIOD_INSTANTS = 64  # the candidates for the period's start, and likewise for its end
INITIAL_ROW_WEIGHT = 0.02  # a column with at least this Lagrangian weight gets a row from the start
MIN_VIOLATION = 1e-6  # in VMs
MAX_RELATIVE_PRICE = 1e6  # higher prices are lowered to this multiple of the Lagrangian bound
SAFETY_FACTOR = 1 - 1e-9  # covers the rounding errors of the sums


def compute_profile_bounds(instance: Instance, budget: Budget, on_bound: Callable[[float], object]) -> None:
    """Report each bound to `on_bound`. Both are relaxations, so they are valid for every feature."""
    vectors = ContractVectors.from_relaxation(instance, MAX_SIZE_CELLS // len(instance.types))
    vectors = vectors.take(np.flatnonzero(vectors.fits.any(axis=1)))
    if not len(vectors):
        return
    is_initial_type = np.isin(np.arange(len(instance.types)), instance.initial_fleet.type)
    vectors = replace(vectors, launch_cost=np.where(is_initial_type, 0.0, vectors.launch_cost))
    charge = fit_lifetime_allocation(vectors, budget).charge
    on_bound(float(charge.sum()) * SAFETY_FACTOR)

    start, end = _select_period(vectors, charge)
    items = np.flatnonzero((vectors.start <= start) & (vectors.end >= end))
    items = items[np.argsort(-charge[items], kind="stable")[: MAX_ASSIGNMENT_VARIABLES // len(instance.types) + 1]]
    period_charge = charge[items] @ ((end - start) / (vectors.end - vectors.start)[items])
    if period_charge <= MIN_MILP_CHARGE_FRACTION * charge.sum():
        return
    snapshot = replace(
        vectors.take(items), start=np.zeros(len(items)), end=np.ones(len(items)), launch_cost=0 * vectors.launch_cost
    )
    is_in_period = (instance.instants[:-1] >= start) & (instance.instants[:-1] < end)

    def report_rate(rate: float) -> None:
        on_bound(compute_time_slice_bound(instance, np.where(is_in_period, rate * SAFETY_FACTOR, 0.0)))

    _solve_pooled_model(snapshot, instance.types.max_count, budget, report_rate)


def _select_period(vectors: ContractVectors, charge: Floats) -> tuple[float, float]:
    """Return the start and end of the period in which the items that are active throughout it are charged the most."""
    quantiles = np.linspace(0, 1, MAX_PERIOD_INSTANTS)
    starts, ends = (
        np.unique(np.quantile(times, quantiles, method="nearest")) for times in (vectors.start, vectors.end)
    )
    rate = charge / (vectors.end - vectors.start)
    total_rate = ((vectors.start <= starts[:, None]) * rate) @ (vectors.end[:, None] >= ends)
    first, last = divmod(int((total_rate * (ends - starts[:, None])).argmax()), len(ends))
    return float(starts[first]), float(ends[last])


def _solve_pooled_model(
    vectors: ContractVectors, max_count: Floats, budget: Budget, on_bound: Callable[[float], object]
) -> None:
    """Report bounds on the price per tick of VMs that host all items. The capacity rows are added when violated."""
    allocation = fit_lifetime_allocation(vectors, budget)
    cost_scale = float(allocation.charge.sum())
    if not cost_scale:
        return
    price = (vectors.price_per_tick / cost_scale).clip(max=MAX_RELATIVE_PRICE)
    capacity = vectors.expand_to_columns(vectors.capacity).clip(1e-200)
    model, counts, assigned = _build_model(vectors, price, max_count, np.argsort(-allocation.charge, kind="stable"))
    highspy.Highs.resetGlobalScheduler(True)  # The thread pool is global, and keeps its first size.
    options = {"threads": 1, "mip_rel_gap": OPTIMALITY_GAP / 10, "mip_abs_gap": 0.0, "mip_allow_restart": False}
    highs = create_highs_instance(
        model,
        options
        | {
            "mip_heuristic_effort": 0.0,
            "mip_heuristic_run_rins": False,
            "mip_heuristic_run_rens": False,
            "mip_heuristic_run_root_reduced_cost": False,
        },
    )
    has_row = np.zeros(capacity.shape, dtype=bool)
    needs_row = allocation.weights >= INITIAL_ROW_WEIGHT
    is_integer = False
    while not budget.expired:
        for vm_type, column in zip(*np.nonzero(needs_row), strict=True):
            fractions = np.where(vectors.fits[:, vm_type], vectors.size[:, column] / capacity[vm_type, column], 0.0)
            variables = np.append(assigned[:, vm_type], counts[vm_type]).astype(np.int32)
            highs.addRow(-np.inf, 0.0, len(variables), variables, np.append(fractions, -1.0))
        has_row |= needs_row
        highs.setOptionValue("time_limit", budget.remaining + (0 if is_integer else highs.getRunTime()))
        highs.run()
        status = highs.getModelStatus()
        is_optimal = status == highspy.HighsModelStatus.kOptimal
        if is_integer and (is_optimal or status == highspy.HighsModelStatus.kTimeLimit):
            on_bound(max(highs.getInfo().mip_dual_bound, 0.0) * cost_scale)
        if not is_optimal:
            return
        values = np.array(highs.getSolution().col_value)
        violation = np.where(has_row, 0.0, values[assigned].T @ vectors.size / capacity - values[counts, None])
        is_worst = violation == vectors.expand_to_columns(vectors.compute_peaks(violation))
        needs_row = is_worst & (violation > MIN_VIOLATION)
        if not needs_row.any():
            if is_integer:
                return
            is_integer = True
            highs.changeColsIntegrality(len(counts), counts.astype(np.int32), np.ones(len(counts), dtype=np.uint8))


def _build_model(
    vectors: ContractVectors, price: Floats, max_count: Floats, by_size: Ints
) -> tuple[LinearModel, Ints, Ints]:
    """Return the linear relaxation without capacity rows, its (types,) counts and its (items, types) assignments."""
    builder = ModelBuilder()
    counts = builder.add_columns(price, upper=np.minimum(max_count, len(vectors)), integer=False)
    assigned = builder.add_columns(0.0, upper=vectors.fits, integer=False)
    builder.add_coefficients(builder.add_rows(np.ones(len(vectors)))[:, None], assigned)
    cells_per_subset = vectors.size.shape[1] * len(price)
    large_items = by_size[: int(np.clip(np.log2(MAX_PATTERN_CELLS / cells_per_subset), 1, MAX_PATTERN_ITEMS))]
    for vm_type, capacity in enumerate(vectors.expand_to_columns(vectors.capacity)):
        items = large_items[vectors.fits[large_items, vm_type]]
        patterns = _list_maximal_patterns(vectors.size[items], capacity)
        usage = builder.add_columns(np.zeros(len(patterns)), integer=False)
        cover_rows = builder.add_rows(upper=np.zeros(len(items)))
        builder.add_coefficients(cover_rows, assigned[items, vm_type])
        builder.add_coefficients(cover_rows, usage[:, None], np.where(patterns, -1.0, 0.0))
        count_row = builder.add_rows(upper=0.0)
        builder.add_coefficients(count_row, usage)
        builder.add_coefficients(count_row, counts[vm_type], -1)
    return builder.build(), counts, assigned


def _list_maximal_patterns(size: Floats, capacity: Floats) -> Bools:
    """Return (patterns, items) the subsets that fit within `capacity` and to which no item can be added."""
    is_binding = size.sum(axis=0) > capacity
    item_bits = 1 << np.arange(len(size))
    subsets = np.zeros(1, dtype=np.int64)
    free_capacity = capacity[None, is_binding] / SAFETY_FACTOR
    for bit, item_size in zip(item_bits, size[:, is_binding], strict=True):
        fits = (free_capacity >= item_size).all(axis=1)
        subsets = np.append(subsets, subsets[fits] | bit)
        free_capacity = np.vstack([free_capacity, free_capacity[fits] - item_size])
    is_feasible = np.zeros(1 << len(size), dtype=bool)
    is_feasible[subsets] = True
    patterns = subsets[:, None] & item_bits > 0
    return patterns[(patterns | ~is_feasible[subsets[:, None] | item_bits]).all(axis=1)]
