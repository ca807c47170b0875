"""The stages of `auto`: each against exhaustive search, and their options, log and history."""

import logging
import math
import re
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import get_args

import pytest
from placement.instances import build_from_dicts, enumerate_plans, solve_exhaustively
from placement.reference import ReferenceEvaluator

import slaplan
from slaplan.core.budget import Budget
from slaplan.methods.placement.params import StageName
from slaplan.methods.placement.schedule import list_hybrid_stages, list_proof_stages
from slaplan.methods.placement.stages import Stage, run_stages
from slaplan.methods.placement.state import SearchState
from slaplan.methods.run import Run
from slaplan.placement import SearchParams, generate
from slaplan.problems.placement.primitives import Feature

STAGE_NAMES = get_args(StageName)
SEEDS = range(8)
WITHOUT_SIZE_THRESHOLDS = SearchParams(retention_min_requests=0, large_instance_requests=0)


@cache
def solve_snapshot_exhaustively(seed, max_moves):
    """Return a snapshot of three tenants on the initial fleet, and its optimum."""
    scenario = {
        "requests": [
            {"tenant": f"t{index}", "start": 0, "end": 2, "cpu": 1 + (seed + index) % 4} for index in range(3)
        ],
        "vm_types": [{"type": "small", "price": 2 + seed % 2, "cpu": 5}, {"type": "large", "price": 5, "cpu": 9}],
        "today": [{"vm": f"old{index}", "type": "large", "tenant": f"t{index}"} for index in range(3)],
        "resources": ["cpu"],
        "rules": {"moves": "own", "prelaunch": False, "idle": True, "move_fee": 0.1}
        | ({"max_moves": max_moves} if max_moves else {}),
    }
    scenario["vm_types"] = [vm_type | {"boot_seconds": 0} for vm_type in scenario["vm_types"]]
    reference = ReferenceEvaluator(scenario)
    costs = (reference.price_plan(vms, stays) for vms, stays in enumerate_plans(reference))
    return scenario, min(cost for cost in costs if cost is not None)


def list_oracle_instances(stage):
    if stage in ("fleet-retention", "consolidation"):
        return [solve_snapshot_exhaustively(seed, 1 + seed % 2) for seed in range(3)]
    if stage == "packing":
        return [solve_snapshot_exhaustively(seed, None) for seed in range(3)]
    return [solve_exhaustively(seed) for seed in SEEDS]


def solve_with_only(problem, stages, method="auto", **limits):
    params = replace(WITHOUT_SIZE_THRESHOLDS, skip=tuple(name for name in STAGE_NAMES if name not in stages))
    return slaplan.solve(problem, method, params=params, **{"threads": 1} | limits)


def list_started_stages(log):
    return re.findall(r"stage (\S+) starts", log)


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "slaplan")
    return caplog


@pytest.mark.parametrize(
    "stages",
    [
        ["fleet-retention"],
        ["packing"],
        ["vm-per-tenant"],
        ["vectorized-packing"],
        ["reverse-time"],
        ["online-policies"],
        ["consolidation"],
        ["greedy-insertion"],
        ["lns-warm-up", "online-policies"],
        ["lns", "online-policies"],
    ],
    ids=lambda stages: stages[0],
)
def test_heuristic_stage_finds_valid_plans_that_cost_at_least_the_optimum(stages):
    limits = {} if stages == ["consolidation"] else {"iterations": 100}
    improving_stages = set()
    for scenario, optimum in list_oracle_instances(stages[0]):
        result = solve_with_only(build_from_dicts(scenario), stages, **limits)
        if result.valid:
            assert result.bound - 1e-9 <= optimum <= result.cost + 1e-9
            improving_stages |= {entry.stage for entry in result.history}
    assert stages[0] in improving_stages <= {"auto", *stages}


def run_alone_in_process(stage_name, scenario):
    """Run one stage without the proof process, whose startup would take most of the test's time."""
    instance = build_from_dicts(scenario).instance
    params = SearchParams()
    run = Run(instance, Budget(), "auto")
    stages = [*list_hybrid_stages(params), *list_proof_stages(params)]
    stage = next(stage for stage in stages if stage.name == stage_name)
    if not instance.find_infeasibility_causes():
        run_stages([replace(stage, max_seconds=math.inf)], SearchState(instance, run, params))
    return run


@pytest.mark.parametrize("stage", ["quick-flow", "small-flow", "flow", "milp"])
def test_exact_stage_proves_the_optimum(stage):
    proof_count = 0
    for scenario, optimum in list_oracle_instances(stage):
        run = run_alone_in_process(stage, scenario)
        if run.is_solved:
            assert run.cost == pytest.approx(optimum)
            proof_count += 1
    assert proof_count >= len(SEEDS) // 2


def test_fleet_bound_is_positive_and_at_most_the_optimum():
    ratios = [
        (run_alone_in_process("fleet-bound", scenario).bound or 0.0) / optimum
        for scenario, optimum in list_oracle_instances("fleet-bound")
        if optimum
    ]
    assert 0 < max(ratios) <= 1 + 1e-7


@pytest.mark.parametrize("threads", [1, 2])
def test_proof_process_reports_its_stages_to_the_history_and_the_log(threads, log):
    scenario, optimum = solve_snapshot_exhaustively(0, 1)
    result = solve_with_only(
        build_from_dicts(scenario), ["proof", "proof-wait", "flow"], threads=threads, time_limit=60
    )
    assert (result.status, result.cost) == ("optimal", pytest.approx(optimum))
    assert result.history[-1].stage == "flow"
    assert "stage small-flow is skipped: it is listed in skip" in log.text


def test_decomposition_of_repeated_instance_proves_the_sum_of_the_optima(log):
    scenario, optimum = next(
        (scenario, optimum)
        for scenario, optimum in map(solve_exhaustively, range(120))
        if optimum
        and "today" not in scenario
        and not (scenario["rules"]["idle"] or {"max_moves", "max_violations"} & scenario["rules"].keys())
        and not any(vm_type["peak_fee"] for vm_type in scenario["vm_types"])
    )
    copy_count = 6
    requests = [
        row | {"tenant": f"{row['tenant']}-{copy}", "start": row["start"] + 100 * copy, "end": row["end"] + 100 * copy}
        for copy in range(copy_count)
        for row in scenario["requests"]
    ]
    result = slaplan.solve(build_from_dicts(scenario | {"requests": requests}), threads=1)
    assert "subproblem 2 of" in log.text
    assert (result.status, result.cost) == ("optimal", pytest.approx(copy_count * optimum))


def test_violation_surcharge_finds_a_plan_where_the_other_constructions_exceed_the_limit(log):
    problem = generate(size=30, seed=0)
    constructions = ["reverse-time", "online-policies"]
    limited = problem.replace(rules={"prelaunch": True, "max_violations": 0})
    assert not solve_with_only(limited, constructions).valid
    assert re.search(r"stage reverse-time built an invalid plan: .*violations", log.text)
    assert solve_with_only(limited, [*constructions, "violation-surcharge"]).history[-1].stage == "violation-surcharge"


@pytest.mark.parametrize(
    ("option", "stage"),
    [
        ("quick_flow_max_segments", "quick-flow"),
        ("greedy_max_peak_vms", "greedy-insertion"),
        ("parallel_max_requests", "proof"),
        ("flow_max_segments", "flow"),
        ("milp_max_coefficients", "milp"),
    ],
)
def test_size_threshold_of_zero_skips_its_stage(option, stage, log):
    problem = slaplan.load("placement")
    options = {"threads": 1, "iterations": 0, "quick_flow_max_arcs": 0, "small_flow_max_arcs": 0, "flow_max_arcs": 0}
    slaplan.solve(problem, **{"milp_max_coefficients": 0} | options | {option: 0})
    assert stage not in list_started_stages(log.text)
    assert f"stage {stage} is skipped" in log.text
    log.clear()
    slaplan.solve(problem, **options, **{} if stage == "milp" else {"milp_max_coefficients": 0})
    assert stage in list_started_stages(log.text)


def test_exact_stops_with_a_note_if_no_exact_model_runs():
    result = slaplan.solve(slaplan.load("placement"), "exact:skip=quick-flow+small-flow+flow+milp", threads=1)
    assert result.status == "feasible"
    assert "there is no proof" in result.notes[-1]


def test_stage_is_skipped_if_it_does_not_support_a_feature_of_the_instance(log):
    instance = generate(size=5).replace(rules={"prelaunch": True}).instance
    calls = []
    stages = [
        Stage("lns", lambda *_: calls.append("lns"), supports=~Feature.PRELAUNCH),
        Stage("milp", lambda *_: calls.append("milp"), supports=~Feature.MOVE_BUDGET),
    ]
    run_stages(stages, SearchState(instance, Run(instance, Budget(), "auto"), SearchParams()))
    assert calls == ["milp"]
    assert "stage lns is skipped: it does not support PRELAUNCH" in log.text


def test_search_starts_from_an_initial_plan_on_a_dominated_type():
    problem = generate("snapshot", size=20, seed=1)
    kept_types = problem.instance.without_dominated_types.types.name
    dominated_types = problem.vm_types[~problem.vm_types["type"].isin(kept_types)]
    largest_type = dominated_types.sort_values(list(problem.instance.resources))["type"].iloc[-1]
    initial_plan = problem.plan_of(range(20), [largest_type] * 20)
    result = solve_with_only(problem, ["dominated-types", "lns"], iterations=100, initial_plan=initial_plan)
    assert result.cost < slaplan.evaluate(problem, initial_plan).cost
    assert result.history[-1].stage == "lns"


@pytest.mark.parametrize("method", ["auto", "exact", "search"])
@pytest.mark.parametrize(("family", "size"), [("paper-like", 30), ("paper-like", 1500), ("snapshot", 30)])
def test_run_with_only_the_fallback_plan_is_cut_off(method, family, size):
    result = slaplan.solve(generate(family, size=size), method, time_limit=1e-6, threads=1, skip="tie-breaking")
    assert result.valid
    assert result.cut_off


def test_options_from_text_equal_options_from_params():
    problem = slaplan.load("placement")
    from_text = slaplan.solve(problem, "search:skip=lns+tie-breaking,policy_fraction=50%")
    from_params = slaplan.solve(
        problem, "search", params=SearchParams(skip=("lns", "tie-breaking"), policy_fraction=0.5)
    )
    assert from_text.options == from_params.options == {"skip": ("lns", "tie-breaking"), "policy_fraction": 0.5}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"skip": "fleet-bond"}, "fleet-bound"), ({"params": SearchParams(proof_fraction=0)}, "proof_fraction is 0")],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(slaplan.InputError, match=message):
        slaplan.solve(slaplan.load("placement"), **options)


def test_documentation_names_every_stage_and_parameter():
    page = (Path(__file__).parents[2] / "docs" / "development" / "placement-auto.md").read_text(encoding="utf-8")
    assert [name for name in STAGE_NAMES if f"| `{name}` |" not in page] == []
    assert [field.name for field in fields(SearchParams) if field.name not in SearchParams.__doc__] == []
