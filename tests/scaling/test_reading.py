import json

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan
from slaplan.io.scenario import EXAMPLES_DIRECTORY
from slaplan.problems.scaling import FAMILIES
from slaplan.scaling import generate

POOL = {"type": ["a"], "price": 60, "count": 5, "throughput": 100}


def build_problem(time, column="rate", values=None, **changes):
    return build_single_type([], workload=pd.DataFrame({"time": time, column: values}), **changes)


def get_rates(problem, *times):
    return problem.timeline.load[problem.timeline.find_segments(np.array(times))].tolist()


def build_series(samples, **labels):
    return {"metric": labels, "values": [[1.7e9 + time, str(value)] for time, value in samples]}


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize(("gaps", "filled"), [("hold", [2, 2, 5]), ("interpolate", [3, 4, 6]), ("zero", [0, 0, 0])])
def test_gaps_in_counts_are_reported_and_filled(gaps, filled):
    problem = build_problem([0, 60, 240, 300, 360], "count", [60, 120, 300, None, 420], gaps=gaps)
    assert get_rates(problem, 0, 60, 120, 180, 300, 360) == pytest.approx([1, 2, *filled, 7])
    assert "3 missing samples, the first at 120" in problem.notes[0]
    assert (problem.timeline.end, problem.cluster.step) == (420, 60)


def test_irregular_counts_are_divided_by_row_spacing():
    problem = build_problem([0, 10, 35, 75], "count", [10, 50, 120, 160])
    assert problem.workload["rate"].tolist() == [1, 2, 3, 4] and "unevenly" in problem.notes[0]


def test_from_and_until_select_period():
    time = pd.date_range("2027-01-04", periods=6, freq="min")
    problem = build_problem(
        time, values=[1, 2, 3, 4, 5, 6], **{"from": time[2], "until": time[4] + pd.Timedelta("30s")}
    )
    assert problem.timeline.edges.tolist() == [0, 60, 120, 150] and problem.history.load.tolist() == [1, 2]


def test_several_files_may_overlap_but_not_disagree(tmp_path):
    (tmp_path / "w2.csv").write_text("time,rate\n60,2\n120,3\n")
    (tmp_path / "w1.csv").write_text("time,count\n0,60\n")
    (tmp_path / "w3.csv").write_text("time,rate\n120,3\n180,4\n")
    assert build_single_type([], workload=tmp_path / "w*.csv").workload["rate"].tolist() == [1, 2, 3, 4]
    (tmp_path / "w3.csv").write_text("time,rate\n120,9\n")
    with pytest.raises(slaplan.InputError, match=r"w3.csv, row 2: .*w2.csv, row 3"):
        build_single_type([], workload=tmp_path / "w*.csv")


def test_prometheus_with_and_without_its_envelope(tmp_path):
    first = {
        "status": "success",
        "data": {"resultType": "matrix", "result": [build_series([(0, 5), (15, "NaN"), (30, 7)])]},
    }
    files = [
        write_json(tmp_path / "a.json", first),
        write_json(tmp_path / "b.json", [build_series([(30, 7), (60, 8), (75, 9)])]),
    ]
    problem = build_single_type([], workload=files, gaps="hold")
    assert get_rates(problem, 0, 15, 30, 45, 60, 75) == [5, 5, 7, 7, 8, 9] and "2 missing" in problem.notes[0]


def test_raw_samples_are_selected_or_summed_with_a_lookback(tmp_path):
    both = [
        build_series([(0, 1), (15, 2), (30, 3), (45, 4)], pod="x"),
        build_series([(1, 10), (16, 20), (46, 40)], pod="y"),
    ]
    path = write_json(tmp_path / "a.json", both)
    with pytest.raises(slaplan.InputError, match="there are 2 series"):
        build_single_type([], workload=path)
    assert build_single_type([], workload=path, prometheus={"labels": {"pod": "x"}}).workload["rate"].tolist() == [
        1,
        2,
        3,
        4,
    ]
    summed = build_single_type([], workload=path, prometheus={"combine": "sum"})
    assert summed.workload["rate"].tolist() == [11, 22, 23, 44]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([build_series([(0, 1), (15, 2)], __name__="http_requests_total")], "is a counter"),
        ([build_series([(0, 1), (15, -2)])], "sample 2"),
        ([build_series([(0, 1), (15, "many")])], "not a time and a number"),
        ([build_series([(0, "NaN"), (15, "NaN")])], "no sample to use"),
        ([{"metric": {}, "value": [1, "2"]}], "not a range query"),
        ({"status": "error", "error": "timeout"}, "timeout"),
        ([], "no series"),
    ],
)
def test_invalid_prometheus_response_is_rejected(tmp_path, content, message):
    with pytest.raises(slaplan.InputError, match=message):
        build_single_type([], workload=write_json(tmp_path / "a.json", content))


def test_spot_history_is_sorted_and_filtered_by_market():
    history = pd.DataFrame(
        {
            "Timestamp": ["2026-02-01 00:01:30+00:00"] * 2 + ["2026-02-01 00:01:00+00:00", "2026-01-31 23:00:00+00:00"],
            "Region": ["East", "east", "west", "east"],
            "SpotPrice": [180, 120, 999, 30],
        }
    )
    common = {
        "prices": history,
        "vm_types": pd.DataFrame(POOL | {"market": "east"}),
        "columns": {"prices": {"time": "Timestamp", "type": "Region", "price": "SpotPrice"}},
    }
    problem = build_single_type([50, 50], **common, prices_from="2026-02-01T00:00:00Z")
    assert slaplan.solve(problem).cost == pytest.approx(1.5 * 0.5 + 0.5 * 3)
    assert "ignored 1" in problem.notes[0] and "highest" in problem.notes[1]
    with pytest.raises(slaplan.InputError, match="prices_from"):
        build_single_type([50, 50], **common)


def test_public_exports_are_read(shared):
    columns = {"prices": {"time": "Timestamp", "type": "Region", "price": "SpotPrice"}}
    columns["workload"] = {"time": "timestamp", "count": "value"}
    problem = build_single_type(
        [],
        workload=shared / "data/cloudwatch/*.csv",
        prices=shared / "data/prices/spot_prices.csv",
        prices_from="2026-01-01T00:00:00Z",
        vm_types=pd.DataFrame(POOL | {"market": "us-east-1"}),
        columns=columns,
    )
    assert problem.timeline.load[0] == 94 / 300 and problem.timeline.prices.max() < 0.01
    assert any("8 missing samples" in note for note in problem.notes)
    assert (
        build_single_type([], workload=shared / "data/prometheus/*.json", prometheus={"combine": "sum"}).interval == 20
    )


def test_default_initial_configuration_is_cheapest_for_first_sample():
    assert build_single_type([250, 50], vm_types=pd.DataFrame(POOL)).initial.tolist() == [3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vm_types": pd.DataFrame(POOL | {"payback": 0.02})}, "row 0: payback 0.02 is above"),
        ({"vm_types": pd.DataFrame(POOL | {"initial": 6})}, "above count"),
        ({"vm_types": pd.DataFrame(POOL | {"initial": 0})}, "min_nodes is 1"),
        ({"vm_types": pd.DataFrame(POOL | {"count": 1e9})}, "at most"),
        ({"vm_types": pd.DataFrame(POOL | {"type": ["Time"]})}, "Rename"),
        ({"vm_types": pd.DataFrame(POOL).drop(columns="throughput")}, "no column 'throughput'"),
        ({"workload": pd.DataFrame({"time": [0, 1], "load": 1})}, "no column 'rate' or 'count'"),
        ({"workload": pd.DataFrame({"time": [0], "rate": 1})}, "one row"),
        ({"workload": pd.DataFrame({"time": [0, 1e9], "rate": 1}), "step_seconds": 1}, "Raise step_seconds"),
        ({"until": 1e-300}, "no sample to use"),
        ({"workload": pd.DataFrame({"time": [-1e29, 0, 60], "rate": 1})}, "thousands of years"),
        ({"from": "soon"}, "^Scaling: from: it is 'soon'. Write a plain number[^\n]*$"),
        ({"from": 500}, "no sample to use"),
        ({"prices": pd.DataFrame({"time": [0], "type": "b", "price": 1})}, "no row is for a type"),
        ({"transition": {"seconds_per_shard": 5}}, "no effect without shards"),
        ({"transition": {"shards": 4, "overhead_per_shard": 5}}, "no effect without seconds_per_shard"),
        ({"transition": {"boot": 1}}, "boot_seconds"),
    ],
)
def test_invalid_scenario_is_rejected(changes, message):
    with pytest.raises(slaplan.InputError, match=message):
        build_single_type([1, 2], **changes)


def test_profile_is_fitted_and_clipped_to_its_range():
    nodes = np.repeat(np.arange(2, 8), 2)
    runs = pd.DataFrame({"nodes": nodes, "throughput": 50 + 100 * nodes, "drop": 0.02})
    pool = pd.DataFrame({"type": ["a"], "price": 60, "count": 10})
    clipped = build_single_type([1, 2], vm_types=pool, performance={"profile": runs})
    extrapolated = clipped.replace(performance={"extrapolate": True})
    sizes = np.array([[1], [4], [10]])
    assert clipped.cluster.compute_service(sizes).throughput == pytest.approx([125, 450, 750])
    assert extrapolated.cluster.compute_service(sizes).throughput == pytest.approx([150, 450, 1050])
    assert clipped.cluster.compute_service(sizes).drop == pytest.approx([0.02] * 3)
    assert "cross-validated" in clipped.notes[0] and "nodes 2 to 7" in clipped.notes[1]


def test_cross_validation_groups_repeated_runs():
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({"nodes": np.arange(1, 7), "throughput": 100, "drop": [0.01, 0.2] * 3}).loc[
        rng.integers(6, size=60)
    ]
    problem = build_single_type(
        [1, 2], vm_types=pd.DataFrame(POOL).drop(columns="throughput"), performance={"profile": runs}
    )
    assert problem.cluster.performance.errors["drop"] > 0.09  # repeated runs in the training folds would make it near 0


def test_bundled_scenarios_match_their_generators():
    costs = [slaplan.solve(problem, "dp").cost for problem in (slaplan.load("scaling-paper"), generate("paper"))]
    assert costs[0] == pytest.approx(costs[1])
    assert pd.read_csv(EXAMPLES_DIRECTORY / "scaling/workload.csv").equals(FAMILIES["daily"]()["workload"])


def test_cli_commands_round_trip_plan(cli, tmp_path):
    assert cli("new", "scaling", tmp_path, "--size", 10).exit_code == 0
    types = tmp_path / "vm_types.csv"
    types.write_text(types.read_text().replace("own", "=own[red]"))
    solved = json.loads(cli("solve", tmp_path, "--out", tmp_path / "plan", "--json").stdout)
    assert (tmp_path / "plan/changes.csv").read_text().startswith("time,'=own[red],")
    assert json.loads(cli("check", tmp_path, tmp_path / "plan", "--json").stdout)["cost"] == solved["cost"]
    assert min(row["cost"] for row in json.loads(cli("compare", tmp_path, "--json").stdout)) == pytest.approx(
        solved["cost"]
    )
    (tmp_path / "plan/changes.csv").write_text("time,'=own[red],rented-1,rented-2\n")
    assert cli("check", tmp_path, tmp_path / "plan").exit_code == 0
    assert cli("solve", tmp_path, "--set", "limits.budget=0").exit_code == 1
    assert cli("solve", tmp_path, "--set", "workload=3").exit_code == 2


def test_only_one_missed_prometheus_scrape_is_held_without_a_setting(tmp_path):
    def load_rates(*rates):
        path = write_json(
            tmp_path / "load.json", [build_series([(60 * step, rate) for step, rate in enumerate(rates)])]
        )
        return get_rates(build_single_type([], workload=path), 0, 60, 120)

    assert load_rates(100, "NaN", 90) == [100, 100, 90]
    with pytest.raises(slaplan.InputError, match="gaps"):
        load_rates(100, "NaN", "NaN", 90)
