"""Writes a translated cluster as the tables and the text of a scenario."""

import json
import textwrap
from collections.abc import Iterable

import numpy as np
import pandas as pd

from slaplan.core.formatting import escape_control_characters
from slaplan.problems.placement.kubernetes.cluster import NO_ZONE
from slaplan.problems.placement.kubernetes.effective_requests import MILLICORES_PER_CORE, Amounts
from slaplan.problems.placement.kubernetes.eligibility import format_labels
from slaplan.problems.placement.kubernetes.tenants import Tenant
from slaplan.problems.placement.kubernetes.translation import DEFAULT_MAX_TYPES, Translation
from slaplan.problems.placement.readers.overhead import BYTES_PER_GIB, OVERHEAD_PREFIX

UNIT_SIZES = {"cpu": MILLICORES_PER_CORE, "memory": BYTES_PER_GIB, "storage": BYTES_PER_GIB}
COMMENT_WIDTH = 118
PRICE_DECIMALS = 6

_SCENARIO = """\
# A Kubernetes cluster, written by `slaplan import kubernetes`. The unit of cpu is cores, and that of memory is GiB.
{notes}
problem = "placement"
requests = "requests.csv"
vm_types = "vm_types.csv"
today = "today.csv"
resources = {resources}
{zones}case_sensitive_names = true

# The pod limit of today's nodes, for each type whose cell `pods` is empty.
max_pods = {max_pods}

# What every node loses to DaemonSets, static pods and the system's reserve.{overhead_remark}
[overhead]
{overhead}

[rules]
# The pods of any one node can restart on the others. "zone" plans for the loss of a zone, and "none" for no failure.
survive = "vm"
# Add nodes until a simulated kube-scheduler places every pod. With "none", the fleet may need a perfect packing.
scheduler = "kubernetes"
# The most node types in the plan.{max_types_remark}
max_types = {max_types}
"""


def build_tables(translation: Translation) -> tuple[dict[str, pd.DataFrame], dict[str, float]]:
    """Return the tables by name, and the overhead by resource that all types have."""
    types, overhead = _build_type_table(translation)
    return {"requests": _build_requests(translation), "vm_types": types, "today": _build_today(translation)}, overhead


def format_scenario(translation: Translation, overhead: dict[str, float], notes: Iterable[str]) -> str:
    """Return the text of scenario.toml, with `notes` as comments."""
    lines = [line for note in notes for line in textwrap.wrap(escape_control_characters(note), COMMENT_WIDTH)]
    is_raised = translation.max_types > DEFAULT_MAX_TYPES
    return _SCENARIO.format(
        notes="".join(f"# {line}\n" for line in lines),
        resources=json.dumps(list(translation.resources.values())),
        zones=f"zones = {json.dumps(translation.zones)}\n" if _has_zones(translation) else "",
        max_pods=translation.max_pods,
        overhead_remark="\n# A type that loses more has the rest in its columns overhead_*."
        if len(translation.types) > 1
        else "",
        overhead="\n".join(f"{name} = {amount!r}" for name, amount in overhead.items()),
        max_types_remark=f" Today's node pools or pinned pods need more than {DEFAULT_MAX_TYPES}." if is_raised else "",
        max_types=translation.max_types,
    )


def _has_zones(translation: Translation) -> bool:
    return translation.zones != [NO_ZONE]


def _build_amounts(amounts: list[Amounts], translation: Translation) -> pd.DataFrame:
    """Return a column of integers for each resource."""
    columns = {column: [entry[name] for entry in amounts] for name, column in translation.resources.items()}
    return pd.DataFrame(columns, dtype=np.int64)


def _convert_units(amounts: pd.DataFrame) -> pd.DataFrame:
    return amounts.assign(**{name: amounts[name] / size for name, size in UNIT_SIZES.items() if name in amounts})


def _remove_empty_columns(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    return table.drop(columns=[name for name in names if table[name].astype("str").fillna("").eq("").all()])


def _format_needs(tenant: Tenant, zones: list[str]) -> str:
    if not tenant.allowed_zones or (len(tenant.allowed_zones) == len(zones) and len(zones) > 1) or zones == [NO_ZONE]:
        return " ".join(tenant.needs)
    return " ".join(dict.fromkeys((*tenant.needs, f"zone={'|'.join(tenant.allowed_zones)}")))


def _build_requests(translation: Translation) -> pd.DataFrame:
    tenants = list(translation.tenants.values())
    sizes = _convert_units(_build_amounts([tenant.pod.template.requests for tenant in tenants], translation))
    rules = {
        "needs": [_format_needs(tenant, translation.zones) for tenant in tenants],
        "tolerates": [" ".join(tenant.tolerates) for tenant in tenants],
        "group": [tenant.group for tenant in tenants],
        "max_per_vm": pd.array([tenant.max_per_vm for tenant in tenants], dtype="Int64"),
        "max_skew": pd.array([tenant.max_skew for tenant in tenants], dtype="Int64"),
        "apart": [tenant.apart for tenant in tenants],
    }
    table = pd.DataFrame({"tenant": list(translation.tenants)}).join(sizes)
    return _remove_empty_columns(table.join(pd.DataFrame(rules)), rules).assign(
        pinned=["yes" if tenant.is_pinned else "no" for tenant in tenants],
        reason=[tenant.reason for tenant in tenants],
        namespace=[tenant.pod.namespace for tenant in tenants],
        workload=[tenant.pod.workload for tenant in tenants],
    )


def _build_type_table(translation: Translation) -> tuple[pd.DataFrame, dict[str, float]]:
    types = translation.types
    capacity = _build_amounts([node_type.capacity for node_type in types], translation)
    overhead = capacity - _build_amounts([node_type.usable for node_type in types], translation)
    common_overhead = overhead.min()
    type_overhead = _convert_units(overhead - common_overhead)
    has_stated_limit = (capacity["pods"] != translation.max_pods) | ~np.array([item.is_new for item in types])
    attributes = {
        "labels": [format_labels(node_type, translation.label_keys) for node_type in types],
        "taints": [" ".join(node_type.taint_names) for node_type in types],
        "zones": [" ".join(item.zones) if len(item.zones) < len(translation.zones) else "" for item in types],
        "quota": pd.array([node_type.quota for node_type in types], dtype="Int64"),
    }
    table = pd.DataFrame({"type": [item.name for item in types], "price": [item.price for item in types]})
    table = table.round(PRICE_DECIMALS).join(_convert_units(capacity))
    table["pods"] = table["pods"].astype("Int64").where(has_stated_limit)
    table = table.join(type_overhead.loc[:, type_overhead.any()].add_prefix(OVERHEAD_PREFIX))
    amounts = {str(name): int(amount) / UNIT_SIZES.get(str(name), 1) for name, amount in common_overhead.items()}
    table = _remove_empty_columns(table.join(pd.DataFrame(attributes)), attributes)
    return table, {name: int(amount) if amount.is_integer() else amount for name, amount in amounts.items()}


def _build_today(translation: Translation) -> pd.DataFrame:
    nodes = pd.DataFrame(
        [(node.name, node_type.name, node.zone) for node_type in translation.types for node in node_type.nodes],
        columns=["vm", "type", "zone"],
    )
    pods = [tenant.pod for tenant in translation.tenants.values()]
    stays = pd.DataFrame({"vm": [pod.node_name for pod in pods], "tenant": [pod.name for pod in pods]})
    today = nodes.merge(stays, how="left", on="vm")
    return today if _has_zones(translation) else today.drop(columns="zone")
