"""The replay of a log without queues under thousands of candidate limits at once."""

import numpy as np

from slaplan.core.arrays import Ints
from slaplan.core.budget import Budget
from slaplan.problems.reservation.job_log import JobLog

BLOCK_JOB_COUNT = 1000  # after so many jobs, the candidates that have missed a target are dropped


def find_valid_limits(log: JobLog, candidates: Ints, max_rejections: list[int], budget: Budget) -> tuple[Ints, Ints]:
    """Return the rows of the (candidates, classes) limits that meet the targets, and their rejection counts.

    Without queues, each job's end is the same under all candidates, so that they share one order of events.
    """
    dtype = np.promote_types(np.int16, np.min_scalar_type(-2 * log.peak_servers))
    limits = np.ascontiguousarray(candidates.T, dtype=dtype)  # (classes, candidates)
    rejections = np.zeros(limits.shape, dtype=np.int64)
    busy = np.zeros(len(candidates), dtype=dtype)
    pending_busy = 0  # from jobs that all candidates admit, and not yet added to `busy`
    held: dict[int, np.ndarray] = {}  # (candidates,) servers of each running job that some candidate may reject
    departure_order, ended_counts = (array.tolist() for array in log.departures)
    required_limit = log.required_limit.tolist()
    ended_count = 0
    for start in range(0, len(log), BLOCK_JOB_COUNT):
        budget.check()
        min_limits = limits.min(axis=1).tolist()
        class_limits = list(limits)
        block_rejections = [np.zeros(len(busy), dtype=dtype) for _ in class_limits]
        tested_counts = [0] * log.class_count
        for job, (_, duration, size, job_class) in enumerate(log.rows[start : start + BLOCK_JOB_COUNT], start):
            for ended_job in departure_order[ended_count : ended_counts[job]]:
                if ended_job in held:
                    busy -= held.pop(ended_job)
                else:
                    pending_busy -= log.rows[ended_job][2]
            ended_count = ended_counts[job]
            if required_limit[job] <= min_limits[job_class]:
                if duration:
                    pending_busy += size
                continue
            if pending_busy:
                busy += pending_busy
                pending_busy = 0
            is_admitted = busy < class_limits[job_class] if size == 1 else busy + size <= class_limits[job_class]
            admitted = is_admitted.astype(dtype)
            block_rejections[job_class] -= admitted
            tested_counts[job_class] += 1
            if duration:
                held[job] = admitted if size == 1 else admitted * size
                busy += held[job]
        rejections += np.array(block_rejections) + np.array(tested_counts)[:, None]
        valid = np.flatnonzero(np.less_equal(rejections.T, max_rejections).all(axis=1))
        if len(valid) < len(busy):
            limits = limits.take(valid, axis=1)
            rejections = rejections[:, valid]
            busy = busy[valid]
            held = {job: servers[valid] for job, servers in held.items()}
            if not len(valid):
                break
    return limits.T.astype(np.int64), rejections.T
