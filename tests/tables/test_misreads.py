"""Tables that would be misread: unused columns, times in another unit, total rows, local times and size limits."""

import gzip
import io
import re
import tomllib

import pandas as pd
import pyarrow as pa
import pytest

import slaplan
from slaplan import InputError
from slaplan.core.settings import TableSettings
from slaplan.io.tables import Column, cells, read_scenario_table, read_tables
from slaplan.placement import Placement

REQUESTS = "tenant,cpu,memory\na,1,4\n"
VM_TYPES = "type,price,cpu,memory\nstandard,0.38,8,32\n"
SERIES = (Column("time", "time"), Column("rate", nullable=True))


@pytest.fixture(params=["file", "dataframe"])
def make_source(request, tmp_path):
    def write_source(text, name="table"):
        if request.param == "dataframe":
            return pd.read_csv(io.StringIO(text))
        (tmp_path / f"{name}.csv").write_text(text, "utf-8")
        return tmp_path / f"{name}.csv"

    return write_source


@pytest.fixture
def build_placement(make_source):
    def build_problem(requests=REQUESTS, vm_types=VM_TYPES, resources=("cpu", "memory"), **settings):
        tables = {"requests": make_source(requests, "requests"), "vm_types": make_source(vm_types, "vm_types")}
        return Placement(**tables, resources=resources, **settings)

    return build_problem


@pytest.fixture
def read_series(tmp_path):
    def read_input(content, name="load.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_scenario_table(tmp_path / name, SERIES, "workload", TableSettings(**settings)).frame

    return read_input


def add_column(text, header, cell):
    first, *rows = text.splitlines()
    return "\n".join([f"{first},{header}", *(f"{row},{cell}" for row in rows)])


def get_cost(problem):
    return slaplan.solve(problem, threads=1).cost


@pytest.mark.parametrize(
    ("table", "header", "cell"),
    [
        *(("vm_types", header, 1) for header in ("quotas", "qouta", "Quota (VMs)", "boot_time", "LaunchFee")),
        *(("requests", header, "2027-01-01") for header in ("start_date", "StartTime", "contract_end", "ends_at")),
        *(("requests", header, 3) for header in ("replica_count", "Qty", "num_instances", "pods", "spec.replicas")),
        ("requests", "is_pinned", "yes"),
    ],
)
def test_significant_column_is_refused_until_ignored(build_placement, table, header, cell):
    tables = {table: add_column({"requests": REQUESTS, "vm_types": VM_TYPES}[table], header, cell)}
    with pytest.raises(InputError) as error:
        build_placement(**tables)
    (fault,) = error.value.details
    assert (fault.column, fault.key) == (header, "ignore_columns")
    assert f'ignore_columns = ["{table}.{header}"]' in fault.remedy
    assert repr(header) in " ".join(build_placement(**tables, ignore_columns=[f"{table}.{header}"]).notes)


@pytest.mark.parametrize(
    ("header", "cell"), [("state", "running"), ("env", "prod-1"), ("Qty", 1), ("start_date", ""), ("account", 7)]
)
def test_harmless_column_is_only_named(build_placement, header, cell):
    notes = build_placement(add_column(REQUESTS, header, cell)).notes
    assert any(note.endswith(f"the column {header!r} is not used.") for note in notes)


def test_shared_column_must_be_used_or_ignored(build_placement):
    tables = add_column(REQUESTS, "disk", 1), "type,price,cpu,memory,disk\nc,0.1,4,4,0\ng,3,4,4,1\n"
    with pytest.raises(InputError, match="'disk' is not used"):
        build_placement(*tables)
    assert build_placement(*tables, ignore_columns=["disk"]).replace().vm_types["price"].tolist() == [0.1, 3]
    assert "disk" in build_placement(*tables, resources=["cpu", "memory", "disk"]).vm_types
    build_placement(add_column(REQUESTS, "Notes", "new"), add_column(VM_TYPES, "notes", "list price"))


def test_declared_column_is_refused_unless_all_zero(make_source):
    def read_input(cell):
        tables = {"jobs": (make_source(f"job,GPU\na,{cell}\n"), [Column("job", "text")])}
        return read_tables(tables, TableSettings(), {"jobs": {"gpus?": "Model {column}."}})["jobs"]

    assert read_input(0).unused_columns == ("GPU",)
    with pytest.raises(InputError, match="Model GPU"):
        read_input(2)


def test_unused_cells_align_with_rows(make_source):
    source = make_source("pod,time,rate\na,0,1\n,,\n,60,2\nb,120,3\n")
    table = read_scenario_table(source, SERIES, "workload", TableSettings())
    unused = table.read_unused_columns()
    assert unused["pod"].tolist() == ["a", "", "b"]
    assert unused.index.equals(table.frame.index)


@pytest.mark.parametrize(
    ("start", "end", "settings"),
    [
        (1799053200, 1799139600, {"time_unit": "seconds"}),
        (894000000, 894086400, {"time_unit": "seconds"}),
        (1799053200000, 1799139600000, {"time_unit": "milliseconds"}),
        (1799053200000000, 1799139600000000, {"time_unit": "microseconds"}),
        (46391.5, 46392.5, {"time_unit": "days"}),
        (46391, 46415, {"check_time_unit": False}),
    ],
)
def test_times_in_another_unit_are_refused(build_placement, start, end, settings):
    requests = f"tenant,start,end,cpu,memory\na,{start},{end},1,1\n"
    with pytest.raises(InputError) as error:
        build_placement(requests, time_unit="hours")
    ((key, value),) = settings.items()
    assert f"{key} = {str(value).lower()}" in str(error.value).replace('"', "")
    assert get_cost(build_placement(requests, **settings)) == pytest.approx(24 * 0.38)


def test_dates_without_separators_are_refused(build_placement):
    requests = "tenant,start,end,cpu,memory\na,20270131,20270201,1,1\n"
    with pytest.raises(InputError, match='dates = "%Y%m%d"'):
        build_placement(requests)
    assert get_cost(build_placement(requests, format={"dates": "%Y%m%d"})) == pytest.approx(24 * 0.38)


def test_elapsed_times_may_pass_through_the_range_of_dates(build_placement):
    requests = "tenant,start,end,cpu,memory\na,0,1e9,1,1\nb,1.5e9,2e9,1,1\n"
    assert len(build_placement(requests, time_unit="milliseconds").requests) == 2


@pytest.mark.parametrize(
    ("rows", "total_indices"),
    [
        *((f"a,1,4 b,2,4 c,1,6 {label},4,14", [3]) for label in ("Subtotal", "Summe", "Total~(3~tenants)", "Osszes")),
        ("Total,4,14 a,1,4 b,2,4 c,1,6", [0]),
        ("a,1.3,4.3 b,1.3,4.3 c,1.3,4.3 Total,4.0,13.0", [3]),
        ("a,1,4 b,2,4 Web~Total,3,8 c,1,6 Db~Total,1,6 Grand~Total,4,14", [2, 4, 5]),
        ("a,1,4 b,3,6 Average,2,5", [2]),
        ("a,1,4 b,2,4 c,3,6 d,1,2 Total,6,14", [4]),
        ("shop,2,8 wiki,1,3 search,3,9 Total,12,40", [3]),
        ("shop,2,8 wiki,1,3 cluster-total,3,11", [2]),
        ("shop,2,8 wiki,1,3 search,3,9 Max,3,9 Median,2,8", [3, 4]),
        ("a,2,8 b,1,3 Team~red,3,11 c,3,9 d,2,5 Team~blue,5,14", [2, 5]),
        ("all~in~one,1,2 shop,2,8 wiki,1,3 search,3,9 Cluster,7,22", [4]),
        ("shop,2,8 wiki,1,3 max,1,4 search,3,9", []),
        ("db,8,32 api,4,8 cache,2,16 web,2,8", []),
        ("a,1,4 b,1,2 c,2,2 d,4,8", []),
        ("a,5,0 b,10,0 c,15,0 d,20,0 e,50,0", []),
        ("a,5,0 b,11,0 c,14,0 d,17,0 e,47,0", [4]),
        ("a,1,1 b,1,1 c,2,2", []),
        ("a,1,4 b,1,4 c,2,8 d,4,16 e,8,32", []),
        ("a,1,2 b,1,2 sum-service,2,4", []),
        ("a,1,4 b,2,4 Total,2,6 c,4,4", []),
        ("t1,1,4 t2,2,4 t3,1,6 t4,4,14", []),
    ],
)
def test_total_rows_are_refused(build_placement, rows, total_indices):
    requests = "tenant,cpu,memory\n" + rows.replace(" ", "\n").replace("~", " ")
    if not total_indices:
        assert len(build_placement(requests).requests) == len(rows.split())
        return
    with pytest.raises(InputError, match="this row is a total") as error:
        build_placement(requests)
    first_row = 2 if error.value.details[0].source.endswith(".csv") else 0
    assert [fault.row - first_row for fault in error.value.details] == total_indices
    assert len(build_placement(requests, format={"check_totals": False}).requests) == len(rows.split())


def test_total_row_may_have_attributes_and_columns_that_are_not_additive(make_source):
    columns = [Column("host", "text"), Column("site", "text"), Column("cores"), Column("ghz"), Column("ram")]
    for total in ("All hosts,north,15,2.5,112", "Cluster,north,15,7.5,112"):
        source = make_source(f"host,site,cores,ghz,ram\na,north,4,2.5,32\nb,north,8,2.5,64\nc,north,3,2.5,16\n{total}")
        with pytest.raises(InputError, match="this row is a total"):
            read_scenario_table(source, columns, "hosts", TableSettings())


@pytest.mark.parametrize(
    ("rows", "time_unit", "remedy"),
    [
        ("0,1799053200", "minutes", 'time_unit = "seconds"'),
        ("0,46400 46391,46400", "hours", 'time_unit = "days"'),
        ("202611,202702", "hours", 'dates = "%Y%m"'),
        ("2026,2028", "hours", 'dates = "%Y"'),
        ("1799053200,1799139600000", "seconds", "Write end in the same unit as start"),
        ("36600,50400 43200,50400", "seconds", None),
        ("0,999999999 5,2147483647 7,1e9", "hours", None),
        ("0,43800", "hours", None),
    ],
)
def test_time_unit_check_reads_every_time_column(build_placement, rows, time_unit, remedy):
    lines = [f"t{index},1,1,{row}" for index, row in enumerate(rows.split())]
    requests = "\n".join(["tenant,cpu,memory,start,end", *lines])
    if remedy is None:
        assert len(build_placement(requests, time_unit=time_unit).requests) == len(lines)
        return
    with pytest.raises(InputError, match=remedy):
        build_placement(requests, time_unit=time_unit)


@pytest.mark.parametrize(
    ("column", "header", "cell", "expected"),
    [
        (Column("price"), "price_per_month", 73, 0.1),
        (Column("price"), "Monthly cost", 146, 0.2),
        (Column("price"), "USD/hr", 0.3, 0.3),
        (Column("boot_seconds"), "boot (min)", 2, 120),
        (Column("ram_gb"), "memory_mib", 2048, 2),
        (Column("rate"), "rpm", 600, 10),
        (Column("count"), "requests_per_minute", 100, 6000),
        (Column("count"), "requests_per_hour", 100, 100),
        (Column("loss", "share"), "loss_pct", 0.5, 0.005),
        (Column("loss", "share"), "Loss %", "0.5%", 0.005),
    ],
)
def test_unit_in_a_renamed_header_must_be_converted(make_source, column, header, cell, expected):
    source = make_source(f"time,{header}\n2027-01-01 00:00,{cell}\n2027-01-01 01:00,{cell}\n")
    table_specs = {"t": (source, [Column("time", "time"), column])}
    renamed = {"t": {column.name: header}}
    try:
        tables = read_tables(table_specs, TableSettings(columns=renamed))
    except InputError as error:
        edits = tomllib.loads(re.search(r'\[edits\] (".*?" = ".*?")', str(error))[1])
        tables = read_tables(table_specs, TableSettings(columns=renamed, edits=edits))
    assert tables["t"].get_values(column.name) == pytest.approx([expected] * 2)


def test_time_header_must_agree_with_time_unit(build_placement):
    requests = "tenant,start,end_minutes,cpu,memory\na,0,120,1,1\n"
    renamed = {"requests": {"end": "end_minutes"}}
    with pytest.raises(InputError, match='time_unit = "minutes"'):
        build_placement(requests, columns=renamed)
    assert get_cost(build_placement(requests, columns=renamed, time_unit="minutes")) == pytest.approx(2 * 0.38)


def test_resource_must_have_one_unit_in_both_tables(build_placement):
    tables = ("tenant,cpu,memory_mib\na,1,4096\n", "type,price,cpu,memory_gib\nstandard,0.38,8,32\n")
    renamed = {"requests": {"memory": "memory_mib"}, "vm_types": {"memory": "memory_gib"}}
    with pytest.raises(InputError, match=r'"requests\.memory" = "x0\.0009765625"'):
        build_placement(*tables, columns=renamed)
    problem = build_placement(*tables, columns=renamed, edits={"requests.memory": "x0.0009765625"})
    assert problem.requests["memory"].tolist() == [4]


def test_header_of_qualifiers_is_no_near_miss(make_source):
    columns = [Column("type", "text"), Column("ghz", optional=True)]
    table = read_scenario_table(make_source("type,max\na,3\n"), columns, "vm_types", TableSettings())
    assert table.unused_columns == ("max",)


def test_date_starts_after_a_skipped_midnight(read_series):
    frame = read_series("time,rate\n2027-04-30,1\n", time_zone="Africa/Cairo")
    assert frame["time"].tolist() == [pd.Timestamp("2027-04-29 22:00Z")]


def format_series(times):
    return "time,rate\n" + "".join(f"2026-10-25 {time},1\n" for time in times.split())


@pytest.mark.parametrize(
    ("times", "expected_hours"),
    [
        ("01:00 02:00 02:00 03:00", [0, 1, 2, 3]),
        ("03:00 02:00 02:00 01:00", [3, 2, 1, 0]),
        ("01:30 02:00 02:30 02:00 02:30", [0.5, 1, 1.5, 2, 2.5]),
        ("01:00 01:00 02:00 02:00 02:00 02:00", [0, 0, 1, 1, 2, 2]),
    ],
)
def test_row_order_resolves_repeated_hour(read_series, times, expected_hours):
    frame = read_series(format_series(times), time_zone="Europe/Berlin")
    assert ((frame["time"] - pd.Timestamp("2026-10-24 23:00Z")) / pd.Timedelta(hours=1)).tolist() == expected_hours


@pytest.mark.parametrize(
    ("content", "time_zone", "message"),
    [
        (format_series("01:00 02:00 03:00"), "Europe/Berlin", "row 3.*occurs twice"),
        (format_series("01:00 01:00 02:00 02:00 03:00 03:00"), "Europe/Berlin", "row 4.*occurs twice"),
        ("time,rate\n2027-03-28 02:30,1\n", "Europe/Berlin", "row 2.*skips"),
        ("time,rate\n0,1\n", "Europe/Berln", "Did you mean 'Europe/Berlin'"),
    ],
)
def test_unresolvable_local_time_is_refused(read_series, content, time_zone, message):
    with pytest.raises(ValueError, match=message):
        read_series(content, time_zone=time_zone)


def test_time_zone_applies_to_edits(build_placement):
    requests = "tenant,start,end,cpu,memory\na,2026-10-25 00:00,2026-10-25 06:00,1,1\n"
    problem = build_placement(requests, time_zone="Europe/Berlin", edits={"requests.end": "2026-10-26 00:00"})
    assert get_cost(problem.replace()) == pytest.approx(25 * 0.38)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_byte_order_mark_names_encoding(read_series, encoding):
    assert read_series("\ufefftime\trate\r\n0\t29\r\n".encode(encoding))["rate"].tolist() == [29]


@pytest.mark.parametrize(
    ("cell", "separator", "expected"),
    [("1,200", ",", 1200), ("1,200,000.5", ",", 1200000.5), ("1.200,5", ".", 1200.5), ("1\u202f200", " ", 1200)],
)
def test_thousands_remedy_works(read_series, cell, separator, expected):
    content = f"time;rate\n0;900\n60;{cell}\n"
    with pytest.raises(InputError, match=f'thousands = "{separator}"'):
        read_series(content)
    assert read_series(content, format={"thousands": separator})["rate"].tolist() == [900, expected]


def test_grafana_cells(read_series):
    assert read_series("time,rate\n0,null\n1,undefined\n2,NaN\n3,5\n")["rate"].fillna(0).tolist() == [0, 0, 0, 5]
    with pytest.raises(InputError, match='turn off "Formatted data"'):
        read_series("time,rate\n0,1.20K req/s\n")


@pytest.mark.parametrize("date", ["1/15/27", "01/15/27 00:00", "15.01.27", "15-Jan-27", "1/15/27 12:00 am"])
def test_two_digit_year(read_series, date):
    assert read_series(f"time,rate\n{date},1\n")["time"].tolist() == [pd.Timestamp(2027, 1, 15)]


def test_two_digit_year_may_come_first(read_series):
    with pytest.raises(InputError, match='"%d/%m/%y" or "%y/%m/%d"'):
        read_series("time,rate\n27/01/15,1\n")
    frame = read_series("time,rate\n27/01/15,1\n", format={"dates": "%y/%m/%d"})
    assert frame["time"].tolist() == [pd.Timestamp(2027, 1, 15)]


def test_column_limit(read_series):
    assert len(read_series("".join(f"column_{index:020}," for index in range(5000)) + "time,rate\n" + "1," * 5001)) == 1
    with pytest.raises(InputError, match="16,384 columns at most"):
        read_series("time,rate" + ",x" * 100_000)


def test_row_limit_is_projected_from_the_first_blocks(read_series):
    # Decompression would fail at the end of this file, so the error shows that it stopped earlier.
    content = gzip.compress(b"1234567,12\n" * 100_000, 1) * 450 + b"not gzip"
    with pytest.raises(InputError, match=f"{cells.MAX_ROWS:,} rows at most"):
        read_series(content, "load.csv.gz")


def test_decompression_bomb_is_refused(read_series):
    with pytest.raises(InputError, match="expands more than"):
        read_series(pa.compress(b"a" * (1 << 21), "zstd", asbytes=True) * 50, "load.csv.zst")


def test_row_limit_can_be_set_per_table(tmp_path):
    (tmp_path / "load.csv").write_text("time,rate\n" + "0,1\n" * 200)
    with pytest.raises(InputError, match="100 rows at most"):
        read_tables({"workload": (tmp_path / "load.csv", SERIES)}, TableSettings(), max_rows={"workload": 100})
