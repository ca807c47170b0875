"""The reproduction of the leases paper."""

from dataclasses import replace

import pandas as pd
import pytest

import slaplan
from slaplan.reproductions import leases as reproduction_package
from slaplan.reproductions.leases import experiments
from slaplan.reproductions.leases.assumptions import Assumptions
from slaplan.reproductions.leases.claims import COMPARISONS

MEMORY_COMPARISON = next(comparison for comparison in COMPARISONS if comparison.source == "Fig. 6")
OTHER_VALUES = {
    "underprovision": False,
    "forward_without_sla": False,
    "threshold_base": "total",
    "live_monitoring": True,
    "load": 2.4,
    "nodes_per_site": 2,
    "give_up": True,
    "lookahead": 0,
    "sample_seconds": 1e6,
}


def measure_without_sla(**settings):
    treatment = experiments.build_treatments(Assumptions(**settings))[experiments.RPCA_WITHOUT_SLA]
    return experiments.run_treatments(1000, {treatment: [60]}, {})[0][0]


@pytest.fixture(scope="module")
def reproduction():
    methods = {"latest": slaplan.online(lambda waiting, now: waiting[-1]), experiments.RPCA: "fifo"}
    with pytest.MonkeyPatch.context() as patch:
        scale = replace(reproduction_package.QUICK, seed_count=1, conditions=("give_up=true",))
        patch.setattr(reproduction_package, "QUICK", scale)
        return slaplan.reproduce("leases", quick=True, jobs=1, methods=methods, overrides={"threshold_base": "total"})


def test_quick_run_has_every_figure_and_separates_optima_from_bounds(reproduction):
    assert list(reproduction.tables) == [*(f"fig-{number}" for number in range(3, 10)), "table-conditions"]
    assert (reproduction.distances["mean_excess"].isna() != reproduction.distances["gap"].isna()).all()
    assert reproduction.distances["mean_excess"].min() >= -1e-9
    claims = reproduction.claims.set_index("claim")
    assert claims.loc["Customers pay less penalty too", "verdict"] == "cannot be tested"
    assert (claims["verdict"] == "cannot be tested").sum() == 3


def test_ablation_is_the_reading_that_is_not_in_force(reproduction):
    assert list(reproduction.findings.claims[0].ablations) == ["threshold_base=available"]


def test_user_methods_are_drawn_without_replacing_the_papers(reproduction):
    labels = [text.get_text() for text in reproduction.plot("fig-6").legends[0].get_texts()]
    assert labels == [experiments.RPCA, experiments.RPCA_WITHOUT_SLA, "latest", "RPCA with SLA (added)"]
    assert reproduction.tables["fig-9"]["latest"].gt(0).all()
    assert "latest" not in reproduction.tables["fig-3"]


@pytest.mark.parametrize(
    ("method", "message"), [("rcpa", "no method 'rcpa'"), (lambda problem: None, "valid plan|not a plan|returned")]
)
def test_faulty_method_fails_before_the_experiments(method, message):
    steps = []
    with pytest.raises(slaplan.InputError, match=message):
        slaplan.reproduce("leases", methods=[method], jobs=1, progress=steps.append)
    assert not steps


def test_every_assumption_changes_a_result():
    assert OTHER_VALUES.keys() == Assumptions.model_fields.keys()
    default = measure_without_sla()
    assert [name for name, value in OTHER_VALUES.items() if measure_without_sla(**{name: value}) == default] == []


def test_memory_penalty_without_sla_does_not_depend_on_stale_monitoring():
    assert measure_without_sla(live_monitoring=True)["memory"] > 0
    assert measure_without_sla(live_monitoring=True, underprovision=False)["memory"] == 0


@pytest.mark.parametrize(
    ("first", "last", "verdict"),
    [
        (-1, [-2, -2.1, -1.9], "holds"),
        (1, [-2, -2.1, -1.9], "differs"),
        (-1, [-2, 2, -1], "inconclusive"),
        (-1, [2, 2.1, 1.9], "differs"),
    ],
)
def test_verdict_follows_the_differences_at_every_point(first, last, verdict):
    rows = pd.DataFrame({"seed": [0, 1, 2] * 2, "point": [1] * 3 + [2] * 3, "memory": [first] * 3 + last})
    proposed, baseline = MEMORY_COMPARISON.get_treatments(Assumptions())
    assert (
        MEMORY_COMPARISON.assess_differences({proposed: rows, baseline: rows.assign(memory=0)}, Assumptions()).verdict
        == verdict
    )
