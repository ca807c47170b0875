"""The keys and columns for clusters: units, replicas, zones, presets, catalogue offerings and earlier plans."""

import pandas as pd
import pytest

import slaplan
from slaplan import InputError
from slaplan.placement import Placement

VM_TYPES = pd.DataFrame({"type": ["small", "large"], "price": [0.1, 0.3], "cpu": [2, 8], "memory": [8, 32]})
CATALOGUE = pd.DataFrame(
    [
        ("m5.large", 2, 8, 0.10, 0.03, "east", "east-a", 50),
        ("m5.large", 2, 8, 0.12, 0.02, "east", "east-b", 50),
        ("m6g.large", 2, 8, 0.08, None, "east", "east-a", None),
        ("m5.large", 2, 8, 0.11, 0.04, "west", "west-a", 50),
    ],
    columns=["InstanceType", "vCPUs", "MemoryGiB", "Price", "SpotPrice", "Region", "AvailabilityZone", "DiskGB"],
)


def build_problem(columns=None, **keys):
    requests = pd.DataFrame({"tenant": ["web"], "cpu": 1, "memory": 1} | (columns or {}))
    types = {} if "catalogue" in keys else {"vm_types": VM_TYPES}
    return Placement(**{"requests": requests, "resources": ["cpu", "memory"]} | types | keys)


def build_from_catalogue(columns=None, keys=None, **catalogue):
    catalogue = {"file": CATALOGUE, "allow": ["arm"]} | catalogue
    return build_problem(columns, **{"catalogue": catalogue, "zones": ["east-a", "east-b"]} | (keys or {}))


def get_prices(problem):
    return dict(zip(problem.instance.types.name, problem.instance.types.price, strict=True))


def test_sizes_with_units_are_cores_and_gib():
    sizes = {"cpu": ["500m", "2", "1.5 vCPU", "250m"], "memory": ["512Mi", "2Gi", "16 GB", "1G"]}
    problem = build_problem({"tenant": list("abcd")} | sizes, overhead={"cpu": "100m", "memory": "256Mi"})
    assert problem.requests["cpu"].tolist() == [0.5, 2, 1.5, 0.25]
    assert problem.requests["memory"].tolist() == [0.5, 2, 16, 1e9 / 2**30]
    assert problem.instance.usable_capacity[0].tolist() == [1.9, 7.75]


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"cpu": "2Gi"}, {}, "cpu is '2Gi'"),
        ({"memory": "512m"}, {}, "memory is '512m'"),
        ({"memory": "1Gi"}, {"vm_types": VM_TYPES.assign(memory=[8192, 32768])}, "smaller unit"),
        ({"needs": "cpu>2"}, {}, "not a condition"),
        ({"max_per_vm": 0}, {}, "max_per_vm is 0"),
        ({"replicas": 1e9}, {}, "replicas add up"),
        ({"tenant": ["a", "a#2"], "replicas": [2, 1]}, {}, "name of a replica"),
        ({"tenant": ["a", "b"], "group": "g", "max_skew": [1, 2]}, {}, "another row of this group"),
        ({}, {"zones": ["a", "A"]}, "listed twice"),
        ({}, {"zones": ["a"], "vm_types": VM_TYPES.assign(zones="b")}, "no zone 'b'"),
        ({}, {"vm_types": VM_TYPES.assign(labels="zone=a")}, "built-in label"),
        ({}, {"overhead": {"cpus": 1}}, "not among the resources"),
        ({}, {"rules": {"headroom": {"mem": 0.1}}}, "not among the resources"),
        ({}, {"zones": ["a", "b"], "today": pd.DataFrame({"vm": ["x"], "type": "small", "tenant": "web"})}, "no zone"),
        ({}, {"catalogue": {"file": CATALOGUE}, "zones": ["east-a", "west-a"]}, "several regions"),
        ({}, {"catalogue": {"file": CATALOGUE}, "zones": ["east-c"]}, "no zone 'east-c'"),
        ({}, {"catalogue": {"file": CATALOGUE, "region": "east", "speed": {"m7": 2}}}, "no family 'm7'"),
    ],
)
def test_invalid_input_names_its_cause(columns, keys, message):
    with pytest.raises(InputError, match=message):
        build_problem(columns, **keys)


def test_later_row_changes_the_number_of_replicas():
    problem = build_problem({"tenant": "web", "start": [0, 2, 4, 6], "end": 9, "replicas": [1, 3, 2, 0]})
    tenant, start, end = problem.instance.request_arrays.contracts
    contracts = list(zip(problem.tenants[tenant], start, end, strict=True))
    assert contracts == [("web#1", 0, 6), ("web#2", 2, 6), ("web#3", 2, 4)]


def test_notes_name_a_taint_or_condition_that_matches_nothing():
    problem = build_problem(
        {"needs": "dsk!=hdd", "tolerates": "spot"}, vm_types=VM_TYPES.assign(taints=["spot.", None])
    )
    assert "dsk!=hdd excludes nothing" in problem.notes[-2]
    assert "No tenant tolerates 'spot.'" in problem.notes[-1]


def test_ignored_column_keeps_having_no_effect():
    assert list(build_problem({"replicas": 3}, ignore_columns=["replicas"]).tenants) == ["web"]


def test_other_columns_are_readable_by_replica_after_replace():
    problem = build_problem({"tenant": ["a", "b"], "replicas": [2, 1], "Team": ["x", None]})
    assert problem.replace(zones=["a"]).read_tenant_column("team").to_dict() == {"a#1": "x", "a#2": "x", "b": ""}
    assert build_problem({"team": "x"}, ignore_columns=["team"]).read_tenant_column("team").tolist() == ["x"]
    with pytest.raises(InputError, match="no column 'owner'"):
        problem.read_tenant_column("owner")


def test_size_with_a_unit_may_have_the_stated_thousands_separator():
    with pytest.raises(InputError, match='thousands = ","'):
        build_problem({"memory": "1,024Mi"})
    assert build_problem({"memory": "1,024Mi"}, format={"thousands": ","}).requests["memory"].tolist() == [1]


def test_single_share_of_headroom_leaves_counted_resources_whole():
    keys = {"vm_types": VM_TYPES.assign(gpu=1, pods=10), "resources": ["cpu", "memory", "gpu", "pods"]}
    problem = build_problem({"gpu": 1}, rules={"headroom": "50%"}, **keys)
    assert problem.instance.usable_capacity[0].tolist() == [1, 4, 1, 10]
    assert problem.replace(rules={"headroom": {"pods": 0.5}}).instance.usable_capacity[0].tolist() == [2, 8, 1, 5]


@pytest.mark.parametrize(
    ("preset", "cpu", "memory", "expected_millicores", "expected_mib", "expected_pods"),
    [
        ("gke", 16, 64, 110, 5611.52 + 100, 110),
        ("eks", 2, 8, 70, 574 + 100, 29),
        ("eks", 16, 64, 110, 2829 + 100, 110),
        ("aks", 64, 256, 740, 5050 + 100, 250),
        ("aks", 2, 4, 100, 1024 + 100, 250),
    ],
)
def test_preset_has_the_providers_reserve(preset, cpu, memory, expected_millicores, expected_mib, expected_pods):
    problem = build_problem(vm_types=VM_TYPES.assign(cpu=cpu, memory=memory), overhead={"preset": preset, "pods": 3})
    expected = [cpu - expected_millicores / 1000, memory - expected_mib / 1024, expected_pods - 3]
    assert problem.replace().instance.usable_capacity[0] == pytest.approx(expected)
    assert problem.instance.request_arrays.size.tolist() == [[1, 1, 1]]


def test_catalogue_has_a_price_for_each_zone_and_market():
    problem = build_from_catalogue(prices="both")
    expected = {
        "m5.large (east-a)": 0.10,
        "m5.large (east-b)": 0.12,
        "m5.large (spot, east-a)": 0.03,
        "m5.large (spot, east-b)": 0.02,
        "m6g.large (east-a)": 0.08,
    }
    assert get_prices(problem) == expected
    assert get_prices(problem.replace(edits={"vm_types.price": "x2"})) == {key: 2 * expected[key] for key in expected}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, ["m6g.large", "east-a", "on-demand"]),
        ({"needs": "arch!=arm64"}, ["m5.large", "east-a", "on-demand"]),
        ({"needs": "family=m5 zone=east-b"}, ["m5.large", "east-b", "on-demand"]),
        ({"tolerates": "spot"}, ["m5.large", "east-b", "spot"]),
    ],
)
def test_plan_states_type_zone_and_market(columns, expected):
    problem = build_from_catalogue(columns, prices="both")
    plan = slaplan.solve(problem, "dedicated").plan
    assert plan.vms[["type", "zone", "market"]].to_numpy().tolist() == [expected]
    assert problem.evaluate(problem.read_plan(plan.tables())).cost == problem.evaluate(plan).cost


def test_catalogue_speed_and_extra_column_set_capacities():
    keys = {"resources": ["cpu", "memory", "diskgb"], "overhead": {"preset": "eks"}}
    types = build_from_catalogue({"diskgb": 1}, keys, speed={"M5": 1.5}).instance.source.types
    assert types.capacity[[0, -1]].tolist() == [[3, 8, 50, 29], [2, 8, 0, 29]]
    assert types.overhead[[0, -1], 0] == pytest.approx([0.105, 0.07])


def test_today_may_run_an_offering_that_the_catalogue_lacks():
    today = pd.DataFrame({"vm": ["x"], "type": "m6g.large", "zone": "east-b", "tenant": "web"})
    problem = build_from_catalogue(keys={"today": today}, allow=[])
    assert get_prices(problem) == {"m5.large (east-a)": 0.1, "m5.large (east-b)": 0.12, "m6g.large (east-b)": 0.08}


def test_today_may_be_the_directory_of_a_plan(tmp_path):
    first = slaplan.solve(build_problem({"replicas": 3, "max_skew": 1}, zones=["a", "b"]), "best-fit")
    for name, table in first.plan.tables().items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    problem = build_problem({"replicas": 2, "max_skew": 1}, zones=["a", "b"], today=tmp_path)
    assert any("left out 1 tenant" in note for note in problem.notes)
    result = slaplan.solve(problem.replace(), "best-fit")
    assert (result.metrics["moves"], result.metrics["vms_launched"]) == (0, 0)


@pytest.mark.parametrize(
    ("columns", "keys", "cause"),
    [
        ({"needs": "disk=ssd"}, {}, "its needs 'disk=ssd'"),
        ({}, {"vm_types": VM_TYPES.assign(taints="spot")}, "add 'spot' to tolerates"),
        ({"cpu": 8}, {"overhead": {"cpu": 1}}, "after overhead"),
        ({"replicas": 3, "max_skew": 0}, {"zones": ["a", "b"]}, "divided equally"),
        ({"replicas": 2, "max_skew": 1}, {"zones": ["a", "b"], "vm_types": VM_TYPES.assign(zones="a")}, "zone!=b"),
        ({"tenant": ["a", "b"], "needs": ["type=small", "type=large"]}, {"rules": {"max_types": 1}}, "max_types is 1"),
        ({"replicas": 11}, {"zones": ["a", "b"], "vm_types": VM_TYPES.assign(quota=1)}, "quotas allow 10"),
    ],
)
def test_infeasibility_names_the_rule(columns, keys, cause):
    assert cause in " ".join(build_problem(columns, **keys).find_infeasibility_causes())
