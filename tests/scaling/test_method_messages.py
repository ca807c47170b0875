import time

import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan
from slaplan.scaling import generate, rhc_with

VIOLATION_LIMIT = {"max_violation_share": 0.1}


def test_low_penalty_is_named_as_cause_and_each_remedy_works():
    problem = build_single_type([250] * 20, penalty_per_violation=1e-9, limits=VIOLATION_LIMIT)
    result = slaplan.solve(problem, "rhc")
    notes = " ".join(result.notes)
    assert not result.valid
    assert "penalty_per_violation = 1e-09" in notes and "does not enforce [limits]" in notes
    assert "time limit" not in notes
    assert slaplan.solve(problem, "auto").valid
    assert slaplan.solve(problem, "sla-only").valid
    assert slaplan.solve(problem.replace(penalty_per_violation=0.01), "rhc").valid


@pytest.mark.parametrize("method", ["threshold", "rhc", "sla-only", "static"])
def test_exceeded_limit_recommends_auto(method):
    problem = build_single_type([50, 50, 450, 450, 50, 50], limits={"max_violation_share": 0, "budget": 14})
    result = slaplan.solve(problem, method)
    assert not result.valid and "Use the method auto" in " ".join(result.notes)
    assert slaplan.solve(problem, "auto").valid


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("threshold", False),
        ("rhc", False),
        ("sla-only:forecast=last", False),
        ("rhc:forecast=perfect", True),
        ("sla-only:forecast=perfect,noise=0.1", True),
        ("static", True),
        ("dp", True),
    ],
)
def test_methods_that_see_the_future_are_marked(method, expected):
    result = slaplan.solve(build_single_type([50, 150, 50]), method)
    assert result.sees_future == expected and not result.cut_off


def test_controller_stopped_by_time_limit_is_cut_off():
    method = rhc_with(lambda past, lead_count: time.sleep(0.01) or 250)
    assert slaplan.solve(build_single_type([250] * 300), method, time_limit=0.05).cut_off


@pytest.mark.parametrize("window", ["tree", "exact"])
def test_oversized_window_is_solved_by_dp(window):
    vm_types = pd.DataFrame({"type": ["a"], "price": 60, "count": 150, "initial": 1, "throughput": 100})
    problem = build_single_type([250] * 40, vm_types=vm_types, horizon_seconds=2400)
    with pytest.raises(slaplan.InputError, match="Use window=dp"):
        slaplan.solve(problem, "rhc", window=window)
    assert slaplan.solve(problem, "rhc", window="dp").valid


@pytest.mark.parametrize("remedy", [{"horizon_seconds": 600}, {"step_seconds": 6000}])
def test_remedies_for_oversized_forecast_work(remedy):
    problem = build_single_type([250] * 200, horizon_seconds=700_000)
    with pytest.raises(slaplan.InputError, match="Shorten horizon_seconds, lengthen step_seconds"):
        slaplan.solve(problem, "rhc")
    assert slaplan.solve(problem.replace(**remedy), "rhc").valid
    assert slaplan.solve(problem, "threshold").valid


@pytest.mark.parametrize(
    ("remedy", "vm_count"), [({"horizon_seconds": 600}, 3000), ({"step_seconds": 6000}, 3000), ({}, 5)]
)
def test_remedies_for_oversized_pool_work(remedy, vm_count):
    vm_types = pd.DataFrame({"type": ["a"], "price": 60, "count": 3000, "initial": 1, "throughput": 100})
    problem = build_single_type([250] * 3, vm_types=vm_types, horizon_seconds=300_000)
    with pytest.raises(slaplan.InputError, match="lower the counts in vm_types"):
        slaplan.solve(problem, "rhc")
    assert slaplan.solve(problem.replace(vm_types=vm_types.assign(count=vm_count), **remedy), "rhc").valid


def test_noise_requires_perfect_forecast():
    problem = generate(size=10)
    with pytest.raises(slaplan.InputError, match="Add forecast=perfect"):
        slaplan.solve(problem, "rhc:noise=0.1")
    assert slaplan.solve(problem, "rhc:noise=0.1,forecast=perfect").valid


@pytest.mark.parametrize(
    ("payback", "load", "limits", "has_warning"),
    [
        (0.3, 150, {}, True),
        (0.29, 150, {}, True),
        (0.3, 50, {}, False),
        (0.0, 150, {}, False),
        (0.3, 150, {"max_violation_share": 0.05}, False),
    ],
)
def test_payback_warning_depends_on_violations(payback, load, limits, has_warning):
    pool = pd.DataFrame({"type": ["a"], "price": 3600, "count": 2, "throughput": 100, "payback": payback})
    problem = build_single_type([load] * 3, vm_types=pool, penalty_per_violation=0.3, limits=limits, transition={})
    result = slaplan.solve(problem)
    assert (result.metrics["violation_share"] > 0.05) == has_warning
    assert any("paybacks refund" in note for note in result.notes) == has_warning
