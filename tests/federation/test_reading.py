"""Traces, tables and the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from federation.instances import MEASURES, build_federation, write_bitbrains_file

import slaplan
from slaplan.federation import Usage, generate, read_trace


def get_cpu_use(usage):
    return np.where(usage.live, usage.use[:, 0], -1).tolist()


@pytest.mark.parametrize("separator", [";\t", ","])
def test_trace_with_gaps_duplicates_and_partial_lifetimes(tmp_path, separator):
    samples = {
        "1": [(300 * tick, 100) for tick in range(7)],
        "2": [(0, 10), (300, 99), (300, 20), (601, 30), (750, 50), (1200, 60)],
        "10": [(1800, 8), (300, 7)],
    }
    for name, rows in samples.items():
        write_bitbrains_file(tmp_path / f"{name}.csv", rows, separator)
    usage = read_trace(tmp_path, "bitbrains", max_gap_seconds=600, prefix="")
    assert usage.names.tolist() == ["1", "2", "10"]
    assert get_cpu_use(usage)[1:] == [[10, 20, 40, 40, 60, -1, -1], [-1, 7, -1, -1, -1, -1, 8]]
    assert (usage.use[0, 1, 0], usage.size[0].tolist()) == (1000, [5200, 4000])
    for rule in ("row counts)", "(averaged)", "sample holds)", "and returns)", "start late", "end early"):
        assert f"{rule}: 1" in usage.notes[0]


def test_millisecond_timestamps_are_converted(tmp_path):
    write_bitbrains_file(tmp_path / "1.csv", [(1.4e12, 10), (1.4e12 + 300_000, 20)])
    assert get_cpu_use(read_trace(tmp_path, "bitbrains")) == [[10, 20]]


def test_monitoring_outage_and_empty_cell_are_not_read_as_zero(tmp_path):
    write_bitbrains_file(tmp_path / "1.csv", [(0, 10), (300, ""), (1500, 20)])
    usage = read_trace(tmp_path, "bitbrains", max_gap_seconds=0)
    assert get_cpu_use(usage) == [[10, 10, 10, 10, 10, 20]]
    assert "empty cell (treated as missing): 1" in usage.notes[0]


@pytest.mark.parametrize("title", ["", "exported by hand\n"])
def test_materna_has_decimal_commas_and_the_day_first(tmp_path, title):
    rows = [["Timestamp", *MEASURES]]
    rows += [[f"{day} 00:00:00", 2, 0, "114,6", "2,5", 2**22, 2**19] for day in ("05.11.2015", "07.11.2015")]
    (tmp_path / "01.csv").write_text(title + "".join(";".join(f'"{cell}"' for cell in row) + "\n" for row in rows))
    usage = read_trace(tmp_path, "materna", tick_seconds=86400)
    assert (usage.use[0].tolist(), usage.size[0].tolist()) == ([[115] * 3, [500] * 3], [5200, 4000])


def test_planetlab_needs_sizes(tmp_path):
    (tmp_path / "node.edu").write_text("24\n\n50\n")
    usage = read_trace(tmp_path, "planetlab", cpu_ghz=2, ram_gb=1.5)
    assert usage.use[0].tolist() == [[480, 480, 1000], [1500] * 3]
    with pytest.raises(slaplan.InputError, match="only percentages"):
        read_trace(tmp_path, "planetlab")
    (tmp_path / "bad").write_text("24\n240\n")
    with pytest.raises(slaplan.InputError, match="bad, row 2"):
        read_trace(tmp_path, "planetlab", cpu_ghz=2, ram_gb=1)


def test_each_file_that_cannot_be_read_is_named(tmp_path):
    write_bitbrains_file(tmp_path / "1.csv", [(0, 10), (300, "high")])
    write_bitbrains_file(tmp_path / "2.csv", [(0, -5)])
    write_bitbrains_file(tmp_path / "3.csv", [])
    write_bitbrains_file(tmp_path / "4.csv", [(0, 10)])
    (tmp_path / "5.csv").write_bytes(b"\xff\x00\xfe")
    with pytest.raises(slaplan.InputError) as error:
        read_trace(tmp_path, "bitbrains")
    locations = [fault.removeprefix(f"{tmp_path}/").split(":")[0] for fault in error.value.faults]
    assert locations == ["1.csv, row 3", "2.csv, row 2", "3.csv", "5.csv, row 1"]


def test_stray_timestamp_is_rejected_before_allocation(tmp_path):
    write_bitbrains_file(tmp_path / "1.csv", [(0, 10), (1e12, 10)])
    with pytest.raises(slaplan.InputError, match="stray timestamp"):
        read_trace(tmp_path, "bitbrains")


def test_the_published_materna_file(shared):
    assert get_cpu_use(read_trace(shared / "data" / "materna", "materna"))[0][:3] == [114, 124, 113]


def test_trace_vms_are_assigned_round_robin_unless_listed_in_vms(tmp_path):
    scenario = slaplan.new("federation", tmp_path)
    (tmp_path / "rnd").mkdir()
    for name in "1234":
        write_bitbrains_file(tmp_path / "rnd" / f"{name}.csv", [(0, 10), (300, 10)])
    with (tmp_path / "vms.csv").open("a") as vms:
        vms.write("rnd/4,west,silver,,\n")
    trace = {"format": "bitbrains", "folder": "rnd", "provider": ["north", "south"], "category": ["gold", "bronze"]}
    with pytest.raises(slaplan.InputError, match="Set ticks = 2 "):
        slaplan.load(scenario, {"traces": [trace]})
    problem = slaplan.load(scenario, {"traces": [trace], "ticks": 2})
    assigned = problem.table("vms").tail(4)
    assert (assigned["provider"] + " " + assigned["category"]).tolist() == [
        "north gold",
        "south gold",
        "north bronze",
        "west silver",
    ]
    assert problem.replace(account="west").replace(tick_seconds=600, ticks=1).ticks == 1
    assert problem.replace(account="west").vms.size[-1].tolist() == [5200, 4000]


def test_a_usage_table_with_timestamps_and_a_window():
    times = ["2027-01-31 00:00", "2027-01-31 01:00", "2027-01-31 02:00"]
    usage = pd.DataFrame({"vm": "p", "time": times, "cpu_ghz": [1, 2, 3], "ram_gb": 1})
    problem = build_federation(["a/x/a1"], {"p": ("a", "gold", "", 1, 1)}, usage=usage).replace(skip_ticks=1, ticks=1)
    assert get_cpu_use(problem.usage) == [[2000]]


@pytest.mark.parametrize(
    ("table", "column", "value", "fault"),
    [
        ("hosts", "provider", "nort", "Did you mean 'north'"),
        ("hosts", "cores", 0, "0 GHz"),
        ("hosts", "count", 1e9, "hosts. Give from 1"),
        ("vms", "category", "platinum", "no category 'platinum'"),
        ("vms", "vm", "idle", "'idle' has no samples"),
        ("usage", "vm", "idle", "no row in vms for 'idle'"),
        ("usage", "cpu_ghz", np.nan, "cpu_ghz is empty"),
        ("usage", "ram_gb", 4e9, "units"),
        ("categories", "availability", 99.9, "99.9%"),
        ("terms", "compensation", 50, "50%"),
        ("terms", "seller", "south", "same seller and buyer"),
        ("providers", "scheduler", "best", "Choose from: first-fit, mmwf"),
    ],
)
def test_invalid_table_value_is_rejected(table, column, value, fault):
    problem = generate(size=4, ticks=2)
    changed = problem.table(table)
    changed[column] = [value, *changed[column][1:]]
    with pytest.raises(slaplan.InputError, match=fault):
        problem.replace(**{table: changed})


def test_arrays_must_agree_on_when_a_vm_is_live():
    with pytest.raises(slaplan.InputError, match=r"'p' .* at tick 1"):
        Usage.of(["p"], [[1, 1]], [[1, np.nan]])


def test_a_broker_without_terms_is_infeasible():
    result = slaplan.solve(build_federation(["a/x/a1"], {"p": ("broker", "gold", "", 1, 1)}))
    assert result.status == "infeasible"
    assert "'broker' has VMs, but no hosts" in result.faults[0]


def test_the_paper_example_is_table_1():
    problem = slaplan.load("federation-paper", {"generate.ticks": 2})
    assert np.bincount(problem.vms.owner).tolist() == [1250, 500, 500, 520, 527]
    assert np.bincount(problem.hosts.provider).tolist() == [49, 36, 12, 11, 20]


def test_cli_commands_succeed(cli, tmp_path):
    assert cli("new", "federation", tmp_path / "s", "--size", 6, "--seed", 1).exit_code == 0
    scenario = (tmp_path / "s", "--set", "ticks=6")
    solved = json.loads(cli("solve", *scenario, "--out", tmp_path / "plan", "--json").stdout)
    checked = json.loads(cli("check", *scenario, tmp_path / "plan", "--json").stdout)
    assert solved["status"] == "optimal"
    assert (checked["cost"], checked["metrics"]) == (solved["cost"], solved["metrics"])
    compared = json.loads(cli("compare", *scenario, "--json").stdout)
    assert min(row["cost"] for row in compared) == pytest.approx(solved["cost"])
    assert cli("export", *scenario, tmp_path / "model.lp").exit_code == 0
    assert "one_host" in (tmp_path / "model.lp").read_text()
    assert cli("export", *scenario, tmp_path / "model.lp", "--set", "account=north").exit_code == 2
