import json
from pathlib import Path

import pandas as pd
import pytest

import slaplan
from slaplan.studies.sweeps.choice_conclusions import describe_choices
from slaplan.studies.sweeps.choices import compute_choices
from slaplan.studies.sweeps.differences import group_by_setting

RELEASES = Path(__file__).parents[1] / "releases"


def create_run(cost=None, bound=None, status="feasible", **fields):
    return {"cost": cost, "bound": bound, "status": status} | fields


def choose_among(*settings):
    """Choose x among settings 0, 1, ..., each of which is a run or a list of runs by seed."""
    defaults = {"method": "m", "cut_off": False, "sees_future": False, "fixed_policy": False}
    records = [
        defaults | {"values": {"x": x}, "input": x, "seed": seed} | run
        for x, runs in enumerate(settings)
        for seed, run in enumerate(runs if isinstance(runs, list) else [runs])
    ]
    (choice,) = compute_choices(group_by_setting(records), ["x"], [])
    assert describe_choices([choice])
    return choice.build_row()


@pytest.mark.parametrize(
    ("rival", "verdict", "reason", "excluded"),
    [
        (create_run(120, 101), "proven", None, None),
        (create_run(120, 99), "undecided", "gaps", None),
        (create_run(120, None), "undecided", "gaps", None),
        (create_run(120, 10, fixed_policy=True), "proven", None, None),
        (create_run(100, 100), "tied", None, None),
        (create_run(100, 90), "undecided", "gaps", None),
        (create_run(status="infeasible"), "proven", None, "1 (infeasible)"),
        (create_run(status="failed"), "undecided", "unfinished runs", "1 (failed)"),
        (create_run(status="skipped"), "undecided", "unfinished runs", "1 (skipped)"),
        (create_run(status="skipped", input=0), "proven", None, "1 (skipped)"),
        (create_run(status="pending"), "undecided", "unfinished runs", "1 (pending)"),
        (create_run(None, 50, "unknown"), "undecided", "unfinished runs", "1 (no plan)"),
        (create_run(None, 101, "unknown"), "proven", None, "1 (no plan)"),
        (create_run(5, 1, "invalid", fixed_policy=True), "proven", None, "1 (invalid)"),
        (create_run(5, 1, cut_off=True, fixed_policy=True), "undecided", "unfinished runs", "1 (cut off)"),
    ],
)
def test_verdict_accounts_for_each_kind_of_rival(rival, verdict, reason, excluded):
    row = choose_among(create_run(100, 100), rival)
    assert (row["x"], row["verdict"], row["reason"], row["excluded"]) == (0, verdict, reason, excluded)


def test_contender_need_not_be_the_runner_up():
    row = choose_among(create_run(130, 90), create_run(110, 110), create_run(100, 100))
    assert (row["x"], row["runner_up"], row["extra_cost"], row["contenders"]) == (2, "1", 10, "0")


def test_seeds_decide_only_beyond_their_noise():
    def create_runs(*costs):
        return [create_run(cost, cost) for cost in costs]

    assert choose_among(create_runs(100, 100, 100), create_runs(90, 130, 95))["reason"] == "seeds"
    assert choose_among(create_runs(100, 200, 300), create_runs(110, 211, 312))["verdict"] == "proven"
    row = choose_among([*create_runs(1, 1), create_run(status="failed")], create_runs(9, 9, 9))
    assert (row["x"], row["verdict"], row["excluded"]) == (1, "undecided", "0 (failed in 1 of 3 runs)")


def test_context_without_a_plan_has_a_row():
    row = choose_among(create_run(status="infeasible"), create_run(status="infeasible"))
    assert (row["x"], row["verdict"], row["excluded"]) == (None, "infeasible", "0 (infeasible); 1 (infeasible)")


@pytest.mark.parametrize("extra_cost", [1e-5, 1.5e-4, 3e-4, 1])
def test_exact_costs_are_never_undecided(extra_cost):
    runs = [create_run(cost, 1, fixed_policy=True) for cost in (100, 100 + extra_cost)]
    assert choose_among(*runs)["verdict"] == ("tied" if extra_cost < 2e-4 else "proven")


def test_choice_is_the_cheapest_run_of_each_context():
    vary = {"rules.move_fee": [100, 0], "rules.headroom": [0.1, 0]}
    study = slaplan.sweep("placement", vary, "best-fit", choose="rules.move_fee", jobs=1)
    assert "undecided" not in set(study.summary["verdict"]) and (study.runs["gap"] > 0.1).all()
    expected = study.runs.groupby("rules.headroom", sort=False)["cost"].min()
    assert study.choices["cost"].tolist() == expected.tolist()
    assert study.choose_values("rules.move_fee,rules.headroom").choices["cost"].tolist() == [expected.min()]


def test_method_without_the_option_competes_at_each_of_its_values():
    study = slaplan.sweep("placement", {"method.share": [0, 0.5]}, ["dedicated", "reserve"], choose="method", jobs=1)
    assert study.choices["method.share"].tolist() == [0, 0.5]
    assert study.choices["runner_up"].notna().all()
    assert study.choose_values("method.share").choices["method"].tolist() == ["reserve"]


def test_foresight_does_not_win_against_an_online_method():
    problem = slaplan.placement.generate(size=6)
    study = slaplan.sweep(problem, methods=["dedicated", "search"], choose="method", iterations=5, jobs=1)
    assert study.runs["cost"].is_monotonic_decreasing
    assert study.choices[["verdict", "best_online"]].to_numpy().tolist() == [["not comparable", "dedicated"]]
    assert [record["fixed_policy"] for record in study.records] == [True, False]


def test_stored_sweep_is_asked_with_another_key(cli, tmp_path, skip_charts):
    arguments = ["--method", "best-fit", "--vary", "rules.move_fee=100,0", "--vary", "rules.headroom=0,0.1"]
    output = cli("sweep", "placement", *arguments, "--choose", "rules.move_fee", "--jobs", 1, "--out", tmp_path)
    assert "choose rules.move_fee=0" in output.stdout
    assert "<h2>Choices" in (tmp_path / "report.html").read_text()
    assert pd.read_csv(tmp_path / "choices.csv")["cost"].tolist() == pytest.approx(
        slaplan.open_study(tmp_path).choices["cost"].tolist()
    )
    printed = json.loads(cli("sweep", tmp_path, "--choose", "rules.headroom", "--json").stdout)
    assert [row["rules.move_fee"] for row in printed["choices"]] == [100, 0]
    assert sum(run["chosen"] for run in printed["runs"]) == 2
    assert cli("sweep", tmp_path, "--format", "latex").stdout == (tmp_path / "choices.tex").read_text()
    assert cli("sweep", tmp_path, "--vary", "seed=1,2").exit_code == 2


def test_sweep_of_release_0_2_0_can_be_asked():
    study = slaplan.open_study(RELEASES / "0.2.0" / "sweep").choose_values("rules.move_fee")
    assert study.choices["cost"].min() == study.summary["cost"].min()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vary", "rules.move_fee=0,1", "--choose", "rules.movefee"], "Did you mean 'rules.move_fee'"),
        (["--seeds", "0..1", "--choose", "seed"], "is a seed"),
        (["--choose", "method"], "at least two methods"),
        (["--table", "choices"], "--choose KEY"),
    ],
)
def test_bad_key_stops_a_sweep_before_any_run(cli, tmp_path, arguments, message):
    outcome = cli("sweep", "placement", "--jobs", 1, "--out", tmp_path / "out", *arguments)
    assert outcome.exit_code == 2 and message in outcome.stderr
    assert not (tmp_path / "out").exists()
