"""Reading of tables and job logs, the commands, and the limits on size and time."""

import gzip
import json
import random
import re

import pandas as pd
import pytest
from leases.instances import build_problem

import slaplan
from slaplan.core.budget import Budget, TimeLimitExceeded
from slaplan.leases import Leases, generate
from slaplan.methods.leases import search
from slaplan.problems.leases import instance, offers

NODES = pd.DataFrame({"node": ["n0", "n1"], "site": ["a", "b"], "speed": [3000, 2000], "memory": 16, "slots": 4})
LOG = """; A header
1   0 -1 3600  2 -1      -1 -1 -1 2097152 1 1 1 -1 -1  2 -1 -1

2   5 -1    0 -1 -1 1048576  1 -1      -1 1 1 1 -1 -1  3 -1 -1
3   6 -1   -1  1 -1      -1 -1 -1      -1 1 1 1 -1 -1  1 -1 -1
4   7 -1  100  1 -1      -1 -1 -1      -1 1 1 1 -1 -1 -1 -1 -1
"""


@pytest.mark.parametrize(
    ("node", "lease", "message"),
    [
        ({"slots": 0}, {}, "nodes, row 0: slots is 0"),
        ({"precedence": 11}, {}, "from 1 to 10"),
        ({}, {"site": "c"}, "there is no site 'c'"),
        ({}, {"payment": 0}, "payment is 0"),
        ({}, {"payment": None}, "payment is empty"),
        ({}, {"penalty_wait": -1}, "cannot be negative"),
        ({}, {"duration": 0}, "duration is under"),
        ({}, {"arrival": 1.7e12}, "Set time_unit"),
        ({}, {"arrival": 50, "deadline": 20}, "deadline is before arrival"),
        ({}, {"flexibility": 25}, "share below 1"),
        ({}, {"machines": 1e9}, "from 1 to 100,000"),
    ],
)
def test_bad_cells_are_named(node, lease, message):
    with pytest.raises(slaplan.InputError, match=message):
        build_problem([node], [lease])


def test_an_unknown_neighbour_is_named():
    with pytest.raises(slaplan.InputError, match="neighbour 'c' is not a site"):
        build_problem([{}], [{}], sites=pd.DataFrame({"site": ["a"], "neighbours": ["c"]}))


@pytest.mark.parametrize(
    ("table", "row"), [("leases", {"gres": "gpu:1"}), ("nodes", {"Gres": "gpu:4"}), ("nodes", {"state": "down"})]
)
def test_unmodelled_slurm_columns_are_refused_until_ignored(table, row):
    rows = {"nodes": [{}], "leases": [{}], table: [row]}
    (column,) = row
    with pytest.raises(slaplan.InputError, match=column):
        build_problem(**rows)
    assert slaplan.solve(build_problem(**rows, ignore_columns=[f"{table}.{column}"]), "fifo").cost == 0


@pytest.mark.parametrize("column", ["instances", "replicas", "instance_count"])
def test_instance_count_column_is_suggested_as_machines(column):
    leases = build_problem([{}], [{}]).leases.drop(columns="machines").assign(**{column: 4})
    with pytest.raises(slaplan.InputError, match=f'machines = "{column}"'):
        Leases(nodes=NODES, leases=leases)
    assert Leases(nodes=NODES, leases=leases, columns={"leases": {"machines": column}}).requests.machines[0] == 4


def test_a_log_becomes_leases_by_the_stated_rules(tmp_path):
    (tmp_path / "jobs.swf.gz").write_bytes(gzip.compress(LOG.encode()))
    problem = Leases(nodes=NODES, leases=tmp_path / "jobs.swf.gz")
    columns = ["lease", "site", "duration", "machines", "cpu", "memory", "max_wait", "deadline", "payment"]
    assert problem.leases[columns].to_numpy().tolist() == [
        ["1", "b", 3600, 2, 2000, 2, 900, 8100, 2],
        ["2", "a", 1, 1, 2000, 1, 60, 67, 1 / 3600],
        ["4", "a", 100, 1, 2000, 4, 60, 267, 100 / 3600],
    ]
    assert len(problem.notes) == 4 and "1 of 4 jobs lack" in problem.notes[0]
    assert slaplan.solve(problem.replace(rules={"max_hops": 0})).cost == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(" 100 ", " ", "row 6: 17 fields"), (" 100 ", " x ", "row 6: run_time is 'x'"), (" 100 ", " -7 ", "negative")],
)
def test_a_bad_line_of_a_log_is_named(tmp_path, old, new, message):
    (tmp_path / "jobs.swf").write_text(LOG.replace(old, new))
    with pytest.raises(slaplan.InputError, match=message):
        Leases(nodes=NODES, leases=tmp_path / "jobs.swf")


def test_a_real_log_with_parallel_jobs(shared):
    problem = Leases(nodes=NODES.assign(slots=128), leases=shared / "data/swf/NASA-iPSC-1993-3.1-cln.swf.gz")
    assert len(problem.leases) == 18_239 and problem.leases["machines"].max() == 128 and not problem.unservable


@pytest.mark.parametrize("origin", [pd.Timestamp("2027-03-01 08:00", tz="UTC"), 1.8e9 + 0.123456])
def test_plan_files_round_trip_with_timestamps_and_formula_names(origin, tmp_path):
    problem = generate(size=30)
    leases = problem.leases.assign(lease=lambda table: "=" + table["lease"])
    for column in ("arrival", "deadline"):
        leases[column] = origin + (
            leases[column] if isinstance(origin, float) else pd.to_timedelta(leases[column], "s")
        )
    result = slaplan.solve(problem.replace(leases=leases), "rpca")
    result.save(tmp_path)
    assert "\n=" not in (tmp_path / "slas.csv").read_text()
    assert slaplan.check(result.problem, tmp_path).cost == result.cost == slaplan.solve(problem, "rpca").cost


def test_commands_agree_on_generated_scenario(cli, tmp_path):
    scenario_directory = tmp_path / "mine"
    output_directory = tmp_path / "plan"
    assert cli("new", "leases", scenario_directory, "--size", 12).exit_code == 0
    solved = json.loads(cli("solve", scenario_directory, "--out", output_directory, "--json").stdout)
    checked = json.loads(cli("check", scenario_directory, output_directory, "--json").stdout)
    assert solved["status"] == "optimal" and checked["cost"] == pytest.approx(solved["cost"])
    rows = json.loads(cli("compare", scenario_directory, "--json", "--time-limit", 0.3).stdout)
    assert len(rows) == 8 and all(row["cost"] >= solved["cost"] - 1e-9 for row in rows)
    assert cli("export", scenario_directory, tmp_path / "model.lp").exit_code == 0
    assert "node_capacity" in (tmp_path / "model.lp").read_text()
    assert cli("solve", scenario_directory, "--set", "monitoring.policy=often").exit_code == 2


def test_the_bundled_example_has_the_papers_size():
    problem = slaplan.load("leases")
    assert (len(problem.site_names), len(problem.leases)) == (2, 100)


def test_models_that_are_too_large_are_refused():
    problem = generate(size=2001)
    for attempt in (lambda: slaplan.solve(problem, "exact"), lambda: slaplan.build_model(problem)):
        with pytest.raises(slaplan.InputError, match="too large"):
            attempt()


@pytest.mark.parametrize("method", ["rpca", "online", "auto"])
def test_ctrl_c_returns_the_schedule_so_far(method, monkeypatch):
    checks = iter(range(60))

    def check_budget(_):
        if next(checks, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(Budget, "check", check_budget)
    result = slaplan.solve(generate(), method)
    assert result.interrupted and result.valid and 50 < result.metrics["refusals"] < 98
    assert "was stopped" in result.plan.slas["reason"].iloc[-1]


@pytest.mark.parametrize("method", ["auto", "search", "exact"])
def test_a_timeout_in_the_first_schedule_gives_no_plan(method, monkeypatch):
    checks = iter(range(60))

    def check_budget(_):
        if next(checks, None) is None:
            raise TimeLimitExceeded

    monkeypatch.setattr(Budget, "check", check_budget)
    result = slaplan.solve(generate(), method)
    assert result.plan is None and "time limit without a plan" in result.notes[-1]


def test_auto_starts_a_large_scenario_from_the_plan_of_online(monkeypatch):
    monkeypatch.setattr(search, "MIN_LEASES_TO_REOPTIMIZE", 30)
    problem = generate(size=30, load=2, defaulting_share=0)
    online_cost = slaplan.solve(problem, "online").cost
    assert slaplan.solve(problem, iterations=0).cost <= online_cost < slaplan.solve(problem, "online", effort=0).cost


@pytest.mark.parametrize("method", ["rpca", "online"])
def test_immediate_timeout_refuses_every_lease(method):
    result = slaplan.solve(generate(size=20), method, time_limit=1e-9)
    assert result.valid and result.metrics["refusals"] == 20 and "was stopped" in result.notes[-2]


@pytest.mark.parametrize("method", ["search", "exact"])
def test_a_time_limit_in_mid_search_leaves_a_valid_plan(method):
    assert slaplan.solve(generate(size=400), method, time_limit=0.3).valid


def test_too_many_configurations_fall_back_to_rpca():
    problem = build_problem([{"slots": 10**5, "memory": 1e6}], [{"machines": 10**5, "flexibility": 0.9}] * 60)
    for method in ("online", "search"):
        with pytest.raises(slaplan.InputError, match="Use the method rpca"):
            slaplan.solve(problem, method)
    assert slaplan.solve(problem, "rpca").valid and "auto runs rpca" in slaplan.solve(problem).notes[-1]


def test_memoryviews_and_offer_blocks_do_not_change_results(monkeypatch):
    def solve_with_both_methods():
        results = [slaplan.solve(generate(size=30, load=2), method, iterations=30) for method in ("rpca", "search")]
        return [(result.cost, result.bound) for result in results]

    expected = solve_with_both_methods()
    monkeypatch.setattr(instance, "MAX_LIST_LENGTH", 0)
    monkeypatch.setattr(offers, "CONFIGURATIONS_PER_BLOCK", 20)
    assert solve_with_both_methods() == expected


def test_all_faults_are_reported_together():
    with pytest.raises(slaplan.InputError) as raised:
        build_problem([{"slots": 0}], [{"duration": 0}, {"payment": 0}, {"site": "c"}])
    assert len(raised.value.faults) == 4


def test_a_neighbours_name_may_hold_a_space():
    sites = pd.DataFrame({"site": ["a", "US East", "b"], "neighbours": ["b, US East", "a b", "US East"]})
    assert build_problem([{}], [{}], sites=sites).routes == [[0, 2, 1], [1, 0, 2], [2, 1, 0]]


def test_a_plan_may_be_written_in_the_scenarios_format(tmp_path):
    (tmp_path / "slas.csv").write_text("lease;site;start\né;a;1,500\n", encoding="cp1252")
    (tmp_path / "grants.csv").write_text("lease;node;machines\né;n0;1\n", encoding="cp1252")
    problem = build_problem([{}], [{"lease": "é"}], format={"encoding": "cp1252", "decimal": ","})
    assert slaplan.check(problem, tmp_path).metrics["mean_wait_seconds"] == 1.5


def test_fuzzed_cells_and_keys_give_plan_or_input_error(tmp_path):
    cells = ["", "nan", "inf", "-1", "0", "1e30", "1e15", "1e-15", "0.9999999999999999", "x", "2027-01-01", "4e9"]
    values = [0, -1, 1e-300, 1e-3, 1e9, 1e308, float("nan"), True, "x", [], "x1e9", "+30%"]
    keys = ["arrival_rate", "rules.least_grant", "monitoring.timer_seconds", "swf.wait_factor", "swf.memory"]
    keys += ["leases.deadline", "leases.duration", "nodes.memory", "sites.neighbours"]
    slaplan.new("leases", tmp_path, size=4)
    files = {path.name: path.read_text() for path in tmp_path.glob("*.csv")} | {"jobs.swf": LOG}
    outcomes = set()
    for rng in map(random.Random, range(30)):
        name = rng.choice(["leases.csv", "nodes.csv", "jobs.swf"])
        overrides = {"leases": name} if name == "jobs.swf" else {}
        parts = re.split(r"([,\s]+)", files[name])
        if rng.random() < 0.4:
            overrides[rng.choice(keys)] = rng.choice(values)
        else:
            parts[rng.randrange(0, len(parts), 2)] = rng.choice(cells)
        for file_name, text in (files | {name: "".join(parts)}).items():
            (tmp_path / file_name).write_text(text)
        try:
            outcomes.add(slaplan.solve(slaplan.load(tmp_path, overrides), rng.choice(["rpca", "online"])).valid)
        except slaplan.InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
