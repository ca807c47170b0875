"""Detects numeric times that are dates in another unit than the scenario's `time_unit`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats
from slaplan.core.clock import MAX_SPAN_YEARS, SECONDS_PER_UNIT
from slaplan.core.errors import Fault
from slaplan.io.tables.table import Column, Table

# The years 2000 to 2049 in each numeric date notation.
UNIX_SECONDS_RANGE = (946_684_800, 2_524_608_000)
SERIAL_DAYS_RANGE = (36_526, 54_789)
YEAR_RANGE = (2000, 2050)
WIDE_UNIX_SECONDS_RANGE = (1e8, 1e10)  # 1973 to 2286, for numbers that are too large to be in time_unit
UNIX_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
COMPACT_DATE_PATTERNS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
MIN_FULL_DATE_DIGITS = 8
MIN_ROUND_DIVISOR = 10  # times that are all multiples of such a number are durations, not dates
SAMPLE_SIZE = 1000
SECONDS_PER_YEAR = 365.25 * SECONDS_PER_UNIT["days"]


class _Diagnosis(NamedTuple):
    notation: str  # what the numbers look like
    setting: str  # the scenario setting that reads them in that notation


def check_time_unit(table: Table, columns: Sequence[Column], time_unit: str) -> Iterator[Fault]:
    """Yield a fault if the table's numeric times look like Unix times, serial dates or dates without separators."""
    names = [column.name for column in columns if column.kind == "time" and column.name in table]
    if not names or table.frame[names[0]].dtype != float:
        return
    first_times = table.frame[names[0]].to_numpy()
    # Elapsed times start near 0 and pass through every range. Among dates, 0 means "from the beginning".
    has_zero = bool((first_times <= 0).any())
    times_by_column = {names[0]: first_times[first_times > 0]}
    for name in names[1:]:
        if table.frame[name].dtype == float:
            times_by_column[name] = _drop_sentinels(_sample_times(table.frame[name].to_numpy()))
    times_by_column = {name: times for name, times in times_by_column.items() if len(times)}
    if not times_by_column:
        return
    leading_name, *later_names = times_by_column
    diagnosis = _diagnose_unix_times(times_by_column[leading_name], has_zero, time_unit)
    diagnosis = _diagnose_calendar_dates(list(times_by_column.values()), has_zero, diagnosis, time_unit)
    if diagnosis:
        yield _build_fault(
            table, leading_name, times_by_column, diagnosis.notation, f"Set {diagnosis.setting}.", time_unit
        )
        return
    for name in later_names:
        if diagnosis := _diagnose_unix_times(times_by_column[name], True, time_unit):
            remedy = f"Write {name} in the same unit as {leading_name}."
            yield _build_fault(table, name, times_by_column, diagnosis.notation, remedy, time_unit)


def _build_fault(
    table: Table, name: str, times_by_column: dict[str, Floats], notation: str, remedy: str, time_unit: str
) -> Fault:
    example = times_by_column[name][0]
    return Fault(
        f"{name} is {example:.15g}, which looks like {notation}, but time_unit is {time_unit!r}.",
        table.source_name,
        table.frame.index[int((table.frame[name].to_numpy() == example).argmax())],
        name,
        "time_unit",
        f"{remedy} If the numbers really are {time_unit}, set check_time_unit = false.",
    )


def _sample_times(times: Floats) -> Floats:
    return times[:: len(times) // SAMPLE_SIZE + 1]


def _drop_sentinels(times: Floats) -> Floats:
    """Keep the positive times, except those that mean "never", such as 1e9, 999999999 and 2**31 - 1."""
    times = times[np.isfinite(times) & (times > 0)]
    is_sentinel = np.zeros(len(times), dtype=bool)
    for candidates in (times, times + 1):
        leading_digit = candidates / 10.0 ** np.floor(np.log10(candidates))
        is_sentinel |= (leading_digit % 1 == 0) | (np.frexp(candidates)[0] == 0.5)
    return times[~is_sentinel]


def _diagnose_unix_times(times: Floats, has_zero: bool, time_unit: str) -> _Diagnosis | None:
    median = float(np.median(_sample_times(times)))
    is_implausible = median * SECONDS_PER_UNIT[time_unit] > MAX_SPAN_YEARS * SECONDS_PER_YEAR
    if has_zero and not is_implausible:
        return None
    low, high = WIDE_UNIX_SECONDS_RANGE if is_implausible else UNIX_SECONDS_RANGE
    for unit in UNIX_UNITS:
        is_in_range = low <= median * SECONDS_PER_UNIT[unit] <= high
        if unit != time_unit and is_in_range and (is_implausible or times.min() * SECONDS_PER_UNIT[unit] >= low):
            return _Diagnosis(f"a Unix time in {unit}", f'time_unit = "{unit}"')
    return None


def _diagnose_calendar_dates(
    columns: list[Floats], has_zero: bool, unix_diagnosis: _Diagnosis | None, time_unit: str
) -> _Diagnosis | None:
    """Recognize dates without separators, which take precedence over `unix_diagnosis`, and serial dates."""
    sample = np.unique(np.concatenate([_sample_times(times) for times in columns]))
    if pattern := _match_compact_dates(columns[0][:SAMPLE_SIZE], sample, has_zero):
        return _Diagnosis("a date without separators", f'[format] dates = "{pattern}"')
    if unix_diagnosis or time_unit == "days":
        return unix_diagnosis
    low, high = SERIAL_DAYS_RANGE
    if not low <= columns[0].min() <= columns[0].max() <= high:
        return None
    if has_zero and (len(sample) < 2 or sample[0] < low or sample[-1] > high):
        return None
    if len(sample) > 1 and not (sample % 1).any() and np.gcd.reduce(sample.astype(np.int64)) >= MIN_ROUND_DIVISOR:
        return None
    return _Diagnosis("a spreadsheet's date in days", 'time_unit = "days", or format the cells as dates')


def _match_compact_dates(leading_times: Floats, all_times: Floats, has_zero: bool) -> str | None:
    """Return the strptime pattern of dates such as 20270131. A bare year or month must fit every time column."""
    digit_count = len(f"{leading_times[0]:.0f}")
    pattern = COMPACT_DATE_PATTERNS.get(digit_count)
    is_full_date = digit_count >= MIN_FULL_DATE_DIGITS
    times = leading_times if is_full_date else all_times
    if pattern is None or (times % 1).any() or (not is_full_date and (has_zero or len(times) < 2)):
        return None
    years = times / 10.0 ** (digit_count - 4)
    if not ((years >= YEAR_RANGE[0]) & (years < YEAR_RANGE[1])).all():
        return None
    dates = pd.to_datetime(times.astype(np.int64).astype(str), format=pattern, errors="coerce")
    return None if dates.hasnans else pattern
