"""Translates the rules between pods to `apart`, `group`, `max_per_vm` and `max_skew`.

A rule that these cannot express pins every pod that it concerns, so that no move can violate it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from slaplan.problems.placement.kubernetes import selectors
from slaplan.problems.placement.kubernetes.cluster import NO_ZONE, Cluster, Pod
from slaplan.problems.placement.kubernetes.objects import PodAffinityTerm, PodSpec, Requirement, SpreadConstraint
from slaplan.problems.placement.kubernetes.selectors import Term
from slaplan.problems.placement.kubernetes.tenants import Tenant

NAMESPACE_NAME = "kubernetes.io/metadata.name"
AFFINITY = "pod affinity"
ANTI_AFFINITY = "pod anti-affinity"
SPREAD = "topology spread"
HOST_PORT = "host port"

Members = frozenset[Tenant]


@dataclass(frozen=True)
class _Rule:
    kind: str
    topology_key: str
    namespaces: tuple[str, ...] = ()
    term: Term | None = None  # None selects no pod
    limit: int = 1
    min_domains: int = 1
    ignores_node_affinity: bool = False
    port: str = ""


@dataclass
class _PodIndex:
    """The pods by namespace and by label."""

    pods: defaultdict[tuple[str, ...], list[Pod]] = field(default_factory=lambda: defaultdict(list))

    def add_pod(self, pod: Pod, label_keys: Collection[str]) -> None:
        self.pods[pod.namespace,].append(pod)
        for key, value in pod.labels.items():
            if key in label_keys:
                self.pods[pod.namespace, key, value].append(pod)

    def select_pods(self, rule: _Rule) -> Iterator[Pod]:
        if rule.term is None:
            return
        for namespace in rule.namespaces:
            candidates = [[self.pods.get((namespace,), [])]]
            for item in rule.term:
                if item.operator == "In":
                    candidates.append([self.pods.get((namespace, item.key, value), []) for value in item.values])
            for pods in min(candidates, key=lambda lists: sum(map(len, lists))):
                yield from (pod for pod in pods if selectors.is_term_satisfied(rule.term, pod.labels))


def assign_groups(cluster: Cluster, tenants: Mapping[str, Tenant]) -> None:
    """Set the group columns of `tenants`, by pod name, and pin those whose rules the columns cannot express."""
    host_limits: dict[Members, tuple[int, str]] = {}
    zone_rules: dict[Members, _Rule] = {}
    for rule, owners, selected in _match_rules(cluster, tenants):
        members = frozenset(tenants[pod.name] for pod in (*owners, *selected) if not pod.is_daemon)
        has_daemon = any(pod.is_daemon for pod in (*owners, *selected))
        if rule.kind == AFFINITY or has_daemon:
            _pin_all(members, f"{rule.kind} with a daemon" if has_daemon else rule.kind)
        elif not selected or len(members) == 1:
            continue
        elif rule.topology_key == selectors.HOSTNAME:
            host_limits[members] = min((rule.limit, rule.kind), host_limits.get(members, (rule.limit, rule.kind)))
        elif rule.kind == SPREAD and rule.topology_key == selectors.ZONE and set(owners) <= set(selected):
            zone_rules[members] = min(rule, zone_rules.get(members, rule), key=lambda rule: rule.limit)
        else:
            _pin_all(members, f"{rule.kind} by {rule.topology_key}")
    names: Counter[str] = Counter()
    for members in list(zone_rules):
        if any(tenant.group for tenant in members):
            _pin_all(members, f"{SPREAD} that overlaps another")
            del zone_rules[members]
        else:
            _assign_name(members, "group", names)
    _assign_host_limits(host_limits, Counter(tenant.group for tenant in tenants.values()), names)
    for members, rule in zone_rules.items():
        _assign_zone_spread(members, rule, cluster)


def _match_rules(cluster: Cluster, tenants: Mapping[str, Tenant]) -> Iterator[tuple[_Rule, list[Pod], list[Pod]]]:
    """Yield each distinct rule, the pods that state it, and the pods that it selects."""
    pods = [pod for pod in cluster.pods.values() if pod.is_daemon or pod.name in tenants]
    namespaces = sorted({pod.namespace for pod in pods})
    replica_sets = defaultdict(list)
    for pod in pods:
        replica_sets[pod.template, pod.namespace, id(pod.labels)].append(pod)  # Equal labels are one object.
    owners: defaultdict[_Rule, list[Pod]] = defaultdict(list)
    for replicas in replica_sets.values():
        for rule in dict.fromkeys(_list_rules(replicas[0], namespaces)):
            owners[rule] += replicas
    label_keys = {requirement.key for rule in owners for requirement in rule.term or ()}
    index = _PodIndex()
    for pod in pods:
        index.add_pod(pod, label_keys)
    for rule, rule_owners in owners.items():
        yield rule, rule_owners, rule_owners if rule.kind == HOST_PORT else list(index.select_pods(rule))


def _list_rules(pod: Pod, namespaces: list[str]) -> Iterator[_Rule]:
    spec = pod.template.spec
    for kind, affinity in ((AFFINITY, spec.affinity.pod_affinity), (ANTI_AFFINITY, spec.affinity.pod_anti_affinity)):
        for term in affinity.required:
            topology_key = selectors.resolve_label_key(term.topology_key)
            yield _Rule(kind, topology_key, _select_namespaces(term, pod, namespaces), _build_term(term, pod))
    for constraint in spec.topology_spread_constraints:
        if constraint.when_unsatisfiable != "ScheduleAnyway":
            yield _Rule(
                SPREAD,
                selectors.resolve_label_key(constraint.topology_key),
                (pod.namespace,),
                _build_term(constraint, pod),
                constraint.max_skew,
                constraint.min_domains,
                constraint.node_affinity_policy == "Ignore",
            )
    yield from (_Rule(HOST_PORT, selectors.HOSTNAME, port=port) for port in _list_host_ports(spec))


def _list_host_ports(spec: PodSpec) -> Iterator[str]:
    sidecars = (container for container in spec.init_containers if container.restart_policy == "Always")
    for port in (port for container in (*spec.containers, *sidecars) for port in container.ports):
        if number := port.host_port or (port.container_port if spec.host_network else 0):
            yield f"{number}/{port.protocol or 'TCP'}"


def _build_term(rule: PodAffinityTerm | SpreadConstraint, pod: Pod) -> Term | None:
    """Return the rule's selector, with `pod`'s own values for its `matchLabelKeys` and `mismatchLabelKeys`."""
    if rule.label_selector is None:
        return None
    operators = dict.fromkeys(rule.match_label_keys, "In")
    if isinstance(rule, PodAffinityTerm):
        operators |= dict.fromkeys(rule.mismatch_label_keys, "NotIn")
    added = (Requirement(key, operator, (pod.labels[key],)) for key, operator in operators.items() if key in pod.labels)
    return (*selectors.convert_to_term(rule.label_selector), *added)


def _select_namespaces(term: PodAffinityTerm, pod: Pod, namespaces: list[str]) -> tuple[str, ...]:
    """Return the namespaces that `term` may select. A dump has no label of a namespace but its name."""
    if term.namespace_selector is None:
        return term.namespaces or (pod.namespace,)
    by_name = [item for item in selectors.convert_to_term(term.namespace_selector) if item.key == NAMESPACE_NAME]
    return tuple(
        name
        for name in namespaces
        if name in term.namespaces or selectors.is_term_satisfied(by_name, {NAMESPACE_NAME: name})
    )


def _pin_all(members: Iterable[Tenant], reason: str) -> None:
    for tenant in members:
        tenant.record_reason(reason)


def _assign_name(members: Members, column: str, names: Counter[str]) -> None:
    """Give `members` a new name in the column `group` or `apart`, after the first of their workloads."""
    name = min(f"{tenant.pod.namespace}:{tenant.pod.workload or 'Pod'}" for tenant in members)
    names[name] += 1
    name = name if names[name] == 1 else f"{name}#{names[name]}"
    for tenant in members:
        if column == "group":
            tenant.group = name
        else:
            tenant.apart = name


def _assign_host_limits(
    limits: Mapping[Members, tuple[int, str]], group_sizes: Counter[str], names: Counter[str]
) -> None:
    """Express each limit on the members per node, from the largest set down, unless today's nodes exceed it."""
    for members, (limit, kind) in sorted(limits.items(), key=lambda item: -len(item[0])):
        first = next(iter(members))
        has_one_group = all(tenant.group == first.group for tenant in members)
        is_implied = bool(first.apart) and all(tenant.apart == first.apart for tenant in members)
        if is_implied or len(members) <= limit or (has_one_group and (first.max_per_vm or limit + 1) <= limit):
            continue
        node_counts = Counter(tenant.pod.node_name for tenant in members if tenant.pod.node_name)
        if max(node_counts.values(), default=0) > limit:
            _pin_all(members, f"{kind} that a limit for each node cannot express")
        elif has_one_group and (not first.group or group_sizes[first.group] == len(members)):
            if not first.group:
                _assign_name(members, "group", names)
            for tenant in members:
                tenant.max_per_vm = limit
        elif max(node_counts.values(), default=0) <= 1 and not any(tenant.apart for tenant in members):
            _assign_name(members, "apart", names)
        else:
            _pin_all(members, f"{kind} that overlaps another rule")


def _assign_zone_spread(members: Members, rule: _Rule, cluster: Cluster) -> None:
    """Set `max_skew` over the zones whose nodes the members select, as the scheduler counts only those."""
    templates = {tenant.pod.template for tenant in members}
    terms = [()] if rule.ignores_node_affinity else {term for template in templates for term in template.node_terms}
    zones = sorted({zone for term in terms for zone in cluster.find_zones(term)} - {NO_ZONE})
    counts = Counter(tenant.zone for tenant in members if tenant.zone)
    skew = max((counts[zone] for zone in zones), default=0) - min((counts[zone] for zone in zones), default=0)
    is_free = all(
        not tenant.is_pinned and not tenant.allowed_zones and set(zones) <= set(tenant.eligible_zones)
        for tenant in members
    )
    is_satisfied = skew <= rule.limit and counts.total() == len(members)
    if not zones or len(zones) < rule.min_domains or counts.keys() - zones or not (is_free or is_satisfied):
        _pin_all(members, f"{SPREAD} that max_skew cannot express")
        return
    for tenant in members:
        tenant.max_skew = rule.limit
        tenant.allowed_zones = tenant.allowed_zones or tuple(zones)
