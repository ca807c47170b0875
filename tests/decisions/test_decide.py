"""`decide` as users call it: given decisions, the extensive form, files and resumption."""

import json
import shutil
from pathlib import Path

import highspy
import pandas as pd
import pytest

import slaplan
from slaplan.placement import Placement
from slaplan.reports.decisions import page

THREE_FUTURES = Path(__file__).parents[1] / "cases" / "three-futures"
MONTH = 730


@pytest.fixture
def skip_charts(monkeypatch):
    monkeypatch.setattr(page, "build_charts", lambda decision: [])


def build_season(**changes):
    """Return two VMs for 1,000 hours and a third for 750 of them, with a commitment."""
    values = {
        "requests": pd.DataFrame({"tenant": ["a", "b"], "cpu": 4, "replicas": [2, 1], "start": 0, "end": [1000, 750]}),
        "vm_types": pd.DataFrame({"type": ["four"], "price": [0.2], "cpu": [4]}),
        "commitments": pd.DataFrame({"name": ["<b>$one$"], "discount": [0.37]}),
    }
    return Placement(**values | changes, resources=["cpu"])


def test_command_prints_and_stores_the_decision(cli, tmp_path, skip_charts):
    outcome = cli("decide", THREE_FUTURES, "--out", tmp_path)
    assert outcome.stdout.startswith("Buy 4 VMs of the type four, for an expected cost of 4,745.00")
    stored = slaplan.open_study(tmp_path)
    assert (stored.status, stored.cost, stored.bound) == ("optimal", 4745, pytest.approx(4745))
    assert stored.futures["regret"].tolist() == [2 * MONTH, 0, 6 * MONTH]
    assert stored.futures["top_up_vms"].tolist() == [0, 0, 4]
    assert cli("check", THREE_FUTURES, tmp_path / "futures" / "high", "--variant", "high").exit_code == 0
    priced = json.loads(cli("decide", THREE_FUTURES, "--plan", tmp_path, "--json").stdout)
    assert (priced["is_given"], priced["cost"]) == (True, 4745)
    refused = cli("decide", THREE_FUTURES, "--plan", tmp_path, "--out", tmp_path)
    assert refused.exit_code == 2 and "fleet.csv" in refused.stderr


def test_worst_case_decision_differs_from_the_base_case():
    decision = slaplan.decide(slaplan.load(THREE_FUTURES), {"uncertainty.objective": "worst"})
    assert decision.choice["count"].tolist() == [8]
    assert decision.alternatives.set_index("alternative")["extra_cost"]["base"] == 6 * MONTH
    assert "which is to buy 4 VMs of the type four, would lose 4,380.00" in " ".join(decision.answer())


def test_given_fleet_has_the_same_cost_in_every_form(tmp_path):
    result = slaplan.solve(slaplan.load(THREE_FUTURES, {"requests.replicas": 6, "variant": "base"}))
    result.plan.vms.to_csv(tmp_path / "vms.csv", index=False)
    (tmp_path / "counts.csv").write_text("Type;Count\nFOUR;2\nfour;4\n")
    for plan in (result, tmp_path, tmp_path / "counts.csv", {"four": 6}):
        assert slaplan.decide(THREE_FUTURES, plan=plan).cost == (6 + 0.25 * 2 * 2.5) * MONTH
    with pytest.raises(slaplan.InputError, match=r"'fuor' is not offered\. Did you mean 'four'"):
        slaplan.decide(THREE_FUTURES, plan={"fuor": 6})


def test_todays_fleet_is_an_alternative_and_zones_are_decided():
    problem = Placement(
        requests=pd.DataFrame({"tenant": ["a", "b"], "cpu": 2, "needs": ["zone=x", "zone=y"]}),
        vm_types=pd.DataFrame({"type": ["small", "large"], "price": [1, 3], "cpu": [2, 4]}),
        today=pd.DataFrame({"vm": ["1", "2"], "type": "large", "zone": ["x", "y"], "tenant": ["a", "b"]}),
        resources=["cpu"],
        zones=["x", "y"],
    )
    decision = slaplan.decide(problem, variants={"growth": {"requests.a.cpu": 4}}, uncertainty={"top_up": 2})
    assert decision.choice[["type", "zone", "count"]].to_numpy().tolist() == [["large", "x", 1], ["small", "y", 1]]
    costs = decision.alternatives.set_index("alternative")["cost"] / MONTH
    assert costs.to_dict() == pytest.approx({"decision": 4, "base": 5, "today": 6, "known": 3})


def test_report_has_the_curve_and_its_break_even_point():
    decision = slaplan.decide(build_season(), variants={"=same": {}})
    assert (decision.cost, decision.choice["level"][0]) == (pytest.approx(378), 0.6)
    assert decision.choice["break_even"][0] == pytest.approx(550 / 630, rel=1e-5)
    assert decision.curve["cost"].iloc[0] == pytest.approx(550)
    html = decision.html()
    assert html.count("<img") == 3 and "<b>$one$" not in html
    assert slaplan.decide(build_season(), variants={"same": {}}, plan={"<b>$one$": 0.4}).cost == pytest.approx(402)


def test_exported_extensive_form_has_the_optimum(cli, tmp_path):
    for arguments, expected in (((), 4745), (("--variant", "base"), 4 * MONTH)):
        path = tmp_path / f"model-{expected}.lp"
        assert cli("export", THREE_FUTURES, path, *arguments).exit_code == 0
        highs = highspy.Highs()
        highs.silent()
        highs.readModel(str(path))
        highs.run()
        assert highs.getObjectiveValue() == pytest.approx(expected)
    with pytest.raises(slaplan.InputError, match="Pass it to decide"):
        slaplan.solve_model(slaplan.build_model(slaplan.load(THREE_FUTURES)))


def test_interrupted_decision_resumes_without_repeating_runs(tmp_path, skip_charts):
    def interrupt_at_base_case(step):
        if step.startswith("the base case's decision"):
            raise KeyboardInterrupt

    interrupted = slaplan.decide(THREE_FUTURES, out=tmp_path, progress=interrupt_at_base_case)
    assert interrupted.interrupted and interrupted.status == "feasible"
    steps = []
    resumed = slaplan.decide(THREE_FUTURES, out=tmp_path, progress=steps.append)
    assert (resumed.status, resumed.cost, resumed.reused) == ("optimal", 4745, 3)
    assert not any("as if it were known" in step for step in steps)
    assert slaplan.decide(THREE_FUTURES, out=tmp_path).record == resumed.record
    other = slaplan.decide(THREE_FUTURES, {"uncertainty.weights": {"low": 0.9, "high": 0.1}}, out=tmp_path)
    assert other.reused and other.choice["count"].tolist() == [2]
    assert sorted(path.name for path in (tmp_path / "futures").iterdir()) == ["high", "low"]


def test_fresh_samples_are_priced_under_the_decision():
    distributions = {"requests.replicas": {"value": "choice", "values": [2, 8]}}
    section = {"weights": {"base": 1}, "distributions": distributions, "samples": 2, "validation_samples": 4}
    decision = slaplan.decide(THREE_FUTURES, uncertainty=section | {"top_up": 1.5}, jobs=1)
    assert decision.choice["count"].tolist() == [2]
    costs = decision.validation["costs"]
    assert set(costs) == {2 * MONTH, 11 * MONTH}
    assert decision.validation["high"] - decision.validation["mean"] == pytest.approx(
        3.1824 * pd.Series(costs).sem(), rel=1e-4
    )


def test_plan_of_a_future_is_checked_without_todays_pinned_tenants(cli, tmp_path, skip_charts):
    shutil.copytree(THREE_FUTURES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "requests.csv").write_text("tenant,cpu,replicas,pinned\nweb,4,4,yes\n")
    (tmp_path / "today.csv").write_text("vm,type,tenant\nold,four,web#1\n")
    path = tmp_path / "scenario.toml"
    path.write_text('today = "today.csv"\n' + path.read_text())
    assert slaplan.decide(path, out=tmp_path / "out").cost == 4745
    arguments = ("check", path, tmp_path / "out" / "futures" / "high", "--variant", "high")
    assert [cli(*arguments).exit_code, cli(*arguments, "--set", "today=none").exit_code] == [1, 0]
    (tmp_path / "today.csv").write_text("vm,type,tenant\nold,four,web#1\nolder,four,web#2\n")
    alternatives = slaplan.decide(path, out=tmp_path / "out").alternatives.set_index("alternative")
    assert alternatives["cost"]["today"] == (2 + (0.5 * 2 + 0.25 * 6) * 2.5) * MONTH


def test_alternative_with_a_wide_gap_is_stated_as_a_limit():
    decision = slaplan.decide(THREE_FUTURES, {"uncertainty.objective": "worst"})
    next(row for row in decision.record["alternatives"] if row["alternative"] == "base")["bound"] = 0
    assert "would lose up to 4,380.00" in " ".join(decision.answer())
