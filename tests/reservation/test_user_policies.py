"""Users' admission rules and offline methods."""

import itertools
import random

import numpy as np
import pytest
from reservation.instances import build_problem, build_random_problem
from reservation.reference import compute_recursive_rejection

import slaplan
from slaplan.reservation import Plan, fewest_servers, generate

DRAW = random.Random(0).random
CALLS = itertools.count(1)


@slaplan.online
def admit_with_guard(request_class, busy, servers, reserve=2):
    return busy < servers - reserve * request_class.rank


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("variant", [{}, {"buffer": 2}, {"times": [0.5, 2]}], ids=str)
def test_policy_gets_cheapest_server_count(seed, variant):
    problem = build_random_problem(seed, 2, **variant)
    result = slaplan.solve(problem, admit_with_guard, reserve=1)
    top = np.lexsort([-problem.rejection_cost, problem.max_rejection])[0]
    plans = np.maximum(np.arange(bool(problem.buffer), 30)[:, None] - (np.arange(2) != top), 0)
    assert result.valid and result.cost == problem.price_limits(plans).min()


def test_a_rule_by_name_on_fixed_servers_is_priced_exactly():
    problem = build_problem([3, 4], [0.2, 0.9], servers=8)
    result = slaplan.solve(problem, slaplan.online(lambda name, busy, servers: name == "a" or np.less(busy, 6)))
    assert result.plan.limits == {"a": 8, "b": 6}
    assert list(result.metrics["rejection"].values()) == pytest.approx(compute_recursive_rejection([3, 4], [8, 6]))


def test_policy_class_receives_options_and_sizes_large_pool():
    @slaplan.online
    class Guard:
        def __init__(self, reserve):
            self.reserved = {"high": 0, "low": reserve}

        def __call__(self, request_class, busy, servers):
            return busy < servers - self.reserved[request_class]

    problem = generate("paper", size=100_000)
    for reserve in (1, 4):
        expected = fewest_servers(problem.load, problem.max_rejection, [0, reserve]).servers
        assert slaplan.solve(problem, Guard, reserve=reserve).cost == expected


def test_a_rule_that_misses_a_target_is_invalid():
    never_low = slaplan.online(lambda request_class, busy, servers: request_class == "high")
    result = slaplan.solve(generate("paper"), never_low)
    assert result.status == "invalid" and "'low' is rejected 100%" in result.faults[0] and "tried" in result.notes[1]
    assert slaplan.solve(generate("paper").replace(servers=312), admit_with_guard).status == "invalid"


@pytest.mark.parametrize(
    ("rule", "settings", "message"),
    [
        (lambda c, busy, n: busy != 7, {}, "rejected 'high' at busy = 7, yet admitted"),
        (lambda c, busy, n: busy < n - 1 or DRAW() < 0.9, {}, "no chance"),
        (lambda c, busy, n: next(CALLS) % 50 > 0, {}, "no memory"),
        (lambda c, busy, n: 0.5, {}, "returned 0.5"),
        (lambda c, busy, n: None, {}, "returned None"),
        (lambda c, busy: True, {}, "cannot be called"),
        (type("Idle", (), {}), {}, "no __call__"),
        (lambda c, busy, n: True, {"exclusive": True}, "exclusive = true"),
        (lambda c, busy, n: busy < n - 1, {"buffer": 3}, "buffer of 3"),
        (lambda c, busy, n: True, {"servers": 10**9}, "offline method"),
    ],
    ids=range(10),
)
def test_what_cannot_be_priced_is_refused(rule, settings, message):
    with pytest.raises(slaplan.InputError, match=message):
        slaplan.solve(generate("paper").replace(**settings), slaplan.online(rule))


def test_a_rule_keeps_the_time_limit():
    result = slaplan.solve(generate("paper", size=4e7), admit_with_guard, time_limit=0.05)
    assert result.status == "unknown" and "time limit" in result.notes[1]


@pytest.mark.parametrize("limit", [-1, 2.5, float("nan"), None, "3", 10**30])
def test_an_offline_plan_with_a_bad_limit_is_invalid(limit):
    result = slaplan.solve(build_problem([1, 1], [1, 1]), lambda problem: Plan({"a": 3, "b": limit}))
    assert result.status == "invalid" and "class 'b' has the limit" in result.faults[0]


def test_a_method_cannot_change_the_problem():
    problem = generate()
    for values in (
        problem.load,
        problem.tolerated_rejection,
        problem.total_loss_cost,
        problem.arrival_rate,
        problem.rejection_cost,
    ):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0
