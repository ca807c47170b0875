"""Converts the jobs of a log in the Standard Workload Format to leases."""

from pathlib import Path

import numpy as np
import pandas as pd

from slaplan.core.clock import SECONDS_PER_UNIT
from slaplan.io.swf import UNKNOWN, read_jobs
from slaplan.io.tables import Table
from slaplan.problems.leases.settings import Settings

KILOBYTES = {"KB": 1, "MB": 1024, "GB": 1024**2}


def read_log(path: Path, settings: Settings, site_names: pd.Index) -> Table:
    """Return the leases table, indexed by the log's line numbers, with notes on what was assumed.

    `cpu` and `memory` are NaN where neither the log nor `[swf]` gives them.
    """
    defaults = settings.swf
    jobs = read_jobs(path, settings.format.encoding, defaults.site_by)
    is_usable = jobs["is_usable"]
    jobs = jobs[is_usable]
    machines = jobs["processors"]

    seconds = jobs["run_time"].where(jobs["run_time"] > 0, 1.0)
    kilobytes = jobs["requested_memory"].where(jobs["requested_memory"] > 0, jobs["used_memory"])
    default_memory = defaults.memory or np.nan
    origin = jobs[defaults.site_by].to_numpy()
    wait = np.maximum(defaults.min_wait_seconds, np.ceil(defaults.wait_factor * seconds))
    payment = defaults.price_per_hour * machines * seconds / SECONDS_PER_UNIT["hours"]
    unit = SECONDS_PER_UNIT[settings.time_unit]
    leases = {
        "lease": jobs["job"],
        "site": site_names[np.where(origin == UNKNOWN, 0, (origin - 1) % len(site_names)).astype(int)],
        "arrival": jobs["submit_time"] / unit,
        "duration": seconds / unit,
        "machines": machines,
        "cpu": defaults.cpu or np.nan,
        "memory": (kilobytes / KILOBYTES[defaults.memory_unit]).where(kilobytes > 0, default_memory),
        "max_wait": wait / unit,
        "deadline": (jobs["submit_time"] + wait + np.ceil(defaults.deadline_factor * seconds)) / unit,
        "payment": payment,
        "flexibility": defaults.flexibility,
        "penalty_wait": defaults.wait_penalty_share * payment,
    }
    assumptions = {
        "lack a submit time, a run time or processors, and are skipped": ~is_usable,
        "ran for 0 seconds, and are given 1": jobs["run_time"] == 0,
        f"state no memory, and are given {defaults.memory or 'the least memory per slot of any node'}": kilobytes <= 0,
        f"state no {defaults.site_by}, and are submitted to {site_names[0]}": (origin == UNKNOWN)
        & (len(site_names) > 1),
    }
    notes = [
        f"{path}: {rows.sum():,} of {len(is_usable):,} jobs {description}."
        for description, rows in assumptions.items()
        if rows.any()
    ]
    return Table(str(path), pd.DataFrame(leases, index=jobs.index), tuple(notes))
