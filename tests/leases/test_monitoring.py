"""Each rule of PBM and ACTC, on a resource of capacity 100 with the paper's settings."""

import pytest
from leases.instances import build_problem

import slaplan
from slaplan.core.budget import Budget
from slaplan.heuristics.leases.queues import FifoQueue, Ranking
from slaplan.heuristics.leases.simulation import SchedulerOptions, Simulation
from slaplan.leases import generate
from slaplan.problems.leases.instance import SECOND
from slaplan.problems.leases.monitoring import ResourceMonitor
from slaplan.problems.leases.settings import Monitoring


def run_monitor(changes, until=0, precedence=10, policy="pbm", **settings):
    monitor = ResourceMonitor(Monitoring(policy=policy, **settings), 100, precedence, 0)
    for seconds, free in changes.items():
        monitor.observe_change(seconds * SECOND, free)
    monitor.advance_to(until * SECOND)
    return monitor


@pytest.mark.parametrize(
    ("changes", "until", "precedence", "policy", "announced"),
    [
        pytest.param({1: 50}, 1, 10, "pbm", 50, id="change at threshold is immediate"),
        pytest.param({1: 51}, 29, 10, "pbm", 100, id="medium change is deferred"),
        pytest.param({1: 51}, 30, 10, "pbm", 51, id="timer announces deferred change"),
        pytest.param({65: 51}, 89, 10, "pbm", 100, id="late change is deferred to next period"),
        pytest.param({65: 51}, 90, 10, "pbm", 51, id="timer is periodic"),
        pytest.param({10: 50, 20: 75}, 39, 10, "pbm", 50, id="announcement restarts timer"),
        pytest.param({10: 50, 20: 75}, 40, 10, "pbm", 75, id="restarted timer runs full period"),
        pytest.param({1: 70, 2: 90}, 99, 10, "pbm", 100, id="a change that is undone is dropped"),
        pytest.param({1: 80}, 999, 1, "pbm", 100, id="change at min_threshold is not announced"),
        pytest.param({1: 85, 2: 70}, 2, 1, "pbm", 70, id="small changes add up"),
        pytest.param({1: 79}, 1, 3, "pbm", 79, id="precedence 3 is immediate"),
        pytest.param({1: 79}, 1, 4, "pbm", 100, id="precedence 4 is deferred"),
        pytest.param({1: 79}, 1, 1, "actc", 100, id="ACTC ignores precedence"),
        pytest.param({1: 99}, 1, 10, "live", 99, id="live announces everything"),
    ],
)
def test_announced_level_follows_policy(changes, until, precedence, policy, announced):
    assert run_monitor(changes, until, precedence, policy).announced == announced


def test_min_threshold_is_a_share_of_the_announced_available_capacity():
    assert run_monitor({1: 40, 2: 32}, precedence=1).announced == 40
    assert run_monitor({1: 40, 2: 31}, precedence=1).announced == 31
    assert run_monitor({1: 0, 2: 1}, precedence=1).announced == 1
    assert run_monitor({1: 40, 2: 31}, precedence=1, threshold_base="total").announced == 40


def test_the_threshold_is_the_mean_of_the_windows_announced_changes():
    assert run_monitor({1: 70}, until=30).threshold == 50
    assert run_monitor({1: 70, 40: 10}).threshold == (30 + 60) / 2
    assert run_monitor({1: 70, 40: 10, 41: 55}).announced == 55
    assert run_monitor({1: 70}, until=18_000).threshold == 30
    assert run_monitor({1: 70, 18_001: 30}).threshold == 40


def test_update_rates_count_announced_and_deferred_changes():
    # Memory falls by 25% at 0, is announced at 30, and rises at 100, the end. Slots change by only 10%.
    problem = build_problem([{"slots": 10}], [{"duration": 100}], "pbm")
    metrics = slaplan.solve(problem, "fifo").metrics
    assert (metrics["update_rate"], metrics["missed_update_rate"]) == (1 / 100, 2 / 100)


@pytest.mark.parametrize("policy", ["pbm", "actc", "live"])
def test_evaluator_replay_matches_simulated_monitors(policy):
    problem = generate(seed=5).replace(monitoring={"policy": policy})
    simulation = Simulation(problem, lambda: FifoQueue(Ranking(problem)), SchedulerOptions())
    simulation.schedule_leases(Budget())
    metrics = problem.evaluate(simulation.build_plan()).metrics
    missed = sum(monitor.missed_update_count for monitors in simulation._cluster._monitors for monitor in monitors)
    assert metrics["missed_update_rate"] * metrics["makespan_seconds"] == pytest.approx(missed)
    assert (missed == 0) == (policy == "live")


@pytest.mark.parametrize(("precedence", "granted", "start"), [(9, 5, 1), (1, 6, 10)])
def test_stale_state_makes_a_grant_fall_short_and_precedence_prevents_it(precedence, granted, start):
    leases = [{"memory": 3}, {"memory": 6, "arrival": 1}]
    result = slaplan.solve(build_problem([{"slots": 4, "precedence": precedence}], leases, "pbm"), "rpca")
    assert (result.plan.grants["memory"][1], result.plan.slas["start"][1]) == (granted, start)
    assert result.breakdown["memory"] == (100 if granted < 6 else 0)


def test_node_rejects_grant_below_minimum_share():
    leases = [{"memory": 1}, {"memory": 1, "arrival": 1}]
    problem = build_problem([{}], leases, "actc").replace(monitoring={"max_threshold": 1, "min_threshold": 1})
    nodes = problem.nodes.assign(slots=2, memory=1.2)
    assert list(slaplan.solve(problem.replace(nodes=nodes), "fifo").plan.slas["start"]) == [0, 10]


def test_unannounced_release_does_not_starve_lease():
    leases = [{"memory": 1, "duration": 100}, {"memory": 7, "arrival": 1}, {"memory": 8, "arrival": 50}]
    assert slaplan.solve(build_problem([{"slots": 10}], leases, "pbm"), "fifo").plan.slas["start"][2] == 100
