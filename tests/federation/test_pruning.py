"""Plans made with hindsight have no migration that saves nothing."""

import pytest
from federation.instances import build_federation, build_random_federation, get_plan_rows

import slaplan
from slaplan.core.budget import TimeLimitExceeded
from slaplan.federation import Plan
from slaplan.methods.federation import heuristic

HOSTS = ["a/x/a1", "a/x/a2"]


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_a_free_migration_that_saves_nothing_is_not_made(method):
    vms = {name: ("a", "bronze", host, 4.75, 1) for name, host in (("p", "a1"), ("q", "a1"))}
    problem = build_federation(HOSTS, vms | {"r": ("a", "bronze", "a2", 1, 1)})
    listed = slaplan.solve(problem, "listed")
    result = slaplan.solve(problem, method, threads=1)
    assert listed.metrics["migrations"] == 1
    assert (result.cost, result.metrics["migrations"]) == (listed.cost, 0)


@pytest.mark.parametrize("seed", [0, 1])
def test_removing_any_migration_raises_the_cost(seed):
    problem = build_random_federation(seed, vms=8, ticks=10, hosts=5)
    result = slaplan.solve(problem, iterations=1)
    rows = get_plan_rows(result.plan)
    assert result.plan.is_migration.any()
    for index in result.plan.is_migration.nonzero()[0]:
        evaluation = problem.evaluate(Plan.of(problem, rows[:index] + rows[index + 1 :]))
        assert not evaluation.valid or evaluation.cost > result.cost


def test_auto_is_cut_off_if_it_has_not_finished_headroom(monkeypatch):
    def raise_timeout(*_, **__):
        raise TimeLimitExceeded

    monkeypatch.setattr(heuristic, "solve_headroom", raise_timeout)
    result = slaplan.solve(build_random_federation(0, vms=8, ticks=10, hosts=5), iterations=1)
    assert result.valid
    assert result.cut_off
