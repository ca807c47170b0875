"""Prices today's types, and derives the types that a catalogue adds to each of today's node pools."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from slaplan.io.tables import Table
from slaplan.problems.placement.kubernetes import selectors
from slaplan.problems.placement.kubernetes.effective_requests import MILLICORES_PER_CORE, Amounts
from slaplan.problems.placement.kubernetes.node_types import NodeType, Profile, assign_names
from slaplan.problems.placement.kubernetes.prices import Prices
from slaplan.problems.placement.labels import ARCHITECTURE_ALIASES, parse_labels
from slaplan.problems.placement.readers.overhead import BYTES_PER_GIB, fill_pod_limits
from slaplan.problems.placement.settings import Settings

# The share of a type's nominal memory that its node does not report, if no node shows it. Karpenter assumes the same.
DEFAULT_MEMORY_LOSS = 0.075
PRESET_BY_LABEL_PREFIX = {
    "cloud.google.com/gke-": "gke",
    "eks.amazonaws.com/": "eks",
    "karpenter.k8s.aws/": "eks",
    "kubernetes.azure.com/": "aks",
}
# Labels that describe the machine, and whose value on another instance type is therefore unknown.
HARDWARE_LABEL = re.compile(
    r"(karpenter\.k8s\.aws|eks\.amazonaws\.com)/instance-.*|(karpenter|kubernetes)\.azure\.com/(sku-.*|accelerator)"
    r"|cloud\.google\.com/(machine-family|gke-accelerator.*|gke-local-.*|gke-ephemeral-.*)|k8s\.amazonaws\.com/accel.*"
    r"|(nvidia\.com|amd\.com|feature\.node\.kubernetes\.io)/.*"
)


def price_types(types: list[NodeType], prices: Prices, gpu_name: str) -> list[str]:
    """Set the prices of today's `types`, and return the instance types whose price is an estimate.

    A type that the catalogue does not offer gets today's number of nodes as its quota.
    """
    estimated_names = []
    for node_type in types:
        row = prices.find_type(node_type.instance_type)
        if row is None:
            capacity = node_type.capacity
            memory_gib = math.ceil(capacity["memory"] / BYTES_PER_GIB)
            node_type.price = prices.estimate_price(
                capacity["cpu"] / MILLICORES_PER_CORE, memory_gib, capacity[gpu_name]
            )
            estimated_names.append(node_type.instance_type)
        else:
            node_type.price = row["SpotPrice"] if node_type.profile.is_spot and row["SpotPrice"] > 0 else row["Price"]
        if row is None or row["reason"]:
            node_type.quota = len(node_type.nodes)
    return list(dict.fromkeys(estimated_names))


def build_new_types(types: list[NodeType], prices: Prices, gpu_name: str, max_pods: int) -> list[NodeType]:
    """Return, for each open node pool, the catalogue's types with that pool's labels, taints and daemons."""
    pools: dict[tuple[Profile, str], list[NodeType]] = {}
    listed_keys = {key for text in prices.types["labels"] for key in parse_labels(text)}
    for node_type in types:
        labels = dict(node_type.profile.labels)
        row = prices.find_type(node_type.instance_type)
        accelerator = "" if row is None else row["accelerator"]
        has_unknown_gpu = node_type.capacity[gpu_name] > 0 and not accelerator
        if node_type.state or has_unknown_gpu or labels.get(selectors.OPERATING_SYSTEM, "linux") != "linux":
            continue
        for key in (selectors.INSTANCE_TYPE, *listed_keys):
            labels.pop(key, None)
        pool_labels = tuple(label for label in labels.items() if not HARDWARE_LABEL.fullmatch(label[0]))
        pools.setdefault((node_type.profile._replace(labels=pool_labels), accelerator), []).append(node_type)
    accepts_any_gpu = bool(gpu_name) and not any(node_type.capacity[gpu_name] for node_type in types)
    memory_loss = _measure_memory_loss(types, prices)
    preset = _detect_preset(types)
    new_types: list[NodeType] = []
    for index, ((profile, accelerator), members) in enumerate(pools.items()):
        rows = prices.offered_types
        is_arm = ARCHITECTURE_ALIASES.get(dict(profile.labels).get(selectors.ARCHITECTURE, "")) == "arm"
        has_same_gpu = rows["accelerator"] == accelerator if accelerator else rows["AcceleratorCount"] == 0
        rows = rows.assign(price=rows["SpotPrice" if profile.is_spot else "Price"])
        is_known = rows.index.str.lower().isin([member.instance_type.lower() for member in members])
        is_suitable = (rows["arm"] == is_arm) & (has_same_gpu | accepts_any_gpu) & rows["zones"].map(bool)
        rows = rows[is_suitable & ~is_known & (rows["price"] > 0)]
        if index:  # Only the largest pool gets every type, which keeps the table short.
            rows = _remove_dominated_types(rows)
        if len(rows):
            new_types += _derive_types(rows, profile, members, preset, memory_loss, gpu_name, max_pods)
    assign_names(types + new_types)
    return new_types


def _derive_types(
    rows: pd.DataFrame,
    profile: Profile,
    members: list[NodeType],
    preset: str | None,
    memory_loss: float,
    gpu_name: str,
    max_pods: int,
) -> Iterator[NodeType]:
    """Yield a type for each catalogue row that has room for the daemons of the pool `members`."""
    daemon_load: Amounts = Counter()
    pool_reserve: Amounts = Counter()
    for member in members:
        daemon_load |= member.allocatable - member.usable
        pool_reserve |= member.capacity - member.allocatable
    storage = min(member.allocatable["ephemeral-storage"] for member in members)
    reserves, pod_limits = _compute_reserves(rows, preset, pool_reserve, max_pods)
    for row, reserve, pod_limit in zip(
        rows.reset_index(names="type").to_dict("records"), reserves, pod_limits, strict=True
    ):
        capacity = Counter(
            {
                "cpu": round(row["vCPUs"] * MILLICORES_PER_CORE),
                "memory": round(row["MemoryGiB"] * BYTES_PER_GIB),
                "pods": int(np.fmin(pod_limit, row["pods"])),
                "ephemeral-storage": storage,
                gpu_name: math.floor(row["AcceleratorCount"]),
            }
        )
        allocatable = capacity - reserve - Counter(memory=math.ceil(capacity["memory"] * memory_loss))
        usable = allocatable - daemon_load
        if all(usable[name] for name in ("cpu", "memory", "pods")):
            labels = parse_labels(row["labels"]) | dict(profile.labels) | {selectors.INSTANCE_TYPE: row["type"]}
            typed_profile = profile._replace(labels=tuple(labels.items()))
            yield NodeType(
                row["type"], typed_profile, capacity, allocatable, usable, row["zones"], price=row["price"], is_new=True
            )


def _compute_reserves(
    rows: pd.DataFrame, preset: str | None, pool_reserve: Amounts, max_pods: int
) -> tuple[list[Amounts], list[int]]:
    """Return each row's reserve and pod limit. Without a provider's `preset`, the reserve is `pool_reserve`."""
    if preset is None:
        return [Counter(cpu=pool_reserve["cpu"], memory=pool_reserve["memory"])] * len(rows), [max_pods] * len(rows)
    settings = Settings.model_validate({"resources": ("cpu", "memory", "pods"), "overhead": {"preset": preset}})
    frame = pd.DataFrame({"type": rows.index.to_series(), "cpu": rows["vCPUs"], "memory": rows["MemoryGiB"]})
    # On EKS, a type's network interfaces decide its reserve, and may allow fewer pods than `max_pods`.
    frame = frame.reset_index(drop=True).assign(pods=np.nan if preset == "eks" else float(max_pods))
    table, overhead = fill_pod_limits(Table("catalogue", frame), settings)
    reserves = [
        Counter(cpu=math.ceil(round(cores * MILLICORES_PER_CORE, 6)), memory=math.ceil(memory_gib * BYTES_PER_GIB))
        for cores, memory_gib, _ in overhead
    ]
    return reserves, [min(int(limit), max_pods) for limit in table.get_values("pods")]


def _detect_preset(types: Collection[NodeType]) -> str | None:
    keys = {key for node_type in types for node in node_type.nodes[:1] for key in node.labels}
    presets = PRESET_BY_LABEL_PREFIX.items()
    return next((preset for prefix, preset in presets if any(key.startswith(prefix) for key in keys)), None)


def _measure_memory_loss(types: Collection[NodeType], prices: Prices) -> float:
    """Return the largest share of a catalogue type's memory that today's nodes of that type do not report."""
    losses = [
        1 - node_type.capacity["memory"] / BYTES_PER_GIB / row["MemoryGiB"]
        for node_type in types
        if (row := prices.find_type(node_type.instance_type)) is not None and row["MemoryGiB"] > 0
    ]
    return min(max(0.0, *losses), DEFAULT_MEMORY_LOSS) if losses else DEFAULT_MEMORY_LOSS


def _remove_dominated_types(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows for which no cheaper row is as large and has their labels and zones."""
    rows = rows.sort_values("price", kind="stable")
    words = (rows["zones"].map(" ".join) + " " + rows["labels"]).str.get_dummies(" ")
    sizes = np.hstack([rows[["vCPUs", "MemoryGiB", "AcceleratorCount"]].to_numpy(float), words.to_numpy(float)])
    is_covered = (sizes[:, None] <= sizes).all(axis=2)  # (rows, rows)
    return rows.take(np.flatnonzero(~np.tril(is_covered, -1).any(axis=1)))
