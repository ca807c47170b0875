"""Reads the `usage` table, which holds one time series for each VM."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats, Ints
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.io.series import (
    GAPS_REMEDY,
    MIN_COUNTER_INCREASES,
    NEGLIGIBLE_SHARE,
    TIME_ZONE_REMEDY,
    fill_gaps,
    find_clock_changes,
    find_label_columns,
    find_skipped_hours,
    is_counter,
)
from slaplan.io.tables import FaultCollector, Table
from slaplan.problems.federation.readers.columns import RESOURCE_COLUMNS
from slaplan.problems.federation.readers.gaps import Samples, get_sampling_interval
from slaplan.problems.federation.readers.resampling import resample_usage
from slaplan.problems.federation.settings import Settings
from slaplan.problems.federation.usage import CPU, MILLI, Usage, to_milli

MIN_STEP_WITHOUT_UNIT = 10.0  # seconds; plain numbers that are closer may as well be minutes or hours
MIN_PERIOD_SECONDS = 300.0
SKIPPED_SECONDS = 3600.0  # by a change to daylight saving time
MIN_COUNTER_SHARE = 0.9  # of steps without a decrease; a fast test that most series fail


def read_usage_table(table: Table, settings: Settings) -> Usage:
    """Return the table's usage by tick."""
    clock = Clock.from_times(table.frame["time"], settings.time_unit, settings.time_zone)
    seconds = clock.to_ticks(table.frame["time"], table.source_name) * clock.seconds_per_tick
    vm_codes, names = pd.factorize(table.frame["vm"])
    _check_label_columns(table, seconds, vm_codes)
    order = np.lexsort((seconds, vm_codes))
    seconds = seconds[order]
    vm_codes = vm_codes[order]
    use = table.frame[RESOURCE_COLUMNS].to_numpy().T[:, order]
    steps = np.where(np.diff(vm_codes) == 0, np.diff(seconds), np.nan)
    _check_repeated_times(table, order, steps, use)
    if clock.origin is None:
        _check_time_unit(steps, float(np.ptp(seconds)), settings, table.source_name)
    rows = table.frame.index.to_numpy()[order]
    edges = np.searchsorted(vm_codes, np.arange(len(names) + 1)).tolist()
    spans = map(slice, edges, edges[1:])
    vms = [Samples(name, seconds[span], use[:, span], rows=rows[span]) for name, span in zip(names, spans, strict=True)]
    if settings.gaps is None:
        _check_skipped_hours(vms, clock, seconds, settings, table.source_name)
    notes = []
    if empty_count := int(np.isnan(use).sum()):
        vms = [_fill_empty_cells(vm, settings, table.source_name) for vm in vms]
        notes.append(f"empty cells (treated as missing samples): {empty_count:,}.")
    notes += _describe_counters(vms)
    if clock.origin is None and "time_unit" not in settings.model_fields_set:
        notes.append("times are read as seconds. If they are not, set time_unit.")
    usage = resample_usage(vms, settings, table.source_name)
    return replace(usage, notes=(*usage.notes, *(f"{table.source_name}: {note}" for note in notes)))


def _check_skipped_hours(
    vms: Sequence[Samples], clock: Clock, seconds: Floats, settings: Settings, source: str
) -> None:
    """Refuse local timestamps that lack an hour which daylight saving time skips. `seconds` has all VMs' times."""
    if clock.origin is None or clock.origin.tz is not None or not (np.diff(seconds) > SKIPPED_SECONDS).any():
        return
    interval = get_sampling_interval(vms, settings.tick_seconds)
    steps = np.diff(seconds)
    # With jitter, only the middle of the step is certain to lie in the skipped hour.
    midpoints = seconds[:-1] + steps / 2
    for index in np.flatnonzero(find_skipped_hours(clock, midpoints, steps - interval, interval)).tolist():
        if (np.abs(seconds - midpoints[index]) < SKIPPED_SECONDS / 4).any():
            continue  # another VM has a sample in that hour, so the hour exists
        for vm in vms:
            following = int(vm.seconds.searchsorted(midpoints[index]))
            if 0 < following < len(vm.seconds):
                message = f"{vm.name!r} has no sample in the hour before this row, which daylight saving time may skip."
                remedy = f"{TIME_ZONE_REMEDY} If the hour exists: {GAPS_REMEDY}"
                raise InputError(Fault(message, source, vm.get_row(following), "time", "time_zone", remedy))


def _fill_empty_cells(vm: Samples, settings: Settings, source: str) -> Samples:
    """Drop the rows in which both amounts are empty, and fill a single empty amount as `gaps` specifies."""
    for column, amounts in zip(RESOURCE_COLUMNS, vm.use, strict=True):
        if np.isnan(amounts).all():
            message = f"{column} is empty in every row of {vm.name!r}."
            raise InputError(Fault(message, source, vm.get_row(0), column, remedy="Fill it in, or remove the VM."))
    vm = vm.take(np.flatnonzero(~np.isnan(vm.use).all(axis=0)))
    use = vm.use.copy()
    for column, amounts in zip(RESOURCE_COLUMNS, use, strict=True):
        is_empty = np.isnan(amounts)
        if settings.gaps is None and is_empty.mean() > NEGLIGIBLE_SHARE:
            message = f"{column} is empty in {is_empty.sum():,} of the {len(amounts):,} rows of {vm.name!r}."
            raise InputError(Fault(message, source, vm.get_row(int(is_empty.argmax())), column, "gaps", GAPS_REMEDY))
        amounts[is_empty] = fill_gaps(vm.seconds, amounts, vm.seconds, vm.seconds[is_empty], settings.gaps or "hold")
    return replace(vm, use=use)


def _describe_counters(vms: Sequence[Samples]) -> list[str]:
    """Return a note if a VM's CPU use looks like a cumulative counter. A growing load is valid input too."""
    for vm in vms:
        cpu = vm.use[CPU]
        if (
            len(cpu) > MIN_COUNTER_INCREASES
            and np.count_nonzero(cpu[1:] >= cpu[:-1]) > MIN_COUNTER_SHARE * (len(cpu) - 1)
            and is_counter(to_milli(cpu))
        ):
            return [
                f"cpu_ghz of {vm.name!r} only grows, as a cumulative counter does, and is read as the use in GHz. "
                "If it is a counter, export its rate instead."
            ]
    return []


def _check_label_columns(table: Table, seconds: Floats, vm_codes: Ints) -> None:
    if not table.unused_columns:
        return
    if headers := find_label_columns(table.read_unused_columns(), seconds, vm_codes, allow_succession=True):
        message = f"the column {headers[0]!r} distinguishes several series of one VM."
        remedy = (
            "Give each series its own name in vm, or sum them into one row for each VM and time. "
            f'If they are one series, set ignore_columns = ["usage.{headers[0]}"].'
        )
        raise InputError(Fault(message, table.source_name, column=headers[0], key="ignore_columns", remedy=remedy))


def _check_repeated_times(table: Table, order: Ints, steps: Floats, use: Floats) -> None:
    """Refuse two rows for one VM and time, unless they agree up to rounding. `order` sorts the table's rows."""
    repeated = np.flatnonzero(steps == 0)
    is_equal = np.isclose(use[:, repeated], use[:, repeated + 1], rtol=0.01, atol=1 / MILLI, equal_nan=True).all(axis=0)
    conflicts = order[repeated[~is_equal] + 1]
    remedy = "Keep one row for each VM and time, or sum the rows."
    times = table.frame["time"].iloc[order[repeated]]
    is_local = len(repeated) > 0 and times.dtype.kind == "M" and times.dt.tz is None
    if is_local and find_clock_changes(pd.DatetimeIndex(times), "repeated").all():
        conflicts = order[repeated + 1]
        remedy = f"A clock change repeats this hour. {TIME_ZONE_REMEDY}"
    faults = FaultCollector()
    faults.add_rows(
        table,
        conflicts,
        lambda index: f"an earlier row has another sample of {table.frame['vm'].iloc[index]!r} at the same time.",
        column="time",
        remedy=remedy,
    )
    faults.raise_if_any()


def _check_time_unit(steps: Floats, period_seconds: float, settings: Settings, source: str) -> None:
    """Refuse plain numbers that are so close in `time_unit` that they are probably in a longer unit."""
    steps = steps[steps > 0]
    if not settings.check_time_unit or not len(steps):
        return
    step = float(np.median(steps))
    is_unit_missing = "time_unit" not in settings.model_fields_set and step < MIN_STEP_WITHOUT_UNIT
    is_one_tick = period_seconds < min(settings.tick_seconds, MIN_PERIOD_SECONDS) and step < MIN_STEP_WITHOUT_UNIT
    if is_one_tick or (is_unit_missing and step < settings.tick_seconds):
        message = (
            f"read as {settings.time_unit}, the samples are {step:g} seconds apart and span {period_seconds:,g} "
            f"seconds, while a tick lasts {settings.tick_seconds:g}."
        )
        remedy = 'Set time_unit to the unit of time, such as "minutes". If it is right, set check_time_unit = false.'
        raise InputError(Fault(message, source, column="time", key="time_unit", remedy=remedy))
