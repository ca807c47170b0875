"""`search` in each variant: optimality, initial plans and stages."""

import numpy as np
import pytest
from reservation.instances import build_problem, build_random_problem
from reservation.test_exact import assert_proven

import slaplan
from slaplan.heuristics.reservation.pattern_search import PatternSearch
from slaplan.reservation import Plan, generate


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("variant", [{"buffer": 3}, {"exclusive": True}, {"times": [0.3, 2, 1]}], ids=str)
def test_search_agrees_with_enumeration_in_each_variant(seed, variant):
    classes = 3 if "buffer" in variant or seed > 3 else 2
    settings = {key: value[:classes] if key == "times" else value for key, value in variant.items()}
    problem = build_random_problem(seed, classes, load=4 if "buffer" in variant else 3 / (classes - 1) ** 2, **settings)
    servers = assert_proven(problem, "search").plan.servers
    assert_proven(problem.replace(servers=max(0, servers - 1)), "search")


def test_branch_and_bound_needs_no_good_start(monkeypatch):
    monkeypatch.setattr(
        "slaplan.heuristics.reservation.pattern_search.PatternSearch.optimize_servers",
        lambda self, start, _: self.compute_merit(start),
    )
    for seed in range(1, 24, 2):
        assert_proven(build_random_problem(seed, 3, load=9, buffer=seed % 3), "search")


@pytest.mark.parametrize("variant", [{}, {"buffer": 2}, {"exclusive": True}, {"times": [0.5, 2]}], ids=str)
def test_search_starts_from_initial_plan_in_any_class_order(variant, monkeypatch):
    problem = build_problem([1, 2], [0.01, 0.3], [40, 0.1], **variant)
    optimum = slaplan.solve(problem, "search")
    initial_plan = Plan(dict(reversed(optimum.plan.limits.items())))
    starts = []
    monkeypatch.setattr(PatternSearch, "optimize_servers", lambda self, start, *_: starts.append(start))
    assert slaplan.solve(problem, "search", initial_plan=initial_plan).cost == optimum.cost
    assert starts[0] == tuple(optimum.plan.limits.values()) != tuple(initial_plan.limits.values())


def test_auto_labels_its_stages():
    stages = {entry.stage for entry in slaplan.solve(generate(priced=True)).history}
    assert {"shared", "pattern-search", "branch-and-bound"} <= stages


def test_truncated_search_does_not_claim_optimality():
    truncated = slaplan.solve(generate(size=40_000, classes=4, priced=True), "search", iterations=2)
    local = slaplan.solve(generate("paper", size=60).replace(exclusive=True), "search", iterations=0)
    for result in (truncated, local):
        assert result.status == "feasible" and result.notes[1:]
        assert result.cost < slaplan.solve(result.problem, "shared").cost
    undecided = slaplan.solve(local.problem.replace(servers=local.plan.servers - 1), "search", iterations=0)
    assert undecided.status == "unknown" and "nearest targets" in undecided.notes[2]


@pytest.mark.parametrize("seed", range(40))
def test_degenerate_problems_agree_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    classes = 1 + seed % 3
    variant = [{}, {"buffer": 2}, {"exclusive": True}, {"times": rng.choice([0.05, 0.5, 1], classes)}][seed % 4]
    rates = rng.choice([0, 1e-9, 0.5, 0.5], classes)
    targets = rng.choice([np.nan, 0.999999, 0.5, 0.05], classes)
    servers = rng.choice([None, None, 0, 2])
    assert_proven(
        build_problem(rates, targets, rng.choice([0, 1, 1, 9], classes), servers=servers, **variant), "search"
    )
