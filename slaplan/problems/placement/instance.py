"""A placement problem as compiled primitives: the only form that bounds, heuristics and formulations take."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.clock import Clock
from slaplan.core.problem import TOLERANCE, Evaluation
from slaplan.problems.commitments.terms import Commitments
from slaplan.problems.placement import bounds, evaluator, infeasibility
from slaplan.problems.placement.baseline import Baseline, compute_baseline
from slaplan.problems.placement.commitments.bounds import SliceDual, compute_commitment_bound, find_best_dual
from slaplan.problems.placement.dominance import find_undominated_types
from slaplan.problems.placement.integer_sizes import IntegerSizes
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import (
    NO_GROUP,
    NO_VM,
    SECONDS_PER_HOUR,
    Budgets,
    FailureScope,
    Feature,
    InitialFleet,
    LifetimeRules,
    MoveTiming,
    RequestArrays,
    StartCosts,
    TypeArrays,
    ZoneSpread,
)
from slaplan.problems.placement.settings import Kind
from slaplan.problems.placement.source import Source
from slaplan.problems.placement.surrogate_constraints import SurrogateConstraint, build_surrogate_constraints
from slaplan.problems.placement.survival.rates import compute_survival_rates
from slaplan.problems.placement.timeline import Timeline

MAX_UNFILTERED_TYPES = 8  # With so few types, removing the dominated ones saves no time.


@dataclass(frozen=True, eq=False, repr=False)
class Instance:
    """The primitives of one placement problem or subproblem, which `primitives.py` describes.

    Algorithms must not read `source`. It is for the evaluator, messages, reports and the view of online policies.
    """

    request_arrays: RequestArrays
    types: TypeArrays
    initial_fleet: InitialFleet
    group_limits: Ints  # (groups,) the most members of the group on one VM at a time
    lifetime: LifetimeRules
    start_costs: StartCosts
    move_timing: MoveTiming
    budgets: Budgets
    max_types: int | None  # the most distinct base types in a plan
    spread: ZoneSpread
    failure_scope: FailureScope
    clock: Clock
    tenants: pd.Index
    resources: tuple[str, ...]  # the names of the dimensions
    source: Source
    commitments: Commitments | None = None
    search_factors: Floats | None = None  # (commitments,) the price factors for searches, if they are known already

    @cached_property
    def features(self) -> Feature:
        """The features of the primitives that this instance uses."""
        requests = self.request_arrays
        types = self.types
        is_member = requests.groups != NO_GROUP
        limits = self.group_limits[requests.groups[is_member]]
        is_unrestricted = np.asarray(types.is_eligible.all(axis=0))
        has_type_limit = self.max_types is not None and self.max_types < len(types.offerings_by_base_type)
        is_used = {
            Feature.MULTIPLE_DIMENSIONS: len(self.resources) > 1,
            Feature.RESTRICTED_ELIGIBILITY: not is_unrestricted[requests.eligibility_class].all(),
            Feature.ANTI_AFFINITY: (limits == 1).any(),
            Feature.GROUP_LIMIT_ABOVE_ONE: (limits > 1).any(),
            Feature.OVERLAPPING_GROUPS: len(limits) > is_member.any(axis=1).sum(),
            Feature.COUNT_LIMITS: np.isfinite(types.max_count).any(),
            Feature.PEAK_FEES: types.peak_fee.any(),
            Feature.BOOT_TIMES: types.boot_seconds.any(),
            Feature.LAUNCH_FEES: types.launch_fee.any(),
            Feature.PRELAUNCH: self.lifetime.allows_prelaunch,
            Feature.NO_IDLE_VMS: not self.lifetime.allows_idle,
            Feature.INITIAL_FLEET: len(self.initial_fleet) > 0,
            Feature.RESPONSE_LIMITS: self.start_costs.has_limits,
            Feature.MOVE_FEES: self.start_costs.move_fee > 0,
            Feature.TRANSFER_TIMES: requests.transfer_seconds.any() or requests.start_transfer_seconds.any(),
            Feature.IMMOVABLE_REQUESTS: not self.is_movable.all(),
            Feature.MOVES_AT_ANY_INSTANT: self.move_timing is MoveTiming.ANY_INSTANT,
            Feature.MOVE_BUDGET: self.budgets.max_moves is not None,
            Feature.VIOLATION_BUDGET: self.budgets.max_violations is not None,
            Feature.SHARED_COUNT_LIMITS: np.isfinite(types.max_count).any() and bool(types.shared_count_limits),
            Feature.TYPE_LIMIT: has_type_limit,
            Feature.ZONE_SPREAD: (requests.spread_group != NO_GROUP).any(),
            Feature.BACKUPS: requests.needs_backup.any(),
            Feature.COMMITMENTS: self.commitments is not None,
        }
        return Feature(sum(feature.value for feature in Feature if is_used[feature]))

    def uses_only(self, supported: Feature) -> bool:
        """Return whether every feature that this instance uses is in `supported`."""
        return self.features in supported

    @cached_property
    def first_instant(self) -> float:
        """The earliest start of a request, in ticks."""
        return float(self.request_arrays.start.min())

    @cached_property
    def last_instant(self) -> float:
        """The latest end of a request, in ticks."""
        return float(self.request_arrays.end.max())

    @property
    def timeline(self) -> Timeline:
        """The time slices between the requests' starts and ends."""
        return self.request_arrays.timeline

    @property
    def instants(self) -> Floats:
        """The distinct ticks at which a request starts or ends, in ascending order."""
        return self.timeline.instants

    @property
    def is_snapshot(self) -> bool:
        """Whether all requests have the same start and the same end."""
        return len(self.instants) == 2

    @property
    def usable_capacity(self) -> Floats:
        """(types, dimensions) The capacity that tenants may use."""
        return self.types.usable_capacity

    @cached_property
    def capacity_with_tolerance(self) -> Floats:
        """(types, dimensions) The highest load on a VM in a valid plan."""
        return self.usable_capacity * (1 + TOLERANCE)

    @cached_property
    def price_per_tick(self) -> Floats:
        """(types,) The cost of running one VM for one tick."""
        return self.types.price * self.clock.hours_per_tick

    @cached_property
    def initial_vm_full_period_cost(self) -> Floats:
        """(types,) The cost of a VM of the initial fleet that runs until the last request ends."""
        return self.price_per_tick * (self.last_instant - self.first_instant) + self.types.peak_fee

    @cached_property
    def fits(self) -> Bools:
        """(requests, types) Whether the type is eligible for the request and an empty VM has the capacity for it."""
        fits = self.types.is_eligible.T[self.request_arrays.eligibility_class]
        for size, capacity in zip(self.request_arrays.size.T, self.capacity_with_tolerance.T, strict=True):
            fits &= size[:, None] <= capacity
        return fits

    @cached_property
    def after_failure(self) -> Self:
        """The instance whose usable capacity includes the headroom. Its `fits` says which types can be backups."""
        if np.array_equal(self.types.usable_capacity, self.types.allocatable_capacity):
            return self
        return replace(self, types=replace(self.types, usable_capacity=self.types.allocatable_capacity))

    @cached_property
    def normalized_size(self) -> Floats:
        """(requests,) The sum over the dimensions of the size divided by the largest usable capacity."""
        return (self.request_arrays.size / self.usable_capacity.max(axis=0).clip(1e-200)).sum(axis=1)

    @cached_property
    def is_movable(self) -> Bools:
        """(requests,) Whether the move permissions and the move budget ever let the request's tenant move."""
        if self.move_timing is MoveTiming.NEVER or self.budgets.max_moves == 0:
            return np.zeros(len(self.request_arrays), dtype=bool)
        return self.request_arrays.may_move

    @cached_property
    def is_count_limited(self) -> Bools:
        """(types,) Whether the peak number of VMs of the type has a limit or a cost."""
        return (self.types.peak_fee > 0) | np.isfinite(self.types.max_count)

    @cached_property
    def integer_sizes(self) -> IntegerSizes:
        """The sizes and capacities as integers."""
        return IntegerSizes.from_floats(self.request_arrays.size, self.capacity_with_tolerance)

    @cached_property
    def surrogate_constraints(self) -> list[SurrogateConstraint]:
        """Capacity constraints that the running VMs of every valid plan satisfy at every instant."""
        return build_surrogate_constraints(self)

    @cached_property
    def baseline(self) -> Baseline:
        """The cost and the rule violations of the initial fleet if nothing changes. It requires an initial fleet."""
        return compute_baseline(self)

    @cached_property
    def commitment_dual(self) -> SliceDual:
        """The price factors that give the highest time-slice bound. It requires commitments."""
        return find_best_dual(self)

    def compute_opening_cost(
        self, vm_type: ArrayLike, kind: ArrayLike, transfer_seconds: ArrayLike
    ) -> tuple[Floats, Bools]:
        """Return the cost of launching a VM at a request's start, and whether that request is a violation.

        `transfer_seconds` is 0 for a tenant that does not move. The cost does not include the move fee.
        """
        type_index = np.asarray(vm_type)
        response_seconds = self.types.boot_seconds[type_index] + transfer_seconds
        penalty, is_violation = self.start_costs.compute_penalty(kind, response_seconds)
        if self.lifetime.allows_prelaunch:
            return self.types.setup_cost[type_index] + penalty, is_violation
        transfer_cost = self.types.price[type_index] * transfer_seconds / SECONDS_PER_HOUR
        return self.types.setup_cost[type_index] + transfer_cost + penalty, is_violation

    def get_edition_codes(self) -> Ints:
        """Return each request's column of `source.types.supports_edition`, which is 0 without an edition."""
        return self.source.request_values["edition"].take(self.request_arrays.source_index).astype(np.int64) + 1

    def evaluate(self, plan: Plan) -> Evaluation:
        """Check and price a plan whose indices refer to this instance's requests, types and initial fleet."""
        return evaluator.evaluate(plan if plan.instance is self else plan.with_instance(self))

    def compute_lower_bound(self) -> float:
        """Return a lower bound on the cost of every valid plan, without a solver."""
        reduced = self.without_dominated_types
        if reduced.commitments is not None:
            return compute_commitment_bound(reduced)
        return bounds.compute_time_slice_bound(reduced, compute_survival_rates(reduced))

    def find_infeasibility_causes(self) -> tuple[str, ...]:
        """Return the causes, found without a solver, that prove that no valid plan exists."""
        causes = infeasibility.find_infeasibility_causes(self.without_dominated_types)
        if causes and len(self.source.request_labels["needs"]):  # The cause may involve a dominated type's labels.
            return infeasibility.find_infeasibility_causes(self) or causes
        return causes

    def create_subproblem(self, request_indices: Ints, with_fleet: bool) -> Self:
        """Return the instance of the ascending `request_indices`, with or without the initial fleet.

        A request whose predecessor is not included starts a new contract.
        """
        requests = self.request_arrays.take(request_indices)
        continues = requests.continues & (np.diff(request_indices, prepend=-2) == 1)
        initial_vm_index = np.where(with_fleet, requests.initial_vm_index, NO_VM)
        has_previous_vm = continues | (initial_vm_index != NO_VM)
        requests = replace(
            requests,
            continues=continues,
            initial_vm_index=initial_vm_index,
            kind=np.where(has_previous_vm, requests.kind, Kind.RENT),
            start_transfer_seconds=np.where(has_previous_vm, requests.start_transfer_seconds, 0.0),
        )
        fleet = self.initial_fleet if with_fleet else self.initial_fleet.create_empty()
        return replace(self, request_arrays=requests, initial_fleet=fleet)

    def with_types(self, type_indices: Ints) -> Self:
        """Return the instance with only the ascending `type_indices`, which must include the initial fleet's types."""
        return replace(
            self,
            types=self.types.take(type_indices),
            initial_fleet=replace(self.initial_fleet, type=type_indices.searchsorted(self.initial_fleet.type)),
            source=replace(self.source, types=self.source.types.take(type_indices)),
            commitments=None if self.commitments is None else self.commitments.take_types(type_indices),
        )

    def with_eligibility(self, is_eligible: Bools) -> Self:
        """Return the instance with the (requests, types) matrix `is_eligible`. The evaluator does not check it."""
        requests = replace(self.request_arrays, eligibility_class=np.arange(len(is_eligible)))
        return replace(self, request_arrays=requests, types=replace(self.types, is_eligible=is_eligible.T))

    def without_backups(self) -> Self:
        """Return the instance with `rules.survive = "none"`."""
        requests = replace(self.request_arrays, needs_backup=np.zeros(len(self.request_arrays), dtype=bool))
        source = replace(self.source, rules=self.source.rules.model_copy(update={"survive": "none"}))
        return replace(self, request_arrays=requests, failure_scope=FailureScope.NONE, source=source)

    def with_move_limit(self, max_moves: int | None, surcharge: float = 0.0) -> Self:
        """Return the instance with another budget of moves, and with `surcharge` added to each one's fee."""
        move_fee = self.start_costs.move_fee + surcharge
        rules = self.source.rules.model_copy(update={"max_moves": max_moves, "move_fee": move_fee})
        return replace(
            self,
            budgets=replace(self.budgets, max_moves=max_moves),
            start_costs=replace(self.start_costs, move_fee=move_fee),
            source=replace(self.source, rules=rules),
        )

    def with_violation_limit(self, max_violations: int | None, surcharge: float = 0.0) -> Self:
        """Return the instance with another budget of violations, and with `surcharge` added to each one's penalty."""
        rules = self.source.rules.model_copy(update={"max_violations": max_violations})
        sla = self.source.sla.model_copy(update={"fixed_penalty": self.source.sla.fixed_penalty + surcharge})
        return replace(
            self,
            budgets=replace(self.budgets, max_violations=max_violations),
            start_costs=replace(self.start_costs, fixed_penalty=self.start_costs.fixed_penalty + surcharge),
            source=replace(self.source, rules=rules, sla=sla),
        )

    @property
    def without_dominated_types(self) -> Self:
        """The instance without its dominated types, which has the same optimum; `self` if none is removed."""
        return self._reduced_instance or self

    @cached_property
    def _reduced_instance(self) -> Self | None:
        if len(self.types) <= MAX_UNFILTERED_TYPES and self.spread.zone_count == 1:
            return None
        type_indices = find_undominated_types(self)
        return self.with_types(type_indices) if len(type_indices) < len(self.types) else None
