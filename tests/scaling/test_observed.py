"""The table and the method `observed`, and timestamps in plans."""

import pandas as pd
import pytest
from scaling.instances import build_single_type

import slaplan
from slaplan.io.output import format_csv

START = pd.Timestamp("2027-01-04 09:00", tz="Europe/Berlin")
VM_TYPES = pd.DataFrame({"type": ["a"], "price": 60, "count": 5, "throughput": 100})


def build_table(seconds, **columns):
    return pd.DataFrame({"time": START + pd.to_timedelta(seconds, unit="s"), **columns})


def build_problem(seconds=(0,), counts=(1,), **changes):
    values = {
        "workload": build_table(range(0, 600, 60), rate=[100] * 5 + [300] * 5),
        "vm_types": VM_TYPES,
        "observed": build_table(seconds, a=counts),
        "transition": {"overlap": True, "boot_seconds": 30},
    }
    return build_single_type([], **values | changes)


@pytest.mark.parametrize(
    ("seconds", "counts"),
    [
        ([0, 300, 315], [2, 3, 4]),
        ([315, -60, 300, -30, 315, 900], [4, 5, 3, 2, 4, 1]),
        ([0, 60, 120, 302, 311], ["2", "NaN", "2", "3", "4"]),
    ],
    ids=["clean", "unsorted and longer", "missing sample and off the steps"],
)
def test_history_is_priced(seconds, counts):
    problem = build_problem(seconds, counts)
    result = slaplan.solve(problem.replace(horizon_seconds=600), "observed")
    assert problem.initial.tolist() == [2]
    assert result.metrics["vm_cost"] == pytest.approx(20 + 5 + 4.75)
    assert result.metrics["violations"] == pytest.approx(100 * 30)


@pytest.mark.parametrize(
    ("seconds", "counts", "message"),
    [
        ([0, 0], [1, 2], "same time"),
        ([3600, 3660], [1, 2], "but the workload runs"),
        ([-3660, -3600], [1, 2], "but the workload runs"),
        ([450], [1], "add a row at"),
        ([0], [1.5], "whole"),
        ([0], [None], "no row with a count"),
    ],
)
def test_unusable_history_is_refused(seconds, counts, message):
    with pytest.raises(slaplan.InputError, match=message):
        build_problem(seconds, counts)


def test_method_needs_the_table():
    with pytest.raises(slaplan.InputError, match="names no history"):
        slaplan.solve(build_single_type([1, 1]), "observed")


def test_history_that_misses_the_slo_has_its_figures():
    result = slaplan.solve(build_problem(limits={"max_violation_share": 0.001}), "observed")
    assert not result.valid and result.metrics["violation_share"] == pytest.approx(0.5)


def test_plan_shows_timestamps_and_takes_seconds_too(tmp_path):
    problem = build_problem()
    result = slaplan.solve(problem, "dp")
    assert result.plan.changes["time"].tolist() == [START + pd.Timedelta(seconds=270)]
    (tmp_path / "changes.csv").write_text(format_csv(result.plan.changes))
    in_seconds = {"changes": pd.DataFrame({"time": [270], "a": [3]})}
    for plan in (tmp_path, in_seconds):
        assert slaplan.check(problem, plan).cost == pytest.approx(result.cost)
    off_step = {"changes": build_table([20], a=[3])}
    assert "at 2027-01-04 09:00:20+01:00 is not at a multiple" in slaplan.check(problem, off_step).faults[0]
    with pytest.raises(slaplan.InputError, match="plain number"):
        slaplan.check(build_single_type([1, 1]), tmp_path)
