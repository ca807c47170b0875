"""The fields of Kubernetes objects that scheduling reads. The decoder skips all others, such as `env` and addresses."""

import msgspec

Quantities = dict[str, str | int | float]


class ApiObject(msgspec.Struct, rename="camel", gc=False):
    """A part of an API object, whose keys are in camel case."""


class OwnerReference(ApiObject):
    """An entry of `metadata.ownerReferences`."""

    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Annotations(
    ApiObject,
    rename={
        "mirror": "kubernetes.io/config.mirror",
        "safe_to_evict": "cluster-autoscaler.kubernetes.io/safe-to-evict",
        "scale_down_disabled": "cluster-autoscaler.kubernetes.io/scale-down-disabled",
        "do_not_evict": "karpenter.sh/do-not-evict",
        "do_not_disrupt": "karpenter.sh/do-not-disrupt",
    },
):
    """The annotations that mark static pods, and pods and nodes that autoscalers must not disrupt."""

    mirror: object = None
    safe_to_evict: str | bool = ""
    scale_down_disabled: str | bool = ""
    do_not_evict: str | bool = ""
    do_not_disrupt: str | bool = ""

    @property
    def forbids_eviction(self) -> bool:
        """Whether any annotation forbids the eviction of the pod, or of the node's pods."""
        marks = (self.scale_down_disabled, self.do_not_evict, self.do_not_disrupt)
        return str(self.safe_to_evict).lower() == "false" or any(
            str(mark).lower() not in ("", "false") for mark in marks
        )


class Metadata(ApiObject):
    """An object's `metadata`."""

    name: str
    namespace: str = "default"
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: Annotations = msgspec.field(default_factory=Annotations)
    owner_references: tuple[OwnerReference, ...] = ()
    deletion_timestamp: object = None


class Requirement(msgspec.Struct, frozen=True):
    """One expression of a label selector or a node selector."""

    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(ApiObject):
    """A selector of pods or namespaces."""

    match_labels: dict[str, str] = msgspec.field(default_factory=dict)
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(ApiObject):
    """Requirements that must all hold for a node."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(ApiObject):
    """Terms of which one must hold for a node."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(ApiObject, rename={"required": "requiredDuringSchedulingIgnoredDuringExecution"}):
    """The required part of a pod's node affinity."""

    required: NodeSelector | None = None


class PodAffinityTerm(ApiObject):
    """The pods that a pod must share, or must not share, a topology domain with."""

    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodAffinity(ApiObject, rename={"required": "requiredDuringSchedulingIgnoredDuringExecution"}):
    """The required part of a pod's affinity or anti-affinity to other pods."""

    required: tuple[PodAffinityTerm, ...] = ()


class Affinity(ApiObject):
    """A pod's `spec.affinity`."""

    node_affinity: NodeAffinity = msgspec.field(default_factory=NodeAffinity)
    pod_affinity: PodAffinity = msgspec.field(default_factory=PodAffinity)
    pod_anti_affinity: PodAffinity = msgspec.field(default_factory=PodAffinity)


class SpreadConstraint(ApiObject):
    """An entry of `spec.topologySpreadConstraints`."""

    topology_key: str
    max_skew: int
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: str = "Honor"


class Taint(msgspec.Struct, frozen=True, order=True):
    """An entry of a node's `spec.taints`."""

    key: str
    value: str = ""
    effect: str = "NoSchedule"

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(ApiObject):
    """An entry of `spec.tolerations`."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def is_matched_by(self, taint: Taint) -> bool:
        """Return whether this tolerates `taint`. An empty key or effect matches every key or effect."""
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class Resources(ApiObject):
    """The `resources` of a container or a pod."""

    requests: Quantities = msgspec.field(default_factory=dict)
    limits: Quantities = msgspec.field(default_factory=dict)


class Port(ApiObject):
    """An entry of a container's `ports`."""

    container_port: int = 0
    host_port: int = 0
    protocol: str = "TCP"


class Container(ApiObject):
    """An entry of `spec.containers` or `spec.initContainers`."""

    name: str = ""
    resources: Resources = msgspec.field(default_factory=Resources)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""


class Claim(ApiObject):
    """A volume's `persistentVolumeClaim`."""

    claim_name: str = ""


class Volume(ApiObject):
    """An entry of `spec.volumes`. An `ApiObject` field records only that the volume is of that kind."""

    persistent_volume_claim: Claim | None = None
    host_path: ApiObject | None = None
    ephemeral: ApiObject | None = None
    aws_elastic_block_store: ApiObject | None = None
    gce_persistent_disk: ApiObject | None = None
    azure_disk: ApiObject | None = None

    @property
    def is_zonal(self) -> bool:
        """Whether the volume is a disk that may exist in one zone only."""
        disks = (self.aws_elastic_block_store, self.gce_persistent_disk, self.azure_disk)
        return any(source is not None for source in (self.persistent_volume_claim, self.ephemeral, *disks))


class PodSpec(ApiObject):
    """A pod's `spec`."""

    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] = ()
    resources: Resources = msgspec.field(default_factory=Resources)
    overhead: Quantities = msgspec.field(default_factory=dict)
    node_name: str = ""
    node_selector: dict[str, str] = msgspec.field(default_factory=dict)
    affinity: Affinity = msgspec.field(default_factory=Affinity)
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    scheduler_name: str = ""
    resource_claims: tuple[ApiObject, ...] = ()


class StatusCondition(ApiObject):
    """An entry of `status.conditions`."""

    type: str = ""
    status: str | bool = ""
    reason: str = ""


class ContainerStatus(ApiObject):
    """The resources that a container has, which differ from its `spec` during an in-place resize."""

    name: str = ""
    allocated_resources: Quantities = msgspec.field(default_factory=dict)
    resources: Resources = msgspec.field(default_factory=Resources)


class PodStatus(ApiObject):
    """A pod's `status`."""

    phase: str = ""
    resize: str = ""  # Kubernetes 1.33 replaced it with the condition PodResizePending.
    conditions: tuple[StatusCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class PodObject(ApiObject):
    """An object of the kind Pod."""

    metadata: Metadata
    spec: PodSpec
    status: PodStatus = msgspec.field(default_factory=PodStatus)


class NodeSpec(ApiObject):
    """A node's `spec`."""

    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(ApiObject):
    """A node's `status`."""

    capacity: Quantities = msgspec.field(default_factory=dict)
    allocatable: Quantities = msgspec.field(default_factory=dict)
    conditions: tuple[StatusCondition, ...] = ()


class NodeObject(ApiObject):
    """An object of the kind Node."""

    metadata: Metadata
    status: NodeStatus
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)


class ObjectReference(ApiObject):
    """The name of an object."""

    name: str = ""
    namespace: str = ""


class VolumeSpec(ApiObject):
    """A persistent volume's `spec`."""

    claim_ref: ObjectReference | None = None
    local: ApiObject | None = None
    host_path: ApiObject | None = None


class VolumeObject(ApiObject):
    """An object of the kind PersistentVolume."""

    spec: VolumeSpec
