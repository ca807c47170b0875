from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type, generate_scenario
from scaling.reference import ReferenceModel

import slaplan
from slaplan.scaling import Scaling

CASES = Path(__file__).parent / "cases"
SLOW = {"boot_seconds": 30, "shards": 4, "seconds_per_shard": 20, "overhead_per_shard": 10}


def build_changes(*rows):
    return {"changes": pd.DataFrame(list(rows), columns=["time", "a"])}


@pytest.mark.parametrize(("case", "cost"), [("two-peaks", 75570.55337), ("swaps", 72708.9135)])
def test_worked_cases_have_expected_cost(case, cost):
    problem = slaplan.load(CASES / case)
    assert slaplan.check(problem, CASES / case / "plan").cost == pytest.approx(cost, rel=1e-10)
    for method in ("dp", "exact", "auto"):
        result = slaplan.solve(problem, method)
        assert (result.status, result.cost) == ("optimal", pytest.approx(cost, rel=1e-10))


@pytest.mark.parametrize("seed", range(16))
def test_evaluator_matches_reference_model(seed):
    values = generate_scenario(seed, steps=4, stateless=seed % 4 == 0)
    problem = Scaling(**values)
    rules = ReferenceModel(values)
    plans = rules.enumerate_plans()
    for index in np.random.default_rng(seed).integers(len(plans), size=4):
        rows, expected = plans[index]
        evaluation = slaplan.evaluate(problem, rules.build_tables(rows))
        assert evaluation.valid
        assert [evaluation.cost, *map(evaluation.metrics.get, ("vm_cost", "violations", "changes"))] == pytest.approx(
            expected
        )


def test_single_change_matches_manual_calculation():
    # 30 s of booting, then 2 shards move for 40 s with an overhead of 20; one VM serves until 70 s.
    evaluation = slaplan.evaluate(build_single_type([150, 150], transition=SLOW), build_changes((0, 2)))
    assert evaluation.breakdown == pytest.approx({"vm": 4, "penalty": 35, "overhead_penalty": 8, "payback": 0})
    assert evaluation.metrics["violation_share"] == pytest.approx(4300 / 18000)
    assert evaluation.metrics["operations_completed"] == pytest.approx(30 * 100 + 40 * 80 + 50 * 150)


@pytest.mark.parametrize(
    ("rows", "fault", "is_priced"),
    [
        ([(30, 2)], "multiple of step_seconds", True),
        ([(0, 2), (60, 3)], "starts before the one before it ends, at 70 s", False),
        ([(120, 2), (0, 3)], "not later", False),
        ([(-60, 2)], "outside", False),
        ([(300, 2)], "outside", False),
        ([(0, 6)], "whose count is 5", True),
        ([(0, 0)], "min_nodes", True),
        ([(0, 4)], "max_added", True),
        ([(0, 3), (120, 1)], "max_removed", True),
    ],
)
def test_violated_rule_is_reported(rows, fault, is_priced):
    problem = build_single_type([150] * 5, transition=SLOW | {"max_added": 2, "max_removed": 1})
    result = slaplan.check(problem, build_changes(*rows))
    assert result.status == "invalid" and fault in " ".join(result.faults)
    assert (result.cost is not None) == is_priced


@pytest.mark.parametrize(("key", "limit"), [("budget", 3), ("max_violation_share", 1 / 6), ("max_changes", 1)])
def test_limits_are_inclusive(key, limit):
    plan = build_changes((60, 2))
    assert slaplan.evaluate(build_single_type([150, 150], limits={key: limit}), plan).valid
    lower = 0 if key == "max_changes" else limit * (1 - 1e-8)
    assert key in slaplan.evaluate(build_single_type([150, 150], limits={key: lower}), plan).faults[0]
