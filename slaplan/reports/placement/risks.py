"""The risks of a snapshot's plan, and the assumptions that make its saving look larger."""

import numpy as np

from slaplan.core.formatting import format_count
from slaplan.problems.placement import Placement
from slaplan.problems.placement.cost_attribution import list_priced_dimensions
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.primitives import FailureScope
from slaplan.reports.placement.summary import describe_empty_requests, describe_migration
from slaplan.reports.placement.survival import describe_failures


def list_risks(problem: Placement, plan: Plan) -> dict[str, str]:
    """Return the text of each risk that applies, by its heading."""
    instance = problem.instance
    dimension = list_priced_dimensions(instance)[0]
    requests = instance.request_arrays
    load = np.bincount(plan.vm, requests.size[requests.tenant_offsets[plan.tenant], dimension], len(plan.vm_type))
    share = load / (load.sum() or 1)
    demand = f"of the requested {instance.resources[dimension]}"
    risks = {"one VM": f"Up to {100 * share.max():.3g}% {demand} is on a single VM."}
    is_spot = instance.types.is_spot[plan.vm_type] | _has_only_spot_prices(problem)
    if is_spot.any():
        risks["spot"] = (
            f"{share[is_spot].sum():.1%} {demand} is on {format_count(is_spot.sum(), 'spot VM')}. "
            "The provider may reclaim all spot VMs at once."
        )
    zone_share = np.bincount(instance.types.zone[plan.vm_type], share)
    if instance.source.zones:
        risks["zones"] = f"The zone {instance.source.zones[zone_share.argmax()]} holds {zone_share.max():.1%} {demand}."
    else:
        risks["zones"] = "The scenario names no zones, so the plan treats the fleet as one zone, which can fail."
    failures = describe_failures(plan)
    if instance.failure_scope is FailureScope.NONE:
        failures.insert(0, "No capacity is reserved for a failure.")
    risks["failures"] = " ".join(failures)
    risks["pods without requests"] = " ".join(describe_empty_requests(instance))
    if len(instance.initial_fleet):
        risks["migration"] = " ".join(describe_migration(problem.find_migration(plan), instance))
    return {heading: text for heading, text in risks.items() if text}


def list_optimistic_assumptions(problem: Placement, plan: Plan) -> list[str]:
    """Return a sentence for each assumption that may understate the plan's cost or overstate today's."""
    instance = problem.instance
    source = instance.source
    has_initial_fleet = len(instance.initial_fleet) > 0
    has_new_types = has_initial_fleet and not np.isin(plan.vm_type, instance.initial_fleet.type).all()
    architectures = {source.offering_labels[offering].get("arch") for offering in np.unique(plan.vm_type)}
    has_spot = instance.types.is_spot[plan.vm_type].any() or _has_only_spot_prices(problem)
    has_speeds = problem.offer is not None and bool(problem.offer.keys.speed)
    sentences = {
        "The requests are taken as the true demand, and neither they nor the prices change during the year.": True,
        "Only VMs are priced. Disks, traffic between zones, licences and the control plane are not.": True,
        "Today's fleet runs all month at the scenario's prices. Discounts lower the saving, and a commitment "
        "is still paid after its VM stops.": has_initial_fleet and instance.commitments is None,
        "Each commitment is priced for this period alone, although it binds for a year or more.": (
            instance.commitments is not None
        ),
        "Moves have no fee, so neither the work nor the restarts are priced.": (
            has_initial_fleet and not source.rules.move_fee
        ),
        "The VMs that run side by side during the migration are not priced.": has_new_types,
        "A unit of CPU is equally fast on every type; catalogue.speed sets a factor for each family.": (
            len(instance.types.offerings_by_base_type) > 1 and not has_speeds
        ),
        "The plan uses Arm VMs, and assumes that their tenants have Arm builds.": "arm" in architectures,
        "Spot prices stay as they are, and interruptions cost nothing.": has_spot,
        "No capacity is lost to the operating system or to agents, because there is no overhead.": (
            not source.types.overhead.any()
        ),
        "VMs may be completely full, because rules.headroom is 0.": not source.headroom.any(),
        "No spare capacity for a failure is paid for, because rules.survive is not set.": (
            instance.failure_scope is FailureScope.NONE
        ),
        "Every tenant runs on the VM that the plan gives it. A cluster's scheduler may pack less tightly.": (
            source.rules.scheduler != "kubernetes"
        ),
        "The provider has enough VMs of each type that has no quota.": np.isinf(source.types.quota[plan.vm_type]).any(),
        "Tenants that request nothing take no capacity.": bool(describe_empty_requests(instance)),
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _has_only_spot_prices(problem: Placement) -> bool:
    return problem.offer is not None and problem.offer.keys.prices == "spot"
