"""`rules.survive`: the evaluator against a plain loop, and the methods and bounds against exhaustive search."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from placement.instances import build_from_dicts
from placement.survival_reference import (
    generate_survival_scenario,
    price_with_reference,
    solve_survival_exhaustively,
)
from pyomo.core import Constraint

import slaplan
from slaplan.core.budget import Budget
from slaplan.core.errors import HeuristicFailedError
from slaplan.formulations.placement.surviving_fleet import SurvivingFleetModel
from slaplan.heuristics.placement.survival.completion import add_backups
from slaplan.methods.placement.survival.backups import add_price_note
from slaplan.methods.run import Run
from slaplan.placement import Placement
from slaplan.reports.placement.charts import timeline
from slaplan.reports.placement.occupancy import Occupancy
from slaplan.reports.placement.summary import describe_result

VM_TYPES = pd.DataFrame({"type": ["small", "large"], "price": [0.2, 0.55], "cpu": [4, 16]})


def build_problem(survive, replicas=6, columns=None, **settings):
    requests = pd.DataFrame({"tenant": ["web"], "cpu": 2, "replicas": replicas} | (columns or {}))
    rules = {"survive": survive} | settings.pop("rules", {})
    return Placement(**{"requests": requests, "vm_types": VM_TYPES, "resources": ["cpu"], "rules": rules} | settings)


def read_plan(problem, stays):
    """Read small VMs that are named by one letter each. A stay is a string of its VM and its backup."""
    vms = pd.DataFrame({"vm": sorted(set("".join(stays))), "type": "small", "launch": 0, "stop": 730})
    table = pd.DataFrame({"tenant": problem.tenants, "vm": [stay[0] for stay in stays], "start": 0, "end": 730})
    return problem.read_plan({"vms": vms, "stays": table.assign(backup_vm=[stay[1:] for stay in stays])})


@pytest.mark.parametrize(("survive", "expected_cost"), [("vm", 584), ("zone", 730)])
def test_auto_proves_the_optimum_and_states_its_price(survive, expected_cost):
    problem = build_problem(survive, zones=["a", "b", "c"])
    result = slaplan.solve(problem, threads=1)
    assert (result.status, result.cost) == ("optimal", pytest.approx(expected_cost))
    assert any(f"The price of rules.survive is {expected_cost - 401.5:.2f}" in note for note in result.notes)
    assert problem.evaluate(problem.read_plan(result.plan.tables())).valid


@pytest.mark.parametrize(
    ("stays", "columns", "expected_fault"),
    [
        (["ac", "ac", "bc"], {}, None),
        (["ab", "ab", "ba"], {}, "if VM 'a' fails at 0, the backup VM 'b' is over capacity: 6 cpu of 4"),
        (["ac", "aa", "bc"], {}, "has a backup_vm that is the same VM"),
        (["ac", "a", "bc"], {}, "has no backup_vm"),
        (["ab", "bc", "cd"], {"max_per_vm": 1}, "hosts 2 tenants of the group 'web', which has max_per_vm = 1"),
        (["a", "a", "bc"], {"pinned": True}, "has a backup_vm, but is pinned"),
    ],
)
def test_faults_name_the_failure(stays, columns, expected_fault):
    problem = build_problem("vm", 3, columns)
    faults = problem.evaluate(read_plan(problem, stays)).faults
    assert bool(faults) == (expected_fault is not None)
    assert not faults or any(expected_fault in fault for fault in faults)


def test_backups_may_use_the_headroom():
    problem = build_problem("vm", 2, rules={"headroom": 0.5})
    assert problem.evaluate(read_plan(problem, ["ab", "ba"])).valid


@pytest.mark.parametrize("seed", range(25))
def test_completions_are_valid_and_mutations_agree_with_the_reference(seed):
    scenario = generate_survival_scenario(seed, tenants=3)
    problem = build_from_dicts(scenario)
    plan = slaplan.solve(problem.replace(rules={"survive": "none"}), "best-fit", editions="mixed").plan
    if plan is None:
        assert slaplan.solve(problem, "best-fit", editions="mixed").plan is None
        return
    try:
        plan = add_backups(problem.instance, plan, Budget(), uses_free_capacity=seed % 2 == 0)
    except HeuristicFailedError as error:
        assert "rules.survive" in str(error)
        return
    assert price_with_reference(scenario, plan) == pytest.approx(problem.evaluate(plan).cost)
    rng = random.Random(seed)
    for _ in range(4):
        backup_vm = plan.backup_vm.copy()
        backup_vm[rng.randrange(len(backup_vm))] = rng.randrange(len(plan.vm_type))
        mutated = replace(plan, backup_vm=backup_vm)
        assert problem.evaluate(mutated).valid == (price_with_reference(scenario, mutated) is not None)


@pytest.mark.parametrize("seed", range(15))
def test_bounds_and_auto_agree_with_exhaustive_search(seed):
    scenario, optimum = solve_survival_exhaustively(seed)
    problem = build_from_dicts(scenario)
    result = slaplan.solve(problem, threads=1)
    if optimum is None:
        assert result.status == "infeasible"
        return
    assert (result.status, result.cost) == ("optimal", pytest.approx(optimum))
    assert price_with_reference(scenario, result.plan) == pytest.approx(optimum)
    assert problem.compute_lower_bound() <= optimum * (1 + 1e-9)
    if problem.instance.is_snapshot:
        assert SurvivingFleetModel(problem.instance).solve_counts(Budget(), 0.0)[0].bound <= optimum * (1 + 1e-9)


def test_model_represents_a_plan_with_a_standby_vm():
    problem = build_problem("vm", 3)
    model = slaplan.build_model(problem)
    slaplan.encode_plan(model, read_plan(problem, ["ac", "ac", "bc"]))
    assert model.cost() == pytest.approx(438)
    assert all(row.slack() >= -1e-9 for row in model.component_data_objects(Constraint))
    assert problem.evaluate(slaplan.decode_plan(model)).cost == pytest.approx(438)


def test_valid_initial_fleet_is_kept_with_its_empty_vm():
    today = pd.DataFrame({"vm": ["x", "x", "y"], "type": "small", "tenant": ["web#1", "web#2", None]})
    result = slaplan.solve(build_problem("vm", 2, today=today), threads=1)
    assert (result.metrics["moves"], result.metrics["vms_launched"], result.metrics["saving"]) == (0, 0, 0)
    assert Occupancy(result.plan).utilization.tolist() == [[1.0], [0.0]]


def test_report_draws_a_standby_vm_over_time():
    problem = build_problem("vm", 1, {"tenant": ["early", "late"], "start": [0, 1], "end": [2, 3]})
    plan = slaplan.solve(problem, "best-fit").plan
    assert len(plan.vm_type) > len(set(plan.vm))
    figure = Figure()
    timeline._draw_gantt_chart(Occupancy(plan), figure)
    assert figure.axes[0].collections


def test_migration_launches_a_standby_vm():
    today = pd.DataFrame({"vm": "x", "type": "small", "tenant": ["web#1", "web#2"]})
    problem = build_problem("vm", 2, today=today)
    result = slaplan.solve(problem, threads=1)
    assert problem.plan_migration(result.plan).steps["action"].tolist() == ["launch"]
    assert "it does not outlast the loss of a VM" in describe_result(result)[0]


def test_answer_lists_the_tenants_without_a_backup():
    columns = {"tenant": ["web", "disk", "local"], "needs": [None, "zone=a", None], "pinned": [False, False, True]}
    result = slaplan.solve(build_problem("zone", 1, columns, zones=["a", "b"]), "best-fit")
    assert result.plan.stays["backup_vm"].isna().tolist() == [False, True, True]
    assert describe_result(result)[-2:] == [
        "1 tenant is pinned and without a backup: local.",
        "1 tenant is confined to one zone and without a backup: disk.",
    ]


def test_answer_without_the_rule_counts_the_unplaced_tenants():
    result = slaplan.solve(build_problem("none", 5), "best-fit")
    assert "no room for 1 of its 2 tenants" in describe_result(result)[-1]
    assert "backup_vm" not in result.plan.stays


def test_infeasibility_causes_name_the_rule():
    in_one_zone = build_problem("zone", vm_types=VM_TYPES.assign(zones="a"), zones=["a", "b"])
    with_quota = build_problem("vm", vm_types=VM_TYPES.assign(quota=[1, 1]))
    for problem in (in_one_zone, with_quota):
        assert "rules.survive" in problem.find_infeasibility_causes()[0]
    assert slaplan.solve(in_one_zone.replace(requests=in_one_zone.requests.assign(needs="zone=a")), "best-fit").plan


def test_unsupported_requests_are_refused():
    with pytest.raises(slaplan.InputError, match="at least two zones"):
        build_problem("zone")
    with pytest.raises(slaplan.InputError, match="no backups"):
        build_problem("vm").price_assignments(np.zeros(6, dtype=int), ["large"])


@pytest.mark.parametrize("method", ["best-fit", "first-fit-decreasing"])
def test_price_note_names_the_method(method):
    result = slaplan.solve(build_problem("vm"), method=method, threads=1)
    assert any(f"the plan of {method} without the rule" in note for note in result.notes)


@pytest.mark.parametrize(("is_settled", "expected"), [(True, "is 0"), (False, "is unknown")])
def test_price_of_the_rule_is_zero_only_against_a_proven_plan(is_settled, expected):
    run = Run(None, Budget(), "auto", best=(None, slaplan.Evaluation(10.0)))
    add_price_note(run, 12.0, "the best plan found", is_settled)
    assert run.notes[0].startswith(f"The price of rules.survive {expected}:")
