"""The translation of requests, node rules, rules between pods, and prices."""

import pandas as pd
import pytest
from placement.kubernetes_dumps import (
    HOSTNAME,
    ZONE,
    build_anti_affinity,
    build_container,
    build_node,
    build_node_affinity,
    build_pod,
    build_spread,
    import_items,
    list_eligible_types,
)

import slaplan

NODES = [build_node("n1"), build_node("n2", zone="b"), build_node("n3", zone="b")]
PRICES = pd.DataFrame({"type": ["m", "small", "large"], "price": [0.2, 0.1, 0.4], "cpu": [4, 2, 8]})
PRICES["memory"] = PRICES["cpu"] * 4


def test_effective_requests(tmp_path):
    sidecar = build_container("200m", name="sidecar", restartPolicy="Always")
    setup = build_container("1", name="setup")
    resized = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "700m"}}}]}
    refused = {"containerStatuses": [{"name": "main", "allocatedResources": {"cpu": "100m"}}]}
    refused["conditions"] = [{"type": "PodResizePending", "reason": "Infeasible"}]
    cases = {
        "sum": (0.75, {"containers": [build_container(), build_container(0.25, name="second")]}),
        "init": (1.0, {"initContainers": [setup, sidecar]}),
        "ordered": (1.2, {"initContainers": [sidecar, setup]}),
        "sidecar": (0.7, {"initContainers": [sidecar]}),
        "overhead": (0.6, {"overhead": {"cpu": "100m"}}),
        "level": (2.1, {"resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "100m"}}),
        "ceiling": (0.5, {"resources": {"limits": {"cpu": "2"}}}),
        "limit": (0.3, {"containers": [{"resources": {"limits": {"cpu": "3e-1"}}}]}),
        "zero": (0.0, {"containers": [{"resources": {"limits": {"cpu": "1"}, "requests": {"cpu": "0"}}}]}),
        "resized": (0.7, {"status": resized}),
        "refused": (0.1, {"status": refused}),
    }
    result = import_items(tmp_path, [*NODES, *(build_pod(name, "", **fields) for name, (_, fields) in cases.items())])
    assert result.requests["cpu"].astype(float).to_dict() == {name: cpu for name, (cpu, _) in cases.items()}
    assert float(result.requests.loc["sidecar", "memory"]) == 2


def test_daemons_are_overhead_and_finished_pods_are_left_out(tmp_path):
    deleted = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    pods = [
        *(build_pod(f"agent-{name}", name, "DaemonSet") for name in ("n1", "n2", "n3")),
        build_pod("static", owner=None, metadata={"annotations": {"kubernetes.io/config.mirror": "x"}}),
        build_pod("done", status={"phase": "Succeeded"}),
        build_pod("old", metadata=deleted),
        build_pod("db", owner="StatefulSet", metadata=deleted),
        build_pod("pending", ""),
        build_pod("huge", "", containers=[build_container("64")]),
    ]
    result = import_items(tmp_path, NODES + pods)
    assert list(result.requests.index) == ["db", "pending"]
    assert list(result.imported.left_out["pod"]) == ["ns/done", "ns/old", "ns/huge"]
    assert list(result.problem.instance.source.types.overhead[0]) == pytest.approx([1.1, 3, 2])
    settings = result.problem.settings
    assert (settings.rules.survive, settings.rules.max_types, settings.max_pods) == ("vm", 3, 20)


def test_selectors_and_tolerations(tmp_path):
    nodes = [
        build_node("n1", {"disk": "hdd", "tier": "1", "type": "x"}, instance_type="plain"),
        build_node("n2", {"disk": "SSD", "tier": "5"}, instance_type="fast"),
        build_node("n3", instance_type="tainted", taints=[{"key": "team", "value": "ml", "effect": "NoSchedule"}]),
    ]
    cases = {
        "selector": ({"nodeSelector": {"disk": "SSD"}}, {"fast"}),
        "builtin": ({"nodeSelector": {"type": "x"}}, {"plain"}),
        "beta": ({"nodeSelector": {"beta.kubernetes.io/instance-type": "fast"}}, {"fast"}),
        "notin": ({"affinity": build_node_affinity([("disk", "NotIn", "SSD")])}, {"plain"}),
        "greater": ({"affinity": build_node_affinity([("tier", "Gt", "2")])}, {"fast"}),
        "either": (
            {"affinity": build_node_affinity([("disk", "In", "SSD")], [("disk", "In", "hdd")])},
            {"plain", "fast"},
        ),
        "absent": (
            {"affinity": build_node_affinity([("disk", "DoesNotExist")]), "tolerations": [{"operator": "Exists"}]},
            {"tainted"},
        ),
        "equal": ({"tolerations": [{"key": "team", "value": "ml"}]}, {"plain", "fast", "tainted"}),
        "value": ({"tolerations": [{"key": "team", "value": "web"}]}, {"plain", "fast"}),
        "effect": ({"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, {"plain", "fast"}),
    }
    problem = import_items(tmp_path, nodes + [build_pod(name, "", **spec) for name, (spec, _) in cases.items()]).problem
    for name, (_, expected) in cases.items():
        assert list_eligible_types(problem, name) == expected, name


def test_reasons_to_pin(tmp_path):
    def build_claim(name):
        return [{"persistentVolumeClaim": {"claimName": name}}]

    items = [
        build_pod("bare", owner=None),
        build_pod("host", volumes=[{"hostPath": {"path": "/data"}}]),
        build_pod("local", volumes=build_claim("disk")),
        {"kind": "PersistentVolume", "spec": {"local": {}, "claimRef": {"namespace": "ns", "name": "disk"}}},
        build_pod("marked", metadata={"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}),
        build_pod("named", nodeSelector={HOSTNAME: "n1"}),
        build_pod("drifted", "n2", nodeSelector={"removed": "label"}),
        build_pod("device", "n2", containers=[{"resources": {"limits": {"example.com/fpga": 1}}}]),
        build_pod("near", "n3", affinity=build_anti_affinity("target", kind="podAffinity")),
        build_pod("target", "n3"),
        build_pod("zonal", "n3", volumes=[*build_claim("remote"), {"emptyDir": {}}]),
    ]
    result = import_items(tmp_path, NODES + items)
    assert result.requests["reason"].to_dict() == {
        "bare": "no controller",
        "host": "local volume",
        "local": "local volume",
        "marked": "do-not-evict annotation",
        "named": "selects nodes by name",
        "drifted": "the scheduler would not put it on its node again",
        "device": "requests example.com/fpga",
        "near": "pod affinity",
        "target": "pod affinity",
        "zonal": "",
    }
    assert list(result.requests.loc["zonal", ["needs", "pinned"]]) == ["zone=b", "no"]
    assert len(result.imported.pinned) == 9


def test_rules_between_pods(tmp_path):
    port = [build_container(ports=[{"hostPort": 80}])]
    small = {"containers": [build_container("10m")]}
    web = small | {"affinity": build_anti_affinity("web"), "topologySpreadConstraints": build_spread("web")}
    pods = [
        build_pod("web-1", **web),
        build_pod("web-2", "n2", **web),
        build_pod("web-3", "n2", metadata={"namespace": "other"}, **small),
        build_pod("cache", affinity=build_anti_affinity("db", namespaces=["other"])),
        build_pod("db", "n2", metadata={"namespace": "other"}),
        build_pod("proxy", containers=port),
        build_pod("ingress", "n3", containers=port),
        *(
            build_pod(f"soft-{n}", topologySpreadConstraints=build_spread("soft", whenUnsatisfiable="ScheduleAnyway"))
            for n in "12"
        ),
        *(build_pod(f"dense-{n}", "n3", topologySpreadConstraints=build_spread("dense", HOSTNAME)) for n in "12"),
        *(build_pod(f"zoned-{n}", f"n{n}", affinity=build_anti_affinity("zoned", ZONE)) for n in "12"),
    ]
    requests = import_items(tmp_path, NODES + pods).requests
    groups = requests[requests["group"] != ""].groupby(["group", "max_per_vm", "max_skew"]).groups
    assert sorted((list(names), *key[1:]) for key, names in groups.items()) == [
        (["cache", "other/db"], "1", ""),
        (["proxy", "ingress"], "1", ""),
        (["web-1", "web-2"], "1", "1"),
    ]
    assert list(requests.index[requests["pinned"] == "yes"]) == ["dense-1", "dense-2", "zoned-1", "zoned-2"]


def test_spread_counts_only_the_zones_of_the_selected_nodes(tmp_path):
    nodes = [build_node("n1", {"pool": "x"}), build_node("n2", zone="b")]
    spec = {"nodeSelector": {"pool": "x"}, "topologySpreadConstraints": build_spread("web")}
    requests = import_items(tmp_path, nodes + [build_pod(f"web-{n}", **spec) for n in "123"]).requests
    assert set(requests["needs"]) == {"pool=x zone=a"}


def test_closed_nodes_take_no_new_pods_and_the_defaults_are_feasible(tmp_path):
    role = {"node-role.kubernetes.io/control-plane": ""}
    nodes = [
        build_node("master1", role),
        build_node("master2", role),
        build_node("n1", unschedulable=True),
        build_node("n2", unschedulable=True),
        build_node("lost", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]),
    ]
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    pods = [build_pod("dns", "master1"), build_pod("a", owner=None), build_pod("b", "n2", None)]
    result = import_items(tmp_path, [*nodes, *pods, build_pod("evicted", "lost", **tolerant)])
    assert "master2" not in result.today.index
    assert list_eligible_types(result.problem, "evicted") == {"m"}
    assert list_eligible_types(result.problem, "b") == {"m", "m@cordoned-2"}
    plan = slaplan.solve(result.problem, iterations=1, threads=1).require_plan()
    assert sorted(plan.vms["type"]) == ["m", "m", "m@control-plane", "m@cordoned", "m@cordoned-2"]


def test_node_with_fewer_daemons_than_its_pool_stays_valid(tmp_path):
    pods = [build_pod("agent", "n2", "DaemonSet"), build_pod("big", containers=[build_container("3900m")])]
    result = import_items(tmp_path, NODES + pods)
    assert result.today.loc["n1", "type"] == "m@full"
    assert result.requests.loc["big", "reason"] == "no other node can host it"


def test_price_list_prices_todays_types_and_extends_each_pool(tmp_path):
    gke = {"cloud.google.com/gke-nodepool": "x"}
    nodes = [build_node("n1", gke), build_node("n2", gke | {"pool": "y"}, instance_type="custom")]
    pods = [build_pod("web"), build_pod("job", "n2", nodeSelector={"pool": "y"}), build_pod("agent", owner="DaemonSet")]
    result = import_items(tmp_path, nodes + pods, catalogue=PRICES)
    assert result.vm_types.loc[["m", "custom"], "price"].astype(float).tolist() == pytest.approx([0.2, 0.2])
    assert list_eligible_types(result.problem, "job") == {"custom", "m@pool-2", "small@pool-2", "large@pool-2"}
    types = result.problem.replace(max_pods=7).instance.source.types
    large = types.type_name.get_loc("large")
    assert list(types.capacity[large]) == [8, 32, 7]
    # GKE reserves 90 millicores of 8 cores, and 3.56 GiB and 100 MiB of 32 GiB.
    assert list(types.overhead[large]) == pytest.approx([0.09 + 0.5, 3.56 + 100 / 1024 + 1, 1])


def test_catalogue_follows_the_region_the_zones_the_market_and_the_gpu(tmp_path):
    columns = ["InstanceType", "vCPUs", "MemoryGiB", "Price", "SpotPrice", "Region", "AvailabilityZone"]
    rows = [
        ("m", 4, 16, 0.2, 0.05, "west", "a", None, None),
        ("m", 4, 16, 0.2, 0.05, "west", "b", None, None),
        ("m", 4, 16, 0.3, 0.05, "east", "c", None, None),
        ("wide", 8, 32, 0.4, None, "west", "b", None, None),
        ("m7g.large", 2, 8, 0.1, None, "west", "a", None, None),
        ("accelerated", 8, 32, 1.0, None, "west", "a", "T4", 1),
    ]
    catalogue = pd.DataFrame(rows, columns=[*columns, "AcceleratorName", "AcceleratorCount"])
    region = {"topology.kubernetes.io/region": "west"}
    nodes = [build_node("n1", region), build_node("n2", region | {"karpenter.sh/capacity-type": "spot"}, "b")]
    trainer = build_pod("train", "", containers=[{"resources": {"limits": {"nvidia.com/gpu": "1"}}}])
    job = build_pod("job", "n2", containers=[build_container("1")])
    result = import_items(tmp_path, [*nodes, build_pod("web"), job, trainer], catalogue=catalogue)
    assert result.vm_types[["price", "zones"]].T.to_dict("list") == {
        "m": ["0.2", ""],
        "m@spot": ["0.05", ""],
        "wide": ["0.4", "b"],
        "accelerated": ["1.0", "a"],
    }
    assert list_eligible_types(result.problem, "train") == {"accelerated"}
    assert "m@spot" in list_eligible_types(result.problem, "job") - list_eligible_types(result.problem, "web")


def test_price_list_may_state_labels_and_pod_limits(tmp_path):
    catalogue = PRICES.assign(labels=["disk=ssd", "", "disk=ssd"], pods=[None, 8, None])
    items = [build_node("n1", {"disk": "ssd"}), build_pod("db", nodeSelector={"disk": "ssd"})]
    result = import_items(tmp_path, items, catalogue=catalogue)
    assert list_eligible_types(result.problem, "db") == {"m", "large"}
    assert result.vm_types.loc["small", "pods"] == "8"
    with pytest.raises(slaplan.InputError, match="hourly"):
        import_items(tmp_path, items, catalogue=PRICES.assign(unit="month"))
