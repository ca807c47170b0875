"""Solvers behind Pyomo. SCIP is a development dependency, and the others are skipped where they are absent."""

import math
import time
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from placement.instances import build_from_dicts, solve_exhaustively
from pyomo.contrib.appsi.solvers import Highs
from pyomo.contrib.solver.solvers.scip.scip_direct import ScipDirect
from pyomo.opt import SolverResults, TerminationCondition

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.solver import ModelBuilder, pyomo_solvers, solve_in_process
from slaplan.methods.solver_selection import select_solver


def build_knapsack(min_weight=0, max_weight=10, integer=True):
    builder = ModelBuilder()
    columns = builder.add_columns([-10, -13, -8, 0], upper=1, integer=integer)
    builder.add_coefficients(builder.add_rows(min_weight, max_weight), columns[:3], [6, 7, 4])
    return builder.build(offset=3)


class ScriptedSolver:
    """A solver object that reports `condition` without a solution, and records its call."""

    def __init__(self, condition):
        self.condition = condition

    def solve(self, model, **keywords):
        self.keywords = keywords
        results = SolverResults()
        results.solver.termination_condition = self.condition
        return results


@pytest.mark.parametrize("name", ["scip", "cbc", "glpk", "gurobi", "cplex", "appsi_highs", ScipDirect, Highs])
def test_statuses_and_bounds(name):
    try:
        budget = select_solver(Budget(time.monotonic() + 60), name if isinstance(name, str) else name(), {})
    except slaplan.InputError:
        assert name in ("cbc", "glpk", "gurobi", "cplex")
        pytest.skip(f"{name} is not installed")
    for start in (None, np.array([1.0, 0, 0, 0])):
        outcome = solve_in_process(build_knapsack(), budget, start)
        assert (outcome.status, outcome.objective, outcome.bound) == ("optimal", -15, pytest.approx(-15))
    assert solve_in_process(build_knapsack(9, 9), budget).status == "infeasible"
    assert solve_in_process(build_knapsack(integer=False), budget).bound == pytest.approx(-5 - 13 * 6 / 7)


@pytest.mark.parametrize("seed", range(6))
def test_scip_matches_exhaustive_search(seed):
    scenario, optimum = solve_exhaustively(seed)
    result = slaplan.solve(build_from_dicts(scenario), "milp", solver=ScipDirect(), threads=1)
    expected = ("infeasible", None) if optimum is None else ("optimal", pytest.approx(optimum))
    assert (result.status, result.cost) == expected


def test_model_without_constraints_is_solved():
    builder = ModelBuilder()
    builder.add_columns([5.0], lower=1, upper=1)
    outcome = solve_in_process(builder.build(), Budget(solver="scip"))
    assert (outcome.status, outcome.objective, outcome.bound) == ("optimal", 5, 5)


def test_command_line_passes_the_solver_and_its_options(cli, tmp_path):
    scenario = slaplan.new("leases", tmp_path / "scenario", size=4, seed=2)
    outcome = cli("solve", scenario, "--method", "milp", "--solver", "scip:limits/nodes=1000", "--json")
    assert outcome.exit_code == 0 and '"status": "optimal"' in outcome.output


def test_solver_object_gets_the_limits_and_keeps_its_settings():
    calls = []

    class RecordingScip(ScipDirect):
        def solve(self, model):
            calls.append(self.config.value())
            return super().solve(model)

    solver = RecordingScip(solver_options={"limits/nodes": 50})
    settings = solver.config.value()
    budget = select_solver(Budget(time.monotonic() + 30, gap=0.25), solver, {"limits/stallnodes": 9})
    solve_in_process(build_knapsack(), budget, np.zeros(4))
    assert 0 < calls[0]["time_limit"] <= 30 and calls[0]["rel_gap"] == 0.25 and calls[0]["warmstart_discrete_vars"]
    assert calls[0]["solver_options"] == {"limits/nodes": 50, "limits/stallnodes": 9}
    assert solver.config.value() == settings


@pytest.mark.parametrize(("seconds", "expected_status"), [(math.inf, "infeasible"), (0, "stopped")])
def test_infeasibility_at_the_time_limit_is_no_proof(seconds, expected_status, monkeypatch):
    monkeypatch.setattr(pyomo_solvers, "MIN_TIME_LIMIT_SECONDS", 1e-9)
    budget = select_solver(Budget(), ScriptedSolver(TerminationCondition.infeasible), {})
    outcome = solve_in_process(build_knapsack(), replace(budget, deadline=time.monotonic() + seconds))
    assert outcome.status == expected_status


def test_unusable_solver_is_named():
    model = slaplan.build_model(slaplan.leases.generate(size=3, seed=2))
    absent_solver = pyo.SolverFactory("cbc", executable="absent/cbc", validate=False)
    for solver, message in [
        ("gurobbi", "Did you mean 'gurobi'"),
        ("baron", "baron is not installed"),
        (absent_solver, "cbc"),
        ("scip:fast", "NAME:KEY=VALUE"),
        ("highs:presolv=off", "no option presolv"),
        ("cpsat:a=1", "takes no options"),
        (ScipDirect(solver_options={"limits/nodez": 1}), "scip_direct failed"),
        (ScriptedSolver(TerminationCondition.licensingProblems), "licensingProblems"),
        (3, "solver"),
    ]:
        with pytest.raises(slaplan.InputError, match=message):
            slaplan.solve_model(model, solver=solver)
