from functools import cache

import numpy as np
import pandas as pd
import pytest

import slaplan
from slaplan.reproductions.scaling import claims, experiments
from slaplan.reproductions.scaling.assumptions import Assumptions
from slaplan.reproductions.scaling.experiments import BASELINE, COST_MODEL, PERIODIC, SPIKES


def keep_initial_cluster(problem):
    return {"changes": pd.DataFrame(columns=["time", *problem.cluster.names])}


def simulate_with(experiment=PERIODIC, controller=COST_MODEL, **settings):
    assumptions = Assumptions(**settings)
    problem = experiments.build_problems(assumptions, 0)[experiment]
    return problem, experiments.simulate_controller(problem, controller, assumptions)


def list_changes(problem, windows):
    applied = [window for window in windows if window.configuration is not None]
    return [(window.step * problem.cluster.step, window.configuration.tolist()) for window in applied]


@pytest.fixture(scope="module")
def reproduction():
    methods = {"mine": keep_initial_cluster, BASELINE: "threshold"}
    return slaplan.reproduce("scaling", quick=True, jobs=1, methods=methods)


def test_quick_run_has_figures_claims_and_distances(reproduction):
    assert {"fig-4", "fig-5", "fig-6", "fig-7"} <= reproduction.tables.keys()
    table = reproduction.claims.set_index("claim")
    assert len(table) == 26 and table.index.is_unique
    assert table.loc["SLA-cost minimization costs more", "verdict"] == "holds"
    assert table.loc["Changes of SLA-cost minimization", "ablations"].startswith(claims.CONSTANT_DROP)
    assert reproduction.distances["above_optimum_share"].min() == pytest.approx(0, abs=1e-9)
    assert (reproduction.tables["table-windows"]["windows that plan several"] > 0).all()


def test_user_methods_appear_only_in_figures(reproduction):
    table = reproduction.tables["fig-7"]
    assert (table["VMs, mine"] == 2).all()
    assert not table[f"VMs, {BASELINE}"].equals(table[f"VMs, {BASELINE} (added)"])
    legend = reproduction.plot("fig-7").axes[1].get_legend()
    assert any(text.get_text().startswith("mine") for text in legend.get_texts())
    assert "mine" not in set(reproduction.distances["method"])


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("rch", "no method 'rch'"),
        (lambda problem: {"changes": pd.DataFrame({"time": [60]})}, "method 'mine' failed"),
        (lambda problem: {"changes": pd.DataFrame({"time": [60]} | dict.fromkeys(problem.cluster.names, 1))}, "adds 4"),
    ],
)
def test_invalid_method_fails_before_experiments(method, message):
    steps = []
    with pytest.raises(slaplan.InputError, match=message):
        slaplan.reproduce("scaling", methods={"mine": method}, progress=steps.append)
    assert not steps


def test_window_plans_several_changes_and_applies_one_per_minute():
    problem, windows = simulate_with()
    assert max(window.planned_change_count for window in windows) >= 2
    assert [window.step * problem.cluster.step for window in windows] == list(range(0, 1000, 60))
    counts = np.array([problem.initial, *(counts for _, counts in list_changes(problem, windows))])
    assert (np.abs(np.diff(counts, axis=0)).sum(axis=1) == 1).all()


@pytest.mark.parametrize(("controller", "method"), [(COST_MODEL, "rhc"), (BASELINE, "sla-only")])
def test_controller_on_decision_grid_matches_builtin_method(controller, method):
    problem, windows = simulate_with(
        controller=controller, planning_grid="decisions", allow_swaps=True, window_seconds=180
    )
    plan = slaplan.solve(problem, f"{method}:forecast=perfect,tail_seconds=0").plan
    assert list_changes(problem, windows) == list(zip(plan.time, plan.counts.tolist(), strict=True))


@cache
def list_changes_with(**settings):
    return list_changes(*simulate_with(**settings))


@pytest.mark.parametrize(
    ("context", "setting"),
    [
        ({}, {"trough_load": 15000}),
        ({}, {"peak_load": 12000}),
        ({"experiment": SPIKES}, {"base_load": 15000}),
        ({"experiment": SPIKES}, {"spike_load": 10000}),
        ({}, {"window_seconds": 180}),
        ({}, {"decision_seconds": 120}),
        ({}, {"planning_grid": "decisions"}),
        ({"controller": BASELINE, "drop_model": "constant"}, {"allow_swaps": True}),
        ({"controller": BASELINE}, {"drop_model": "constant"}),
        ({"controller": BASELINE, "drop_model": "constant"}, {"baseline_forecast": "current"}),
        ({}, {"payback_share": 0}),
    ],
)
def test_each_assumption_changes_a_plan(context, setting):
    assert list_changes_with(**context) != list_changes_with(**context | setting)


def test_one_vm_handles_the_trough():
    problem = slaplan.load("scaling-paper")
    throughputs = problem.cluster.compute_service(np.eye(6, dtype=int)).throughput
    assert problem.timeline.load[320:475].max() < np.delete(throughputs, 1).min()  # prv-b has only two cores
    assert problem.cluster.throughput_of(problem.initial) >= 11_000
