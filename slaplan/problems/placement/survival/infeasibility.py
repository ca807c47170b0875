"""Proofs without a solver that no plan satisfies `rules.survive`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from slaplan.core.problem import TOLERANCE
from slaplan.problems.placement.primitives import FailureScope, Feature

if TYPE_CHECKING:
    from slaplan.problems.placement.instance import Instance


def check_backup_hosts(instance: Instance) -> Iterator[str]:
    """Yield the first tenant without a possible backup VM, or else a demand that the quotas cannot protect."""
    if Feature.BACKUPS not in instance.features:
        return
    requests = instance.request_arrays
    types = instance.types
    rule = f'rules.survive = "{instance.failure_scope.value}"'
    can_host = instance.after_failure.fits & (types.max_count > 0)
    if instance.failure_scope is FailureScope.ZONE:
        is_host_zone = can_host @ (types.zone[:, None] == np.arange(instance.spread.zone_count))
        for request in np.flatnonzero(requests.needs_backup & (is_host_zone.sum(axis=1) == 1))[:1]:
            zone = instance.source.zones[is_host_zone[request].argmax()]
            yield (
                f"{rule} needs a backup for tenant {instance.tenants[requests.tenant[request]]!r}, but only the zone "
                f"{zone!r} offers a type that hosts it; offer one in another zone, or add zone={zone} to its needs"
            )
            return
    if np.isinf(types.max_count).all():
        return
    quota = np.array([types.max_count[offerings].max() for offerings in types.offerings_by_base_type])
    for constraint in instance.after_failure.surrogate_constraints:
        capacity = np.array([constraint.capacity[offerings].max() for offerings in types.offerings_by_base_type])
        is_host = (capacity > 0) & (quota > 0)
        surviving_capacity = quota[is_host] @ capacity[is_host] - capacity[is_host].max(initial=0)
        load = instance.timeline.compute_load(constraint.weight * requests.needs_backup)
        if load.max() > surviving_capacity * (1 + TOLERANCE) + TOLERANCE * capacity.max():
            yield (
                f"{rule} needs room for {load.max():.6g} {constraint.name} at "
                f"{instance.clock.format_tick(instance.instants[load.argmax()])} without the largest VM, "
                f"but vm_types.quota then leaves {surviving_capacity:.6g}"
            )
            return
