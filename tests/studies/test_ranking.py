"""What compare, benchmark and sweep conclude from their runs."""

import json
import re

import pytest
from scipy import stats
from studies.synthetic_studies import build_study

import slaplan
from slaplan.core.budget import TimeLimitExceeded
from slaplan.core.problem import Evaluation
from slaplan.core.result import Result
from slaplan.methods.models import SOLVER_INFEASIBLE_CAUSE
from slaplan.reports.benchmark_report import BenchmarkReport
from slaplan.reports.result_page import describe_result
from slaplan.studies.benchmarks.benchmark import Benchmark
from slaplan.studies.sweeps.sweep import Sweep


def get_row(study, method):
    return study.summary.set_index("method").loc[method]


def test_lead_within_chance_is_no_clear_winner():
    study = build_study(Benchmark, {"a": [100, 100, 100], "b": [95, 86, 91]})
    margin = stats.ttest_1samp([0.05, 0.14, 0.09], 0).confidence_interval().high - 0.28 / 3
    assert study.answer()[0].startswith(f"There is no clear winner: b leads a by 9.33% ± {margin:.2%}")
    assert get_row(study, "b")["saving_low"] < 0


@pytest.mark.parametrize(
    ("costs", "expected"),
    [
        ({"a": [100, 200, 300], "b": [90, 181, 269]}, "b gives the cheapest plans on average."),
        ({"a": [-100, -200, -300], "b": [-110, -221, -329]}, "b gives the cheapest plans on average."),
        ({"a": [100] * 3, "b": [50, 51, 52], "c": [52, 50, 53]}, "There is no clear winner: b leads c"),
        ({"a": [100] * 3, "b": [50, 51, 52], "c": [50, 51, 52]}, "b, c give the cheapest plans on average."),
        ({"a": [1e15] * 3, "b": [2, 2, 2], "c": [1, 1, 1]}, "c gives the cheapest plans on average."),
        ({"a": [0, 7], "b": [0, 7]}, "There is no winner: a, b give plans of the same cost."),
        ({"a": [0, 10, 10], "b": [9, 1, 1]}, "There is no clear winner: b leads a by 3.00 ±"),
        ({"a": [10], "b": [9]}, "b gives the cheapest plans on this one instance."),
    ],
)
def test_winner_beats_every_rival(costs, expected):
    assert build_study(Benchmark, costs).answer()[0].startswith(expected)


def test_seeds_are_the_samples_on_one_instance():
    study = build_study(Benchmark, {"a": [100, 100, 100], "b": [80, 115, 95]}, axis="seed")
    assert study.answer()[0].startswith("There is no clear winner")


def test_method_that_sees_future_wins_nothing_against_online_methods():
    costs = {"threshold": [100, 100], "rhc": [80, 80], "dp": [50, 50]}
    flags = {"dp": {"sees_future": True}}
    study = build_study(Benchmark, costs, flags=flags)
    assert study.answer()[0].startswith("rhc gives the cheapest plans on average among the online methods.")
    assert re.search(r"\| dp +\| yes", study.markdown()) and re.search(r"dp +& yes", study.latex())
    assert [run["sees_future"] for run in study.list_json_records()] == [False] * 4 + [True] * 2

    sweep = build_study(Sweep, costs, flags=flags)
    assert sweep.summary["verdict"].tolist() == ["reference", "cheaper", "not comparable"]
    assert "method=dp (sees the future)" in sweep.answer()[0]
    reversed_sweep = build_study(Sweep, {"dp": costs["dp"], "rhc": costs["rhc"]}, flags=flags)
    assert reversed_sweep.summary["verdict"].tolist() == ["reference", "not comparable"]

    del costs["rhc"]
    assert build_study(Benchmark, costs, flags=flags).answer()[0].startswith("There is no winner")
    costs["dp"] = [200, 200]
    assert build_study(Benchmark, costs, flags=flags).answer()[0].startswith("threshold gives the cheapest")


def test_cut_off_run_is_not_ranked_and_is_no_baseline():
    costs = {"slow": [1, 1], "a": [100, 100], "b": [90, 90]}
    flags = {"slow": {"cut_off": True}}
    study = build_study(Benchmark, costs, flags=flags, proven=True)
    assert study.baseline == "a" and study.answer()[0].startswith("b gives the cheapest")
    slow = get_row(study, "slow")
    assert (slow["cut_off"], slow["optimal"], slow["proven"]) == (2, 0, 0)
    assert [run["saving"] for run in study.list_json_records()] == [None, None, 0, 0, 0.1, 0.1]

    study = build_study(Benchmark, costs, flags=flags, baseline="slow")
    assert study.summary["saving"].isna().all() and "There are no savings" in " ".join(study.answer())


def test_sweep_draws_no_verdict_from_cut_off_runs():
    costs = {"a": [100, 100, 100], "partly": [50, 50, 1], "wholly": [1, 1, 1]}
    study = build_study(Sweep, costs, flags={("partly", 2): {"cut_off": True}, "wholly": {"cut_off": True}})
    assert study.summary["verdict"].tolist() == ["reference", "undecided", "cut off"]
    assert study.summary["cost"].dropna().tolist() == [100, 50]
    assert study.answer()[0] == "The mean cost is 100.00 with method=a."
    assert "cut off" in study.markdown() and "cut off" in study.html()

    study = build_study(Sweep, {"a": [100], "b": [50]}, flags={"a": {"cut_off": True}})
    assert study.summary["verdict"].tolist() == ["cut off", "undecided"]
    assert study.summary["difference"].isna().all()


@pytest.mark.parametrize("zero", [0, 1e-14])
def test_zero_reference_gives_money_and_no_percentage(zero):
    study = build_study(Benchmark, {"a": [zero, 100], "b": [30, 90]}, proven=True)
    row = get_row(study, "b")
    assert row[["saving", "over_optimum"]].isna().all()
    assert (row["difference"], row["over_optimum_amount"], row["pairs"]) == pytest.approx((10, 15, 2))
    assert "b costs 15.00 more than the optimum on 2 proven instances." in study.answer()
    assert "difference" in BenchmarkReport(study).build_overviews()[0]
    assert not re.search(r"\b(inf|nan)", study.markdown() + study.latex("by_size") + " ".join(study.answer()))
    assert build_study(Sweep, {"a": [zero], "b": [30]}).summary["change_share"].isna().all()


def test_higher_profit_is_a_positive_saving():
    costs = {"a": [-100], "b": [-110]}
    study = build_study(Benchmark, costs, proven=True)
    assert get_row(study, "b")["saving"] == pytest.approx(0.1)
    assert get_row(study, "a")["over_optimum"] == pytest.approx(10 / 110)
    assert "10.00 (10.0%) less" in build_study(Sweep, costs).answer()[1]


def test_input_note_is_not_displaced_by_many_other_notes():
    flags = {("a", index): {"notes": [f"{index} rows were merged."]} for index in range(20)}
    flags["a", 19] = {"notes": ["The column gpu is not used."]}
    notes = build_study(Sweep, {"a": [1] * 20}, flags=flags).notes
    assert notes == ["0 rows were merged. (The runs' records hold 18 more like this.)", "The column gpu is not used."]


def test_records_of_release_0_2_0_get_their_flags():
    flags = {"rhc": {"notes": ["rhc stopped early: its plan makes no change after 120 s."]}}
    study = build_study(Benchmark, {"threshold": [3], "rhc": [2], "dp": [1]}, flags=flags)
    for record in study._study_records.records.values():
        del record["cut_off"], record["sees_future"]
    assert study.runs[["cut_off", "sees_future"]].to_numpy().tolist() == [[False, False], [True, False], [False, True]]


STOPPED_METHOD = """
import slaplan
from slaplan.core.budget import TimeLimitExceeded

def offer_then_time_out(problem, run):
    run.offer(slaplan.solve(problem, "best-fit").plan)
    raise TimeLimitExceeded

stopped = slaplan.Method("stopped", offer_then_time_out, online=True)
"""


def test_compare_does_not_rank_a_cut_off_run(cli, tmp_path):
    (tmp_path / "my.py").write_text(STOPPED_METHOD)
    arguments = "compare", "placement", "--method", f"{tmp_path}/my.py:stopped", "--method", "dedicated"
    text = cli(*arguments).stdout
    assert re.search(r"cut off +- +- +- ", text) and "Savings are against dedicated." in text
    runs = json.loads(cli(*arguments, "--json").stdout)
    assert [(run["cut_off"], run["saving"]) for run in runs] == [(True, None), (False, 0)]

    table = slaplan.compare(slaplan.load("placement"), ["dedicated"], baseline=f"{tmp_path}/my.py:stopped")
    assert table["saving"].isna().all() and "There are no savings" in table.attrs["notes"][-1]
    solved = slaplan.solve(slaplan.load("placement"), f"{tmp_path}/my.py:stopped")
    assert "was cut off" in describe_result(solved)[0]


def test_invalid_plan_has_no_saving():
    evaluation = Evaluation(1.0, metrics={"saving": 5.0}, faults=("a VM is over capacity",))
    assert "saving" not in Result(slaplan.load("placement"), "check", evaluation=evaluation).record()["metrics"]


def test_infeasibility_remedy_refers_only_to_real_causes():
    problem = slaplan.load("placement")
    assert (
        "causes below" in describe_result(Result(problem, "auto", infeasibility_causes=("no type holds 'birch'",)))[1]
    )
    assert (
        "causes below"
        not in describe_result(Result(problem, "auto", infeasibility_causes=(SOLVER_INFEASIBLE_CAUSE,)))[1]
    )


def raise_timeout(problem, run):
    raise TimeLimitExceeded


def return_nothing(problem, run):
    pass


@pytest.mark.parametrize(
    ("method", "limits", "expected"),
    [
        (slaplan.Method("auto", raise_timeout, anytime=True), {}, "Raise the time limit."),
        (slaplan.Method("search", return_nothing, anytime=True), {"iterations": 1}, "Raise the number of iterations"),
        (
            slaplan.Method("rule", return_nothing),
            {"time_limit": 60},
            "rule ended before any limit. Use the method auto.",
        ),
    ],
)
def test_remedy_names_the_limit_that_ended_the_run(method, limits, expected):
    remedy = describe_result(slaplan.solve(slaplan.load("placement"), method, **limits))[1]
    assert remedy.startswith(f"That does not show that none exists. {expected}")
