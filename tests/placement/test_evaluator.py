import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from placement.instances import build_from_dicts, generate_scenario, list_segments
from placement.reference import ReferenceEvaluator

import slaplan

CASES = Path(__file__).parent / "cases"


def build_plan_tables(vms, stays):
    return {
        "vms": pd.DataFrame(vms, columns=["vm", "type", "launch", "stop"]),
        "stays": pd.DataFrame(stays, columns=["tenant", "vm", "start", "end"]),
    }


def generate_plan(reference, rng):
    """Mostly valid, with now and then a time that is off."""

    def perturb_time(time):
        return time + rng.choice([-1, -0.5, 0.5, 1]) * (rng.random() < 0.03)

    names = [*reference.today, "a", "b", "c", "d", "e"]
    tenant_vm = dict(reference.initial_vms)
    stays = []
    for tenant, start, end in list_segments(reference):
        if tenant not in tenant_vm or rng.random() < 0.2:
            tenant_vm[tenant] = rng.choice(names)
        stays.append((tenant, tenant_vm[tenant], perturb_time(start), perturb_time(end)))
    rng.shuffle(stays)
    vms = []
    for name in sorted({stay[1] for stay in stays}):
        first, last = (f(stay[i] for stay in stays if stay[1] == name) for f, i in ((min, 2), (max, 3)))
        launch = (
            reference.first if name in reference.today else first - rng.uniform(0, 2) * reference.rules["prelaunch"]
        )
        vm_type = reference.today.get(name, rng.choice(["small", "large", "large", "large"]))
        vms.append((name, vm_type, perturb_time(launch), perturb_time(last)))
    return vms, stays


def test_evaluator_matches_reference_on_random_plans(select_seeds):
    valid = invalid = 0
    seeds = select_seeds(range(60))
    for seed in seeds:
        scenario = generate_scenario(seed)
        rng = random.Random(seed)
        problem = build_from_dicts(scenario)
        reference = ReferenceEvaluator(scenario)
        plans = [generate_plan(reference, rng) for _ in range(40)]
        plans.sort(key=lambda plan: reference.price_plan(*plan) is None)
        for vms, stays in plans[:2] + plans[-2:]:
            expected = reference.price_plan(vms, stays)
            evaluation = slaplan.evaluate(problem, build_plan_tables(vms, stays))
            assert evaluation.valid == (expected is not None), (seed, evaluation.faults)
            valid = valid + evaluation.valid
            invalid = invalid + (not evaluation.valid)
            if evaluation.valid:
                assert evaluation.cost == pytest.approx(expected), seed
                assert evaluation.metrics["moves"] == reference.totals["moves"]
                assert evaluation.metrics["violations"] == reference.totals["violations"]
    assert min(valid, invalid) > len(seeds)


def test_batch_costs_match_single_evaluations(select_seeds):
    validities = set()
    for seed in select_seeds(range(40)):
        problem = build_from_dicts(generate_scenario(seed))
        rng = np.random.default_rng(seed)
        tenant = pd.factorize(problem.requests["tenant"])[0]
        assignments = rng.integers(6, size=(12, 3))[:, tenant]
        assignments[::2] = rng.integers(6, size=(6, len(tenant)))
        types = (rng.random((12, 6)) < 0.8).astype(int)
        types[:, : len(problem.instance.initial_fleet)] = problem.instance.initial_fleet.type
        for cost, *candidate in zip(problem.price_assignments(assignments, types), assignments, types, strict=True):
            evaluation = problem.evaluate(problem.plan_of(*candidate))
            assert cost == pytest.approx(evaluation.cost if evaluation.valid else np.inf)
            validities.add(evaluation.valid)
    assert validities == {True, False}


@pytest.mark.parametrize(
    ("case", "cost"),
    [("six-requests", 4180.368), ("burst", 3020.54272), ("two-resources", 228.529167), ("displaced", 1221.304)],
)
def test_prices_the_worked_cases(case, cost):
    result = slaplan.check(slaplan.load(CASES / case), CASES / case / "plan")
    assert result.valid
    assert result.cost == pytest.approx(cost, abs=1e-6) == sum(result.breakdown.values())


def test_metrics_of_a_worked_case():
    metrics = slaplan.evaluate(slaplan.load(CASES / "displaced"), CASES / "displaced" / "plan").metrics
    used = 60 * 500 + 90 * 500 + 20 * 999
    assert metrics == pytest.approx(
        {
            "violations": 1,
            "violation_share": 1 / 4,  # three requests and a displacement
            "vms_launched": 2,
            "peak_vms": 2,
            "moves": 1,
            "utilisation": used / (100 * 1000.25 + 20 * 500.1),
            "service_quality_improvement": (5 + 5 + 3) / 3,
        }
    )


REQUESTS = [
    {"tenant": "ann", "start": 0, "end": 10, "cpu": 6, "edition": "pro", "apart": "db", "pinned": True},
    {"tenant": "bob", "start": 2, "end": 8, "cpu": 6, "edition": "basic", "apart": "db", "pinned": False},
]
TYPES = [
    {"type": "big", "price": 1, "cpu": 10, "editions": None, "quota": 2},
    {"type": "lite", "price": 1, "cpu": 10, "editions": "basic", "quota": 0},
]
X = ("x", "big", 0, 10)
Y = ("y", "big", 2, 8)
ANN = ("ann", "x", 0, 10)
BOB = ("bob", "y", 2, 8)
BOB_MOVES = [X, ("y", "big", 2, 5), ("z", "big", 5, 8)], [ANN, ("bob", "y", 2, 5), ("bob", "z", 5, 8)]


@pytest.mark.parametrize(
    ("rules", "vms", "stays", "fault"),
    [
        ({}, [X], [ANN, ("bob", "x", 2, 8)], "VM 'x' is over capacity at 2: 12 cpu of 10, with 'ann', 'bob'"),
        ({}, [X], [ANN, ("bob", "x", 2, 8)], "tenants 'ann', 'bob' share VM 'x' at 2"),
        ({}, [X], [ANN], "tenant 'bob' is on no VM at 2"),
        ({}, [X, Y], [ANN, BOB, ("bob", "x", 3, 4)], "tenant 'bob' is on VM 'y' and VM 'x' at 3"),
        ({}, [X, Y], [ANN, ("bob", "y", 2, 9)], "tenant 'bob' is on VM 'y' at 8, outside its contracts"),
        ({}, [X, ("y", "big", 3, 8)], [ANN, BOB], "tenant 'bob' is on VM 'y' at 2, before its launch"),
        ({}, [X, ("y", "big", 2, 7)], [ANN, BOB], "tenant 'bob' is on VM 'y' until 8, after its stop"),
        ({}, [X, ("y", "big", 1, 8)], [ANN, BOB], "VM 'y' is launched at 1, before its first stay"),
        ({}, [X, Y, ("z", "big", 8, 9)], [ANN, BOB], "VM 'z', launched at 8, has no stay"),
        ({}, [("x", "lite", 0, 10), Y], [ANN, BOB], "'ann' is on VM 'x' at 0, whose type 'lite' does not host"),
        ({}, [X, ("y", "lite", 2, 8)], [ANN, BOB], "with VM 'y', 1 VMs of type 'lite' run at 2, and its quota is 0"),
        ({}, [X, ("y", "huge", 2, 8)], [ANN, BOB], "VM 'y' has the type 'huge', which is not offered"),
        ({}, [X], [ANN, BOB], "tenant 'bob' on VM 'y' at 2: that VM is not in the plan"),
        ({}, [X, Y], [ANN, BOB, ("eve", "x", 0, 1)], "tenant 'eve' on VM 'x' at 0: that tenant has no request"),
        ({}, [X, Y], [ANN, BOB, ("bob", "y", 4, 4)], "tenant 'bob' on VM 'y' at 4 does not end after it starts"),
        ({"idle": False}, [X, ("y", "big", 2, 9)], [ANN, BOB], "VM 'y' is empty at 8"),
        ({"headroom": 0.5}, [X, Y], [ANN, BOB], "VM 'x' uses its headroom at 0: 6 cpu of 10, where rules.headroom"),
        ({}, *BOB_MOVES, "tenant 'bob' moves to VM 'z' at 5, but moves = \"own\""),
        ({"moves": "any"}, *BOB_MOVES, "tenant 'bob' moves to VM 'z' at 5, when no row starts or ends"),
        ({"max_moves": 0}, *BOB_MOVES, "max_moves is 0; the first too many is of tenant 'bob' on VM 'z' at 5"),
        ({"moves": "any"}, [X, Y], [("ann", "x", 0, 8), ("ann", "y", 8, 10), BOB], "at 8, but is pinned"),
    ],
)
def test_each_violation_has_a_message(rules, vms, stays, fault):
    problem = build_from_dicts({"requests": REQUESTS, "vm_types": TYPES, "resources": ["cpu"], "rules": rules})
    faults = slaplan.evaluate(problem, build_plan_tables(vms, stays)).faults
    assert any(fault in actual for actual in faults), faults


def test_a_plan_can_be_priced_under_other_prices():
    problem = slaplan.load(CASES / "two-resources")
    result = slaplan.solve(problem, "best-fit")
    repriced = problem.replace(vm_types=problem.vm_types.iloc[::-1].assign(price=lambda types: 2 * types["price"]))
    assert slaplan.evaluate(repriced, result.plan).cost == pytest.approx(2 * result.cost)
