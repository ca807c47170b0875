"""The initial plan, the stages in the history, logging and option groups of `solve`."""

import json
import logging
import pickle
from dataclasses import dataclass

import pytest

import slaplan
from slaplan import InputError, Method
from slaplan.core.problem import format_violations
from slaplan.methods.registry import get_methods

BASELINES = {
    "placement": "best-fit",
    "scaling": "threshold",
    "reservation": "shared",
    "leases": "fifo",
    "federation": "combination-1",
}


@pytest.fixture(scope="module")
def problem():
    return slaplan.placement.generate(size=6, seed=1)


@pytest.fixture(scope="module")
def baseline(problem):
    return slaplan.solve(problem, "best-fit")


@pytest.mark.parametrize("kind", BASELINES)
def test_result_is_no_worse_than_the_initial_plan_even_without_time(kind):
    problem = slaplan.load(kind)
    baseline = slaplan.solve(problem, BASELINES[kind])
    result = slaplan.solve(problem, "auto", initial_plan=baseline.plan.tables(), time_limit=1e-3, threads=1)
    assert result.valid
    assert result.cost <= baseline.cost * (1 + 1e-12)
    first = next(entry for entry in result.history if entry[1] is not None)
    assert first.stage == "initial plan"
    assert first[1] == pytest.approx(baseline.cost)


@pytest.mark.parametrize("kind", BASELINES)
def test_online_methods_and_baselines_refuse_an_initial_plan(kind):
    problem = slaplan.load(kind)
    for name, method in get_methods(problem).items():
        if method.online or name in ("static", "shared"):
            with pytest.raises(InputError, match=r"cannot start from an initial plan.*use one of: .*auto"):
                slaplan.solve(problem, name, initial_plan={})


def test_initial_plan_is_read_from_a_directory(problem, baseline, tmp_path):
    for name, table in baseline.plan.tables().items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    method = Method("no-op", lambda problem, run: None, accepts_initial_plan=True)
    result = slaplan.solve(problem, method, initial_plan=tmp_path)
    assert result.cost == pytest.approx(baseline.cost)
    assert "no-op found no plan that costs less than the initial plan." in result.notes


def test_invalid_initial_plan_is_refused_with_its_violations(problem, baseline):
    tables = baseline.plan.tables()
    tables["stays"] = tables["stays"].iloc[1:]
    with pytest.raises(InputError, match="The initial plan is invalid") as raised:
        slaplan.solve(problem, initial_plan=tables)
    assert slaplan.evaluate(problem, tables).faults[0] in str(raised.value)


def test_plan_of_another_kind_of_problem_is_refused(baseline):
    with pytest.raises(InputError, match=r"no table limits\. Give a reservation plan.* the tables limits"):
        slaplan.solve(slaplan.load("reservation"), initial_plan=baseline.plan)


@pytest.mark.parametrize("time_limit", [None, 30])
def test_user_function_receives_the_initial_plan_only_if_it_declares_it(problem, baseline, time_limit):
    expected_cost = baseline.cost

    def check_start(problem, initial_plan):
        assert problem.evaluate(initial_plan).cost == pytest.approx(expected_cost)

    result = slaplan.solve(problem, check_start, initial_plan=baseline.plan, time_limit=time_limit)
    assert result.cost == pytest.approx(expected_cost)
    with pytest.raises(InputError, match="needs a parameter initial_plan"):
        slaplan.solve(problem, lambda problem: None, initial_plan=baseline.plan)


def test_history_entries_have_three_values_and_a_stage(problem, baseline, caplog):
    def run_stages(problem, run):
        with run.stage("construction"):
            run.offer(baseline.plan)
        run.prove(baseline.cost * 0.99, stage="proof")
        run.prove(baseline.cost)

    with caplog.at_level(logging.INFO, logger="slaplan"):
        history = slaplan.solve(problem, Method("staged", run_stages)).history
    assert [entry.stage for entry in pickle.loads(pickle.dumps(history))[-3:]] == ["construction", "proof", "staged"]
    seconds, cost, bound = history[-1]
    assert json.loads(json.dumps(history))[-1] == [seconds, cost, bound]
    assert "stage construction starts" in caplog.text
    assert "from proof" in caplog.text


def test_nothing_is_logged_by_default(problem, caplog):
    slaplan.solve(problem, "best-fit")
    assert not caplog.records


def test_option_group_is_accepted_whole_or_by_field(problem):
    @dataclass(frozen=True)
    class Params:
        width: int = 1
        depth: int = 2

    received = []

    def record_params(problem, run, *, params: Params = Params(depth=3)):
        received.append(params)

    method = Method("grouped", record_params)
    assert slaplan.solve(problem, method).options == {}
    assert slaplan.solve(problem, method, width="4").options == {"width": 4}
    assert slaplan.solve(problem, method, params=Params(5, 6), depth=7).options == {"width": 5, "depth": 7}
    assert received == [Params(1, 3), Params(4, 3), Params(5, 7)]


def test_format_violations_counts_those_past_the_limit():
    assert format_violations([4, 7], str, "leases", max_count=2) == ["4", "7"]
    assert format_violations([4, 7, 9], str, "leases", max_count=2) == ["4", "7", "and 1 more leases like that"]
