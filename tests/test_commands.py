"""The commands that every problem supports."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import highspy
import pandas as pd
import pytest

import slaplan
from slaplan.core.problem_registry import PROBLEM_NAMES

RESULT_KEYS = {
    "problem",
    "method",
    "status",
    "cost",
    "bound",
    "gap",
    "seconds",
    "method_seconds",
    "breakdown",
    "metrics",
    "format_version",
}


@pytest.fixture
def skip_report(monkeypatch):
    monkeypatch.setattr(slaplan.Result, "html", lambda self: '<main class="slaplan">')


@pytest.mark.parametrize("problem", PROBLEM_NAMES)
def test_new_then_solve_then_check(problem, cli, tmp_path):
    assert cli("new", problem, tmp_path).exit_code == 0
    solved = cli("solve", tmp_path / "scenario.toml", "--time-limit", 0.3, "--json", "--out", tmp_path / "out")
    checked = cli("check", tmp_path / "scenario.toml", tmp_path / "out", "--json")
    assert (solved.exit_code, checked.exit_code) == (0, 0)
    result = json.loads(solved.stdout)
    check = json.loads(checked.stdout)
    assert result.keys() == check.keys() >= RESULT_KEYS
    assert result == json.loads((tmp_path / "out" / "result.json").read_text())
    assert check["cost"] == pytest.approx(result["cost"]) == sum(result["breakdown"].values())
    assert result["bound"] <= result["cost"]


def test_new_generates_any_size_and_overwrites_nothing(cli, tmp_path):
    assert cli("new", "placement", tmp_path, "--size", 40, "--seed", 3).exit_code == 0
    generated = slaplan.placement.generate(size=40, seed=3)
    pd.testing.assert_frame_equal(slaplan.load(tmp_path).requests, generated.requests)
    assert cli("new", "placement", tmp_path).exit_code == 2
    assert len(slaplan.load(tmp_path).tenants) == 40


def test_solve_starts_from_an_initial_plan(cli, tmp_path):
    optimal = slaplan.solve(slaplan.load("placement"), "exact")
    for name, table in optimal.plan.tables().items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    arguments = "solve", "placement", "--method", "search", "--iterations", 1, "--threads", 1, "--json"
    outcome = cli(*arguments, "--initial-plan", tmp_path, "--verbose")
    assert json.loads(outcome.stdout)["cost"] == pytest.approx(optimal.cost) and "from initial" in outcome.stderr
    assert cli(*arguments, "--initial-plan", tmp_path, "--set", "rules.headroom=0.5").exit_code == 2


@pytest.mark.parametrize("command", ["solve", "compare", "sweep"])
def test_verbose_logs_to_stderr_only_for_its_command(cli, command):
    arguments = [command, "placement", "--method", "best-fit", "--json", *([] if command == "solve" else ["--jobs", 1])]
    outcome = cli(*arguments, "--verbose")
    assert "best-fit at " in outcome.stderr and json.loads(outcome.stdout)
    assert "best-fit at " not in cli(*arguments).stderr


def test_out_replaces_only_an_earlier_result(cli, tmp_path, skip_report):
    arguments = "solve", "placement", "--method", "best-fit", "--out", tmp_path
    (tmp_path / "vms.csv").write_text("mine")
    assert cli(*arguments).exit_code == 2
    assert (tmp_path / "vms.csv").read_text() == "mine"
    (tmp_path / "vms.csv").rename(tmp_path / "mine.csv")
    assert cli(*arguments).exit_code == cli(*arguments).exit_code == 0
    assert cli(*arguments, "--set", "rules.headroom=0.9").exit_code == 1
    assert slaplan.check(slaplan.load("placement"), tmp_path).valid


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.toml"], "no such scenario"),
        (["placement", "--method", "bestfit"], "Did you mean 'best-fit'"),
        (["placement", "--method", "reserve:shar=1"], "Did you mean 'share'"),
        (["placement", "--method", "reserve:share=-1"], "share is '-1'"),
        (["placement", "--set", "rules.move=any"], "unknown key 'rules.move'. Did you mean 'moves'"),
        (["placement", "--set", "sla.rent.limit_seconds=nan"], "finite"),
        (["placement", "--set", "rules.prelaunch=true", "--set", "rules.idle=false"], "launched early is idle"),
        (["placement", "--set", "format_version=2"], "Upgrade slaplan"),
        (["placement", "--set", "requests=missing.csv"], "missing.csv: no such file"),
        (["placement", "--time-limit", "0"], "time_limit is 0"),
    ],
)
def test_bad_input_exits_with_2_and_a_remedy(cli, arguments, message):
    outcome = cli("solve", *arguments)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert message in outcome.stderr


def test_names_are_escaped_in_every_output(cli, tmp_path):
    names = ["=1+1", "[red]", "\x1b[31mx"]
    cli("new", "placement", tmp_path)
    pd.DataFrame({"tenant": names, "accounts": 60}).to_csv(tmp_path / "requests.csv", index=False)
    assert cli("solve", tmp_path, "--out", tmp_path / "out").exit_code == 0
    assert "\n'=1+1," in (tmp_path / "out" / "stays.csv").read_text()
    assert cli("check", tmp_path, tmp_path / "out").exit_code == 0
    headroom_arguments = "--set", "rules.headroom=0.5"
    for outcome in (
        cli("check", tmp_path, tmp_path / "out", *headroom_arguments),
        cli("compare", tmp_path, *headroom_arguments),
    ):
        assert outcome.exit_code == 1
        assert "'=1+1'" in outcome.stdout and "'[red]'" in outcome.stdout and "\x1b" not in outcome.stdout
    assert cli("export", tmp_path, tmp_path / "model.lp").exit_code == 0
    assert not any(name in (tmp_path / "model.lp").read_text() for name in names)


@pytest.mark.parametrize("suffix", ["mps", "lp"])
def test_exported_model_has_the_same_optimum(cli, tmp_path, suffix):
    path = tmp_path / f"model.{suffix}"
    assert cli("export", "placement-snapshot", path).exit_code == 0
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(slaplan.solve(slaplan.load("placement-snapshot")).cost, rel=1e-4)


def test_compare_shares_the_best_bound_and_prices_users_functions():
    def overload_one_vm(problem):
        return problem.plan_of([0] * len(problem.requests), ["large"])

    problem = slaplan.load("placement")
    table = slaplan.compare(problem, ["best-fit", overload_one_vm, "exact"], baseline="dedicated").set_index("method")
    assert table["status"].to_dict() == {
        "dedicated": "feasible",
        "best-fit": "feasible",
        "overload_one_vm": "invalid",
        "exact": "optimal",
    }
    assert table.loc["best-fit", "gap"] == pytest.approx(1 - table.loc["exact", "cost"] / table.loc["best-fit", "cost"])
    assert table.loc["exact", "saving"] == pytest.approx(table.loc["dedicated", "gap"])


def test_bound_above_a_valid_plan_is_discarded_with_a_warning():
    def claim_false_bound(problem, run):
        run.prove(1e9)
        run.offer(slaplan.solve(problem, "dedicated").plan)

    with pytest.warns(RuntimeWarning, match="Discarded the bound"):
        result = slaplan.solve(slaplan.load("placement"), slaplan.Method("claim_false_bound", claim_false_bound))
    assert result.status == "feasible" and result.bound < result.cost


@pytest.mark.parametrize("method", ["milp", "auto"])
def test_ctrl_c_returns_the_best_plan_so_far(method):
    script = (
        "import slaplan, threading;"
        "show = lambda run: run.cost and threading.Timer(1.0, print, ['running']).start();"
        f"result = slaplan.solve(slaplan.placement.generate(size=40), {method!r}, time_limit=100, progress=show);"
        "print(f'done {result.status} {result.interrupted}')"  # one write, which the timers cannot split
    )
    with subprocess.Popen([sys.executable, "-u", "-c", script], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "done feasible True" in process.communicate(timeout=60)[0]


def test_help_imports_no_numerical_library():
    script = "import sys, slaplan.cli; print({'numpy', 'pandas', 'pyomo', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_package_runs_in_a_clone_without_links(tmp_path):
    root = Path(__file__).parents[1]
    linked_names = ("formulations", "heuristics", "data")
    for name in linked_names:
        shutil.copytree(root / name, tmp_path / name)
    shutil.copytree(root / "slaplan", tmp_path / "slaplan", ignore=shutil.ignore_patterns(*linked_names))
    script = "import slaplan; print(slaplan.solve(slaplan.load('placement'), 'best-fit').status, slaplan.data.__file__)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["feasible", str(tmp_path / "data" / "__init__.py")]


def test_built_package_runs_outside_the_checkout(tmp_path):
    root = Path(__file__).parents[1]
    source = tmp_path / "source"
    shutil.copytree(root, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "tests", "docs", "bench"))
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-compile"]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True, capture_output=True)
    script = "import slaplan; print(slaplan.__file__, slaplan.solve(slaplan.load('placement'), 'best-fit').status)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "site", text=True)
    assert output.split() == [str(tmp_path / "site" / "slaplan" / "__init__.py"), "feasible"]


def test_user_file_beside_an_older_result_is_kept(cli, tmp_path):
    (tmp_path / "result.json").write_text('{"format_version": 1, "problem": "placement"}')
    (tmp_path / "vms.csv").write_text("ours")
    (tmp_path / "moves.csv").write_text("mine")
    outcome = cli("solve", "placement", "--method", "best-fit", "--out", tmp_path)
    assert outcome.exit_code == 2 and "holds moves.csv, which" in outcome.stderr


def test_user_table_beside_a_result_without_a_plan_is_kept(cli, tmp_path, skip_report):
    arguments = "solve", "placement", "--set", "rules.headroom=0.9", "--out", tmp_path
    assert cli(*arguments).exit_code == cli(*arguments).exit_code == 1
    (tmp_path / "vms.csv").write_text("mine")
    assert cli(*arguments).exit_code == 2
