"""The reproduction of the paper: its loads, settings, verdicts and figures."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from federation.instances import get_plan_rows, write_bitbrains_file

import slaplan
from slaplan.federation import simulate
from slaplan.reproductions.federation import claims, experiments
from slaplan.reproductions.federation.assumptions import Assumptions, build_table_1, read_bitbrains
from slaplan.reproductions.federation.experiments import BASELINE, COMBINATIONS, LEVELS, Reading

OVERLOADED = {"peak_utilisation": 1.1}


@pytest.fixture(scope="module")
def trace_directory(tmp_path_factory):
    """Seven VMs whose CPU use in MHz is 100 times their number, plus the tick."""
    directory = tmp_path_factory.mktemp("trace")
    for vm in range(1, 8):
        write_bitbrains_file(directory / f"{vm}.csv", [(300 * tick, 100 * vm + tick) for tick in range(12)])
    return directory


@pytest.fixture(scope="module")
def reproduction(trace_directory):
    options = {"overrides": {"idle_bid": 0.7}, "methods": {"mine": "headroom"}, "data": trace_directory}
    return slaplan.reproduce("federation", quick=True, jobs=1, **options)


def test_quick_run_has_all_claims_tables_and_distances(reproduction):
    assert list(reproduction.tables) == ["fig-3", "fig-4", "table-ablations"]
    assert len(reproduction.claims) == 29
    assert reproduction.settings.set_index("setting").loc["idle_bid", "value"] == "0.7"
    assert "the 7 VMs of the given trace" in " ".join(reproduction.findings.protocol)
    is_proven = reproduction.distances["proven"] > 0
    assert (reproduction.distances["over_optimum"][is_proven] >= 0).all()
    assert reproduction.distances["gap"].isna().tolist() == is_proven.tolist()


def test_user_method_is_in_the_figures_but_not_in_the_ablations(reproduction):
    figure = reproduction.plot("fig-4")
    assert figure.axes[0].get_yscale() == "log"
    assert figure.legends[0].get_texts()[-1].get_text() == "mine"
    assert reproduction.tables["fig-3"]["strategy"].tolist() == [*COMBINATIONS, "mine"] * 2
    assert "mine" not in set(reproduction.tables["table-ablations"]["strategy"])


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("headrom", "headroom"),
        (slaplan.online(type("Invalid", (), {"place": lambda self, site, vm: site.move(vm, 99)})), "host 99"),
    ],
)
def test_bad_method_is_rejected_before_the_experiments(method, message):
    steps = []
    with pytest.raises(slaplan.InputError, match=message):
        slaplan.reproduce("federation", methods=[method], progress=steps.append)
    assert steps == []


@pytest.mark.parametrize("name", ["missing", "empty", "other"])
def test_wrong_data_directory_is_rejected_with_a_remedy(tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "prices.csv").write_text("name,price\nsmall,1\n")
    with pytest.raises(slaplan.InputError, match="a CSV file for each VM") as error:
        slaplan.reproduce("federation", data=tmp_path / name)
    assert str(tmp_path / name) in str(error.value)


def test_trace_is_read_from_its_archive(trace_directory, tmp_path):
    archive = Path(
        shutil.make_archive(tmp_path / "bitbrains" / "rnd", "gztar", trace_directory.parent, trace_directory.name)
    )
    for path in (archive, archive.parent, tmp_path):
        assert np.array_equal(read_bitbrains(path).use, read_bitbrains(trace_directory).use)
    archive.write_text("truncated")
    with pytest.raises(slaplan.InputError, match="cannot be read"):
        read_bitbrains(tmp_path)


def test_bitbrains_providers_get_rotated_vms_of_the_trace(trace_directory):
    problem = build_table_1(Assumptions(), 0, 100, 12, read_bitbrains(trace_directory))
    offsets = set()
    for provider in range(3):
        vm_numbers, ticks = np.divmod(problem.usage.use[problem.vms.owner == provider, 0], 100)
        assert set(vm_numbers.flat) == set(range(1, 8))
        assert (ticks == (ticks[0, 0] + np.arange(12)) % 12).all()
        offsets.add(ticks[0, 0])
    assert len(offsets) > 1


def test_generated_loads_of_the_providers_are_uncorrelated():
    problem = build_table_1(Assumptions(materna_load="bitbrains"), 0, 400, 8640, None)
    loads = [problem.usage.use[problem.vms.owner == provider, 0].sum(axis=0) for provider in range(5)]
    assert np.abs(np.corrcoef(loads) - np.eye(5)).max() < 0.5


def test_default_strategies_are_the_methods_and_share_the_initial_placement():
    assumptions = Assumptions(**OVERLOADED)
    problem = experiments.apply_assumptions(build_table_1(assumptions, 3, 300, 144, None), assumptions)
    plans = []
    for combination in COMBINATIONS:
        plans.append(get_plan_rows(simulate(problem, {"csp1": experiments.create_strategy(combination, assumptions)})))
        assert plans[-1] == get_plan_rows(slaplan.solve(problem, f"combination-{combination}").plan)
    assert len({tuple(rows) for rows in plans}) == 4
    assert len({tuple(row for row in rows if row[0] == 0) for rows in plans}) == 1


def test_every_assumption_changes_the_metrics():
    changes = {
        "peak_utilisation": 0.5,
        "materna_load": "bitbrains",
        "initial_placement": "first-fit",
        "tie_break": "arrival",
        "broker_target": "partners",
        "ltlt_order": "most-used",
        "migration_penalty_factor": 2,
        "shortage_penalty_factor": 2,
        "price_spread": 2,
        "idle_bid": 1,
    }
    assert list(changes) == list(Assumptions.model_fields)
    overrides = {"unchanged": {}} | {name: {name: value} for name, value in changes.items()}
    readings = {name: Reading(Assumptions(**OVERLOADED | values), ["4"], {}) for name, values in overrides.items()}
    profits = experiments.simulate_readings(readings, 3, 300, 144, None).set_index("reading")["profit"]
    assert profits.index[profits == profits["unchanged"]].tolist() == ["unchanged"]


@pytest.mark.parametrize(
    ("gains", "verdict"), [([8, 8.5, 9], "holds"), ([159, 160, 161], "differs"), ([-5, 9, 20], "inconclusive")]
)
def test_verdict_follows_the_data(gains, verdict):
    readings = [BASELINE, claims.PEAK_SIZED, *claims.list_ablation_combinations()]
    index = pd.MultiIndex.from_product([range(3), readings, LEVELS], names=["seed", "reading", "strategy"])
    metrics = [*claims.METRIC_NAMES, "outsourcing_at_list_prices"]
    runs = pd.DataFrame(100.0, index, metrics).reset_index()
    runs["profit"] += np.where(runs["strategy"] == "2", np.take(gains, runs["seed"]), 0)
    verdicts = {claim.statement: claim.verdict for claim in claims.judge_claims(runs)}
    assert verdicts["Combination 2 against 1: higher profit"] == verdict


@pytest.mark.parametrize(
    ("values", "reference", "expected"), [([1, 2], [0, 6], -0.5), ([0, 0], [0, 0], 0), ([1, 0], [0, 0], np.nan)]
)
def test_mean_relative_change_is_that_of_the_means(values, reference, expected):
    changes = claims.compute_relative_changes(pd.Series(values), pd.Series(reference))
    assert changes.mean() == pytest.approx(expected, nan_ok=True)
