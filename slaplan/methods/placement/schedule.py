"""The stages of `auto`, `exact` and `search`, in the order in which they run.

`search` runs the construction stages and then the search stages. `auto` and `exact` run the construction stages and
then the hybrid stages, one of which starts a second process for the proof stages.
"""

from collections.abc import Sequence
from functools import partial

from slaplan.core.budget import Budget
from slaplan.formulations.placement import consolidation
from slaplan.heuristics.placement import schedules
from slaplan.heuristics.placement.construction import fleet_retention, reverse_time, vectorized_packing
from slaplan.heuristics.placement.online import fleet
from slaplan.heuristics.placement.profiles import search as profile_search
from slaplan.heuristics.placement.restriction import search
from slaplan.methods.placement import (
    conditions,
    constructions,
    cross_offering,
    dual_bounds,
    improvement,
    profiles,
    retention,
    time_windows,
)
from slaplan.methods.placement.commitment_stages import CommitmentSchedule
from slaplan.methods.placement.decomposition import solve_subproblems
from slaplan.methods.placement.packing.stage import can_pack, pack_snapshot
from slaplan.methods.placement.params import SearchParams
from slaplan.methods.placement.presolve import remove_dominated_types
from slaplan.methods.placement.stages import Stage, run_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.placement.survival.stages import SurvivalSchedule
from slaplan.methods.placement.tie_breaking import postprocess_result
from slaplan.problems.placement.primitives import Feature


def list_construction_stages(params: SearchParams) -> list[Stage]:
    """Return the stages that build plans from nothing."""
    return [
        Stage(
            "fleet-retention",
            constructions.retain_fleet,
            supports=fleet_retention.SUPPORTED_FEATURES | fleet_retention.RELAXED_FEATURES,
            when=(conditions.is_packable_snapshot, conditions.has_restricted_moves),
            fraction=params.retention_fraction,
        ),
        Stage("vm-per-tenant", constructions.assign_vm_per_tenant, when=(conditions.is_large,), ignores_deadline=True),
        Stage(
            "vectorized-packing",
            constructions.pack_vectorized,
            supports=vectorized_packing.SUPPORTED_FEATURES | vectorized_packing.RELAXED_FEATURES,
            when=(conditions.is_large, conditions.can_move_all_tenants),
        ),
        Stage(
            "retention-lp",
            retention.solve_retention_lp,
            when=(conditions.is_snapshot, retention.has_priced_or_limited_moves),
            fraction=params.retention_lp_fraction,
            max_seconds=params.retention_lp_seconds,
        ),
        Stage("packing", pack_snapshot, when=(conditions.is_snapshot, can_pack)),
        Stage(
            "restriction",
            construct_on_restriction,
            when=(cross_offering.has_cross_offering_features, cross_offering.has_fleet_or_no_packed_snapshot),
            fraction=params.restriction_fraction,
        ),
        Stage(
            "profile-packing",
            profiles.pack_profiles,
            supports=profile_search.SUPPORTED_FEATURES | profile_search.RELAXED_FEATURES,
            when=(conditions.has_size_profiles,),
        ),
        Stage(
            "reverse-time",
            constructions.simulate_in_reverse_time,
            supports=reverse_time.SUPPORTED_FEATURES | reverse_time.RELAXED_FEATURES,
            when=(
                conditions.can_move_all_tenants,
                conditions.has_time_axis_or_no_packed_plan,
                conditions.has_moves_or_no_profile_plan,
            ),
        ),
        Stage(
            "online-policies",
            constructions.simulate_policies,
            supports=fleet.SUPPORTED_FEATURES | fleet.RELAXED_FEATURES,
            when=(conditions.has_moves_or_no_profile_plan,),
            fraction=params.policy_fraction,
            limited_if=conditions.is_large_with_packed_plan,
        ),
        Stage(
            "vm-per-tenant", constructions.assign_vm_per_tenant, when=(conditions.has_no_plan,), ignores_deadline=True
        ),
        Stage(
            "violation-surcharge",
            constructions.simulate_with_violation_surcharge,
            supports=fleet.SUPPORTED_FEATURES | fleet.RELAXED_FEATURES,
            when=(conditions.has_violation_limit, conditions.has_only_invalid_plans),
        ),
    ]


def construct_on_restriction(state: SearchState, budget: Budget) -> None:
    """Run the construction stages on a restriction, except for `retention-lp` and `packing`, which need none."""
    stages = [
        stage for stage in list_construction_stages(state.params) if stage.name not in ("retention-lp", "packing")
    ]
    cross_offering.construct_on_restrictions(stages, state, budget)


def list_search_stages(params: SearchParams) -> list[Stage]:
    """Return the stages that lower the cost: three that give the local search a start, and the search itself."""
    return [
        Stage(
            "consolidation",
            improvement.consolidate_fleet,
            supports=consolidation.SUPPORTED_FEATURES | consolidation.RELAXED_FEATURES,
            when=(conditions.has_no_iteration_limit, conditions.is_snapshot_with_move_limit),
            fraction=params.consolidation_fraction,
            max_seconds=params.consolidation_seconds,
        ),
        Stage(
            "profile-search",
            profiles.search_profiles,
            supports=~Feature.COMMITMENTS,
            when=(conditions.has_competitive_profile_plan,),
            fraction=params.profile_search_fraction,
            max_seconds=params.profile_search_seconds,
        ),
        Stage(
            "greedy-insertion",
            improvement.insert_greedily,
            supports=search.SUPPORTED_FEATURES,
            when=(
                conditions.has_few_vms_or_no_plan,
                conditions.has_moves_or_no_profile_plan,
                conditions.has_no_plan_from_linearized_snapshot,
            ),
        ),
        Stage("lns", improvement.run_lns, supports=search.SUPPORTED_FEATURES, when=(conditions.has_start_plan,)),
    ]


def list_hybrid_stages(params: SearchParams) -> list[Stage]:
    """Return the search stages, interleaved with those that raise the bound.

    With several threads, the proof process runs beside the search. With one, the search waits for it.
    """
    consolidation_stage, profile_stage, insertion_stage, lns_stage = list_search_stages(params)
    proof_stages = list_proof_stages(params)
    return [
        Stage(
            "quick-flow",
            dual_bounds.solve_quick_flow,
            when=(conditions.is_small_enough_for_quick_flow, conditions.is_supported_by_flow_model),
            fraction=params.quick_flow_fraction,
            max_seconds=params.quick_flow_seconds,
        ),
        Stage(
            "proof",
            partial(dual_bounds.start_proof, proof_stages),
            when=(conditions.has_several_threads, conditions.can_copy_to_process),
        ),
        consolidation_stage,
        profile_stage,
        insertion_stage,
        Stage(
            "lns-warm-up",
            improvement.warm_up_lns,
            supports=search.SUPPORTED_FEATURES,
            when=(conditions.has_one_thread, conditions.can_copy_to_process, conditions.has_start_plan),
            fraction=params.warm_up_fraction,
            max_seconds=params.warm_up_seconds,
        ),
        Stage(
            "proof",
            partial(dual_bounds.run_proof, proof_stages),
            when=(conditions.has_one_thread, conditions.can_copy_to_process),
            fraction=params.proof_fraction,
            limited_if=conditions.is_proof_optional,
        ),
        Stage(
            "schedule-generation",
            improvement.generate_schedules,
            supports=schedules.SUPPORTED_FEATURES | Feature.COMMITMENTS,
            when=(
                conditions.has_no_iteration_limit,
                conditions.has_short_schedules,
                conditions.has_concurrent_vms,
                conditions.has_time_for_schedules,
            ),
            fraction=params.schedule_fraction,
            max_seconds=params.schedule_seconds,
        ),
        lns_stage,
        Stage("proof-wait", dual_bounds.wait_for_proof, when=(conditions.is_proof_running,), ignores_deadline=True),
    ]


def list_proof_stages(params: SearchParams) -> list[Stage]:
    """Return the stages of the proof process. The first exact model that fits the instance ends the list."""
    return [
        Stage(
            "small-flow",
            dual_bounds.solve_small_flow,
            when=(conditions.is_small_enough_for_flow, conditions.is_supported_by_flow_model),
        ),
        Stage(
            "profile-bound",
            profiles.prove_profile_bound,
            when=(conditions.has_size_profiles, conditions.has_immovable_requests),
            fraction=params.profile_bound_fraction,
            max_seconds=params.profile_bound_seconds,
        ),
        Stage(
            "fleet-bound",
            dual_bounds.prove_fleet_bound,
            fraction=params.fleet_bound_fraction,
            max_seconds=params.fleet_bound_seconds,
        ),
        Stage(
            "relaxed-flow",
            partial(cross_offering.solve_relaxed_flow, params.small_flow_max_arcs),
            when=(cross_offering.has_cross_offering_features, conditions.is_small_enough_for_flow),
            fraction=params.relaxed_flow_fraction,
        ),
        Stage(
            "flow",
            dual_bounds.solve_large_flow,
            when=(conditions.is_small_enough_for_flow, conditions.is_supported_by_flow_model),
        ),
        Stage(
            "milp", dual_bounds.solve_milp, when=(conditions.is_small_enough_for_milp, conditions.is_supported_by_milp)
        ),
        Stage(
            "window-bound",
            time_windows.prove_window_bound,
            supports=time_windows.SUPPORTED_FEATURES,
            when=(conditions.is_proof_optional, conditions.has_time_axis, conditions.is_small_enough_for_windows),
            fraction=params.window_bound_fraction,
            max_seconds=params.window_bound_seconds,
        ),
    ]


def list_decomposed_stages(params: SearchParams) -> list[Stage]:
    """Return the hybrid stages, preceded by one that runs them on each independent subproblem if there are several."""
    hybrid_stages = list_hybrid_stages(params)
    return [
        Stage("decomposition", partial(solve_subproblems, hybrid_stages), when=(conditions.has_plan,)),
        *hybrid_stages,
    ]


def run_schedule(state: SearchState, improvement_stages: Sequence[Stage]) -> None:
    """Run a whole method: `dominated-types`, the construction stages, `improvement_stages` and `tie-breaking`."""
    if state.instance.commitments is not None and state.run.budget.solver == "cpsat":
        state.run.budget = state.run.budget.select_highs()
        state.run.add_note("Commitment levels are continuous variables, which CP-SAT lacks, so the solver was HiGHS.")
    with remove_dominated_types(state) as reduced_state, postprocess_result(reduced_state):
        if Feature.BACKUPS in state.instance.features:
            run_survival_stages(reduced_state, improvement_stages)
            return
        construct_plans(reduced_state, improvement_stages)
        run_stages(improvement_stages, reduced_state)


def run_survival_stages(state: SearchState, improvement_stages: Sequence[Stage]) -> None:
    """Run the stages for `rules.survive`, some of which run the whole method on an instance without that rule."""
    has_proof_stages = any(stage.name == "proof" for stage in improvement_stages)
    solve = partial(run_schedule, improvement_stages=improvement_stages)
    SurvivalSchedule(state, solve, has_proof_stages, list_commitment_stages(state, improvement_stages)).run_stages()


def list_commitment_stages(state: SearchState, improvement_stages: Sequence[Stage]) -> list[Stage]:
    """Return the construction stages under commitments, which run the method's stages at linearized prices."""
    solve = partial(run_schedule, improvement_stages=improvement_stages)
    profile_stages = [stage for stage in improvement_stages if stage.name == "profile-search"]
    return CommitmentSchedule(construct_plans, profile_stages, solve).list_stages(state)


def construct_plans(state: SearchState, improvement_stages: Sequence[Stage] = ()) -> None:
    """Run the construction stages, and raise `TimeLimitExceeded` if they use up the run's time.

    Under commitments, they may run `improvement_stages` at linearized prices.
    """
    run = state.run
    if Feature.COMMITMENTS in state.instance.features:
        run_stages(list_commitment_stages(state, improvement_stages), state)
    else:
        run_stages(list_construction_stages(state.params), state)
    if run.budget.expired and not run.is_solved:
        if run.plan is state.fallback_plan:  # its cost says nothing about the method, so studies must not rank it
            run.mark_cut_off()
        run.budget.check()
