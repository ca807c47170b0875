"""Reader of a reservation scenario's job log, from a table or a file in the Standard Workload Format."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.core.clock import SECONDS_PER_UNIT, Clock
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.formatting import format_count
from slaplan.io import swf
from slaplan.io.tables import Column, FaultCollector, Table, TableSource, apply_edits, read_tables
from slaplan.problems.reservation.instance import MAX_SERVERS
from slaplan.problems.reservation.job_log import MAX_JOBS, JobLog
from slaplan.problems.reservation.settings import Settings

LOG_COLUMNS = (
    Column("class", "text"),
    Column("arrival", "time", synonyms=("(arrival|submit|submission)_?time|submitted|submit|time(stamp)?",)),
    Column("duration", synonyms=("run_?time|service_?time|elapsed",)),
    Column(
        "size",
        "whole",
        optional=True,
        synonyms=("(num_?|n|alloc_?|req_?)?(servers|cores|v?cpus?|gpus?|slots|vms|nodes|proc(essor)?s|machines)",),
    ),
)
# A tick is a microsecond unless the times are so small or so large that another one resolves them better.
TICK_SECONDS = 1e-6
MIN_TICKS_PER_UNIT = 1e6
MAX_TICKS = 1e15


def read_log_table(source: TableSource, settings: Settings, class_names: pd.Index) -> Table:
    """Return the edited log with the columns `LOG_COLUMNS`, and the classes spelled as in `class_names`."""
    if isinstance(source, str | Path) and swf.is_swf_path(source):
        table = apply_edits(_read_swf(Path(source), settings, class_names), "log", LOG_COLUMNS, settings)
    else:
        table = read_tables({"log": (source, LOG_COLUMNS)}, settings.without_table("classes"), None, {"log": MAX_JOBS})[
            "log"
        ]
    if not 1 <= len(table) <= MAX_JOBS:
        message = f"there are {len(table):,} jobs; 1 to {MAX_JOBS:,} are supported."
        raise InputError(Fault(message, table.source_name, remedy="Give a log of another period."))
    job_class = _find_classes(table.frame["class"], class_names)
    size = table.get_values("size", 1)
    faults = FaultCollector()
    faults.add_rows(
        table,
        (job_class < 0) & ~table.frame["class"].duplicated().to_numpy(),
        lambda row: (
            f"there is no class {(name := table.frame['class'].iloc[row])!r}. {suggest_name(name, class_names)}"
        ),
        column="class",
        remedy="Add it to the table of classes, or remove its jobs.",
    )
    faults.add_rows(
        table,
        (size < 1) | (size > MAX_SERVERS),
        lambda row: f"size is {size[row]:g}.",
        column="size",
        remedy=f"A job takes 1 to {MAX_SERVERS:,} servers.",
    )
    faults.raise_if_any()
    notes = [f"{table.source_name} has no job of class {name!r}." for name in class_names.delete(np.unique(job_class))]
    return replace(table, frame=table.frame.assign(**{"class": class_names[job_class]}), notes=(*table.notes, *notes))


def build_job_log(table: Table, settings: Settings, class_names: pd.Index) -> JobLog:
    """Convert the table from `read_log_table` to ticks, in order of arrival."""
    seconds_per_unit = SECONDS_PER_UNIT[settings.time_unit]
    clock = Clock.from_times(table.frame["arrival"], settings.time_unit, settings.time_zone)
    times = clock.to_ticks(table.frame["arrival"], table.source_name)
    arrival_seconds = (times - times.min()) * clock.seconds_per_tick
    duration_seconds = table.get_values("duration") * seconds_per_unit
    seconds_per_tick = _select_tick(arrival_seconds + duration_seconds, seconds_per_unit)
    order = np.argsort(times, kind="stable")
    arrival, duration = (
        np.rint(seconds[order] / seconds_per_tick).astype(np.int64) for seconds in (arrival_seconds, duration_seconds)
    )
    if not duration.any():
        message = "every job has the duration 0."
        remedy = f"Give the durations in the scenario's time_unit, which is {settings.time_unit}."
        raise InputError(Fault(message, table.source_name, column="duration", remedy=remedy))
    size = table.get_values("size", 1).astype(np.int64)[order]
    job_class = class_names.get_indexer(pd.Index(table.frame["class"]))[order]
    return JobLog(arrival, duration, size, job_class, len(class_names), seconds_per_tick)


def _select_tick(end_seconds: Floats, seconds_per_unit: float) -> float:
    """Return a power of ten in seconds."""
    preferred = min(TICK_SECONDS, seconds_per_unit / MIN_TICKS_PER_UNIT)
    return max(preferred, 10 ** np.ceil(np.log10(max(end_seconds.max(), preferred) / MAX_TICKS)).item())


def _find_classes(cells: pd.Series, class_names: pd.Index) -> Ints:
    """Return each cell's index in `class_names`, or -1. Letter case counts only between classes that differ by it."""
    codes, spellings = pd.factorize(cells)
    folded = class_names.str.casefold()
    unambiguous = {name: index for index, name in enumerate(folded) if (folded == name).sum() == 1}
    exact = {name: index for index, name in enumerate(class_names)}
    return np.array([exact.get(name, unambiguous.get(name.casefold(), -1)) for name in spellings], dtype=int)[codes]


def _read_swf(path: Path, settings: Settings, class_names: pd.Index) -> Table:
    """Return the usable jobs of the classes in `class_names`, which are values of the field `class_by`."""
    if settings.columns.get("log"):
        message = "this is an SWF file, whose fields have no names."
        raise InputError(Fault(message, str(path), key="columns.log", remedy="Remove [columns.log]."))
    if settings.class_by is None and len(class_names) > 1:
        remedy = f"Set class_by to one of {', '.join(swf.ORIGIN_FIELDS)}, and name each class by its number there."
        raise InputError(Fault("its jobs have no class.", str(path), key="class_by", remedy=remedy))
    jobs = swf.read_jobs(path, settings.format.encoding, settings.class_by or "user")
    job_class = pd.Series(class_names[0], jobs.index)
    if settings.class_by is not None:
        job_class = jobs[settings.class_by].astype(int).astype("str")
    counts = job_class[jobs["is_usable"]].value_counts()
    if absent_names := class_names.difference(counts.index).tolist():
        message = f"no job has the {settings.class_by} {' or '.join(map(repr, absent_names))}."
        remedy = f"Name each class by its {settings.class_by}. The most frequent are {', '.join(counts.index[:5])}."
        raise InputError(Fault(message, str(path), key="class_by", remedy=remedy))
    is_listed = job_class.isin(class_names)
    omissions = {
        f"of another {settings.class_by} than the classes": ~is_listed,
        "without a submit time, a run time or processors": is_listed & ~jobs["is_usable"],
    }
    notes = tuple(
        f"{path}: {format_count(int(rows.sum()), 'job')} of {len(jobs):,}, {cause}, left out."
        for cause, rows in omissions.items()
        if rows.any()
    )
    seconds_per_unit = SECONDS_PER_UNIT[settings.time_unit]
    columns = {
        "class": job_class,
        "arrival": jobs["submit_time"] / seconds_per_unit,
        "duration": jobs["run_time"] / seconds_per_unit,
        "size": jobs["processors"],
    }
    return Table(str(path), pd.DataFrame(columns)[is_listed & jobs["is_usable"]], notes)
