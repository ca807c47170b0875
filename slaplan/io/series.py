"""Time series logic that problems share: sampling intervals, gaps, stray dates, clock changes and label columns."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from slaplan.core.arrays import Bools, Floats, Ints
from slaplan.core.clock import Clock
from slaplan.core.errors import Fault, InputError, suggest_name
from slaplan.core.settings import normalize_header
from slaplan.io.tables import Table
from slaplan.io.tables.unused_columns import describe_unused_columns

Gaps = Literal["hold", "interpolate", "zero"]
Labels = Mapping[str, str]
# `--set` and TOML parse an unquoted label value such as 200 as a number.
LabelValue = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]

GAPS_REMEDY = (
    'Set gaps = "hold" to keep the last value, gaps = "interpolate" to interpolate linearly, '
    'or gaps = "zero" if idle periods were omitted.'
)
TIME_ZONE_REMEDY = 'Set time_zone to the zone of the timestamps, as in time_zone = "Europe/Berlin", or export in UTC.'
MIN_INTERVAL_SECONDS = 1e-6
MIN_GRID_SECONDS = 10.0  # arbitrary times that are rounded to seconds lie on a finer grid by coincidence
MIN_SPACINGS_FOR_DIVISOR = 8
MIN_COUNTER_INCREASES = 24  # hand-written tables often hold a shorter ramp
JITTER = 0.1  # of the interval
NEGLIGIBLE_SHARE = 0.01
SHORT_GAP_INTERVALS = 3
LOOKBACK_SECONDS = 300.0  # Prometheus holds a sample this long
STRAY_SECONDS = 7 * 86400.0
# One zone for each common daylight saving rule.
DAYLIGHT_SAVING_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Santiago"),
    *("Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem", "Africa/Cairo"),
)
LABEL_HEADER = re.compile(
    r"(series|metric|label|legend|target|pod|container|instance|host|node|server|service|app|application|job|"
    r"namespace|cluster|region|zone|availability_?zone|endpoint|handler|route|tenant|_?name_?|le|quantile)(_?(name|id))?"
)
CALENDAR_HEADER = re.compile(
    r"(.*_)?(is_?)?(date|time|timestamp|year|month|week|weekday|weekend|day|dow|hour|minute|holiday)(_?of.*|_name)?"
)


@dataclass(frozen=True)
class Sampling:
    """How a series is sampled.

    Attributes
    ----------
    interval
        The usual number of seconds between samples.
    max_spacing
        The longest spacing, in seconds, that is not a gap.
    is_regular
        Whether the samples follow a fixed interval.
    """

    interval: float
    max_spacing: float
    is_regular: bool


def estimate_sampling(spacings: Floats, min_grid_seconds: float = np.inf) -> Sampling:
    """Estimate how a series is sampled.

    Parameters
    ----------
    spacings
        The positive spacings, in seconds, between consecutive samples.
    min_grid_seconds
        For a series that may omit most of its rows, as counts of idle periods are omitted: if all samples lie on a
        grid of at least this many seconds, that grid is the interval, however few of its points have a sample.
    """
    if spacings.min() == spacings.max():
        interval = max(round(float(spacings[0]), 6), MIN_INTERVAL_SECONDS)
        return Sampling(interval, 1.5 * interval, is_regular=True)
    interval = float(np.quantile(spacings, 0.5, method="lower"))
    regular_share = _is_near(spacings, interval).mean()
    if regular_share < 0.8 or spacings.min() >= min_grid_seconds:
        # With many samples missing, the median is itself a gap, and the shortest spacing is the interval.
        shortest = spacings[spacings <= spacings.min() * (1 + 2 * JITTER)]
        base = float(np.quantile(shortest, 0.5, method="lower"))
        is_frequent = regular_share < 0.8 and len(shortest) >= 0.2 * len(spacings) and interval <= 30 * base
        # One extra row in a regular series makes two short spacings, which are no grid.
        is_sparse = base >= min_grid_seconds and (len(shortest) > 2 or regular_share < 0.5)
        if (is_frequent or is_sparse) and (np.abs(spacings / base - np.rint(spacings / base)) <= JITTER).all():
            interval = base
            regular_share = 1.0
        elif regular_share < 0.5 and len(spacings) >= MIN_SPACINGS_FOR_DIVISOR:
            divisor = float(np.gcd.reduce(np.rint(spacings).astype(np.int64)))  # no two samples are adjacent
            if divisor >= max(min_grid_seconds, MIN_GRID_SECONDS):
                interval = divisor
                regular_share = 1.0
    interval = max(round(interval, 6), MIN_INTERVAL_SECONDS)
    if regular_share >= 0.5:
        return Sampling(interval, 1.5 * interval, is_regular=True)
    return Sampling(interval, 5 * float(np.quantile(spacings, 0.75, method="lower")), is_regular=False)


def _is_near(spacings: Floats, interval: float) -> Bools:
    return np.abs(spacings - interval) <= JITTER * interval


def is_short_gap(gap_seconds: Floats, interval: float) -> Bools:
    """Return, for each gap, whether it is no longer than a few missed scrapes."""
    return gap_seconds <= max((SHORT_GAP_INTERVALS + JITTER) * interval, LOOKBACK_SECONDS)


def are_gaps_negligible(gap_seconds: Floats, period_seconds: float, interval: float) -> bool:
    """Return whether every gap is short and all together cover at most 1% of the period."""
    return bool(is_short_gap(gap_seconds, interval).all() and gap_seconds.sum() <= NEGLIGIBLE_SHARE * period_seconds)


def fill_gaps(times: Floats, values: Floats, ends: Floats, query_times: Floats, gaps: Gaps) -> Floats:
    """Evaluate a series at `query_times`.

    Parameters
    ----------
    times, values, ends
        Each sample's start in ascending order, its value (NaN if missing), and the end of the period that it covers.
    query_times
        The times to evaluate.
    gaps
        The value where no sample applies. "hold" and "interpolate" extend the first and the last value outwards.
    """
    is_known = ~np.isnan(values)
    times = times[is_known]
    values = values[is_known]
    ends = ends[is_known]
    index = times[1:].searchsorted(query_times, side="right")
    if gaps == "hold":
        return values[index]
    is_covered = (times[index] <= query_times) & (query_times < ends[index])
    return np.where(is_covered, values[index], 0.0 if gaps == "zero" else np.interp(query_times, times, values))


def find_outages(seconds: Floats, min_seconds: float = STRAY_SECONDS, factor: float = 2.0) -> Bools:
    """Mark the spacings of an ascending series that separate it into distant clusters.

    Such a spacing is longer than `min_seconds`, than 20 median spacings, and than `factor` times the sum of the
    ordinary spacings. The result has one entry for each spacing.
    """
    spacings = np.diff(seconds)
    is_outage = spacings > min_seconds
    if is_outage.any():
        is_outage &= spacings > 20 * np.quantile(spacings, 0.5, method="lower")
        is_outage &= spacings > factor * spacings[~is_outage].sum()
    return is_outage


def find_stray_times(seconds: Floats) -> Bools:
    """Mark the few samples at either end of an ascending series that are far from all the others."""
    is_stray = np.zeros(len(seconds), dtype=bool)
    if len(seconds) < 3:
        return is_stray
    is_far = find_outages(seconds)
    max_stray_count = min(max(2, len(seconds) // 20), (len(seconds) - 1) // 2)
    for count_before in (np.flatnonzero(is_far) + 1).tolist():
        if count_before <= max_stray_count:
            is_stray[:count_before] = True
        elif len(seconds) - count_before <= max_stray_count:
            is_stray[count_before:] = True
    return is_stray


def find_clock_changes(local_times: pd.DatetimeIndex, kind: Literal["repeated", "skipped"]) -> Bools:
    """Mark the timestamps without an offset that daylight saving time repeats, or skips, in some common zone."""
    is_affected = np.zeros(len(local_times), dtype=bool)
    for zone in DAYLIGHT_SAVING_ZONES:
        if kind == "repeated":
            is_affected |= local_times.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
        else:
            is_affected |= local_times.tz_localize(zone, ambiguous=True, nonexistent="NaT").isna()
    return is_affected


def find_skipped_hours(clock: Clock, gap_start_seconds: Floats, gap_seconds: Floats, interval: float = 3600.0) -> Bools:
    """Mark the gaps in timestamps without an offset that may be the hour that daylight saving time skips.

    `gap_start_seconds` counts from the origin of `clock`, and `interval` is the sampling interval in seconds.
    """
    if clock.origin is None or clock.origin.tz is not None:
        return np.zeros(len(gap_seconds), dtype=bool)
    is_skipped = np.abs(gap_seconds - 3600) <= JITTER * min(interval, 3600)
    start_times = clock.to_times(gap_start_seconds[is_skipped] / clock.seconds_per_tick)
    is_skipped[is_skipped] = find_clock_changes(pd.DatetimeIndex(start_times), "skipped")
    return is_skipped


def is_counter(values: Floats, has_counter_name: bool = False, min_increases: int = MIN_COUNTER_INCREASES) -> bool:
    """Return whether a series is a cumulative counter: apart from resets, it only grows.

    Parameters
    ----------
    values
        The samples in time order, without NaN.
    has_counter_name
        Whether the metric is named as a counter, in which case less evidence suffices.
    min_increases
        The number of increases that marks a counter. Half as many suffice for a series that starts near zero.
    """
    changes = np.diff(values)
    increases = changes[changes > 0]
    decreases = -changes[changes < 0]
    if not len(increases):
        return has_counter_name and not len(decreases)
    if has_counter_name:
        are_resets = (values[1:] < 0.5 * values[:-1])[changes < 0].all()
        return bool(len(decreases) <= (0.34 if are_resets else 0.1) * len(increases))
    if len(decreases) > 0.1 * len(increases):
        return False
    usual_increase = np.median(increases)
    # In a sum of counters, one process's restart is a partial drop, but still far larger than an increase.
    if (decreases <= 3 * usual_increase).any():
        return False
    if (values != np.rint(values)).any():  # only averaging makes a counter fractional
        return len(increases) >= 3 * min_increases and has_noisy_increases(values)
    if len(decreases):
        has_stopped = not changes[np.flatnonzero(changes < 0)[-1] + 1 :].any() and changes[-1] == 0
        return len(increases) >= min_increases and not has_stopped
    if values[0] > 0 and np.ptp(changes) > 0.1 * usual_increase:
        growth = changes / values[:-1]
        if np.ptp(growth) < 0.02 * growth.mean():  # compound growth of a load
            return False
    if values[0] > 200 * usual_increase:  # a short window of a counter that has run for long
        return len(increases) >= 3
    return len(increases) >= (min_increases // 2 if values[0] <= 1.5 * usual_increase else min_increases)


def has_noisy_increases(values: Floats) -> bool:
    """Return whether the increases fluctuate as measured traffic does, unlike those of a computed ramp."""
    if len(values) < 4:
        return False
    return bool(np.median(np.abs(np.diff(values, 3))) > 0.05 * np.median(np.abs(np.diff(values))))


def find_label_columns(
    cells: pd.DataFrame, times: Floats, entities: Ints | None = None, allow_succession: bool = False
) -> list[str]:
    """Find the unused columns of a table that distinguish several time series.

    Parameters
    ----------
    cells
        The unused columns as text, as `Table.read_unused_columns` returns them.
    times
        Each row's time as a number.
    entities
        Each row's code in the column that is meant to distinguish series, such as the VM or its type.
    allow_succession
        If True, a label's name does not suffice: its values must also share times or interleave within an entity. The
        host of a VM that migrates once is then no label.

    Returns
    -------
    list of str
        The headers of the columns that vary within an entity and either have the name of a label, or distinguish rows
        with equal times, or alternate as interleaved series do.
    """
    entities = np.zeros(len(times), dtype=np.int64) if entities is None else entities
    order = np.lexsort((times, entities))
    times = times[order]
    is_same_entity = np.diff(entities[order]) == 0
    is_same_time = is_same_entity & (np.diff(times) == 0)
    text_headers = []
    numeric_headers = []
    for header in cells.columns:
        name = normalize_header(header)
        codes, distinct = pd.factorize(cells[header])
        codes = codes[order]
        is_change = is_same_entity & (np.diff(codes) != 0)
        if not is_change.any() or CALENDAR_HEADER.fullmatch(name):
            continue
        has_repeats = 2 * len(distinct) <= len(codes)
        separates_times = 4 * (is_change & is_same_time).sum() >= len(codes)
        if LABEL_HEADER.fullmatch(name):
            if (
                not allow_succession
                or (is_change & is_same_time).any()
                or _find_interleaved(codes, times, entities[order]).any()
            ):
                text_headers.append(header)
        elif not distinct[:100].str.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?\s*\S*|null|NaN|undefined|").all():
            is_filled = 2 * (cells[header] == "").sum() <= len(codes)
            if separates_times or (
                has_repeats and is_filled and _find_interleaved(codes, times, entities[order]).any()
            ):
                text_headers.append(header)
        elif has_repeats and (separates_times or _find_interleaved(codes, times, entities[order]).all()):
            numeric_headers.append(header)
    return text_headers or numeric_headers  # a numeric column beside a text label is another measurement


def _find_interleaved(codes: Ints, times: Floats, entities: Ints) -> Bools:
    """Return, for each label of each entity, whether its rows are evenly spaced and alternate with others."""
    rows = pd.DataFrame({"time": times, "index": np.arange(len(times))})
    groups = entities * (codes.max() + 1) + codes
    steps = rows.groupby(groups).diff()
    usual = steps["time"].groupby(groups).transform("median")
    is_interleaved = (steps["index"] > 1) & ((steps["time"] - usual).abs() <= JITTER * usual)
    counts = is_interleaved.groupby(groups).agg(["sum", "size"])
    min_count = 1 if len(times) <= 6 else 2
    return ((counts["sum"] >= min_count) & (counts["sum"] >= 0.8 * (counts["size"] - 1))).to_numpy()


def mark_columns_used(table: Table, headers: Collection[str]) -> Table:
    """Return `table` without `headers` among its unused columns, and in the note that names those."""
    marked = replace(table, unused_columns=tuple(header for header in table.unused_columns if header not in headers))
    outdated = describe_unused_columns(table)
    if not set(outdated) & set(table.notes):
        return marked
    return replace(
        marked, notes=(*(note for note in table.notes if note not in outdated), *describe_unused_columns(marked))
    )


def format_labels(labels: Labels) -> str:
    """Format labels as a TOML inline table that can be pasted into a scenario."""
    pairs = (
        f"{name if re.fullmatch('[A-Za-z0-9_-]+', name) else json.dumps(name)} = {json.dumps(value)}"
        for name, value in labels.items()
    )
    return f"{{ {', '.join(pairs)} }}"


def match_labels(label_sets: Sequence[Labels], selector: Labels, source: str, key: str) -> Bools:
    """Mark the label sets that `selector` matches. As in Prometheus, an absent label equals an empty one.

    Raises
    ------
    InputError
        If none matches. The fault names `source` and the scenario key `key`.
    """
    expected = {normalize_header(name): value for name, value in selector.items()}
    normalized = [{normalize_header(name): value for name, value in labels.items()} for labels in label_sets]
    is_match = np.array([all(labels.get(name, "") == expected[name] for name in expected) for labels in normalized])
    if is_match.any():
        return is_match
    hint = f"Its first series is {format_labels(label_sets[0])}."
    for name, value in expected.items():
        known = list(dict.fromkeys(labels[name] for labels in normalized if name in labels))
        if known and value not in known:
            hint = suggest_name(value, known[:5000])
    raise InputError(
        Fault(f"no series matches {format_labels(selector)}.", source, key=key, remedy=f"Correct {key}. {hint}")
    )
