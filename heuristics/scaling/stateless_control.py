"""`rhc` under `transition.overlap`: a base-stock policy on the forecast's distribution, calibrated to an SLO."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from slaplan.core.arrays import Floats, Ints
from slaplan.core.budget import Budget
from slaplan.heuristics.scaling.forecasts import MIN_SAMPLE_COUNT
from slaplan.heuristics.scaling.newsvendor import Newsvendor, ResidualDistribution
from slaplan.heuristics.scaling.predictive_distribution import ForecastBlock, generate_forecasts
from slaplan.heuristics.scaling.simulation import ForecastSource, resample_load
from slaplan.problems.scaling.instance import Instance, count_steps

BudgetShare = Annotated[float, Field(gt=0, le=1)]

DEFAULT_BUDGET_SHARE = 0.7
DEFAULT_BASE_STOCK_HEDGE = 1.0  # the residuals are out of sample, so their distribution needs no margin
MAX_HISTORY_SECONDS = 14 * 86400.0
CALIBRATION_SECONDS = 3 * 86400.0  # the time constant with which past violations are forgotten
PENALTY_MULTIPLES = np.geomspace(1.1, 5000, 32)  # of the break-even penalty
INITIAL_PENALTY_INDEX = 18  # the least candidate until CALIBRATION_SAMPLES samples have been observed
CALIBRATION_SAMPLES = 100
MIN_TARGET_SHARE = 0.2  # of the violation share that is aimed for, when the error budget is overspent
ADD_EXPONENT = 0.25
KEEP_EXPONENT = 0.25
CERTAIN_SCALE = 1e-9


@dataclass(frozen=True, eq=False)
class SizeBands:
    """For each sample, the least size to request and the largest size to keep once it has been observed."""

    low: Ints
    high: Ints
    mean: Floats  # the forecast for the end of the boot time, in operations per second


class ErrorBudget:
    """Chooses the least penalty whose replay on the past load meets the SLO, with feedback on the budget spent."""

    def __init__(self, target_share: float, penalty_count: int, lag: int, exposure: float, interval: float) -> None:
        self._target_share = target_share
        self._lag = lag
        self._exposure = exposure
        self._interval = interval
        self._sizes = np.zeros((0, penalty_count), dtype=np.int64)  # those of the last `lag` samples
        self._violations = np.zeros(penalty_count)
        self._operations = 0.0
        self._spent = 0.0
        self._sample_count = 0

    def select_penalty(self) -> int:
        """Return the index of the penalty to apply next."""
        target = self._target_share * self._operations
        allowed = max(target - max(self._spent - target, 0.0), MIN_TARGET_SHARE * target, self._violations.min())
        index = int((self._violations <= allowed).argmax())
        if self._sample_count < CALIBRATION_SAMPLES or not self._operations:
            return max(index, min(INITIAL_PENALTY_INDEX, len(self._violations) - 1))
        return index

    def replay_block(self, load: Floats, low: Ints, high: Ints, capacity: Floats, selected: int) -> None:
        """Record the violations on `load` of each penalty's (samples, penalties) bands."""
        earlier = self._sizes if len(self._sizes) else np.repeat(high[:1], self._lag, axis=0)
        sizes = np.vstack([earlier, low])
        for index in range(len(load)):
            row = sizes[self._lag + index]
            np.minimum(np.maximum(sizes[self._lag + index - 1], row), high[index], out=row)
        windows = np.lib.stride_tricks.sliding_window_view(sizes, self._lag + 1, axis=0)
        before_boot = np.maximum(load[:, None] - capacity[windows.min(axis=2)], 0.0)
        after_boot = np.maximum(load[:, None] - capacity[windows[:, :, 1:].min(axis=2)], 0.0)
        violations = (self._exposure * before_boot + (1 - self._exposure) * after_boot).sum(axis=0)
        decay = math.exp(-len(load) * self._interval / CALIBRATION_SECONDS)
        self._violations = decay * self._violations + violations
        self._operations = decay * self._operations + float(load.sum())
        self._spent = decay * self._spent + float(violations[selected])
        self._sample_count += len(load)
        self._sizes = sizes[-self._lag :]


def count_steps_per_sample(problem: Instance) -> int:
    """Return the number of steps between two samples that the forecast uses."""
    return max(round(problem.interval / problem.cluster.step), 1)


def compute_size_bands(
    problem: Instance, load: Floats, prices: Floats, hedge: float | None, budget_share: float, budget: Budget
) -> SizeBands:
    """Return the bands for (samples,) `load` and (samples, types) `prices`. No later sample affects a band."""
    cluster = problem.cluster
    transition = cluster.transition
    scale_factor = DEFAULT_BASE_STOCK_HEDGE if hedge is None else hedge
    newsvendor = Newsvendor(cluster, problem.sunk_coverage)
    interval = count_steps_per_sample(problem) * cluster.step
    delay = (transition.boot_seconds + cluster.step) / interval  # samples from a rise in load to the VMs that serve it
    lead = count_steps(delay, 1.0)
    # A VM that is removed and added again is paid for but idle, in proportion to this ratio.
    churn = 1 + (transition.boot_seconds + transition.shutdown_seconds) / interval
    penalties = np.array([max(float(newsvendor.service.penalty[-1]), np.finfo(np.float32).tiny)])
    error_budget = None
    if (max_share := problem.limits.max_violation_share) is not None:
        penalties = np.maximum(newsvendor.compute_break_even_penalty() * PENALTY_MULTIPLES / min(delay, 1.0), penalties)
        target_share = budget_share * max(max_share - float(newsvendor.service.drop[-1]), 0.0)
        error_budget = ErrorBudget(target_share, len(penalties), lead, delay - lead + 1, interval)
    certain = ResidualDistribution.from_sorted(np.zeros(1))

    def select_bands(block: ForecastBlock, candidates: Floats) -> tuple[Ints, Ints]:
        distribution = ResidualDistribution.from_sorted(block.residuals)
        scale = np.maximum(scale_factor * block.scale, CERTAIN_SCALE)
        block_prices = prices[block.samples]
        # With a delay below one sample, the reactive floor serves the rest of the sample.
        exposed = candidates * min(delay, 1.0)
        low = newsvendor.select_sizes(block.mean, scale, distribution, block_prices, exposed / churn**ADD_EXPONENT)
        high = newsvendor.select_sizes(block.mean, scale, distribution, block_prices, exposed * churn**KEEP_EXPONENT)
        floor = newsvendor.select_sizes(load[block.samples], np.ones(len(scale)), certain, block_prices, candidates)
        return np.maximum(low, floor) if delay < 1 else low, np.maximum(high, floor)

    bands = SizeBands(np.zeros(len(load), dtype=np.int64), np.zeros(len(load), dtype=np.int64), np.zeros(len(load)))
    for block in generate_forecasts(load, lead, interval, problem.season_seconds):
        budget.check()
        low, high = select_bands(block, penalties)
        selected = 0
        if error_budget:
            selected = error_budget.select_penalty()
            error_budget.replay_block(load[block.samples], low, high, newsvendor.capacity, selected)
        bands.low[block.samples] = low[:, selected]
        bands.high[block.samples] = high[:, selected]
        bands.mean[block.samples] = block.mean
    bands.high[: MIN_SAMPLE_COUNT - 1] = len(newsvendor.capacity) - 1  # the forecast's error is still unknown
    return bands


def simulate_base_stock(
    problem: Instance, hedge: float | None, budget_share: float, budget: Budget
) -> Iterator[tuple[int, Ints]]:
    """Yield the step and configuration of each change. A decision sees the completed steps, as `threshold` does."""
    step_seconds = problem.cluster.step
    stride = count_steps_per_sample(problem)
    step_loads, history_length = resample_load(problem, 1)
    used_length = min(history_length, int(MAX_HISTORY_SECONDS / step_seconds)) // stride * stride
    load = step_loads[history_length - used_length :: stride]
    times = (np.arange(len(load)) * stride - used_length) * step_seconds
    prices = problem.timeline.prices[problem.timeline.find_segments(times)]
    bands = compute_size_bands(problem, load, prices, hedge, budget_share, budget)
    lows = bands.low.tolist()
    highs = bands.high.tolist()
    newsvendor = Newsvendor(problem.cluster)
    current = problem.initial
    size = newsvendor.find_size(current)
    is_greedy = False
    max_change = min(problem.cluster.transition.change_limits)
    for step in range(0 if used_length else 1, problem.steps):
        sample = (used_length + step - 1) // stride
        target = min(max(size, lows[sample]), highs[sample])
        if is_greedy and target == size:
            continue
        budget.check()
        if is_greedy and abs(target - size) <= max_change:
            current = newsvendor.configurations[target]
            size = target
            yield step, current
            continue
        following = newsvendor.move_into_band(current, size, lows[sample], highs[sample])
        if (following != current).any():
            current = following
            size = newsvendor.find_size(current)
            yield step, current
        is_greedy = bool((current == newsvendor.configurations[size]).all())


def simulate_forecast_tracking(
    problem: Instance, get_forecast: ForecastSource, max_share: float | None, budget: Budget
) -> Iterator[tuple[int, Ints]]:
    """Yield the step and configuration of each change, for a source of forecasts with mean absolute errors."""
    cluster = problem.cluster
    newsvendor = Newsvendor(cluster, problem.sunk_coverage)
    window_seconds = cluster.transition.boot_seconds + cluster.transition.shutdown_seconds + cluster.step
    current = problem.initial
    size = newsvendor.find_size(current)
    for step in range(problem.steps):
        budget.check()
        forecast, is_error_known = get_forecast(step, min(window_seconds, problem.timeline.end - step * cluster.step))
        low, high = newsvendor.select_band(forecast, max_share, newsvendor.service.penalty)
        high = high if is_error_known else max(high, size)
        if (current != newsvendor.configurations[min(max(size, low), high)]).any():
            following = newsvendor.move_into_band(current, size, low, high)
            if (following != current).any():
                current = following
                size = newsvendor.find_size(current)
                yield step, current
