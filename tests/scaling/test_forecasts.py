import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan
from slaplan.scaling import Controller, Seasonal, rhc_with


def generate_sine(season, length):
    return 100 + 50 * np.sin(2 * np.pi * np.arange(length) / season)


def build_series(values, frequency="5min"):
    return pd.Series(values, pd.date_range("2027-01-04", periods=len(values), freq=frequency, tz="UTC"))


def build_pool(initial):
    return pd.DataFrame({"type": ["a"], "price": 1, "count": 12, "initial": initial, "throughput": 100})


@pytest.mark.parametrize(
    ("season", "history_length", "lead_count"),
    [(288, 14 * 288, 288), (1440, 14 * 1440, 1440), (288, 2 * 288, 288), (24, 72, 168), (205.7, 2000, 500)],
)
def test_long_forecast_repeats_season(season, history_length, lead_count):
    load = generate_sine(season, history_length + lead_count)
    forecast, error = Seasonal(season)(load[:history_length], lead_count)
    assert forecast == pytest.approx(load[history_length:], abs=2)
    assert error.max() < 5


@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("history_length", [150, 288, 500, 4000])
@pytest.mark.parametrize("shape", ["sine", "square", "decline"])
def test_error_estimate_has_magnitude_of_true_error(shape, history_length, corrected):
    time = np.arange(history_length + 288)
    signals = {
        "sine": generate_sine(288, len(time)),
        "square": np.where(abs(time % 288 - 150) < 50, 200.0, 20.0),
        "decline": 1000 * np.exp(-time / 2000),
    }
    load = signals[shape] * np.random.default_rng(0).lognormal(0, 0.02, len(time))
    forecast, error = Seasonal(288, corrected)(load[:history_length], 288)
    true_error = np.abs(forecast - load[history_length:])[200:].mean()
    assert error[200:].mean() > true_error / 4
    assert error.max() < 2 * load.max()


def test_level_shift_overrides_seasonal_profile():
    load = np.append(generate_sine(48, 480), [400.0] * 3)
    forecaster = Seasonal(48)
    forecaster(load[:480], 24)
    forecast, _ = forecaster(load, 24)
    assert forecast[0] > 200


@pytest.mark.parametrize("gap", [slice(0, 30), slice(400, 401), slice(300, 380), slice(-1, None), slice(-200, None)])
def test_nan_is_a_gap(gap):
    load = generate_sine(96, 1010)
    history = load[:960].copy()
    history[gap] = np.nan
    forecast, error = Seasonal(96)(history, 50)
    assert forecast == pytest.approx(load[960:], abs=2)
    assert np.isfinite(error).all()


def test_rows_missing_from_series_are_gaps():
    history = build_series(generate_sine(96, 960))
    history.iloc[900:930] = np.nan
    expected, _ = Seasonal(96)(history.to_numpy(), 50)
    assert Seasonal(96)(history.dropna()[::-1], 50)[0] == pytest.approx(expected)


def test_single_observation_after_long_gap_is_forecast():
    forecast, error = Seasonal(10)([5, 5, 5, 5] + [np.nan] * 200_000 + [7], 1)
    assert forecast == pytest.approx([7]) and np.isfinite(error).all()


@pytest.mark.parametrize("history", [[], [np.nan] * 200, [500], [500, 500, 500]])
def test_short_history_has_unknown_error_and_controller_holds(history):
    forecast, error = Seasonal(season=144)(history, 12)
    assert np.isfinite(forecast).all() and error.tolist() == [np.inf] * 12
    decision = Controller(build_single_type([1, 1], vm_types=build_pool(8))).decide({"a": 8}, forecast, error)
    assert decision.change == {} and decision.reason.startswith("Hold")


@pytest.mark.parametrize(
    ("season", "history", "lead_count", "message"),
    [
        (0, [1], 1, "season"),
        (4, [1], 0, "leads"),
        (4, [1, -1], 1, r"past\[1\] is -1"),
        (4, [np.inf] + [1] * 200, 1, r"past\[0\] is inf"),
        (4, [[1, 2]], 1, "one-dimensional"),
    ],
)
def test_invalid_forecaster_input_is_rejected(season, history, lead_count, message):
    with pytest.raises(slaplan.InputError, match=message):
        Seasonal(season)(history, lead_count)


def test_irregular_history_is_rejected_and_resampling_resolves_it():
    history = pd.Series(5.0, pd.to_datetime([0, 300, 600, 750, 1200, 1500], unit="s"))
    with pytest.raises(slaplan.InputError, match="resample"):
        Seasonal(288)(history, 2)
    assert Seasonal(288)(history.resample("5min").mean(), 2)[0] == pytest.approx([5, 5])


@pytest.mark.parametrize("method", ["rhc", "rhc:forecast=last", "sla-only", rhc_with(Seasonal(288))])
@pytest.mark.parametrize("step_seconds", [300, 60])
def test_cold_start_removes_no_vm(method, step_seconds):
    problem = build_single_type(
        [500, 540, 580], 300, vm_types=build_pool(8), transition={"boot_seconds": 120}, step_seconds=step_seconds
    )
    assert slaplan.solve(problem, method).cost == pytest.approx(2.0)


def test_cold_start_adds_vms_for_overload_and_scales_down_later():
    assert slaplan.solve(
        build_single_type([450] * 8, vm_types=build_pool(1)), "rhc"
    ).plan.changes.to_numpy().tolist() == [[60, 5]]
    assert slaplan.solve(
        build_single_type([450] * 8, vm_types=build_pool(8)), "rhc"
    ).plan.changes.to_numpy().tolist() == [[240, 5]]
    assert Controller(build_single_type([1, 1], vm_types=build_pool(1))).decide({"a": 1}, 450, np.inf).change == {
        "a": 4
    }


@pytest.mark.parametrize(
    "convert",
    [
        lambda series: series,
        lambda series: series[::-1],
        lambda series: series.tz_localize(None).to_period("5min"),
        lambda series: series.set_axis(series.index - series.index[0]),
        lambda series: series.resample("20s").ffill(),
    ],
)
def test_series_is_resampled_to_steps(convert):
    controller = Controller(build_single_type([1, 1], transition={"boot_seconds": 120}))
    rates = [90, 290, 290]
    errors = [1, 20, 20]
    expected = controller.decide({"a": 1}, np.repeat(rates, 5), np.repeat(errors, 5))
    decision = controller.decide({"a": 1}, convert(build_series(rates)), convert(build_series(errors)).sort_index())
    assert decision.planned == expected.planned == [(180, {"a": 3})]
    assert decision.saving == pytest.approx(expected.saving)


@pytest.mark.parametrize("index", [[0, 300], ["2027-01-04 00:00", "2027-01-04 00:05"]])
def test_ambiguous_index_requires_interval_seconds(index):
    controller = Controller(build_single_type([1, 1]))
    forecast = pd.Series([90, 290], index)
    with pytest.raises(slaplan.InputError, match="Pass interval_seconds"):
        controller.decide({"a": 1}, forecast)
    assert controller.decide({"a": 1}, forecast, interval_seconds=300).planned == [(300, {"a": 3})]
    assert controller.decide({"a": 1}, forecast.reset_index(drop=True)).planned == [(60, {"a": 3})]


def test_contradictory_timestamps_are_rejected():
    controller = Controller(build_single_type([1, 1]))
    forecast = build_series([90, 290])
    with pytest.raises(slaplan.InputError, match="300 s apart"):
        controller.decide({"a": 1}, forecast, interval_seconds=60)
    with pytest.raises(slaplan.InputError, match="same index"):
        controller.decide({"a": 1}, forecast, build_series([1, 2], "1min"))
    with pytest.raises(slaplan.InputError, match="duplicate"):
        controller.decide({"a": 1}, pd.concat([forecast, forecast]))
