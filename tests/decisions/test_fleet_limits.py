"""Fleets under a limit on types, a simulated scheduler and short time limits."""

import pickle

import numpy as np
import pandas as pd
import pytest

import slaplan
from slaplan.core.budget import Budget
from slaplan.methods.two_stage.extensive import solve_extensive_form
from slaplan.methods.two_stage.first_stages import create_first_stage
from slaplan.methods.two_stage.fleet_future import FleetFuture, _pad_with_fleet
from slaplan.methods.two_stage.stage import Outcome
from slaplan.placement import Placement
from slaplan.problems.two_stage.objective import Objective
from slaplan.studies.decisions.tasks import SolveTask, solve_future

MONTH = 730


def build_problem(prices, replicas, **keys):
    vm_types = pd.DataFrame({"type": ["x", "y"], "price": prices, "cpu": 4})
    requests = pd.DataFrame({"tenant": ["web"], "cpu": 4, "replicas": replicas})
    return Placement(requests=requests, vm_types=vm_types, resources=["cpu"], **keys)


def build_stage(problems, weights, top_up):
    descriptions = [FleetFuture(problem, top_up).describe_future() for problem in problems]
    return create_first_stage(Objective(np.array(weights), is_worst=False), descriptions, ["base", "high"])


def test_bound_allows_a_dominated_top_up_of_the_fleets_type():
    keys = {"zones": ["a", "b"], "rules": {"max_types": 1}}
    stage = build_stage([build_problem([1, 9], 1, **keys), build_problem([1, 0.9], 3, **keys)], [0.9, 0.1], 2)
    optimum = (1 + 0.1 * 2 * 2) * MONTH  # One x is bought, and two more are added although y is cheaper then.
    assert stage.solve_relaxation([[], []], np.inf, Budget()).bound == pytest.approx(optimum, rel=1e-6)


def test_extensive_form_admits_a_given_fleet_with_more_vms_than_tenants():
    problem = build_problem([1, 2], 1, rules={"max_types": 1})
    form = build_stage([problem], [1.0], 2).build_extensive_form([problem], {"x": 5})
    solution = solve_extensive_form(form, [FleetFuture(problem, 2)], Budget(solver="cpsat"))
    assert (solution.status, solution.bound) == ("optimal", pytest.approx(5 * MONTH))


def test_scheduler_uses_the_idle_vms_of_the_fleet_before_any_top_up():
    problem = Placement(
        requests=pd.DataFrame({"tenant": ["small", "large"], "cpu": [1, 3], "replicas": 2}),
        vm_types=pd.DataFrame({"type": ["x", "y"], "price": [1, 2], "cpu": 4}),
        resources=["cpu"],
    )
    plan = slaplan.solve(problem, threads=1).plan
    assert plan.vms["type"].tolist() == ["x", "x"]
    assert sorted(_pad_with_fleet(plan, np.array([2.0, 2.0]), Budget()).vms["type"]) == ["x", "x", "y", "y"]


@pytest.mark.parametrize(("max_seconds", "expected_cost"), [(0, np.inf), (100, MONTH)])
def test_run_that_is_cut_off_is_retried_if_there_is_time(monkeypatch, max_seconds, expected_cost):
    solve = FleetFuture.solve_future

    def solve_slowly(model, amounts, start, limits):
        return solve(model, amounts, start, limits) if limits["time_limit"] > 10 else Outcome(amounts)

    monkeypatch.setattr(FleetFuture, "solve_future", solve_slowly)
    task = SolveTask("fleet", 2, None, {"time_limit": 1, "threads": 1}, None, False, True, max_seconds)
    assert solve_future(pickle.dumps(build_problem([1, 2], 1)), task).outcome.cost == expected_cost


def test_directory_without_a_fleet_is_named(tmp_path):
    with pytest.raises(slaplan.InputError, match="there is no fleet here"):
        slaplan.decide(build_problem([1, 2], 1), variants={"same": {}}, plan=tmp_path)
