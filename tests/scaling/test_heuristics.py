import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type, generate_scenario, get_rows

import slaplan
from slaplan.scaling import Controller, Scaling, Seasonal, generate, rhc_with

BOOT = {"boot_seconds": 120}


@pytest.mark.parametrize(
    ("method", "lookahead_seconds"),
    [("rhc", 0), ("rhc:forecast=last", 0), ("sla-only", 0), ("threshold", 0), ("rhc:forecast=perfect", 300)],
)
def test_controller_does_not_use_load_beyond_its_forecast(method, lookahead_seconds):
    rates = np.random.default_rng(0).uniform(60, 190, 70)
    fork = 50 * 60
    other = np.where(60 * np.arange(70) < fork, rates, 480)
    price_change = pd.DataFrame({"time": [fork + 1], "type": "a", "price": 1.0})
    common = {"transition": BOOT, "horizon_seconds": 300, "season_seconds": 1200}
    plans = [
        get_rows(slaplan.solve(problem, method))
        for problem in (build_single_type(rates, **common), build_single_type(other, **common, prices=price_change))
    ]
    early, other_early = ([row for row in plan if row[0] + lookahead_seconds <= fork] for plan in plans)
    assert early and early == other_early
    assert plans[0] != plans[1]


def test_forecaster_receives_only_completed_intervals_and_history():
    calls = []

    def record_call(past, leads):
        calls.append(past.tolist())
        return np.full(leads, past[-1])

    assert slaplan.solve(build_single_type([10, 20, 30, 40], **{"from": 120}), rhc_with(record_call)).valid
    assert calls == [[10, 20], [10, 20, 30]]


@pytest.mark.parametrize("seed", range(4))
def test_window_solvers_agree(seed):
    problem = Scaling(**generate_scenario(seed, steps=7, horizon_seconds=30))
    costs = [slaplan.solve(problem, "rhc", forecast="perfect", window=name).cost for name in ("dp", "tree", "exact")]
    assert costs == pytest.approx([costs[0]] * 3)


@pytest.mark.parametrize("seed", range(6))
def test_window_over_the_whole_workload_gives_the_optimum(seed):
    problem = Scaling(**generate_scenario(seed, steps=10, horizon_seconds=100))
    assert slaplan.solve(problem, "rhc:forecast=perfect").cost == pytest.approx(slaplan.solve(problem, "dp").cost)


def test_terminal_value_enables_change_that_pays_off_after_window():
    problem = build_single_type([250] * 30, transition={"boot_seconds": 300}, horizon_seconds=240)
    assert get_rows(slaplan.solve(problem, "rhc:forecast=perfect,tail_seconds=0")) == []
    assert (
        get_rows(slaplan.solve(problem, "rhc:forecast=perfect")) == get_rows(slaplan.solve(problem, "dp")) == [[0, 3]]
    )


def test_long_tail_prevents_scale_down_for_short_load_drop():
    problem = build_single_type([190] * 10 + [90] * 4 + [190] * 10, transition=BOOT, horizon_seconds=120)
    assert get_rows(slaplan.solve(problem, "rhc:forecast=perfect,tail_seconds=1200")) == [[0, 2]]


def test_forecast_noise_is_deterministic_for_a_seed():
    problem = generate(size=60)
    costs = [slaplan.solve(problem, "rhc:forecast=perfect,noise=0.2", seed=seed).cost for seed in (1, 1, 2)]
    assert costs[0] == costs[1] != costs[2]


def test_sla_only_ignores_prices():
    problem = build_single_type([150] * 6, penalty_per_violation=1e-6)
    assert get_rows(slaplan.solve(problem, "rhc:forecast=perfect")) == []
    assert get_rows(slaplan.solve(problem, "sla-only:forecast=perfect")) == [[0, 2]]


def test_threshold_grows_at_once_and_shrinks_after_the_stabilisation_window():
    problem = build_single_type([50, 200, 205, 50, 50, 50, 50, 50, 50])
    assert get_rows(slaplan.solve(problem, "threshold:target=0.5,stabilisation_seconds=120")) == [[120, 4], [300, 1]]


def test_seasonal_predicts_repeated_spike_and_accepts_short_history():
    load = np.tile(np.where(np.arange(40) == 2, 300.0, 100.0), 12)
    forecast, _ = Seasonal(40)(load, 5)
    assert forecast.argmax() == 2 and forecast[2] > 220 and forecast[0] == pytest.approx(100, rel=0.05)
    assert Seasonal(40)(load[:1], 3)[0] == pytest.approx([100] * 3)
    assert Seasonal(40)(np.zeros(50), 3)[0] == pytest.approx([0] * 3)


def test_seasonal_estimates_mean_absolute_error():
    load = 1000 * np.random.default_rng(0).lognormal(0, 0.05, 3000)
    _, error = Seasonal(100)(load, 2)
    assert error == pytest.approx([40, 40], rel=0.3)  # the mean of |N(0, 50)|


def test_rhc_beats_the_threshold_rule_on_daily_traffic():
    problem = generate(size=400, seed=3)
    best_rule = min(slaplan.solve(problem, "threshold", target=target).cost for target in (0.6, 0.7, 0.8, 0.9))
    assert slaplan.solve(problem, "rhc").cost < best_rule


def test_large_pool_is_controlled_on_a_shortlist():
    result = slaplan.solve(generate(size=12, types=8, count=30), "rhc")
    assert result.valid and "chooses among" in result.notes[0] and result.metrics["changes"]


def test_controller_returns_change_and_reason():
    controller = Controller(build_single_type([50, 50], transition=BOOT))
    now = controller.decide({"a": 1}, [90, 90, 290])
    assert (now.change, now.configuration, now.wait_seconds) == ({"a": 2}, {"a": 3}, 120)
    assert now.reason.startswith("Now add 2 a.") and "290" in now.reason and now.saving > 0
    later = controller.decide({"a": 1}, [90, 90, 90, 290])
    assert (later.change, later.planned, later.wait_seconds) == ({}, [(60, {"a": 3})], 60)
    assert controller.decide({"a": 1}, 95).reason.startswith("Hold: no change")
    assert controller.decide({"a": 1}, 95, error=20).change == {"a": 1}
    assert controller.decide({"a": 1}, 290, prices={"a": 1e6}).change == {}


@pytest.mark.parametrize(
    ("current", "forecast", "message"),
    [
        ({"b": 1}, [1], "no type 'b'"),
        ({"a": 9}, [1], "at most"),
        ({"a": 1}, [np.nan], "missing"),
        ({"a": 1}, [], "rates"),
    ],
)
def test_controller_rejects_invalid_input(current, forecast, message):
    with pytest.raises(slaplan.InputError, match=message):
        Controller(build_single_type([50, 50])).decide(current, forecast)


def test_keyboard_interrupt_keeps_partial_plan(monkeypatch):
    def raise_interrupt(self, past, leads):
        if len(past) == 3:
            raise KeyboardInterrupt
        return np.full(leads, past[-1])

    monkeypatch.setattr(Seasonal, "__call__", raise_interrupt)
    result = slaplan.solve(build_single_type([200, 200, 400, 400, 400]), "rhc")
    assert result.interrupted and get_rows(result) == [[60, 2]]
