import bz2
import gzip
import re
import shutil
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_writers import WRITERS_BY_SUFFIX, convert_file, convert_to_rows, write_workbook

import slaplan
from slaplan import InputError
from slaplan.core.errors import EXAMPLES_DIRECTORY
from slaplan.core.settings import Format
from slaplan.io.scenario_file import list_examples
from slaplan.io.tables import Column, cells, read_plan_tables, read_table

WORKBOOK_DIRECTORY = Path(__file__).with_name("workbooks")
RELEASE_DIRECTORY = Path(__file__).parents[1] / "releases" / "0.1.0"
COLUMNS = (
    Column("name", "text"),
    Column("unit_price"),
    Column("since", "time", optional=True, nullable=True),
    Column("spot", "flag", optional=True, nullable=True),
    Column("load", "share", optional=True, nullable=True),
)
HEADER = ["name", "unit_price", "since"]
FAST_METHODS = {
    "placement": "best-fit",
    "scaling": "static",
    "reservation": "auto",
    "leases": "fifo",
    "federation": "combination-1",
}


def read_source(source, **format):
    return read_table(source, COLUMNS, "things", format=Format(**format))


def get_fault_text(source, **format):
    with pytest.raises(InputError) as error:
        read_source(source, **format)
    return "\n".join(error.value.faults)


@pytest.fixture
def make_workbook(tmp_path):
    return lambda *rows, **sheets: write_workbook(tmp_path / "b.xlsx", **(sheets or {"Data": rows}))


@pytest.fixture
def make_parquet(tmp_path):
    def write_file(**columns):
        pq.write_table(pa.table(columns), tmp_path / "t.parquet")
        return tmp_path / "t.parquet"

    return write_file


@pytest.mark.parametrize(
    "example", [name for name in list_examples() if any((EXAMPLES_DIRECTORY / name).glob("*.csv"))]
)
def test_examples_and_plans_cost_the_same_in_every_file_format(example, tmp_path):
    smaller = {"generate.size": 20, "generate.ticks": 6} if example == "federation-paper" else {}
    problem = slaplan.load(example, smaller)
    result = slaplan.solve(problem, FAST_METHODS[problem.kind])
    assert result.valid
    for suffix in WRITERS_BY_SUFFIX:
        directory = shutil.copytree(EXAMPLES_DIRECTORY / example, tmp_path / suffix)
        (directory / "plan").mkdir()
        for name, table in result.plan.tables().items():
            table.to_csv(directory / "plan" / f"{name}.csv", index=False)
        for path in list(directory.rglob("*.csv")):
            convert_file(path, suffix)
        scenario = directory / "scenario.toml"
        scenario.write_text(re.sub(r'\.csv"', f'{suffix}"', scenario.read_text("utf-8")), "utf-8")
        assert slaplan.evaluate(slaplan.load(directory, smaller), directory / "plan").cost == pytest.approx(
            result.cost, 1e-12
        )


@pytest.mark.parametrize("suffix", ["xls", "xlsb", "ods"])
def test_other_kinds_of_workbook(suffix):
    table = read_source(f"{WORKBOOK_DIRECTORY}/things.{suffix}")
    assert table.source_name.endswith(f"things.{suffix}#List")
    assert table.frame.to_dict("split") == {
        "index": [4, 5, 6],
        "columns": ["name", "unit_price", "since", "spot"],
        "data": [
            ["007", 1.5, pd.Timestamp(2027, 2, 1, 10, 30), True],
            ["NA", 2.25, pd.Timestamp(2027, 2, 13), False],
            ["7", 1200, pd.NaT, None],
        ],
    }


def test_cells_of_each_type(make_workbook):
    path = make_workbook(
        [],
        [None, "Name", "Unit\nPrice", "since", "spot", "load"],
        [None, "007", 1.25, date(2027, 2, 1), True, 0.005],
        [],
        [None, 12, " 1,5", datetime(2027, 2, 13, 9, 30), "No", "2%"],
        [None, "NA", 0, None, 1, None],
    )
    frame = read_source(path).frame
    assert frame.index.tolist() == [3, 5, 6]
    assert frame["name"].tolist() == ["007", "12", "NA"]
    assert frame["unit_price"].tolist() == [1.25, 1.5, 0]
    assert frame["since"].tolist() == [pd.Timestamp(2027, 2, 1), pd.Timestamp(2027, 2, 13, 9, 30), pd.NaT]
    assert frame["spot"].tolist() == [True, False, True]
    assert frame["load"].tolist()[:2] == [0.005, 0.02]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["a", "#DIV/0!"], "unit_price is the error #DIV/0!"),
        (["#REF!", 1], "name is the error #REF!"),
        (["a", 1, "#N/A"], "since is the error #N/A"),
        (["a", 1, "=A1"], "since is a formula that failed or has no stored value"),
        (["=A1", "=B2"], "name is a formula"),
        (["a", True], "unit_price is 'True'"),
        (["a", date(2027, 1, 2)], "unit_price is '2027-01-02'"),
        (["a", timedelta(hours=1)], "unit_price is '1:00:00'"),
        (["a", 1, time(10, 30)], "since is '10:30:00'"),
        (["a", 1, 46400], "since is '46400'"),
        (["a", 1, "13/02/2027"], "since is '13/02/2027'"),
        (["a", "1.200"], "'1.200' may hold a decimal mark or a thousands separator"),
    ],
)
def test_invalid_cell_is_reported(make_workbook, row, message):
    assert f"b.xlsx#Data, row 3: {message}" in get_fault_text(make_workbook(HEADER, ["z", 1, date(2027, 1, 2)], row))


def test_formulas_in_other_columns_and_other_writers(make_workbook):
    assert read_source(make_workbook(["name", "sum", "unit_price"], ["a", "=C2", 2])).get_values("unit_price") == [2]
    assert re.findall(
        r"row (\d): unit_price is a formula", get_fault_text(WORKBOOK_DIRECTORY / "placeholders.xlsx")
    ) == ["2"]
    assert re.findall(r"row (\d): since is a formula", get_fault_text(f"{WORKBOOK_DIRECTORY}/things.ods#Broken")) == [
        "2",
        "3",
    ]
    assert "row 2: since is the error #N/A" in get_fault_text(f"{WORKBOOK_DIRECTORY}/things.xls#Broken")


def test_merged_and_stray_cells(make_workbook):
    path = make_workbook(["Title"], HEADER, ["a", 1, 5], ["b", 1])
    edited = openpyxl.load_workbook(path)
    edited.active.merge_cells("A1:C1")
    edited.active["XFD1000000"].number_format = "0.0"
    edited.save(path)
    assert len(read_source(path)) == 2
    edited.active.merge_cells("C3:C4")
    edited.save(path)
    assert "row 4: since is part of a merged cell" in get_fault_text(path)
    edited.active["CA1000000"] = 1
    edited.save(path)
    assert "Delete stray cells" in get_fault_text(path)


def test_a_stray_cell_in_an_ods_file(tmp_path):
    gap = '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
    stray = (
        '<table:table-row><table:table-cell table:number-columns-repeated="90"/>'
        '<table:table-cell office:value-type="float" office:value="1"/></table:table-row>'
    )
    for name, rows in (("gap.ods", gap), ("stray.ods", gap + stray)):
        with ZipFile(WORKBOOK_DIRECTORY / "things.ods") as old, ZipFile(tmp_path / name, "w") as new:
            for part in old.namelist():
                new.writestr(part, old.read(part).decode().replace("</table:table>", f"{rows}</table:table>", 1))
    assert len(read_source(tmp_path / "gap.ods")) == 3
    assert "Delete stray cells" in get_fault_text(tmp_path / "stray.ods")


def test_a_merged_cell_in_an_ods_file(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="1"{}/>'
    merged = cell.format(' table:number-rows-spanned="2"')
    rows = "".join(
        f"<table:table-row>{cell.format('') * 2}{last}</table:table-row>"
        for last in (merged, "<table:covered-table-cell/>")
    )
    with ZipFile(WORKBOOK_DIRECTORY / "things.ods") as old, ZipFile(tmp_path / "merged.ods", "w") as new:
        for part in old.namelist():
            new.writestr(part, old.read(part).decode().replace("</table:table>", f"{rows}</table:table>"))
    assert "part of a merged cell" in get_fault_text(tmp_path / "merged.ods")


def test_the_sheet_is_named_or_the_only_one_that_fits(make_workbook):
    may = [HEADER, ["a", 5]]
    june = [HEADER, ["a", 6]]
    path = make_workbook(Notes=[["name"]], May=may, June=june)
    assert "the sheets 'May', 'June' could each be 'things'. Name one, as in \"b.xlsx#May\"" in get_fault_text(path)
    assert read_source(f"{path}#june").get_values("unit_price") == [6]
    assert "there is no sheet 'Jun'. Did you mean 'June'?" in get_fault_text(f"{path}#Jun")
    assert read_source(make_workbook(May=may, Things=june)).get_values("unit_price") == [6]
    assert "b.xlsx#May: there is no column 'unit_price'" in get_fault_text(
        make_workbook(Notes=[["x"]], May=[["name"]], Empty=[])
    )
    assert "empty" in get_fault_text(make_workbook(Empty=[]))


def test_parquet_types(make_parquet):
    path = make_parquet(
        name=pa.array([7, 12], pa.int16()),
        unit_price=pa.array([Decimal("0.10"), Decimal("1200.35")]),
        since=pa.array([0, None], pa.timestamp("ms", "Asia/Tokyo")),
        spot=[True, None],
        load=pa.array([0.1, 0.7], pa.float32()),
        unused=[{"a": 1}, {"a": 2}],
    )
    assert read_source(path).frame.to_dict("list") == {
        "name": ["7", "12"],
        "unit_price": [0.1, 1200.35],
        "since": [pd.Timestamp(0, tz="UTC"), pd.NaT],
        "spot": [True, None],
        "load": [0.1, 0.7],
    }
    frame = read_source(make_parquet(name=[b"007"], unit_price=["1.250"], since=[date(2027, 2, 1)], load=[None])).frame
    assert frame.iloc[0].tolist()[:3] == ["007", 1.25, pd.Timestamp(2027, 2, 1)]
    dated = read_source(make_parquet(name=[["a", "b"]], unit_price=[1], since=[20270201]), dates="%Y%m%d").frame
    assert dated.iloc[0].tolist() == ["a b", 1, pd.Timestamp(2027, 2, 1)]


def test_parquet_faults(make_parquet):
    fault_text = get_fault_text(make_parquet(name=["a", None], unit_price=[float("inf"), -1], load=[0, float("nan")]))
    for message in ("row 2: name is empty", "row 1: unit_price is 'inf'", "row 2: unit_price is '-1'", "load is 'nan'"):
        assert message in fault_text
    assert "The year must be" in get_fault_text(
        make_parquet(name=["a"], unit_price=[1], since=pa.array([2**62], "timestamp[us]"))
    )
    assert "cannot be read" in get_fault_text(make_parquet(name=[b"\xff"], unit_price=[1]))
    assert "occurs twice" in get_fault_text(make_parquet(name=["a"], Name=["b"], unit_price=[1]))


@pytest.mark.parametrize("index", [pd.RangeIndex(0, 600, 300, name="since"), pd.Index([0.0, 300.0], name="Since")])
def test_a_named_index_is_a_column(index, tmp_path):
    frame = pd.DataFrame({"name": ["a", "b"], "unit_price": 1}, index=index)
    frame.to_parquet(tmp_path / "t.PARQUET")
    assert (
        read_source(tmp_path / "t.PARQUET").get_values("since").tolist()
        == read_source(frame).get_values("since").tolist()
        == [0, 300]
    )


def test_table_is_a_copy_of_its_source_frame():
    frame = pd.DataFrame({"name": ["a"], "unit_price": [1.0], "since": [pd.Timestamp(2027, 1, 1)]})
    table = read_source(frame)
    frame.iloc[0] = ["b", 2.0, pd.Timestamp(2028, 1, 1)]
    assert table.frame.iloc[0].tolist() == ["a", 1, pd.Timestamp(2027, 1, 1)]


def test_size_limit_applies_to_the_uncompressed_size(tmp_path, make_workbook, make_parquet, monkeypatch):
    text = b"name,unit_price\n" + b"a,1\n" * 50_000
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text))
    (tmp_path / "t.csv.bz2").write_bytes(bz2.compress(text))
    repeated = make_parquet(name=["n" * 1000] * 200, unit_price=[1] * 200)
    monkeypatch.setattr(cells, "MAX_BYTES", 100_000)
    for path in (tmp_path / "t.csv.gz", tmp_path / "t.csv.bz2", repeated):
        assert path.stat().st_size < 100_000
        assert "1 GiB at most" in get_fault_text(path)
    monkeypatch.setattr("slaplan.io.tables.workbook.MAX_UNCOMPRESSED_BYTES", 100_000)
    assert "MiB at most when uncompressed" in get_fault_text(
        make_workbook(HEADER, *[["a" * 9000, 1]] * 20, ["b"] * 3000)
    )


def test_wrong_file_extension_is_reported(tmp_path, make_workbook, make_parquet):
    for path, message in (
        (make_workbook(HEADER), "end its name in .xlsx"),
        (make_parquet(name=["a"]), "End its name in .parquet"),
    ):
        assert message in get_fault_text(path.rename(tmp_path / "t.csv"))
    for name in ("t.xlsx", "t.xls", "t.xlsb", "t.ods", "t.parquet", "t.csv.gz"):
        (tmp_path / name).write_text("name,unit_price\na,1\n")
        assert f"{name}: cannot be read" in get_fault_text(tmp_path / name)
        assert "no such file" in get_fault_text(tmp_path / "absent" / name)


def test_plan_is_read_from_a_directory_or_a_workbook(tmp_path):
    problem = slaplan.load(RELEASE_DIRECTORY / "placement")
    plan = shutil.copytree(RELEASE_DIRECTORY / "placement/result", tmp_path / "p")
    sheets = {name: convert_to_rows(pd.read_csv(plan / f"{name}.csv")) for name in ("vms", "stays")}
    cost = slaplan.evaluate(problem, plan).cost
    assert slaplan.evaluate(problem, write_workbook(plan / "vms.xlsx", **sheets)).cost == pytest.approx(cost)
    with pytest.raises(InputError, match=r"vms\.csv and vms\.xlsx could each be 'vms'"):
        slaplan.evaluate(problem, plan)
    with pytest.raises(InputError, match=r"Give a directory that holds vms\.csv, stays\.csv"):
        slaplan.evaluate(problem, tmp_path / "absent")


def test_plan_tables_use_the_format_but_not_renamed_columns(tmp_path):
    def read_first_row(text, **format):
        (tmp_path / "t.csv").write_text(text)
        return read_plan_tables({"t": (tmp_path / "t.csv", COLUMNS)}, Format(**format))["t"].frame.iloc[0].tolist()

    expected = ["a", 1.25, pd.Timestamp(2027, 2, 1)]
    assert read_first_row("name;unit_price;since\na;1,250;01.02.2027", decimal=",", dates="%d.%m.%Y") == expected
    assert read_first_row("name,unit_price,since\na,1.25,2027-02-01", decimal=",", dates="%d.%m.%Y") == expected
    assert read_first_row("name,unit_price,since\na,1.25,20270201", dates="%Y%m%d") == expected
    with pytest.raises(InputError, match=r"there is no column 'unit_price'\. Add it\.$"):
        read_first_row("name\na")
