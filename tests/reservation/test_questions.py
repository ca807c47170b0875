import json
import subprocess
import sys

import numpy as np
import pytest
from reservation.reference import enumerate_plans

from slaplan import InputError
from slaplan.reservation import (
    best_reservation,
    fewest_servers,
    find_conflict,
    highest_rate,
    rejection,
    reservation_range,
)

TARGETS = [0.005, 0.05]


def split_shares(high_share):
    return np.stack([high_share, 1 - np.asarray(high_share)], axis=-1)


def enumerate_valid_plans(rates, targets, servers, buffer=0):
    plans = enumerate_plans(len(rates), servers)
    return plans[(rejection(rates, plans, buffer=buffer) <= np.array(targets) * (1 + 1e-9)).all(axis=1)]


def test_the_papers_ranges_at_40000_servers():
    actual = reservation_range(41_200 * split_shares([0.2, 0.4, 0.6, 0.8]), TARGETS, 40_000)
    assert actual.possible.tolist() == [True, True, False, False]
    assert (actual.fewest[:2, 1].tolist(), actual.most[:2, 1].tolist()) == ([2, 2], [424, 6])
    assert reservation_range(41_200 * split_shares([0.6, 0.8]), [0.005, 1], 40_000).fewest[:, 1].tolist() == [4, 9]


def test_the_papers_312_servers():
    actual = fewest_servers([150, 150], TARGETS)
    assert (actual.servers, actual.reserved.tolist()) == (312, [0, 3])


@pytest.mark.parametrize(("high_share", "steps"), [(0.8, [10, 31, 104]), (0.6, [12, 55])])
def test_the_papers_table_recomputed(high_share, steps):
    servers = np.arange(5, 201)
    reserved = best_reservation(split_shares(high_share), TARGETS, servers)[:, 1]
    assert reserved.tolist() == (1 + np.searchsorted(steps, servers, "right")).tolist()


def test_erlang_b():
    assert rejection(41_200, 40_000) == pytest.approx(0.02989443573662471, rel=1e-12)
    assert fewest_servers(41_200, 0.01).servers == 40_874


@pytest.mark.parametrize("seed", range(18))
def test_answers_agree_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    classes = 2 + seed % 2
    buffer = 2 * (seed % 3 == 0)
    rates = rng.uniform(0.2, 3, classes)
    targets = np.sort(10 ** rng.uniform(-3, -0.3, classes))
    servers = int(fewest_servers(rates, targets, buffer=buffer).servers)
    plans = enumerate_valid_plans(rates, targets, servers + 2, buffer)
    assert plans.max(axis=1).min() == servers

    reserved = servers + 2 - plans[plans[:, 0] == servers + 2]
    actual = reservation_range(rates, targets, servers + 2, buffer=buffer)
    assert (actual.fewest.tolist(), actual.most.tolist()) == (
        reserved.min(axis=0).tolist(),
        reserved.max(axis=0).tolist(),
    )
    same_reservations = plans[(plans[:, :1] - plans == reserved[0]).all(axis=1)]
    assert fewest_servers(rates, targets, reserved[0], buffer=buffer).servers == same_reservations.max(axis=1).min()

    best = highest_rate(rates, targets, servers, service_time=2, buffer=buffer)
    loads = 2 * best.rate * rates / rates.sum()
    assert best.limits.tolist() in enumerate_valid_plans(loads, targets, servers, buffer).tolist()
    assert not len(enumerate_valid_plans(loads * (1 + 1e-7), targets, servers, buffer))
    fixed = highest_rate(rates, targets, servers, best.reserved, service_time=2, buffer=buffer)
    assert fixed.rate == pytest.approx(best.rate, rel=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_galloping_search_matches_unit_steps(seed):
    rng = np.random.default_rng(seed)
    rates = rng.uniform(50, 600, 5)
    targets = 10 ** rng.uniform(-9 if seed % 2 else -2, -0.3, 5)
    limits = (rates * (1 - targets)).astype(int)
    while (missed := rejection(rates, limits) > targets).any():
        limits += missed
    assert fewest_servers(rates, targets).limits.tolist() == limits.tolist()


@pytest.mark.parametrize("seed", range(8))
def test_a_conflict_is_minimal_and_its_targets_are_the_nearest(seed):
    rng = np.random.default_rng(seed)
    rates = rng.uniform(0.3, 3, 3)
    targets = 10 ** rng.uniform(-3, -0.5, 3)
    needed = int(fewest_servers(rates, targets).servers)
    assert find_conflict(rates, targets, needed) is None
    conflict = find_conflict(rates, targets, servers := needed - 1 - seed % 3)

    def is_feasible(changes):
        return (
            len(enumerate_valid_plans(rates, [changes.get(i, target) for i, target in enumerate(targets)], servers)) > 0
        )

    others = dict.fromkeys(set(range(3)) - set(conflict.classes), 1)
    assert not is_feasible(others) and all(is_feasible(others | {i: 1}) for i in conflict.classes)
    for changes in [conflict.nearest, *({i: target} for i, target in conflict.alternatives.items())]:
        assert is_feasible(changes) and not is_feasible({i: 0.998 * target for i, target in changes.items()})


def test_arguments_broadcast():
    actual = fewest_servers([[[150, 150]], [[30, 270]]], TARGETS, [[0, 1], [0, 3], [0, 5]])
    assert actual.limits.shape == (2, 3, 2) and actual.servers[0, 1] == 312
    assert highest_rate(split_shares([[0.2], [0.8]]), TARGETS, [100, 150, 200]).rate.shape == (2, 3)
    assert rejection([1, 1], np.empty((0, 2))).shape == (0, 2)


def test_highest_rate_handles_degenerate_inputs():
    assert highest_rate([1, 1], TARGETS, 0).rate == highest_rate([1, 1], TARGETS, 2, [0, 2]).rate == 0
    assert highest_rate([1, 1], [1, 1], 5).rate == highest_rate([0, 1], [0.1, 1], 5).rate == np.inf
    assert highest_rate([1e-320, 1], [0.005, 1], 10).rate == np.inf
    assert highest_rate([1e-40, 1], [0.5, 1], 1).rate == pytest.approx(1e40)
    assert highest_rate(1, 1e-300, 1).rate == pytest.approx(1e-300, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rejection([1, -2], [3, 3]), r"arrival_rates\[1\] is -2"),
        (lambda: rejection([1, None], [3, 3]), r"arrival_rates\[1\] is nan"),
        (lambda: rejection([1, 2], [3, 2.5]), "whole number"),
        (lambda: rejection([1, 2], [3, 2, 1]), "do not fit together"),
        (lambda: rejection([1, 2], [3, 2], service_time=[1, 2], buffer=1), "cannot be combined"),
        (lambda: rejection([1, 2], [5000, 2], service_time=[1, 2]), "at most 600 servers"),
        (lambda: fewest_servers([1, 2], [0.1, 5]), r"max_rejection\[1\] is 5"),
        (lambda: fewest_servers([1, 2], TARGETS, 3), "from every class"),
        (lambda: fewest_servers([1, 2], TARGETS, service_time=[1, 2]), "one service time"),
        (lambda: fewest_servers([1e300, 2], TARGETS, service_time=1e300), "one time unit"),
        (lambda: highest_rate([0, 0], TARGETS, 5), "all 0"),
    ],
)
def test_invalid_arguments_raise_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("rejection --rates 1,0 --limits 1,2", {"rejection": [0.5, 0]}),
        ("rejection --rates 150,150 --servers 312 --reserved 3", {"limits": [312, 309]}),
        ("range --rates 8240,32960 --targets 0.5%,5% --servers 40000", {"most_reserved": [0, 424]}),
        ("servers --rates 75,75 --targets 0.005,5% --service-time 2", {"servers": 312, "reserved": [0, 3]}),
        ("rate --shares 100%,0% --targets 50%,none --servers 1", {"rate": pytest.approx(1)}),
        ("reserve --shares 0.8,0.2 --targets 0.5%,5% --servers 104", {"reserved": [0, 4]}),
    ],
)
def test_commands_print_expected_answers(cli, command, expected):
    answer = json.loads(cli("reservation", *command.split(), "--json").stdout)
    assert {key: answer[key] for key in expected} == expected
    assert cli("reservation", *command.split()).stdout.split()[0] == "servers"


def test_targets_that_a_command_suggests_can_be_met(cli):
    command = ["reservation", "range", "--rates", "150,150", "--servers", 305, "--json", "--targets"]
    refused = cli(*command, "0.5%,5%")
    assert refused.exit_code == 1
    assert cli(*command, ",".join(map(str, json.loads(refused.stdout)["nearest_targets"]))).exit_code == 0


@pytest.mark.parametrize(
    "command",
    [
        "servers --rates 150,150 --targets 0.5%",
        "servers --rates 150,,150 --targets 1%,1%,1%",
        "servers --rates 150,150 --targets 0.5,5",
        "rejection --rates 40,000 --servers 5",
        "rejection --rates 1,1 --servers 40,000",
        "rejection --rates 1,1 --servers 3 --reserved 4",
        "rejection --rates 1,1 --servers 3 --reserved nan",
        "rejection --rates 1,1",
        "rejection --rates 100,100 --servers 1..100000 --reserved 1 --service-time 1,2",
        "rate --shares 80%,20 --targets 0.5%,5% --servers 200",
        "rate --shares 1,1 --targets none,none --servers 3",
        "reserve --shares 1,1 --targets 1%,2% --servers 1..999999999999999999999",
    ],
)
def test_invalid_flags_exit_with_error(cli, command):
    outcome = cli("reservation", *command.split())
    assert outcome.exit_code == 2 and outcome.stderr.startswith("error:")


def test_faults_of_flags_come_together_and_name_them(cli):
    stderr = cli("reservation", "servers", "--rates", "1,-2", "--targets", "5,1%", "--buffer", -1).stderr
    assert all(part in stderr for part in ("--rates of class 2 is -2", "--targets of class 1 is 5", "--buffer is -1"))


def test_any_time_unit_gives_the_same_rejections():
    for exclusive in (False, True):
        expected = rejection([1, 1], [5, 3], service_time=[1, 2], exclusive=exclusive)
        extreme = rejection([1e308, 1e308], [5, 3], service_time=[1e-308, 2e-308], exclusive=exclusive)
        assert extreme == pytest.approx(expected)
    assert rejection([1e-320, 1], [5, 1], exclusive=True) == pytest.approx([0, 0.5])


def test_the_questions_import_no_heavy_library():
    code = "import sys, slaplan.cli, slaplan.reservation; assert not {'pandas', 'scipy', 'pyomo'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_conflict_among_many_classes():
    rates = np.full(25, 4.0)
    targets = np.geomspace(1e-4, 0.2, 25)
    conflict = find_conflict(rates, targets, 90)
    conflict_targets = np.where(np.isin(range(25), conflict.classes), targets, 1)
    assert (
        fewest_servers(rates, conflict_targets).servers
        > 90
        >= fewest_servers(rates, list(conflict.nearest.values())).servers
    )


@pytest.mark.parametrize(
    "command",
    [
        "solve reservation",
        "reservation rejection --rates 5,5 --servers 12",
        "reservation range --rates 5,5 --targets 1%,5% --servers 20..21",
        "reservation servers --rates 5,5 --targets 1%,5%",
        "reservation rate --shares 1,1 --targets 1%,5% --servers 20",
        "reservation reserve --shares 1,1 --targets 1%,5% --servers 20",
    ],
)
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_every_answer_says_that_arrivals_are_poisson(cli, command, flags):
    assert "Poisson" in cli(*command.split(), *flags).output
