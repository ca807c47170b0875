"""Corrupts a scenario, its tables and its plan at random. `python tests/fuzzing.py FIRST LAST` tries those seeds."""

import random
import re
import shutil
import sys
import tempfile
import traceback
import warnings
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from table_writers import convert_file, convert_to_rows, write_workbook

import slaplan
from slaplan.core.literals import parse_literal
from slaplan.core.problem_registry import PROBLEM_NAMES

RELEASE_DIRECTORY = Path(__file__).with_name("releases") / "0.1.0"
TEXTS = [
    *("", " ", "0", "-1", "-0", "0.5", "1,5", "1,200", "1e29", "1e-300", "1e999", "9" * 19, "nan", "inf", "5%", "x2"),
    *("NA", "yes", "Total", "é", '"', "'=1", "a b", "*", "[", "{}", "a\nb", "\0", "#N/A", "=A1", "now", "10:30"),
    *("2027-01-02", "2027-01-02T10:00Z", "01/02/2027", "0001-01-01", "9999-12-31 23:59:59.999999999", "1 Feb 27 EST"),
]
TYPED_CELLS = [True, 0, -1, 0.5, 1e300, date(2027, 1, 2), datetime(9999, 1, 2), time(10), timedelta(2), None]
COLUMN_VALUES = [
    *TYPED_CELLS,
    float("nan"),
    Decimal("1.5"),
    b"\xff",
    [1],
    {"a": 1},
    2**63 - 1,
    pd.Timestamp(0, tz="CET"),
]
VALUES = [
    *("0", "-1", "0.5", "1e29", "1e-300", "9" * 30, "nan", "inf", "true", '""', '"x"', '"+30%"', '"x0"', '"."', "[]"),
    *("[1]", '["a", "a"]', "[[]]", "{}", "{a = 1}", "[{}]", "2027-01-02", "2027-01-02T10:00:00Z", "10:00:00"),
    *('"\\u0000"', '"%"', '"%Y%Y"', '"%d.%m.%Y"', '"hex"', '"idna"', '"utf-16"', '","', '"../scenario.toml"'),
]
KEYS = [
    *("format", "format.dates", "format.encoding", "format.decimal", "columns", "columns.x", "edits", "edits.x"),
    *("variants", "variants.x", "variant", "problem", "format_version", "until", "from", "time_unit", "", "."),
]


def corrupt_scenario(seed, directory):
    """Write a corrupted scenario to `directory`, and return its overrides and a description of the corruption."""
    rng = random.Random(seed)
    shutil.copytree(RELEASE_DIRECTORY / PROBLEM_NAMES[seed % len(PROBLEM_NAMES)], directory)
    scenario = directory / "scenario.toml"
    table = rng.choice(sorted(directory.rglob("*.csv")))
    frame = pd.read_csv(table)
    overrides = {}
    suffix = ".csv"
    column = rng.choice(list(frame))
    kind = rng.choice(["text"] * 3 + ["sheet", "typed", "bytes", "line", "key", "edit"])
    rows = frame.index if rng.random() < 0.3 else rng.sample(list(frame.index), min(len(frame), 1))
    if kind in ("text", "sheet"):
        frame = frame.astype(object)
        value = rng.choice(TEXTS if kind == "text" else [*TYPED_CELLS, "#N/A", "=A1", "1,5"])
        frame.loc[rows, column] = value
        frame = rng.choice([frame] * 6 + [frame[:0], frame[:1], frame.drop(columns=column), pd.concat([frame] * 2)])
        if kind == "text":
            frame.to_csv(table, index=False, sep=rng.choice(",,;\t"))
        else:
            write_workbook(table.with_suffix(suffix := ".xlsx"), Data=convert_to_rows(frame))
    elif kind == "typed":
        value = rng.choice(COLUMN_VALUES)
        typed = pa.table(frame.drop(columns=column))
        typed = pa.table({**typed.to_pydict(), column: [value] * len(frame)})
        pq.write_table(typed, table.with_suffix(suffix := ".parquet"))
    elif kind == "bytes":
        convert_file(table, suffix := rng.choice([".CSV", ".CSV", ".tsv.GZ", ".XLSX", ".parquet"]))
        value = _corrupt_bytes(rng.choice([table.with_name(table.stem + suffix)] * 5 + [scenario]), rng)
    elif kind == "line":
        lines = scenario.read_text("utf-8").splitlines()
        index = rng.choice([index for index, line in enumerate(lines) if re.match(r"(# )?\w+ = ", line)])
        key = lines[index].removeprefix("# ").partition(" =")[0]
        value = rng.choice([f"{key} = {rng.choice(VALUES)}"] * 4 + ["", f"{key}s = 1"])
        lines[index] = value
        scenario.write_text("\n".join(lines), "utf-8")
    else:
        row = rng.choice(["", "", "*.", f"{frame.iloc[0, 0]}." if len(frame) else "x."])
        key = rng.choice([*KEYS, f"columns.{table.stem}.{column}"]) if kind == "key" else f"{table.stem}.{row}{column}"
        overrides = {key: parse_literal(rng.choice(VALUES))}
        value = overrides
    if suffix != ".csv":
        table.unlink(missing_ok=True)
        scenario.write_bytes(
            scenario.read_bytes().replace(f'"{table.name}'.encode(), f'"{table.stem}{suffix}'.encode())
        )
    return overrides, f"{kind} {table.relative_to(directory)} {column} ({len(rows)} rows): {value!r}"


def _corrupt_bytes(path, rng):
    content = bytearray(path.read_bytes())
    for _ in range(rng.randint(1, 4)):
        index = rng.randrange(len(content) + 1)
        length = rng.choice([0, 1, 1, 1, 9, len(content)])
        content[index : index + length] = rng.choice([rng.randbytes(1), b'"', b"\n", b"\r", b";", b",", b""])
    path.write_bytes(content)
    return path.name


def is_input_accepted(directory, overrides):
    """Return whether the input is accepted. An exception other than InputError is a bug."""
    try:
        slaplan.check(slaplan.load(directory, overrides), directory / "result").summary()
    except slaplan.InputError:
        return False
    return True


def report_crashes(seeds):
    """Print each seed whose corrupted input raises an exception other than InputError."""
    warnings.simplefilter("error", RuntimeWarning)
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            overrides, description = corrupt_scenario(seed, Path(scratch, "s"))
            try:
                is_input_accepted(Path(scratch, "s"), overrides)
            except Exception as error:
                frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/slaplan/" in frame.filename]
                location = f"{frames[-1].filename.rpartition('/slaplan/')[2]}:{frames[-1].lineno}"
                print(f"{location} {type(error).__name__}: {str(error)[:80]!r}; seed {seed}, {description}", flush=True)


if __name__ == "__main__":
    report_crashes(range(*map(int, sys.argv[1:])))
