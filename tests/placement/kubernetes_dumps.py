"""Builders of small Kubernetes dumps."""

import json
from types import SimpleNamespace

import pandas as pd

import slaplan

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


def build_node(name, labels=None, zone="a", instance_type="m", **spec):
    labels = {HOSTNAME: name, ZONE: zone, "node.kubernetes.io/instance-type": instance_type} | (labels or {})
    status = {
        "capacity": {"cpu": "4", "memory": "16Gi", "pods": "20"},
        "allocatable": {"cpu": "3900m", "memory": "15728640Ki", "pods": "20"},
    }
    return {"kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}


def build_container(cpu="500m", memory="1Gi", name="main", **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu, "memory": memory}}, **fields}


def build_pod(name, node="n1", owner="ReplicaSet", metadata=None, status=None, **spec):
    """Return a pod whose label `app` is the part of `name` before the hyphen."""
    app = name.partition("-")[0]
    owners = [{"kind": owner, "name": app, "controller": True}] if owner else []
    metadata = {"name": name, "namespace": "ns", "labels": {"app": app}, "ownerReferences": owners} | (metadata or {})
    spec = {"nodeName": node, "containers": [build_container()]} | spec
    return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": status or {"phase": "Running"}}


def build_anti_affinity(app, topology_key=HOSTNAME, kind="podAntiAffinity", **fields):
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key, **fields}]}}


def build_spread(app, topology_key=ZONE, **fields):
    constraint = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": app}}}
    return [constraint | {"topologyKey": topology_key} | fields]


def build_node_affinity(*terms):
    """Return a required node affinity. Each term is a list of (key, operator, *values)."""
    expressions = [[{"key": key, "operator": op, "values": values} for key, op, *values in term] for term in terms]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": term} for term in expressions]}}}


def write_dump(directory, items):
    path = directory / "cluster.json"
    path.write_text(json.dumps({"kind": "List", "items": items}))
    return path


def import_items(directory, items, **options):
    """Import `items`, check that today's fleet breaks no rule, and return the problem and the tables as text."""
    imported = slaplan.import_kubernetes(write_dump(directory, items), directory / "out", **options)
    problem = slaplan.load(imported)
    assert problem.instance.baseline.violations == ()
    tables = {
        name: pd.read_csv(directory / "out" / f"{name}.csv", dtype=str, keep_default_na=False, index_col=0)
        for name in ("requests", "vm_types", "today")
    }
    tables["requests"].index = tables["requests"].index.str.removeprefix("ns/")
    return SimpleNamespace(imported=imported, problem=problem, **tables)


def list_eligible_types(problem, pod):
    instance = problem.instance
    request = list(instance.request_arrays.tenant).index(instance.tenants.get_loc(f"ns/{pod}"))
    return set(instance.source.types.type_name[instance.fits[request]])
