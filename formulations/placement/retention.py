"""A linear relaxation of a snapshot with an initial fleet: which VMs are retained, and which tenants stay on them.

A tenant stays only to the extent that its VM is retained. Otherwise it pays the move fee, and is divisible among the
types. The new VMs of a type form one capacity pool, and its retained VMs another. The relaxation ignores zone spread,
`max_types` and penalties.
"""

from dataclasses import dataclass

import highspy
import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints, rank_within_groups
from slaplan.core.budget import Budget
from slaplan.core.problem import CANCELLATION_MARGIN
from slaplan.formulations.solver import LinearModel, ModelBuilder
from slaplan.problems.placement.packing.problem import find_distinct_rows
from slaplan.problems.placement.packing.snapshot import SnapshotPacking
from slaplan.problems.placement.primitives import NO_VM

MAX_SCALED_COST = 1e9  # A higher cost is lowered to this multiple of the cost unit, which keeps the bound valid.
MAX_ROUNDING_CLASSES = 32
MAX_ROUNDING_ENTRIES = 200_000  # rounding classes times cohorts
MAX_ROUNDING_WEIGHT = 10**6  # A cut with a larger coefficient is omitted, for numerical stability.
INTEGRALITY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class RetentionSolution:
    """An optimal solution of the relaxation."""

    bound: float
    retention: Floats  # (initial VMs,) between 0 and 1
    can_stay: Bools  # (requests,) whether the solution leaves the request on its initial VM if that is retained
    type_usage: Floats  # (types,) the capacity of the type's VMs, as a sum of shares of the largest capacities


class RetentionRelaxation:
    """The linear program for one snapshot. A cohort is the tenants of one class on one initial VM."""

    def __init__(self, packing: SnapshotPacking, max_cuts: int = MAX_ROUNDING_CLASSES) -> None:
        self._packing = packing
        self._max_cuts = max_cuts
        instance = packing.instance
        initial_vm = instance.request_arrays.initial_vm_index
        self._hosted = np.flatnonzero(initial_vm != NO_VM)
        keys = np.column_stack([initial_vm, packing.request_class, instance.is_movable])[self._hosted]
        first, self._cohort = find_distinct_rows(keys)
        self._cohort_keys = keys[first]

    def solve_relaxation(self, is_type_allowed: Bools, budget: Budget) -> RetentionSolution | None:
        """Solve the program on the allowed types. Return None if it is infeasible or `budget` ends."""
        problem = self._packing.problem
        fleet_type = self._packing.instance.initial_fleet.type
        model, retained, launched, moved = self._build_model(is_type_allowed)
        outcome = _solve_with_safe_bound(model, float(np.median(problem.cost[fleet_type])) or 1.0, budget)
        if outcome is None:
            return None
        values, bound = outcome
        retention = values[retained]
        count = np.bincount(self._cohort)
        stay_count = (count - values[moved]) / retention[self._cohort_keys[:, 0]].clip(INTEGRALITY_TOLERANCE)
        can_stay = np.zeros(len(self._packing.request_class), dtype=bool)
        can_stay[self._hosted] = rank_within_groups(self._cohort) + 1 <= stay_count[self._cohort] + 1e-3
        vm_count = values[launched] + np.bincount(fleet_type, retention, problem.offering_count)
        relative_capacity = (problem.capacity / problem.capacity.max(axis=0).clip(1)).sum(axis=1)
        return RetentionSolution(bound, retention, can_stay, vm_count * relative_capacity)

    def _build_model(self, is_type_allowed: Bools) -> tuple[LinearModel, Ints, Ints, Ints]:
        """Return the model, and its columns for the initial VMs, the new VMs of each type and the cohorts' moves."""
        instance = self._packing.instance
        problem = self._packing.problem
        fleet_type = instance.initial_fleet.type
        max_moves = instance.budgets.max_moves
        cohort_vm, cohort_class, is_movable = self._cohort_keys.T
        cohort_type = fleet_type[cohort_vm]
        count = np.bincount(self._cohort)
        scale = problem.capacity.max(axis=0).clip(1)
        size = problem.size / scale
        capacity = problem.capacity / scale
        must_run = np.bincount(cohort_vm, count, len(fleet_type)) > (np.inf if max_moves is None else max_moves)

        builder = ModelBuilder()
        vm_cost = instance.initial_vm_full_period_cost[fleet_type]
        retained = builder.add_columns(vm_cost, lower=must_run, upper=is_type_allowed[fleet_type] | must_run)
        launched = builder.add_columns(problem.cost, upper=problem.item_count * is_type_allowed)
        max_stays = np.minimum(count, problem.max_copies[cohort_type, cohort_class])
        stayed = builder.add_columns(np.zeros(len(count)), upper=max_stays)
        moved = builder.add_columns(np.full(len(count), instance.start_costs.move_fee), upper=count * is_movable)
        retained_types, vm_pool = np.unique(fleet_type, return_inverse=True)
        pool_type = np.append(retained_types, np.arange(problem.offering_count))
        target_pool, target_class = np.nonzero((problem.fits & is_type_allowed[:, None])[pool_type])
        assigned = builder.add_columns(np.zeros(len(target_pool)), upper=problem.count[target_class])

        cohort_rows = builder.add_rows(count, count)
        builder.add_coefficients(cohort_rows, stayed)
        builder.add_coefficients(cohort_rows, moved)
        linking_rows = builder.add_rows(upper=np.zeros(len(count)))
        builder.add_coefficients(linking_rows, stayed)
        builder.add_coefficients(linking_rows, retained[cohort_vm], -max_stays)
        class_rows = builder.add_rows(problem.count, problem.count)
        builder.add_coefficients(class_rows[cohort_class], stayed)
        builder.add_coefficients(class_rows[target_class], assigned)
        pool_rows = builder.add_rows(upper=np.zeros(capacity[pool_type].shape))
        builder.add_coefficients(pool_rows[target_pool], assigned[:, None], size[target_class])
        builder.add_coefficients(pool_rows[vm_pool[cohort_vm]], stayed[:, None], size[cohort_class])
        builder.add_coefficients(pool_rows[len(retained_types) :], launched[:, None], -capacity)
        builder.add_coefficients(pool_rows[vm_pool], retained[:, None], -capacity[fleet_type])
        vm_weight, stay_weight, arrival_weight = self._compute_rounding_weights()
        rounding_rows = builder.add_rows(upper=np.zeros((len(retained_types), vm_weight.shape[1])))
        builder.add_coefficients(rounding_rows[vm_pool], retained[:, None], -vm_weight)
        builder.add_coefficients(rounding_rows[vm_pool[cohort_vm]], stayed[:, None], stay_weight)
        arrivals = np.flatnonzero(target_pool < len(retained_types))
        builder.add_coefficients(
            rounding_rows[target_pool[arrivals]], assigned[arrivals, None], arrival_weight[target_class[arrivals]]
        )
        # These rows bind only for the initial VMs that are overloaded.
        vm_rows = builder.add_rows(upper=np.zeros(capacity[fleet_type].shape))
        builder.add_coefficients(vm_rows[cohort_vm], stayed[:, None], size[cohort_class])
        builder.add_coefficients(vm_rows, retained[:, None], -capacity[fleet_type])
        quota_rows = builder.add_rows(upper=problem.quota_limit)
        builder.add_coefficients(quota_rows[:, None], launched, problem.quota_usage)
        builder.add_coefficients(quota_rows[:, None], retained, problem.quota_usage[:, fleet_type])
        if max_moves is not None:
            builder.add_coefficients(builder.add_rows(upper=max_moves), moved)
        return builder.build(), retained, launched, moved

    def _compute_rounding_weights(self) -> tuple[Ints, Ints, Ints]:
        """Return the (initial VMs, cuts), (cohorts, cuts) and (classes, cuts) coefficients of the rounding cuts.

        A cut measures sizes in copies of one class. The tenants that arrive on a retained VM, rounded down, are at most
        the copies that fit its spare capacity plus the tenants that leave it, rounded up in the tightest dimension.
        """
        problem = self._packing.problem
        fleet_type = self._packing.instance.initial_fleet.type
        cohort_vm, cohort_class, _ = self._cohort_keys.T
        count = np.bincount(self._cohort)
        volume = problem.count * (problem.size / problem.capacity.max(axis=0).clip(1)).sum(axis=1)
        cut_count = min(self._max_cuts, MAX_ROUNDING_ENTRIES // len(count), int(np.count_nonzero(volume)))
        unit = problem.size[np.argsort(-volume)[:cut_count]]  # (cuts, dimensions)

        def count_copies(amount: Ints) -> Ints:
            """Return (rows, cuts, dimensions) the units in each row of `amount`, unlimited where a unit's size is 0."""
            return np.where(unit > 0, amount[:, None] // unit.clip(1), np.iinfo(np.int64).max)

        spare_capacity = problem.capacity[fleet_type]
        np.subtract.at(spare_capacity, cohort_vm, count[:, None] * problem.size[cohort_class])
        spare_copies = count_copies(spare_capacity)
        dimension = spare_copies.argmin(axis=2)[cohort_vm]  # (cohorts, cuts)
        stay_weight = -(-problem.size[cohort_class[:, None], dimension] // unit[np.arange(cut_count), dimension])
        vm_weight = spare_copies.min(axis=2)
        np.add.at(vm_weight, cohort_vm, count[:, None] * stay_weight)
        arrival_weight = count_copies(problem.size).min(axis=2)
        is_stable = abs(np.vstack([vm_weight, stay_weight, arrival_weight])).max(axis=0) <= MAX_ROUNDING_WEIGHT
        return vm_weight[:, is_stable], stay_weight[:, is_stable], arrival_weight[:, is_stable]


def _solve_with_safe_bound(model: LinearModel, cost_unit: float, budget: Budget) -> tuple[Floats, float] | None:
    """Return a solution of the linear relaxation, and the Lagrangian bound of its duals.

    Every row is an equation or an upper limit, and every column is bounded. The bound is therefore valid for any duals
    of the right sign, whatever the solver's tolerances are (Neumaier and Shcherbina's safe bound).
    """
    if budget.expired:
        return None
    cost = (model.cost / cost_unit).clip(max=MAX_SCALED_COST)
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("time_limit", budget.remaining)
    row_count = len(model.row_upper)
    highs.addCols(len(cost), cost, model.lower, model.upper, 0, [], [], [])
    entries = (model.row_start[:-1].astype(np.int32), model.column.astype(np.int32), model.value)
    highs.addRows(row_count, model.row_lower, model.row_upper, len(model.value), *entries)
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = highs.getSolution()
    duals = np.array(solution.row_dual)
    duals = np.where(model.row_lower == model.row_upper, duals, duals.clip(max=0))
    entry_duals = np.repeat(duals, np.diff(model.row_start))
    reduced_cost = cost - np.bincount(model.column, entry_duals * model.value, len(cost))
    terms = np.append(duals * model.row_upper, reduced_cost * np.where(reduced_cost > 0, model.lower, model.upper))
    return np.array(solution.col_value), float(terms.sum() - CANCELLATION_MARGIN * abs(terms).sum()) * cost_unit
