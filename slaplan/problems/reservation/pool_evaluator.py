"""Validation and pricing of limits by a replay of the log, or in the priority queue if there is no log."""

import math
from collections.abc import Sequence

import numpy as np

from slaplan.core.arrays import Floats, Ints
from slaplan.core.formatting import format_count
from slaplan.core.problem import TOLERANCE, Evaluation
from slaplan.core.types import JsonObject
from slaplan.problems.reservation.conflicts import format_share
from slaplan.problems.reservation.evaluator import VIOLATION_DIGITS, check_fixed_servers
from slaplan.problems.reservation.instance import Instance
from slaplan.problems.reservation.job_log import JobLog
from slaplan.problems.reservation.priority_queue import compute_mean_waits


def evaluate_replay(
    instance: Instance, log: JobLog, names: Sequence[str], limits: Ints, poisson_servers: int
) -> Evaluation:
    """Validate and price the (classes,) `limits` on `log`. `poisson_servers` is reported as a metric."""
    replay = instance.replay_log(limits.tolist())
    job_counts = log.job_counts.clip(1)
    miss_share = np.array(replay.miss_counts) / job_counts
    faults = [
        f"class {name!r} has a job of more servers than its limit of {limit:,}, so {format_count(count, 'job')} "
        "of its queue would never start"
        for name, limit, count in zip(names, limits.tolist(), replay.unstarted_counts, strict=True)
        if count
    ]
    offered_work = float(log.size @ log.duration.astype(float))
    served_load = (offered_work - sum(replay.rejected_work)) * log.seconds_per_tick / log.period_seconds
    metrics: JsonObject = {"jobs": len(log), "servers_if_poisson": poisson_servers}
    if instance.waits is not None and not faults:
        quantiles = {}
        means = {}
        for i in np.flatnonzero(instance.has_wait_target).tolist():
            seconds = np.zeros(job_counts[i])
            seconds[: len(replay.wait_ticks[i])] = np.array(replay.wait_ticks[i], dtype=float) * log.seconds_per_tick
            rank = max(job_counts[i] - instance.max_miss_counts[i] - 1, 0)
            quantiles[names[i]] = float(np.partition(seconds, rank)[rank])
            means[names[i]] = float(seconds.mean())
        metrics |= {"wait_seconds": quantiles, "mean_wait_seconds": means}
    return _build_evaluation(instance, names, limits, miss_share, served_load, metrics, faults)


def evaluate_queue(instance: Instance, names: Sequence[str], limits: Ints) -> Evaluation:
    """Validate and price the (classes,) `limits` in the M/M/c queue, where each must be the number of servers."""
    servers = int(limits.max())
    load = float(instance.load.sum())
    if limits.min() < servers:
        fault = (
            f"class {names[int(limits.argmin())]!r} has the limit {limits.min():,}, but wait targets without a log "
            f"need every limit to be the number of servers, {servers:,}"
        )
        return Evaluation(None, faults=(fault,))
    faults = []
    metrics: JsonObject = {}
    if load >= servers:
        faults.append(f"the load of {load:,.6g} erlangs is not below the servers, so the queue grows without bound")
    else:
        seconds = compute_mean_waits(instance.load, servers) * instance.service_time * instance.seconds_per_unit
        metrics["mean_wait_seconds"] = dict(zip(names, seconds.tolist(), strict=True))
    miss_share = instance.compute_miss_share(limits[None])[0]
    return _build_evaluation(instance, names, limits, miss_share, load, metrics, faults)


def _build_evaluation(
    instance: Instance,
    names: Sequence[str],
    limits: Ints,
    miss_share: Floats,
    served_load: float,
    model_metrics: JsonObject,
    model_faults: list[str],
) -> Evaluation:
    servers = int(limits.max())
    rejection = np.where(instance.is_queueing, 0.0, miss_share)
    is_missed = miss_share > instance.max_miss_share * (1 + TOLERANCE)
    faults = check_fixed_servers(instance, servers) + model_faults
    faults += [_describe_miss(instance, i, names[i], miss_share[i]) for i in np.flatnonzero(is_missed).tolist()]
    metrics: JsonObject = {
        "servers": servers,
        "limits": dict(zip(names, limits.tolist(), strict=True)),
        "rejection": dict(zip(names, rejection.tolist(), strict=True)),
        "utilisation": min(1.0, served_load / servers) if servers else 0.0,
    }
    if instance.waits is not None:
        metrics["late"] = {names[i]: float(miss_share[i]) for i in np.flatnonzero(instance.has_wait_target).tolist()}
    breakdown = {"capacity": instance.server_price * servers, "rejections": float(instance.total_loss_cost @ rejection)}
    return Evaluation(sum(breakdown.values()), breakdown, metrics | model_metrics, tuple(faults))


def _describe_miss(instance: Instance, index: int, name: str, miss_share: float) -> str:
    share = format_share(miss_share, VIOLATION_DIGITS)
    target = format_share(instance.max_miss_share[index], VIOLATION_DIGITS)
    seconds = instance.max_wait_seconds[index]
    outcome = "are rejected" if math.isnan(seconds) else f"wait more than {seconds:,.10g} s"
    return f"{share} of the jobs of class {name!r} {outcome}, above its target of {target}"
