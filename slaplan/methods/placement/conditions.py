"""The conditions under which stages run. The log reports a skipped stage with the name of one of these functions."""

from slaplan.formulations.placement import consolidation
from slaplan.formulations.placement.slots import MAX_COEFFICIENTS, estimate_coefficient_count
from slaplan.heuristics.placement.construction import fleet_completion, fleet_retention
from slaplan.methods.placement.state import SearchState
from slaplan.problems.placement.feature_sets import can_replace_initial_fleet

MAX_EXACT_SEGMENTS = 100_000  # only a snapshot's flow model, which merges identical segments, gets this far


def is_large(state: SearchState) -> bool:
    """Return whether an online policy may not finish within a short time limit."""
    return state.request_count > state.params.large_instance_requests


def is_packable_snapshot(state: SearchState) -> bool:
    """Return whether the instance is a snapshot that is large enough, and fits on types without a count limit."""
    return state.request_count >= state.params.retention_min_requests and fleet_completion.is_applicable(state.instance)


def has_restricted_moves(state: SearchState) -> bool:
    """Return whether moves off the initial fleet cost money, are limited, or are forbidden for some tenants."""
    return fleet_retention.is_applicable(state.instance)


def is_snapshot(state: SearchState) -> bool:
    """Return whether all requests have the same start and the same end."""
    return state.instance.is_snapshot


def can_move_all_tenants(state: SearchState) -> bool:
    """Return whether a construction may ignore the initial fleet."""
    return can_replace_initial_fleet(state.instance)


def has_time_axis_or_no_packed_plan(state: SearchState) -> bool:
    """Return whether `reverse-time` can add anything. A snapshot has no order of arrivals to reverse."""
    return not (state.instance.is_snapshot and state.has_packed_plan)


def is_large_with_packed_plan(state: SearchState) -> bool:
    """Return whether a large instance has a reasonable plan: from `vectorized-packing`, or the initial fleet."""
    if state.has_packed_plan:
        return True
    return is_large(state) and has_plan(state) and bool((state.instance.request_arrays.initial_vm_index >= 0).all())


def has_size_profiles(state: SearchState) -> bool:
    """Return whether there are few enough contracts, each of many requests, as when sizes come from a usage trace."""
    contract_count = len(state.instance.request_arrays.contracts[0])
    params = state.params
    return contract_count <= min(params.profile_max_contracts, state.request_count / (params.profile_min_requests or 1))


def has_immovable_requests(state: SearchState) -> bool:
    """Return whether some tenant can never move."""
    return not state.instance.is_movable.all()


def has_moves_or_no_profile_plan(state: SearchState) -> bool:
    """Return whether a construction that does not know a tenant's later sizes can compete with `profile-packing`."""
    return state.profile_cost is None or bool(state.instance.is_movable.any())


def has_competitive_profile_plan(state: SearchState) -> bool:
    """Return whether `profile-packing` built a valid plan whose cost is near that of the best plan."""
    if state.profile_cost is None or state.run.cost is None:
        return False
    return state.profile_cost <= state.params.profile_max_cost_ratio * state.run.cost


def has_violation_limit(state: SearchState) -> bool:
    """Return whether the number of violations is limited."""
    return state.instance.budgets.max_violations is not None


def is_snapshot_with_move_limit(state: SearchState) -> bool:
    """Return whether the instance is a small enough snapshot with a move limit and all tenants on the initial fleet."""
    return state.request_count <= state.params.consolidation_max_requests and consolidation.is_applicable(
        state.instance
    )


def has_plan(state: SearchState) -> bool:
    """Return whether the run has a valid plan."""
    return state.run.best is not None


def has_no_plan(state: SearchState) -> bool:
    """Return whether the run has no valid plan."""
    return state.run.best is None


def has_only_invalid_plans(state: SearchState) -> bool:
    """Return whether there were plans, and the evaluator rejected all of them."""
    return state.run.best is None and state.run.rejected is not None


def has_few_vms_or_no_plan(state: SearchState) -> bool:
    """Return whether greedy insertion, which tries each running VM for each request, is fast or needed."""
    best = state.run.best
    return best is None or best[1].metrics["peak_vms"] <= state.params.greedy_max_peak_vms


def has_no_plan_from_linearized_snapshot(state: SearchState) -> bool:
    """Return whether a construction can add anything to `linearization`, which runs a snapshot's whole method."""
    return state.instance.commitments is None or not state.instance.is_snapshot or has_no_plan(state)


def has_short_schedules(state: SearchState) -> bool:
    """Return whether the instance has a time axis, and its best plan has few requests for each VM."""
    plan = state.run.plan
    if plan is None or state.instance.is_snapshot:
        return False
    return state.request_count <= state.params.schedule_max_requests_per_vm * len(plan.launch)


def has_concurrent_vms(state: SearchState) -> bool:
    """Return whether most VMs of the best plan run at one time. A dive rounds each generation of VMs at a loss."""
    best = state.run.best
    return best is not None and 2 * best[1].metrics["peak_vms"] >= len(best[0].launch)


def has_time_axis(state: SearchState) -> bool:
    """Return whether requests start or end at different times."""
    return not state.instance.is_snapshot


def is_small_enough_for_windows(state: SearchState) -> bool:
    """Return whether the time windows that can be solved may cover a useful part of the period."""
    return state.request_count <= state.params.window_bound_max_requests


def has_time_for_schedules(state: SearchState) -> bool:
    """Return whether the instance is too large for the local search alone, and small enough for the remaining time."""
    params = state.params
    max_requests = min(params.schedule_max_requests, params.schedule_requests_per_second * state.run.budget.remaining)
    return params.schedule_min_requests <= state.request_count <= max_requests


def has_start_plan(state: SearchState) -> bool:
    """Return whether the local search has a plan to start from, which may exceed the instance's budgets."""
    return has_plan(state) or state.local_search.current is not None


def has_no_iteration_limit(state: SearchState) -> bool:
    """Return whether a stage may end by the clock. A run with an iteration limit must be reproducible."""
    return state.run.budget.iterations is None


def has_one_thread(state: SearchState) -> bool:
    """Return whether the search and the proof must take turns."""
    return state.run.budget.threads == 1


def has_several_threads(state: SearchState) -> bool:
    """Return whether the proof can run beside the search."""
    return state.run.budget.threads > 1


def can_copy_to_process(state: SearchState) -> bool:
    """Return whether another process is worth the time and memory that copying the instance takes."""
    return state.request_count <= state.params.parallel_max_requests


def is_proof_optional(state: SearchState) -> bool:
    """Return whether the method is `auto`, which keeps time for the search."""
    return not state.requires_proof


def is_proof_running(state: SearchState) -> bool:
    """Return whether the proof process has been started and has not ended."""
    return state.proof is not None and state.proof.is_running


def is_small_enough_for_quick_flow(state: SearchState) -> bool:
    """Return whether the flow model may be solved in less time than it takes to start the proof process."""
    return state.segment_count <= state.params.quick_flow_max_segments


def is_small_enough_for_flow(state: SearchState) -> bool:
    """Return whether the flow model's linear program is likely to finish."""
    if state.instance.is_snapshot:
        return state.segment_count <= MAX_EXACT_SEGMENTS
    params = state.params
    return state.segment_count <= (params.exact_flow_max_segments if state.requires_proof else params.flow_max_segments)


def is_small_enough_for_milp(state: SearchState) -> bool:
    """Return whether the MILP can be built and, in `auto`, is a better use of a core than the search."""
    coefficient_count = estimate_coefficient_count(state.instance)
    if coefficient_count > MAX_COEFFICIENTS:
        return False
    return state.requires_proof or coefficient_count <= state.params.milp_max_coefficients


def is_supported_by_flow_model(state: SearchState) -> bool:
    """Return whether the flow model is exact under the instance's rules."""
    from slaplan.formulations.placement.flow import network  # the solvers are slow to import

    return network.is_applicable(state.instance)


def is_supported_by_milp(state: SearchState) -> bool:
    """Return whether the MILP supports all features of the instance."""
    from slaplan.formulations.placement import milp  # Pyomo is slow to import

    return state.instance.uses_only(milp.SUPPORTED_FEATURES)
