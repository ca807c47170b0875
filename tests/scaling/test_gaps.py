import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan
from slaplan.problems.scaling.readers import load_series

HOURS = pd.date_range("2027-01-01", periods=24, freq="h")
DAY = pd.DataFrame({"time": HOURS, "rate": [100] * 4 + [900] * 20})
POOL = pd.DataFrame({"type": ["node"], "price": 1, "count": 20, "throughput": 100})


def build_problem(workload, **settings):
    return build_single_type([], workload=workload, vm_types=POOL, **settings)


def compute_cost(workload, **settings):
    return slaplan.solve(build_problem(workload, **settings), "dp").cost


def get_fault(workload, **settings):
    with pytest.raises(slaplan.InputError) as caught:
        build_problem(workload, **settings)
    return caught.value.details[0]


@pytest.mark.parametrize(
    ("rows", "settings", "expected_costs"),
    [
        ([*range(12), 23], {}, {"hold": 184, "interpolate": 184, "zero": 85 + 11}),
        ([0, 1, 2, 3, 22, 23], {}, {"hold": 40, "zero": 40}),
        ([0, 1, 4, 9, 11, 12, 23], {}, {"hold": 184}),
        ([*range(10), *range(11, 24)], {}, {"hold": 184, "zero": 176}),
        (range(24), {"until": HOURS[0] + pd.Timedelta(days=2)}, {"hold": 184 + 216, "zero": 184 + 24}),
        (range(4, 24), {"from": HOURS[0]}, {"hold": 216, "zero": 184}),
        ([0, 1, 2, *range(8, 24)], {"from": HOURS[5]}, {"hold": 3 + 144}),
    ],
)
def test_missing_rows_are_refused_until_gaps_is_set(rows, settings, expected_costs):
    workload = DAY.iloc[list(rows)]
    assert get_fault(workload, **settings).key == "gaps"
    assert {gaps: compute_cost(workload, gaps=gaps, **settings) for gaps in expected_costs} == pytest.approx(
        expected_costs
    )


@pytest.mark.parametrize("row", [0, 10, 23])
def test_empty_cell_is_a_gap(row):
    workload = DAY.assign(rate=DAY["rate"].mask(DAY.index == row))
    assert get_fault(workload).key == "gaps"
    assert compute_cost(workload, gaps="hold") == pytest.approx(184)


def test_omitted_idle_periods_cost_the_minimum_cluster():
    times = [*HOURS[9:17], *(HOURS[9:17] + pd.Timedelta(days=1))]
    assert compute_cost(pd.DataFrame({"time": times, "count": 1_800_000}), gaps="zero") == pytest.approx(96)


def test_short_gaps_are_filled_and_outage_is_refused():
    workload = pd.DataFrame({"time": 300 * np.arange(2016), "count": 30_000})
    problem = build_problem(workload.drop([5, 700, 701]))
    assert problem.operations == pytest.approx(2016 * 30_000)
    assert "3 missing samples" in problem.notes[0]
    assert get_fault(workload.drop(range(700, 712))).row == 712
    assert get_fault(workload.drop(range(5, 2000, 20))).key == "gaps"


def test_outage_among_unevenly_spaced_rows_is_a_gap():
    times = np.cumsum(np.random.default_rng(0).uniform(30, 90, 40))
    assert "unevenly" in build_problem(pd.DataFrame({"time": times, "rate": 1})).notes[0]
    times[20:] += 3000
    assert get_fault(pd.DataFrame({"time": times, "rate": 1})).key == "gaps"


def test_history_starts_after_its_last_long_gap():
    workload = DAY.drop(range(2, 8))
    assert build_problem(workload, **{"from": HOURS[12]}).history.edges[0] == -4 * 3600
    assert build_problem(workload, gaps="hold", **{"from": HOURS[12]}).history.edges[0] == -12 * 3600


def test_sampling_interval_is_estimated_per_file():
    coarse = pd.DataFrame({"time": 300 * np.arange(4), "count": 600})
    fine = pd.DataFrame({"time": 1200 + 60 * np.arange(30), "count": 120})
    problem = build_problem([coarse, fine])
    assert set(problem.timeline.load) == {2}
    assert problem.timeline.end == 3000


@pytest.mark.parametrize("gaps", [None, "hold", "interpolate", "zero"])
@pytest.mark.parametrize(("date", "key"), [("1970-01-01", "from"), ("2072-01-01", "until"), ("2027-02-01", "until")])
def test_stray_date_is_refused_under_any_gaps(gaps, date, key):
    workload = pd.concat([DAY, pd.DataFrame({"time": [pd.Timestamp(date)], "rate": 5})], ignore_index=True)
    fault = get_fault(workload, gaps=gaps)
    assert (fault.row, fault.key) == (24, key)
    problem = build_problem(workload, gaps=gaps, **{"from": HOURS[0], "until": HOURS[0] + pd.Timedelta(days=1)})
    assert problem.workload["rate"].tolist() == DAY["rate"].tolist()
    assert problem.history is None


def test_repeated_local_hour_needs_a_time_zone():
    times = pd.Timestamp("2026-10-25") + pd.to_timedelta([0, 1, 2, 2, 3, 4], unit="h")
    workload = pd.DataFrame({"time": times, "rate": [300, 300, 400, 400, 300, 300]})
    assert get_fault(workload).key == "time_zone"
    assert compute_cost(workload, time_zone="Europe/Berlin") == pytest.approx(20)
    assert compute_cost(workload, time_zone="Europe/Berlin", **{"from": times[4]}) == pytest.approx(6)
    assert compute_cost(pd.concat([DAY, DAY[2:3]])) == pytest.approx(184)


def test_skipped_local_hour_needs_a_time_zone():
    times = pd.date_range("2027-03-07", periods=400, freq="h", tz="America/New_York").tz_localize(None)
    workload = pd.DataFrame({"time": times, "rate": 100})
    assert "time_zone" in get_fault(workload).remedy
    assert build_problem(workload, time_zone="America/New_York").timeline.end == 400 * 3600


@pytest.mark.parametrize("name", ["load.csv", "load.csv.gz", "load.parquet", "load.json"])
def test_too_many_samples_are_refused_before_they_are_parsed(tmp_path, monkeypatch, name):
    monkeypatch.setattr(load_series, "MAX_SAMPLES", 50)
    path = tmp_path / name
    invalid = pd.DataFrame({"time": ["never"] * 100, "rate": -1})
    if name.endswith(".json"):
        invalid.to_json(path, orient="values")
    elif name.endswith(".parquet"):
        invalid.to_parquet(path)
    else:
        invalid.to_csv(path)
    assert "over the limit of 50" in get_fault(path).message
