"""Among plans of equal cost, the optimising methods return one with the fewest moves."""

import random

import numpy as np
import pandas as pd
import pytest

import slaplan
from slaplan.core.budget import Budget
from slaplan.methods.placement.state import SearchState
from slaplan.methods.placement.tie_breaking import minimize_moves
from slaplan.methods.run import Run
from slaplan.placement import Placement, SearchParams, generate

VM_TYPES = pd.DataFrame({"type": ["small", "large"], "price": [1.0, 2.0], "cpu": [5, 10]})


def build_random_snapshot(seed):
    rng = random.Random(seed)
    tenants = list("abcd")
    types = {vm: rng.choice(["small", "large"]) for vm in "xyz"}
    initial_vms = [*"xyz", rng.choice("xyz")]
    return Placement(
        requests=pd.DataFrame({"tenant": tenants, "cpu": [rng.randint(1, 5) for _ in tenants]}),
        vm_types=VM_TYPES,
        today=pd.DataFrame({"vm": initial_vms, "type": [types[vm] for vm in initial_vms], "tenant": tenants}),
        resources=["cpu"],
    )


@pytest.mark.parametrize("method", ["auto", "exact", "milp", "search"])
@pytest.mark.parametrize("seed", range(4))
def test_move_count_matches_exhaustive_search(method, seed):
    problem = build_random_snapshot(seed)
    vm_types = [*problem.instance.types.name[problem.instance.initial_fleet.type], *["small"] * 4, *["large"] * 2]
    assignments = np.indices([len(vm_types)] * 4).reshape(4, -1).T
    costs = problem.price_assignments(assignments, vm_types)
    expected = (
        (assignments != problem.instance.request_arrays.initial_vm_index).sum(axis=1)[costs < costs.min() + 1e-9].min()
    )
    result = slaplan.solve(problem, method, threads=1, iterations=100)
    assert (result.cost, result.metrics["moves"]) == (pytest.approx(costs.min()), expected)


def use_plan_as_today(problem, plan):
    return problem.replace(today=plan.stays.merge(plan.vms, on="vm")[["vm", "type", "tenant"]])


def test_own_plan_as_today_needs_no_moves():
    problem = generate("snapshot", size=110, seed=1, types=6)
    first = slaplan.solve(problem, "search", iterations=0, threads=1)
    second = slaplan.solve(use_plan_as_today(problem, first.plan), "search", iterations=0, threads=1)
    assert (second.metrics["saving"], second.metrics["moves"]) == (0, 0)


def test_large_shuffled_plan_is_reduced_to_the_one_necessary_move():
    tenant_count = 3000
    initial_vm = np.arange(tenant_count) // 10
    initial_vm[-1] += 1
    names = np.arange(tenant_count).astype(str)
    problem = Placement(
        requests=pd.DataFrame({"tenant": names, "cpu": 1}),
        vm_types=VM_TYPES[1:],
        today=pd.DataFrame({"vm": initial_vm.astype(str), "type": "large", "tenant": names}),
        resources=["cpu"],
    )
    run = Run(problem.instance, Budget(iterations=0), "test")
    shuffled = np.random.default_rng(0).permutation(tenant_count) // 10
    cost = run.offer(problem.plan_of(shuffled, ["large"] * len(problem.instance.initial_fleet))).cost
    minimize_moves(SearchState(problem.instance, run, SearchParams()), seconds=1)
    assert (run.cost, run.best[1].metrics["moves"]) == (pytest.approx(cost), 1)
