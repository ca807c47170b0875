"""Scenarios and changed models on which a solver's tolerances or a model's scope can produce a false proof."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pyomo.core as pyo
import pytest
from leases.instances import build_problem as build_leases
from scaling.instances import build_single_type as build_scaling

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.placement.flow import network
from slaplan.formulations.placement.flow.diving import DivingHeuristic
from slaplan.formulations.solver import ModelBuilder, SolverResult, highs, solve_in_process

CASES = Path(__file__).parent / "cases"

pytestmark = pytest.mark.filterwarnings("error:Discarded")


def assert_optimal(result, cost):
    assert (result.status, result.cost) == ("optimal", pytest.approx(cost, abs=1e-4))


def build_placement_model():
    """Three small VMs cost 0.30 an hour, and one large VM costs 0.35."""
    requests = pd.DataFrame({"tenant": list("abc"), "cpu": 3})
    vm_types = pd.DataFrame({"type": ["small", "large"], "price": [0.1, 0.35], "cpu": [4, 12]})
    return slaplan.build_model(slaplan.placement.Placement(requests=requests, vm_types=vm_types, resources=["cpu"]))


@pytest.mark.parametrize(
    ("case", "method", "optimum"), [("large-fee", "milp", 1.4514), ("large-penalty", "exact:prune=false", 0.2917)]
)
def test_deterrent_does_not_hide_prices(case, method, optimum, solver):
    assert_optimal(slaplan.solve(slaplan.load(CASES / case), method, solver=solver, time_limit=60), optimum)


def test_deterrent_does_not_hide_payments(solver):
    model = slaplan.build_model(slaplan.load(CASES / "large-lease-penalty"))
    assert_optimal(slaplan.solve_model(model, solver=solver, time_limit=60), 0.685)


@pytest.mark.parametrize("quota", [None, 2])
def test_unpaid_deterrent_with_prelaunch_keeps_the_optimum(quota):
    rng = random.Random(4)
    starts = [rng.randint(0, 9) for _ in range(7)]
    requests = pd.DataFrame({"tenant": list("abcdefg"), "start": starts})
    requests["end"] = [start + rng.randint(1, 6) for start in starts]
    requests["cpu"] = [rng.randint(1, 5) for _ in starts]
    vm_types = pd.DataFrame({"type": ["small", "large"], "price": [0.0382, 0.0873], "cpu": [4, 8]})

    def solve_with_penalty(method, fixed_penalty):
        problem = slaplan.placement.Placement(
            requests=requests,
            vm_types=vm_types.assign(boot_seconds=120, quota=[quota, None]),
            resources=["cpu"],
            rules={"prelaunch": True},
            sla={"fixed_penalty": fixed_penalty, "rent": {"limit_seconds": 30, "penalty_per_second": 0.01}},
        )
        return slaplan.solve(problem, method, threads=2, time_limit=60)

    expected = solve_with_penalty("milp", fixed_penalty=10)
    assert expected.status == "optimal" and expected.breakdown["penalty"] == 0
    for method in ("auto", "milp"):
        assert_optimal(solve_with_penalty(method, fixed_penalty=1e10), expected.cost)


def test_branch_without_columns_is_not_infeasible():
    requests = pd.DataFrame({"tenant": ["a", "b"], "start": [0, 1], "end": [1, 2], "cpu": 3})
    vm_types = pd.DataFrame({"type": ["small", "large"], "price": [1.0, 2.0], "cpu": [4, 8]})
    problem = slaplan.placement.Placement(requests=requests, vm_types=vm_types, resources=["cpu"])
    flow_network = network.build_network(problem.instance, 1000, Budget())
    diving = DivingHeuristic(problem.instance, flow_network, Budget(), lambda: math.inf, lambda plan: None)
    lower = diving.master.lower.copy()
    upper = diving.master.upper.copy()
    first_slice, second_slice = diving.constraints.counts.running[:, 0]
    lower[first_slice] = 1
    upper[second_slice] = 0
    assert diving.solve_relaxation(flow_network.graph, lower, upper, [], math.inf).bound == pytest.approx(3)


def test_zero_costs_give_a_plan(cli, tmp_path):
    assert cli("solve", CASES / "zero-cost", "--out", tmp_path).exit_code == 0
    result = json.loads((tmp_path / "result.json").read_text())
    expected = slaplan.solve(slaplan.load(CASES / "zero-cost"), "exact:prune=false")
    assert (result["status"], result["cost"]) == ("optimal", pytest.approx(expected.cost))


def test_penalty_does_not_amplify_rounding_of_throughput():
    vm_types = pd.DataFrame({"type": ["a"], "price": 60, "count": 4, "initial": 3, "throughput": 0.7})
    assert_optimal(slaplan.solve(build_scaling([2.1, 2.1], vm_types=vm_types, penalty_per_violation=1e15)), 6)


def test_deterrent_price_does_not_absorb_later_prices():
    vm_types = pd.DataFrame({"type": ["a", "b"], "price": [6, 1e15], "count": 1, "initial": [1, 0], "throughput": 100})
    prices = pd.DataFrame({"time": [60], "type": ["b"], "price": [5.4]})
    problem = build_scaling([50] * 4, vm_types=vm_types, prices=prices)
    assert_optimal(slaplan.solve(problem, "dp"), 0.1 + 3 * 0.09)


def test_row_with_tiny_coefficients_holds(solver):
    model = build_placement_model()
    model.one_vm = pyo.Constraint(expr=1e-10 * sum(model.on.values()) <= 1e-10)
    result = slaplan.solve_model(model, solver=solver)
    assert (result.status, len(result.plan.vms)) == ("optimal", 1)


def test_unrepresentable_row_is_named_and_the_remedy_works(solver):
    model = build_placement_model()
    model.is_used = pyo.Var(domain=pyo.Binary)
    model.big_m = pyo.Constraint(expr=sum(model.on.values()) <= 1e15 * model.is_used)
    with pytest.raises(slaplan.InputError, match="constraint big_m"):
        slaplan.solve_model(model, solver=solver)
    model.big_m.set_value(sum(model.on.values()) <= 3 * model.is_used)
    assert slaplan.solve_model(model, solver=solver).status == "optimal"


@pytest.mark.parametrize("big_m", [1e9, 5e11])
def test_big_m_does_not_hide_a_violation(big_m, solver):
    model = build_placement_model()
    model.count = pyo.Var(domain=pyo.NonNegativeIntegers)
    model.has_many = pyo.Var(domain=pyo.Binary)
    model.link = pyo.Constraint(expr=model.count == sum(model.on.values()))
    model.one_vm = pyo.Constraint(expr=model.count <= 1 + big_m * model.has_many)
    model.four_vms = pyo.Constraint(expr=model.count >= 4 - big_m * (1 - model.has_many))
    result = slaplan.solve_model(model, solver=solver)
    assert result.bound <= 0.35 * 730 * (1 + 1e-9)
    assert result.plan is None or len(result.plan.vms) == 1
    assert result.status == "optimal" or "constraint four_vms" in result.notes[-1]


def test_inverted_bounds_are_infeasible(solver):
    model = build_placement_model()
    model.count = pyo.Var(domain=pyo.Integers, bounds=(3, 1))
    model.link = pyo.Constraint(expr=sum(model.on.values()) == model.count)
    assert slaplan.solve_model(model, solver=solver).status == "infeasible"


def test_stepped_domain_is_enforced(solver):
    model = build_placement_model()
    model.count = pyo.Var(domain=pyo.RangeSet(0, 20, 2))
    model.link = pyo.Constraint(expr=sum(model.on.values()) == model.count)
    assert len(slaplan.solve_model(model, solver=solver).plan.vms) == 2


def test_unsupported_domain_and_fixed_value_are_named():
    model = build_placement_model()
    model.sizes = pyo.Set(initialize=[1, 2, 7])
    model.count = pyo.Var(domain=model.sizes)
    model.link = pyo.Constraint(expr=sum(model.on.values()) == model.count)
    with pytest.raises(slaplan.InputError, match="domain of the variable count"):
        slaplan.solve_model(model)
    model.count.fix(3, skip_validation=True)
    with pytest.raises(slaplan.InputError, match="count is fixed at 3"):
        slaplan.solve_model(model)


@pytest.mark.parametrize("values", [[0.0, 0.0], [0.5, 0.5], [2.0, -1.0]])
def test_invalid_solver_answer_is_discarded(values, monkeypatch):
    builder = ModelBuilder()
    builder.add_coefficients(builder.add_rows(lower=1), builder.add_columns([1.0, 2.0], upper=1))
    monkeypatch.setattr(highs, "solve_with_highs", lambda *_, **__: SolverResult("optimal", np.array(values)))
    outcome = solve_in_process(builder.build(), Budget())
    assert (outcome.status, outcome.values) == ("stopped", None)


def test_clone_is_solved_with_its_own_constraints():
    model = slaplan.build_model(build_leases([{}], [{"deadline": 10, "payment": payment} for payment in (10, 20)]))
    clone = model.clone()
    clone.refused[0].fix(0)
    assert_optimal(slaplan.solve_model(clone), 20)
    assert_optimal(slaplan.solve_model(model), 10)


def test_lease_that_must_be_served_may_start_late():
    problem = build_leases([{}], [{"max_wait": 0, "penalty_wait": 1e12}] * 2)
    model = slaplan.build_model(problem)
    model.refused.fix(0)
    assert_optimal(slaplan.solve_model(model), 1e12)


@pytest.mark.parametrize("kind", ["placement", "leases"])
def test_relaxed_model_gives_the_value_of_the_relaxation(kind):
    model = slaplan.build_model(getattr(slaplan, kind).generate(size=6, seed=2))
    for variable in model.component_data_objects(pyo.Var):
        variable.bounds = variable.bounds  # stores the bounds that the old domain implies
        variable.domain = pyo.Reals
    assert slaplan.solve_model(model).bound == pytest.approx(pyo.value(model.cost), abs=1e-5)


def test_reservation_model_holds_plans_that_cost_more_than_shared():
    model = slaplan.build_model(slaplan.reservation.generate("paper"))
    model.wide = pyo.Constraint(expr=model.limit[0] - model.limit[1] >= 30)
    result = slaplan.solve_model(model, time_limit=60)
    expected = slaplan.reservation.fewest_servers([150, 150], [0.005, 0.05], [0, 30])
    assert_optimal(result, expected.servers)
    model.wide.set_value(model.servers >= 1000)
    assert slaplan.solve_model(model).status == "unknown"


def test_reservation_plan_has_the_servers_of_the_model():
    model = slaplan.build_model(slaplan.reservation.generate("paper"))
    model.racks = pyo.Var(domain=pyo.NonNegativeIntegers)
    model.whole_racks = pyo.Constraint(expr=model.servers == 16 * model.racks)
    assert_optimal(slaplan.solve_model(model, time_limit=60), 320)
