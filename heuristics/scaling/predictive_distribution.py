"""A causal forecast of the load's distribution: a regression for its mean and scale, and the empirical residuals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slaplan.core.arrays import Floats

MEAN_HALF_LIVES = (0.5, 2, 6, 20, 80)  # samples
SCALE_HALF_LIVES = (5, 30, 200)  # samples
SURGE_HALF_LIVES = (0.5, 4)  # samples
SURGE_LAG = 6.0  # samples; about how far the slower of those averages trails the faster on a ramp
SURGE_THRESHOLD = 1.5  # in units of the unfitted scale
MIN_LEVEL_SHARE = 0.05  # of the long-run mean load
REFIT_SECONDS = 7200.0
MIN_REFIT_SAMPLES = 4
MEMORY_SECONDS = 7 * 86400.0  # the span of the residuals, and the time constant of the regressions
MAX_RESIDUALS = 12_000
RIDGE_WEIGHT = 20.0  # samples
MAX_NORMALISED_VALUE = 6.0  # limits the influence of one sample on a regression
MAX_SAMPLE_WEIGHT = 10.0  # prevents the first samples after an idle period from dominating a regression
MIN_SCALE_SHARE = 0.002  # of the long-run mean load
MIN_LOAD = 1e-12  # operations per second; prevents a division by zero
MIN_FITTED_SCALE = 0.4  # of the unfitted scale
PRIOR_PROBABILITIES = (np.arange(24) + 0.5) / 24
# Quantiles of Student's t distribution with two degrees of freedom stand in for residuals not yet observed.
PRIOR_RESIDUALS = (2 * PRIOR_PROBABILITIES - 1) / np.sqrt(2 * PRIOR_PROBABILITIES * (1 - PRIOR_PROBABILITIES))


@dataclass(frozen=True, eq=False)
class ForecastBlock:
    """The forecasts made at consecutive samples with one fit. The load is `mean + scale * residual`."""

    samples: slice
    mean: Floats  # (samples,) operations per second
    scale: Floats  # (samples,) operations per second, positive
    residuals: Floats  # ascending, standardised and out of sample


class RidgeRegression:
    """A ridge regression towards `prior` coefficients, which is updated in batches and forgets exponentially."""

    def __init__(self, prior: Floats) -> None:
        self._prior = prior
        self._gram = np.zeros((len(prior), len(prior)))
        self._moments = np.zeros(len(prior))

    def add_samples(self, features: Floats, targets: Floats, decay: float, weights: Floats | float = 1.0) -> None:
        """Multiply the weight of earlier samples by `decay`, and add (samples, features) rows with `weights`."""
        magnitude = np.maximum(np.abs(features).max(axis=1), np.abs(targets))
        weighted = weights * features.T / np.maximum(magnitude / MAX_NORMALISED_VALUE, 1.0) ** 2
        self._gram = decay * self._gram + weighted @ features
        self._moments = decay * self._moments + weighted @ targets

    def predict_targets(self, features: Floats) -> Floats:
        """Return the prediction for each row of `features`."""
        gram = self._gram + RIDGE_WEIGHT * np.eye(len(self._prior))
        return features @ np.linalg.solve(gram, self._moments + RIDGE_WEIGHT * self._prior)


def generate_forecasts(load: Floats, lead: int, interval: float, season_seconds: float) -> Iterator[ForecastBlock]:
    """Yield the forecast of `load[k + lead]` from `load[: k + 1]` for each k. Samples are `interval` seconds apart."""
    unit, mean_features, scale_features = _build_features(load, lead, round(season_seconds / interval))
    surge_floor = _extrapolate_surges(load, unit, lead)
    # The cost of an error is proportional to its size, so samples with a large scale get more weight.
    weights = np.minimum(unit / pd.Series(unit).expanding().mean().to_numpy(), MAX_SAMPLE_WEIGHT)
    mean_model = RidgeRegression(np.zeros(mean_features.shape[1]))
    scale_model = RidgeRegression(np.eye(scale_features.shape[1])[0] * np.sqrt(lead))
    mean, scale = np.zeros((2, len(load)))
    memory = max(int(MEMORY_SECONDS / interval), MAX_RESIDUALS // 10)
    start = 0
    fitted_count = 0
    while start < len(load):
        known_count = max(start - lead, 0)  # the forecasts whose outcome has been observed
        new = slice(fitted_count, known_count)
        outcomes = load[fitted_count + lead : known_count + lead]
        decay = np.exp((fitted_count - known_count) / memory)
        mean_model.add_samples(mean_features[new], (outcomes - load[new]) / unit[new], decay, weights[new])
        scale_model.add_samples(scale_features[new], np.abs(outcomes - mean[new]) / unit[new], decay)
        fitted_count = known_count

        length = max(min(start // 4, int(REFIT_SECONDS / interval)), MIN_REFIT_SAMPLES)
        block = slice(start, min(start + length, len(load)))
        change = unit[block] * mean_model.predict_targets(mean_features[block])
        mean[block] = np.maximum(load[block] + change, surge_floor[block])
        scale[block] = unit[block] * np.maximum(scale_model.predict_targets(scale_features[block]), MIN_FITTED_SCALE)
        origins = np.arange(max(known_count - memory, 0), known_count, -(-memory // MAX_RESIDUALS))
        residuals = (load[origins + lead] - mean[origins]) / scale[origins]
        yield ForecastBlock(block, mean[block], scale[block], np.sort(np.append(residuals, PRIOR_RESIDUALS)))
        start = block.stop


def _extrapolate_surges(load: Floats, unit: Floats, lead: int) -> Floats:
    """Return the linear extrapolation of the load where its rise exceeds the noise, and 0 elsewhere.

    A regression that was fitted on calm traffic expects a rise to revert, which is costly in the first surge.
    """
    fast, slow = (pd.Series(load).ewm(halflife=half_life).mean().to_numpy() for half_life in SURGE_HALF_LIVES)
    rise = fast - slow - SURGE_THRESHOLD * unit
    return np.where(rise > 0, load + lead * rise / SURGE_LAG, 0.0)


def _build_features(load: Floats, lead: int, period: int) -> tuple[Floats, Floats, Floats]:
    """Return the unfitted scale of each sample, and the features of the mean and of the scale in that unit."""
    series = pd.Series(load)
    averages = [series.ewm(halflife=half_life).mean() for half_life in MEAN_HALF_LIVES]
    changes = series.diff().abs().fillna(series / 10)
    long_run_mean = series.ewm(halflife=max(period, 1)).mean()
    # Volatility is averaged relative to the level, so that the scale falls with the load after a surge.
    level = averages[1] + MIN_LEVEL_SHARE * long_run_mean + MIN_LOAD
    volatilities = [level * (changes / level).ewm(halflife=half_life).mean() for half_life in SCALE_HALF_LIVES]
    unit = (sum(volatilities) / len(volatilities) + MIN_SCALE_SHARE * long_run_mean).to_numpy() + MIN_LOAD
    mean_features = [average - series for average in averages]
    smoothing = max(lead, 3)
    seasonal_rise = series * 0.0
    if period > lead + 2 * smoothing:
        # The centred means of earlier seasons end before the current sample.
        smoothed = series.rolling(2 * smoothing + 1).mean()
        for lag in (period - smoothing, 2 * period - smoothing, 7 * period - smoothing):
            mean_features.append(smoothed.shift(lag - lead) - smoothed.shift(lag))
        for lag in (period, 2 * period):
            change = series.shift(lag - lead) - series.shift(lag)
            mean_features.append(change)
            seasonal_rise += change.clip(lower=0).fillna(0.0)
    trend = averages[1] - averages[3]
    surges = [(rise - unit).clip(lower=0) for rise in (trend, averages[0] - averages[2])]
    mean_features += [*surges, (-trend - unit).clip(lower=0)]
    scale_features = [
        pd.Series(unit),
        *surges,
        *volatilities[::2],
        trend.clip(lower=0),
        (-trend).clip(lower=0),
        seasonal_rise,
    ]
    return (
        unit,
        np.nan_to_num(np.column_stack(mean_features)) / unit[:, None],
        np.column_stack(scale_features) / unit[:, None],
    )
