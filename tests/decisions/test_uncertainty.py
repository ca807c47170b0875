"""The section `[uncertainty]` and its samples."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import slaplan
from slaplan.io.futures import load_future, read_uncertainty

THREE_FUTURES = Path(__file__).parents[1] / "cases" / "three-futures"


def read_samples(distributions, overrides=None, variants=None, **keys):
    section = {"weights": {"base": 1}, "distributions": distributions} | keys
    return read_uncertainty(THREE_FUTURES, overrides, variants, section)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"value": "uniform", "low": 1, "high": 3}, stats.uniform(1, 2)),
        ({"value": "triangular", "low": 1, "mode": 2, "high": 5}, stats.triang(0.25, 1, 4)),
        ({"value": "normal", "mean": 1, "std": 2}, stats.truncnorm(-0.5, np.inf, 1, 2)),
        ({"value": "lognormal", "median": 2, "sigma": "50%"}, stats.lognorm(0.5, scale=2)),
    ],
)
def test_each_stratum_of_the_distribution_has_one_sample(entry, expected):
    uncertainty = read_samples({"requests.cpu": entry}, samples=20, validation_samples=300)
    draws = [future.draws["requests.cpu"] for future in uncertainty.list_futures()]
    assert sorted((20 * expected.cdf(draws)).astype(int)) == list(range(20))
    fresh_draws = [future.draws["requests.cpu"] for future in uncertainty.list_validation_futures()]
    assert stats.kstest(fresh_draws, expected.cdf).pvalue > 0.001
    assert not set(draws) & set(fresh_draws)


def test_discrete_draws_and_variants_follow_their_weights():
    distributions = {
        "requests.cpu": {"value": "integers", "low": 1, "high": 4},
        "vm_types": {"price": {"factor": "choice", "values": ["-50%", 2], "weights": ["75%", "25%"]}},
    }
    futures = read_samples(distributions, samples=8, weights={"low": 0.75, "high": 0.25}).list_futures()
    assert sorted(future.draws["requests.cpu"] for future in futures) == [1, 1, 2, 2, 3, 3, 4, 4]
    assert sorted(future.draws["vm_types.price"] for future in futures) == ["x0.5"] * 6 + ["x2"] * 2
    assert sorted(future.variant for future in futures) == ["high"] * 2 + ["low"] * 6


def test_seed_determines_the_samples():
    def draw_samples(seed):
        return read_samples({"requests.cpu": {"factor": "uniform", "low": 0.5, "high": 1}}, seed=seed).list_futures()

    assert draw_samples(1) == draw_samples(1) != draw_samples(2)


def test_factor_multiplies_the_value_after_variants_and_overrides():
    doubling = {"factor": "choice", "values": [2], "also": ["vm_types.price", "rules.move_fee", "requests.replicas"]}
    variants = {"other": {"vm_types": {"price": "+50%"}, "rules.move_fee": 3, "requests.replicas": 5}}
    uncertainty = read_samples({"requests.cpu": doubling}, {"requests.cpu": "-75%"}, variants, weights={"other": 1})
    problem = load_future(uncertainty, uncertainty.list_futures()[0])
    assert problem.requests[["cpu", "replicas"]].to_numpy().tolist() == [[2, 10]]
    assert (problem.vm_types["price"][0], problem.settings.rules.move_fee) == (3, 6)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"uncertainty.weights.low": 0.15}, r"add up to 0\.9 "),
        ({"uncertainty.weights": {"base": 0.5, "hihg": 0.5}}, "unknown variant 'hihg'. Did you mean 'high'"),
        ({"uncertainty.weights": {"base": 1.5, "low": -0.5}}, "weights.low is -0.5"),
        ({"uncertainty.top_up": 0.3}, "top_up is 0.3"),
        ({"uncertainty.objective": "mean"}, "'expected' or 'worst'"),
        ({"uncertainty.samples": 5}, "no distribution to draw from"),
        ({"uncertainty.fixed": "commitments"}, "no commitments"),
        ({"uncertainty.distributions": {"requests.cpu": {"low": 1, "high": 2}}}, "either factor or value"),
        ({"uncertainty.distributions": {"requests.cpu": {"factor": "gauss"}}}, "unknown distribution 'gauss'"),
        ({"uncertainty.distributions": {"requests.cpu": {"factor": "uniform", "low": 2, "high": 1}}}, "above high"),
        ({"uncertainty.distributions": {"requests.cpu": {"factor": "uniform", "low": -1, "high": 1}}}, "at least 0"),
        ({"uncertainty.distributions": {"variant": {"value": "choice", "values": ["low"]}}}, "cannot draw variant"),
        ({"uncertainty.distributions": {"uncertainty.top_up": {"value": "choice", "values": [2]}}}, "cannot draw"),
        ({"requests.replicas": 3}, "also by the variant"),
        ({"variant": "low"}, "none can be selected"),
        ({"vm_types.quota": 5}, "No plan can serve the future 'high'"),
    ],
)
def test_bad_uncertainty_is_named(overrides, expected):
    with pytest.raises(slaplan.InputError, match=expected):
        slaplan.decide(THREE_FUTURES, overrides, jobs=1)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [("requests.replicas", 2.5, "use integers"), ("requests.cpu", 5, r"\(requests.cpu=5\).*Narrow the ranges")],
)
def test_bad_draw_is_traced_to_its_distribution(key, value, expected):
    distributions = {key: {"value": "choice", "values": [value]}}
    section = {"distributions": distributions, "samples": 1, "validation_samples": 0}
    with pytest.raises(slaplan.InputError, match=expected):
        slaplan.decide(THREE_FUTURES, uncertainty=section, jobs=1)


def test_other_problems_and_scenarios_without_futures_are_refused(tmp_path):
    with pytest.raises(slaplan.InputError, match="applies to placement and scaling"):
        slaplan.load("leases", {"uncertainty.objective": "worst"})
    with pytest.raises(slaplan.InputError, match="applies to placement and scaling"):
        slaplan.decide("leases")
    shutil.copytree(THREE_FUTURES, tmp_path / "case")
    path = tmp_path / "case" / "scenario.toml"
    path.write_text(path.read_text().partition("[variants")[0])
    with pytest.raises(slaplan.InputError, match="has no futures"):
        slaplan.decide(path)
