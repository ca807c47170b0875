"""Inputs that could be misread, and answers that could mislead."""

import pandas as pd
import pytest

import slaplan
from slaplan import InputError
from slaplan.placement import Placement
from slaplan.reports.placement import page

VM_TYPES = pd.DataFrame({"type": ["small", "large"], "price": [1.0, 3.0], "cpu": [4, 8]})


def build_problem(columns=None, vm_types=VM_TYPES, **settings):
    requests = pd.DataFrame({"tenant": ["a", "b"], "cpu": [1, 2]} | (columns or {}))
    return Placement(requests=requests, vm_types=vm_types, resources=["cpu"], **settings)


def build_today(vms, vm_type="small", tenants=("a", "b")):
    return pd.DataFrame({"vm": vms, "type": vm_type, "tenant": list(tenants)})


def solve_problem(problem):
    return slaplan.solve(problem, threads=1)


def test_ending_contract_is_no_saving():
    result = solve_problem(build_problem({"start": 0, "end": [10, 1000], "cpu": 4}, today=build_today(["v", "w"])))
    assert (result.metrics["cost_today"], result.metrics["saving"]) == (1010, 0)
    assert "the same as today" in page.describe_result(result)[0]


@pytest.mark.parametrize(
    ("columns", "settings", "expected"),
    [
        ({"apart": "db"}, {}, "breaks a rule: tenants 'a', 'b' share VM 'v'"),
        ({}, {"rules": {"headroom": 0.5}}, "breaks a rule: VM 'v' uses its headroom"),
        ({"edition": "pro"}, {"vm_types": VM_TYPES.assign(editions=["basic", "pro"])}, "does not host the edition"),
        ({}, {"vm_types": VM_TYPES.assign(quota=[0, 1])}, "its quota is 0"),
        ({"tenant": ["a", "b", "c"], "cpu": [1, 2, 4]}, {}, "does not serve 1 tenant"),
    ],
)
def test_invalid_fleet_is_not_called_cheaper(columns, settings, expected):
    sentence = page.describe_result(solve_problem(build_problem(columns, today=build_today("v"), **settings)))[0]
    assert expected in sentence
    assert "more than today" not in sentence


def test_invalid_plan_has_no_saving():
    problem = build_problem(today=build_today(["v", "w"]), rules={"headroom": 0.5})
    result = slaplan.check(problem, problem.plan_of([0, 0], ["small", "small"]))
    assert "rules.headroom = 0.5 allows 2" in result.faults[0]
    assert "saving" not in result.metrics


@pytest.mark.parametrize(("tenant_count", "status"), [(400, "optimal"), (401, "infeasible")])
def test_quota_is_checked_against_whole_tenants(tenant_count, status):
    hosts = pd.DataFrame([{"type": "host", "price": 1, "cpu": 201, "quota": 4}])
    result = slaplan.solve(build_problem({"tenant": range(tenant_count), "cpu": 2}, hosts), "best-fit")
    assert result.status == status
    assert all("(4 × 'host') hold at most 400 of the 401" in cause for cause in result.faults)


def test_solver_proof_of_infeasibility_lists_the_restrictions():
    hosts = pd.DataFrame([{"type": "host", "price": 1, "cpu": 10, "quota": 2}])
    columns = {"tenant": list("abc"), "cpu": [3, 4, 8], "apart": ["x", "x", None]}
    causes = solve_problem(build_problem(columns, hosts)).faults
    assert any("vm_types.quota" in cause for cause in causes)
    assert any("requests.apart" in cause for cause in causes)


@pytest.mark.parametrize("labels", [["DB", "db"], ["db 1", "db1"], ["db  1", " Db 1"]])
def test_apart_labels_ignore_case_and_spaces(labels):
    assert solve_problem(build_problem({"apart": labels})).cost == 2 * 730
    assert solve_problem(build_problem({"apart": labels}, case_sensitive_names=True)).cost == 730


@pytest.mark.parametrize(
    "arguments",
    [
        {"columns": {"tenant": ["Web", "web"]}},
        {"vm_types": VM_TYPES.assign(type=["m 4", "M4"])},
        {"today": build_today(["VM-1", "vm-1"])},
    ],
)
def test_ambiguous_names_are_refused(arguments):
    with pytest.raises(InputError, match=r"row 1: .* in row 0 only in letter case or spaces.*case_sensitive_names"):
        build_problem(**arguments)
    assert solve_problem(build_problem(**arguments, case_sensitive_names=True)).cost == 730


def test_references_ignore_case():
    problem = build_problem(today=build_today("Old", "SMALL", "AB"))
    vms = pd.DataFrame([{"vm": "old", "type": "Small", "launch": 0, "stop": 730}])
    stays = pd.DataFrame({"tenant": ["A", "b"], "vm": "OLD", "start": 0, "end": 730})
    evaluation = slaplan.evaluate(problem, {"vms": vms, "stays": stays})
    assert (evaluation.faults, evaluation.metrics["moves"]) == ((), 0)


@pytest.mark.parametrize(
    "times",
    [{"start": ["2027-02-01", "2027-02-03"], "end": ["2027-02-02", "2027-02-03"]}, {"start": [0, 24], "end": 24}],
)
def test_same_day_contract_is_refused(times):
    with pytest.raises(InputError, match=r"row 1: tenant 'b' starts and ends at .*skip_zero_length"):
        build_problem(times)
    assert solve_problem(build_problem(times, skip_zero_length=True)).cost == 24


def test_zero_length_row_of_a_trace_in_seconds_is_skipped():
    assert list(build_problem({"start": [0, 17], "end": [3600, 17]}, time_unit="seconds").tenants) == ["a"]


@pytest.mark.parametrize(
    ("columns", "type_columns", "header"),
    [
        ({"gpu": 1}, {}, "gpu"),
        ({"num_gpu": 1}, {"GPUs": 1}, "num_gpu"),
        ({"ram": 1}, {"memory_gb": 8}, "ram"),
        ({"zone": ["east", "west"]}, {}, "zone"),
        ({"instances": 3}, {}, "instances"),
        ({"nvidia.com/gpu": 1}, {}, "nvidia.com/gpu"),
        ({"GPUs requested": 1}, {}, "GPUs requested"),
        ({"topology.kubernetes.io/zone": ["a", "b"]}, {}, "topology.kubernetes.io/zone"),
        ({"os": ["linux", "windows"]}, {}, "os"),
        ({"dedicated": "yes"}, {}, "dedicated"),
        ({"disk_gb": 500}, {"storage_gb": 100}, "disk_gb"),
        ({}, {"unit": "month"}, "unit"),
        ({}, {"billing_period": ["hour", "year"]}, "billing_period"),
        ({}, {"region": ["eu", "us"]}, "region"),
        ({}, {"os": ["linux", "windows"]}, "os"),
        ({}, {"max_pods": 1}, "max_pods"),
        ({"start_date": "2027-01-01"}, {}, "start_date"),
        ({"duration": 5}, {}, "duration"),
        ({}, {"quotas": 1}, "quotas"),
        ({}, {"max_vms": 1}, "max_vms"),
        ({}, {"count": 1}, "count"),
    ],
)
def test_significant_column_must_be_used_or_ignored(columns, type_columns, header):
    vm_types = VM_TYPES.assign(**type_columns)
    with pytest.raises(InputError, match=f"{header!r} is not used.*ignore_columns"):
        build_problem(columns, vm_types)
    assert len(build_problem(columns, vm_types, ignore_columns=[header]).replace().tenants) == 2


def test_template_does_not_read_epoch_seconds_as_hours(tmp_path):
    slaplan.new("placement", tmp_path)
    (tmp_path / "requests.csv").write_text("tenant,start,end,accounts\na,1799053200,1799139600,5\n")
    with pytest.raises(InputError, match="time_unit"):
        slaplan.load(tmp_path)
    assert slaplan.solve(slaplan.load(tmp_path, {"time_unit": "seconds"}), "best-fit").cost == pytest.approx(888.89)


def test_request_limit_is_checked_before_parsing(monkeypatch, tmp_path):
    monkeypatch.setattr("slaplan.problems.placement.readers.scenario.MAX_REQUESTS", 1)
    with pytest.raises(InputError, match="1 requests at most"):
        build_problem({"cpu": "invalid"})
    (tmp_path / "bins.txt").write_text("2\n10\ninvalid\ninvalid\n")
    with pytest.raises(InputError, match="1 requests at most"):
        slaplan.placement.read_bpplib(tmp_path / "bins.txt")


@pytest.mark.parametrize(
    ("columns", "type_columns"),
    [
        ({"region": "eu"}, {}),
        ({"region": "eu"}, {"region": "eu"}),
        ({"os": "linux", "arch": ["amd64", "x86_64"]}, {}),
        ({"time_zone": ["CET", "UTC"]}, {}),
        ({"num_gpus": 0, "disk_gb": 500}, {}),
        ({}, {"unit": "USD/hour"}),
    ],
)
def test_column_that_cannot_change_the_plan_is_accepted(columns, type_columns):
    assert len(build_problem(columns, VM_TYPES.assign(**type_columns)).tenants) == 2


@pytest.mark.parametrize("offset", ["", "+05:30"])
def test_zero_length_row_at_midnight_is_refused_beside_rows_with_seconds(offset):
    def build_times(time):
        start = [f"2027-01-01 09:13:27{offset}", f"2027-01-03 {time}{offset}"]
        return {"start": start, "end": [f"2027-02-01 00:00:00{offset}", start[1]]}

    with pytest.raises(InputError, match="row 1: tenant 'b' starts and ends at"):
        build_problem(build_times("00:00:00"))
    assert list(build_problem(build_times("10:02:41")).tenants) == ["a"]


@pytest.mark.parametrize(
    ("start", "end", "settings"),
    [
        (["2027-01-01", "1970-01-01"], "2027-02-01", {}),
        ("2027-01-01", ["2027-02-01", "2099-12-31"], {}),
        ([1799053200, 0], 1799139600, {"time_unit": "seconds"}),
    ],
)
def test_placeholder_date_is_refused(start, end, settings):
    with pytest.raises(InputError, match=r"row 1: tenant 'b' runs from .* over 30 years.*`until`"):
        build_problem({"start": start, "end": end}, **settings)
