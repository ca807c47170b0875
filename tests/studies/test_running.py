"""Runs in other processes: the costs are the same everywhere, and a crash loses no other run."""

import functools
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import LocalCluster

import slaplan
from slaplan.core.problem_registry import PROBLEM_NAMES
from slaplan.methods.serialization import serialize_by_value
from slaplan.methods.sources import MethodSource
from slaplan.studies.execution.checksums import compute_checksum, compute_problem_checksum

THREE_FUTURES = Path(__file__).parents[1] / "cases" / "three-futures"
METHODS_SOURCE = """
import os, pathlib, time
import slaplan
from sibling_module import SHARE

def solve_with_reserve(problem):
    return slaplan.solve(problem, "reserve", share=SHARE).plan

def solve_and_log(problem, seed):
    while seed >= 3 and not pathlib.Path("go").exists():
        pathlib.Path(f"waiting-{seed}").touch()
        time.sleep(0.05)
    with open("log", "a") as log:
        print(seed, file=log)
    return solve_with_reserve(problem) if seed != 1 else 1 / 0

def crash_on_seed_1(problem, seed):
    return os._exit(1) if seed == 1 else solve_with_reserve(problem)
"""


@pytest.fixture
def working_directory(tmp_path, monkeypatch, skip_charts):
    monkeypatch.chdir(tmp_path)
    Path("user_methods.py").write_text(METHODS_SOURCE)
    Path("sibling_module.py").write_text("SHARE = 0.3")
    Path("scenario.toml").write_text('problem = "placement"\n[generate]\nsize = 12\n')
    return tmp_path


def test_costs_are_the_same_serially_in_parallel_and_on_dask(working_directory):
    def compute_costs(**keywords):
        vary = {"generate.seed": "0..3", "rules.move_fee": [0, 20]}
        methods = ["search", "user_methods.py:solve_with_reserve"]
        return slaplan.sweep("scenario.toml", vary, methods, iterations=40, **keywords).runs["cost"].tolist()

    # The worker starts before the directory is on the path, so it cannot import the user's files.
    with LocalCluster(1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        on_dask = compute_costs(scheduler=cluster.scheduler_address, jobs=1)
        decision_on_dask = slaplan.decide(THREE_FUTURES, scheduler=cluster.scheduler_address)
    assert decision_on_dask.cost == slaplan.decide(THREE_FUTURES, jobs=2).cost == pytest.approx(4745)
    assert compute_costs(jobs=1) == compute_costs(jobs=2) == on_dask
    assert len(set(on_dask)) > 8


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_stopped_study_leaves_no_process_and_resumes(working_directory, cli, stop_signal):
    arguments = [
        "sweep",
        "scenario.toml",
        "--method",
        "user_methods.py:solve_and_log",
        "--seeds",
        "0..5",
        "--out",
        "out",
        "--json",
    ]
    with psutil.Popen([sys.executable, "-m", "slaplan", *arguments, "--jobs", "2"], start_new_session=True) as study:
        while len(list(working_directory.glob("out/runs/[!.]*"))) < 3 or not Path("waiting-4").exists():
            assert study.poll() is None
            time.sleep(0.05)
        workers = study.children(recursive=True)
        (os.killpg if stop_signal == signal.SIGINT else os.kill)(study.pid, stop_signal)
        assert study.wait() == (130 if stop_signal == signal.SIGINT else -stop_signal)
    while running := [worker for worker in workers if is_running(worker)]:
        assert time.time() - running[0].create_time() < 200
        time.sleep(0.05)
    assert slaplan.open_study("out").runs["status"].tolist() == ["feasible", "failed", "feasible", *["pending"] * 3]

    Path("go").touch()
    runs = json.loads(cli(*arguments, "--jobs", 1, "--no-retry-failed").stdout)
    assert sorted(Path("log").read_text().split()) == list("012345")
    assert [run["status"] for run in runs] == ["feasible", "failed", *["feasible"] * 4]
    assert "ZeroDivisionError" in runs[1]["error"] and "user_methods.py, line" in runs[1]["error"]
    cli(*arguments, "--jobs", 1)
    assert sorted(Path("log").read_text().split()) == list("0112345")


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_worker_crash_fails_only_its_run(working_directory):
    runs = slaplan.sweep("scenario.toml", methods="user_methods.py:crash_on_seed_1", seeds="0..3", jobs=2).runs
    assert runs["status"].tolist() == ["feasible", "failed", "feasible", "feasible"]


def test_changed_input_invalidates_the_run(working_directory):
    def count_reused(**keywords):
        return slaplan.sweep(
            "my_scenario", methods="user_methods.py:solve_with_reserve", out="out", jobs=1, **keywords
        ).reused

    slaplan.new("placement", "my_scenario")
    assert (count_reused(), count_reused(), count_reused(time_limit=99)) == (0, 1, 0)
    prices = Path("my_scenario/vm_types.csv")
    prices.write_text(prices.read_text().replace(",", ";"))
    assert count_reused() == 1
    prices.write_text(prices.read_text().replace("small;0.", "small;1."))
    assert count_reused() == 0
    Path("user_methods.py").write_text(METHODS_SOURCE.replace("share=SHARE", "share=SHARE / 2"))
    assert count_reused() == 0


def test_checksums_agree_between_processes_and_survive_a_solve():
    script = (
        "import slaplan; from slaplan.studies.execution.checksums import compute_problem_checksum\n"
        f"for name in {PROBLEM_NAMES}: print(compute_problem_checksum(slaplan.load(name)))"
    )
    problems = [slaplan.load(name) for name in PROBLEM_NAMES]
    for problem in problems:
        slaplan.solve(problem, time_limit=0.1)
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        *map(compute_problem_checksum, problems)
    ]


def test_checksum_depends_on_closure_values():
    def create_closure(factor):
        return lambda problem: factor

    assert (
        compute_checksum(create_closure(1))
        == compute_checksum(create_closure(1))
        != compute_checksum(create_closure(2))
    )


def test_change_in_a_transitively_imported_module_invalidates_the_run(working_directory):
    Path("deep.py").write_text(
        "import slaplan\nfrom random import choice\n"
        "def f(problem):\n    import middle\n    return slaplan.solve(problem, choice([middle.last.NAME])).plan"
    )
    Path("middle.py").write_text("import last")
    costs = []
    for name in ("dedicated", "dedicated", "best-fit"):
        Path("last.py").write_text(f"NAME = {name!r}")
        study = slaplan.sweep("placement", methods="deep.py:f", out="out", jobs=1)
        costs.append((study.reused, study.runs["cost"][0]))
    dedicated_cost, best_fit_cost = (
        slaplan.solve(slaplan.load("placement"), name).cost for name in ("dedicated", "best-fit")
    )
    assert costs == [(0, dedicated_cost), (1, dedicated_cost), (0, best_fit_cost)]


def test_method_files_import_their_respective_sibling_modules(working_directory):
    for name in ("dedicated", "best-fit"):
        Path(name).mkdir()
        Path(name, "util.py").write_text(f"NAME = {name!r}")
        Path(name, "my.py").write_text(
            "import slaplan\ndef f(problem):\n    from util import NAME\n    return slaplan.solve(problem, NAME).plan"
        )
    costs = slaplan.compare(
        slaplan.load("placement"), ["dedicated/my.py:f", "best-fit/my.py:f", "dedicated", "best-fit"]
    )
    assert costs["cost"][:2].tolist() == costs["cost"][2:].tolist()


def test_method_loads_without_its_files(working_directory):
    source = MethodSource.from_file("user_methods.py", "SHARE")
    for file in ("user_methods.py", "sibling_module.py"):
        Path(file).unlink()
    assert source.load() == 0.3


@functools.cache
def count_recursively(count):
    return count and 1 + count_recursively(count - 1)


def test_cached_function_is_pickled_by_value():
    copy = pickle.loads(serialize_by_value(count_recursively))
    assert copy is not count_recursively and copy(3) == 3


def test_checksum_covers_unhashable_cells_and_ignores_random_state():
    assert compute_checksum(pd.DataFrame({"a": [[1]]})) != compute_checksum(pd.DataFrame({"a": [[2]]}))
    before = compute_checksum(random.choice)
    random.random()
    assert compute_checksum(random.choice) == before
