"""The stage `dominated-types`, which removes the VM types that another type replaces at no extra cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan


@contextmanager
def remove_dominated_types(state: SearchState) -> Iterator[SearchState]:
    """Yield a state for the reduced instance, whose plans, bounds and proofs are passed on to `state.run`."""
    if "dominated-types" in state.params.skip:
        state.log_message("stage dominated-types is skipped: it is listed in skip")
        yield state
        return
    instance = state.instance
    reduced = _reduce_types(instance, state.run.plan)
    state.log_message(f"stage dominated-types keeps {len(reduced.types):,} of {len(instance.types):,} VM types")
    if reduced is instance:
        yield state
        return
    reduced_run = _create_forwarding_run(reduced, instance, state.run)
    try:
        yield replace(state, instance=reduced, run=reduced_run)
    finally:
        state.run.rejected = reduced_run.rejected  # its faults are reported if no plan is valid
        if reduced_run.cut_off:
            state.run.mark_cut_off()


def _reduce_types(instance: Instance, initial_plan: Plan | None) -> Instance:
    """Return `instance` without the dominated types, except for those that `initial_plan` uses."""
    reduced = instance.without_dominated_types
    if initial_plan is None or reduced is instance:
        return reduced
    names = instance.types.name
    used_names = initial_plan.type_names[np.unique(initial_plan.vm_type)]
    return instance.with_types(np.flatnonzero(names.isin(reduced.types.name) | names.isin(used_names)))


def _create_forwarding_run(reduced: Instance, instance: Instance, run: Run[Plan]) -> Run[Plan]:
    reduced_run = Run(reduced, run.budget, run.method, start_time=run.start_time, notes=run.notes)
    if run.plan is not None:
        reduced_run.offer(run.plan.with_instance(reduced))
    reduced_run.prove(run.bound)
    forwarded_plan = reduced_run.plan

    def forward_progress(source: Run[Plan]) -> None:
        nonlocal forwarded_plan
        stage = source.history[-1].stage
        if source.plan is not forwarded_plan:
            run.offer(source.require_plan().with_instance(instance), wins_ties=True, stage=stage)
            forwarded_plan = source.plan
        run.prove(source.bounds[-1] if source.bounds else None, stage=stage)
        if source.infeasibility_causes:
            run.report_infeasible(*source.infeasibility_causes)

    reduced_run.on_change = forward_progress
    return reduced_run
