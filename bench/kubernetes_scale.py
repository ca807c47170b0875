"""Import and solve a generated Kubernetes cluster, by default of 150,000 pods on 5,000 nodes.

The dump is seeded, and its pods have the fields and about the size of those that `kubectl get -o json` prints. A fifth
of them belong to DaemonSets. The commands run as a user would run them, each in a process of its own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from measure import get_peak_gigabytes, measure_wall_time

ZONES = ("us-central1-a", "us-central1-b", "us-central1-c")
ZONE_LABEL = "topology.kubernetes.io/zone"
FAMILIES = {"standard": 4, "highmem": 8, "highcpu": 2}  # GiB for each core
POOLS = (("standard", 16, "general"), ("highmem", 16, "general"), ("highcpu", 32, "batch"))
POOL_SHARES = (0.6, 0.25, 0.15)
DAEMON_SETS = ("kube-proxy", "cni", "logs", "metrics", "csi", "security")
TIMESTAMP = "2026-01-01T00:00:00Z"
MAX_PODS = 110
PLACEMENT_ATTEMPTS = 50


def build_catalogue() -> pd.DataFrame:
    rows = [
        (f"{series}-{family}-{cores}", round(factor * cores * (0.0316 + 0.0042 * ratio), 5), cores, cores * ratio)
        for series, factor in (("n2", 1.0), ("n2d", 0.87), ("c3", 1.07))
        for family, ratio in FAMILIES.items()
        for cores in (2, 4, 8, 16, 32, 48, 64, 96)
    ]
    return pd.DataFrame(rows, columns=["type", "price", "cpu", "memory"])


def build_node(index: int, family: str, cores: int, pool: str) -> dict:
    memory_mib = int(cores * FAMILIES[family] * 1024 * 0.98)
    labels = {
        "kubernetes.io/hostname": f"node-{index}",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": f"n2-{family}-{cores}",
        "cloud.google.com/gke-nodepool": f"{pool}-{family}",
        ZONE_LABEL: ZONES[index % len(ZONES)],
        "pool": pool,
    }
    return {
        "kind": "Node",
        "metadata": {"name": f"node-{index}", "labels": labels},
        "spec": {"taints": [{"key": "pool", "value": pool, "effect": "NoSchedule"}] if pool == "batch" else []},
        "status": {
            "capacity": {"cpu": str(cores), "memory": f"{memory_mib}Mi", "pods": str(MAX_PODS)},
            "allocatable": {"cpu": f"{cores * 1000 - 150}m", "memory": f"{memory_mib - 8000}Mi", "pods": str(MAX_PODS)},
            "conditions": [{"type": "Ready", "status": "True"}],
            "images": [{"names": [f"registry.example/image-{n}@sha256:{n:064x}"], "sizeBytes": n} for n in range(30)],
        },
    }


def build_pod(name: str, owner_kind: str, millicores: int, memory_mib: int, rules: dict) -> str:
    """Return the JSON text of a workload's pods, with placeholders for a replica's number and its node."""
    requests = {"cpu": f"{millicores}m", "memory": f"{memory_mib}Mi"}
    container = {
        "name": "main",
        "image": f"registry.example/{name}:1.2.3",
        "env": [{"name": f"SETTING_{n}", "value": f"value-{n}-of-{name}"} for n in range(20)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": requests, "limits": {"memory": requests["memory"]}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
        "volumeMounts": [{"name": "kube-api-access-@REPLICA@", "mountPath": "/var/run/secrets/kubernetes.io"}],
    }
    volumes = [{"name": "kube-api-access-@REPLICA@", "projected": {"sources": [{"configMap": {"name": "root-ca"}}]}}]
    labels = {"app": name, "pod-template-hash": "5d4f8c7b9"}
    if owner_kind == "StatefulSet":
        volumes.append({"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}-@REPLICA@"}})
        labels["statefulset.kubernetes.io/pod-name"] = f"{name}-@REPLICA@"
    condition_types = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    container_status = {"name": "main", "containerID": f"containerd://{0:064x}", "imageID": f"sha256:{0:064x}"}
    pod = {
        "kind": "Pod",
        "metadata": {
            "name": f"{name}-@REPLICA@",
            "namespace": f"team-{sum(name.encode()) % 40}",
            "labels": labels,
            "annotations": {"checksum/config": f"{0:064x}", "prometheus.io/scrape": "true"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": owner_kind, "name": name, "controller": True}],
            "creationTimestamp": TIMESTAMP,
        },
        "spec": {"nodeName": "@NODE@", "containers": [container], "volumes": volumes, **rules},
        "status": {
            "phase": "Running",
            "conditions": [
                {"type": kind, "status": "True", "lastTransitionTime": TIMESTAMP} for kind in condition_types
            ],
            "containerStatuses": [
                container_status | {"allocatedResources": requests, "resources": {"requests": requests}}
            ],
        },
    }
    return json.dumps(pod, indent=2)


def draw_rules(random: np.random.Generator, name: str) -> dict:
    """Return the scheduling fields of a workload: 15% batch, 20% anti-affinity by host and 25% spread by zone."""
    selector = {"matchLabels": {"app": name}}
    if random.random() < POOL_SHARES[-1]:
        return {"nodeSelector": {"pool": "batch"}, "tolerations": [{"key": "pool", "operator": "Exists"}]}
    rules: dict = {}
    if random.random() < 0.2:
        terms = [{"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}]
        rules["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    if random.random() < 0.25:
        constraint = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule"}
        rules["topologySpreadConstraints"] = [constraint | {"labelSelector": selector}]
    return rules


def write_dump(path: Path, pod_count: int, node_count: int, seed: int, pinned_share: float) -> None:
    """Write a cluster in which each pod is on a random node that has room for it, or else is pending."""
    random = np.random.default_rng(seed)
    pools = [POOLS[index] for index in random.choice(len(POOLS), node_count, p=POOL_SHARES)]
    free = [[cores * 1000 - 500, cores * FAMILIES[family] * 1000 - 9000, 100] for family, cores, _ in pools]
    candidates: dict[tuple[str, int], list[int]] = {}
    for index, (_, _, pool) in enumerate(pools):
        candidates.setdefault((pool, index % len(ZONES)), []).append(index)
    with path.open("w") as file:
        file.write('{"apiVersion": "v1", "kind": "List", "items": [\n')
        file.write(",\n".join(json.dumps(build_node(index, *pool), indent=2) for index, pool in enumerate(pools)))

        def write_pod(text: str, replica: int, node: int | None) -> None:
            node_name = "" if node is None else f"node-{node}"
            file.write(",\n" + text.replace("@REPLICA@", str(replica)).replace("@NODE@", node_name))

        for name in DAEMON_SETS:
            text = build_pod(name, "DaemonSet", 50, 100, {"tolerations": [{"operator": "Exists"}]})
            for node in range(node_count):
                write_pod(text, node, node)
        remaining_count = pod_count - node_count * len(DAEMON_SETS)
        workload = 0
        while remaining_count > 0:
            workload += 1
            name = f"service-{workload}"
            replica_count = min(int(random.lognormal(2.0, 1.3)) + 1, node_count // 10, remaining_count)
            remaining_count -= replica_count
            millicores = int(random.choice([50, 100, 250, 500, 1000, 2000], p=[0.15, 0.25, 0.25, 0.2, 0.1, 0.05]))
            memory_mib = max(1, round(millicores * random.lognormal(1.1, 0.7) / 64)) * 64
            memory_mib = min(memory_mib, 16384)
            rules = draw_rules(random, name)
            owner_kind = "StatefulSet" if random.random() < 0.08 else "ReplicaSet"
            text = build_pod(name, owner_kind, millicores, memory_mib, rules)
            if random.random() < pinned_share:
                text = text.replace('"prometheus.io/scrape"', '"karpenter.sh/do-not-disrupt"')
            node_counts: Counter[int] = Counter()
            for replica in range(replica_count):
                nodes = candidates["batch" if "nodeSelector" in rules else "general", (workload + replica) % len(ZONES)]
                for _ in range(PLACEMENT_ATTEMPTS):
                    node = nodes[random.integers(len(nodes))]
                    rest = [free[node][0] - millicores, free[node][1] - memory_mib, free[node][2] - 1]
                    if min(rest) >= 0 and not (node_counts[node] and "affinity" in rules):
                        free[node] = rest
                        node_counts[node] += 1
                        write_pod(text, replica, node)
                        break
                else:
                    write_pod(text, replica, None)
        file.write("\n]}\n")


def run_command(*arguments: object) -> tuple[float, str]:
    command = [sys.executable, "-m", "slaplan", *map(str, arguments)]
    seconds, process = measure_wall_time(lambda: subprocess.run(command, stdout=subprocess.PIPE, text=True))
    return seconds, process.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--nodes", type=int, default=5_000)
    parser.add_argument("--pinned-share", type=float, default=0.002, help="of the workloads")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time-limit", type=float, default=70, help="for the solve; 0 skips it")
    parser.add_argument("--directory", type=Path, help="keep the dump and the scenario here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = options.directory or Path(temporary_directory)
        directory.mkdir(parents=True, exist_ok=True)
        dump = directory / "cluster.json"
        write_dump(dump, options.pods, options.nodes, options.seed, options.pinned_share)
        build_catalogue().to_csv(directory / "prices.csv", index=False)
        scenario = directory / "scenario"
        print("| step | seconds | peak GB so far | result |\n|---|---|---|---|")
        seconds, _ = run_command(
            "import", "kubernetes", dump, "--catalogue", directory / "prices.csv", "--out", scenario
        )
        size = f"{options.pods:,} pods, {options.nodes:,} nodes, {dump.stat().st_size / 1e6:,.0f} MB"
        print(f"| import | {seconds:.1f} | {get_peak_gigabytes(children=True):.2f} | {size} |", flush=True)
        if options.time_limit:
            seconds, output = run_command("solve", scenario, "--time-limit", options.time_limit, "--json")
            record = json.loads(output)
            gap = "no plan" if record["gap"] is None else f"gap {record['gap']:.1%}"
            print(f"| solve | {seconds:.1f} | {get_peak_gigabytes(children=True):.2f} | {record['status']}, {gap} |")


if __name__ == "__main__":
    main()
