"""Workloads whose rows could be misread: sparse counts, repeated times, totals and counters."""

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan

SUM = {"workload": {"combine": "sum"}}
POOL = pd.DataFrame({"type": ["a"], "price": 60, "count": 5, "throughput": 100})


def build_table(column, values, times=None, **labels):
    return pd.DataFrame({"time": 60 * np.arange(len(values)) if times is None else times, column: values} | labels)


def load_rates(workload, **settings):
    return build_single_type([], workload=workload, **settings).workload["rate"].tolist()


def assert_refused(message, workload, **settings):
    with pytest.raises(slaplan.InputError, match=message):
        load_rates(workload, **settings)


@pytest.mark.parametrize(
    "minutes",
    [
        np.sort(np.random.default_rng(0).choice(1440, 150, replace=False)),
        [0, 1, 2, 3, *range(4, 100, 2)],
        np.cumsum([2, 3, 7, 5, 11, 4, 9, 6, 13]),
    ],
)
def test_sparse_counts_cover_one_period_each(minutes):
    workload = build_table("count", 6000, 60 * np.array(minutes))
    assert_refused('gaps = "zero"', workload)
    assert set(load_rates(workload, gaps="zero")) == {0, 100}


def test_sum_of_sparse_counts_covers_one_period_each():
    minutes = np.random.default_rng(0).choice(1440, 100, replace=False)
    workload = build_table("count", 6000, 60 * minutes, pod=["a", "b"] * 50)
    assert_refused("gaps", workload, series=SUM)
    assert set(load_rates(workload, series=SUM, gaps="zero")) == {0, 100}


def test_repeated_times_in_table_of_counts_are_refused():
    events = build_table("count", 1, np.repeat(np.arange(4), 5))
    assert_refused("several counts", events)
    assert load_rates(events.groupby("time", as_index=False).sum()) == [5] * 4


@pytest.mark.parametrize("second_rate", [100, 200])
def test_files_of_same_period_are_summed(second_rate):
    tables = [build_table("rate", [100] * 4), build_table("rate", [second_rate] * 4)]
    assert load_rates(tables, series=SUM) == [100 + second_rate] * 4
    assert_refused("overlap at their ends", [*tables, build_table("rate", 1, [180, 240, 300])], series=SUM)


@pytest.mark.parametrize("gaps", [None, "hold", "interpolate", "zero"])
def test_counts_of_two_resolutions_need_separate_files(gaps):
    hourly = build_table("count", 36_000, 3600 * np.arange(24))
    fine = build_table("count", 3000, 86_400 + 300 * np.arange(120))
    assert_refused("Split the file", pd.concat([hourly, fine], ignore_index=True), gaps=gaps)
    assert set(load_rates([hourly, fine], gaps=gaps)) == {10}


@pytest.mark.parametrize(
    ("names", "shape"), [(["web", "api", "Total requests"], [1, 1]), (["a", "b", ""], [1, 1]), ("abc", [3, 1, 4, 2, 5])]
)
def test_total_series_is_not_summed(names, shape):
    tables = [build_table("rate", factor * np.array(shape), pod=name) for factor, name in enumerate(names, 1)]
    assert_refused("total of the others", pd.concat(tables, ignore_index=True), series=SUM)


@pytest.mark.parametrize(("header", "names"), [("metric", ["requests", "latency_ms"]), ("kind", ["avg", "max"])])
def test_different_measurements_are_not_summed(header, names):
    workload = build_table("rate", [1, 2, 1, 2], [0, 0, 60, 60], **{header: names * 2})
    assert_refused("cannot be summed", workload, series=SUM)
    assert load_rates(workload.assign(**{header: ["web", "api"] * 2}), series=SUM) == [3, 3]


def test_combine_with_single_series_is_refused():
    assert_refused("nothing to sum", build_table("rate", [1, 2], api=[5, 6]), series=SUM)


@pytest.mark.parametrize(("column", "length"), [("rate", 200), ("count", 20)])
def test_cumulative_column_is_refused(column, length):
    readings = np.random.default_rng(0).integers(5000, 7000, length).cumsum()
    assert_refused("is a counter", build_table(column, readings))


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("rate", np.arange(0, 2000, 10)),
        ("count", np.rint(1e6 * 1.01 ** np.arange(36))),
        ("count", [*range(100, 3100, 100), 3000, 3000, 0, 0]),
    ],
)
def test_growing_load_is_not_a_counter(column, values):
    assert len(load_rates(build_table(column, values))) == len(values)


def test_rate_per_minute_is_refused():
    assert_refused("Divide the load by 60", build_table("rate", [1, 2], unit="req/min"))
    assert load_rates(build_table("rate", [1, 2], unit="req/s")) == [1, 2]


@pytest.mark.parametrize("header", ["boot_seconds", "startup_seconds", "min_count", "setup_fee"])
def test_significant_vm_type_column_is_refused(header):
    with pytest.raises(slaplan.InputError, match="can change the cost"):
        build_single_type([1, 2], vm_types=POOL.assign(**{header: 2}))
    assert (
        build_single_type([1, 2], vm_types=POOL.assign(**{header: 2}), ignore_columns=[f"vm_types.{header}"]).steps == 2
    )


def test_end_of_price_is_refused():
    with pytest.raises(slaplan.InputError, match="until the type's next row"):
        build_single_type([1, 2], prices=pd.DataFrame({"time": [0], "type": "a", "price": 1, "end": 60}))
