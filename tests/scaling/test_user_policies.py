import time

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type, get_rows

import slaplan
from slaplan.scaling import Plan, rhc_with


def test_policy_receives_only_past_load_and_is_not_called_during_change():
    calls = []

    def record_call(now, target_count=1):
        calls.append((now.time, now.past.tolist(), now.counts["a"], now.throughput, now.prices["a"]))
        assert now.past.base.sum() == now.past.sum()
        return {"a": target_count}

    price_change = pd.DataFrame({"time": [90], "type": "a", "price": 70})
    problem = build_single_type([10, 20, 30, 40], transition={"boot_seconds": 120}, prices=price_change, **{"from": 60})
    assert get_rows(slaplan.solve(problem, slaplan.online(record_call), target_count=2)) == [[0, 2]]
    assert calls == [(0, [10], 1, 100, 60), (120, [10, 20, 30], 2, 200, 70)]


def test_stateful_policy_is_reset_and_receives_seed():
    class Counting:
        def __init__(self, seed=0):
            self.count = 1 + seed

        def __call__(self, now):
            self.count += 1
            return {"a": self.count}

    problem = build_single_type([1, 1, 1])
    method = slaplan.online(Counting())
    assert get_rows(slaplan.solve(problem, method)) == get_rows(slaplan.solve(problem, method)) == [[60, 2], [120, 3]]
    assert get_rows(slaplan.solve(problem, slaplan.online(Counting), seed=2)) == [[60, 4], [120, 5]]


@pytest.mark.parametrize(("count", "fault"), [(0, "min_nodes"), (4, "max_added"), (9, "whose count is 5")])
def test_decision_that_breaks_a_rule_gives_an_invalid_plan(count, fault):
    result = slaplan.solve(
        build_single_type([1, 1, 1], transition={"max_added": 2}), slaplan.online(lambda now: {"a": count})
    )
    assert result.status == "invalid" and fault in result.faults[0]


@pytest.mark.parametrize("decision", [3, {"b": 1}, {"a": 1.5}, {"a": -1}, {"a": np.nan}, {"a": "2"}, {"a": 10**400}])
def test_malformed_decision_raises_input_error(decision):
    with pytest.raises(slaplan.InputError, match="The decision at 60 s"):
        slaplan.solve(build_single_type([1, 1]), slaplan.online(lambda now: decision))


@pytest.mark.parametrize(
    "method", [slaplan.online(lambda now: time.sleep(0.01)), rhc_with(lambda past, leads: time.sleep(0.01) or 1)]
)
def test_users_policies_and_forecasters_stop_at_the_time_limit(method):
    result = slaplan.solve(build_single_type([1] * 300), method, time_limit=0.05)
    assert result.valid and "time limit" in result.notes[-1]


def test_plan_with_fractional_count_is_rejected():
    with pytest.raises(slaplan.InputError, match="whole number"):
        slaplan.solve(build_single_type([150, 150]), lambda problem: Plan(("a",), np.array([0.0]), np.array([[1.5]])))


def test_plan_may_be_written_in_the_scenarios_format(tmp_path):
    (tmp_path / "changes.csv").write_text("time;a\n60,000;2\n", encoding="utf-16")
    problem = build_single_type([50, 150], format={"encoding": "utf-16", "decimal": ","})
    assert slaplan.evaluate(problem, tmp_path).cost == pytest.approx(3)
