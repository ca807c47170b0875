"""The solver layer compensates for the solvers' tolerances and defaults, and a `Job` can be killed."""

import math
import os
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from slaplan import InputError
from slaplan.core import processes
from slaplan.core.budget import Budget
from slaplan.core.processes import Job, ProcessDiedError
from slaplan.formulations.solver import ModelBuilder, solve_linear


def build_knapsack(scale=1.0, offset=0.0, integer=True):
    builder = ModelBuilder()
    columns = builder.add_columns(-scale * np.array([10.0, 13, 7, 8]), upper=1, integer=integer)
    builder.add_coefficients(builder.add_rows(upper=10), columns, [5, 7, 4, 5])
    return builder.build(offset)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
def test_tiny_costs_and_large_constants_hide_no_gap(solver, scale, offset):
    outcome = solve_linear(build_knapsack(scale, offset), Budget(solver=solver))
    assert outcome.status == "optimal"
    assert outcome.values.tolist() == [1, 0, 0, 1]
    assert outcome.bound - offset == pytest.approx(-18 * scale)


def test_cpsat_refuses_continuous_variables():
    assert solve_linear(build_knapsack(integer=False), Budget()).objective == pytest.approx(-10 - 13 * 5 / 7)
    with pytest.raises(InputError, match="continuous"):
        solve_linear(build_knapsack(integer=False), Budget(solver="cpsat"))


def test_highs_accepts_a_new_thread_count_and_rejects_unknown_options():
    assert [solve_linear(build_knapsack(), Budget(threads=threads)).objective for threads in (1, 2, 1)] == [-18] * 3
    with pytest.raises(ValueError, match="presolv"):
        solve_linear(build_knapsack(), Budget(), highs_options={"presolv": "off"})


def test_expired_deadline_is_not_reported_as_infeasible(solver):
    outcome = solve_linear(build_knapsack(), Budget(deadline=time.monotonic(), solver=solver))
    assert (outcome.status, outcome.bound) == ("stopped", None)


@pytest.fixture
def jobs(monkeypatch):
    """Return the module `jobs`, and make it importable in a new child process."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.setattr(processes, "_idle_processes", [])
    return import_module("jobs")


def test_unfinished_job_is_killed_and_its_reports_are_kept(jobs):
    reports = []
    with Job(jobs.report_pid_and_sleep, on_report=reports.append) as job:
        while not reports:
            assert not job.wait(time.monotonic() + 0.05)
    with pytest.raises(ProcessLookupError):
        os.kill(reports[0], 0)


def test_job_whose_process_exits_raises_process_died_error(jobs):
    with pytest.raises(ProcessDiedError), Job(jobs.exit_process) as job:
        job.wait(math.inf)
