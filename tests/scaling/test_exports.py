"""Workloads as Prometheus, CloudWatch and Grafana save them."""

import json

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan

START = 1_799_053_200
RATES = [300, 900, 1200, 500]
TIMESTAMPS = [f"2027-01-04T{hour:02}:00:00+00:00" for hour in range(9, 13)]
COUNTS = [3600.0 * rate for rate in RATES]


@pytest.fixture
def load_rates(tmp_path):
    def load_files(*contents, suffix="json", columns=None, gaps=None, **options):
        paths = [tmp_path / f"load-{index}.{suffix}" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        problem = build_single_type(
            [], workload=paths, series={"workload": options}, gaps=gaps, columns={"workload": columns or {}}
        )
        return problem.workload["rate"].tolist()

    return load_files


def build_series(values, start=START, **labels):
    samples = [[start + 300 * index, str(value)] for index, value in enumerate(values) if value is not None]
    return {"metric": labels, "values": samples}


def build_metric(**fields):
    metric = {"Id": "m1", "Label": "RequestCount", "StatusCode": "Complete"}
    return metric | {"Timestamps": TIMESTAMPS[::-1], "Values": COUNTS[::-1]} | fields


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (600 * np.arange(20), {}),
        (600 * np.arange(40) - 5000 * (np.arange(40) > 20), {"job": "api"}),
        (9_000_000 + 600 * np.arange(5), {}),
        ([600, 1200, 1800, 2400, 0, 600], {"__name__": "requests_total"}),
    ],
)
def test_counter_is_refused_until_values_is_set(load_rates, values, labels):
    response = [build_series(values, **labels)]
    with pytest.raises(slaplan.InputError, match="is a counter"):
        load_rates(response)
    assert set(load_rates(response, values="counter", gaps="hold")) == {2}
    assert load_rates(response, values="rate") == list(values)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([50, 51, 52] * 4, {"__name__": "balancer_request_count_sum"}),
        ([300, 400, 500, 600, 700, 800], {}),
        (range(100, 200), {"__name__": "job:requests:rate5m"}),
        (100 + 50 * np.sin(np.arange(288) / 46), {}),
    ],
)
def test_gauge_is_not_detected_as_counter(load_rates, values, labels):
    assert load_rates([build_series(values, **labels)]) == list(values)


def test_counter_in_a_table_is_refused(load_rates):
    text = "time,Value\n" + "".join(f"{60 * index},{120 * index}\n" for index in range(30))
    with pytest.raises(slaplan.InputError, match="is a counter"):
        load_rates(text, suffix="csv", columns={"rate": "Value"})
    assert load_rates(text, suffix="csv", columns={"rate": "Value"}, values="counter") == [2] * 29


@pytest.mark.parametrize("gaps", [None, "hold"])
def test_absent_pod_adds_nothing(load_rates, gaps):
    pods = [build_series([1] * 6, pod="a"), build_series([10, None, None, None, 10, None], pod="b")]
    assert load_rates(pods, combine="sum", gaps=gaps) == [11, 1, 1, 1, 11, 1]


def test_nan_or_an_outage_in_a_sum_is_a_gap(load_rates):
    for first, second, expected in (
        ([1, 2, 3, 4], [10, "NaN", 30, 40], [11, 12, 33, 44]),
        ([1, None, 3, 4], [10, None, 30, 40], [11, 33, 44]),
    ):
        pods = [build_series(first, pod="a"), build_series(second, pod="b")]
        with pytest.raises(slaplan.InputError, match="gaps"):
            load_rates(pods, combine="sum")
        assert load_rates(pods, combine="sum", gaps="hold") == expected


def test_only_the_last_histogram_bucket_counts(load_rates):
    buckets = [build_series([rate] * 2, le=le, pod=pod) for le, rate in (("0.1", 80), ("+Inf", 100)) for pod in "ab"]
    assert load_rates(buckets, combine="sum") == [200, 200]
    assert load_rates(buckets, select={"pod": "a"}) == [100, 100]
    with pytest.raises(slaplan.InputError, match="histogram bucket"):
        load_rates(buckets[:2], combine="sum")


@pytest.mark.parametrize(
    ("label_sets", "message"),
    [
        ([{"quantile": "0.5"}, {"quantile": "0.99"}], "quantile"),
        ([{"__name__": "requests"}, {"__name__": "errors"}], "cannot be summed"),
        ([{"prometheus_replica": "0"}, {"prometheus_replica": "1"}], "cannot be summed"),
        ([{}, {"pod": "a"}], "total of the others"),
    ],
)
def test_series_that_are_not_additive_are_refused(load_rates, label_sets, message):
    with pytest.raises(slaplan.InputError, match=message):
        load_rates([build_series([1, 2], **labels) for labels in label_sets], combine="sum")


def test_empty_selector_matches_an_absent_label(load_rates):
    response = [build_series([1, 2], job="api"), build_series([5, 6], job="api", canary="true")]
    assert load_rates(response, select={"canary": ""}) == [1, 2]
    with pytest.raises(slaplan.InputError, match="Did you mean 'api'"):
        load_rates(response, select={"job": "apii"})


def test_chunks_may_differ_by_rounding(load_rates):
    first = [build_series([120.1] * 3)]
    assert load_rates(first, [build_series([120.10000000000001] * 3, START + 600)]) == pytest.approx([120.1] * 5)
    with pytest.raises(slaplan.InputError, match="has another load"):
        load_rates(first, [build_series([121] * 3, START + 600)])


@pytest.mark.parametrize(
    "response",
    [
        {"data": {"result": [build_series(RATES)]}, "warnings": ["one store did not answer"]},
        {"data": {"result": [build_series(RATES)]}, "isPartial": True},
        {"MetricDataResults": [build_metric(StatusCode="PartialData")]},
        {"MetricDataResults": [build_metric()], "NextToken": "abc"},
    ],
)
def test_partial_response_is_refused_until_it_is_accepted(load_rates, response):
    with pytest.raises(slaplan.InputError, match="accept_partial"):
        load_rates(response)
    assert load_rates(response, accept_partial=True) == RATES


@pytest.mark.parametrize(
    "response",
    [
        {"MetricDataResults": [build_metric()], "Messages": []},
        {"MetricDataResults": [build_metric(Timestamps=[START + 3600 * hour for hour in (3, 2, 1, 0)])]},
        {
            "MetricDataResults": [
                build_metric(Timestamps=TIMESTAMPS[2:], Values=COUNTS[2:], StatusCode="PartialData"),
                build_metric(Timestamps=TIMESTAMPS[:2], Values=COUNTS[:2]),
            ]
        },
        {
            "Label": "RequestCount",
            "Datapoints": [
                {"Timestamp": TIMESTAMPS[i], "Average": 1, "Sum": COUNTS[i], "Unit": "Count"} for i in (2, 0, 3, 1)
            ],
        },
        {
            "Label": "Queries",
            "Datapoints": [{"Timestamp": TIMESTAMPS[i], "Average": RATES[i], "Unit": "Count/Second"} for i in range(4)],
        },
    ],
)
def test_cloudwatch_json_is_read_as_rates(load_rates, response):
    assert load_rates(response) == RATES


@pytest.mark.parametrize("label", ["Expression1", "CPUUtilization", "RequestCount per second", "RequestCountPerTarget"])
def test_cloudwatch_metric_of_unknown_kind_needs_values(load_rates, label):
    response = {"MetricDataResults": [build_metric(Label=label)]}
    with pytest.raises(slaplan.InputError, match="a rate or a count"):
        load_rates(response)
    assert load_rates(response, values="count") == RATES
    assert load_rates(response, values="rate") == COUNTS


@pytest.mark.parametrize("fields", [{"Values": [1]}, {"Timestamps": None}, {"Timestamps": ["soon"] * 4}])
def test_malformed_cloudwatch_json_is_refused(load_rates, fields):
    with pytest.raises(slaplan.InputError, match="not a complete CloudWatch response"):
        load_rates({"MetricDataResults": [build_metric(**fields)]})


def test_cloudwatch_console_csv_is_read(load_rates):
    text = "Id,m1,m2\nStatusCode,Complete,Complete\nMessages,,\n"
    text += "Full label,web RequestCount,api RequestCount\nLabel,web,api\n"
    text += "".join(f"2027/01/04 {9 + index:02}:00:00,{count},3600\n" for index, count in enumerate(COUNTS))
    with pytest.raises(slaplan.InputError, match="there are 2 series"):
        load_rates(text, suffix="csv")
    assert load_rates(text, suffix="csv", select={"Id": "m1"}) == RATES
    assert load_rates(text.replace("\n", ",\n").replace(",", "; "), suffix="csv", select={"Id": "m1"}) == RATES
    assert load_rates(text, suffix="csv", columns={"count": "web"}) == RATES
    assert load_rates(text, suffix="csv", combine="sum") == [rate + 1 for rate in RATES]
    with pytest.raises(slaplan.InputError, match="accept_partial"):
        load_rates(text.replace("Complete", "PartialData"), suffix="csv", combine="sum")


@pytest.mark.parametrize("offset", [0, 60])
@pytest.mark.parametrize(("header", "names"), [("Series", "ab"), ("shop", "ab"), ("shard", "12")])
def test_label_column_is_selected_or_summed(load_rates, header, names, offset):
    rows = [f"{names[0]},{120 * index},900" for index in range(4)]
    rows += [f"{names[1]},{120 * index + offset},100" for index in range(4)]
    text = "\n".join([f"{header},time,rate", *rows])
    with pytest.raises(slaplan.InputError, match=f"there are 2 series, which differ in '{header}'"):
        load_rates(text, suffix="csv")
    assert load_rates(text, suffix="csv", select={header: names[1]}) == [100] * 4
    assert load_rates(text, suffix="csv", combine="sum") == [1000] * 4


def test_files_whose_samples_alternate_are_several_series(load_rates):
    texts = [
        "time,rate\n" + "".join(f"{120 * index + offset},{offset + 1}\n" for index in range(4)) for offset in (0, 60)
    ]
    with pytest.raises(slaplan.InputError, match="differ in 'file'"):
        load_rates(*texts, suffix="csv")
    assert load_rates(*texts, suffix="csv", combine="sum") == [62] * 4


def test_annotations_and_other_measurements_are_not_labels():
    rng = np.random.default_rng(0)
    times = pd.date_range("2027-01-04", periods=60, freq="D")
    others = {
        "weekday": times.day_name(),
        "errors": rng.integers(0, 2, 60),
        "status": rng.choice(["ok", "slow"], 60),
        "comment": np.where(times.day_of_week == 6, "backup", ""),
        "release": np.repeat(["v1", "v2", "v3"], 20),
        "service": "api",
    }
    assert len(build_single_type([], workload=pd.DataFrame({"time": times, "rate": 5} | others)).workload) == 60


def test_one_growing_series_in_a_sum_is_not_a_counter(load_rates):
    pods = [build_series([5, 4] * 5, pod=pod) for pod in "ab"] + [build_series(range(1, 11), pod="c")]
    assert load_rates(pods, combine="sum")[:2] == [11, 10]


def test_counter_with_one_reading_adds_nothing_to_a_sum(load_rates):
    codes = [build_series([0, 600, 1200], code="200"), build_series([None, None, 1], code="500")]
    assert load_rates(codes, combine="sum", values="counter") == [2, 2]


def test_prometheus_replicas_are_not_summed(load_rates):
    with pytest.raises(slaplan.InputError, match="differ in replica"):
        load_rates([build_series([1, 2], replica=replica) for replica in "01"], combine="sum")


def test_infinite_sample_is_a_gap_and_last_bucket_has_any_case(load_rates):
    assert load_rates([build_series([1, "+Inf", 2], le="inf")], gaps="hold") == [1, 1, 2]


def test_console_csv_with_equal_labels_is_read_by_position(load_rates):
    text = "Id,m1,m2\nStatusCode,Complete,Complete\nLabel,RequestCount,RequestCount\n"
    text += "2027/01/04 09:00:00,3600,7200\n2027/01/04 10:00:00,3600,7200\n"
    assert load_rates(text, suffix="csv", select={"Id": "m2"}) == [2, 2]
    assert load_rates(text, suffix="csv", combine="sum") == [3, 3]


@pytest.mark.parametrize("label", ["RequestCountPerTarget", "HealthyHostCount"])
def test_sum_of_another_count_needs_values(load_rates, label):
    datapoints = [{"Timestamp": timestamp, "Sum": 3600, "Unit": "Count"} for timestamp in TIMESTAMPS]
    with pytest.raises(slaplan.InputError, match="a rate or a count"):
        load_rates({"Label": label, "Datapoints": datapoints})
