"""The replay of a job log under one limit for each class.

At each instant, the jobs that end release their servers first. Queued jobs then start, class by class in table order
and first come, first served within a class. The jobs that arrive at that instant come last, in the order of the log.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import chain

from slaplan.problems.reservation.job_log import JobLog

WAIT_TOLERANCE_SECONDS = 1e-6
END_OF_LOG = -1  # the class of a last arrival, which lets all other jobs finish
NEVER = 1 << 200


@dataclass(frozen=True)
class Replay:
    """What happened to each class's jobs. Each list is (classes,)."""

    miss_counts: list[int]  # jobs that were rejected, waited too long, or never started
    max_equivalent_limits: list[int]  # all limits from the replayed ones up to these give the same replay
    is_complete: bool  # false if it stopped at a class's `max_miss_counts`
    unstarted_counts: list[int]  # queued jobs that never start
    wait_ticks: list[list[int]]  # of the jobs that queued
    rejected_work: list[int]  # size × duration in ticks


def replay_log(
    log: JobLog, limits: Sequence[int], max_wait_seconds: Sequence[float], max_miss_counts: Sequence[int] | None = None
) -> Replay:
    """Replay `log`. A class with NaN in `max_wait_seconds` does not queue, so its jobs start at once or are rejected.

    With `max_miss_counts`, the replay stops when a class exceeds its count.
    """
    scale = log.time_scale
    classes = range(log.class_count)
    queues: list[deque[tuple[int, int, int, int]]] = [deque() for _ in classes]
    is_queueing = [not math.isnan(seconds) for seconds in max_wait_seconds]
    queueing_classes = [index for index in classes if is_queueing[index]]
    max_waits = [(seconds + WAIT_TOLERANCE_SECONDS) / log.seconds_per_tick * scale for seconds in max_wait_seconds]
    max_misses = [len(log)] * log.class_count if max_miss_counts is None else max_miss_counts
    miss_counts = [0] * log.class_count
    min_blocked = [NEVER] * log.class_count  # the lowest limit that would have changed a decision
    waits: list[list[int]] = [[] for _ in classes]
    rejected_work = [0] * log.class_count
    ends = [2 * NEVER]  # a heap of each running job's end plus its size
    busy = 0
    queued_count = 0

    def build_replay(is_complete: bool) -> Replay:
        unstarted_counts = [len(queue) if is_complete else 0 for queue in queues]
        return Replay(
            [misses + unstarted for misses, unstarted in zip(miss_counts, unstarted_counts, strict=True)],
            [blocked - 1 for blocked in min_blocked],
            is_complete,
            unstarted_counts,
            waits,
            [work // scale for work in rejected_work],
        )

    for job in chain(log.rows, [(NEVER, 0, 0, END_OF_LOG)]):
        arrival, duration, size, job_class = job
        while ends[0] < arrival + scale:
            end = heappop(ends)
            released = end % scale
            busy -= released
            if not queued_count or ends[0] < end - released + scale:
                continue
            now = end - released
            for index in queueing_classes:
                queue = queues[index]
                while queue:
                    queued_arrival, queued_duration, queued_size, _ = queue[0]
                    required = busy + queued_size
                    if required > limits[index]:
                        if required < min_blocked[index]:
                            min_blocked[index] = required
                        break
                    queue.popleft()
                    queued_count -= 1
                    if queued_duration:
                        busy = required
                        heappush(ends, now + queued_duration + queued_size)
                    waits[index].append((now - queued_arrival) // scale)
                    if now - queued_arrival > max_waits[index]:
                        miss_counts[index] += 1
                        if miss_counts[index] > max_misses[index]:
                            return build_replay(is_complete=False)
        if job_class == END_OF_LOG:
            break
        required = busy + size
        if not queues[job_class]:
            if required <= limits[job_class]:
                if duration:
                    busy = required
                    heappush(ends, arrival + duration + size)
                continue
            if required < min_blocked[job_class]:
                min_blocked[job_class] = required
        if is_queueing[job_class]:
            queues[job_class].append(job)
            queued_count += 1
            continue
        miss_counts[job_class] += 1
        rejected_work[job_class] += size * duration
        if miss_counts[job_class] > max_misses[job_class]:
            return build_replay(is_complete=False)
    return build_replay(is_complete=True)
