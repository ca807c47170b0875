"""`explain` against exhaustive search over the packings of a few tenants."""

import json
import math
import random
import shlex
from dataclasses import replace
from itertools import product

import pandas as pd
import pytest
from placement.instances import enumerate_partitions

import slaplan
from slaplan.placement import Placement
from slaplan.reservation import Reservation
from slaplan.scaling import Scaling

HOURS = 730
TYPES = pd.DataFrame({"type": ["small", "large", "rare", "tiny"], "cpu": [4, 8, 10, 2], "price": [1, 1.9, 6, 3]})


def list_fleets(sizes, apart, quota):
    """Yield the type indices of every valid fleet. `quota` limits the type `large`."""
    for vms in enumerate_partitions(len(sizes), 0):
        if apart and vms[0] == vms[1]:
            continue
        loads = [sum(size for size, host in zip(sizes, vms, strict=True) if host == vm) for vm in set(vms)]
        for fleet in product(*([i for i, capacity in enumerate(TYPES["cpu"]) if capacity >= load] for load in loads)):
            if fleet.count(1) <= quota:
                yield fleet


def price_fleet(fleet):
    return HOURS * sum(TYPES["price"][index] for index in fleet)


@pytest.mark.parametrize("seed", range(4))
def test_savings_and_entry_prices_match_exhaustive_search(seed):
    sizes = random.Random(seed).choices([1, 2, 3, 5, 6], k=4)
    requests = pd.DataFrame({"tenant": list("abcd"), "cpu": sizes, "apart": ["db", "db", None, None]})
    problem = Placement(requests=requests, vm_types=TYPES.assign(quota=[None, 1, None, None]), resources=["cpu"])
    explanation = slaplan.explain(problem, threads=1)
    fleets = list(list_fleets(sizes, apart=True, quota=1))
    optimum = min(map(price_fleet, fleets))
    rules = explanation.rules
    assert rules["proven"].all() and rules["saving"].is_monotonic_decreasing
    assert dict(zip(rules["rule"].str.split().str[0], rules["saving"], strict=True)) == pytest.approx(
        {
            "apart": optimum - min(map(price_fleet, list_fleets(sizes, apart=False, quota=1))),
            "quota": optimum - min(map(price_fleet, list_fleets(sizes, apart=True, quota=9))),
        }
    )
    assert len(explanation.entry_prices)
    for row in explanation.entry_prices.itertuples():
        index = list(TYPES["type"]).index(row.type)
        excesses = [(price_fleet(fleet) - optimum) / HOURS / fleet.count(index) for fleet in fleets if index in fleet]
        expected = row.price - min(excesses)
        assert row.proven
        assert row.entry_price == pytest.approx(expected if expected > 1e-9 else math.nan, nan_ok=True)


def test_scaling_entry_price_keeps_the_default_initial_configuration():
    workload = pd.DataFrame({"time": [0, 3600], "rate": 20})
    vm_types = pd.DataFrame({"type": ["a", "b"], "price": [1, 5], "count": [2, 1], "throughput": [10, 20]})
    problem = Scaling(
        workload=workload, vm_types=vm_types, penalty_per_violation=1, transition={"boot_seconds": 1800, "max_added": 1}
    )
    entry = slaplan.explain(problem, "dp", threads=1).entry_prices.iloc[0]
    # Type b is paid for 2 hours, and replaces two VMs of type a for the 1.5 hours after its boot.
    assert entry["proven"] and entry["entry_price"] == pytest.approx(2 * 1.5 / 2)


def test_conflict_is_minimal_and_names_its_rows():
    requests = pd.DataFrame({"tenant": list("abcde"), "cpu": [7, 7, 7, 1, 1], "apart": [None] * 3 + ["db"] * 2})
    vm_types = TYPES.assign(quota=[5, 1, 1, 5])
    problem = Placement(requests=requests, vm_types=vm_types, resources=["cpu"], rules={"max_types": 4})
    explanation = slaplan.explain(problem, threads=1)
    assert explanation.is_conflict_minimal
    assert [rule.split(" (")[0] for rule in explanation.conflict] == ["quota = 1 of 'large'", "quota = 1 of 'rare'"]
    assert set(explanation.rules["status"]) == {"optimal"}
    oversized = slaplan.explain(problem.replace(edits={"requests.a.cpu": 11}), threads=1)
    assert (oversized.conflict, oversized.result.status) == ((), "infeasible")


def test_pod_limits_can_be_lifted():
    requests = pd.DataFrame({"tenant": list("abc"), "cpu": 1})
    problem = Placement(requests=requests, vm_types=TYPES[:1], resources=["cpu"], max_pods=1)
    rules = slaplan.explain(problem, threads=1).rules
    assert rules[["rule", "saving"]].to_numpy().tolist() == [["max_pods = 1", 2 * HOURS]]
    with_preset = problem.replace(max_pods=None, overhead={"preset": "gke", "pods": 109})
    assert list(slaplan.explain(with_preset, threads=1).rules["saving"]) == [2 * HOURS] * 2


def test_headline_claims_only_what_is_proven():
    classes = pd.DataFrame({"class": ["a", "b"], "arrival_rate": 5, "max_rejection": 0.01})
    explanation = slaplan.explain(Reservation(classes=classes))
    assert "saves the most" in repr(explanation)
    rules = explanation.rules.copy()
    rules.loc[1, ["proven", "max_saving"]] = [False, math.nan]
    assert "saves the most" not in repr(replace(explanation, rules=rules))

    def interrupt_search(step):
        if step.startswith("without"):
            raise KeyboardInterrupt

    interrupted = slaplan.explain(Reservation(classes=classes, servers=3), progress=interrupt_search)
    assert "The search for the conflicting rules did not finish" in repr(interrupted)


def test_conflict_of_targets_and_servers():
    classes = pd.DataFrame({"class": ["a", "b", "c"], "arrival_rate": 5, "max_rejection": [0.01, 0.01, 0.999]})
    explanation = slaplan.explain(Reservation(classes=classes, servers=14))
    assert [rule.split(" (")[0] for rule in explanation.conflict] == [
        "servers = 14",
        "max_rejection = 0.01 of 'a'",
        "max_rejection = 0.01 of 'b'",
    ]


def test_command_saves_rows_whose_overrides_repeat_them(cli, tmp_path):
    outcome = cli("explain", "placement-snapshot", "--threads", 1, "--candidates", 0, "--out", tmp_path)
    assert "Lifting rules.headroom = 0.1 saves the most" in outcome.output
    for row in json.loads((tmp_path / "explanation.json").read_text())["rules"][2:4]:
        repeated = cli("solve", "placement-snapshot", "--threads", 1, "--json", *shlex.split(row["override"]))
        assert json.loads(repeated.stdout)["cost"] == pytest.approx(row["cost"])
    assert cli("explain", "placement-snapshot", "--type", "unknown").exit_code == 2


@pytest.mark.parametrize(
    ("example", "method", "overrides"),
    [
        ("scaling", "static", {"transition.max_added": 2, "limits.max_changes": 50}),
        ("leases", "rpca", {"rules.max_hops": 0, "leases.os": "", "leases.software": ""}),
        ("federation", "headroom", {"ticks": 6}),
    ],
)
def test_every_rule_of_the_other_problems_can_be_lifted(example, method, overrides):
    rules = slaplan.explain(slaplan.load(example, overrides), method, threads=1, candidates=1).rules
    assert len(rules) >= 3 and set(rules["status"]) <= {"optimal", "feasible"}


def test_scenario_without_a_plan_in_its_share_of_the_time_is_solved_again(monkeypatch):
    time_limits = []

    def time_out_once(problem, method, **keywords):
        time_limits.append(keywords["time_limit"])
        if len(time_limits) == 1:
            return slaplan.Result(problem, method, stop_reason="time_limit")
        return slaplan.solve(problem, method, **keywords)

    monkeypatch.setattr("slaplan.studies.explanations.resolver.solve", time_out_once)
    assert slaplan.explain(slaplan.load("reservation"), threads=1).result.valid
    assert time_limits[1] > 3 * time_limits[0]
