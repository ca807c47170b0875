"""Reading scenarios: times, snapshots, today's fleet, public formats, and what is wrong or impossible."""

import json
import random
import shutil
from contextlib import suppress

import pandas as pd
import pyomo.core as pyo
import pytest

import slaplan
from slaplan import InputError
from slaplan.io.scenario import EXAMPLES_DIRECTORY
from slaplan.placement import Kind, Placement, generate, read_bpplib, read_tbpp

TYPES = pd.DataFrame({"type": ["s", "l"], "price": [1, 3], "cpu": [4, 16], "boot_seconds": 90})


def build_problem(rows, header=("tenant", "start", "end", "cpu"), vm_types=TYPES, **settings):
    return Placement(requests=pd.DataFrame(rows, columns=header), vm_types=vm_types, resources=["cpu"], **settings)


def test_rows_continue_shorten_and_reopen_contracts():
    rows = [
        ("a", 20, 30, 1, "x"),
        ("a", 0, 10, 1, "x"),
        ("a", 4, 4, 9, "x"),
        ("a", 5, 8, 2, "X"),
        ("a", 8, None, 3, "y"),
    ]
    problem = build_problem(rows, ("tenant", "start", "end", "cpu", "edition"), until=15, skip_zero_length=True)
    assert problem.instance.request_arrays.end.tolist() == [5, 8, 15, 30]
    assert problem.instance.request_arrays.kind.tolist() == [Kind.RENT, Kind.RESIZE, Kind.UPGRADE, Kind.RENT]
    assert "skipped 1 row of zero length" in problem.notes[0]


@pytest.mark.parametrize("zone", ["", "+02:00"])
def test_timestamps_cost_the_same_as_numbers_and_survive_saving(zone, tmp_path):
    settings = {"rules": {"prelaunch": True}, "sla": {"rent": {"limit_seconds": 1 / 3, "penalty_per_second": 1}}}
    day = "2027-03-01T{:02}:00:00.000000001" + zone
    stamped = build_problem(
        [("a", day.format(1), day.format(9), 3), ("b", day.format(2), day.format(5), 9)], **settings
    )
    result = slaplan.solve(stamped, "exact")
    assert result.cost == pytest.approx(slaplan.solve(build_problem([("a", 1, 9, 3), ("b", 2, 5, 9)], **settings)).cost)
    result.save(tmp_path)
    assert slaplan.evaluate(stamped, tmp_path) == result.evaluation
    assert result.metrics["violations"] == 0
    assert result.plan.stays["start"].min() == pd.Timestamp(day.format(1))


@pytest.mark.parametrize("unit", ["hours", "seconds"])
def test_a_snapshot_is_one_month(unit):
    problem = build_problem([("a", 3)], ("tenant", "cpu"), time_unit=unit)
    assert slaplan.solve(problem).cost == pytest.approx(730 + 90 / 3600)


def test_columns_can_be_renamed():
    problem = build_problem(
        [("a", 3)], ("Pod Name", "cores"), columns={"requests": {"tenant": "pod name", "cpu": "cores"}}
    )
    assert problem.replace(rules={"headroom": 0.1}).requests.to_dict("records") == [{"tenant": "a", "cpu": 3}]


def build_fleet_table(*rows):
    return pd.DataFrame(rows, columns=["vm", "type", "tenant"])


def test_todays_fleet_gives_a_saving_and_a_warning():
    today = build_fleet_table(("vm-1", "s", "a"), ("vm-1", "s", "b"), ("vm-2", "l", None))
    result = slaplan.solve(build_problem([("a", 3), ("b", 2)], ("tenant", "cpu"), today=today))
    assert any("over capacity" in note and "'vm-1'" in note for note in result.notes)
    assert result.plan.vms["vm"].tolist() == ["vm-1", "vm-3"]
    assert result.metrics["moves"] == 1
    assert result.metrics["saving"] == pytest.approx(4 * 730 - (2 * 730 + 90 / 3600))


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([("a", 5, 3, 1)], {}, "requests, row 0: end 3 is before start 5"),
        ([("a", 1, 3, 1), ("a", 1, 4, 2)], {}, "row 1: tenant 'a' has the same start in row 0"),
        ([("a", 1, None, 1)], {}, "row 0: end is empty.*until"),
        ([("a", "2027-01-01", None, 1)], {"until": 5}, "until is a plain number"),
        ([("a", "2027-01-01", "9999-12-31", 1)], {}, "row 0: end is over 200 years"),
        ([("a", 0, 1, None)], {}, "row 0: cpu is empty"),
        ([], {}, "no rows"),
        ([("a", 0, 1, 1)], {"today": build_fleet_table(("v", "xl", "a"))}, "today, row 0: there is no type 'xl'"),
        ([("a", 0, 1, 1)], {"today": build_fleet_table(("v", "s", "z"))}, "tenant 'z' has no request"),
        ([("a", 0, 1, 1)], {"vm_types": pd.concat([TYPES, TYPES])}, "type is 's'. An earlier row has the same"),
    ],
)
def test_bad_input_names_table_row_and_remedy(rows, settings, message):
    with pytest.raises(InputError, match=message):
        build_problem(rows, **settings)


@pytest.mark.parametrize("method", ["best-fit", "milp", "auto"])
def test_a_tenant_that_fits_no_type_is_named(method):
    result = slaplan.solve(build_problem([("a", 0, 1, 2), ("whale", 2, 3, 20)]), method)
    assert result.status == "infeasible"
    assert result.faults == ("tenant 'whale' needs 20 cpu at 2; the largest offer is 'l' with 16 cpu",)


def test_a_model_that_is_too_large_is_refused_with_the_method_to_use():
    problem = generate(size=500)
    with pytest.raises(InputError, match="Use the method auto"):
        slaplan.solve(problem, "milp")
    table = slaplan.compare(problem, ["milp", "best-fit"])
    assert table["method"].tolist() == ["best-fit"]
    assert "Passed over milp" in table.attrs["notes"][0]


@pytest.mark.parametrize("method", ["milp", "exact", "search", "auto"])
def test_the_time_limit_returns_the_best_plan_so_far(method):
    problem = generate(size=45)
    result = slaplan.solve(problem, method, time_limit=0.5, threads=1)
    assert result.status == "feasible"
    assert result.cost <= min(
        slaplan.solve(problem, heuristic).cost for heuristic in ("best-fit:editions=mixed", "reschedule")
    )


def test_users_can_add_a_constraint_to_the_model(solver):
    problem = build_problem([("a", 0, 10, 4), ("b", 0, 10, 4), ("c", 0, 10, 4), ("d", 0, 10, 4)])
    model = slaplan.build_model(problem)
    assert slaplan.solve_model(model, solver=solver).plan.vms["type"].tolist() == ["l"]
    large = model.slots.index[model.slots["type"] == "l"]
    model.no_large = pyo.Constraint(expr=sum(model.on[v, t] for v, t in model.on if v in large) == 0)
    result = slaplan.solve_model(model, solver=solver)
    assert (result.status, result.plan.vms["type"].tolist()) == ("optimal", ["s"] * 4)


def test_generators_are_seeded_and_follow_their_parameters(tmp_path):
    (tmp_path / "scenario.toml").write_text('problem = "placement"\n[generate]\nfamily = "paper"\nsize = 2000\n')
    problem = slaplan.load(
        tmp_path, {"generate.upgrade_share": 0.8, "generate.high_credit_share": 0.1, "rules.moves": "any"}
    )
    again = generate("paper", size=2000, upgrade_share=0.8, high_credit_share=0.1)
    pd.testing.assert_frame_equal(problem.requests, again.requests)
    assert (problem.instance.request_arrays.kind != Kind.RENT).mean() == pytest.approx(0.8, abs=0.02)
    assert (problem.instance.request_arrays.credit_factor > 1).mean() == pytest.approx(0.1, abs=0.03)
    assert problem.settings.rules.moves == "any" and not problem.find_infeasibility_causes()
    assert not generate(size=9, seed=1).requests.equals(generate(size=9, seed=2).requests)


def test_public_formats(tmp_path):
    (bins := tmp_path / "bins.txt").write_text("6\n10\n4\n4\n3\n3\n3\n3\n")
    (timed := tmp_path / "timed.txt").write_text("3\t10\t0\t0\n0\t0\t2\t6\n1\t1\t3\t6\n2\t5\t9\t6\n")
    problems = read_bpplib(bins), read_tbpp(timed), read_tbpp(timed, objective="busy-time")
    assert [slaplan.solve(problem, "exact").cost for problem in problems] == [2, 2 + 3, 8]
    (tmp_path / "scenario.toml").write_text('problem = "placement"\n[instance]\nformat = "bpplib"\nfile = "bins.txt"\n')
    assert len(slaplan.load(tmp_path).tenants) == 6
    bins.write_text("6\n10\n4\n")
    with pytest.raises(InputError, match="row 1: it announces 6 items, but 1 follow"):
        read_bpplib(bins)


def test_the_alibaba_trace_reads_as_published(shared):
    problem = slaplan.load(shared / "cases" / "placement" / "alibaba")
    assert len(problem.instance.request_arrays) == 8151
    assert slaplan.solve(problem, "dedicated").cost == pytest.approx(57_541.33, abs=0.005)


def test_policies_move_tenants_off_overloaded_vms_and_retired_types():
    requests = [("a", 1), ("b", 1), ("c", 4)]
    today = build_fleet_table(*(("old", "s", name) for name in "abc"))
    problem = build_problem(requests, ("tenant", "cpu"), today=today, rules={"max_moves": 1})
    assert slaplan.solve(problem, "best-fit").metrics["moves"] == 1
    retired = problem.replace(vm_types=TYPES.assign(quota=[0, None]), rules={"max_moves": 3})
    for method in ("best-fit", "reschedule", "online", "dedicated"):
        assert set(slaplan.solve(retired, method).plan.vms["type"]) == {"l"}


def test_prelaunched_vms_respect_the_quota():
    rows = [("a", 1, 5, 3), ("b", 2, 3, 4), ("c", 0, 3, 6), ("d", 4, 5, 3)]
    vm_types = pd.DataFrame([{"type": "m", "price": 1, "cpu": 8, "boot_seconds": 60, "quota": 3}])
    sla = {"fixed_penalty": 1, "rent": {"limit_seconds": 5}}
    assert slaplan.solve(build_problem(rows, vm_types=vm_types, rules={"prelaunch": True}, sla=sla), "online").valid


def test_editions_are_listed_in_any_way_but_are_one_word():
    vm_types = TYPES.assign(editions=["basic;Pro", "basic"])
    header = ("tenant", "cpu", "edition")
    assert build_problem([("a", 1, "pro")], header, vm_types).instance.fits.tolist() == [[True, False]]
    with pytest.raises(InputError, match="row 0: the edition 'pro plus' cannot stand"):
        build_problem([("a", 1, "Pro Plus")], header, vm_types)


def test_a_plan_may_be_written_in_the_scenarios_format():
    problem = build_problem([("a", "01.02.2027", "03.02.2027", 3)], format={"dates": "%d.%m.%Y"})
    vms = pd.DataFrame([{"vm": "v", "type": "s", "launch": "01.02.2027", "stop": "03.02.2027"}])
    stays = pd.DataFrame([{"tenant": "a", "vm": "v", "start": "01.02.2027", "end": "03.02.2027"}])
    assert slaplan.evaluate(problem, {"vms": vms, "stays": stays}).cost == pytest.approx(48.025)


def test_replaced_table_keeps_its_column_mapping():
    requests = pd.DataFrame({"tenant": ["a", "b"], "cpu": 1, "group": "x"})
    problem = Placement(requests=requests, vm_types=TYPES, resources=["cpu"], columns={"requests": {"apart": "group"}})
    for table in (requests, problem.requests):
        assert problem.replace(requests=table).instance.request_arrays.groups[:, 0].tolist() == [0, 0]


def test_microseconds_survive_a_long_period():
    end = "2027-02-03 01:02:03.123457"
    assert slaplan.solve(build_problem([("a", "2020-02-01", end, 3)])).plan.stays["end"].tolist() == [pd.Timestamp(end)]


@pytest.mark.parametrize(("resources", "message"), [(["Price"], "another meaning"), (["cpu", "CPU"], "listed twice")])
def test_reserved_or_duplicate_resource_name_is_refused(resources, message):
    with pytest.raises(InputError, match=message):
        Placement(requests=pd.DataFrame({"tenant": ["a"], "cpu": 1, "price": 1}), vm_types=TYPES, resources=resources)


def test_a_copy_with_a_later_until_has_the_rows_that_had_no_length():
    problem = build_problem([("a", 0, None, 1), ("b", 5, None, 1)], until=5)
    assert [len(variant.requests) for variant in (problem, problem.replace(until=9))] == [1, 2]


def test_a_benchmark_file_cannot_repeat_an_id(tmp_path):
    (file := tmp_path / "timed.txt").write_text("2 10 0 0\n7 0 5 6\n7 1 3 6\n")
    with pytest.raises(InputError, match="row 3: an earlier row has the id 7"):
        read_tbpp(file)


INVALID_VALUES = [0, -1, 1e30, 1e308, 10**30, float("nan"), True, "", "*", "x2", "a\0", "2027-01-01", [], [""], [1], {}]
INVALID_CELLS = ["", "0", "-1", "1e30", "1e-320", "inf", "nan", "x", '"', "1,2", "2027-01-01", "north", "micro", "yes"]
KEYS = """resources until time_unit today vm_types instance catalogue rules.max_moves rules.headroom sla.rent
    catalogue.file catalogue.region catalogue.zone catalogue.include catalogue.allow catalogue.boot_seconds
    catalogue.resources.cpu catalogue.resources.cpu.times columns.catalogue.Price columns.vm_types.price
    vm_types.price vm_types.micro.quota vm_types.type vm_types.cpu requests.start requests.tenant today.type"""


def solve_mutated_example(seed, directory):
    """Loads, solves and words a bundled example with one odd key or cell."""
    rng = random.Random(seed)
    shutil.copytree(
        EXAMPLES_DIRECTORY / rng.choice(["placement", "placement-catalogue"]), directory, dirs_exist_ok=True
    )
    overrides = {rng.choice(KEYS.split()): rng.choice(INVALID_VALUES)} if seed % 2 else {}
    if not overrides:
        file = rng.choice(sorted(directory.glob("*.csv")))
        rows = [line.split(",") for line in file.read_text().splitlines()]
        column = rng.randrange(len(rows[0]))
        cell = rng.choice(INVALID_CELLS)
        for row in rng.choice([rows[1:], rng.choices(rows)]):
            row[column] = cell
        file.write_text("\n".join(map(",".join, rows[: rng.choice([1, 2, 99, 99, 99])])))
    return slaplan.solve(slaplan.load(directory, overrides), "best-fit")


def test_mutated_input_gives_a_result_or_an_input_error(tmp_path):
    records = []
    for seed in range(30):
        with suppress(InputError):
            records.append(json.dumps(solve_mutated_example(seed, tmp_path / str(seed)).record(), allow_nan=False))
    assert 0 < len(records) < 30
