"""The contract of users' methods and policies, in every problem."""

import threading
import time

import pytest

import slaplan
from slaplan.core.problem_registry import PROBLEM_NAMES
from slaplan.heuristics.placement.online import paper
from slaplan.methods import isolation

DECISIONS = {
    "placement": lambda request, fleet: paper.place_best_fit(request, fleet),
    "scaling": lambda now: None,
    "reservation": lambda request_class, busy, servers: busy < servers,
    "leases": lambda waiting, now: waiting[0],
    "federation": lambda site, hosts: None,
}


@pytest.mark.parametrize("kind", PROBLEM_NAMES)
def test_policy_starts_each_run_with_its_initial_state(kind):
    call_indices = []

    class CountingPolicy:
        def __init__(self):
            self.call_count = 0

        def __call__(self, *arguments):
            call_indices.append(self.call_count)
            self.call_count += 1
            return DECISIONS[kind](*arguments)

    problem = slaplan.load(kind)
    instance = CountingPolicy()
    outcomes = []
    for policy in (instance, instance, CountingPolicy):
        call_indices.clear()
        outcomes.append((slaplan.solve(problem, slaplan.online(policy)).cost, list(call_indices)))
    assert call_indices and outcomes[0] == outcomes[1] == outcomes[2]
    assert instance.call_count == 0


@pytest.mark.parametrize("kind", PROBLEM_NAMES)
@pytest.mark.parametrize("policy", [lambda: None, type("NeedsOption", (), {"__init__": lambda self, share: None})])
def test_policy_with_a_wrong_signature_is_an_input_error(kind, policy):
    with pytest.raises(slaplan.InputError, match=r"cannot be (called with|instantiated)"):
        slaplan.solve(slaplan.load(kind), slaplan.online(policy))


def test_method_that_catches_every_exception_is_killed(monkeypatch):
    def ignore_interrupts(problem):
        while True:
            try:  # noqa: SIM105
                time.sleep(60)
            except BaseException:
                pass

    monkeypatch.setattr(isolation, "GRACE_PERIOD_SECONDS", 0.1)
    monkeypatch.setattr(isolation, "KILL_TIMEOUT_SECONDS", 0.1)
    result = slaplan.solve(slaplan.load("placement"), ignore_interrupts, time_limit=0.1)
    assert result.status == "unknown" and result.cut_off


def test_killed_method_from_a_file_keeps_what_it_reported(tmp_path, monkeypatch):
    (tmp_path / "method.py").write_text(
        "import signal, time, slaplan\n"
        "def offer_then_hang(problem, run, *, bound: float = 0):\n"
        "    signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
        "    run.offer(slaplan.solve(problem, 'dedicated').plan)\n"
        "    run.prove(bound)\n"
        "    time.sleep(600)\n"
        "method = slaplan.Method('hanging', offer_then_hang)\n"
    )
    monkeypatch.setattr(isolation, "KILL_TIMEOUT_SECONDS", 1)
    problem = slaplan.load("placement")
    expected = slaplan.solve(problem, "dedicated")
    bound = expected.bound + 0.01
    result = slaplan.solve(problem, f"{tmp_path}/method.py:method", time_limit=0.5, bound=bound)
    assert (result.cost, result.bound) == (expected.cost, bound)


def test_exception_in_the_child_process_names_the_users_line(cli, tmp_path):
    (tmp_path / "method.py").write_text("class Failure(Exception): pass\ndef fail(problem):\n    raise Failure('why')")
    outcome = cli("solve", "placement", "--method", f"{tmp_path}/method.py:fail", "--time-limit", 100)
    assert outcome.exit_code == 2 and "Failure: why" in outcome.stderr and "method.py, line 3" in outcome.stderr


def test_closure_that_cannot_be_pickled_still_runs_under_a_time_limit():
    lock = threading.Lock()

    def solve_with_lock(problem):
        with lock:
            return slaplan.solve(problem, "best-fit").plan

    assert slaplan.solve(slaplan.load("placement"), solve_with_lock, time_limit=100).valid
