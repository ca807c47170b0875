"""Scenarios and results that earlier releases wrote. They represent users' files, so they are never regenerated."""

import json
from pathlib import Path

import pandas as pd
import pytest

import slaplan

RELEASES = Path(__file__).with_name("releases")
STORED_RESULTS = sorted(RELEASES.glob("*/*/result"))
STORED_DECISIONS = sorted(RELEASES.glob("*/*/decision"))
STORED_FRONTS = sorted(RELEASES.glob("*/*/front"))


def format_sample_name(directory):
    return "-".join(directory.parts[-3:-1])


def test_every_problem_has_a_stored_result():
    assert {result.parent.name for result in STORED_RESULTS} >= {
        "placement",
        "scaling",
        "reservation",
        "leases",
        "federation",
    }


@pytest.mark.parametrize("result", STORED_RESULTS, ids=format_sample_name)
def test_stored_plan_evaluates_to_its_stored_cost(result):
    stored = json.loads((result / "result.json").read_text())
    checked = slaplan.check(slaplan.load(result.parent), result)
    assert checked.valid
    assert checked.cost == pytest.approx(stored["cost"], rel=1e-9)
    assert {part: checked.breakdown[part] for part in stored["breakdown"]} == pytest.approx(stored["breakdown"])
    assert stored.keys() <= checked.record().keys()


@pytest.mark.parametrize("directory", STORED_DECISIONS, ids=format_sample_name)
def test_stored_decision_opens_whole(directory):
    stored = json.loads((directory / "result.json").read_text())
    decision = slaplan.open_study(directory)
    assert (decision.status, decision.cost) == (stored["status"], stored["cost"])
    assert decision.futures["cost"].tolist() == pytest.approx(pd.read_csv(directory / "futures.csv")["cost"].tolist())
    assert decision.answer() and list(decision.plans) == decision.futures["future"].tolist()
    overrides = {"uncertainty.validation_samples": 0} if stored["validation"] else {}
    assert slaplan.decide(directory.parent, overrides, plan=directory, jobs=1).cost == pytest.approx(stored["cost"])


@pytest.mark.parametrize("directory", STORED_FRONTS, ids=format_sample_name)
def test_stored_front_has_valid_plans(directory):
    problem = slaplan.load(directory.parent)
    costs = [slaplan.evaluate(problem, path.parent).cost for path in directory.glob("*/vms.csv")]
    assert sorted(costs) == pytest.approx(sorted(pd.read_csv(directory / "front.csv")["cost"]))


def test_stored_explanation_and_tuning_keep_their_keys(tmp_path):
    samples = RELEASES / "0.3.0"
    explanation = slaplan.explain(slaplan.load(samples / "explanation"), candidates=0, threads=1).summary()
    stored = json.loads((samples / "explanation" / "explanation" / "explanation.json").read_text())
    assert stored.keys() <= explanation.keys() and stored["rules"][0].keys() <= explanation["rules"][0].keys()
    slaplan.tune(slaplan.load(samples / "tuning"), holdout="2min").save(tmp_path)
    stored_tuning = json.loads((samples / "tuning" / "tuning" / "tuning.json").read_text())
    assert stored_tuning.keys() <= json.loads((tmp_path / "tuning.json").read_text()).keys()


def test_stored_choices_are_reproduced():
    directory = RELEASES / "0.3.0" / "choices"
    expected = pd.read_csv(directory / "choices.csv")
    choices = slaplan.open_study(directory).choices
    assert choices["verdict"].tolist() == expected["verdict"].tolist()
    assert choices["cost"].tolist() == pytest.approx(expected["cost"].tolist())
