"""The search for the options with which a controller costs least within the scenario's limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from slaplan.core.result import Result
from slaplan.core.types import SettingValues
from slaplan.heuristics.scaling.lookahead import DEFAULT_HEDGE
from slaplan.heuristics.scaling.stateless_control import DEFAULT_BUDGET_SHARE
from slaplan.methods.registry import get_methods
from slaplan.methods.solving import solve
from slaplan.problems.scaling import Scaling

TOLERANCES = (0.0, 0.02, 0.05, 0.1, 0.2)
WINDOW_SECONDS = (0, 60, 120, 300, 600, 1200, 1800, 3600)  # the API accepts at most 3600
TARGET_STRIDES = (16, 8, 4, 2, 1)  # percent
COARSE_TARGETS = (5, 15, 30, 45, 60, 75, 90)  # percent
HEDGES = (DEFAULT_HEDGE, 1.0, 0.85, 0.7, 1.4, 1.8, 2.5, 4.0)
# A larger share would leave no part of the error budget for a later period that is harder to forecast.
BUDGET_SHARES = (DEFAULT_BUDGET_SHARE, 0.5, 0.35, 0.2, 0.1, 0.03)


def format_method(name: str, options: Mapping[str, float]) -> str:
    """Return a method with its options, as `--method` takes it."""
    return f"{name}:{','.join(f'{key}={value:g}' for key, value in options.items())}"


def simulate_controller(problem: Scaling, name: str, options: Mapping[str, float]) -> Result:
    """Return a controller's result, which has its plan and metrics even if it exceeds a limit."""
    method = replace(get_methods(problem)[name], is_replay=True)
    arguments: SettingValues = dict(options)
    return solve(problem, method, **arguments)


def score_method(problem: Scaling, name: str, options: Mapping[str, float]) -> tuple[float, float]:
    """Return the total relative excess over the limits, and then the cost. A lower score is better."""
    result = simulate_controller(problem, name, options)
    excess = sum(max(result.metrics[metric] / (cap or 1e-9) - 1, 0.0) for metric, cap in problem.metric_limits.items())
    return excess, math.inf if result.cost is None else result.cost


def tune_threshold(problem: Scaling) -> dict[str, float]:
    """Return the best `target`, `tolerance` and `stabilisation_seconds` of a pattern search."""
    max_added = problem.cluster.transition.max_added
    # The manifest states `max_added` as its only scale-up policy, so the simulation must have no other.
    scale_up_policy = {"scale_up_percent": 0, "scale_up_pods": max_added} if max_added else {}

    def build_options(percent: int, tolerance: float, window: int) -> dict[str, float]:
        return {"target": percent / 100, "tolerance": tolerance, "stabilisation_seconds": window} | scale_up_policy

    @cache
    def score_point(point: tuple[int, float, int]) -> tuple[float, float]:
        percent, tolerance, _ = point
        # A saturated pod reports a utilisation of 100%, so a real HPA with these options would never scale up.
        if percent / 100 * (1 + tolerance) >= 1:
            return math.inf, math.inf
        return score_method(problem, "threshold", build_options(*point))

    def tune_target(percent: int, tolerance: float, window: int, strides: Sequence[int]) -> tuple[int, float, int]:
        for stride in strides:
            candidates = np.clip([percent, percent - stride, percent + stride], 1, 100).tolist()
            percent = min(((target, tolerance, window) for target in candidates), key=score_point)[0]
        return percent, tolerance, window

    best = min(product(COARSE_TARGETS, TOLERANCES[2:3], (300,)), key=score_point)
    best = tune_target(*best, TARGET_STRIDES[1:])
    # The best target depends on the other two options, so it is tuned again for each of their values.
    best = min((tune_target(best[0], best[1], window, TARGET_STRIDES) for window in WINDOW_SECONDS), key=score_point)
    best = min((tune_target(best[0], value, best[2], TARGET_STRIDES[1:]) for value in TOLERANCES), key=score_point)
    return build_options(*best)


def tune_rhc(problem: Scaling) -> dict[str, float]:
    """Return the best `budget_share` for a stateless service with an SLO, and otherwise the best `hedge`."""
    candidates = [{"hedge": hedge} for hedge in HEDGES]
    if problem.cluster.transition.overlap and problem.limits.max_violation_share is not None:
        candidates = [{"budget_share": share} for share in BUDGET_SHARES]
    return min(candidates, key=lambda options: score_method(problem, "rhc", options))
