"""VM types from a cloud's catalogue, and the methods on so many types."""

import io
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from placement.instances import build_from_dicts, generate_scenario

import slaplan
from slaplan import InputError
from slaplan.core.budget import Budget
from slaplan.heuristics.placement.construction import fleet_completion
from slaplan.placement import Placement, generate
from slaplan.problems.placement.dominance import find_undominated_types
from slaplan.studies.execution.checksums import compute_problem_checksum

CSV = """InstanceType,vCPUs,MemoryGiB,AcceleratorCount,Region,AvailabilityZone,Price,SpotPrice
m5.large,2,8,,east,east-a,0.10,0.03
m5.large,2,8,,east,east-b,0.10,0.05
m5.large,2,8,,west,west-a,0.12,0.04
m5.xlarge,4,16,,east,east-b,0.19,
m5.xlarge,4,16,,west,west-a,0.23,0.07
r5.large,2,16,,west,west-a,0.15,0.05
p3.2xlarge,8,61,1,east,east-a,3.06,0.90
t3.large,2,8,,east,east-a,0.08,0.02
m6g.large,2,8,,east,east-a,0.07,0.02
g2-standard-4,4,16,,east,east-a,0.14,0.06
preview,64,256,,east,east-a,0,0
,,,1,east,east-a,0.35,0.10
"""
ROWS = pd.read_csv(io.StringIO(CSV))
REQUESTS = pd.DataFrame({"tenant": ["a", "b"], "cpu": [1.5, 2], "memory": [4, 6]})


def build_problem(today=None, edits=None, **keys):
    fleet = None if today is None else pd.DataFrame({"vm": "old", "type": today, "tenant": ["a"]})
    catalogue = {"file": ROWS, "region": "east", **keys}
    return Placement(
        requests=REQUESTS, today=fleet, resources=["cpu", "memory"], catalogue=catalogue, edits=edits or {}
    )


def get_prices(problem):
    return problem.vm_types.set_index("type")["price"].to_dict()


def test_unreliable_types_are_excluded_with_a_note_and_can_be_allowed():
    problem = build_problem(boot_seconds=45)
    assert get_prices(problem) == {"m5.large": 0.10, "m5.xlarge": 0.19, "p3.2xlarge": 3.06}
    assert problem.vm_types.loc[1, ["cpu", "memory", "boot_seconds"]].tolist() == [4, 16, 45]
    note = problem.notes[-1]
    assert "1 priced at 0, 1 with an unpriced GPU or TPU, 1 shared-core or burstable, 1 Arm" in note
    assert 'allow = ["free", "gpu", "shared-core", "arm"]' in note
    assert get_prices(build_problem(allow=["arm", "free"])).keys() - get_prices(problem).keys() == {
        "m6g.large",
        "preview",
    }


@pytest.mark.parametrize(
    ("reason", "names"),
    [
        ("gpu", "a2-highgpu-1g a4x-highgpu-4g g2-standard-4 n2d-48-24-v5lite-tpu ct5lp-hightpu-4t"),
        ("shared-core", "e2-medium f1-micro g1-small t2.nano t3a.large t4g.small Standard_B12ms Standard_B2ats_v2"),
        ("arm", "t2a-standard-1 c4a-highmem-8 a1.large c7gn.large im4gn.large Standard_D4ps_v5 Standard_E2pds_v6"),
        (
            "",
            "t2d-standard-1 c4d-highcpu-2 m7a.large g4dn.xlarge g2.2xlarge trn1.2xlarge Standard_A1_v2 Standard_NP10s",
        ),
    ],
)
def test_exclusion_reason_follows_from_type_name(reason, names):
    rows = pd.concat([ROWS[:1].assign(InstanceType=name) for name in ["plain", *names.split()]])
    assert set(build_problem(file=rows).offer.types["reason"][1:]) == {reason}


def test_missing_spot_price_excludes_type_and_region_uses_highest_zone_price():
    problem = build_problem(prices="spot")
    assert get_prices(problem) == {"m5.large": 0.05, "p3.2xlarge": 0.9}
    assert "1 without a spot price" in problem.notes[1] and "Prices differ between the zones" in problem.notes[2]
    assert get_prices(build_problem(prices="spot", region=None, zone="EAST-A"))["m5.large"] == 0.03
    with pytest.raises(InputError, match=r"no type is left.*7 without a spot price"):
        build_problem(prices="spot", file=ROWS.drop(columns="SpotPrice"))


def test_patterns_and_units():
    assert list(get_prices(build_problem(include="M5.* p3.*", exclude=["*.xlarge"]))) == ["m5.large", "p3.2xlarge"]
    units = {"milli": {"column": "vCPUs", "times": 1000}, "ram_gib": "MemoryGiB", "pods": 110}
    requests = pd.DataFrame([{"tenant": "a", "milli": 500, "ram_gib": 1, "pods": 1, "gpu": 1}])
    catalogue = {"file": ROWS, "region": "east", "resources": units}
    problem = Placement(requests=requests, resources=[*units, "gpu"], catalogue=catalogue)
    assert problem.instance.types.usable_capacity[0].tolist() == [2000, 8, 110, 0]
    assert slaplan.solve(problem, "best-fit").plan.vms["type"].tolist() == ["p3.2xlarge"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"region": "eats"}, "no region 'eats'. Did you mean 'east'"),
        ({"region": None}, "2 regions. Set catalogue.region to one of: east, west"),
        ({"zone": "west-a"}, "no zone 'west-a' in east"),
        ({"exclude": "m5"}, "'m5' matches no type"),
        ({"include": "m6g.*"}, r'no type is left.*allow = \["arm"\]'),
        ({"resources": {"cpus": "vCPUs"}}, "'cpus' is not among.*Did you mean 'cpu'"),
        ({"file": ROWS.assign(Price=-ROWS["Price"])}, "catalogue, row 0: Price.*negative"),
        ({"file": 3}, "should be a file's path or a DataFrame"),
        ({"today": "m5.larg"}, "there is no type 'm5.larg'. Did you mean 'm5.large'"),
        ({"today": "preview"}, "runs on 'preview', which has no price.*vm_types.preview.price"),
        ({"edits": {"vm_types.t3.large.price": 1}}, r"'t3.large' is left out .*\(shared-core"),
    ],
)
def test_faults_name_their_remedy(keys, message):
    with pytest.raises(InputError, match=message):
        build_problem(**keys)


@pytest.mark.parametrize(
    ("today", "keys", "price"),
    [
        ("t3.large", {}, 0.08),
        ("m5.large", {"exclude": "m5.large"}, 0.10),
        ("m5.xlarge", {"zone": "east-a"}, 0.19),
        ("m5.xlarge", {"prices": "spot"}, 0.19),
        ("r5.large", {}, 0.15),
        ("preview", {"edits": {"vm_types.preview.price": 2}, "exclude": "preview"}, 2),
    ],
)
def test_excluded_initial_types_are_priced_and_get_a_quota(today, keys, price):
    problem = build_problem(today, **keys)
    assert problem.vm_types.set_index("type").loc[today, ["price", "quota"]].tolist() == [price, 1]
    result = slaplan.solve(problem, "search", iterations=20, threads=1)
    assert result.metrics["cost_today"] == pytest.approx(730 * price)
    assert (result.plan.vms["type"] == today).sum() <= 1


def test_edits_apply_once_in_copies_without_the_file(tmp_path):
    (file := tmp_path / "vms.csv").write_text(CSV)
    (tmp_path / "scenario.toml").write_text(
        'problem = "placement"\n[generate]\nfamily = "snapshot"\nsize = 3\n[catalogue]\nfile = "vms.csv"\n'
    )
    problem = slaplan.load(tmp_path, {"catalogue.region": "east", "vm_types.m5.large.price": "x2"})
    file.unlink()
    problem = pickle.loads(pickle.dumps(problem))
    assert get_prices(problem.replace(rules={"headroom": 0.1}))["m5.large"] == 0.2
    west = problem.replace(catalogue={"region": "west"}, edits={"vm_types.m5.large.price": "x2"})
    assert get_prices(west.replace()) == {"m5.large": 0.48, "m5.xlarge": 0.23, "r5.large": 0.15}
    assert list(get_prices(west.replace(vm_types=west.vm_types[:1]))) == ["m5.large"]
    assert len(generate("snapshot", size=3).replace(catalogue={"file": ROWS, "region": "west"}).instance.types) == 3
    with pytest.raises(InputError, match="both give the types"):
        Placement(requests=REQUESTS, vm_types=west.vm_types, resources=["cpu"], catalogue={"file": ROWS})


def test_checksum_is_independent_of_the_file_path(tmp_path):
    (file := tmp_path / "vms.csv").write_text(CSV)
    assert compute_problem_checksum(build_problem(file=file)) == compute_problem_checksum(build_problem())


def test_azures_and_amazons_layouts(tmp_path):
    header = "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region"
    (file := tmp_path / "vms.csv").write_text(
        f"{header},Generation\nStandard_D2_v5,,,2,8,,0.1,,east,V1,V2\nStandard_E8-2s_v5,,,8,64,,0.5,0.1,east,V2\n"
    )
    assert build_problem(file=file).instance.types.usable_capacity.tolist() == [[2, 8], [2, 64]]
    file.write_text(f"{header},Generation\nStandard_D2_v5,,,2,8,,0.1,,east,V1,V2\nStandard_D4_v5,,,4,16,,x,,east,V1\n")
    with pytest.raises(InputError, match=r"vms\.csv, row 3: Price is 'x'"):
        build_problem(file=file)
    file.write_text(
        f"{header},AvailabilityZone,Arch\nnew.large,,,2.0,4.0,,0.05,,east,e1,arm64\nu.metal,,,8.0,9.0,,,,east,e1,x86_64\n"
        "g5.xlarge,A10G,1.0,4.0,16.0,\"{'Gpus': [{'Name': 'A10G', 'Count': 1}]}\",1.006,0.4,east,e1,x86_64\n"
    )
    assert get_prices(build_problem(file=file)) == {"g5.xlarge": 1.006}


def test_the_published_catalogues_read(shared):
    directory = shared / "data" / "prices"
    google = build_problem(file=directory / "gcp_vms.csv", region="us-central1")
    assert "352 of its 383" in google.notes[1] and google.instance.types.price.min() > 0
    assert slaplan.solve(google, threads=1).plan.vms["type"].tolist() == ["e2-standard-2"] * 2
    assert len(build_problem(file=directory / "azure_vms_head.csv", region="austriaeast").instance.types) == 7
    with pytest.raises(InputError, match="no column 'InstanceType'"):
        build_problem(file=directory / "spot_prices.csv")


@pytest.mark.parametrize("seed", range(8))
def test_dropping_dominated_types_keeps_the_optimum(seed):
    scenario = generate_scenario(f"dominance-{seed}", tenants=2)
    rng = random.Random(seed)
    for number in range(8):  # each a little better or worse than another in a few ways
        twin = dict(rng.choice(scenario["vm_types"]), type=f"twin{number}")
        for key in rng.sample(["price", "boot_seconds", "launch_fee", "peak_fee", "cpu"], 2):
            twin[key] *= rng.choice([0.5, 2, 2])
        scenario["vm_types"].append(twin | rng.choice([{}, {}, {"quota": 1}, {"quota": None}, {"editions": "basic"}]))
    problem = build_from_dicts(scenario)
    assert len(find_undominated_types(problem.instance)) < len(problem.instance.types)
    unfiltered, filtered = (slaplan.solve(problem, method, threads=1) for method in ("milp", "exact"))
    assert filtered.status == unfiltered.status != "feasible" and filtered.cost == pytest.approx(unfiltered.cost)
    assert not filtered.valid or filtered.plan.instance is problem.instance


def test_a_plan_may_use_a_dominated_type():
    problem = slaplan.load("placement-catalogue").replace(today=None)
    assert "legacy-8" not in problem.instance.without_dominated_types.types.name
    assert slaplan.evaluate(problem, problem.plan_of(np.arange(10), ["legacy-8"] * 10)).valid


def test_catalogue_packing_is_valid_and_near_the_bound():
    problem = generate("snapshot", size=450, seed=7)
    requests = problem.requests.assign(apart=np.resize(["x", "y", "", "", "", "", "", "", ""], 450), pinned=False)
    requests.loc[0, "pinned"] = True
    requests.loc[1, ["cpu", "memory"]] = 0
    today = pd.DataFrame({"vm": ["p", "p", "q"], "type": "bigmemory-96", "tenant": ["t0", "t2", "t3"]})
    restricted = problem.replace(requests=requests, today=today, rules={"headroom": 0.1})
    plans = list(fleet_completion.construct_retention_plans(restricted.instance, Budget()))
    assert [restricted.evaluate(plan).faults for plan in plans] == [()] * 3
    assert slaplan.solve(problem, iterations=1).gap < 0.02
