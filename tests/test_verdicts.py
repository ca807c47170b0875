"""The rule that judges the papers' claims, and the attribution of causes."""

import numpy as np
import pytest
from scipy import stats

from slaplan.reproductions.claims import Claim
from slaplan.reproductions.verdicts import (
    assess_direction,
    assess_effect,
    assess_level,
    assess_no_effect,
    assess_ranking,
    combine_assessments,
    mark_untestable,
)


@pytest.mark.parametrize(
    ("samples", "paper", "direction", "magnitude", "verdict"),
    [
        ([-0.999, -0.998, -0.9995], -0.982, "agrees", "agrees", "holds"),
        ([1.5, 1.6, 1.7], 0.086, "agrees", "differs", "differs"),
        ([-0.5, -0.51, -0.49], 0.5, "differs", "differs", "differs"),
        ([0.2, 0.5, 0.8, 0.5], 0.5, "agrees", "inconclusive", "inconclusive"),
        ([-0.4, 0.5, 0.2], 0.5, "inconclusive", "inconclusive", "inconclusive"),
        ([0.0, 0.0], 0.5, "differs", "differs", "differs"),
        ([0.5], 0.5, "inconclusive", "inconclusive", "inconclusive"),
        (0.45, 0.5, "agrees", "agrees", "holds"),
    ],
)
def test_direction_and_magnitude_are_judged_separately(samples, paper, direction, magnitude, verdict):
    assessment = assess_effect(samples, paper)
    assert (assessment.direction, assessment.magnitude, assessment.verdict) == (direction, magnitude, verdict)


def test_direction_agrees_with_a_t_test():
    rng = np.random.default_rng(0)
    for _ in range(100):
        samples = rng.normal(rng.normal(), 1, rng.integers(2, 10))
        is_significant = stats.ttest_1samp(samples, 0).pvalue < 0.05
        expected = ("holds" if samples.mean() > 0 else "differs") if is_significant else "inconclusive"
        assert assess_direction(samples, 1).verdict == expected


def test_tolerance_of_a_ratio_is_relative_to_its_distance_from_one():
    assert assess_effect(1.01, 1.1, neutral=1).verdict == "differs"
    assert assess_level(1.01, 1.1).verdict == "holds"


def test_ranking_is_paired():
    base = np.array([10.0, 50.0, 90.0, 30.0])
    samples = {"a": base, "b": base + np.array([1.0, 1.1, 0.9, 1.0]), "c": base + np.array([3.0, -1.0, 2.0, 0.5])}
    assert assess_ranking({name: samples[name] for name in "ab"}, "a", -1).verdict == "holds"
    assert assess_ranking(samples, "a", -1).verdict == "inconclusive"
    assert assess_ranking(samples, "b", -1).verdict == "differs"


def test_combined_claim_takes_the_worst_part():
    parts = {"a": assess_no_effect([0.01, 0.0, 0.02]), "b": assess_no_effect([0.2, 0.21, 0.19])}
    assert [part.verdict for part in parts.values()] == ["holds", "differs"]
    assert combine_assessments(parts).verdict == "differs"
    assert mark_untestable("The paper gives no value.").verdict == "cannot be tested"


@pytest.mark.parametrize(
    ("ablation_value", "contradiction", "expected"),
    [
        (0.5, "", "our assumption"),
        (0.9, "", "our assumption"),
        (0.2, "", "unexplained"),
        (-0.5, "", "unexplained"),
        (0.2, "Table 3 states the opposite.", "the paper contradicts itself"),
    ],
)
def test_an_assumption_is_the_cause_only_if_an_ablation_shows_it(ablation_value, contradiction, expected):
    ablations = {"load=2": assess_effect(ablation_value, 0.5)}
    assert Claim("Fig. 1", "Saving", "50%", assess_effect(0.1, 0.5), ablations, contradiction).cause == expected
    assert Claim("Fig. 1", "Saving", "50%", assess_effect(0.5, 0.5), ablations, contradiction).cause is None


@pytest.mark.parametrize(
    ("ablation_samples", "expected"),
    [
        ([0.3, 0.5, 0.7, 0.45], "our assumption"),
        ([0.15, 0.3, 0.45, 0.3], "unexplained"),
        ([np.nan, np.nan], "unexplained"),
    ],
)
def test_inconclusive_ablation_is_a_cause_only_if_its_mean_is_within_tolerance(ablation_samples, expected):
    ablation = assess_level(ablation_samples, 0.5)
    assert ablation.verdict == "inconclusive"
    assert Claim("Fig. 1", "Share", "50%", assess_level(0.1, 0.5), {"load=2": ablation}).cause == expected


@pytest.mark.parametrize(
    ("values", "ablation_values", "expected"),
    [
        ((0.1, 0.2), (0.9, 0.5), "our assumption"),
        ((0.1, 0.2), (0.95, 0.2), "unexplained"),
        ((0.05, 0.8), (0.2, 0.99), "unexplained"),
        ((0.1, 0.45), (0.5, 0.99), "unexplained"),
    ],
)
def test_ablation_must_explain_every_part_of_a_combined_claim(values, ablation_values, expected):
    def assess_parts(savings):
        return combine_assessments(
            {name: assess_effect(saving, 0.5) for name, saving in zip("ab", savings, strict=True)}
        )

    claim = Claim("Fig. 1", "Savings", "50%", assess_parts(values), {"load=2": assess_parts(ablation_values)})
    assert claim.cause == expected


def test_ablation_that_departs_from_the_paper_is_shown_but_is_no_cause():
    ablations = {"refund=0": assess_effect(0.5, 0.5)}
    claim = Claim("Fig. 1", "Saving", "50%", assess_effect(0.1, 0.5), ablations, diagnostic_settings=["refund=0"])
    assert claim.cause == "unexplained"
    assert claim.format_ablations() == "refund=0, which departs from the paper: 50.0% (holds)"
