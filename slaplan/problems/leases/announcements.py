"""Replay of the nodes' resource monitors on a plan, for the update rates of equations 4 and 5."""

import numpy as np

from slaplan.core.arrays import SweepLine, mark_run_starts
from slaplan.problems.leases.monitoring import ResourceMonitor
from slaplan.problems.leases.plan import Plan


def count_updates(plan: Plan, sweep: SweepLine, end_time: float) -> tuple[int, int]:
    """Return the numbers of updates and of missed updates from the first arrival to `end_time`.

    A node observes its resources twice at one instant: after all its end events, and after all its start events.
    """
    problem = plan.problem
    if not (sweep.time <= end_time).any():
        return 0, 0
    instant = np.cumsum(mark_run_starts(sweep.time) | mark_run_starts(sweep.group))
    is_start_event = sweep.event < len(plan.grant_node)
    phase = np.where(is_start_event, 2 * instant + 1, 2 * instant)
    order = np.argsort(phase, kind="stable")
    is_observation = np.roll(mark_run_starts(phase[order]), -1) & (sweep.time <= end_time)
    ordered_sweep = SweepLine(sweep.event[order], sweep.group, sweep.time, sweep.is_last_at_time)
    nodes, node_offsets = np.unique(sweep.group[is_observation], return_index=True)
    times = np.split(sweep.time[is_observation], node_offsets[1:])
    start_time = float(problem.requests.arrival.min())

    update_count = 0
    missed_update_count = 0
    for _, usage, capacity in plan.iterate_usage(ordered_sweep):
        free = np.split((capacity[sweep.group] - usage)[is_observation], node_offsets[1:])
        for node, node_times, node_free in zip(nodes, times, free, strict=True):
            precedence = problem.fleet.precedence[node]
            monitor = ResourceMonitor(problem.monitoring, float(capacity[node]), precedence, start_time)
            for time, level in zip(node_times.tolist(), node_free.tolist(), strict=True):
                monitor.observe_change(time, level)
            monitor.advance_to(end_time)
            update_count += monitor.update_count
            missed_update_count += monitor.missed_update_count
    return update_count, missed_update_count
