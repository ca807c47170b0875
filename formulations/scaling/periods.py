"""The time grid and the size of the compact MILP, which are known without importing Pyomo."""

from dataclasses import dataclass

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.instance import Instance
from slaplan.problems.scaling.performance import AdditiveModel
from slaplan.problems.scaling.phases import split_delay
from slaplan.problems.scaling.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Periods:
    """The parts into which the ends of delays split the steps."""

    step_seconds: float
    step: Ints  # (periods,) the step that contains each
    offset: Floats  # (periods,) seconds from the start of that step
    edges: Floats  # (periods + 1,) seconds

    @classmethod
    def from_problem(cls, problem: Instance) -> "Periods":
        """Return the periods that start before the end of the workload."""
        offsets = _list_offsets(problem.cluster)
        step = np.arange(problem.steps).repeat(len(offsets))
        offset = np.tile(offsets, problem.steps)
        starts = step * problem.cluster.step + offset
        is_used = starts < problem.timeline.end
        edges = np.append(starts[is_used], problem.timeline.end)
        return cls(problem.cluster.step, step[is_used], offset[is_used], edges)

    def count_pending_steps(self, delay_seconds: float) -> Ints:
        """Return, for each period, the number of latest steps at which a delay that is still running may have begun."""
        steps, remainder = split_delay(delay_seconds, self.step_seconds)
        return np.minimum(steps + (self.offset < remainder), self.step[-1] + 1)

    def list_pieces(self, timeline: Timeline) -> tuple[Ints, Ints, Floats]:
        """Return the period, segment and seconds of each overlap of a period and a segment of `timeline`."""
        period, segment, seconds = timeline.intersect_intervals(self.edges[:-1], self.edges[1:])
        is_used = seconds > 0
        return period[is_used], segment[is_used], seconds[is_used]


def is_compact(problem: Instance) -> bool:
    """Return whether the compact MILP applies: no change moves shards, and throughput is a sum over the VMs."""
    return not problem.cluster.transition.has_rebalance and isinstance(problem.cluster.performance, AdditiveModel)


def list_window_sizes(problem: Instance) -> list[int]:
    """Return the sizes above 2 of the sliding minima that lead to the serving VMs, each at most twice the previous."""
    steps, remainder = split_delay(problem.cluster.transition.boot_seconds, problem.cluster.step)
    shortest = min(steps, problem.steps) + 1
    longest = min(steps + (remainder > 0), problem.steps) + 1
    doublings = [2**exponent for exponent in range(shortest.bit_length())]
    return sorted(size for size in {*doublings, shortest, longest} if size > 2)


def list_payback_bits(cluster: Cluster) -> list[tuple[float, int]]:
    """Return each distinct payback with each power of two in the number of VMs that have it; none if all are equal."""
    paybacks = np.unique(cluster.payback[cluster.count > 0]).tolist()
    return [
        (payback, 2**exponent)
        for payback in (paybacks if len(paybacks) > 1 else [])
        for exponent in range(int(cluster.count[cluster.payback == payback].sum()).bit_length())
    ]


def estimate_size(problem: Instance) -> tuple[int, int]:
    """Return upper estimates of the variables of the compact MILP, and of the coefficients that define `serving`."""
    cluster = problem.cluster
    type_count = len(cluster.names)
    period_count = problem.steps * len(_list_offsets(cluster))
    if cluster.transition.overlap:
        positive_part_count = 1 + len(list_window_sizes(problem))
        terms_per_count = 2 + positive_part_count
    else:
        positive_part_count = 2
        terms_per_count = 4 + 2 * min(int(cluster.max_change_steps), problem.steps)
    variable_count = (
        problem.steps * (2 + type_count * (1 + 2 * positive_part_count))
        + period_count * (type_count + 4 + 2 * len(list_payback_bits(cluster)))
        + 2 * int(np.count_nonzero(problem.timeline.edges % cluster.step))  # samples that split a period
    )
    if problem.commitments is not None:
        spend_period_count = period_count + problem.steps + len(problem.timeline.price_timeline.load)
        variable_count += (spend_period_count + 1) * len(problem.commitments)
    return variable_count, period_count * type_count * terms_per_count


def _list_offsets(cluster: Cluster) -> list[float]:
    transition = cluster.transition
    delays = [0.0, transition.boot_seconds] + ([] if transition.overlap else [transition.shutdown_seconds])
    return sorted({split_delay(delay, cluster.step)[1] for delay in delays})
