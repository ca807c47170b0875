import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import slaplan
from slaplan.core.problem_registry import PROBLEM_NAMES
from slaplan.studies.grid import parse_values
from slaplan.studies.sweeps.differences import group_by_setting, summarize_groups

GENERATED_SCENARIO = 'problem = "placement"\n[generate]\nsize = 6\n'
FAST_METHODS = {
    "placement": "best-fit",
    "scaling": "threshold",
    "reservation": "auto",
    "leases": "fifo",
    "federation": "listed",
}


@pytest.fixture
def scenario(tmp_path):
    path = tmp_path / "scenario.toml"
    path.write_text(
        GENERATED_SCENARIO + '[variants.cheap]\nvm_types.price = "-50%"\n[variants.early]\nrules.prelaunch = true\n'
    )
    return path


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2.5,any,true", [1, 2.5, "any", True]),
        ("0..3", [0, 1, 2, 3]),
        ("0.1..0.3..0.1,7", [0.1, 0.2, 0.3, 7]),
        ("-10%,+30%,x2", ["-10%", "+30%", "x2"]),
        ('["cpu"],["cpu","ram"]', [["cpu"], ["cpu", "ram"]]),
        ("1,1,007", [1, "007"]),
    ],
)
def test_values_are_read_as_typed(text, values):
    assert parse_values("key", text) == values


def test_each_run_costs_what_solve_gives(scenario):
    study = slaplan.sweep(scenario, {"rules.move_fee": [0, 50], "generate.seed": "0..3"}, "best-fit", jobs=1)
    costs = {
        fee: [
            slaplan.solve(slaplan.load(scenario, {"rules.move_fee": fee, "generate.seed": seed}), "best-fit").cost
            for seed in range(4)
        ]
        for fee in (0, 50)
    }
    assert study.runs["cost"].tolist() == costs[0] + costs[50]
    first, second = study.summary.to_dict("records")
    assert (first["cost_low"], first["cost_high"]) == pytest.approx(
        stats.ttest_1samp(costs[0], 0).confidence_interval()
    )
    assert second["difference"] == pytest.approx(np.mean(costs[50]) - np.mean(costs[0]))


def test_variants_are_swept_when_nothing_is_varied(scenario, cli):
    runs = json.loads(cli("sweep", scenario, "--jobs", 1, "--json").stdout)
    assert [run["values"]["variant"] for run in runs] == ["base", "cheap", "early"]
    assert [(run["status"], run["verdict"]) for run in runs[:2]] == [("optimal", "reference"), ("optimal", "cheaper")]
    assert runs[1]["cost"] == json.loads(cli("solve", scenario, "--variant", "cheap", "--json").stdout)["cost"]


def compute_verdicts(*settings):
    records = [
        {"values": {"x": x}, "method": "m", "seed": seed, "input": x, "status": "feasible", "gap": 0, "seconds": 0}
        | {"method_seconds": 0}
        | {"bound": bound, "cost": cost, "cut_off": False, "sees_future": False, "fixed_policy": False}
        for x, runs in enumerate(settings)
        for seed, (bound, cost) in enumerate(runs)
    ]
    return summarize_groups(group_by_setting(records), ["x"])["verdict"].tolist()[1:]


def test_difference_within_the_gaps_is_undecided():
    other_settings = [(80, 89)], [(80, 91)], [(99, 120)], [(101, 120)], [(90, 100)], [(None, 500)]
    assert compute_verdicts([(90, 100)], *other_settings) == [
        "cheaper",
        "undecided",
        "undecided",
        "dearer",
        "undecided",
        "undecided",
    ]
    assert compute_verdicts([(-100, -100)], [(-100, -100)], [(-120, -110)]) == ["same", "cheaper"]


def test_difference_within_the_confidence_interval_is_undecided():
    base = [(100, 100)] * 3
    assert compute_verdicts(base, [(90, 90), (130, 130), (95, 95)], [(110, 110), (111, 111), (112, 112)]) == [
        "undecided",
        "dearer",
    ]


def test_option_is_varied_only_for_the_methods_that_have_it():
    problem = slaplan.load("placement")
    runs = slaplan.sweep(problem, {"method.share": [0, 0.5]}, ["best-fit", "reserve"], jobs=1).runs
    expected = [slaplan.solve(problem, name).cost for name in ("best-fit", "reserve:share=0", "reserve:share=0.5")]
    assert runs["cost"].tolist() == expected


def test_negative_values_of_an_option_are_numbers():
    study = slaplan.sweep("placement", {"method.x": "-1,-2.5"}, lambda problem, x=None: None, jobs=1)
    assert [record["options"]["x"] for record in study.records] == [-1, -2.5]


def test_misspelt_execution_keyword_gets_a_suggestion():
    with pytest.raises(slaplan.InputError, match="Did you mean 'jobs'"):
        slaplan.sweep("placement", job=1)


def test_key_without_effect_gets_a_note():
    study = slaplan.sweep("placement", {"format.encoding": ["utf-8", "ascii"]}, "best-fit", jobs=1)
    assert "format.encoding changes nothing here" in study.notes[0]


@pytest.mark.parametrize("problem", PROBLEM_NAMES)
def test_every_problem_is_swept_stored_and_resumed(problem, tmp_path, skip_charts):
    study = slaplan.sweep(problem, {"seed": [0, 1]}, FAST_METHODS[problem], jobs=1, out=tmp_path)
    assert study.summary["valid"].tolist() == [2]
    checked = slaplan.check(slaplan.load(problem), tmp_path / "runs" / study.runs["key"][0])
    assert checked.cost == pytest.approx(study.runs["cost"][0], rel=1e-12)
    assert slaplan.open_study(tmp_path).runs.equals(study.runs)
    assert slaplan.sweep(problem, {"seed": [0, 1]}, FAST_METHODS[problem], jobs=1, out=tmp_path).reused == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vary", "rules.headroom=0.1,2"], "With rules.headroom=2"),
        (["--vary", "rules.move=any"], "Did you mean 'moves'"),
        (["--vary", "method.shar=1", "--method", "reserve"], "Did you mean 'method.share'"),
        (["--vary", "method.share=-1", "--method", "reserve"], "share is -1"),
        (["--vary", "seed=0..999999999999"], "over 100,000 runs"),
        (["--vary", "seed=5..1"], "upwards"),
        (["--vary", "seed="], "no values"),
        (["--vary", "seed=1", "--vary", "seed=2"], "twice"),
        (["--vary", "time_limit=0,1"], "time_limit is 0"),
        (["--variant", "growth"], "no variant 'growth'"),
        (["--jobs", "0"], "jobs is 0"),
    ],
)
def test_bad_input_stops_a_sweep_before_any_run(cli, tmp_path, arguments, message):
    outcome = cli("sweep", "placement", "--jobs", 1, "--out", tmp_path / "out", *arguments)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert message in outcome.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["runs.csv", "report.html", "summary.tex"])
def test_study_does_not_overwrite_user_files(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert cli("sweep", "placement", "--method", "best-fit", "--jobs", 1, "--out", tmp_path).exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_names_are_escaped_in_every_file(tmp_path):
    name = "=<script>$x^$|&_%"
    problem = slaplan.load("placement")
    slaplan.sweep(
        {name: problem, "b": problem.replace(rules={"move_fee": 9})}, methods="best-fit", jobs=1, out=tmp_path
    )
    page, table, markdown, latex = (
        Path(tmp_path, file).read_text() for file in ("report.html", "runs.csv", "summary.md", "summary.tex")
    )
    assert "<script" not in page and "=&lt;script&gt;$x^$|&amp;_%" in page
    assert f"'{name}," in table
    assert r"=\<script\>\$x^\$\|\&\_%" in markdown
    assert r"\$x\^{}\$\ensuremath{|}\&\_\%" in latex


@pytest.mark.parametrize("problem", PROBLEM_NAMES)
def test_varied_generator_seed_is_never_ignored(problem, tmp_path):
    runs = slaplan.sweep(
        problem, {"generate.seed": [1, 2]}, FAST_METHODS[problem], overrides={"generate.size": 30}, jobs=1
    ).runs
    assert runs["input"].is_unique and runs["cost"].notna().all()
    with pytest.raises(slaplan.InputError, match="generate has no effect"):
        slaplan.load(slaplan.new(problem, tmp_path), {"generate.seed": 1})


def test_setting_with_failed_runs_is_undecided(scenario):
    def solve_only_seed_0(problem, seed):
        return slaplan.solve(problem, "best-fit").plan if seed == 0 else None

    study = slaplan.sweep(scenario, {"seed": [0, 1, 2]}, ["dedicated", solve_only_seed_0], jobs=1)
    assert study.summary["verdict"].tolist() == ["reference", "undecided"]
    assert "solve_only_seed_0" not in study.answer()[0] and "valid in 1 of 3 runs" in study.answer()[1]
