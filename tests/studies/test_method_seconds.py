"""What a run's `method_seconds` includes and excludes."""

import importlib
import time
from pathlib import Path

import pytest
from jobs import execute_code

import slaplan
from slaplan.core.problem_registry import PROBLEM_NAMES
from slaplan.core.processes import Job
from slaplan.core.timing import Stopwatch
from slaplan.methods.registry import get_methods


@pytest.fixture
def advance_clock(monkeypatch):
    """Replace the stopwatch's clock by one that advances only through the returned function."""
    durations = []
    monkeypatch.setattr(time, "perf_counter", lambda: float(sum(durations)))
    return durations.append


def test_only_the_evaluation_of_the_reported_plan_is_excluded(monkeypatch, advance_clock):
    problem = slaplan.load("placement")
    plans = [slaplan.solve(problem, name).plan for name in ("dedicated", "best-fit", "dedicated")]
    evaluate = type(problem).evaluate
    monkeypatch.setattr(type(problem), "evaluate", lambda *arguments: advance_clock(10) or evaluate(*arguments))
    monkeypatch.setattr(type(problem), "compute_lower_bound", lambda _: advance_clock(100))
    monkeypatch.setattr(type(problem), "find_infeasibility_causes", lambda _: advance_clock(100) or ())

    def offer_plans(problem, run):
        for plan in plans:
            advance_clock(1)
            run.offer(plan)

    result = slaplan.solve(problem, slaplan.Method("offer_plans", offer_plans), progress=lambda _: advance_clock(100))
    assert result.method_seconds == 23
    assert [entry.method_seconds for entry in result.history] == [0, 1, 12]


@pytest.mark.parametrize("time_limit", [None, 60], ids=["in-process", "child-process"])
def test_imports_are_excluded(tmp_path, time_limit):
    (tmp_path / "slow_dependency.py").write_text("import time\ntime.sleep(0.4)\n")
    (tmp_path / "my.py").write_text(
        "import time\ndef sleep_briefly(problem):\n    import slow_dependency\n    time.sleep(0.05)\n"
    )
    find_and_load = importlib._bootstrap._find_and_load
    result = slaplan.solve(slaplan.load("placement"), f"{tmp_path}/my.py:sleep_briefly", time_limit=time_limit)
    assert 0.05 <= result.method_seconds <= result.seconds - 0.4
    assert importlib._bootstrap._find_and_load is find_and_load


def test_imports_of_a_child_process_are_excluded(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.setattr("slaplan.core.processes._idle_processes", [])
    (tmp_path / "slow_child_dependency.py").write_text("import time\ntime.sleep(0.4)\n")
    code = f"import sys, time; sys.path.append({str(tmp_path)!r}); import slow_child_dependency; time.sleep(0.05)"
    stopwatch = Stopwatch()
    start_time = time.monotonic()
    with stopwatch.measure_block(), Job(execute_code, code) as job:
        assert job.wait(start_time + 60)
    assert 0.04 <= stopwatch.seconds <= time.monotonic() - start_time - 0.4


@pytest.mark.parametrize("kind", PROBLEM_NAMES)
def test_tables_have_method_seconds(kind):
    problem = slaplan.load(kind)
    method = next(iter(get_methods(problem)))
    tables = (
        slaplan.compare(problem, [method]),
        slaplan.benchmark([problem], [method], reference=None, jobs=1).summary,
        slaplan.sweep(problem, methods=[method], jobs=1).summary,
    )
    assert all(0 < table["method_seconds"].item() < table["seconds"].item() for table in tables)


def test_study_of_release_0_2_0_is_charted_by_its_total_seconds():
    study = slaplan.open_study(Path(__file__).parents[1] / "releases/0.2.0/benchmark")
    assert study.summary["method_seconds"].isna().all() and "method seconds" not in study.latex()
    assert study.plot("convergence").axes[0].get_xlabel() == "seconds"
