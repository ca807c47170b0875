import json
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import slaplan
from slaplan.reports.benchmark_charts import compute_primal_gaps
from slaplan.studies.benchmarks.suite_files import list_suite_names
from slaplan.studies.benchmarks.suites import expand_members


def overload_one_vm(problem):
    return problem.plan_of(np.zeros(len(problem.requests), dtype=int), ["small"])


def test_distance_from_optimum_and_gap_to_bound_are_averaged_separately(tmp_path):
    small = [slaplan.placement.generate(size=5, seed=seed) for seed in range(3)]
    large = slaplan.placement.generate(size=60)
    prover = slaplan.Method("prover", prove_if_small)
    methods = ["dedicated", "best-fit", overload_one_vm]
    study = slaplan.benchmark([*small, large], methods, reference=prover, jobs=1, out=tmp_path)

    optimal_costs, best_fit_costs, dedicated_costs = (
        np.array([slaplan.solve(problem, name).cost for problem in small])
        for name in ("exact", "best-fit", "dedicated")
    )
    row = study.summary.set_index("method").loc["best-fit"]
    assert (row["runs"], row["proven"], row["open"], row["proofs"]) == (4, 3, 1, 0)
    assert row["over_optimum"] == pytest.approx((best_fit_costs / optimal_costs - 1).mean())
    assert row["gap"] == pytest.approx(slaplan.solve(large, "best-fit").gap)
    paired = study.by_size.set_index(["size", "method"]).loc["5", "best-fit"]
    expected = stats.ttest_1samp(1 - best_fit_costs / dedicated_costs, 0).confidence_interval()
    assert (paired["saving_low"], paired["saving_high"]) == pytest.approx(expected)

    assert study.summary["method"].tolist() == ["dedicated", "best-fit", "overload_one_vm"]
    assert study.summary["valid"].tolist() == [4, 4, 0]
    assert set(study.runs.query("method == 'overload_one_vm'")["status"]) == {"invalid"}
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        *study.list_file_names(),
        "runs",
        "study.json",
        "report.html",
    }
    assert slaplan.open_study(tmp_path).summary.equals(study.summary)
    index = json.loads((tmp_path / "study.json").read_text())
    assert index["versions"]["numpy"] == np.__version__ and len({run["input"] for run in index["runs"]}) == 4


def prove_if_small(problem, run):
    if len(problem.tenants) < 10:
        result = slaplan.solve(problem, "exact")
        run.offer(result.plan)
        run.prove(result.bound)


def test_bound_above_the_cost_of_another_run_is_discarded():
    def claim_false_bound(problem, run):
        run.prove(run.offer(slaplan.solve(problem, "dedicated").plan).cost)

    methods = [slaplan.Method("claim_false_bound", claim_false_bound), "best-fit"]
    with pytest.warns(RuntimeWarning, match="Discarded the bound"):
        study = slaplan.benchmark(["placement"], methods, reference=None, jobs=1)
        assert study.runs["status"].tolist() == ["feasible", "feasible"]
    assert study.summary["proofs"].tolist() == [0, 0]


def test_directory_and_suite_file_expand_to_their_instances(cli, tmp_path):
    slaplan.new("reservation", tmp_path / "a")
    slaplan.new("reservation", tmp_path / "deep/b", size=20)
    (tmp_path / "c.toml").write_text('problem = "reservation"\n[generate]\nsize = 9\n')
    (tmp_path / "suite.toml").write_text(
        '[[suite]]\nscenario = "a"\nfiles = { classes = "**/classes.csv" }\n'
        '[[suite]]\nproblem = "reservation"\nvary.generate.seed = "1..2"\n'
    )

    def list_run_values(suite):
        return [
            run["values"] for run in json.loads(cli("compare", suite, "--method", "auto", "--jobs", 1, "--json").stdout)
        ]

    assert list_run_values(tmp_path) == [{"instance": name} for name in ("a", "c", "deep/b")]
    assert list_run_values(tmp_path / "suite.toml") == [
        {"instance": "a/classes.csv"},
        {"instance": "deep/b/classes.csv"},
        *({"instance": "suite", "generate.seed": seed} for seed in (1, 2)),
    ]
    slaplan.new("leases", tmp_path / "d")
    assert "mix problems" in cli("compare", tmp_path, "--jobs", 1).stderr


@pytest.mark.parametrize("name", list_suite_names())
def test_bundled_suites_load(name):
    specs = expand_members({name: name}, {}, {})
    assert len(specs) == 15 and specs[0].load_problem().kind == name.partition("-")[0]


def test_out_changes_nothing_in_a_comparison(cli, tmp_path, skip_charts):
    arguments = "compare", "placement", "--method", "best-fit", "--baseline", "dedicated", "--json"
    direct_runs, stored_runs = (
        json.loads(cli(*arguments, *extra_arguments).stdout) for extra_arguments in ([], ["--out", tmp_path])
    )
    for name in ("method", "status", "cost", "bound", "saving"):
        assert [run[name] for run in direct_runs] == [run[name] for run in stored_runs]


def test_records_and_convergence_chart_name_the_stages():
    def improve_in_two_stages(problem, run):
        for name in ("dedicated", "best-fit"):
            with run.stage(f"$ {name}"):
                run.offer(slaplan.solve(problem, name).plan)

    study = slaplan.benchmark("placement", [slaplan.Method("staged", improve_in_two_stages)], reference=None, jobs=1)
    record = study.records[0]
    assert record["history_stages"][-3:] == ["staged", "$ dedicated", "$ best-fit"]
    stage_axes = study.plot("convergence").axes[1]
    assert [label.get_text() for label in stage_axes.get_yticklabels()] == [r"\$ dedicated", r"\$ best-fit"]
    assert [line.get_xdata()[0] for line in stage_axes.lines] == record["history_method_seconds"][-2:]


def test_convergence_follows_the_history():
    gaps = compute_primal_gaps([[0.1, None, 5], [1, 20, 5], [3, 10, 6]], 10, np.array([0.5, 1, 2, 3]))
    assert gaps.tolist() == [1, 0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("absent.py:f", "No such file"),
        ("my.py:god", "Did you mean 'good'"),
        ("my.py", "defines no ''"),
        ("my.py:good:shar=1", "Did you mean 'share'"),
        ("my.py:policy", "@slaplan.online"),
        (
            "my.py:broken",
            "ZeroDivisionError: division by zero (",
        ),
        ("my.py:listing", "is not a plan"),
        ("bad.py:f", "SyntaxError"),
    ],
)
def test_error_in_a_method_file_is_reported(cli, tmp_path, monkeypatch, method, message):
    monkeypatch.chdir(tmp_path)
    Path("bad.py").write_text("def f(:")
    Path("my.py").write_text(
        "good = lambda problem, share=0: None\npolicy = lambda fleet, request: 0\n"
        "broken = lambda problem: 1 / 0\nlisting = lambda problem: [1]\n"
    )
    outcome = cli("solve", "placement", "--method", method)
    assert outcome.exit_code == 2 and message in outcome.stderr


def test_user_method_receives_options_and_seed_and_prints_to_stderr(cli, tmp_path):
    (tmp_path / "my.py").write_text(
        "import slaplan\ndef f(problem, seed, share=0.0, name='x'):\n    print(repr((seed, share, name)))\n"
        "    return slaplan.solve(problem, 'reserve', share=share).plan\n"
    )
    outcome = cli("solve", "placement", "--method", f"{tmp_path}/my.py:f:share=0.5,name=7", "--seed", 4, "--json")
    assert "(4, 0.5, '7')" in outcome.stderr
    assert json.loads(outcome.stdout)["cost"] == slaplan.solve(slaplan.load("placement"), "reserve:share=0.5").cost


def test_user_method_is_stopped_at_the_time_limit():
    result = slaplan.solve(slaplan.load("placement"), lambda problem: time.sleep(600), time_limit=0.01)
    assert result.status == "unknown" and "time limit" in result.notes[-1]


def test_seed_bound_by_partial_is_not_overridden():
    received_seeds = []
    slaplan.solve(slaplan.load("placement"), partial(lambda problem, seed: received_seeds.append(seed), seed=5), seed=1)
    assert received_seeds == [5]


def test_variations_of_an_instance_are_not_independent():
    problems = [slaplan.placement.generate(size=5, seed=seed) for seed in range(2)]
    table = slaplan.compare(
        problems, ["dedicated", "best-fit"], vary={"rules.move_fee": "0..2"}, reference=None, jobs=1
    )
    assert table[["runs", "pairs"]].to_numpy().tolist() == [[6, 2], [6, 2]]


def test_interrupted_runs_are_pending_and_not_failed():
    def interrupt_after_seed_0(problem, seed):
        if seed:
            raise KeyboardInterrupt
        return slaplan.solve(problem, "best-fit").plan

    study = slaplan.benchmark(
        ["placement"], [interrupt_after_seed_0, "dedicated"], seeds=[0, 1], reference=None, jobs=1
    )
    assert study.summary[["runs", "valid"]].to_numpy().tolist() == [[1, 1], [0, 0]]
    assert "no valid plan" not in study.html() and not study.complete


def test_tenant_and_method_names_are_escaped_in_html():
    problem = slaplan.load("placement")
    renamed_problem = problem.replace(requests=problem.requests.replace({"tenant": {"birch": "<script>"}}))
    methods = {"<script>$x^$": "best-fit", "small": overload_one_vm}
    page = slaplan.benchmark({"<script>": renamed_problem}, methods, reference=None, jobs=1).html()
    assert "<script" not in page and "tenant &#39;&lt;script&gt;&#39;" in page
