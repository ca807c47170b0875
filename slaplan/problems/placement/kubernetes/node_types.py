"""Groups today's nodes into VM types. The nodes of a type are interchangeable for every pod."""

import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from slaplan.problems.placement.kubernetes import selectors
from slaplan.problems.placement.kubernetes.cluster import CONTROL_PLANE, CORDONED, Node, Pod
from slaplan.problems.placement.kubernetes.effective_requests import MILLICORES_PER_CORE, Amounts
from slaplan.problems.placement.kubernetes.objects import Taint
from slaplan.problems.placement.labels import SPOT
from slaplan.problems.placement.readers.overhead import BYTES_PER_GIB

VARIANT_SEPARATOR = "@"  # between an instance type and what distinguishes one of its node pools
FULL = "full"  # the state of a node whose pods would not fit the other nodes of its type


class Profile(NamedTuple):
    """What a node pool has regardless of its instance type."""

    labels: tuple[tuple[str, str], ...]
    taints: tuple[Taint, ...]
    is_spot: bool


@dataclass(eq=False)
class NodeType:
    """A row of `vm_types`. A type with a `state` is closed: only the pods that run on it may use it."""

    instance_type: str
    profile: Profile
    capacity: Amounts
    allocatable: Amounts
    usable: Amounts  # allocatable less the daemons
    zones: tuple[str, ...]
    nodes: tuple[Node, ...] = ()
    state: str = ""
    name: str = ""
    price: float = 1.0
    quota: int | None = None
    is_new: bool = False  # whether it comes from the catalogue alone

    @property
    def taint_names(self) -> list[str]:
        """The words of the column `taints`."""
        names = list(map(str, self.profile.taints))
        if self.profile.is_spot:
            names.append(SPOT)
        return [*names, self.name] if self.state else names


def group_nodes(
    nodes: Collection[Node], pods: Iterable[Pod], label_keys: Collection[str], resources: Collection[str]
) -> list[NodeType]:
    """Return the named types of `nodes`, the largest first. Nodes that differ in `label_keys` have different types."""
    loads: defaultdict[str, Amounts] = defaultdict(Counter)
    for pod in pods:
        loads[pod.node_name].update(pod.template.requests)
    zones = tuple(sorted({node.zone for node in nodes}))
    pools: defaultdict[object, list[Node]] = defaultdict(list)
    for node in nodes:
        profile = _build_profile(node, label_keys)
        # The memory that identical machines report differs by a few KiB.
        sizes = [round(node.capacity["memory"] / BYTES_PER_GIB)]
        sizes += [node.allocatable[name] for name in resources if name not in ("memory", "ephemeral-storage")]
        pools[_get_instance_type(node), profile, node.state == CONTROL_PLANE, *sizes].append(node)
    types = []
    for pool in sorted(pools.values(), key=len, reverse=True):
        types += _split_pool(pool, _build_profile(pool[0], label_keys), zones, loads, resources)
    assign_names(types)
    return types


def assign_names(types: list[NodeType]) -> None:
    """Name each unnamed type after its instance type, with a suffix where that is taken or the type is closed."""
    names = {node_type.name for node_type in types}
    for node_type in sorted(types, key=lambda node_type: node_type.profile.is_spot):
        if node_type.name:
            continue
        variant = node_type.state or (SPOT if node_type.profile.is_spot else "")
        name = f"{node_type.instance_type}{VARIANT_SEPARATOR}{variant}" if variant else node_type.instance_type
        number = 1
        while name in names:
            number += 1
            name = f"{node_type.instance_type}{VARIANT_SEPARATOR}{variant or 'pool'}-{number}"
        node_type.name = name
        names.add(name)


def _get_instance_type(node: Node) -> str:
    cores = node.capacity["cpu"] / MILLICORES_PER_CORE
    memory_gib = node.capacity["memory"] / BYTES_PER_GIB
    return node.labels.get(selectors.INSTANCE_TYPE) or f"{cores:g}cpu-{memory_gib:.0f}gib"


def _build_profile(node: Node, label_keys: Collection[str]) -> Profile:
    labels = tuple(sorted((key, value) for key, value in node.labels.items() if key in label_keys))
    return Profile(labels, node.taints, node.is_spot)


def _split_pool(
    pool: list[Node], profile: Profile, zones: tuple[str, ...], loads: Mapping[str, Amounts], resources: Collection[str]
) -> list[NodeType]:
    """Return the pool's open type, which may have no node, and the closed types of its other nodes."""
    open_type = _build_type([node for node in pool if not node.state] or pool, profile, "")
    nodes_by_state: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in pool:
        load = loads.get(node.name, Counter())
        is_overloaded = any(load[name] > open_type.usable[name] for name in resources)
        state = node.state or (FULL if is_overloaded else "")
        # A type of its own keeps the pods of one cordoned node from moving to another.
        is_separate = is_overloaded or (state == CORDONED and bool(load))
        nodes_by_state[state, node.name if is_separate else ""].append(node)
    open_type = replace(open_type, nodes=tuple(nodes_by_state.pop(("", ""), ())), zones=zones)
    closed_types = [_build_type(nodes, profile, state) for (state, _), nodes in nodes_by_state.items()]
    return closed_types if pool[0].state == CONTROL_PLANE else [open_type, *closed_types]


def _build_type(nodes: list[Node], profile: Profile, state: str) -> NodeType:
    """Return a type with the least of each resource that any of `nodes` has."""
    return NodeType(
        instance_type=_get_instance_type(nodes[0]),
        profile=profile,
        capacity=reduce(operator.and_, (node.capacity for node in nodes)),
        allocatable=reduce(operator.and_, (node.allocatable for node in nodes)),
        usable=reduce(operator.and_, (node.allocatable - node.daemon_load for node in nodes)),
        zones=tuple(sorted({node.zone for node in nodes})),
        nodes=tuple(nodes),
        state=state,
        quota=len(nodes) if state else None,
    )
