"""The assumptions of a placement scenario, as a report lists them."""

import numpy as np

from slaplan.core.formatting import format_count
from slaplan.problems.placement import Placement
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.readers.scenario import SNAPSHOT_HOURS
from slaplan.problems.placement.settings import Kind
from slaplan.reports.placement.summary import format_horizon

MOVE_RULE_TEXTS = {
    "none": "tenants never move",
    "own": "a tenant may move only when it makes a request",
    "any": "any tenant may move whenever a request starts or ends",
}
FAILURE_RULE_TEXTS = {
    "none": [],
    "vm": ["one VM at a time", "whose tenants restart on their backup VMs and may use the headroom"],
    "zone": ["one zone at a time", "whose tenants restart on their backup VMs and may use the headroom"],
}
KIND_LABELS = {Kind.RENT: "new tenant", Kind.RESIZE: "resize", Kind.UPGRADE: "upgrade", Kind.MOVE: "unrequested move"}


def list_assumptions(problem: Placement) -> dict[str, str]:
    """Return the text of each assumption that applies, by its heading."""
    instance = problem.instance
    currency_prefix = f"{instance.source.currency}, " if instance.source.currency else ""
    phrases = {
        "tenants": [
            format_count(len(problem.tenants), "tenant"),
            format_count(len(instance.request_arrays), "request"),
        ],
        "period": [format_horizon(instance) or f"one month of {SNAPSHOT_HOURS:g} hours"],
        "resources": _describe_resources(instance),
        "VM types": _describe_types(problem),
        "money": [f"in {currency_prefix}the currency of the types' prices, which are per hour"],
        "boot time": _describe_boot_times(instance),
        "today's fleet": _describe_initial_fleet(instance),
        "moves": _describe_move_rules(instance),
        "restrictions": _describe_tenant_restrictions(instance),
        "failures": FAILURE_RULE_TEXTS[instance.source.rules.survive],
        "response limits": _describe_response_limits(instance) or ["none"],
        "violations": _describe_violation_rules(instance),
        "VMs": _describe_lifetime_rules(instance),
    }
    return {heading: ", ".join(parts) for heading, parts in phrases.items() if parts}


def _describe_resources(instance: Instance) -> list[str]:
    phrases = list(instance.resources)
    headroom = instance.source.headroom
    if headroom.any():
        shares = [f"{100 * share:.3g}% of {name}" for share, name in zip(headroom, phrases, strict=True) if share]
        is_uniform = (headroom == headroom[0]).all()
        phrases.append(f"with {f'{100 * headroom[0]:.3g}% of each' if is_uniform else ' and '.join(shares)} kept free")
    return phrases


def _describe_types(problem: Placement) -> list[str]:
    phrases = [format_count(len(problem.instance.types.offerings_by_base_type), "type")]
    if catalogue := problem.offer:
        phrases.append(f"at the catalogue's {catalogue.keys.prices} prices for {catalogue.where}")
        if catalogue.keys.prices == "spot":
            phrases.append("ignoring interruptions")
    return phrases


def _describe_boot_times(instance: Instance) -> list[str]:
    seconds = instance.types.boot_seconds
    if not seconds.any():
        return []
    return [" to ".join(f"{value:g}" for value in np.unique([seconds.min(), seconds.max()])) + " s"]


def _describe_initial_fleet(instance: Instance) -> list[str]:
    if not len(instance.initial_fleet):
        return []
    return [f"{format_count(len(instance.initial_fleet), 'VM')}, each priced until its last contract ends"]


def _describe_move_rules(instance: Instance) -> list[str]:
    rules = instance.source.rules
    has_initial_fleet = len(instance.initial_fleet) > 0
    if instance.is_snapshot and not has_initial_fleet:
        return []
    if instance.is_snapshot and rules.moves != "none":
        phrases = ["tenants may move at the start"]
    else:
        phrases = [MOVE_RULE_TEXTS[rules.moves]]
        if rules.moves == "own" and has_initial_fleet:
            phrases.append("or off today's VM at the start")
    if rules.move_fee:
        phrases.append(f"for a fee of {rules.move_fee:g}")
    if rules.max_moves is not None:
        phrases.append(f"at most {rules.max_moves:,} in all")
    return phrases


def _describe_tenant_restrictions(instance: Instance) -> list[str]:
    requests = instance.request_arrays
    phrases = []
    if pinned_count := len(np.unique(requests.tenant[~requests.may_move])):
        phrases.append(f"{format_count(pinned_count, 'tenant')} pinned")
    if grouped_count := len(np.unique(requests.tenant[(requests.groups >= 0).any(axis=1)])):
        phrases.append(f"{grouped_count:,} kept apart")
    return phrases


def _describe_response_limits(instance: Instance) -> list[str]:
    sla = instance.source.sla
    phrases = []
    for kind in Kind:
        if np.isfinite(sla.limits[kind]):
            rate = f" (then {sla.rates[kind]:g} a second)" if sla.rates[kind] else ""
            phrases.append(f"{KIND_LABELS[kind]} {sla.limits[kind]:g} s{rate}")
    return phrases


def _describe_violation_rules(instance: Instance) -> list[str]:
    sla = instance.source.sla
    phrases = []
    if sla.fixed_penalty and np.isfinite(sla.limits).any():
        phrases.append(f"a fixed penalty of {sla.fixed_penalty:g} each")
    if (max_violations := instance.source.rules.max_violations) is not None:
        phrases.append(f"at most {max_violations:,}")
    return phrases


def _describe_lifetime_rules(instance: Instance) -> list[str]:
    phrases = []
    if instance.source.rules.prelaunch:
        phrases.append("may be launched early")
    if not instance.source.rules.idle:
        phrases.append("are never empty")
    return phrases
