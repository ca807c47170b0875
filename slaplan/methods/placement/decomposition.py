"""The stage that solves the independent subproblems of an instance one after another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.lns.regions import Region, merge_regions, split_into_regions
from slaplan.methods.placement.stages import Stage, run_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.problems.placement.decomposition import find_independent_subproblems
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment


def solve_subproblems(stages: Sequence[Stage], state: SearchState, budget: Budget) -> None:
    """If the instance has several independent subproblems, run `stages` on each and end the schedule.

    Small subproblems are solved first, so that the large ones get the time that they do not use.
    """
    instance = state.instance
    run = state.run
    params = state.params
    max_count = min(params.subproblems_per_second * budget.remaining, params.max_subproblems)
    request_sets = find_independent_subproblems(instance, max_count)
    if len(request_sets) == 1:
        return
    state.is_finished = True
    regions = _split_plan(instance, run.require_plan(), request_sets)
    subproblems = [instance.create_subproblem(requests, index == 0) for index, requests in enumerate(request_sets)]
    bounds = [subproblem.compute_lower_bound() for subproblem in subproblems]
    remaining_request_count = state.request_count
    for index in np.argsort([len(requests) for requests in request_sets], kind="stable"):
        subproblem = subproblems[index]
        requests = request_sets[index]
        state.log_message(f"subproblem {index + 1} of {len(subproblems)} has {len(requests):,} requests")
        fraction = min(params.subproblem_time_factor * len(requests) / remaining_request_count, 1)
        remaining_request_count -= len(requests)
        subproblem_budget = budget.allocate_fraction(fraction)
        subproblem_run = Run(subproblem, subproblem_budget, run.method, start_time=run.start_time, notes=run.notes)
        subproblem_run.prove(bounds[index])
        try:
            subproblem_run.offer(_to_subproblem_plan(regions[index], subproblem, requests))
            run_stages(stages, SearchState(subproblem, subproblem_run, params, state.requires_proof))
        finally:  # Ctrl-C keeps the subproblem's progress
            if subproblem_run.plan is not None:
                regions[index] = _to_region(subproblem_run.plan, subproblem, requests)
                bounds[index] = subproblem_run.bound or 0.0
                run.offer(merge_regions(instance, regions).to_plan(instance))
                run.prove(sum(bounds))
        if budget.expired:
            return


def _split_plan(instance: Instance, plan: Plan, request_sets: list[Ints]) -> list[Region]:
    """Return the part of `plan` in each subproblem. The initial fleet belongs to the first."""
    assignment = VmSequenceAssignment.from_plan(plan)
    request_subproblem = np.zeros(len(instance.request_arrays), dtype=np.int64)
    for index, requests in enumerate(request_sets):
        request_subproblem[requests] = index
    # A VM sequence that spans several subproblems becomes one sequence in each.
    sequence_count = len(assignment.type)
    initial_keys = np.arange(len(instance.initial_fleet))
    segment_keys = request_subproblem[assignment.segments.request_index] * sequence_count + assignment.sequence_index
    keys, sequence_index = np.unique(np.append(initial_keys, segment_keys), return_inverse=True)
    sequence_subproblem, original_sequence = np.divmod(keys, sequence_count)
    split = VmSequenceAssignment(
        assignment.segments, sequence_index[len(initial_keys) :], assignment.type[original_sequence]
    )
    return split_into_regions(instance, split, sequence_subproblem)


def _to_subproblem_plan(region: Region, subproblem: Instance, requests: Ints) -> Plan:
    renumbered = replace(region, request_index=np.searchsorted(requests, region.request_index))
    return merge_regions(subproblem, [renumbered]).to_plan(subproblem)


def _to_region(plan: Plan, subproblem: Instance, requests: Ints) -> Region:
    assignment = VmSequenceAssignment.from_plan(plan)
    region = split_into_regions(subproblem, assignment, np.zeros(len(assignment.type), dtype=np.int64))[0]
    return replace(region, request_index=requests[region.request_index])
