"""Users' online policies for the order of service."""

import pytest
from leases.instances import build_problem

import slaplan
from slaplan.leases import generate, simulate

QUEUE = [{"duration": duration} for duration in (30, 10, 20)]


def test_policy_selecting_first_lease_equals_fifo_and_sees_no_future():
    @slaplan.online
    def select_first(waiting, now):
        assert all(lease.arrival <= now for lease in waiting)
        return waiting[0]

    problem = generate(size=60, load=2)
    assert slaplan.solve(problem, select_first).plan.slas.equals(slaplan.solve(problem, "fifo").plan.slas)


def test_policy_receives_options_and_scenario_units():
    calls = []

    @slaplan.online
    def select_minimum(waiting, now, field="name", seed=None):
        calls.append((now, seed, waiting[0].max_wait, waiting[0].deadline))
        return min(waiting, key=lambda lease: getattr(lease, field))

    problem = build_problem([{}], [row | {"deadline": 99} for row in QUEUE], time_unit="hours")
    assert slaplan.solve(problem, select_minimum, field="duration", seed=5).plan.slas["start"].tolist() == [30, 0, 10]
    assert calls == [(now, 5, float("inf"), 99) for now in (0, 10, 30)]


def test_policy_class_is_instantiated_per_run_and_may_return_none():
    @slaplan.online
    class Quota:
        def __init__(self, remaining=1):
            self.remaining = remaining

        def __call__(self, waiting, now):
            self.remaining -= 1
            return waiting[0] if self.remaining >= 0 else None

    for _ in range(2):
        result = slaplan.solve(build_problem([{}], QUEUE), Quota, remaining=2)
        assert result.cost == 100 and "never chose" in result.plan.slas["reason"][2]


@pytest.mark.parametrize("choose", [lambda w: 0, lambda w: w, lambda w: w[0]._replace(row=7)])
def test_a_choice_that_is_not_waiting_is_reported(choose):
    result = slaplan.solve(build_problem([{}], QUEUE), slaplan.online(lambda waiting, now: choose(waiting)))
    assert result.status == "unknown" and "must return a waiting lease" in result.notes[0]


@pytest.mark.parametrize("policy", [lambda problem: None, type("Mute", (), {})])
def test_wrong_policy_signature_is_reported(policy):
    with pytest.raises(slaplan.InputError, match=r"function of \(waiting, now\)"):
        slaplan.solve(build_problem([{}], QUEUE), slaplan.online(policy))


def test_simulate_checks_its_options():
    with pytest.raises(slaplan.InputError, match="Did you mean 'lookahead'"):
        simulate(build_problem([{}], QUEUE), set, look_ahead=1)


def test_a_policy_sees_the_offered_payment_of_a_non_payer():
    payments = set()

    @slaplan.online
    def record_payments(waiting, now):
        payments.update(lease.payment for lease in waiting)
        return waiting[0]

    slaplan.solve(build_problem([{}], [{"pays": False, "payment": 7}]), record_payments)
    assert payments == {7}
