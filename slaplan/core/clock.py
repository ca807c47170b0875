"""Times as plain numbers or timestamps, stored as floats and written back in their original form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from slaplan.core.arrays import Floats
from slaplan.core.errors import Fault, InputError

TimeUnit = Literal["nanoseconds", "microseconds", "milliseconds", "seconds", "minutes", "hours", "days"]
SECONDS_PER_UNIT = {
    "nanoseconds": 1e-9,
    "microseconds": 1e-6,
    "milliseconds": 1e-3,
    "seconds": 1.0,
    "minutes": 60.0,
    "hours": 3600.0,
    "days": 86400.0,
}
MAX_SPAN_YEARS = 200  # nanoseconds in 64 bits span 292


@dataclass(frozen=True)
class Clock:
    """Converts times to ticks, which are in the scenario's own unit, or nanoseconds from `origin` for timestamps."""

    seconds_per_tick: float
    origin: pd.Timestamp | None = None
    time_zone: str | None = None  # of the scenario's keys that are timestamps without an offset

    @classmethod
    def from_times(cls, times: pd.Series, unit: TimeUnit, time_zone: str | None = None) -> "Clock":
        """Return the clock for a column of timestamps, or of numbers in `unit`."""
        if is_datetime64_any_dtype(times):
            return cls(1e-9, times.min(), time_zone)
        return cls(SECONDS_PER_UNIT[unit])

    @property
    def hours_per_tick(self) -> float:
        """The length of a tick in hours."""
        return self.seconds_per_tick / 3600

    def to_ticks(self, times: pd.Series, source_name: str) -> Floats:
        """Convert a table's column of times to ticks, with NaN for empty cells."""
        return self._convert_to_ticks(
            times, lambda row: Fault(str(times.name), source_name, row, column=str(times.name))
        )

    def to_tick(self, time: float | date, key: str) -> float:
        """Convert the value of the scenario key `key` to ticks."""
        times: pd.Series = pd.Series([pd.Timestamp(time) if isinstance(time, date) else time])
        if self.time_zone and isinstance(time, date) and times.dt.tz is None:
            times = times.dt.tz_localize(self.time_zone, ambiguous="NaT", nonexistent="NaT")
            if times.isna().any():
                message = f"{key} is {time}, which a clock change in {self.time_zone} skips or repeats."
                raise InputError(Fault(message, key=key, remedy="Write it with its UTC offset."))
        return float(self._convert_to_ticks(times, lambda _: Fault(key, key=key))[0])

    def _convert_to_ticks(self, times: pd.Series, locate: Callable[[int], Fault]) -> Floats:
        def build_error(row: int, predicate: str, remedy: str) -> InputError:
            subject = locate(row)
            return InputError(replace(subject, message=f"{subject.message} {predicate}", remedy=remedy))

        stated_times = times.dropna()
        if stated_times.empty:
            return np.full(len(times), np.nan)
        actual = _describe_time_type(stated_times.iloc[0])
        expected = _describe_time_type(self.origin)
        if actual != expected:
            raise build_error(
                stated_times.index[0],
                f"is {actual}, but the scenario's first time is {expected}.",
                "Write all times in one way.",
            )
        if self.origin is None:
            return times.to_numpy(dtype=float)
        if (is_too_far := (times.dt.year - self.origin.year).abs() > MAX_SPAN_YEARS).any():
            raise build_error(
                int(is_too_far.idxmax()),
                f"is over {MAX_SPAN_YEARS} years from the first time.",
                "Give the real time, or the end of the period to plan for.",
            )
        elapsed = (times - self.origin).dt.as_unit("ns")
        return np.where(elapsed.isna(), np.nan, elapsed.to_numpy().view(np.int64))

    def to_times(self, ticks: Floats) -> Floats | pd.DatetimeIndex:
        """Convert ticks back to numbers or timestamps."""
        if self.origin is None:
            return ticks
        # Over a few months, a float no longer holds every nanosecond; coarser timestamps are rounded back.
        unit, size = ("ns", 1) if self.origin.unit == "ns" else ("us", 1000)
        return self.origin + pd.TimedeltaIndex(np.rint(ticks / size).astype(f"timedelta64[{unit}]"))

    def format_tick(self, tick: float) -> str:
        """Return a tick as the number or timestamp that the user would write."""
        return f"{tick:.15g}" if self.origin is None else str(self.to_times(np.array([tick]))[0])

    def subtract_seconds(self, ticks: Floats, seconds: Floats) -> Floats:
        """Return the latest representable times that are at least `seconds` before `ticks`."""
        if self.origin is not None:
            return np.floor(ticks - np.ceil(seconds * 1e6) * 1e3)
        earlier = ticks - seconds / self.seconds_per_tick
        return np.where((ticks - earlier) * self.seconds_per_tick < seconds, np.nextafter(earlier, -np.inf), earlier)


def _describe_time_type(time: object) -> str:
    if not isinstance(time, pd.Timestamp):
        return "a plain number"
    return "a timestamp with a time zone" if time.tzinfo else "a timestamp without a time zone"
