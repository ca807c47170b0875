"""Forecasts from the load history, with estimates of their error."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from slaplan.core.arrays import Floats, Ints
from slaplan.core.errors import Fault, InputError
from slaplan.core.settings import SettingsModel, validate_settings
from slaplan.heuristics.scaling import regression
from slaplan.heuristics.scaling.regression import FEATURE_WINDOW, MEAN_ERROR, SEASON_COUNT
from slaplan.heuristics.scaling.time_series import read_history, validate_history

# From the load so far in equal intervals, and a number of intervals, to the load in each and, optionally,
# the mean absolute error.
Forecaster = Callable[[Floats, int], Floats | tuple[Floats, Floats | None]]

MIN_SAMPLE_COUNT = 4  # for an error estimate
MAX_LOG_ERROR = 50.0  # prevents overflow
MIN_PERIOD = 4  # intervals; a shorter season is replaced by a multiple of it
MAX_FIT_CELLS = 150_000  # origins × leads
MIN_ORIGIN_COUNT = 200
TRAINING_HORIZONS = 8  # the origins span at least this multiple of the longest lead
SHORT_LEAD = 8  # intervals; the least time constant with which a deviation from the profile decays


class _Parameters(SettingsModel):
    season: Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Seasonal:
    """A forecaster that corrects the latest load by its recent trend and by the same time in earlier seasons.

    The corrections are a ridge regression of the logarithm for each lead, refitted as the history grows. The mean of
    earlier seasons replaces the regression at leads where its estimated error is smaller. An instance
    caches its fit, so use one for each series.

    Parameters
    ----------
    season
        The length of a season, in intervals.
    corrected
        If False, the forecast is the latest load, and only its error is fitted.
    """

    def __init__(self, season: float, corrected: bool = True) -> None:
        self.season = validate_settings(_Parameters, {"season": season}, "Seasonal").season
        self.corrected = corrected
        self._model: _Model | None = None

    def __call__(self, past: ArrayLike, leads: int) -> tuple[Floats, Floats]:
        """Forecast the next `leads` intervals.

        Parameters
        ----------
        past
            The load in equal intervals, oldest first. NaN is a gap, as is a row missing from a Series with timestamps.
        leads
            The number of intervals to forecast.

        Returns
        -------
        forecast, error
            The load and its estimated mean absolute error, each of shape (leads,). With fewer than four samples the
            error is infinite, and the forecast is the latest load, or 0 if there is none.
        """
        if not isinstance(leads, int | np.integer) or leads < 1:
            raise InputError(Fault(f"leads is {leads!r}.", key="leads", remedy="Pass an integer of at least 1."))
        history = read_history(past)
        gap_length = 0
        if len(history) < FEATURE_WINDOW or np.isnan(history[0]) or not _is_valid_load(history[-FEATURE_WINDOW:]):
            validate_history(history)
            indices = np.flatnonzero(~np.isnan(history))
            if len(indices) < MIN_SAMPLE_COUNT:
                return np.full(leads, history[indices[-1]] if len(indices) else 0.0), np.full(leads, np.inf)
            gap_length = len(history) - 1 - indices[-1]
            history = history[indices[0] : indices[-1] + 1]
        lead_range = range(gap_length + 1, gap_length + leads + 1)
        if self._model is None or not self._model.is_valid_for(history, lead_range):
            validate_history(history)
            period = self.season * math.ceil(MIN_PERIOD / self.season)
            self._model = _Model(history, lead_range, period, self.corrected)
        return self._model.predict_load(history)


def _is_valid_load(values: Floats) -> bool:
    return bool(values.min() >= 0 and values.max() < np.inf)  # NaN fails both


class _Model:
    """One fit to a history whose last value is observed. It serves later calls until the history has grown enough."""

    def __init__(self, history: Floats, lead_range: range, period: float, corrected: bool) -> None:
        self._lead_range = lead_range
        self._leads = np.array(lead_range)
        self._fitted_length = len(history)
        self._fitted_tail = history[-FEATURE_WINDOW:].tobytes()
        self._refit_length = len(history) + max(min(len(history) // 10, int(period) // 2), 1)
        # A lead beyond one season reads the profile at the same phase of the first season, which is known.
        self._season_offsets = (self._leads - 1) // period
        self._phases = self._leads - np.round(self._season_offsets * period).astype(int)

        origin_count = max(MAX_FIT_CELLS // len(lead_range), MIN_ORIGIN_COUNT)
        span = max(origin_count, TRAINING_HORIZONS * lead_range[-1], int(2 * period))
        self._start = max(len(history) - span - len(lead_range) - int(SEASON_COUNT * period) - FEATURE_WINDOW, 0)
        history = history[self._start :]
        is_observed = ~np.isnan(history)
        self._offset = 0.01 * history[is_observed].mean() or 1e-9  # keeps the logarithm of zero load finite
        level = self._compute_level(history)
        self._level_range = level.min(), level.max()
        profile_length = self._refit_length - self._start + self._phases.max()
        self._profiles = regression.compute_profiles(level, is_observed, period, profile_length)

        origins = np.flatnonzero(is_observed[:-1])[-span:]
        if len(origins) > origin_count:  # a fixed stride could alias with the season
            origins = np.sort(np.random.default_rng(0).choice(origins, origin_count, replace=False))
        targets = origins + self._leads[:, None]  # (leads, origins)
        is_known = (targets < len(history)) & is_observed.take(targets, mode="clip")
        changes = np.where(is_known, level.take(targets, mode="clip") - level[origins], 0.0)
        momentum, variance_regressors = regression.compute_recent_features(level, origins)
        features = np.where(is_known[:, :, None], self._build_features(momentum, level[origins], origins), 0.0)
        # The same relative error is more VMs at a higher load.
        sample_weights = np.where(is_known, np.exp(level[origins] - level.max()), 0.0)

        # Overlapping windows are not independent samples: a lead needs a history of three times its length.
        support = np.clip((is_observed.sum() - self._leads) / (2 * self._leads), 0.0, 1.0)
        self._coefficients = np.zeros((len(lead_range), features.shape[2]))
        if corrected:
            self._coefficients = regression.fit_ridge(features, changes, sample_weights) * support[:, None]
        self._change_range = changes.min(initial=0.0), changes.max(initial=0.0)
        residuals = changes - (features @ self._coefficients[:, :, None])[:, :, 0]
        self._variance_coefficients = regression.fit_variance(
            variance_regressors, residuals, sample_weights, self._leads
        )
        self._extrapolation = np.maximum(self._leads / len(history), 1.0)
        # The variance of the difference of two independent samples, extrapolated as a trend beyond the history.
        independent_variance = 2 * level[is_observed].var() * self._extrapolation**2
        self._variance_coefficients[:, -1] += (1 - support) * independent_variance

        profile_residuals = (level - self._profiles[: len(level), 0])[is_observed][-span:]
        profile_residuals = profile_residuals[~np.isnan(profile_residuals)]
        self._profile_variance = independent_variance
        if len(profile_residuals):
            coverage = min(2 * len(profile_residuals) / period, 1.0)
            self._profile_variance = coverage * np.mean(profile_residuals**2) + (1 - coverage) * independent_variance
        short_lead = max(period / 8, SHORT_LEAD)
        regression_variance = (residuals**2).sum(axis=1) / np.maximum(is_known.sum(axis=1), 1)
        self._may_use_profile = corrected & (
            (self._leads > short_lead) | (2 * self._profile_variance < regression_variance)
        )
        self._residual_decay = np.exp(-(self._leads - 1) / short_lead)

    def is_valid_for(self, history: Floats, lead_range: range) -> bool:
        """Return whether `history` continues the fitted one, and a refit is not yet due."""
        return (
            lead_range == self._lead_range
            and self._fitted_length <= len(history) < self._refit_length
            and history[: self._fitted_length][-FEATURE_WINDOW:].tobytes() == self._fitted_tail
        )

    def predict_load(self, history: Floats) -> tuple[Floats, Floats]:
        """Return the load and its mean absolute error at each lead."""
        level = self._compute_level(history[-FEATURE_WINDOW:])
        origin = len(history) - 1 - self._start
        momentum, variance_regressors = regression.compute_recent_features(level, np.array([len(level) - 1]))
        features = self._build_features(momentum, level[-1:], np.array([origin]))[:, 0]
        prediction = level[-1] + (features * self._coefficients).sum(axis=1).clip(*self._change_range)
        variance = self._variance_coefficients @ variance_regressors[0]
        if self._may_use_profile.any():
            # The latest residual shows a level shift that the fitted variance does not yet include.
            residual = np.nan_to_num(level[-1] - self._profiles[origin, 0])
            profile = self._profiles[origin + self._phases, 0] + residual * self._residual_decay
            profile_variance = np.maximum(self._profile_variance * (self._season_offsets + 1), residual**2 / 2)
            use_profile = self._may_use_profile & ~np.isnan(profile) & (profile_variance <= variance)
            prediction = np.where(use_profile, profile, prediction)
            variance = np.where(use_profile, profile_variance, variance)
        load = np.exp(prediction)
        # sinh averages the errors above and below. Near zero load it is far larger than its linear approximation.
        error = load * np.sinh(np.minimum(MEAN_ERROR * np.sqrt(variance), MAX_LOG_ERROR))
        # The variance model diverges on regressors outside its training range, so the observed range caps the error.
        load_range = np.exp(max(self._level_range[1], level.max())) - np.exp(min(self._level_range[0], level.min()))
        return np.maximum(load - self._offset, 0.0), np.minimum(error, load_range * self._extrapolation)

    def _compute_level(self, history: Floats) -> Floats:
        """Return the logarithm of the load, with gaps interpolated."""
        level = np.log(history + self._offset)
        is_missing = np.isnan(level)
        if is_missing.any():
            level[is_missing] = np.interp(np.flatnonzero(is_missing), np.flatnonzero(~is_missing), level[~is_missing])
        return level

    def _build_features(self, momentum: Floats, level: Floats, origins: Ints) -> Floats:
        """Return (leads, origins, features)."""
        at_origins = self._profiles[origins]
        seasonal = self._profiles[origins + self._phases[:, None]] - at_origins
        shared = np.hstack([momentum, at_origins[:, 1:2] - level[:, None]])
        features = np.concatenate([np.broadcast_to(shared, (len(self._leads), *shared.shape)), seasonal], axis=2)
        return np.where(np.isnan(features), 0.0, features)
