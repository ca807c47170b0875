"""Target-utilisation scaling with the algorithm of Kubernetes' HorizontalPodAutoscaler (HPA)."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.scaling.hpa_behavior import Behavior, ScalingPolicies, SlidingMaximum
from slaplan.heuristics.scaling.simulation import ServingFleet, resample_load
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.instance import Instance

RELATIVE_EPSILON = 1e-9  # absorbs floating-point error: 700 / 0.7 evaluates to more than 1000


def track_target_utilisation(
    problem: Instance, budget: Budget, target: float, stabilisation_seconds: float, tolerance: float, behavior: Behavior
) -> Iterator[tuple[int, Ints]]:
    """Yield the step and configuration of each change.

    Recommendations are throughputs, which for one VM type is equivalent to the HPA's replica counts. They map to
    configurations through `Cluster.greedy_configurations`. The rule decides once per step. Without
    `transition.overlap`, it makes no change while another is in progress.
    """
    cluster = problem.cluster
    step_loads, history_length = resample_load(problem, 1)
    demands = (step_loads / target).tolist()
    greedy = cluster.greedy_configurations
    throughputs = cluster.compute_service(greedy).throughput.tolist()
    greedy_throughputs = np.maximum.accumulate(throughputs).tolist()
    min_nodes = cluster.transition.min_nodes
    max_change = min(cluster.transition.change_limits)
    current = problem.initial
    vm_count = int(current.sum())
    is_greedy = False
    fleet = ServingFleet(cluster, current)
    capacity = cluster.throughput_of(current)
    scale_down_window = SlidingMaximum(stabilisation_seconds, capacity)
    scale_up_window = SlidingMaximum(behavior.scale_up_stabilisation_seconds, -capacity)  # negated, for the minimum
    policies = ScalingPolicies(behavior, cluster.step)
    margin = tolerance + RELATIVE_EPSILON
    ready_step = 0
    for step in range(0 if history_length else 1, problem.steps):
        budget.check()
        time = step * cluster.step
        ready_capacity = fleet.compute_throughput(time)
        if capacity and not ready_capacity:
            continue  # the HPA makes no recommendation without the metrics of a ready pod
        desired = demands[history_length + step - 1]
        # Unready pods count as idle for a scale-up, and are ignored for a scale-down.
        if (1 - margin) * ready_capacity <= desired <= (1 + margin) * capacity:
            desired = capacity
        highest = scale_down_window.add_value(time, desired)
        lowest = -scale_up_window.add_value(time, -desired)
        is_scale_up = lowest > capacity
        if step < ready_step or (not is_scale_up and highest >= capacity):
            continue
        required = min((lowest if is_scale_up else highest) * (1 - RELATIVE_EPSILON), greedy_throughputs[-1])
        index = bisect_left(greedy_throughputs, required)
        if not is_scale_up:
            index = max(index, policies.compute_min_count(time, vm_count) - min_nodes)
        if greedy_throughputs[index] <= capacity if is_scale_up else greedy_throughputs[index] >= capacity:
            continue
        vm_limit = policies.compute_max_count(time, vm_count)
        if is_greedy and index + min_nodes <= vm_limit and abs(index + min_nodes - vm_count) <= max_change:
            following = greedy[index]
            throughput = throughputs[index]
        else:
            following = cluster.step_toward(current, greedy[index])
            throughput = cluster.throughput_of(following)
            if following.sum() > vm_limit or throughput < min(required, capacity):
                # A partial swap of types must not remove VMs whose replacements the limits defer.
                following = _add_vms(cluster, current, greedy[index], vm_limit - vm_count)
                throughput = cluster.throughput_of(following)
            if (following == current).all():
                continue
            is_greedy = bool((following == greedy[following.sum() - min_nodes]).all())
        policies.record_change(time, vm_count)
        fleet.record_change(time, following, throughput)
        ready_step = step + cluster.count_change_steps(current, following)
        current = following
        vm_count = int(current.sum())
        capacity = throughput
        yield step, current


def _add_vms(cluster: Cluster, current: Ints, target: Ints, max_added: int) -> Ints:
    """Return `current` with at most `max_added` of the VMs that it lacks of `target`, and with none removed."""
    caps = {"max_added": min(max_added, cluster.transition.change_limits[0]), "max_removed": 0}
    return replace(cluster, transition=cluster.transition.model_copy(update=caps)).step_toward(current, target)
