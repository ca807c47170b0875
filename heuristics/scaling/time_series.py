"""Conversion and validation of the histories and forecasts that users pass as arrays or pandas Series."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from slaplan.core.arrays import Floats
from slaplan.core.errors import Fault, InputError
from slaplan.problems.scaling.timeline import Timeline

MAX_GRID_LENGTH = 10_000_000  # intervals of a history with timestamps
GRID_TOLERANCE = 0.25  # of an interval: the timestamp jitter that is accepted
TIME_INDEXES = (pd.DatetimeIndex, pd.TimedeltaIndex, pd.PeriodIndex)


def get_time_offsets(values: object, parameter: str) -> Floats | None:
    """Return each value's seconds after the earliest, or None unless `values` is a Series with a time index."""
    if not isinstance(values, pd.Series) or not isinstance(values.index, TIME_INDEXES) or values.empty:
        return None
    index = values.index.to_timestamp() if isinstance(values.index, pd.PeriodIndex) else values.index
    if index.hasnans or index.has_duplicates:
        message = f"The index of {parameter} has a missing or duplicate timestamp."
        raise InputError(Fault(message, key=parameter, remedy="Pass one value for each timestamp."))
    return pd.TimedeltaIndex(index - index.min()).total_seconds().to_numpy()


def read_history(past: ArrayLike) -> Floats:
    """Return the load in equal intervals, with NaN in the gaps. An array of floats is not copied."""
    history = _convert_to_array(past, "past")
    offsets = get_time_offsets(past, "past")
    if offsets is None or len(offsets) == 1:
        return history
    order = np.argsort(offsets)
    differences = np.diff(offsets[order])
    interval = np.quantile(differences, 0.5, method="lower")
    interval_counts = np.maximum(np.round(differences / interval), 1)
    if (
        np.abs(differences / interval - interval_counts).max() > GRID_TOLERANCE
        or interval_counts.sum() > MAX_GRID_LENGTH
    ):
        raise InputError(
            Fault(
                f"The timestamps of past do not fit a grid of at most {MAX_GRID_LENGTH:,} intervals of {interval:g} s.",
                key="past",
                remedy="Resample it to the interval in which season is given, as in past.resample('5min').mean().",
            )
        )
    indices = np.append(0, interval_counts.cumsum()).astype(int)
    grid = np.full(indices[-1] + 1, np.nan)
    grid[indices] = history[order]
    return grid


def validate_history(history: Floats) -> None:
    """Raise InputError if a load is negative or infinite."""
    invalid = np.flatnonzero((history < 0) | np.isinf(history))
    if len(invalid):
        message = f"past[{invalid[0]}] is {history[invalid[0]]:g}, but a load is finite and not negative."
        raise InputError(Fault(message, key="past", remedy="Use NaN for a missing sample."))


def build_timeline(
    forecast: ArrayLike, error: ArrayLike | None, hedge: float, interval_seconds: float, prices: Floats
) -> tuple[Timeline, bool]:
    """Validate a forecast, and return it as a step function of time.

    A value of a Series with a time index holds until the next timestamp, and the earliest timestamp is time 0.
    Any other value holds for `interval_seconds`.

    Returns
    -------
    timeline
        The load, with `hedge` times the error.
    is_error_known
        False if `error` is infinite. The timeline then has no error.
    """
    load = _convert_to_array(forecast, "forecast")
    if not len(load) or not (load.min() >= 0 and load.max() < np.inf):
        message = "forecast is empty, or has a rate that is missing, infinite or negative."
        raise InputError(Fault(message, key="forecast", remedy="Pass one or more rates, each finite and at least 0."))
    margin = _read_error(error, forecast, len(load))
    offsets = get_time_offsets(forecast, "forecast")
    if offsets is None:
        edges = np.arange(len(load) + 1) * interval_seconds
    else:
        order = np.argsort(offsets)
        edges = np.append(offsets[order], offsets.max() + interval_seconds)
        load = load[order]
        margin = margin[order]
    is_error_known = bool(margin.max() < np.inf)
    hedged = margin * hedge if is_error_known and hedge and margin.any() else None
    return Timeline(edges, load, np.repeat(prices[None], len(load), axis=0), hedged), is_error_known


def _read_error(error: ArrayLike | None, forecast: ArrayLike, rate_count: int) -> Floats:
    """Return one error for each rate, in the order of `forecast`."""
    if get_time_offsets(error, "error") is not None:
        assert isinstance(error, pd.Series)
        if isinstance(forecast, pd.Series) and forecast.index.isin(error.index).all():
            error = error.reindex(forecast.index)
        elif len(error) > 1:
            message = "error has timestamps, but they differ from those of forecast."
            raise InputError(Fault(message, key="error", remedy="Pass both as Series with the same index."))
    values = _convert_to_array(0.0 if error is None else error, "error")
    if len(values) not in (1, rate_count) or not values.min() >= 0:
        message = f"error has a missing or negative value, or its length of {len(values)} does not match forecast."
        raise InputError(Fault(message, key="error", remedy=f"Pass one number, or one for each of {rate_count} rates."))
    return values + np.zeros(rate_count)


def _convert_to_array(values: ArrayLike, parameter: str) -> Floats:
    try:
        array = np.atleast_1d(np.asarray(values, dtype=float))
        if array.ndim == 1:
            return array
    except (TypeError, ValueError):
        pass
    message = f"{parameter} is not a one-dimensional sequence of numbers."
    raise InputError(Fault(message, key=parameter, remedy="Pass the rates as a list, an array or a Series."))
