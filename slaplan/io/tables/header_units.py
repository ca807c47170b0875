"""Detects renamed columns whose header states another unit than the one in which they would be read."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from slaplan.core.clock import SECONDS_PER_UNIT
from slaplan.core.errors import Fault
from slaplan.core.settings import TableSettings, normalize_header
from slaplan.io.tables.table import Column, Table
from slaplan.io.tables.unused_columns import split_header_words


class Unit(NamedTuple):
    """A unit of measure, whose `size` is in the base unit of its `dimension`."""

    name: str
    dimension: str
    size: float


def _define_units(dimension: str, sizes: Mapping[str, float]) -> dict[str, Unit]:
    """Return units by word. Each key of `sizes` lists the words for one unit, starting with its name."""
    return {word: Unit(words.split()[0], dimension, size) for words, size in sizes.items() for word in words.split()}


HOUR = SECONDS_PER_UNIT["hours"]
DURATIONS = _define_units(
    "duration",
    {
        "nanoseconds ns": 1e-9,
        "microseconds us": 1e-6,
        "milliseconds ms msec millis": 1e-3,
        "seconds second sec secs s": 1,
        "minutes minute mins min": 60,
        "hours hour hrs hr h": HOUR,
        "days day": 24 * HOUR,
        "weeks week": 168 * HOUR,
        "months month": 730 * HOUR,
        "years year": 8760 * HOUR,
    },
)
# Decimal and binary prefixes count as equal, because people write GB for both.
UNITS = DURATIONS | _define_units("bytes", {"bytes": 2**-30, "KB kb kib": 2**-20, "MB mb mib": 2**-10, "GB gb gib": 1})
UNITS |= _define_units("bytes", {"TB tb tib": 2**10})
UNITS |= _define_units("frequency", {"MHz mhz": 1e-3, "GHz ghz": 1})
UNITS |= _define_units("cores", {"millicores milli millicpu": 1e-3, "cores vcpus vcpu": 1})
UNITS |= _define_units("share", {"percent pct percentage": 0.01})
RATE_WORDS = {"rps": "second", "qps": "second", "rpm": "minute", "hourly": "hour", "daily": "day"}
RATE_WORDS |= {"weekly": "week", "monthly": "month", "yearly": "year", "annual": "year"}
FRACTION = Unit("fractions", "share", 1)
HOURLY_COLUMN = re.compile(r"(.*_)?price|spotprice")
PER_SECOND_COLUMNS = ("rate", "throughput")
TIME_UNIT_COLUMNS = ("duration", "max_wait")  # numbers in the scenario's time_unit
SAMPLE_SIZE = 1000


def get_time_unit(settings: TableSettings) -> str | None:
    """Return the scenario's `time_unit`, or None for a problem that has no times."""
    return dict(settings).get("time_unit")


def check_header_units(table: Table, name: str, columns: Sequence[Column], settings: TableSettings) -> Iterator[Fault]:
    """Yield a fault for each renamed column whose header contradicts its unit, unless an edit converts the column."""
    time_unit = get_time_unit(settings)
    for column in columns:
        header = settings.columns.get(name, {}).get(column.name)
        if header is None or column.name not in table or table.frame[column.name].dtype != float:
            continue
        actual = parse_header_unit(header)
        expected = _get_expected_unit(column, table, time_unit)
        if actual is None or expected is None or _is_converted(name, column.name, header, settings):
            continue
        if actual.dimension == expected.dimension and not np.isclose(actual.size, expected.size):
            if column.kind == "time" or column.name in TIME_UNIT_COLUMNS:
                if not settings.check_time_unit:
                    continue
                remedy = f'If all times are in that unit, set time_unit = "{actual.name}". '
            elif column.kind == "share" and table.frame[column.name].max() <= 1 and _has_percent_signs(table, header):
                continue
            else:
                remedy = ""
            yield _build_fault(table, name, column, header, actual, expected, remedy)
        elif actual.dimension == "share" and expected.dimension != "share":
            message = f"the column {header!r} holds percentages, but {column.name} is read in {expected.name}."
            remedy = f'Convert it, or give the factor that does: [edits] "{name}.{column.name}" = "x1".'
            yield Fault(message, table.source_name, column=column.name, key=f"columns.{name}", remedy=remedy)


def check_shared_units(tables: Mapping[str, Table], settings: TableSettings) -> Iterator[Fault]:
    """Yield a fault if two tables rename one column, such as a resource, to headers that state different units."""
    headers_by_column: dict[str, list[tuple[str, str, Unit]]] = defaultdict(list)
    for name, renamed in settings.columns.items():
        for column_name, header in renamed.items():
            unit = parse_header_unit(header)
            if name in tables and unit and not _is_converted(name, column_name, header, settings):
                headers_by_column[column_name].append((name, header, unit))
    for column_name, headers in headers_by_column.items():
        for (name, header, unit), (_, _, other_unit) in pairwise(headers):
            if unit.dimension == other_unit.dimension and unit.dimension != "duration" and unit != other_unit:
                yield _build_fault(tables[name], name, Column(column_name), header, unit, other_unit)


def parse_header_unit(header: str) -> Unit | None:
    """Return the unit that `header` states, as in `memory_mb`, `duration (min)`, `price_per_month` or `USD/hr`."""
    words = split_header_words(header.replace("/", " per ").replace("%", " percent "))
    for word, next_word in pairwise([*words, ""]):
        period = RATE_WORDS.get(word) or (next_word if word == "per" else "")
        if period in DURATIONS:
            return _invert_duration(DURATIONS[period])
    # A first word is a name or an adjective, as in `day` and `min_wait`.
    return next((UNITS[word] for word in reversed(words[1:]) if word in UNITS), None)


def _invert_duration(duration: Unit) -> Unit:
    return Unit(f"amounts per {duration.name.removesuffix('s')}", "rate", 1 / duration.size)


def _get_expected_unit(column: Column, table: Table, time_unit: str | None) -> Unit | None:
    """Return the unit in which `column` is read, or None if the user is free to choose it."""
    if column.kind == "time" or column.name in TIME_UNIT_COLUMNS:
        return DURATIONS.get(time_unit or "")
    if column.kind == "share":
        return FRACTION
    if HOURLY_COLUMN.fullmatch(column.name.lower()):
        return _invert_duration(DURATIONS["hours"])
    if column.name in PER_SECOND_COLUMNS:
        return _invert_duration(DURATIONS["seconds"])
    if column.name == "count" and "time" in table:
        interval_seconds = _estimate_interval(table.frame["time"], time_unit)
        return (
            Unit(f"amounts per row of {interval_seconds:g} s", "rate", 1 / interval_seconds)
            if interval_seconds
            else None
        )
    return parse_header_unit(column.name)


def _estimate_interval(times: pd.Series, time_unit: str | None) -> float | None:
    """Return the median spacing of the first `times` in seconds, or None if there are too few."""
    spacings = times.iloc[:SAMPLE_SIZE].drop_duplicates().sort_values().diff().dropna()
    if spacings.empty:
        return None
    if times.dtype == float:
        return float(spacings.median()) * SECONDS_PER_UNIT[time_unit or "seconds"]
    return pd.Timedelta(spacings.median()).total_seconds()


def _is_converted(table_name: str, column_name: str, header: str, settings: TableSettings) -> bool:
    keys = {normalize_header(f"{table_name}.{name}") for name in (column_name, header)}
    return not keys.isdisjoint(map(normalize_header, settings.edits))


def _has_percent_signs(table: Table, header: str) -> bool:
    return bool(table.read_unused_columns([header])[header].str.endswith("%").any())


def _build_fault(
    table: Table, name: str, column: Column, header: str, actual: Unit, expected: Unit, remedy: str = ""
) -> Fault:
    if column.kind == "time":
        remedy += "If the header is wrong, set check_time_unit = false."
    else:
        factor = actual.size / expected.size
        remedy += (
            f'To convert the column, add [edits] "{name}.{column.name}" = "x{factor:.15g}"; "x1" leaves it as it is.'
        )
    message = f"the column {header!r} is in {actual.name}, but {column.name} is read in {expected.name}."
    return Fault(message, table.source_name, column=column.name, key=f"columns.{name}", remedy=remedy)
