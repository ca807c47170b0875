"""Detection of the leases that no site can serve, with the reason for each."""

import numpy as np

from slaplan.problems.leases.instance import (
    LOWER_TOLERANCE,
    UPPER_TOLERANCE,
    Instance,
    compute_min_machines,
    find_distinct_rows,
)


def find_unservable_leases(problem: Instance) -> dict[int, str]:
    """Return, by lease index, why no reachable site can meet the lease's minimum terms even when empty."""
    requests = problem.requests
    share = 1 - requests.flexibility
    cpu = requests.cpu * share
    memory = requests.memory * share
    machines = compute_min_machines(requests.machines, share)
    too_large = np.flatnonzero(problem.compute_max_machines(np.arange(len(requests)), cpu, memory) < machines)
    first_rows, row_class = find_distinct_rows(
        *(term[too_large] for term in (problem.eligibility_class, cpu, memory, machines))
    )
    causes = [
        _describe_cause(problem, lease, cpu[lease], memory[lease], machines[lease]) for lease in too_large[first_rows]
    ]
    deadline_too_early = np.flatnonzero(requests.latest_start < requests.arrival).tolist()
    reasons = dict.fromkeys(deadline_too_early, "it would miss its deadline even if it started on arrival")
    return reasons | {
        lease: causes[class_index] for lease, class_index in zip(too_large.tolist(), row_class.tolist(), strict=True)
    }


def _describe_cause(problem: Instance, lease: int, cpu: float, memory: float, machines: int) -> str:
    can_host = problem.eligible(lease)
    if not can_host.any():
        platform = " with ".join(filter(None, problem.platforms[problem.requests.platform[lease]]))
        return f"no node within reach has {platform}" if platform else "no site within reach has a node"
    can_host &= problem.fleet.speed >= cpu * LOWER_TOLERANCE
    if not can_host.any():
        return f"no eligible node has a speed of {cpu:g}"
    can_host &= problem.fleet.memory * UPPER_TOLERANCE >= memory
    if not can_host.any():
        return f"no eligible node that is fast enough has {memory:g} of memory"
    return f"no site within reach holds {machines} such machines at once"
