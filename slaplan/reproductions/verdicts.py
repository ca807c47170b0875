"""The one rule that judges the claims of all papers.

A claim is judged in two parts, on the 95% confidence interval of a measured quantity:

- Its *direction* agrees if the interval lies on the claimed side of the neutral value, which means "no effect".
- Its *magnitude* agrees if the interval lies within 25% of the paper's effect.

Either part differs if the interval lies entirely outside that region, and is inconclusive if it lies partly inside.
Samples are one value per seed, and must be paired: the difference or ratio of two methods on the same instance.
A scalar is an exact value, whose interval has no width.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from slaplan.studies.statistics import Interval, compute_confidence_interval

Agreement: TypeAlias = Literal["agrees", "differs", "inconclusive"]
Verdict: TypeAlias = Literal["holds", "differs", "inconclusive", "cannot be tested"]
Sign: TypeAlias = Literal[1, -1]

VERDICTS: tuple[Verdict, ...] = ("holds", "differs", "inconclusive", "cannot be tested")
MAGNITUDE_TOLERANCE = 0.25  # relative to the paper's effect
NEGLIGIBLE_EFFECT = 0.05  # a relative change within this limit counts as "no effect"


@dataclass(frozen=True)
class Assessment:
    """What the measurements say about one claim. A part that the claim does not state is None."""

    measured: str  # our value as it is shown
    test: str  # the test, as a sentence
    direction: Agreement | None = None
    magnitude: Agreement | None = None
    deviation: float = field(default=math.nan, compare=False)  # our mean minus the paper's value, if it has one
    tolerance: float = field(default=math.nan, compare=False)  # the largest absolute `deviation` that agrees
    parts: tuple["Assessment", ...] = ()  # of a claim about several things

    @property
    def verdict(self) -> Verdict:
        """The worse of the two parts."""
        agreement = _select_worst([self.direction, self.magnitude])
        if agreement is None:
            return "cannot be tested"
        return "holds" if agreement == "agrees" else agreement


def assess_direction(samples: ArrayLike, sign: Sign, *, neutral: float = 0.0, format_spec: str = ".1%") -> Assessment:
    """Judge a claim that a quantity is above (`sign` 1) or below (`sign` -1) `neutral`, such as "A costs less"."""
    interval = _estimate_interval(samples)
    test = f"The 95% interval must lie {'above' if sign > 0 else 'below'} {_format_number(neutral, format_spec)}."
    return Assessment(format_estimate(samples, format_spec), test, _compare_direction(interval, neutral, sign))


def assess_effect(samples: ArrayLike, paper: float, *, neutral: float = 0.0, format_spec: str = ".1%") -> Assessment:
    """Judge a claimed effect of size `paper`, such as "A saves 50%". For a ratio, `neutral` is 1."""
    direction = assess_direction(samples, 1 if paper > neutral else -1, neutral=neutral, format_spec=format_spec)
    magnitude = _assess_band(samples, paper, MAGNITUDE_TOLERANCE * abs(paper - neutral), format_spec)
    return replace(magnitude, direction=direction.direction)


def assess_level(samples: ArrayLike, paper: float, *, format_spec: str = ",.0f") -> Assessment:
    """Judge a claimed value that has no direction, such as "14,748 migrations"."""
    return _assess_band(samples, paper, MAGNITUDE_TOLERANCE * abs(paper), format_spec)


def assess_no_effect(relative_changes: ArrayLike) -> Assessment:
    """Judge a claim that a quantity stays the same, from its relative changes."""
    return _assess_band(relative_changes, 0.0, NEGLIGIBLE_EFFECT, ".1%")


def assess_ranking(samples_by_name: Mapping[str, ArrayLike], expected_name: str, sign: Sign) -> Assessment:
    """Judge a claim that `expected_name` has the highest (`sign` 1) or the lowest (`sign` -1) values."""
    values = {name: sign * np.asarray(samples, dtype=float) for name, samples in samples_by_name.items()}

    def compare_with_rivals(name: str) -> Agreement | None:
        leads = (values[name] - rival_values for rival, rival_values in values.items() if rival != name)
        return _select_worst(_compare_direction(_estimate_interval(lead), 0.0, 1) for lead in leads)

    leader = max(values, key=lambda name: float(np.nanmean(values[name])))
    measured = leader if compare_with_rivals(leader) == "agrees" else f"{leader}, without a clear lead"
    test = "Its lead over every other one must have a paired 95% interval above zero."
    return Assessment(measured, test, compare_with_rivals(expected_name))


def combine_assessments(assessments: Mapping[str, Assessment]) -> Assessment:
    """Judge a claim about several things, all of which must hold."""
    parts = assessments.values()
    return Assessment(
        measured="; ".join(f"{name} {part.measured}" for name, part in assessments.items()),
        test=" ".join(dict.fromkeys(part.test for part in parts)),
        direction=_select_worst(part.direction for part in parts),
        magnitude=_select_worst(part.magnitude for part in parts),
        parts=tuple(parts),
    )


def reaches_paper_value(assessment: Assessment, ablation: Assessment) -> bool:
    """Return whether `ablation` moves each part of `assessment` that differs to the paper's value, or beyond it.

    The direction must agree, and an interval that only overlaps the tolerance is not sufficient: a noisy ablation
    would explain any difference.
    """
    if assessment.parts:
        return all(map(reaches_paper_value, assessment.parts, ablation.parts))
    if ablation.verdict == "holds" or "differs" not in (assessment.verdict, ablation.verdict):
        return True
    is_within_tolerance = abs(ablation.deviation) <= ablation.tolerance
    is_beyond = assessment.verdict == "differs" and ablation.deviation * assessment.deviation < 0
    return ablation.direction in ("agrees", None) and (is_within_tolerance or is_beyond)


def mark_untestable(reason: str) -> Assessment:
    """Return the assessment of a claim for which the paper omits something that a test needs."""
    return Assessment("-", reason)


def format_estimate(samples: ArrayLike, format_spec: str = ".1%") -> str:
    """Format the mean of `samples` and, unless it is exact, the half width of its 95% interval."""
    interval = _estimate_interval(samples)
    mean = _format_number(interval.mean, format_spec)
    margin = interval.high - interval.mean
    return f"{mean} ± {_format_number(margin, format_spec)}" if margin > 0 else mean


def _estimate_interval(samples: ArrayLike) -> Interval:
    values = np.asarray(samples, dtype=float)
    if values.ndim == 0:
        return Interval(float(values), float(values), float(values))
    if values.ndim > 1:
        raise ValueError(f"samples must have one value per seed, but has the shape {values.shape}.")
    return compute_confidence_interval(values)


def _compare_direction(interval: Interval, neutral: float, sign: Sign) -> Agreement:
    effects = [sign * (limit - neutral) for limit in (interval.low, interval.high)]
    if all(effect > 0 for effect in effects):
        return "agrees"
    return "differs" if all(effect <= 0 for effect in effects) else "inconclusive"


def _assess_band(samples: ArrayLike, center: float, tolerance: float, format_spec: str) -> Assessment:
    interval = _estimate_interval(samples)
    low = center - tolerance
    high = center + tolerance
    magnitude: Agreement = "inconclusive"
    if low <= interval.low and interval.high <= high:
        magnitude = "agrees"
    elif interval.high < low or high < interval.low:
        magnitude = "differs"
    test = f"The 95% interval must lie from {_format_number(low, format_spec)} to {_format_number(high, format_spec)}."
    return Assessment(format_estimate(samples, format_spec), test, None, magnitude, interval.mean - center, tolerance)


def _select_worst(agreements: Iterable[Agreement | None]) -> Agreement | None:
    present = set(agreements)
    severity_order: tuple[Agreement, ...] = ("differs", "inconclusive", "agrees")
    return next((agreement for agreement in severity_order if agreement in present), None)


def _format_number(value: float, format_spec: str) -> str:
    return "undefined" if math.isnan(value) else f"{value:z{format_spec}}".replace("-", "−")
