from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reservation.instances import build_problem
from reservation.reference import (
    compute_dense_rejection,
    compute_precise_rejection,
    compute_recursive_rejection,
    simulate_rejection,
)

import slaplan
from slaplan.reservation import Plan, rejection

CASES = Path(__file__).parent / "cases"


def approximate_array(expected, relative=1e-9):
    return pytest.approx(np.array(expected), rel=relative, abs=0)


@pytest.mark.parametrize("case", [*pd.read_csv(CASES / "expected.csv").itertuples()], ids=lambda case: case.case)
def test_worked_cases_have_expected_costs(case):
    problem = slaplan.load(CASES / case.case)
    checked = slaplan.check(problem, CASES / case.case / "plan")
    assert checked.valid and checked.bound <= checked.cost == case.cost_of_plan
    assert list(checked.metrics["rejection"].values()) == approximate_array(
        list(map(float, case.note.split()[1:])), 1e-8
    )
    for method in ("search", "exact"):
        result = slaplan.solve(problem, method, time_limit=60)
        assert (result.status, result.cost) == ("optimal", case.cost_of_plan)


@pytest.mark.parametrize("classes", [1, 2, 5])
def test_scalar_and_batch_evaluation_match_reference_recursion(classes):
    rng = np.random.default_rng(classes)
    loads = 10 ** rng.uniform(-1, 2, (150, classes)) * (rng.random((150, classes)) > 0.1)
    limits = rng.integers(0, rng.choice([2, 12, 160], (150, 1)), (150, classes))
    buffers = rng.choice([0, 0, 3, 70], 150)
    expected = list(map(compute_recursive_rejection, loads.tolist(), limits.tolist(), buffers.tolist()))
    tolerances = {"rel": 1e-11, "abs": 1e-305}
    assert rejection(loads, limits, buffer=buffers) == pytest.approx(np.array(expected), **tolerances)
    for load, limit, buffer, shares in zip(loads, limits, buffers, expected, strict=True):
        assert rejection(load, limit, buffer=buffer) == pytest.approx(np.array(shares), **tolerances)


@pytest.mark.parametrize("servers", [1, 2, 10, 312, 40_000, 1_000_000])
def test_agrees_with_mpmath_from_light_load_to_heavy_overload(servers):
    limits = [servers, servers - min(3, servers // 2), servers - min(70, servers // 2)]
    spread = servers**0.5
    light = [load for load in (servers - 30 * spread, servers - 3 * spread, 1e-6) if load > (servers > 10)]
    for load in [*light, servers, 1.03 * servers, 2 * servers, 1e6 * servers]:
        loads = [0.5 * load, 0.3 * load, 0.2 * load]
        expected = compute_precise_rejection(loads, limits)
        assert rejection(loads, limits) == approximate_array(expected)
        assert rejection(loads, [limits] * 20) == approximate_array([expected] * 20)


@pytest.mark.parametrize(
    ("loads", "limits"),
    [([1.0], [166]), ([963_570.0], [1_000_000]), ([4e5, 6e5], [1_000_000, 999_255]), ([1e-300], [1])],
)
def test_probabilities_near_1e_minus_300(loads, limits):
    expected = compute_precise_rejection(loads, limits)
    assert 1e-303 < expected[0] < 1e-290
    assert rejection(loads, limits) == approximate_array(expected)
    assert rejection(loads, [limits] * 20)[-1] == approximate_array(expected)


def test_a_class_without_requests_has_the_rejection_that_one_would_meet():
    assert rejection([0, 1], [[2, 1], [1, 1], [0, 1]]).tolist() == [[0, 0.5], [0.5, 0.5], [1, 0.5]]
    assert rejection([0, 0], [1, 0]).tolist() == [0, 1]


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("load", [1e-30, 0.01, 2, 1e4])
def test_many_dimensional_variants_agree_with_the_dense_chain(exclusive, load):
    rng = np.random.default_rng(3)
    for classes in (2, 2, 3, 3, 3, 4):
        rates = load * rng.random(classes) * (rng.random(classes) > 0.1)
        times = rng.choice([0.2, 1, 1.5, 30], classes)
        limits = rng.integers(0, 12 - 2 * classes, classes)
        expected = compute_dense_rejection(rates.tolist(), times.tolist(), limits.tolist(), exclusive)
        assert rejection(rates, limits, service_time=times, exclusive=exclusive) == approximate_array(expected)


def test_many_dimensional_variants_at_size_reduce_to_known_systems():
    nearly_equal = rejection([40, 30], [130, 100], service_time=[1, 1 + 1e-13])
    assert nearly_equal == approximate_array(compute_precise_rejection([40, 30], [130, 100]))
    # With nothing shared each class has its own Erlang system; a reserve that a class always fills changes little.
    partitioned = rejection([16_000, 9_000, 5], [25_100, 9_100, 0], exclusive=True)
    assert partitioned == approximate_array(
        [*compute_precise_rejection([16_000], [16_000]), *compute_precise_rejection([9_000], [9_100]), 1]
    )
    for load in (19_000, 60_000):
        pooled = compute_precise_rejection([2 * load], [40_000]) * 2
        assert rejection([load, load], [40_000, 39_000], exclusive=True) == approximate_array(pooled)


@pytest.mark.parametrize(
    ("times", "limits", "variant"),
    [
        ([1, 1, 1], [7, 6, 4], {}),
        ([1, 1, 1], [6, 5, 3], {"buffer": 3}),
        ([1, 2, 0.5], [7, 5, 3], {"exclusive": True}),
        ([0.2, 0.5, 3], [7, 6, 4], {}),
    ],
)
def test_each_variant_agrees_with_a_simulation(times, limits, variant):
    problem = build_problem([2, 2, 2], [1, 1, 1], times=times, **variant)
    metrics = problem.evaluate(problem.plan_of(limits)).metrics
    shares, wait = simulate_rejection([2, 2, 2], times, limits, **variant)
    assert list(metrics["rejection"].values()) == pytest.approx(shares, rel=0.04, abs=0.008)
    assert metrics.get("mean_wait", 0) == pytest.approx(wait, rel=0.08)


def test_cost_and_metrics_match_worked_case():
    problem = build_problem([1, 0.5], [0.5, 0.8], [10, 4], service_time=2, server_price=3)
    # Weights 1, 3, 3 for 0, 1 and 2 busy servers.
    evaluation = problem.evaluate(Plan({"b": 1, "a": 2}))
    assert evaluation.breakdown == pytest.approx({"capacity": 6, "rejections": 10 * 3 / 7 + 2 * 6 / 7})
    assert evaluation.cost == pytest.approx(12)
    assert evaluation.metrics["utilisation"] == pytest.approx(9 / 14)
    assert evaluation.faults == ("class 'b' is rejected 85.71428571% of the time, above its target of 80%",)


def test_a_target_allows_a_relative_1e_minus_9():
    for excess, valid in [(0, True), (5e-10, True), (2e-9, False)]:
        problem = build_problem([1], [0.5 / (1 + excess)])
        assert problem.evaluate(Plan({"a": 1})).valid is valid
        assert slaplan.solve(problem).cost == slaplan.solve(problem, "exact").cost == (1 if valid else 2)


def test_wrong_server_count_and_unknown_class_are_reported():
    problem = build_problem([1, 1], [1, 1], servers=3)
    assert "fixes 3 servers" in problem.evaluate(Plan({"a": 2, "b": 2})).faults[0]
    unknown = problem.evaluate(Plan({"a": 3, "z": 3}))
    assert unknown.cost is None and "no class 'z'" in unknown.faults[0] and "'b' has no limit" in unknown.faults[1]


def test_a_pool_for_each_class_can_need_fewer_servers():
    metrics = slaplan.solve(build_problem([34.7, 39.3], [0.2, 0.3])).metrics
    assert (metrics["servers"], metrics["servers_if_partitioned"]) == (63, 61)
