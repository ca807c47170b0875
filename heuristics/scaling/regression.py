"""The features and estimators of the seasonal forecaster. All values are logarithms of the load."""

import numpy as np

from slaplan.core.arrays import Bools, Floats, Ints

LEVEL_WINDOWS = np.array([2, 4, 8, 16, 64])  # lengths of the moving averages of the level, in intervals
VOLATILITY_WINDOWS = np.array([8, 32, 128])  # lengths of the moving averages of its absolute differences
FEATURE_WINDOW = int(max(*LEVEL_WINDOWS, *VOLATILITY_WINDOWS)) + 1
SEASON_COUNT = 7  # seasons in the profile; with daily seasons, the oldest is the same weekday
DIP_THRESHOLD = 3.0  # in mean absolute differences
LIKELIHOOD_ITERATIONS = 15
MEAN_ERROR = np.sqrt(2 / np.pi)  # the mean absolute deviation of a standard normal distribution
PRIOR_WEIGHT = 8.0  # of the random-walk prior, in observations


def compute_recent_features(level: Floats, origins: Ints) -> tuple[Floats, Floats]:
    """Return the (origins, features) regressors of the mean, and those of the variance."""
    differences = np.abs(level - np.concatenate([level[:1], level[:-1]]))
    momentum = level[origins, None] - _compute_moving_averages(level, origins, LEVEL_WINDOWS)
    volatility = _compute_moving_averages(differences, origins, VOLATILITY_WINDOWS)
    dip = np.minimum(momentum[:, 1:2] + DIP_THRESHOLD * volatility[:, -1:], 0.0)  # often a short outage
    deviations = np.hstack([volatility, np.maximum(momentum, 0.0), dip, np.ones((len(origins), 1))])
    return np.hstack([momentum, dip]), deviations**2


def _compute_moving_averages(values: Floats, origins: Ints, window_lengths: Ints) -> Floats:
    totals = np.concatenate([[0.0], values.cumsum()])
    end = origins[:, None] + 1
    start = np.maximum(end - window_lengths, 0)
    return (totals[end] - totals[start]) / (end - start)


def compute_profiles(level: Floats, is_observed: Bools, period: float, length: int) -> Floats:
    """Return (length, 3): the mean level of earlier seasons, that mean smoothed, and the oldest season smoothed.

    An entry is NaN if no earlier season has an observation for it.
    """
    radius = max(int(period) // 300, 1)
    window_ends = np.minimum(np.arange(len(level)) + radius, len(level) - 1)
    smoothed = _compute_moving_averages(level, window_ends, np.array([2 * radius + 1]))
    values = np.where(is_observed[:, None], np.hstack([level[:, None], smoothed]), 0.0)
    totals = np.zeros((length, 2))
    counts = np.zeros((length, 1))
    oldest = np.full((length, 1), np.nan)
    for season_index in range(1, SEASON_COUNT + 1):
        lag = round(season_index * period)
        size = min(length - lag, len(level))
        if size <= 0:
            break
        totals[lag : lag + size] += values[:size]
        counts[lag : lag + size, 0] += is_observed[:size]
        if season_index == SEASON_COUNT:
            oldest[lag : lag + size, 0] = np.where(is_observed[:size], smoothed[:size, 0], np.nan)
    return np.hstack([totals / np.where(counts > 0, counts, np.nan), oldest])


def fit_ridge(features: Floats, changes: Floats, sample_weights: Floats) -> Floats:
    """Return (leads, features) coefficients. A feature with fewer observations gets a larger penalty."""
    weighted = (features * sample_weights[:, :, None]).transpose(0, 2, 1)
    gram = weighted @ features
    diagonal = np.einsum("lff->lf", gram)
    observation_counts = np.logical_or.accumulate(features != 0, axis=1).sum(axis=1)
    diagonal += PRIOR_WEIGHT * diagonal / np.maximum(observation_counts, 1) + 1e-9
    return np.linalg.solve(gram, weighted @ changes[:, :, None])[:, :, 0]


def fit_variance(regressors: Floats, residuals: Floats, sample_weights: Floats, leads: Ints) -> Floats:
    """Return (leads, regressors) coefficients of the variance, as in a GARCH model. The last is the constant's.

    Only load above the forecast causes violations, so the fit is to the positive residuals. Multiplicative updates
    maximise the Gaussian likelihood and keep the coefficients non-negative.
    """
    regressor_count = regressors.shape[1]
    random_walk = np.zeros((len(leads), regressor_count))
    random_walk[:, : len(VOLATILITY_WINDOWS)] = leads[:, None] / len(VOLATILITY_WINDOWS) / MEAN_ERROR**2
    squares = 2 * np.maximum(residuals, 0.0) ** 2 * sample_weights
    coefficients = squares.sum(axis=1, keepdims=True) / (sample_weights @ regressors + 1e-30) / regressor_count
    for _ in range(LIKELIHOOD_ITERATIONS):
        precision = 1 / (coefficients @ regressors.T + 1e-12)
        coefficients *= (squares * precision**2) @ regressors / ((sample_weights * precision) @ regressors + 1e-30)
    # A forecast that is consistently too high has no positive residuals, but it does have an error.
    bias = (residuals * sample_weights).sum(axis=1) / (sample_weights.sum(axis=1) + 1e-30)
    coefficients[:, -1] += (np.minimum(bias, 0.0) / MEAN_ERROR) ** 2
    sample_counts = np.count_nonzero(sample_weights, axis=1)[:, None]
    return (sample_counts * coefficients + PRIOR_WEIGHT * random_walk) / (sample_counts + PRIOR_WEIGHT)
