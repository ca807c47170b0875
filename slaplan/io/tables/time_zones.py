"""Converts local timestamps to UTC under the scenario's `time_zone`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from slaplan.core.arrays import Bools, Ints
from slaplan.io.tables.table import Column, FaultCollector, Table


def localize_table(table: Table, headers: Mapping[Column, str], time_zone: str, collector: FaultCollector) -> Table:
    """Return `table` with its timestamps in UTC, and add a fault for each nonexistent or ambiguous local time."""
    frame = table.frame.copy(deep=False)
    for column, header in headers.items():
        if column.name not in table or not pd.api.types.is_datetime64_any_dtype(frame[column.name]):
            continue
        local_times = pd.DatetimeIndex(frame[column.name])
        utc_times, is_nonexistent, is_ambiguous = _localize_timestamps(local_times, time_zone, column.name == "time")
        frame[column.name] = utc_times.array
        for rows, cause, remedy in (
            (is_nonexistent, f"a clock change in {time_zone} skips", "Correct the time, or time_zone."),
            (
                is_ambiguous,
                f"occurs twice in {time_zone}, and the row order does not show which is meant",
                "Write the timestamps with their UTC offsets, or in UTC.",
            ),
        ):
            describe = partial(_describe_local_time, header, local_times, cause)
            collector.add_rows(table, rows, describe, column=column.name, key="time_zone", remedy=remedy)
    return replace(table, frame=frame)


def _describe_local_time(header: str, local_times: pd.DatetimeIndex, cause: str, index: int) -> str:
    return f"{header} is {local_times[index]}, which {cause}."


def _localize_timestamps(
    timestamps: pd.DatetimeIndex, time_zone: str, is_time_series: bool
) -> tuple[pd.DatetimeIndex, Bools, Bools]:
    """Convert timestamps to UTC, reading those without an offset as local times in `time_zone`.

    Returns
    -------
    timestamps
        In UTC, with NaT in the rows of the two masks.
    is_nonexistent
        The rows whose local time is skipped by a clock change.
    is_ambiguous
        The rows whose local time occurs twice, and whose order does not show which occurrence is meant.
    """
    is_ambiguous = np.zeros(len(timestamps), dtype=bool)
    if timestamps.tz is not None:
        return timestamps.tz_convert("UTC"), is_ambiguous, is_ambiguous
    # A date without a time means the day's first instant, also where the clock change skips midnight.
    are_dates = bool((timestamps.dropna() == timestamps.dropna().normalize()).all())
    summer, winter = (
        timestamps.tz_localize(
            time_zone, ambiguous=np.full(len(timestamps), is_dst), nonexistent="shift_forward" if are_dates else "NaT"
        ).tz_convert("UTC")
        for is_dst in (True, False)
    )
    earlier = summer.where(summer <= winter, winter)
    later = summer.where(summer >= winter, winter)
    is_nonexistent = np.logical_and(timestamps.notna(), earlier.isna())
    rows = np.flatnonzero(earlier.notna())
    if np.sign(np.diff(timestamps.to_numpy().view(np.int64)[rows])).sum() < 0:  # the newest row comes first
        rows = rows[::-1]
    local_ticks = timestamps.to_numpy().view(np.int64)[rows]
    is_repeated = (earlier != later)[rows]
    uses_later = np.zeros(len(timestamps), dtype=bool)
    for start, stop in np.flatnonzero(np.diff(is_repeated, prepend=False, append=False)).reshape(-1, 2):
        split = _find_second_occurrence(local_ticks, start, stop, is_time_series)
        if split is None:
            is_ambiguous[rows[start:stop]] = True
        else:
            uses_later[rows[split:stop]] = True
    resolved = later.where(uses_later, earlier)
    if not is_time_series and not resolved[rows].is_monotonic_increasing:  # unsorted rows carry no information
        is_ambiguous[rows[is_repeated]] = True
    return pd.DatetimeIndex(resolved.where(~is_ambiguous)), is_nonexistent, is_ambiguous


def _find_second_occurrence(local_ticks: Ints, start: int, stop: int, is_time_series: bool) -> int | None:
    """Return the index in `start:stop` at which the clock goes back, or None if the row order does not show it."""
    steps = np.diff(local_ticks[start:stop])
    backward_steps = np.flatnonzero(steps < 0)
    if len(backward_steps) == 1:
        return start + int(backward_steps[0]) + 1
    if not is_time_series or steps.any():
        return None
    # With hourly samples, the repeated hour has twice as many rows as the hours around it.
    half, remainder = divmod(stop - start, 2)
    sides = (local_ticks[:start][::-1][: half + 1], local_ticks[stop:][: half + 1])
    neighbours = [side for side in sides if len(side)]
    if remainder or not neighbours or any((side == side[0]).sum() != half for side in neighbours):
        return None
    return start + half
