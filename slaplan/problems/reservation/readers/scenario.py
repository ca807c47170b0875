"""Reader of a reservation scenario's keys and tables."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from slaplan.core.clock import SECONDS_PER_UNIT
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import TableSettings, normalize_header, validate_settings
from slaplan.io.tables import Column, FaultCollector, Table, TableSource, apply_edits, read_tables
from slaplan.problems.reservation.arguments import require_load
from slaplan.problems.reservation.bounds import compute_shared_servers
from slaplan.problems.reservation.instance import MAX_CLASSES, MAX_LOAD, MIN_TARGET, Instance, require_solvable
from slaplan.problems.reservation.priority_queue import MIN_LATE_SHARE
from slaplan.problems.reservation.readers.job_log import build_job_log, read_log_table
from slaplan.problems.reservation.readers.wait_targets import WAIT_COLUMNS, read_wait_targets
from slaplan.problems.reservation.settings import MAX_MONEY, Settings

CLASSES = (
    Column("class", "text", unique=True),
    Column("arrival_rate"),
    Column("max_rejection", "share", optional=True, nullable=True, synonyms=("target|slo|(max_)?(blocking|loss)",)),
    Column("rejection_cost", optional=True, synonyms=("(rejection_|reject_|blocking_)?(penalty|cost|fine)",)),
    Column(
        "service_time",
        optional=True,
        nullable=True,
        synonyms=("((mean|avg|average)_)?(duration|(service|holding|handling|handle)_?time)|aht",),
    ),
    *WAIT_COLUMNS,
)
RATE_COLUMNS = ("arrival_rate", "service_time")  # a log replaces them
LOG_CLASSES = tuple(  # a class that queues has no rejection cost
    replace(column, nullable=True) if column.name == "rejection_cost" else column
    for column in CLASSES
    if column.name not in RATE_COLUMNS
)
SIGNIFICANT_COLUMNS = {
    "classes": {
        r"(num_?)?(servers|cores|v?cpus?|gpus?|slots|vms|memory|mem|ram)(_.*)?|size|demand": (
            "Each request takes exactly one server. Jobs of several servers need a log with the column size."
        ),
        r"service_?rate|mu": "Give its reciprocal in the column service_time.",
    }
}


def read_instance(
    scenario_name: str, source: TableSource | None, log_source: TableSource | None, values: Mapping[str, object]
) -> tuple[Settings, dict[str, Table], Instance]:
    """Validate the keys in `values` and read the tables, reporting the faults of both together."""
    missing_table = Fault("the key 'classes' is missing.", scenario_name, key="classes", remedy="Add it.")
    try:
        settings = validate_settings(Settings, values, scenario_name, extra_known_keys=["classes", "log"])
    except InputError as error:
        if log_source is not None:
            raise
        table_faults = (missing_table,) if source is None else _collect_table_faults(scenario_name, source, values)
        raise InputError(*dict.fromkeys([*error.details, *table_faults])) from None
    if source is None:
        raise InputError(missing_table)
    if log_source is not None:
        return settings, *_build_log_instance(scenario_name, source, log_source, settings)
    if settings.class_by is not None:
        raise InputError(Fault("class_by needs a log.", scenario_name, key="class_by", remedy="Add log, or remove it."))
    table, instance = _build_instance(source, settings)
    if instance.waits is not None:
        _reject_keys(scenario_name, settings, ("buffer", "exclusive"), "wait targets")
    try:
        _check_size(instance)
    except InputError as error:
        raise InputError(*(replace(fault, source=table.source_name) for fault in error.details)) from None
    return settings, {"classes": table}, instance


def _reject_keys(scenario_name: str, settings: Settings, keys: tuple[str, ...], feature: str) -> None:
    stated = settings.model_dump(exclude_defaults=True)
    faults = [
        Fault(f"{key} cannot be combined with {feature}.", scenario_name, key=key, remedy="Remove it.")
        for key in keys
        if key in stated
    ]
    if faults:
        raise InputError(*faults)


def _build_log_instance(
    scenario_name: str, source: TableSource, log_source: TableSource, settings: Settings
) -> tuple[dict[str, Table], Instance]:
    """Return the tables, and the instance whose rates and service times come from the log."""
    _reject_keys(scenario_name, settings, ("buffer", "exclusive", "service_time"), "a log")
    table = read_tables({"classes": (source, LOG_CLASSES)}, settings.without_table("log"), SIGNIFICANT_COLUMNS)[
        "classes"
    ]
    _check_classes(table)
    names = pd.Index(table.frame["class"])
    log_table = read_log_table(log_source, settings, names)
    log = build_job_log(log_table, settings, names)
    seconds_per_unit = SECONDS_PER_UNIT[settings.time_unit]
    total_seconds = np.bincount(log.job_class, log.duration, len(names)) * log.seconds_per_tick
    instance = Instance(
        arrival_rate=log.job_counts / log.period_seconds * seconds_per_unit,
        service_time=total_seconds / log.job_counts.clip(1) / seconds_per_unit,
        max_rejection=table.get_values("max_rejection", 1.0),
        rejection_cost=table.get_values("rejection_cost", 0.0),
        waits=read_wait_targets(table),
        log=log,
        seconds_per_unit=seconds_per_unit,
        **settings.model_dump(include={"server_price", "servers", "buffer", "exclusive"}),
    )
    _check_rows(table, instance, has_default_time=True)
    if log.peak_servers > MAX_LOAD:
        message = f"the jobs use {log.peak_servers:,} servers at once; at most {MAX_LOAD:,.0f} are supported."
        raise InputError(Fault(message, log_table.source_name, column="size", remedy="Count in larger servers."))
    return {"classes": table, "log": log_table}, instance


def _collect_table_faults(scenario_name: str, source: TableSource, values: Mapping[str, object]) -> tuple[Fault, ...]:
    """Return the faults that remain if the keys that do not concern the table take their defaults."""
    table_values = {key: value for key, value in values.items() if key in TableSettings.model_fields}
    try:
        _build_instance(source, validate_settings(Settings, table_values | {"service_time": 1.0}, scenario_name))
    except InputError as error:
        return error.details
    return ()


def _read_classes(source: TableSource, settings: Settings) -> Table:
    """Read and edit the table. An edit of the service times also applies to the classes that use the default."""
    class_edits = {key: value for key, value in settings.edits.items() if key.partition(".")[0] == "classes"}
    other_edits = {key: value for key, value in settings.edits.items() if key not in class_edits}
    table = read_tables(
        {"classes": (source, CLASSES)}, settings.model_copy(update={"edits": other_edits}), SIGNIFICANT_COLUMNS
    )["classes"]
    headers = {
        "service_time",
        normalize_header(settings.columns.get("classes", {}).get("service_time", "service_time")),
    }
    uses_default_time = "service_time" not in table or "service_time" in settings.model_fields_set
    if uses_default_time and any(normalize_header(key.rpartition(".")[2]) in headers for key in class_edits):
        times = table.get_values("service_time", settings.service_time)
        table = replace(table, frame=table.frame.assign(service_time=times))
    elif "service_time" in settings.model_fields_set and not np.isnan(table.get_values("service_time")).any():
        unused = f"The key service_time has no effect: each class has its own in {table.source_name}."
        table = replace(table, notes=(*table.notes, f"{unused} To change them, set classes.service_time."))
    return apply_edits(table, "classes", CLASSES, settings)


def _check_classes(table: Table) -> None:
    if "max_rejection" not in table and "max_wait_seconds" not in table:
        remedy = "Add it, or max_wait_seconds for wait targets. An empty cell means no target."
        raise InputError(
            Fault("there is no column 'max_rejection'.", table.source_name, None, "max_rejection", None, remedy)
        )
    if not 1 <= len(table) <= MAX_CLASSES:
        remedy = "Merge classes that have the same target." if len(table) else "Add one for each class."
        message = f"there are {len(table):,} rows; 1 to {MAX_CLASSES} are supported."
        raise InputError(Fault(message, table.source_name, remedy=remedy))


def _build_instance(source: TableSource, settings: Settings) -> tuple[Table, Instance]:
    table = _read_classes(source, settings)
    _check_classes(table)
    instance = Instance(
        waits=read_wait_targets(table),
        seconds_per_unit=SECONDS_PER_UNIT[settings.time_unit],
        arrival_rate=table.get_values("arrival_rate"),
        service_time=table.get_values("service_time", settings.service_time),
        max_rejection=table.get_values("max_rejection", 1.0),
        rejection_cost=table.get_values("rejection_cost", 0.0),
        **settings.model_dump(include={"server_price", "servers", "buffer", "exclusive"}),
    )
    _check_rows(table, instance, has_default_time="service_time" in settings.model_fields_set)
    return table, instance


def _check_rows(table: Table, instance: Instance, has_default_time: bool) -> None:
    faults = FaultCollector()
    target = instance.max_rejection
    faults.add_rows(
        table,
        (target < MIN_TARGET) | (target > 1),
        lambda row: f"max_rejection is {target[row]:g}.",
        column="max_rejection",
        remedy=f"It must be in (0, 1], and at least {MIN_TARGET:g}: "
        "write 0.005 or 0.5%, or leave it empty for no target.",
    )
    faults.add_rows(
        table,
        (instance.service_time == 0) & (instance.log is None),
        lambda _: "service_time is 0.",
        column="service_time",
        remedy="It must be above 0.",
    )
    faults.add_rows(
        table,
        instance.rejection_cost > MAX_MONEY,
        lambda _: f"rejection_cost is too large: the maximum is {MAX_MONEY:g}.",
        column="rejection_cost",
        remedy="Use a larger unit.",
    )
    if instance.waits is not None and instance.log is None:
        faults.add_rows(
            table,
            instance.has_wait_target & (instance.max_miss_share < MIN_LATE_SHARE / 2),
            lambda _: "wait_quantile is too close to 1: with Poisson arrivals, some requests always wait longer.",
            column="wait_quantile",
            remedy=f"Use at most {1 - MIN_LATE_SHARE}.",
        )
        faults.add_rows(
            table,
            target < 1,
            lambda _: "this class has a rejection target, and another has a wait target.",
            column="max_rejection",
            remedy="Give all classes one kind of target, or add a log, which is replayed under both kinds.",
        )
        faults.add_rows(
            table,
            instance.service_time != instance.service_time[0],
            lambda _: "service_time differs from the first class's, but the queue for wait targets has only one.",
            column="service_time",
            remedy="Give all classes their common mean, or add a log.",
        )
    faults.add_rows(
        table,
        instance.is_queueing & (instance.rejection_cost > 0),
        lambda _: "this class queues and is never rejected, so rejection_cost has no effect.",
        column="rejection_cost",
        remedy="Set it to 0.",
    )
    if "service_time" in table and not has_default_time:
        faults.add_rows(
            table,
            np.isnan(table.get_values("service_time")),
            lambda _: "service_time is empty.",
            column="service_time",
            remedy="Fill it in, or set service_time in the scenario.",
        )
    faults.raise_if_any()


def _check_size(instance: Instance) -> None:
    """Raise `InputError` if the load, the costs or the variant's chain exceed what can be computed."""
    require_load(instance.arrival_rate, instance.service_time, MAX_LOAD)
    with np.errstate(over="ignore"):
        if instance.total_loss_cost.sum() > MAX_MONEY * instance.server_price:
            message = f"The rejection costs are over {MAX_MONEY:g} times server_price."
            raise InputError(Fault(message, column="rejection_cost", remedy="Check their units."))
        if (instance.rejection_cost / instance.service_time).max() > MAX_MONEY**2:
            message = "A service_time is too short for its rejection_cost."
            raise InputError(Fault(message, column="service_time", remedy="Use a smaller time unit."))
    if instance.is_poisson_loss and not instance.is_birth_death:
        servers = compute_shared_servers(instance) if instance.servers is None else instance.servers
        require_solvable(instance.arrival_rate, instance.service_time, servers, instance.buffer > 0, instance.exclusive)
