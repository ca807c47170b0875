"""Small cases that pin the choice of each of the paper's strategies, and of ours."""

import numpy as np
import pytest
from federation.instances import build_federation, build_random_federation, get_plan_rows

import slaplan
from slaplan.federation import Headroom, Scheduler, ThreeLevels, simulate
from slaplan.heuristics.federation.ratings import PartnerRecord
from slaplan.problems.federation.settings import Settings

NAN = np.nan


def simulate_migrations(problem, *levels, strategy=None):
    plan = simulate(problem, {"a": strategy or ThreeLevels(*levels)})
    return [tuple(row) for row in plan.migrations[["tick", "vm", "host"]].to_numpy()]


def build_bronze_vm(host, cpu, ram=0, owner=None):
    return owner or host[0], "bronze", host, cpu, ram


@pytest.mark.parametrize("resource", ["cpu", "ram"])
@pytest.mark.parametrize(
    ("load", "tick"),
    [([8, 8, 8, 8], None), ([9, 8, 9, 8], None), ([8, 8.1, 8.1, 1], 3), ([8, 9.1, 1, 1], 2), ([9.1, 1, 1, 1], 1)],
)
def test_host_is_triggered_above_at_risk_twice_or_above_urgent_once(resource, load, tick):
    def build_vm(use):
        return build_bronze_vm("a1", use, 0) if resource == "cpu" else build_bronze_vm("a1", 0, use)

    problem = build_federation(
        ["a/x/a1", "a/x/a2"], {"p": build_vm(np.divide(load, 2)), "q": build_vm(np.divide(load, 2))}, ticks=4
    )
    assert [row[0] for row in simulate_migrations(problem, "mmwf")] == ([tick] if tick else [])


def test_schedulers_select_expected_vms_and_hosts():
    vms = {name: build_bronze_vm("a1", cpu) for name, cpu in {"p": 1, "q": 1, "r": 4.5, "s": 3}.items()}
    problem = build_federation(
        ["a/x/a1", "a/x/a2", "a/x/a3"], vms | {"t": build_bronze_vm("a2", 4), "u": build_bronze_vm("a3", 2)}
    )
    assert simulate_migrations(problem, "first-fit") == [(1, "p", "a2"), (1, "q", "a2")]
    assert simulate_migrations(problem, "mmwf") == [(1, "s", "a3")]  # the smallest that is enough, to the emptiest host
    custom = Scheduler(lambda residents, excess: residents.vms[2:3].tolist(), lambda site, hosts: hosts[-1])
    assert simulate_migrations(problem, custom) == [(1, "r", "a3")]


def test_mmwf_selects_fewest_vms_if_no_single_vm_suffices():
    vms = {name: build_bronze_vm("a1", cpu) for name, cpu in {"p": 1, "q": 2, "r": 4, "s": 3, "t": 3.5}.items()}
    assert simulate_migrations(build_federation(["a/x/a1", "a/x/a2"], vms), "mmwf") == [(1, "r", "a2"), (1, "q", "a2")]


@pytest.mark.parametrize(
    ("broker", "expected"),
    [
        ("first-fit", [("first", "a2"), ("exact", "a2")]),
        ("mmlt", [("exact", "a3")]),
        ("lslt", [("cheap", "a3")]),
        ("ltlt", [("lax", "a3"), ("cheap", "a2")]),  # the downtime of "lax" makes z more threatened than y
    ],
)
def test_broker_selects_expected_migrations(broker, expected):
    vms = {
        "cheap": build_bronze_vm("a0", 4),
        "push": ("a", "gold", "a0", [6, 8, 8, 8, 8], 0),
        "first": ("a", "gold", "a1", 0.5, 0),
        "exact": ("a", "gold", "a1", [2, 2, 3.9, 3.9, 3.9], 0),
        "lax": build_bronze_vm("a1", 1),
        "other": build_bronze_vm("a2", 2),
    }
    actual = simulate_migrations(
        build_federation(["a/x/a0", "a/x/a1", "a/y/a2", "a/z/a3"], vms, ticks=5), "first-fit", broker
    )
    assert actual[0] == (1, "cheap", "a1")  # which uses up some of its downtime; at tick 2, a1 is 1.4 GHz over
    assert [(vm, host) for _, vm, host in actual[1:]] == expected


def test_least_threatened_centre_has_used_the_least_downtime():
    vms = {
        "moved": build_bronze_vm("a1", 1),
        "spike": build_bronze_vm("a1", [8.5, 1, 1, 1]),
        "busy": build_bronze_vm("a3", 5),
        "p": build_bronze_vm("a0", 2),
        "q": build_bronze_vm("a0", [1, 1, 7.5, 7.5]),
    }
    problem = build_federation(["a/x/a0", "a/y/a1", "a/y/a2", "a/z/a3"], vms, ticks=4)
    # Data centre y is the least utilised, but one of its VMs has had downtime.
    assert simulate_migrations(problem, "first-fit", "mmlt") == [(1, "moved", "a2"), (3, "p", "a3")]


@pytest.mark.parametrize("account", ["federation", "a", "broker"])
def test_all_combinations_start_from_the_same_placement(account):
    problem = build_random_federation(1, vms=40, ticks=6, account=account)
    plans = [get_plan_rows(slaplan.solve(problem, f"combination-{number}").plan) for number in (1, 2, 3, 4)]
    placements = [[row for row in rows if row[0] == 0] for rows in plans]
    assert all(placement == placements[0] for placement in placements)
    assert any(problem.hosts.provider[host] != problem.vms.owner[vm] for _, vm, host, _ in placements[0])


@pytest.mark.parametrize(
    ("method", "expected"),
    [("listed:scheduler=first-fit", ["a1", "a2"]), ("listed:placement=first-fit", ["a1", "a1"])],
)
def test_initial_placement_is_independent_of_the_scheduler(method, expected):
    problem = build_federation(["a/x/a1", "a/y/a2"], {name: build_bronze_vm("", 1, owner="a") for name in "pq"})
    assert slaplan.solve(problem, method).plan.placement["host"].tolist() == expected


PARTNERS = ["a/x/a1", "b/x/b1", "c/x/c1", "d/x/d1", "e/x/e1"]
TERMS = [("b", 0.1, 0, 0), ("c", 0.5, 0, 1), ("d", 0.3, 0, 0), ("e", 0.32, 0, 1)]


@pytest.mark.parametrize(
    ("cloud_broker", "hosts"),
    [("first-fit", "cc"), ("fair-fit", "cd"), ("cheapest-fit", "dd"), ("mrq", "ee"), ("auction", "ee")],
)
def test_cloud_broker_selects_expected_partners(cloud_broker, hosts):
    vms = {
        "p": build_bronze_vm("a1", 1),
        "q": build_bronze_vm("a1", 1),
        "r": build_bronze_vm("a1", 8),
        "full": build_bronze_vm("b1", 7.5),
    }
    # b is cheapest but has no room. In the auction d asks 0.3 × 0.72 × 0.9, and the idle e asks 0.32 × 0.6 × 0.9.
    problem = build_federation(PARTNERS, vms | {"some": build_bronze_vm("d1", 2)}, TERMS)
    plan = simulate(problem, {"a": ThreeLevels("first-fit", "first-fit", cloud_broker)})
    assert plan.migrations["host"].tolist() == [f"{host}1" for host in hosts]
    assert plan.migrations["auction"].all() == (cloud_broker == "auction")


@pytest.mark.parametrize(("spike", "host"), [(1, "e1"), (9.5, "c1")])
def test_mrq_avoids_partner_that_caused_shortage(spike, host):
    vms = {
        "guest": build_bronze_vm("e1", [1, 1, NAN, NAN], owner="a"),
        "theirs": ("e", "gold", "e1", [1, spike, NAN, NAN], 0),
        "p": build_bronze_vm("a1", 2),
        "q": build_bronze_vm("a1", [1, 1, 8, 8]),
    }
    assert simulate_migrations(build_federation(PARTNERS, vms, TERMS[1:], ticks=4), "mmwf", "mmlt", "mrq") == [
        (3, "p", host)
    ]


def test_a_rating_weighs_incidents_by_age():
    record = PartnerRecord(Settings(tick_seconds=3600, ratings={"half_life_hours": 10}))
    record.record_event(0, incident_weight=8)
    assert [record.compute_rating(tick) for tick in (0, 10, 30)] == pytest.approx([1 / 9, 1 / 5, 1 / 2])


def test_a_guest_is_handed_back_and_a_broker_outsources_everything():
    vms = {
        "guest": build_bronze_vm("b1", 2, owner="a"),
        "big": build_bronze_vm("b1", 7.5),
        "resold": ("broker", "bronze", "", 1, 0),
    }
    problem = build_federation(PARTNERS[:3], vms, TERMS[:2])
    assert simulate_migrations(problem, "mmwf") == [(1, "guest", "a1")]
    assert simulate(problem).placement.set_index("vm").loc["resold", "host"] == "c1"


def test_headroom_separates_vms_with_correlated_peaks():
    burst = np.tile([1, 7, 1, 1, 1, 1], 4)
    vms = {
        "p": build_bronze_vm("a1", burst),
        "q": build_bronze_vm("a1", burst),
        "r": build_bronze_vm("a2", np.roll(burst, 3)),
    }
    problem = build_federation(["a/x/a1", "a/x/a2"], vms, ticks=24)
    result = slaplan.solve(problem, "headroom")
    assert result.plan.migrations["host"].tolist() == ["a2"]
    assert result.metrics["missing_ghz_hours"] == pytest.approx(4)  # only the first burst, which nothing foretold
    assert slaplan.solve(problem, "hindsight").metrics["missing_ghz_hours"] <= 4


def test_headroom_does_not_outsource_steady_load():
    problem = build_federation(
        PARTNERS[:2], {"p": build_bronze_vm("a1", 2), "q": build_bronze_vm("a1", 6.5)}, TERMS[:1], ticks=6
    )
    assert simulate_migrations(problem, "mmwf") == [(2, "p", "b1")]
    assert simulate_migrations(problem, strategy=Headroom(2)) == []


def test_headroom_reclaims_outsourced_vms_and_consolidates_hosts():
    vms = {"away": build_bronze_vm("b1", 2, owner="a"), "p": build_bronze_vm("a1", 3), "q": build_bronze_vm("a2", 1)}
    problem = build_federation(["a/x/a1", "a/x/a2", "b/x/b1"], vms, TERMS[:1], ticks=24)
    last = {vm: host for _, vm, host in simulate_migrations(problem, strategy=Headroom(2))}
    assert len({last["away"], last.get("p", "a1"), last.get("q", "a2")}) == 1
    assert last["away"] != "b1"


def test_milp_moves_the_vm_whose_sla_allows_it():
    vms = {"g": ("a", "gold", "a1", 2, 0), "s": build_bronze_vm("a1", 3), "big": ("a", "gold", "a1", 4.5, 0)}
    problem = build_federation(["a/x/a1", "a/y/a2"], vms)
    assert simulate_migrations(problem, "mmwf") == [(1, "g", "a2")]
    result = slaplan.solve(problem, "milp")
    assert result.plan.migrations["vm"].tolist() == ["s"]
    assert (result.status, result.metrics["penalties"]) == ("feasible", 0)
