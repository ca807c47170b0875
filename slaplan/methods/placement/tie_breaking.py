"""The secondary objective of the optimising methods: among plans of equal cost, the fewest moves."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.core.problem import OPTIMALITY_GAP
from slaplan.heuristics.placement.construction import fleet_completion
from slaplan.heuristics.placement.restriction.search import create_local_search
from slaplan.methods.models import SOLVER_INFEASIBLE_CAUSE, solve_formulation
from slaplan.methods.placement import conditions
from slaplan.methods.placement.constructions import build_vm_per_tenant_plan
from slaplan.methods.placement.flow_model import solve_flow_model
from slaplan.methods.placement.stages import Stage, run_stage
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.problems.placement.commitments.linearization import estimate_factors, linearize_prices
from slaplan.problems.placement.feature_sets import CROSS_OFFERING_FEATURES
from slaplan.problems.placement.infeasibility import list_restrictions
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import Feature
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

STEP_FRACTION = 0.5  # of the stage's remaining time, for a construction or the descent
EXCHANGE_FRACTION = 0.3  # likewise, for one pass of exchanges


@contextmanager
def postprocess_result(state: SearchState) -> Iterator[None]:
    """Run `tie-breaking` after the block, and list the possible causes if a solver has proved infeasibility."""
    stage = Stage("tie-breaking", _break_ties, when=(has_plan_with_moves,), ignores_deadline=True)
    try:
        yield
    except TimeLimitExceeded:
        run_stage(stage, state)
        raise
    if state.run.infeasibility_causes == (SOLVER_INFEASIBLE_CAUSE,):
        state.run.report_infeasible(SOLVER_INFEASIBLE_CAUSE, *list_restrictions(state.instance))
    run_stage(stage, state)


def has_plan_with_moves(state: SearchState) -> bool:
    """Return whether the best plan moves a tenant."""
    return count_moves(state.run) > 0


def minimize_moves(state: SearchState, seconds: float) -> None:
    """Replace the run's plan by one that costs no more and has fewer moves, trying the fastest steps first.

    `seconds` replaces the run's time limit. It does not apply to a run with an iteration limit.
    """
    run = state.run
    if not has_plan_with_moves(state):
        return
    budget = replace(run.budget, deadline=math.inf, threads=1)
    if budget.iterations is None:
        budget = budget.allocate_fraction(1, max_seconds=seconds)
    if Feature.BACKUPS in state.instance.features:  # The other steps ran before the backups were added.
        if conditions.is_small_enough_for_milp(state):
            _solve_with_move_limit(state, budget)
        return
    offer_if_better(run, build_vm_per_tenant_plan(state.instance))
    with suppress(TimeLimitExceeded):
        for step in (_repair_plan, _construct_from_fleet, _run_descent, _solve_with_move_limit):
            if has_plan_with_moves(state):
                step(state, budget)
                budget.check()
    if state.instance.is_snapshot and has_plan_with_moves(state):
        _relabel_tenants(state)


def _break_ties(state: SearchState, budget: Budget) -> None:
    params = state.params
    minimize_moves(state, min(max(budget.remaining, params.tie_breaking_min_seconds), params.tie_breaking_max_seconds))


def count_moves(run: Run[Plan]) -> int:
    """Return the number of moves in the best plan, or 0 without a plan."""
    return int(run.best[1].metrics["moves"]) if run.best else 0


def offer_if_better(run: Run[Plan], plan: Plan) -> bool:
    """Offer `plan`, which wins a tie only with fewer moves. Return whether the run accepted it."""
    evaluation = run.problem.evaluate(plan)
    if evaluation.valid:
        run.offer(plan, wins_ties=evaluation.metrics["moves"] < count_moves(run))
    return run.plan is plan


def _repair_plan(state: SearchState, budget: Budget) -> None:
    """Return tenants to their initial VMs, until a pass removes no move."""
    instance = state.instance
    run = state.run
    if not (instance.request_arrays.initial_vm_index >= 0).any() or Feature.BACKUPS in instance.features:
        return
    from slaplan.heuristics.placement import move_reduction  # SciPy is slow to import

    steps: list[Callable[[VmSequenceAssignment], VmSequenceAssignment]] = [
        partial(move_reduction.match_to_fleet, instance)
    ]
    if instance.is_snapshot:
        steps.insert(0, partial(move_reduction.revert_components, instance))
        steps.append(
            lambda assignment: move_reduction.return_tenants(
                instance, assignment, budget.allocate_fraction(EXCHANGE_FRACTION)
            )
        )
    while move_count := count_moves(run):
        for step in steps:
            offer_if_better(run, step(VmSequenceAssignment.from_plan(run.require_plan())).to_plan(instance))
        if count_moves(run) >= move_count or budget.expired:
            return


def _relabel_tenants(state: SearchState) -> None:
    """Let identical tenants keep their VMs or else their zones. The result wins a tie even with as many moves."""
    from slaplan.heuristics.placement import move_reduction  # SciPy is slow to import

    instance = state.instance
    run = state.run
    assignment = VmSequenceAssignment.from_plan(run.require_plan())
    relabelled = move_reduction.relabel_identical_tenants(instance, assignment)
    if (relabelled.sequence_index != assignment.sequence_index).any():
        run.offer(relabelled.to_plan(instance), wins_ties=True)


def _construct_from_fleet(state: SearchState, budget: Budget) -> None:
    """Vacate some initial VMs and leave the others. A repacked plan can differ too much from that to be repaired."""
    instance = state.instance
    if not len(instance.initial_fleet) or not instance.is_snapshot:
        return
    if instance.commitments is not None:
        instance = linearize_prices(instance, estimate_factors(instance))
    linearized_state = replace(state, instance=instance)
    if not conditions.is_packable_snapshot(linearized_state):
        return
    if conditions.has_restricted_moves(linearized_state):  # the stage `fleet-retention` builds the same plans
        return
    for plan in fleet_completion.construct_retention_plans(instance, budget.allocate_fraction(STEP_FRACTION)):
        if offer_if_better(state.run, plan.with_instance(state.instance)):
            _repair_plan(state, budget)


def _run_descent(state: SearchState, budget: Budget) -> None:
    """Run a short local descent in which each move has a small cost."""
    run = state.run
    if run.best and state.request_count <= state.params.tie_breaking_descent_max_requests:
        descent_budget = replace(budget.allocate_fraction(STEP_FRACTION), iterations=None)
        search = create_local_search(state.instance, descent_budget, run.offer)
        if offer_if_better(run, search.remove_unnecessary_moves(run.best)):
            _repair_plan(state, budget)


def _solve_with_move_limit(state: SearchState, budget: Budget) -> None:
    """Epsilon constraint: solve exactly with one move fewer, until that costs more."""
    run = state.run
    params = state.params
    if not run.is_solved or state.segment_count > params.tie_breaking_exact_max_segments:
        return
    budget = budget.allocate_fraction(1, max_seconds=params.tie_breaking_max_seconds)
    cost = run.cost or 0.0
    cutoff = cost * (1 + OPTIMALITY_GAP)

    def stop_when_decided(limited_run: Run[Plan]) -> None:
        if (limited_run.bound or 0.0) > cutoff or (limited_run.cost is not None and limited_run.cost <= cost):
            raise TimeLimitExceeded  # `solve_flow_model` catches it and returns

    while move_count := count_moves(run):
        limited = state.instance.with_move_limit(move_count - 1)
        limited_run = Run(limited, budget, run.method, stop_when_decided)
        if limited.features & (CROSS_OFFERING_FEATURES | Feature.BACKUPS):
            _solve_milp(limited, limited_run)
        else:
            solve_flow_model(limited, limited_run, budget, params.quick_flow_max_arcs)
        if limited_run.plan is None or not offer_if_better(run, limited_run.plan.with_instance(state.instance)):
            return
        _repair_plan(state, budget)


def _solve_milp(instance: Instance, run: Run[Plan]) -> None:
    """Solve the MILP, which has the features that the flow model lacks, until `run` raises a timeout."""
    from slaplan.formulations.placement.milp import build_formulation  # Pyomo is slow to import

    with suppress(TimeLimitExceeded):
        solve_formulation(build_formulation(instance, run.budget), run)
