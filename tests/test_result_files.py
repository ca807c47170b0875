"""A run that was cut off does not overwrite a better plan of a finished run."""

import json
from dataclasses import replace

import pytest

import slaplan


@pytest.fixture(autouse=True)
def skip_charts(monkeypatch):
    monkeypatch.setattr(slaplan.Result, "html", lambda self: '<main class="slaplan">')


@pytest.fixture(scope="module")
def results():
    problem = slaplan.load("placement")
    return {"cheap": slaplan.solve(problem, "best-fit"), "expensive": slaplan.solve(problem, "dedicated")}


def read_stored_cost(directory):
    return json.loads((directory / "result.json").read_text())["cost"]


def test_cut_off_result_keeps_a_cheaper_finished_plan(results, tmp_path):
    results["cheap"].save(tmp_path)
    with pytest.warns(UserWarning, match="this run was cut off"):
        replace(results["expensive"], cut_off=True).save(tmp_path)
    assert read_stored_cost(tmp_path) == results["cheap"].cost


@pytest.mark.parametrize(
    ("stored", "is_stored_cut_off", "new", "is_new_cut_off"),
    [("expensive", False, "cheap", True), ("cheap", True, "expensive", True), ("cheap", False, "expensive", False)],
)
def test_other_valid_results_replace_the_stored_plan(results, tmp_path, stored, is_stored_cut_off, new, is_new_cut_off):
    replace(results[stored], cut_off=is_stored_cut_off).save(tmp_path)
    replace(results[new], cut_off=is_new_cut_off).save(tmp_path)
    assert read_stored_cost(tmp_path) == results[new].cost != results[stored].cost
