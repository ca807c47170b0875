import gzip

import pandas as pd
import pytest

from slaplan import InputError
from slaplan.core.settings import Format
from slaplan.io.output import format_csv
from slaplan.io.tables import Column, read_table

COLUMNS = (Column("name", "text"), Column("unit_price"), Column("since", "time", optional=True, nullable=True))


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, name="t.csv", **format):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, COLUMNS, "things", format=Format(**format))

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        "name,unit_price\nNA,1.5\n007,1200\n",
        "\ufeffName;Unit Price\r\nNA;1,5\r\n007;1200\r\n",
        "name\tUNIT-PRICE\tother\rNA\t1.5\tx\r007\t1.2e3\ty",
        'Prices, "as of May\n\nname, unit_price\n\n NA , "1,5"\n,\n007,1200,\n\n',
        'name,"unit\nprice",note\nNA,1.5,"two\nlines"\n007,1200,,,,\n',
        "sep=|\nunit_price|name\n1.5|NA\n1200.0|007\n",
    ],
)
def test_csv_dialects_give_the_same_table(read_content, content):
    assert read_content(content).frame.to_dict("list") == {"name": ["NA", "007"], "unit_price": [1.5, 1200]}


def test_gzip_and_named_encodings(read_content):
    assert read_content(gzip.compress(b"name,unit_price\na,2\n"), "t.csv.gz").get_values("unit_price") == [2]
    assert read_content("name,unit_price\né,2\n".encode("cp1252"), encoding="cp1252").get_values("name") == ["é"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,unit_price\na,1\n\nb,\n", "row 4: unit_price is empty"),
        ("name,unit_price\na,-1\n", "row 2: unit_price is '-1'. It cannot be negative"),
        ("name,unit_price\na,nan\n", "row 2: unit_price is 'nan'. Write a plain number"),
        ("name,unit_price\na,1e999\n", "must be finite"),
        ("name,unit_price\na,5 GB\n", "no unit"),
        ("name,unit_price\na,1,5\n", "row 2: more cells than the header"),
        ('name,unit_price\na,"1,200"\n', "may hold a decimal mark or a thousands separator"),
        ("name;unit_price\na;1.200\n", "may hold a decimal mark or a thousands separator"),
        ("name;unit_price\na;1.200\nb;0,5\n", "row 2: unit_price is '1.200'"),
        ("name,unit_prise\na,1\n", "no column 'unit_price'.*Did you mean 'unit_prise'"),
        ("name,unit_price,Name\na,1,b\n", "'name' occurs twice"),
        ("name,unit_price\na,1\nb,2\nTotal,3\n", "row 4: this row is a total"),
        ("name,unit_price,since\na,1,01/02/2027\n", "may have the day or the month first"),
        ("name,unit_price,since\na,1,2027-01-02T10:00Z\nb,1,2027-01-02T11:00\n", "row 3.*time zone"),
        ("name,unit_price,since\na,1,2027-01-02\nb,1,2027-01-03\nc,1,soon\n", "row 4: since is 'soon'"),
        ("name,unit_price\né,1\n".encode("cp1252"), "row 2: this is not utf-8 text.*encoding ="),
        ("name,unit_price,since\na,1,2027-01-02\nb,1,2027-01-03\nc,1,now\n", "row 4: since is 'now'"),
        ("name,unit_price,since\na,1,2027-01-02\nb,1,2027-01-03\nc,1,2030\n", "row 4: since is '2030'"),
        ("name,unit_price,since\na,1,2027-01-02 10:00 CST\n", "row 2: the time zone .* is ambiguous"),
        ("name,unit_price,since\na,1,2027-01-02 10:00 UTC+2\n", "row 2: the time zone"),
        ("name,unit_price,since\na,1,01/02/2027\nb,1,soon\n", "may have the day or the month first"),
        ('Title\nname,unit_price\na,1\n"b,2\nc,3\n', "row 4: a quote is never closed"),
        ('name,unit_price,since\n"a,1,0\n"b,2,0\n', "row 2: a quoted cell runs over the rows below"),
        ("name,unit_price\na,1\nTotal,1\n", "row 3: this row is a total"),
        ("", "empty"),
    ],
)
def test_invalid_or_ambiguous_content_is_reported(read_content, content, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_content(content)


def test_all_faults_are_reported_together(read_content):
    with pytest.raises(InputError) as error:
        read_content("name,unit_price\n,1\nb,x\nc,-2\n")
    assert len(error.value.faults) == 3


@pytest.mark.parametrize(
    ("first", "second", "format"),
    [
        ("2027-02-01 00:00", "2027-02-13T00:00:00", {}),
        ("01.02.2027", "13.02.2027", {}),
        ("2/1/2027", "2/13/2027", {}),
        ("1 Feb 2027", "13 Feb 2027", {}),
        ("2027/02/01", "2027/02/13", {}),
        ("20270201", "20270213", {"dates": "%Y%m%d"}),
    ],
)
def test_date_spellings(read_content, first, second, format):
    since = read_content(f"name,unit_price,since\na,1,{first}\nb,1,\nc,1,{second}\n", **format).frame["since"]
    assert since.tolist() == [pd.Timestamp(2027, 2, 1), pd.NaT, pd.Timestamp(2027, 2, 13)]


def test_formula_escaping_round_trips(read_content):
    names = ["=1+1", "-x", "@a", "'=b", "it's", 'a,"b']
    text = format_csv(pd.DataFrame({"name": names, "unit_price": 0.1 + 0.2}))
    assert not any(line.lstrip('"').startswith(tuple("=+-@")) for line in text.splitlines())
    assert read_content(text).frame.to_dict("list") == {"name": names, "unit_price": [0.1 + 0.2] * len(names)}


def test_byte_order_mark_overrides_the_encoding_setting(read_content):
    assert read_content("\ufeffname,unit_price\né,2\n", encoding="cp1252").get_values("name") == ["é"]


def test_names_are_unicode_normalized(read_content):
    assert read_content("name,unit_price\ne\u0301,1\n\u00e9,2\n").get_values("name").tolist() == ["\u00e9"] * 2


@pytest.mark.parametrize(("first", "second", "row"), [("01/02", "13/02", 3), ("13/02", "01/02", 2)])
def test_the_row_that_settles_the_order_of_day_and_month_is_named(read_content, first, second, row):
    (note,) = read_content(f"name,unit_price,since\na,1,{first}/2027\nb,1,{second}/2027\n").notes
    assert note.endswith(f"row {row}: '13/02/2027' shows that the dates are written as %d/%m/%Y.")


def test_periods_are_read_as_timestamps(tmp_path):
    things = pd.DataFrame({"name": ["a"], "unit_price": 1, "since": pd.period_range("2027-02-01", periods=1)})
    things.to_parquet(tmp_path / "t.parquet")
    for source in (things, tmp_path / "t.parquet"):
        assert read_table(source, COLUMNS, "t").frame["since"].tolist() == [pd.Timestamp(2027, 2, 1)]
