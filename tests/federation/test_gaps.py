"""Missing samples, stray timestamps, time units and repeated series in the usage of VMs."""

import numpy as np
import pandas as pd
import pytest
from federation.instances import build_federation, write_bitbrains_file

import slaplan
from slaplan.federation import read_trace

DAY = np.arange(0, 86401, 300)


def build_usage(times, cpu_ghz=2.0, vm="p", **columns):
    return pd.DataFrame({"vm": vm, "time": times, "cpu_ghz": cpu_ghz, "ram_gb": 1.0, **columns})


def build_problem(*parts, **settings):
    usage = pd.concat(parts, ignore_index=True)
    vms = dict.fromkeys(usage["vm"], ("a", "gold", "", 1, 1))
    return build_federation(["a/x/a1"], vms, usage=usage, **({"tick_seconds": 300} | settings))


@pytest.mark.parametrize(
    "times", [DAY[::24], DAY[::6], np.delete(DAY, range(10, 28)), np.delete(DAY, range(100, 280))], ids=len
)
def test_a_gap_is_refused_until_its_meaning_is_set(times):
    parts = build_usage(times), build_usage(DAY, vm="q")
    with pytest.raises(slaplan.InputError, match=r"'p' has a gap .* gaps = \"hold\""):
        build_problem(*parts)
    held = build_problem(*parts, gaps="hold")
    assert held.usage.live.all()
    assert (held.usage.use[:, 0] == 2000).all()


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [("hold", [1, 1, 1, 1, 1, 5]), ("interpolate", [1, 1, 2, 3, 4, 5]), ("zero", [1, 1, 0, 0, 0, 5])],
)
def test_each_meaning_of_a_gap_applies_before_samples_are_averaged(gaps, expected):
    usage = build_usage([0, 300, 1500], [1, 1, 5])
    with pytest.raises(slaplan.InputError, match="gap of 20 minutes"):
        build_problem(usage)
    problem = build_problem(usage, gaps=gaps)
    assert (problem.usage.use[0, 0] / 1000).tolist() == expected
    assert problem.replace(tick_seconds=1800).usage.use[0, 0].tolist() == [round(1000 * np.mean(expected))]
    assert problem.replace(tick_seconds=150).usage.use[0, 0, ::2].tolist() == problem.usage.use[0, 0].tolist()


def test_max_gap_seconds_makes_a_vm_leave():
    parts = build_usage(np.delete(DAY, range(10, 40))), build_usage(DAY, vm="q")
    assert build_problem(*parts, max_gap_seconds=3600).usage.live.sum(axis=1).tolist() == [259, 289]
    with pytest.raises(slaplan.InputError, match="gap"):  # no VM has a sample, so none is known to have left
        build_problem(parts[0], max_gap_seconds=3600)


@pytest.mark.parametrize("times", [DAY[::12], np.delete(DAY, [7, 100, 200]), DAY + DAY % 7, np.delete(DAY, [8, 9])])
def test_hourly_samples_jitter_and_a_few_missed_samples_need_no_setting(times):
    assert build_problem(build_usage(times)).usage.live.all()


@pytest.mark.parametrize("gaps", [None, "hold"])
@pytest.mark.parametrize(("stray", "direction"), [("2026-01-05", "before"), ("2027-02-05", "after")])
def test_a_stray_date_is_refused_with_its_row(gaps, stray, direction):
    times = pd.date_range("2027-01-05", periods=12, freq="5min")
    with pytest.raises(slaplan.InputError, match=rf"row 12: 'q' has a stray timestamp, .* {direction}"):
        build_problem(build_usage(times), build_usage([pd.Timestamp(stray)], vm="q"), gaps=gaps)


def test_a_long_gap_in_a_trace_is_refused(tmp_path):
    write_bitbrains_file(tmp_path / "1.csv", [(300 * tick, 100) for tick in (0, 1, 2, 30, 31, 32)])
    with pytest.raises(slaplan.InputError, match=r"gap of 2\.3333 hours"):
        read_trace(tmp_path, "bitbrains")
    assert read_trace(tmp_path, "bitbrains", gaps="zero").use[0, 0].sum() == 600


def test_a_trace_keeps_the_tick_length_that_it_was_read_with(tmp_path):
    write_bitbrains_file(tmp_path / "p.csv", [(0, 100), (300, 100)])
    usage = read_trace(tmp_path, "bitbrains", prefix="")
    with pytest.raises(slaplan.InputError, match="Set tick_seconds = 300"):
        build_federation(["a/x/a1"], {"p": ("a", "gold", "", 1, 1)}, usage=usage, tick_seconds=600)


def test_a_column_that_distinguishes_series_is_refused():
    parts = build_usage(DAY[:8], 1, Series="app"), build_usage(DAY[:8] + 150, 9, Series="db")
    with pytest.raises(slaplan.InputError, match="'Series' distinguishes"):
        build_problem(*parts)
    assert build_problem(*parts, ignore_columns=["usage.Series"]).usage.use[0, 0, 0] == 5000
    assert build_problem(parts[0], parts[1].assign(vm="q")).usage.use[:, 0, 0].tolist() == [1000, 9000]


def test_two_values_for_one_time_are_refused_unless_they_differ_by_rounding():
    with pytest.raises(slaplan.InputError, match="row 2: an earlier row has another sample"):
        build_problem(build_usage([0, 300, 300], [1, 1, 9]))
    assert build_problem(build_usage([0, 300, 300], [1, 2.0001, 2.0002])).usage.use[0, 0].tolist() == [1000, 2000]


def test_a_repeated_local_hour_needs_a_time_zone():
    usage = build_usage([f"2027-10-31 {hour:02}:00" for hour in (0, 1, 2, 2, 3)])
    with pytest.raises(slaplan.InputError, match="time_zone"):
        build_problem(usage, tick_seconds=3600)
    assert build_problem(usage, tick_seconds=3600, time_zone="Europe/Berlin").ticks == 5


@pytest.mark.parametrize(
    ("times", "wrong_unit", "right_unit"),
    [
        (np.arange(13) * 5, None, "minutes"),
        (np.arange(13) * 5, "seconds", "minutes"),
        (1.8e12 + DAY[:13] * 1000, "seconds", "milliseconds"),
        (1.8e9 + DAY[:13], "minutes", "seconds"),
        (46400 + DAY[:13] / 86400, "seconds", "days"),
    ],
)
def test_times_in_another_unit_are_refused(times, wrong_unit, right_unit):
    with pytest.raises(slaplan.InputError, match="time_unit"):
        build_problem(build_usage(times), **({"time_unit": wrong_unit} if wrong_unit else {}))
    assert build_problem(build_usage(times), time_unit=right_unit).ticks == 13


def test_ticks_far_shorter_than_the_sampling_interval_are_refused():
    with pytest.raises(slaplan.InputError, match="Set tick_seconds = 300"):
        slaplan.load("federation", {"tick_seconds": 0.003})


HOURS = pd.date_range("2027-01-05", periods=48, freq="5min")
YEAR = pd.Timedelta(days=365)


@pytest.mark.parametrize("gaps", [None, "hold"])
@pytest.mark.parametrize("stray_count", [2, 5, 20])
def test_several_stray_dates_are_rejected_with_the_first_row(gaps, stray_count):
    times = HOURS[:-stray_count].append(HOURS[-stray_count:] + YEAR)
    with pytest.raises(slaplan.InputError, match=f"row {48 - stray_count}: 'p' has a stray timestamp"):
        build_problem(build_usage(times), gaps=gaps)


@pytest.mark.parametrize("gaps", [None, "hold"])
def test_vm_with_wrong_year_is_rejected(gaps):
    with pytest.raises(slaplan.InputError, match="row 48: 'q' has a stray timestamp"):
        build_problem(build_usage(HOURS), build_usage(HOURS + YEAR, vm="q"), gaps=gaps)


def test_vms_with_disjoint_lifetimes_are_accepted():
    problem = build_problem(build_usage(HOURS), build_usage(HOURS + pd.Timedelta(days=1), vm="q"))
    assert problem.usage.live.sum(axis=1).tolist() == [48, 48]
    parts = build_usage(HOURS), build_usage(HOURS + pd.Timedelta(days=5), vm="q")
    with pytest.raises(slaplan.InputError, match="set gaps"):
        build_problem(*parts)
    assert build_problem(*parts, gaps="zero").usage.live.sum() == 96


def test_skipped_daylight_saving_hour_requires_time_zone():
    times = pd.date_range("2027-03-24", periods=2016, freq="5min", tz="Europe/Berlin").tz_localize(None)
    with pytest.raises(slaplan.InputError, match=r"row 1176: .* time_zone"):
        build_problem(build_usage(times))
    assert build_problem(build_usage(times), time_zone="Europe/Berlin").ticks == 2016
    assert build_problem(build_usage(times), gaps="hold").ticks == 2028
    complete = pd.date_range("2027-03-24", periods=2028, freq="5min")
    assert build_problem(build_usage(times), build_usage(complete, vm="q")).ticks == 2028


@pytest.mark.parametrize(("gaps", "expected"), [("hold", [1, 1]), ("interpolate", [2, 3]), ("zero", [0, 0])])
@pytest.mark.parametrize("empty_columns", [["cpu_ghz"], ["cpu_ghz", "ram_gb"]])
def test_empty_cell_is_a_missing_sample(gaps, expected, empty_columns):
    usage = build_usage(DAY[:6], [1.0, 1, 9, 9, 4, 4], ram_gb=[1.0, 1, 7, 7, 1, 1])
    usage.loc[2:3, empty_columns] = np.nan
    with pytest.raises(slaplan.InputError, match='gaps = "hold"'):
        build_problem(usage)
    cpu, ram = build_problem(usage, gaps=gaps).usage.use[0] / 1000
    assert cpu.tolist() == [1, 1, *expected, 4, 4]
    assert (ram[2] == 7) == ("ram_gb" not in empty_columns)


def test_vm_without_any_value_is_rejected():
    with pytest.raises(slaplan.InputError, match="cpu_ghz is empty in every row of 'q'"):
        build_problem(build_usage(DAY[:6]), build_usage(DAY[:6], np.nan, vm="q"), gaps="hold")


def test_host_column_of_migrated_vm_is_not_a_series_label():
    assert build_problem(build_usage(DAY[:8], host=["h1"] * 4 + ["h2"] * 4)).ticks == 8
    with pytest.raises(slaplan.InputError, match="'host' distinguishes"):
        build_problem(build_usage(DAY[:8], 1, host="h1"), build_usage(DAY[:8] + 150, 9, host="h2"))


def test_counter_is_reported_in_a_note():
    assert "counter" in " ".join(build_problem(build_usage(DAY[:48], 0.2 * np.arange(1, 49))).notes)
    assert "counter" not in " ".join(build_problem(build_usage(DAY[:48])).notes)
