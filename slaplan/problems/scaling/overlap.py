"""The paid and the serving VMs of a stateless service whose changes may overlap (`transition.overlap`).

The VMs of one type form a stack, because the newest is removed first. The VM at height h therefore serves once at least
h VMs have been requested for `boot_seconds` without interruption: the serving count is a sliding minimum.
"""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.plan import Plan


@dataclass(frozen=True, eq=False)
class FleetTimeline:
    """Segments of time, in each of which the paid and the serving VMs are constant."""

    edges: Floats  # (segments + 1,) seconds
    paid: Ints  # (segments, types) booting, serving or shutting down
    serving: Ints  # (segments, types)

    @classmethod
    def from_plan(cls, problem: Instance, plan: Plan) -> "FleetTimeline":
        """Compute the fleet of a plan whose times ascend and lie within the workload."""
        transition = problem.cluster.transition
        boot_ends = plan.time + transition.boot_seconds
        shutdown_ends = plan.time + transition.shutdown_seconds
        starts = np.unique(np.concatenate([[0.0], plan.time, boot_ends, shutdown_ends]))
        starts = starts[starts < problem.timeline.end]
        # The number of changes up to a time is an index into `requested`, whose row 0 is the initial configuration.
        requested = np.vstack([problem.initial, plan.counts])
        latest = plan.time.searchsorted(starts, side="right")
        latest_booted = boot_ends.searchsorted(starts, side="right")
        latest_shut_down = shutdown_ends.searchsorted(starts, side="right")
        removals = np.maximum(-np.diff(requested, axis=0, prepend=requested[:1]), 0).cumsum(axis=0)
        return cls(
            np.append(starts, problem.timeline.end),
            paid=requested[latest] + removals[latest] - removals[latest_shut_down],
            serving=compute_range_minima(requested, latest_booted, latest),
        )


def compute_range_minima(values: Ints, first: Ints, last: Ints) -> Ints:
    """Return the minimum of `values[first : last + 1]` along axis 0 for each range, by a sparse table."""
    minima = values[first]
    length = 1
    sizes = last - first + 1
    while 2 * length <= sizes.max():
        values = np.minimum(values[:-length], values[length:])
        length *= 2
        is_covered = (length <= sizes) & (sizes < 2 * length)
        minima[is_covered] = np.minimum(values[first[is_covered]], values[last[is_covered] - length + 1])
    return minima
