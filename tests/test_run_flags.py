"""The `cut_off` and `sees_future` flags of a result."""

import pytest

import slaplan
from slaplan.core.budget import TimeLimitExceeded
from slaplan.methods.registry import Method
from slaplan.problems.leases.plan import STOPPED_REASON


@pytest.fixture(scope="module")
def problem():
    return slaplan.load("leases", {"generate.size": 30})


@pytest.fixture(scope="module")
def suboptimal_plan(problem):
    return problem.build_plan({}, STOPPED_REASON)


@pytest.mark.parametrize(
    ("anytime", "error", "expected"),
    [
        (False, TimeLimitExceeded, True),
        (True, TimeLimitExceeded, False),
        (True, KeyboardInterrupt, True),
        (True, MemoryError, True),
    ],
)
def test_stopped_run_is_cut_off_unless_anytime_search_timed_out(problem, suboptimal_plan, anytime, error, expected):
    def offer_then_raise(problem, run):
        run.offer(suboptimal_plan)
        raise error

    result = slaplan.solve(problem, Method("stopped", offer_then_raise, anytime=anytime))
    assert result.valid
    assert result.summary()["cut_off"] is expected


def test_online_method_with_default_time_limit_is_cut_off_at_timeout(problem, suboptimal_plan):
    def offer_then_time_out(problem, run):
        run.offer(suboptimal_plan)
        raise TimeLimitExceeded

    assert slaplan.solve(problem, Method("controller", offer_then_time_out, online=True, anytime=True)).cut_off


@pytest.mark.parametrize("improves", [False, True])
def test_truncated_plan_marks_run_only_while_it_is_best(problem, suboptimal_plan, improves):
    def offer_plans(problem, run):
        run.mark_cut_off(suboptimal_plan)
        run.offer(suboptimal_plan)
        if improves:
            run.offer(slaplan.solve(problem, "fifo").plan)

    assert slaplan.solve(problem, Method("mixed", offer_plans, anytime=True)).cut_off is not improves


def test_sees_future_depends_on_method_options_and_problem(problem):
    def do_nothing(problem, run, *, oracle: bool = False):
        pass

    controller = Method("controller", do_nothing, online=True, foresight=lambda options: options["oracle"])
    assert not slaplan.solve(problem, controller).sees_future
    assert slaplan.solve(problem, controller, oracle=True).sees_future
    assert slaplan.solve(problem, Method("offline", do_nothing)).sees_future
    assert not slaplan.solve(slaplan.load("reservation"), "shared").sees_future
