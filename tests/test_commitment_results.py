import json

import pandas as pd
import pytest

import slaplan

TABLES = {
    "requests": "tenant,cpu,replicas,start,end\nbase,4,2,0,1000\nseason,4,1,100,850\npeak,4,2,400,600\n",
    "vm_types": "type,price,cpu\nfour,0.2,4\n",
    "commitments": "name,discount\n<b>year,37%\n",
}


@pytest.fixture
def scenario(tmp_path):
    for name, text in TABLES.items():
        (tmp_path / f"{name}.csv").write_text(text)
    path = tmp_path / "scenario.toml"
    path.write_text('problem = "placement"\nresources = ["cpu"]\n' + "".join(f'{n} = "{n}.csv"\n' for n in TABLES))
    return path


def test_result_saved_beside_its_scenario_shows_the_commitments(scenario, cli):
    directory = scenario.parent
    output = cli("solve", scenario, "--method", "best-fit", "--out", directory).stdout
    assert "Buy 0.6 an hour" in output and "shorter than the year" in output and "91.67%" in output
    assert (directory / "commitments.csv").read_text() == TABLES["commitments"]
    # The spend is 0.4 for 250 hours, 0.6 for 550 and 1.0 for 200, so the level 0.6 covers 550 of 630.
    expected = {"level": 0.6, "to_buy": 0.6, "fee": 378, "use": 550 / 600, "coverage": 550 / 630, "saving": 172}
    stored = json.loads((directory / "result.json").read_text())["commitments"][0]
    checked = json.loads(cli("check", scenario, directory, "--json").stdout)["commitments"][0]
    for row in (stored, checked, pd.read_csv(directory / "commitment_use.csv").iloc[0]):
        assert {name: row[name] for name in expected} == pytest.approx(expected)
    page = (directory / "report.html").read_text()
    assert "Spend against the commitment level" in page and "<b>year" not in page


@pytest.mark.parametrize(
    ("columns", "values", "sentence"),
    [
        ("owned", "37%,2", "stays at the 2 an hour that is owned. It is 31.5% used, and loses 630.00"),
        ("owned", "37%,0.5", "Buy 0.1 an hour of list price under the commitment c, for a fee of 0.063 an hour, on"),
        ("may_buy", "37%,no", "Buy nothing under the commitment c."),
    ],
)
def test_saving_equals_that_of_the_evaluator(scenario, columns, values, sentence):
    (scenario.parent / "commitments.csv").write_text(f"name,discount,{columns}\nc,{values}\n")
    result = slaplan.solve(slaplan.load(scenario), "best-fit")
    assert result.commitments["saving"].sum() == pytest.approx(-result.breakdown["commitments"])
    assert sentence in " ".join(json.loads(json.dumps(result.record(), allow_nan=False))["answer"])


def test_horizon_of_a_year_gets_no_warning(scenario):
    (scenario.parent / "requests.csv").write_text("tenant,cpu,start,end\na,4,0,8760\n")
    assert "shorter than" not in " ".join(slaplan.solve(slaplan.load(scenario), "best-fit").record()["answer"])


def test_result_without_commitments_has_no_table():
    result = slaplan.solve(slaplan.load("placement"), "best-fit")
    assert result.commitments is None and "commitments" not in result.record()
