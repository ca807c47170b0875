import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type, generate_scenario, get_rows

import slaplan
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.formulations.scaling import blocks, dp, graph_blocks, lattice_blocks, serving_lattice
from slaplan.methods.scaling import exact
from slaplan.problems.scaling.horizon import Horizon
from slaplan.problems.scaling.plan import Plan
from slaplan.problems.scaling.pricing import Weights
from slaplan.scaling import Scaling

STEPS = 61


def generate_long_problem(seed, mode):
    """Return a problem whose load has quiet periods and peaks, with a fixed commitment level for an odd `seed // 2`."""
    rng = np.random.default_rng([seed, 3])
    values = generate_scenario(seed, steps=STEPS, stateless=mode != "shards")
    vm_types = values["vm_types"].head(2)
    vm_types = vm_types.assign(count=[20] if len(vm_types) == 1 else [7, 5])
    interval = rng.choice([5, 10, 20])
    time = np.arange(0, 10 * STEPS + 20, interval)
    rate = rng.uniform(0, 120, len(time)) * np.where(np.sin(time / 60 + seed) > 0.8, 9, 1)
    values |= {"vm_types": vm_types, "workload": pd.DataFrame({"time": time, "rate": rate}), "until": 10 * STEPS}
    values["transition"] |= {"overlap": mode == "overlap", "min_nodes": 1}
    if mode == "shards":
        values["transition"]["seconds_per_shard"] = 2
    if "prices" in values:
        values["prices"] = values["prices"].assign(time=values["prices"]["time"] // 5 * 5, type="t0")
    if seed // 2 % 2:
        terms = {"name": ["a"], "discount": 0.4, "types": "*", "owned": rng.uniform(0, 1e5), "may_buy": False}
        values["commitments"] = pd.DataFrame(terms)
    return Scaling(**values)


def use_short_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "MIN_BLOCK_STEPS", 4)
    monkeypatch.setattr(blocks, "LAGS_PER_BLOCK", 2)


@pytest.mark.parametrize("mode", ["shards", "stateless"])
@pytest.mark.parametrize("seed", range(8))
def test_blocks_equal_the_sequential_recursion(seed, mode, monkeypatch):
    use_short_blocks(monkeypatch)
    if seed == 1:
        monkeypatch.setattr(blocks, "MIN_BATCH_SIZE", np.inf)
    problem = generate_long_problem(seed, mode)
    weights = Weights(coverage=problem.coverage, changes=seed % 3 * 5.0)
    optimum = dp.solve_horizon(Horizon.from_problem(problem, problem.graph, weights), Budget()).value
    if mode == "shards":
        counts = problem.graph.configurations
        tick_count = graph_blocks.count_ticks_per_step(problem, problem.graph)
        solver = graph_blocks.build_solver(problem, problem.graph, tick_count, weights, Budget())
    else:
        counts = problem.cluster.subsets
        solver = lattice_blocks.build_solver(problem, weights, Budget())
    assert solver.compute_bound() <= optimum * (1 + 1e-9)
    assert solver.compute_refined_bound() <= optimum * (1 + 1e-9)
    steps, states = solver.find_path()
    evaluation = problem.evaluate(Plan.from_steps(problem, steps, counts[states]))
    assert evaluation.valid
    assert [solver.compute_bound(), weights.compute_objective(evaluation)] == pytest.approx([optimum] * 2, rel=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_blocks_of_the_serving_lattice_equal_one_block(seed, monkeypatch):
    problem = generate_long_problem(seed, "overlap")
    weights = Weights(coverage=problem.coverage)
    _, optimum = serving_lattice.solve_lattice(problem, weights, Budget())
    use_short_blocks(monkeypatch)
    assert serving_lattice.build_solver(problem, weights, Budget()).compute_bound() <= optimum * (1 + 1e-9)
    plan, bound = serving_lattice.solve_lattice(problem, weights, Budget())
    assert bound == pytest.approx(optimum, rel=1e-8)
    assert problem.evaluate(plan).valid


@pytest.mark.parametrize("seed", [2])
def test_narrowing_the_levels_keeps_the_optimum(seed, monkeypatch):
    problem = generate_long_problem(seed, "stateless")
    problem = problem.replace(commitments=pd.DataFrame({"name": ["a"], "discount": 0.7, "types": "*"}))
    optimum = slaplan.solve(problem, "dp").cost
    use_short_blocks(monkeypatch)
    result = slaplan.solve(problem)
    assert (result.status, result.cost) == ("optimal", pytest.approx(optimum, rel=1e-6))


def test_auto_has_a_coarse_plan_after_a_timeout(monkeypatch):
    def raise_timeout(*arguments, **keywords):
        raise TimeLimitExceeded

    use_short_blocks(monkeypatch)
    monkeypatch.setattr(exact, "solve_unconstrained", raise_timeout)
    result = slaplan.solve(build_single_type([100] * 20 + [400] * 20))
    assert get_rows(result) == [[16 * 60, 4]]


def test_estimated_multiplier_keeps_the_optimum_under_an_slo(monkeypatch):
    rates = np.random.default_rng(0).uniform(100, 450, 32)
    problem = build_single_type(rates, penalty_per_violation=None, limits={"max_violation_share": 0.02})
    optimum = slaplan.solve(problem).cost
    use_short_blocks(monkeypatch)
    result = slaplan.solve(problem)
    assert (result.status, result.cost) == ("optimal", pytest.approx(optimum))
