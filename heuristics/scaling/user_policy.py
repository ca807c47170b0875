"""The simulation of a user's online policy, and the state that the policy observes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.scaling.simulation import LoadHistory, ServingFleet, resample_load
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.instance import Instance


@dataclass(frozen=True, eq=False)
class Moment:
    """The state that a policy observes at a step at which a change may start.

    Attributes
    ----------
    time
        The seconds from the start of the workload.
    past
        The mean operations per second in each completed step, including those before `from`. It is never empty.
    counts
        The requested VMs by type. With `transition.overlap`, some may still be booting.
    throughput
        The operations per second that the requested VMs handle once they have booted.
    prices
        The current price per hour by type.
    available
        The number of VMs in the pool by type.
    cluster
        The step length, the transition rules and the performance model.
    serving
        The VMs by type that have booted.
    """

    time: float  # seconds from the start
    past: Floats  # operations per second in each step that has ended, also before `from`; never empty
    counts: dict[str, int]  # by type
    throughput: float  # of these VMs
    prices: dict[str, float]  # per hour, now
    available: dict[str, int]
    cluster: Cluster  # the step, the transition's rules and the performance model
    serving: dict[str, int]  # by type


def simulate_policy(
    problem: Instance, policy: Callable[[Moment], Mapping[str, int] | None], budget: Budget
) -> Iterator[tuple[int, Ints]]:
    """Yield the step and configuration of each change that `policy` requests. The evaluator validates them."""
    cluster = problem.cluster
    timeline = problem.timeline
    load, history_length = resample_load(problem, 1)
    step = 0 if history_length else 1
    current = problem.initial
    load_history = LoadHistory(load)
    throughput = cluster.throughput_of(current)
    fleet = ServingFleet(cluster, current)
    while step < problem.steps:
        budget.check()
        time = step * cluster.step
        past = load_history.reveal_prefix(history_length + step)
        prices = cluster.label_by_type(timeline.get_prices(time))
        available = cluster.label_by_type(cluster.count)
        counts = cluster.label_by_type(current)
        serving = dict(zip(cluster.names, fleet.compute_counts(time), strict=True))
        decision = policy(Moment(time, past, counts, throughput, prices, available, cluster, serving))
        next_configuration = (
            current if decision is None else cluster.parse_counts(decision, current, f"The decision at {time:.15g} s")
        )
        if (next_configuration == current).all():
            step += 1
        else:
            yield step, next_configuration
            step = step + cluster.count_change_steps(current, next_configuration)
            current = next_configuration
            throughput = cluster.throughput_of(next_configuration)
            fleet.record_change(time, current, throughput)
