"""Converts the requests' starts and ends to ticks, and checks them."""

import numpy as np

from slaplan.core.arrays import Bools, Floats
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError
from slaplan.io.tables import FaultCollector, Table
from slaplan.problems.placement.settings import Settings

SECONDS_PER_YEAR = 365.25 * 86400
MAX_CONTRACT_YEARS = 30  # A longer contract has a placeholder, such as 1970-01-01 or 2099-12-31, for a date.
UTC_OFFSET_STEP = "15min"  # Midnight in any time zone is a multiple of this in every other.


def read_times(requests: Table, settings: Settings, faults: FaultCollector) -> tuple[Clock, Floats, Floats]:
    """Return the clock, and the start and end of each row in ticks. Errors in rows are added to `faults`."""
    frame = requests.frame
    if "start" not in requests or ("end" not in requests and settings.until is None):
        missing = "end" if "start" in requests else "start"
        remedy = (
            f'Add it, or name the one that holds it: [columns.requests] {missing} = "...". '
            "A snapshot has neither start nor end."
        )
        raise InputError(Fault(f"there is no column {missing!r}.", requests.source_name, column=missing, remedy=remedy))
    clock = Clock.from_times(frame["start"], settings.time_unit, settings.time_zone)
    start = clock.to_ticks(frame["start"], requests.source_name)
    end = clock.to_ticks(frame["end"], requests.source_name) if "end" in requests else np.full(len(frame), np.nan)

    def report(is_faulty: Bools, message: str, remedy: str, key: str | None = None) -> None:
        def describe(row: int) -> str:
            end_text = "" if np.isnan(end[row]) else clock.format_tick(end[row])
            tenant = frame["tenant"].iloc[row]
            return message.format(tenant=repr(tenant), start=clock.format_tick(start[row]), end=end_text)

        faults.add_rows(requests, is_faulty, describe, column="end", key=key, remedy=remedy)

    if not settings.skip_zero_length:
        remedy = (
            "The end is exclusive, so a contract for one day ends on the next day. "
            "Correct the end, or set skip_zero_length = true to leave such rows out."
        )
        is_ambiguous = _mark_ambiguous_zero_lengths(requests, clock, start, end)
        report(is_ambiguous, "tenant {tenant} starts and ends at {start}.", remedy, "skip_zero_length")
    if settings.until is not None:
        until = clock.to_tick(settings.until, "until")
        message = "end is empty, and start {start} is after `until`."
        report(np.isnan(end) & (start > until), message, "Give the row an end, or raise `until`.", "until")
        end = np.where(np.isnan(end), np.maximum(until, start), end)
    report(np.isnan(end), "end is empty.", "Fill it in, or set `until` in the scenario.", "until")
    report(end < start, "end {end} is before start {start}.", "Correct one of them.")
    message = f"tenant {{tenant}} runs from {{start}} to {{end}}, which is over {MAX_CONTRACT_YEARS} years."
    remedy = (
        "If the start is unknown, write that of the period to plan. "
        "If the contract is open-ended, leave its end empty and set `until` in the scenario."
    )
    report(_mark_placeholder_dates(clock, start, end), message, remedy, "until")
    return clock, start, end


def _mark_ambiguous_zero_lengths(requests: Table, clock: Clock, start: Floats, end: Floats) -> Bools:
    """Mark the rows with `start == end` that may mean a whole day or hour, because they do not resolve seconds."""
    is_zero_length = start == end
    if not is_zero_length.any():
        return is_zero_length
    minutes = (np.append(start, end[~np.isnan(end)]) - start.min()) * clock.seconds_per_tick / 60
    if np.allclose(minutes, minutes.round(), rtol=0, atol=1e-3):
        return is_zero_length
    if clock.origin is None:
        return np.zeros(len(start), dtype=bool)
    timestamps = requests.frame["start"].dt.tz_localize(None)
    return is_zero_length & (timestamps == timestamps.dt.floor(UTC_OFFSET_STEP)).to_numpy()


def _mark_placeholder_dates(clock: Clock, start: Floats, end: Floats) -> Bools:
    """Mark the contracts that are too long to be real, if the times are timestamps or count from the Unix epoch."""
    max_ticks = MAX_CONTRACT_YEARS * SECONDS_PER_YEAR / clock.seconds_per_tick
    is_unix_time = clock.seconds_per_tick <= 1 and start.max() > max_ticks
    if clock.origin is None and not is_unix_time:
        return np.zeros(len(start), dtype=bool)
    return end - start > max_ticks
