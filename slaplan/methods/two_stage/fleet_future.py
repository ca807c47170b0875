"""Solves one future of a snapshot, with or without a given fleet."""

import math
import time
from collections import Counter
from copy import copy
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.errors import Fault, InputError
from slaplan.core.problem import Plan as AnyPlan
from slaplan.core.problem import Problem
from slaplan.core.result import Result
from slaplan.core.types import SettingValues
from slaplan.heuristics.placement.scheduler.padding import append_vms, pad_plan
from slaplan.methods.placement.exact import run_auto
from slaplan.methods.placement.schedulable import MAX_SIMULATED_TENANTS
from slaplan.methods.two_stage.running import run_from_start
from slaplan.methods.two_stage.stage import FutureModel, Outcome
from slaplan.problems.placement import Placement
from slaplan.problems.placement.packing.bounds import CoveringRows, build_covering_rows
from slaplan.problems.placement.packing.snapshot import SnapshotPacking
from slaplan.problems.placement.packing.zones import assign_required_zones
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import Feature
from slaplan.problems.two_stage.fleet import FleetTerms, FleetUsage
from slaplan.problems.two_stage.objective import Amounts
from slaplan.problems.two_stage.recourse import Recourse

MAX_PADDING_SECONDS = 10.0
RELAXED_TYPE_LIMIT_FRACTION = 0.5  # of the time, for the run that ignores `max_types`


@dataclass(frozen=True, eq=False)
class FleetDescription:
    """What the master problems need to know of one future."""

    terms: FleetTerms
    rows: CoveringRows
    top_ups: Ints  # the offerings that no other dominates
    max_count: int  # No plan needs more VMs.
    is_simulated: bool  # whether `rules.scheduler` applies, which no MILP expresses


class FleetFuture(FutureModel[FleetUsage]):
    """A snapshot whose tenants are placed anew, so that today's fleet has no influence."""

    problem: Placement
    terms: FleetTerms
    current_fleet: Amounts  # the counts of `today` in the problem that was given

    def __init__(self, problem: Problem, top_up: float) -> None:
        if not isinstance(problem, Placement) or not problem.instance.is_snapshot:
            message = 'uncertainty.fixed is "fleet", which needs a placement snapshot without start and end times.'
            remedy = 'Add a table of commitments and set fixed = "commitments".'
            raise InputError(Fault(message, key="uncertainty.fixed", remedy=remedy))
        instance = problem.instance
        self.current_fleet = dict(Counter[str](instance.types.name[instance.initial_fleet.type]))
        self.problem = problem.replace(today=None) if len(instance.initial_fleet) else problem
        self.terms = FleetTerms.from_instance(self.problem.instance, top_up)
        self.horizon_hours = (instance.last_instant - instance.first_instant) * instance.clock.hours_per_tick

    def describe_future(self) -> FleetDescription:
        """Return the future's terms and covering rows."""
        instance = self.problem.instance
        zone = assign_required_zones(instance) if Feature.ZONE_SPREAD in instance.features else None
        rows = build_covering_rows(SnapshotPacking.from_instance(instance, zone).problem)
        top_ups = np.flatnonzero(instance.types.name.isin(instance.without_dominated_types.types.name))
        max_count = len(instance.request_arrays) + int(instance.request_arrays.needs_backup.sum())
        return FleetDescription(self.terms, rows, top_ups, max_count, self._is_simulated)

    def measure_usage(self, plan: AnyPlan) -> FleetUsage | None:
        """Return the counts of `plan` and the evaluator's other costs, or None if it is invalid."""
        adopted_plan = self.problem._adopt_plan(cast(Plan, plan))
        evaluation = self.problem.evaluate(adopted_plan)
        if evaluation.cost is None or not evaluation.valid:
            return None
        return self.terms.measure_usage(adopted_plan, evaluation.cost)

    def solve_future(
        self, amounts: Amounts | None, start: AnyPlan | None, limits: SettingValues
    ) -> Outcome[FleetUsage]:
        """Search for the cheapest placement and top-up for the fleet `amounts`, or for the cheapest plan."""
        start_plan = cast(Plan | None, start)
        if amounts is None:
            result = run_from_start(self.problem, run_auto, start_plan, limits)
            return self.create_outcome(None, result.plan, result.bound, result.infeasibility_causes)
        if fault := self.terms.find_fault(amounts):
            return Outcome(amounts, bound=math.inf, causes=(fault,))
        fleet = self.terms.align_counts(amounts)
        base_type = self.terms.base_type
        is_fleet_type = np.isin(base_type, base_type[fleet > 0])
        spare_type_count = (self.terms.max_types or math.inf) - len(np.unique(base_type[fleet > 0]))
        is_relaxed = 0 < spare_type_count < len(np.unique(base_type[~is_fleet_type]))
        if is_relaxed and limits["time_limit"]:
            limits = limits | {"time_limit": limits["time_limit"] * RELAXED_TYPE_LIMIT_FRACTION}
        plan, bound, causes = self._solve_recourse(fleet, is_fleet_type | (spare_type_count > 0), start_plan, limits)
        if plan is not None and is_relaxed:
            spend = np.bincount(base_type[plan.vm_type], self.terms.vm_cost[plan.vm_type] + 1, base_type.max() + 1)
            spend[base_type[is_fleet_type]] = 0
            if np.count_nonzero(spend) > spare_type_count:
                is_new_type = np.isin(base_type, np.argsort(-spend, kind="stable")[: int(spare_type_count)])
                plan = self._solve_recourse(fleet, is_fleet_type | is_new_type, start_plan, limits)[0]
        if plan is not None and self._is_simulated:
            plan = _pad_with_fleet(plan, fleet, Budget(time.monotonic() + MAX_PADDING_SECONDS, seed=limits["seed"]))
        return self.create_outcome(amounts, plan, bound, causes)

    def is_cut_off(self, outcome: Outcome[FleetUsage]) -> bool:
        """Return whether the run has no proof, and either no plan or the fallback with a VM for each tenant."""
        request_count = len(self.problem.instance.request_arrays)
        return not outcome.is_proven and (outcome.usage is None or sum(outcome.usage.counts.values()) >= request_count)

    @property
    def _is_simulated(self) -> bool:
        instance = self.problem.instance
        return instance.source.rules.scheduler != "none" and len(instance.request_arrays) <= MAX_SIMULATED_TENANTS

    def _solve_recourse(
        self, fleet: Floats, may_top_up: Bools, start: Plan | None, limits: SettingValues
    ) -> tuple[Plan | None, float, tuple[str, ...]]:
        """Return the best plan, a bound on its cost under `fleet`, and the causes of infeasibility."""
        recourse = Recourse.from_fleet(self.problem.instance, self.terms, fleet, may_top_up)
        problem = copy(self.problem)
        problem.instance = recourse.instance
        result: Result[Plan] = run_from_start(problem, run_auto, start and recourse.convert_plan(start), limits)
        plan = None
        if result.plan is not None and result.valid:
            plan = recourse.restore_plan(replace(result.plan, given_vm_names=None))
        return plan, recourse.fixed_cost + (result.bound or 0.0), result.infeasibility_causes


def _pad_with_fleet(plan: Plan, fleet: Floats, budget: Budget) -> Plan | None:
    """Return `plan` with the top-ups that the simulated scheduler needs beyond all of `fleet`, or None if it fails."""
    unused_count = (fleet - np.bincount(plan.vm_type, minlength=len(fleet))).clip(0, len(plan.vm))
    for offering in np.repeat(np.arange(len(fleet)), unused_count.astype(int)):
        plan = append_vms(plan, np.array([offering])) or plan
    try:
        return pad_plan(plan, budget, math.inf)
    except TimeLimitExceeded:
        return None
