"""Lower bounds on the limits with which a job log meets its targets. They hold although a replay is not monotone."""

from bisect import bisect_right, insort

import numpy as np

from slaplan.core.budget import Budget
from slaplan.problems.reservation.instance import Instance
from slaplan.problems.reservation.job_log import JobLog
from slaplan.problems.reservation.replay import replay_log
from slaplan.problems.reservation.trunk_reservation import find_first_true


def compute_min_limit(instance: Instance, log: JobLog, class_index: int, budget: Budget) -> int:
    """Return a lower bound on one class's limit, from its jobs alone.

    Other classes can only delay a class that is served first come, first served, and so can fewer servers. A class
    without a queue rejects at least as many jobs as a policy that knows the future.
    """
    class_log = log.select_jobs(log.job_class == class_index)
    max_miss_count = instance.max_miss_counts[class_index]

    def is_sufficient(limit: int) -> bool:
        budget.check()
        if limit >= class_log.peak_servers:
            return True
        if not instance.is_queueing[class_index]:
            return count_min_rejections(class_log, limit) <= max_miss_count
        limits = [limit] * log.class_count
        return replay_log(class_log, limits, instance.max_wait_seconds.tolist(), instance.max_miss_counts).is_complete

    return find_first_true(is_sufficient, int(instance.size_limits[class_index]))


def count_min_rejections(log: JobLog, servers: int) -> int:
    """Return a lower bound on the jobs that any admission policy rejects, by greedy interval scheduling.

    Every job counts as having the log's smallest size. When there are too many, the one that ends last is dropped.
    """
    max_running = servers // int(log.size.min())
    ends: list[int] = []
    rejected_count = 0
    for arrival, duration in np.column_stack([log.arrival, log.duration])[log.duration > 0].tolist():
        insort(ends, arrival + duration)
        if len(ends) > max_running:
            del ends[: bisect_right(ends, arrival)]
            if len(ends) > max_running:
                ends.pop()
                rejected_count += 1
    return rejected_count
