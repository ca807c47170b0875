import highspy
import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type, generate_scenario
from scaling.reference import ReferenceModel

import slaplan
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.formulations.scaling import dp, lattice
from slaplan.methods.scaling import auto, exact
from slaplan.problems.scaling import bounds
from slaplan.problems.scaling.pricing import Weights
from slaplan.scaling import Scaling, generate

LIMITS = {"budget": 1, "max_violation_share": 2, "max_changes": 3}  # the index of each in the reference totals


def enumerate_totals(values):
    return np.array([total for _, total in ReferenceModel(values).enumerate_plans()])


def assert_proves(result, cost):
    assert (result.status, result.cost) == ("optimal", pytest.approx(cost, rel=1e-7))


@pytest.mark.parametrize("seed", range(16))
def test_milp_dp_and_tree_search_equal_exhaustive_search(seed):
    values = generate_scenario(seed, steps=4, stateless=seed % 4 == 0)
    problem = Scaling(**values)
    best = enumerate_totals(values)[:, 0].min()
    for method in ("dp", "tree", "exact", "exact:prune=false"):
        assert_proves(slaplan.solve(problem, method), best)
    assert problem.compute_lower_bound() <= best * (1 + 1e-12)


def test_any_performance_model_is_exact(solver):
    def compute_erratic_performance(counts):
        return 120 + 100 * np.sin(counts @ np.arange(2, counts.shape[1] + 2)), 0.1 * (counts.sum(axis=1) % 3)

    for seed in range(3):
        values = generate_scenario(seed, steps=4, performance=compute_erratic_performance)
        problem = Scaling(**values)
        best = enumerate_totals(values)[:, 0].min()
        assert_proves(slaplan.solve(problem, "exact:prune=false", solver=solver), best)
        assert_proves(slaplan.solve(problem, "dp"), best)
        assert problem.compute_lower_bound() <= best


@pytest.mark.parametrize("seed", range(24))
def test_limits_equal_exhaustive_search(seed):
    values = generate_scenario(seed, steps=4)
    rng = np.random.default_rng(seed)
    totals = enumerate_totals(values)
    operations = Scaling(**values).operations
    keys = rng.choice(list(LIMITS), 1 + seed % 3, replace=False).tolist()
    unconstrained = totals[totals[:, 0].argmin()]
    minima = totals.min(axis=0)
    caps = minima + rng.uniform(-0.05, 0.9, 4) * (unconstrained - minima)
    caps[3] = max(round(caps[3]), 0)
    caps = caps.clip(0)
    limits = {"budget": caps[1], "max_violation_share": caps[2] / operations, "max_changes": int(caps[3])}
    is_feasible = np.all([totals[:, LIMITS[key]] <= caps[LIMITS[key]] * (1 + 1e-9) for key in keys], axis=0)
    problem = Scaling(**values, limits={key: limits[key] for key in keys})
    for method, solver in [("exact", "highs"), ("exact:prune=false", "highs"), ("exact", "cpsat")]:
        result = slaplan.solve(problem, method, solver=solver)
        if is_feasible.any():
            assert_proves(result, totals[is_feasible, 0].min())
        else:
            assert result.status == "infeasible"


@pytest.mark.parametrize("seed", range(3))
def test_pruning_keeps_the_optimum_on_a_longer_workload(seed):
    unconstrained = generate(size=16, seed=seed, types=2, count=3)
    used = slaplan.solve(unconstrained, "dp").metrics
    problem = unconstrained.replace(limits={"budget": 0.9 * used["vm_cost"]})
    assert_proves(slaplan.solve(problem, "exact"), slaplan.solve(problem, "exact:prune=false").cost)


def test_infeasible_limit_is_reported():
    result = slaplan.solve(
        build_single_type([400, 400], transition={"boot_seconds": 60}, limits={"max_violation_share": 0.1})
    )
    assert result.status == "infeasible" and "at least a violation share of 0.375" in result.faults[0]
    result = slaplan.solve(build_single_type([400, 400], limits={"max_violation_share": 0, "max_changes": 0}))
    assert result.status == "infeasible" and "together" in result.faults[0]


@pytest.mark.parametrize("seed", range(30))
def test_lattice_equals_the_graph(seed):
    problem = Scaling(**generate_scenario(seed, steps=12, stateless=True))
    plan, value = lattice.solve_lattice(problem, Weights(), Budget())
    evaluation = slaplan.evaluate(problem, plan)
    assert evaluation.valid and [evaluation.cost, value] == pytest.approx([slaplan.solve(problem, "dp").cost] * 2)


@pytest.mark.parametrize("seed", range(12))
def test_bounds_hold_when_instants_are_grouped_or_the_pool_is_not_listed(seed, monkeypatch):
    problem = Scaling(**generate_scenario(seed, steps=12))
    best = slaplan.solve(problem, "dp").cost
    monkeypatch.setattr(bounds, "MAX_CELLS", 30)
    grouped = bounds.compute_instant_bound(problem)
    monkeypatch.setattr(bounds, "MAX_CONFIGURATIONS", 0)
    assert 0 < bounds.compute_instant_bound(problem) <= grouped <= best * (1 + 1e-12)


def test_bound_allows_for_a_swap_that_serves_with_less_than_min_nodes():
    # Only the lone VM performs, and it can serve alone only while its partners are being swapped.
    values = generate_scenario(
        0, steps=4, performance=lambda counts: (1e4 * (counts.sum(axis=1) == 1), 0.0 * counts[:, 0])
    )
    values["vm_types"] = values["vm_types"].assign(count=1, initial=[1, 1, 0], payback=0.0)
    values["transition"] |= {"min_nodes": 2, "boot_seconds": 0, "shutdown_seconds": 0, "seconds_per_shard": 10}
    assert Scaling(**values).compute_lower_bound() <= enumerate_totals(values)[:, 0].min()


def test_pool_too_large_for_a_proof_gets_a_plan_and_a_bound():
    problem = generate(size=24, types=8, count=30).replace(transition={"max_added": 10, "max_removed": 5})
    with pytest.raises(slaplan.InputError, match="Use the method auto"):
        slaplan.solve(problem, "dp")
    result = slaplan.solve(problem, iterations=2)
    assert result.status == "feasible" and result.bound < result.cost < slaplan.solve(problem, "static").cost


@pytest.mark.parametrize("seed", range(8))
def test_static_is_no_worse_than_any_single_change_at_the_start(seed):
    values = generate_scenario(seed, steps=4, stateless=seed % 2 == 0)
    straight = [
        total[0] for rows, total in ReferenceModel(values).enumerate_plans() if [row[0] for row in rows] in ([], [0])
    ]
    cost = slaplan.solve(Scaling(**values), "static").cost
    assert cost == pytest.approx(min(straight)) if seed % 2 == 0 else cost <= min(straight) * (1 + 1e-9)


def test_static_uses_several_changes_under_max_added():
    result = slaplan.solve(build_single_type([400] * 20, transition={"max_added": 1, "boot_seconds": 90}), "static")
    assert result.plan.changes.to_numpy().tolist() == [[0, 2], [120, 3], [240, 4]]


@pytest.mark.parametrize("method", ["dp", "rhc", "exact"])
def test_time_limit_returns_valid_plan(method):
    result = slaplan.solve(generate(size=200_000), method, time_limit=0.1)
    assert result.status == "feasible" and "time limit" in " ".join(result.notes)


def compute_linear_performance(counts):
    return 100.0 * counts.sum(axis=1), np.zeros(len(counts))


def test_constraint_can_be_added_to_the_model():
    model = slaplan.build_model(build_single_type([100, 400, 400], performance=compute_linear_performance))
    for (_, _, target), move in model.move.items():
        if model.configurations[target].sum() > 3:
            move.fix(0)
    assert_proves(slaplan.solve_model(model), 1 + 2 * (3 + 60))


def test_exported_model_has_the_same_optimum(tmp_path):
    problem = Scaling(**generate_scenario(1, limits={"max_changes": 1}))
    highs = highspy.Highs()
    slaplan.export(problem, tmp_path / "model.mps")
    highs.silent()
    highs.readModel(str(tmp_path / "model.mps"))
    highspy.Highs.resetGlobalScheduler(True)
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(slaplan.solve(problem, "exact").cost)


@pytest.mark.parametrize("seed", range(24))
def test_lattice_equals_exhaustive_search_with_deterrent_costs(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    values = generate_scenario(seed, steps=4, stateless=True)
    values["penalty_per_violation"] = float(rng.choice([0.5, 1e6, 1e12, 1e15]))
    values["workload"]["rate"] *= rng.choice([0.2, 0.5, 1])
    for name in sorted({"vm_types", "prices"} & values.keys()):
        prices = values[name]["price"]
        values[name]["price"] = prices.mask(rng.random(len(prices)) < 0.4, rng.choice([1e9, 1e15, 1e18]))
    optimum = enumerate_totals(values)[:, 0].min()
    monkeypatch.setattr(exact, "MAX_GRAPH_COMBINATIONS", 0)
    problem = Scaling(**values)
    assert lattice.solve_lattice(problem, Weights(), Budget())[1] == pytest.approx(optimum, rel=1e-7)
    assert_proves(slaplan.solve(problem, "dp"), optimum)


@pytest.mark.parametrize("method", ["auto", "exact", "search"])
def test_run_stopped_with_only_a_fallback_plan_is_cut_off(method, monkeypatch):
    def raise_timeout(horizon, budget):
        raise TimeLimitExceeded

    monkeypatch.setattr(dp, "solve_horizon", raise_timeout)
    result = slaplan.solve(generate(size=50), method)
    assert result.valid and result.cut_off


def test_auto_finishes_first_search_round_beyond_its_time_share(monkeypatch):
    def raise_timeout(problem, weights, budget):
        raise TimeLimitExceeded

    monkeypatch.setattr(auto, "ARCS_PER_SECOND", 0)
    monkeypatch.setattr(auto, "SEARCH_TIME_SHARE", 1e-12)
    monkeypatch.setattr(exact, "solve_unconstrained", raise_timeout)
    problem = generate(size=200)
    result = slaplan.solve(problem)
    assert result.cost == slaplan.solve(problem, "search", iterations=1).cost and not result.cut_off
    assert "search" in {entry.stage for entry in result.history}


def test_search_starts_from_configurations_of_initial_plan():
    # The greedy configurations start with a large VM, and never consist of small ones only.
    vm_types = pd.DataFrame(
        {"type": ["large", "small"], "price": [60, 20], "count": 2, "initial": [1, 0], "throughput": [400, 100]}
    )
    problem = build_single_type([50] * 5 + [390] * 10, vm_types=vm_types)
    initial_plan = {"changes": pd.DataFrame({"time": [0], "large": 0, "small": 1})}
    optimum = slaplan.solve(problem, "dp").cost
    assert slaplan.solve(problem, "search", iterations=1).cost > optimum
    assert slaplan.solve(problem, "search", iterations=1, initial_plan=initial_plan).cost == pytest.approx(optimum)
