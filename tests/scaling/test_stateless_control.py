import json

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import slaplan
from slaplan.cli import app
from slaplan.scaling import Scaling
from slaplan.studies.tuning.search import simulate_controller, tune_threshold

SCENARIO = """problem = "scaling"
vm_types = "vm_types.csv"
[transition]
overlap = true
boot_seconds = 60
min_nodes = 2
[limits]
max_violation_share = 0.002
"""


def generate_workload(sample_count, seed=0):
    noise = np.random.default_rng(seed).lognormal(0, 0.08, sample_count)
    rate = (1500 + 900 * np.sin(np.arange(sample_count) / 30)) * noise
    return pd.DataFrame({"time": pd.date_range("2020-01-06", periods=sample_count, freq="min"), "rate": rate})


def build_pods(rates, initial, **transition):
    workload = pd.DataFrame({"time": np.arange(len(rates)) * 15, "rate": rates})
    vm_types = pd.DataFrame({"type": ["pod"], "price": 0.04, "count": 200, "initial": initial, "throughput": 100})
    transition = {"overlap": True} | transition
    return Scaling(workload=workload, vm_types=vm_types, penalty_per_violation=1e-4, transition=transition)


def list_changes(problem, method, **options):
    return slaplan.solve(problem, method, **options).plan.changes.to_numpy().tolist()


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    (tmp_path / "vm_types.csv").write_text("type,price,count,throughput\nweb,0.1,60,100\n")
    return tmp_path


def load_with_workload(scenario, workload):
    workload.to_csv(scenario / "workload.csv", index=False)
    return slaplan.load(scenario, {"workload": "workload.csv"})


def test_threshold_reconciles_while_pods_boot():
    assert list_changes(build_pods([1400] * 6, 1, boot_seconds=240), "threshold") == [[15, 5], [30, 10], [45, 20]]


def test_threshold_ignores_unready_pods_for_scale_down():
    problem = build_pods([560, 350, 350, 140, 140], 4, boot_seconds=240)
    assert list_changes(problem, "threshold", stabilisation_seconds=0) == [[15, 8], [60, 2]]


def test_threshold_follows_documented_scale_down_policies():
    options = {"scale_down_percent": 10, "scale_down_pods": 4, "scale_down_period_seconds": 60}
    changes = list_changes(build_pods([700] * 80, 80), "threshold", stabilisation_seconds=0, **options)
    assert changes[:2] == [[15, 72], [75, 64]]
    assert [count for _, count in changes[6:9]] == [36, 32, 28]


def test_threshold_scale_up_window_uses_lowest_recommendation():
    problem = build_pods([700, 1400, 700, 1400, 1050, 1400], 10)
    assert list_changes(problem, "threshold", scale_up_stabilisation_seconds=30) == [[75, 15]]


@pytest.mark.parametrize("method", ["threshold:stabilisation_seconds=0", "rhc", "rhc:forecast=perfect"])
def test_controllers_scale_to_zero_and_back(method):
    counts = [count for _, count in list_changes(build_pods([50] * 4 + [0] * 400 + [50] * 4, 1, min_nodes=0), method)]
    assert 0 in counts
    assert counts[-1] > 0


def test_user_policy_observes_booting_vms():
    serving = []

    def request_three(now):
        serving.append(now.serving["pod"])
        return {"pod": 3}

    slaplan.solve(build_pods([50] * 5, 1, boot_seconds=30), slaplan.online(request_three))
    assert serving == [1, 1, 3, 3]


def test_rhc_meets_slo_without_penalty(scenario):
    problem = load_with_workload(scenario, generate_workload(1500))
    result = slaplan.solve(problem, "rhc")
    assert result.status == "feasible"
    assert result.cost < 1.35 * problem.operations / 100 * 0.1 / 3600


def test_rhc_meets_slo_without_overlap_or_penalty(scenario):
    (scenario / "scenario.toml").write_text(SCENARIO.replace("overlap = true\n", ""))
    workload = generate_workload(20).assign(rate=1450)
    assert slaplan.solve(load_with_workload(scenario, workload), "rhc").status in ("optimal", "feasible")
    decision = slaplan.control(scenario, workload, current={"web": 30}, now=workload["time"][19])
    assert 15 <= decision.configuration["web"] <= 18


def test_rhc_ignores_future_load(scenario):
    workload = generate_workload(200)
    original = simulate_controller(load_with_workload(scenario, workload), "rhc", {}).plan
    workload.loc[150:, "rate"] *= 2
    changed = simulate_controller(load_with_workload(scenario, workload), "rhc", {}).plan
    shared_count = int((original.time <= 150 * 60).sum())
    assert changed.changes[:shared_count].equals(original.changes[:shared_count])
    assert changed.time[shared_count] == 150 * 60 + 15


def test_control_decides_as_simulation(scenario):
    workload = generate_workload(160)
    problem = load_with_workload(scenario, workload)
    counts = simulate_controller(problem, "rhc", {}).plan.compute_step_counts(problem)[:, 0]
    actions = set()
    for sample in range(120, 160, 5):
        current = {"web": int(counts[4 * sample]) - 1}
        now = workload["time"][sample]
        decision = slaplan.control(scenario, workload[: sample + 1], current=current, pending={"web": 1}, now=now)
        assert decision.configuration == {"web": counts[4 * sample + 1]}
        actions.add(decision.action)
    assert "scale" in actions


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "empty"),
        ("\r\n", "empty"),
        ("time,rate\n1578301200,1\n1578301260,1\n", "stale"),
        ("time,rate\n2120-01-06 09:00,1\n2120-01-06 09:01,1\n", "after the current time"),
        ("time,rate\n", "empty"),
        ('{"status":"success","data":{"resultType":"matrix","result":[]}}', "empty"),
        ("time,rate\n2020-01-06 09:00,1\n2020-01-06 09:01,1\n", "stale"),
        ("time,rate\n0,1\n60,1\n" + "".join(f"{time},\n" for time in range(120, 900, 60)), "stale"),
    ],
)
def test_control_holds_on_unusable_history(scenario, content, reason):
    path = scenario / ("history.json" if content.startswith("{") else "history.csv")
    path.write_text(content)
    arguments = ["control", str(scenario), "--history", str(path), "--current", "web=8", "--pending", "web=4", "--json"]
    decision = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert (decision["action"], decision["configuration"]) == ("hold", {"web": 12})
    assert reason in decision["reason"]
    assert slaplan.control(scenario, path, current={"web": 0}).change == {"web": 2}


@pytest.mark.parametrize("overrides", [{}, {"transition.overlap": False, "penalty_per_violation": 1e-5}])
def test_control_uses_forecast(scenario, overrides):
    forecast = pd.DataFrame({"time": [0, 45], "rate": [200, 1000], "error": 10})
    decision = slaplan.control(scenario, forecast=forecast, current={"web": 3}, overrides=overrides)
    assert 10 <= decision.configuration["web"] <= 14
    assert "stale" in slaplan.control(scenario, forecast=forecast, current={"web": 3}, now=900).reason


@pytest.mark.parametrize("now", ["2020-01-06T09:02", "2020-01-06T10:02+01:00", "1578301320"])
@pytest.mark.parametrize(
    "times",
    [("2020-01-06 09:00", "2020-01-06 09:01"), ("2020-01-06T09:00Z", "2020-01-06T09:01Z"), (1578301200, 1578301260)],
)
def test_control_accepts_now_in_any_notation(scenario, times, now):
    path = scenario / "history.csv"
    path.write_text("time,rate\n" + "".join(f"{time},5000\n" for time in times))
    arguments = ["control", str(scenario), "--history", str(path), "--current", "web=8", "--now", now]
    assert "Scale to web=20." in CliRunner().invoke(app, [*arguments, "--set", "vm_types.web.count=20"]).stdout


def test_control_reads_now_in_scenario_time_zone(scenario):
    history = pd.DataFrame({"time": [1578301200, 1578301260], "rate": 5000})
    arguments = {"current": {"web": 8}, "overrides": {"time_zone": "Europe/Berlin"}}
    assert slaplan.control(scenario, history, now=pd.Timestamp("2020-01-06 10:02"), **arguments).action == "scale"
    with pytest.raises(slaplan.InputError, match="Pass a datetime"):
        slaplan.control(scenario, history, now="soon", **arguments)


def test_control_requests_whole_pool_for_huge_forecast(scenario):
    forecast = pd.DataFrame({"time": [0], "rate": 1e29})
    assert slaplan.control(scenario, forecast=forecast, current={"web": 8}).configuration == {"web": 60}


def test_control_holds_on_unusable_forecast(scenario):
    path = scenario / "forecast.csv"
    for content in ("", "time,rate\n1578301200,5000\n1578301260,5000\n"):
        path.write_text(content)
        assert slaplan.control(scenario, forecast=path, current={"web": 8}).action == "hold"


def test_tune_prices_controllers_when_slo_is_infeasible(scenario):
    workload = generate_workload(8).assign(rate=12000)
    pd.DataFrame({"time": workload["time"], "web": 30}).to_csv(scenario / "replicas.csv", index=False)
    (scenario / "scenario.toml").write_text('observed = "replicas.csv"\n' + SCENARIO + "budget = 8\n")
    tuning = slaplan.tune(load_with_workload(scenario, workload), "2min")
    assert [result.status for result in tuning.results.values()] == ["invalid"] * 3 + ["infeasible"]
    assert tuning.results["observed"].metrics["violation_share"] == pytest.approx(0.75)
    assert tuning.holdout.limits.budget == pytest.approx(2)
    assert "No plan meets the limits" in " ".join(tuning.describe_outcome())


def test_tuned_hpa_matches_manifest_and_scales_up_at_saturation():
    options = tune_threshold(build_pods([1000] * 4, 10, max_added=30))
    assert options["target"] * (1 + options["tolerance"]) < 1
    assert list_changes(build_pods([9000] * 2, 1, max_added=30), "threshold", **options) == [[15, 31]]


def test_tune_ignores_holdout_and_writes_manifest(scenario):
    header = 'observed = "replicas.csv"\npenalty_per_violation = 1e-5\n'
    (scenario / "scenario.toml").write_text(header + SCENARIO.partition("[limits]")[0])
    workload = generate_workload(40)
    pd.DataFrame({"time": workload["time"], "web": 30}).to_csv(scenario / "replicas.csv", index=False)
    tuning = slaplan.tune(load_with_workload(scenario, workload), "20min", scenario / "tuned")
    assert tuning.holdout.timeline.end == 1200
    assert tuning.results["observed"].cost == pytest.approx(30 * 0.1 / 3)
    spec = yaml.safe_load((scenario / "tuned" / "hpa.yaml").read_text())["spec"]
    assert (spec["minReplicas"], spec["maxReplicas"]) == (2, 60)
    assert spec["metrics"][0]["resource"]["target"]["averageUtilization"] / 100 == tuning.options["threshold"]["target"]
    assert "failed requests" in (scenario / "tuned" / "report.html").read_text()
    workload.loc[20:, "rate"] /= 2
    assert slaplan.tune(load_with_workload(scenario, workload), "20min").options == tuning.options


@pytest.mark.parametrize("holdout", ["7d", "7", "soon", "-1h"])
def test_tune_rejects_invalid_holdout(scenario, holdout):
    with pytest.raises(slaplan.InputError, match="holdout is"):
        slaplan.tune(load_with_workload(scenario, generate_workload(40)), holdout)
