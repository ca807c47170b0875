import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan


def solve_pods(rates, step_seconds, initial, **options):
    vm_types = pd.DataFrame({"type": ["pod"], "price": 0.04, "count": 200, "initial": initial, "throughput": 100})
    result = slaplan.solve(build_single_type(rates, step_seconds, vm_types=vm_types), "threshold", **options)
    return result.plan.changes.to_numpy().tolist()


def simulate_hpa(rates, step_seconds, initial, target, window_seconds):
    """Reference implementation in replica counts and exact arithmetic, for steps of at most 15 s."""
    count = initial
    recommendations = [(0, initial)]
    scale_events = []
    changes = []
    for step, rate in enumerate(rates[:-1], start=1):
        time = step * step_seconds
        usage_ratio = Fraction(rate) / (100 * count * target)
        desired = count if abs(usage_ratio - 1) <= Fraction(1, 10) else math.ceil(usage_ratio * count)
        recent = [value for timestamp, value in recommendations if timestamp > time - window_seconds]
        recommendations.append((time, desired))
        if desired > count:
            period_start_count = count - sum(delta for timestamp, delta in scale_events if timestamp > time - 15)
            following = min(desired, max(2 * period_start_count, period_start_count + 4, count), 200)
        else:
            following = max(min(count, max([desired, *recent])), 1)
        if following != count:
            scale_events.append((time, following - count))
            changes.append([time, following])
            count = following
    return changes


@pytest.mark.parametrize(("rate", "target", "expected"), [(700, 0.7, 10), (701, 0.7, 11), (1710, 0.57, 30)])
def test_exact_multiple_is_not_rounded_up(rate, target, expected):
    assert solve_pods([rate] * 3, 60, 5, target=target) == [[60, expected]]


@pytest.mark.parametrize(("rate", "expected"), [(770, []), (630, []), (771, [[60, 12]]), (629, [[60, 9]])])
def test_tolerance_is_inclusive(rate, expected):
    assert solve_pods([rate] * 2, 60, 10, stabilisation_seconds=0) == expected


def test_window_starts_with_initial_count():
    assert solve_pods([70] * 3 + [700] * 5, 60, 10) == []
    assert solve_pods([70] * 8, 60, 10) == [[300, 1]]


def test_recommendation_expires_at_window_boundary():
    assert solve_pods([700, 700, 70, 70, 70, 70], 300, 10) == [[900, 1]]


@pytest.mark.parametrize(
    ("step_seconds", "expected"),
    [
        (15, [[30, 5], [45, 10], [60, 20], [75, 40], [90, 80], [105, 100]]),
        (5, [[10, 5], [25, 10], [40, 20]]),
        (60, [[120, 40], [180, 100]]),
        (3600, [[7200, 100]]),
    ],
)
def test_scale_up_is_limited_in_each_period(step_seconds, expected):
    assert solve_pods([70] + [7000] * 8, step_seconds, 1) == expected


@pytest.mark.parametrize("seed", range(24))
def test_plan_matches_reference_implementation(seed):
    rng = np.random.default_rng(seed)
    rates = np.repeat(7 * rng.integers(0, 14, 25) ** 3, rng.integers(1, 8, 25)).tolist()
    step_seconds = (15, 5, 1, 7)[seed % 4]
    window_seconds = (0, 15, 60)[seed % 3]
    initial = int(rng.integers(1, 30))
    expected = simulate_hpa(rates, step_seconds, initial, Fraction(7, 10), window_seconds)
    assert expected
    assert solve_pods(rates, step_seconds, initial, stabilisation_seconds=window_seconds) == expected


@pytest.mark.parametrize("transition", [{}, {"max_added": 1}])
def test_scale_up_with_type_swap_never_reduces_capacity(transition):
    vm_types = pd.DataFrame(
        {"type": ["small", "large"], "price": [1, 50], "count": [30, 2], "initial": [0, 2], "throughput": [100, 1000]}
    )
    result = slaplan.solve(build_single_type([1750] * 40, 15, vm_types=vm_types, transition=transition), "threshold")
    assert result.metrics["violations"] == 0
    assert result.plan.counts[0].sum() <= 6
    assert result.plan.counts[-1] @ [100, 1000] >= 1750 / 0.77
