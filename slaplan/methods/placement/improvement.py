"""The stages that lower the cost of a plan."""

from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.formulations.placement.consolidation import solve_consolidation
from slaplan.methods.placement import conditions
from slaplan.methods.placement.dual_bounds import poll_proof
from slaplan.methods.placement.state import SearchState
from slaplan.problems.placement.commitments.linearization import estimate_factors, linearize_prices


def consolidate_fleet(state: SearchState, budget: Budget) -> None:
    """Choose the VMs to vacate within the move limit, with a MILP."""
    solve_consolidation(state.instance, budget, state.offer_constructed)


def insert_greedily(state: SearchState, budget: Budget) -> None:
    """Build a plan with the local search's insertion heuristic, longest contract first."""
    search = state.local_search
    search.construct_plan()
    assert search.current is not None
    state.log_if_invalid(search.current[1])


def warm_up_lns(state: SearchState, budget: Budget) -> None:
    """Run the local search briefly, so that the proof starts with a good upper bound."""
    search = state.local_search
    budget = budget.allocate_fraction(1, state.params.warm_up_seconds_per_request * state.request_count)
    while not (budget.expired or search.is_finished or state.run.is_solved):
        search.run_round(state.run.best, 1)


def generate_schedules(state: SearchState, budget: Budget) -> None:
    """Build plans by column generation over whole VM schedules, starting from the best plan."""
    from slaplan.heuristics.placement.schedules.diving import search_schedules  # SciPy is slow to import

    def stop_if_finished() -> None:
        poll_proof(state)
        if state.run.is_solved or state.is_finished:
            raise TimeLimitExceeded

    instance = state.instance
    initial_plan = state.run.require_plan()
    if instance.commitments is not None:
        initial_plan = initial_plan.with_instance(linearize_prices(instance, estimate_factors(instance)))
    for plan in search_schedules(initial_plan, budget, stop_if_finished):
        state.offer_constructed(plan.with_instance(instance))


def run_lns(state: SearchState, budget: Budget) -> None:
    """Run the local search until its budget ends, on the cores that the proof process does not use."""
    search = state.local_search
    core_count = budget.threads if conditions.can_copy_to_process(state) else 1
    while True:
        poll_proof(state)
        if state.run.is_solved or state.is_finished or search.is_finished:
            return
        free_core_count = max(core_count - 1, 1) if conditions.is_proof_running(state) else core_count
        search.run_round(state.run.best, free_core_count)
