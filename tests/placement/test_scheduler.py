"""`rules.scheduler`, and the simulation of kube-scheduler behind it."""

import numpy as np
import pandas as pd
import pytest

import slaplan
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.heuristics.placement.scheduler.padding import pad_plan
from slaplan.heuristics.placement.scheduler.simulation import simulate_scheduler
from slaplan.methods.placement.schedule import run_schedule
from slaplan.placement import Placement

TYPES = pd.DataFrame({"type": ["node"], "price": [1.0], "cpu": [4]})
# Two VMs hold these tenants, but the scheduler spreads the small ones if they arrive before the large one.
REQUESTS = pd.DataFrame({"tenant": ["large", "a", "b"], "cpu": [4, 2, 2]})


def create_problem(requests=REQUESTS, vm_types=TYPES, **keys):
    return Placement(requests=requests, vm_types=vm_types, resources=["cpu"], **keys)


def test_simulation_fails_exactly_when_the_large_tenant_is_last():
    plan = create_problem().plan_of([0, 1, 1], ["node", "node"])
    pending = simulate_scheduler(plan, plan.vm_type, 900, np.random.default_rng(0), Budget())
    assert set(pending.request) == {0}
    assert len(pending.order) == pytest.approx(300, abs=50)


def test_simulation_honours_max_per_vm_and_max_skew():
    requests = pd.DataFrame({"tenant": ["web"], "cpu": [1], "replicas": [4], "max_per_vm": [1], "max_skew": [1]})
    plan = slaplan.solve(create_problem(requests, zones=["a", "b"]), "best-fit").plan
    for vm_type, expected_count in (([0, 0, 1, 1], 0), ([0, 0, 0, 1], 1), ([0, 1], 2)):
        pending = simulate_scheduler(plan, np.array(vm_type), 5, np.random.default_rng(0), Budget())
        assert list(np.bincount(pending.order, minlength=5)) == [expected_count] * 5


@pytest.mark.parametrize("survive", ["none", "vm"])
def test_padded_plan_is_valid(survive):
    requests = pd.DataFrame({"tenant": ["large", "small"], "cpu": [4, 1], "replicas": [1, 4]})
    problem = create_problem(requests, rules={"survive": survive})
    padded_plan = pad_plan(slaplan.solve(problem, "best-fit").plan, Budget(), np.inf)
    assert slaplan.evaluate(problem, padded_plan).cost == 5 * 730


def test_solve_adds_a_vm_and_states_its_price():
    result = slaplan.solve(create_problem(rules={"scheduler": "kubernetes"}), threads=1)
    assert (result.status, result.cost, result.bound) == ("feasible", 3 * 730, pytest.approx(2 * 730))
    assert any("The price of rules.scheduler is 730" in note for note in result.notes)


def test_fleet_without_moves_needs_no_scheduler():
    today = pd.DataFrame({"vm": ["x", "y", "y"], "type": "node", "tenant": ["large", "a", "b"]})
    result = slaplan.solve(create_problem(today=today, rules={"scheduler": "kubernetes"}), threads=1)
    assert (result.status, result.cost) == ("optimal", 2 * 730)


def test_plan_is_flagged_if_the_quota_forbids_padding():
    result = slaplan.solve(create_problem(vm_types=TYPES.assign(quota=2), rules={"scheduler": "kubernetes"}), threads=1)
    assert result.cost == 2 * 730
    assert any("some may be pending" in note for note in result.notes)


def test_added_vm_keeps_its_tenants_of_today():
    requests = pd.DataFrame({"tenant": ["large", "a", "b", "c", "d"], "cpu": [2.5, 1, 1, 1, 1]})
    vms = ["v1", "v2", "v2", "v3", "v3", "idle1", "idle2", "idle3"]
    today = pd.DataFrame({"vm": vms, "type": "node", "tenant": [*requests["tenant"], None, None, None]})
    problem = create_problem(requests, today=today, rules={"scheduler": "kubernetes"})
    result = slaplan.solve(problem, threads=1)
    assert (result.cost, result.bound, result.metrics["moves"]) == (3 * 730, pytest.approx(2 * 730), 0)


def test_added_vm_is_of_the_cheapest_type_that_passes():
    vm_types = pd.DataFrame({"type": ["node", "small"], "price": [1.0, 0.9], "cpu": [4, 3]})
    problem = create_problem(pd.DataFrame({"tenant": list("abcd"), "cpu": [3, 3, 1, 1]}), vm_types)
    plan = problem.plan_of([0, 1, 0, 1], ["node", "node"])
    assert slaplan.evaluate(problem, pad_plan(plan, Budget(), np.inf)).cost == pytest.approx(2.9 * 730)


def test_padding_ends_at_the_deadline():
    with pytest.raises(TimeLimitExceeded):
        pad_plan(create_problem().plan_of([0, 1, 1], ["node", "node"]), Budget(deadline=0), np.inf)


def test_unsolved_packing_is_resumed_with_the_remaining_time(monkeypatch):
    deadlines = []

    def time_out_once(state, improvement_stages):
        deadlines.append(state.run.budget.deadline)
        if len(deadlines) == 1:
            raise TimeLimitExceeded
        run_schedule(state, improvement_stages)

    monkeypatch.setattr("slaplan.methods.placement.schedulable.run_schedule", time_out_once)
    result = slaplan.solve(create_problem(rules={"scheduler": "kubernetes"}), threads=1)
    assert result.cost == 3 * 730
    assert deadlines[1] > deadlines[0]
