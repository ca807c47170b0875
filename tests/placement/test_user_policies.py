"""Users' online policies."""

import time

import pytest

import slaplan
from slaplan.heuristics.placement.online import paper
from slaplan.placement import generate

PROBLEM = generate(size=30)


class KeepAlivePolicy:
    def __init__(self, hours=0.0, seed=None):
        self.hours = hours
        self.seed = seed
        self.request_indices = set()

    def __call__(self, request, fleet):
        assert request.request_index not in self.request_indices and self.seed == 7
        self.request_indices.add(request.request_index)
        return paper.place_best_fit(request, fleet)

    def emptied(self, vm, fleet):
        fleet.keep_alive(vm, fleet.now + self.hours)


def test_function_policy_receives_options_and_matches_built_in_cost():
    def place_request(request, fleet, is_dedicated=False):
        return (paper.place_dedicated if is_dedicated else paper.place_best_fit)(request, fleet)

    for is_dedicated, method in ((False, "best-fit:editions=mixed"), (True, "dedicated")):
        assert (
            slaplan.solve(PROBLEM, slaplan.online(place_request), is_dedicated=is_dedicated).cost
            == slaplan.solve(PROBLEM, method).cost
        )


def test_stateful_policy_is_reinitialized_for_each_run():
    best_fit_cost = slaplan.solve(PROBLEM, "best-fit:editions=mixed").cost
    for policy in map(slaplan.online, (KeepAlivePolicy, KeepAlivePolicy(seed=7))):
        assert [slaplan.solve(PROBLEM, policy, seed=7).cost for _ in range(2)] == [best_fit_cost, best_fit_cost]
    assert slaplan.solve(PROBLEM, slaplan.online(KeepAlivePolicy), seed=7, hours=500).cost != best_fit_cost


def test_rule_violation_gives_invalid_status():
    result = slaplan.solve(PROBLEM, slaplan.online(lambda request, fleet: 0 if fleet.type_of else fleet.launch(2)))
    assert result.status == "invalid" and "over capacity" in result.faults[0]
    result = slaplan.solve(PROBLEM, slaplan.online(lambda request, fleet: None))
    assert result.status == "unknown" and "could not complete a plan" in result.notes[-1]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda request, fleet: "vm-1", "vm='vm-1', which is not a valid index"),
        (lambda request, fleet: -1, "vm=-1, which is not a valid index"),
        (lambda request, fleet: fleet.launch("large"), "vm_type='large', which is not a valid index"),
        (lambda request, fleet: fleet.running(3), "vm_type=3, which is not a valid index"),
        (lambda request, fleet: fleet.keep_alive(fleet.launch(0), float("nan")), "keep_alive with until=nan"),
        (lambda request, fleet: fleet.displace(request, fleet.launch(0)), "is on no VM"),
        (
            lambda request, fleet: 0 if request.vm is not None else [fleet.launch(0), fleet.launch(2)][1],
            "is not running",
        ),
        (lambda problem: None, r"called with \(request, fleet\)"),
        (lambda request, fleet, share: None, "missing a required argument: 'share'"),
    ],
)
def test_invalid_argument_raises_input_error(policy, message):
    with pytest.raises(slaplan.InputError, match=message):
        slaplan.solve(PROBLEM, slaplan.online(policy))


def test_time_limit_is_checked_before_each_request():
    calls = []

    def place_slowly(request, fleet):
        calls.append(time.sleep(0.06))
        return paper.place_best_fit(request, fleet)

    result = slaplan.solve(PROBLEM, slaplan.online(place_slowly), time_limit=0.05)
    assert len(calls) <= 1 and result.status == "unknown" and "time limit" in result.notes[-1]
