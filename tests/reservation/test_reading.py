import json
import random

import highspy
import pytest

import slaplan

HEADER = "class,arrival_rate,max_rejection"


@pytest.fixture
def scenario(tmp_path):
    def write_scenario(table, keys=""):
        (tmp_path / "classes.csv").write_text(table)
        (tmp_path / "scenario.toml").write_text(f'problem = "reservation"\nclasses = "classes.csv"\n{keys}')
        return tmp_path

    return write_scenario


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (f"{HEADER}\na,1,1%\nb,-1,1%", "", "row 3: arrival_rate is '-1'"),
        (f"{HEADER}\na,,1%", "", "row 2: arrival_rate is empty"),
        (f"{HEADER}\na,1,1%\nb,1,0", "", "row 3: max_rejection is 0"),
        (f"{HEADER}\na,1,5", "", "row 2: max_rejection is 5"),
        (f"{HEADER}\na,1,-1%", "", "row 2: max_rejection is '-1%'"),
        (f"{HEADER}\na,1,1%\na,1,1%", "", "row 3: class is 'a'"),
        (f"{HEADER},rejection_cost\na,1,1%,", "", "row 2: rejection_cost is empty"),
        (f"{HEADER},service_time\na,1,1%,0", "", "row 2: service_time is 0"),
        (f"{HEADER},service_time\na,1,1%,2\nb,1,1%,", "", "row 3: service_time is empty"),
        (f"{HEADER},service_time\na,1,1%,2\nb,1,1%,1", "buffer = 1", "cannot be combined"),
        (f"{HEADER},service_time\na,900,1%,2\nb,1,1%,1", "", "at most 600 servers"),
        (f"{HEADER}\na,1e6,1%", "exclusive = true", "100,000 servers at most"),
        (f"{HEADER}\na,1e12,1%", "", "one time unit"),
        (f"{HEADER}\n", "", "0 rows"),
        (HEADER + "".join(f"\nc{i},1,1%" for i in range(101)), "", "101 rows"),
        (f"{HEADER}\na,1,1%", "server_price = 0", "server_price is 0"),
        (f"{HEADER}\na,1,1%", "server = 4", "Did you mean 'servers'"),
        (f"{HEADER}\na,1,1%", "buffer = true", "should be a number"),
        (f"{HEADER},rejection_cost\na,1,1%,3", "service_time = 1e-320", "too short"),
    ],
    ids=range(19),
)
def test_invalid_input_is_reported_with_location(cli, scenario, table, keys, message):
    outcome = cli("solve", scenario(table, keys))
    assert outcome.exit_code == 2 and message in outcome.stderr


def test_renamed_columns_percentages_and_empty_cells_are_read(scenario):
    table = "customer;arrival_rate;max_rejection;service_time\nb;1,5;0,5 %;\na;2;;3"
    problem = slaplan.load(scenario(table, 'service_time = 2\n[columns.classes]\nclass = "customer"'))
    for variant in (problem, problem.replace(servers=3)):
        assert (variant.names, variant.load.tolist(), variant.max_rejection.tolist()) == (
            ("b", "a"),
            [3, 6],
            [0.005, 1],
        )


@pytest.mark.parametrize("column", ["cpus", "vcpus", "vCPU", "gpus", "num_gpus", "memory_gb"])
def test_request_size_columns_are_refused_until_ignored(scenario, column):
    table = f"{HEADER},{column}\na,1,1%,30\nb,1,5%,2"
    with pytest.raises(slaplan.InputError, match="exactly one server"):
        slaplan.load(scenario(table))
    assert slaplan.load(scenario(table, f'ignore_columns = ["classes.{column}"]')).names == ("a", "b")


def test_a_saved_plan_checks_and_its_names_stay_text(cli, scenario, tmp_path):
    directory = scenario(f"{HEADER}\n=low,150,5%\n007,150,0.5%")
    assert cli("solve", directory, "--out", tmp_path / "out").exit_code == 0
    assert (tmp_path / "out/limits.csv").read_text() == "class,limit\n'=low,309\n007,312\n"
    assert json.loads(cli("check", directory, tmp_path / "out", "--json").stdout)["cost"] == 312
    assert cli("check", directory, tmp_path / "out", "--set", "service_time=1.1").exit_code == 1


def test_too_few_servers_are_explained(cli, scenario):
    outcome = cli("solve", scenario(f"{HEADER}\nhigh,150,0.5%\nlow,150,5%\nrest,1,", "servers = 311"), "--json")
    answer = json.loads(outcome.stdout)
    assert (outcome.exit_code, answer["status"]) == (1, "infeasible")
    assert "of 'high', 'low' together" in answer["faults"][0] and "need 312 servers" in answer["faults"][-1]


def test_new_writes_a_scenario_of_any_size(cli, tmp_path):
    assert cli("new", "reservation", tmp_path, "--size", 5000).exit_code == 0
    assert slaplan.load(tmp_path).load.sum() == pytest.approx(5000, rel=0.01)


@pytest.mark.parametrize("name", ["model.mps", "model.lp"])
def test_an_exported_model_has_the_same_optimum(cli, scenario, tmp_path, name):
    directory = scenario(f"{HEADER},rejection_cost\na,15,0.5%,9\nb,15,5%,1")
    assert cli("export", directory, tmp_path / name).exit_code == 0
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(tmp_path / name))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(slaplan.solve(slaplan.load(directory)).cost, rel=1e-5)


def test_faults_of_keys_and_rows_come_together(cli, scenario):
    stderr = cli("solve", scenario(f"{HEADER}\na,1,5", "server = 4\nbuffer = -1")).stderr
    assert all(part in stderr for part in ("Did you mean 'servers'", "buffer is -1", "row 2: max_rejection is 5"))


def test_a_plan_may_be_written_in_the_scenarios_format(scenario, tmp_path):
    problem = slaplan.load(scenario(f"{HEADER}\na,1,50%", '[format]\nencoding = "cp1252"'))
    (tmp_path / "limits.csv").write_text("class,limit\ncafé,3", encoding="cp1252")
    assert slaplan.check(problem.replace(edits={"classes.class": "café"}), tmp_path).cost == 3


def test_fuzzed_scenarios_give_a_result_or_an_input_error(scenario):
    rng = random.Random(0)
    solved = 0
    cells = ["", "0", "-1", "nan", "inf", "1e-320", "1e308", "5%", "x", "1e7", "1"]
    values = [0, -1, 1e-320, 1e308, float("nan"), True, "x2", "", [], {}, 10**30, 3]
    keys = ["service_time", "server_price", "servers", "buffer", "exclusive", "classes", "generate.size"]
    keys += ["generate.classes", "edits", "columns.classes", "classes.service_time", "classes.a.arrival_rate"]
    for _ in range(50):
        row = [rng.choice(cells) if rng.random() < 0.25 else default for default in ("2", "0.1", "3", "1")]
        directory = scenario(f"{HEADER},rejection_cost,service_time\na,1,0.2,1,1\nb,{','.join(row)}")
        overrides = {rng.choice(keys): rng.choice(values)} if rng.random() < 0.6 else {}
        try:
            result = slaplan.solve(slaplan.load(directory, overrides), time_limit=0.1)
        except slaplan.InputError:
            continue
        solved += bool(json.dumps(result.summary(), allow_nan=False))
    assert solved > 5
