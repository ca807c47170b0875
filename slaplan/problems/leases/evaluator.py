"""Validation and pricing of a leases plan, independent of the method that produced it."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from slaplan.core.arrays import Bools, Floats, SweepLine
from slaplan.core.problem import TOLERANCE, Evaluation, format_violations
from slaplan.problems.leases.announcements import count_updates
from slaplan.problems.leases.instance import LOWER_TOLERANCE, SECOND, UPPER_TOLERANCE
from slaplan.problems.leases.plan import Plan

MAX_VIOLATIONS_PER_RULE = 5
PENALTY_COMPONENTS = ("wait", "memory", "cpu", "machines", "non_payment")

# The (leases,) mask of the leases that violate a rule, and the description of one lease's violation.
Violation = tuple[Bools, str | Callable[[int], str]]


def evaluate_plan(plan: Plan, unservable: Mapping[int, str]) -> Evaluation:
    """Validate and price `plan`. `unservable` gives the reason for each lease that must be refused."""
    if plan.name_faults:
        return Evaluation(None, faults=plan.name_faults)
    has_stray_grant = _has_grant(plan, ~plan.is_served[plan.grant_lease])
    if faults := _format_leases(plan, (has_stray_grant, "is refused but has a grant")):
        return Evaluation(None, faults=tuple(faults))
    malformed = _get_malformed_mask(plan), "has a term that is not finite, or a fractional number of machines"
    if faults := _format_leases(plan, malformed):
        return Evaluation(None, faults=tuple(faults))

    sweep = plan.build_sweep_line()
    for violation in (*_check_agreements(plan, unservable), *_check_grants(plan)):
        faults += _format_leases(plan, violation)
    faults += _format_overloads(plan, sweep)
    breakdown = {component: float(costs.sum()) for component, costs in compute_costs(plan).items()}
    penalty = sum(breakdown[component] for component in PENALTY_COMPONENTS)
    metrics = {"penalty": penalty, **_compute_metrics(plan, sweep)}
    return Evaluation(sum(breakdown.values()), breakdown, metrics, tuple(faults))


def find_breaches(plan: Plan) -> dict[str, Bools]:
    """Return, for each SLA term, the (leases,) mask of the leases for which the provider breached it."""
    requests = plan.problem.requests
    lease = plan.grant_lease
    return {
        "wait": plan.start > requests.latest_on_time_start,
        "memory": _has_grant(plan, plan.grant_memory < plan.memory[lease] * LOWER_TOLERANCE),
        "cpu": _has_grant(plan, plan.problem.fleet.speed[plan.grant_node] < plan.cpu[lease] * LOWER_TOLERANCE),
        "machines": _count_granted_machines(plan) < plan.machines,
        "deadline": plan.start > requests.latest_start,
    }


def compute_costs(plan: Plan) -> dict[str, Floats]:
    """Return each cost component as a (leases,) array."""
    requests = plan.problem.requests
    is_served = plan.is_served
    breaches = find_breaches(plan)
    share = plan.cpu / requests.cpu * (plan.memory / requests.memory) * (plan.machines / requests.machines)
    agreed_payment = requests.payment * np.where(plan.is_counter_offer, share.clip(0, 1), 1.0)
    return {
        "wait": np.where(breaches["wait"], requests.penalty_wait, 0.0),
        "memory": np.where(breaches["memory"], requests.penalty_memory, 0.0),
        "cpu": np.where(breaches["cpu"], requests.penalty_cpu, 0.0),
        "machines": np.where(breaches["machines"], requests.penalty_machines, 0.0),
        "non_payment": np.where(is_served, requests.non_payment_penalty, 0.0),
        "refused": np.where(is_served, 0.0, requests.payment),
        "conceded": requests.payment - agreed_payment,
        "forfeited": np.where(breaches["deadline"], agreed_payment, 0.0),
    }


def _has_grant(plan: Plan, grant_mask: Bools) -> Bools:
    """Return the (leases,) mask of the leases that have a grant in the (grants,) `grant_mask`."""
    return np.bincount(plan.grant_lease[grant_mask], minlength=len(plan.site)) > 0


def _get_malformed_mask(plan: Plan) -> Bools:
    """Return the mask of the leases with a NaN, an infinity or a fractional number of machines.

    The table reader rejects these values, but a plan built in Python can hold them, and a NaN passes every rule.
    """
    is_valid_sla = np.isfinite(plan.start + plan.cpu + plan.memory) & (plan.machines == np.floor(plan.machines))
    is_valid_grant = np.isfinite(plan.grant_memory) & (plan.grant_machines == np.floor(plan.grant_machines))
    return (plan.is_served & ~is_valid_sla) | _has_grant(plan, ~is_valid_grant)


def _count_granted_machines(plan: Plan) -> Floats:
    return np.bincount(plan.grant_lease, plan.grant_machines, len(plan.site))


def _check_agreements(plan: Plan, unservable: Mapping[int, str]) -> Iterator[Violation]:
    """Yield the violations of each rule on the agreed site, start time and terms."""
    problem = plan.problem
    requests = problem.requests
    sites = problem.site_names
    is_served = plan.is_served
    is_unservable = np.isin(np.arange(len(requests)), list(unservable))
    yield is_served & is_unservable, lambda lease: f"must be refused: {unservable[lease]}"
    yield (
        plan.start < requests.arrival,
        lambda lease: f"starts before it arrives at {problem.format_time(requests.arrival[lease])}",
    )
    yield (
        is_served & (problem.hops[requests.origin_site, plan.site] < 0),
        lambda lease: f"cannot be forwarded from {sites[requests.origin_site[lease]]} to {sites[plan.site[lease]]}",
    )

    min_agreed_share = (1 - requests.flexibility) * LOWER_TOLERANCE
    memory_share = plan.memory / requests.memory
    shares = np.array([plan.cpu / requests.cpu, memory_share, plan.machines / requests.machines])
    yield shares.max(axis=0) > UPPER_TOLERANCE, "has a term agreed above its request"
    yield shares.min(axis=0) < min_agreed_share, "has a term agreed below the minimum that its flexibility allows"

    step = requests.flexibility / problem.rules.memory_steps
    step_count = np.rint((1 - memory_share) / np.where(step > 0, step, 1))
    is_between_steps = np.abs(1 - memory_share - step * step_count) > TOLERANCE
    step_size = step * requests.memory
    yield (
        is_between_steps & (min_agreed_share <= memory_share) & (memory_share <= 1),
        lambda lease: f"has a memory size that is not on offer: sizes decrease in steps of {step_size[lease]:g}",
    )


def _check_grants(plan: Plan) -> Iterator[Violation]:
    """Yield the violations of each rule on the granted nodes, machines and memory."""
    problem = plan.problem
    requests = problem.requests
    lease = plan.grant_lease
    node = plan.grant_node
    min_share = problem.min_share * LOWER_TOLERANCE
    machines = _count_granted_machines(plan)
    yield machines > plan.machines, "is granted more machines than agreed"
    yield (
        plan.is_served & (machines < requests.machines * min_share),
        lambda index: f"cannot run on {machines[index]:g} machines",
    )
    has_platform = problem.supports_platform[requests.platform[lease], node]
    grant_masks = {
        "has a grant of no machines": plan.grant_machines < 1,
        "has a node outside its site": problem.fleet.site[node] != plan.site[lease],
        "has a node without its operating system or software": ~has_platform,
        "has a node too slow to run on": problem.fleet.speed[node] < (requests.cpu * min_share)[lease],
        "is granted too little memory to run": plan.grant_memory < (requests.memory * min_share)[lease],
        "is granted more memory than agreed": plan.grant_memory > plan.memory[lease] * UPPER_TOLERANCE,
    }
    for description, grant_mask in grant_masks.items():
        yield _has_grant(plan, grant_mask), description


def _format_leases(plan: Plan, violation: Violation) -> list[str]:
    is_violating, description = violation

    def describe_lease(lease: int) -> str:
        text = description if isinstance(description, str) else description(lease)
        return f"lease {plan.problem.requests.name[lease]!r} {text}"

    return format_violations(np.flatnonzero(is_violating), describe_lease, "leases", MAX_VIOLATIONS_PER_RULE)


def _format_overloads(plan: Plan, sweep: SweepLine) -> list[str]:
    problem = plan.problem
    return [
        f"node {problem.fleet.name[sweep.group[event]]!r} is over its {resource} at "
        f"{problem.format_time(sweep.time[event])}: {usage[event]:.12g} of {capacity[sweep.group[event]]:.12g}"
        for resource, usage, capacity in plan.iterate_usage(sweep)
        for event in sweep.find_onsets(usage > capacity[sweep.group] * UPPER_TOLERANCE)[:MAX_VIOLATIONS_PER_RULE]
    ]


def _compute_metrics(plan: Plan, sweep: SweepLine) -> dict[str, float | None]:
    requests = plan.problem.requests
    is_served = plan.is_served
    start_time = float(requests.arrival.min())
    end_time = float(sweep.time.max(initial=start_time))
    makespan = (end_time - start_time) / SECOND
    update_count, missed_update_count = count_updates(plan, sweep, end_time)
    machine_seconds = plan.grant_machines @ requests.duration[plan.grant_lease] / SECOND
    has_breach = np.any(list(find_breaches(plan).values()), axis=0)
    waits = (plan.start - requests.arrival)[is_served]
    return {
        "success_share": float((is_served & ~has_breach).mean()),  # equation 6
        "refusals": int((~is_served).sum()),
        "counter_offers": int(plan.is_counter_offer.sum()),
        "forwarded": int((is_served & (plan.site != requests.origin_site)).sum()),
        "makespan_seconds": makespan,
        "mean_wait_seconds": float(waits.mean() / SECOND) if len(waits) else None,
        "utilisation": float(machine_seconds / makespan / plan.problem.fleet.slots.sum()) if makespan else None,
        "update_rate": update_count / makespan if makespan else None,  # equation 4
        "missed_update_rate": missed_update_count / makespan if makespan else None,  # equation 5
    }
