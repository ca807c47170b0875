"""The stages that raise the lower bound, and those that start and wait for the process in which most of them run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from slaplan.core.budget import Budget
from slaplan.core.processes import ReportCallback, get_latest_message
from slaplan.methods.models import solve_formulation
from slaplan.methods.placement.flow_model import solve_flow_model
from slaplan.methods.placement.params import SearchParams
from slaplan.methods.placement.proof_process import ProofProcess, ProofProgress
from slaplan.methods.placement.stages import Stage, run_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.registry import DEFAULT_TIME_LIMIT
from slaplan.methods.run import Run
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan

FINAL_REPORT_SECONDS = 0.2  # after the time limit, for the last bound of the proof process to arrive


def solve_quick_flow(state: SearchState, budget: Budget) -> None:
    """Try the flow model in this process, which proves most tiny instances optimal."""
    solve_flow_model(state.instance, state.run, budget, state.params.quick_flow_max_arcs)


def start_proof(stages: Sequence[Stage], state: SearchState, budget: Budget) -> None:
    """Start a process that runs `stages` on one core, and return at once."""
    budget = replace(_limit_optional_proof(state, budget), threads=1)
    prove = partial(_run_proof_stages, stages, state.params, state.requires_proof)
    state.proof = ProofProcess(prove, state.instance, state.run, budget)


def run_proof(stages: Sequence[Stage], state: SearchState, budget: Budget) -> None:
    """Start a process that runs `stages`, and wait until it ends or `budget` does."""
    budget = _limit_optional_proof(state, budget)
    start_proof(stages, state, budget)
    _wait_until_deadline(state, budget)


def wait_for_proof(state: SearchState, budget: Budget) -> None:
    """Wait for the proof process after the search has ended."""
    _wait_until_deadline(state, replace(budget, deadline=state.run.budget.deadline + FINAL_REPORT_SECONDS))


def poll_proof(state: SearchState) -> None:
    """Handle the reports of the proof process, and end the method `exact` if no exact model fits."""
    if state.proof is None:
        return
    state.proof.exchange_messages()
    if state.requires_proof and state.proof.has_no_exact_model:
        state.run.add_note(
            "The exact models are too large for this scenario, so there is no proof. Use the method auto."
        )
        state.is_finished = True


def solve_small_flow(state: SearchState, budget: Budget) -> None:
    """Solve the flow model if its network is so small that `fleet-bound` would only delay the proof."""
    _solve_flow(state, budget, state.params.small_flow_max_arcs)


def prove_fleet_bound(state: SearchState, budget: Budget) -> None:
    """Raise the bound with the relaxation that counts the running VMs of each type."""
    from slaplan.formulations.placement.fleet_bound import compute_fleet_bound

    compute_fleet_bound(state.instance, budget.select_highs(), state.run.prove)


def solve_large_flow(state: SearchState, budget: Budget) -> None:
    """Solve the flow model if its network is small enough for the remaining time."""
    params = state.params
    _solve_flow(state, budget, min(params.flow_max_arcs, params.flow_arcs_per_second * budget.remaining))


def solve_milp(state: SearchState, budget: Budget) -> None:
    """Solve the paper's MILP, starting from the best plan."""
    from slaplan.formulations.placement.milp import build_formulation

    state.is_finished = True
    solve_formulation(build_formulation(state.instance, budget), state.run)


def _solve_flow(state: SearchState, budget: Budget, max_arcs: float) -> None:
    state.is_finished = solve_flow_model(state.instance, state.run, budget, max_arcs, get_latest_message)
    if not state.is_finished:
        state.log_message(f"the flow network does not fit in {max_arcs:,.0f} arcs or in the time for building it")


def _limit_optional_proof(state: SearchState, budget: Budget) -> Budget:
    """Cap the proof of `auto` at the default time limit if there is an iteration limit, which ends only the search."""
    if budget.iterations is None or state.requires_proof:
        return budget
    return budget.allocate_fraction(1, DEFAULT_TIME_LIMIT)


def _wait_until_deadline(state: SearchState, budget: Budget) -> None:
    assert state.proof is not None
    state.proof.wait(budget)
    poll_proof(state)


def _run_proof_stages(
    stages: Sequence[Stage],
    params: SearchParams,
    requires_proof: bool,
    instance: Instance,
    plan: Plan | None,
    budget: Budget,
    start_time: float,
    report: ReportCallback,
) -> bool:
    """Run `stages` in the proof process. Return False if they end early because no exact model fits."""
    reported_plan = plan

    def report_progress(run: Run[Plan]) -> None:
        nonlocal reported_plan
        new_plan = None if run.plan is reported_plan else run.plan
        bound = run.bounds[-1] if run.bounds else None
        report(ProofProgress(run.current_stage, new_plan, bound, run.infeasibility_causes))
        reported_plan = run.plan

    run = Run(instance, budget, "proof", report_progress, start_time)
    if plan is not None:
        run.offer(plan)
    run.prove(instance.compute_lower_bound())
    state = SearchState(instance, run, params, requires_proof, write_log=report)
    run_stages(stages, state)
    return state.is_finished or run.is_solved or budget.expired
