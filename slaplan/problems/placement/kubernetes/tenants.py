"""A pod as a row of the requests, and the reasons to pin it that do not depend on other pods."""

from collections.abc import Collection
from dataclasses import dataclass

from slaplan.problems.placement.kubernetes import selectors
from slaplan.problems.placement.kubernetes.cluster import CONTROL_PLANE, Cluster, Pod

# These schedulers apply the default scheduler's filters.
KNOWN_SCHEDULERS = ("", "default-scheduler", "gke.io/optimize-utilization-scheduler")
IGNORED_RESOURCES = ("ephemeral-storage",)  # It becomes a resource only if it can limit a node.


@dataclass(eq=False, slots=True)
class Tenant:
    """A pod and its rules. A `reason` pins a pod that has a node, and says what is ignored for one that has none."""

    pod: Pod
    reason: str = ""
    zone: str = ""  # today's
    allowed_zones: tuple[str, ...] = ()  # if its volume or its spread constraint restricts them
    eligible_zones: tuple[str, ...] = ()  # those in which some type can host it
    needs: tuple[str, ...] = ()
    tolerates: tuple[str, ...] = ()
    apart: str = ""
    group: str = ""
    max_per_vm: int | None = None
    max_skew: int | None = None

    @property
    def is_pinned(self) -> bool:
        """Whether the pod must stay on its node."""
        return bool(self.reason and self.pod.node_name)

    def record_reason(self, reason: str) -> None:
        """Record `reason`, unless the tenant has one."""
        self.reason = self.reason or reason


def find_pin_reason(pod: Pod, cluster: Cluster, resources: Collection[str]) -> str:
    """Return why `pod` cannot move, or "" if it can. For a pending pod, return only a rule that is ignored."""
    spec = pod.template.spec
    if node := cluster.nodes.get(pod.node_name):
        if not pod.workload:
            return "no controller"
        if pod.forbids_eviction or node.forbids_eviction:
            return "do-not-evict annotation"
        if node.state == CONTROL_PLANE:
            return "on a control-plane node"
        if cluster.local_claims.intersection(pod.claims) or any(item.host_path is not None for item in spec.volumes):
            return "local volume"
    if any(requirement.key == selectors.HOSTNAME for term in pod.template.node_terms for requirement in term):
        return "selects nodes by name"
    if spec.scheduler_name not in KNOWN_SCHEDULERS:
        return "another scheduler"
    if spec.resource_claims:
        return "resource claim"
    if names := [name for name in pod.template.requests if name not in resources and name not in IGNORED_RESOURCES]:
        return f"requests {names[0]}"
    return ""
