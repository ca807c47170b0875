"""Exact models against exhaustive search, and bound ≤ optimum ≤ every policy."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from leases.instances import build_problem, build_random_problem
from leases.reference import ReferenceEvaluator

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.leases.grid import build_grid, decode_plan, encode_plan
from slaplan.formulations.leases.intervals import IntervalModel
from slaplan.formulations.leases.windows import WindowSolver
from slaplan.leases import generate
from slaplan.problems.leases import bounds, relaxation

POLICIES = ["fifo", "gi-fifo", "rpca", "online", "rpca:negotiation=false", "fifo:give_up=false,lookahead=0"]


def solve_interval_model(problem):
    """Return the cost and the bound that CP-SAT reaches without a warm start."""
    grid = build_grid(problem)
    schedule, bound, proven = IntervalModel(grid, grid.leases).solve({}, Budget()) if grid.leases else ({}, 0, True)
    evaluation = problem.evaluate(decode_plan(problem, grid, schedule))
    assert proven and evaluation.valid
    return evaluation.cost, bound + grid.fixed_cost


def compute_lagrangian_bound(problem, cost):
    return max(islice(bounds.iterate_lagrangian_bounds(problem, problem.offers, cost, Budget()), 60), default=0)


@pytest.mark.parametrize("seed", range(40))
def test_cpsat_equals_exhaustive_search_between_the_bounds_and_the_policies(seed):
    problem = build_random_problem(seed)
    optimum = ReferenceEvaluator(problem).find_optimum()
    assert solve_interval_model(problem) == pytest.approx((optimum, optimum), abs=1e-6)
    assert max(problem.compute_lower_bound(), compute_lagrangian_bound(problem, optimum + 5)) <= optimum + 1e-6
    for method in POLICIES:
        assert slaplan.solve(problem, method).cost >= optimum - 1e-6
    assert slaplan.solve(problem, "search", iterations=20).cost >= optimum - 1e-6


@pytest.mark.parametrize("seed", range(8))
def test_milp_and_lagrangian_bound_agree_with_cpsat_without_deadlines(seed, monkeypatch):
    problem = build_random_problem(seed, leases=7)
    optimum, _ = solve_interval_model(problem)
    result = slaplan.solve_model(slaplan.build_model(problem))
    assert (result.status, result.cost) == ("optimal", pytest.approx(optimum))
    assert compute_lagrangian_bound(problem, optimum + 5) <= optimum + 1e-6
    monkeypatch.setattr(relaxation, "MAX_NODE_SETS", 0)
    monkeypatch.setattr(relaxation, "PERIODS_PER_MEAN_DURATION", 0.7)
    assert compute_lagrangian_bound(problem, optimum + 5) <= optimum + 1e-6


def test_lagrangian_bound_exceeds_standalone_bound_under_contention():
    problem = build_problem([{}], [{"deadline": 10, "payment": payment} for payment in (10, 20, 30)])
    assert problem.compute_lower_bound() == 0
    assert 27 < compute_lagrangian_bound(problem, 30) <= 30


def test_windows_bound_the_optimum_and_improve_a_schedule():
    problem = generate(size=24, seed=1, defaulting_share=0)
    grid = build_grid(problem)
    progress = []
    optimum, _ = solve_interval_model(problem)
    window_solver = WindowSolver(grid, {}, progress.append)
    window_solver.improve_bound(Budget().allocate_fraction(1, 5))
    assert problem.compute_lower_bound() < max(bound for _, bound in progress) <= optimum + 1e-6
    window_solver.improve_schedule(Budget().allocate_fraction(1, 0.4))
    evaluation = problem.evaluate(decode_plan(problem, grid, progress[-1][0]))
    assert evaluation.valid and optimum - 1e-6 <= evaluation.cost < problem.requests.payment.sum()


def test_exact_proves_the_optimum_in_any_unit_of_time():
    problem = generate(size=16, seed=7, defaulting_share=0, load=2)
    leases = problem.leases
    leases[["arrival", "duration", "max_wait", "deadline"]] /= 60
    in_seconds, in_minutes = (
        slaplan.solve(variant) for variant in (problem, problem.replace(leases=leases, time_unit="minutes"))
    )
    assert in_seconds.status == in_minutes.status == "optimal"
    assert in_minutes.cost == pytest.approx(in_seconds.cost) and in_seconds.cost > problem.compute_lower_bound()


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_scaled_money_epoch_times_and_shuffled_rows_keep_the_optimum(factor, solver):
    problem = build_random_problem(1, leases=6)
    optimum, _ = solve_interval_model(problem)
    leases = problem.leases.sample(frac=1, random_state=0)
    leases[["arrival", "deadline"]] += 1.8e9
    leases[[name for name in leases if name.startswith(("payment", "penalty"))]] *= factor
    changed = problem.replace(leases=leases, nodes=problem.nodes[::-1])
    assert optimum > problem.compute_lower_bound()
    for result in (slaplan.solve(changed, "exact"), slaplan.solve_model(slaplan.build_model(changed), solver=solver)):
        assert (result.status, result.cost / factor) == ("optimal", pytest.approx(optimum))


@pytest.mark.parametrize("seed", range(10))
def test_standalone_bound_is_sum_of_cheapest_offers(seed):
    problem = build_random_problem(seed, leases=12)
    offers = problem.offers
    cheapest = problem.requests.payment.copy()
    np.minimum.at(cheapest, offers.lease, offers.cost + problem.requests.non_payment_penalty[offers.lease])
    assert problem.compute_lower_bound() == pytest.approx(cheapest.sum())


def test_a_user_can_add_a_constraint_to_the_milp(solver):
    model = slaplan.build_model(build_problem([{}], [{"deadline": 10, "payment": payment} for payment in (10, 20)]))
    model.refused[0].fix(0)
    result = slaplan.solve_model(model, solver=solver)
    assert (result.status, result.cost) == ("optimal", 20)


@pytest.mark.parametrize("method", ["search", "exact", "auto"])
def test_initial_plan_with_off_grid_starts_and_terms_is_improved(method):
    lease = {"max_wait": 15, "deadline": 40, "flexibility": 0.5}
    problem = build_problem([{}], [lease] * 3)
    initial_plan = {
        "slas": pd.DataFrame({"lease": ["l2", "l1", "l0"], "site": "a", "start": [0.5, 11.25, 22.5], "cpu": 1900}),
        "grants": pd.DataFrame({"lease": ["l0", "l1", "l2"], "node": "n0", "machines": 1}),
    }
    assert slaplan.evaluate(problem, initial_plan).cost == pytest.approx(115)
    assert slaplan.solve(problem, method, initial_plan=initial_plan, iterations=50).cost == 100

    grid = build_grid(problem)
    schedule = dict(encode_plan(problem, grid, problem.read_plan(initial_plan)))
    evaluation = problem.evaluate(decode_plan(problem, grid, schedule))
    assert evaluation.valid and evaluation.cost == 100


def test_search_continues_from_initial_plan_of_problem_with_other_row_order():
    problem = generate(size=40, load=2)
    initial = slaplan.solve(problem, "search", iterations=400)
    reordered = problem.replace(leases=problem.leases[::-1], nodes=problem.nodes[::-1])
    assert slaplan.solve(reordered, "search", iterations=0).cost > initial.cost
    result = slaplan.solve(reordered, "search", initial_plan=initial.plan, iterations=200)
    assert result.cost < initial.cost and result.history[-1].stage == "annealing"


def test_auto_labels_its_stages():
    result = slaplan.solve(generate(size=16, seed=7, defaulting_share=0, load=2), threads=1)
    assert {"construction", "cp-sat"} <= {entry.stage for entry in result.history}
    contended = build_problem([{}], [{"deadline": 10, "payment": payment} for payment in (10, 20, 30)])
    assert "lagrangian-bound" in {entry.stage for entry in slaplan.solve(contended, iterations=0).history}


@pytest.mark.parametrize("method", POLICIES)
def test_online_methods_see_neither_the_future_nor_who_pays(method):
    problem = generate(size=40, seed=3)
    now = problem.leases["arrival"][25]
    past = problem.replace(leases=problem.leases[problem.leases["arrival"] < now].assign(pays=False))
    full_slas, prefix_slas = (
        slaplan.solve(variant, method).plan.slas.query("start < @now", local_dict={"now": now})
        for variant in (problem, past)
    )
    assert len(full_slas) > 10
    pd.testing.assert_frame_equal(full_slas, prefix_slas)


def test_online_and_search_beat_paper_schedulers_and_search_is_deterministic():
    problem = generate(size=60, seed=2)
    costs = {method: slaplan.solve(problem, method).cost for method in POLICIES}
    assert min(costs, key=costs.get) == "online"
    searches = [slaplan.solve(problem, "search", iterations=1500).cost for _ in range(2)]
    assert searches[0] == searches[1] < costs["rpca"]
