"""Reads dumps into nodes and pods. The pods with one `spec` share a template, which is parsed once."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from slaplan.core.errors import Fault, InputError
from slaplan.problems.placement.kubernetes import selectors
from slaplan.problems.placement.kubernetes.dump_files import DUMP_REMEDY, DumpItem, iterate_items
from slaplan.problems.placement.kubernetes.effective_requests import (
    Amounts,
    compute_effective_requests,
    is_resize_infeasible,
    list_status_requests,
    parse_amounts,
)
from slaplan.problems.placement.kubernetes.objects import NodeObject, PodObject, PodSpec, Taint, VolumeObject

MAX_FAULTS = 10
MAX_ORPHAN_SHARE = 0.01  # of the pods; an autoscaler adds a few nodes while kubectl lists the pods
CONTROL_PLANE = "control-plane"
CORDONED = "cordoned"
UNREACHABLE = "unreachable"
CONTROL_PLANE_KEYS = {f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master", "etcd")}
UNREACHABLE_TAINTS = {f"node.kubernetes.io/{name}" for name in ("unreachable", "not-ready", "out-of-service")}
# These taints state a node's condition or its removal, so a new node of its pool would not have them.
TRANSIENT_TAINT_PREFIXES = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/",
    "ToBeDeletedByClusterAutoscaler",
)
SPOT_LABELS = {
    "eks.amazonaws.com/capacityType": "SPOT",
    "karpenter.sh/capacity-type": "spot",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
NO_ZONE = "no-zone"  # the zone of a node without the label


@dataclass(slots=True)
class Node:
    """A node. `state` is empty if it takes new pods, and `daemon_load` sums its DaemonSets' and static pods."""

    name: str
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    capacity: Amounts
    allocatable: Amounts
    state: str
    forbids_eviction: bool
    daemon_load: Amounts = field(default_factory=Counter)

    @property
    def zone(self) -> str:
        """The value of the zone label, or `NO_ZONE`."""
        return self.labels.get(selectors.ZONE) or NO_ZONE

    @property
    def is_spot(self) -> bool:
        """Whether a provider's label marks the node as a spot VM."""
        return any(self.labels.get(key) == value for key, value in SPOT_LABELS.items())


@dataclass(eq=False, slots=True)
class Template:
    """What the pods with one `spec` have in common."""

    spec: PodSpec
    requests: Amounts
    node_terms: tuple[selectors.Term, ...]
    has_zonal_volume: bool


@dataclass(eq=False, slots=True)
class Pod:
    """A pod that has not finished. `node_name` is empty if it has no node, and `workload` if it has no controller."""

    name: str  # NAMESPACE/POD
    namespace: str
    labels: dict[str, str]
    template: Template
    node_name: str
    workload: str  # KIND/NAME
    is_daemon: bool  # a DaemonSet's pod or a static pod
    forbids_eviction: bool
    claims: tuple[str, ...]  # NAMESPACE/CLAIM


@dataclass
class Cluster:
    """The objects of all dumps. `omitted_pods` has the reason for each pod that is left out, by name."""

    nodes: dict[str, Node] = field(default_factory=dict)
    pods: dict[str, Pod] = field(default_factory=dict)
    omitted_pods: dict[str, str] = field(default_factory=dict)
    local_claims: set[str] = field(default_factory=set)
    orphan_count: int = 0  # the pods whose node is not in the dumps
    templates: dict[bytes, Template] = field(default_factory=dict, repr=False)
    label_sets: dict[bytes, dict[str, str]] = field(default_factory=dict, repr=False)
    _zones_by_term: dict[selectors.Term, set[str]] = field(default_factory=dict, repr=False)

    def find_zones(self, term: selectors.Term) -> set[str]:
        """Return the zones that have a node which satisfies `term`."""
        if term not in self._zones_by_term:
            nodes = (node for node in self.nodes.values() if selectors.is_term_satisfied(term, node.labels))
            self._zones_by_term[term] = {node.zone for node in nodes}
        return self._zones_by_term[term]


def read_cluster(paths: Iterable[Path]) -> Cluster:
    """Read the nodes and pods of `paths`, or raise `InputError` with the malformed objects."""
    cluster = Cluster()
    faults: list[Fault] = []
    paths = list(paths)
    for item in (item for path in paths for item in iterate_items(path)):
        kind = ""
        try:
            kind = item.read_kind()
            _add_object(cluster, item, kind)
        except ValueError as error:
            faults.append(item.build_fault(kind, str(error)))
            if len(faults) == MAX_FAULTS:
                break
    if faults:
        raise InputError(*faults)
    source_name = ", ".join(map(str, paths)) or None
    for noun, is_present in (("node", cluster.nodes), ("pod", cluster.pods or cluster.omitted_pods)):
        if not is_present:
            raise InputError(Fault(f"there is no {noun}.", source_name, remedy=DUMP_REMEDY))
    _assign_pods(cluster, source_name)
    return cluster


def _add_object(cluster: Cluster, item: DumpItem, kind: str) -> None:
    if kind == "Pod":
        _add_pod(cluster, item.decode_as(PodObject))
    elif kind == "Node":
        node = _convert_node(item.decode_as(NodeObject))
        if cluster.nodes.setdefault(node.name, node) != node:
            raise ValueError("it is listed twice, with different contents")
    elif kind == "PersistentVolume":
        spec = item.decode_as(VolumeObject).spec
        if spec.claim_ref is not None and (spec.local is not None or spec.host_path is not None):
            cluster.local_claims.add(f"{spec.claim_ref.namespace}/{spec.claim_ref.name}")


def _convert_node(node: NodeObject) -> Node:
    stated_labels = node.metadata.labels
    labels = {selectors.resolve_label_key(key): value for key, value in stated_labels.items()} | stated_labels
    taints = sorted(taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
    taint_texts = (text for taint in taints for text in msgspec.structs.astuple(taint))
    label_texts = (labels.get(key, "") for key in (selectors.ZONE, selectors.INSTANCE_TYPE))
    if not all(map(selectors.is_label_text, (*label_texts, *taint_texts))):
        raise ValueError("its zone label, its type label or a taint has a character that Kubernetes does not allow")
    # The API server copies capacity to an absent allocatable.
    allocatable = parse_amounts(node.status.allocatable or node.status.capacity, "status.allocatable")
    capacity = parse_amounts(node.status.capacity, "status.capacity") | allocatable
    if not node.metadata.name.strip():
        raise ValueError("metadata.name is empty")
    if missing := [name for name in ("cpu", "memory", "pods") if name not in allocatable]:
        raise ValueError(f"status.allocatable has no {missing[0]}")
    taint_keys = {taint.key for taint in taints}
    lasting_taints = tuple(taint for taint in taints if not taint.key.startswith(TRANSIENT_TAINT_PREFIXES))
    is_ready = all(str(entry.status) == "True" for entry in node.status.conditions if entry.type == "Ready")
    state = ""
    if CONTROL_PLANE_KEYS & (taint_keys | labels.keys()):
        state = CONTROL_PLANE
    elif UNREACHABLE_TAINTS & taint_keys or not is_ready:
        state = UNREACHABLE
    elif node.spec.unschedulable or len(lasting_taints) < len(taints):
        state = CORDONED
    forbids_eviction = node.metadata.annotations.forbids_eviction
    return Node(node.metadata.name, labels, lasting_taints, capacity, allocatable, state, forbids_eviction)


def _add_pod(cluster: Cluster, pod: PodObject) -> None:
    metadata = pod.metadata
    if not metadata.name.strip():
        raise ValueError("metadata.name is empty")
    namespace = metadata.namespace or "default"
    name = f"{namespace}/{metadata.name}"
    owners = [owner for owner in metadata.owner_references if owner.controller is not False]
    owner = next((owner for owner in owners if owner.controller), owners[0] if owners else None)
    owner_kind = owner.kind if owner else ""
    is_daemon = owner_kind in ("DaemonSet", "Node") or metadata.annotations.mirror is not None
    if pod.status.phase in ("Succeeded", "Failed"):
        cluster.omitted_pods[name] = "finished"
        return
    # A StatefulSet replaces a pod only after it is gone. Other controllers have created the replacement already.
    if metadata.deletion_timestamp is not None and owner_kind != "StatefulSet" and not is_daemon:
        cluster.omitted_pods[name] = "terminating"
        return
    node_name = pod.spec.node_name
    claims = [volume.persistent_volume_claim for volume in pod.spec.volumes if volume.persistent_volume_claim]
    claim_names = tuple(f"{namespace}/{claim.claim_name}" for claim in claims)
    # The fields that differ between replicas are cleared, so that replicas share a template.
    pod.spec.node_name = ""
    for claim in claims:
        claim.claim_name = ""
    if is_daemon and (affinity := pod.spec.affinity.node_affinity.required):
        for term in affinity.node_selector_terms:
            term.match_fields = ()
    key = msgspec.msgpack.encode((pod.spec, list_status_requests(pod.status), is_resize_infeasible(pod.status)))
    if key not in cluster.templates:
        cluster.templates[key] = _parse_template(pod)
    template = cluster.templates[key]
    labels = cluster.label_sets.setdefault(msgspec.msgpack.encode(metadata.labels), metadata.labels)
    workload = f"{owner.kind}/{owner.name}" if owner and owner_kind != "Pod" else ""
    forbids_eviction = metadata.annotations.forbids_eviction
    converted = Pod(name, namespace, labels, template, node_name, workload, is_daemon, forbids_eviction, claim_names)
    earlier = cluster.pods.setdefault(name, converted)
    if earlier is not converted and (earlier.node_name, earlier.template.requests) != (node_name, template.requests):
        raise ValueError("it is listed twice, with different nodes or requests")


def _parse_template(pod: PodObject) -> Template:
    spec = pod.spec
    if not spec.containers:
        raise ValueError("spec.containers is empty")
    node_terms = selectors.list_node_terms(spec)
    for term in node_terms:
        selectors.validate_requirements(term)
    affinity_terms = (*spec.affinity.pod_affinity.required, *spec.affinity.pod_anti_affinity.required)
    for selector in (
        *(term.label_selector for term in affinity_terms),
        *(term.namespace_selector for term in affinity_terms),
        *(constraint.label_selector for constraint in spec.topology_spread_constraints),
    ):
        selectors.validate_requirements(selector.match_expressions if selector else ())
    if any(constraint.max_skew < 1 for constraint in spec.topology_spread_constraints):
        raise ValueError("maxSkew is below 1")
    has_zonal_volume = any(volume.is_zonal for volume in spec.volumes)
    return Template(spec, compute_effective_requests(spec, pod.status), node_terms, has_zonal_volume)


def _assign_pods(cluster: Cluster, source_name: str | None) -> None:
    """Add the daemons to their nodes, and make the few pods whose node is unknown pending."""
    orphans = [pod for pod in cluster.pods.values() if pod.node_name and pod.node_name not in cluster.nodes]
    if len(orphans) > MAX_ORPHAN_SHARE * len(cluster.pods):
        message = f"pod {orphans[0].name!r} runs on node {orphans[0].node_name!r}, which is not in the dump."
        raise InputError(Fault(message, source_name, remedy=DUMP_REMEDY))
    cluster.orphan_count = len(orphans)
    for pod in orphans:
        pod.node_name = ""
    for pod in cluster.pods.values():
        if pod.is_daemon and pod.node_name:
            cluster.nodes[pod.node_name].daemon_load.update(pod.template.requests)
