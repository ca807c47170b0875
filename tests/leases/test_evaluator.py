"""The evaluator, on worked cases and against the reference evaluator."""

import math
import random
from dataclasses import replace

import pandas as pd
import pytest
from leases.instances import build_problem, build_random_problem
from leases.reference import ReferenceEvaluator

import slaplan
from slaplan.leases import generate

OPTION_VARIANTS = ["", ":negotiation=false", ":forwarding=false,balancing=false", ":give_up=false,lookahead=0"]
PENALTIES = {"penalty_wait": 1, "penalty_memory": 2, "penalty_cpu": 4, "penalty_machines": 8, "penalty_payment": 16}


def build_tables(slas, grants):
    return {
        "slas": pd.DataFrame(slas, columns=["lease", "site", "start", "cpu", "memory", "machines"]),
        "grants": pd.DataFrame(grants, columns=["lease", "node", "machines", "memory"]),
    }


@pytest.fixture(scope="module")
def single_lease_problem():
    nodes = [{"slots": 2, "os": "x"}, {"speed": 1500, "os": "x"}, {"site": "b", "os": "x"}, {"os": "y"}]
    lease = {"machines": 2, "max_wait": 5, "deadline": 20, "flexibility": 0.25, "os": "x"} | PENALTIES
    return build_problem(nodes, [lease], rules={"max_hops": 0})


@pytest.mark.parametrize(
    ("terms", "grants", "expected_costs"),
    [
        ((5, 2000, 2, 2), [("n0", 2, 2)], {}),
        ((5.001, 2000, 2, 2), [("n0", 2, 2)], {"wait": 1}),
        ((0, 2000, 2, 2), [("n0", 2, 1.9)], {"memory": 2}),
        ((0, 2000, 2, 2), [("n0", 1, 2), ("n1", 1, 2)], {"cpu": 4}),
        ((0, 2000, 2, 2), [("n0", 1, 2)], {"machines": 8}),
        ((0, 1500, 1.5, 2), [("n0", 1, 1.5), ("n1", 1, 1.5)], {"conceded": 100 - 100 * 0.75 * 0.75}),
        ((10, 2000, 2, 2), [("n0", 2, 2)], {"wait": 1}),
        ((11, 1500, 2, 2), [("n0", 2, 2)], {"wait": 1, "conceded": 25, "forfeited": 75}),
    ],
)
def test_cost_components_match_worked_cases(single_lease_problem, terms, grants, expected_costs):
    result = slaplan.evaluate(
        single_lease_problem, build_tables([("l0", "a", *terms)], [("l0", *grant) for grant in grants])
    )
    assert result.valid and {part: amount for part, amount in result.breakdown.items() if amount} == expected_costs
    assert result.metrics["success_share"] == (not expected_costs.keys() - {"conceded"})


def test_a_customer_who_does_not_pay_costs_a_penalty_if_served_and_nothing_if_refused():
    problem = build_problem([{}], [{"pays": False} | PENALTIES])
    assert slaplan.evaluate(problem, build_tables([("l0", "a", 0, 2000, 2, 1)], [("l0", "n0", 1, 2)])).cost == 16
    assert slaplan.evaluate(problem, build_tables([("l0", *[None] * 5)], [])).cost == 0


def test_a_non_payer_loses_no_revenue_by_a_concession_or_a_missed_deadline():
    problem = build_problem([{}], [{"pays": False, "flexibility": 0.5, "deadline": 10} | PENALTIES])
    for start in (0, 5):
        assert (
            slaplan.evaluate(problem, build_tables([("l0", "a", start, 2000, 1, 1)], [("l0", "n0", 1, 1)])).cost == 16
        )


@pytest.mark.parametrize("method", ["auto", "search", "exact", "milp model"])
def test_the_optimum_serves_the_paying_customer(method):
    terms = {"deadline": 10, "max_wait": 0, "penalty_payment": 8}
    problem = build_problem([{}], [terms | {"payment": 10, "pays": True}, terms | {"payment": 20, "pays": False}])
    if method == "milp model":
        result = slaplan.solve_model(slaplan.build_model(problem))
    else:
        result = slaplan.solve(problem, method, threads=1)
    assert (result.status, result.cost, result.plan.is_served.tolist()) == ("optimal", 0, [True, False])


@pytest.mark.parametrize(
    ("slas", "grants", "fault"),
    [
        ([("l0", "a", -1, 2000, 2, 2)], [("n0", 2, 2)], "before it arrives"),
        ([("l0", "b", 0, 2000, 2, 2)], [("n2", 1, 2)], "cannot be forwarded"),
        ([("l0", "a", 0, 2000, 2, 2)], [("n2", 1, 2)], "outside its site"),
        ([("l0", "a", 0, 2000, 2, 2)], [("n3", 1, 2)], "without its operating system"),
        ([("l0", "a", 0, 2001, 2, 2)], [("n0", 2, 2)], "above its request"),
        ([("l0", "a", 0, 2000, 2, 1)], [("n0", 1, 2)], "below the minimum that its flexibility allows"),
        ([("l0", "a", 0, 2000, 1.8, 2)], [("n0", 2, 1.8)], "not on offer"),
        ([("l0", "a", 0, 2000, 2, 2)], [("n0", 2, 0.9)], "too little memory"),
        ([("l0", "a", 0, 2000, 2, 2)], [], "cannot run on 0 machines"),
        ([("l0", "a", 0, 2000, 2, 2)], [("n1", 2, 2)], "over its slots at 0: 2 of 1"),
        ([("l0", "a", 0, 2000, 2, 2)], [("n9", 2, 2)], "no node 'n9'"),
        ([("l0", "a", 0, 2000, 2, 2)] * 2, [("n0", 2, 2)], "listed twice"),
        ([("l0", *[None] * 5)], [("n0", 2, 2)], "refused but has a grant"),
        ([], [], "neither served nor refused"),
    ],
)
def test_violated_rule_is_reported(single_lease_problem, slas, grants, fault):
    (actual_fault,) = slaplan.evaluate(
        single_lease_problem, build_tables(slas, [("l0", *grant) for grant in grants])
    ).faults
    assert fault in actual_fault


def test_end_frees_capacity_for_start_at_same_decimal_time():
    problem = build_problem([{}], [{"arrival": 0.1, "duration": 0.2}, {"arrival": 0.3, "max_wait": 0}])
    assert slaplan.solve(problem, "fifo").cost == 0


@pytest.mark.parametrize("seed", range(10))
def test_every_lease_is_served_once_or_refused_and_no_node_is_over_capacity(seed):
    problem = build_random_problem(seed, leases=25)
    reference = ReferenceEvaluator(problem)
    queueing = [name + OPTION_VARIANTS[(seed + i) % 4] for i, name in enumerate(("fifo", "gi-fifo", "rpca"))]
    for method in (*queueing, "online:effort=0.2", "search"):
        result = slaplan.solve(problem, method, iterations=60)
        slas = result.plan.slas
        assert result.cost == pytest.approx(reference.compute_cost(slas, result.plan.grants))
        assert (slas["reason"].notna() == slas["site"].isna()).all() and not slas["reason"].str.contains("stop").any()


def test_mutated_plans_match_reference_evaluator():
    verdicts = []
    for seed in range(6):
        problem = build_random_problem(seed, leases=10)
        rng = random.Random(seed)
        reference = ReferenceEvaluator(problem)
        valid_plan = slaplan.solve(problem, "rpca").plan
        for _ in range(10):
            tables = valid_plan.tables()
            name, column = rng.choice(
                [("slas", "start"), ("slas", "cpu"), ("slas", "memory"), ("grants", "memory"), ("grants", "node")]
            )
            row = rng.choice(tables[name][column].dropna().index)
            old = tables[name].loc[row, column]
            new = rng.choice(list(reference.nodes)) if column == "node" else old * rng.choice([0.5, 0.75, 2])
            tables[name].loc[row, column] = new
            evaluation = slaplan.evaluate(problem, tables)
            assert (evaluation.cost if evaluation.valid else math.inf) == pytest.approx(
                reference.compute_cost(**tables)
            )
            verdicts.append(evaluation.valid)
    assert 10 < sum(verdicts) < 50


@pytest.mark.parametrize("shape", [{"sites": 12}, {"sites": 1, "nodes_per_site": 40}])
def test_truncated_candidate_lists_give_valid_plans(shape):
    problem = generate(size=150, load=2, **shape)
    first = slaplan.solve(problem, "online:effort=0")
    searched = slaplan.solve(problem, "search", iterations=200)
    assert first.valid and searched.valid and searched.cost < first.cost
    assert problem.statement(first.plan)["cost"].sum() == pytest.approx(first.cost)


@pytest.mark.parametrize("field", ["start", "cpu", "memory", "machines", "grant_memory"])
def test_nan_in_plan_object_is_invalid(field):
    problem = build_problem([{}], [{}])
    plan = slaplan.solve(problem, "fifo").plan
    assert "not finite" in problem.evaluate(replace(plan, **{field: getattr(plan, field) * float("nan")})).faults[0]
