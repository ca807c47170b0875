"""Count the pods that the real kube-scheduler leaves pending on planned fleets, in several shuffled orders.

`--tool` is a program that takes a JSON List of nodes and pods, and prints each pod's node or null as JSON. It needs
etcd, kube-apiserver and kube-scheduler, which conda-forge has as `etcd` and `kubernetes-server`.

The plan decides only the fleet. Daemons and pinned pods are bound, and the scheduler places every other pod by its own
`spec`. Each order has its own copy of the fleet and of the namespaces, so one control plane serves all of them.
"""

import argparse
import copy
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd

import slaplan
from slaplan.placement import Placement, Plan

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler")
HOSTNAME = "kubernetes.io/hostname"
ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
ORDER_LABEL = "benchmark/order"
SPEC_FIELDS = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "hostNetwork")
IMPORT_DEFAULTS = {"rules.survive": "vm", "rules.max_types": 3, "rules.scheduler": "kubernetes"}


def build_new_node(problem: Placement, vm: dict, labels: dict) -> dict:
    """Return a node whose allocatable resources are its type's capacity less the overhead."""
    types = problem.instance.source.types
    offering = list(types.type_name).index(vm["type"])
    amounts = dict(zip(problem.instance.resources, types.capacity[offering] - types.overhead[offering], strict=True))
    allocatable = {
        "cpu": f"{round(amounts['cpu'] * 1000)}m",
        "memory": str(round(amounts["memory"] * 2**30)),
        "pods": str(round(amounts["pods"])),
    }
    labels = labels | {HOSTNAME: vm["vm"]} | (dict.fromkeys(ZONE_LABELS, vm["zone"]) if "zone" in vm else {})
    return {"metadata": {"name": vm["vm"], "labels": labels}, "spec": {}, "status": {"allocatable": allocatable}}


def build_dump_objects(directory: Path, scenario: Path, problem: Placement, plan: Plan) -> tuple[list, list]:
    """Return the plan's nodes, and the dump's pods with their own scheduling fields."""
    today = {node["metadata"]["name"]: node for node in json.loads((directory / "nodes.json").read_text())["items"]}
    worker = next(node for node in today.values() if not node["spec"].get("taints"))
    nodes = [
        today.get(vm["vm"]) or build_new_node(problem, vm, worker["metadata"]["labels"])
        for vm in plan.vms.to_dict("records")
    ]
    requests = pd.read_csv(scenario.parent / "requests.csv", index_col="tenant")
    left_out = set(pd.read_csv(scenario.parent / "left_out.csv")["pod"])
    pods = []
    for pod in json.loads((directory / "pods.json").read_text())["items"]:
        name = "{namespace}/{name}".format(**pod["metadata"])
        node_name = pod["spec"].get("nodeName")
        is_daemon = name not in requests.index
        if name in left_out or (is_daemon and node_name not in set(plan.vms["vm"])):
            continue
        spec = {key: pod["spec"][key] for key in SPEC_FIELDS if key in pod["spec"]}
        for key in ("containers", "initContainers"):
            fields = ("resources", "ports", "restartPolicy")
            spec[key] = [
                {"name": f"{key.lower()}-{index}"} | {field: entry[field] for field in fields if field in entry}
                for index, entry in enumerate(pod["spec"].get(key, []))
            ]
        if is_daemon or requests.loc[name, "pinned"] == "yes":
            spec["nodeName"] = node_name
        elif any("persistentVolumeClaim" in volume for volume in pod["spec"].get("volumes", [])):
            labels = today[node_name]["metadata"]["labels"]
            spec["nodeSelector"] = spec.get("nodeSelector", {}) | {k: labels[k] for k in ZONE_LABELS if k in labels}
        metadata = {key: pod["metadata"].get(key, {}) for key in ("name", "namespace", "labels")}
        pods.append({"metadata": metadata, "spec": spec})
    return nodes, pods


def build_scenario_objects(problem: Placement, plan: Plan) -> tuple[list, list]:
    """Return the plan's nodes, and pods for a scenario with replicas, `max_per_vm`, `max_skew` and `key=value`."""
    labels = dict(zip(problem.vm_types["type"], problem.vm_types["labels"].fillna(""), strict=True))
    nodes = [build_new_node(problem, vm, parse_pairs(labels[vm["type"]])) for vm in plan.vms.to_dict("records")]
    pods = []
    for row in problem.requests.fillna({"needs": ""}).to_dict("records"):
        selector = {"labelSelector": {"matchLabels": {"app": row["tenant"]}}}
        requests = {"cpu": f"{round(row['cpu'] * 1000)}m", "memory": str(round(row["memory"] * 2**30))}
        spec = {"containers": [{"name": "main", "resources": {"requests": requests}}]}
        spec["nodeSelector"] = parse_pairs(row["needs"])
        if row["max_per_vm"] > 1:  # An extended resource states such a limit exactly.
            resource = f"example.com/{row['tenant']}"
            spec["containers"][0]["resources"]["limits"] = {resource: "1"}
            for node in nodes:
                node["status"]["allocatable"][resource] = str(int(row["max_per_vm"]))
        elif row["max_per_vm"] == 1:
            terms = {"requiredDuringSchedulingIgnoredDuringExecution": [selector | {"topologyKey": HOSTNAME}]}
            spec["affinity"] = {"podAntiAffinity": terms}
        if pd.notna(row["max_skew"]):
            constraint = {"maxSkew": int(row["max_skew"]), "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [selector | constraint | {"topologyKey": ZONE_LABELS[0]}]
        for replica in range(int(row["replicas"])):
            metadata = {"name": f"{row['tenant']}-{replica}", "namespace": "services", "labels": {"app": row["tenant"]}}
            pods.append({"metadata": metadata, "spec": spec})
    return nodes, pods


def parse_pairs(text: str) -> dict[str, str]:
    pairs = (word.split("=") for word in text.split())
    return {ZONE_LABELS[0] if key == "zone" else key: value for key, value in pairs}


def copy_objects(nodes: list, pods: list, order: int) -> list:
    """Return the nodes and pods for one order: the bound pods first, and then the others shuffled."""
    objects = []
    for node in nodes:
        name = f"{order}-{node['metadata']['name']}".lower()
        labels = node["metadata"]["labels"] | {HOSTNAME: name, ORDER_LABEL: str(order)}
        status = dict.fromkeys(("capacity", "allocatable"), node["status"]["allocatable"])
        metadata = {"name": name, "labels": labels}
        objects.append(
            {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": node["spec"], "status": status}
        )
    pods = [copy.deepcopy(pod) for pod in pods]
    random.Random(order).shuffle(pods)
    for pod in sorted(pods, key=lambda pod: "nodeName" not in pod["spec"]):
        spec = pod["spec"]
        pod["metadata"]["namespace"] = f"{order}-{pod['metadata']['namespace']}"
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | {ORDER_LABEL: str(order)}
        if "nodeName" in spec:
            spec["nodeName"] = f"{order}-{spec['nodeName']}".lower()
        objects.append({"apiVersion": "v1", "kind": "Pod", **pod})
    return objects


def count_pending_pods(nodes: list, pods: list, options: argparse.Namespace, directory: Path) -> list[int]:
    """Return the number of pending pods for each order."""
    items = [item for order in range(options.orders) for item in copy_objects(nodes, pods, order)]
    path = directory / "objects.json"
    path.write_text(json.dumps({"kind": "List", "items": items}))
    command = [sys.executable, options.tool, path, "--strategy", options.strategy]
    assignment = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert len(assignment) == options.orders * len(pods)
    counts = Counter(int(name.partition("-")[0]) for name, node in assignment.items() if node is None)
    return [counts[order] for order in range(options.orders)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+", help="directories with nodes.json and pods.json, or scenarios")
    parser.add_argument("--tool", type=Path, help="the program that runs the scheduler")
    parser.add_argument("--programs", type=Path, help=f"the directory of {', '.join(PROGRAMS)}, if not on PATH")
    parser.add_argument("--catalogue", type=Path, help="for the dumps")
    parser.add_argument("--orders", type=int, default=5)
    parser.add_argument("--strategy", default="LeastAllocated")
    parser.add_argument("--time-limit", type=float, default=10)
    options = parser.parse_args()
    if options.programs:
        os.environ["PATH"] = f"{options.programs.resolve()}{os.pathsep}{os.environ['PATH']}"
    if not (options.tool and options.tool.is_file() and all(map(shutil.which, PROGRAMS))):
        print(f"Skipped: this benchmark needs --tool, and the programs {', '.join(PROGRAMS)}.")
        return
    print("| case | nodes | pods to schedule | cost | gap | pending in each order |\n|---|---|---|---|---|---|")
    for case in options.cases:
        with tempfile.TemporaryDirectory() as directory:
            is_dump = (case / "pods.json").exists()
            if is_dump:
                dumps = [case / "nodes.json", case / "pods.json"]
                scenario = slaplan.import_kubernetes(dumps, directory, catalogue=options.catalogue).path
            problem = slaplan.load(scenario) if is_dump else slaplan.load(case, IMPORT_DEFAULTS)
            result = slaplan.solve(problem, time_limit=options.time_limit)
            plan = result.require_plan()
            nodes, pods = (
                build_dump_objects(case, scenario, problem, plan) if is_dump else build_scenario_objects(problem, plan)
            )
            pending = ", ".join(map(str, count_pending_pods(nodes, pods, options, Path(directory))))
        unbound_count = sum("nodeName" not in pod["spec"] for pod in pods)
        row = (case.name, len(nodes), unbound_count, f"{result.cost:,.0f}", f"{result.gap:.1%}", pending)
        print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
