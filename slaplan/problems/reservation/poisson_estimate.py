"""The plan that the Poisson model gives for a job log's rates, to compare with the replay."""

from dataclasses import replace

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.problems.reservation.instance import Instance
from slaplan.problems.reservation.priority_queue import MIN_LATE_SHARE


def compute_poisson_limits(instance: Instance) -> Ints:
    """Return the (classes,) limits with the fewest servers for Poisson arrivals with each class's load in the log.

    Every job counts as requests of one server with the mean duration. If some classes queue, all limits are equal,
    and meet the wait targets in the priority queue and the rejection targets in Erlang's loss system.
    """
    mean_time = float(instance.arrival_rate @ instance.service_time / instance.arrival_rate.sum())
    service_time = np.full(len(instance.load), mean_time)
    model = Instance(
        arrival_rate=instance.load / mean_time,
        service_time=service_time,
        max_rejection=instance.max_rejection,
        rejection_cost=instance.rejection_cost,
        server_price=instance.server_price,
        servers=None,
        buffer=0,
        exclusive=False,
        seconds_per_unit=instance.seconds_per_unit,
    )
    search = model.build_limit_search()
    if instance.waits is None:
        return np.array(search.maximize_untargeted_limits(search.find_min_server_limits()))
    quantile = np.minimum(instance.waits.quantile, 1 - MIN_LATE_SHARE)
    queue = replace(model, waits=replace(instance.waits, quantile=quantile))
    servers = max(queue.min_servers, search.compute_unreserved_servers())
    return np.full(len(service_time), servers)
