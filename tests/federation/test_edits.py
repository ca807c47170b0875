"""What-if edits reach the use in every form, and a copy has each of them exactly once."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from federation.instances import build_federation, write_bitbrains_file

import slaplan
from slaplan.federation import Usage

VMS = {"p": ("a", "gold", "", [1, 1, np.nan, np.nan], 2), "q": ("a", "bronze", "", 3, 2)}


def build_traced_problem(directory, **keys):
    """VMs p and q as above, and t/1 and t/2 from a trace, with 0.1 GHz."""
    directory.mkdir(exist_ok=True)
    for name in "12":
        write_bitbrains_file(directory / f"{name}.csv", [(3600 * tick, 100) for tick in range(4)])
    trace = {"format": "bitbrains", "folder": directory, "prefix": "t/", "provider": "a", "category": "bronze"}
    return build_federation(["a/x/a1"], VMS, ticks=4, traces=[trace], **keys)


def get_initial_cpu_use(problem):
    return problem.usage.use[:, 0, 0].tolist()


@pytest.mark.parametrize(
    ("scenario", "keys"), [("federation", {}), ("federation-paper", {"generate.size": 20, "generate.ticks": 6})]
)
def test_growth_in_demand_is_one_key(scenario, keys):
    plain = slaplan.load(scenario, keys)
    grown = slaplan.load(scenario, keys | {"usage.demand": "+30%"})
    assert (grown.usage.use == np.rint(1.3 * plain.usage.use)).all()


def test_edits_select_vms_and_resources_in_arrays_and_traces(tmp_path):
    problem = build_traced_problem(
        tmp_path, edits={"usage.t/*.cpu_ghz": "x2", "usage.p.ram_gb": 5, "usage.q.demand": "-50%"}
    )
    assert get_initial_cpu_use(problem) == [1000, 1500, 200, 200]
    assert problem.usage.use[:2, 1].tolist() == [[5000, 5000, 0, 0], [1000] * 4]


def test_vms_edits_apply_to_rows_generated_for_a_trace(tmp_path):
    problem = build_traced_problem(tmp_path, edits={"vms.t/2.category": "gold", "vms.cpu_ghz": "x2"})
    for copy in (
        problem,
        problem.replace(tick_seconds=7200, ticks=2),
        problem.replace(vms=problem.table("vms").head(2)),
    ):
        assert copy.table("vms")["category"].tolist() == ["gold", "bronze", "bronze", "gold"]
        assert copy.vms.size[2:].tolist() == [[10400, 4000]] * 2


def test_replace_applies_each_edit_once(tmp_path):
    double = {"usage.cpu_ghz": "x2", "hosts.price": "x2"}
    problem = build_traced_problem(tmp_path, edits=double).replace(edits=double).replace(account="a")
    for copy in (
        problem,
        problem.replace(tick_seconds=7200, ticks=2),
        problem.replace(max_gap_seconds=0).replace(ticks=1),
    ):
        assert get_initial_cpu_use(copy) == [4000, 12000, 400, 400]
        assert copy.table("hosts")["price"].tolist() == [4]
    assert get_initial_cpu_use(problem.replace(usage=Usage.of(["p", "q"], [[1], [1]], [[1], [1]]), ticks=1)) == [
        1000,
        1000,
        400,
        400,
    ]
    assert get_initial_cpu_use(problem.replace(traces=[])) == [4000, 12000]
    assert get_initial_cpu_use(problem.replace(traces=problem.settings.traces)) == [4000, 12000, 100, 100]


def test_usage_table_round_trips_with_time_unit_and_column_mapping():
    usage = pd.DataFrame({"name": "q", "time": [0, 1, 2], "cpu_ghz": [1, 2, 3], "ram_gb": 1})
    keys = {"columns": {"usage": {"vm": "name"}}, "time_unit": "hours", "skip_ticks": 1}
    problem = build_federation(["a/x/a1"], {"q": VMS["q"]}, usage=usage, edits={"usage.demand": "x2"}, **keys)
    for copy in (
        problem.replace(usage=problem.table("usage")),
        problem.replace(account="a").replace(max_gap_seconds=1),
    ):
        assert copy.usage.use[0, 0].tolist() == [4000, 6000]


def test_a_problem_is_pickled_edited_and_solved_without_its_files(tmp_path):
    stored = pickle.dumps(build_traced_problem(tmp_path / "trace"))
    shutil.rmtree(tmp_path / "trace")
    problem = pickle.loads(stored).replace(edits={"usage.demand": "x2"})
    assert get_initial_cpu_use(problem) == [2000, 6000, 200, 200]
    assert slaplan.solve(problem, "listed").valid


@pytest.mark.parametrize(
    ("key", "value", "fault"),
    [
        ("usage.demand", 1.3, "x1.3"),
        ("usage.cpu", "x2", "no column 'cpu'"),
        ("usage.r.cpu_ghz", "x2", "no vm 'r'"),
        ("usage.cpu_ghz", "x1e9", "over two million"),
        ("usage.cpu_ghz", "-200%", "negative"),
        ("usage.p.vm", "r", "cannot rename"),
        ("vms.p.vm", "r", "cannot rename"),
    ],
)
def test_invalid_edit_is_rejected(key, value, fault):
    with pytest.raises(slaplan.InputError, match=fault):
        build_federation(["a/x/a1"], VMS, ticks=4, edits={key: value})
