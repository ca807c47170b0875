"""The reproduction of the placement paper."""

import pandas as pd
import pytest

import slaplan
from slaplan import InputError
from slaplan.reproductions.placement.assumptions import Assumptions
from slaplan.reproductions.placement.claims import list_hypothesis_groups
from slaplan.reproductions.placement.experiments import EXPERIMENTS, ExperimentRunner, Samples
from slaplan.reproductions.placement.figures import build_chart
from slaplan.reproductions.placement.hypotheses import Hypothesis, HypothesisGroup, assess_groups
from slaplan.reproductions.placement.measurement import ALGORITHMS, RESCHEDULE, Workload, measure_scenario
from slaplan.reproductions.setup import Setup
from slaplan.reproductions.verdicts import assess_level

SMALL = Assumptions(arrival_seconds=0.2)


@pytest.fixture(scope="module")
def reproduction():
    return slaplan.reproduce("placement", quick=True, jobs=1, overrides={"boot_penalty": "launcher"})


def test_quick_mode_has_every_figure_and_claim_under_both_readings(reproduction):
    names = {f"fig-{number}{suffix}" for number in range(6, 14) for suffix in ("", "-every-tenant")}
    assert names | {"table-3"} == reproduction.tables.keys()
    claims = reproduction.claims
    assert {*(f"Fig. {number}" for number in range(6, 14)), "Table 3"} <= set(claims["source"])
    assert not claims["ours"].str.contains(r"\b(?:nan|inf)\b").any()
    headlines = [claim for claim in reproduction.findings.claims if claim.is_headline]
    assert [next(iter(claim.ablations)) for claim in headlines] == ["boot_penalty=every-tenant"] * 6
    assert len(reproduction.plot("fig-7").axes) == 4


def test_costs_are_above_bounds_under_both_readings(reproduction):
    launcher = reproduction.tables["fig-7"]
    assert (launcher["cost"] >= launcher["paper_bound"]).all()
    assert (launcher["cost"] <= reproduction.tables["fig-7-every-tenant"]["cost"]).all()
    distances = reproduction.distances.set_index("proven")
    assert (distances.loc[1, "above_optimum_share"] >= -1e-6).all()
    assert distances.loc[1, "gap_to_bound_share"].isna().all()
    assert distances.loc[0, "above_optimum_share"].isna().all()


def test_launcher_reading_gives_savings_of_figure_7_within_15_points():
    rows = [
        row
        for workload in EXPERIMENTS[7].workloads.values()
        for row in measure_scenario(workload, Assumptions(), 0, ALGORITHMS, {})
    ]
    samples = Samples(pd.DataFrame(rows).query("boot_penalty == 'launcher'"))
    savings = [1 - samples.compute_ratio(metric, RESCHEDULE).mean() for metric in ("cost", "violation_share", "vms")]
    assert savings == pytest.approx([0.5, 0.6, 0.5], abs=0.15)


def test_each_simulation_setting_changes_a_result():
    changes = {
        "editions": "mixed",
        "reservation": "full",
        "fixed_reservation": "accounts",
        "initial_credit": "zero",
        "constant_count": "customers",
        "has_rent_limit": False,
        "response_variation": 0,
        "arrival_seconds": 0.1,
        "arrival_time_scale": 1e6,
        "contract_hours": 100,
        "contract_variation": 0,
        "small_accounts": 50,
        "product_share": 0,
        "growth_share": 1,
        "transfer_seconds_per_account": 10,
        "fixed_penalty": 1000,
    }
    assert Assumptions.model_fields.keys() - changes == {"boot_penalty", "service_quality", "method_time_limit"}

    def measure_costs(assumptions):
        return [row["cost"] for row in measure_scenario(Workload(), assumptions, 0, ("dynamic", "fixed 80%"), {})]

    default_costs = measure_costs(SMALL)
    for key, value in changes.items():
        assert measure_costs(SMALL.model_copy(update={key: value})) != default_costs, key


def test_ablations_are_valid_settings():
    for group in list_hypothesis_groups():
        for hypothesis in group.hypotheses:
            for ablation in (*hypothesis.readings, *hypothesis.ablations):
                assert Assumptions(**ablation) != Assumptions()


def test_ablation_explains_a_difference_and_later_ones_are_skipped(monkeypatch):
    monkeypatch.setattr("slaplan.reproductions.placement.experiments.SEED_COUNT", 1)
    runner = ExperimentRunner(Setup(jobs=1), Assumptions(arrival_seconds=0.02))

    def assess_penalty(samples):
        return assess_level(float(samples.get_values("penalty", RESCHEDULE).max() > 1e9), 1)

    ablations = [{"fixed_penalty": 10**9}, {"editions": "mixed"}]
    (claim,) = assess_groups(runner, [HypothesisGroup("", (7,), [Hypothesis("", "", assess_penalty, ablations)])])
    assert claim.cause == "our assumption"
    assert list(claim.ablations) == ["fixed_penalty=1000000000"]

    hypothesis = Hypothesis("", "", assess_penalty, [{"fixed_penalty": 10**9, "service_quality": "equation"}])
    (claim,) = assess_groups(runner, [HypothesisGroup("", (7,), [hypothesis])])
    assert [ablation.verdict for ablation in claim.ablations.values()] == ["holds"]
    assert claim.cause == "unexplained"


def test_user_method_is_in_figure_and_service_quality_has_both_signs():
    policy = slaplan.online(lambda request, fleet: fleet.launch(request.types[0]))
    runner = ExperimentRunner(Setup(quick=True, jobs=1, methods={"BestFit": policy}), Assumptions())
    table = runner.run_experiment(7, runner.assumptions)
    samples = Samples(table)
    assert (samples.compute_ratio("vms", "BestFit (added)") > 1).any()
    chart = build_chart(7, "fig-7", table)
    assert "BestFit (added)" in [text.get_text() for text in chart.create_figure().legends[0].get_texts()]
    assert "BestFit (added)" in set(chart.table["algorithm"])
    printed = runner.run_experiment(7, Assumptions(service_quality="equation"))
    assert table["quality_improvement_seconds"].any()
    assert printed["quality_improvement_seconds"].equals(-table["quality_improvement_seconds"])


@pytest.mark.parametrize(
    ("method", "message"), [("bestfit", "best-fit"), (slaplan.online(lambda request, fleet: None), "no valid plan")]
)
def test_unusable_method_is_reported_before_experiments(method, message):
    steps = []
    with pytest.raises(InputError, match=message):
        slaplan.reproduce("placement", methods=[method], progress=steps.append)
    assert not steps
