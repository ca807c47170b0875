"""The stage `packing`, which runs the engine on a snapshot and reports its plans and bounds to the run."""

import math
import time
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.methods.models import SOLVER_INFEASIBLE_CAUSE
from slaplan.methods.placement.packing import flow_proof
from slaplan.methods.placement.packing.engine import solve_for_bound, solve_one_round, solve_packing, solve_quickly
from slaplan.methods.placement.state import SearchState
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.pinned import PinnedPacking, is_pinned
from slaplan.problems.placement.packing.snapshot import ANY_ZONE, SnapshotPacking
from slaplan.problems.placement.packing.zones import assign_balanced_zones, assign_required_zones
from slaplan.problems.placement.primitives import NO_VM, Feature

MAX_PINNED_VMS = 500  # Each adds an offering and a quota.
FIRST_REPORT_SECONDS = 0.1
REPORT_INTERVAL_FACTOR = 15  # times the duration of the last report, which builds and evaluates a plan
BOUND_FRACTION = 0.25  # of the time, for the relaxation of zone spread


def can_pack(state: SearchState) -> bool:
    """Return whether no move limit prevents repacking, some tenant is free to move, and few VMs have pinned ones."""
    instance = state.instance
    has_pin = is_pinned(instance)
    initial_vm = instance.request_arrays.initial_vm_index
    max_moves = instance.budgets.max_moves
    if has_pin.all() or (max_moves is not None and max_moves < (initial_vm[~has_pin] != NO_VM).sum()):
        return False
    return len(np.unique(initial_vm[has_pin])) <= MAX_PINNED_VMS


def pack_snapshot(state: SearchState, budget: Budget) -> None:
    """Solve the snapshot as a packing problem. End the schedule if no later stage can do better."""
    instance = state.instance
    params = state.params
    is_small = state.request_count <= params.packing_small_requests
    is_complete = not is_small and _has_free_starts(instance)
    if not is_complete and budget.iterations is None:
        budget = budget.allocate_fraction(params.packing_fraction, params.packing_seconds)
    packing, relaxed_packing = build_packings(instance)
    reporter = _Reporter(state, packing)
    incumbent = Incumbent(packing.problem, on_poll=reporter.report_if_due)
    if _has_free_starts(instance):  # A packing then costs as much as its plan, so the run's bound applies to it.
        incumbent.bound = max((state.run.bound or 0.0) - packing.fixed_cost, 0.0)
    if state.run.plan is not None:
        incumbent.offer(packing.read_plan(state.run.plan))
    incumbent.on_solution = reporter.store_solution
    relaxation = incumbent if relaxed_packing is packing else Incumbent(relaxed_packing.problem)
    if has_valid_packing_bound(instance):
        relaxation.on_bound = reporter.report_bound
        reporter.report_bound(0.0)  # The VMs with pinned tenants may be all that a plan needs.
    try:
        if relaxation is not incumbent:
            bound_budget = budget.allocate_fraction(BOUND_FRACTION) if budget.iterations is None else budget
            solve_for_bound(relaxation, bound_budget)
            incumbent.prove(relaxation.bound)
        if is_small and not _has_free_starts(instance):  # The exact models, which price every cost, are fast here.
            solve_quickly(incumbent, budget)
        elif is_small:
            solve_one_round(incumbent, budget)
        elif is_complete and relaxation is incumbent and flow_proof.is_applicable(state, incumbent):
            with flow_proof.FlowProof(state, packing, incumbent, budget):
                solve_packing(incumbent, replace(budget, threads=max(budget.threads - 1, 1)))
        else:
            solve_packing(incumbent, budget)
    finally:  # Ctrl-C keeps the best solution
        reporter.report_solution()
    has_plan = incumbent.bins is not None and state.run.plan is not None
    state.has_packed_plan |= has_plan
    if is_complete and math.isinf(relaxation.bound):
        state.run.report_infeasible(SOLVER_INFEASIBLE_CAUSE)
    state.is_finished = is_complete and has_plan and not incumbent.is_solved


def build_packings(instance: Instance, quotas: tuple[Ints, Ints] | None = None) -> tuple[PinnedPacking, PinnedPacking]:
    """Return a restriction for plans and a relaxation for bounds, which are one object if they are equal.

    `quotas` has the (quotas, types) usage and the (quotas,) limits of further quotas for the restriction.
    """
    zone = np.full(len(instance.request_arrays), ANY_ZONE)
    required_zone = zone
    if Feature.ZONE_SPREAD in instance.features:
        zone = assign_balanced_zones(instance)
        required_zone = assign_required_zones(instance)
    snapshot = SnapshotPacking.from_instance(instance, zone)
    if quotas is not None:
        usage = np.vstack([snapshot.problem.quota_usage, quotas[0]])
        limit = np.append(snapshot.problem.quota_limit, quotas[1])
        snapshot = replace(snapshot, problem=replace(snapshot.problem, quota_usage=usage, quota_limit=limit))
    packing = PinnedPacking.from_snapshot(snapshot, is_relaxation=False)
    if packing.is_exact and np.array_equal(zone, required_zone):
        return packing, packing
    return packing, PinnedPacking.from_snapshot(SnapshotPacking.from_instance(instance, required_zone), True)


def has_only_vm_costs(instance: Instance) -> bool:
    """Return whether every packing on new VMs is a valid plan that costs only its VMs."""
    has_move_rules = bool(instance.features & (Feature.IMMOVABLE_REQUESTS | Feature.MOVE_BUDGET))
    return _has_free_starts(instance) and not (len(instance.initial_fleet) and has_move_rules)


def _has_free_starts(instance: Instance) -> bool:
    """Return whether it costs nothing to wait for a boot, to move, or to replace a VM of the initial fleet."""
    if instance.start_costs.has_limits and instance.types.boot_seconds.any():
        return False
    if not len(instance.initial_fleet):
        return True
    return has_valid_packing_bound(instance) and not instance.features & (Feature.MOVE_FEES | Feature.TRANSFER_TIMES)


def has_valid_packing_bound(instance: Instance) -> bool:
    """Return whether no VM costs less than in the packing problem. One of the initial fleet needs no setup."""
    return not instance.types.setup_cost[instance.initial_fleet.type].any()


class _Reporter:
    """Passes the engine's progress to the run. It builds plans seldom enough to leave the time to the engine."""

    def __init__(self, state: SearchState, packing: PinnedPacking) -> None:
        self._state = state
        self._packing = packing
        self._pending: Bins | None = None
        self._next_report_time = time.monotonic() + FIRST_REPORT_SECONDS

    def store_solution(self, bins: Bins) -> None:
        self._pending = bins
        self.report_if_due()

    def report_if_due(self) -> None:
        if time.monotonic() >= self._next_report_time or self._state.run.budget.iterations is not None:
            self.report_solution()

    def report_solution(self) -> None:
        if self._pending is not None:
            start_time = time.monotonic()
            self._state.offer_constructed(self._packing.build_plan(self._pending))
            self._pending = None
            self._next_report_time = start_time + REPORT_INTERVAL_FACTOR * (time.monotonic() - start_time)

    def report_bound(self, bound: float) -> None:
        """Report `bound` unless it stands for infeasibility."""
        if math.isfinite(bound):
            self._state.run.prove(bound + self._packing.fixed_cost)
