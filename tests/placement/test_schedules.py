"""Column generation over VM schedules: its columns against the evaluator, its master against an LP, and its plans."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

import slaplan
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.schedules import diving
from slaplan.heuristics.placement.schedules import master as master_module
from slaplan.heuristics.placement.schedules.columns import Columns, build_items
from slaplan.heuristics.placement.schedules.master import SmoothedMaster
from slaplan.heuristics.placement.schedules.pricing import PopulationPricer
from slaplan.placement import Placement, generate


def generate_two_resource_problem(seed):
    """Return tenants whose sizes are not decimal, so that the pricing has to round them."""
    rng = np.random.default_rng(seed)
    start = rng.uniform(0, 10, 20)
    sizes = {"cpu": rng.uniform(0, 4, 20), "memory": rng.uniform(0, 8, 20)}
    requests = {"tenant": [f"t{index}" for index in range(20)], "start": start, "end": start + 10, **sizes}
    vm_types = {"type": ["small", "large"], "price": [1, 1.7], "cpu": [4, 8], "memory": [8, 12], "launch_fee": [1, 2]}
    return Placement(requests=pd.DataFrame(requests), vm_types=pd.DataFrame(vm_types), resources=["cpu", "memory"])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(master_module, "BATCH_COLUMNS", 60)
    monkeypatch.setattr(diving, "MAX_ROOT_ROUNDS", 8)
    monkeypatch.setattr(diving, "MAX_ROUNDS_PER_STEP", 1)


def create_master(instance):
    rng = np.random.default_rng(0)
    items, catalogue = build_items(instance, np.full(len(instance.request_arrays), 100.0), rng)
    singletons = Columns.from_matrix(sparse.eye_array(len(items), format="csr"), items.fits, items, catalogue)
    return SmoothedMaster(items, singletons, singletons.cost, PopulationPricer(catalogue, rng), rng)


@pytest.mark.parametrize("max_unsplit_items", [350, 10])
@pytest.mark.parametrize("problem", [generate(size=20, seed=3), generate_two_resource_problem(0)], ids=["1d", "2d"])
def test_dive_gives_a_valid_plan_at_the_cost_of_its_columns(problem, max_unsplit_items, monkeypatch):
    monkeypatch.setattr(master_module, "MAX_UNSPLIT_ITEMS", max_unsplit_items)
    monkeypatch.setattr(master_module, "BATCH_ITEMS", 10)
    master = create_master(problem.instance)
    dedicated_cost = master.pool.cost.sum()
    columns = diving._run_dive(master, np.arange(len(master.items)), dedicated_cost / 1000, Budget(), lambda: None)
    evaluation = problem.instance.evaluate(diving._build_plan(problem.instance, columns))
    assert evaluation.valid
    assert evaluation.cost == pytest.approx(columns.cost.sum(), rel=1e-4)
    assert evaluation.cost < 0.9 * dedicated_cost


def test_smoothed_master_approaches_the_linear_program_of_its_pool():
    master = create_master(generate(size=15, seed=1).instance)
    master.solve_duals(100.0)
    for temperature in np.geomspace(100, 3, 12):
        master.run_round(temperature, 1)
    pool = master.pool
    optimum = linprog(pool.cost, A_eq=pool.matrix.T, b_eq=np.ones(len(master.items))).fun
    assert master.duals.sum() == pytest.approx(optimum, rel=0.01)


def test_later_dives_yield_cheaper_plans():
    problem = generate(size=30, seed=2)
    initial = slaplan.solve(problem, "best-fit")
    plans = diving.search_schedules(initial.plan, Budget(), lambda: None)
    first_cost, second_cost = (problem.instance.evaluate(next(plans)).cost for _ in range(2))
    assert second_cost < first_cost < initial.cost


def test_nothing_is_yielded_if_many_tenants_wait_for_one_boot():
    plan = slaplan.solve(generate("paper", size=30), "best-fit").plan
    assert list(diving.search_schedules(plan, Budget(), lambda: None)) == []
