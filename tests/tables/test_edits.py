import numpy as np
import pandas as pd
import pytest

import slaplan
from slaplan import InputError
from slaplan.core.literals import parse_literal, parse_override, parse_override_list
from slaplan.core.settings import SettingsModel, TableSettings
from slaplan.io.scenario import list_variants, parse_overrides
from slaplan.io.tables import Column, read_tables

COLUMNS = (
    Column("type", "text", unique=True),
    Column("price"),
    Column("mem.gb", optional=True),
    Column("quota", "whole", optional=True, nullable=True),
    Column("fee", optional=True),
    Column("load", "share", optional=True, nullable=True),
    Column("spot", "flag", optional=True, nullable=True),
    Column("since", "time", optional=True, nullable=True),
    Column("until", "time", optional=True, nullable=True),
    Column("tier", "text", optional=True, nullable=True, choices=("gold", "silver")),
)
TYPES = pd.DataFrame(
    {
        "type": ["m5.large", "m5.xlarge", "007", "c[1]"],
        "Cost": [1, 2, 4, 8],
        "mem.gb": 1,
        "quota": [1, 5, None, 10],
        "since": ["2027-01-01", "2027-01-02", None, "2027-01-04"],
    }
)
DAY = [pd.NaT, *pd.date_range("2027-01-01", periods=9)]


def read_edited_table(edits, **settings):
    settings = TableSettings(edits=edits, columns={"t": {"price": "Cost"}}, **settings)
    return read_tables({"t": (TYPES, COLUMNS)}, settings)["t"]


@pytest.mark.parametrize(
    ("edits", "column", "expected"),
    [
        ({"t.m5.large.price": 0.4}, "price", [0.4, 2, 4, 8]),
        ({"t": {"m5": {"large": {"Cost": "0,4"}}}}, "price", [0.4, 2, 4, 8]),
        ({"t.007.price": 0, "t.c[1].price": "x2"}, "price", [1, 2, 0, 16]),
        ({"t.m5.*.price": "+50%"}, "price", [1.5, 3, 4, 8]),
        ({"t.price": "-25%"}, "price", [0.75, 1.5, 3, 6]),
        ({"t.price": parse_override("+0.5")}, "price", [1.5, 2.5, 4.5, 8.5]),
        ({"t.m5.*.price": parse_override("-0.5")}, "price", [0.5, 1.5, 4, 8]),
        ({"t.quota": parse_override("+1")}, "quota", [2, 6, None, 11]),
        ({"t.PRICE": 3}, "price", [3, 3, 3, 3]),
        ({"t.007.price": 5, "t.price": "x2"}, "price", [2, 4, 10, 16]),
        ({"t.price": "x2", "t.007.price": 5}, "price", [2, 4, 5, 16]),
        ({"t.007.type": "bond", "t.bond.price": 9}, "price", [1, 2, 9, 8]),
        ({"t.mem.gb": 2, "t.m5.large.mem.gb": "x4"}, "mem.gb", [8, 2, 2, 2]),
        ({"t.quota": "+30%"}, "quota", [1, 7, None, 13]),
        ({"t.m5.large.quota": "", "t.007.quota": 3}, "quota", [None, 5, 3, 10]),
        ({"t.fee": 1, "t.007.fee": "x3"}, "fee", [1, 1, 3, 1]),
        ({"t.load": "10%", "t.007.load": "+100%"}, "load", [0.1, 0.1, 0.2, 0.1]),
        ({"t.007.spot": True, "t.m5.large.spot": "no"}, "spot", [False, None, True, None]),
        ({"t.007.tier": "Gold"}, "tier", [None, None, "gold", None]),
        ({"t.007.since": parse_literal("2027-01-09"), "t.c*.since": ""}, "since", [DAY[1], DAY[2], DAY[9], None]),
        ({"t.007.until": "2027-01-05 00:00"}, "until", [None, None, DAY[5], None]),
    ],
)
def test_an_edit_changes_its_cells_and_no_others(edits, column, expected):
    frame = read_edited_table(edits).frame
    assert [None if pd.isna(cell) else cell for cell in frame[column]] == expected
    untouched = [name for name in ("mem.gb", "quota", "since") if name != column]
    pd.testing.assert_frame_equal(frame[untouched], read_edited_table({}).frame[untouched])


def test_values_may_be_in_the_scenarios_format():
    settings = TableSettings(edits={"t.007.since": "03.01.2027"}, format={"dates": "%d.%m.%Y"})
    source = TYPES.assign(price=1, since=DAY[1])
    assert read_tables({"t": (source, COLUMNS)}, settings)["t"].frame["since"][2] == DAY[3]


def test_rounding_and_empty_cells_get_a_note():
    notes = " ".join(read_edited_table({"t.quota": "+30%"}).notes)
    assert "rounded to the nearest" in notes
    assert "empty cells stay empty (1 of 4)" in notes


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("t.prise", 1, "no column 'prise'.*Did you mean 'price'"),
        ("t.m5.larg.price", 1, "no type 'm5.larg'. Did you mean 'm5.large'"),
        ("t..price", 1, "no type ''"),
        ("t", 1, "names no column"),
        ("tt.price", 1, "no table 'tt'.*Did you mean 't'"),
        ("t.price", -1, "t.price: price is '-1'. It cannot be negative"),
        ("t.price", "-2", "row 0: price is '-1'. It cannot be negative"),
        ("t.since", "+2", "cannot be added to timestamps"),
        ("t.since", "-2", r"Write \+-2 to subtract, or =-2 to set"),
        ("t.fee", "+2", "no such column"),
        ("t.price", np.inf, "must be finite"),
        ("t.quota", np.nan, "quota is 'nan'"),
        ("t.price", True, "price is 'True'"),
        ("t.price", "", "price is empty"),
        ("t.price", [1, 2], "Give one value"),
        ("t.price", "30%", r"Write \+30% or -30%"),
        ("t.price", "-150%", "cannot be negative"),
        ("t.price", "x1e999", "must be finite"),
        ("t.price", "x1e30", "must be finite"),
        ("t.quota", 1.5, "whole number"),
        ("t.007.quota", "x2", "nothing to multiply"),
        ("t.fee", "x2", "no such column"),
        ("t.007.fee", 1, "no such column"),
        ("t.since", "x2", "cannot be multiplied"),
        ("t.007.since", 5, "since is '5'"),
        ("t.007.since", "2027-01-05T00:00Z", "time zone"),
        ("t.tier", "tin", "Choose from: gold, silver"),
        ("t.007.type", "m5.large", "with t.007.type, row 2.*An earlier row has the same"),
    ],
)
def test_invalid_edit_is_reported(key, value, message):
    with pytest.raises(InputError, match=message):
        read_edited_table({key: value})


def test_all_invalid_edits_are_reported_together():
    with pytest.raises(InputError) as error:
        read_edited_table({"t.prise": 1, "t.x.price": 1, "t.quota": -1})
    assert len(error.value.faults) == 3


@pytest.fixture
def scenario(tmp_path):
    path = slaplan.new("placement", tmp_path)
    additions = """
[edits]
vm_types.small.price = 1
[variants.expensive]
"vm_types.large.price" = 3
"vm_types.price" = "x2"
rules.moves = "any"
"""
    path.write_text(path.read_text("utf-8").split("[variants")[0] + additions, "utf-8")
    return path


def test_overrides_apply_after_the_variant_and_the_file(scenario):
    def load_prices(**overrides):
        return slaplan.load(scenario, overrides).vm_types["price"].tolist()

    assert list_variants(scenario) == ["base", "expensive"]
    assert load_prices() == load_prices(variant="base") == [1, 0.48, 0.96]
    assert load_prices(variant="expensive") == [2, 0.96, 6]
    assert load_prices(variant="expensive", **{"vm_types.large.price": 5}) == [2, 0.96, 5]
    assert load_prices(variant="expensive", **{"vm_types.price": "x3"}) == [3, 1.44, 9]
    assert load_prices(**{"vm_types.small.price": 7}) == [7, 0.48, 0.96]
    expensive = slaplan.load(scenario, {"variant": "expensive", "rules.move_fee": 2})
    assert (expensive.settings.rules.moves, expensive.settings.rules.move_fee) == ("any", 2)
    assert expensive.replace(rules={"moves": "own"}).vm_types["price"].tolist() == [2, 0.96, 6]
    assert expensive.replace(edits={"vm_types.price": "x2"}).vm_types["price"].tolist() == [4, 1.92, 12]
    with pytest.raises(InputError, match=r"no variant 'expensiv'. Did you mean 'expensive'"):
        load_prices(variant="expensiv")


def test_only_the_outer_key_of_a_change_is_split_at_its_dots():
    changes = {"columns.requests": {"mem.gb": "RAM"}, "requests": "other.csv", "vm_types": {"m5.large": {"price": 1}}}
    assert parse_overrides("placement", changes) == {
        "columns": {"requests": {"mem.gb": "RAM"}},
        "requests": "other.csv",
        "edits": {"vm_types.m5.large.price": 1},
    }


def test_a_factor_multiplies_a_number_of_the_scenario():
    problem = slaplan.load("placement", {"rules.move_fee": 400}).replace(rules={"move_fee": "+10%"})
    assert problem.settings.rules.move_fee == 440
    stated = slaplan.load("placement").settings.transfer_seconds_per_gb
    assert (
        slaplan.load("placement", {"transfer_seconds_per_gb": "x2"}).settings.transfer_seconds_per_gb == 2 * stated > 0
    )


def test_signed_numbers_in_variants_are_increments(scenario):
    additions = """[variants.raised]  # price = +1
"vm_types.price" = +0.5 # per hour
rules = {move_fee = +2}
"""
    scenario.write_text(scenario.read_text("utf-8") + additions, "utf-8")
    problem = slaplan.load(scenario, {"variant": "raised", "rules.move_fee": "+1"})
    assert problem.vm_types["price"].tolist() == pytest.approx([1.5, 0.98, 1.46])
    assert problem.settings.rules.move_fee == slaplan.load(scenario).settings.rules.move_fee + 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-0.1,+0,+0.1", ["-0.1", "+0", "+0.1"]), ("-1,0,1", [-1, 0, 1]), ("[1,2],[3]", [[1, 2], [3]]), ("a,b", None)],
)
def test_override_lists_keep_signs(text, expected):
    assert parse_override_list(text) == expected


def test_negative_times_can_be_set_or_subtracted():
    source = TYPES.assign(price=1, since=10.0)
    settings = TableSettings(edits={"t.since": "+-2", "t.007.since": "=-2"})
    assert read_tables({"t": (source, COLUMNS)}, settings)["t"].frame["since"].tolist() == [8, 8, -2, 8]


def test_percentages_and_increments_on_scenario_keys():
    assert slaplan.load("placement", {"rules.headroom": "20%"}).settings.rules.headroom == 0.2
    assert (
        slaplan.load("federation", {"max_gap_seconds": 100}).replace(max_gap_seconds="+5").settings.max_gap_seconds
        == 105
    )
    for value, message in (("20%", "is not a share"), ("-5", "greater than or equal to 0")):
        with pytest.raises(InputError, match=message):
            slaplan.load("placement", {"rules.move_fee": value})


def test_an_increment_applies_to_the_default_of_an_unstated_key():
    class Limits(SettingsModel):
        timeout: float = 300.0
        retries: int | None = None

    assert Limits(timeout="+60").timeout == 360
    with pytest.raises(ValueError, match="states no number to change"):
        Limits(retries="+1")
