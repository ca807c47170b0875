"""A benchmark's paired tests, checked against SciPy, and the winner that follows from them."""

import numpy as np
import pytest
from scipy import stats
from studies.synthetic_studies import build_study

import slaplan
from slaplan.studies.benchmarks.benchmark import Benchmark
from slaplan.studies.statistics import adjust_p_values


@pytest.mark.parametrize(("test", "reference"), [("t", stats.ttest_rel), ("wilcoxon", stats.wilcoxon)])
@pytest.mark.parametrize(("pairs", "expected_pairs"), [("all", ["ba", "ca", "cb"]), ("baseline", ["ba", "ca"])])
def test_p_values_match_scipy(test, reference, pairs, expected_pairs):
    generator = np.random.default_rng(0)
    costs = {name: generator.normal(mean, 4, 12) for name, mean in (("a", 100), ("b", 97), ("c", 90))}
    table = build_study(Benchmark, costs).compute_tests(test, pairs)
    assert (table["method"] + table["rival"]).tolist() == expected_pairs
    expected = [reference(costs[rival] / costs["a"], costs[method] / costs["a"]) for method, rival in expected_pairs]
    assert table["statistic"].tolist() == pytest.approx([result.statistic for result in expected])
    assert table["p_value"].tolist() == pytest.approx([result.pvalue for result in expected])
    assert table["p_holm"].tolist() == pytest.approx(adjust_p_values([result.pvalue for result in expected]))
    assert table["verdict"].tolist() == np.where(table["p_holm"] < 0.05, "cheaper", "undecided").tolist()


def test_holm_correction_is_monotone_and_skips_missing_values():
    adjusted = adjust_p_values([0.04, 0.01, np.nan, 0.035, 0.6, 0.9])
    assert adjusted.tolist() == pytest.approx([0.14, 0.05, np.nan, 0.14, 1, 1], nan_ok=True)


def test_winner_needs_significance_after_the_correction():
    costs = {"a": [100] * 4, "b": [95, 86, 91, 96]}
    assert build_study(Benchmark, costs).answer()[0].startswith("b gives the cheapest")
    headline = build_study(Benchmark, costs | {"c": [101, 99, 120, 90]}).answer()[0]
    p_value = stats.ttest_rel(costs["a"], costs["b"]).pvalue
    assert p_value < 0.05 < 3 * p_value
    assert headline.startswith("There is no clear winner") and f"p = {3 * p_value:.4f}" in headline


def test_winner_uses_the_selected_test():
    study = build_study(Benchmark, {"a": [100] * 4, "b": [90, 91, 89, 88]})
    assert study.answer()[0].startswith("b gives the cheapest")
    study.index["test"] = "wilcoxon"
    assert "Wilcoxon signed-rank test, Holm-adjusted p = 0.1250" in study.answer()[0]


def test_seeds_of_one_instance_are_one_sample():
    table = build_study(Benchmark, {"a": [100] * 9, "b": range(50, 59)}, axis="seed").tests
    assert table[["pairs", "verdict"]].to_numpy().tolist() == [[1, "undecided"]] and table["p_holm"].isna().all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("test", ["t", "wilcoxon"])
@pytest.mark.parametrize(
    ("rival_costs", "verdict"),
    [([7] * 6, "same"), ([7 + 1e-12] * 6, "same"), ([7] * 5 + [6], "undecided"), ([6] * 6, "cheaper")],
)
def test_ties_and_constant_differences_give_a_p_value(test, rival_costs, verdict):
    study = build_study(Benchmark, {"a": [7] * 6, "b": rival_costs})
    study.index["test"] = test
    assert study.tests["verdict"].tolist() == [verdict] and study.tests["p_holm"].between(0, 1).all()
    assert "nan" not in study.answer()[0]


def test_only_comparable_methods_are_paired():
    costs = {"a": [9, 9], "b": [8, 8], "stopped": [1, 1], "x": [5, 5], "y": [4, 4]}
    flags = {("stopped", 1): {"cut_off": True}, "x": {"sees_future": True}, "y": {"sees_future": True}}
    study = build_study(Benchmark, costs, flags=flags)
    assert (study.tests["method"] + study.tests["rival"]).tolist() == ["ba", "yx"]
    assert study.compute_tests(pairs="baseline")["verdict"].tolist() == ["cheaper", "not comparable", "not comparable"]


def test_study_without_competing_methods_has_an_empty_table():
    study = build_study(Benchmark, {"a": [1, 1], "b": [2, 2]}, flags={name: {"cut_off": True} for name in "ab"})
    assert study.tests.empty and "p holm" in study.latex("tests") and "p holm" in study.markdown("tests")
    assert study.answer()[0].startswith("There is no winner")


def test_unknown_test_is_refused_before_any_run():
    with pytest.raises(slaplan.InputError, match="Use one of: t, wilcoxon"):
        slaplan.benchmark("absent", test="sign")
