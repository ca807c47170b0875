"""Reader of job logs in the Standard Workload Format of the Parallel Workloads Archive."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import Format
from slaplan.io.tables import Column, FaultCollector, Table, read_table
from slaplan.io.tables.cells import read_text

FIELD_COUNT = 18
FIELDS = {  # the zero-based index of each field in a line
    "job": 0,
    "submit_time": 1,
    "run_time": 3,
    "processors": 4,
    "used_memory": 6,
    "requested_processors": 7,
    "requested_memory": 9,
    "status": 10,
    "user": 11,
    "group": 12,
    "queue": 14,
    "partition": 15,
}
ORIGIN_FIELDS = ("user", "group", "queue", "partition")
PARTIAL_STATUSES = (2, 3, 4)  # the line is one part of a job that was preempted or checkpointed
CANCELLED_STATUS = 5
UNKNOWN = -1


def is_swf_path(source: object) -> bool:
    """Return whether `source` is a path with the suffix `.swf`, possibly followed by a compression suffix."""
    return isinstance(source, str | Path) and ".swf" in [suffix.lower() for suffix in Path(source).suffixes[-2:]]


def read_jobs(path: Path, encoding: str, origin_field: str) -> pd.DataFrame:
    """Return a row for each job, indexed by line number, with `FIELDS` but only `origin_field` of `ORIGIN_FIELDS`.

    `processors` falls back to the requested ones. `is_usable` marks the jobs with a submit time, a run time and
    processors.
    """
    jobs = _merge_partial_executions(_read_job_lines(path, encoding, origin_field), str(path))
    processors = jobs["processors"].where(jobs["processors"] > 0, jobs["requested_processors"])
    never_ran = (jobs["status"] == CANCELLED_STATUS) & (jobs["run_time"] == 0)
    is_usable = (jobs["submit_time"] != UNKNOWN) & (jobs["run_time"] != UNKNOWN) & ~never_ran & (processors > 0)
    if not is_usable.any():
        message = "no job has a submit time, a run time and processors."
        raise InputError(Fault(message, str(path), remedy="Give a log of jobs that ran."))
    return jobs.assign(processors=processors, is_usable=is_usable)


def _read_job_lines(path: Path, encoding: str, origin_field: str) -> pd.DataFrame:
    """Return the fields that are used, with a row for each job line, indexed by line number."""
    lines = _read_lines(path, encoding)
    lines = lines[(lines != "") & ~lines.str.startswith(";")]
    if lines.empty:
        raise InputError(Fault("the log holds only comments.", str(path), remedy="Add a line for each job."))
    fields = pc.utf8_split_whitespace(pa.array(lines))
    field_counts = pc.list_value_length(fields).to_numpy()
    faults = FaultCollector()
    faults.add_rows(
        Table(str(path), lines.to_frame()),
        # Some converters append fields. Twice the count among standard lines is two jobs without a line break.
        (field_counts < FIELD_COUNT) | ((field_counts == 2 * FIELD_COUNT) & (field_counts.min() == FIELD_COUNT)),
        lambda row: f"{field_counts[row]} fields.",
        remedy=f"A job has {FIELD_COUNT}, separated by spaces, with -1 for what is unknown.",
    )
    faults.raise_if_any()
    names = [name for name in FIELDS if name not in ORIGIN_FIELDS or name == origin_field]
    cells = pd.DataFrame({name: pc.list_element(fields, FIELDS[name]).to_pandas() for name in names})
    numeric_fields = [name for name in names if name != "job"]
    columns = [Column("job", "text"), *(Column(name, signed=True) for name in numeric_fields)]
    jobs = read_table(cells.set_axis(lines.index), columns, str(path), format=Format(decimal="."))
    for name in numeric_fields:
        _check_field(jobs, name, faults)
    faults.raise_if_any()
    return jobs.frame


def _read_lines(path: Path, encoding: str) -> pd.Series:
    """Return the stripped lines, indexed by line number."""
    # Job lines are ASCII, and comments may be in any superset of it. Latin-1 decodes every byte.
    is_ascii_superset = ";".encode(encoding) == b";"
    text = read_text(path, "latin-1" if is_ascii_superset else encoding)
    # Unlike str.splitlines, universal newlines do not end a line at a control character within a comment.
    lines = pd.Series(io.StringIO(text, newline=None).read().split("\n"), dtype="str").str.strip()
    lines.index += 1
    return lines


def _merge_partial_executions(jobs: pd.DataFrame, source: str) -> pd.DataFrame:
    """Return one row for each job: its summary line, or else its partial executions with their run times summed."""
    is_partial = jobs["status"].isin(PARTIAL_STATUSES)
    summaries = jobs[~is_partial]
    faults = FaultCollector()
    remedy = "Give each job its own number, and each partial execution the status 2, 3 or 4."
    faults.add_rows(
        Table(source, summaries),
        summaries["job"].duplicated().to_numpy(),
        lambda index: f"job is {summaries['job'].iloc[index]!r}, as in an earlier line.",
        column="job",
        remedy=remedy,
    )
    faults.raise_if_any()
    parts = jobs[is_partial]
    if not parts.empty:  # Series.isin is many times slower than get_indexer on Arrow strings
        parts = parts[pd.Index(summaries["job"]).get_indexer(pd.Index(parts["job"])) < 0]
    if parts.empty:
        return summaries
    by_job = parts.drop(columns="job").replace(UNKNOWN, np.nan).groupby(parts["job"])
    merged = by_job.transform("first")  # only the first part has a submit time
    merged["run_time"] = by_job["run_time"].transform("sum", min_count=1)
    for name in ("processors", "requested_processors", "used_memory", "requested_memory"):
        merged[name] = by_job[name].transform("max")
    merged = merged.fillna(UNKNOWN).assign(job=parts["job"])
    return pd.concat([summaries, merged[~parts["job"].duplicated()]]).sort_index()


def _check_field(jobs: Table, name: str, faults: FaultCollector) -> None:
    values = jobs.get_values(name)
    faults.add_rows(
        jobs,
        (values < 0) & (values != UNKNOWN),
        lambda row: f"{name} is {values[row]:g}, which is negative.",
        column=name,
        remedy="Write -1 for an unknown value.",
    )
    if name.endswith("processors"):
        faults.add_rows(
            jobs, values % 1 > 0, lambda row: f"{name} is {values[row]:g}.", column=name, remedy="Write a whole number."
        )
