"""The bound from time windows against exhaustive search."""

import time

import pytest
from placement.instances import build_from_dicts, solve_exhaustively
from placement.test_profiles import solve_usage_exhaustively

from slaplan.core.budget import Budget
from slaplan.methods.placement import time_windows
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.placement import SearchParams


def compute_window_bound(instance):
    run = Run(instance, Budget(deadline=time.monotonic() + 600), "auto")
    time_windows.prove_window_bound(SearchState(instance, run, SearchParams()), run.budget)
    return run.bound or 0.0


@pytest.mark.parametrize("seed", range(30))
def test_bound_is_at_most_the_optimum_under_any_rules(seed, monkeypatch):
    monkeypatch.setattr(time_windows, "WINDOW_REQUESTS", 1 + seed % 4)
    monkeypatch.setattr(time_windows, "MIN_NEW_REQUESTS", 0)
    scenario, optimum = solve_exhaustively(seed)
    instance = build_from_dicts(scenario).instance
    if optimum is not None and instance.uses_only(time_windows.SUPPORTED_FEATURES):
        assert compute_window_bound(instance) <= optimum * (1 + 1e-9)


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 9])
def test_bound_is_at_most_the_optimum_if_windows_cut_contracts(seed, monkeypatch):
    monkeypatch.setattr(time_windows, "WINDOW_REQUESTS", 10)
    monkeypatch.setattr(time_windows, "MIN_NEW_REQUESTS", 0)
    problem, optimum = solve_usage_exhaustively(seed)
    assert 0 < compute_window_bound(problem.instance) <= optimum * (1 + 1e-9)


def test_bounds_of_windows_add_up(monkeypatch):
    monkeypatch.setattr(time_windows, "WINDOW_REQUESTS", 2)
    monkeypatch.setattr(time_windows, "MIN_NEW_REQUESTS", 0)
    requests = [
        {"tenant": f"t{offset}-{end}", "start": offset, "end": offset + end, "cpu": 1}
        for offset in (0, 10)
        for end in (2, 3)
    ]
    vm_types = [{"type": "small", "price": 2, "cpu": 1}, {"type": "large", "price": 3, "cpu": 2}]
    instance = build_from_dicts({"requests": requests, "vm_types": vm_types, "resources": ["cpu"]}).instance
    assert instance.compute_lower_bound() == pytest.approx(16)  # It replaces the large VM after two hours.
    assert compute_window_bound(instance) == pytest.approx(18)
