"""An integer programme over the numbers of VMs of a snapshot: the fleet less any one VM or zone covers the demand."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget
from slaplan.formulations.placement.counts import add_commitment_columns
from slaplan.formulations.solver import ModelBuilder, SolverResult, solve_in_process
from slaplan.problems.commitments.terms import NO_COMMITMENT
from slaplan.problems.placement.commitments.linearization import linearize_prices
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.primitives import NO_VM, FailureScope, Feature
from slaplan.problems.placement.survival import covers

DEMAND_TOLERANCE = 1e-7  # relative; it exceeds the evaluator's tolerance on capacities
MAX_LEVELS = 24  # distinct capacities in one inequality
MAX_NODES = 5000  # of branch and bound under an iteration limit, where the clock must not decide


@dataclass(frozen=True)
class _Cover:
    """`capacity` times the counts is at least `demand`, in units of the largest capacity."""

    capacity: Floats  # (types,)
    demand: float
    is_count: bool  # whether it counts tenants, to which no margin applies
    excludes_largest_vm: bool


class SurvivingFleetModel:
    """A relaxation whose optimum is a lower bound. With a margin on the demand, it proposes fleets."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        # (types,) No fleet costs less than the sum of these over its VMs.
        self.min_vm_cost = instance.initial_vm_full_period_cost
        if instance.commitments is not None:
            self.min_vm_cost = linearize_prices(instance, 1 - instance.commitments.discount).initial_vm_full_period_cost
        self._covers: dict[tuple[bytes, bool, bool], _Cover] = {}
        self._excluded_fleets: list[tuple[Ints, Ints]] = []
        for cover in covers.list_normal_covers(instance):
            self._add_cover(cover.capacity, cover.weight.sum(), cover.name == covers.GROUP_MEMBERS)
        for cover in covers.list_failure_covers(instance):
            demand = covers.compute_surviving_weight(instance, cover.weight)
            self.add_failure_cover(cover.capacity, demand, cover.name == covers.GROUP_MEMBERS)

    def add_failure_cover(self, capacity: Floats, demand: Floats | float, is_count: bool = False) -> None:
        """Require that the (types,) `capacity` of the surviving VMs reaches `demand`, which may differ by zone."""
        instance = self._instance
        if instance.failure_scope is FailureScope.VM:
            self._add_cover(capacity, float(np.max(demand)), is_count, excludes_largest_vm=True)
            return
        for zone, zone_demand in enumerate(np.broadcast_to(demand, instance.spread.zone_count)):
            self._add_cover(capacity * (instance.types.zone != zone), zone_demand, is_count)

    def exclude_fleet(self, counts: Ints, label: Ints) -> None:
        """Require more VMs than the (types,) `counts` for at least one value of the (types,) `label`."""
        self._excluded_fleets.append((counts, label))

    def solve_counts(
        self, budget: Budget, relative_gap: float, margin: float = 0.0, min_cost: float = 0.0, max_cost: float = np.inf
    ) -> tuple[SolverResult, Ints | None]:
        """Return the solver's result and the (types,) counts of the cheapest fleet between `min_cost` and `max_cost`.

        The result's bound holds for all plans within those costs if `margin`, a fraction of the demand, is 0.
        """
        instance = self._instance
        types = instance.types
        cost = self.min_vm_cost
        initial_type = instance.initial_fleet.type
        initial_vm = instance.request_arrays.initial_vm_index
        kept_vms = np.unique(initial_vm[(initial_vm != NO_VM) & ~instance.is_movable])
        # Each VM of a plan hosts a request or is its backup.
        upper = np.minimum(types.max_count, 2 * len(instance.request_arrays))
        upper[cost > 0] = np.minimum(upper[cost > 0], np.floor(max_cost / cost[cost > 0] * (1 + DEMAND_TOLERANCE)))
        builder = ModelBuilder()
        lower = np.bincount(initial_type[kept_vms], minlength=len(types))
        if instance.commitments is None:
            count = builder.add_columns(cost, lower, upper)
        else:
            is_covered = instance.commitments.type_commitment != NO_COMMITMENT
            count = builder.add_columns(np.where(is_covered, types.peak_fee, cost), lower, upper)
            add_commitment_columns(builder, instance, np.arange(1), count[None], upper)
        launches = builder.add_columns(types.setup_cost, upper=upper, integer=False)
        launch_rows = builder.add_rows(upper=np.bincount(initial_type, minlength=len(types)))
        builder.add_coefficients(launch_rows, count)
        builder.add_coefficients(launch_rows, launches, -1)
        if min_cost:
            cost_row = builder.add_rows(1.0)
            builder.add_coefficients(cost_row, count, (cost + types.setup_cost) / min_cost)
        for offerings, limit in types.shared_count_limits:
            builder.add_coefficients(builder.add_rows(upper=limit), count[offerings])
        indicators = _Indicators(builder, count, upper, cost, max_cost)
        if Feature.TYPE_LIMIT in instance.features:
            is_type_used = [indicators.add_indicator(types.base_type == base) for base in np.unique(types.base_type)]
            builder.add_coefficients(builder.add_rows(upper=instance.max_types or 0), is_type_used)
        self._add_cover_rows(builder, count, indicators, margin)
        self._add_exclusion_rows(builder, count)
        options: dict[str, object] = {"mip_rel_gap": relative_gap}
        if budget.iterations is not None:
            options["mip_max_nodes"] = MAX_NODES
        result = solve_in_process(builder.build(), budget.select_highs(), highs_options=options, cutoff=max_cost)
        return result, None if result.values is None else np.rint(result.values[count]).astype(np.int64)

    def _add_cover(self, capacity: Floats, demand: float, is_count: bool, excludes_largest_vm: bool = False) -> None:
        if demand <= 0:
            return
        scale = capacity.max() or demand
        cover = _Cover(capacity / scale, demand / scale * (1 - DEMAND_TOLERANCE), is_count, excludes_largest_vm)
        key = (cover.capacity.tobytes(), is_count, excludes_largest_vm)
        if key not in self._covers or self._covers[key].demand < cover.demand:
            self._covers[key] = cover

    def _add_exclusion_rows(self, builder: ModelBuilder, count: Ints) -> None:
        is_above: dict[tuple[bytes, int], Ints] = {}  # by a set of types and a number of their VMs
        for counts, label in self._excluded_fleets:
            totals = np.bincount(label, counts).astype(np.int64)
            row = builder.add_rows(1.0)
            builder.add_coefficients(row, count[totals[label] == 0])
            for value in np.flatnonzero(totals):
                key = ((label == value).tobytes(), totals.item(value))
                if key not in is_above:
                    is_above[key] = builder.add_columns(0.0, upper=1)
                    link_row = builder.add_rows(0.0)
                    builder.add_coefficients(link_row, count[label == value])
                    builder.add_coefficients(link_row, is_above[key], -totals[value] - 1)
                builder.add_coefficients(row, is_above[key])

    def _add_cover_rows(self, builder: ModelBuilder, count: Ints, indicators: "_Indicators", margin: float) -> None:
        for cover in self._covers.values():
            demand = np.ceil(cover.demand) if cover.is_count else cover.demand * (1 + margin)
            # One VM contributes at most the whole demand, which tightens the relaxation.
            capacity = np.minimum(cover.capacity / demand, 1.0)
            levels = np.unique(capacity[capacity > 0]) if cover.excludes_largest_vm else np.empty(0)
            if len(levels) > MAX_LEVELS:  # The largest capacity is rounded down to a level that remains.
                levels = levels[np.linspace(0, len(levels) - 1, MAX_LEVELS).astype(int)]
            row = builder.add_rows(1.0 + levels[:1].sum())
            builder.add_coefficients(row, count, capacity)
            for level, increment in zip(levels[1:], np.diff(levels), strict=True):
                builder.add_coefficients(row, indicators.add_indicator(capacity >= level), -increment)


class _Indicators:
    """Binary columns that are 1 if a set of types has a VM. Each is at least that set's share of `max_cost`."""

    def __init__(self, builder: ModelBuilder, count: Ints, upper: Floats, cost: Floats, max_cost: float) -> None:
        self._builder = builder
        self._count = count
        self._upper = upper
        self._cost_share = cost / max_cost if 0 < max_cost < np.inf else np.zeros(len(cost))
        self._columns: dict[bytes, Ints] = {}

    def add_indicator(self, is_member: Bools) -> Ints:
        """Return the column for the types with `is_member`, and add it unless it exists."""
        key = is_member.tobytes()
        if key not in self._columns:
            builder = self._builder
            self._columns[key] = builder.add_columns(0.0, upper=1)
            share = self._cost_share[is_member]
            if not share.all():
                share = np.full(len(share), 1 / max(self._upper[is_member].sum(), 1))
            row = builder.add_rows(upper=0.0)
            builder.add_coefficients(row, self._count[is_member], share / share.min())
            builder.add_coefficients(row, self._columns[key], -(1 + DEMAND_TOLERANCE) / share.min())
        return self._columns[key]
