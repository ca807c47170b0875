"""`search`, `exact` and `auto` on scenarios that are too large to enumerate."""

import numpy as np
import pandas as pd
import pytest
from placement.instances import build_from_dicts, generate_scenario
from placement.reference import ReferenceEvaluator

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.placement import consolidation
from slaplan.placement import Placement, generate
from slaplan.problems.placement import decomposition
from slaplan.problems.placement.decomposition import find_independent_subproblems


@pytest.mark.parametrize("seed", range(25))
def test_flow_model_and_milp_agree(seed):
    scenario = generate_scenario(f"pair-{seed}", tenants=5, horizon=7)
    if scenario["rules"]["moves"] == "any":
        scenario["requests"] = [row for row in scenario["requests"] if row["tenant"] != "t4" or row["start"] == 0]
    problem = build_from_dicts(scenario)
    milp, exact = (slaplan.solve(problem, method, time_limit=30, threads=1) for method in ("milp", "exact"))
    assert milp.status == exact.status
    assert milp.status == "infeasible" or milp.cost == pytest.approx(exact.cost)


@pytest.mark.parametrize("seed", range(12))
def test_search_offers_only_valid_plans(seed):
    scenario = generate_scenario(f"rules-{seed}", tenants=[30, 260][seed % 4 == 0], horizon=12)
    scenario.pop("today", None)
    scenario["rules"] = {key: value for key, value in scenario["rules"].items() if not key.startswith("max_")}
    for vm_type in scenario["vm_types"]:
        vm_type["quota"] = None
    runs = []
    result = slaplan.solve(build_from_dicts(scenario), "search", iterations=600, threads=1, progress=runs.append)
    assert runs[0].rejected is None
    vms, stays = (list(table.itertuples(index=False)) for table in result.plan.tables().values())
    assert ReferenceEvaluator(scenario).price_plan(vms, stays) == pytest.approx(result.cost)


def test_search_is_deterministic_across_thread_counts_and_improves_on_policies():
    problem = generate(size=150)
    serial = slaplan.solve(problem, "search", iterations=600, threads=1, seed=0)
    parallel = slaplan.solve(problem, "search", iterations=600, threads=2, seed=0)
    other_seed = slaplan.solve(problem, "search", iterations=600, threads=1, seed=1)
    pd.testing.assert_frame_equal(serial.plan.stays, parallel.plan.stays)
    assert other_seed.cost != serial.cost < 0.85 * slaplan.solve(problem, "reschedule").cost


def create_fragmented_fleet(max_moves):
    """Return twelve tenants of 2 to 7 cores with one VM each, two of them of the expensive type."""
    names = [f"t{i}" for i in range(12)]
    return Placement(
        requests=pd.DataFrame({"tenant": names, "cpu": np.arange(12) % 6 + 2}),
        vm_types=pd.DataFrame({"type": ["cheap", "expensive"], "price": [1, 2.5], "cpu": [10, 16]}),
        today=pd.DataFrame({"vm": names, "type": ["expensive"] * 2 + ["cheap"] * 10, "tenant": names}),
        resources=["cpu"],
        rules={"max_moves": max_moves},
    )


@pytest.mark.parametrize("max_moves", [0, 1, 3, 5, None])
def test_search_finds_optimum_within_max_moves(max_moves):
    problem = create_fragmented_fleet(max_moves)
    best = slaplan.solve(problem, "exact", time_limit=30)
    assert best.status == "optimal"
    assert problem.compute_lower_bound() == pytest.approx(best.cost)
    assert slaplan.solve(problem, "search", iterations=3000, threads=1).cost == pytest.approx(best.cost)


@pytest.mark.parametrize("method", ["search", "auto"])
def test_plan_has_no_unnecessary_move(method):
    problem = create_fragmented_fleet(None)
    plan = slaplan.solve(problem, method, iterations=1000, threads=1).plan
    for row in plan.stays.query("tenant != vm").itertuples():
        stays = plan.stays.assign(vm=lambda stays, row=row: stays["vm"].mask(stays["tenant"] == row.tenant, row.tenant))
        reverted = slaplan.evaluate(problem, {"vms": plan.vms[plan.vms["vm"].isin(stays["vm"])], "stays": stays})
        assert not reverted.valid
    assert len(plan.stays.query("tenant != vm")) <= 12 - len(plan.vms) + 2


def test_search_moves_between_requests_only_with_moves_any():
    requests = pd.DataFrame(
        {"tenant": list("abcd"), "start": [0, 0, 5, 5], "end": [100, 10, 100, 10], "cpu": [5, 5, 5, 5]}
    )
    requests = pd.concat([requests, pd.DataFrame({"tenant": ["e"], "start": [0], "end": [10], "cpu": [60]})])
    vm_types = pd.DataFrame({"type": ["small", "large"], "price": [1, 2], "cpu": [10, 80]})
    problem = Placement(requests=requests, vm_types=vm_types, resources=["cpu"])
    costs = [
        slaplan.solve(problem.replace(rules={"moves": m}), "search", iterations=2000, threads=1).cost
        for m in ("own", "any")
    ]
    assert costs == [120, 110]


def test_decomposition_at_idle_periods_sums_subproblem_optima():
    parts = [generate(size=8, seed=seed) for seed in range(3)]
    shifted = [
        part.requests.assign(tenant=part.requests["tenant"] + f"-{i}").eval(
            f"start = start + {i * 40_000}\nend = end + {i * 40_000}"
        )
        for i, part in enumerate(parts)
    ]
    combined = parts[0].replace(requests=pd.concat(shifted))
    assert len(find_independent_subproblems(combined.instance)) == 3
    result = slaplan.solve(combined, "exact", time_limit=30)
    assert result.status == "optimal"
    assert result.cost == pytest.approx(sum(slaplan.solve(part, "exact").cost for part in parts))
    cheap_idling = combined.replace(vm_types=combined.vm_types.assign(price=1e-3))
    assert len(find_independent_subproblems(cheap_idling.instance)) == 1


def test_no_decomposition_if_idle_vm_avoids_later_boot_penalties():
    rows = [(f"a{i}", 0, 1, 2) for i in range(8)] + [("b", 12, 14, 8)] + [(f"c{i}", 13, 14, 1) for i in range(8)]
    problem = Placement(
        requests=pd.DataFrame(rows, columns=["tenant", "start", "end", "cpu"]),
        vm_types=pd.DataFrame([{"type": "m", "price": 1, "cpu": 8, "boot_seconds": 60}]),
        resources=["cpu"],
        sla={"fixed_penalty": 10, "rent": {"limit_seconds": 5}},
    )
    assert len(find_independent_subproblems(problem.instance)) == 1
    assert slaplan.solve(problem, "exact").cost == pytest.approx(107.05)


@pytest.mark.parametrize("seed", range(12))
def test_decomposition_preserves_optimum(seed, monkeypatch):
    monkeypatch.setattr(decomposition, "MIN_SUBPROBLEM_REQUESTS", 1)
    scenario = generate_scenario(f"split-{seed}", tenants=4, horizon=4)
    scenario["rules"] = {"idle": scenario["rules"]["idle"]}
    for row in scenario["requests"]:
        if row["tenant"] in ("t2", "t3"):
            row["start"] += 8 + 5 * seed
            row["end"] += 8 + 5 * seed
    scenario["vm_types"] = [
        vm_type | {"peak_fee": 0, "price": vm_type["price"] or 2000} for vm_type in scenario["vm_types"]
    ]
    scenario.pop("today", None)
    milp, exact = (slaplan.solve(build_from_dicts(scenario), method, threads=1) for method in ("milp", "exact"))
    assert (exact.status, exact.cost) == (milp.status, pytest.approx(milp.cost))


def test_consolidation_model_finds_valid_optimum():
    problem = create_fragmented_fleet(3)
    problem = problem.replace(
        requests=problem.requests.assign(apart=["x", None, "x"] * 4, pinned=[True] + [False] * 11)
    )
    plans = []
    consolidation.solve_consolidation(problem.instance, Budget(), plans.append)
    evaluation = problem.evaluate(plans[0])
    assert evaluation.valid and evaluation.cost == pytest.approx(slaplan.solve(problem, "exact").cost)


def test_search_finds_valid_plan_with_zero_violation_budget():
    problem = generate(size=80).replace(rules={"prelaunch": True, "max_violations": 0})
    assert slaplan.solve(problem, "search", iterations=100, threads=1).valid


def test_decomposition_splits_zero_price_vm_across_idle_periods():
    rows = [(f"t{i}", 100 * (i // 9), 100 * (i // 9) + 1 + i % 9, 3 + i % 4) for i in range(27)]
    problem = Placement(
        requests=pd.DataFrame(rows, columns=["tenant", "start", "end", "cpu"]),
        vm_types=pd.DataFrame({"type": ["own", "rented"], "price": [0, 1], "cpu": 10, "quota": [1, None]}),
        today=pd.DataFrame([{"vm": "rack", "type": "own", "tenant": None}]),
        resources=["cpu"],
    )
    assert len(find_independent_subproblems(problem.instance)) == 3
    result = slaplan.solve(problem)
    first = slaplan.solve(problem.replace(requests=problem.requests[:9]))
    assert (result.status, result.cost) == ("optimal", pytest.approx(3 * first.cost))
