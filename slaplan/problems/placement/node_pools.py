"""A plan as node pools: a table of counts, and Karpenter's `NodePool` objects (API version karpenter.sh/v1)."""

import math
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from slaplan.core.types import JsonObject
from slaplan.problems.placement.labels import ON_DEMAND, SPOT
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.readers.type_names import get_speed_factors
from slaplan.problems.placement.source import Source

# The import names a variant of an instance type INSTANCE@VARIANT, and taints a closed one with that name.
VARIANT_SEPARATOR = "@"
UNNAMED_ZONE = "no-zone"
MAX_NAME_STEM_LENGTH = 45  # A pool's name becomes a label value, which has at most 63 characters.
MEBIBYTES_PER_GIBIBYTE = 1024
# Karpenter or the provider sets these labels, or they exist only in the scenario.
DERIVED_LABELS = ("type", "zone", "market", "arch", "family", "slaplan/new")
RESTRICTED_LABEL = re.compile(
    r"(?!node-restriction\.kubernetes\.io/)([^/]*\.)?"
    r"(kubernetes\.io|k8s\.io|karpenter\.sh|karpenter\.k8s\.aws|karpenter\.azure\.com)/"
)
TAINT = re.compile(r"(?P<key>[^=]*?)(=(?P<value>.*?))?(:(?P<effect>NoSchedule|NoExecute))?", re.IGNORECASE)
AWS_NODE_CLASS = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
AZURE_NODE_CLASS = {"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "default"}
MANIFEST_HEADER = (
    "# One NodePool for each row of node_pools.csv that takes new pods.\n"
    "# Set each nodeClassRef to your cluster's node class before you apply this file.\n"
)


def build_node_pool_table(plan: Plan) -> pd.DataFrame:
    """Return the table of `Placement.node_pools` for a snapshot's `plan`."""
    source = plan.instance.source
    offerings, counts = np.unique(plan.vm_type, return_counts=True)
    return pd.DataFrame(
        {
            "type": source.types.type_name[offerings],
            "zone": pd.Index(source.zones or ("",))[source.types.zone[offerings]],
            "market": np.where(source.types.is_spot[offerings], SPOT, ON_DEMAND),
            "count": counts,
        }
    )


def format_karpenter_manifest(plan: Plan, speed: Mapping[str, float]) -> str:
    """Return a YAML stream with a `NodePool` for each offering of a snapshot's `plan` that takes new pods.

    `speed` is `catalogue.speed`, by which the types' vCPUs were multiplied.
    """
    import yaml

    class QuotingDumper(yaml.SafeDumper):
        """Quotes each string that is not a plain word, because kubectl reads `1e3` and `y` unlike PyYAML."""

        def represent_text(self, text: str) -> yaml.ScalarNode:
            is_plain = re.fullmatch(r"[A-Za-z][\w./-]+", text)
            return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if is_plain else '"')

    QuotingDumper.add_representer(str, QuotingDumper.represent_text)
    source = plan.instance.source
    offerings, counts = np.unique(plan.vm_type, return_counts=True)
    pools: dict[str, JsonObject] = {}
    for offering, count in zip(offerings.tolist(), counts.tolist(), strict=True):
        if any(VARIANT_SEPARATOR in taint for taint in source.types.taints[offering]):
            continue
        stem = _format_pool_name(source, offering)
        name = stem
        suffix = 1
        while name in pools:
            suffix += 1
            name = f"{stem}-{suffix}"
        pools[name] = {
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": name},
            "spec": {
                "template": _build_template(source, offering),
                "limits": _build_limits(plan, offering, count, speed),
            },
        }
    return MANIFEST_HEADER + yaml.dump_all(pools.values(), Dumper=QuotingDumper, sort_keys=False)


def get_instance_type(type_name: str) -> str:
    """Return the provider's name of a type, which lacks the import's variant suffix."""
    return type_name.partition(VARIANT_SEPARATOR)[0]


def _format_pool_name(source: Source, offering: int) -> str:
    types = source.types
    zone = source.zones[types.zone[offering]] if source.zones else ""
    words = re.sub(r"[^a-z0-9]+", "-", f"slaplan {types.type_name[offering]} {zone}".lower())
    return words[:MAX_NAME_STEM_LENGTH].rstrip("-") + (f"-{SPOT}" if types.is_spot[offering] else "")


def _build_template(source: Source, offering: int) -> JsonObject:
    types = source.types
    instance_type = get_instance_type(types.type_name[offering])
    required_values = {
        "node.kubernetes.io/instance-type": instance_type,
        "karpenter.sh/capacity-type": SPOT if types.is_spot[offering] else ON_DEMAND,
    }
    if source.zones and (zone := source.zones[types.zone[offering]]) != UNNAMED_ZONE:
        required_values["topology.kubernetes.io/zone"] = zone
    spec: JsonObject = {
        "nodeClassRef": dict(AZURE_NODE_CLASS if instance_type.startswith("Standard_") else AWS_NODE_CLASS),
        "requirements": [{"key": key, "operator": "In", "values": [value]} for key, value in required_values.items()],
    }
    # An imported cluster's spot nodes lack the taint `spot`, so their pods have no toleration for it.
    is_imported = source.rules.scheduler == "kubernetes"
    if taints := [taint for taint in types.taints[offering] if not (is_imported and taint == SPOT)]:
        spec["taints"] = [_parse_taint(taint) for taint in taints]
    labels = {
        key.removeprefix("label/"): value
        for key, value in source.offering_labels[offering].items()
        if key not in DERIVED_LABELS and not RESTRICTED_LABEL.match(key)
    }
    return {"metadata": {"labels": labels}, "spec": spec} if labels else {"spec": spec}


def _parse_taint(text: str) -> dict[str, str]:
    """Return the fields of a taint in the form `key[=value][:effect]`."""
    match = TAINT.fullmatch(text)
    assert match is not None
    effect = "NoExecute" if (match["effect"] or "").lower() == "noexecute" else "NoSchedule"
    return {"key": match["key"], **({"value": match["value"]} if match["value"] else {}), "effect": effect}


def _build_limits(plan: Plan, offering: int, count: int, speed: Mapping[str, float]) -> dict[str, str]:
    """Return the CPU of `count` VMs or, without that resource, their memory or their number."""
    names = [name.lower() for name in plan.instance.resources]
    totals = dict(zip(names, (count * plan.instance.source.types.capacity[offering]).tolist(), strict=True))
    if "cpu" in totals:
        factor = get_speed_factors(pd.Series([plan.instance.source.types.type_name[offering]]), speed)[0]
        return {"cpu": str(math.ceil(round(totals["cpu"] / factor, 6)))}
    if "memory" in totals:
        return {"memory": f"{math.ceil(totals['memory'] * MEBIBYTES_PER_GIBIBYTE)}Mi"}
    return {"nodes": str(count)}
