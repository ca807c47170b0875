"""Removes the migrations that save nothing from a plan that was made with hindsight."""

from collections.abc import Callable, Iterator

import numpy as np

from slaplan.core.arrays import Bools, Ints, mark_run_starts
from slaplan.core.budget import TimeLimitExceeded
from slaplan.methods.run import Run
from slaplan.problems.federation import Federation
from slaplan.problems.federation.plan import Plan

MAX_PRUNING_CELLS = 2_000_000_000  # VM-ticks replayed over all candidates, which bounds a run without a time limit
MAX_CANDIDATES = 3_000
SEARCH_TIME_SHARE = 0.9  # the remainder of the time limit is for pruning


def add_pruning(search: Callable[[Federation, Run[Plan]], None]) -> Callable[[Federation, Run[Plan]], None]:
    """Return a method that runs `search`, and then removes the migrations that save nothing."""

    def search_and_prune(problem: Federation, run: Run[Plan]) -> None:
        if run.plan is not None and run.plan.problem is not problem:
            # The indices of an initial plan refer to the problem for which it was made.
            run.offer(problem.read_plan(run.plan.tables()), wins_ties=True)
        budget = run.budget
        run.budget = budget.allocate_fraction(SEARCH_TIME_SHARE)
        timeout = None
        try:
            search(problem, run)
        except TimeLimitExceeded as error:
            timeout = error
        finally:
            run.budget = budget
        if run.cut_off:
            run.mark_cut_off()  # the mark of a truncated plan must survive its pruning
        with run.stage("pruning"):
            prune_migrations(problem, run)
        if timeout:
            raise timeout

    return search_and_prune


def prune_migrations(problem: Federation, run: Run[Plan]) -> None:
    """Remove migrations from the run's plan for as long as its cost does not rise and the budget lasts."""
    remaining_candidates = min(MAX_CANDIDATES, MAX_PRUNING_CELLS // problem.usage.live.size)
    has_improved = run.plan is not None
    while has_improved:
        has_improved = False
        for group in _list_groups(problem, run.require_plan()):
            for candidate in _list_candidates(problem, run.require_plan(), group):
                if run.budget.expired or remaining_candidates <= 0:
                    return
                remaining_candidates -= 1
                run.offer(candidate, wins_ties=True)
                if run.plan is candidate:
                    has_improved = True
                    break


def _list_groups(problem: Federation, plan: Plan) -> list[Ints]:
    """List the sets of migrations to try removing, as keys: all, those of a tick, those of a VM, and single ones.

    For one provider's account, a VM that is ever on a partner's host is skipped, as that partner decides too.
    """
    is_on_partner = ~np.isin(problem.hosts.provider[plan.host], problem.controlled_providers)
    is_removable = plan.is_migration & ~np.isin(plan.vm, plan.vm[is_on_partner])
    keys = _get_keys(problem, plan)[is_removable]
    groups: dict[bytes, Ints] = {}
    for labels in (np.zeros_like(keys), plan.tick[is_removable], plan.vm[is_removable], keys):
        order = np.lexsort((keys, labels))
        for group in np.split(keys[order], np.flatnonzero(np.diff(labels[order])) + 1):
            if len(group):
                groups[group.tobytes()] = group
    return list(groups.values())


def _get_keys(problem: Federation, plan: Plan) -> Ints:
    """Return a key for each row of the plan, which sorts by VM and then by tick."""
    return plan.vm * problem.ticks + plan.tick


def _list_candidates(problem: Federation, plan: Plan, group: Ints) -> Iterator[Plan]:
    """Yield the plan without the migrations in `group`: the VMs stay at the source, or are at the target earlier."""
    keys = _get_keys(problem, plan)
    order = np.argsort(keys)
    is_removed = np.isin(keys[order], group) & plan.is_migration[order]
    if not is_removed.any():
        return
    rows = np.column_stack([plan.tick, plan.vm, plan.host, plan.auction])[order]
    is_migration = plan.is_migration[order][~is_removed]
    remaining_rows = rows[~is_removed]
    yield _build_plan(problem, remaining_rows, is_migration)
    last_of_merged_stays = np.append(np.flatnonzero(~is_removed)[1:], len(rows)) - 1
    remaining_rows[:, 2:] = rows[last_of_merged_stays, 2:]
    yield _build_plan(problem, remaining_rows, is_migration)


def _build_plan(problem: Federation, rows: Ints, is_migration: Bools) -> Plan:
    """Build a plan from sorted rows, without the migrations to the host that the VM is already on."""
    return Plan.of(problem, rows[~is_migration | mark_run_starts(rows[:, 2])])
