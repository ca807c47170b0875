"""A study's directory accepts only a continuation of that study, and loses no finished run."""

import re
from pathlib import Path

import pytest

import slaplan

SWEEP = ("sweep", "placement", "--vary", "rules.move_fee=0,1", "--jobs", 1, "--out", "out")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, skip_charts):
    monkeypatch.chdir(tmp_path)


def run_sweep(problem):
    return slaplan.sweep(problem, {"rules.move_fee": [0]}, "best-fit", out="out", jobs=1)


def test_problem_object_with_other_data_is_another_study():
    expected = run_sweep(slaplan.load("placement")).runs
    with pytest.raises(slaplan.InputError, match="holds another study"):
        run_sweep(slaplan.load("placement", {"vm_types.price": "+50%"}))
    assert slaplan.open_study("out").runs.equals(expected)
    assert run_sweep(slaplan.load("placement")).reused == 1


def test_problem_object_reloaded_after_an_edit_continues_the_study():
    slaplan.new("placement", "scenario")
    first = run_sweep(slaplan.load("scenario"))
    requests_path = Path("scenario/requests.csv")
    requests_path.write_text(re.sub(r"(?m)^birch,.*\n", "", requests_path.read_text()))
    assert run_sweep(slaplan.load("scenario")).runs["size"][0] < first.runs["size"][0]
    assert slaplan.open_study("out/backup-1").runs.equals(first.runs)


def test_benchmark_may_add_a_scenario_but_not_drop_one(cli):
    for size, name in enumerate("abc", start=3):
        Path(f"{name}.toml").write_text(f'problem = "placement"\n[generate]\nsize = {size}\n')
    options = "--method", "best-fit", "--reference", "none", "--jobs", 1, "--out", "out"
    assert cli("compare", "a.toml", "b.toml", *options).exit_code == 0
    assert "has the scenario b.toml" in cli("compare", "a.toml", "c.toml", *options).stderr
    assert "Took 2 finished runs" in cli("compare", "a.toml", "b.toml", "c.toml", *options).stderr
    assert not Path("out/backup-1").exists()


def test_index_that_drops_valid_runs_is_backed_up(cli):
    method_source = "import slaplan\ndef solve(problem):\n    return slaplan.solve(problem, {!r}).plan"
    Path("method.py").write_text(method_source.format("best-fit"))
    assert cli(*SWEEP, "--method", "method.py:solve").exit_code == 0
    expected_runs = slaplan.open_study("out").runs
    expected_report = Path("out/report.html").read_text()
    for misspelt_name in ("best-fat", "best-fot"):
        Path("method.py").write_text(method_source.format(misspelt_name))
        outcome = cli(*SWEEP, "--method", "method.py:solve")
        assert outcome.exit_code == 1 and ("backup-" in outcome.stderr) == (misspelt_name == "best-fat")
    assert slaplan.open_study("out/backup-1").runs.equals(expected_runs)
    assert Path("out/backup-1/report.html").read_text() == expected_report


def test_moving_a_modified_file_keeps_the_stored_runs(cli):
    cli(*SWEEP, "--method", "best-fit")
    Path("out/summary.md").write_text("edited")
    assert "Move or delete the file" in cli(*SWEEP, "--method", "best-fit").stderr
    Path("out/summary.md").rename("summary.md")
    assert "Took 2 finished runs" in cli(*SWEEP, "--method", "best-fit").stderr
