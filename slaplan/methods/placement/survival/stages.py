"""The stages of `auto`, `exact` and `search` under `rules.survive`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from slaplan.core.arrays import Bools, Ints
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.problem import TOLERANCE
from slaplan.formulations.placement.surviving_fleet import SurvivingFleetModel
from slaplan.heuristics.placement.survival.zone_balance import balance_zones
from slaplan.methods.placement import conditions, dual_bounds
from slaplan.methods.placement.constructions import build_vm_per_tenant_plan
from slaplan.methods.placement.stages import Stage, run_stage, run_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.placement.survival.backups import add_price_note, complete_plan
from slaplan.methods.placement.survival.fleet_enumeration import enumerate_fleets, prove_fleet_bound
from slaplan.methods.placement.survival.fleet_search import search_fleets
from slaplan.methods.run import Run
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.packing.snapshot import compute_vm_costs
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import NO_VM, FailureScope, Feature

MAX_PRICE_CAPS = 3
MIN_STANDBY_FRACTION = 0.005  # of the cost; below it, a second solve with smaller types cannot repay its time


@dataclass(eq=False)
class SurvivalSchedule:
    """The stages for one instance, and what one stage leaves for a later one."""

    state: SearchState
    solve_unprotected: Callable[[SearchState], None]  # the same method, for an instance without backups
    has_proof_stages: bool
    commitment_stages: list[Stage]
    _unprotected_cost: float | None = None
    _unprotected_bound: float | None = None
    _is_unprotected_solved: bool = False
    _fleet_counts: Ints | None = None  # (types,) the optimum of the integer programme

    def run_stages(self) -> None:
        """Run all stages, and add the note on the price of the rule."""
        state = self.state
        initial_fleet_stage = Stage(
            "current-backups",
            self._complete_initial_fleet,
            when=(has_competitive_initial_fleet,),
            ignores_deadline=True,
        )
        try:
            run_stages(self._list_stages(), state)
            # This stage also runs after a proof, because the initial fleet wins a tie.
            run_stage(initial_fleet_stage, state)
        finally:  # Ctrl-C keeps the note
            add_price_note(state.run, self._unprotected_cost, "the best plan found", self._is_unprotected_solved)
        if state.run.plan is None and not state.run.is_solved:
            state.run.budget.check()

    def _list_stages(self) -> list[Stage]:
        state = self.state
        params = state.params
        has_milp = self.has_proof_stages and conditions.is_small_enough_for_milp(state)
        has_search = is_searchable_snapshot(state)
        stages = [
            Stage(
                "backups",
                self._complete_unprotected_plan,
                fraction=params.backups_fraction if has_search or has_milp else params.sole_backups_fraction,
            ),
            Stage(
                "survival-bound",
                self._prove_fleet_bound,
                when=(conditions.is_snapshot,),
                fraction=params.survival_bound_fraction,
            ),
            Stage(
                "fleet-enumeration",
                self._enumerate_fleets,
                when=(is_enumerable_snapshot,),
                fraction=params.fleet_enumeration_fraction,
            ),
            Stage(
                "capped-backups",
                self._complete_capped_plans,
                when=(self.has_costly_standby_vms,),
                fraction=params.capped_backups_fraction if has_search or has_milp else params.sole_backups_fraction,
            ),
            Stage(
                "failure-search",
                partial(self._search_fleets, not has_milp),
                when=(is_searchable_snapshot,),
                fraction=params.failure_search_fraction if has_milp else 1.0,
            ),
        ]
        commitments = state.instance.commitments
        if commitments is not None and state.instance.is_snapshot and not commitments.min_level.any():
            # The commitments only change prices, and `linearization` runs all stages at those.
            stages = [stages[0], *self.commitment_stages]
        return [*stages, Stage("milp", dual_bounds.solve_milp)] if has_milp else stages

    def has_costly_standby_vms(self, state: SearchState) -> bool:
        """Return whether single VMs fail, and the backups cost enough for smaller types to help."""
        cost = state.run.cost
        is_cheap = cost is not None and cost <= (self._unprotected_cost or 0.0) * (1 + MIN_STANDBY_FRACTION)
        return state.instance.failure_scope is FailureScope.VM and not is_cheap

    @cached_property
    def _fleet_model(self) -> SurvivingFleetModel:
        instance = self.state.instance
        model = SurvivingFleetModel(instance)
        if self._unprotected_bound and _are_survivors_a_plan(instance):
            model.add_failure_cover(compute_vm_costs(instance), self._unprotected_bound)
        return model

    def _complete_initial_fleet(self, state: SearchState, budget: Budget) -> None:
        """Add backups to the plan in which no tenant moves."""
        unprotected = state.instance.without_backups()
        plan = build_vm_per_tenant_plan(unprotected)
        evaluation = unprotected.evaluate(plan)
        if evaluation.valid:
            complete_plan(
                state.instance, state.run, plan, evaluation.cost or 0.0, state.params.tie_breaking_max_seconds
            )

    def _complete_unprotected_plan(self, state: SearchState, budget: Budget) -> None:
        """Solve without the rule, which gives a bound and the rule's price, and add backups to that plan."""
        run = self._solve_instance(state.instance.without_backups(), budget)
        self._unprotected_cost = run.cost
        self._is_unprotected_solved = run.is_solved
        if _is_unprotected_relaxation(state.instance):
            self._unprotected_bound = run.bound
            state.run.prove(run.bound)
            if run.infeasibility_causes:
                state.run.report_infeasible(*run.infeasibility_causes)
        self._complete_best_plan(run)

    def _prove_fleet_bound(self, state: SearchState, budget: Budget) -> None:
        self._fleet_counts = prove_fleet_bound(self._fleet_model, state, budget)

    def _enumerate_fleets(self, state: SearchState, budget: Budget) -> None:
        enumerate_fleets(self._fleet_model, state, budget)

    def _complete_capped_plans(self, state: SearchState, budget: Budget) -> None:
        """Solve without the rule on smaller types, whose standby VMs cost less, and add backups."""
        instance = state.instance
        type_masks = self._list_capped_types()
        for index, is_allowed in enumerate(type_masks):
            budget.check()
            types = replace(instance.types, is_eligible=instance.types.is_eligible & is_allowed[:, None])
            kept_types = np.union1d(np.flatnonzero(is_allowed), instance.initial_fleet.type)
            capped = replace(instance, types=types).with_types(kept_types).without_backups()
            if not capped.find_infeasibility_causes():
                run = self._solve_instance(capped, budget.allocate_fraction(1 / (len(type_masks) - index)))
                self._complete_best_plan(run)

    def _list_capped_types(self) -> list[Bools]:
        """Return masks of the programme's types and smaller ones or, without it, of those below the plan's prices."""
        instance = self.state.instance
        types = instance.types
        plan = self.state.run.plan
        masks = []
        if self._fleet_counts is not None:
            used_types = np.flatnonzero(self._fleet_counts)
            is_allowed = np.isin(types.base_type, types.base_type[used_types])
            if Feature.TYPE_LIMIT not in instance.features:
                for capacity in types.usable_capacity[used_types]:
                    is_allowed |= (types.usable_capacity <= capacity).all(axis=1)
            masks.append(is_allowed)
        elif plan is not None:
            masks = [types.price < price for price in np.unique(types.price[plan.vm_type])[::-1][:MAX_PRICE_CAPS]]
        return [mask for mask in masks if not mask.all() and instance.fits[:, mask].any(axis=1).all()]

    def _search_fleets(self, is_last_stage: bool, state: SearchState, budget: Budget) -> None:
        search_fleets(self._fleet_model, is_last_stage, state, budget)

    def _solve_instance(self, instance: Instance, budget: Budget) -> Run[Plan]:
        outer_run = self.state.run
        run = Run(instance, budget, outer_run.method, start_time=outer_run.start_time)
        if not conditions.is_large(self.state):  # A large run is unlikely to end early by meeting this bound.
            run.prove(instance.compute_lower_bound())
        with suppress(TimeLimitExceeded):
            self.solve_unprotected(SearchState(instance, run, self.state.params))
        return run

    def _complete_best_plan(self, run: Run[Plan]) -> None:
        if run.plan is None or run.cost is None:
            return
        instance = self.state.instance
        plan = run.plan.with_instance(instance)
        if instance.failure_scope is FailureScope.ZONE:
            plan = balance_zones(plan)
        complete_plan(instance, self.state.run, plan, run.cost)


def has_competitive_initial_fleet(state: SearchState) -> bool:
    """Return whether the initial fleet breaks no other rule, and its VMs with tenants cost no more than the plan."""
    instance = state.instance
    if not len(instance.initial_fleet) or instance.baseline.violations or state.run.infeasibility_causes:
        return False
    used_vms = np.setdiff1d(instance.request_arrays.initial_vm_index, NO_VM)
    min_cost = instance.baseline.vm_costs[used_vms].sum() + instance.baseline.min_commitment_cost
    return state.run.cost is None or min_cost <= state.run.cost * (1 + TOLERANCE)


def is_enumerable_snapshot(state: SearchState) -> bool:
    """Return whether the instance is a snapshot that is small enough for `fleet-enumeration`."""
    return state.instance.is_snapshot and state.request_count <= state.params.fleet_enumeration_max_requests


def is_searchable_snapshot(state: SearchState) -> bool:
    """Return whether the instance is a snapshot that is small enough for `failure-search`."""
    max_requests = state.params.failure_search_max_requests
    if state.instance.failure_scope is FailureScope.ZONE:
        max_requests = state.params.failure_search_zone_max_requests
    return state.instance.is_snapshot and state.request_count <= max_requests


def _is_unprotected_relaxation(instance: Instance) -> bool:
    """Return whether dropping the backups of a plan never raises its cost.

    Over time, a backup may be the reason why a VM is allowed to run before its first tenant, or between two.
    """
    if instance.is_snapshot:
        return True
    has_early_start_gain = instance.features & (Feature.BOOT_TIMES | Feature.TRANSFER_TIMES)
    return instance.lifetime.allows_idle and (instance.lifetime.allows_prelaunch or not has_early_start_gain)


def _are_survivors_a_plan(instance: Instance) -> bool:
    """Return whether the VMs that outlast any failure form a valid plan without the rule, which costs only rent."""
    requests = instance.request_arrays
    return bool(
        requests.needs_backup.all()
        and not len(instance.initial_fleet)
        and instance.commitments is None
        and instance.after_failure is instance
        and Feature.ZONE_SPREAD not in instance.features
        and not instance.start_costs.has_limits
    )
