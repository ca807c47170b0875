"""The packing engine and each of its bounds, against exhaustive search."""

import math
import time
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.placement.packing.enumeration import enumerate_bins, price_by_enumeration
from slaplan.formulations.placement.packing.knapsack import KnapsackPricer
from slaplan.heuristics.placement.packing.overload import OverloadSearch
from slaplan.methods.placement import dual_bounds
from slaplan.methods.placement.packing import flow_proof
from slaplan.methods.placement.packing.column_generation import ColumnGeneration, DualSolution
from slaplan.methods.placement.packing.engine import solve_packing
from slaplan.methods.placement.packing.proof import solve_by_enumeration
from slaplan.methods.placement.packing.stage import pack_snapshot
from slaplan.methods.placement.packing.steps import ColumnSteps, SearchSteps
from slaplan.methods.placement.stages import run_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.placement import Placement, SearchParams
from slaplan.problems.placement.packing.bins import Bins
from slaplan.problems.placement.packing.bounds import build_covering_rows
from slaplan.problems.placement.packing.incumbent import Incumbent
from slaplan.problems.placement.packing.prices import compute_prices
from slaplan.problems.placement.packing.problem import PackingProblem, TypeLimit
from slaplan.problems.placement.packing.snapshot import ANY_ZONE
from slaplan.problems.placement.packing.zones import assign_balanced_zones, assign_required_zones

COST_PALETTES = [[3, 4, 5, 7], [0.0552, 0.1104, 0.09, 0.1336], [1, 2, 3, 1e9], [0, 1, math.pi, math.e], [1, 1, 1, 1]]


def generate_problem(seed):
    random = np.random.default_rng(seed)
    class_count = random.integers(3, 6)
    dimension_count = random.integers(1, 4)
    offering_count = random.integers(1, 5)
    group_count = random.choice([0, 0, 2])
    quota_count = random.choice([0, 0, 1, 2])
    is_member = random.random((class_count, group_count)) < 0.4
    return PackingProblem(
        size=random.integers(0, 9, (class_count, dimension_count)),
        count=random.integers(1, 3, class_count),
        capacity=random.integers(7, 17, (offering_count, dimension_count)),
        cost=random.permutation(np.array(COST_PALETTES[seed % len(COST_PALETTES)], float))[:offering_count],
        is_eligible=random.random((offering_count, class_count)) < random.choice([0.8, 1.0, 1.0]),
        groups=np.where(is_member, np.arange(group_count), -1),
        group_limit=random.integers(1, 3, group_count),
        quota_usage=random.integers(0, 2, (quota_count, offering_count)),
        quota_limit=random.integers(0, 5, quota_count),
        type_limit=TypeLimit(np.arange(offering_count) % 3, 1) if seed % 6 == 5 else None,
    )


def list_patterns(problem):
    """Return every feasible bin as its offering and its copies of each class."""
    return [
        (offering, copies)
        for copies in product(*(range(count + 1) for count in problem.count))
        for offering in range(problem.offering_count)
        if any(copies)
        and (np.array(copies) @ problem.size <= problem.capacity[offering]).all()
        and all(problem.is_eligible[offering, index] for index in np.flatnonzero(copies))
        and all(
            (problem.groups == group).any(axis=1) @ copies <= limit for group, limit in enumerate(problem.group_limit)
        )
    ]


@cache
def solve_exhaustively(seed):
    problem = generate_problem(seed)
    patterns = list_patterns(problem)
    usage = problem.quota_usage.T.tolist()
    limit = problem.type_limit

    @cache
    def find_min_cost(count, quota, types):
        if min(count + quota) < 0 or (limit and len(types) > limit.max_count):
            return math.inf
        if not any(count):
            return 0.0
        first = next(index for index, remaining in enumerate(count) if remaining)
        costs = [
            problem.cost[offering]
            + find_min_cost(
                tuple(remaining - used for remaining, used in zip(count, copies, strict=True)),
                tuple(remaining - used for remaining, used in zip(quota, usage[offering], strict=True)),
                types | {limit.base_type[offering]} if limit else types,
            )
            for offering, copies in patterns
            if copies[first]
        ]
        return min(costs, default=math.inf)

    return problem, find_min_cost(tuple(problem.count.tolist()), tuple(problem.quota_limit.tolist()), frozenset())


def count_copies(problem, bins):
    copies = np.zeros((len(bins), problem.class_count), dtype=int)
    np.add.at(copies, (bins.bin_index, bins.item_class), 1)
    return list(zip(bins.offering.tolist(), map(tuple, copies.tolist()), strict=True))


def build_snapshot(sizes, vm_types, **arguments):
    requests = [{"tenant": f"t{index}", "cpu": size} for index, size in enumerate(sizes)]
    return Placement(requests=pd.DataFrame(requests), vm_types=pd.DataFrame(vm_types), resources=["cpu"], **arguments)


@pytest.mark.parametrize("seed", range(100))
def test_engine_proves_the_optimum(seed):
    problem, optimum = solve_exhaustively(seed)
    incumbent = Incumbent(problem)
    solve_packing(incumbent, Budget(iterations=2000))
    assert incumbent.bound <= optimum * (1 + 1e-9)
    assert incumbent.cost == pytest.approx(optimum, rel=1e-6)
    if incumbent.bins:
        assert incumbent.is_solved
        assert set(count_copies(problem, incumbent.bins)) <= set(list_patterns(problem))


@pytest.mark.parametrize("seed", range(60))
def test_bounds_are_valid_beside_a_poor_solution(seed):
    """A solution that is already optimal would end the search before most bounds are computed."""
    problem, optimum = solve_exhaustively(seed)
    incumbent = Incumbent(problem, cost=optimum + problem.cost.max())
    steps = SearchSteps(incumbent, np.random.default_rng(seed))
    if math.isfinite(incumbent.bound):
        columns = ColumnSteps(steps)
        for step in (steps.bound_counts, columns.solve_root, columns.select_fleet, columns.enumerate_bins):
            step(Budget())
    assert incumbent.bound <= optimum * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_exact_pricing_finds_the_most_valuable_bins(seed):
    problem = generate_problem(seed)
    problem = replace(problem, quota_limit=problem.quota_limit + 1)
    value = np.random.default_rng(seed).random(problem.class_count).round(1)
    patterns = list_patterns(problem)
    expected = np.zeros(problem.offering_count)
    for offering, copies in patterns:
        expected[offering] = max(expected[offering], value @ copies)
    threshold = np.zeros(problem.offering_count)
    max_value, bins = price_by_enumeration(problem, value, problem.count, threshold, math.inf, Budget())
    assert max_value == pytest.approx(expected)
    assert set(count_copies(problem, bins)) <= set(patterns)
    max_value, bins = KnapsackPricer(problem).find_best_bins(value, problem.count, threshold)
    assert (max_value >= expected - 1e-9).all()
    if not problem.has_shared_groups:
        assert max_value == pytest.approx(expected)
        assert set(count_copies(problem, bins)) <= set(patterns)


@pytest.mark.parametrize("seed", range(40))
def test_enumeration_covers_every_bin_within_the_gap(seed):
    problem = generate_problem(seed)
    problem = replace(problem, quota_limit=problem.quota_limit + 1)
    value = np.random.default_rng(seed).random(problem.class_count)
    cost = np.full(problem.offering_count, value @ problem.count)
    bins, gap = enumerate_bins(problem, value, cost, cost[0], 8, math.inf, Budget())
    listed = count_copies(problem, bins)
    assert len(listed) <= 8
    for offering, copies in list_patterns(problem):
        if cost[offering] - value @ copies < gap - 1e-9:
            assert any(other == offering and (np.array(more) >= copies).all() for other, more in listed)


def test_overload_search_fills_a_tight_fleet():
    random = np.random.default_rng(0)
    size = random.integers(1, 30, (60, 3))
    problem = PackingProblem(
        size=size,
        count=np.ones(60, dtype=int),
        capacity=size.reshape(10, 6, 3).sum(axis=1) + 3,
        cost=np.ones(10),
        is_eligible=np.ones((10, 60), dtype=bool),
        groups=np.where(np.arange(60) % 6 == 0, 0, -1)[:, None],
        group_limit=np.array([1]),
        quota_usage=np.eye(10, dtype=int),
        quota_limit=np.ones(10, dtype=int),
    )
    search = OverloadSearch(problem, np.arange(10), random)
    assert search.assign_items(np.zeros(0, dtype=int), np.zeros(0, dtype=int))
    assert search.compute_overload() > 0
    assert search.run_steps(5000, Budget())
    assert problem.is_solution(search.get_bins())


def test_triplets_are_proven_without_a_later_stage():
    random = np.random.default_rng(1)
    first = random.integers(380, 490, 20)
    second = random.integers(251, (1000 - first) // 2)
    sizes = np.concatenate([first, second, 1000 - first - second])
    result = slaplan.solve(build_snapshot(sizes, [{"type": "vm", "price": 1, "cpu": 1000}]), iterations=1)
    assert result.status == "optimal"
    assert result.metrics["peak_vms"] == 20
    assert {entry.stage for entry in result.history} == {"auto", "packing"}


def test_iteration_limit_gives_the_same_plan():
    sizes = np.random.default_rng(2).integers(20, 100, 40)
    vm_types = [{"type": f"vm{cpu}", "price": cpu**0.9, "cpu": cpu} for cpu in (100, 130)]
    first, second = (slaplan.solve(build_snapshot(sizes, vm_types), iterations=1, threads=count) for count in (1, 2))
    assert [cost for _, cost, _ in first.history] == [cost for _, cost, _ in second.history]
    assert first.plan.vm_type.tolist() == second.plan.vm_type.tolist()


def test_quota_that_only_the_master_refutes_is_infeasible():
    problem = build_snapshot([40] * 21 + [35] * 20, [{"type": "vm", "price": 1, "cpu": 100, "quota": 20}])
    assert slaplan.solve(problem, iterations=1).status == "infeasible"


def test_prices_that_differ_by_eighteen_orders_of_magnitude():
    vm_types = [{"type": "cheap", "price": 1e-6, "cpu": 100}, {"type": "deterrent", "price": 1e12, "cpu": 120}]
    result = slaplan.solve(build_snapshot([40] * 21 + [35] * 20, vm_types), iterations=1)
    assert result.status == "optimal"
    assert result.cost == pytest.approx(21 * 730e-6)


def test_small_fractions_fill_a_vm_beside_a_much_larger_tenant():
    vm_types = [{"type": "small", "price": 1, "cpu": 1}, {"type": "large", "price": 100, "cpu": 20_000}]
    result = slaplan.solve(build_snapshot([1 / 30] * 60 + [20_000], vm_types), iterations=1)
    assert result.cost == pytest.approx(102 * 730)
    assert result.bound == pytest.approx(102 * 730)


def test_huge_problem_without_a_constructed_solution_leaves_its_time(monkeypatch):
    monkeypatch.setattr("slaplan.methods.placement.packing.steps.MAX_SEARCH_ITEMS", 0)
    monkeypatch.setattr(SearchSteps, "construct_quickly", lambda *_: None)
    monkeypatch.setattr(SearchSteps, "has_small_bins", False)
    monkeypatch.setattr(SearchSteps, "construct_with_refined_prices", lambda *_: None)
    problem = generate_problem(0)
    incumbent = Incumbent(replace(problem, quota_limit=problem.quota_limit + 10))
    budget = Budget(deadline=time.monotonic() + 20)
    solve_packing(incumbent, budget)
    assert not incumbent.is_solved
    assert not budget.expired


def test_bound_from_the_proof_process_ends_the_engine(monkeypatch):
    """The mock of the process solves the flow model at once. The engine has only its covering rows and its search."""
    monkeypatch.setattr(flow_proof, "START_DELAY_SECONDS", 0)
    monkeypatch.setattr(dual_bounds, "start_proof", lambda stages, state, budget: run_stages(stages, state))
    monkeypatch.setattr(SearchSteps, "has_small_bins", False)
    sizes = [52] * 10 + [29] * 10 + [27] * 10 + [21] * 3
    result = slaplan.solve(build_snapshot(sizes, [{"type": "vm", "price": 1, "cpu": 100}]), time_limit=20, threads=2)
    assert result.status == "optimal"
    assert result.stop_reason != "time_limit"
    assert result.history[-1].stage == "flow"


def test_zone_spread_is_proven_with_many_replicas():
    requests = [{"tenant": f"s{index}", "cpu": 1 + index, "replicas": 10 + index, "max_skew": 1} for index in range(3)]
    vm_types = [{"type": "vm", "price": 1, "cpu": 12}]
    result = slaplan.solve(
        Placement(
            requests=pd.DataFrame(requests), vm_types=pd.DataFrame(vm_types), resources=["cpu"], zones=["a", "b"]
        ),
        iterations=1,
    )
    assert result.status == "optimal"
    assert Counter(result.plan.vm_type.tolist()) == {0: 3, 1: 3}


@pytest.mark.parametrize(("zone_count", "max_skew"), [(2, 1), (2, 3), (3, 1), (3, 2)])
def test_zone_assignments_enclose_the_valid_counts(zone_count, max_skew):
    requests = pd.DataFrame({"tenant": list("abcdefgh"), "cpu": 1, "replicas": range(1, 9), "max_skew": max_skew})
    vm_types = pd.DataFrame([{"type": "vm", "price": 1, "cpu": 12}])
    instance = Placement(
        requests=requests, vm_types=vm_types, resources=["cpu"], zones=list("xyz")[:zone_count]
    ).instance
    spread_group = instance.request_arrays.spread_group
    assert len(np.unique(spread_group)) > 4
    for group in np.unique(spread_group[spread_group >= 0]):
        is_member = spread_group == group
        all_counts = np.array(list(product(range(9), repeat=zone_count)))
        all_counts = all_counts[all_counts.sum(axis=1) == is_member.sum()]
        is_valid = np.ptp(all_counts, axis=1) <= max_skew
        is_required, is_balanced = (
            (all_counts >= np.bincount(zone[is_member & (zone != ANY_ZONE)], minlength=zone_count)).all(axis=1)
            for zone in (assign_required_zones(instance), assign_balanced_zones(instance))
        )
        assert is_required[is_valid].all()
        assert is_balanced.any()
        assert is_valid[is_balanced].all()


@pytest.mark.parametrize("seed", range(15))
def test_pinned_tenants_agree_with_exhaustive_search(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 4, 6).tolist()
    prices = random.integers(2, 9, 3).tolist()
    capacities = [4, 6, 9]
    requests = pd.DataFrame({"tenant": list("abcdef"), "cpu": sizes, "group": list("xxxyyz")})
    requests = requests.assign(pinned=[True, False, False, seed % 2 == 0, False, False], max_per_vm=1 + seed % 3)
    vm_types = pd.DataFrame({"type": list("stu"), "price": prices, "cpu": capacities})
    today = pd.DataFrame({"vm": list("pqq"), "type": list("tuu"), "tenant": list("ade")})
    rules = {"max_types": 2}
    problem = Placement(requests=requests, vm_types=vm_types, resources=["cpu"], today=today, rules=rules)
    run = Run(problem.instance, Budget(iterations=1), "auto")
    pack_snapshot(SearchState(problem.instance, run, SearchParams()), run.budget)
    pinned_vms = {0: 1, 3: 2} if seed % 2 == 0 else {0: 1}  # the type of each pinned tenant's VM
    optimum = math.inf
    for labels in product(*(range(index + 1) for index in range(6))):
        vms = [[tenant for tenant in range(6) if labels[tenant] == label] for label in set(labels)]
        loads = [sum(sizes[tenant] for tenant in vm) for vm in vms]
        if any(sum(tenant < 3 for tenant in vm) > 1 + seed % 3 or ({3, 4} <= {*vm} and seed % 3 == 0) for vm in vms):
            continue
        pins = [{pinned_vms[tenant] for tenant in vm if tenant in pinned_vms} for vm in vms]
        for types in ({0, 1}, {1, 2}):
            options = [
                [prices[index] for index in types if load <= capacities[index] and pin <= {index}]
                for load, pin in zip(loads, pins, strict=True)
            ]
            optimum = min(optimum, 730 * sum(min(costs, default=math.inf) for costs in options))
    assert run.rejected is None
    assert run.bounds[-1] <= optimum + 1e-6 <= run.cost + 2e-6
    assert run.is_solved or seed % 3 == 1  # With a limit of 2, the pinned member's VM takes no other.


def test_enumeration_ends_when_the_dual_bound_excludes_better_solutions():
    problem = PackingProblem(
        size=np.array([[6], [1]]),
        count=np.array([3, 1]),
        capacity=np.array([[10]]),
        cost=np.ones(1),
        is_eligible=np.ones((1, 2), dtype=bool),
        groups=np.zeros((2, 0), dtype=int),
        group_limit=np.zeros(0, dtype=int),
        quota_usage=np.zeros((0, 1), dtype=int),
        quota_limit=np.zeros(0, dtype=int),
    )
    bins = Bins.from_items(np.zeros(3, dtype=int), np.array([0, 1, 2, 2]), np.array([0, 0, 0, 1]))
    incumbent = Incumbent(problem)
    incumbent.offer(bins)
    generation = ColumnGeneration(incumbent, bins, compute_prices(problem, problem.cost, 1e3), np.random.default_rng(0))
    generation.best_duals = DualSolution(value=np.array([1.0, 0.0]), max_value=np.ones(1), bound=3.0)
    solve_by_enumeration(generation, build_covering_rows(problem), 100, 100, Budget())
    assert incumbent.bound == 3
