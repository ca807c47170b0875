"""Checks a plan's constraints and converts it to stays, the intervals during which a VM runs on one host."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Bools, Ints, mark_run_starts
from slaplan.core.problem import format_violations
from slaplan.problems.federation.plan import Plan

MAX_VIOLATIONS_PER_RULE = 5


@dataclass(frozen=True)
class Stays:
    """Stays sorted by VM and start, so the source of a migration is the host of the previous stay."""

    vm: Ints
    host: Ints
    start: Ints
    end: Ints  # exclusive
    is_migration: Bools  # whether the stay begins with a migration
    is_auction: Bools
    owner: Ints
    seller: Ints  # the provider of the host, which may be the owner
    starts_contract: Bools  # whether the VM did not run at `seller` in the previous tick


def build_stays(plan: Plan) -> tuple[Stays | None, tuple[str, ...]]:
    """Return the stays of a valid plan, or None and a message for each constraint violation."""
    problem = plan.problem
    lifetimes = problem.lives
    order = np.lexsort((plan.tick, plan.vm))
    vm = plan.vm[order]
    tick = plan.tick[order]
    host = plan.host[order]
    is_auction = plan.auction[order]
    is_migration = plan.is_migration[order]
    violations: list[str] = []

    def add_violations(is_violated: Bools, describe: Callable[[int], str]) -> None:
        violations.extend(format_violations(np.flatnonzero(is_violated), describe, max_count=MAX_VIOLATIONS_PER_RULE))

    def add_row_violations(is_violated: Bools, template: str) -> None:
        def describe_row(row: int) -> str:
            predicate = template.format(host=plan.host_names[host[row]])
            return f"at tick {tick[row]}, VM {plan.vm_names[vm[row]]!r} {predicate}"

        add_violations(is_violated, describe_row)

    add_violations(vm >= len(problem.usage.names), lambda row: f"there is no VM {plan.vm_names[vm[row]]!r}")
    add_violations(host >= len(problem.hosts.name), lambda row: f"there is no host {plan.host_names[host[row]]!r}")
    if violations:
        return None, tuple(violations)

    is_live = (tick < problem.ticks) & problem.usage.live[vm, tick.clip(max=problem.ticks - 1)]
    lifetime_keys = lifetimes.vm * problem.ticks + lifetimes.start
    lifetime = np.searchsorted(lifetime_keys, vm * problem.ticks + tick, side="right") - 1
    is_arrival = is_live & (tick == lifetimes.start[lifetime])
    add_row_violations(~is_live, "is assigned to host {host!r}, but it is not live")
    add_row_violations(~mark_run_starts(vm) & ~mark_run_starts(tick), "is assigned to a host twice")
    add_row_violations(is_live & ~is_arrival & ~is_migration, "is placed, but it already runs: that is a migration")
    add_row_violations(is_arrival & is_migration, "migrates, but it only starts then: that is a placement")
    add_violations(
        np.bincount(lifetime[is_arrival], minlength=len(lifetime_keys)) == 0,
        lambda index: (
            f"at tick {lifetimes.start[index]}, VM {plan.vm_names[lifetimes.vm[index]]!r} starts, and has no host"
        ),
    )
    if violations:
        return None, tuple(violations)

    owner = problem.vms.owner[vm]
    seller = problem.hosts.provider[host]
    first_host = problem.vms.first_host[vm]
    starts_contract = is_arrival | mark_run_starts(seller)
    add_row_violations(is_migration & ~mark_run_starts(host), "migrates to host {host!r}, which it is on")
    add_row_violations(~problem.may_host[owner, host], "is assigned to host {host!r}, but there are no terms for it")
    add_row_violations(
        is_auction & (~starts_contract | (seller == owner)), "is auctioned, but does not move to a new partner"
    )
    add_violations(
        mark_run_starts(vm) & (first_host >= 0) & ((host != first_host) | is_auction),
        lambda row: (
            f"at tick {tick[row]}, VM {plan.vm_names[vm[row]]!r} must start on host "
            f"{plan.host_names[first_host[row]]!r}, without an auction"
        ),
    )
    if violations:
        return None, tuple(violations)
    end = np.where(np.roll(is_migration, -1), np.roll(tick, -1), lifetimes.end[lifetime])
    return Stays(vm, host, tick, end, is_migration, is_auction, owner, seller, starts_contract), ()
