"""Means with their confidence intervals, paired tests, and the Holm correction."""

import warnings
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slaplan.core.arrays import Floats

TestName = Literal["t", "wilcoxon"]

CONFIDENCE_LEVEL = 0.95
SIGNIFICANCE_LEVEL = 0.05
TEST_TITLES = {"t": "paired t-test", "wilcoxon": "Wilcoxon signed-rank test"}
_RANK_DECIMALS = 12  # of the largest difference; differences that agree to this precision have tied ranks


class Interval(NamedTuple):
    """A mean and the limits of its confidence interval. What cannot be estimated is NaN."""

    mean: float
    low: float
    high: float


def compute_confidence_interval(values: ArrayLike) -> Interval:
    """Return the mean of the finite values and Student's 95% interval, which needs at least two of them."""
    samples = np.asarray(values, dtype=float)
    samples = samples[np.isfinite(samples)]
    if len(samples) < 2:
        return Interval(float(samples[0]) if len(samples) else np.nan, np.nan, np.nan)
    from scipy.special import stdtrit  # scipy.stats takes a second to import

    margin = stdtrit(len(samples) - 1, (1 + CONFIDENCE_LEVEL) / 2) * samples.std(ddof=1) / np.sqrt(len(samples))
    return Interval(float(samples.mean()), float(samples.mean() - margin), float(samples.mean() + margin))


def compute_margin_of_error(values: ArrayLike) -> float:
    """Return half the width of the mean's confidence interval."""
    interval = compute_confidence_interval(values)
    return interval.high - interval.mean


class PairedOutcome(NamedTuple):
    """The result of a two-sided paired test. What cannot be computed is NaN."""

    statistic: float
    p_value: float
    is_positive: bool  # whether the mean, or the sum of the signed ranks, is above 0


def run_paired_test(differences: ArrayLike, test: TestName) -> PairedOutcome:
    """Test whether paired differences are centred on 0. The p-value is NaN for one pair, and 1 if all of them are 0."""
    samples = np.asarray(differences, dtype=float)
    if len(samples) < 2:
        return PairedOutcome(np.nan, np.nan, False)
    if not samples.any():
        return PairedOutcome(np.nan, 1.0, False)
    from scipy import stats  # it takes a second to import

    with warnings.catch_warnings():
        # Constant differences have no variance, for which SciPy warns and returns the limit, a p-value of 0.
        warnings.filterwarnings("ignore", "Precision loss|divide by zero", RuntimeWarning)
        if test == "t":
            t_result = stats.ttest_1samp(samples, 0.0)
            return PairedOutcome(float(t_result.statistic), float(t_result.pvalue), bool(samples.mean() > 0))
    # Wilcoxon's method discards zeros. Doing so first lets SciPy use the exact distribution.
    scaled = np.round(samples / np.abs(samples).max(), _RANK_DECIMALS)
    nonzero = scaled[scaled != 0]
    rank_result = stats.wilcoxon(nonzero)
    signed_rank_sum = np.sign(nonzero) @ stats.rankdata(np.abs(nonzero))
    return PairedOutcome(float(rank_result.statistic), float(rank_result.pvalue), bool(signed_rank_sum > 0))


def adjust_p_values(p_values: ArrayLike) -> Floats:
    """Return the p-values after Holm's step-down correction. NaN stays NaN, and is not counted as a test."""
    adjusted = np.array(p_values, dtype=float)
    test_count = np.count_nonzero(~np.isnan(adjusted))
    order = np.argsort(adjusted)[:test_count]  # NaN sorts last
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(test_count, 0, -1)).clip(max=1.0)
    return adjusted
