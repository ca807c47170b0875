"""Overlapping changes, scale to zero, and an SLO in place of a penalty."""

import numpy as np
import pandas as pd
import pytest
from scaling.instances import build_single_type, generate_stateless_scenario
from scaling.reference import ReferenceModel

import slaplan
from slaplan.core.budget import Budget
from slaplan.formulations.scaling import serving_lattice
from slaplan.methods.scaling import exact
from slaplan.problems.scaling.pricing import Weights
from slaplan.scaling import Plan, Scaling

OVERLAP = {"overlap": True, "boot_seconds": 40, "shutdown_seconds": 6}
SLO = {"penalty_per_violation": None, "limits": {"max_violation_share": 0.001}}


def build_changes(*rows):
    return {"changes": pd.DataFrame(list(rows), columns=["time", "a"])}


@pytest.mark.parametrize("seed", range(20))
def test_evaluator_matches_simulation_of_single_vms(seed):
    values = generate_stateless_scenario(seed, overlap=True, steps=12)
    reference = ReferenceModel(values)
    counts = np.random.default_rng(seed).integers(0, values["vm_types"]["count"] + 1, (12, len(reference.types)))
    rows = [(10 * step, *row) for step, row in enumerate(counts.tolist()) if step % 5 != 4]
    evaluation = slaplan.evaluate(Scaling(**values), reference.build_tables(rows))
    actual = [evaluation.cost, evaluation.metrics["vm_cost"], evaluation.metrics["violations"]]
    assert actual == pytest.approx(reference.price_overlapping_plan(rows)[:3])


def test_newest_vm_is_removed_first():
    # The VM of time 0 serves from 40 s. The VM of 15 s never serves, and is paid for until 36 s.
    problem = build_single_type([250, 250], transition=OVERLAP)
    evaluation = slaplan.evaluate(problem, build_changes((0, 2), (15, 3), (30, 2)))
    assert evaluation.valid
    assert evaluation.metrics["vm_cost"] == pytest.approx((120 + 120 + 21) / 60)
    assert evaluation.metrics["violations"] == pytest.approx(150 * 40 + 50 * 80)
    assert (evaluation.metrics["changes"], evaluation.metrics["peak_vms"]) == (3, 3)


@pytest.mark.parametrize(("interval", "step"), [(60, 15), (5, 5)])
def test_default_step_with_overlap(interval, step):
    assert build_single_type([1, 1], seconds=interval, transition=OVERLAP).cluster.step == step


def test_service_scales_to_zero():
    result = slaplan.solve(build_single_type([0, 300, 0], transition={"min_nodes": 0}))
    assert (result.status, result.cost) == ("optimal", pytest.approx(3))


def test_slo_replaces_penalty():
    vm_types = pd.DataFrame({"type": ["a"], "price": 60, "count": 5, "throughput": 100})
    problem = build_single_type([250, 100], vm_types=vm_types, **SLO)
    assert problem.initial.tolist() == [3]
    assert slaplan.solve(problem.replace(horizon_seconds=600)).cost == pytest.approx(4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"penalty_per_violation": None}, "max_violation_share"),
        ({"transition": {"overlap": True, "shards": 4}}, "without shards"),
        ({"transition": {"min_nodes": 0, "shards": 4}}, "at least one VM"),
    ],
)
def test_contradictory_settings_are_refused(changes, message):
    with pytest.raises(slaplan.InputError, match=message):
        build_single_type([1, 1], **changes)


@pytest.mark.parametrize("overlap", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_dp_and_bounds_agree_with_exhaustive_search(seed, overlap):
    values = generate_stateless_scenario(seed, overlap, steps=4)
    problem = Scaling(**values)
    optimum = min(total[0] for _, total in ReferenceModel(values).enumerate_plans())
    for method in ("dp", "tree"):
        result = slaplan.solve(problem, method)
        assert (result.status, result.cost) == ("optimal", pytest.approx(optimum))
    assert problem.compute_lower_bound() <= optimum * (1 + 1e-12)
    if overlap:
        plan, bound = serving_lattice.solve_lattice(problem, Weights(), Budget())
        assert problem.evaluate(plan).valid and bound <= optimum * (1 + 1e-12)
        if len(problem.initial) == 1 and "max_added" not in values["transition"]:
            assert [problem.evaluate(plan).cost, bound] == pytest.approx([optimum, optimum])


@pytest.mark.parametrize("seed", range(8))
def test_slo_with_overlap_equals_exhaustive_search(seed):
    values = generate_stateless_scenario(seed, overlap=True, steps=4)
    values["vm_types"]["payback"] = 0
    totals = np.array([total for _, total in ReferenceModel(values).enumerate_plans()])
    limit = 0.7 * totals[:, 2].min() + 0.3 * totals[:, 2].max()
    limits = {"max_violation_share": limit / Scaling(**values).operations}
    result = slaplan.solve(Scaling(**values | {"penalty_per_violation": None, "limits": limits}))
    assert (result.status, result.cost) == (
        "optimal",
        pytest.approx(totals[totals[:, 2] <= limit * (1 + 1e-9), 1].min()),
    )


@pytest.mark.parametrize("seed", range(12))
def test_static_with_overlap_is_the_best_constant_target(seed):
    problem = Scaling(**generate_stateless_scenario(seed, overlap=True))
    plans = (Plan.from_targets(problem, np.tile(row, (problem.steps, 1))) for row in problem.cluster.configurations)
    assert slaplan.solve(problem, "static").cost == pytest.approx(min(problem.evaluate(plan).cost for plan in plans))


def test_search_with_overlap_finds_the_optimum_of_one_type():
    problem = build_single_type([100, 420, 90, 0, 310, 500], transition=OVERLAP)
    assert slaplan.solve(problem, "search").cost == pytest.approx(slaplan.solve(problem, "dp").cost)


def test_pool_beyond_the_graph_anticipates_max_added(monkeypatch):
    problem = build_single_type([100, 100, 500], transition=OVERLAP | {"max_added": 1})
    optimum = slaplan.solve(problem, "dp").cost
    monkeypatch.setattr(exact, "MAX_OVERLAP_ARCS", 0)
    result = slaplan.solve(problem, "dp")
    assert result.cost == pytest.approx(optimum) and result.bound < optimum
    assert "relaxation" in result.notes[0]
    assert slaplan.solve(problem).status == "optimal"


def test_lower_bound_includes_rent_that_slo_requires():
    problem = build_single_type([400] * 10, penalty_per_violation=0, limits={"max_violation_share": 0.25})
    assert problem.compute_lower_bound() == pytest.approx(30)
    assert slaplan.solve(problem).cost == pytest.approx(30)
