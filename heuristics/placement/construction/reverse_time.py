"""An offline construction that runs the lifetime-aware online policy from the last instant to the first.

In reversed time a tenant that grows is one that shrinks, and the final period in which contracts expire is a stream of
arrivals, which leaves no capacity unused.
"""

from dataclasses import replace

import numpy as np

from slaplan.core.budget import Budget
from slaplan.heuristics.placement.online.lifetime_aware import LifetimeAwarePolicy
from slaplan.heuristics.placement.online.simulation import simulate
from slaplan.problems.placement.bounds import compute_min_launch_costs
from slaplan.problems.placement.feature_sets import LOCAL_FEATURES, PLAN_WIDE_LIMITS, can_replace_initial_fleet
from slaplan.problems.placement.instance import Instance
from slaplan.problems.placement.plan import Plan
from slaplan.problems.placement.segments import Segments
from slaplan.problems.placement.settings import Kind
from slaplan.problems.placement.vm_sequences import VmSequenceAssignment

SUPPORTED_FEATURES = LOCAL_FEATURES
RELAXED_FEATURES = PLAN_WIDE_LIMITS


def is_applicable(instance: Instance) -> bool:
    """Return whether the construction, which uses no VM of the initial fleet, can run on `instance`."""
    return can_replace_initial_fleet(instance) and instance.uses_only(SUPPORTED_FEATURES | RELAXED_FEATURES)


def construct_in_reverse_time(instance: Instance, budget: Budget) -> Plan:
    """Return a plan on new VMs. Raises `HeuristicFailedError` if the policy finds no VM for a request."""
    reversed_plan = simulate(_reverse_instance(instance), LifetimeAwarePolicy(protect=False), budget)
    assignment = VmSequenceAssignment.from_plan(reversed_plan)
    return VmSequenceAssignment(
        Segments.from_requests(instance.request_arrays),
        len(instance.initial_fleet) + assignment.sequence_index[::-1],
        np.append(instance.initial_fleet.type, assignment.type),
    ).to_plan(instance)


def _reverse_instance(instance: Instance) -> Instance:
    """Return the instance with negated times, in which a fixed launch fee replaces boot times and their penalties."""
    forward = instance.request_arrays
    requests = forward.take(slice(None, None, -1))
    continues = np.roll(requests.continues, 1)
    size_rank = np.argsort(np.argsort(-instance.normalized_size[::-1], kind="stable"))
    contract_start = forward.contracts[1][np.cumsum(~forward.continues) - 1]
    requests = replace(
        requests,
        table_index=size_rank,  # At one instant, the largest requests arrive first.
        tenant=forward.tenant.max() - requests.tenant,
        start=-requests.end,
        end=-requests.start,
        stated_end=-contract_start[::-1],
        kind=np.where(continues, np.roll(requests.kind, 1), Kind.RENT),
        continues=continues,
        start_transfer_seconds=np.roll(requests.start_transfer_seconds, 1),
        initial_vm_index=np.full(len(requests), -1),
        announced_growth=np.zeros(len(requests)),
    )
    no_boot = np.zeros(len(instance.types))
    return replace(
        instance,
        request_arrays=requests,
        types=replace(instance.types, launch_fee=compute_min_launch_costs(instance), boot_seconds=no_boot),
        lifetime=replace(instance.lifetime, allows_prelaunch=False),
        initial_fleet=instance.initial_fleet.create_empty(),
    )
