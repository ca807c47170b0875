"""Translates a cluster to the types, the tenants and the limits of a scenario."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from slaplan.core.errors import Fault, InputError
from slaplan.problems.placement.kubernetes import selectors
from slaplan.problems.placement.kubernetes.cluster import CONTROL_PLANE, UNREACHABLE, Cluster, Node, Pod
from slaplan.problems.placement.kubernetes.dump_files import DUMP_REMEDY
from slaplan.problems.placement.kubernetes.eligibility import EligibilityTranslator
from slaplan.problems.placement.kubernetes.new_types import build_new_types, price_types
from slaplan.problems.placement.kubernetes.node_types import NodeType, group_nodes
from slaplan.problems.placement.kubernetes.pod_groups import assign_groups
from slaplan.problems.placement.kubernetes.prices import Prices
from slaplan.problems.placement.kubernetes.tenants import Tenant, find_pin_reason
from slaplan.problems.placement.labels import SPOT

DEFAULT_MAX_TYPES = 3
GPU_RESOURCES = ("nvidia.com/gpu", "amd.com/gpu")
STORAGE = "ephemeral-storage"


@dataclass
class Translation:
    """A scenario before it is written as tables."""

    resources: dict[str, str]  # the column for each of Kubernetes' resource names
    label_keys: set[str]  # the node labels that the tenants select
    zones: list[str]
    types: list[NodeType]
    tenants: dict[str, Tenant]
    max_pods: int
    max_types: int = DEFAULT_MAX_TYPES
    estimated_types: list[str] = field(default_factory=list)  # the instance types that the catalogue does not price


def translate_cluster(cluster: Cluster, prices: Prices | None) -> Translation:
    """Return the scenario for `cluster`, and add the pending pods that no type can host to its `omitted_pods`."""
    pods = [pod for pod in cluster.pods.values() if not pod.is_daemon]
    resources = _select_resources(pods, list(cluster.nodes.values()))
    tenants = {pod.name: Tenant(pod, find_pin_reason(pod, cluster, resources)) for pod in pods}
    for tenant in tenants.values():
        if node := cluster.nodes.get(tenant.pod.node_name):
            tenant.allowed_zones = (node.zone,) if tenant.pod.template.has_zonal_volume else ()
            if node.state == UNREACHABLE and not tenant.is_pinned:
                tenant.pod.node_name = ""  # Kubernetes evicts the pod.
            else:
                tenant.zone = node.zone
    # A plan stops every VM without tenants, so such a control-plane node must stay outside the scenario.
    hosts = {pod.node_name for pod in pods}
    nodes = [node for node in cluster.nodes.values() if node.state != CONTROL_PLANE or node.name in hosts]
    _require_tenants(len(tenants) if nodes else 0)
    label_keys = _list_label_keys(pods)
    _check_label_values(nodes, label_keys)
    pool_keys = _list_label_keys(list(cluster.pods.values())) | {selectors.ARCHITECTURE, selectors.OPERATING_SYSTEM}
    types = group_nodes(nodes, pods, pool_keys, resources)
    workers = [node for node in nodes if node.state != CONTROL_PLANE] or nodes
    max_pods = Counter(node.allocatable["pods"] for node in workers).most_common(1)[0][0]
    translation = Translation(resources, label_keys, sorted({node.zone for node in nodes}), types, tenants, max_pods)
    if prices:
        gpu_name = next((name for name in resources if name in GPU_RESOURCES), "")
        translation.estimated_types = price_types(types, prices, gpu_name)
        types += build_new_types(types, prices, gpu_name, max_pods)
    type_masks = _assign_eligibility(translation, cluster)
    _require_tenants(len(tenants))
    assign_groups(cluster, tenants)
    translation.max_types = _select_max_types(translation, type_masks)
    translation.types = [node_type for node_type in types if node_type.quota != 0]
    return translation


def _require_tenants(tenant_count: int) -> None:
    if not tenant_count:
        message = "no pod can be planned: all are finished, terminating, unschedulable, static or of DaemonSets."
        raise InputError(Fault(message, remedy="Dump all nodes, and the pods of all namespaces with kubectl's -A."))


def _check_label_values(nodes: list[Node], label_keys: set[str]) -> None:
    """Raise `InputError` for a label that the scenario needs and whose value its syntax cannot hold."""
    for node in nodes:
        for key in label_keys & node.labels.keys():
            if not selectors.is_label_text(node.labels[key]):
                message = f"node {node.name!r} is malformed: the value of its label {key!r} is not valid."
                raise InputError(Fault(message, remedy=DUMP_REMEDY))


def _select_resources(pods: list[Pod], nodes: list[Node]) -> dict[str, str]:
    """Return the standard resources, the GPU if a pod requests one, and ephemeral storage if it can limit a node."""
    resources = {"cpu": "cpu", "memory": "memory", "pods": "pods"}
    requests = [template.requests for template in {pod.template for pod in pods}]
    if gpu_name := next((name for name in GPU_RESOURCES if any(amounts[name] for amounts in requests)), None):
        resources[gpu_name] = "gpu"
    storage = np.sort([pod.template.requests[STORAGE] for pod in pods])
    if storage.any() and all(STORAGE in node.allocatable for node in nodes):
        max_load = storage[-max(node.allocatable["pods"] for node in nodes) :].sum(dtype=float)
        if max_load > min(node.allocatable[STORAGE] - node.daemon_load[STORAGE] for node in nodes):
            resources[STORAGE] = "storage"
    return resources


def _list_label_keys(pods: list[Pod]) -> set[str]:
    templates = {pod.template for pod in pods}
    keys = {requirement.key for template in templates for term in template.node_terms for requirement in term}
    return keys - {selectors.HOSTNAME, selectors.ZONE}


def _assign_eligibility(translation: Translation, cluster: Cluster) -> dict[Tenant, bytes]:
    """Set `needs` and `tolerates`, and return the mask of the open types that could host each movable tenant."""
    types = translation.types
    zones = translation.zones
    translator = EligibilityTranslator(types, zones, list(translation.resources))
    type_index = {node.name: index for index, node_type in enumerate(types) for node in node_type.nodes}
    is_open = np.array([not node_type.state for node_type in types])
    is_spot = np.array([node_type.profile.is_spot for node_type in types])
    spot_templates = {
        tenant.pod.template
        for tenant in translation.tenants.values()
        if tenant.pod.node_name and is_spot[type_index[tenant.pod.node_name]]
    }
    options: dict[object, tuple[bytes, tuple[str, ...], bool]] = {}
    type_masks = {}
    for tenant in list(translation.tenants.values()):
        template = tenant.pod.template
        rules = translator.translate_template(template)
        if (template, tenant.allowed_zones) not in options:
            is_eligible = rules.is_eligible & is_open[:, None] & np.isin(zones, tenant.allowed_zones or zones)
            # A pod uses spot VMs only if its workload does today, or if it has no other choice.
            uses_spot = template in spot_templates or (is_eligible.any() and not is_eligible[~is_spot].any())
            is_eligible &= (~is_spot | uses_spot)[:, None]
            eligible_zones = tuple(np.compress(is_eligible.any(axis=0), zones).tolist())
            options[template, tenant.allowed_zones] = (is_eligible.any(axis=1).tobytes(), eligible_zones, uses_spot)
        type_masks[tenant], tenant.eligible_zones, uses_spot = options[template, tenant.allowed_zones]
        tenant.needs = rules.needs or ()
        tenant.tolerates = (*rules.tolerates, SPOT) if uses_spot else rules.tolerates
        if not tenant.pod.node_name:
            if rules.needs is None or not tenant.eligible_zones:
                cause = "no type can host it" if rules.needs is not None else "its node affinity cannot be expressed"
                cluster.omitted_pods[tenant.pod.name] = f"it has no usable node, and {cause}"
                del translation.tenants[tenant.pod.name]
            continue
        index = type_index[tenant.pod.node_name]
        if rules.needs is None:
            tenant.record_reason("node affinity that needs cannot express")
        elif not rules.is_eligible[index, zones.index(tenant.zone)]:
            tenant.record_reason("the scheduler would not put it on its node again")
            tenant.needs = ()
        elif not tenant.eligible_zones:
            tenant.record_reason("no other node can host it")
        if tenant.is_pinned or types[index].state:
            tenant.tolerates = tuple(dict.fromkeys((*tenant.tolerates, *types[index].taint_names)))
    return type_masks


def _select_max_types(translation: Translation, type_masks: dict[Tenant, bytes]) -> int:
    """Return `DEFAULT_MAX_TYPES`, or the greedy count of the types that the pods require if that is more.

    The quota of a type is removed if some pods have no other type.
    """
    types = translation.types
    tenants = translation.tenants.values()
    pinned_hosts = {tenant.pod.node_name for tenant in tenants if tenant.is_pinned}
    is_required = np.array([any(node.name in pinned_hosts for node in node_type.nodes) for node_type in types])
    is_everywhere = np.array([len(node_type.zones) == len(translation.zones) for node_type in types])
    is_unlimited = np.array([node_type.quota is None for node_type in types])
    masks = sorted({type_masks[tenant] for tenant in tenants if not tenant.is_pinned})
    is_eligible = np.frombuffer(b"".join(masks), dtype=bool).reshape(len(masks), len(types)).copy()
    for mask in is_eligible:
        mask &= next(choice for choice in (is_unlimited & is_everywhere, is_everywhere, mask) if (mask & choice).any())
        for index in np.flatnonzero(mask & ~is_unlimited):
            types[index].quota = None
    while len(is_eligible := is_eligible[~(is_eligible & is_required).any(axis=1)]):
        is_required[is_eligible.sum(axis=0).argmax()] = True
    # Today's fleet must not exceed the limit only because the node pools of an instance type are separate types.
    today = [node_type.instance_type for node_type in types if node_type.nodes]
    return max(DEFAULT_MAX_TYPES, int(is_required.sum()), len(today) if len(set(today)) <= DEFAULT_MAX_TYPES else 0)
