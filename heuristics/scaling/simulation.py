"""The closed loop of receding-horizon control (the paper's §IV-A), and its sources of forecasts."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.core.errors import Fault, InputError
from slaplan.heuristics.scaling.forecasts import MIN_SAMPLE_COUNT, Forecaster, Seasonal
from slaplan.heuristics.scaling.lookahead import Lookahead
from slaplan.heuristics.scaling.regression import MEAN_ERROR
from slaplan.heuristics.scaling.time_series import build_timeline
from slaplan.problems.scaling.cluster import Cluster
from slaplan.problems.scaling.horizon import WindowSolver
from slaplan.problems.scaling.instance import Instance, count_steps
from slaplan.problems.scaling.settings import GRACE_SECONDS
from slaplan.problems.scaling.timeline import Timeline

# From a step and a duration in seconds to the forecast, and whether its error is known.
ForecastSource = Callable[[int, float], tuple[Timeline, bool]]

MAX_INTERVALS_PER_STEP = 6
MAX_HISTORY = 200_000  # intervals
MAX_LEADS = 10_000


class ServingFleet:
    """Tracks which requested VMs have booted. Without `transition.overlap`, all have whenever a change may start."""

    def __init__(self, cluster: Cluster, initial: Ints) -> None:
        self._cluster = cluster
        self._boot_seconds = cluster.transition.boot_seconds if cluster.transition.overlap else 0.0
        # The end of the boot, the counts and the throughput of the latest booted request and of all later ones.
        self._requests = deque([(0.0, tuple(initial.tolist()), cluster.throughput_of(initial))])
        self._throughputs: dict[tuple[int, ...], float] = {}
        self._throughput: float | None = None

    def record_change(self, time: float, configuration: Ints, throughput: float) -> None:
        """Record that `configuration`, which handles `throughput`, is requested at `time`."""
        self._requests.append((time + self._boot_seconds, tuple(configuration.tolist()), throughput))
        self._throughput = None

    def compute_counts(self, time: float) -> tuple[int, ...]:
        """Return the serving VMs of each type at `time`, which must not precede that of an earlier call."""
        self._drop_expired_requests(time)
        return tuple(map(min, zip(*(counts for _, counts, _ in self._requests), strict=True)))

    def compute_throughput(self, time: float) -> float:
        """Return the throughput of the serving VMs at `time`."""
        self._drop_expired_requests(time)
        if len(self._requests) == 1:
            return self._requests[0][2]
        if self._throughput is None:
            counts = self.compute_counts(time)
            if counts not in self._throughputs:
                self._throughputs[counts] = self._cluster.throughput_of(np.array(counts))
            self._throughput = self._throughputs[counts]
        return self._throughput

    def _drop_expired_requests(self, time: float) -> None:
        while len(self._requests) > 1 and self._requests[1][0] <= time + GRACE_SECONDS:
            self._requests.popleft()
            self._throughput = None


def simulate_closed_loop(
    problem: Instance, lookahead: Lookahead, get_forecast: ForecastSource, solver: WindowSolver, budget: Budget
) -> Iterator[tuple[int, Ints]]:
    """Yield the step and configuration of each change as it is decided."""
    cluster = problem.cluster
    current = problem.initial
    step = 0
    while step < problem.steps:
        budget.check()
        time = step * cluster.step
        is_final = step + lookahead.steps >= problem.steps
        forecast, is_error_known = get_forecast(
            step, problem.timeline.end - time if is_final else lookahead.steps * cluster.step
        )
        recent_load = compute_recent_load(problem.timeline, time, lookahead.memory_seconds)
        horizon = lookahead.build_horizon(current, forecast, recent_load, is_final)
        changes = solver(horizon, budget).changes
        budget.check()  # a solver that reached the deadline may have returned a suboptimal route
        next_configuration = current
        if changes and changes[0][0] == 0:
            next_configuration = horizon.graph.configurations[changes[0][1]]
            if not is_error_known:
                next_configuration = restrict_to_scale_up(cluster, current, next_configuration, forecast)
        if next_configuration is current or (next_configuration == current).all():
            step += 1
        else:
            yield step, next_configuration
            step += cluster.count_change_steps(current, next_configuration)
            current = next_configuration


def restrict_to_scale_up(cluster: Cluster, current: Ints, planned: Ints, forecast: Timeline) -> Ints:
    """Return the configuration to apply when the forecast's error is unknown.

    No safety margin can be computed then, so no VM is removed, and VMs are added only against a forecast overload.
    """
    if forecast.load.max() <= cluster.throughput_of(current):
        return current
    return np.maximum(current, planned)


def compute_recent_load(timeline: Timeline, now: float, seconds: float) -> float:
    """Return the mean load in the `seconds` before `now`."""
    if not (seconds := min(seconds, now)):
        return 0.0
    past = timeline.slice_time(now - seconds, now)
    return float(past.load @ past.seconds) / seconds


def build_perfect_source(problem: Instance, noise: float, hedge: float, seed: int) -> ForecastSource:
    """Return a source of the actual load and prices. `noise` is the relative error drawn for each request."""
    rng = np.random.default_rng(seed)

    def get_forecast(step: int, seconds: float) -> tuple[Timeline, bool]:
        now = step * problem.cluster.step
        actual = problem.timeline.slice_time(now, now + seconds)
        if not noise:
            return actual, True
        load = actual.load * rng.lognormal(-(noise**2) / 2, noise, len(actual.load))
        return Timeline(actual.edges, load, actual.prices, load * (hedge * noise * MEAN_ERROR) if hedge else None), True

    return get_forecast


def count_intervals_per_step(problem: Instance) -> int:
    """Return the number of forecast intervals in one step."""
    return int(np.clip(round(problem.cluster.step / problem.interval), 1, MAX_INTERVALS_PER_STEP))


def resample_load(problem: Instance, per_step: int) -> tuple[Floats, int]:
    """Return the mean load in `per_step` equal intervals of each step, and how many of them precede time 0."""
    interval = problem.cluster.step / per_step
    history = problem.history
    means = problem.timeline.compute_mean_loads(np.arange((problem.steps - 1) * per_step + 1) * interval)
    if history is None:
        return means, 0
    history_length = min(int(-history.edges[0] / interval), MAX_HISTORY)
    return np.concatenate([history.compute_mean_loads(np.arange(-history_length, 1) * interval), means]), history_length


class LoadHistory:
    """Copies the load into a buffer as time passes, so that a user's function cannot reach future values."""

    def __init__(self, load: Floats) -> None:
        self._load = load
        self._revealed = np.zeros(len(load))
        self._revealed_count = 0

    def reveal_prefix(self, interval_count: int) -> Floats:
        """Return a read-only view of the first `interval_count` loads."""
        self._revealed[self._revealed_count : interval_count] = self._load[self._revealed_count : interval_count]
        self._revealed_count = interval_count
        view = self._revealed[:interval_count]
        view.setflags(write=False)
        return view


def build_forecaster_source(problem: Instance, forecaster: Forecaster, hedge: float) -> ForecastSource:
    """Return a source that gives `forecaster` only completed intervals, and assumes constant prices."""
    per_step = count_intervals_per_step(problem)
    if (leads := count_steps(problem.horizon_seconds, problem.cluster.step) * per_step) > MAX_LEADS:
        message = f"The window holds {leads:,} intervals, and a forecast may have {MAX_LEADS:,}."
        remedy = "Shorten horizon_seconds, lengthen step_seconds, or use the method threshold."
        raise InputError(Fault(message, key="horizon_seconds", remedy=remedy))
    load, history_length = resample_load(problem, per_step)
    interval = problem.cluster.step / per_step
    load_history = LoadHistory(load)

    def get_forecast(step: int, seconds: float) -> tuple[Timeline, bool]:
        interval_count = history_length + step * per_step
        prediction = forecaster(load_history.reveal_prefix(interval_count), leads) if interval_count else (0.0, np.inf)
        rate, error = prediction if isinstance(prediction, tuple) else (prediction, None)
        # Steps shorter than the sampling interval repeat each sample, and repetitions are no evidence of the error.
        if (
            isinstance(forecaster, Seasonal)
            and count_steps(interval_count * interval, problem.interval) < MIN_SAMPLE_COUNT
        ):
            error = np.inf
        prices = problem.timeline.get_prices(step * problem.cluster.step)
        timeline, is_error_known = build_timeline(rate, error, hedge, interval, prices)
        return timeline.fit_duration(seconds), is_error_known

    return get_forecast
