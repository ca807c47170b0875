"""Parses timestamps, without guessing a time zone or the order of day and month."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray
from pandas.tseries.api import guess_datetime_format

from slaplan.core.errors import Fault, InputError
from slaplan.io.tables.numbers import NUMBER, SAMPLE_SIZE, match_cells

TIME_OF_DAY = r"(?:[0-9]:[0-9]{2}(?::[0-9]{2})?|T[0-9]{4,6})(?:[.,][0-9]+)?\s*(?:[AaPp][Mm])?\s*"
WITH_TIME_ZONE = rf".*{TIME_OF_DAY}(?:Z|UTC|GMT|[+-][0-9]{{2}}(?::?[0-9]{{2}})?)(?: .*)?"
# CST and IST each name several zones, and programs disagree on whether UTC+2 is east or west of Greenwich.
WITH_AMBIGUOUS_TIME_ZONE = rf".*{TIME_OF_DAY}(?:(?:UTC|GMT)[+-].*|[A-FH-TV-Z][A-Z]{{1,3}}T(?: .*)?)"
TWO_DIGIT_YEAR_DATE = re.compile(
    r"(?P<first>\d{1,2})(?P<separator>[/. -])(?:\d{1,2}|[A-Za-z]{3,9})(?P=separator)(?P<year>\d{2})(?![\d:])"
)
DATE_FIELDS = {"%d": "day", "%m": "month", "%y": "year"}

FaultBuilder: TypeAlias = Callable[[int, str, str], Fault]  # from a cell's index, a message and a remedy


def are_timestamps(columns: Sequence[pa.Array]) -> bool:
    """Return whether the time columns of a table hold timestamps rather than numbers."""
    sample = pa.concat_arrays([text.drop_null().slice(0, SAMPLE_SIZE) for text in columns])
    is_number = match_cells(sample, NUMBER)
    is_date_like = match_cells(sample, ".*[0-9].*[0-9]{2}.*") & ~is_number
    return bool(is_date_like.sum() >= max(is_number.sum(), 1))


def parse_timestamps(
    text: pa.Array, pattern: str | None, build_fault: FaultBuilder, add_note: Callable[[str], None]
) -> ExtensionArray:
    """Parse timestamps that share one format, with NaT for other cells. Those with a time zone become UTC.

    `pattern` is a strptime pattern, or None to detect it.
    """
    if not pattern:
        for time_zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                text.drop_null().slice(0, SAMPLE_SIZE).cast(pa.timestamp("us", time_zone))
                return text.cast(pa.timestamp("us", time_zone)).to_pandas().array.copy()
    codes, distinct_cells = pd.Series(pd.array(text, dtype="str")).factorize()

    def build_distinct_fault(code: int, message: str, remedy: str) -> Fault:
        return build_fault(int((codes == code).argmax()), message, remedy)

    timestamps = _parse_non_iso_timestamps(pd.Series(distinct_cells), pattern, build_distinct_fault, add_note)
    return timestamps.array.take(codes, allow_fill=True)


def _parse_non_iso_timestamps(
    cells: pd.Series, pattern: str | None, build_fault: FaultBuilder, add_note: Callable[[str], None]
) -> pd.Series:
    is_candidate = cells.str.contains("[0-9]")  # pandas would parse "now" as the current time
    if not pattern:
        is_candidate &= ~cells.str.fullmatch(NUMBER)  # pandas would parse 2030 as a year
        has_ambiguous_zone = cells.str.fullmatch(WITH_AMBIGUOUS_TIME_ZONE)
        if has_ambiguous_zone.any():
            index = int(has_ambiguous_zone.argmax())
            message = f"the time zone of {cells[index]!r} is ambiguous."
            raise InputError(build_fault(index, message, "Write it as an offset, as in 2027-01-31 14:00+01:00."))
    first_index = int(is_candidate.argmax())
    has_zone = cells.str.fullmatch(WITH_TIME_ZONE)
    is_inconsistent = (has_zone != has_zone[first_index]) & is_candidate
    if is_inconsistent.any():
        index = int(is_inconsistent.argmax())
        message = f"{cells[index]!r} and {cells[first_index]!r} do not both state a time zone."
        raise InputError(build_fault(index, message, "Give every timestamp one, or none."))
    candidate_cells = cells.where(is_candidate, "?")
    try:
        timestamps_by_pattern = {
            candidate: pd.to_datetime(
                candidate_cells, format=candidate, errors="coerce", utc=bool(has_zone[first_index])
            )
            for candidate in ([pattern] if pattern else _guess_patterns(cells[first_index]))
        }
    except (ValueError, LookupError, OverflowError, re.error) as error:
        remedy = "Set [format] dates to a strptime pattern that fits."
        raise InputError(build_fault(first_index, f"{error}.", remedy)) from None
    return _select_interpretation(cells, timestamps_by_pattern, build_fault, add_note)


def _select_interpretation(
    cells: pd.Series,
    timestamps_by_pattern: Mapping[str, pd.Series],
    build_fault: FaultBuilder,
    add_note: Callable[[str], None],
) -> pd.Series:
    """Return the result of the pattern that parses the most cells, if some cell rules out each conflicting one."""
    failure_counts = {pattern: timestamps.isna().sum() for pattern, timestamps in timestamps_by_pattern.items()}
    best_pattern, *other_patterns = sorted(failure_counts, key=failure_counts.__getitem__)
    timestamps = timestamps_by_pattern[best_pattern]
    for pattern in other_patterns:
        alternative = timestamps_by_pattern[pattern]
        is_different = (timestamps != alternative) & timestamps.notna() & alternative.notna()
        if not is_different.any():
            continue
        is_decisive = timestamps.notna() & alternative.isna()
        if not is_decisive.any():
            tied_patterns = [tied for tied, count in failure_counts.items() if count == failure_counts[best_pattern]]
            fields = " or ".join(f"the {DATE_FIELDS[tied[:2]]}" for tied in tied_patterns if tied[:2] in DATE_FIELDS)
            choices = " or ".join(f'"{tied}"' for tied in tied_patterns)
            index = int(is_different.argmax())
            message = f"{cells[index]!r} may have {fields or 'the day or the month'} first."
            raise InputError(
                build_fault(index, message, f"Write dates as 2027-01-31, or set [format] dates = {choices}.")
            )
        index = int(is_decisive.argmax())
        add_note(str(build_fault(index, f"{cells[index]!r} shows that the dates are written as {best_pattern}.", "")))
    return timestamps


def _guess_patterns(sample: str) -> list[str]:
    """Return the strptime patterns that `sample` may be written in, starting with the day-first one."""
    short_date = TWO_DIGIT_YEAR_DATE.match(sample)
    if short_date:  # pandas guesses only four-digit years
        sample = f"{sample[: short_date.start('year')]}20{sample[short_date.start('year') :]}"
    # pandas guesses a 12-hour clock only from an upper-case time whose hour is the same on the 24-hour clock.
    sample = re.sub(r"(?i)\b\d{1,2}((?::\d{2}){1,2}\s*)[AP]M\b", r"09\1AM", sample)
    with warnings.catch_warnings(action="ignore"):
        is_iso = pd.notna(pd.to_datetime(sample, format="ISO8601", errors="coerce"))
        guess = None if is_iso else guess_datetime_format(sample, dayfirst=not sample[:4].isdigit())
    if guess is None:
        return ["ISO8601"]
    if guess.startswith("%Y"):  # after a leading year, the month always comes first
        return [re.sub("%d(.*)%m", r"%m\1%d", guess)]
    field_orders = (r"%d\1%m", r"%m\1%d")
    patterns = list(dict.fromkeys(re.sub("%[dm](.*)%[dm]", order, guess) for order in field_orders))
    if not short_date:
        return patterns
    if short_date["separator"] in "/-" and len(short_date["first"]) == 2 and "%m" in guess:
        patterns.append(re.sub("%d(.*)%Y", r"%Y\1%d", patterns[0]))
    return [pattern.replace("%Y", "%y") for pattern in patterns]
