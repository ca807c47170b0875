"""Pools from a job log, and wait targets without one."""

import itertools
import math
import random

import numpy as np
import pandas as pd
import pytest
from reservation.reference import replay_jobs
from scipy.linalg import expm

import slaplan
from slaplan.core.budget import Budget
from slaplan.heuristics.reservation.batch_replay import find_valid_limits
from slaplan.problems.reservation.log_bounds import compute_min_limit
from slaplan.problems.reservation.priority_queue import compute_delay_probability, compute_late_shares
from slaplan.reservation import Reservation

LOG_COLUMNS = ["class", "arrival", "duration", "size"]
TWO_CLASSES = pd.DataFrame({"class": ["gold", "batch"], "max_rejection": [0.01, 0.5]})
THREE_JOBS = pd.DataFrame({"class": ["batch", "gold", "batch"], "arrival": [0, 1, 3], "duration": [2, 2, 1]})


def generate_pool(seed):
    """Return the jobs, the wait targets, the allowed shares of misses, the rejection costs and the problem."""
    generator = random.Random(seed)
    class_count = generator.choice([1, 2, 2, 3])
    sizes = [1] if class_count == 3 else generator.choice([[1], [1, 1, 2, 3]])
    jobs = [
        (index % class_count, generator.randrange(9), generator.choice([0, 1, 2, 3, 5]), generator.choice(sizes))
        for index in range(generator.randrange(6, 12))
    ]
    jobs.append((0, 0, 4, 1))
    max_waits = [generator.choice([None, 0, 2] if seed % 2 else [None]) for _ in range(class_count)]
    shares = [generator.choice([0.01, 0.25, 0.5]) for _ in range(class_count)]
    costs = [generator.choice([0, 2, 9]) if wait is None and seed % 3 == 0 else 0 for wait in max_waits]
    classes = pd.DataFrame(
        {
            "class": list(map(str, range(class_count))),
            "max_rejection": [share if wait is None else None for share, wait in zip(shares, max_waits, strict=True)],
            "max_wait_seconds": [None if wait is None else 6 * wait for wait in max_waits],
            "wait_quantile": [1 - share for share in shares],
            "rejection_cost": costs,
        }
    )
    log = pd.DataFrame(jobs, columns=LOG_COLUMNS)
    log[["arrival", "duration"]] *= 0.1  # sums of tenths are inexact in binary
    return jobs, max_waits, shares, costs, Reservation(classes=classes, log=log, time_unit="minutes")


def price_all_limits(jobs, max_waits, shares, costs, max_servers):
    period = 0.1 * max(max(job[1] for job in jobs), max(job[2] for job in jobs))
    counts = np.bincount([job[0] for job in jobs])
    prices = {}
    for limits in itertools.product(range(max_servers + 1), repeat=len(shares)):
        misses = replay_jobs(jobs, limits, max_waits)
        is_valid = misses is not None and (misses <= counts * shares + 1e-9).all()
        prices[limits] = max(limits) + np.dot(costs, misses) / period if is_valid else math.inf
    return prices


@pytest.mark.parametrize("seed", range(60))
def test_search_and_evaluator_match_exhaustive_search(seed):
    *scenario, problem = generate_pool(seed)
    prices = price_all_limits(*scenario, problem.log.peak_servers)
    sample = random.Random(seed).sample(sorted(prices), min(len(prices), 20))
    assert problem.price_limits(sample) == pytest.approx([prices[limits] for limits in sample])
    result = slaplan.solve(problem)
    assert result.status == "optimal"
    assert result.cost == pytest.approx(min(prices.values()))
    valid_limits = np.array([limits for limits, price in prices.items() if price < math.inf])
    for index, min_limit in enumerate(valid_limits.min(axis=0)):
        assert compute_min_limit(problem, problem.log, index, Budget()) <= min_limit
    servers = max(result.plan.servers - seed % 4 // 2, 0)
    fixed_optimum = min(price for limits, price in prices.items() if max(limits) == servers)
    fixed_result = slaplan.solve(problem.replace(servers=servers))
    assert fixed_result.status == ("optimal" if fixed_optimum < math.inf else "infeasible")
    assert (math.inf if fixed_result.cost is None else fixed_result.cost) == pytest.approx(fixed_optimum)


def test_batch_replay_matches_single_replays_over_several_blocks():
    generator = np.random.default_rng(0)
    columns = [generator.choice(TWO_CLASSES["class"], 2500), *generator.integers([0, 0, 1], [4000, 9, 3], (2500, 3)).T]
    problem = Reservation(classes=TWO_CLASSES, log=pd.DataFrame(dict(zip(LOG_COLUMNS, columns, strict=True))))
    candidates = np.array(list(itertools.product(range(7, 12), range(3, 9))))
    counts = np.array([problem.replay_log(limits).miss_counts for limits in candidates.tolist()])
    is_valid = (counts <= problem.max_miss_counts).all(axis=1)
    assert 0 < is_valid.sum() < len(candidates)
    limits, rejections = find_valid_limits(problem.log, candidates, problem.max_miss_counts, Budget())
    assert (limits.tolist(), rejections.tolist()) == (candidates[is_valid].tolist(), counts[is_valid].tolist())


def test_optimum_is_found_where_a_further_server_rejects_more():
    jobs = [("a", 0, 2, 1), ("a", 1, 99, 2), *(("a", start, 1, size) for start in range(3, 9) for size in (1, 1))]
    classes = pd.DataFrame({"class": ["a"], "max_rejection": [0.1]})
    problem = Reservation(classes=classes, log=pd.DataFrame(jobs, columns=LOG_COLUMNS))
    assert problem.price_limits([[2], [3], [4]]).tolist() == [2, math.inf, 4]
    assert slaplan.solve(problem).cost == 2


def test_timestamps_and_class_spellings_give_the_same_plan():
    arrival = pd.Timestamp("2027-01-04") + pd.to_timedelta(THREE_JOBS["arrival"], unit="h")
    log = THREE_JOBS.assign(arrival=arrival.astype(str), **{"class": ["Batch", "GOLD", "batch"]}).iloc[::-1]
    for jobs in (THREE_JOBS, log):
        assert slaplan.solve(Reservation(classes=TWO_CLASSES, log=jobs)).plan.limits == {"gold": 2, "batch": 2}


def test_commands_solve_and_check_an_swf_log(cli, tmp_path):
    jobs = [(1, 0, 100, 4, 7), (2, 10, 100, 2, 8), (3, 20, 100, 64, 9), (4, 30, -1, 1, 7)]
    lines = [
        f"{job} {time} 0 {run} {size} -1 -1 -1 -1 -1 1 1 {group} -1 1 -1 -1 -1" for job, time, run, size, group in jobs
    ]
    (tmp_path / "jobs.swf").write_text("; a comment\n" + "\n".join(lines))
    (tmp_path / "classes.csv").write_text("class,max_rejection,max_wait_seconds\n7,1%,\n8,,60\n")
    keys = 'problem = "reservation"\nclasses = "classes.csv"\nlog = "jobs.swf"\nclass_by = "group"\n'
    (tmp_path / "scenario.toml").write_text(keys)
    output = " ".join(cli("solve", tmp_path, "--out", tmp_path / "plan").output.split())
    for text in ("Run 6 servers", "The Poisson model", "Servers against each target", "another group", "a run time"):
        assert text in output
    assert "Poisson model" in (tmp_path / "plan" / "report.html").read_text(encoding="utf-8")
    assert cli("check", tmp_path, tmp_path / "plan").exit_code == 0
    assert cli("check", tmp_path, tmp_path / "plan", "--set", "log.size=x2").exit_code == 1
    assert slaplan.solve(slaplan.load(tmp_path, {"classes.8.max_wait_seconds": 90})).cost == 4
    with pytest.raises(slaplan.InputError, match="no job has the user"):
        slaplan.load(tmp_path, {"class_by": "user"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"log": THREE_JOBS.replace("gold", "glod")}, "no class 'glod'. Did you mean 'gold'"),
        ({"log": THREE_JOBS.assign(size=0)}, "size is 0"),
        ({"log": THREE_JOBS.assign(duration=0)}, "duration 0"),
        ({"log": THREE_JOBS.assign(cores=4)}, "cores"),
        ({"classes": TWO_CLASSES.assign(max_wait_seconds=5)}, "both max_rejection and max_wait_seconds"),
        ({"classes": TWO_CLASSES[["class"]].assign(max_wait_seconds=5, wait_quantile=95)}, "wait_quantile is 95"),
        ({"classes": TWO_CLASSES[["class"]]}, "no column 'max_rejection'"),
        ({"edits": {"classes.arrival_rate": "+30%"}}, "no column 'arrival_rate'"),
        ({"buffer": 3}, "buffer cannot be combined with a log"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(slaplan.InputError, match=message):
        Reservation(**{"classes": TWO_CLASSES, "log": THREE_JOBS} | changes)


def test_one_class_without_a_log_is_erlang_c():
    columns = {"class": ["calls"], "arrival_rate": 10 / 3, "max_wait_seconds": 20, "wait_quantile": 0.8}
    problem = Reservation(classes=pd.DataFrame(columns), time_unit="minutes", service_time=3)
    result = slaplan.solve(problem)
    assert (result.status, result.cost) == ("optimal", 14)
    assert result.metrics["late"]["calls"] == pytest.approx(0.174132 * math.exp(-4 / 9), rel=1e-5)
    assert "wait more than 20 s" in result.html()
    assert slaplan.solve(problem.replace(servers=13)).status == "infeasible"
    assert "grows without bound" in slaplan.evaluate(problem, problem.plan_of([10])).faults[0]


@pytest.mark.parametrize(("loads", "servers"), [([1.0, 1.5, 0.9], 4), ([20.0, 10.0, 5.0], 40)])
def test_priority_waits_match_the_markov_chain_of_the_requests_ahead(loads, servers):
    max_waits = np.array([0.0, 0.3, 1.5])
    state_count = 160
    expected = []
    for index, max_wait in enumerate(max_waits):
        higher_load = sum(loads[:index])
        utilisation = sum(loads[: index + 1]) / servers
        rates = higher_load * np.eye(state_count, k=1) + servers * np.eye(state_count, k=-1)
        survival = expm((rates - (higher_load + servers) * np.eye(state_count)) * max_wait).sum(axis=1)
        queued = (1 - utilisation) * utilisation ** np.arange(state_count)
        expected.append(compute_delay_probability(sum(loads), servers) * queued @ survival)
    assert compute_late_shares(np.array(loads), max_waits, servers) == pytest.approx(expected, abs=1e-8)
