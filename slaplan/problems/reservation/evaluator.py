"""Validation and pricing of a reservation plan's limits in the loss system with Poisson arrivals."""

from collections.abc import Sequence

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.problem import Evaluation
from slaplan.core.types import JsonObject
from slaplan.problems.reservation.chain import compute_mean_queue_length
from slaplan.problems.reservation.conflicts import format_share
from slaplan.problems.reservation.instance import Instance

VIOLATION_DIGITS = 10  # enough to show a violation just above the tolerance


def check_fixed_servers(instance: Instance, servers: int) -> list[str]:
    """Return a violation if the scenario fixes another number of servers."""
    if instance.servers in (None, servers):
        return []
    return [f"the largest limit is {servers:,}, and the scenario fixes {instance.servers:,} servers"]


def evaluate_limits(instance: Instance, names: Sequence[str], limits: Ints, partitioned_servers: int) -> Evaluation:
    """Validate and price the (classes,) `limits`. `partitioned_servers` is reported as a metric."""
    rejection = instance.compute_rejection(limits[None])[0]
    servers = int(limits.max())
    faults = check_fixed_servers(instance, servers)
    faults += [
        f"class {names[i]!r} is rejected {format_share(rejection[i], VIOLATION_DIGITS)} of the time, "
        f"above its target of {format_share(instance.max_rejection[i], VIOLATION_DIGITS)}"
        for i in np.flatnonzero(~(rejection <= instance.tolerated_rejection)).tolist()
    ]
    metrics: JsonObject = {
        "servers": servers,
        "limits": dict(zip(names, limits.tolist(), strict=True)),
        "rejection": dict(zip(names, rejection.tolist(), strict=True)),
        "utilisation": min(1.0, float(instance.load @ (1 - rejection)) / servers) if servers else 0.0,
        "servers_if_partitioned": partitioned_servers,
    }
    if instance.buffer and (admission_rate := float(instance.arrival_rate @ (1 - rejection))):
        queue_length = compute_mean_queue_length(instance.load.tolist(), (limits + instance.buffer).tolist(), servers)
        metrics["mean_wait"] = queue_length / admission_rate  # Little's law
    breakdown = {"capacity": instance.server_price * servers, "rejections": float(instance.total_loss_cost @ rejection)}
    return Evaluation(sum(breakdown.values()), breakdown, metrics, tuple(faults))
