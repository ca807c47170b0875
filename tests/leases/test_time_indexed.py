"""The time-indexed LP's bound and cuts against exhaustive search, and the search on its support."""

from itertools import chain, islice, product, repeat
from types import SimpleNamespace

import numpy as np
import pytest
from leases.instances import build_problem, build_random_problem
from leases.reference import ReferenceEvaluator

from slaplan.core.budget import Budget
from slaplan.formulations.leases import columns, time_indexed
from slaplan.formulations.leases.grid import build_grid, decode_plan
from slaplan.formulations.leases.intervals import IntervalModel
from slaplan.formulations.leases.knapsack import KnapsackSeparator
from slaplan.formulations.leases.neighbourhoods import iterate_schedules
from slaplan.formulations.leases.stages import can_solve_relaxation, prove_bound
from slaplan.heuristics.leases import online
from slaplan.leases import generate


def solve_relaxation(grid, resolution):
    """Return the greatest bound on the cost of all leases, and the LP's support."""
    if not grid.leases:
        return grid.fixed_cost, {}
    relaxation = time_indexed.TimeIndexedRelaxation(
        grid, columns.build_columns(grid, columns.enumerate_allocations(grid), resolution)
    )
    return max(islice(relaxation.iterate_bounds(Budget()), 40)) + grid.fixed_cost, relaxation.get_support()


@pytest.mark.parametrize("seed", range(30))
def test_bound_does_not_exceed_exhaustive_search(seed):
    problem = build_random_problem(seed)
    if seed % 2:
        deterrent = ["penalty_wait", "penalty_memory", "penalty_cpu"][seed % 3]
        problem = problem.replace(leases=problem.leases.assign(**{deterrent: 1e12}))
    optimum = ReferenceEvaluator(problem).find_optimum()
    for resolution in (0.7, 10):
        bound, _ = solve_relaxation(build_grid(problem), resolution)
        assert problem.compute_lower_bound() - 1e-6 <= bound <= optimum + 1e-6


@pytest.mark.parametrize("seed", range(20))
def test_cut_is_violated_and_holds_for_every_packing(seed):
    rng = np.random.default_rng(seed)
    capacity = [(4, 16), (40, 10**9 + 7)][seed % 2]
    lease = rng.integers(0, 6, 10)
    size = rng.integers(1, np.array(capacity) * 3 // 4, (10, 2), endpoint=True)
    value = rng.uniform(0.5, 1, 10) / np.bincount(lease)[lease]
    weights = KnapsackSeparator(capacity).find_cut(lease, size, value)
    subsets = np.array(list(product((0, 1), repeat=10)))
    is_packing = (subsets @ size <= capacity).all(axis=1) & (subsets @ np.eye(6)[lease] <= 1).all(axis=1)
    assert (subsets[is_packing] @ weights).max() <= 1 + 1e-12 < weights @ value


def test_cuts_prove_that_only_one_large_lease_fits():
    leases = [{"deadline": 10, "memory": 5, "payment": payment} for payment in (10, 20, 30)]
    bounds = []
    prove_bound(build_grid(build_problem([{"slots": 4}], leases)), Budget(), report=bounds.append)
    assert max(bounds) == pytest.approx(30)


def test_relaxation_is_skipped_with_too_many_allocations():
    problem = build_problem([{"slots": 4}] * 40, [{"machines": 60}])
    assert not can_solve_relaxation(build_grid(problem), Budget())


def test_search_on_the_support_reaches_the_optimum_from_an_empty_schedule():
    problem = generate(size=16, seed=7, defaulting_share=0, load=2)
    grid = build_grid(problem)
    optimum = IntervalModel(grid, grid.leases).solve({}, Budget())[1] + grid.fixed_cost
    bound, support = solve_relaxation(grid, 16)
    schedule = min(islice(iterate_schedules(grid, {}, support, Budget()), 4), key=grid.compute_cost)
    evaluation = problem.evaluate(decode_plan(problem, grid, schedule))
    assert evaluation.valid and evaluation.cost == pytest.approx(optimum)
    assert problem.compute_lower_bound() < bound <= optimum + 1e-6


def test_paced_construction_skips_reoptimisation_when_it_is_behind_schedule(monkeypatch):
    problem = generate(size=30, seed=2, load=2)

    def compute_cost(effort, is_paced):
        budget = Budget(deadline=1e15)
        clock = chain([0.0], repeat(0.9e15))
        monkeypatch.setattr(online, "time", SimpleNamespace(monotonic=lambda: next(clock)))
        scheduler = online.BookingScheduler(problem, effort, budget, is_paced)
        scheduler.schedule_leases(budget)
        return problem.evaluate(scheduler.build_plan()).cost

    assert compute_cost(1, True) == compute_cost(0, False) != compute_cost(1, False)
