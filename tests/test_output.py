"""The conversion of tables to CSV and JSON."""

import json
import math

import pandas as pd
import pytest

from slaplan.io.output import convert_to_json_rows, format_csv


@pytest.mark.parametrize("dtype", ["str", "string", "object", "category"])
def test_formula_cells_and_headers_are_escaped(dtype):
    table = pd.DataFrame({"=name": pd.Series(["=1+1", None, "'@a", "b"], dtype=dtype), "amount": -1})
    expected_table = table.copy()
    assert format_csv(table) == "'=name,amount\n'=1+1,-1\n,-1\n''@a,-1\nb,-1\n"
    assert table.equals(expected_table)


def test_json_rows_have_null_for_missing_and_infinite_values():
    table = pd.DataFrame(
        {
            "cost": [1.5, math.inf],
            "count": pd.array([2, None], dtype="Int64"),
            "start": pd.to_datetime(["2024-01-01 10:00", None]),
        }
    )
    assert json.loads(json.dumps(convert_to_json_rows(table), allow_nan=False)) == [
        {"cost": 1.5, "count": 2, "start": "2024-01-01 10:00:00"},
        {"cost": None, "count": None, "start": None},
    ]
