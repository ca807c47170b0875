"""The HorizontalPodAutoscaler (autoscaling/v2) that behaves as a tuned `threshold`."""

import re
from collections.abc import Mapping

import yaml

from slaplan.core.errors import Fault, InputError
from slaplan.heuristics.scaling.hpa_behavior import Behavior
from slaplan.problems.scaling.cluster import Cluster

DNS_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
MAX_NAME_LENGTH = 253
DEFAULT_TOLERANCE = 0.1
HEADER = """\
# averageUtilization assumes that a pod at its `throughput` uses exactly its CPU request.
# A `tolerance` needs the feature gate HPAConfigurableTolerance; without it, the cluster's own tolerance applies.
"""


def select_deployment_name(cluster: Cluster, deployment: str | None) -> str:
    """Return `deployment` if it is a valid object name. The default is derived from the first type's name."""
    if deployment is None:
        return re.sub(r"[^a-z0-9]+", "-", cluster.names[0].lower())[:MAX_NAME_LENGTH].strip("-") or "service"
    if not DNS_SUBDOMAIN.fullmatch(deployment) or len(deployment) > MAX_NAME_LENGTH:
        remedy = "Use lowercase letters, digits, '-' and '.', with a letter or digit at both ends."
        raise InputError(Fault(f"deployment is {deployment!r}.", key="deployment", remedy=remedy))
    return deployment


def format_hpa_manifest(cluster: Cluster, options: Mapping[str, float], deployment: str) -> str:
    """Return the manifest as YAML. `minReplicas` is at least 1, which the API requires of a resource metric."""
    defaults = Behavior()
    tolerance = {} if options["tolerance"] == DEFAULT_TOLERANCE else {"tolerance": f"{options['tolerance']:g}"}
    period = int(defaults.scale_up_period_seconds)
    scale_up_policies = [
        {"type": "Percent", "value": defaults.scale_up_percent, "periodSeconds": period},
        {"type": "Pods", "value": defaults.scale_up_pods, "periodSeconds": period},
    ]
    scale_down_policies = [{"type": "Percent", "value": defaults.scale_down_percent, "periodSeconds": period}]
    max_added = cluster.transition.max_added
    max_removed = cluster.transition.max_removed
    scale_up: dict[str, object] = {"stabilizationWindowSeconds": 0, "policies": scale_up_policies}
    scale_down = {"stabilizationWindowSeconds": int(options["stabilisation_seconds"]), "policies": scale_down_policies}
    for rules, cap in ((scale_up, max_added), (scale_down, max_removed)):
        if cap == 0:
            rules["selectPolicy"] = "Disabled"
        elif cap is not None:
            rules["policies"] = [{"type": "Pods", "value": cap, "periodSeconds": period}]
    target = {"type": "Utilization", "averageUtilization": round(100 * options["target"])}
    manifest = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": deployment},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment},
            "minReplicas": max(cluster.transition.min_nodes, 1),
            "maxReplicas": max(int(cluster.count.sum()), 1),
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
            "behavior": {"scaleUp": scale_up | tolerance, "scaleDown": scale_down | tolerance},
        },
    }
    return HEADER + yaml.safe_dump(manifest, sort_keys=False)
